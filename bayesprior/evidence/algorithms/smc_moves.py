"""The Metropolis moves of SMC's particles.

References
----------
Cotter, Roberts, Stuart and White (2013). MCMC methods for functions: modifying old algorithms to
make them faster. Statistical Science 28, 424-446. (The pCN step.)
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...core.resampling import categorical
from .. import policy
from .arrays import log_sum
from .t_mixture import TMixture, affordable_components, first_guess, fit_by_em

Path = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Gives the log density of the starting distribution, and the log ratio of the target to it."""


@dataclass
class Particles:
    """Points with their two terms of the path, the mixture last fitted to them, and a pCN step."""

    x: np.ndarray
    log_start: np.ndarray
    log_ratio: np.ndarray
    fitted: TMixture | None = None
    step: float = 0.5

    def log_target(self, beta: float) -> np.ndarray:
        return self.log_start + beta * self.log_ratio

    def keep(self, rows: np.ndarray) -> None:
        self.x, self.log_start, self.log_ratio = (
            array[rows] for array in (self.x, self.log_start, self.log_ratio)
        )

    def metropolis(
        self,
        x: np.ndarray,
        path: Path,
        beta: float,
        log_hastings: np.ndarray | float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Accept or reject a proposed point for each particle, and return which moved."""
        log_start, log_ratio = path(x)
        with np.errstate(all="ignore"):
            change = log_start - self.log_start + beta * (log_ratio - self.log_ratio) + log_hastings
        moved = -rng.standard_exponential(len(x)) < change
        self.x[moved], self.log_start[moved] = x[moved], log_start[moved]
        self.log_ratio[moved] = log_ratio[moved]
        return moved


def refitted(
    particles: Particles, discrete: np.ndarray, modes: TMixture | None, rng: np.random.Generator
) -> TMixture:
    """Update the mixture that follows these particles."""
    x, start, rounds = particles.x, particles.fitted, 3
    if start is None:
        start, rounds = first_guess(x, affordable_components(len(x) // 2, x.shape[1]), rng), 6
        if modes:
            weights = np.append(start.weights, modes.weights) / 2
            start = TMixture(weights, [*start.components, *modes.components])
    particles.fitted = fit_by_em(x, discrete, start, rounds)
    return particles.fitted.defended(x)


def step_integers(
    particles: Particles,
    columns: np.ndarray,
    path: Path,
    beta: float,
    rounds: int,
    rng: np.random.Generator,
) -> None:
    """Steps of one up or down, which reach values that no particle has."""
    for column in np.tile(columns, rounds * policy.INTEGER_SWEEPS):
        x = particles.x.copy()
        x[:, column] += rng.choice([-1, 1], len(x))
        particles.metropolis(x, path, beta, 0.0, rng)


def mixture_moves(
    particles: Particles,
    mixture: TMixture,
    path: Path,
    beta: float,
    rounds: int,
    rng: np.random.Generator,
) -> None:
    """Move until the average particle has been replaced a set number of times.

    An independent draw from the mixture, and a pCN step within a particle's own component, both
    leave the mixture unchanged. So one acceptance ratio serves both, and the one that has been
    moving the particles further gets three turns in four.

    Where the mixture fits badly, as in a funnel, the particles that it serves worst stay put, and
    the tails thin out. So the moves also go on while the log ratio of the target to the mixture
    is still correlated with its first value.
    """
    count, size = particles.x.shape
    renewals, most_moves = rounds * policy.RENEWALS, rounds * policy.MOST_MOVES
    log_joint = mixture.log_joint(particles.x)
    log_mixture = log_sum(log_joint)
    first_log_ratio = particles.log_target(beta) - log_mixture
    # Fitting a covariance matrix leaves noise of the order of the first term, even on a normal.
    most_memory = size**2 / count + (policy.MOST_MEMORY if beta < 1 else policy.MOST_FINAL_MEMORY)
    progress = {"independent": np.inf, "pcn": 0.25}
    for move in range(policy.STICKY_MOVES * most_moves):
        kind = sorted(progress, key=progress.__getitem__)[0 if move % 4 == 3 else 1]
        if kind == "independent":
            steps, x = np.ones(count), mixture.sample(count, rng)
        else:
            steps = np.minimum(1, particles.step * np.exp(0.5 * rng.standard_normal(count)))
            components = categorical(np.exp(log_joint - log_mixture), rng)
            x = mixture.pcn_step(particles.x, components, steps, rng)

        new_joint = mixture.log_joint(x)
        new_mixture = log_sum(new_joint)
        with np.errstate(invalid="ignore"):
            moved = particles.metropolis(x, path, beta, log_mixture - new_mixture, rng)
        log_joint[:, moved], log_mixture[moved] = new_joint[:, moved], new_mixture[moved]

        if kind == "pcn":
            growth = np.exp(2 * (moved.mean() - policy.TARGET_ACCEPTANCE))
            particles.step = min(1.0, particles.step * growth)
        progress[kind] = float(np.mean(moved * (1 - np.sqrt(1 - steps**2))))
        renewals -= progress[kind]
        if renewals <= 0 or move + 1 >= most_moves:
            with np.errstate(all="ignore"):
                memory = np.cov(first_log_ratio, particles.log_target(beta) - log_mixture)[0, 1]
            if not memory > most_memory:
                break
