"""The file that results are saved in: netCDF groups of draws, and a JSON header."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .errors import DataError

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}: its folder does not exist.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)


def write_result(
    path: str | PathLike[str], kind: str, header: dict[str, Any], trees: "dict[str, xr.DataTree]"
) -> None:
    """Save a JSON-able header and named trees; any names, labels and attributes survive."""
    raise NotImplementedError


def read_result(path: str | PathLike[str]) -> "tuple[str, dict[str, Any], dict[str, xr.DataTree]]":
    """Return the kind, header and trees that ``write_result`` was given."""
    raise NotImplementedError
