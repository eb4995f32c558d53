"""Between a node's table as an array and as the user writes or reads it."""

from typing import Any

import numpy as np
import pandas as pd

from ...core.alignment import Dimension, Labelled
from ...core.errors import DataError
from ..ask.query import labelled_index
from ..data.labels import level_index
from .structure import Structure


def table_frame(structure: Structure, cells: np.ndarray, node: int) -> pd.DataFrame:
    """A row for each configuration of the parents, and a column for each level."""
    name = structure.nodes[node]
    parents = {parent: structure.levels[parent] for parent in structure.parents[name]}
    return pd.DataFrame(
        structure.table(cells, node).reshape(-1, structure.shape[node]),
        index=labelled_index(parents) if parents else None,
        columns=labelled_index({name: structure.levels[name]}),
    )


def table_array(structure: Structure, node: int, values: Any) -> np.ndarray:
    """A table from an array in its own shape, one row for all, or one that has labels."""
    name, shape = structure.nodes[node], structure.table_shape(node)
    if isinstance(values, pd.Series | dict):
        return np.broadcast_to(_by_level(structure, name, pd.DataFrame([values]))[0], shape)
    if not isinstance(values, pd.DataFrame):
        names = (*structure.parents[name], name)
        own = [pd.Index(structure.levels[one], tupleize_cols=False) for one in names]
        given = Labelled.of(values)
        array = given.along(list(map(Dimension, names, shape, own)), f"The table of {name!r}")
        array = (np.broadcast_to(array, shape) if given.dimensions else array).astype(float)
        if array.shape not in (shape, shape[-1:]):
            raise DataError(
                f"The table of {name!r} needs the shape {shape}, with axes "
                f"{[*structure.parents[name], name]}; got {array.shape}."
            )
        return np.broadcast_to(array, shape)

    parents = structure.parents[name]
    if parents and set(values.index.names) != set(parents):
        raise DataError(
            f"The table of {name!r} needs an index named after its parents {list(parents)}; "
            f"got {list(values.index.names)}."
        )
    rows = np.zeros(len(values), dtype=int)
    for parent in parents:
        levels, labels = structure.levels[parent], values.index.get_level_values(parent)
        rows = rows * len(levels) + [level_index(parent, levels, label) for label in labels]
    if sorted(rows) != list(range(np.prod(shape[:-1], dtype=int))):
        raise DataError(f"The table of {name!r} needs one row for each configuration of parents.")
    return _by_level(structure, name, values)[np.argsort(rows)].reshape(shape)


def _by_level(structure: Structure, name: str, frame: pd.DataFrame) -> np.ndarray:
    levels = structure.levels[name]
    columns = [level_index(name, levels, label) for label in frame.columns]
    is_nested = frame.map(pd.api.types.is_list_like).any(axis=None)
    if is_nested or sorted(columns) != list(range(len(levels))):
        raise DataError(f"The table of {name!r} needs one number for each of {list(levels)}.")
    return frame.to_numpy(dtype=float)[:, np.argsort(columns)]
