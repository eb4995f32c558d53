"""One case's outputs under all the regressions, kept in step as its answers change."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....core.jit import compiled, inlined, merged_sums
from .likelihood import Wiring, exponentials, gaussian, latent_scale
from .urn import Urns, shrunk


class Model(NamedTuple):
    """The regressions' flat ``effects``, and the main ones again in the order that a case wants.

    ``mains`` has axes (column, output), with the intercepts last. ``widths`` are each variable's
    columns up to the last that has an effect, since most bends have none.
    """

    effects: np.ndarray
    mains: np.ndarray
    widths: np.ndarray


@compiled
def model_of(wiring: Wiring, effects: np.ndarray) -> Model:
    columns, starts = wiring.columns, wiring.outputs
    mains, widths = np.zeros((columns[-1] + 1, starts[-1])), np.zeros(len(columns) - 1, np.int64)
    for variable in range(len(widths)):
        start, width = starts[variable], starts[variable + 1] - starts[variable]
        table = effects[wiring.tables[variable] :]
        for column in range(columns[variable] + 1):
            own = column if column < columns[variable] else columns[-1]
            for output in range(width):
                mains[own, start + output] = table[column * width + output]
    for variable in range(len(widths)):
        for column in range(columns[variable], columns[variable + 1]):
            if mains[column].any():
                widths[variable] = column - columns[variable] + 1
    return Model(effects, mains, widths)


@inlined
def _add(outputs: np.ndarray, line: np.ndarray, factor: float) -> None:
    for at in range(len(outputs)):
        outputs[at] += factor * line[at]


@inlined
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@inlined
def _add_main(wiring: Wiring, model: Model, at: int, level: int, by: float, outputs: Any) -> None:
    """To the outputs of the later variables."""
    start, column, mains = wiring.outputs[at + 1], wiring.columns[at], model.mains
    if wiring.is_numeric[at]:
        for own in range(model.widths[at]):
            factor = by * wiring.features[wiring.levels[at] + level, own]
            _add(outputs[start:], mains[column + own, start:], factor)
    else:
        _add(outputs[start:], mains[column + level, start:], by)


@inlined
def _interaction_cell(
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
def _add_interaction(
    wiring: Wiring, effects: Any, at: int, row: Any, by: float, outputs: Any
) -> None:
    cell, value = _interaction_cell(wiring.interactions, at, row, wiring.levels, wiring.scores)
    variable = wiring.interactions[at, 0]
    start, width = wiring.outputs[variable], wiring.outputs[variable + 1] - wiring.outputs[variable]
    for output in range(width):
        outputs[start + output] += (
            by * value * effects[wiring.tables[variable] + cell * width + output]
        )


@merged_sums
def predict(wiring: Wiring, model: Model, first: int, row: np.ndarray, outputs: np.ndarray) -> None:
    """A case's outputs, for the variables from ``first`` on."""
    copy_into(outputs, model.mains[-1])
    for at in range(len(row) - 1):
        _add_main(wiring, model, at, row[at], 1.0, outputs)
    for at in range(wiring.owned[first], wiring.owned[-1]):
        _add_interaction(wiring, model.effects, at, row, 1.0, outputs)


@merged_sums
def add_effects(
    wiring: Wiring, model: Model, blank: int, row: np.ndarray, sign: float, outputs: np.ndarray
) -> None:
    """Add what one answer gives to the later variables' outputs, or take it away."""
    _add_main(wiring, model, blank, row[blank], sign, outputs)
    for link in range(wiring.linked[blank], wiring.linked[blank + 1]):
        _add_interaction(wiring, model.effects, wiring.links[link], row, sign, outputs)


@merged_sums
def log_chance(
    wiring: Wiring,
    urns: Urns,
    span: tuple[int, int],
    row: np.ndarray,
    latent: np.ndarray,
    slots: np.ndarray,
    outputs: np.ndarray,
    powers: np.ndarray,
) -> float:
    """That of a span of a case's variables, without those that have any ``slots``."""
    (first, last), levels, starts = span, wiring.levels, wiring.outputs
    total, product, key = 0.0, 1.0, urns.salts[-1]
    exponentials(outputs[starts[first] : starts[last + 1]], powers[starts[first] :])
    for variable in range(0 if len(urns.keys) > 1 else first, last + 1):
        level, start = levels[variable] + row[variable], starts[variable]
        own, key = key, key + (urns.salts[level] if len(urns.keys) > 1 else 0)
        is_modelled = starts[variable + 1] > start
        if variable < first or not is_modelled or (len(slots) and slots[variable] >= 0):
            continue
        if wiring.is_numeric[variable]:
            low = high = latent[variable]
            if math.isnan(low):
                low, high = wiring.lower[level], wiring.upper[level]
            held = latent_scale(outputs[start + 1])
            sd = powers[start + 1] if held == outputs[start + 1] else math.exp(held)
            log, chance, _, _ = gaussian(outputs[start], held, 1 / sd, low, high)
            total += log
        else:
            chance, strength = 0.0, urns.strengths[variable]
            for other in range(start, start + levels[variable + 1] - levels[variable]):
                chance += powers[np.uint64(other)]
            chance = powers[start + row[variable]] / chance
            if strength:
                chance = shrunk(urns.keys, urns.sums, own, key, strength, chance)
        product *= chance
        if product < 1e-200:  # logarithms are dear, so few are taken
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@merged_sums
def own_chances(
    wiring: Wiring,
    urns: Urns,
    variable: int,
    row: np.ndarray,
    outputs: np.ndarray,
    odds: np.ndarray,
    chances: np.ndarray,
) -> None:
    """Of a categorical variable's levels given the earlier answers, times any odds."""
    levels, strength = wiring.levels, urns.strengths[variable]
    size, key = levels[variable + 1] - levels[variable], urns.salts[-1]
    exponentials(outputs[wiring.outputs[variable] :][:size], chances)
    total = 0.0
    for level in range(size):
        total += chances[level]
    for at in range(variable * (strength > 0)):
        key += urns.salts[levels[at] + row[at]]
    for level in range(size):
        chances[level] /= total
        if strength:
            cell = key + urns.salts[levels[variable] + level]
            chances[level] = shrunk(urns.keys, urns.sums, key, cell, strength, chances[level])
        if len(odds):
            chances[level] *= odds[level]
