"""How EM's fixed point answers small changes: the one Gaussian approximation.

Let K be the response of the log cells to the completed counts, and C the covariance of those counts
given what was recorded: the missing information. A change s in the counts then moves the estimate
by (K^-1 - C)^-1 s (Louis 1982). The matrix is symmetric, so one solver gives both the change in
every cell from one source of noise, and the influence of every source on one quantity.

References
----------
Louis, T. A. (1982). Finding the observed information matrix when using the EM algorithm. JRSS B 44.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np
from scipy import linalg

from ...core.dirichlet import TINY
from ...core.errors import ConvergenceError
from ...core.progress import report
from ..data.limits import MOST_STEPS
from .rows import RowResponse
from .tuning import FEW_MOVED_COUNTS, LEAST_KEPT_INFORMATION, MOST_DENSE_CELLS, SOLVER_TOLERANCE

REMEDY = (
    "The recorded answers say almost nothing about some variable or association. Leave out a "
    "variable that is hardly ever recorded, merge rare levels, or state a larger prior."
)
_FLAT = f"The posterior is flat around EM's estimate, with no peak. {REMEDY}"


class Completed(Protocol):
    """The patterns, each divided among its completions. Directions lie on a last axis."""

    def expect(self, mass: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood and the expected counts (cell,), from each pattern's mass."""

    def counts(self, masses: np.ndarray) -> np.ndarray:
        """The expected counts from several sets of the patterns' masses."""

    def means(self, values: np.ndarray) -> np.ndarray:
        """Each pattern's expected sum of the values of its cells."""

    def covariance(self, mass: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The change in the expected counts when the log cells change."""


class Linearisation:
    """A point's response to its data and its prior. Arrays have a last axis of directions."""

    def __init__(
        self, responses: Sequence[RowResponse], completed: Completed | None, mass: np.ndarray
    ) -> None:
        self._responses, self._completed, self._mass = responses, completed, mass
        self._sizes = [one.row_sources for one in responses]
        self.prior_sources = sum(one.prior_sources for one in responses)
        self._per_unit = 1 / np.concatenate([[], *(one.units for one in responses)])

    def _by_factor(self, name: str, array: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        parts = zip(self._responses, split(array, sizes), strict=True)
        return np.concatenate([array[:0], *(getattr(one, name)(part) for one, part in parts)])

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        """K."""
        return self._by_factor("to_counts", change, self._sizes)

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        return self._by_factor("to_prior", noise, [one.prior_sources for one in self._responses])

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        return self._by_factor("prior_influence", gradient, self._sizes)

    def missing_information(self, directions: np.ndarray) -> np.ndarray:
        """C."""
        assert self._completed is not None
        return self._completed.covariance(self._mass, directions)

    def to_noise(self, masses: np.ndarray, of_prior: np.ndarray, directions: int) -> np.ndarray:
        """The change in the log cells, with the blanks filled anew, as masses and prior vary."""
        assert self._completed is not None
        moved = self.to_prior(of_prior)
        change = self._completed.counts(masses) + self.missing_information(moved)
        return moved + self.solve(change, directions)[0]

    def influence(self, gradient: np.ndarray, directions: int) -> tuple[np.ndarray, ...]:
        """That of each mass, and of each source of the prior's noise.

        Residuals miss variance where a group's answers all agree. So the curvature's takes over, as
        what they miss grows to what they show.
        """
        if self._completed is None:
            of_masses = moved = self.to_counts(total := gradient)
        else:
            moved, total = self.solve(gradient, directions)
            of_masses = self._completed.means(moved)
        of_prior = self.prior_influence(total)
        seen = self._mass @ of_masses**2 + self._per_unit @ of_prior**2 + TINY  # as if unweighted
        missed = (np.einsum("ck,ck->k", gradient, moved) - seen).clip(0)
        scale = np.sqrt(1 + missed / seen * np.minimum(missed / seen, 1))
        return scale * of_masses, scale * of_prior

    def is_dense_for(self, directions: int) -> bool:
        """Whether factorising the matrix costs less than iterating for so many directions."""
        return 0 < sum(self._sizes) <= min(MOST_DENSE_CELLS, 8 * directions)

    @cached_property
    def roots(self) -> tuple[np.ndarray, np.ndarray]:
        """L, for which L L' is (K^-1 - C)^-1, the log cells' posterior covariance; and C L."""
        scale = np.sqrt(np.concatenate([one.per_count for one in self._responses], axis=None))
        scaled = self.to_counts(np.diag(1 / scale)) / scale[:, None]
        # A row's shares sum to 1, so K is singular, and pivoting finds its rank.
        factor, order, rank, _ = linalg.lapack.dpstrf(scaled, 1e-10, lower=True)
        root = scale[:, None] * np.tril(factor[:, :rank])[np.argsort(order)]
        missing = self.missing_information(root)
        curvature = np.eye(rank) - root.T @ missing
        kept, flat = linalg.eigh(curvature, subset_by_value=(-np.inf, LEAST_KEPT_INFORMATION))
        curvature += flat * (_firmed(kept, np.ones(len(kept)), missing @ flat) - kept) @ flat.T
        lower = np.linalg.cholesky(curvature)
        both = linalg.solve_triangular(lower, np.vstack([root, missing]).T, lower=True).T
        return both[: len(root)], both[len(root) :]

    def solve(self, change: np.ndarray, directions: int) -> tuple[np.ndarray, np.ndarray]:
        """For a change s in the counts: the change d in the log cells, and s + C d.

        ``directions`` is how many the caller will ask for in all.
        """
        if self.is_dense_for(directions):
            root, missing = self.roots
            return root @ (weights := root.T @ change), change + missing @ weights
        # Conjugate gradients, preconditioned by K. Each vector v is kept beside K^-1 v.
        moved, total, residual = np.zeros_like(change), np.zeros_like(change), change.copy()
        direction, dual = self.to_counts(residual), change.copy()
        size = first = np.einsum("ck,ck->k", residual, direction)
        for _ in range(MOST_STEPS):
            report("finding the spread")
            active = size > SOLVER_TOLERANCE**2 * first
            if not (active := active & (first > 1e-30)).any():
                return moved, total
            missing = self.missing_information(direction)
            complete, lost = (np.einsum("ck,ck->k", direction, one) for one in (dual, missing))
            curvature = np.where(active, complete - lost, np.inf)
            firmed = _firmed(curvature, complete, missing)
            # A direction that is only near the flat one is firmed too little, so find that exactly.
            if (firmed > curvature).any() and self.is_dense_for(MOST_DENSE_CELLS):
                return self.solve(change, MOST_DENSE_CELLS)
            length = size / firmed
            moved += length * direction
            total += length * dual
            residual -= size / curvature * (dual - missing)
            preconditioned = self.to_counts(residual)
            size, before = np.einsum("ck,ck->k", residual, preconditioned), size
            carried = np.divide(size, before, out=np.zeros_like(size), where=active)
            direction, dual = preconditioned + carried * direction, residual + carried * dual
        raise ConvergenceError(_FLAT)


def _firmed(curvature: np.ndarray, complete: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The curvature in some directions, given that with no blanks and the counts that each moves.

    A case with a rare answer feeds the cells that decide its own completion. That can leave no
    curvature, though it moves no more than itself. Where many cases move, the flatness is real.
    """
    if (curvature >= LEAST_KEPT_INFORMATION * complete).all():
        return curvature
    moved = np.abs(counts).sum(axis=0) ** 2 / np.maximum(complete - curvature, TINY)
    of_few = complete * (FEW_MOVED_COUNTS / np.maximum(moved, FEW_MOVED_COUNTS)) ** 2
    if (curvature < -of_few).any():
        raise ConvergenceError(_FLAT)
    return np.maximum(curvature, LEAST_KEPT_INFORMATION * of_few)


def split(array: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    return [array[end - size : end] for end, size in zip(accumulate(sizes), sizes, strict=True)]
