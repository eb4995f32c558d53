"""The Gaussian approximation at the EM estimate, carried to the simplex."""

import numpy as np

from ..dirichlet import TINY
from .completion import chunks
from .em import em_steps, informative_totals
from .layout import Layout

MAX_MATRIX_ENTRIES = 30_000_000


def too_large_for_curvature(layout: Layout) -> str | None:
    """Why the information matrix cannot be formed, if it cannot."""
    entries = layout.strata * layout.width**2
    if entries <= MAX_MATRIX_ENTRIES or layout.is_blank.all():
        return None
    return f"needs a matrix of {entries:,} entries here, and the limit is {MAX_MATRIX_ENTRIES:,}"


class Curvature:
    """The observed information about the logarithms of the expected counts.

    Attributes
    ----------
    estimate : ndarray (cell,)
        The EM estimate within each stratum.
    shares : ndarray (link,)
        How it divides each informative pattern.
    padding : ndarray (cell,)
        What is added to the diagonal. A Dirichlet's precision is its total plus 1, and curvature
        alone misses the 1. That matters for a pattern with no complete case in any of its cells,
        whose variance would otherwise grow without limit as the prior shrinks.
    """

    def __init__(self, layout: Layout, estimate: np.ndarray) -> None:
        from scipy.sparse import csr_array

        patterns = layout.informative
        self._layout = layout
        self.estimate = estimate
        self.shares = patterns.conditional(self.estimate)
        self.padding = np.zeros(layout.cells)
        support = patterns.totals(layout.known)[patterns.pattern]
        np.maximum.at(self.padding, patterns.cell, self.shares / (1 + support) ** 2)
        self._diagonal = layout.known + self.padding
        self._root = None  # of the covariance, for each stratum
        if len(patterns):
            values = np.sqrt(patterns.counts)[patterns.pattern] * self.shares
            links = csr_array(
                (values, patterns.cell, patterns.starts), (len(patterns), layout.cells)
            )
            product = (links.T @ links).tocoo()
            matrix = np.zeros((layout.cells, layout.width))
            matrix[product.row, product.col % layout.width] = product.data
            cells = np.arange(layout.cells)
            matrix[cells, cells % layout.width] += self._diagonal + 1e-14 * product.diagonal()
            blocks = matrix.reshape(layout.strata, layout.width, layout.width)
            self._root = np.linalg.inv(np.linalg.cholesky(blocks)).mT

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """The covariance times (cell, k)."""
        if self._root is None:
            return vectors / self._diagonal[:, None]
        blocks = vectors.reshape(*self._root.shape[:2], -1)
        return (self._root @ (self._root.mT @ blocks)).reshape(vectors.shape)

    def draws(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draws (size, cell) within strata, from Gamma margins joined by a Gaussian copula.

        The margins have the delta method's moments. Exponentiating the Gaussian instead would
        give a near-empty cell an enormous mean.
        """
        from scipy.special import gammaincinv, gammaln, ndtr, softmax

        layout = self._layout
        normal, shape = rng.standard_normal((layout.cells, size)), self._diagonal
        if self._root is not None:
            shape = 1 / (self._root**2).sum(axis=-1).ravel()
            correlated = self._root @ normal.reshape(layout.strata, layout.width, size)
            normal = correlated.reshape(normal.shape) * np.sqrt(shape)[:, None]
        uniform = ndtr(normal.T).clip(TINY, 1 - 1e-16)
        logs = (np.log(uniform) + gammaln(shape + 1)) / shape  # exact for tiny quantiles
        large = logs > -30
        logs[large] = np.log(gammaincinv(np.broadcast_to(shape, logs.shape)[large], uniform[large]))
        expected = self.estimate * informative_totals(layout).repeat(layout.width)
        logs += np.log(expected / shape)
        if self._root is not None:
            self._straighten(logs, expected, normal / np.sqrt(shape)[:, None])
        return softmax(layout.rows(logs), axis=-1).reshape(size, layout.cells)

    def _straighten(self, logs: np.ndarray, expected: np.ndarray, changes: np.ndarray) -> None:
        """Pull each pattern's total back to where the Gaussian relative ``changes`` put it.

        Skewed cells no longer cancel within a total, which would blur a margin that many
        incomplete cases have pinned down. Where nothing is skewed, nothing moves.
        """
        patterns = self._layout.informative
        imputed = patterns.by_cell((patterns.counts / patterns.totals(expected))[patterns.pattern])
        own = (self._layout.known / expected)[:, None]
        for chunk in chunks(len(logs), len(patterns.cell) + len(expected)):
            change = patterns.by_pattern(self.shares[:, None] * changes[patterns.cell, chunk])
            # Wilson and Hilferty's cube turns a Gaussian change into a Gamma one.
            growth = (
                np.maximum(1 + change / 3 - (change**2).mean(axis=1, keepdims=True) / 9, 0.01) ** 3
            )
            cells = np.exp(logs[chunk].T, order="C") + TINY
            cells = em_steps(patterns, own * cells, patterns.counts[:, None] * growth, cells)
            logs[chunk, imputed > 0] = np.log(cells[imputed > 0]).T
