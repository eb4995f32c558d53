"""Bridge sampling: a normalising constant from draws of the posterior and of a proposal.

References
----------
Meng and Wong (1996). Simulating ratios of normalizing constants via a simple identity.
Statistica Sinica 6, 831-860.
Meng and Schilling (2002). Warp bridge sampling. JCGS 11, 552-586.
Frühwirth-Schnatter (2004). Estimating marginal likelihoods for mixture and Markov switching models
using bridge sampling techniques. The Econometrics Journal 7, 143-167.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from ...core.convergence import effective_size
from .arrays import LogDensity
from .t_mixture import TMixture

_TINY = 1e-150  # keeps a term that underflowed, and its square, above zero


class BridgeEstimate(NamedTuple):
    """The log constant, its standard error, and the terms of the two means whose ratio it is."""

    value: float
    se: float
    proposal_terms: np.ndarray
    posterior_terms: np.ndarray


def optimal_bridge(
    at_posterior: np.ndarray, at_proposal: np.ndarray, strata: np.ndarray | None = None
) -> BridgeEstimate:
    """Estimate Z, the integral of q, from the log ratio r = q / g at draws from q and from g.

    With s the ratio of the effective numbers of draws, Meng and Wong's optimal bridge makes Z the
    root of ``mean_g[r / (s r + Z)] = mean_q[Z / (s r + Z)]``. Their iteration finds the same root.

    Parameters
    ----------
    at_posterior : ndarray (chain, draw)
    at_proposal : ndarray (draw,)
    strata : ndarray of int, optional
        The stratum of each draw from g, if their numbers were fixed.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> def log_ratio(x):  # exp(-x^2 / 2) against a normal of sd 2
    ...     return -x**2 / 2 + x**2 / 8 + np.log(2 * np.sqrt(2 * np.pi))
    >>> x, y = rng.normal(size=(4, 9999)), rng.normal(0, 2, 9999)
    >>> found = optimal_bridge(log_ratio(x), log_ratio(y))
    >>> round(float(np.exp(found.value)), 1)  # the root of 2 pi
    2.5
    """
    centre = float(np.median(at_posterior))
    log_s = np.log(effective_size(expit(centre - at_posterior)) / at_proposal.size)

    def terms(shift: float) -> tuple[np.ndarray, np.ndarray]:
        offset = centre + shift - log_s
        return expit(at_proposal - offset), np.exp(log_s) * expit(offset - at_posterior)

    def excess(shift: float) -> float:
        proposal_terms, posterior_terms = terms(shift)
        return proposal_terms.mean() - posterior_terms.mean()

    reach = 1.0
    while excess(-reach) < 0 or excess(reach) > 0:
        reach *= 4
    shift = brentq(excess, -reach, reach, xtol=1e-12)
    a, b = (side + _TINY for side in terms(shift))
    strata = np.zeros(len(a), int) if strata is None else strata
    return BridgeEstimate(centre + shift, _standard_error(a, strata, b), a, b)


def _standard_error(a: np.ndarray, strata: np.ndarray, b: np.ndarray) -> float:
    """Frühwirth-Schnatter's delta method, with the autocorrelation of the posterior draws."""
    means = np.bincount(strata, a) / np.maximum(1, np.bincount(strata))
    proposal_side = np.sum((a - means[strata]) ** 2) / a.sum() ** 2
    # Each half may have trained the other's proposal, so their errors count as fully correlated.
    errors = [np.sqrt(half.var() / effective_size(half)) for half in np.array_split(b, 2, axis=1)]
    return float(np.sqrt(proposal_side + (np.mean(errors) / b.mean()) ** 2))


def halves(draws: np.ndarray) -> list[np.ndarray]:
    """The first and the second half of every chain, with chains and draws on one axis."""
    half = draws.shape[1] // 2
    return [np.concatenate(draws[:, start : start + half]) for start in (0, half)]


def bridge_sampling(
    log_density: LogDensity,
    draws: np.ndarray,
    at_draws: np.ndarray,
    proposals: Sequence[TMixture],
    count: int,
    rng: np.random.Generator,
) -> BridgeEstimate | None:
    """Bridge each half of the draws to the proposal that was fitted to the other half.

    Parameters
    ----------
    draws : ndarray (chain, draw, coordinate)
    at_draws : ndarray (chain, draw)
        The log density at the draws.
    proposals
        One fitted to each of the `halves`. Bridging a half to its own would bias the estimate.
    count : int
        Draws to take from each proposal.

    Returns
    -------
    BridgeEstimate or None
        None if the proposals and the draws do not overlap.
    """
    at_posterior, at_proposal, strata = [], [], []
    for i, (x, log_q) in enumerate(zip(halves(draws), halves(at_draws), strict=True)):
        proposal, components = proposals[1 - i].stratified(count)
        y = proposal.draw(components, rng)
        at_posterior.append(_log_ratio(log_density, proposal, x, log_q).reshape(len(draws), -1))
        at_proposal.append(_log_ratio(log_density, proposal, y, log_density(y)))
        strata.append(2 * components + i)
    posterior, proposed = np.hstack(at_posterior), np.concatenate(at_proposal)
    if not (np.isfinite(posterior).all() and np.isfinite(proposed).any()):
        return None
    return optimal_bridge(posterior, proposed, np.concatenate(strata))


def _log_ratio(
    log_density: LogDensity, proposal: TMixture, x: np.ndarray, log_q: np.ndarray
) -> np.ndarray:
    if (centre := proposal.centre_of_symmetry) is not None:
        # Warp III: averaging q with its mirror image keeps its integral and removes its skewness.
        log_q = np.logaddexp(log_q, log_density(2 * centre - x)) - np.log(2)
    return log_q - proposal.log_density(x)
