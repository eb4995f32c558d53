"""A table's counts as plain arrays, arranged for computing.

The always-observed variables come first, so the flat table is a row for each of their
configurations, called a stratum. Strata are independent in the posterior, and their shares have
a closed form, which leaves each method only the distribution within a stratum to find.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..data.cases import MISSING, Cases
from ..data.weights import effective_counts, stratum_case_weights
from .patterns import Patterns, mask_order, strides


@dataclass(frozen=True, eq=False)
class Layout:
    """The sufficient statistics of an incomplete table.

    Attributes
    ----------
    variables, shape
        In the order of the arrays: always observed first, then by how seldom they are missing.
    block_ends : tuple of int
        Where each run of variables that are missing together ends. The first run, which may be
        empty, is always observed.
    is_monotone : bool
        Whether a case that lacks one block lacks all later ones, as with dropout.
    prior, complete : ndarray (cell,)
        Pseudo-counts, and complete cases.
    partial : Patterns
        The incomplete cases.
    scale : ndarray (stratum,)
        The survey weight that one effective case stands for, in a PyMC model or an early saved fit.
    """

    variables: tuple[str, ...]
    shape: tuple[int, ...]
    block_ends: tuple[int, ...]
    is_monotone: bool
    prior: np.ndarray
    complete: np.ndarray
    partial: Patterns
    scale: np.ndarray

    @classmethod
    def of(cls, cases: Cases, prior: np.ndarray) -> Self:
        counts = effective_counts(cases)
        order = [cases.axis(name) for name in (*cases.always_observed, *cases.blank_order)]
        codes = cases.codes[:, order]
        shape = tuple(cases.shape[axis] for axis in order)
        missing = codes == MISSING
        changes = np.diff(missing, axis=1, prepend=False).any(axis=0)
        whole = ~missing.any(axis=1)
        (partial,) = np.nonzero(~whole & (counts > 0))
        partial = partial[mask_order(codes[partial])]
        return cls(
            variables=tuple(cases.variables[axis] for axis in order),
            shape=shape,
            block_ends=(*np.flatnonzero(changes).tolist(), len(shape)),
            is_monotone=cases.is_monotone,
            prior=prior.transpose(order).ravel(),
            complete=np.bincount(codes[whole] @ strides(shape), counts[whole], prior.size),
            partial=Patterns.link(shape, codes[partial], counts[partial]),
            scale=stratum_case_weights(cases).ravel(),
        )

    @property
    def cells(self) -> int:
        return len(self.prior)

    @property
    def strata(self) -> int:
        return math.prod(self.shape[: self.block_ends[0]])

    @property
    def width(self) -> int:
        """The number of cells in a stratum."""
        return self.cells // self.strata

    @cached_property
    def known(self) -> np.ndarray:
        """Each cell's pseudo-count plus its complete cases."""
        return self.prior + self.complete

    @cached_property
    def stratum(self) -> np.ndarray:
        """Each incomplete pattern's stratum."""
        return self.partial.cell[self.partial.starts[:-1]] // self.width

    @cached_property
    def totals(self) -> np.ndarray:
        """Each stratum's pseudo-counts and cases."""
        incomplete = np.bincount(self.stratum, self.partial.counts, self.strata)
        return self.rows(self.known).sum(axis=1) + incomplete

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Which incomplete patterns record nothing but their stratum."""
        return self.partial.missing[:, self.block_ends[0] :].all(axis=1)

    @cached_property
    def informative(self) -> Patterns:
        """The incomplete patterns that say something about the distribution in a stratum."""
        return self.partial.subset(~self.is_blank)

    def axes(self, names: tuple[str, ...]) -> list[int]:
        return [self.variables.index(name) for name in names]

    def rows(self, cells: np.ndarray) -> np.ndarray:
        """View (..., cell) as (..., stratum, cell within it)."""
        return cells.reshape(*cells.shape[:-1], self.strata, self.width)

    def within_strata(self, cells: np.ndarray) -> np.ndarray:
        """Scale (..., cell) to sum to 1 in each stratum."""
        rows = self.rows(cells)
        return (rows / rows.sum(axis=-1, keepdims=True)).reshape(cells.shape)

    def complete_only(self) -> Self:
        nothing = self.partial.subset(np.zeros(len(self.partial), dtype=bool))
        ends = tuple(sorted({self.block_ends[0], len(self.shape)}))
        return replace(self, block_ends=ends, is_monotone=True, partial=nothing)
