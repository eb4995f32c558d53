"""A sequence of regressions as flat arrays, and one case's likelihood under each.

A regression is held as a table of *effects* (cell, output). It has a cell for each *column* of each
earlier variable: a categorical one's levels, or a numeric one's features. Then come the intercept
and the cells of its interactions. A case's outputs are a categorical variable's logits, or the mean
and log sd of a numeric one's latent Gaussian, which falls between the cutpoints of its level.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx

from ....core.jit import compiled_sums, inlined
from .thresholds import LOG_SD_RANGE, NARROW_BAND

# Mills' ratio as t times a polynomial in t = 1 / (1 + x / 4), right to 7 digits. It spares two
# calls of erfc for each answer to a rating scale, which would be half of a sweep.
_T = (1.02 + 0.98 * np.cos(np.linspace(0, np.pi, 60))) / 2
_MILLS = np.polyfit(_T, erfcx((4 / _T - 4) / 2**0.5) * (np.pi / 2) ** 0.5 / _T, 10).round(10)


class Wiring(NamedTuple):
    """Where each variable's numbers lie. Variables are numbered in the order of the sequence.

    Attributes
    ----------
    levels : ndarray (variable + 1,)
        Where its levels start, among those of all the variables.
    columns : ndarray (variable + 1,)
        Where its columns start.
    outputs : ndarray (variable + 1,)
        Where its outputs start, among a case's. They come in pairs; a complete variable has none.
    tables : ndarray (variable + 1,)
        Where its effects start.
    is_numeric : ndarray (variable,)
    features : ndarray (level, feature)
        A numeric level's value, bow and bends.
    scores, lower, upper : ndarray (level,)
        Its score in an interaction, and its cutpoints.
    interactions : ndarray (interaction, 8)
        The variable, the first cell, and three times a predictor (or -1) and its stride. A numeric
        predictor has a stride of 0.
    owned : ndarray (variable + 1,)
        Where its own interactions start.
    linked, links : ndarray (variable + 1,) and (link,)
        The interactions in which it is a predictor, and where those start.
    """

    levels: np.ndarray
    columns: np.ndarray
    is_numeric: np.ndarray
    features: np.ndarray
    scores: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    outputs: Any = None
    tables: Any = None
    interactions: Any = None
    owned: Any = None
    linked: Any = None
    links: Any = None


@inlined
def latent_scale(log_sd: float) -> float:
    return min(max(log_sd, LOG_SD_RANGE[0]), LOG_SD_RANGE[1])


@inlined
def _mills(x: float) -> float:
    t, total = 4 / (4 + x), 0.0
    for at in range(len(_MILLS)):
        total = total * t + _MILLS[at]
    return total * t


@inlined
def gaussian(
    mean: float, log_sd: float, precision: float, low: float, high: float
) -> tuple[float, float, float, float]:
    """A band's chance as a log and a factor, and the slopes of its log in the mean and the log sd.

    ``precision`` is 1 / sd. A narrow band's chance leaves out its width, which is a constant.
    """
    band, low, high = high - low, (low - mean) * precision, (high - mean) * precision
    residual = (low + high) / 2
    if band >= NARROW_BAND:
        near, far, sign = (-high, -low, -1.0) if residual < 0 else (low, high, 1.0)
        inner = math.exp(-near * near / 2) / math.sqrt(2 * math.pi)
        outer = math.exp(-far * far / 2) / math.sqrt(2 * math.pi) if far < 37 else 0.0
        tail = inner * _mills(abs(near))
        chance = (tail if near > 0 else 1 - tail) - outer * _mills(far)
        if chance > 1e-80:
            slope, spread = sign * (inner - outer) * precision, near * inner - far * outer
            return 0.0, chance, slope / chance, spread / chance
        residual = sign * near  # so far out, the nearer edge has it all
    square = residual * residual
    return -square / 2 - log_sd, 1.0, residual * precision, square - 1


@compiled_sums
def add_cases(
    wiring: Wiring,
    variable: int,
    predictors: tuple[np.ndarray, np.ndarray],
    data: tuple[np.ndarray, np.ndarray, np.ndarray],
    effects: np.ndarray,
    gradient: np.ndarray,
    kept: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> float:
    """One regression's log likelihood, whose ``gradient`` in the effects is added to that array.

    ``predictors`` are the categorical variables, and the variable and feature (2, slope) of each
    numeric column in use. ``data`` are the codes, the latent values, and the weights of as many
    cases as count. If ``kept`` (2, output, case) has room, it gets each case's outputs and the
    derivatives in those. Cases go in blocks, so that each step is a short loop over many.
    """
    (factors, slopes), (codes, latent, weights), (values, cells, sums) = predictors, data, scratch
    levels, columns, features, one = wiring.levels, wiring.columns, wiring.features, np.uint64(1)
    width, size = wiring.outputs[variable + 1] - wiring.outputs[variable], len(values[0])
    first, count = wiring.owned[variable], slopes.shape[1]
    links, choices = wiring.owned[variable + 1] - first, levels[variable + 1] - levels[variable]
    outputs, residuals, total = sums[0], sums[1], 0.0
    free = 2 if wiring.is_numeric[variable] else choices - 1  # the last logit is always 0
    for start in range(0, len(weights), size):
        block, own = min(size, len(weights) - start), codes[start:]
        for output in range(width):
            outputs[output, :] = effects[columns[variable] * width + output]
        for at in range(count):
            axis, feature = slopes[0, at], slopes[1, at]
            table, x = features[levels[axis] :, feature], values[at]
            for case in range(block):
                x[case] = table[np.uint16(own[case, axis])]
            for output in range(free):
                slope, line = effects[(columns[axis] + feature) * width + output], outputs[output]
                for case in range(block):
                    line[case] += slope * x[case]
        for at in range(len(factors) + links):
            place, x = cells[at], values[count + max(at - len(factors) + 1, 0)]
            if at < len(factors):
                for case in range(block):
                    place[case] = (columns[factors[at]] + own[case, factors[at]]) * width
                    x[case] = 1
            else:
                link = wiring.interactions[first + at - len(factors)]
                place[:], x[:] = link[1] * width, 1
                for slot in range(2, 8, 2):
                    axis = link[slot]
                    stride = link[slot + 1]
                    scores = wiring.scores[levels[link[slot]] :]
                    for case in range(block * (stride > 0)):
                        place[case] += np.uint64(stride * width * own[case, axis])
                    for case in range(block * (stride == 0 and axis >= 0)):
                        x[case] *= scores[np.uint16(own[case, axis])]
            for output in range(0, free, 2):
                even, odd, table = outputs[output], outputs[output + 1], effects[output:]
                for case in range(block):
                    even[case] += x[case] * table[place[case]]
                    odd[case] += x[case] * table[place[case] + one]

        answers = own[:block, variable], latent[start:, variable], weights[start:]
        if wiring.is_numeric[variable]:
            bands = wiring.lower[levels[variable] :], wiring.upper[levels[variable] :]
            total += _gaussians(outputs, residuals, sums[2], bands, answers)
        else:
            total += _multinomials(outputs[:choices], residuals, sums[2], answers)
        for output in range(width):
            line, summed = residuals[output], 0.0
            for case in range(block * (kept.size > 0)):
                kept[0, output, start + case] = outputs[output, case]
                kept[1, output, start + case] = line[case]
            for case in range(block):
                line[case] *= weights[np.uint64(start + case)]
                summed += line[case]
            gradient[columns[variable] * width + output] += summed
            for at in range(count * (output < free)):
                x, summed = values[at], 0.0
                for case in range(block):
                    summed += x[case] * line[case]
                gradient[(columns[slopes[0, at]] + slopes[1, at]) * width + output] += summed
        for output in range(0, free, 2):
            even, odd, table = residuals[output], residuals[output + 1], gradient[output:]
            for case in range(block):  # terms within, as cases in a row would wait on one cell
                for at in range(len(factors)):
                    table[cells[at, case]] += even[case]
                    table[cells[at, case] + one] += odd[case]
                for at in range(links):
                    cell, value = cells[len(factors) + at, case], values[count + 1 + at, case]
                    table[cell] += value * even[case]
                    table[cell + one] += value * odd[case]
    return total


@inlined
def exponentials(values: np.ndarray, found: np.ndarray) -> None:
    """As a 512th power, since the processor takes several of those at once. Right to 7 digits."""
    for at in range(len(values)):
        x = min(max(values[at], -60.0), 60.0) / 512
        x = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
        for _ in range(9):
            x *= x
        found[at] = x


@inlined
def _summed_logs(chances: np.ndarray, weights: np.ndarray) -> float:
    total, product = 0.0, 1.0
    for case in range(len(chances)):
        if weights[case] != 1:
            total += weights[case] * math.log(chances[case])
        elif product > 1e-200:  # logarithms are dear, so few are taken
            product *= chances[case]
        else:
            total, product = total + math.log(product), chances[case]
    return total + math.log(product)


@compiled_sums
def _multinomials(
    outputs: np.ndarray, residuals: np.ndarray, spare: np.ndarray, answers: Any
) -> float:
    (codes, _, weights), totals, chances = answers, spare[0], spare[1]
    totals[:] = 0
    for level in range(len(outputs)):
        line = residuals[level]
        exponentials(outputs[level], line)
        for case in range(len(codes)):
            totals[case] += line[case]
    for case in range(len(codes)):
        totals[case] = -1 / totals[case]
    for level in range(len(outputs)):
        line = residuals[level]
        for case in range(len(codes)):
            line[case] *= totals[case]
    for case in range(len(codes)):
        chances[case] = -residuals[np.uint16(codes[case]), case]
        residuals[np.uint16(codes[case]), case] += 1
    return _summed_logs(chances[: len(codes)], weights)


@compiled_sums
def _gaussians(
    outputs: np.ndarray, residuals: np.ndarray, spare: np.ndarray, bands: Any, answers: Any
) -> float:
    (codes, latent, weights), precisions, chances, total = answers, spare[0], spare[1], 0.0
    for case in range(len(codes)):
        chances[case] = -latent_scale(outputs[1, case])
    exponentials(chances[: len(codes)], precisions)
    for case in range(len(codes)):
        low = high = latent[case]
        if math.isnan(low):
            low, high = bands[0][np.uint16(codes[case])], bands[1][np.uint16(codes[case])]
        held = -chances[case]
        log, chances[case], slope, spread = gaussian(
            outputs[0, case], held, precisions[case], low, high
        )
        residuals[0, case], residuals[1, case] = slope, spread * (held == outputs[1, case])
        total += weights[case] * log
    return total + _summed_logs(chances[: len(codes)], weights)
