"""Intervals and probabilities from a mean and a variance, and the one rule for rare levels.

References
----------
Brown, Cai and DasGupta (2001). Interval estimation for a binomial proportion. Statistical
Science 16.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.dirichlet import TINY, matched_beta, tails

RARE_CASES = 0.75
"""What an approximate posterior adds to a level that no case has, whose variance goes unseen."""


class Matched(NamedTuple):
    """A Beta distribution stretched over the support, a log-normal for a ratio, or a normal."""

    mean: np.ndarray
    variance: np.ndarray
    support: tuple[float, float]
    is_exact: bool = False

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance)

    @property
    def _shapes(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self.support
        return matched_beta((self.mean - low) / (high - low), self.variance / (high - low) ** 2)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        """With a leading axis of levels."""
        from scipy.special import betaincinv, ndtri

        low, high = self.support
        if low == -np.inf:
            return self.mean + np.multiply.outer(ndtri(levels), self.sd)
        if high < np.inf:
            return low + (high - low) * np.array([betaincinv(*self._shapes, p) for p in levels])
        with np.errstate(over="ignore"):
            return self.mean * np.exp(np.multiply.outer(ndtri(levels), self.sd / self.mean))

    def above(self, threshold: float) -> np.ndarray:
        from scipy.special import betainc, ndtr

        low, high = self.support
        if low == -np.inf:
            return ndtr((self.mean - threshold) / np.sqrt(self.variance + TINY))
        if high == np.inf:
            return ndtr(np.log(self.mean / threshold) * self.mean / np.sqrt(self.variance + TINY))
        return betainc(*self._shapes[::-1], (high - threshold) / (high - low))

    def interval(self, ci_prob: float, ends: np.ndarray | None = None) -> np.ndarray:
        """The equal-tailed interval, or its ``ends`` from draws, allowing for rare levels.

        Where a share's posterior peaks at 0, the interval reaches 0, so that it can cover an
        impossible level (Brown, Cai and DasGupta 2001). Unless the posterior is exact, the other
        end is also that of ``RARE_CASES`` more, which fade as the level's own cases grow.
        """
        from scipy.special import betaincinv

        found = self.quantiles(tails(ci_prob)) if ends is None else np.array(ends)
        if self.support != (0, 1):
            return found
        shapes, tail = self._shapes, tails(ci_prob)[1]
        for own, rest, far, sign in ((*shapes, found[1], 1), (*shapes[::-1], found[0], -1)):
            if not self.is_exact and (rare := own < 10).any():
                padded = own[rare] + RARE_CASES * np.exp(-own[rare])
                ends = betaincinv([own[rare], padded], rest[rare], tail)
                far[rare] = (far[rare] + sign * (ends[1] - ends[0])).clip(0, 1)
        at_edge = np.less(shapes, 1 - 1e-9) & (shapes[0] + shapes[1] < 1e15)
        found[0][at_edge[0]], found[1][at_edge[1]] = 0, 1
        return found
