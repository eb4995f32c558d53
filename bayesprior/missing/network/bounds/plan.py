"""The order in which backward induction takes in a network's tables, and its layers of entries."""

from collections import Counter
from collections.abc import Sequence
from math import prod

import numpy as np

from ...data.cases import strides
from ..structure import Structure
from .branch_and_bound import OBSERVED, RELAX, SUM, InductionPlan
from .tuning import MOST_HELD, SMALLEST_LAYER


def induction_plan(
    structure: Structure, targets: Sequence[int], tables: frozenset[int], unknown: frozenset[int]
) -> tuple[InductionPlan, list[int]]:
    """The steps that take the tables in, children first, and the node of each step."""
    shape = structure.shape
    largest = max(SMALLEST_LAYER, MOST_HELD // len(tables))
    parents = {node: unknown.intersection(structure.families[node][:-1]) for node in tables}
    children_left = Counter(parent for above in parents.values() for parent in above)
    ready = sorted(node for node in tables if not children_left[node])
    layers = _Layers(structure, targets)

    def size_after(node: int) -> int:
        return prod(shape[member] for member in parents[node].union(layers.scope) - {node})

    while ready:
        free = (node for node in ready if parents[node].issubset(layers.scope))
        node = next(free, None)
        if node is None:
            node = min(ready, key=size_after)
        ready.remove(node)
        while size_after(node) > largest and (
            relaxable := set(layers.scope) - parents[node] - {node}
        ):
            layers.add(RELAX, min(relaxable, key=structure.order.index), frozenset())
        if node not in unknown or node in layers.scope:
            layers.add(SUM if node in unknown else OBSERVED, node, parents[node])
        for parent in sorted(parents[node]):
            children_left[parent] -= 1
            if not children_left[parent]:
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
        in_source = dict(zip(self.scope, strides([shape[v] for v in self.scope]), strict=True))
        in_table = dict(zip(family, strides(self.structure.table_shape(node)), strict=True))
        self.scope = sorted(parents.union(self.scope) - {node})
        positions = np.array([[self.ends[-1] - len(self.positions[-1]), 0]])
        for member in self.scope:
            own = (in_source.get(member, 0), in_table.get(member, 0))
            steps = np.arange(shape[member])[:, None] * own
            positions = (positions[:, None] + steps).reshape(-1, 2)
        self.nodes.append(node)
        self.steps.append((kind, 1 if kind == OBSERVED else shape[node], in_source.get(node, 0)))
        self.ends.append(self.ends[-1] + len(positions))
        self.positions.append(positions)

    def plan(self) -> InductionPlan:
        kinds, levels, steps = np.array(self.steps).T.copy()
        sources, rows = np.concatenate(self.positions).T.copy()
        return InductionPlan(kinds, levels, steps, np.array(self.ends), sources, rows)
