"""The candidates' log evidence with correlated Monte Carlo errors, and what follows from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from .. import policy
from .weights import log_weights, posterior_weights


@dataclass(frozen=True, eq=False)
class LogEvidences:
    """The errors of ``values`` are ``loadings`` times a vector of independent standard normals."""

    values: np.ndarray
    loadings: sparse.csr_array

    @cached_property
    def se(self) -> np.ndarray:
        return np.sqrt(self.loadings.power(2).sum(axis=1))

    def se_of_differences(self, mix: np.ndarray) -> np.ndarray:
        """The standard error of each value less this weighted sum of the values."""
        centre = mix @ self.loadings
        return np.sqrt(np.maximum(self.se**2 - 2 * (self.loadings @ centre) + centre @ centre, 0))

    def best(self, weights: np.ndarray) -> int:
        """The greatest weight times evidence; the first listed in a tie."""
        log_odds = log_weights(weights) + self.values
        return int(np.argmax(log_odds >= log_odds.max() - policy.TIE))

    def rivals(self, weights: np.ndarray) -> dict[int, tuple[float, float]]:
        """Those within Monte Carlo error of the best: each one's gap (0 in a tie) and its error."""
        log_odds, best = log_weights(weights) + self.values, self.best(weights)
        gaps = log_odds[best] - log_odds
        gaps[gaps <= policy.TIE] = 0
        errors = self.se_of_differences(np.eye(1, len(gaps), best)[0])
        is_open = ~(gaps > policy.DECISIVE_ERRORS * errors) & (weights > 0)
        return {int(k): (gaps[k], errors[k]) for k in np.flatnonzero(is_open) if k != best}

    def mixture(self, weights: np.ndarray) -> tuple[float, float]:
        """The log evidence of the mixture prior, and its standard error."""
        value, loadings = self.mixture_with_loadings(weights)
        return value, float(np.linalg.norm(loadings))

    def mixture_with_loadings(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        used = np.flatnonzero(weights)  # an error that is unknown must not spread from the others
        loadings = posterior_weights(weights, self.values)[used] @ self.loadings[used]
        return float(logsumexp(log_weights(weights) + self.values)), loadings

    def switch_points(self, weights: np.ndarray) -> np.ndarray:
        """The weight above which each is best, while the others keep their proportions."""
        points = np.zeros(len(weights))
        for k in range(len(weights) if len(weights) > 1 else 0):
            strongest = np.max(log_weights(others(weights, k)) + self.values)
            points[k] = expit(strongest - self.values[k])
        return points


def others(weights: np.ndarray, k: int) -> np.ndarray:
    """The weights without candidate k, summing to 1; equal if it had them all."""
    rest = weights.copy() if np.delete(weights, k).any() else np.ones(len(weights))
    rest[k] = 0
    return rest / rest.sum()
