"""Adaptive quadrature in one dimension, and iterated in two."""

from typing import NamedTuple

import numpy as np

from ...density.log_density import Density
from ...density.prior_draws import prior_draws, typical_range
from ..checks.properness import InfiniteIntegralError
from ..integral import Fault, Integral, Report, Settings
from .clenshaw_curtis import WEIGHTS, Panels, integrate_lines

_FAR, _END = 50.0, 70.0
_COSTLY = 20_000
_MOST_EVALUATIONS = 5e6
"""Several times what the hardest smooth integrands take. A singular one would never finish."""
_MOST_ERROR = 1e-4
"""Panels are halved until they are far more exact, unless they meet a singularity."""


class _OutOfBudgetError(Exception):
    pass


class _Axis(NamedTuple):
    """The coordinate is centre + scale * sinh(t), so that t up to 70 covers any tail."""

    centre: float
    scale: float
    edges: np.ndarray

    @classmethod
    def over(cls, draws: np.ndarray, quantiles: int, spacing: list[float]) -> "_Axis":
        centre, scale = map(float, typical_range(draws))
        marks = np.quantile(draws, (np.arange(quantiles) + 0.5) / quantiles, method="nearest")
        outwards = np.array([*spacing, _FAR, _END])
        edges = np.concatenate([np.arcsinh((marks - centre) / scale), outwards, -outwards])
        return cls(centre, scale, np.unique(edges.clip(-_END, _END)))

    def at(self, t: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * np.sinh(t)

    def log_stretch(self, t: np.ndarray) -> np.ndarray:
        return np.log(self.scale * np.cosh(t))


def quadrature(
    density: Density, settings: Settings, rng: np.random.Generator, report: Report
) -> Integral:
    # The grid has a seed of its own, so that the value is the same in every run.
    pool = prior_draws(density, 2000, np.random.default_rng(0), spread=True).points
    if density.work > _COSTLY:
        plan = (8 if density.size == 1 else 3), [4.0]
    elif density.size == 1:
        plan = 64, [*np.arange(0.125, 6, 0.125), 8.0, 12.0, 20.0, 32.0]
    else:
        plan = 11, [2.0, 3.5, 6.0, 16.0]
    axes = [_Axis.over(draws, *plan) for draws in pool.T]
    count = settings.chains * settings.draws
    solve = _one_dimension if density.size == 1 else _two_dimensions
    report("quadrature")
    try:
        value, error, t, far_shares = solve(density, axes, count, rng, report)
    except _OutOfBudgetError:
        value, error, t, far_shares = np.nan, np.inf, [np.zeros(count)] * 2, [0.0]

    if max(far_shares) > 1e-3:
        raise InfiniteIntegralError.along(density.name_of(int(np.argmax(far_shares))))
    points = np.column_stack([axis.at(column) for axis, column in zip(axes, t, strict=True)])
    points = rng.permutation(points).reshape(settings.chains, settings.draws, density.size)
    se = float(error + sum(far_shares) + 1e-14 * (1 + abs(value)))
    faults: tuple[Fault, ...] = ()
    if value == -np.inf:
        faults = (Fault("the density is zero at every node", False),)
    elif density.size == 2 and error > _MOST_ERROR:
        faults = (Fault("the density is too sharp or too rough for the grid", False),)
    return Integral("quadrature", value, se, points, faults=faults)


def _levels(count: int, rng: np.random.Generator) -> np.ndarray:
    """Stratified levels, which make the moments of the draws more exact than independent ones."""
    return (np.arange(count) + rng.random(count)) / count


def _far_shares(panels: Panels, lines: int) -> np.ndarray:
    integrals = panels.measured(lines)[1]
    far = np.abs(panels.left + panels.width / 2) > _FAR
    totals = np.bincount(panels.line, integrals, lines) + 1e-300
    return np.bincount(panels.line, integrals * far, lines) / totals


def _one_dimension(
    density: Density, axes: list[_Axis], count: int, rng: np.random.Generator, report: Report
) -> tuple[float, float, list[np.ndarray], list[float]]:
    [axis] = axes

    def log_integrand(line: np.ndarray, t: np.ndarray) -> np.ndarray:
        report("quadrature")
        return density.log_density(axis.at(t)[..., None]) + axis.log_stretch(t)

    panels = integrate_lines(log_integrand, axis.edges, 1, 1e-10)
    [value], [error] = panels.log_integrals(1)
    t = panels.quantiles(_levels(count, rng)) if np.isfinite(value) else np.zeros(count)
    return float(value), error, [t], [_far_shares(panels, 1)[0]]


def _two_dimensions(
    density: Density, axes: list[_Axis], count: int, rng: np.random.Generator, report: Report
) -> tuple[float, float, list[np.ndarray], list[float]]:
    outer, inner = axes
    tolerance = 1e-5 if density.work > _COSTLY else 1e-8
    # For each outer node: the inner panels of its batch, its line there, its error and far share.
    slices: dict[float, tuple[Panels, int, float, float]] = {}
    best, evaluations = -np.inf, 0

    def log_joint(s: np.ndarray, t: np.ndarray) -> np.ndarray:
        nonlocal evaluations
        if (evaluations := evaluations + np.broadcast(s, t).size) > _MOST_EVALUATIONS:
            raise _OutOfBudgetError
        points = np.stack(np.broadcast_arrays(outer.at(s), inner.at(t)), axis=-1)
        return density.log_density(points) + outer.log_stretch(s) + inner.log_stretch(t)

    def log_marginal(_: np.ndarray, positions: np.ndarray) -> np.ndarray:
        nonlocal best
        report("quadrature")
        s = positions.ravel()
        panels = integrate_lines(
            lambda line, t: log_joint(s[line, None], t), inner.edges, len(s), tolerance / 10, best
        )
        best = max(best, panels.logs.max())
        logs, errors = panels.log_integrals(len(s))
        for line, record in enumerate(zip(errors, _far_shares(panels, len(s)), strict=True)):
            slices[s[line]] = (panels, line, *record)
        return logs.reshape(positions.shape)

    marginal = integrate_lines(log_marginal, outer.edges, 1, tolerance)
    [value], [error] = marginal.log_integrals(1)
    if not np.isfinite(value):
        return -np.inf, np.inf, [np.zeros(count)] * 2, [0.0, 0.0]
    nodes = marginal.positions.ravel()
    shares = (marginal.width[:, None] * WEIGHTS * np.exp(marginal.logs - value)).ravel()
    inner_error, inner_far = shares @ np.array([slices[node][2:] for node in nodes])

    # Draw on the lines that were integrated, then let a Metropolis step fill the gaps between them.
    chosen = np.searchsorted(shares.cumsum(), _levels(count, rng) * shares.sum()).clip(
        max=len(nodes) - 1
    )
    s, t = nodes[chosen], np.empty(count)
    for node, size in zip(*np.unique(s, return_counts=True), strict=True):
        panels, line = slices[node][:2]
        own = panels.select(np.arange(*np.searchsorted(panels.line, [line, line + 1])))
        t[s == node] = own.quantiles(_levels(size, rng))
    gaps = np.repeat(marginal.width, len(WEIGHTS))[chosen] * WEIGHTS[chosen % len(WEIGHTS)]
    moved = s + gaps * rng.uniform(-0.5, 0.5, count)
    with np.errstate(invalid="ignore"):
        s = np.where(
            -rng.standard_exponential(count) < log_joint(moved, t) - log_joint(s, t), moved, s
        )
    return float(value), error + inner_error, [s, t], [_far_shares(marginal, 1)[0], inner_far]
