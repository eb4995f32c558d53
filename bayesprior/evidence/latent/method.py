"""The method "latent": importance sampling of the hyperparameters, with the rest integrated out."""

import math
from dataclasses import replace

import numpy as np

from ...core.convergence import LEAST_ESS, Convergence
from ...core.progress import Status
from ...core.resampling import systematic
from ...core.settings import Settings
from .. import policy
from ..algorithms.arrays import kish_size
from ..algorithms.latent.hyperparameters import quasi_sample
from ..checks.draws import pareto_k
from ..faults import Fault, FaultKind
from ..integral import Integral
from .marginal import Marginal, affordable


def by_latent(marginal: Marginal, settings: Settings, effort: int, status: Status) -> Integral:
    """A costly model gets fewer values of phi than draws, and several draws of z for each."""
    rng, size = settings.rng, len(marginal.conditional.latent)
    status(f"latent: integrating out {', '.join(marginal.names)}")
    least = min(settings.size, policy.LEAST_HYPER_DRAWS * settings.size // 4000 + 1)
    count = effort * affordable(marginal.cost, policy.SAMPLING_COST, least, settings.size)
    each = math.ceil(settings.size / count)
    if marginal.proposal is None:
        (points, log_weights), failed = marginal.draw(np.empty((1, 0)), count * each, rng)
        log_weights, lost = log_weights.T, 0.0
    else:
        proposal, phi = quasi_sample(marginal.proposal, count, rng)
        (points, log_weights), failed = marginal.draw(phi, each, rng)
        log_joint = proposal.log_joint(phi)
        log_weights -= proposal.log_density(phi)[:, None]
        # The fitted components stand for the posterior; the defensive ones are meant to stray.
        lost = float(np.mean(failed & (log_joint.argmax(axis=0) < len(log_joint) - phi.shape[1])))

    top = log_weights.max()
    shape = settings.chains, settings.draws
    if not np.isfinite(top):
        fault = Fault(FaultKind.POOR_PROPOSAL, "the proposal does not overlap the posterior", False)
        return Integral.failed("latent", np.tile(points[0, 0], (*shape, 1)), fault)
    weights = np.exp(log_weights - top)
    by_phi = weights.mean(axis=1)
    # The formula for independent draws overstates the error of evenly spread ones.
    se = float(by_phi.std() / by_phi.mean() / np.sqrt(len(by_phi)))
    # Copies stay adjacent, where ArviZ's effective sample size sees them.
    draws = points.reshape(-1, size)[systematic(weights.ravel(), settings.size, rng)]
    integral = Integral(
        "latent", float(top + np.log(by_phi.mean())), se, draws.reshape(*shape, size)
    )
    integral = integral.noting(latent=", ".join(marginal.names), modes=marginal.modes)
    return _checked(replace(integral, se=float(np.hypot(se, lost))), by_phi, lost, settings)


def _checked(integral: Integral, weights: np.ndarray, lost: float, settings: Settings) -> Integral:
    ess, k = min(kish_size(weights), settings.size), pareto_k(weights)
    integral = integral.noting(ess=ess, pareto_k=k)
    if not Convergence(1.0, ess).has_enough_draws(settings.chains, settings.draws):
        message = f"the hyperparameters have {ess:.0f} effective draws, of {LEAST_ESS} needed"
        integral = integral.noting(Fault(FaultKind.POOR_PROPOSAL, message))
    # A heavy tail matters only once its largest weight counts in the sum.
    elif k > policy.MOST_PARETO_K and weights.max() > policy.MOST_WEIGHT * weights.sum():
        message = f"a few draws carry the estimate (Pareto k {k:.2f})"
        integral = integral.noting(Fault(FaultKind.POOR_PROPOSAL, message))
    if lost > policy.MOST_MISSED_MASS:
        message = f"Newton's method fails at {lost:.0%} of the hyperparameters' values"
        integral = integral.noting(Fault(FaultKind.MISSED_MASS, message, curable=False))
    return integral
