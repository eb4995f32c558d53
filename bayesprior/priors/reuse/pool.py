"""Evidence under any prior from the pooled draws of a few fitted candidates, the anchors.

With n_j draws from anchor j, whose evidence is m_j, the likelihood cancels in

    m = sum over draws of  prior(draw) / sum_j (n_j prior_j(draw) / m_j)

(Geyer 1994; Buta and Doss 2011). Each term over the sum is that draw's *share*.

Errors are kept as loadings: an estimate's error is its row of loadings times independent standard
normals, one for each anchor's own evidence and one for each batch of draws. So the error of a
difference between two candidates that lean on the same draws is known too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .prior_terms import PriorTerms, Values, joined

BATCHES = 40
_PROBES = 1000
_PRIORS_AT_ONCE = 16
_STRETCHES = (2, 4, 8)
_RIDGE = 1e-4  # keeps the regression defined when anchors barely overlap


@dataclass(frozen=True, eq=False)
class Anchor:
    """A fitted candidate. Its draws are in chain order, in a multiple of ``BATCHES``."""

    prior: PriorTerms
    values: Values
    log_evidence: float
    se: float
    _densities: dict[PriorTerms, np.ndarray] = field(default_factory=dict)

    @property
    def log_prior(self) -> np.ndarray:
        return self.log_density(self.prior)

    def log_density(self, prior: PriorTerms) -> np.ndarray:
        """An anchor's prior at these draws, kept for the next pool."""
        if prior not in self._densities:
            self._densities[prior] = prior.log_density(self.values)
        return self._densities[prior]


class Weighed(NamedTuple):
    log_evidence: float
    loadings: np.ndarray
    shares: np.ndarray

    @property
    def se(self) -> float:
        return float(np.linalg.norm(self.loadings))

    @property
    def effective_size(self) -> float:
        return float(1 / (self.shares @ self.shares))


class Pool:
    """The anchors' draws, ready to be weighed by a prior."""

    def __init__(self, anchors: Mapping[int, Anchor]) -> None:
        self.anchors = list(anchors.values())
        sizes = np.array([len(anchor.log_prior) for anchor in self.anchors])
        self.size = int(sizes.sum())
        self.owners = [*anchors, *(key for key in anchors for _ in range(BATCHES))]
        """The anchor behind each column of loadings."""
        self._batch_starts = np.cumsum([0, *np.repeat(sizes // BATCHES, BATCHES)[:-1]])
        self._own_se = np.array([anchor.se for anchor in self.anchors])
        own = np.array([anchor.log_evidence for anchor in self.anchors])
        self._offsets = np.log(sizes) - own

        self._values = joined([anchor.values for anchor in self.anchors])
        priors = [anchor.prior for anchor in self.anchors]
        densities = np.block([[a.log_density(prior) for a in self.anchors] for prior in priors])
        terms = densities + self._offsets[:, None]
        self._log_pooled = logsumexp(terms, axis=0)
        self._origins = np.exp(terms - self._log_pooled)

        # The pool also estimates each anchor's known evidence. The misses serve as control
        # variates, which shrink the errors and make both estimates of an anchor agree.
        again = list(map(self._plain, densities))
        self.misses = np.array([weighed.log_evidence for weighed in again]) - own
        self._miss_loadings = np.array([weighed.loadings for weighed in again])
        self._miss_loadings[:, : len(own)] -= np.diag(self._own_se)
        covariance = self._miss_loadings @ self._miss_loadings.T + _RIDGE**2 * np.eye(len(own))
        self.miss_se = np.sqrt(np.diag(covariance))
        self._regression = np.linalg.solve(covariance, self._miss_loadings)

    def weigh(self, prior: PriorTerms) -> Weighed | None:
        """The evidence under a prior, or None if it gives these draws no finite weight."""
        return self._weighed(prior.log_density(self._values))

    def examine(
        self, priors: Sequence[PriorTerms], rng: np.random.Generator
    ) -> Iterator[tuple[Weighed | None, float]]:
        """Weigh each prior, and give the log of the largest share that any draw could carry.

        Even shares among the pooled draws cannot rule out a mode where there are no draws. But a
        share needs no likelihood, so it can be found anywhere: here at draws from the prior
        itself, and far out in the tails of the pool. If it is small everywhere, the anchors would
        have visited any region that matters.
        """
        # A call costs as much as thousands of points, so each density is called once on them all.
        for some in batched(priors, _PRIORS_AT_ONCE):
            probes = [prior.probes(self._sample, rng) for prior in some]
            pooled = self._log_pooled_at(joined([own or self._sample for own in probes]))
            for prior, own, at_own in zip(some, probes, np.split(pooled, len(some)), strict=True):
                density = prior.log_density(joined([self._values, self._far, own or self._sample]))
                weighed = self._weighed(density[: self.size])
                # Draws that round onto the edge of the support cannot show what lies there.
                if not (weighed and own and np.isfinite(density[-_PROBES : -_PROBES // 2]).all()):
                    yield weighed, np.inf
                    continue
                with np.errstate(invalid="ignore"):
                    ratios = density - np.concatenate([self._log_pooled, self._pooled_far, at_own])
                yield weighed, float(np.fmax.reduce(ratios) - weighed.log_evidence)

    def _weighed(self, log_density: np.ndarray) -> Weighed | None:
        with np.errstate(invalid="ignore"):
            plain = self._plain(log_density)
        if not np.isfinite(plain.log_evidence):
            return None
        slopes = self._regression @ plain.loadings
        # Misses are used as ratios less 1, whose weighted sum is exactly 0 as the theory assumes.
        value = plain.log_evidence - slopes @ np.expm1(self.misses)
        loadings = plain.loadings - slopes @ self._miss_loadings
        return Weighed(float(value), loadings, plain.shares.astype(np.float32))

    def _plain(self, log_density: np.ndarray) -> Weighed:
        terms = log_density - self._log_pooled
        top = terms.max()
        shares = np.exp(terms - top)
        total = shares.sum()
        shares /= total
        batches = np.add.reduceat(shares, self._batch_starts).reshape(-1, BATCHES)
        noise = (batches - batches.mean(axis=1, keepdims=True)) * (BATCHES / (BATCHES - 1)) ** 0.5
        loadings = np.concatenate([self._origins @ shares * self._own_se, noise.ravel()])
        return Weighed(top + np.log(total), loadings, shares)

    def _log_pooled_at(self, values: Values) -> np.ndarray:
        terms = np.array([anchor.prior.log_density(values) for anchor in self.anchors])
        terms += self._offsets[:, None]
        top = terms.max(axis=0)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(top), top + np.log(np.exp(terms - top).sum(axis=0)), top)

    @cached_property
    def _sample(self) -> Values:
        """Pooled draws, each half of which covers every anchor."""
        rows = np.linspace(0, self.size - 1, _PROBES).astype(int).reshape(-1, 2).T.ravel()
        return {name: values[rows] for name, values in self._values.items()}

    @cached_property
    def _far(self) -> Values:
        def stretched(values: np.ndarray) -> np.ndarray:
            if values.dtype.kind != "f":
                return values
            centre = values.mean(axis=0)
            factors = np.resize(_STRETCHES, len(values)).reshape(-1, *[1] * centre.ndim)
            return (centre + factors * (values - centre)).astype(values.dtype)

        return {name: stretched(values) for name, values in self._sample.items()}

    @cached_property
    def _pooled_far(self) -> np.ndarray:
        return self._log_pooled_at(self._far)
