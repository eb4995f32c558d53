"""The extremes of a posterior mean over the priors (1 - epsilon) base + epsilon q.

Let L(theta) be the evidence with theta fixed, over that of the base prior, and G(theta) the
posterior mean with theta fixed. Under q they average to L_q and G_q, and the posterior mean is

    E + w (G_q - E),    w = epsilon L_q / (1 - epsilon + epsilon L_q),

where E is the base's. That is a ratio of linear functions of q, so it is extreme at an extreme
point of the class: a point mass, or for symmetric unimodal q a uniform centred on the mode.

References
----------
Berger and Berliner (1986). Robust Bayes and empirical Bayes analysis with epsilon-contaminated
priors. Annals of Statistics 14, 461-486.

Sivaganesan and Berger (1989). Ranges of posterior measures for priors with unimodal
contaminations. Annals of Statistics 17, 868-889.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from .. import policy


class Shells(NamedTuple):
    """Points (shell, direction) ever further from the mode. The first few shells make a uniform.

    Each point has its nearest node and the log of the volume that it stands for.
    """

    nodes: np.ndarray
    log_volumes: np.ndarray


class Profile(NamedTuple):
    """One quantity at the base prior, and at each node, which is a value of theta.

    Attributes
    ----------
    base, base_se : float
        E, and its Monte Carlo error.
    log_ratios, log_ratio_se : ndarray (node,)
        log L, and the part of its error that comes from the fits.
    weights, sums : ndarray (node, batch)
        For each batch of draws, their weight, and their weighted sum of the quantity less E.
    is_outer : ndarray (node,)
        Whether a node lies at the limit of the search.
    dimension : int
        That of theta.
    shells : Shells or None
        None for point masses.
    """

    base: float
    base_se: float
    log_ratios: np.ndarray
    log_ratio_se: np.ndarray
    weights: np.ndarray
    sums: np.ndarray
    is_outer: np.ndarray
    dimension: int
    shells: Shells | None

    def negated(self) -> "Profile":
        return self._replace(base=-self.base, sums=-self.sums)


def upper_limit(profile: Profile, epsilon: float) -> tuple[float, float]:
    """The greatest posterior mean, which may be infinite, and its standard error."""
    gaps = profile.sums.sum(axis=1)
    shifts = _shifts(profile, gaps, epsilon)
    best = int(np.argmax(shifts))
    if not shifts[best] > 0:  # the base prior is itself in the class, or a limit of it
        return profile.base, profile.base_se
    if np.isinf(shifts[best]):
        return np.inf, 0.0
    se = _error(profile, best, epsilon)
    # A mean that still grows where the search ends has no bound.
    capped = np.minimum(gaps, gaps[~profile.is_outer].max())
    growth = shifts[best] - _shifts(profile, capped, epsilon).max()
    if growth > max(policy.UNBOUNDED_GROWTH * shifts[best], policy.DECISIVE_ERRORS * se):
        return np.inf, 0.0
    return profile.base + float(shifts[best]), float(np.hypot(se, _spacing_error(profile, shifts)))


def least_epsilon(profile: Profile, level: float) -> tuple[float, float]:
    """The least epsilon at which the mean can reach a level above E, and its error; 1 if none."""
    margin = level - profile.base
    log_ratios, gaps = _averaged(profile, profile.sums.sum(axis=1))
    with np.errstate(divide="ignore"):
        log_odds = np.log(margin) - log_ratios - np.log(np.maximum(gaps - margin, 0))
    best = int(np.argmin(log_odds))
    epsilon = float(expit(log_odds[best]))
    if epsilon in (0, 1):
        return epsilon, 0.0
    slope = margin * (1 - margin / gaps[best]) / (epsilon * (1 - epsilon))
    return epsilon, float(upper_limit(profile, epsilon)[1] / slope)


def _shifts(profile: Profile, gaps: np.ndarray, epsilon: float) -> np.ndarray:
    """w (G_q - E) for each extreme q."""
    log_ratios, gaps = _averaged(profile, gaps)
    weights = expit(logit(epsilon) + log_ratios)
    return weights * np.where(weights > 0, gaps, 0)


def _averaged(profile: Profile, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """log L_q and G_q - E for each extreme q."""
    if profile.shells is None:
        return profile.log_ratios, gaps
    nodes, log_volumes = profile.shells

    def log_integral(log_values: np.ndarray) -> np.ndarray:
        by_shell = np.logaddexp.reduce(log_volumes + log_values[nodes], axis=1)
        return np.logaddexp.accumulate(by_shell)

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        total = log_integral(profile.log_ratios)
        above, below = (
            np.exp(log_integral(profile.log_ratios + np.log(np.maximum(side, 0))) - total)
            for side in (gaps, -gaps)
        )
        log_ratios = total - log_integral(np.zeros(len(gaps)))
    has_mass = np.isfinite(total)
    return np.where(has_mass, log_ratios, -np.inf), np.where(has_mass, above - below, 0)


def _error(profile: Profile, q: int, epsilon: float) -> float:
    """By the delta method: from the base's draws, the nodes' draws, and the fits' evidence."""
    if profile.shells is None:
        nodes, shares = np.array([q]), np.ones(1)
    else:
        nodes, log_volumes = (array[: q + 1].ravel() for array in profile.shells)
        shares = softmax(log_volumes + profile.log_ratios[nodes])
        nodes, shares = nodes[shares > 0], shares[shares > 0]
    shares = np.bincount(nodes, shares)
    nodes = np.flatnonzero(shares)
    weights, sums = shares[nodes] @ profile.weights[nodes], shares[nodes] @ profile.sums[nodes]
    w = expit(logit(epsilon) + _averaged(profile, profile.sums.sum(axis=1))[0][q])
    terms = sums - w * sums.sum() * weights
    of_draws = w * np.sqrt(len(terms)) * terms.std(ddof=1) if len(terms) > 1 else 0
    of_fits = w * (1 - w) * sums.sum() * (shares[nodes] @ profile.log_ratio_se[nodes])
    return float(np.linalg.norm([(1 - w) * profile.base_se, of_draws, of_fits]))


def _spacing_error(profile: Profile, shifts: np.ndarray) -> float:
    """How far short of the best point mass the best node falls, from how far fewer nodes fall.

    With n nodes, the shortfall at the edge of an event goes as n ** (-2 / (dimension + 1)).
    """
    subsets = policy.NODE_SUBSETS
    if profile.shells is not None or len(shifts) < subsets**2:
        return 0.0
    shortfall = shifts.max() - np.mean([shifts[start::subsets].max() for start in range(subsets)])
    return float(shortfall / (subsets ** (2 / (profile.dimension + 1)) - 1))
