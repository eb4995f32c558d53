"""What is done to a tape before it runs: fold its constants, find its terms, and slice it."""

from typing import NamedTuple

import numpy as np

from ...core.jit import compiled
from . import machine as m

ZERO, ONE, INPUTS = 0, 1, 2
"""The places of two constants, and of the first unknown."""


class Slices(NamedTuple):
    """For each group of unknowns, the steps that a change in it reaches, and where those start."""

    steps: np.ndarray
    starts: np.ndarray


@compiled
def folded(steps: np.ndarray, values: np.ndarray, varies: np.ndarray) -> tuple[int, np.ndarray]:
    """Move the steps that do work to the front; return their number, and each place's stand-in.

    ``varies`` flags the unknowns, and ends with all that depends on them.
    """
    alias, kept = np.arange(len(values)), 0
    is_share = ~varies & (values >= 0) & (values <= 1)  # which spares a probability's checks
    for at in range(len(steps)):
        step = steps[kept]
        step[0], step[1] = steps[at, 0], steps[at, 1]
        for operand in range(2, 5):
            step[operand] = alias[steps[at, operand]]
        commutes = step[0] in (m.MULTIPLY_ADD, m.MULTIPLY, m.ADD, m.AND)
        if commutes and not varies[step[2]]:  # a constant goes second
            step[2], step[3] = step[3], step[2]
        operation, out, a, b, c = step
        known = np.nan if varies[b] else values[b]
        if operation == m.MULTIPLY_ADD and not varies[b]:
            step[0] = m.SCALE_ADD
        if operation == m.POWER and known == 2:
            step[0], step[3] = m.MULTIPLY, a
        is_share[out] = operation == m.SIGMOID or (
            operation == m.SWITCH and is_share[b] and is_share[c]
        )
        is_edge = (a == ZERO and is_share[b]) or (b == ONE and is_share[a])
        if not (varies[a] or varies[b] or varies[c]):
            m.forwards(steps, kept, kept + 1, values)
            is_share[out] = 0 <= values[out] <= 1
        elif operation == m.AT_MOST and is_edge:
            alias[out] = ONE
        elif operation == m.SWITCH and not varies[a]:
            alias[out] = b if values[a] else c
        elif operation == m.MULTIPLY_ADD and known == 0:
            alias[out] = c
        elif (operation in (m.ADD, m.SUBTRACT) and known == 0) or (
            operation in (m.MULTIPLY, m.DIVIDE, m.POWER, m.AND) and known == 1
        ):
            alias[out] = a
        else:
            varies[out], kept = True, kept + 1
    return kept, alias


@compiled
def terms_of(
    steps: np.ndarray, values: np.ndarray, varies: np.ndarray, total: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Undo the sums that end in a total, and the checks around them.

    It gives the weight of each place and of each step's product, and the places that must be true.
    """
    weights, products = np.zeros(len(values)), np.zeros(len(steps))
    guards = np.zeros(len(values), np.bool_)
    weights[total] = 1.0
    for at in range(len(steps) - 1, -1, -1):
        operation, out, a, b, c = steps[at]
        if guards[out] and operation == m.AND:
            guards[out], guards[a], guards[b] = False, True, True
        weight = weights[out]
        if weight == 0:
            continue
        if operation == m.ADD or operation == m.SUBTRACT:
            weights[a] += weight
            weights[b] += weight * (1 - 2 * (operation == m.SUBTRACT))
        elif operation == m.SCALE_ADD or (operation == m.MULTIPLY and not varies[b]):
            weights[a] += weight * values[b]
            weights[c] += weight
        elif operation == m.MULTIPLY_ADD or operation == m.MULTIPLY:
            products[at] = weight
            weights[c] += weight
        elif operation == m.DIVIDE and not varies[b]:
            weights[a] += weight / values[b]
        elif operation == m.SWITCH and not varies[c] and weight * values[c] == -np.inf:
            weights[b] += weight
            guards[a] = True
        else:
            continue
        weights[out] = 0
    return weights, products, guards


@compiled
def needed(steps: np.ndarray, size: int) -> np.ndarray:
    """Which steps some term or guard rests on."""
    is_read, found = np.zeros(size, np.bool_), np.zeros(len(steps), np.bool_)
    for at in range(len(steps) - 1, -1, -1):
        operation, out, a, b, c = steps[at]
        if is_read[out] or operation in (m.TERM, m.GUARD):
            found[at] = is_read[a] = is_read[b] = is_read[c] = True
            is_read[ZERO] = False
    return found


@compiled
def reached(
    steps: np.ndarray, size: int, places: np.ndarray, starts: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The steps that each run of places leads to, in order, and where each run's start.

    It stops short once they are over ``most`` in all.
    """
    latest, earlier = np.full(size, -1, np.int32), np.empty(3 * len(steps), np.int32)
    for use in range(3 * len(steps)):  # a linked list of each place's readers
        place = steps[use // 3, 2 + use % 3]
        earlier[use], latest[place] = latest[place], use
    latest[ZERO] = -1
    found, ends = np.empty(2 * len(steps), np.int32), np.zeros(len(starts), np.int64)
    seen = np.full(len(steps), -1, np.int32)
    for group in range(len(starts) - 1):
        if len(found) < ends[group] + len(steps):
            found = np.concatenate((found, found))
        done = end = ends[group]
        first = starts[group]
        while first < starts[group + 1] or done < end:
            if first < starts[group + 1]:
                use, first = latest[places[first]], first + 1
            else:
                use, done = latest[steps[found[done], 1]], done + 1
            while use >= 0:
                if seen[use // 3] != group:
                    seen[use // 3], found[end], end = group, use // 3, end + 1
                use = earlier[use]
        ends[group + 1 :][: 1 if end <= most else len(ends)] = end
        if end > most:
            break
    return found[: ends[-1]], ends
