"""Patterns of answers, linked to the cells of the table that each could be completed to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ...core.errors import DataError
from ..data.cases import MISSING
from ..policy import MOST_LINKS


class Adder:
    """Sums the rows of an array into bins."""

    def __init__(self, bins: np.ndarray, size: int) -> None:
        self.bins, self.size = bins, size

    @cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csc_array

        starts = np.arange(len(self.bins) + 1)
        return csc_array((np.ones(len(self.bins)), self.bins, starts), (self.size, len(self.bins)))

    def __call__(self, rows: Any) -> Any:
        if not isinstance(rows, np.ndarray):  # a vector in a PyMC model
            import pytensor.tensor as pt

            return pt.zeros(self.size)[self.bins].inc(rows)
        return np.bincount(self.bins, rows, self.size) if rows.ndim == 1 else self._matrix @ rows


@dataclass(frozen=True, eq=False)
class Patterns:
    """Patterns with their links, those that lack the same variables side by side.

    Attributes
    ----------
    shape : tuple of int
        The table's.
    codes, counts : ndarray (pattern, variable) and (pattern,)
    cell : ndarray (link,)
        The flat position of each link's cell.
    starts : ndarray (pattern + 1,)
        Where each pattern's links begin.
    """

    shape: tuple[int, ...]
    codes: np.ndarray
    counts: np.ndarray
    cell: np.ndarray
    starts: np.ndarray

    @classmethod
    def link(cls, shape: tuple[int, ...], codes: np.ndarray, counts: np.ndarray) -> Self:
        """Link patterns that are in the order of ``mask_order``."""
        missing = codes == MISSING
        starts = np.concatenate([[0], np.where(missing, shape, 1).prod(axis=1).cumsum()])
        if starts[-1] > MOST_LINKS:
            raise DataError(
                f"The incomplete patterns have {starts[-1]:,} completions in all, and the limit "
                f"is {MOST_LINKS:,}. Use fewer variables, or an IncompleteNetwork."
            )
        steps = strides(shape)
        first = np.where(missing, 0, codes) @ steps
        cell = np.empty(starts[-1], dtype=np.intp)
        for run in _runs(missing):
            lacking = missing[run.start]
            offsets = steps[lacking] @ all_codes(np.compress(lacking, shape).tolist()).T
            cell[starts[run.start] : starts[run.stop]] = (first[run, None] + offsets).ravel()
        return cls(shape, codes, counts, cell, starts)

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def missing(self) -> np.ndarray:
        return self.codes == MISSING

    @cached_property
    def pattern(self) -> np.ndarray:
        """Each link's pattern."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    @cached_property
    def by_pattern(self) -> Adder:
        return Adder(self.pattern, len(self))

    @cached_property
    def by_cell(self) -> Adder:
        return Adder(self.cell, math.prod(self.shape))

    @property
    def runs(self) -> list[slice]:
        """The stretches of patterns that lack the same variables."""
        return _runs(self.missing)

    def subset(self, kept: np.ndarray) -> Self:
        return self.link(self.shape, self.codes[kept], self.counts[kept])

    def totals(self, cells: Any) -> Any:
        """The mass of the cells that each pattern allows."""
        return self.by_pattern(cells[self.cell])

    def conditional(self, cells: np.ndarray) -> np.ndarray:
        """Each link's share of its pattern."""
        return cells[self.cell] / self.totals(cells)[self.pattern]

    def position(self, axes: Sequence[int], cells: np.ndarray) -> np.ndarray:
        """The flat position of some cells in the margin over these axes."""
        steps, position = strides(self.shape), np.zeros_like(cells)
        for axis in axes:
            position = position * self.shape[axis] + cells // steps[axis] % self.shape[axis]
        return position


def mask_order(codes: np.ndarray) -> np.ndarray:
    """An order of the patterns that brings together those that lack the same variables."""
    return np.argsort(bit_masks(codes == MISSING), kind="stable")


def bit_masks(flags: np.ndarray) -> np.ndarray:
    return flags @ (1 << np.arange(flags.shape[-1]))


def strides(shape: Sequence[int]) -> np.ndarray:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], dtype=np.intp)


def all_codes(shape: Sequence[int]) -> np.ndarray:
    """Every combination of levels, as (combination, variable) in C order."""
    return np.indices(shape).reshape(len(shape), math.prod(shape)).T


def _runs(missing: np.ndarray) -> list[slice]:
    if not len(missing):
        return []
    edges = np.flatnonzero(np.diff(bit_masks(missing), prepend=-1, append=-2))
    return [slice(start, stop) for start, stop in pairwise(edges)]
