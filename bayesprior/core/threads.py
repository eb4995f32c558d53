"""Compiled work in threads, in pieces short enough for Ctrl-C to be heard between them."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_SHORTEST_PIECE_SECONDS = 0.1  # long beside the cost of a call, short beside a user's patience


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T], cores: int | None) -> list[R]:
    """Map in order; the kernels release the interpreter's lock."""
    items = list(items)
    if len(items) == 1 or cores == 1:
        return list(map(work, items))
    pool = ThreadPoolExecutor(cores or os.cpu_count())
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)  # so that an interrupt does not wait for the queue


def interruptibly[R](work: Callable[[], R]) -> R:
    """Wait for work that cannot be divided, such as LAPACK's. After Ctrl-C it ends unheeded."""
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(work).result()
    finally:
        pool.shutdown(wait=False)


def pieces(draws: int, thin: int) -> Iterator[tuple[slice, int]]:
    """Divide a chain's sweeps into pieces: some draws, and the sweeps to make before each.

    A slow draw comes in several pieces, each of which overwrites the last. The clock decides only
    where the pieces end, and so has no effect on the draws.
    """
    done, budget = 0, 1
    while done < draws * thin:
        first, begun = divmod(done, thin)
        sweeps = min(budget, thin - begun)
        last = min(first + (budget // thin if sweeps == thin else 1), draws)
        started = time.monotonic()
        yield slice(first, last), sweeps
        done += (last - first) * sweeps
        if time.monotonic() - started < _SHORTEST_PIECE_SECONDS:
            budget = max(budget, 2 * (last - first) * sweeps)
