"""The method "encompassing": the integral without the constraints, times the share inside them.

References
----------
Klugkist, Kato and Hoijtink (2005). Bayesian model selection using encompassing priors. Statistica
Neerlandica 59, 57-69.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.convergence import Convergence, effective_size
from ..core.resampling import systematic
from ..density.log_density import Density
from ..density.model.marks import is_constraint
from . import policy
from .checks.properness import InfiniteIntegralError
from .faults import Fault, FaultKind
from .integral import Integral
from .integrand import Integrand


def by_encompassing(
    integrand: Integrand, effort: int, integrate: Callable[[Integrand], Integral]
) -> Integral:
    density, settings = integrand.density, integrand.settings
    others = tuple(p for p in density.variables.prior_potentials if not is_constraint(p))
    free = Density(replace(density.variables, prior_potentials=others), density.data)
    longer = replace(settings, draws=settings.draws * effort)
    try:
        whole = integrate(replace(integrand, density=free, settings=longer))
    except InfiniteIntegralError:
        fault = Fault(FaultKind.NO_STRUCTURE, "the integral needs its constraint", curable=False)
        return Integral.failed("encompassing", np.zeros((settings.chains, 1, free.size)), fault)

    inside = np.isfinite(density.log_prior(whole.points))
    share = float(inside.mean())
    if whole.faults or not share:
        faults = whole.faults or [Fault(FaultKind.POOR_PROPOSAL, "no draw meets the constraint")]
        lasting = [fault._replace(curable=False) for fault in faults]
        return Integral.failed("encompassing", whole.points, *lasting)
    hits = share * min(effective_size(inside * 1.0), whole.diagnostics.get("ess", np.inf))
    rows = systematic(inside.ravel() * 1.0, settings.size, settings.rng)
    integral = Integral(
        "encompassing",
        whole.value + np.log(share),
        float(np.hypot(whole.se, np.sqrt((1 - share) / hits))),
        whole.points.reshape(-1, free.size)[rows].reshape(settings.chains, settings.draws, -1),
        diagnostics=whole.diagnostics | {"ess": min(hits, settings.size)},
    )
    if Convergence(1.0, hits).has_enough_draws(settings.chains, settings.draws):
        return integral
    at_most = Convergence(1.0, hits * policy.MOST_EFFORT / effort)
    message = f"only {share:.2%} of the unconstrained posterior meets the constraint"
    curable = at_most.has_enough_draws(settings.chains, settings.draws)
    return integral.noting(Fault(FaultKind.POOR_PROPOSAL, message, curable))
