"""The one regression: a variable's log shares as sums of terms, each with a Gaussian prior.

Shrinking an effect towards 0 leaves its confounding in place. So what could confound has a wide
prior: the effects of a factor with few levels, the trend over ordered levels, and the regression of
a pooled factor's effects on what is known of its levels. Only the rest is shrunk.

References
----------
Bafumi, J. and Gelman, A. (2006). Fitting multilevel models when predictors and group effects
correlate. Annual meeting of the Midwest Political Science Association.
Mundlak, Y. (1978). On the pooling of time series and cross section data. Econometrica 46.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, sparse

from ...core.dirichlet import TINY
from ..data.cases import MISSING, Cases
from ..data.limits import chunks
from ..data.weights import level_case_weights, scaled_weights
from .tuning import (
    FEW_LEVELS,
    INTERCEPT_VARIANCE,
    MEAN_SCALE,
    MOST_COEFFICIENTS,
    STRENGTHS,
    TYPICAL_VARIANCE,
    WIDE_VARIANCE,
)


class Term(NamedTuple):
    """An effect for each combination of some predictors' levels, or else slopes on a ``basis``.

    Attributes
    ----------
    axes : tuple of int
        The predictors. The intercept has none.
    variances, least : ndarray (2,)
        The prior variance, and the least that it may be learnt as. Those of an ordered answer's
        trend come first, and those of its other contrasts second.
    basis : ndarray (level, slope) or None
    """

    axes: tuple[int, ...]
    variances: np.ndarray
    least: np.ndarray
    basis: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Regression:
    """Of one variable, in some rows of its predictors. Coefficients are (contrast, column).

    Attributes
    ----------
    names : tuple of str
        The predictors, and then the variable.
    shape : tuple of int
        The numbers of their levels.
    codes : ndarray (row, predictor)
    ranks : tuple of int or None
        The order of the variable's levels, if adjacent ones share their slopes.
    level_units : tuple of ndarray
        The weight of one case at each level of each predictor.
    strength : float
        The cases that the regression is worth in a row.
    """

    names: tuple[str, ...]
    shape: tuple[int, ...]
    codes: np.ndarray
    ranks: tuple[int, ...] | None
    terms: tuple[Term, ...]
    level_units: tuple[np.ndarray, ...]
    strength: float = STRENGTHS[0]

    @classmethod
    def of(cls, cases: Cases, names: Sequence[str], codes: np.ndarray, unshrunk: str = "") -> Self:
        """With every main effect that fits. One predictor may be ``unshrunk`` however large."""
        *shape, levels = cases.sizes(names)
        ranks = cases.ranks(names[-1]) if levels > FEW_LEVELS else None
        wide = np.full(2, WIDE_VARIANCE)
        if ranks is not None:
            wide[0] *= levels / 2  # a trend reaches across all the levels
        shared = wide if ranks is None else wide * [1, wideness(levels) ** 2]
        candidates = []
        for axis, (name, size) in enumerate(zip(names, shape, strict=False)):
            is_pooled = size > FEW_LEVELS and name != unshrunk
            least = shared * wideness(size) if is_pooled else wide
            if is_pooled:
                basis = _known_of_levels(cases, name, names)
                candidates.append(
                    Term((axis,), np.maximum(shared, TYPICAL_VARIANCE), shared, basis)
                )
            if size > 1:
                candidates.append(Term((axis,), np.maximum(least, TYPICAL_VARIANCE), least))

        def width(term: Term) -> int:
            return shape[term.axes[0]] if term.basis is None else term.basis.shape[1]

        flat = np.full(2, INTERCEPT_VARIANCE)
        terms, room = [Term((), flat, flat)], MOST_COEFFICIENTS // (levels - 1) - 1
        for term in sorted(candidates, key=lambda one: (width(one), names[one.axes[0]])):
            if 0 < width(term) <= room:
                terms.append(term)
                room -= width(term)
        order = None if ranks is None else tuple(ranks.tolist())
        units = tuple(level_case_weights(cases, name) for name in names[:-1])
        codes = np.asfortranarray(codes)
        return cls(tuple(names), (*shape, levels), codes, order, tuple(terms), units)

    @property
    def contrasts(self) -> np.ndarray:
        return _contrasts(self.shape[-1], self.ranks)

    @cached_property
    def is_deviation(self) -> np.ndarray:
        """For each contrast, which of a term's two variances it has."""
        return (np.arange(self.shape[-1] - 1) > 0) * (self.ranks is not None) * 1

    def size(self, axes: Sequence[int]) -> int:
        return math.prod(self.shape[axis] for axis in axes)

    def position(self, axes: Sequence[int]) -> np.ndarray:
        """Each row's place among some predictors' combinations of levels."""
        position = np.zeros(len(self.codes), dtype=np.intp)
        for axis in axes:
            position *= self.shape[axis]
            position += self.codes[:, axis]
        return position

    @cached_property
    def widths(self) -> np.ndarray:
        """The columns of each term."""
        terms = self.terms
        return np.array([self.size(t.axes) if t.basis is None else t.basis.shape[1] for t in terms])

    @cached_property
    def units(self) -> np.ndarray:
        """One case's weight in each column. Its prior counts in these, as the rows' does."""
        found = [np.ones(width) for width in self.widths]
        for own, term in zip(found, self.terms, strict=True):
            if term.axes and term.basis is None:
                own *= reduce(np.multiply.outer, (self.level_units[at] for at in term.axes)).ravel()
        return np.concatenate(found)

    def precisions_of(self, variances: np.ndarray) -> np.ndarray:
        """From each term's two variances."""
        return self.units / variances.repeat(self.widths, axis=0).T[self.is_deviation]

    @cached_property
    def precisions(self) -> np.ndarray:
        return self.precisions_of(np.array([term.variances for term in self.terms]))

    @cached_property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns of the design (row, entry) that are not 0 by its form, and their values."""
        columns, values, starts = [], [], np.cumsum(self.widths) - self.widths
        for term, start, width in zip(self.terms, starts, self.widths, strict=True):
            position = self.position(term.axes)
            if term.basis is None:
                columns.append((start + position)[:, None])
                values.append(np.ones((len(position), 1)))
            else:
                columns.append(np.broadcast_to(start + np.arange(width), (len(position), width)))
                values.append(term.basis[position])
        return np.hstack(columns, dtype=np.int32), np.hstack(values)

    def information(self, cases: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Fisher's information about the flat coefficients, with so many cases in each row."""
        (contrasts, width), (used,) = self.precisions.shape, cases.nonzero()
        total = np.zeros((contrasts, width, contrasts, width))  # of the logits against the last
        diagonal = np.zeros((width, contrasts * width))
        for chunk in chunks(len(used), width * contrasts):
            rows = used[chunk]
            (columns, values), own = (one[rows] for one in self.entries), shares[:-1, rows].T
            design = np.zeros((len(rows), width))
            design[np.arange(len(rows))[:, None], columns] = values * np.sqrt(cases[rows, None])
            # BLAS is some thirty times as fast for each entry.
            left: Any = np.asarray if width < 30 * columns.shape[1] else sparse.csr_array
            diagonal += left(design.T) @ _by_level(own * (1 - own), design)
            if contrasts > 1:
                means = _by_level(own, design)
                total -= (left(means.T) @ means).reshape(total.shape)
        levels, against = np.arange(contrasts), self.contrasts[:, :-1] - self.contrasts[:, -1:]
        total[levels, :, levels] = diagonal.reshape(width, contrasts, width).swapaxes(0, 1)
        half = (against @ total.reshape(contrasts, -1)).reshape(contrasts * width, -1)
        return (against @ half.T.reshape(contrasts, -1)).reshape(half.shape)

    def describe(self) -> str:
        terms = list(dict.fromkeys(sorted((term.axes for term in self.terms[1:]), key=len)))
        mains = [self.names[axes[0]] for axes in sorted(terms) if len(axes) == 1]
        others = [":".join(self.names[at] for at in axes) for axes in terms[len(mains) :]]
        parts = [
            " + ".join(names) if len(names) <= 8 else f"{len(names)} {kind}"
            for names, kind in ((mains, "main effects"), (others, "interactions"))
        ]
        formula = " + ".join(filter(None, parts)) or "1"
        return f"{self.names[-1]} ~ {formula}, worth {self.strength:.2g} cases a row"


def _by_level(shares: np.ndarray, design: np.ndarray) -> np.ndarray:
    return (shares[:, :, None] * design[:, None, :]).reshape(len(design), -1)


def wideness(levels: int) -> float:
    """The share of the wide variance that a factor's effects always have."""
    return min(FEW_LEVELS / levels, 1) ** 6


def _known_of_levels(cases: Cases, factor: str, names: Sequence[str]) -> np.ndarray:
    """Columns (level, slope) that span a factor's trend, its rate of blanks, and its means.

    The means are those of the other predictors, among the cases that record the variable.
    """
    level, size, mass = cases.column(factor), len(cases.levels[factor]), scaled_weights(cases)[0]
    is_blank, trend = cases.column(names[-1]) == MISSING, _trend(cases, factor)
    line = np.column_stack([np.ones(size), trend])

    def means(codes: np.ndarray, values: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
        """About the trend: in full, and only as far as they differ beyond chance."""
        known = (level > MISSING) & (codes > MISSING)
        place = level[known].astype(np.intp) * len(values) + codes[known]
        table = np.bincount(place, weights[known], size * len(values)).reshape(size, -1)
        totals, shares = table.sum(axis=1, keepdims=True), table.sum(axis=0) / (table.sum() + TINY)
        sums, freedom = table @ values, max(np.minimum(totals, 1).sum() - line.shape[1], 0)
        fitted = line @ np.linalg.lstsq(line.T @ (totals * line), line.T @ sums)[0]
        found = (sums - totals * fitted) / (totals + TINY)
        chance = shares @ (values - shares @ values) ** 2 * (freedom + np.sqrt(2 * freedom))
        beyond = 1 - chance / ((totals * found**2).sum(axis=0) + TINY)
        return [MEAN_SCALE * found, MEAN_SCALE * found * np.sqrt(beyond.clip(0))]

    # A column of mere noise would let a level with few answers stray from the others. But a
    # predictor with few levels may be an exposure, whose chance imbalance must be adjusted for too.
    columns = [trend, means(1 * is_blank, np.array([[0.0], [1.0]]), mass)[1]]
    for name in (name for name in names[:-1] if name != factor):
        levels = len(cases.levels[name])
        own = [np.eye(levels) * np.sqrt(wideness(levels) / 2), _trend(cases, name) / 2]
        whole, beyond = means(cases.column(name), np.hstack(own), mass * ~is_blank)
        columns.append(whole if levels <= FEW_LEVELS else beyond)
    vectors, lengths, _ = np.linalg.svd(np.hstack(columns), full_matrices=False)
    # A direction that varies less than the levels' own effects are known to adds nothing.
    excess = lengths**2 - max(wideness(size), TYPICAL_VARIANCE / WIDE_VARIANCE)
    return vectors[:, excess > 0] * np.sqrt(excess[excess > 0])


def _trend(cases: Cases, name: str) -> np.ndarray:
    """The standardised ranks (level, 1) of many ordered levels; no column for any others."""
    ranks, size = cases.ranks(name), len(cases.levels[name])
    if ranks is None or size <= FEW_LEVELS:
        return np.empty((size, 0))
    return ((ranks - ranks.mean()) / ranks.std())[:, None]


@cache
def _contrasts(levels: int, ranks: tuple[int, ...] | None) -> np.ndarray:
    """Orthonormal, so that only a trend, which then comes first, depends on the levels' order."""
    if ranks is None:
        return linalg.helmert(levels)
    return np.linalg.qr(np.vander(ranks, 2, increasing=True), "complete").Q.T[1:]


def covariance(information: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """The inverse of the information plus the prior's precision."""
    total = information.copy()
    total.flat[:: len(total) + 1] += precisions.ravel()
    factor, _ = linalg.lapack.dpotrf(total.T, lower=True, overwrite_a=True)
    upper = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T
    return np.where(np.tri(len(upper), dtype=bool), upper.T, upper)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over axis 0."""
    shares = np.exp(logits - logits.max(axis=0))
    shares /= shares.sum(axis=0)
    return shares
