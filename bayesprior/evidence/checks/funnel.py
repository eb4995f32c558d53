"""See whether draws stop short of the neck of a funnel.

Where a scale is the parent of other unknowns, samplers can miss its small values without a sign.
Laplace's approximation over the other unknowns does not, so it tells how much mass should lie
beyond the draws, relative to the mass in their last tenth.
"""

import numpy as np

from ...density.log_density import Density
from .. import policy
from ..integral import Integral
from ..latent.structure import Structure
from .missed_mass import with_missed_mass


def check_funnels(integral: Integral, density: Density, rng: np.random.Generator) -> Integral:
    parents = set().union(*density.parents.values())
    sizes = {name: part.stop - part.start for name, part in density.columns.items()}
    small = density.mask(name for name in sizes if sizes[name] <= policy.MOST_SCALES_A_VARIABLE)
    held = density.discrete | density.mask(parents) | small & density.exponentiated
    latent = tuple(name for name, part in density.columns.items() if not held[part].any())
    scales = np.flatnonzero(density.mask(parents) & small & density.exponentiated)
    if not len(scales) or not any(density.parents[name] for name in latent):
        return integral
    x = np.concatenate(integral.points)
    structure = Structure(density, x, x[:1], x.std(axis=0))
    model = structure.conditional(latent)
    for column in scales[: policy.MOST_RIDGES]:
        for sign in (1, -1):
            u = sign * x[:, column]
            edge, inner = np.quantile(u, policy.NECK_QUANTILES)
            band = rng.permutation(x[(u >= edge) & (u <= inner)])[: policy.NECK_DRAWS]
            step = (inner - edge) / 2
            grid = inner - step * np.append([0.5, 1.5], 2 + policy.NECK_GRID)
            widths = step * np.append([1, 1], np.gradient(policy.NECK_GRID))
            starts = band.repeat(len(grid), axis=0)
            starts[:, column] = sign * np.tile(grid, len(band))
            logs = model.laplace_from(starts).reshape(len(band), -1) + np.log(widths)
            with np.errstate(all="ignore"):
                ratios = np.exp(logs - np.logaddexp(logs[:, :1], logs[:, 1:2]))[:, 2:].sum(axis=1)
            if np.isfinite(ratios).any():
                expected = np.median(ratios[np.isfinite(ratios)]) * np.ptp(policy.NECK_QUANTILES)
                missed = expected - policy.NECK_ALLOWANCE * policy.NECK_QUANTILES[0]
                if missed > 0:
                    integral = with_missed_mass(integral, float(missed), density.name_of(column))
    return integral
