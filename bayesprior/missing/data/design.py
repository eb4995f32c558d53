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
Korn, E. L. and Graubard, B. I. (1999). Analysis of Health Surveys. Wiley.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

FEWEST_CLUSTERS = 4
"""Fewer leave Student's t no variance: they show too little of how clusters differ."""

SLIGHT_PART = 0.25
"""A cluster with less than this of a subgroup's mean weight in one counts as part of a cluster."""


class Sample(NamedTuple):
    """By pattern: the sums of w and w^2, its subgroup or -1, and whether it lacks what is asked."""

    weights: np.ndarray
    squares: np.ndarray
    group: np.ndarray
    is_lacking: np.ndarray

    def by_group(self, values: np.ndarray) -> np.ndarray:
        """Totals, with a last one for the patterns that are in no subgroup."""
        return np.roll(np.bincount(self.group + 1, values), -1)


@dataclass(frozen=True, eq=False)
class Design:
    """Cases drawn one by one, in this base class. ``description`` is what results print."""

    description: str
    degrees_of_freedom: float

    @property
    def inflation(self) -> float:
        """The variance of Student's t: what few clusters add to an estimated variance."""
        freedom = self.degrees_of_freedom
        return 1.0 if math.isinf(freedom) else freedom / (freedom - 2)

    def root(self, sample: Sample) -> Any:
        """R, as a SciPy matrix or operator (source of noise, pattern)."""
        return _independent(sample.squares)

    def resampled(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        """The patterns' weights in one bootstrap sample."""
        weights, squares = sample[:2]
        unit = np.divide(squares, weights, out=np.ones(len(weights)), where=weights > 0)
        return unit * rng.standard_gamma(weights / unit)

    def subset(self, kept: np.ndarray) -> Self:
        """The same design for some of the patterns. Every cluster stays, even if left empty."""
        return self

    def clusters_in(self, sample: Sample) -> np.ndarray:
        """How many clusters hold each subgroup, in the order of ``Sample.by_group``."""
        return np.full(sample.group.max() + 2, np.inf)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        header = {name: value for name, value in values.items() if name not in arrays}
        return header | {"kind": type(self).__name__}, arrays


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
    fraction : ndarray (stratum,) or None
        The share of the population's units that were drawn.
    """

    unit: np.ndarray
    pattern: np.ndarray
    weight: np.ndarray
    stratum: np.ndarray
    size: np.ndarray
    spread: np.ndarray
    is_clustered: bool
    fraction: np.ndarray | None = None

    def root(self, sample: Sample) -> Any:
        from scipy.sparse import csr_array, vstack
        from scipy.sparse.linalg import aslinearoperator

        units, patterns = len(self.size), len(self.spread)
        drawn, stratum = np.bincount(self.stratum, self.size), self.stratum[self.unit]
        fraction = np.zeros(len(drawn)) if self.fraction is None else self.fraction
        inflation, unseen = self._of_subgroups(sample)
        weight = self.weight * np.sqrt(inflation[self.pattern] * (1 - fraction[stratum]))
        # A stratum's only unit is compared with the whole sample, whose mean influence is 0.
        has_others = drawn[self.stratum] > 1
        factor = np.sqrt(drawn / np.maximum(drawn - 1, 1))[self.stratum]
        scaled = weight * (factor / np.sqrt(self.size))[self.unit]
        own = csr_array((scaled, (self.unit, self.pattern)), (units, patterns))

        # Drawing all of a stratum does not fill in its blanks, so their part of the noise stays.
        lacking = _mean(stratum, sample.is_lacking[self.pattern], self.weight)
        in_census, blank = (
            _mean(self.pattern, one[stratum], self.weight) for one in (fraction, fraction * lacking)
        )
        singly = inflation * (1 - in_census) * self.spread + (unseen + blank) * sample.squares
        if singly.any():
            own = vstack([own, _independent(singly)], format="csr")
        totals = csr_array((weight, (stratum, self.pattern)), (len(drawn), patterns))
        shares = has_others * factor * np.sqrt(self.size) / drawn[self.stratum]
        means = csr_array((shares, (np.arange(units), self.stratum)), (own.shape[0], len(drawn)))
        return aslinearoperator(own) - aslinearoperator(means) @ aslinearoperator(totals)

    def _of_subgroups(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """By pattern: its subgroup's ``inflation``, and the share of the noise that goes unseen.

        A subgroup has a degree of freedom for each of its clusters but one (Korn and Graubard
        1999), and its clusters' residuals, which sum to 0, fall short by as much. Clusters of one
        case each cost nothing, since the variance of a share then follows from its mean.
        """
        clusters, whole = self.clusters_in(sample), self.degrees_of_freedom
        cases = sample.by_group(sample.weights) ** 2 / (sample.by_group(sample.squares) + 1e-300)
        clustering = (1 - clusters / np.maximum(cases, 1)).clip(0, 1)
        freedom = np.minimum(np.maximum(clusters, FEWEST_CLUSTERS) - 1, whole)
        own = (1 + 3 / (freedom - 2)) / (1 + 1 / whole)
        unseen = (FEWEST_CLUSTERS - clusters).clip(0, 1)
        inflation = self.inflation + clustering * (own - self.inflation)
        return inflation[sample.group], (clustering * unseen)[sample.group]

    def resampled(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        # Gamma multipliers, scaled to sum to n_h, with the variance of Rao and Wu's bootstrap.
        drawn = np.bincount(self.stratum, self.size)[self.stratum]
        has_others = drawn > 1
        gamma = rng.standard_gamma(self.size * np.where(has_others, 1 - 1 / drawn, 1)) + 1e-300
        total = np.bincount(self.stratum, gamma)[self.stratum]
        factor = np.where(has_others, drawn * gamma / total, gamma) / self.size
        return np.bincount(self.pattern, self.weight * factor[self.unit], len(self.spread))

    def subset(self, kept: np.ndarray) -> Self:
        entries = kept[self.pattern]
        return replace(
            self,
            unit=self.unit[entries],
            pattern=(np.cumsum(kept) - 1)[self.pattern[entries]],
            weight=self.weight[entries],
            spread=self.spread[kept],
        )

    def clusters_in(self, sample: Sample) -> np.ndarray:
        found, own = super().clusters_in(sample), sample.group[self.pattern]
        kept = (own >= 0) & (self.weight > 0)
        if self.is_clustered and kept.any():
            pairs, pair = np.unique((self.unit * len(found) + own)[kept], return_inverse=True)
            group, totals = pairs % len(found), np.bincount(pair, self.weight[kept])
            parts = totals / (SLIGHT_PART * _mean(group, totals, np.ones(len(pairs)))[group])
            found[:-1] = np.bincount(group, np.minimum(parts, 1) ** 2, len(found) - 1)
        return found


@dataclass(frozen=True, eq=False)
class Replicates(Design):
    """``changes`` (replicate, pattern): its weights less the sample's, times its ``scale``'s root.

    The earliest saved files hold no scales.
    """

    changes: np.ndarray
    scale: np.ndarray | None = None

    def root(self, sample: Sample) -> Any:
        """Shares are ratios, so each replicate's are divided by its own total of the group."""
        from scipy.sparse import csr_array, vstack

        changes = self.changes * np.sqrt(self.inflation)
        if self.scale is None:
            return changes
        if sample.group.max() < 0:
            sample = sample._replace(group=0 * sample.group)
        whole = sample.by_group(sample.weights)
        own = whole + np.array([*map(sample.by_group, self.changes)]) / np.sqrt(self.scale)[:, None]
        is_held = own > 1e-9 * whole
        factors = np.divide(whole, own, out=np.zeros(own.shape), where=is_held)
        # A replicate that lacks a subgroup shows nothing of it. Independent cases stand in.
        unseen = (self.scale @ ~is_held).clip(0, 1)
        factors[:, -1], unseen[-1] = 1, 0
        changes *= factors[:, sample.group]
        if not unseen.any():
            return changes
        singly = _independent(unseen[sample.group] * sample.squares)
        return vstack([csr_array(changes), singly], format="csr")

    def resampled(self, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        signs = rng.choice([-1.0, 1.0], len(self.changes))
        return np.maximum(sample.weights + signs @ self.changes, 0)

    def subset(self, kept: np.ndarray) -> Self:
        return replace(self, changes=self.changes[:, kept])


def _independent(variances: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    places = np.arange(len(variances) + 1)
    return csr_array((np.sqrt(variances), places[:-1], places), (len(variances),) * 2)


def _mean(bins: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.bincount(bins, values * weights) / (np.bincount(bins, weights) + 1e-300)


def design_from_saved(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Design:
    kinds: dict[str, Any] = {kind.__name__: kind for kind in (StratifiedUnits, Replicates)}
    values = {**header, **arrays}
    return kinds[values.pop("kind")](**values)
