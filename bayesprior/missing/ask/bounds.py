"""What the missing answers leave open: the extremes of a posterior mean over all completions.

References
----------
Ramoni, M. and Sebastiani, P. (2001). Robust learning with missing data. Machine Learning 45.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...core.dirichlet import TINY
from ..data.cases import MISSING, Cases, all_codes
from ..data.impossible import is_ruled_out, rules_within
from ..data.limits import MOST_CELLS, MOST_COUNTS, NEGLIGIBLE, SINGLE_ROUNDING, require_room
from ..data.weights import case_weight, scaled_weights
from .query import Query

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Tally:
    """The counts that decide the bounds, each with axes (group, outcome).

    Attributes
    ----------
    yes, no
        The prior plus the cases certain to be in the group with this outcome, or with another.
    up, down
        The remaining cases that can be completed to the group with this outcome, or with another.
    loose
        Cases with this outcome recorded that may or may not belong to the group.
    unplaced
        Cases that may belong to the group and lack both the target and the last given variable.
    whole
        Whether every case counts 1, as it does without survey weights.
    """

    yes: np.ndarray
    no: np.ndarray
    up: np.ndarray
    down: np.ndarray
    loose: np.ndarray
    unplaced: np.ndarray
    whole: bool

    def share_bounds(self) -> Interval:
        known = self.yes + self.no
        return self.yes / (known + self.down), (self.yes + self.up) / (known + self.up)

    def mean_bounds(
        self, scores: np.ndarray, limits: tuple[float, float], sums: "Tally | None"
    ) -> Interval:
        """Each group's. Blanks go to a limit, and loose cases join, the most extreme first."""
        totals = (
            (self.yes * scores, self.loose * scores) if sums is None else (sums.yes, sums.loose)
        )
        blank, found = (self.up - self.loose)[:, :1], []
        for sign, limit in zip((-1, 1), limits, strict=True):
            order = np.argsort(-sign * scores)
            cases, total = (
                np.hstack([sure.sum(axis=1, keepdims=True) + more, loose[:, order]]).cumsum(axis=1)
                for sure, loose, more in (
                    (self.yes, self.loose, blank),
                    (*totals, beyond(blank, limit)),
                )
            )
            means = np.where(cases > NEGLIGIBLE, total / cases.clip(NEGLIGIBLE), np.nan)
            found.append(sign * np.fmax.reduce(sign * means, axis=1))
        return found[0], found[1]

    def largest_lead(self, ahead: int, behind: int) -> np.ndarray:
        """In each group, the most by which one level of a single target can lead another."""
        most = self.yes[:, ahead] + self.up[:, ahead]
        margin, total = most - self.yes[:, behind], most + self.no[:, ahead]
        # Cases with a third answer dilute the margin, which helps when it is negative.
        third = np.delete(self.loose, [ahead, behind], axis=1).sum(axis=1)
        return np.maximum(margin / total, margin / (total + third))

    def largest_contrast(
        self,
        high: np.ndarray,
        low: np.ndarray,
        outcome: int,
        scale: Callable[[np.ndarray, np.ndarray], np.ndarray],
    ) -> np.ndarray:
        """The most by which ``scale(yes, no)`` in groups ``high`` can exceed it in ``low``.

        A case that lacks both its group and its answer can raise one or lower the other, not both.
        The gap is concave in the number given to ``high``, so a ternary search finds the best.
        """
        yes, no, up, down, unplaced = (
            counts[:, outcome] for counts in (self.yes, self.no, self.up, self.down, self.unplaced)
        )
        shared = unplaced[high]
        own_up = np.maximum(up[high] - shared, 0)

        def gap(given: np.ndarray) -> np.ndarray:
            raised = scale(yes[high] + (own_up + given), no[high])
            return raised - scale(yes[low], no[low] + np.maximum(down[low] - given, 0))

        start, stop = np.zeros_like(shared), shared
        for _ in range(100 if shared.any() else 0):
            left, right = start + (stop - start) / 3, stop - (stop - start) / 3
            rising = gap(left) < gap(right)
            start, stop = np.where(rising, left, start), np.where(rising, stop, right)
        best = (np.floor(start), np.ceil(start)) if self.whole else (start, stop)
        return np.maximum(*(gap(np.minimum(given, shared)) for given in best))


def beyond(mass: np.ndarray, limit: float) -> np.ndarray:
    """What some mass adds at a limit, which may be infinite."""
    return mass * np.where(mass > SINGLE_ROUNDING, limit, 0)


def tally(cases: Cases, query: Query, prior: np.ndarray, mass: np.ndarray | None = None) -> Tally:
    """Count the cases for a query.

    ``prior`` holds pseudo-counts with axes (group, outcome). ``mass`` is what each pattern counts
    for, in the prior's units: by default the number of its cases.
    """
    slots = _slots(cases, query, cases.counts if mass is None else mass)
    groups, givens = query.shape[0], 1 + len(query.by)
    sure = _fold(slots, range(givens), possible=False)
    maybe = _fold(slots, range(givens), possible=True)

    def outcomes(counts: np.ndarray, possible: bool) -> np.ndarray:
        counts = _fold(counts, range(givens, counts.ndim), possible).reshape(groups, -1)
        return counts if query.among is None else counts[:, list(query.among)]

    def others(counts: np.ndarray, possible: bool) -> np.ndarray:
        """Cases whose outcome must be, or with ``possible`` can be, another one that counts."""
        rows = counts.reshape(groups, -1)
        if query.among is None:
            return rows.sum(axis=1, keepdims=True) - outcomes(counts, not possible)
        return _rest(outcomes(counts, False)) + possible * rows[:, -1:]

    yes, no = outcomes(sure, False), others(sure, False)
    lacking = slots.copy()
    lacking[(slice(None),) * (givens - 1) + (slice(-1),)] = 0
    unplaced = _fold(lacking, range(givens), possible=True).reshape(groups, -1)[:, -1:]
    return Tally(
        yes=prior + yes,
        no=_rest(prior) + np.maximum(no, 0),
        up=np.maximum(outcomes(maybe, True) - yes, 0),
        down=np.maximum(others(maybe, True) - no, 0),
        loose=outcomes(maybe, False) - yes,
        unplaced=np.broadcast_to(unplaced, yes.shape),
        whole=cases.weights is None,
    )


def pseudo_case(cases: Cases, query: Query, mass: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """One case in each group, spread evenly (group, outcome), given the sums of w and of w^2."""
    shares = query.even_shares()
    if rules := rules_within(cases.impossible, query.variables):  # an impossible answer gets none
        codes = dict(zip(query.variables, all_codes(cases.sizes(query.variables)).T, strict=True))
        place, is_out = query.places_of(codes.__getitem__), is_ruled_out(rules, codes.__getitem__)
        possible = np.bincount(place + 1, ~is_out, math.prod(query.shape) + 1)[1:] + NEGLIGIBLE
        possible = possible.reshape(query.shape)
        shares = shares.sum() * possible / possible.sum(axis=1, keepdims=True)
    return case_units(cases, query, mass, squares)[:, None] * shares


def case_units(cases: Cases, query: Query, mass: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """The weight of one case in each group."""
    group = query.groups_of(cases.column) + 1
    return case_weight(
        *(np.bincount(group, one, query.shape[0] + 1)[1:] for one in (mass, squares))
    )


def standardised_bounds(cases: Cases, query: Query, mass: np.ndarray) -> Interval:
    """Outer bounds (group, outcome) on standardised shares, from the counts alone.

    A stratum in which one of the compared groups has no case can have any share.
    """
    plain = query.unadjusted
    sizes = [len(query.levels[name]) + 1 for name in (*plain.by, *plain.target)]
    if math.prod(plain.shape) > MOST_CELLS or 2 * math.prod(sizes) > MOST_COUNTS:
        return np.zeros(query.shape), np.ones(query.shape)
    found = tally(cases, plain, np.zeros(plain.shape), mass)
    known = found.yes + found.no + TINY
    lower, below = found.yes / (known + found.down), found.no / (known + found.up)
    # A stratum's least share of its group: its certain cases, among all that could be in the group.
    strata = replace(plain, by=plain.by[:-1])
    whole = replace(plain, by=query.by[:-1])
    certain, most = (
        _group_totals(cases, one, mass, possible)
        for one, possible in ((strata, False), (whole, True))
    )
    weights = (certain.reshape(len(most), -1) / (most[:, None] + TINY))[..., None, None]
    lower, below = ((weights * query.by_stratum(one)).sum(axis=1) for one in (lower, below))
    return lower.reshape(query.shape), 1 - below.reshape(query.shape)


def _group_totals(cases: Cases, query: Query, mass: np.ndarray, possible: bool) -> np.ndarray:
    """The mass that is certain to be in each group with an outcome that counts, or that may be."""
    slots = _fold(_slots(cases, query, mass), range(1 + len(query.by)), possible)
    slots = slots.reshape(query.shape[0], -1)
    if query.among is not None:
        slots = slots[:, [*query.among, *[-1] * possible]]
    return slots.sum(axis=1)


def empty_groups(cases: Cases, query: Query) -> tuple[int, ...]:
    """Those that no case can be in."""
    return tuple(np.flatnonzero(_group_totals(cases, query, scaled_weights(cases)[0], True) == 0))


def complete_cases(cases: Cases, query: Query, counts: np.ndarray | None = None) -> np.ndarray:
    """How many cases are known to be in each group and to have one of the outcomes that count."""
    slots = _slots(cases, query, cases.counts if counts is None else counts)
    known = _fold(slots, range(slots.ndim), possible=False)[0]
    counts = known.reshape(query.shape[0], -1)
    return (counts if query.among is None else counts[:, list(query.among)]).sum(axis=1)


def _slots(cases: Cases, query: Query, mass: np.ndarray) -> np.ndarray:
    """Cross-tabulate, with a last slot on each axis for "missing".

    The first axis stands for all the fixed variables: they match, or they may.
    """
    names = (*query.by, *query.target)
    shape = (2, *(len(query.levels[name]) + 1 for name in names))
    size, remedy = math.prod(shape), "Ask about fewer variables at a time."
    require_room(size, MOST_COUNTS, f"Bounds over {len(names)} variables need {{}} counts", remedy)
    key = np.zeros(len(mass), dtype=np.intp)
    for name, level in query.fixed.items():
        codes = query.recoded(name, cases.column)
        key |= codes == MISSING
        mass = mass * ((codes == MISSING) | (codes == level))
    for name, width in zip(names, shape[1:], strict=True):
        key *= width
        key += query.recoded(name, cases.column) % width
    return np.bincount(key, mass, minlength=size).reshape(shape)


def _fold(slots: np.ndarray, axes: range, possible: bool) -> np.ndarray:
    """Drop the "missing" slots of these axes, or with ``possible`` add them to every level."""
    for axis in axes:
        known, missing = np.split(slots, [-1], axis=axis)
        slots = known + missing if possible else known
    return slots


def _rest(counts: np.ndarray) -> np.ndarray:
    return counts.sum(axis=1, keepdims=True) - counts
