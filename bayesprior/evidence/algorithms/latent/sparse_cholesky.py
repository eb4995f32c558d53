"""Cholesky factors of many symmetric matrices that share one sparse pattern.

References
----------
Davis (2006). Direct Methods for Sparse Linear Systems, chapter 4. SIAM.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ....core.jit import compiled


@dataclass(frozen=True, eq=False)
class CholeskyPattern:
    """Where the factor L has entries, by column, once the coordinates are put in ``order``.

    A matrix or its factor is a vector of values at those entries, and a batch has one in each row.
    """

    order: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    by_row: sparse.csr_array
    """For each row of L, its columns and their positions in a vector of values, plus one."""

    @classmethod
    def of(cls, pattern: sparse.csr_array, last: np.ndarray) -> "CholeskyPattern":
        """Order by minimum degree, with the coordinates flagged in ``last`` at the end."""
        first = np.flatnonzero(~last)
        order = np.append(first[_minimum_degree(pattern[first][:, first])], np.flatnonzero(last))
        lower = sparse.tril(pattern[order][:, order], format="csc")
        columns = np.split(lower.indices, lower.indptr[1:-1])
        # Eliminating a column adds its rows to those of the first row below its diagonal.
        inherited: list[list[np.ndarray]] = [[] for _ in columns]
        for j, own in enumerate(columns):
            columns[j] = np.unique(np.concatenate([own, [j], *inherited[j]]))
            if len(columns[j]) > 1:
                inherited[columns[j][1]].append(columns[j][1:])
        starts, rows = np.cumsum([0, *map(len, columns)]), np.concatenate(columns)
        by_row = sparse.csc_array((np.arange(1, len(rows) + 1), rows, starts)).tocsr()
        return cls(order, starts, rows, by_row)

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each value, in the matrix's own order."""
        return self.order[self.rows], self.order.repeat(np.diff(self.starts))

    def factorise(self, matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors, and which matrices were positive definite.

        Any other has its diagonal raised until it is. One that is not finite gives NaN.
        """
        row = (np.asarray(x, np.int64) for x in (self.by_row.indptr, self.by_row.indices))
        values = np.ascontiguousarray(matrices)
        return _factorise(values, self.starts, self.rows, *row, self.by_row.data - 1)

    def log_determinants(self, factors: np.ndarray) -> np.ndarray:
        """Of the factors, which is half that of the matrices."""
        return np.log(factors[:, self.starts[:-1]]).sum(axis=1)

    def whiten(self, factors: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """Solve L x = gradient, for an array (factor, vector, coordinate)."""
        ordered = np.ascontiguousarray(gradients[..., self.order])
        return _solve(factors, self.starts, self.rows, ordered, False)

    def colour(self, factors: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Solve L' x = noise, which gives white noise the inverse matrix as its covariance."""
        solved = _solve(factors, self.starts, self.rows, np.array(noise, order="C"), True)
        return solved[..., np.argsort(self.order)]


def _minimum_degree(pattern: sparse.csr_array) -> np.ndarray:
    """SuperLU's ordering, read from its factorisation of a matrix that needs no pivoting."""
    if not pattern.shape[0]:
        return np.empty(0, int)
    dominant = sparse.diags_array(pattern.sum(axis=1) + 2.0) - pattern.astype(float)
    options = {"SymmetricMode": True}
    return np.argsort(splu(dominant.tocsc(), "MMD_AT_PLUS_A", 0, options=options).perm_c)


@compiled
def _factorise(
    matrices: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
    row_starts: np.ndarray,
    row_columns: np.ndarray,
    row_positions: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Left-looking: each column is reduced by the earlier ones that have an entry in its row."""
    size = len(starts) - 1
    factors, definite = np.empty_like(matrices), np.ones(len(matrices), np.bool_)
    column = np.zeros(size)
    for b in range(len(matrices)):
        matrix, factor, damping, j = matrices[b], factors[b], 0.0, 0
        while j < size:
            for p in range(starts[j], starts[j + 1]):
                column[rows[p]] = matrix[p]
            if damping:
                column[j] = abs(column[j]) * (1 + damping) + 1e-300
            for r in range(row_starts[j], row_starts[j + 1] - 1):
                multiplier = factor[row_positions[r]]
                for p in range(row_positions[r], starts[row_columns[r] + 1]):
                    column[rows[p]] -= multiplier * factor[p]
            if not column[j] > 0 and damping < 1e9:
                definite[b], damping, j = False, max(1e-6, 10 * damping), 0
                continue
            pivot = np.sqrt(column[j])
            for p in range(starts[j], starts[j + 1]):
                factor[p] = column[rows[p]] / pivot
            j += 1
    return factors, definite


@compiled
def _solve(
    factors: np.ndarray, starts: np.ndarray, rows: np.ndarray, vectors: np.ndarray, transposed: bool
) -> np.ndarray:
    size = len(starts) - 1
    for b in range(len(factors)):
        factor = factors[b]
        for v in range(vectors.shape[1]):
            x = vectors[b, v]
            if transposed:
                for j in range(size - 1, -1, -1):
                    total = x[j]
                    for p in range(starts[j] + 1, starts[j + 1]):
                        total -= factor[p] * x[rows[p]]
                    x[j] = total / factor[starts[j]]
            else:
                for j in range(size):
                    x[j] /= factor[starts[j]]
                    for p in range(starts[j] + 1, starts[j + 1]):
                        x[rows[p]] -= factor[p] * x[j]
    return vectors
