"""New values for the blanks, given the regressions.

A blank that some later answer depends on is drawn from its full conditional if it is categorical,
and by elliptical slice sampling if it is numeric (Murray, Adams and MacKay 2010). Then a case's
blanks are also proposed together, since two that determine each other could not move singly. The
blanks after a case's last answer inform nothing, and are only drawn for a copy that is kept.

References
----------
Murray, I., Adams, R. P. and MacKay, D. J. C. (2010). Elliptical slice sampling. AISTATS 13.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ....core.jit import compiled, compiled_sums, inlined
from .likelihood import Wiring, exponentials, gaussian, latent_scale
from .thresholds import MOST_SHRINKS
from .urn import Urns, count, shrunk

Model = tuple[np.ndarray, np.ndarray]
"""The regressions' flat effects, and their ``main_effects``."""


class Blanks(NamedTuple):
    """The cases, of which the incomplete ones may change.

    Attributes
    ----------
    codes, latent : ndarray (case, variable)
        The levels, and for a numeric blank its latent value; else NaN.
    slots : ndarray (case, variable)
        For a categorical blank, where its levels start in ``odds`` and ``chances``. For a numeric
        one 0, and for an answer -1.
    reach : ndarray (case,)
        The last variable that is not simply drawn from those before it.
    mass : ndarray (case, 2)
        The weight and its square.
    odds, chances : ndarray
        Factors on the levels' chances, and the running sums of those chances. Either may be empty.
    rules, ruled : ndarray (rule, level) and (rule, place)
        The levels that make up each impossible combination, and its variables.
    proposal : tuple of ndarray (variable,)
        Room for one case's codes and latent values.
    """

    codes: np.ndarray
    latent: np.ndarray
    slots: np.ndarray
    reach: np.ndarray
    mass: np.ndarray
    odds: np.ndarray
    chances: np.ndarray
    rules: np.ndarray
    ruled: np.ndarray
    proposal: Any = None


@inlined
def _is_ruled_out(rules: np.ndarray, ruled: np.ndarray, at: np.ndarray, row: np.ndarray) -> bool:
    is_found = False
    for rule in range(len(rules)):
        matches = True
        for place in range(ruled.shape[1]):
            matches &= rules[rule, at[ruled[rule, place]] + row[ruled[rule, place]]]
        is_found |= matches
    return is_found


@compiled
def main_effects(wiring: Wiring, effects: np.ndarray) -> np.ndarray:
    """All the regressions' (column, output), so that one answer's lie together. Intercepts last."""
    columns, starts = wiring.columns, wiring.outputs
    found = np.zeros((columns[-1] + 1, starts[-1]))
    for variable in range(len(columns) - 1):
        start, width = starts[variable], starts[variable + 1] - starts[variable]
        for column in range(columns[variable] + 1):
            own = column if column < columns[variable] else columns[-1]
            for output in range(width):
                found[own, start + output] = effects[
                    wiring.tables[variable] + column * width + output
                ]
    return found


@inlined
def _add(outputs: np.ndarray, line: np.ndarray, factor: float) -> None:
    for at in range(len(outputs)):
        outputs[at] += factor * line[at]


@inlined
def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = source[at]


@inlined
def _add_main(
    wiring: Wiring, mains: np.ndarray, at: int, level: int, by: float, outputs: Any
) -> None:
    """To the outputs of the later variables."""
    start, column = wiring.outputs[at + 1], wiring.columns[at]
    if wiring.is_numeric[at]:
        for own in range(wiring.columns[at + 1] - column):
            factor = by * wiring.features[wiring.levels[at] + level, own]
            _add(outputs[start:], mains[column + own, start:], factor)
    else:
        _add(outputs[start:], mains[column + level, start:], by)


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
def _add_interaction(
    wiring: Wiring, effects: Any, at: int, row: Any, by: float, outputs: Any
) -> None:
    cell, value = interaction_cell(wiring.interactions, at, row, wiring.levels, wiring.scores)
    variable = wiring.interactions[at, 0]
    start, width = wiring.outputs[variable], wiring.outputs[variable + 1] - wiring.outputs[variable]
    for output in range(width):
        outputs[start + output] += (
            by * value * effects[wiring.tables[variable] + cell * width + output]
        )


@compiled_sums
def _predict(
    wiring: Wiring, model: Model, first: int, row: np.ndarray, outputs: np.ndarray
) -> None:
    """A case's outputs, for the variables from ``first`` on."""
    _copy(outputs, model[1][-1])
    for at in range(len(row) - 1):
        _add_main(wiring, model[1], at, row[at], 1.0, outputs)
    for at in range(wiring.owned[first], wiring.owned[-1]):
        _add_interaction(wiring, model[0], at, row, 1.0, outputs)


@compiled_sums
def _add_effects(
    wiring: Wiring, model: Model, blank: int, row: np.ndarray, sign: float, outputs: np.ndarray
) -> None:
    """Add what one answer gives to the later variables' outputs, or take it away."""
    _add_main(wiring, model[1], blank, row[blank], sign, outputs)
    for link in range(wiring.linked[blank], wiring.linked[blank + 1]):
        _add_interaction(wiring, model[0], wiring.links[link], row, sign, outputs)


@compiled_sums
def _log_chance(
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
        if variable < first or (len(slots) and slots[variable] >= 0):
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


@compiled_sums
def _own_chances(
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


@compiled_sums
def _chosen(chances: np.ndarray, uniform: float, sums: np.ndarray) -> int:
    """A level in proportion to its chance. The chances are also added to any ``sums``."""
    total, found = 0.0, 0
    for level in range(len(chances)):
        total += chances[level]
    left = uniform * total
    for level in range(len(chances)):
        found = level if left >= 0 and chances[level] > 0 else found
        left -= chances[level]
        if len(sums):
            sums[level] += chances[level] / total
    return found


@inlined
def _band(upper: np.ndarray, start: int, stop: int, value: float) -> int:
    low, high = start, stop - 1
    while low < high:
        middle = (low + high) // 2
        if value <= upper[middle]:
            high = middle
        else:
            low = middle + 1
    return low - start


@compiled_sums
def _draw_forward(
    wiring: Wiring,
    urns: Urns,
    model: Model,
    span: tuple[int, int],
    case: tuple[np.ndarray, np.ndarray, np.ndarray],
    outputs: np.ndarray,
    chances: np.ndarray,
    sums: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each blank in a span from the variables before it, keeping the outputs in step."""
    (row, latent, slots), levels = case, wiring.levels
    for variable in range(span[0], span[1] + 1):
        if slots[variable] < 0:
            continue
        low, high, start = levels[variable], levels[variable + 1], wiring.outputs[variable]
        _add_effects(wiring, model, variable, row, -1.0, outputs)
        if wiring.is_numeric[variable]:
            sd = math.exp(latent_scale(outputs[start + 1]))
            latent[variable] = outputs[start] + sd * rng.standard_normal()
            row[variable] = _band(wiring.upper, low, high, latent[variable])
        else:
            _own_chances(wiring, urns, variable, row, outputs, chances[:0], chances)
            row[variable] = _chosen(chances[: high - low], rng.random(), sums[slots[variable] :])
        _add_effects(wiring, model, variable, row, 1.0, outputs)


@compiled_sums
def _move_singly(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    case: int,
    blank: int,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One blank, given all the rest. The first row of ``scratch`` holds the case's outputs."""
    row, latent, slot = blanks.codes[case], blanks.latent[case], blanks.slots[case, blank]
    levels, every = wiring.levels, blanks.slots[case, :0]
    outputs, trial, powers = scratch[0], scratch[1], scratch[2]
    low, high, start = levels[blank], levels[blank + 1], wiring.outputs[blank]
    later, chances, logs = (blank + 1, blanks.reach[case]), scratch[3], scratch[4]
    is_numeric, was, least = wiring.is_numeric[blank], row[blank], -np.inf
    if is_numeric:
        least = _log_chance(wiring, urns, later, row, latent, every, outputs, powers)
        least += math.log(rng.random())
    _add_effects(wiring, model, blank, row, -1.0, outputs)
    if is_numeric:
        mean, sd = outputs[start], math.exp(latent_scale(outputs[start + 1]))
        now = latent[blank] - mean
        other = sd * rng.standard_normal()
        angle = 2 * math.pi * rng.random()
        left, right = angle - 2 * math.pi, angle
        for _ in range(MOST_SHRINKS):
            value = mean + now * math.cos(angle) + other * math.sin(angle)
            row[blank] = _band(wiring.upper, low, high, value)
            is_inside = row[blank] == was
            if not is_inside and not _is_ruled_out(blanks.rules, blanks.ruled, levels, row):
                _copy(trial[start:], outputs[start:])
                _add_effects(wiring, model, blank, row, 1.0, trial)
                is_inside = (
                    _log_chance(wiring, urns, later, row, latent, every, trial, powers) > least
                )
            if is_inside:
                latent[blank] = value
                break
            left, right = (angle, right) if angle < 0 else (left, angle)
            angle, row[blank] = left + (right - left) * rng.random(), was
    else:
        _own_chances(wiring, urns, blank, row, outputs, blanks.odds[slot:], chances)
        for level in range(high - low):
            row[blank], logs[level] = level, -np.inf
            if not _is_ruled_out(blanks.rules, blanks.ruled, levels, row):
                _copy(trial[start:], outputs[start:])
                _add_effects(wiring, model, blank, row, 1.0, trial)
                logs[level] = _log_chance(wiring, urns, later, row, latent, every, trial, powers)
                least = max(least, logs[level])
        for level in range(high - low):
            chances[level] *= math.exp(logs[level] - least)
        row[blank] = _chosen(chances[: high - low], rng.random(), blanks.chances[slot:])
    _add_effects(wiring, model, blank, row, 1.0, outputs)


@compiled_sums
def move_blanks(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    cases: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One sweep of some cases. Under odds the urns stay as MAR filled them."""
    levels, odds = wiring.levels, blanks.odds
    outputs, trial, powers, chances = scratch[0], scratch[1], scratch[2], scratch[3]
    proposal, proposed_latent = blanks.proposal
    is_counted = len(urns.keys) > 1 and not len(odds)
    for case in cases:
        row, latent, slots = blanks.codes[case], blanks.latent[case], blanks.slots[case]
        last, weight, square = blanks.reach[case], blanks.mass[case, 0], blanks.mass[case, 1]
        first, gaps = last + 1, 0
        for variable in range(last, -1, -1):
            first, gaps = (variable, gaps + 1) if slots[variable] >= 0 else (first, gaps)
        if not gaps:
            continue
        if is_counted:
            count(urns, levels, row, first, last, -weight, -square)
        _predict(wiring, model, first, row, outputs)
        if gaps > 1:
            _copy(proposal, row)
            _copy(proposed_latent, latent)
            _copy(trial, outputs)
            span, drawn = (first, last), (proposal, proposed_latent, slots)
            _draw_forward(wiring, urns, model, span, drawn, trial, chances, chances[:0], rng)
            gain = _log_chance(wiring, urns, span, proposal, latent, slots, trial, powers)
            gain -= _log_chance(wiring, urns, span, row, latent, slots, outputs, powers)
            for at in range(first, (last + 1) * (len(odds) > 0)):
                if slots[at] >= 0 and not wiring.is_numeric[at]:
                    gain += math.log(odds[slots[at] + proposal[at]] / odds[slots[at] + row[at]])
            is_possible = not _is_ruled_out(blanks.rules, blanks.ruled, levels, proposal)
            if math.log(rng.random()) < gain and is_possible:
                _copy(row, proposal)
                _copy(latent, proposed_latent)
                _copy(outputs, trial)
        for blank in range(first, last + 1):
            if slots[blank] >= 0:
                _move_singly(wiring, urns, blanks, model, case, blank, scratch, rng)
        if is_counted:
            count(urns, levels, row, first, last, weight, square)


@compiled_sums
def draw_trailing(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    cases: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The blanks after each case's reach. They join the urns, which must then be refilled."""
    outputs, chances = scratch[0], scratch[1]
    for case in cases:
        row, first, last = blanks.codes[case], blanks.reach[case] + 1, len(wiring.is_numeric) - 1
        if first <= last:
            own = row, blanks.latent[case], blanks.slots[case]
            _predict(wiring, model, first, row, outputs)
            _draw_forward(
                wiring, urns, model, (first, last), own, outputs, chances, blanks.chances, rng
            )
            if len(urns.keys) > 1:
                count(
                    urns,
                    wiring.levels,
                    row,
                    first,
                    last,
                    blanks.mass[case, 0],
                    blanks.mass[case, 1],
                )
