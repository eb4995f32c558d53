"""A sequence of regressions as flat arrays, and one case's likelihood under each.

A regression is held as a table of *effects* (cell, output): a cell for each level of each earlier
variable, one for the intercept, and then those of its interactions. A case's outputs are sums of
cells. They are a categorical variable's logits, or the mean and log sd of a numeric one's latent
Gaussian, which falls between the cutpoints of its level.
"""

import math
from typing import NamedTuple

import numpy as np

from ....core.dirichlet import TINY
from ....core.jit import compiled, inlined
from .thresholds import LOG_SD_RANGE, NARROW_BAND


class Wiring(NamedTuple):
    """Where each variable's numbers lie. Variables are numbered in the order of the sequence.

    Attributes
    ----------
    levels : ndarray (variable + 1,)
        Where its levels start, among those of all the variables.
    outputs : ndarray (variable + 1,)
        Where its outputs start, among a case's. They come in pairs; a complete variable has none.
    tables : ndarray (variable + 1,)
        Where its effects start.
    is_numeric : ndarray (variable,)
    scores, lower, upper : ndarray (level,)
        A numeric level's score in an interaction, and its cutpoints.
    interactions : ndarray (interaction, 8)
        The variable, the first cell, and three times a predictor (or -1) and its stride. A numeric
        predictor has a stride of 0.
    owned : ndarray (variable + 1,)
        Where its own interactions start.
    """

    levels: np.ndarray
    outputs: np.ndarray
    tables: np.ndarray
    is_numeric: np.ndarray
    scores: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    interactions: np.ndarray
    owned: np.ndarray


@inlined
def interaction_cell(
    interactions: np.ndarray, at: int, row: np.ndarray, levels: np.ndarray, scores: np.ndarray
) -> tuple[int, float]:
    """A case's cell, and what multiplies its effects."""
    cell, value = interactions[at, 1], 1.0
    for slot in range(2, 8, 2):
        axis, stride = interactions[at, slot], interactions[at, slot + 1]
        if stride:
            cell += stride * row[axis]
        elif axis >= 0:
            value *= scores[levels[axis] + row[axis]]
    return cell, value


@inlined
def latent_scale(log_sd: float) -> float:
    return min(max(log_sd, LOG_SD_RANGE[0]), LOG_SD_RANGE[1])


@inlined
def gaussian(
    mean: float, log_sd: float, low: float, high: float, with_slopes: bool
) -> tuple[float, float, float]:
    """The log chance of a band, up to a constant, and its slopes in the mean and the log sd."""
    held = latent_scale(log_sd)
    precision, is_free = math.exp(-held), held == log_sd
    low, high, band = (low - mean) * precision, (high - mean) * precision, high - low
    residual = (low + high) / 2
    if band >= NARROW_BAND:
        near, far = (-high, -low) if residual < 0 else (low, high)
        chance = (math.erfc(near * 0.5**0.5) - math.erfc(far * 0.5**0.5)) / 2
        if chance > TINY:
            if not with_slopes:
                return math.log(chance), 0.0, 0.0
            scale = 1 / (chance * math.sqrt(2 * math.pi))
            below, above = scale * math.exp(-low * low / 2), scale * math.exp(-high * high / 2)
            spread = low * below - high * above
            return math.log(chance), (below - above) * precision, is_free * spread
        residual = high if residual < 0 else low  # so far out, the nearer edge has it all
    square = residual * residual
    return -square / 2 - held, residual * precision, is_free * (square - 1)


@inlined
def softmax_into(outputs: np.ndarray, start: int, size: int, shares: np.ndarray) -> None:
    largest, total = outputs[start], 0.0
    for level in range(1, size):
        largest = max(largest, outputs[start + level])
    for level in range(size):
        gap = outputs[start + level] - largest
        shares[level] = math.exp(gap) if gap else 1.0
        total += shares[level]
    total = 1 / total
    for level in range(size):
        shares[level] = shares[level] * total + TINY


@compiled
def log_likelihood(
    wiring: Wiring,
    variable: int,
    effects: np.ndarray,
    codes: np.ndarray,
    latent: np.ndarray,
    weights: np.ndarray,
    kept: np.ndarray,
) -> tuple[float, np.ndarray]:
    """One regression's, over as many cases as have ``weights``, and its gradient in the effects.

    ``latent`` is NaN where a value was recorded. If ``kept`` (2, case, output) has room, it gets
    each case's outputs and the slopes in them.
    """
    levels, interactions, scores = wiring.levels, wiring.interactions, wiring.scores
    width = wiring.outputs[variable + 1] - wiring.outputs[variable]
    size, first = levels[variable + 1] - levels[variable], wiring.owned[variable]
    terms = variable + 1 + wiring.owned[variable + 1] - first
    cells, values = np.empty(terms, np.uint64), np.ones(terms)
    outputs, slopes, gradient = np.zeros(width), np.zeros(width), np.zeros(len(effects))
    cells[variable], total, one = levels[variable] * width, 0.0, np.uint64(1)
    for case in range(len(weights)):
        row = codes[case]
        for at in range(variable):
            cells[at] = (levels[at] + row[at]) * width
        for at in range(variable + 1, terms):
            own = first + at - variable - 1
            cell, values[at] = interaction_cell(interactions, own, row, levels, scores)
            cells[at] = cell * width
        for output in range(0, width, 2):
            even, odd, offset = 0.0, 0.0, np.uint64(output)
            for at in range(terms):
                even += values[at] * effects[cells[at] + offset]
                odd += values[at] * effects[cells[at] + offset + one]
            outputs[output], outputs[output + 1] = even, odd
        if wiring.is_numeric[variable]:
            low = high = latent[case, variable]
            if math.isnan(low):
                level = levels[variable] + row[variable]
                low, high = wiring.lower[level], wiring.upper[level]
            value, slopes[0], slopes[1] = gaussian(outputs[0], outputs[1], low, high, True)
        else:
            softmax_into(outputs, 0, size, slopes)
            value = math.log(slopes[row[variable]])
            for level in range(size):
                slopes[level] = (level == row[variable]) - slopes[level]
        total += weights[case] * value
        for output in range(0, width, 2):
            even, odd = weights[case] * slopes[output], weights[case] * slopes[output + 1]
            offset = np.uint64(output)
            for at in range(terms):
                gradient[cells[at] + offset] += values[at] * even
                gradient[cells[at] + offset + one] += values[at] * odd
        for output in range(width * (kept.size > 0)):
            kept[0, case, output], kept[1, case, output] = outputs[output], slopes[output]
    return total, gradient
