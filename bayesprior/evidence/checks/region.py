"""The constant of a constrained prior, as the share of the whole prior's draws that meet it."""

import numpy as np

from ...density.log_density import Density
from ...density.model.marks import is_constraint
from ...density.prior_draws import forward_draws
from .. import policy
from ..integral import Integral


def share_in_region(prior: Density, rng: np.random.Generator) -> Integral | None:
    """None where an integrator must do the work, or does it better."""
    potentials = prior.variables.prior_potentials
    if prior.size < 2 or not potentials or not all(map(is_constraint, potentials)):
        return None
    count, hits = max(1, policy.REGION_VALUES // policy.REGION_BATCHES // prior.size), 0
    for batch in range(1, policy.REGION_BATCHES + 1):
        drawn = forward_draws(prior, count, rng)
        inside = drawn.points[np.isfinite(prior.log_prior(drawn.points))]
        hits += len(inside)
        if not drawn.exact or hits * policy.REGION_BATCHES < policy.LEAST_REGION_HITS * batch:
            return None
        if hits >= policy.ENOUGH_REGION_HITS:
            break
    share = hits / (batch * count)
    return Integral("counting", np.log(share), np.sqrt((1 - share) / hits), inside[None])
