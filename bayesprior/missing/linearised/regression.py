"""Multinomial regression on categorical predictors, with a Gaussian prior on each term."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from .tuning import NUMBERS_AT_ONCE

Term = tuple[int, ...]
"""The predictors that a term crosses. The intercept crosses none."""


class Predictors(NamedTuple):
    """The codes (row, predictor) of some rows, and each predictor's number of levels.

    The last ``derived`` predictors are functions of the others, and enter no interaction.
    """

    codes: np.ndarray
    shape: tuple[int, ...]
    derived: int = 0

    def size(self, term: Term) -> int:
        return math.prod(self.shape[axis] for axis in term)

    def position(self, term: Term) -> np.ndarray:
        """Each row's place among the term's combinations of levels."""
        position = np.zeros(len(self.codes), dtype=np.intp)
        for axis in term:
            position *= self.shape[axis]
            position += self.codes[:, axis]
        return position


class Regression:
    """Log shares (level, row) that are sums of terms, with one effect for each combination.

    Coefficients have the axes (contrast, column). The contrasts among the levels are orthonormal,
    so that nothing depends on the order of the levels.
    """

    def __init__(self, predictors: Predictors, levels: int, terms: Sequence[Term]) -> None:
        self.sizes = np.array([predictors.size(term) for term in terms])
        starts, rows = np.cumsum(self.sizes) - self.sizes, len(predictors.codes)
        columns = np.empty((rows, len(terms)), dtype=np.int32)
        for at, term in enumerate(terms):
            columns[:, at] = starts[at] + predictors.position(term)
        row_starts = np.arange(0, columns.size + 1, len(terms), dtype=np.int32)
        self.design = sparse.csr_array(
            (np.ones(columns.size), columns.ravel(), row_starts), (rows, self.sizes.sum())
        )
        self._transposed = self.design.T
        self.contrasts = linalg.helmert(levels)
        self.shape = (levels - 1, int(self.sizes.sum()))

    def precisions(self, variances: Sequence[float]) -> np.ndarray:
        """The prior precision of each coefficient, flat."""
        return np.tile(np.repeat(1 / np.array(variances), self.sizes), self.shape[0])

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        """From flat coefficients (coefficient, ...) to (level, row, ...)."""
        effects = self.contrasts.T @ coefficients.reshape(self.shape[0], -1)
        effects = effects.reshape(len(effects), self.shape[1], *coefficients.shape[1:])
        return np.array([self.design @ one for one in effects])

    def score(self, residuals: np.ndarray) -> np.ndarray:
        """The transpose of ``logits``."""
        sums = np.array([self._transposed @ one for one in residuals])
        return (self.contrasts @ sums.reshape(len(sums), -1)).reshape(-1, *residuals.shape[2:])

    def information(self, cases: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Fisher's information about the flat coefficients, with so many cases in each row."""
        (contrasts, columns), (used,) = self.shape, cases.nonzero()
        total = np.zeros((contrasts, columns, contrasts, columns))
        step = max(NUMBERS_AT_ONCE // (4 * columns * contrasts), 1)
        for start in range(0, len(used), step):
            rows = used[start : start + step]
            design, own = self.design[rows].toarray(), shares[:, rows]
            means = self.contrasts @ own
            for first in range(contrasts):
                products = (self.contrasts[first] * self.contrasts[first:]) @ own
                covariances = cases[rows] * (products - means[first] * means[first:])
                weighted = covariances.T[:, :, None] * design[:, None, :]
                block = design.T @ weighted.reshape(len(rows), -1)
                total[first, :, first:] += block.reshape(columns, -1, columns)
        upper = np.triu(total.reshape(contrasts * columns, -1))
        return upper + np.triu(upper, 1).T


def covariance(information: np.ndarray, precisions: np.ndarray) -> np.ndarray:
    """The inverse of the information plus the prior's precision."""
    factor = linalg.cho_factor(information + np.diag(precisions), check_finite=False)
    return linalg.cho_solve(factor, np.eye(len(precisions)), check_finite=False)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Over axis 0."""
    shares = np.exp(logits - logits.max(axis=0))
    shares /= shares.sum(axis=0)
    return shares
