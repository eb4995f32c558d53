"""A user's model as one more factor of the sequence, which weighs each case's blanks.

References
----------
Bartlett, J. W., Seaman, S. R., White, I. R. and Carpenter, J. R. (2015). Multiple imputation of
covariates by fully conditional specification: accommodating the substantive model. Statistical
Methods in Medical Research 24.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.jit import merged_sums
from ....density.tape.machine import forwards
from ...data.scales import MOST_DECIMALS
from .likelihood import Wiring

_UNITS = 10.0**MOST_DECIMALS


class LastFactor(NamedTuple):
    """The part of a model's tape that each blank reaches.

    Attributes
    ----------
    numbers : ndarray (case, variable)
        That of each blank which the model reads, or -1.
    steps, starts, places : ndarray
        The blanks' slices, and their places among the model's ``values``.
    terms : ndarray (blank,)
        Where each slice's terms start, which come last in it.
    spans : ndarray (level, 3)
        The values at the ends of a level's band, and the step that they come in.
    moves : ndarray (case, variable)
        How often each blank moves in this sweep.
    """

    numbers: np.ndarray
    steps: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    terms: np.ndarray
    spans: np.ndarray
    moves: np.ndarray
    values: np.ndarray


@merged_sums
def moves_of(factor: LastFactor | None, case: int, variable: int) -> int:
    if factor is None:
        return 1
    return factor.moves[case, variable]


@merged_sums
def held_log_chance(factor: LastFactor | None, at: tuple[int, int]) -> float:
    """That of the terms which read the blank ``at`` a case and variable, as they now hold it."""
    if factor is None:
        return 0.0
    number = factor.numbers[at[0], at[1]]
    if number < 0:
        return 0.0
    total = forwards(factor.steps, factor.terms[number], factor.starts[number + 1], factor.values)
    return -np.inf if math.isnan(total) else total


@merged_sums
def last_log_chance(
    factor: LastFactor | None,
    wiring: Wiring,
    at: tuple[int, int],
    row: np.ndarray,
    latent: np.ndarray,
) -> float:
    """The same, once they have been given the blank's value in this ``row``."""
    if factor is None:
        return 0.0
    number, level = factor.numbers[at], wiring.levels[at[1]] + row[at[1]]
    if number < 0:
        return 0.0
    value, high, step = factor.spans[level, 0], factor.spans[level, 1], factor.spans[level, 2]
    if high > value:
        lower, upper = wiring.lower[level], wiring.upper[level]
        value += (high - value) * (latent[at[1]] - lower) / (upper - lower)
        if step:  # as ``rounded`` does
            value = np.floor(np.floor(value / step + 0.5) * step * _UNITS + 0.5) / _UNITS
    factor.values[factor.places[number]] = value
    total = forwards(factor.steps, factor.starts[number], factor.starts[number + 1], factor.values)
    return -np.inf if math.isnan(total) else total
