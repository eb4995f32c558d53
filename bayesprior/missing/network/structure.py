"""The graph of a network, and where each of its tables lies in one flat vector."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.errors import DataError, unknown_choice
from ..data.cases import CODE
from ..data.labels import Label
from ..data.limits import MOST_CELLS, MOST_EM_ENTRIES

Parents = Mapping[str, tuple[str, ...]]


def parents_from(graph: Any, nodes: Iterable[str] = ()) -> dict[str, tuple[str, ...]]:
    """Each node's parents, from (parent, child) edges or a networkx DiGraph; refuse a cycle."""
    parents: dict[str, dict[str, None]] = {node: {} for node in nodes}
    if _is_pyagrum(graph):
        name = {node: graph.variable(node).name() for node in sorted(graph.nodes())}
        parents |= {node: {} for node in name.values()}
        graph = [(name[parent], name[child]) for parent, child in sorted(graph.arcs())]
    elif hasattr(graph, "is_directed"):
        if not graph.is_directed():
            raise DataError("The structure is an undirected graph; pass a networkx DiGraph.")
        parents |= {str(node): {} for node in graph}
        graph = graph.edges()
    if isinstance(graph, dict | pd.DataFrame) or not isinstance(graph, Iterable):
        raise TypeError(
            "The structure must be a list of (parent, child) edges, a networkx DiGraph, a "
            "Network of this package, pyAgrum or pgmpy, or "
            f"the path of a BIF file, not a {type(graph).__name__}."
        )
    for edge in graph:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise DataError(f"An edge must be a (parent, child) pair; found {edge!r}.")
        parent, child = map(str, edge)
        parents.setdefault(parent, {})
        parents.setdefault(child, {})[parent] = None
    if not parents:
        raise DataError("The structure has no nodes.")
    found = {node: tuple(above) for node, above in parents.items()}
    parents_first(found)
    return found


def levels_from(graph: Any) -> dict[str, list[Any]]:
    """The levels that a pyAgrum or pgmpy network declares."""
    if _is_pyagrum(graph):
        variables = map(graph.variable, graph.nodes())
        return {variable.name(): list(variable.labels()) for variable in variables}
    states = {
        str(cpd.variable): cpd.state_names[cpd.variable] for cpd in getattr(graph, "cpds", ())
    }
    # pgmpy numbers the states that were given no names.
    return {node: names for node, names in states.items() if names != list(range(len(names)))}


def _is_pyagrum(graph: Any) -> bool:
    return hasattr(graph, "arcs") and hasattr(graph, "variable")


def parents_first(parents: Parents) -> list[str]:
    """A topological order, or an error that spells out a cycle."""
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise DataError(f"The edges form a cycle: {cycle}. Remove or reverse one.") from None


@dataclass(frozen=True, eq=False)
class Structure:
    """Nodes with their levels and parents.

    A node's table has an axis for each parent and, last, one for the node. All tables lie end to
    end in a vector of *cells*; a *row* is the run of cells for one configuration of the parents.
    """

    levels: Mapping[str, tuple[Label, ...]]
    parents: Parents

    def __post_init__(self) -> None:
        sizes = [prod(self.table_shape(node)) for node in range(len(self.nodes))]
        if max(sizes) > MOST_CELLS or sum(sizes) > MOST_EM_ENTRIES:
            name = self.nodes[sizes.index(max(sizes))]
            raise DataError(
                f"The table of {name!r}, with {len(self.parents[name])} parents, has "
                f"{max(sizes):,} cells, and all tables together have {sum(sizes):,}. The limits "
                f"are {MOST_CELLS:,} and {MOST_EM_ENTRIES:,}: "
                "remove edges, or merge levels."
            )

    @cached_property
    def nodes(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @property
    def edges(self) -> list[tuple[str, str]]:
        return [(parent, node) for node in self.nodes for parent in self.parents[node]]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.nodes)}

    def position(self, name: str) -> int:
        if str(name) not in self._positions:
            raise DataError(unknown_choice("node", name, self.nodes))
        return self._positions[str(name)]

    @cached_property
    def families(self) -> tuple[tuple[int, ...], ...]:
        """For each node, the positions of its parents and then its own."""
        return tuple(tuple(map(self.position, (*self.parents[name], name))) for name in self.nodes)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The nodes' positions, parents before children."""
        return tuple(map(self.position, parents_first(self.parents)))

    def ancestral(self, nodes: Iterable[int]) -> set[int]:
        """These nodes and all their ancestors."""
        found = set(nodes)
        for node in reversed(self.order):
            if node in found:
                found.update(self.families[node])
        return found

    def table_shape(self, node: int) -> tuple[int, ...]:
        return tuple(self.shape[member] for member in self.families[node])

    @cached_property
    def offsets(self) -> np.ndarray:
        """Where each table starts among the cells, and where the last one ends."""
        return np.cumsum([0, *(prod(self.table_shape(node)) for node in range(len(self.nodes)))])

    @property
    def size(self) -> int:
        return int(self.offsets[-1])

    def table(self, cells: np.ndarray, node: int) -> np.ndarray:
        """A view of one node's table; leading axes of ``cells``, such as draws, are kept."""
        part = cells[..., self.offsets[node] : self.offsets[node + 1]]
        return part.reshape(*cells.shape[:-1], *self.table_shape(node))

    @cached_property
    def row_sizes(self) -> np.ndarray:
        sizes = np.array(self.shape)
        return sizes.repeat(np.diff(self.offsets) // sizes)

    @cached_property
    def row_offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.row_sizes)])

    def row_totals(self, cells: np.ndarray) -> np.ndarray:
        """For each cell, the total of its row."""
        totals = np.add.reduceat(cells, self.row_offsets[:-1], axis=-1)
        return np.repeat(totals, self.row_sizes, axis=-1)

    def normalised(self, cells: np.ndarray) -> np.ndarray:
        return cells / self.row_totals(cells)

    @cached_property
    def rows_by_size(self) -> dict[int, np.ndarray]:
        """For each number of levels, the positions (row, level) of the cells in such rows."""
        starts = self.row_offsets[:-1]
        return {
            size: starts[self.row_sizes == size, None] + np.arange(size)
            for size in sorted(set(self.shape))
        }

    def describe(self) -> str:
        return f"{len(self.nodes):,} nodes, {len(self.edges):,} edges and {self.size:,} cells"

    def overview(self) -> pd.DataFrame:
        """A line for each node, to show."""
        parents = [textwrap.shorten(", ".join(self.parents[name]), 60) for name in self.nodes]
        index = pd.Index(self.nodes, name="node")
        return pd.DataFrame({"parents": parents, "levels": self.shape}, index)

    def node_means(self, cells: np.ndarray) -> np.ndarray:
        return np.add.reduceat(cells, self.offsets[:-1]) / np.diff(self.offsets)

    def describe_row(self, node: int, row: int) -> str:
        """A row as people write it, such as ``P(lung | smoke=yes)``."""
        name = self.nodes[node]
        places = np.unravel_index(row, self.table_shape(node)[:-1])
        given = ", ".join(
            f"{parent}={self.levels[parent][place]}"
            for parent, place in zip(self.parents[name], places, strict=True)
        )
        return f"P({name} | {given})" if given else f"P({name})"

    def cell_index(self) -> pd.MultiIndex:
        """Labels for all the cells: the node, its parents' levels as text, and its own level."""
        labels = []
        for name in self.nodes:
            rows = [""]
            for parent in self.parents[name]:
                clauses = [f"{parent}={level}" for level in self.levels[parent]]
                rows = [f"{row}, {clause}" if row else clause for row in rows for clause in clauses]
            labels += [(name, row, level) for row in rows for level in self.levels[name]]
        nodes, rows, levels = map(list, zip(*labels, strict=True))
        if {bool, int} <= set(map(type, levels)):  # an index takes True and 1 for one label
            levels = [str(level) if isinstance(level, bool) else level for level in levels]
        # Labels numbered as they come leave the codes sorted, so that .loc does not warn.
        codes, axes = zip(
            *(pd.Index(part).factorize() for part in (nodes, rows, levels)), strict=True
        )
        return pd.MultiIndex(axes, codes, names=["node", "given", "level"])

    @classmethod
    def from_lists(
        cls, levels: Mapping[str, Sequence[Label]], parents: Mapping[str, Sequence[str]]
    ) -> Self:
        return cls(
            {name: tuple(labels) for name, labels in levels.items()},
            {name: tuple(parents[name]) for name in levels},
        )


def simulated_codes(
    structure: Structure, cells: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Independent complete cases, as codes (node, case)."""
    codes = np.zeros((len(structure.nodes), size), dtype=CODE)
    for node in structure.order:
        limits = structure.table(cells, node).cumsum(axis=-1)
        rows = tuple(codes[parent] for parent in structure.families[node][:-1])
        points = rng.random(size) * limits[..., -1][rows]
        for level in range(structure.shape[node] - 1):
            codes[node] += points >= limits[..., level][rows]
    return codes
