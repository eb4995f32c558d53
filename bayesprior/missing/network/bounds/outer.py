"""Guaranteed bounds on any query, by propagating the intervals of the tables.

The tables of every completion of the data lie within their intervals, so a bound over all tables
within the intervals holds for every completion. It is an outer bound, because it forgets that one
case cannot push every row to its limit at once.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import prod

import numpy as np

from ....core.errors import DataError
from ....core.threads import in_threads
from ...bounds import Interval
from ...data.cases import MISSING, distinct_rows
from ...query import Query
from ..counts import Counts
from ..junction.elimination import TreeTooLargeError
from ..query import evidence_of, shares_of
from ..structure import Structure, strides_of
from .enumeration import completed_tables
from .margins import margin_bounds
from .outer_kernel import RELAX, SUM, WEIGH, Plan, least_ratios

MOST_OUTCOMES = 2_000
MOST_ENTRIES = 100_000
_ENUMERATED_VALUES = 5_000_000
# Entries that branch and bound may visit for one bound, and for all the bounds of one call.
QUERY_EFFORT = 100_000
_CALL_EFFORT = 50_000_000
# Past this many entries in all, a plan gives up variables, and so tightness, to stay in memory.
_PLAN_ENTRIES = 4_000_000
_SMALLEST_LAYER = 4096

Piece = tuple[frozenset[int], frozenset[int]]
"""The nodes whose tables bear on a query, and those among them that are not observed."""


def query_bounds(counts: Counts, query: Query) -> Interval:
    """Bounds (group, outcome): from every completion if they are few, and else by propagation."""
    structure = counts.structure
    targets = [structure.position(name) for name in query.target]
    outcomes = prod(structure.shape[node] for node in targets)
    if outcomes > MOST_OUTCOMES or prod(query.shape) > MOST_ENTRIES:
        raise DataError(
            f"Outer bounds are limited to {MOST_OUTCOMES:,} target cells and {MOST_ENTRIES:,} "
            f"entries; this query has {outcomes:,} and {prod(query.shape):,}. "
            "Ask about fewer variables."
        )
    evidence = evidence_of(structure, query)
    ((nodes, _),) = _pieces(structure, targets, evidence[:1])
    most = _ENUMERATED_VALUES // max(structure.size, len(evidence) * outcomes)
    if (tables := completed_tables(counts, nodes, most)) is not None:
        with suppress(TreeTooLargeError):
            answers = shares_of(structure, tables, query)
            return answers.min(axis=0), answers.max(axis=0)
    lower, upper = propagated_bounds(counts, targets, evidence, query.among or range(outcomes))
    if (margin := margin_bounds(counts, query)) is not None:
        lower, upper = np.maximum(lower, margin[0]), np.minimum(upper, margin[1])
    return np.minimum(lower, upper), upper


def propagated_bounds(
    counts: Counts,
    targets: Sequence[int],
    evidence: np.ndarray,
    outcomes: Sequence[int],
    effort: int | None = None,
) -> Interval:
    """Lower and upper bounds (evidence, outcome) on the outcomes' shares.

    Parameters
    ----------
    evidence : ndarray (case, node)
        Codes, with the targets blank.
    outcomes : sequence of int
        The target's cells among which the shares are taken.
    """
    structure = counts.structure
    indicators = np.equal.outer(outcomes, range(prod(structure.shape[node] for node in targets)))
    among = indicators.any(axis=0)
    # An upper bound is minus the lower bound of the negative, or 1 minus the only other share's.
    both = np.concatenate([indicators, -1.0 * indicators])[: 2 if len(outcomes) == 2 else None]
    if effort is None:
        effort = min(QUERY_EFFORT, _CALL_EFFORT // (len(evidence) * len(both)))
    lower, upper = np.array(counts.cells.lower), np.array(counts.cells.upper)
    least = np.empty((len(evidence), len(both)))

    def bound(item: tuple[Piece, np.ndarray]) -> None:
        (tables, unknown), cases = item
        plan, nodes = _plan(structure, targets, tables, unknown)
        seen = sorted({member for node in tables for member in structure.families[node]} - unknown)
        codes = evidence[cases]
        first, inverse = distinct_rows(codes[:, seen], [structure.shape[node] for node in seen])
        starts = _starts(structure, nodes, np.maximum(codes[first], 0))
        least[cases] = least_ratios(plan, lower, upper, starts, both, among, effort)[inverse]

    in_threads(bound, _pieces(structure, targets, evidence).items(), None)
    low = least[:, : len(outcomes)]
    high = 1 - low[:, ::-1] if len(outcomes) == 2 else 0.0 - least[:, len(outcomes) :]
    return np.minimum(low, high), high  # rounding can cross bounds that meet


def _pieces(
    structure: Structure, targets: Sequence[int], evidence: np.ndarray
) -> dict[Piece, np.ndarray]:
    """Group the cases by the part of the network that the evidence leaves tied to the targets."""
    tables_of = defaultdict(list)
    for node, family in enumerate(structure.families):
        for member in family:
            tables_of[member].append(node)
    observed = evidence > MISSING
    first, inverse = distinct_rows(observed, [2] * observed.shape[1])
    by_mask = np.split(np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse))[:-1])
    found = defaultdict(list)
    for mask, cases in zip(observed[first], by_mask, strict=True):
        seen = set(np.flatnonzero(mask).tolist())
        needed = structure.ancestral({*seen, *targets})
        tables: set[int] = set()
        unknown, pending = set(targets), list(targets)
        while pending:
            for node in needed.intersection(tables_of[pending.pop()]) - tables:
                tables.add(node)
                pending += set(structure.families[node]) - seen - unknown
                unknown.update(pending)
        found[frozenset(tables), frozenset(unknown)].append(cases)
    return {piece: np.concatenate(cases) for piece, cases in found.items()}


def _plan(
    structure: Structure, targets: Sequence[int], tables: frozenset[int], unknown: frozenset[int]
) -> tuple[Plan, list[int]]:
    """The steps that take the tables in, children first, and the node of each step."""
    shape = structure.shape
    largest = max(_SMALLEST_LAYER, _PLAN_ENTRIES // len(tables))
    parents = {node: unknown.intersection(structure.families[node][:-1]) for node in tables}
    waiting = Counter(parent for above in parents.values() for parent in above)
    ready = sorted(node for node in tables if not waiting[node])
    layers = _Layers(structure, targets)

    def size_after(node: int) -> int:
        return prod(shape[member] for member in parents[node].union(layers.scope) - {node})

    while ready:
        free = (node for node in ready if parents[node].issubset(layers.scope))
        node = next(free, None)
        if node is None:
            node = min(ready, key=size_after)
        ready.remove(node)
        while size_after(node) > largest and (spare := set(layers.scope) - parents[node] - {node}):
            layers.add(RELAX, min(spare, key=structure.order.index), frozenset())
        if node not in unknown or node in layers.scope:
            layers.add(SUM if node in unknown else WEIGH, node, parents[node])
        for parent in sorted(parents[node]):
            waiting[parent] -= 1
            if not waiting[parent]:
                ready.insert(0, parent)
    return layers.plan(), layers.nodes


class _Layers:
    """A plan as it grows; ``scope`` lists the variables of its last layer."""

    def __init__(self, structure: Structure, targets: Sequence[int]) -> None:
        self.structure = structure
        self.scope = list(targets)
        self.nodes: list[int] = []
        self.steps: list[tuple[int, int, int]] = []
        self.ends = [prod(structure.shape[node] for node in targets)]
        self.positions = [np.zeros((self.ends[0], 2), np.int64)]

    def add(self, kind: int, node: int, parents: frozenset[int]) -> None:
        shape, family = self.structure.shape, self.structure.families[node]
        in_source = dict(zip(self.scope, strides_of([shape[v] for v in self.scope]), strict=True))
        in_table = dict(zip(family, strides_of(self.structure.table_shape(node)), strict=True))
        self.scope = sorted(parents.union(self.scope) - {node})
        positions = np.array([[self.ends[-1] - len(self.positions[-1]), 0]])
        for member in self.scope:
            strides = (in_source.get(member, 0), in_table.get(member, 0))
            steps = np.arange(shape[member])[:, None] * strides
            positions = (positions[:, None] + steps).reshape(-1, 2)
        self.nodes.append(node)
        self.steps.append((kind, 1 if kind == WEIGH else shape[node], in_source.get(node, 0)))
        self.ends.append(self.ends[-1] + len(positions))
        self.positions.append(positions)

    def plan(self) -> Plan:
        kinds, levels, strides = np.array(self.steps).T.copy()
        sources, rows = np.concatenate(self.positions).T.copy()
        return Plan(kinds, levels, strides, np.array(self.ends), sources, rows)


def _starts(structure: Structure, nodes: Sequence[int], codes: np.ndarray) -> np.ndarray:
    """The first cell (case, step) of the slice that the evidence picks from each step's table."""
    starts = [
        structure.offsets[node]
        + codes[:, structure.families[node]] @ strides_of(structure.table_shape(node))
        for node in nodes
    ]
    return np.array(np.transpose(starts), order="C")
