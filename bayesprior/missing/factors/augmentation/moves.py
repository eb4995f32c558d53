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

from ....core.jit import compiled_sums, inlined, merged_sums
from .last_factor import LastFactor, held_log_chance, last_log_chance, moves_of
from .likelihood import Wiring, latent_scale
from .prediction import Model, add_effects, copy_into, log_chance, own_chances, predict
from .thresholds import JOINT_SHARE, MOST_SHRINKS
from .urn import Urns, count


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


@merged_sums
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
def band_of(upper: np.ndarray, start: int, stop: int, value: float) -> int:
    low, high = start, stop - 1
    while low < high:
        middle = (low + high) // 2
        if value <= upper[middle]:
            high = middle
        else:
            low = middle + 1
    return low - start


@merged_sums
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
        add_effects(wiring, model, variable, row, -1.0, outputs)
        if wiring.is_numeric[variable]:
            sd = math.exp(latent_scale(outputs[start + 1]))
            latent[variable] = outputs[start] + sd * rng.standard_normal()
            row[variable] = band_of(wiring.upper, low, high, latent[variable])
        else:
            own_chances(wiring, urns, variable, row, outputs, chances[:0], chances)
            row[variable] = _chosen(chances[: high - low], rng.random(), sums[slots[variable] :])
        add_effects(wiring, model, variable, row, 1.0, outputs)


@merged_sums
def _move_singly(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    factor: LastFactor | None,
    case: int,
    blank: int,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """One blank, given all the rest. The first row of ``scratch`` holds the case's outputs."""
    row, latent, slot = blanks.codes[case], blanks.latent[case], blanks.slots[case, blank]
    levels, every, at = wiring.levels, blanks.slots[case, :0], (case, blank)
    outputs, trial, powers = scratch[0], scratch[1], scratch[2]
    low, high, start = levels[blank], levels[blank + 1], wiring.outputs[blank]
    later, chances, logs = (blank + 1, blanks.reach[case]), scratch[3], scratch[4]
    is_numeric, was, least = wiring.is_numeric[blank], row[blank], -np.inf
    if is_numeric:
        least = log_chance(wiring, urns, later, row, latent, every, outputs, powers)
        least += math.log(rng.random()) + held_log_chance(factor, at)
    add_effects(wiring, model, blank, row, -1.0, outputs)
    if is_numeric:
        mean, sd = outputs[start], math.exp(latent_scale(outputs[start + 1]))
        before, band, chance = latent[blank], -1, 0.0
        now = before - mean
        other = sd * rng.standard_normal()
        angle = 2 * math.pi * rng.random()
        left, right = angle - 2 * math.pi, angle
        for _ in range(MOST_SHRINKS):
            latent[blank] = mean + now * math.cos(angle) + other * math.sin(angle)
            row[blank] = band_of(wiring.upper, low, high, latent[blank])
            if row[blank] == was and factor is None:
                break
            if not _is_ruled_out(blanks.rules, blanks.ruled, levels, row):
                if row[blank] != band:
                    copy_into(trial[start:], outputs[start:])
                    add_effects(wiring, model, blank, row, 1.0, trial)
                    chance = log_chance(wiring, urns, later, row, latent, every, trial, powers)
                    band = row[blank]
                if chance + last_log_chance(factor, wiring, at, row, latent) > least:
                    break
            left, right = (angle, right) if angle < 0 else (left, angle)
            angle, row[blank], latent[blank] = left + (right - left) * rng.random(), was, before
        else:
            last_log_chance(factor, wiring, at, row, latent)
    else:
        own_chances(wiring, urns, blank, row, outputs, blanks.odds[slot:], chances)
        for level in range(high - low):
            row[blank], logs[level] = level, -np.inf
            if not _is_ruled_out(blanks.rules, blanks.ruled, levels, row):
                copy_into(trial[start:], outputs[start:])
                add_effects(wiring, model, blank, row, 1.0, trial)
                logs[level] = log_chance(wiring, urns, later, row, latent, every, trial, powers)
                logs[level] += last_log_chance(factor, wiring, at, row, latent)
                least = max(least, logs[level])
        for level in range((high - low) * (least > -np.inf)):
            chances[level] *= math.exp(logs[level] - least)
        row[blank] = _chosen(chances[: high - low], rng.random(), blanks.chances[slot:])
        last_log_chance(factor, wiring, at, row, latent)
    add_effects(wiring, model, blank, row, 1.0, outputs)


@merged_sums
def _move_together(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    factor: LastFactor | None,
    case: int,
    first: int,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Propose all of a case's blanks from their regressions, from the ``first`` on."""
    row, latent, slots = blanks.codes[case], blanks.latent[case], blanks.slots[case]
    outputs, trial, powers, chances = scratch[0], scratch[1], scratch[2], scratch[3]
    (proposal, proposed_latent), odds, last = blanks.proposal, blanks.odds, blanks.reach[case]
    copy_into(proposal, row)
    copy_into(proposed_latent, latent)
    copy_into(trial, outputs)
    span, drawn = (first, last), (proposal, proposed_latent, slots)
    _draw_forward(wiring, urns, model, span, drawn, trial, chances, chances[:0], rng)
    gain = log_chance(wiring, urns, span, proposal, latent, slots, trial, powers)
    gain -= log_chance(wiring, urns, span, row, latent, slots, outputs, powers)
    for at in range(first, (last + 1) * (factor is not None)):  # one change at a time
        gain -= held_log_chance(factor, (case, at))
        gain += last_log_chance(factor, wiring, (case, at), proposal, proposed_latent)
    for at in range(first, (last + 1) * (len(odds) > 0)):
        if slots[at] >= 0 and not wiring.is_numeric[at]:
            gain += math.log(odds[slots[at] + proposal[at]] / odds[slots[at] + row[at]])
    is_possible = not _is_ruled_out(blanks.rules, blanks.ruled, wiring.levels, proposal)
    if math.log(rng.random()) < gain and is_possible:
        copy_into(row, proposal)
        copy_into(latent, proposed_latent)
        copy_into(outputs, trial)
    else:
        for at in range(first, (last + 1) * (factor is not None)):
            last_log_chance(factor, wiring, (case, at), row, latent)


@compiled_sums
def move_blanks(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    cases: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
    factor: LastFactor | None,
) -> None:
    """One sweep of some cases. Under odds the urns stay as MAR filled them."""
    is_counted = len(urns.keys) > 1 and not len(blanks.odds)
    for case in cases:
        row, slots = blanks.codes[case], blanks.slots[case]
        last, weight, square = blanks.reach[case], blanks.mass[case, 0], blanks.mass[case, 1]
        first, gaps, turns = last + 1, 0, 0
        for variable in range(last, -1, -1):
            if slots[variable] >= 0:
                first, gaps, turns = (
                    variable,
                    gaps + 1,
                    max(turns, moves_of(factor, case, variable)),
                )
        if not turns:
            continue
        if is_counted:
            count(urns, wiring.levels, row, first, last, -weight, -square)
        predict(wiring, model, first, row, scratch[0])
        for turn in range(turns):
            if gaps > 1 and (factor is None or rng.random() < JOINT_SHARE):
                _move_together(wiring, urns, blanks, model, factor, case, first, scratch, rng)
            for blank in range(first, last + 1):
                if slots[blank] >= 0 and turn < moves_of(factor, case, blank):
                    _move_singly(wiring, urns, blanks, model, factor, case, blank, scratch, rng)
        if is_counted:
            count(urns, wiring.levels, row, first, last, weight, square)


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
            predict(wiring, model, first, row, outputs)
            _draw_forward(
                wiring, urns, model, (first, last), own, outputs, chances, blanks.chances, rng
            )
            if len(urns.keys) > 1:
                weight, square = blanks.mass[case, 0], blanks.mass[case, 1]
                count(urns, wiring.levels, row, first, last, weight, square)
