"""The junction tree as the E step of ``linearised``, with indicator nodes where odds need them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..data.cases import CODE, MISSING, Cases, distinct_rows
from ..departures import Departure
from ..linearised.selection import Strata
from ..query import unused_name
from .completion import NetworkCompleter
from .junction.tree import JunctionTree
from .structure import Structure

_MOST_LEVELS = 30_000  # codes are 16-bit integers, so a stratum is written in two digits
_STEP = 1e-6  # of a finite difference: small beside curvature, large beside rounding


def level_major(structure: Structure) -> np.ndarray:
    """The cells' positions, with each table arranged as (level, row)."""
    cells = np.arange(structure.size)
    tables = (structure.table(cells, node) for node in range(len(structure.nodes)))
    return np.concatenate([np.moveaxis(table, -1, 0) for table in tables], axis=None)


def with_nodes(structure: Structure, nodes: Sequence[tuple[int, Sequence[str | int]]]) -> Structure:
    """The structure and more nodes: their numbers of levels and their parents.

    A parent is a node's name, or a position among the new nodes.
    """
    levels, parents, names = dict(structure.levels), dict(structure.parents), list[str]()
    for size, above in nodes:
        names.append(unused_name(f"indicator {len(names)}", levels))
        levels[names[-1]] = tuple(range(size))
        parents[names[-1]] = tuple(names[one] if isinstance(one, int) else one for one in above)
    return Structure(levels, parents)


class SelectionNetwork:
    """A network with a node for the stratum, and an indicator node for each selected variable.

    Attributes
    ----------
    structure : Structure
    places : ndarray
        Among its cells, the position of each of the factors' cells.
    """

    def __init__(
        self,
        structure: Structure,
        cases: Cases,
        selected: Sequence[Departure],
        strata: Strata | None,
    ) -> None:
        self._cases, self._selected, self._strata = cases, selected, strata
        self.structure, self.places = structure, level_major(structure)
        self._completers: dict[Any, NetworkCompleter] = {}
        if strata is not None:
            high = math.ceil(strata.size / _MOST_LEVELS)
            self._low = math.ceil(strata.size / high)
            indicators: list[Any] = [(2, (*one.axes, 0, 1)) for one in selected]
            self.structure = with_nodes(structure, [(high, ()), (self._low, ()), *indicators])
            cells, places = np.arange(self.structure.size), [self.places]
            for node in range(len(structure.nodes) + 2, len(self.structure.nodes)):
                table = self.structure.table(cells, node).reshape(-1, high * self._low, 2)
                places.append(np.moveaxis(table[:, : strata.size], -1, 0))
            self.places = np.concatenate(places, axis=None)

    def extended(self, codes: np.ndarray) -> np.ndarray:
        """Rows of codes, with those of the added nodes."""
        if self._strata is None:
            return codes
        cases, known = self._cases, self._strata.predictors
        own = codes[:, [cases.axis(name) for name in cases.always_observed]]
        first, place = distinct_rows(np.vstack([known.codes, own]), known.shape)
        stratum = np.zeros(len(first), dtype=np.intp)  # a row of count 0 may be in no stratum
        stratum[place[: len(known.codes)]] = np.arange(len(known.codes))
        digits = np.divmod(stratum[place[len(known.codes) :]], self._low)
        blanks = [codes[:, cases.axis(one.variable)] == MISSING for one in self._selected]
        return np.column_stack([codes, *digits, *blanks]).astype(CODE)

    def cells(self, log_cells: np.ndarray) -> np.ndarray:
        """This network's cells, from the factors'."""
        cells = np.ones(self.structure.size)
        cells[self.places] = np.exp(log_cells)
        return cells

    @cached_property
    def fitting(self) -> "TreeKernel":
        return TreeKernel(self, JunctionTree(self.structure, self.extended(self._cases.codes)))

    def completing(
        self, departures: Sequence[Departure], values: Sequence[np.ndarray]
    ) -> "TreeKernel":
        """The kernel that fills every blank, by these odds and shares."""
        key, codes = tuple((one.kind, one.axes) for one in departures), self._cases.codes
        if key not in self._completers:
            self._completers[key] = NetworkCompleter(
                self.structure, self.extended(codes), departures
            )
        completer = self._completers[key]
        shares, copies = completer.divide(np.ones(len(codes)), values), len(completer.origins)
        split = sparse.csr_array((shares, completer.origins, np.arange(copies + 1)))
        return TreeKernel(self, completer.tree, split, completer.cells(np.empty(0), values))


@dataclass(frozen=True, eq=False)
class TreeKernel:
    """``split`` (the tree's pattern, pattern) holds stated shares, and ``odds`` more cells."""

    network: SelectionNetwork
    tree: JunctionTree
    split: Any = None
    odds: Any = ()

    def at_roots(self, mass: np.ndarray) -> np.ndarray:
        return self.tree.at_roots(mass if self.split is None else self.split @ mass)

    def __call__(self, log_cells: np.ndarray) -> "TreeCompleted":
        return TreeCompleted(self, np.concatenate([self.network.cells(log_cells), self.odds]))


class TreeCompleted:
    """Derivatives in the cells are finite differences of the tree's passes."""

    def __init__(self, kernel: TreeKernel, cells: np.ndarray) -> None:
        self._kernel, self._tree, self._cells = kernel, kernel.tree, cells
        self._places = kernel.network.places

    def log_likelihood(self, mass: np.ndarray) -> float:
        return self._tree.expect(self._cells, self._kernel.at_roots(mass))[0]

    def _counts(self, cells: np.ndarray, cases: np.ndarray) -> np.ndarray:
        return self._tree.expect(cells, cases)[1][self._places]

    def counts(self, mass: np.ndarray) -> np.ndarray:
        cases = self._kernel.at_roots(mass)
        if mass.ndim == 1:
            return self._counts(self._cells, cases)
        return np.transpose([self._counts(self._cells, one) for one in cases.T.copy()])

    def _moved(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cells (direction, cell) a small step along each direction, and the steps' lengths."""
        # A tiny cell may move by a large factor, since it adds little to any pattern's probability.
        sizes = np.abs(directions.T * np.sqrt(self._cells[self._places])).max(axis=1)
        steps = _STEP / np.maximum(sizes, 1e-100)
        cells = np.tile(self._cells, (len(steps), 1))
        cells[:, self._places] *= 1 + (steps[:, None] * directions.T).clip(-0.5, 0.5)
        return cells, steps

    def means(self, values: np.ndarray) -> np.ndarray:
        cells, steps = self._moved(values)
        logs = self._tree.log_probabilities(np.vstack([self._cells, cells]))
        means, split = (logs[1:] - logs[0]).T / steps, self._kernel.split
        return means if split is None else split.T @ means

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        cases, (cells, steps) = self._kernel.at_roots(mass), self._moved(directions)
        centre = self._counts(self._cells, cases)
        return np.transpose([self._counts(one, cases) - centre for one in cells]) / steps


@dataclass(frozen=True, eq=False)
class FixedCounts:
    """A kernel whose cases are already completed."""

    filled: np.ndarray

    def __call__(self, log_cells: np.ndarray) -> Self:
        return self

    def counts(self, mass: np.ndarray) -> np.ndarray:
        return self.filled

    def means(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.zeros_like(directions)
