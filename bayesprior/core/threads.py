"""Compiled work in threads, in pieces short enough for Ctrl-C to be heard between them."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from .deadline import OutOfTimeError, check_time

_SHORTEST_PIECE_SECONDS = 0.1  # long beside the cost of a call, short beside a user's patience


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T], cores: int | None) -> list[R]:
    """Map in order; the kernels release the interpreter's lock."""
    items = list(items)
    if len(items) == 1 or cores == 1:
        return [_in_time(work, item) for item in items]
    pool = ThreadPoolExecutor(cores or os.cpu_count())
    try:
        futures = [pool.submit(copy_context().run, _in_time, work, item) for item in items]
        return list(map(result_of, futures))
    finally:
        pool.shutdown(cancel_futures=True)  # so that an interrupt does not wait for the queue


def _in_time[T, R](work: Callable[[T], R], item: T) -> R:
    check_time()
    return work(item)


def result_of[R](future: Future[R]) -> R:
    """Wait for a result, for no longer than the call's time allows."""
    while not wait([future], _SHORTEST_PIECE_SECONDS).done:
        check_time()
    return future.result()


def finished_sampling(sampler: Any) -> Any:
    """Wait for nutpie in short spells, so that an interrupt or the time limit stops its chains."""
    try:
        while True:
            check_time()
            with suppress(TimeoutError):
                return sampler.wait(timeout=0.5)
    except (KeyboardInterrupt, OutOfTimeError):
        sampler.cancel()
        raise


def pieces(draws: int, thin: int) -> Iterator[tuple[slice, int]]:
    """Divide a chain's sweeps into pieces: some draws, and the sweeps to make before each.

    A slow draw comes in several pieces, each of which overwrites the last. The clock decides only
    where the pieces end, and so has no effect on the draws.
    """
    done, budget = 0, 1
    while done < draws * thin:
        check_time()
        first, begun = divmod(done, thin)
        sweeps = min(budget, thin - begun)
        last = min(first + (budget // thin if sweeps == thin else 1), draws)
        started = time.monotonic()
        yield slice(first, last), sweeps
        done += (last - first) * sweeps
        if time.monotonic() - started < _SHORTEST_PIECE_SECONDS:
            budget = max(budget, 2 * (last - first) * sweeps)
