"""EM for a product of factors, and how its fixed point answers small changes.

Let K be the response of the log cells to the completed counts, and C the covariance of those counts
given what was recorded: the missing information. A change s in the counts then moves the estimate
by (K^-1 - C)^-1 s (Louis 1982). The matrix is symmetric, so one solver gives both the change in
every cell from one source of noise, and the influence of every source on one quantity.

References
----------
Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm. JRSS B 44.
Walker, H. F. and Ni, P. (2011). Anderson acceleration for fixed-point iterations. SIAM Journal on
Numerical Analysis 49.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import linalg

from ...core.errors import ConvergenceError
from ...core.progress import report
from .learning import learn
from .rows import Factor
from .tuning import (
    EM_TOLERANCE,
    LONGEST_STEP,
    MOST_DENSE_CELLS,
    MOST_EM_STEPS,
    MOST_REMEMBERED_STEPS,
    MOST_SOLVER_STEPS,
    NUMBERS_AT_ONCE,
    ROUGH_TOLERANCE,
    SOLVER_TOLERANCE,
)

_REMEDY = (
    "The recorded answers say almost nothing about some variable or association. Leave out a "
    "variable that is hardly ever recorded, merge rare levels, or state a larger prior."
)


class Completed(Protocol):
    """The patterns, each divided among its completions. Directions lie on a last axis."""

    def counts(self, mass: np.ndarray) -> np.ndarray:
        """The expected counts (cell, ...) from each pattern's mass (pattern, ...)."""

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each pattern's expected sum of the values of its cells: the transpose of ``counts``."""

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The change in the expected counts when the log cells change."""


Kernel = Callable[[np.ndarray], Completed]
"""The E step at some log cells."""


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """Factors, whose cells lie end to end, and their states for these patterns' masses."""

    factors: Sequence[Factor]
    states: Sequence[np.ndarray]
    kernel: Kernel
    mass: np.ndarray

    @cached_property
    def log_cells(self) -> np.ndarray:
        cells = (one.log_cells(state) for one, state in zip(self.factors, self.states, strict=True))
        return np.concatenate([np.empty(0), *cells])

    @cached_property
    def completed(self) -> Completed:
        return self.kernel(self.log_cells)

    @cached_property
    def counts(self) -> np.ndarray:
        return self.completed.counts(self.mass)

    def split(self, cells: np.ndarray) -> list[np.ndarray]:
        return _split(cells, [factor.size for factor in self.factors])

    def _each(self) -> Iterator[tuple[Factor, np.ndarray, np.ndarray]]:
        return zip(self.factors, self.states, self.split(self.counts), strict=True)

    def iterates(self) -> Iterator[tuple[Self, float]]:
        """Accelerated EM. Yields each point, and its next step in standard errors."""
        point, sizes = self, list(map(len, self.states))
        memory = min(max(4 * NUMBERS_AT_ONCE // sum(sizes), 2), MOST_REMEMBERED_STEPS)
        history = _Anderson(memory)
        while True:
            report("EM")
            stepped = np.concatenate([one.step(state, n) for one, state, n in point._each()])
            scale = np.sqrt(np.concatenate([one.precision(s, n) for one, s, n in point._each()]))
            change = stepped - np.concatenate(point.states)
            yield point, float(np.abs(change * scale).max())
            point = replace(point, states=_split(history.next(stepped, change, scale), sizes))

    def solved(self, tolerance: float = EM_TOLERANCE) -> Self:
        if not self.factors:
            return self
        tolerance = max(tolerance, 1e-13 * np.sqrt(self.mass.sum()))  # rounding, in standard errors
        for count, (point, step) in enumerate(self.iterates()):
            if step <= tolerance:
                return point
            if count == MOST_EM_STEPS:
                break
        raise ConvergenceError(f"EM still moves after {MOST_EM_STEPS:,} steps. {_REMEDY}")

    def learnt(self, recorded: np.ndarray) -> Self:
        """Roughly solved, with each factor's prior chosen by its evidence; see ``learn``."""
        point: Any = self
        # Completed cases follow the old regression, so an interaction grows over two turns.
        for _ in range(1 if np.allclose(self.counts, recorded) else 2):
            point = point.solved(ROUGH_TOLERANCE)
            own = zip(point._each(), self.split(recorded), strict=True)
            found = [learn(rows, state, counts, known) for (rows, state, counts), known in own]
            point = replace(point, factors=[f for f, _ in found], states=[s for _, s in found])
        return point

    def resampled(self, mass: np.ndarray, rng: np.random.Generator) -> Self:
        """An approximate posterior draw: the estimate from bootstrap masses and a moved prior."""
        factors = [factor.perturbed(state, rng) for factor, state, _ in self._each()]
        return replace(self, factors=factors, mass=mass).solved(ROUGH_TOLERANCE)

    @cached_property
    def linearisation(self) -> "Linearisation":
        return Linearisation(self)


class _Anderson:
    """Extrapolates a fixed-point iteration from its last few steps."""

    def __init__(self, memory: int) -> None:
        self._memory, self._least = memory, np.inf
        self._last: tuple[np.ndarray, np.ndarray] | None = None
        self._moves: list[np.ndarray] = []
        self._changes: list[np.ndarray] = []

    def next(self, stepped: np.ndarray, change: np.ndarray, scale: np.ndarray) -> np.ndarray:
        residual = change * scale
        length = float(np.linalg.norm(residual))
        if length > 2 * self._least:  # the last leap misled: go on by plain steps from here
            self._last, self._moves, self._changes, self._least = None, [], [], np.inf
        self._least = min(self._least, length)
        last, self._last = self._last, (stepped, residual)
        if last is None:
            return stepped
        self._moves = [*self._moves[1 - self._memory :], stepped - last[0]]
        self._changes = [*self._changes[1 - self._memory :], residual - last[1]]
        changes = np.array(self._changes)
        products = changes @ changes.T
        norms = np.sqrt(products.diagonal()) + 1e-150
        products = products / np.outer(norms, norms) + 1e-10 * np.eye(len(norms))
        weights = np.linalg.solve(products, changes @ residual / norms) / norms
        leap = weights @ np.array(self._moves)
        return stepped - leap.clip(-LONGEST_STEP, LONGEST_STEP)


class Linearisation:
    """A point's response to its data and its prior. Arrays have a last axis of directions."""

    def __init__(self, point: FixedPoint) -> None:
        self._point = point
        self._responses = [factor.response(state, n) for factor, state, n in point._each()]
        self.prior_sources = sum(one.prior_sources for one in self._responses)
        self._dense: tuple[Any, np.ndarray] | None = None

    @property
    def touches_one_row(self) -> np.ndarray:
        """For each source of the prior's noise."""
        sources = (np.arange(one.prior_sources) < one.row_sources for one in self._responses)
        return np.concatenate(list(sources))

    def _by_factor(self, name: str, parts: Sequence[np.ndarray], width: int) -> np.ndarray:
        found = (getattr(one, name)(part) for one, part in zip(self._responses, parts, strict=True))
        return np.concatenate([np.empty((0, width)), *found])

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        """K."""
        return self._by_factor("to_counts", self._point.split(change), change.shape[1])

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        parts = _split(noise, [one.prior_sources for one in self._responses])
        return self._by_factor("to_prior", parts, noise.shape[1])

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        return self._by_factor("prior_influence", self._point.split(gradient), gradient.shape[1])

    def missing_information(self, directions: np.ndarray) -> np.ndarray:
        """C."""
        if self._dense is not None:
            return self._dense[1] @ directions
        return self._point.completed.covariance(self._point.mass, directions)

    def expect_directions(self, directions: int) -> None:
        """Factorise the matrix, if that costs less than iterating for so many directions."""
        cells = len(self._point.log_cells)
        if self._dense is None and 0 < cells <= min(MOST_DENSE_CELLS, 8 * directions):
            missing = self.missing_information(np.eye(cells))
            self._dense = linalg.lu_factor(np.eye(cells) - self.to_counts(missing)), missing

    def solve(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a change s in the counts: the change d in the log cells, and s + C d."""
        if self._dense is not None:
            moved = linalg.lu_solve(self._dense[0], self.to_counts(change))
            return moved, change + self._dense[1] @ moved
        # Conjugate gradients, preconditioned by K. Each vector v is kept beside K^-1 v.
        moved, total, residual = np.zeros_like(change), np.zeros_like(change), change.copy()
        direction, dual = self.to_counts(residual), change.copy()
        size = first = np.einsum("ck,ck->k", residual, direction)
        for _ in range(MOST_SOLVER_STEPS):
            report("finding the spread")
            active = size > SOLVER_TOLERANCE**2 * first
            if not (active := active & (first > 1e-30)).any():
                return moved, total
            product = dual - self.missing_information(direction)
            curvature = np.einsum("ck,ck->k", direction, product)
            if (curvature[active] <= 0).any():
                break
            length = np.divide(size, curvature, out=np.zeros_like(size), where=active)
            moved += length * direction
            total += length * dual
            residual -= length * product
            preconditioned = self.to_counts(residual)
            size, before = np.einsum("ck,ck->k", residual, preconditioned), size
            carried = np.divide(size, before, out=np.zeros_like(size), where=active)
            direction, dual = preconditioned + carried * direction, residual + carried * dual
        raise ConvergenceError(f"The posterior is flat around EM's estimate. {_REMEDY}")


def _split(array: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [array[end - size : end] for end, size in zip(ends, sizes, strict=True)]
