"""One regression's coefficients given the completed data: their density, and a draw from it.

Laplace's approximation is the metric. The leapfrog conserves a Gaussian's energy exactly if the
momentum's variance is 1 - step^2 / 4, whatever its mean. So where that approximation is good, two
steps make a new draw, and Metropolis' rule corrects for the rest (Neal 2011).

References
----------
Neal, R. M. (2011). MCMC using Hamiltonian dynamics. In Handbook of Markov Chain Monte Carlo.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.jit import compiled, compiled_sums
from .likelihood import Wiring, add_cases
from .thresholds import BLOCK, MOST_LEAPS, TURN


class Expansion(NamedTuple):
    """From a regression's coefficients (contrast, column) to its effects, and their prior.

    Attributes
    ----------
    terms : ndarray (term, 5)
        Its first cell, its cells, its first column, its columns, and where its basis starts or -1.
    bases : ndarray
    slopes : ndarray (2, slope)
        As for ``add_cases``.
    contrasts : ndarray (contrast, output)
    precisions : ndarray (contrast, column)
    """

    variable: int
    terms: np.ndarray
    bases: np.ndarray
    slopes: np.ndarray
    contrasts: np.ndarray
    precisions: np.ndarray


@compiled_sums
def expand(terms: np.ndarray, bases: np.ndarray, x: np.ndarray, y: np.ndarray, up: bool) -> None:
    """Add to the effects ``y`` (cell, output) from ``x`` (column, output), or else transposed."""
    for term in range(len(terms)):
        cell, cells, column, columns, start = terms[term]
        for at in range(cells):
            first, last = (at, at + 1) if start < 0 else (0, columns)
            for own in range(first, last):
                value = 1.0 if start < 0 else bases[start + at * columns + own]
                for output in range(x.shape[1]):
                    if up:
                        y[cell + at, output] += value * x[column + own, output]
                    else:
                        x[column + own, output] += value * y[cell + at, output]


@compiled
def log_posterior(
    wiring: Wiring,
    expansion: Expansion,
    coefficients: np.ndarray,
    effects: np.ndarray,
    codes: np.ndarray,
    latent: np.ndarray,
    weights: np.ndarray,
    kept: np.ndarray,
) -> tuple[float, np.ndarray]:
    """With its gradient. The coefficients' ``effects`` are left in that array."""
    variable, terms, bases, slopes, contrasts, precisions = expansion
    by_output, width = np.dot(coefficients.T, contrasts), contrasts.shape[1]
    effects[:] = 0
    expand(terms, bases, by_output, effects.reshape(-1, width), True)
    factors, pulls = np.flatnonzero(~wiring.is_numeric[:variable]), np.zeros(len(effects))
    links = wiring.owned[variable + 1] - wiring.owned[variable]
    values = np.zeros((slopes.shape[1] + 1 + links, BLOCK))
    cells = np.zeros((len(factors) + links, BLOCK), np.uint64)
    data, scratch = (codes, latent, weights), (values, cells, np.zeros((3, width, BLOCK)))
    value = add_cases(wiring, variable, (factors, slopes), data, effects, pulls, kept, scratch)
    by_output[:] = 0
    expand(terms, bases, by_output, pulls.reshape(-1, width), False)
    gradient = np.dot(contrasts, by_output.T)
    for contrast, column in np.ndindex(gradient.shape):
        pull = precisions[contrast, column] * coefficients[contrast, column]
        gradient[contrast, column] -= pull
        value -= pull * coefficients[contrast, column] / 2
    return value, gradient


@compiled_sums
def _add_product(roots: np.ndarray, x: np.ndarray, y: np.ndarray, by: float, up: bool) -> None:
    """y += by L x, or by L' x, where L is block diagonal and lower triangular."""
    size = roots.shape[1]
    for block in range(len(roots)):
        own, other = x[block * size :], y[block * size :]
        for row in range(size):
            line, total, value = roots[block, row], 0.0, by * own[row]
            for column in range((row + 1) * up):
                total += line[column] * own[column]
            for column in range((row + 1) * (not up)):
                other[column] += line[column] * value
            other[row] += by * total


@compiled
def hamiltonian_step(
    wiring: Wiring,
    expansion: Expansion,
    roots: np.ndarray,
    angle: float,
    reach: float,
    coefficients: np.ndarray,
    effects: np.ndarray,
    codes: np.ndarray,
    latent: np.ndarray,
    weights: np.ndarray,
    noise: np.ndarray,
) -> float:
    """Move the coefficients and their effects, by leaps of up to an angle; return the acceptance.

    It takes a share, ``reach``, of the leaps of a whole turn.
    ``roots`` are those of the covariance, and ``noise`` has two more normals than coefficients.
    """
    jitter, chance = math.erfc(noise[-1] * 0.5**0.5) / 2, math.erfc(noise[-2] * 0.5**0.5) / 2
    turn = TURN[0] + (TURN[1] - TURN[0]) * jitter
    leaps = math.ceil(turn / angle)
    step, leaps = 2 * math.sin(turn / leaps / 2), min(math.ceil(reach * leaps), MOST_LEAPS)
    variance, nothing = 1 - step * step / 4, np.empty((0, 0, 0))
    momentum, moved = noise[:-2] * math.sqrt(variance), coefficients.copy()
    own, energy = effects, 0.0
    for leap in range(leaps + 1):
        value, slope = log_posterior(wiring, expansion, moved, own, codes, latent, weights, nothing)
        if not leap:
            own, energy = np.empty(len(effects)), np.dot(momentum, momentum) / 2 / variance - value
        _add_product(roots, slope.ravel(), momentum, step / (1 + (leap % leaps == 0)), False)
        if leap < leaps:
            _add_product(roots, momentum, moved.ravel(), step, True)
    gain = energy - (np.dot(momentum, momentum) / 2 / variance - value)
    acceptance = 0.0 if math.isnan(gain) else math.exp(min(gain, 0.0))
    if chance < acceptance:
        coefficients.ravel()[:], effects[:] = moved.ravel(), own
    return acceptance
