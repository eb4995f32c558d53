"""How the package's loops are compiled by numba, and when their machine code is reused.

Numba's own cache fails where no folder can be written, and checks only the function's own file,
although the machine code holds every function and constant that it takes from other files.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba import njit
from numba.extending import is_jitted

from .compat import CFunc, FunctionCache, NullCache, normalize_signature

Function = Callable[..., Any]

# Read on import: by the time a function is compiled, its file may hold other code.
_SOURCES: dict[str, bytes] = {__file__: Path(__file__).read_bytes()}


def compiled(function: Function, **options: Any) -> Any:
    """Compile on first use, and cache. It releases the interpreter's lock, and 1 / 0 is inf."""
    dispatcher = njit(**{"nogil": True, "error_model": "numpy", **options})(function)
    dispatcher._cache = _cache_for(function)
    return dispatcher


def compiled_strictly(function: Function) -> Any:
    """For code in which a division by zero must raise."""
    return compiled(function, error_model="python")


def compiled_loop(function: Function) -> Any:
    """For loops that allocate nothing: counting references would cost more than their work."""
    return compiled(function, _nrt=False)


def compiled_sums(function: Function) -> Any:
    """As ``compiled_loop``, where sums may be taken in any order, several terms at a time."""
    return compiled(function, _nrt=False, fastmath={"reassoc", "contract"})


def merged_sums(function: Function) -> Any:
    """As ``compiled_sums``, merged into its callers, where passing records costs more than work."""
    return compiled(function, _nrt=False, fastmath={"reassoc", "contract"}, forceinline=True)


def inlined(function: Function) -> Any:
    """For small helpers, which are compiled as part of their callers."""
    _remember_source(function)
    return njit(inline="always", error_model="numpy")(function)


def c_callback(signature: Any) -> Callable[[Function], Any]:
    """As ``numba.cfunc``, with the cache of ``compiled``."""

    def decorate(function: Function) -> Any:
        callback = CFunc(function, normalize_signature(signature), locals={}, options={})
        callback._cache = _cache_for(function)
        callback.compile()
        return callback

    return decorate


class _Cache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        digest = hashlib.sha256(_SOURCES[__file__])
        for part in _ingredients(self._py_func.__globals__, set()):
            digest.update(part)
        return (*super()._index_key(signature, codegen), digest.hexdigest())

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs the next process a compilation, no more
            super().save_overload(signature, result)


def _cache_for(function: Function) -> Any:
    _remember_source(function)
    try:
        return _Cache(function)
    except RuntimeError:  # numba found no folder to write in
        return NullCache()


def _remember_source(function: Function) -> None:
    path = function.__globals__["__file__"]
    _SOURCES[path] = Path(path).read_bytes()


def _ingredients(names: dict[str, Any], seen: set[str]) -> Iterator[bytes]:
    """All that a module's machine code can hold: its source, constants, records and callees."""
    if names["__name__"] in seen:
        return
    seen.add(names["__name__"])
    yield _SOURCES.get(names.get("__file__", ""), b"")
    package = names["__name__"].partition(".")[0]
    for name, value in list(names.items()):
        if name.startswith("__"):
            continue
        if is_jitted(value):
            yield from _ingredients(value.py_func.__globals__, seen)
        elif isinstance(value, ModuleType) and value.__name__.partition(".")[0] == package:
            yield from _ingredients(vars(value), seen)
        elif isinstance(value, type) and issubclass(value, tuple):
            yield repr(getattr(value, "_fields", ())).encode()
        elif _is_constant(value):
            yield repr((name, value.tolist() if isinstance(value, np.ndarray) else value)).encode()


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    return isinstance(value, Number | str | np.ndarray)
