"""Columns that describe a predictor's levels: a numeric one's curve, or a pooled one's means.

References
----------
Bafumi, J. and Gelman, A. (2006). Fitting multilevel models when predictors and group effects
correlate. Annual meeting of the Midwest Political Science Association.
Mundlak, Y. (1978). On the pooling of time series and cross section data. Econometrica 46.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtr, ndtri

from ...core.dirichlet import TINY
from ..data.cases import MISSING, Cases
from ..data.limits import MOST_VARIABLES, chunks
from ..data.weights import scaled_weights
from .tuning import (
    FEW_LEVELS,
    KNOTS,
    MEAN_SCALE,
    MOST_BENDS,
    TYPICAL_VARIANCE,
    WIDE_VARIANCE,
)


class Curve(NamedTuple):
    """By level: the standardised normal ``scores`` and ``values``, and the columns of a curve.

    The ``bow`` turns a line in the values into one in the scores, such as a line in a logarithm.
    The ``bends`` are a spline's smoothest, with one for the commonest value, which may be a heap.
    """

    scores: np.ndarray
    values: np.ndarray
    bow: np.ndarray
    bends: np.ndarray
    kurtosis: float


def curve_of(cases: Cases, name: str) -> Curve | None:
    """None for a categorical variable."""
    return (
        _curve(cases.levels[name], cases.scales[name].cutpoints) if name in cases.scales else None
    )


@lru_cache(maxsize=MOST_VARIABLES)
def _curve(levels: tuple[float, ...], cutpoints: tuple[float, ...]) -> Curve:
    edges = ndtr([-np.inf, *cutpoints, np.inf])
    # The farthest levels can have a share that rounds to nothing.
    shares, middles = np.diff(edges), ndtri(((edges[1:] + edges[:-1]) / 2).clip(1e-16, 1 - 1e-16))

    def standardised(values: np.ndarray) -> np.ndarray:
        return (centred := values - shares @ values) / np.sqrt(shares @ centred**2)

    def principal(columns: np.ndarray, most: int) -> np.ndarray:
        _, lengths, axes = np.linalg.svd(np.sqrt(shares)[:, None] * columns, full_matrices=False)
        return columns @ axes[:most][lengths[:most] > 1e-3].T

    scores, values = standardised(middles), standardised(np.array(levels, dtype=float))
    bow = (scores - values * (shares @ (scores * values)))[:, None]
    # Ramps between knots level off at the ends, where few cases would hold a bend in check.
    knots = np.linspace(-2, 2, KNOTS)
    ramps = np.logaddexp(0, 4 * (middles.clip(-3, 3)[:, None] - knots)) / 4
    heap = (np.arange(len(shares)) == shares.argmax()) * np.sqrt(shares.max())
    bends, straight = np.column_stack([ramps, heap]), np.column_stack([scores**0, scores])
    bends -= straight @ (straight.T @ (shares[:, None] * bends))
    bends = principal(bends, min(MOST_BENDS, len(shares) - 2))
    return Curve(scores, values, bow, bends, float(shares @ values**4))


def left_factor(width: int, filled: int) -> Any:
    """How to hold a transposed design for a product. BLAS is thirty times as fast for an entry."""
    return np.asarray if width < 30 * filled else sparse.csr_array


def wideness(levels: int) -> float:
    """The share of the wide variance that a factor's effects always have."""
    return min(FEW_LEVELS / levels, 1) ** 6


class LevelMeans:
    """What is known of the levels of each predictor of the last of ``names``."""

    def __init__(self, cases: Cases, names: Sequence[str], curves: Sequence[Curve | None]) -> None:
        self._cases, self._names, self._curves = cases, names[:-1], curves[:-1]
        self._is_blank = cases.column(names[-1]) == MISSING
        # A categorical predictor has a slot for each level; a numeric one for its cases and score.
        pairs = zip(cases.sizes(self._names), self._curves, strict=True)
        self._starts = np.cumsum([0, *(2 if curve else size for size, curve in pairs)])

    @cached_property
    def _crossed(self) -> np.ndarray:
        """The slots' products (slot, slot), among the cases that record the variable."""
        mass, total = scaled_weights(self._cases)[0] * ~self._is_blank, 0
        for some in chunks(len(mass), self._starts[-1]):
            slots = np.zeros((len(mass[some]), self._starts[-1]))
            for name, curve, start in zip(self._names, self._curves, self._starts, strict=False):
                known = np.flatnonzero((codes := self._cases.column(name)[some]) > MISSING)
                slots[known, start + (0 if curve else codes[known])] = 1
                if curve:
                    slots[known, start + 1] = curve.scores[codes[known]]
            slots *= np.sqrt(mass[some, None])
            total += left_factor(self._starts[-1], len(self._names))(slots.T) @ slots
        return np.asarray(total)

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What is averaged (slot, column), the slots that count each one's cases, and its owner."""
        values, counted = [], []
        for name, curve in zip(self._names, self._curves, strict=True):
            size = len(self._cases.levels[name])
            if curve:
                values.append(np.array([[0], [0.5]]))
            else:
                own = np.eye(size) * np.sqrt(wideness(size) / 2), trend_of(self._cases, name) / 2
                values.append(np.hstack(own))
            counted.append(np.array([[1.0], [0]]) if curve else np.ones(values[-1].shape))
        owner = np.arange(len(values)).repeat([one.shape[1] for one in values])
        return linalg.block_diag(*values), linalg.block_diag(*counted), owner

    def of(self, axis: int) -> np.ndarray:
        """Columns (level, slope) that span a factor's trend, its rate of blanks, and its means.

        The means are those of the other predictors, among the cases that record the variable.
        """
        cases, (values, counted, owner) = self._cases, self._values
        level, trend = cases.column(self._names[axis]), trend_of(cases, self._names[axis])
        size, mass = len(trend), scaled_weights(cases)[0]
        blanks, totals = (
            np.bincount(level + 1, one, size + 1)[1:, None] for one in (mass * self._is_blank, mass)
        )
        # A level with no answer shows nothing of what its rate of blanks means.
        blanks, totals = np.array([blanks, totals]) * (totals - blanks).clip(0, 1)
        columns = [trend, _about_trend(blanks, totals, blanks.sum(axis=0), trend)[1]]
        table = self._crossed[self._starts[axis] : self._starts[axis + 1]]
        totals, is_numeric = table @ counted, np.array([*map(bool, self._curves)])[owner]
        squares = np.where(is_numeric, totals.sum(axis=0) / 4, table.sum(axis=0) @ values**2)
        whole, beyond = _about_trend(table @ values, totals, squares, trend)
        # A column of mere noise would let a level with few answers stray from the others. But a
        # predictor with few levels may be an exposure, whose chance imbalance must be adjusted for.
        is_few = (np.diff(self._starts) <= FEW_LEVELS)[owner] & ~is_numeric
        columns.append(np.where(is_few, whole, beyond)[:, owner != axis])
        vectors, lengths, _ = np.linalg.svd(np.hstack(columns), full_matrices=False)
        # A direction that varies less than the levels' own effects are known to adds nothing.
        excess = lengths**2 - max(wideness(size), TYPICAL_VARIANCE / WIDE_VARIANCE)
        return vectors[:, excess > 0] * np.sqrt(excess[excess > 0])


def _about_trend(
    sums: np.ndarray, totals: np.ndarray, squares: np.ndarray, trend: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means (level, column): in full, and only as far as they differ beyond chance."""
    cases = totals.sum(axis=0) + TINY
    mean = sums.sum(axis=0) / cases
    residuals = sums - totals * mean
    if trend.size:
        trend = trend - (totals * trend).sum(axis=0) / cases
        slopes = (residuals * trend).sum(axis=0) / ((totals * trend**2).sum(axis=0) + 1e-12)
        residuals -= totals * trend * slopes
    found = residuals / (totals + TINY)
    freedom = (np.minimum(totals, 1).sum(axis=0) - 1 - bool(trend.size)).clip(0)
    chance = (squares / cases - mean**2).clip(0) * (freedom + np.sqrt(2 * freedom))
    beyond = 1 - chance / ((totals * found**2).sum(axis=0) + TINY)
    return MEAN_SCALE * found, MEAN_SCALE * found * np.sqrt(beyond.clip(0))


def trend_of(cases: Cases, name: str) -> np.ndarray:
    """The standardised ranks (level, 1) of many ordered levels; no column for any others."""
    ranks, size = cases.ranks(name), len(cases.levels[name])
    if ranks is None or size <= FEW_LEVELS:
        return np.empty((size, 0))
    return ((ranks - ranks.mean()) / ranks.std())[:, None]
