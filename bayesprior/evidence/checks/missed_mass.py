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
from .. import policy
from ..algorithms.laplace import Peak
from ..algorithms.t_mixture import TMixture
from ..faults import Fault, FaultKind
from ..integral import Integral


def check_missed_mass(
    integral: Integral,
    density: Density,
    proposal: TMixture,
    x: np.ndarray,
    at_x: np.ndarray,
    peaks: list[Peak],
    rng: np.random.Generator,
) -> Integral:
    """Add a lower bound on the missed mass to the error. ``x`` did not train the proposal."""
    log_ratios, share = at_x - proposal.log_density(x), policy.TOP_SHARE
    # Each level, with the most mass that chance alone would leave above it.
    levels = [
        (log_ratios.max(), policy.CHANCE_ERRORS / len(x)),
        (
            np.quantile(log_ratios, 1 - share),
            share + policy.CHANCE_ERRORS * (share / len(x)) ** 0.5,
        ),
    ]
    mass, column = 0.0, 0
    for probes, log_probe in _probes(density, proposal, peaks, rng):
        values = density.log_density(probes)
        with np.errstate(invalid="ignore"):
            ratio = np.where(np.isfinite(log_probe), values - proposal.log_density(probes), -np.inf)
            weights = np.exp(np.minimum(values - log_probe - integral.value, 50))
        for level, allowed in levels:
            terms = np.where(ratio > level, weights, 0)
            # The first bound needs several hits; the second, Markov's, only one of great weight.
            bound = terms.mean() - 2 * terms.std() / np.sqrt(len(terms))
            if (bound := max(bound, terms.mean() / policy.MARKOV_ODDS) - allowed) > mass:
                distance = (probes[np.argmax(terms)] - x.mean(axis=0)) / x.std(axis=0)
                mass, column = float(bound), int(np.argmax(np.abs(distance)))
    return with_missed_mass(integral, mass, density.name_of(column))


def with_missed_mass(integral: Integral, mass: float, name: str, curable: bool = True) -> Integral:
    integral = replace(integral, se=float(np.hypot(integral.se, min(mass, 1.0))))
    integral = integral.noting(missed_mass=max(mass, integral.diagnostics.get("missed_mass", 0)))
    if mass <= policy.MOST_MISSED_MASS:
        return integral
    message = (
        f"the draws miss a region, at other values of {name!r}, that holds about "
        f"{mass / (1 + mass):.0%} of the posterior"
    )
    curable &= mass < policy.HOPELESS_MISSED_MASS
    return integral.noting(Fault(FaultKind.MISSED_MASS, message, curable))


def _probes(
    density: Density, proposal: TMixture, peaks: list[Peak], rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Draws with their log densities: around the peaks, beyond the proposal, and from the prior."""
    count = policy.PROBES if density.cost < policy.CHEAP else policy.COSTLY_PROBES
    wide = proposal.components[-1].student
    around_peaks = [peak.student(policy.MODE_DOF) for peak in peaks]
    for students in filter(None, [around_peaks, [wide.widened(2, wide.dof)]]):
        mixture = TMixture.of(students, [1 / len(students)] * len(students))
        components = np.arange(count + policy.PROBES_A_PEAK * len(students)) % len(students)
        probes = mixture.draw(components, rng)
        yield probes, mixture.log_density(probes)
    prior = prior_draws(density, count, rng)
    if prior.exact:
        yield prior.points, prior.log_density(prior.points)
