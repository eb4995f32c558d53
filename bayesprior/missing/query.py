"""What is asked: the distribution of target variables, given others, among some levels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ..core.errors import DataError, unknown_choice
from .data.labels import Label, level_index
from .policy import MOST_QUERY_ENTRIES

Names = str | Sequence[str]
Given = Names | Mapping[str, Any] | None
Among = Sequence[Any] | None


@dataclass(frozen=True)
class Query:
    """A parsed question. Its answers are arrays whose last two axes are (group, outcome).

    Attributes
    ----------
    levels : dict
        The labels of every variable of the data.
    target : tuple of str
        Outcomes run over these variables' joint levels in C order, or over ``among``.
    by : tuple of str
        Groups run over these given variables' joint levels in C order.
    fixed : dict
        Given variables held at one level, with its position.
    among : tuple of int or None
        Positions of the only levels of the single target that count.
    """

    levels: Mapping[str, tuple[Label, ...]]
    target: tuple[str, ...]
    by: tuple[str, ...]
    fixed: Mapping[str, int]
    among: tuple[int, ...] | None

    @classmethod
    def parse(
        cls,
        levels: Mapping[str, tuple[Label, ...]],
        target: Names,
        given: Given = None,
        among: Among = None,
    ) -> Self:
        targets, givens = as_names(target), as_names(given)
        if not targets:
            raise DataError("Name at least one target variable.")
        for position, name in enumerate(names := givens + targets):
            if name not in levels:
                raise DataError(unknown_choice("variable", name, levels))
            if name in names[:position]:
                raise DataError(f"{name!r} is named twice among the target and given variables.")
        fixed = {}
        if isinstance(given, Mapping):
            pairs = zip(givens, given.values(), strict=True)
            fixed = {name: level_index(name, levels[name], label) for name, label in pairs}
        by = () if fixed else givens
        query = cls(levels, targets, by, fixed, _parse_among(levels, targets, among))
        if (entries := math.prod(query.shape)) > MOST_QUERY_ENTRIES:
            raise DataError(
                f"The answer would have {entries:,} entries and the limit "
                f"is {MOST_QUERY_ENTRIES:,}. "
                "Ask about fewer variables, or hold some at one level with given={name: level}."
            )
        return query

    @property
    def given(self) -> tuple[str, ...]:
        return (*self.fixed, *self.by)

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.given, *self.target)

    @property
    def coords(self) -> dict[str, tuple[Label, ...]]:
        """The labels along each axis of an answer, groups first."""
        coords = {name: self.levels[name] for name in (*self.by, *self.target)}
        if self.among is not None:
            (name,) = self.target
            coords[name] = tuple(self.levels[name][position] for position in self.among)
        return coords

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of groups and of outcomes."""
        sizes = [len(labels) for labels in self.coords.values()]
        return math.prod(sizes[: len(self.by)]), math.prod(sizes[len(self.by) :])

    @property
    def index(self) -> pd.Index:
        return labelled_index(self.coords)

    def select(self, table: np.ndarray, variables: Sequence[str]) -> np.ndarray:
        """Sum a table, whose last axes are ``variables``, down to (..., group, outcome)."""
        lead = table.ndim - len(variables)
        table = table[(..., *(self.fixed.get(name, slice(None)) for name in variables))]
        left = [name for name in variables if name not in self.fixed]
        kept = [lead + left.index(name) for name in (*self.by, *self.target)]
        table = np.einsum(table, range(table.ndim), [*range(lead), *kept])
        if self.among is not None:
            table = table[..., list(self.among)]
        return table.reshape(*table.shape[:lead], *self.shape)

    def shares(self, table: np.ndarray, variables: Sequence[str]) -> np.ndarray:
        """``select``, scaled to sum to 1 in each group."""
        mass = self.select(table, variables)
        return mass / mass.sum(axis=-1, keepdims=True)

    def outcome(self, label: Any) -> int:
        """The position of a level among the outcomes; a joint target takes a tuple of levels."""
        labels = label if isinstance(label, tuple | list) else (label,)
        if len(labels) != len(self.target):
            raise DataError(f"Give one level for each of {list(self.target)}; got {label!r}.")
        coords, position = self.coords, 0
        for name, one in zip(self.target, labels, strict=True):
            position = position * len(coords[name]) + level_index(name, coords[name], one)
        return position


def as_names(names: Given) -> tuple[str, ...]:
    """Names are text, so that the column 0 of a frame is the variable "0"."""
    return () if names is None else tuple(map(str, _as_tuple(names)))


def _as_tuple(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, Iterable) and not isinstance(items, str) else (items,)


def label_array(labels: Sequence[Label]) -> np.ndarray:
    """Labels as an array, without turning the 1 of (1, "other") into text."""
    return np.array(labels, dtype=None if len(set(map(type, labels))) == 1 else object)


def labelled_index(coords: Mapping[str, Sequence[Any]]) -> pd.Index:
    """Every combination of the labels, in C order."""
    axes = [pd.Index(list(labels), name=name) for name, labels in coords.items()]
    if len(axes) == 1:
        return axes[0]
    # Levels kept in their own order leave the codes sorted, so that .loc does not warn.
    codes = np.indices([len(axis) for axis in axes]).reshape(len(axes), -1)
    return pd.MultiIndex(levels=axes, codes=codes, names=list(coords))


def entry_labels(index: pd.Index) -> list[str]:
    return [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in index]


def unused_name(name: str, taken: Iterable[str]) -> str:
    """The name, with as many underscores after it as make it new."""
    taken = set(taken)
    while name in taken:
        name += "_"
    return name


def _parse_among(
    levels: Mapping[str, tuple[Label, ...]], targets: tuple[str, ...], among: Among
) -> tuple[int, ...] | None:
    if among is None:
        return None
    if len(targets) > 1:
        raise DataError("among= picks levels of one target variable; several targets were named.")
    (name,) = targets
    positions = tuple(level_index(name, levels[name], label) for label in _as_tuple(among))
    if len(positions) < 2 or len(set(positions)) < len(positions):
        raise DataError(f"among= needs two or more different levels of {name!r}; got {among!r}.")
    return positions
