"""One call's work: every candidate is fitted under MAR once, and all else starts from there."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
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
from .candidate import REMEDY, ModelCandidate, ModelDraws, Refitter, spread_starts
from .directions import Direction, ModelDeparture, departure_of
from .entries import Entries, entry_values
from .extremes import ExtremeSearch
from .packed import Packed
from .result import ModelFit, ModelPosterior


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

    @cached_property
    def _mar(self) -> dict[Any, ModelDraws]:
        weighed = self._belief is not None
        if weighed:
            first, *others = (one.audited.improper for one in self._candidates.values())
            if any(other != first for other in others):
                raise ModelError(
                    "The candidates have different improper priors, so their weights are "
                    "undefined. Give those variables proper priors, or the same one in all."
                )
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
        count = min(self.settings.size, max(copies, policy.LEAST_COMPLETIONS))
        if copies > count:
            raise ValueError(f"{copies} copies need as many draws; raise `draws`.")
        departure = departure_of(self._joint, mechanism, count, rng)
        refitters = self._refitters(departure.directions, departure.data, on)
        weights = np.array([*self.weights.values()] or [1])
        sources = rng.permutation(systematic(weights, copies, rng))
        rows, blanks = np.arange(copies) * count // copies, np.empty((copies, self._joint.blanks))
        for at, (name, mar) in enumerate(self._mar.items()):
            starts = mar.points[np.arange(count) * len(mar.points) // count]
            points, _ = refitters[name].completions(
                starts, departure.distances, 1, self.settings.seed()
            )
            blanks[sources == at] = points[rows[sources == at], : self._joint.blanks]
        return blanks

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

        Otherwise few completions are refitted. They err alike at every distance, and the error is
        measured where the answer is known: at no distance.
        """
        refitters, seed = self._refitters(directions, data, on), self.settings.seed()
        origin, copies = (0.0,) * len(directions), policy.MOST_DRAWS_A_COMPLETION

        def packed(name: Any, points: np.ndarray) -> np.ndarray:
            density = self._candidates[name].joint.completed
            return Packed.pack(entry_values(density, entries, points))

        @cache
        def refitted(distances: tuple[float, ...], count: int, copies: int) -> np.ndarray:
            self._status(f"refitting at {', '.join(f'{x:.3g}' for x in distances)}")
            rows = np.arange(count) * self.settings.size // count
            found = {
                name: refitters[name].draws(mar.points[rows], np.array([distances]), copies, seed)
                for name, mar in self._mar.items()
            }
            return np.array([packed(name, draws.points) for name, draws in found.items()])

        size = self.settings.size
        few = min(size, max(LEAST_ESS, size // policy.DRAWS_A_NODE_COMPLETION))
        known = np.array([packed(name, mar.points) for name, mar in self._mar.items()])
        known = refitted(origin, size, 1) if data else known

        def fit_at(distances: np.ndarray, precise: bool = False) -> np.ndarray:
            if precise:
                return refitted(tuple(distances), size, copies)
            here, there = (refitted(point, few, copies) for point in (tuple(distances), origin))
            return Packed.corrected(here, there, known)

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
        settings, candidate, draws = self.settings, self._candidates[name], self._mar[name]
        sources = np.arange(settings.size)

        def run(effort: int) -> SamplerRun[tuple[ModelDraws, np.ndarray]]:
            self._status(f"departing from MAR: {mechanism!r}")
            rows, copies = spread_starts(np.arange(settings.size), effort > 1 or refitter.is_cheap)
            distances = departure.distances[rows] if departure.drawn else departure.distances
            moved = refitter.draws(self._mar[name].points[rows], distances, copies, settings.seed())
            points, log_density = moved.points[: settings.size], moved.sample_stats["lp"]
            moved = moved._replace(points=points, sample_stats={"lp": log_density[: settings.size]})
            parameters = points[:, self._joint.blanks :].reshape(
                settings.chains, settings.draws, -1
            )
            return SamplerRun((moved, rows.repeat(copies)[: settings.size]), parameters)

        diagnostics = draws.diagnostics
        if not departure.is_ignorable:
            (draws, sources), diagnostics = sample_until_converged(
                run, settings, "auto", REMEDY, (1, 4)
            )
        self._status("labelling the draws")
        idata = candidate.idata(draws, settings.chains)
        for label, values in departure.drawn.items():
            label = unused_name(label, map(str, idata["posterior"].data_vars))
            dims = ["chain", "draw", *(f"{label}_dim_{axis}" for axis in range(values.ndim - 1))]
            own = values[sources].reshape(settings.chains, settings.draws, *values.shape[1:])
            idata["posterior"][label] = xr.DataArray(own, dims=dims)
        posterior = ModelPosterior(
            draws.method, tuple(refitter.notes), stored=idata, diagnostics=diagnostics
        )
        return ModelFit(self._owner, mechanism, posterior, incomplete=tuple(self._joint.incomplete))
