"""Bridge sampling (Meng and Wong 1996), warped (Meng and Schilling 2002), on posterior draws."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ...density.log_density import Density
from ..checks.missed_mass import missed_mass
from ..diagnostics import effective_size, mixing, pareto_k
from ..integral import Fault, Integral
from . import t_mixture as proposal
from .modes import Survey
from .t_mixture import Mixture

MOST_PARETO_K = 0.7
MOST_MISSED_MASS = 0.01
_LEAST_EFFECTIVE_TERMS = 100
_NEARLY_EXACT = 0.03


class _Fold(NamedTuple):
    """Log ratios of the posterior to one proposal, at held-out posterior draws and at its own."""

    posterior: np.ndarray
    proposed: np.ndarray
    strata: np.ndarray
    proposal: Mixture


def bridge(
    method: str, density: Density, points: np.ndarray, found: Survey, rng: np.random.Generator
) -> Integral:
    """Estimate the integral from draws (chain, draw, size).

    Each half of the draws is compared with a proposal fitted to the other half.
    """
    halves = _halves(points)
    diagnostics, faults = mixing(density, points)
    if not all(np.ptp(rows, axis=0).all() for rows in halves):
        return Integral(method, np.nan, np.inf, points, {}, diagnostics, tuple(faults))

    lp, gradients = _evaluated(density, points)
    heights, slopes = _halves(lp), _halves(gradients)
    count = max(len(halves[0]), 1000) * (1 if density.work > 2000 else 3)
    fits = [_choose(density, *own, found, rng) for own in zip(halves, heights, slopes, strict=True)]
    folds = [_fold(density, fits[1 - i], halves[i], heights[i], count, rng) for i in (0, 1)]
    posterior = np.hstack([fold.posterior.reshape(len(points), -1) for fold in folds])
    proposed = np.concatenate([fold.proposed for fold in folds])
    if not (np.isfinite(posterior).all() and np.isfinite(proposed).any()):
        faults.append(Fault("the proposal does not overlap the posterior"))
        return Integral(method, np.nan, np.inf, points, {}, diagnostics, tuple(faults))

    value, numerator, denominator = _solve(posterior, proposed)
    strata = np.concatenate([2 * fold.strata + i for i, fold in enumerate(folds)])
    se = _standard_error(numerator, strata, denominator)
    missed, column = missed_mass(
        density, folds[0].proposal, halves[0], heights[0], found, value, rng
    )
    se = float(np.hypot(se, min(missed, 1.0)))

    k = max(pareto_k(numerator), pareto_k(denominator))
    terms = min(t.sum() ** 2 / (t**2).sum() for t in (numerator, denominator))
    # The terms are bounded, so a heavy tail matters only while a few of them carry the sum.
    if terms < _LEAST_EFFECTIVE_TERMS * (4 if k > MOST_PARETO_K else 1):
        message = f"about {terms:.0f} draws carry the estimate (Pareto k {k:.2f})"
        faults.append(Fault(message))
    if missed > MOST_MISSED_MASS:
        message = (
            f"the draws miss a region, at other values of {density.name_of(column)!r}, that holds "
            f"about {missed / (1 + missed):.0%} of the posterior"
        )
        faults.append(Fault(message, more_draws_may_help=missed < 0.05))
    diagnostics |= {"pareto_k": k, "missed_mass": missed, "modes": len(found.modes)}
    return Integral(method, value, se, points, {"lp": lp}, diagnostics, (*found.faults, *faults))


def _halves(draws: np.ndarray) -> list[np.ndarray]:
    """The first and the second half of every chain, with chains and draws on one axis."""
    half = draws.shape[1] // 2
    return [np.concatenate(draws[:, start : start + half]) for start in (0, half)]


def _evaluated(density: Density, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log density at each draw, and its gradient, which is NaN if there is none."""
    if not density.differentiable:
        return density.log_density(points), np.full(points.shape, np.nan)
    heights, slopes = density.with_gradient(np.concatenate(points))
    return heights.reshape(points.shape[:2]), slopes.reshape(points.shape)


def _choose(
    density: Density,
    x: np.ndarray,
    heights: np.ndarray,
    slopes: np.ndarray,
    found: Survey,
    rng: np.random.Generator,
) -> Mixture:
    """Fit the kind of proposal whose log ratio to the posterior varies least on held-out draws."""
    discrete = density.discrete
    cut = 3 * len(x) // 4
    train, test = x[:cut], x[cut:]

    def misfit(mixture: Mixture) -> float:
        return float(np.var(heights[cut:] - mixture.defended(train).log_density(test)))

    def improved(start: Mixture, rounds: int) -> tuple[float, Mixture]:
        trial = proposal.fit(train, discrete, start, rounds)
        return misfit(trial), trial

    by_scores = np.inf
    if np.abs(slopes).max() < 1e100:
        by_scores = misfit(proposal.fit_by_scores(train, slopes[:cut]))
    if by_scores < _NEARLY_EXACT:
        return proposal.fit_by_scores(x, slopes).defended(x)

    options = [improved(proposal.first_guess(train, 1, rng), 3)]
    if len(found.modes) > 1:
        options.append(improved(found.mixture(8.0), 3))
    components = proposal.components_affordable(cut, density.size)
    if components > 1 and min(by_scores, *(score for score, _ in options)) > 0.15:
        options.append(improved(proposal.first_guess(train, components, rng), 8))
    score, best = min(options, key=lambda option: option[0])
    if by_scores < score:
        return proposal.fit_by_scores(x, slopes).defended(x)
    return proposal.fit(x, discrete, best, 1).defended(x)


def _fold(
    density: Density,
    mixture: Mixture,
    x: np.ndarray,
    heights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> _Fold:
    # Components get fixed shares of the draws, which removes the noise of choosing among them.
    counts = np.maximum(2, np.round(count * mixture.weights)).astype(int)
    mixture = Mixture(counts / counts.sum(), mixture.components)
    strata = np.repeat(np.arange(len(counts)), counts)
    drawn = mixture.draw(strata, rng)
    main = mixture.components[0]
    symmetric = len(counts) == 2 and not main.table.size

    def log_ratio(rows: np.ndarray, height: np.ndarray) -> np.ndarray:
        if symmetric:
            # Warp III: averaging with the mirror image keeps the integral and removes skewness.
            mirrored = density.log_density(2 * main.student.mean - rows)
            height = np.logaddexp(height, mirrored) - np.log(2)
        return height - mixture.log_density(rows)

    return _Fold(
        log_ratio(x, heights), log_ratio(drawn, density.log_density(drawn)), strata, mixture
    )


def _solve(posterior: np.ndarray, proposed: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Find the root of the optimal bridge's equation; return it and the terms of its two means."""
    centre = float(np.median(posterior))
    log_odds = np.log(effective_size(expit(centre - posterior)) / proposed.size)

    def terms(shift: float) -> tuple[np.ndarray, np.ndarray]:
        offset = centre + shift - log_odds
        return expit(proposed - offset), np.exp(log_odds) * expit(offset - posterior)

    def excess(shift: float) -> float:
        numerator, denominator = terms(shift)
        return numerator.mean() - denominator.mean()

    reach = 1.0
    while excess(-reach) < 0 or excess(reach) > 0:
        reach *= 4
    shift = brentq(excess, -reach, reach, xtol=1e-12)
    numerator, denominator = terms(shift)
    return centre + shift, numerator + 1e-150, denominator + 1e-150


def _standard_error(numerator: np.ndarray, strata: np.ndarray, denominator: np.ndarray) -> float:
    """The delta method (Frühwirth-Schnatter 2004), with the draws' autocorrelation."""
    means = np.bincount(strata, numerator) / np.maximum(1, np.bincount(strata))
    proposal_side = np.sum((numerator - means[strata]) ** 2) / numerator.sum() ** 2
    # Each half trains the other's proposal, so their errors are added as if perfectly correlated.
    errors = [np.sqrt(h.var() / effective_size(h)) for h in np.hsplit(denominator, 2)]
    return float(np.sqrt(proposal_side + (np.mean(errors) / denominator.mean()) ** 2))
