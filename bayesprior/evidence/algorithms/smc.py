"""Tempered sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), ending in a bridge step.

Particles live on islands that resample separately, two to a chain. Each half of the islands moves
with a proposal fitted to the other half, because one fitted to the particles that it moves biases
them, more so the higher the dimension.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from ...density.log_density import Density
from ...density.model.families import families
from ...density.prior_draws import PriorDraws, prior_draws
from ..integral import Fault, Integral, Report, Settings
from . import t_mixture as proposal
from .bridge import bridge
from .modes import Survey
from .t_mixture import Mixture, log_sum, pick

SHORT_PATH = 8
"""Stages of tempering, beyond which the particles may have lost a tail on the way."""

_SURVIVING_SHARE = 0.5
_MOST_STAGES = 300
_MOST_MOVES = 25
_RENEWALS = 1.5
_MOST_MEMORY, _MOST_FINAL_MEMORY = 0.5, 0.05
_STICKY_MOVES = 6
_INTEGER_SWEEPS = 3
_MOST_SETTLING_ROUNDS = 30
_LAG = 4

Ends = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""The log density of the starting distribution, and the log ratio of the posterior to it."""


@dataclass
class _Half:
    """Half of the islands: their particles, and the state of the kernel that moves them."""

    x: np.ndarray
    base: np.ndarray
    ratio: np.ndarray
    fitted: Mixture | None = None
    step: float = 0.5

    def take(self, rows: np.ndarray, x: np.ndarray, base: np.ndarray, ratio: np.ndarray) -> None:
        self.x[rows], self.base[rows], self.ratio[rows] = x[rows], base[rows], ratio[rows]


def smc(
    density: Density,
    found: Survey,
    settings: Settings,
    effort: int,
    rng: np.random.Generator,
    report: Report,
    from_modes: bool = False,
) -> Integral:
    islands, each = settings.chains, (settings.draws * effort + 1) // 2
    prior = prior_draws(density, 2 * islands * each, rng)
    modes = None
    if found.modes and (from_modes or prior.guessed or len(found.modes) > 1):
        modes = found.mixture(dof=5.0)
    x, ends = _start(prior, modes, rng)
    halves = [_Half(rows, *ends(rows)) for rows in np.split(x, 2)]
    beta, stages, log_integrals = 0.0, 0, np.zeros((2, islands))

    def mix(rounds: int = 1) -> None:
        for half in halves:
            _step_integers(half, np.flatnonzero(density.discrete), ends, beta, rounds, rng)
        kernels = [_refit(half, density, found, rng) for half in halves]
        for half, kernel in zip(halves, reversed(kernels), strict=True):
            _move(half, kernel, ends, beta, rounds * _RENEWALS, rounds * _MOST_MOVES, rng)

    def failure(message: str, curable: bool) -> Integral:
        points = np.hstack([half.x.reshape(islands, each, -1) for half in halves])
        return Integral("smc", np.nan, np.inf, points, faults=(Fault(message, curable),))

    if found.faults:
        return failure(found.faults[0].message, False)
    if name := _unreachable(prior):
        return failure(f"SMC cannot draw {name!r} from its prior given its parents", False)
    while beta < 1:
        report(f"SMC at temperature {beta:.2g}")
        ratios = np.array([half.ratio for half in halves]).reshape(2, islands, each)
        if not np.isfinite(ratios).any(axis=-1).all():
            return failure("too few prior draws have a positive likelihood", True)
        if stages == _MOST_STAGES:
            return failure(f"SMC did not reach the posterior in {stages} stages", False)
        increment = _next_increment(ratios, 1 - beta)
        beta, stages = (1.0 if increment == 1 - beta else beta + increment), stages + 1
        for half, log_weights, totals in zip(
            halves, increment * ratios, log_integrals, strict=True
        ):
            totals += log_sum(log_weights.T) - np.log(each)
            rows = _resample(log_weights, rng)
            half.x, half.base, half.ratio = half.x[rows], half.base[rows], half.ratio[rows]
        mix(2 if beta == 1 else 1)

    covered = prior.exact and not (modes or prior.guessed or density.discrete.any())
    if not (covered and stages <= SHORT_PATH) and not _settle(halves, mix):
        return failure("the particles were still drifting when the moves ran out", True)
    report("bridge sampling")
    points = np.hstack([half.x.reshape(islands, each, -1) for half in halves])
    integral = bridge("smc", density, points, found, rng)
    integral = replace(integral, diagnostics=integral.diagnostics | {"stages": stages})
    return _cross_checked(integral, log_integrals.ravel()) if prior.exact else integral


def _unreachable(prior: PriorDraws) -> str | None:
    """A stand-in ignores a variable's parents, and so would miss any funnel that they make."""
    parts = prior.density.parts
    for rv in parts.free:
        stands_in = rv.name in prior.guessed and "PartialObserved" not in families(rv, parts)
        if stands_in and len(parts.upstream(rv).intersection(parts.free)) > 1:
            return rv.name
    return None


def _start(
    prior: PriorDraws, modes: Mixture | None, rng: np.random.Generator
) -> tuple[np.ndarray, Ends]:
    """Start from the prior, mixed with any modes that it might not reach."""
    x = prior.points
    if modes:
        replaced = rng.random(len(x)) < 0.5
        x[replaced] = modes.draw(modes.labels(int(replaced.sum()), rng), rng)

    def ends(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_prior, likelihood = prior.density.split(rows)
        with np.errstate(all="ignore"):
            base = log_prior if prior.whole else prior.log_density(rows)
            if modes:
                base = np.logaddexp(base, modes.log_density(rows)) - np.log(2)
            ratio = log_prior - base + likelihood
        return base, np.where(np.isfinite(ratio), ratio, -np.inf)

    return x, ends


def _settle(halves: list[_Half], mix: Callable[[], None]) -> bool:
    """Keep moving until the particles are distributed as they were a few rounds before.

    Only a short path from an exact, continuous prior is sure to cover the posterior. After any
    other, particles may still be spreading into a tail when tempering ends.
    """
    history: list[np.ndarray] = []
    for _ in range(_MOST_SETTLING_ROUNDS):
        history = [*history[-_LAG:], np.vstack([np.c_[h.x, h.base + h.ratio] for h in halves])]
        if len(history) > _LAG:
            before, after = history[0], history[-1]
            tails = np.quantile(after, [0.03, 0.97], axis=0)[:, None]
            shifts = (before < tails).mean(axis=1) - (after < tails).mean(axis=1)
            limit = np.sqrt(2 * np.log(100 * shifts.size))
            if np.abs(shifts).max() < limit * np.sqrt(2 * 0.03 / len(after)):
                return True
        mix()
    return False


def _next_increment(ratios: np.ndarray, remaining: float) -> float:
    """The rise in temperature that keeps a set share of the living particles effective."""
    living = ratios[np.isfinite(ratios)]
    living = (living - living.max()).clip(-1e300)

    def surplus(log_increment: float) -> float:
        weights = np.exp(np.exp(log_increment) * living)
        return weights.mean() ** 2 / np.mean(weights**2) - _SURVIVING_SHARE

    if surplus(np.log(remaining)) >= 0:
        return remaining
    return float(np.exp(brentq(surplus, -700, np.log(remaining), xtol=1e-2)))


def _resample(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resample each island systematically. Siblings stay adjacent, where the ESS sees them."""
    each = log_weights.shape[1]
    rows = []
    for island, logs in enumerate(log_weights):
        cumulative = np.exp(logs - logs.max()).cumsum()
        marks = (np.arange(each) + rng.random()) / each * cumulative[-1]
        rows.append(island * each + np.searchsorted(cumulative, marks))
    return np.concatenate(rows)


def _refit(half: _Half, density: Density, found: Survey, rng: np.random.Generator) -> Mixture:
    start, rounds = half.fitted, 3
    if start is None:
        count = proposal.components_affordable(len(half.x) // 2, density.size)
        start, rounds = proposal.first_guess(half.x, count, rng), 6
        if len(found.modes) > 1:
            modes = found.mixture(dof=8.0)
            weights = np.append(start.weights, modes.weights) / 2
            start = Mixture(weights, [*start.components, *modes.components])
    half.fitted = proposal.fit(half.x, density.discrete, start, rounds)
    return half.fitted.defended(half.x)


def _step_integers(
    half: _Half, columns: np.ndarray, ends: Ends, beta: float, rounds: int, rng: np.random.Generator
) -> None:
    """Metropolis steps of one up or down, which reach values that no particle has."""
    for column in np.tile(columns, rounds * _INTEGER_SWEEPS):
        x = half.x.copy()
        x[:, column] += rng.choice([-1, 1], len(x))
        base, ratio = ends(x)
        with np.errstate(all="ignore"):
            change = base - half.base + beta * (ratio - half.ratio)
        half.take(-rng.standard_exponential(len(x)) < change, x, base, ratio)


def _move(
    half: _Half,
    kernel: Mixture,
    ends: Ends,
    beta: float,
    renewals: float,
    most_moves: int,
    rng: np.random.Generator,
) -> None:
    """Metropolis moves until the average particle has been replaced ``renewals`` times.

    Both kinds of move leave the kernel's mixture unchanged: a fresh draw from it, and a nudge
    within the component that a particle belongs to. So one acceptance ratio serves for both.

    Where the mixture fits badly, as in a funnel, the particles that it serves worst stay put while
    the average one is replaced, and the tails thin out. So the moves also go on while the log
    ratio of the target to the mixture remembers its start.
    """
    count = len(half.x)
    log_joint = kernel.log_joint(half.x)
    log_kernel = log_sum(log_joint)
    gains = {"fresh": np.inf, "nudge": 0.25}
    start = half.base + beta * half.ratio - log_kernel
    # The noise of fitting a covariance matrix leaves a variance of this order, even on a normal.
    most_memory = half.x.shape[1] ** 2 / count + (_MOST_MEMORY if beta < 1 else _MOST_FINAL_MEMORY)
    for move in range(_STICKY_MOVES * most_moves):
        kind = sorted(gains, key=gains.__getitem__)[0 if move % 4 == 3 else 1]
        if kind == "fresh":
            steps = np.ones(count)
            x = kernel.draw(kernel.labels(count, rng), rng)
        else:
            steps = np.minimum(1, half.step * np.exp(0.5 * rng.standard_normal(count)))
            labels = pick(np.exp(log_joint - log_kernel), rng)
            x = np.empty_like(half.x)
            for label, component in enumerate(kernel.components):
                rows = labels == label
                x[rows] = component.nudge(half.x[rows], steps[rows], rng)

        base, ratio = ends(x)
        new_joint = kernel.log_joint(x)
        new_kernel = log_sum(new_joint)
        with np.errstate(all="ignore"):
            change = base - half.base + beta * (ratio - half.ratio) - (new_kernel - log_kernel)
        taken = -rng.standard_exponential(count) < change
        half.take(taken, x, base, ratio)
        log_joint[:, taken], log_kernel[taken] = new_joint[:, taken], new_kernel[taken]

        if kind == "nudge":
            half.step = min(1.0, half.step * np.exp(2 * (taken.mean() - 0.3)))
        gains[kind] = float(np.mean(taken * (1 - np.sqrt(1 - steps**2))))
        renewals -= gains[kind]
        if renewals <= 0 or move + 1 >= most_moves:
            with np.errstate(all="ignore"):
                memory = np.cov(start, half.base + beta * half.ratio - log_kernel)[0, 1]
            if not memory > most_memory:
                break


def _cross_checked(integral: Integral, log_integrals: np.ndarray) -> Integral:
    """Tempering gives an estimate of its own, which parts from the bridge's if mixing was poor."""
    tempered = float(log_sum(log_integrals) - np.log(len(log_integrals)))
    error = np.hypot(log_integrals.std(ddof=1) / np.sqrt(len(log_integrals)), integral.se)
    faults = integral.faults
    if abs(tempered - integral.value) > 0.05 + 5 * error:
        message = f"tempering gives {tempered:.2f} but the bridge step {integral.value:.2f}"
        faults = (*faults, Fault(message))
    diagnostics = integral.diagnostics | {"tempering_gap": tempered - integral.value}
    return replace(integral, diagnostics=diagnostics, faults=faults)
