"""Tempered sequential Monte Carlo: reweight, resample and move, from a start to the target.

The particles pass through ``start * ratio ** beta`` as beta rises from 0 to 1, where ``ratio`` is
the target over the start. They live on islands that resample separately, so that each island gives
an estimate of its own. Each half of the islands moves by a mixture fitted to the other half: one
fitted to the particles that it moves would bias them, the more so the higher the dimension.

References
----------
Del Moral, Doucet and Jasra (2006). Sequential Monte Carlo samplers. JRSS B 68, 411-436.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from ...core.resampling import systematic
from .. import policy
from .arrays import kish_size, log_sum
from .smc_moves import Particles, Path, mixture_moves, refitted, step_integers
from .t_mixture import TMixture


class Ending(Enum):
    REACHED_TARGET = auto()
    DIED_OUT = auto()
    OUT_OF_STAGES = auto()
    STILL_DRIFTING = auto()


class Tempering(NamedTuple):
    """The final particles (chain, draw, coordinate), and each island's log integral."""

    ending: Ending
    draws: np.ndarray
    log_integrals: np.ndarray
    stages: int


@dataclass(frozen=True)
class _Mutation:
    """The Markov kernel that is applied after each resampling."""

    path: Path
    discrete: np.ndarray
    modes: TMixture | None
    rng: np.random.Generator

    def __call__(self, halves: list[Particles], beta: float, rounds: int = 1) -> None:
        for half in halves:
            step_integers(half, np.flatnonzero(self.discrete), self.path, beta, rounds, self.rng)
        mixtures = [refitted(half, self.discrete, self.modes, self.rng) for half in halves]
        for half, mixture in zip(halves, reversed(mixtures), strict=True):
            mixture_moves(half, mixture, self.path, beta, rounds, self.rng)


def tempered_smc(
    path: Path,
    start: np.ndarray,
    chains: int,
    rng: np.random.Generator,
    *,
    discrete: np.ndarray | None = None,
    modes: TMixture | None = None,
    start_covers_target: bool = True,
    on_stage: Callable[[float], None] = lambda beta: None,
) -> Tempering:
    """Carry draws from the starting distribution to the target.

    Parameters
    ----------
    path : callable
        Gives the normalised log density of the start, and the log ratio of the target to it.
    start : ndarray (particle, coordinate)
        Draws from the start. They are divided among two islands for each chain.
    discrete : ndarray of bool, optional
        Which coordinates stand for integers.
    modes : TMixture, optional
        Around the target's modes, if it has several.
    start_covers_target : bool
        If not, or after a long path, the moves go on until the particles have settled.
    """
    discrete = np.zeros(start.shape[1], bool) if discrete is None else discrete
    mutate = _Mutation(path, discrete, modes, rng)
    halves = [Particles(x, *path(x)) for x in np.split(start, 2)]
    beta, stages, log_integrals = 0.0, 0, np.zeros((2, chains))

    def ended(ending: Ending) -> Tempering:
        draws = np.hstack([half.x.reshape(chains, -1, len(discrete)) for half in halves])
        return Tempering(ending, draws, log_integrals.ravel(), stages)

    while beta < 1:
        on_stage(beta)
        log_ratios = np.array([half.log_ratio for half in halves]).reshape(2, chains, -1)
        if not np.isfinite(log_ratios).any(axis=-1).all():
            return ended(Ending.DIED_OUT)
        if stages == policy.MOST_STAGES:
            return ended(Ending.OUT_OF_STAGES)
        rise = next_rise(log_ratios, 1 - beta)
        beta, stages = (1.0 if rise == 1 - beta else beta + rise), stages + 1
        for half, log_weights, totals in zip(halves, rise * log_ratios, log_integrals, strict=True):
            totals += log_sum(log_weights.T) - np.log(log_weights.shape[1])
            half.keep(_resampled(log_weights, rng))
        mutate(halves, beta, rounds=2 if beta == 1 else 1)

    is_sure = start_covers_target and stages <= policy.SHORT_PATH
    settled = is_sure or _settle(halves, mutate)
    return ended(Ending.REACHED_TARGET if settled else Ending.STILL_DRIFTING)


def next_rise(log_ratios: np.ndarray, remaining: float) -> float:
    """The rise in temperature that keeps a set share of the living particles effective."""
    living = log_ratios[np.isfinite(log_ratios)]
    living = (living - living.max()).clip(-1e300)

    def surplus(log_rise: float) -> float:
        return kish_size(np.exp(np.exp(log_rise) * living)) / len(living) - policy.SURVIVING_SHARE

    if surplus(np.log(remaining)) >= 0:
        return remaining
    return float(np.exp(brentq(surplus, -700, np.log(remaining), xtol=1e-2)))


def _resampled(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Resample each island. Copies stay adjacent, where the effective sample size sees them."""
    each = log_weights.shape[1]
    rows = [systematic(np.exp(logs - logs.max()), each, rng) for logs in log_weights]
    return np.concatenate([island * each + own for island, own in enumerate(rows)])


def _settle(halves: list[Particles], mutate: _Mutation) -> bool:
    """Keep moving until the particles' tails are as they were a few rounds before."""
    lag, tail = policy.SETTLING_LAG, policy.SETTLING_TAIL
    history: list[np.ndarray] = []
    for _ in range(policy.SETTLING_ROUNDS):
        now = np.vstack([np.c_[half.x, half.log_target(1.0)] for half in halves])
        history = [*history[-lag:], now]
        if len(history) > lag:
            limits = np.quantile(now, [tail, 1 - tail], axis=0)[:, None]
            shifts = (history[0] < limits).mean(axis=1) - (now < limits).mean(axis=1)
            # By chance, the largest of so many normal shifts passes this about once in 100.
            critical = np.sqrt(2 * np.log(100 * shifts.size))
            if np.abs(shifts).max() < critical * np.sqrt(2 * tail / len(now)):
                return True
        mutate(halves, 1.0)
    return False
