"""A table as a sequence of factors, and the E step that enumerates its completions.

The incomplete variables come after the others, from the least to the most often blank. Each has a
row for every configuration of the variables before it that some completion has (Ibrahim, Lipsitz
and Chen 1999), so no cost follows the table's cells.

References
----------
Ibrahim, J. G., Lipsitz, S. R. and Chen, M.-H. (1999). Missing covariates in generalized linear
models when the missing data mechanism is non-ignorable. JRSS B 61.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from ...core.dirichlet import TINY
from ..data.cases import distinct_rows
from ..data.impossible import variables_of
from ..data.limits import chunks
from .completions import Adder, Completions


class Enumeration:
    """The factors of some ``incomplete`` variables, which are the completions' last.

    Attributes
    ----------
    rows : list of ndarray (row, predictor)
        The codes of each factor's rows.
    cells : ndarray (completion, factor)
        Places among all the cells, which run over (factor, level, row).
    """

    def __init__(self, completions: Completions, incomplete: Sequence[str]) -> None:
        self.completions, self.incomplete = completions, incomplete
        self._first = len(completions.sizes) - len(incomplete)
        observed = completions.codes[:, : self._first]
        first, row = distinct_rows(observed, [*completions.sizes.values()][: self._first])
        rows, row, self.size, self.rows = observed[first], row[completions.pattern], 0, []
        self.cells = np.empty((len(completions), len(incomplete)), dtype=np.int32)
        for at, name in enumerate(incomplete):
            levels, level = completions.sizes[name], completions.column(name).astype(np.intp)
            self.rows.append(rows)
            self.cells[:, at] = self.size + level * len(rows) + row
            self.size += levels * len(rows)
            if name != incomplete[-1]:
                is_reached = np.zeros(levels * len(rows), dtype=bool)
                is_reached[key := row * levels + level] = True
                row = (is_reached.cumsum() - 1)[key]
                above, own = divmod(is_reached.nonzero()[0], levels)
                rows = np.column_stack([rows[above], own.astype(rows.dtype)])

    def _matrix(self, cells: np.ndarray, used: np.ndarray) -> sparse.csr_array:
        starts = np.append(0, used.sum(axis=1).cumsum()).astype(np.int32)
        return sparse.csr_array((np.ones(starts[-1]), cells[used], starts), (len(cells), self.size))

    @cached_property
    def whole(self) -> "Enumerator":
        """The kernel that fills every blank."""
        matrix = self._matrix(self.cells, np.ones(self.cells.shape, dtype=bool))
        return Enumerator(matrix, self.completions.by_pattern)

    @cached_property
    def fitting(self) -> "Enumerator":
        """Without the blanks that no recorded answer follows, which would only slow EM."""
        completions = self.completions
        recorded = ~completions.missing[:, self._first :]
        recorded |= np.isin(self.incomplete, variables_of(completions.rules))  # a rule ties it too
        used = np.logical_or.accumulate(recorded[:, ::-1], axis=1)[:, ::-1][completions.pattern]
        kept = np.ones(len(completions), dtype=bool)
        for at, name in enumerate(self.incomplete):
            kept &= used[:, at] | (completions.column(name) == 0)
        by_pattern = Adder(completions.pattern[kept], len(recorded))
        return Enumerator(self._matrix(self.cells[kept], used[kept]), by_pattern)

    def recorded_counts(self) -> np.ndarray:
        """Each cell's mass from the patterns that record its row and its level."""
        completions = self.completions
        known = np.logical_and.accumulate(~completions.missing[:, self._first :], axis=1)
        mass = np.broadcast_to(completions.counts[:, None], known.shape)
        return np.bincount(self.cells[completions.starts[:-1]][known], mass[known], self.size)


class Enumerator:
    """Divides each pattern among its completions, in proportion to the product of their cells."""

    def __init__(self, matrix: sparse.csr_array, by_pattern: Adder) -> None:
        self.matrix, self.transposed, self.by_pattern = matrix, matrix.T, by_pattern
        self.starts = np.searchsorted(by_pattern.bins, np.arange(by_pattern.size))

    def __call__(self, log_cells: np.ndarray) -> "Enumerated":
        return Enumerated(self, self.matrix @ log_cells)


class Enumerated:
    """Completed patterns: ``shares`` is each completion's share of its own."""

    def __init__(self, kernel: Enumerator, logits: np.ndarray) -> None:
        self._kernel, self._pattern = kernel, kernel.by_pattern.bins
        largest = np.maximum.reduceat(logits, kernel.starts)
        weights = np.exp(logits - largest[self._pattern]) + TINY
        totals = kernel.by_pattern(weights)
        self.shares, self._logs = weights / totals[self._pattern], largest + np.log(totals)

    def expect(self, mass: np.ndarray) -> tuple[float, np.ndarray]:
        return mass @ self._logs, self._kernel.transposed @ (mass[self._pattern] * self.shares)

    def counts(self, masses: np.ndarray) -> np.ndarray:
        return self._kernel.transposed @ (masses[self._pattern] * self.shares[:, None])

    def means(self, values: np.ndarray) -> np.ndarray:
        return self._kernel.by_pattern(self.shares[:, None] * (self._kernel.matrix @ values))

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        found = np.empty(directions.shape)
        for some in chunks(directions.shape[1], len(self.shares)):
            values = self._kernel.matrix @ directions[:, some]
            values -= self._kernel.by_pattern(self.shares[:, None] * values)[self._pattern]
            values *= (mass[self._pattern] * self.shares)[:, None]
            found[:, some] = self._kernel.transposed @ values
        return found
