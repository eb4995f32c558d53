"""The one place where process-wide state changes, under locks.

PyTensor's settings are global, and are restored on leaving a block. Two threads whose blocks
overlapped would each restore the other's settings, and leave them so.
"""

import csv
import gc
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_LOCK, _BLAS_LOCK = threading.RLock(), threading.Lock()
_OBJECTS_A_COLLECTION = 100_000  # some megabytes of garbage at most


class _OwnThread:
    """Stands for the message pattern of a warning filter, and matches in one thread alone."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self.thread


@contextmanager
def quiet() -> Iterator[None]:
    """Hide a dependency's warnings, and keep other threads out of blocks like this one.

    With ``catch_warnings``, any library in another thread could copy the filter and keep it.
    """
    pattern = _OwnThread()
    entry = ("ignore", pattern, Warning, None, 0)
    with _LOCK:
        filters: Any = warnings.filters
        filters.insert(0, entry)
        try:
            yield
        finally:
            pattern.thread = None
            current: Any = warnings.filters
            for holder in (filters, current):
                with suppress(ValueError):
                    holder.remove(entry)


@contextmanager
def csv_cells_up_to(characters: int) -> Iterator[None]:
    """The ``csv`` module has one limit on a cell's length for the whole process."""
    with _LOCK:
        before = csv.field_size_limit(characters)
        try:
            yield
        finally:
            csv.field_size_limit(before)


_blas_limits: list[Any] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work in threads of our own, which BLAS's would slow tenfold. The last block restores."""
    from threadpoolctl import threadpool_limits

    with _BLAS_LOCK:
        _blas_limits.append(None if _blas_limits else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            if first := _blas_limits.pop():
                first.restore_original_limits()


@contextmanager
def rare_collections() -> Iterator[None]:
    """For making many objects that last, which the garbage collector would go over repeatedly.

    With PyMC loaded, that took a fifth of a second each time. A nested block changes nothing.
    """
    before = gc.get_threshold()
    if is_first := 0 < before[0] < _OBJECTS_A_COLLECTION:
        gc.set_threshold(_OBJECTS_A_COLLECTION, *before[1:])
    try:
        yield
    finally:
        if is_first:
            gc.set_threshold(*before)


@contextmanager
def graph_work() -> Iterator[None]:
    """Build or compile graphs quietly, outside any model that the user has open."""
    import pymc as pm

    with quiet(), rare_collections(), pm.Model(model=None):
        yield
