"""Weigh candidates whose blanks are latent, by bridge sampling between their posteriors.

The blanks are common to all, so any regressions of the covariates cancel. Each candidate's
parameters are standardised, and those that only the other has are standard normal (Meng and
Schilling 2002).

References
----------
Meng, X.-L. and Schilling, S. (2002). Warp bridge sampling. JCGS 11.
Meng, X.-L. and Wong, W. H. (1996). Simulating ratios of normalizing constants via a simple
identity. Statistica Sinica 6.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.convergence import effective_size
from ...core.errors import ConvergenceError
from ...core.progress import report
from ...core.settings import Settings
from ...evidence.algorithms.bridge import optimal_bridge
from ...priors.mixing.weights import posterior_weights
from ..data.limits import LOG_ZERO
from . import policy
from .candidate import ModelCandidate, ModelDraws


def weighed_by_draws(
    candidates: Mapping[Any, ModelCandidate],
    latent: Collection[str],
    belief: np.ndarray,
    settings: Settings,
) -> dict[Any, ModelDraws]:
    """Each one's draws under MAR, with its log evidence up to a common constant."""
    own = [one.keeping(latent) for one in candidates.values()]
    constants = np.array([one.audited.log_prior_constant for one in candidates.values()])
    for size in policy.WEIGHING_SIZES:
        longer = replace(settings, draws=settings.draws * size)
        longer.require_room(own[0].joint.density.size)
        fits, best = [one.mar_draws(longer, False, report) for one in own], 0
        for _ in range(2):  # the best is the one whose neighbours matter
            report("weighing the candidates")
            pairs = [((own[best], fits[best]), pair) for pair in zip(own, fits, strict=True)]
            logs, errors = np.transpose([_log_ratio(*pair, longer) for pair in pairs])
            weights = posterior_weights(belief, logs := logs - constants)
            if best == (best := int(weights.argmax())):
                break
        moved = [posterior_weights(belief, logs + x) for x in (*np.diag(errors), *-np.diag(errors))]
        if (error := np.abs(np.array(moved) - weights).max()) <= policy.MOST_WEIGHT_ERROR:
            return {
                name: fit._replace(
                    points=fit.points[::size].copy(),
                    sample_stats={key: x[:, ::size] for key, x in fit.sample_stats.items()},
                    log_evidence=log,
                )
                for name, fit, log in zip(candidates, fits, logs, strict=True)
            }
    raise ConvergenceError(
        f"The candidates fill the blanks so differently that their weights are known only to "
        f"{error:.2g}. Raise `draws`, or fit each by itself."
    )


def _log_ratio(
    first: tuple[ModelCandidate, ModelDraws],
    second: tuple[ModelCandidate, ModelDraws],
    settings: Settings,
) -> tuple[float, float]:
    """That of the second's evidence to the first's, and its error."""
    if first[0] is second[0]:
        return 0.0, 0.0
    shapes = [one.observed.density.graphs.shapes for one, _ in (first, second)]
    shared = [n for n in first[0].joint.parameters if shapes[0][n] == shapes[1].get(n)]
    ours, theirs = (_Standardised(*one, shared, settings) for one in (first, second))
    at_second, at_first = theirs.log_ratios(ours), -ours.log_ratios(theirs)
    low, high = at_first.mean(), at_second.mean()  # Jensen's bounds
    if np.isfinite(at_second).any() and np.isfinite(at_first).any():
        found = optimal_bridge(
            at_second.clip(LOG_ZERO, -LOG_ZERO).reshape(settings.chains, -1), at_first
        )
        terms = [x.reshape(settings.chains, -1) for x in found[2:]]
        error = np.sqrt(sum(x.var() / x.mean() ** 2 / effective_size(x) for x in terms))
        if error < policy.MOST_BRIDGE_ERROR:
            return found.value, error
    low, high = np.clip([low, high], LOG_ZERO, -LOG_ZERO)
    return (low + high) / 2, (high - low) / 2


class _Standardised:
    """A posterior in nearly standard normal coordinates, with the ``shared`` ones first."""

    def __init__(
        self,
        candidate: ModelCandidate,
        draws: ModelDraws,
        shared: Sequence[str],
        settings: Settings,
    ) -> None:
        self._density, self._rng = candidate.observed.density.taped(settings.cores), settings.rng
        density, names = self._density, candidate.joint.parameters
        self._points = draws.points[:, candidate.joint.completed.mask(density.columns)]
        self._blanks = self._points[:, ~density.mask(names)]
        order = [
            *sorted(shared, key=lambda n: density.mask([n]).sum()),
            *(n for n in names if n not in shared),
        ]
        self._columns = np.concatenate([np.flatnonzero(density.mask([n])) for n in order])
        self._shared, own = density.mask(shared).sum(), self._points[:, self._columns]
        self._mean, self._scales = own.mean(axis=0), own.std(axis=0)
        own = (own - self._mean) / self._scales
        first = own[:, : policy.MOST_WARPED]
        self._root = np.linalg.cholesky(first.T @ first / len(first))
        own[:, : len(self._root)] = np.linalg.solve(self._root, first.T).T
        self._standard = own

    def _log_density(self, blanks: np.ndarray, standard: np.ndarray) -> np.ndarray:
        """Less that of a standard normal in the coordinates that are not shared."""
        points, own = np.empty((len(blanks), self._density.size)), standard.copy()
        own[:, : len(self._root)] = own[:, : len(self._root)] @ self._root.T
        points[:, : blanks.shape[1]], points[:, self._columns] = (
            blanks,
            self._mean + own * self._scales,
        )
        log_volume = np.log(self._scales).sum() + np.log(self._root.diagonal()).sum()
        normal = -(standard[:, self._shared :] ** 2 + np.log(2 * np.pi)).sum(axis=1) / 2
        return self._density.log_density(points) + log_volume - normal

    def log_ratios(self, other: "_Standardised") -> np.ndarray:
        """Of this density to the other, at this one's draws."""
        theirs = self._rng.standard_normal((len(self._points), len(other._columns)))
        theirs[:, : self._shared] = self._standard[:, : self._shared]
        return self._log_density(self._blanks, self._standard) - other._log_density(
            self._blanks, theirs
        )
