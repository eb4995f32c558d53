"""Evidence under any prior from the pooled draws of a few fitted candidates, the anchors.

With n_j draws from anchor j, whose evidence is m_j, the likelihood cancels in

    m = sum over draws of  prior(draw) / sum_j (n_j prior_j(draw) / m_j)

(Geyer 1994; Buta and Doss 2011). Each term over the sum is that draw's *share*.

Errors are kept as loadings: an estimate's error is its row of loadings times independent standard
normals, one for each anchor's own evidence and one for each batch of draws. So the error of a
difference between two candidates that lean on the same draws is known too.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .prior_terms import PriorTerms, Values

BATCHES = 40
_PROBES = 1000
_STRETCHES = (2, 4, 8)
_RIDGE = 1e-4  # keeps the regression defined when anchors barely overlap


@dataclass(frozen=True, eq=False)
class Anchor:
    """A fitted candidate. Its draws are in chain order, in a multiple of ``BATCHES``."""

    prior: PriorTerms
    values: Values
    log_evidence: float
    se: float
    _ratios: dict[PriorTerms, np.ndarray] = field(default_factory=dict)

    @cached_property
    def log_prior(self) -> np.ndarray:
        return self.prior.log_density(self.values)

    def log_ratio(self, prior: PriorTerms, keep: bool) -> np.ndarray:
        """Another prior over this one, at these draws; single precision if it is to be kept."""
        if prior in self._ratios:
            return self._ratios[prior]
        ratio = prior.log_density(self.values) - self.log_prior
        return self._ratios.setdefault(prior, ratio.astype(np.float32)) if keep else ratio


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

    def __init__(self, anchors: Mapping[Hashable, Anchor]) -> None:
        self.anchors = list(anchors.values())
        sizes = np.array([len(anchor.log_prior) for anchor in self.anchors])
        self.size = int(sizes.sum())
        self.owners = [*anchors, *(key for key in anchors for _ in range(BATCHES))]
        """The anchor behind each column of loadings."""
        self._batch_starts = np.cumsum([0, *np.repeat(sizes // BATCHES, BATCHES)[:-1]])
        self._own_se = np.array([anchor.se for anchor in self.anchors])
        own = np.array([anchor.log_evidence for anchor in self.anchors])
        self._offsets = np.log(sizes) - own

        terms = np.array([self._log_ratio(a.prior, True) for a in self.anchors])
        terms += self._offsets[:, None]
        self._log_pooled = logsumexp(terms, axis=0)
        self._origins = np.exp(terms - self._log_pooled)

        # The pool also estimates each anchor's known evidence. The misses serve as control
        # variates, which shrink the errors and make both estimates of an anchor agree.
        again = [self._plain(anchor.prior, True) for anchor in self.anchors]
        self.misses = np.array([weighed.log_evidence for weighed in again]) - own
        self._miss_loadings = np.array([weighed.loadings for weighed in again])
        self._miss_loadings[:, : len(own)] -= np.diag(self._own_se)
        covariance = self._miss_loadings @ self._miss_loadings.T + _RIDGE**2 * np.eye(len(own))
        self.miss_se = np.sqrt(np.diag(covariance))
        self._regression = np.linalg.solve(covariance, self._miss_loadings)

    def weigh(self, prior: PriorTerms, keep: bool = True) -> Weighed | None:
        """The evidence under a prior, or None if it gives these draws no finite weight."""
        with np.errstate(invalid="ignore"):
            plain = self._plain(prior, keep)
        if not np.isfinite(plain.log_evidence):
            return None
        slopes = self._regression @ plain.loadings
        # Misses are used as ratios less 1, whose weighted sum is exactly 0 as the theory assumes.
        value = plain.log_evidence - slopes @ np.expm1(self.misses)
        return Weighed(float(value), plain.loadings - slopes @ self._miss_loadings, plain.shares)

    def unseen_share(
        self, prior: PriorTerms, log_evidence: float, rng: np.random.Generator
    ) -> float:
        """The log of the largest share that a draw would carry, in places the pool may not be.

        Even shares among the pooled draws cannot rule out a mode where there are no draws. But a
        share needs no likelihood, so it can be found anywhere: here at draws from the prior
        itself, and far out in the tails of the pool. If it is small everywhere, the anchors would
        have visited any region that matters.
        """
        try:
            with np.errstate(all="ignore"):
                probes = prior.redraw(self._sample, rng)
        except (NotImplementedError, ValueError):  # no batched sampler, or invalid parameters
            return np.inf
        at_own = prior.log_density(probes)
        if not np.isfinite(at_own).all():
            return np.inf
        far, pooled_far = self._far
        with np.errstate(invalid="ignore"):
            ratios = [at_own - self._log_pooled_at(probes), prior.log_density(far) - pooled_far]
        return float(np.nanmax(np.concatenate(ratios)) - log_evidence)

    def _log_ratio(self, prior: PriorTerms, keep: bool) -> np.ndarray:
        return np.concatenate([a.log_ratio(prior, keep) for a in self.anchors], dtype=float)

    def _plain(self, prior: PriorTerms, keep: bool) -> Weighed:
        terms = self._log_ratio(prior, keep) - self._log_pooled
        top = terms.max()
        shares = np.exp(terms - top)
        total = shares.sum()
        shares /= total
        batches = np.add.reduceat(shares, self._batch_starts).reshape(-1, BATCHES)
        noise = (batches - batches.mean(axis=1, keepdims=True)) * np.sqrt(BATCHES / (BATCHES - 1))
        loadings = np.concatenate([self._origins @ shares * self._own_se, noise.ravel()])
        return Weighed(top + np.log(total), loadings, shares)

    def _log_pooled_at(self, values: Values) -> np.ndarray:
        terms = np.array([anchor.prior.log_density(values) for anchor in self.anchors])
        return np.logaddexp.reduce(terms + self._offsets[:, None], axis=0)

    @cached_property
    def _sample(self) -> Values:
        rows = np.linspace(0, self.size - 1, _PROBES).astype(int)
        return {
            name: np.concatenate([anchor.values[name] for anchor in self.anchors])[rows]
            for name in self.anchors[0].values
        }

    @cached_property
    def _far(self) -> tuple[Values, np.ndarray]:
        def stretched(values: np.ndarray) -> np.ndarray:
            if values.dtype.kind != "f":
                return np.concatenate([values] * len(_STRETCHES))
            centre = values.mean(axis=0)
            return np.concatenate([centre + factor * (values - centre) for factor in _STRETCHES])

        far = {name: stretched(values) for name, values in self._sample.items()}
        with np.errstate(invalid="ignore"):
            return far, self._log_pooled_at(far)
