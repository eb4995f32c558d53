"""How the loops of networks are compiled and cached."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

# Numba checks a cached function against its own file only. All calls and constants that cross
# files come from tape.py, so its checksum goes into the name that a function is cached under.
_TAPE_VERSION = zlib.crc32(Path(__file__).with_name("tape.py").read_bytes())

inlined = njit(inline="always", error_model="numpy")


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    function.__qualname__ += f"_{_TAPE_VERSION:x}"
    return njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def compiled_loop(function: Callable[..., Any]) -> Any:
    """For loops that allocate nothing: counting references would cost more than their work."""
    return compiled(function, _nrt=False)
