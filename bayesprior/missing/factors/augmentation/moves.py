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
from typing import NamedTuple

import numpy as np

from ....core.jit import compiled, compiled_loop, inlined
from .likelihood import Wiring, gaussian, interaction_cell, latent_scale, softmax_into
from .thresholds import MOST_SHRINKS
from .urn import Urns, count, shrunk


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


@inlined
def _is_ruled_out(rules: np.ndarray, ruled: np.ndarray, at: np.ndarray, row: np.ndarray) -> bool:
    is_found = False
    for rule in range(len(rules)):
        matches = True
        for place in range(ruled.shape[1]):
            matches &= rules[rule, at[ruled[rule, place]] + row[ruled[rule, place]]]
        is_found |= matches
    return is_found


@compiled_loop
def _predict(
    wiring: Wiring, effects: np.ndarray, variable: int, row: np.ndarray, outputs: np.ndarray
) -> None:
    """A case's outputs for one variable."""
    levels, start = wiring.levels, wiring.outputs[variable]
    width, table = wiring.outputs[variable + 1] - start, wiring.tables[variable]
    for output in range(0, width, 2):
        place = table + output + levels[variable] * width
        even, odd = effects[place], effects[place + 1]
        for at in range(variable):
            cell = np.uint64(table + output + (levels[at] + row[at]) * width)
            even, odd = even + effects[cell], odd + effects[cell + np.uint64(1)]
        outputs[start + output], outputs[start + output + 1] = even, odd
    for at in range(wiring.owned[variable], wiring.owned[variable + 1]):
        cell, value = interaction_cell(wiring.interactions, at, row, levels, wiring.scores)
        for output in range(width):
            outputs[start + output] += value * effects[table + cell * width + output]


@compiled_loop
def _add_effects(
    wiring: Wiring,
    effects: np.ndarray,
    blank: int,
    last: int,
    row: np.ndarray,
    sign: float,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    """Add what one answer gives to the later variables' outputs, or take it away."""
    starts, interactions = wiring.outputs, wiring.interactions
    cell = wiring.levels[blank] + row[blank]
    for variable in range(blank + 1, last + 1):
        start, width = starts[variable], starts[variable + 1] - starts[variable]
        place = wiring.tables[variable] + cell * width - start
        for output in range(start, start + width):
            after[output] = before[output] + sign * effects[place + output]
    for at in range(wiring.owned[blank + 1], wiring.owned[last + 1]):
        if blank in (interactions[at, 2], interactions[at, 4], interactions[at, 6]):
            cell, value = interaction_cell(interactions, at, row, wiring.levels, wiring.scores)
            variable = interactions[at, 0]
            start, width = starts[variable], starts[variable + 1] - starts[variable]
            place = wiring.tables[variable] + cell * width - start
            for output in range(start, start + width):
                after[output] += sign * value * effects[place + output]


@compiled_loop
def _log_chance(
    wiring: Wiring,
    urns: Urns,
    first: int,
    last: int,
    row: np.ndarray,
    latent: np.ndarray,
    slots: np.ndarray,
    outputs: np.ndarray,
) -> float:
    """That of some of a case's variables. Those with ``slots``, if any are given, are left out."""
    levels, total, product, key = wiring.levels, 0.0, 1.0, urns.salts[-1]
    has_urns = len(urns.keys) > 1
    for variable in range(0 if has_urns else first, last + 1):
        level, start = levels[variable] + row[variable], wiring.outputs[variable]
        own, key = key, key + urns.salts[level]
        if variable < first or (len(slots) and slots[variable] >= 0):
            continue
        if wiring.is_numeric[variable]:
            low = high = latent[variable]
            if math.isnan(low):
                low, high = wiring.lower[level], wiring.upper[level]
            total += gaussian(outputs[start], outputs[start + 1], low, high, False)[0]
            continue
        against, chosen = 1.0, outputs[start + row[variable]]
        for other in range(levels[variable + 1] - levels[variable]):
            if other != row[variable]:
                against += math.exp(min(outputs[start + other] - chosen, 200.0))
        strength = urns.strengths[variable]
        product *= (
            shrunk(urns.keys, urns.sums, own, key, strength, 1 / against)
            if strength
            else (1 / against)
        )
        if product < 1e-200:  # logarithms are dear, so few are taken
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@compiled_loop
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
    softmax_into(outputs, wiring.outputs[variable], size, chances)
    for at in range(variable * (strength > 0)):
        key += urns.salts[levels[at] + row[at]]
    for level in range(size):
        if strength:
            cell = key + urns.salts[levels[variable] + level]
            chances[level] = shrunk(urns.keys, urns.sums, key, cell, strength, chances[level])
        if len(odds):
            chances[level] *= odds[level]


@compiled_loop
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


@compiled
def _draw_forward(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    effects: np.ndarray,
    case: int,
    span: tuple[int, int],
    row: np.ndarray,
    latent: np.ndarray,
    outputs: np.ndarray,
    chances: np.ndarray,
    sums: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Draw each blank in a span from the variables before it. Returns the log of their odds."""
    levels, total = wiring.levels, 0.0
    for variable in range(span[0], span[1] + 1):
        _predict(wiring, effects, variable, row, outputs)
        slot = blanks.slots[case, variable]
        if slot < 0:
            continue
        low, high, start = levels[variable], levels[variable + 1], wiring.outputs[variable]
        if wiring.is_numeric[variable]:
            sd = math.exp(latent_scale(outputs[start + 1]))
            latent[variable] = outputs[start] + sd * rng.standard_normal()
            row[variable] = _band(wiring.upper, low, high, latent[variable])
            continue
        _own_chances(wiring, urns, variable, row, outputs, chances[:0], chances)
        before = row[variable]
        row[variable] = _chosen(chances[: high - low], rng.random(), sums[slot:])
        if len(blanks.odds):
            total += math.log(blanks.odds[slot + row[variable]] / blanks.odds[slot + before])
    return total


@compiled
def move_blanks(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    effects: np.ndarray,
    cases: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One sweep of some cases. Under odds the urns stay as MAR filled them."""
    levels, rules, ruled, variables = (
        wiring.levels,
        blanks.rules,
        blanks.ruled,
        len(wiring.is_numeric),
    )
    outputs, trial = np.zeros(wiring.outputs[-1]), np.zeros(wiring.outputs[-1])
    chances, logs = np.zeros(levels[-1]), np.zeros(levels[-1])
    proposal, proposed_latent = np.empty(variables, blanks.codes.dtype), np.empty(variables)
    is_counted, nothing = len(urns.keys) > 1 and not len(blanks.odds), chances[:0]
    sums = blanks.chances
    for case in cases:
        row, latent, slots = blanks.codes[case], blanks.latent[case], blanks.slots[case]
        last, (weight, square), every = blanks.reach[case], blanks.mass[case], slots[:0]
        first, gaps = last + 1, 0
        for variable in range(last, -1, -1):
            first, gaps = (variable, gaps + 1) if slots[variable] >= 0 else (first, gaps)
        if is_counted and gaps:
            count(urns, levels, row, first, last, -weight, -square)
        for variable in range(first, last + 1):
            _predict(wiring, effects, variable, row, outputs)
        if gaps > 1:
            for variable in range(variables):
                proposal[variable], proposed_latent[variable] = row[variable], latent[variable]
            drawn = proposal, proposed_latent, trial, chances, nothing, rng
            gain = _draw_forward(wiring, urns, blanks, effects, case, (first, last), *drawn)
            gain += _log_chance(wiring, urns, first, last, proposal, latent, slots, trial)
            gain -= _log_chance(wiring, urns, first, last, row, latent, slots, outputs)
            if math.log(rng.random()) < gain and not _is_ruled_out(rules, ruled, levels, proposal):
                outputs, trial = trial, outputs
                for variable in range(variables):
                    row[variable], latent[variable] = proposal[variable], proposed_latent[variable]

        for blank in range(first, last + 1):
            slot = slots[blank]
            if slot < 0:
                continue
            low, high, start, after = (
                levels[blank],
                levels[blank + 1],
                wiring.outputs[blank],
                blank + 1,
            )
            if wiring.is_numeric[blank]:
                least = _log_chance(wiring, urns, after, last, row, latent, every, outputs)
                least += math.log(rng.random())
                _add_effects(wiring, effects, blank, last, row, -1.0, outputs, outputs)
                mean, sd = outputs[start], math.exp(latent_scale(outputs[start + 1]))
                now, other, was = latent[blank] - mean, sd * rng.standard_normal(), row[blank]
                angle = 2 * math.pi * rng.random()
                left, right = angle - 2 * math.pi, angle
                for _ in range(MOST_SHRINKS):
                    value = mean + now * math.cos(angle) + other * math.sin(angle)
                    row[blank] = _band(wiring.upper, low, high, value)
                    is_inside = row[blank] == was
                    if not is_inside and not _is_ruled_out(rules, ruled, levels, row):
                        _add_effects(wiring, effects, blank, last, row, 1.0, outputs, trial)
                        log = _log_chance(wiring, urns, after, last, row, latent, every, trial)
                        is_inside = log > least
                    if is_inside:
                        latent[blank] = value
                        break
                    left, right = (angle, right) if angle < 0 else (left, angle)
                    angle, row[blank] = left + (right - left) * rng.random(), was
            else:
                _add_effects(wiring, effects, blank, last, row, -1.0, outputs, outputs)
                _own_chances(wiring, urns, blank, row, outputs, blanks.odds[slot:], chances)
                largest = -np.inf
                for level in range(high - low):
                    row[blank], logs[level] = level, -np.inf
                    if chances[level] and not _is_ruled_out(rules, ruled, levels, row):
                        _add_effects(wiring, effects, blank, last, row, 1.0, outputs, trial)
                        log = _log_chance(wiring, urns, after, last, row, latent, every, trial)
                        logs[level], largest = log, max(log, largest)
                for level in range(high - low):
                    chances[level] *= math.exp(logs[level] - largest)
                row[blank] = _chosen(chances[: high - low], rng.random(), sums[slot:])
            _add_effects(wiring, effects, blank, last, row, 1.0, outputs, outputs)
        if is_counted and gaps:
            count(urns, levels, row, first, last, weight, square)


@compiled
def draw_trailing(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    effects: np.ndarray,
    cases: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The blanks after each case's reach. They join the urns, which must then be refilled."""
    levels, outputs, chances = (
        wiring.levels,
        np.zeros(wiring.outputs[-1]),
        np.zeros(wiring.levels[-1]),
    )
    for case in cases:
        row, span = blanks.codes[case], (blanks.reach[case] + 1, len(levels) - 2)
        drawn = row, blanks.latent[case], outputs, chances, blanks.chances, rng
        _draw_forward(wiring, urns, blanks, effects, case, span, *drawn)
        if len(urns.keys) > 1:
            count(urns, levels, row, span[0], span[1], blanks.mass[case, 0], blanks.mass[case, 1])
