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
from .likelihood import Wiring


class LastFactor(NamedTuple):
    """The part of a model's tape that each case's blanks reach.

    Attributes
    ----------
    steps, starts : ndarray
        The slices, by case.
    places : ndarray (case, variable)
        Where the model reads a blank among its ``values``, or 0.
    spans : ndarray (level, 3)
        The values at the ends of a level's band, and the step that they come in.
    """

    steps: np.ndarray
    starts: np.ndarray
    places: np.ndarray
    spans: np.ndarray
    values: np.ndarray


@merged_sums
def last_log_chance(
    factor: LastFactor | None, wiring: Wiring, case: int, row: np.ndarray, latent: np.ndarray
) -> float:
    """That of the terms which read a case's blanks. The model is left holding these."""
    if factor is None:
        return 0.0
    for variable in range(len(row)):
        if factor.places[case, variable]:
            level = wiring.levels[variable] + row[variable]
            value, high, step = (
                factor.spans[level, 0],
                factor.spans[level, 1],
                factor.spans[level, 2],
            )
            if high > value:
                lower, upper = wiring.lower[level], wiring.upper[level]
                value += (high - value) * (latent[variable] - lower) / (upper - lower)
                value = np.floor(value / step + 0.5) * step if step else value
            factor.values[factor.places[case, variable]] = value
    total = forwards(factor.steps, factor.starts[case], factor.starts[case + 1], factor.values)
    return -np.inf if math.isnan(total) else total
