"""How the sample was drawn, as the sampling covariance of the patterns' weights.

To first order an estimate is sum_p w_p u_p, with w_p the weight of pattern p and u_p its influence.
A design gives a matrix R for which |R u|^2 is the variance of that sum. For strata and clusters
that is the with-replacement formula, sum_h n_h / (n_h - 1) sum_i (z_hi - mean z_h)^2, where z_hi is
the total of w u in cluster i of stratum h (Binder 1983).

References
----------
Binder, D. A. (1983). On the variances of asymptotically normal estimators from complex surveys.
International Statistical Review 51.
Rao, J. N. K. and Wu, C. F. J. (1988). Resampling inference with complex survey data. JASA 83.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Design(ABC):
    """``description`` is what results print about it."""

    description: str
    degrees_of_freedom: float

    @property
    def inflation(self) -> float:
        """The variance of Student's t: what few clusters add to an estimated variance."""
        freedom = self.degrees_of_freedom
        return 1.0 if math.isinf(freedom) else freedom / (freedom - 2)

    @abstractmethod
    def root(self) -> Any:
        """R, as a SciPy operator (source of noise, pattern)."""

    @abstractmethod
    def resampled(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The patterns' weights in one bootstrap sample."""

    @abstractmethod
    def subset(self, kept: np.ndarray) -> Self:
        """The same design for some of the patterns. Every cluster stays, even if left empty."""

    def clusters_in(self, group: np.ndarray, groups: int) -> np.ndarray:
        """How many clusters hold each group, given each pattern's group or -1."""
        return np.full(groups, np.inf)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        header = {name: value for name, value in values.items() if name not in arrays}
        return header | {"kind": type(self).__name__}, arrays


@dataclass(frozen=True, eq=False)
class SingleCases(Design):
    """Independent cases. ``squares`` is each pattern's sum of squared weights."""

    squares: np.ndarray

    def root(self) -> Any:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import aslinearoperator

        return aslinearoperator(diags_array(np.sqrt(self.squares)))

    def resampled(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        unit = np.divide(self.squares, weights, out=np.ones(len(weights)), where=weights > 0)
        return unit * rng.standard_gamma(weights / unit)

    def subset(self, kept: np.ndarray) -> Self:
        return replace(self, squares=self.squares[kept])


@dataclass(frozen=True, eq=False)
class StratifiedUnits(Design):
    """Units drawn independently within strata.

    Attributes
    ----------
    unit, pattern, weight : ndarray (entry,)
        The weight of each pattern in each unit that holds it.
    stratum : ndarray (unit,)
    size : ndarray (unit,)
        1 for a cluster. Without clusters, a unit is this many single cases of one pattern.
    spread : ndarray (pattern,)
        The sum of squares of such cases' weights about their unit's mean.
    is_clustered : bool
    """

    unit: np.ndarray
    pattern: np.ndarray
    weight: np.ndarray
    stratum: np.ndarray
    size: np.ndarray
    spread: np.ndarray
    is_clustered: bool

    def root(self) -> Any:
        from scipy.sparse import csr_array, diags_array, vstack
        from scipy.sparse.linalg import aslinearoperator

        units, patterns = len(self.size), len(self.spread)
        drawn = np.bincount(self.stratum, self.size)
        # A stratum's only unit is compared with the whole sample, whose mean influence is 0.
        has_others = drawn[self.stratum] > 1
        factor = np.sqrt(drawn / np.maximum(drawn - 1, 1))[self.stratum]
        scaled = self.weight * (factor / np.sqrt(self.size))[self.unit]
        own = csr_array((scaled, (self.unit, self.pattern)), (units, patterns))
        if self.spread.any():
            own = vstack([own, diags_array(np.sqrt(self.spread))]).tocsr()
        totals = csr_array(
            (self.weight, (self.stratum[self.unit], self.pattern)), (len(drawn), patterns)
        )
        shares = has_others * factor * np.sqrt(self.size) / drawn[self.stratum]
        means = csr_array((shares, (np.arange(units), self.stratum)), (own.shape[0], len(drawn)))
        return aslinearoperator(own) - aslinearoperator(means) @ aslinearoperator(totals)

    def resampled(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # Gamma multipliers, scaled to sum to n_h, with the variance of Rao and Wu's bootstrap.
        drawn = np.bincount(self.stratum, self.size)[self.stratum]
        has_others = drawn > 1
        gamma = rng.standard_gamma(self.size * np.where(has_others, 1 - 1 / drawn, 1)) + 1e-300
        total = np.bincount(self.stratum, gamma)[self.stratum]
        factor = np.where(has_others, drawn * gamma / total, gamma) / self.size
        return np.bincount(self.pattern, self.weight * factor[self.unit], len(weights))

    def subset(self, kept: np.ndarray) -> Self:
        entries = kept[self.pattern]
        return replace(
            self,
            unit=self.unit[entries],
            pattern=(np.cumsum(kept) - 1)[self.pattern[entries]],
            weight=self.weight[entries],
            spread=self.spread[kept],
        )

    def clusters_in(self, group: np.ndarray, groups: int) -> np.ndarray:
        if not self.is_clustered:
            return super().clusters_in(group, groups)
        own = group[self.pattern].astype(np.int64)
        pairs = np.unique((self.unit * np.int64(groups) + own)[(own >= 0) & (self.weight > 0)])
        return np.bincount(pairs % groups, minlength=groups)


@dataclass(frozen=True, eq=False)
class Replicates(Design):
    """``changes`` (replicate, pattern): its weights less the sample's, times its scale's root."""

    changes: np.ndarray

    def root(self) -> Any:
        from scipy.sparse.linalg import aslinearoperator

        return aslinearoperator(self.changes)

    def resampled(self, weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return np.maximum(weights + rng.choice([-1.0, 1.0], len(self.changes)) @ self.changes, 0)

    def subset(self, kept: np.ndarray) -> Self:
        return replace(self, changes=self.changes[:, kept])


def design_from_saved(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Design:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (StratifiedUnits, Replicates)}
    values = {**header, **arrays}
    return kinds[values.pop("kind")](**values)
