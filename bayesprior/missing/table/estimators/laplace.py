"""The Gaussian approximation at the EM estimate, carried to the simplex."""

import numpy as np

from ....core.errors import DataError
from ....core.threads import interruptibly
from ...dirichlet import TINY
from ...policy import MOST_MATRIX_ENTRIES
from ..completion import chunks
from ..layout import Layout
from .em import em_estimate, em_steps, informative_totals

_NODES = np.linspace(-6, 6, 97)  # normal scores at which quantiles are computed


def too_large_for_curvature(layout: Layout) -> str | None:
    """Why the information matrix cannot be formed, if it cannot."""
    entries = layout.strata * layout.width**2
    if entries <= MOST_MATRIX_ENTRIES or layout.is_blank.all():
        return None
    return f"needs a matrix of {entries:,} entries here, and the limit is {MOST_MATRIX_ENTRIES:,}"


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

    def __init__(self, layout: Layout) -> None:
        from scipy.sparse import csr_array

        if reason := too_large_for_curvature(layout):
            raise DataError(f"The sampling variance {reason}. Use fewer variables.")
        patterns = layout.informative
        self._layout = layout
        self.estimate = em_estimate(layout)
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
            self._root = interruptibly(lambda: np.linalg.inv(np.linalg.cholesky(blocks)).mT)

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
        from scipy.special import softmax

        layout, root = self._layout, self._root
        shape = self._diagonal if root is None else 1 / np.einsum("sij,sij->si", root, root).ravel()
        expected = self.estimate * informative_totals(layout).repeat(layout.width)
        log_gamma, draws = _LogGammaQuantiles(shape), np.empty((size, layout.cells))
        for chunk in chunks(size, len(self.shares) + layout.cells):
            normal = rng.standard_normal((layout.cells, chunk.stop - chunk.start))
            if root is not None:
                changes = (root @ normal.reshape(*root.shape[:2], -1)).reshape(normal.shape)
                normal = changes * np.sqrt(shape)[:, None]
            logs = log_gamma(normal) + np.log(expected / shape)[:, None]
            if root is not None:
                self._match_pattern_totals(logs, expected, changes)
            draws[chunk] = softmax(layout.rows(logs.T), axis=-1).reshape(-1, layout.cells)
        return draws

    def _match_pattern_totals(
        self, logs: np.ndarray, expected: np.ndarray, changes: np.ndarray
    ) -> None:
        """Pull each pattern's total back to where the Gaussian relative ``changes`` put it.

        Skewed cells no longer cancel within a total, which would blur a margin that many
        incomplete cases have pinned down. Where nothing is skewed, nothing moves.
        """
        patterns = self._layout.informative
        own = (self._layout.known / expected)[:, None]
        change = patterns.by_pattern(self.shares[:, None] * changes[patterns.cell])
        # Wilson and Hilferty's cube turns a Gaussian change into a Gamma one.
        growth = np.maximum(1 + change / 3 - (change**2).mean(axis=1, keepdims=True) / 9, 0.01) ** 3
        cells = np.exp(logs) + TINY
        cells = em_steps(patterns, own * cells, patterns.counts[:, None] * growth, cells)
        linked = np.bincount(patterns.cell, minlength=len(logs)) > 0
        logs[linked] = np.log(cells[linked])


class _LogGammaQuantiles:
    """Turns standard normal draws (cell, draw) into logarithms of Gamma ones of these shapes.

    The lower tail has a closed form. What the quantile adds to it is smooth, and so interpolated.
    """

    def __init__(self, shape: np.ndarray) -> None:
        from scipy.special import gammaincinv, ndtr

        self._shape = shape[:, None]
        tail = self._tail(_NODES)
        quantiles = np.maximum(gammaincinv(self._shape, ndtr(_NODES)), TINY)
        self._excess = np.where(tail > -30, np.log(quantiles) - tail, 0)

    def __call__(self, normal: np.ndarray) -> np.ndarray:
        normal = normal.clip(_NODES[0], _NODES[-1] - 1e-9)
        position = (normal - _NODES[0]) / (_NODES[1] - _NODES[0])
        node = position.astype(np.intp)
        left, right = (np.take_along_axis(self._excess, at, axis=1) for at in (node, node + 1))
        return self._tail(normal) + left + (position - node) * (right - left)

    def _tail(self, normal: np.ndarray) -> np.ndarray:
        from scipy.special import gammaln, log_ndtr

        return (log_ndtr(normal) + gammaln(self._shape + 1)) / self._shape
