"""Every way to complete each pattern, and the E step over them.

The incomplete variables form a sequence, from the least to the most often blank. Each has a row for
every configuration of the variables before it that some completion has (Ibrahim, Lipsitz and Chen
1999). A *link* is a pattern with its blanks filled, and so picks one cell of each variable.

References
----------
Ibrahim, J. G., Lipsitz, S. R. and Chen, M.-H. (1999). Missing covariates in generalized linear
models when the missing data mechanism is non-ignorable. JRSS B 61.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ....core.errors import DataError
from ...data.cases import CODE, MISSING, Cases, distinct_rows
from ...dirichlet import TINY
from ...linearised.regression import Predictors
from ...policy import MOST_COMPLETIONS


class Links:
    """The completions of some codes (pattern, variable), with a pattern's side by side.

    Attributes
    ----------
    pattern : ndarray (link,)
    predictors : list of Predictors
        For each incomplete variable, its rows.
    cells : list of ndarray (link,)
        For each, the link's place among all the cells, which run over (variable, level, row).
    depth : ndarray (pattern,)
        How many variables of the sequence it takes to reach the last that the pattern records.
    """

    def __init__(self, cases: Cases, codes: np.ndarray) -> None:
        self._cases, self.codes = cases, np.asfortranarray(codes)
        self.sequence = cases.blank_order
        blank = codes[:, [cases.axis(name) for name in self.sequence]] == MISSING
        total = np.where(blank, cases.sizes(self.sequence), 1.0).prod(axis=1).sum()
        if total > MOST_COMPLETIONS:
            raise DataError(
                f"The distinct patterns have {total:,.0f} completions in all, and the limit is "
                f"{MOST_COMPLETIONS:,}. Use fewer incomplete variables or levels, or an "
                "IncompleteNetwork."
            )
        self.depth = (~blank * np.arange(1, blank.shape[1] + 1)).max(axis=1, initial=0)
        shape = cases.sizes(cases.always_observed)
        rows = codes[:, [cases.axis(name) for name in cases.always_observed]]
        first, row = distinct_rows(rows, shape)
        rows, self.size = rows[first], 0
        self.pattern = np.arange(len(codes))
        self.predictors: list[Predictors] = []
        self.cells: list[np.ndarray] = []
        self._starts: list[int] = []
        self._filled: dict[str, np.ndarray] = {}
        for name, levels in zip(self.sequence, cases.sizes(self.sequence), strict=True):
            self.predictors.append(Predictors(np.asfortranarray(rows), shape))
            source, level = _with_each_level(self.column(name), levels)
            self.pattern, row = self.pattern[source], row[source]
            self._filled = {key: own[source] for key, own in self._filled.items()}
            self._filled[name] = level.astype(CODE)
            self.cells = [own[source] for own in self.cells]
            self.cells.append((self.size + level * len(rows) + row).astype(np.int32))
            self._starts.append(self.size)
            self.size += levels * len(rows)
            if name != self.sequence[-1]:
                keys, row = np.unique(row * levels + level, return_inverse=True)
                rows = np.column_stack([rows[keys // levels], (keys % levels).astype(CODE)])
                shape = (*shape, levels)

    def __len__(self) -> int:
        return len(self.pattern)

    def column(self, name: str) -> np.ndarray:
        """Each link's level of a variable."""
        if name in self._filled:
            return self._filled[name]
        return self.codes[self.pattern, self._cases.axis(name)]

    def is_blank(self, name: str) -> np.ndarray:
        return self.codes[self.pattern, self._cases.axis(name)] == MISSING

    def position(self, names: Sequence[str]) -> np.ndarray:
        """Each link's flat place among the levels of some variables."""
        return np.ravel_multi_index([*map(self.column, names)], self._cases.sizes(names))

    def kernel(
        self, more: Sequence[np.ndarray] = (), size: int = 0, depth: int | None = None
    ) -> "LinkKernel":
        """The E step. ``more`` holds each link's cells of other factors, or -1, out of ``size``.

        With a ``depth``, blanks past it that no recorded answer follows are left out: they do not
        change the likelihood, and counting them only slows EM.
        """
        cells = np.column_stack([np.empty((len(self), 0), np.int32), *self.cells, *more])
        pattern = self.pattern
        if depth is not None:
            reach, kept = np.maximum(self.depth, depth)[pattern], np.ones(len(self), dtype=bool)
            for at, name in enumerate(self.sequence):
                cells[reach <= at, at] = -1
                kept &= (reach > at) | (self.column(name) == 0)
            cells, pattern = cells[kept], pattern[kept]
        used = cells >= 0
        starts = np.concatenate([[0], used.sum(axis=1).cumsum()]).astype(np.int32)
        layout = (np.ones(starts[-1]), cells[used].astype(np.int32), starts)
        return LinkKernel(sparse.csr_array(layout, (len(cells), self.size + size)), pattern)

    def blanks_by_row(self, at: int) -> np.ndarray:
        """The cases (recorded or blank, row) of a variable of the sequence, in known rows."""
        rows, known = len(self.predictors[at].codes), np.ones(len(self), dtype=bool)
        for name in self.sequence[:at]:
            known &= ~self.is_blank(name)
        cases = (self._cases.counts / np.bincount(self.pattern))[self.pattern] * known
        place = self.is_blank(self.sequence[at]) * rows + (self.cells[at] - self._starts[at]) % rows
        return np.bincount(place, cases, 2 * rows).reshape(2, rows)

    def recorded_counts(self, mass: np.ndarray) -> np.ndarray:
        """Each cell's mass from the patterns that record its row and its level."""
        counts, known = np.zeros(self.size), np.ones(len(self), dtype=bool)
        mass = mass / np.bincount(self.pattern)  # later blanks give a pattern several links
        for name, cells in zip(self.sequence, self.cells, strict=True):
            known &= ~self.is_blank(name)
            counts += np.bincount(cells[known], mass[self.pattern[known]], self.size)
        return counts


@dataclass(frozen=True, eq=False)
class LinkKernel:
    """Divides each pattern among its links, in proportion to the product of their cells.

    Attributes
    ----------
    matrix : sparse (link, cell)
    log_odds : ndarray (link,) or 0
        Added to that product's logarithm.
    segment, stated : ndarray (link,) or None
        With stated shares, only each segment of a pattern is so divided, and gets this share.
    """

    matrix: sparse.csr_array
    pattern: np.ndarray
    log_odds: np.ndarray | float = 0.0
    segment: np.ndarray | None = None
    stated: np.ndarray | float = 1.0

    @cached_property
    def starts(self) -> np.ndarray:
        return np.concatenate([[0], np.bincount(self.pattern).cumsum()])

    @cached_property
    def transposed(self) -> sparse.csc_array:
        return self.matrix.T

    def __call__(self, log_cells: np.ndarray) -> "LinkShares":
        logits = self.matrix @ log_cells + self.log_odds
        logits -= np.maximum.reduceat(logits, self.starts[:-1])[self.pattern]
        weights = np.exp(logits) + TINY
        segment = self.pattern if self.segment is None else self.segment
        return LinkShares(self, segment, weights / np.bincount(segment, weights)[segment])


class LinkShares:
    """Completed patterns: ``shares`` is each link's share of its own."""

    def __init__(self, kernel: LinkKernel, segment: np.ndarray, within: np.ndarray) -> None:
        self.kernel, self._segment, self._within = kernel, segment, within
        self.shares = within * kernel.stated

    def _averaging(self, weights: np.ndarray, bins: np.ndarray) -> sparse.csc_array:
        return sparse.csc_array(
            (weights, bins, np.arange(len(bins) + 1)), (bins.max() + 1, len(bins))
        )

    @cached_property
    def by_pattern(self) -> sparse.csc_array:
        """From values of the links to each pattern's mean."""
        return self._averaging(self.shares, self.kernel.pattern)

    @cached_property
    def _by_segment(self) -> sparse.csc_array:
        return self._averaging(self._within, self._segment)

    def link_mass(self, mass: np.ndarray) -> np.ndarray:
        return mass[self.kernel.pattern] * self.shares

    def counts(self, mass: np.ndarray) -> np.ndarray:
        return self.kernel.transposed @ self.link_mass(mass)

    def means(self, values: np.ndarray) -> np.ndarray:
        return self.by_pattern @ (self.kernel.matrix @ values)

    def gradient(self, mass: np.ndarray, values: np.ndarray) -> np.ndarray:
        """That of the total of the links' values (link, k), in the log cells."""
        centred = values - (self._by_segment @ values)[self._segment]
        centred *= self.link_mass(mass)[:, None]
        return self.kernel.transposed @ centred

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self.gradient(mass, self.kernel.matrix @ directions)


def _with_each_level(codes: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Each entry once, or if blank once for each level: its position, and the level."""
    repeats = np.where(codes == MISSING, levels, 1)
    source = np.repeat(np.arange(len(codes)), repeats)
    rank = np.arange(len(source)) - (repeats.cumsum() - repeats)[source]
    return source, np.maximum(codes[source], 0) + rank
