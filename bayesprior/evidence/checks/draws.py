"""Checks on posterior draws, and on the terms of the sums that are made from them.

References
----------
Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling. JMLR 25(72).
"""

import numpy as np

from ...core.convergence import LEAST_ESS, diagnose
from ...density.log_density import Density
from .. import policy
from ..algorithms.arrays import kish_size
from ..algorithms.bridge import BridgeEstimate
from ..faults import Fault, FaultKind
from ..integral import Integral


def check_chains(integral: Integral, density: Density, stats: dict[str, np.ndarray]) -> Integral:
    """Put the draws through the convergence gate, and name the variable that fails it."""
    draws, diverging = integral.points, stats.get("diverging", np.zeros(1, bool))
    found = diagnose(draws, float(diverging.mean()))
    integral = integral.noting(r_hat=found.r_hat, ess=found.ess)
    if integral.method == "bridge":
        integral = integral.noting(divergences=int(diverging.sum()))
    if not found.chains_agree(draws.shape[1]):
        name = density.name_of(found.r_hat_at)
        message = f"the chains disagree on {name!r} (R-hat {found.r_hat:.2f})"
        curable = found.r_hat < policy.HOPELESS_R_HAT
        integral = integral.noting(Fault(FaultKind.POOR_MIXING, message, curable))
    if not found.has_enough_draws(*draws.shape[:2]):
        name = density.name_of(found.ess_at)
        message = f"{name!r} has {found.ess:.0f} effective draws, of {LEAST_ESS} needed"
        integral = integral.noting(Fault(FaultKind.POOR_MIXING, message))
    if found.diverged:
        with np.errstate(all="ignore"):
            shift = (draws[diverging].mean(axis=0) - draws.mean(axis=(0, 1))) / draws.std((0, 1))
        message = (
            f"{diverging.sum()} of {diverging.size} transitions diverged, mostly at extreme values "
            f"of {density.name_of(int(np.argmax(np.abs(shift))))!r}, so the chains may have missed "
            "part of the posterior"
        )
        integral = integral.noting(Fault(FaultKind.DIVERGENCES, message))
    return integral


def check_bridge_terms(integral: Integral, found: BridgeEstimate) -> Integral:
    sides = found.proposal_terms, found.posterior_terms
    k, terms = max(map(pareto_k, sides)), min(map(kish_size, sides))
    integral = integral.noting(pareto_k=k)
    if terms >= (policy.LEAST_HEAVY_TERMS if k > policy.MOST_PARETO_K else policy.LEAST_TERMS):
        return integral
    message = f"about {terms:.0f} draws carry the estimate (Pareto k {k:.2f})"
    return integral.noting(Fault(FaultKind.POOR_PROPOSAL, message))


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the right tail of some weights. A flat top has none."""
    from arviz_stats.base import array_stats  # takes seconds, and many calls never need it

    weights = np.sort(weights, axis=None)
    tail = weights[-int(min(3 * np.sqrt(weights.size), weights.size / 5)) - 1 :]
    if tail[len(tail) // 3] - tail[0] <= 1e-12 * tail[-1] and tail[0] > 1e-3 * tail[-1]:
        return -np.inf
    with np.errstate(all="ignore"):
        k = array_stats.pareto_khat(weights[None] / tail[-1], r_eff=1, tail="right")
    return float(np.nan_to_num(k, nan=np.inf))
