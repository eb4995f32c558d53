"""One call's work: every candidate is fitted under MAR once, and all else starts from there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
import xarray as xr

from ...core.convergence import LEAST_ESS
from ...core.errors import ModelError
from ...core.progress import Status
from ...core.resampling import systematic
from ...core.settings import Settings
from ...priors.mixing.weights import posterior_weights
from ..answer.fit import weights_note
from ..ask.mechanisms import Mechanism
from ..ask.query import unused_name
from ..factors.sampling import SamplerRun, sample_until_converged
from . import policy
from .candidate import ModelCandidate, ModelDraws
from .directions import Direction, ModelDeparture, departure_of
from .entries import Entries, entry_values
from .extremes import ExtremeSearch
from .packed import Packed
from .refit import Refitter, spread_starts
from .result import ModelFit, ModelPosterior
from .sampler.runs import REMEDY
from .weighing import weighed_by_draws


class Analysis:
    """``belief`` is None unless the candidates are to be weighed."""

    def __init__(
        self,
        owner: Any,
        candidates: Mapping[Any, ModelCandidate],
        belief: np.ndarray | None,
        settings: Settings,
        status: Status,
    ) -> None:
        self._owner, self._candidates, self._belief = owner, candidates, belief
        self._joint = next(iter(candidates.values())).joint
        self.settings, self._status = settings, status
        self.names, self._notes = list(candidates), dict[str, None]()
        self.effective_draws = policy.EFFECTIVE_SHARE * settings.size
        """Those of the poorest fit on a surface so far."""

    @cached_property
    def _mar(self) -> dict[Any, ModelDraws]:
        weighed = self._belief is not None
        if self._belief is not None:
            first, *others = (one.audited.improper for one in self._candidates.values())
            if any(other != first for other in others):
                raise ModelError(
                    "The candidates have different improper priors, so their weights are "
                    "undefined. Give those variables proper priors, or the same one in all."
                )
            latent = {x.name for one in self._candidates.values() for x in one.observed.latent}
            if latent:
                return weighed_by_draws(self._candidates, latent, self._belief, self.settings)
        return {
            name: one.mar_draws(self.settings, weighed, self._status)
            for name, one in self._candidates.items()
        }

    @cached_property
    def weights(self) -> dict[Any, float]:
        """From the evidence under MAR, so that no departure changes them."""
        if self._belief is None:
            return {}
        log_evidence = np.array([draws.log_evidence for draws in self._mar.values()])
        weights = posterior_weights(self._belief, log_evidence).tolist()
        return dict(zip(self._mar, weights, strict=True))

    @property
    def notes(self) -> list[str]:
        weights = weights_note("of the priors, after the recorded data", self.weights)
        return [*self._notes, *([weights] if self.weights else [])]

    def fit(self, mechanism: Mechanism, on: Any) -> ModelFit:
        departure = departure_of(self._joint, mechanism, self.settings.size, self.settings.rng)
        refitters = self._refitters(departure.directions, departure.data, on)
        fits = {name: self._fit(name, mechanism, departure, refitters[name]) for name in refitters}
        if not self.weights:
            return next(iter(fits.values()))
        return ModelFit.mixture(fits, self.weights, self.settings.rng, mechanism)

    def completions(self, mechanism: Mechanism, on: Any, copies: int) -> np.ndarray:
        """The blanks (copy, blank), from draws that lie far apart in the chains."""
        rng = self.settings.rng
        if copies > self.settings.size:
            raise ValueError(f"{copies} copies need as many draws; raise `draws`.")
        departure = departure_of(self._joint, mechanism, self.settings.size, rng)
        refitters = self._refitters(departure.directions, departure.data, on)
        weights = np.array([*self.weights.values()] or [1])
        sources = rng.permutation(systematic(weights, copies, rng))
        rows, blanks = (
            np.arange(copies) * self.settings.size // copies,
            np.empty((copies, self._joint.blanks)),
        )
        distances = departure.distances[rows] if departure.drawn else departure.distances
        for at, (name, refitter) in enumerate(refitters.items()):
            starts = self._base(name, refitter, departure.distances, self.settings).points[rows]
            points = refitter.completions(starts, distances, self.settings.seed())
            blanks[sources == at] = points[sources == at, : self._joint.blanks]
        return blanks

    def _base(
        self, name: Any, refitter: Refitter, distances: np.ndarray, settings: Settings
    ) -> ModelDraws:
        """The posterior before any refit: that under the odds, if there are any, or else MAR's."""
        if distances[:, refitter.is_odds].any():
            return refitter.selected(distances, settings)
        return self._mar[name]

    def bounds(self, entries: Entries, options: np.ndarray) -> np.ndarray:
        """With axes candidate, entry and end."""
        searches = (
            ExtremeSearch(one, entries, options, self._mar[name].points, self.settings)
            for name, one in self._candidates.items()
        )
        return np.array([search.bounds(self._status) for search in searches])

    def surface(
        self,
        entries: Entries,
        directions: Sequence[Direction],
        data: dict[str, np.ndarray],
        on: Any,
    ) -> Callable[..., np.ndarray]:
        """The packed posteriors at any distances. A ``precise`` one has several times the draws.

        Otherwise few completions are refitted. They err alike at every shift, and the error is
        measured where the answer is known: at no shift.
        """
        refitters, seed = self._refitters(directions, data, on), self.settings.seed()
        first, size = next(iter(refitters.values())), self.settings.size
        copies = policy.MOST_DRAWS_A_COMPLETION
        few = min(size, max(LEAST_ESS, size // policy.DRAWS_A_NODE_COMPLETION))

        def packed(found: Mapping[Any, ModelDraws]) -> np.ndarray:
            densities = (self._candidates[name].joint.completed for name in found)
            pairs = zip(densities, found.values(), strict=True)
            return np.array([Packed.pack(entry_values(d, entries, x.points)) for d, x in pairs])

        @lru_cache(1)
        def bases(odds: tuple[float, ...], effort: int) -> dict[Any, ModelDraws]:
            settings = replace(self.settings, draws=self.settings.draws * effort)
            found = {
                n: self._base(n, one, np.array([odds]), settings) for n, one in refitters.items()
            }
            if any(odds) and effort == 1:
                sizes = (x.diagnostics.ess for x in found.values() if x.diagnostics)
                self.effective_draws = min(self.effective_draws, *sizes)
            return found

        @cache
        def refitted(distances: tuple[float, ...], count: int, copies: int) -> np.ndarray:
            self._status(f"refitting at {', '.join(f'{x:.3g}' for x in distances)}")
            found = bases(tuple(distances * first.is_odds), 1 if first.refits else copies)
            if not count or not first.refits:
                return packed(found)
            rows, at = np.arange(count) * size // count, np.array([distances])
            return packed(
                {n: refitters[n].draws(x.points[rows], at, copies, seed) for n, x in found.items()}
            )

        def fit_at(distances: np.ndarray, precise: bool = False) -> np.ndarray:
            point, origin = tuple(distances), tuple(distances * first.is_odds)
            if precise or not first.refits:
                return refitted(point, size, copies if precise else 1)
            here, there = (refitted(one, few, copies) for one in (point, origin))
            return Packed.corrected(here, there, refitted(origin, size if data else 0, 1))

        return fit_at

    def _refitters(
        self, directions: Sequence[Direction], data: dict[str, np.ndarray], on: Any
    ) -> dict[Any, Refitter]:
        refitters = {
            name: Refitter(one, directions, data, on, self.settings.cores)
            for name, one in self._candidates.items()
        }
        self._notes |= dict.fromkeys(note for one in refitters.values() for note in one.notes)
        return refitters

    def _fit(
        self, name: Any, mechanism: Mechanism, departure: ModelDeparture, refitter: Refitter
    ) -> ModelFit:
        settings, candidate, sources = (
            self.settings,
            self._candidates[name],
            np.arange(self.settings.size),
        )
        draws = base = self._base(name, refitter, departure.distances, settings)

        def run(effort: int) -> SamplerRun[tuple[ModelDraws, np.ndarray]]:
            self._status(f"departing from MAR: {mechanism!r}")
            rows, copies = spread_starts(np.arange(settings.size), effort > 1 or refitter.is_cheap)
            distances = departure.distances[rows] if departure.drawn else departure.distances
            moved = refitter.draws(base.points[rows], distances, copies, settings.seed())
            points, log_density = moved.points[: settings.size], moved.sample_stats["lp"]
            moved = moved._replace(points=points, sample_stats={"lp": log_density[: settings.size]})
            parameters = points[:, self._joint.blanks :].reshape(
                settings.chains, settings.draws, -1
            )
            return SamplerRun((moved, rows.repeat(copies)[: settings.size]), parameters)

        diagnostics = draws.diagnostics
        if refitter.refits:
            (draws, sources), diagnostics = sample_until_converged(
                run, settings, "auto", REMEDY, (1, 4)
            )
        self._status("labelling the draws")
        idata = candidate.idata(draws, settings)
        for label, values in departure.drawn.items():
            label = unused_name(label, map(str, idata["posterior"].data_vars))
            dims = ["chain", "draw", *(f"{label}_dim_{axis}" for axis in range(values.ndim - 1))]
            own = values[sources].reshape(settings.chains, settings.draws, *values.shape[1:])
            idata["posterior"][label] = xr.DataArray(own, dims=dims)
        posterior = ModelPosterior(
            draws.method, tuple(refitter.notes), stored=idata, diagnostics=diagnostics
        )
        # A covariate's own name may be its coefficient's.
        names = (
            x.unobserved.name if x.covariate else x.name for x in self._joint.incomplete.values()
        )
        return ModelFit(self._owner, mechanism, posterior, incomplete=tuple(names))
