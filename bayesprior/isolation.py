"""The one place where process-wide state changes, under one lock.

PyTensor's settings and Python's warning filters are global, and are restored on leaving a block.
Two threads whose blocks overlapped would each restore the other's settings, and leave them so.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Hide a dependency's warnings, in one thread at a time."""
    with _LOCK, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def graph_work() -> Iterator[None]:
    """Build or compile graphs quietly, outside any model that the user has open."""
    import pymc as pm

    with quiet(), pm.Model(model=None):
        yield
