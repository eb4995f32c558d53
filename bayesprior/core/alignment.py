"""Arguments that have labels are matched by them, and never by position."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .errors import DataError

FRAME_ROWS = "__obs__"
"""Bambi's name for the rows of its frame."""


class Dimension(NamedTuple):
    """One axis of an array. ``labels`` is None if it has only positions."""

    name: Any
    length: int
    labels: pd.Index | None


class Labelled(NamedTuple):
    """A copy of the values of an argument. A plain array has no ``dimensions``."""

    values: np.ndarray
    dimensions: tuple[Dimension, ...] = ()

    @classmethod
    def of(cls, given: Any) -> Self:
        if isinstance(given, cls):
            return given
        own = []
        if isinstance(given, dict):  # a name keeps its keys from passing for row numbers
            keys = pd.Index(list(given), name="key", tupleize_cols=False)
            given = pd.Series(list(given.values()), keys)
        xarray = sys.modules.get("xarray")  # it is slow to import, and loaded if it is in use
        if isinstance(given, pd.Series | pd.DataFrame):
            own = [Dimension(axis.name, len(axis), axis.to_flat_index()) for axis in given.axes]
        elif xarray and isinstance(given, xarray.DataArray):
            labels = {dim: index.to_flat_index() for dim, index in given.indexes.items()}
            own = [Dimension(dim, length, labels.get(dim)) for dim, length in given.sizes.items()]
        return cls(np.array(given), tuple(own))

    def along(self, dimensions: Sequence[Dimension], what: str) -> np.ndarray:
        """The values in the order of these dimensions, with length 1 in those that they lack.

        A plain array stays as it is.
        """
        array, places = self.values, []
        for axis, own in enumerate(self.dimensions):
            free = [at for at in range(len(dimensions)) if at not in places]
            free = [at for at in free if dimensions[at].name == own.name] or free
            orders = _best_matches(own, {at: dimensions[at] for at in free})
            if len(orders) > 1 and array.ndim == len(dimensions) and axis in orders:
                orders = {axis: orders[axis]}
            if len(orders) == 1:
                [(place, order)] = orders.items()
                array = array.take(order, axis)
                places.append(place)
            elif own.length == 1 and (axis or own.labels is None) and not _names(own, dimensions):
                places.append(-1)  # as the name of a frame's only column, which labels no entry
            else:
                raise DataError(_mismatch(own, [dimensions[at] for at in orders or free], what))
        if not self.dimensions:
            return array
        lengths = dict(zip(places, array.shape, strict=True))
        shape = [lengths.get(at, 1) for at in range(len(dimensions))]
        return array.transpose(np.argsort(places)).reshape(shape)

    def to_saved(self) -> list[list[Any]]:
        return [[n, size, None if own is None else list(own)] for n, size, own in self.dimensions]

    @classmethod
    def from_saved(cls, values: Any, dimensions: Sequence[Sequence[Any]]) -> Self:
        own = (Dimension(n, size, labels and pd.Index(labels)) for n, size, labels in dimensions)
        return cls(np.array(values), tuple(own))


def in_order(given: Any, labels: Sequence[Any], what: str) -> Any:
    """A dict or a Series as a list in the order of the labels; anything else as it is."""
    own = Dimension(None, len(labels), pd.Index(labels, tupleize_cols=False))
    return Labelled.of(given).along([own], what).tolist() if is_labelled(given) else given


def is_labelled(given: Any) -> bool:
    could_be = isinstance(given, dict) or hasattr(given, "to_numpy")
    return could_be and bool(Labelled.of(given).dimensions)


def _best_matches(own: Dimension, targets: dict[int, Dimension]) -> dict[int, np.ndarray]:
    """For each target that the axis fits, its positions in the target's order."""
    by_label = {at: _order(own.labels, target.labels) for at, target in targets.items()}
    return {at: order for at, order in by_label.items() if order is not None} or {
        at: np.arange(own.length) for at, target in targets.items() if _only_counts(own, target)
    }


def _order(labels: pd.Index | None, wanted: pd.Index | None) -> np.ndarray | None:
    if labels is None or wanted is None:
        return None
    if labels.equals(wanted):
        return np.arange(len(labels))
    if not labels.is_unique:
        return None
    order = labels.get_indexer(wanted)
    return order if order.min() >= 0 and len(np.unique(order)) == len(labels) else None


def _only_counts(own: Dimension, target: Dimension) -> bool:
    """Whether an axis has only pandas' default 0, 1, 2. Numbers with gaps could as well be ids."""
    if own.length != target.length or own.labels is None:
        return own.length == target.length
    if own.name is not None or own.labels.dtype.kind != "i" or target.name == FRAME_ROWS:
        return False
    return own.labels.equals(pd.RangeIndex(own.length))


def _names(own: Dimension, dimensions: Sequence[Dimension]) -> bool:
    """Whether an axis holds a label of one of the dimensions."""
    known = [one.labels for one in dimensions if one.labels is not None and one.name != FRAME_ROWS]
    return own.labels is not None and any(not {*own.labels}.isdisjoint(one) for one in known)


def _mismatch(own: Dimension, targets: Sequence[Dimension], what: str) -> str:
    target = next((one for one in targets if one.length == own.length), None)
    target = target or next(iter(targets), None)
    remedy = "If it is in the right order already, pass its `.to_numpy()`."
    if target is None:
        return f"{what} has more dimensions than it is to be matched with."
    if len(targets) > 1 and len(_best_matches(own, dict(enumerate(targets)))) > 1:
        names = " or ".join(repr(one.name) for one in targets)
        return f"{what} could run along {names}. Pass a DataArray that names its dimension."
    if own.labels is None:
        return f"{what} has {own.length} entries along {own.name!r}, and needs {target.length}."
    if target.labels is None:
        return (
            f"{what} has labels, such as {own.labels[:3].tolist()}, and the model has none to "
            f"match them with. Give the variable `dims` with these coords. {remedy}"
        )
    given, wanted = own.labels.astype(object), target.labels.astype(object)
    lacking, extra = wanted[~wanted.isin(given)], given[~given.isin(wanted)]
    if len(lacking):
        fault = f"lacks {lacking[:3].tolist()}"
    else:
        fault = f"also has {extra[:3].tolist()}" if len(extra) else "repeats some in another order"
    whose = {FRAME_ROWS: "the index of the model's frame", None: "their names"}
    whose_labels = whose.get(target.name, f"the coords of {target.name!r}")
    return f"{what} is matched by its labels with {whose_labels}, and {fault}. {remedy}"
