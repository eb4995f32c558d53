"""Measure posterior mass that a set of draws has missed.

Bridge sampling takes the draws at their word, so a mode or a tail that they lack lowers its
estimate without raising its error. Such a region is one where the posterior exceeds a proposal
fitted to the draws by more than it does at nearly all of them. Importance sampling from elsewhere
finds the mass of that region, which should be no more than the share of the draws that lie in it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...density.log_density import Density
from ...density.prior_draws import prior_draws
from ..algorithms.modes import Survey
from ..algorithms.t_mixture import Mixture

_TOP_SHARE = 0.02
_SURPRISE = 100


def missed_mass(
    density: Density,
    proposal: Mixture,
    x: np.ndarray,
    heights: np.ndarray,
    found: Survey,
    value: float,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Return a lower bound on the mass, relative to ``value``, and the coordinate most to blame."""
    ratios = heights - proposal.log_density(x)
    # Each level, with the most mass that chance alone would leave above it.
    levels = [
        (ratios.max(), 5 / len(x)),
        (np.quantile(ratios, 1 - _TOP_SHARE), _TOP_SHARE + 5 * np.sqrt(_TOP_SHARE / len(x))),
    ]
    missed, column = 0.0, 0
    for rows, log_probe in _probes(density, proposal, found, rng):
        height = density.log_density(rows)
        with np.errstate(invalid="ignore"):
            ratio = np.where(np.isfinite(log_probe), height - proposal.log_density(rows), -np.inf)
            weights = np.exp(np.minimum(height - log_probe - value, 50))
        for level, allowed in levels:
            terms = np.where(ratio > level, weights, 0)
            # The first bound needs several hits; the second, Markov's, only one of great weight.
            bound = terms.mean() - 2 * terms.std() / np.sqrt(len(terms)) - allowed
            if (bound := max(bound, terms.mean() / _SURPRISE - allowed)) > missed:
                distance = (rows[np.argmax(terms)] - x.mean(axis=0)) / x.std(axis=0)
                missed, column = float(bound), int(np.argmax(np.abs(distance)))
    return missed, column


def _probes(
    density: Density, proposal: Mixture, found: Survey, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draws with their log densities: around the peaks, beyond the proposal, and from the prior."""
    count = 256 if density.work > 2000 else 2000
    wide = proposal.components[-1].student
    groups = [[peak.student(5.0) for peak in found.peaks], [replace(wide, root=2 * wide.root)]]
    for students in filter(None, groups):
        mixture = Mixture.of(students, [1 / len(students)] * len(students))
        rows = mixture.draw(np.arange(count + 32 * len(students)) % len(students), rng)
        yield rows, mixture.log_density(rows)
    prior = prior_draws(density, count, rng)
    if prior.exact:
        yield prior.points, prior.log_density(prior.points)
