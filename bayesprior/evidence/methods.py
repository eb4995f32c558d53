"""Each method: an algorithm applied to a model's density, with the faults that it can have."""

from dataclasses import replace

import numpy as np

from ..core.errors import EvidenceError
from ..core.progress import Status
from ..density.log_density import Density
from ..density.prior_draws import PriorDraws, prior_draws
from . import policy
from .algorithms.arrays import log_sum
from .algorithms.bridge import bridge_sampling, halves
from .algorithms.proposals import choose_proposal
from .algorithms.quadrature import quadrature
from .algorithms.smc import Ending, Tempering, tempered_smc
from .algorithms.smc_moves import Path
from .algorithms.t_mixture import TMixture
from .checks import draws as draw_checks
from .checks.funnel import check_funnels
from .checks.missed_mass import check_missed_mass
from .checks.properness import InfiniteIntegralError
from .faults import Fault, FaultKind
from .integral import Integral
from .integrand import Integrand

_SMC_FAULTS = {
    Ending.DIED_OUT: Fault(
        FaultKind.CANNOT_START, "too few prior draws have a positive likelihood"
    ),
    Ending.OUT_OF_STAGES: Fault(
        FaultKind.LONG_PATH,
        f"SMC did not reach the posterior in {policy.MOST_STAGES} stages",
        curable=False,
    ),
    Ending.STILL_DRIFTING: Fault(
        FaultKind.POOR_MIXING, "the particles were still drifting when the moves ran out"
    ),
}


def exactly(integrand: Integrand) -> Integral:
    """With no unknowns, the evidence is the likelihood."""
    settings = integrand.settings
    value = float(integrand.density.log_density(np.empty((1, 0)))[0])
    integral = Integral("exact", value, 0.0, np.empty((settings.chains, settings.draws, 0)))
    fault = Fault(FaultKind.ZERO_DENSITY, "the data have probability zero", curable=False)
    return integral if np.isfinite(value) else integral.noting(fault)


def by_quadrature(integrand: Integrand, density: Density, status: Status) -> Integral:
    settings = integrand.settings

    def log_density(points: np.ndarray) -> np.ndarray:
        status("quadrature")
        return density.log_density(points)

    # The grid has a seed of its own, so that the value is the same in every run.
    guide = prior_draws(density, policy.GUIDE_DRAWS, np.random.default_rng(0), spread=True).points
    costly = density.cost > policy.COSTLY
    value, error, draws, far = quadrature(log_density, guide, settings.size, settings.rng, costly)
    if max(far) > policy.MOST_MASS_AT_INFINITY:
        raise InfiniteIntegralError.along(density.name_of(int(np.argmax(far))))
    se = float(error + sum(far) + 1e-14 * (1 + abs(np.nan_to_num(value))))
    integral = Integral("quadrature", value, se, draws.reshape(settings.chains, settings.draws, -1))
    if value == -np.inf:
        message = "the density is zero at every node"
        return integral.noting(Fault(FaultKind.ZERO_DENSITY, message, curable=False))
    if density.size == 2 and error > policy.MOST_GRID_ERROR:
        message = "the density is too sharp or too rough for the grid"
        return integral.noting(Fault(FaultKind.ROUGH_INTEGRAND, message, curable=False))
    return integral


def by_laplace(integrand: Integrand) -> Integral:
    density, settings, search = integrand.density, integrand.settings, integrand.search
    top = max(search.peaks, key=lambda peak: peak.log_density, default=None)
    as_high_as_a_mode = top and any(top.log_density < m.log_density + 0.1 for m in search.modes)
    if not as_high_as_a_mode:
        column = np.argmax(np.abs(density.with_gradient(top.point[None])[1])) if top else 0
        raise EvidenceError(
            "Laplace's approximation needs a smooth peak, and the posterior's highest point is not "
            f"one: it lies on an edge, a ridge or a funnel (see {density.name_of(int(column))!r}). "
            "Use method='auto'."
        )
    draws = search.mixture(policy.DEGREES_OF_FREEDOM[-1], 0).sample(settings.size, settings.rng)
    value = float(log_sum(np.array([mode.log_mass for mode in search.modes])))
    integral = Integral(
        "laplace", value, np.nan, draws.reshape(settings.chains, settings.draws, -1)
    )
    return integral.noting(*_search_faults(integrand), modes=len(search.modes))


def by_bridge(
    integrand: Integrand,
    density: Density,
    draws: np.ndarray,
    sample_stats: dict[str, np.ndarray] | None = None,
    method: str = "bridge",
) -> Integral:
    """Bridge sampling on posterior draws (chain, draw, size), whichever sampler took them."""
    search, rng, stats = integrand.search, integrand.settings.rng, sample_stats or {}
    checked = draw_checks.check_chains(Integral.failed(method, draws), density, stats)
    if not all(np.ptp(half, axis=0).all() for half in halves(draws)):
        return checked.noting(Fault(FaultKind.POOR_MIXING, "the chains never moved"))

    if density.differentiable:
        values, gradients = density.with_gradient(np.concatenate(draws))
        values, gradients = values.reshape(draws.shape[:2]), gradients.reshape(draws.shape)
    else:
        values, gradients = density.log_density(draws), np.full(draws.shape, np.nan)
    training = list(zip(*map(halves, (draws, values, gradients)), strict=True))
    modes = search.mixture_if_several()
    proposals = [choose_proposal(x, at, g, density.discrete, modes, rng) for x, at, g in training]
    count = max(len(training[0][0]), policy.LEAST_PROPOSED)
    count *= policy.CHEAP_PROPOSED if density.cost < policy.CHEAP else 1
    found = bridge_sampling(density.log_density, draws, values, proposals, count, rng)
    if found is None:
        message = "the proposal does not overlap the posterior"
        return checked.noting(Fault(FaultKind.POOR_PROPOSAL, message))

    integral = replace(
        checked,
        value=found.value,
        se=found.se,
        sample_stats={"lp": values} | stats,
        faults=(*_search_faults(integrand), *checked.faults),
    )
    integral = draw_checks.check_bridge_terms(integral, found).noting(modes=len(search.modes))
    proposal, (x, at_x, _) = proposals[1].stratified(count)[0], training[0]
    integral = check_missed_mass(integral, density, proposal, x, at_x, search.peaks, rng)
    return check_funnels(integral, density, np.random.default_rng(0))


def by_nuts(integrand: Integrand, effort: int, status: Status) -> Integral:
    """Bridge sampling on new draws. A later run also tunes longer and takes smaller steps."""
    from .nuts import sample_nuts

    density, settings, search = integrand.compiled, integrand.settings, integrand.search
    # Half of the chains start from prior draws, in case the peaks are not where the mass is.
    starts = search.starts[: policy.STARTS]
    if search.modes:
        starts = np.vstack([starts, search.mixture(dof=30.0).sample(policy.STARTS, settings.rng)])
    # nutpie gives up, with an error of its own, unless a start has a gradient in every direction.
    values, gradients = density.with_gradient(starts)
    usable = np.isfinite(values) & (np.isfinite(gradients) & (gradients != 0)).all(axis=1)
    if not usable.any():
        message = "NUTS cannot start, because the gradient is zero or not finite"
        fault = Fault(FaultKind.CANNOT_START, message, curable=False)
        return Integral.failed("bridge", np.tile(starts[0], (settings.chains, 1, 1)), fault)
    tuning = policy.TUNING if effort == 1 else policy.CAREFUL_TUNING
    longer = replace(settings, draws=settings.draws * effort)
    draws, stats = sample_nuts(density.kernel, starts[usable], longer, *tuning, status)
    status("bridge sampling")
    return by_bridge(integrand, density, draws, stats)


def by_smc(
    integrand: Integrand, density: Density, effort: int, from_modes: bool, status: Status
) -> Integral:
    """Temper from the prior, and from around any modes that it might not reach; then bridge."""
    settings, search, rng = integrand.settings, integrand.search, integrand.settings.rng
    prior = prior_draws(density, 2 * settings.chains * ((settings.draws * effort + 1) // 2), rng)
    if faults := (*_search_faults(integrand), *_start_faults(prior)):
        return Integral.failed(
            "smc", prior.points.reshape(settings.chains, -1, density.size), *faults
        )
    start, near_modes = prior.points, None
    if search.modes and (from_modes or prior.guessed or len(search.modes) > 1):
        near_modes = search.mixture(policy.MODE_DOF)
        replaced = rng.random(len(start)) < 0.5
        start[replaced] = near_modes.sample(int(replaced.sum()), rng)
    is_plain = prior.exact and not (near_modes or prior.guessed or density.discrete.any())
    tempering = tempered_smc(
        _path(prior, near_modes),
        start,
        settings.chains,
        rng,
        discrete=density.discrete,
        modes=search.mixture_if_several(),
        start_covers_target=is_plain,
        on_stage=lambda beta: status(f"SMC at temperature {beta:.2g}"),
    )
    if tempering.ending in _SMC_FAULTS:
        return Integral.failed("smc", tempering.draws, _SMC_FAULTS[tempering.ending])
    status("bridge sampling")
    integral = by_bridge(integrand, density, tempering.draws, method="smc")
    integral = integral.noting(stages=tempering.stages)
    return _against_tempering(integral, tempering) if prior.exact else integral


def _path(prior: PriorDraws, near_modes: TMixture | None) -> Path:
    def path(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_prior, log_likelihood = prior.density.split(x)
        with np.errstate(all="ignore"):
            log_start = log_prior if prior.whole else prior.log_density(x)
            if near_modes:
                log_start = np.logaddexp(log_start, near_modes.log_density(x)) - np.log(2)
            log_ratio = log_prior - log_start + log_likelihood
        return log_start, np.where(np.isfinite(log_ratio), log_ratio, -np.inf)

    return path


def _against_tempering(integral: Integral, tempering: Tempering) -> Integral:
    """Tempering gives an estimate of its own, which parts from the bridge's if mixing was poor."""
    islands = tempering.log_integrals
    tempered = float(log_sum(islands) - np.log(len(islands)))
    error = np.hypot(islands.std(ddof=1) / np.sqrt(len(islands)), integral.se)
    integral = integral.noting(tempering_gap=tempered - integral.value)
    if abs(tempered - integral.value) > policy.TEMPERING_GAP + policy.TEMPERING_GAP_ERRORS * error:
        message = f"tempering gives {tempered:.2f} but the bridge step {integral.value:.2f}"
        return integral.noting(Fault(FaultKind.POOR_MIXING, message))
    return integral


def _search_faults(integrand: Integrand) -> list[Fault]:
    search = integrand.search
    message = f"the posterior has more modes than the {len(search.modes)} that a search could list"
    return [] if search.complete else [Fault(FaultKind.TOO_MANY_MODES, message, curable=False)]


def _start_faults(prior: PriorDraws) -> list[Fault]:
    message = "SMC cannot draw {!r} from its prior given its parents"
    return [Fault(FaultKind.CANNOT_START, message.format(name), False) for name in prior.orphaned]
