"""Adaptive quadrature over the whole line, and iterated over the plane, with draws.

Each coordinate is written as centre + scale * sinh(t), so that a bounded range of t covers any
tail. `clenshaw_curtis` does the integrals in t.

References
----------
Clenshaw and Curtis (1960). A method for numerical integration on an automatic computer.
Numerische Mathematik 2, 197-205.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.resampling import systematic
from .. import policy
from .arrays import LogDensity, typical_range
from .clenshaw_curtis import WEIGHTS, Intervals, integrate_lines

_FAR, _END = 50.0, 70.0  # values of t, about 1e21 and 1e30 scales from the centre

# The first intervals: so many quantiles of the guiding draws, and these values of t on each side.
_FIRST_INTERVALS = {
    "line": (64, [*np.arange(0.125, 6, 0.125), 8.0, 12.0, 20.0, 32.0]),
    "plane": (11, [2.0, 3.5, 6.0, 16.0]),
    "costly line": (8, [4.0]),
    "costly plane": (3, [4.0]),
}


class Quadrature(NamedTuple):
    """The log integral, its relative error, draws, and each axis's share of it at infinity."""

    value: float
    error: float
    draws: np.ndarray
    far_shares: list[float]


class _OutOfPointsError(Exception):
    pass


class _SinhAxis(NamedTuple):
    centre: float
    scale: float
    edges: np.ndarray

    @classmethod
    def over(cls, draws: np.ndarray, quantiles: int, spacing: list[float]) -> "_SinhAxis":
        centre, scale = map(float, typical_range(draws))
        marks = np.quantile(draws, (np.arange(quantiles) + 0.5) / quantiles, method="nearest")
        outwards = np.array([*spacing, _FAR, _END])
        edges = np.concatenate([np.arcsinh((marks - centre) / scale), outwards, -outwards])
        return cls(centre, scale, np.unique(edges.clip(-_END, _END)))

    def at(self, t: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * np.sinh(t)

    def log_jacobian(self, t: np.ndarray) -> np.ndarray:
        return np.log(self.scale * np.cosh(t))


def quadrature(
    log_density: LogDensity,
    guide: np.ndarray,
    count: int,
    rng: np.random.Generator,
    costly: bool = False,
) -> Quadrature:
    """Integrate in one or two dimensions, and take ``count`` draws.

    The quantiles of ``guide``, such as draws from the prior, place the first intervals. A
    ``costly`` density gets fewer. If the points run out, the value is NaN.
    """
    size = guide.shape[1]
    kind = "costly " * costly + ("line" if size == 1 else "plane")
    axes = [_SinhAxis.over(column, *_FIRST_INTERVALS[kind]) for column in guide.T]
    evaluations = 0

    def in_t(*t: np.ndarray) -> np.ndarray:
        nonlocal evaluations
        if (evaluations := evaluations + np.broadcast(*t).size) > policy.MOST_GRID_POINTS:
            raise _OutOfPointsError
        pairs = list(zip(axes, t, strict=True))
        total = log_density(np.stack(np.broadcast_arrays(*(a.at(x) for a, x in pairs)), axis=-1))
        for axis, x in pairs:
            total = total + axis.log_jacobian(x)
        return total

    try:
        if size == 1:
            found = _on_line(in_t, axes[0].edges, count, rng)
        else:
            edges = [axis.edges for axis in axes]
            found = _on_plane(in_t, edges, policy.GRID_TOLERANCES[kind], count, rng)
    except _OutOfPointsError:
        found = Quadrature(np.nan, np.inf, np.zeros((size, count)), [0.0])
    draws = np.column_stack([axis.at(t) for axis, t in zip(axes, found.draws, strict=True)])
    return found._replace(draws=rng.permutation(draws))


def _levels(count: int, rng: np.random.Generator) -> np.ndarray:
    """Stratified levels, which make the moments of the draws more exact than independent ones."""
    return (np.arange(count) + rng.random(count)) / count


def _far_shares(intervals: Intervals, lines: int) -> np.ndarray:
    integrals = intervals.measured(lines)[1]
    far = np.abs(intervals.left + intervals.width / 2) > _FAR
    totals = np.bincount(intervals.line, integrals, lines) + 1e-300
    return np.bincount(intervals.line, integrals * far, lines) / totals


def _on_line(
    in_t: Callable[..., np.ndarray], edges: np.ndarray, count: int, rng: np.random.Generator
) -> Quadrature:
    intervals = integrate_lines(lambda _, t: in_t(t), edges, 1, policy.GRID_TOLERANCES["line"])
    [value], [error] = intervals.log_integrals(1)
    t = intervals.quantiles(_levels(count, rng)) if np.isfinite(value) else np.zeros(count)
    return Quadrature(float(value), error, t[None], [_far_shares(intervals, 1)[0]])


class _InnerLine(NamedTuple):
    """The integral over the second axis at one node of the first."""

    batch: Intervals
    line: int
    error: float
    far_share: float

    @property
    def intervals(self) -> Intervals:
        rows = np.searchsorted(self.batch.line, [self.line, self.line + 1])
        return self.batch.select(np.arange(*rows))


def _on_plane(
    in_t: Callable[..., np.ndarray],
    edges: list[np.ndarray],
    tolerance: float,
    count: int,
    rng: np.random.Generator,
) -> Quadrature:
    inner: dict[float, _InnerLine] = {}
    best = -np.inf

    def log_marginal(_: np.ndarray, positions: np.ndarray) -> np.ndarray:
        nonlocal best
        s = positions.ravel()
        batch = integrate_lines(
            lambda line, t: in_t(s[line, None], t), edges[1], len(s), tolerance / 10, best
        )
        best = max(best, batch.logs.max())
        logs, errors = batch.log_integrals(len(s))
        for line, far_share in enumerate(_far_shares(batch, len(s))):
            inner[s[line]] = _InnerLine(batch, line, errors[line], far_share)
        return logs.reshape(positions.shape)

    outer = integrate_lines(log_marginal, edges[0], 1, tolerance)
    [value], [error] = outer.log_integrals(1)
    if not np.isfinite(value):
        return Quadrature(-np.inf, np.inf, np.zeros((2, count)), [0.0, 0.0])
    nodes = outer.positions.ravel()
    shares = (outer.width[:, None] * WEIGHTS * np.exp(outer.logs - value)).ravel()
    inner_error, inner_far = shares @ [(inner[s].error, inner[s].far_share) for s in nodes]

    # Draw on the lines that were integrated, then let a Metropolis step fill the gaps between them.
    chosen = systematic(shares, count, rng)
    s, t = nodes[chosen], np.empty(count)
    for node, size in zip(*np.unique(s, return_counts=True), strict=True):
        t[s == node] = inner[node].intervals.quantiles(_levels(size, rng))
    gaps = (outer.width[:, None] * WEIGHTS).ravel()[chosen]
    moved = s + gaps * rng.uniform(-0.5, 0.5, count)
    with np.errstate(invalid="ignore"):
        s = np.where(-rng.standard_exponential(count) < in_t(moved, t) - in_t(s, t), moved, s)
    far_shares = [_far_shares(outer, 1)[0], inner_far]
    return Quadrature(float(value), error + inner_error, np.array([s, t]), far_shares)
