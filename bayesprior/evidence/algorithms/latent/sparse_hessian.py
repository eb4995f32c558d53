"""A sparse Hessian from a few differences of the gradient.

Coordinates that share no row of the Hessian get one colour, and are moved together.

References
----------
Curtis, Powell and Reid (1974). On the estimation of sparse Jacobian matrices. IMA Journal of
Applied Mathematics 13, 117-119.
Powell and Toint (1979). On the estimation of sparse Hessian matrices. SIAM Journal on Numerical
Analysis 16, 1060-1074.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ... import policy
from ..arrays import WithGradient
from .sparse_cholesky import CholeskyPattern

_CLASSES = 64  # one bit of an integer for each
_ROWS_AT_ONCE = 256


def find_pattern(
    with_gradient: WithGradient, point: np.ndarray, steps: np.ndarray, rng: np.random.Generator
) -> sparse.csr_array:
    """Which entries of the gradient change with which coordinates, by group testing.

    Each round moves the coordinates in 64 random classes. An entry can depend on a coordinate only
    if it responded to that coordinate's class in every round.
    """
    size = len(point)

    def responses(classes: np.ndarray, count: int) -> np.ndarray:
        moved = point + steps * (classes == np.arange(-1, count)[:, None])
        gradients = with_gradient(moved)[1]
        change = np.abs(gradients[1:] - gradients[0])
        return ~(change <= policy.NO_CHANGE * (np.abs(gradients[0]) + change.max(axis=0))).T

    if size <= 4 * _CLASSES:
        found = responses(np.arange(size), size)
        return sparse.csr_array(found | found.T | np.eye(size, dtype=bool))

    def one_round() -> tuple[np.ndarray, np.ndarray]:
        """Each coordinate's class as a bit, and the bits that each entry responded to."""
        classes, bits = rng.permutation(size) % _CLASSES, 1 << np.arange(_CLASSES, dtype=np.uint64)
        return bits[classes], responses(classes, _CLASSES) @ bits

    own, heard = one_round()
    pairs = []
    for start in range(0, size, _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        i, j = np.nonzero(((heard[some, None] & own) > 0) & ((own[some, None] & heard) > 0))
        pairs.append(np.array([i + start, j], np.int32))
    i, j = np.hstack(pairs)
    for _ in range(size // _CLASSES):
        own, heard = one_round()
        kept = ((heard[i] & own[j]) > 0) & ((heard[j] & own[i]) > 0)
        i, j = i[kept], j[kept]
        if kept.all():
            break
    found = sparse.csr_array((np.ones(len(i), bool), (i, j)), shape=(size, size))
    return found + sparse.eye_array(size, dtype=bool, format="csr")


@dataclass(frozen=True, eq=False)
class SparseHessian:
    """How to read minus the Hessian, as values for ``cholesky``, from differences by colour."""

    cholesky: CholeskyPattern
    colours: np.ndarray
    moved: np.ndarray
    read: np.ndarray
    present: np.ndarray
    """For each value: the coordinate that moves, the one that responds, and whether it can."""

    @classmethod
    def of(cls, pattern: sparse.csr_array) -> "SparseHessian":
        dense = _dense_columns(pattern)
        cholesky = CholeskyPattern.of(pattern, dense)
        i, j = cholesky.entries
        # A dense column has a colour to itself, and gives its row by symmetry.
        moved, read = np.where(dense[i], i, j), np.where(dense[i], j, i)
        return cls(cholesky, _coloured(pattern, dense), moved, read, pattern[i, j])

    @property
    def count(self) -> int:
        return int(self.colours.max()) + 1

    def offsets(self, steps: np.ndarray) -> np.ndarray:
        return steps * (self.colours == np.arange(self.count)[:, None])

    def precisions(self, changes: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """From the changes (point, colour, coordinate) that ``offsets`` made in the gradient."""
        return changes[:, self.colours[self.moved], self.read] * (self.present / -steps[self.moved])


def _dense_columns(pattern: sparse.csr_array) -> np.ndarray:
    """The fullest columns, as many as make the fewest colours in all."""
    degrees = np.diff(pattern.indptr)

    def colours(limit: int) -> int:
        return (degrees > limit).sum() + (pattern @ (degrees <= limit).astype(int))[
            degrees <= limit
        ].max(initial=0)

    return degrees > min([0, *np.unique(degrees)], key=colours)


def _coloured(pattern: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """Greedily, so that no two columns of one colour meet in a row that is not dense."""
    rest = pattern[~dense][:, ~dense].astype(np.int32)
    near = rest @ rest
    own = [-1] * rest.shape[0]
    for j, others in enumerate(np.split(near.indices, near.indptr[1:-1])[: len(own)]):
        taken = {own[other] for other in others.tolist()}
        own[j] = next(colour for colour in range(len(own)) if colour not in taken)
    colours = np.empty(len(dense), int)
    colours[dense], colours[~dense] = np.arange(dense.sum()), dense.sum() + np.array(own, int)
    return colours
