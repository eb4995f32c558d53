"""Move many chains at once, each from a good start to a target of its own.

The chains share one density. They differ in the coordinates that are held still, such as a
completion of the blanks. Hamiltonian steps leave each target exactly invariant, and the ensemble
shows when they have arrived: it no longer drifts, and each chain has forgotten where it was.

References
----------
Beskos, Pillai, Roberts, Sanz-Serna and Stuart (2013). Optimal tuning of the hybrid Monte Carlo
algorithm. Bernoulli 19, 1501-1534.
Margossian, Hoffman, Sountsov, Riou-Durand, Vehtari and Gelman (2024). Nested R-hat: assessing the
convergence of Markov chain Monte Carlo when running many short chains. Bayesian Analysis.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...core.errors import ConvergenceError
from ...evidence.algorithms.arrays import WithGradient
from ...evidence.algorithms.lbfgs import lbfgs
from . import policy
from .sampler.metric import Arrow, Metric, mean_metric
from .sampler.rescaling import Rescaling


class EnsembleState(NamedTuple):
    """The moving coordinates (chain, coordinate), with the log density and its gradient."""

    position: np.ndarray
    log_density: np.ndarray
    gradient: np.ndarray


_Evaluate = Callable[[np.ndarray, np.ndarray | slice], EnsembleState]
"""Takes positions, and the chains whose targets they are for."""


def equilibrate(
    with_gradient: WithGradient,
    starts: np.ndarray,
    moving: np.ndarray,
    arrow: Arrow,
    copies: int,
    seed: int,
    name_of: Callable[[int], str],
    rescalings: Sequence[Rescaling] = (),
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``copies`` draws from each start's target (draw, coordinate), and their log density.

    ``moving`` lists the coordinates to move, in the order of the ``arrow``.
    ``rescalings`` refer to places in it. Similar targets get similar draws from the same seed.
    """
    rng, count = np.random.default_rng(seed), len(starts)
    paired = np.linspace(0, count - 1, min(policy.SOME_CHAINS, count // 4)).astype(int)
    twins = starts[paired]
    twins[:, moving] = starts[(paired + count // 2) % count][:, moving]
    usable = np.isfinite(with_gradient(twins)[0])
    points, paired = np.vstack([starts, twins[usable]]), paired[usable]

    def evaluate(position: np.ndarray, chains: np.ndarray | slice) -> EnsembleState:
        rows = points[chains].copy()
        rows[:, moving] = position
        log_density, gradient = with_gradient(rows)
        gradient = gradient[:, moving]
        is_finite = np.isfinite(gradient).all(axis=1)
        gradient[~is_finite] = 0
        return EnsembleState(position, np.where(is_finite, log_density, -np.inf), gradient)

    with np.errstate(all="ignore"):
        state = _centred(evaluate, evaluate(points[:, moving], slice(None)), arrow, rng)
        step = policy.LARGEST_STEP / len(moving) ** 0.25
        stuck = np.ones(len(points), bool)
        for at, (iterations, length) in enumerate(policy.ROUNDS):
            if at == policy.ARROW_ROUNDS and len(moving) <= policy.MOST_DENSE_LATER:
                arrow = Arrow(len(moving), 0)
            metric, before = _metric(evaluate, state, arrow, rng), state
            for _ in range(iterations):
                state, accepted = _hamiltonian_step(evaluate, state, metric, step, length, at, rng)
                state = _rescaled(evaluate, state, rescalings, rng)
                step *= np.exp(accepted.mean() - policy.TARGET_ACCEPTANCE)
                step, stuck = min(step, policy.LARGEST_STEP), stuck & ~accepted
            fault = _fault(before, state, paired, stuck[:count])
            if fault is None:
                break
        if fault:
            raise ConvergenceError(
                f"The refit did not converge: {name_of(moving[fault[0]])!r} {fault[1]}. Write "
                "hierarchies in non-centred form, or state a departure nearer to MAR."
            )

        state = EnsembleState(*(array[:count] for array in state))
        draws, log_densities = np.repeat(starts[:, None], copies, axis=1), np.empty((count, copies))
        for copy in range(copies):
            for _ in range(math.ceil(iterations / 4) if copy else 0):
                turn = max(length, policy.OVERSHOOT)
                state, _ = _hamiltonian_step(evaluate, state, metric, step, turn, at, rng)
                state = _rescaled(evaluate, state, rescalings, rng)
            draws[:, copy, moving], log_densities[:, copy] = state.position, state.log_density
    return draws.reshape(count * copies, -1), log_densities.ravel()


def _hamiltonian_step(
    evaluate: _Evaluate,
    state: EnsembleState,
    metric: Metric,
    step: float,
    length: float,
    round_: int,
    rng: np.random.Generator,
) -> tuple[EnsembleState, np.ndarray]:
    count = len(state.position)
    momentum = rng.standard_normal(state.position.shape)
    jitter, shrinking, uniform = rng.random((3, count))
    sizes = step * (0.8 + 0.4 * jitter)
    if round_ > 1:  # a chain in a narrow place needs the occasional short step
        sizes *= np.minimum(1, 5 * shrinking) ** 2
    half = sizes[:, None] / 2
    energy, new = 0.5 * (momentum**2).sum(axis=1) - state.log_density, state
    force = metric.force(state.gradient)
    quarter_period = np.pi / 2 / step
    for _ in range(min(max(round(length * quarter_period), 1), policy.MOST_LEAPFROG_STEPS)):
        momentum = momentum + half * force
        new = evaluate(new.position + metric.displacement(2 * half * momentum), slice(count))
        force = metric.force(new.gradient)
        momentum += half * force
    accepted = np.log(uniform) < energy - 0.5 * (momentum**2).sum(axis=1) + new.log_density
    return _merged(accepted, new, state), accepted


def _rescaled(
    evaluate: _Evaluate, state: EnsembleState, moves: Sequence[Rescaling], rng: np.random.Generator
) -> EnsembleState:
    for move in (x for one in moves for x in (one.proposed, one.walked)):
        position, correction = move(state.position, rng)
        new = evaluate(position, slice(len(position)))
        gain = new.log_density - state.log_density + correction
        state = _merged(np.log(rng.random(len(gain))) < gain, new, state)
    return state


def _merged(is_new: np.ndarray, new: EnsembleState, old: EnsembleState) -> EnsembleState:
    return EnsembleState(*(np.where(is_new, a.T, b.T).T for a, b in zip(new, old, strict=True)))


def _metric(
    evaluate: _Evaluate, state: EnsembleState, arrow: Arrow, rng: np.random.Generator
) -> Metric:
    return mean_metric(lambda *at: evaluate(*at)[1:], state.position, state.gradient, arrow, rng)


def _centred(
    evaluate: _Evaluate, state: EnsembleState, arrow: Arrow, rng: np.random.Generator
) -> EnsembleState:
    """Carry all chains by the one displacement that most raises their mean log density."""
    metric = _metric(evaluate, state, arrow, rng)
    chains = rng.permutation(np.flatnonzero(np.isfinite(state.log_density)))
    chains = chains[: policy.SOME_CHAINS]
    if not len(chains):
        return state

    def objective(white: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = evaluate(state.position[chains] + metric.displacement(white), chains)
        force = metric.force(found.gradient.mean(axis=0)[None])
        # The last digits of this optimum are only the noise of these few chains.
        is_near = (force**2).sum() < 0.1 * force.size / len(chains)
        return found.log_density.mean()[None], 0 * force if is_near else force

    white = lbfgs(objective, np.zeros((1, state.position.shape[1])))[0]
    new = evaluate(state.position + metric.displacement(white), slice(None))
    return _merged(np.isfinite(new.log_density), new, state)


def _fault(
    before: EnsembleState,
    after: EnsembleState,
    paired: np.ndarray,
    stuck: np.ndarray,
) -> tuple[int, str] | None:
    """The coordinate that shows that the chains have not arrived, and how it does."""
    count, size = len(stuck), after.position.shape[1]
    start, end = before.position[:count], after.position[:count]
    chance = np.sqrt(2 * np.log(2 * size + 1))

    between = ((after.position[count:] - end[paired]) ** 2).mean(axis=0)
    travel = ((end - start) ** 2).mean(axis=0) / between
    if not travel.min() * (1 + chance * np.sqrt(2 / max(1, len(paired)))) > policy.LEAST_TRAVEL:
        return travel.argmin(), "moves too slowly"
    if stuck.mean() > policy.MOST_STUCK:
        return travel.argmin(), f"never moved in {stuck.mean():.0%} of the chains"

    centre = (start + end).mean(axis=0) / 2
    rise = (after.log_density - before.log_density)[:count, None]
    changes = np.hstack([end - start, (end - centre) ** 2 - (start - centre) ** 2, rise])
    drift = np.abs(changes.mean(axis=0)) / changes.std(axis=0) * np.sqrt(count)
    if not drift.max() < chance + policy.DRIFT_ERRORS:
        return drift.argmax() % size, "is still drifting"
    # A round closes the share of a gap that it travels, so a slow chain has further to drift.
    if (to_come := drift[:size] * (1 / travel - 1)).max() > policy.ERRORS_TO_COME:
        return to_come.argmax(), "is still drifting"
    return None
