"""The junction tree as an E step. Its derivatives are finite differences of the tree's passes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...core.progress import report
from ...core.threads import in_threads
from .junction.tree import JunctionTree

_STEP = 1e-6  # small beside curvature, large beside rounding


@dataclass(frozen=True, eq=False)
class TreeKernel:
    """``places`` holds the position of each of the factors' cells among the tables'.

    ``split`` (the tree's pattern, pattern) holds stated shares, and ``odds`` more cells.
    """

    tree: JunctionTree
    places: np.ndarray
    split: Any = None
    odds: Any = ()
    cores: int | None = None
    _last: list[Any] = field(default_factory=lambda: [(None, None)], init=False)

    def at_roots(self, mass: np.ndarray) -> np.ndarray:
        known, cases = self._last[0]
        if known is not mass:
            cases = self.tree.at_roots(mass if self.split is None else self.split @ mass)
        if mass.ndim == 1:  # EM passes the same at every step
            self._last[0] = mass, cases
        return cases

    def __call__(self, log_cells: np.ndarray) -> "TreeCompleted":
        cells = np.append(np.empty(len(self.places)), self.odds)
        cells[self.places] = np.exp(log_cells)
        return TreeCompleted(self, cells)


class TreeCompleted:
    def __init__(self, kernel: TreeKernel, cells: np.ndarray) -> None:
        self._kernel, self._cells = kernel, cells
        self._tree, self._places = kernel.tree, kernel.places

    def expect(self, mass: np.ndarray) -> tuple[float, np.ndarray]:
        cases = self._kernel.at_roots(mass)
        value, counts = self._tree.expect(self._cells, cases, self._kernel.cores)
        return value, counts[self._places]

    def _passes(self, cells: Any, cases: Any) -> np.ndarray:
        """The expected counts (cell, k), from cells (k, cell) and cases (k, root)."""

        def some(pairs: np.ndarray) -> list[np.ndarray]:
            report("finding the spread")
            return [self._tree.expect(cells[at], cases[at], 1)[1][self._places] for at in pairs]

        parts = np.array_split(np.arange(len(cells)), 1 + len(cells) // 16)
        return np.concatenate(in_threads(some, parts, self._kernel.cores)).T

    def counts(self, masses: np.ndarray) -> np.ndarray:
        """The expected counts (cell, k) from several sets of the patterns' masses."""
        cases = np.ascontiguousarray(self._kernel.at_roots(masses).T)
        return self._passes([self._cells] * len(cases), cases)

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
        counts = self._passes(np.vstack([self._cells, cells]), [cases] * (len(steps) + 1))
        return (counts[:, 1:] - counts[:, :1]) / steps
