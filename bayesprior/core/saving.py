"""The file that results are saved in: arrays in netCDF, and all else in a JSON header.

netCDF restricts names (no ``a/b``), labels (one type each) and attributes (no dict, None or bool).
So arrays are stored under numbers, and the header says what they are. Nothing is pickled.
A checksum follows the end of the netCDF data, where other readers do not look.
"""

import hashlib
import io
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from .errors import DataError

if TYPE_CHECKING:
    import xarray as xr

FORMAT_VERSION = 1
_CHECKSUM_TAG = b"bayesprior sha256 "
_TRAILER_BYTES = len(_CHECKSUM_TAG) + hashlib.sha256().digest_size
_BLOCK_BYTES = 2**20


class Saveable(ABC):
    """A result with ``save``. The table in ``loading`` names the reader of each ``_saved_kind``."""

    _saved_kind: ClassVar[str]

    @abstractmethod
    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        """A JSON header and named trees, from which the reader rebuilds the result."""

    def save(self, path: str | PathLike[str]) -> None:
        """Write the result to one netCDF file, which ``bayesprior.load`` reads."""
        write_result(path, self._saved_kind, *self.to_saved())

    def _is_damaged(self) -> bool:
        """Whether a loaded result holds impossible values. The earliest files have no checksum."""
        return False


class SaveableRecord(Saveable):
    """A dataclass whose fields are all numbers or text."""

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        return dict(vars(self)), {}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, Any]) -> Self:
        return cls(**header)


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {str(path)!r}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {str(path)!r}: it is a folder or a device, not a file.")
    if target.exists() and not os.access(target, os.W_OK):  # a move would ignore its mode
        raise PermissionError(f"Cannot write {str(path)!r}: the file is read-only.")
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
            scratch = Path(folder, Path(path).name)
            yield scratch
            with scratch.open("r+b") as file:
                os.fsync(file)  # some file systems report a full disk only now
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def write_result(
    path: str | PathLike[str], kind: str, header: dict[str, Any], trees: "dict[str, xr.DataTree]"
) -> None:
    """Save a JSON-able header and named trees; any names, labels and attributes survive."""
    import h5netcdf

    image = io.BytesIO()  # HDF5 crashes Python if a write fails, so it is kept from the disk
    with h5netcdf.File(image, "w") as file:

        def store(array: np.ndarray) -> str:
            name = f"array_{len(file.variables)}"
            dimensions = {f"{name}_{axis}": size for axis, size in enumerate(array.shape)}
            file.dimensions.update(dimensions)
            file.create_variable(name, tuple(dimensions), data=array)
            return name

        layout = [
            (name, [(node.path, _describe(node.to_dataset(), store)) for node in tree.subtree])
            for name, tree in trees.items()
        ]
        text = json.dumps({"kind": kind, "header": header, "trees": layout}, default=_plain)
        file.attrs["bayesprior_format"] = FORMAT_VERSION
        file.attrs["contents"] = store(np.frombuffer(text.encode(), np.uint8))
        file.attrs["checksum"] = "sha256"
    image.seek(0, os.SEEK_END)
    image.write(_CHECKSUM_TAG + hashlib.sha256(image.getvalue()).digest())
    with replacing(path) as scratch:
        scratch.write_bytes(image.getvalue())


def read_result(path: str | PathLike[str]) -> "tuple[str, dict[str, Any], dict[str, xr.DataTree]]":
    """Return the kind, header and trees that ``write_result`` was given."""
    import h5py
    import xarray as xr

    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    is_verified = _verify_checksum(source)  # before HDF5 follows any damaged pointer
    try:
        with h5py.File(source, "r") as file:
            version = file.attrs["bayesprior_format"].item()
            if version > FORMAT_VERSION:
                raise DataError(
                    f"{source.name} is in format {version}, and this bayesprior reads formats up "
                    f"to {FORMAT_VERSION}. Upgrade bayesprior."
                )
            if "checksum" in file.attrs and not is_verified:
                raise damaged(source)
            # The header is the last array. Its name is in an attribute too, but as text, and HDF5
            # can loop for ever over damaged text.
            last = max(int(name.split("_")[1]) for name in file)
            contents = json.loads(file[f"array_{last}"][...].tobytes())
            trees = {
                name: xr.DataTree.from_dict({at: _rebuild(node, file) for at, node in nodes})
                for name, nodes in contents["trees"]
            }
        return contents["kind"], contents["header"], trees
    except (DataError, MemoryError):
        raise
    except Exception as error:  # HDF5 reports damage by errors of many types
        raise DataError(f"{source.name} was not saved by bayesprior, or is damaged.") from error


def damaged(path: str | PathLike[str]) -> DataError:
    return DataError(
        f"{Path(path).name} is damaged, or was changed after it was saved. "
        "Use another copy, or compute the result again."
    )


def _verify_checksum(source: Path) -> bool:
    """Whether the file ends in a checksum. Raises if that is not the checksum of the rest."""
    length, digest = max(source.stat().st_size - _TRAILER_BYTES, 0), hashlib.sha256()
    with source.open("rb") as file:
        file.seek(length)
        if not (trailer := file.read()).startswith(_CHECKSUM_TAG):
            return False
        file.seek(0)
        for start in range(0, length, _BLOCK_BYTES):
            digest.update(file.read(min(_BLOCK_BYTES, length - start)))
    if trailer != _CHECKSUM_TAG + digest.digest():
        raise damaged(source)
    return True


def _describe(dataset: "xr.Dataset", store: Callable[[np.ndarray], str]) -> dict[str, Any]:
    stacked = {
        name: list(index.names)
        for name, index in dataset.indexes.items()
        if isinstance(index, pd.MultiIndex) and name in dataset.dims
    }
    variables = []
    for name, variable in dataset.reset_index(list(stacked)).variables.items():
        values = np.asarray(variable.values)
        entry = {"name": name, "dims": variable.dims, "attrs": variable.attrs}
        entry |= {"dtype": values.dtype.str, "shape": values.shape, "coord": name in dataset.coords}
        if values.dtype.kind in "biufmM" and values.size:
            stored_as = {"b": np.uint8, "m": np.int64, "M": np.int64}.get(values.dtype.kind)
            entry["array"] = store(values.view(stored_as) if stored_as else values)
        else:
            entry["values"] = values.ravel().tolist()
        variables.append(entry)
    return {"attrs": dataset.attrs, "variables": variables, "stacked": stacked}


def _rebuild(node: dict[str, Any], file: Any) -> "xr.Dataset":
    import xarray as xr

    variables: dict[Any, Any] = {}
    coords: dict[Any, Any] = {}
    for entry in node["variables"]:
        if "array" in entry:
            values = np.asarray(file[entry["array"]][...]).view(entry["dtype"])
        else:
            labels = (tuple(v) if isinstance(v, list) else v for v in entry["values"])
            values = np.fromiter(labels, dtype=object).astype(entry["dtype"])
        variable = xr.Variable(entry["dims"], values.reshape(entry["shape"]), entry["attrs"])
        (coords if entry["coord"] else variables)[entry["name"]] = variable
    return xr.Dataset(variables, coords, node["attrs"]).set_index(node["stacked"])


def _plain(value: Any) -> Any:
    """What JSON lacks: NumPy values become numbers and lists, and any other label its text."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
