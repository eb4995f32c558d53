"""The file that results are saved in: arrays in netCDF, and all else in a JSON header.

netCDF restricts names (no ``a/b``), labels (one type each) and attributes (no dict, None or bool).
So arrays are stored under numbers, and the header says what they are. Nothing is pickled.
"""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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
    import h5netcdf

    with replacing(path) as scratch, h5netcdf.File(scratch, "w") as file:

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


def read_result(path: str | PathLike[str]) -> "tuple[str, dict[str, Any], dict[str, xr.DataTree]]":
    """Return the kind, header and trees that ``write_result`` was given."""
    import h5netcdf
    import xarray as xr

    source = Path(path).expanduser()
    if not source.is_file():
        raise FileNotFoundError(f"There is no file {str(path)!r}.")
    try:
        with h5netcdf.File(source, "r") as file:
            version = file.attrs["bayesprior_format"]
            if version > FORMAT_VERSION:
                raise DataError(
                    f"{source.name} is in format {version}, and this bayesprior reads formats up "
                    f"to {FORMAT_VERSION}. Upgrade bayesprior."
                )
            contents = json.loads(file[file.attrs["contents"]][...].tobytes())
            trees = {
                name: xr.DataTree.from_dict({at: _rebuild(node, file) for at, node in nodes})
                for name, nodes in contents["trees"]
            }
    except PermissionError:
        raise
    except (OSError, KeyError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{source.name} was not saved by bayesprior, or is damaged.") from error
    return contents["kind"], contents["header"], trees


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
