"""The least value of a conditional expectation when each cell of the tables lies in an interval.

Backward induction lets a row take other values in every context in which it is used, which can
only lower the result, and Dinkelbach's iteration turns the ratio into a few such passes. Branch
and bound then pins the rows whose contexts disagree most to their vertices. Whenever it stops, the
lowest open branch is a guaranteed bound; where nothing disagrees, it is the exact minimum.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ....core.jit import compiled

# What a step does with its variable: sums it out by its table, weighs by its observed level, or
# lets it take its worst level, to keep a layer small.
SUM, WEIGH, RELAX = range(3)

_LOG_ZERO = -1e30
_TOLERANCE = 1e-11


class Plan(NamedTuple):
    """Layers of entries: the first over the target's cells, and the last a single number."""

    kinds: np.ndarray
    levels: np.ndarray
    source_strides: np.ndarray  # along the step's variable, in the layer before
    layers: np.ndarray  # step i fills the entries from layers[i] to layers[i + 1]
    sources: np.ndarray  # for each entry, the first of those it is made from
    rows: np.ndarray  # and the first cell of its row, counted from the step's start


class _State(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    starts: np.ndarray  # each step's first cell, which depends on the evidence
    ratios: np.ndarray  # an entry is a fraction, held as its value and its log denominator
    log_weights: np.ndarray
    shares: np.ndarray  # the part of the last denominator that passes through each entry
    slopes: np.ndarray  # by cell
    attained: np.ndarray  # by a row's first cell
    scaled: np.ndarray  # these three serve one row at a time
    costs: np.ndarray
    choice: np.ndarray


@compiled
def _choose(
    kind: int,
    levels: int,
    row: int,
    lower: np.ndarray,
    upper: np.ndarray,
    costs: np.ndarray,
    choice: np.ndarray,
) -> None:
    """The row within its intervals that has the least total cost."""
    if kind == WEIGH:
        choice[0] = upper[row] if costs[0] < 0 else lower[row]
        return
    spare = 1.0
    for level in range(levels):
        choice[level] = 0.0 if kind == RELAX else lower[row + level]
        spare -= choice[level]
    last = -1
    while spare > 0:
        cheapest = -1
        for level in range(levels):
            later = last < 0 or (costs[level], level) > (costs[last], last)
            if later and (cheapest < 0 or costs[level] < costs[cheapest]):
                cheapest = level
        if cheapest < 0:
            return
        added = spare if kind == RELAX else min(spare, upper[row + cheapest] - choice[cheapest])
        choice[cheapest] += added
        spare -= added
        last = cheapest


@compiled
def _induct(plan: Plan, state: _State, level_sought: float, backwards: bool) -> None:
    """Minimise numerator - level_sought * denominator; backwards, find how each row was used."""
    lower, upper, starts, ratios, log_weights, shares, slopes, attained, scaled, costs, choice = (
        state
    )
    steps = len(plan.kinds)
    for turn in range(steps):
        step = steps - 1 - turn if backwards else turn
        kind, levels, stride = plan.kinds[step], plan.levels[step], plan.source_strides[step]
        for entry in range(plan.layers[step], plan.layers[step + 1]):
            source, row = plan.sources[entry], starts[step] + plan.rows[entry]
            largest = _LOG_ZERO
            for level in range(levels):
                largest = max(largest, log_weights[source + level * stride])
            for level in range(levels):
                gap = log_weights[source + level * stride] - largest
                scaled[level] = np.exp(gap) if gap < 0 else 1.0
                costs[level] = scaled[level] * (ratios[source + level * stride] - level_sought)
            _choose(kind, levels, row, lower, upper, costs, choice)
            numerator = denominator = 0.0
            for level in range(levels):
                denominator += choice[level] * scaled[level]
                numerator += choice[level] * scaled[level] * ratios[source + level * stride]
            if not backwards:
                ratios[entry] = numerator / denominator if denominator > 0 else 0.0
                log_weights[entry] = max(largest + np.log(denominator), _LOG_ZERO)
            elif denominator > 0:
                share = shares[entry] / denominator
                for level in range(levels):
                    shares[source + level * stride] += share * choice[level] * scaled[level]
                    if kind != RELAX:
                        slopes[row + level] += share * costs[level]
                        attained[row] += share * costs[level] * choice[level]


@compiled
def _relaxed_minimum(plan: Plan, state: _State, guess: float, top: float) -> tuple[float, int, int]:
    """The relaxed minimum, and the step and row that disagree most (-1 if none does)."""
    least, sought = np.inf, guess
    while True:
        _induct(plan, state, sought, False)
        if state.log_weights[-1] == _LOG_ZERO and least == np.inf and sought < top:
            sought = top
        elif state.log_weights[-1] > _LOG_ZERO and (least == np.inf or state.ratios[-1] < sought):
            least = state.ratios[-1]
            sought = least - _TOLERANCE
        else:
            break

    state.shares.fill(0.0)
    state.shares[-1] = 1.0
    _induct(plan, state, sought, True)
    lower, upper, starts, _, _, _, slopes, attained, _, costs, choice = state
    worst, worst_step, worst_row = 10 * _TOLERANCE, -1, -1
    for step in range(len(plan.kinds)):
        kind, levels = plan.kinds[step], plan.levels[step]
        if kind == RELAX:
            continue
        for entry in range(plan.layers[step], plan.layers[step + 1]):
            row = starts[step] + plan.rows[entry]
            for level in range(levels):
                costs[level], slopes[row + level] = slopes[row + level], 0.0
            _choose(kind, levels, row, lower, upper, costs, choice)
            loss, attained[row] = -attained[row], 0.0
            for level in range(levels):
                loss += choice[level] * costs[level]
            if loss > worst:
                worst, worst_step, worst_row = loss, step, row
    return least, worst_step, worst_row


@compiled
def _pins(kind: int, levels: int, row: int, state: _State) -> list[tuple[int, float]]:
    """Ways to fix one cell of a row, which between them keep all of its vertices."""
    if kind == WEIGH:
        return [(row, state.lower[row]), (row, state.upper[row])]
    lowest, highest = state.lower[row : row + levels].sum(), state.upper[row : row + levels].sum()
    pins = []
    for cell in range(row, row + levels):
        low, high = state.lower[cell], state.upper[cell]
        most, least = min(high, low + (1 - lowest)), max(low, high + (1 - highest))
        if most - least > 1e-14:
            pins.append((cell, most))
    return pins


@compiled
def _branch_and_bound(
    plan: Plan, state: _State, lower: np.ndarray, upper: np.ndarray, top: float, effort: int
) -> float:
    least, step, row = _relaxed_minimum(plan, state, top, top)
    branches = [(-1, -1, 0.0)]  # each one's parent, and the cell it pins to a value
    open_branches = [(least, 0, step, row)]
    while True:
        least, branch, step, row = heapq.heappop(open_branches)
        if step < 0 or len(branches) * len(plan.rows) > effort:
            return least
        above = branch
        while above:
            above, cell, value = branches[above]
            state.lower[cell] = state.upper[cell] = value
        pins = _pins(plan.kinds[step], plan.levels[step], row, state)
        if len(pins) == 0:
            heapq.heappush(open_branches, (least, 0, -1, -1))
        for cell, value in pins:
            state.lower[cell] = state.upper[cell] = value
            found, step, row = _relaxed_minimum(plan, state, least, top)
            state.lower[cell], state.upper[cell] = lower[cell], upper[cell]
            heapq.heappush(open_branches, (found, len(branches), step, row))
            branches.append((branch, cell, value))
        while branch:
            branch, cell, _ = branches[branch]
            state.lower[cell], state.upper[cell] = lower[cell], upper[cell]


@compiled
def least_ratios(
    plan: Plan,
    lower: np.ndarray,
    upper: np.ndarray,
    starts: np.ndarray,
    functions: np.ndarray,
    counted: np.ndarray,
    effort: int,
) -> np.ndarray:
    """Lower bounds (evidence, function) on each function's mean over the ``counted`` target cells.

    ``effort`` is how many entries one bound may visit, summed over its branches.
    """
    entries, levels = len(plan.rows), plan.levels.max()
    state = _State(
        lower.copy(),
        upper.copy(),
        np.empty(len(plan.kinds), np.int64),
        np.empty(entries),
        np.empty(entries),
        np.empty(entries),
        np.zeros(len(lower)),
        np.zeros(len(lower)),
        np.empty(levels),
        np.empty(levels),
        np.empty(levels),
    )
    least = np.empty((len(starts), len(functions)))
    for case in range(len(starts)):
        for step in range(len(plan.kinds)):
            state.starts[step] = starts[case, step]
        for function in range(len(functions)):
            for cell in range(len(counted)):
                state.ratios[cell] = functions[function, cell]
                state.log_weights[cell] = 0.0 if counted[cell] else _LOG_ZERO
            top = functions[function].max() + _TOLERANCE
            least[case, function] = _branch_and_bound(plan, state, lower, upper, top, effort)
    return least
