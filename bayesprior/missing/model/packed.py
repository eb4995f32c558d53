"""A posterior kept as its mean, its variance and its standardised quantiles.

All are nearly polynomials in a shift, and smooth where every fit uses the same random numbers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.dirichlet import tails
from . import policy

_LEVELS = (np.arange(policy.QUANTILES) + 0.5) / policy.QUANTILES


class Packed(NamedTuple):
    """``packed`` is (point, candidate, entry, statistic). ``weights`` are those of the candidates.

    Each result runs over (point, candidate and entry), with the mixture as a last candidate.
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

    @staticmethod
    def agree(predicted: np.ndarray, found: np.ndarray, draws: float) -> bool:
        sd, expected = np.sqrt(found[..., 1]), np.sqrt(predicted[..., 1].clip(0))
        mean = found[..., 0]
        gaps = np.abs([predicted[..., 0] - mean, expected - sd]) - 1e-9 * abs(mean)
        return bool((gaps <= np.multiply.outer(policy.INTERPOLATION_ERRORS, sd / draws**0.5)).all())

    @property
    def mean(self) -> np.ndarray:
        return self._with_mixture(own := self.packed[..., 0], self.weights @ own)

    @property
    def sd(self) -> np.ndarray:
        mean, variance = self.packed[..., 0], self.packed[..., 1].clip(0)
        between = (mean - (self.weights @ mean)[:, None]) ** 2
        return np.sqrt(self._with_mixture(variance, self.weights @ (variance + between)))

    def above(self, threshold: float) -> np.ndarray:
        own = (self._values > threshold).mean(axis=-1)
        return self._with_mixture(own, self.weights @ own)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """With a leading axis of levels."""
        values, mixed = self._values, None
        if len(self.weights) > 1:
            pooled = np.concatenate(np.moveaxis(values, -3, 0), axis=-1)
            weights = self.weights.repeat(values.shape[-1])
            mixed = np.quantile(pooled, levels, axis=-1, weights=weights, method="inverted_cdf")
        return self._with_mixture(np.quantile(values, levels, axis=-1, method="hazen"), mixed)

    def interval(self, ci_prob: float) -> np.ndarray:
        return self.quantiles(tails(ci_prob))

    @property
    def _values(self) -> np.ndarray:
        return self.packed[..., :1] + np.sqrt(self.packed[..., 1:2].clip(0)) * self.packed[..., 2:]

    def _with_mixture(self, own: np.ndarray, mixed: Any) -> np.ndarray:
        own = own.reshape(*own.shape[:-2], -1)
        return np.concatenate([own, mixed], axis=-1) if len(self.weights) > 1 else own
