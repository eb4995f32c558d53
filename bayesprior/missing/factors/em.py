"""EM for a product of factors, with any E step, under Anderson's acceleration.

References
----------
Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
JRSS B 39.
Walker, H. F. and Ni, P. (2011). Anderson acceleration for fixed-point iterations. SIAM Journal on
Numerical Analysis 49.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...core.errors import ConvergenceError
from ...core.progress import report
from ..data.limits import MOST_STEPS, NUMBERS_AT_ONCE
from .linearisation import REMEDY, Completed, Linearisation, split
from .rows import DirichletRows
from .tuning import (
    EM_TOLERANCE,
    INTERACTION_ORDERS,
    LONGEST_STEP,
    MOST_REMEMBERED_STEPS,
    ROUGH_TOLERANCE,
)

Kernel = Callable[[np.ndarray], Completed]
"""The E step at some log cells."""


@dataclass(frozen=True, eq=False)
class FixedPoint:
    """Factors, whose cells lie end to end, and their states for these patterns' masses.

    With no ``kernel``, the cases are already completed, and ``mass`` holds the cells' counts.
    """

    factors: Sequence[DirichletRows]
    states: Sequence[np.ndarray]
    kernel: Kernel | None
    mass: np.ndarray

    @classmethod
    def start(
        cls, factors: Sequence[DirichletRows], counts: np.ndarray, kernel: Any, mass: np.ndarray
    ) -> Self:
        """A first point, from a guess at the completed counts."""
        parts = zip(factors, split(counts, [one.size for one in factors]), strict=True)
        return cls(factors, [factor.start(own) for factor, own in parts], kernel, mass)

    @cached_property
    def log_cells(self) -> np.ndarray:
        cells = (one.log_cells(state) for one, state in zip(self.factors, self.states, strict=True))
        return np.concatenate([np.empty(0), *cells])

    @cached_property
    def completed(self) -> Completed:
        assert self.kernel is not None
        return self.kernel(self.log_cells)

    @cached_property
    def expectation(self) -> tuple[float, np.ndarray]:
        """The log likelihood, and the completed counts."""
        return (np.nan, self.mass) if self.kernel is None else self.completed.expect(self.mass)

    @cached_property
    def objective(self) -> float:
        """What EM maximises under Dirichlet priors; NaN under a learnt one."""
        parts = zip(self.factors, self._by_factor(self.log_cells), strict=True)
        return self.expectation[0] + sum(factor.log_prior(own) for factor, own in parts)

    def _by_factor(self, cells: np.ndarray) -> list[np.ndarray]:
        return split(cells, [factor.size for factor in self.factors])

    def _each(self) -> Iterator[tuple[DirichletRows, np.ndarray, np.ndarray]]:
        return zip(self.factors, self.states, self._by_factor(self.expectation[1]), strict=True)

    def iterates(self) -> Iterator[tuple[Self, float, float]]:
        """Yields each point, with the lengths of EM's next step and of the leap beyond it.

        The lengths are in standard errors. A leap is taken back if it lowers the objective or,
        where there is none, if it doubles the step.
        """
        point = replace(self, factors=list(map(copy, self.factors)))  # they keep what they invert
        sizes = list(map(len, self.states))
        memory = min(max(8 * NUMBERS_AT_ONCE // sum(sizes), 2), MOST_REMEMBERED_STEPS)
        history = _Anderson(memory, sum(sizes))
        while True:
            report("EM")
            stepped, scale, residual = point._step
            leap = history.leap(stepped, residual)
            yield point, float(np.abs(residual).max()), float(np.abs(leap * scale).max())
            # Extrapolation also seeks the saddles that EM is leaving, and then points backwards.
            leap *= (leap * scale + residual) @ residual > 0
            before, point = point, replace(point, states=split(stepped + leap, sizes))
            if leap.any() and point._is_worse_than(before):
                history.shorten()
                point = replace(point, states=split(stepped, sizes))

    @cached_property
    def _step(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The flat state after an M step, its standard errors' inverses, and the step in them."""
        stepped = np.concatenate([one.step(state, n) for one, state, n in self._each()])
        scale = np.sqrt(np.concatenate([one.precision(state, n) for one, state, n in self._each()]))
        return stepped, scale, (stepped - np.concatenate(self.states)) * scale

    def _is_worse_than(self, other: Self) -> bool:
        if np.isnan(self.objective):
            return bool(np.linalg.norm(self._step[2]) > 2 * np.linalg.norm(other._step[2]))
        return self.objective < other.objective - 1e-14 * abs(other.objective)

    def solved(self, tolerance: float = EM_TOLERANCE) -> Self:
        if not self.factors:
            return self
        rounding = 1e-14 * np.sqrt(self.mass.sum())
        for count, (point, step, leap) in enumerate(self.iterates()):
            # Where nearly all the information is missing, only a leap shows how far is left.
            if step <= rounding or (count and max(step, leap / 10) <= max(tolerance, rounding)):
                return point
            if count == MOST_STEPS:
                break
        if step <= tolerance:
            return point
        raise ConvergenceError(f"EM still moves after {MOST_STEPS:,} steps. {REMEDY}")

    def run(self, steps: int, tolerance: float) -> tuple[Self, list[float], bool]:
        """Until no share moves by the tolerance: the last point, the objectives, and if it did."""
        objectives, before = [], None
        for point, _, _ in self.iterates():
            is_learnt, cells = np.isnan(point.objective), np.exp(point.log_cells)
            objectives.append(point.expectation[0] if is_learnt else point.objective)
            converged = before is not None and bool(np.abs(cells - before).max() <= tolerance)
            if converged or len(objectives) > steps:
                break
            before = cells
        return point, objectives, converged

    def learnt(self, recorded: np.ndarray) -> Self:
        """Near the estimate, with each factor's prior chosen by its evidence; see ``learning``."""
        point = self
        for order in INTERACTION_ORDERS if any(one.regressions for one in self.factors) else ():
            point = point.solved(ROUGH_TOLERANCE)
            own = zip(point._each(), self._by_factor(recorded), strict=True)
            found = [rows.relearnt(state, n, known, order) for (rows, state, n), known in own]
            if all(new is old for (new, _), old in zip(found, point.factors, strict=True)):
                break
            point = replace(point, factors=[f for f, _ in found], states=[s for _, s in found])
        return point

    def refitted(self, counts: np.ndarray) -> Self:
        """The same factors, fitted to other completed counts."""
        return replace(self, kernel=None, mass=counts).solved()

    def resampled(self, mass: np.ndarray, rng: np.random.Generator) -> Self:
        """An approximate posterior draw: the estimate from bootstrap masses and a moved prior."""
        factors = [factor.perturbed(state, rng) for factor, state, _ in self._each()]
        return replace(self, factors=factors, mass=mass).solved(ROUGH_TOLERANCE)

    @cached_property
    def linearisation(self) -> Linearisation:
        responses = [factor.response(state, n) for factor, state, n in self._each()]
        return Linearisation(responses, None if self.kernel is None else self.completed, self.mass)


class _Anderson:
    """Extrapolates a fixed-point iteration from its last few steps."""

    def __init__(self, memory: int, size: int) -> None:
        self._moves, self._changes = np.empty((2, memory, size))
        self._count, self._least, self._share = 0, np.inf, 1.0
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def shorten(self) -> None:
        """The last leap misled, so the next are shorter until they prove themselves."""
        self._share /= 8

    def leap(self, stepped: np.ndarray, residual: np.ndarray) -> np.ndarray:
        length = float(np.linalg.norm(residual))
        if length > 2 * self._least:  # the remembered steps describe another place
            self._count, self._least, self._last = 0, np.inf, None
        self._least, self._share = min(self._least, length), min(2 * self._share, 1)
        last, self._last = self._last, (stepped, residual)
        if last is None:
            return np.zeros_like(stepped)
        change, slot = residual - last[1], self._count % len(self._moves)
        norm = np.linalg.norm(change) + 1e-150
        self._moves[slot], self._changes[slot] = (stepped - last[0]) / norm, change / norm
        self._count += 1
        moves, changes = self._moves[: self._count], self._changes[: self._count]
        products = changes @ changes.T + 1e-10 * np.eye(len(changes))
        weights = np.linalg.solve(products, changes @ residual)
        return -self._share * (weights @ moves).clip(-LONGEST_STEP, LONGEST_STEP)
