"""Guaranteed bounds on any query, by propagating the intervals of the tables.

The tables of every completion of the data lie within their intervals, so a bound over all tables
within the intervals holds for every completion. It is an outer bound, because it forgets that one
case cannot push every row to its limit at once.

References
----------
Ramoni, M. and Sebastiani, P. (2001). Robust learning with missing data. Machine Learning 45,
147-170.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod

import numpy as np

from ....core.errors import DataError
from ....core.threads import in_threads
from ...ask.bounds import Interval
from ...ask.query import Query
from ...data.cases import MISSING, distinct_rows, strides
from ..counts import Counts
from ..junction.elimination import TreeTooLargeError
from ..query import evidence_of, intervened, shares_of
from ..structure import Structure
from .branch_and_bound import least_ratios
from .enumeration import completed_tables
from .margins import margin_bounds
from .plan import induction_plan
from .tuning import CALL_EFFORT, MOST_ENTRIES, MOST_HELD, MOST_OUTCOMES, QUERY_EFFORT

Requisite = tuple[frozenset[int], frozenset[int]]
"""The nodes whose tables bear on a query, and those among them that are not observed."""


def query_bounds(counts: Counts, query: Query) -> Interval:
    """Bounds (group, outcome): from every completion if they are few, and else by propagation."""
    structure = counts.structure
    if query.merged:
        return _merged_bounds(counts, query)
    targets = [structure.position(name) for name in query.target]
    outcomes = prod(structure.shape[node] for node in targets)
    if outcomes > MOST_OUTCOMES or prod(query.shape) > MOST_ENTRIES:
        raise DataError(
            f"Outer bounds are limited to {MOST_OUTCOMES:,} target cells and {MOST_ENTRIES:,} "
            f"entries; this query has {outcomes:,} and {prod(query.shape):,}. "
            "Ask about fewer variables."
        )
    evidence = evidence_of(structure, query)
    ((nodes, _),) = _by_requisite_tables(structure, targets, evidence[:1])
    most = MOST_HELD // max(structure.size, len(evidence) * outcomes)
    if (tables := completed_tables(counts, nodes, most)) is not None:
        with suppress(TreeTooLargeError):
            answers = shares_of(structure, tables, query)
            return answers.min(axis=0), answers.max(axis=0)
    ends = intervened(structure, np.array([counts.cells.lower, counts.cells.upper]), query)
    lower, upper = propagated_bounds(
        counts, targets, evidence, query.among or range(outcomes), ends
    )
    if not query.intervened and (margin := margin_bounds(counts, query)) is not None:
        lower, upper = np.maximum(lower, margin[0]), np.minimum(upper, margin[1])
    return np.minimum(lower, upper), upper


def _merged_bounds(counts: Counts, query: Query) -> Interval:
    """Merged groups have a mixture of their parts' shares, and merged levels the sum of theirs."""
    structure, (name, *_) = counts.structure, query.target
    held = {one: at for one, at in query.fixed.items() if one not in query.merged}
    by = tuple(one for one in query.given if one not in held)
    among = query.among
    if among is not None and name in query.merged:
        among = tuple(at for at, new in enumerate(query.merged[name]) if new in among)
    parts = replace(query, levels=structure.levels, merged={}, fixed=held, by=by, among=among)
    lower, upper = query_bounds(counts, parts)

    def codes(nodes: Sequence[str], rows: np.ndarray) -> Callable[[str], np.ndarray]:
        return lambda one: rows[:, nodes.index(one)]

    group = query.groups_of(codes(structure.nodes, evidence_of(structure, parts)))
    targets = np.indices([len(structure.levels[one]) for one in query.target])
    targets = targets.reshape(len(targets), -1).T[slice(None) if among is None else list(among)]
    adding = query.outcomes_of(codes(query.target, targets))[:, None] == np.arange(query.shape[1])
    least, most = np.ones(query.shape), np.zeros(query.shape)
    np.minimum.at(least, group[group >= 0], (lower @ adding)[group >= 0])
    np.maximum.at(most, group[group >= 0], (upper @ adding)[group >= 0])
    return least, np.minimum(most, 1)


def propagated_bounds(
    counts: Counts,
    targets: Sequence[int],
    evidence: np.ndarray,
    outcomes: Sequence[int],
    ends: np.ndarray | None = None,
    effort: int | None = None,
) -> Interval:
    """Lower and upper bounds (evidence, outcome) on the outcomes' shares.

    Parameters
    ----------
    evidence : ndarray (case, node)
        Codes, with the targets blank.
    outcomes : sequence of int
        The target's cells among which the shares are taken.
    ends : ndarray (2, cell), optional
        The cells' lower and upper bounds, if not those of ``counts``.
    effort : int, optional
        How many entries branch and bound may visit for one bound.
    """
    structure = counts.structure
    indicators = np.equal.outer(outcomes, range(prod(structure.shape[node] for node in targets)))
    among = indicators.any(axis=0)
    # An upper bound is minus the lower bound of the negative, or 1 minus the only other share's.
    objectives = np.concatenate([indicators, -1.0 * indicators])[
        : 2 if len(outcomes) == 2 else None
    ]
    if effort is None:
        effort = min(QUERY_EFFORT, CALL_EFFORT // (len(evidence) * len(objectives)))
    lower, upper = np.array([counts.cells.lower, counts.cells.upper]) if ends is None else ends
    least = np.empty((len(evidence), len(objectives)))

    def bound(item: tuple[Requisite, np.ndarray]) -> None:
        (tables, unknown), cases = item
        plan, nodes = induction_plan(structure, targets, tables, unknown)
        observed_nodes = sorted(
            {member for node in tables for member in structure.families[node]} - unknown
        )
        codes = evidence[cases]
        first, inverse = distinct_rows(
            codes[:, observed_nodes], [structure.shape[node] for node in observed_nodes]
        )
        starts = _slice_starts(structure, nodes, np.maximum(codes[first], 0))
        least[cases] = least_ratios(plan, lower, upper, starts, objectives, among, effort)[inverse]

    in_threads(bound, _by_requisite_tables(structure, targets, evidence).items(), None)
    low = least[:, : len(outcomes)]
    high = 1 - low[:, ::-1] if len(outcomes) == 2 else 0.0 - least[:, len(outcomes) :]
    return np.minimum(low, high), high  # rounding can cross bounds that meet


def _by_requisite_tables(
    structure: Structure, targets: Sequence[int], evidence: np.ndarray
) -> dict[Requisite, np.ndarray]:
    """Group the cases by the tables that their evidence leaves d-connected to the targets."""
    tables_of = defaultdict(list)
    for node, family in enumerate(structure.families):
        for member in family:
            tables_of[member].append(node)
    observed = evidence > MISSING
    first, inverse = distinct_rows(observed, [2] * observed.shape[1])
    by_mask = np.split(np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse))[:-1])
    found = defaultdict(list)
    for mask, cases in zip(observed[first], by_mask, strict=True):
        observed_nodes = set(np.flatnonzero(mask).tolist())
        needed = structure.ancestral({*observed_nodes, *targets})
        tables: set[int] = set()
        unknown, pending = set(targets), list(targets)
        while pending:
            for node in needed.intersection(tables_of[pending.pop()]) - tables:
                tables.add(node)
                pending += set(structure.families[node]) - observed_nodes - unknown
                unknown.update(pending)
        found[frozenset(tables), frozenset(unknown)].append(cases)
    return {requisite: np.concatenate(cases) for requisite, cases in found.items()}


def _slice_starts(structure: Structure, nodes: Sequence[int], codes: np.ndarray) -> np.ndarray:
    """The first cell (case, step) of the slice that the evidence picks from each step's table."""
    starts = [
        structure.offsets[node]
        + codes[:, structure.families[node]] @ strides(structure.table_shape(node))
        for node in nodes
    ]
    return np.array(np.transpose(starts), order="C")
