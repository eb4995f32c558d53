"""The least value of a conditional expectation when each cell of the tables lies in an interval.

Such tables make a credal network (Cozman 2000), whose extremes lie at vertices of the rows.

1. Relax: backward induction lets a row take different values in each context in which it is used,
   which can only lower the result.
2. A conditional expectation is a ratio. Dinkelbach's (1967) iteration finds its minimum from a few
   passes that minimise numerator - trial_ratio * denominator.
3. Branch and bound (Land and Doig 1960) fixes at its vertices the row whose contexts disagree most.

Whenever the search stops, the lowest open branch is a guaranteed bound; where no contexts
disagree, it is the exact minimum.

References
----------
Cozman, F. G. (2000). Credal networks. Artificial Intelligence 120, 199-233.
Dinkelbach, W. (1967). On nonlinear fractional programming. Management Science 13, 492-498.
Land, A. H. and Doig, A. G. (1960). An automatic method of solving discrete programming problems.
Econometrica 28, 497-520.
"""

import heapq
from typing import NamedTuple

import numpy as np

from ....core.jit import compiled
from ...data.limits import LOG_ZERO, NEGLIGIBLE, ROUNDING

# What a step does with its variable: sums it out by its table, weighs by its observed level, or
# lets it take its worst level, to keep a layer small.
SUM, OBSERVED, RELAX = range(3)


class InductionPlan(NamedTuple):
    """Layers of entries: the first over the target's cells, and the last a single number."""

    kinds: np.ndarray
    levels: np.ndarray
    source_strides: np.ndarray  # along the step's variable, in the layer before
    layers: np.ndarray  # step i fills the entries from layers[i] to layers[i + 1]
    sources: np.ndarray  # for each entry, the first of those it is made from
    rows: np.ndarray  # and the first cell of its row, counted from the step's start


class _InductionState(NamedTuple):
    lower: np.ndarray
    upper: np.ndarray
    starts: np.ndarray  # each step's first cell, which depends on the evidence
    ratios: np.ndarray  # an entry is a fraction, held as its value and its log denominator
    log_weights: np.ndarray
    shares: np.ndarray  # the part of the last denominator that passes through each entry
    gradient: np.ndarray  # of the objective, by cell
    attained: np.ndarray  # what a row adds to the objective, kept at its first cell
    scaled: np.ndarray  # these three serve one row at a time
    costs: np.ndarray
    choice: np.ndarray


@compiled
def _cheapest_row(
    kind: int,
    levels: int,
    row: int,
    lower: np.ndarray,
    upper: np.ndarray,
    costs: np.ndarray,
    choice: np.ndarray,
) -> None:
    """Set ``choice`` to the row of least cost within its intervals: fill cheap levels first."""
    if kind == OBSERVED:
        choice[0] = upper[row] if costs[0] < 0 else lower[row]
        return
    unassigned = 1.0
    for level in range(levels):
        choice[level] = 0.0 if kind == RELAX else lower[row + level]
        unassigned -= choice[level]
    last = -1
    while unassigned > 0:
        cheapest = -1
        for level in range(levels):
            later = last < 0 or (costs[level], level) > (costs[last], last)
            if later and (cheapest < 0 or costs[level] < costs[cheapest]):
                cheapest = level
        if cheapest < 0:
            return
        added = (
            unassigned
            if kind == RELAX
            else min(unassigned, upper[row + cheapest] - choice[cheapest])
        )
        choice[cheapest] += added
        unassigned -= added
        last = cheapest


@compiled
def _backward_induction(
    plan: InductionPlan, state: _InductionState, trial_ratio: float, reverse: bool
) -> None:
    """Minimise numerator - trial_ratio * denominator, a layer at a time.

    With ``reverse``, retrace that pass to accumulate ``shares``, ``gradient`` and ``attained``.
    """
    lower, upper, starts, ratios, log_weights, shares, gradient, attained, scaled, costs, choice = (
        state
    )
    steps = len(plan.kinds)
    for turn in range(steps):
        step = steps - 1 - turn if reverse else turn
        kind, levels, stride = plan.kinds[step], plan.levels[step], plan.source_strides[step]
        for entry in range(plan.layers[step], plan.layers[step + 1]):
            source, row = plan.sources[entry], starts[step] + plan.rows[entry]
            largest = LOG_ZERO
            for level in range(levels):
                largest = max(largest, log_weights[source + level * stride])
            for level in range(levels):
                gap = log_weights[source + level * stride] - largest
                scaled[level] = np.exp(gap) if gap < 0 else 1.0
                costs[level] = scaled[level] * (ratios[source + level * stride] - trial_ratio)
            _cheapest_row(kind, levels, row, lower, upper, costs, choice)
            numerator = denominator = 0.0
            for level in range(levels):
                denominator += choice[level] * scaled[level]
                numerator += choice[level] * scaled[level] * ratios[source + level * stride]
            if not reverse:
                ratios[entry] = numerator / denominator if denominator > 0 else 0.0
                log_weights[entry] = max(largest + np.log(denominator), LOG_ZERO)
            elif denominator > 0:
                share = shares[entry] / denominator
                for level in range(levels):
                    shares[source + level * stride] += share * choice[level] * scaled[level]
                    if kind != RELAX:
                        gradient[row + level] += share * costs[level]
                        attained[row] += share * costs[level] * choice[level]


@compiled
def _relaxed_minimum(
    plan: InductionPlan, state: _InductionState, guess: float, upper_limit: float
) -> tuple[float, int, int]:
    """The relaxed minimum by Dinkelbach's iteration, and the step and row to branch on.

    That row gains most from differing between its contexts; both are -1 if no row gains.
    """
    least, trial_ratio = np.inf, guess
    while True:
        _backward_induction(plan, state, trial_ratio, False)
        if state.log_weights[-1] == LOG_ZERO and least == np.inf and trial_ratio < upper_limit:
            trial_ratio = upper_limit
        elif state.log_weights[-1] > LOG_ZERO and (
            least == np.inf or state.ratios[-1] < trial_ratio
        ):
            least = state.ratios[-1]
            trial_ratio = least - NEGLIGIBLE
        else:
            break

    state.shares.fill(0.0)
    state.shares[-1] = 1.0
    _backward_induction(plan, state, trial_ratio, True)
    lower, upper, starts, _, _, _, gradient, attained, _, costs, choice = state
    # Contexts that disagree by less may owe that to where the iteration stopped.
    largest_gap, worst_step, worst_row = 10 * NEGLIGIBLE, -1, -1
    for step in range(len(plan.kinds)):
        kind, levels = plan.kinds[step], plan.levels[step]
        if kind == RELAX:
            continue
        for entry in range(plan.layers[step], plan.layers[step + 1]):
            row = starts[step] + plan.rows[entry]
            for level in range(levels):
                costs[level], gradient[row + level] = gradient[row + level], 0.0
            _cheapest_row(kind, levels, row, lower, upper, costs, choice)
            gap, attained[row] = -attained[row], 0.0
            for level in range(levels):
                gap += choice[level] * costs[level]
            if gap > largest_gap:
                largest_gap, worst_step, worst_row = gap, step, row
    return least, worst_step, worst_row


@compiled
def _branches_of(
    kind: int, levels: int, row: int, state: _InductionState
) -> list[tuple[int, float]]:
    """The branches of a row, each fixing one cell. Every vertex of the row is in some branch."""
    if kind == OBSERVED:
        return [(row, state.lower[row]), (row, state.upper[row])]
    lowest, highest = state.lower[row : row + levels].sum(), state.upper[row : row + levels].sum()
    fixings = []
    for cell in range(row, row + levels):
        low, high = state.lower[cell], state.upper[cell]
        most, least = min(high, low + (1 - lowest)), max(low, high + (1 - highest))
        if most - least > ROUNDING:
            fixings.append((cell, most))
    return fixings


@compiled
def _branch_and_bound(
    plan: InductionPlan,
    state: _InductionState,
    lower: np.ndarray,
    upper: np.ndarray,
    upper_limit: float,
    effort: int,
) -> float:
    least, step, row = _relaxed_minimum(plan, state, upper_limit, upper_limit)
    branches = [(-1, -1, 0.0)]  # each one's parent, and the cell that it fixes, with its value
    open_branches = [(least, 0, step, row)]
    while True:
        least, branch, step, row = heapq.heappop(open_branches)
        if step < 0 or len(branches) * len(plan.rows) > effort:
            return least
        above = branch
        while above:
            above, cell, value = branches[above]
            state.lower[cell] = state.upper[cell] = value
        fixings = _branches_of(plan.kinds[step], plan.levels[step], row, state)
        if len(fixings) == 0:
            heapq.heappush(open_branches, (least, 0, -1, -1))
        for cell, value in fixings:
            state.lower[cell] = state.upper[cell] = value
            found, step, row = _relaxed_minimum(plan, state, least, upper_limit)
            state.lower[cell], state.upper[cell] = lower[cell], upper[cell]
            heapq.heappush(open_branches, (found, len(branches), step, row))
            branches.append((branch, cell, value))
        while branch:
            branch, cell, _ = branches[branch]
            state.lower[cell], state.upper[cell] = lower[cell], upper[cell]


@compiled
def least_ratios(
    plan: InductionPlan,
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
    state = _InductionState(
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
                state.log_weights[cell] = 0.0 if counted[cell] else LOG_ZERO
            upper_limit = functions[function].max() + NEGLIGIBLE
            least[case, function] = _branch_and_bound(
                plan, state, lower, upper, upper_limit, effort
            )
    return least
