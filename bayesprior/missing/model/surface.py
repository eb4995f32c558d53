"""A target's posterior as a function of the departure: fitted at a few nodes, and interpolated.

Every node uses the same random numbers, so the function is smooth. A posterior is kept as its mean,
its variance and its standardised quantiles, which all are nearly polynomials in a shift.
"""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from ...core.errors import ConvergenceError
from . import policy

_LEVELS = (np.arange(policy.QUANTILES) + 0.5) / policy.QUANTILES


class Posteriors(NamedTuple):
    """``packed`` is (..., candidate, entry, statistic). ``weights`` are those of the candidates.

    Each property has the mixture as a last candidate, if there are several.
    """

    packed: np.ndarray
    weights: np.ndarray

    @staticmethod
    def pack(draws: np.ndarray) -> np.ndarray:
        """From (draw, entry) to (entry, statistic)."""
        mean, variance = draws.mean(axis=0), draws.var(axis=0)
        standard = (np.quantile(draws, _LEVELS, axis=0) - mean) / np.sqrt(variance + 1e-300)
        return np.vstack([mean, variance, standard]).T

    @staticmethod
    def corrected(packed: np.ndarray, rough: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Take out the error that ``rough`` has against ``known``, in units of the sd."""
        variance, tiny = packed[..., 1], np.finfo(float).tiny
        ratio = np.where(rough[..., 1] > 0, variance / (rough[..., 1] + tiny), 1)
        found = packed + (known - rough)
        found[..., 0] = packed[..., 0] + (known - rough)[..., 0] * np.sqrt(ratio.clip(max=1))
        found[..., 1] = np.where(rough[..., 1] > 0, known[..., 1] * ratio, variance)
        return found

    @property
    def mean(self) -> np.ndarray:
        return self._with_mixture(self.packed[..., 0])

    @property
    def sd(self) -> np.ndarray:
        mean, variance = self.packed[..., 0], self.packed[..., 1].clip(0)
        mixed = self._with_mixture(variance + (mean - self.mean[..., -1:, :]) ** 2)[..., -1:, :]
        return np.sqrt(np.concatenate([variance, mixed], -2) if len(self.weights) > 1 else variance)

    def above(self, threshold: float) -> np.ndarray:
        return self._with_mixture((self._values > threshold).mean(axis=-1))

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """With a leading axis of levels."""
        values = self._values
        own = np.quantile(values, levels, axis=-1, method="hazen")
        if len(self.weights) == 1:
            return own
        pooled = np.concatenate(np.moveaxis(values, -3, 0), axis=-1)
        weights = self.weights.repeat(values.shape[-1])
        mixed = np.quantile(pooled, levels, axis=-1, weights=weights, method="inverted_cdf")
        return np.concatenate([own, mixed[..., None, :]], axis=-2)

    @property
    def _values(self) -> np.ndarray:
        return self.packed[..., :1] + np.sqrt(self.packed[..., 1:2].clip(0)) * self.packed[..., 2:]

    def _with_mixture(self, array: np.ndarray) -> np.ndarray:
        if len(self.weights) == 1:
            return array
        return np.concatenate([array, (self.weights @ array)[..., None, :]], axis=-2)


def interpolant(
    fit_at: Callable[[np.ndarray], np.ndarray], axes: Sequence[np.ndarray]
) -> Callable[[np.ndarray], np.ndarray]:
    """A function of points (point, axis) within the axes' ranges, which stands for ``fit_at``.

    Nodes are added until it predicts fits at points that it has not seen.
    """
    fitted = cache(lambda *point: fit_at(np.array(point)))
    for count in policy.NODES:
        nodes = [_nodes(values, count) for values in axes]
        if np.prod([len(own) for own in nodes], dtype=float) > policy.MOST_NODES:
            break
        table = np.array([fitted(*point) for point in product(*nodes)])

        def predict(
            points: np.ndarray, nodes: list = nodes, table: np.ndarray = table
        ) -> np.ndarray:
            bases = map(_lagrange, nodes, points.T)
            weights = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), bases)
            return np.tensordot(weights, table, axes=1)

        if all(_agree(predict(np.array([p]))[0], fitted(*p)) for p in _checks(axes, nodes)):
            return predict
    raise ConvergenceError(
        f"The grid would need over {policy.MOST_NODES} fits: it has too many axes, or the "
        "posterior changes too sharply along them. Use fewer axes, or a narrower range."
    )


def _nodes(values: np.ndarray, count: int) -> np.ndarray:
    """The axis itself if it is no longer than this, and otherwise Chebyshev points on its range."""
    if len(values) <= count:
        return np.sort(values)
    shares = np.round((1 - np.cos(np.linspace(0, np.pi, count))) / 2, 12)
    return values.min() * (1 - shares) + values.max() * shares


def _checks(axes: Sequence[np.ndarray], nodes: Sequence[np.ndarray]) -> list[tuple[float, ...]]:
    """Points between the nodes, on either side of the middle and in different corners."""
    if all(len(own) == len(values) for values, own in zip(axes, nodes, strict=True)):
        return []
    pairs = []
    for values, own in zip(axes, nodes, strict=True):
        finer = own if len(own) == len(values) else _nodes(np.resize(own, 1000), 2 * len(own) - 1)
        middle = len(finer) // 2
        pairs.append(finer[[0, -1]] if finer is own else finer[[middle - 1, middle + 1]])
    sides = [[0] * len(axes), [1] * len(axes), [at % 2 for at in range(len(axes))]]
    return [tuple(pair[side] for pair, side in zip(pairs, own, strict=True)) for own in sides]


def _lagrange(nodes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The weight (x, node) of each node in the polynomial through them all."""
    same = np.eye(len(nodes), dtype=bool)
    ratios = (x[:, None, None] - nodes) / np.where(same, 1, nodes[:, None] - nodes)
    return np.where(same, 1, ratios).prod(axis=-1)


def _agree(predicted: np.ndarray, found: np.ndarray) -> bool:
    sd, expected = np.sqrt(found[..., 1]), np.sqrt(predicted[..., 1].clip(0))
    rounding = 1e-9 * np.abs(found[..., 0])
    means = np.abs(predicted[..., 0] - found[..., 0]) <= policy.MEAN_TOLERANCE * sd + rounding
    return bool(
        means.all() and (np.abs(expected - sd) <= policy.SD_TOLERANCE * sd + rounding).all()
    )
