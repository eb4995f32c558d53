"""An average over mechanisms, weighted by the user's belief.

References
----------
Kadane, J. B. (1993). Subjective Bayesian analysis for surveys with missing data.
The Statistician 42.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.alignment import in_order
from ...core.convergence import Convergence
from ...core.errors import unknown_choice
from ...core.resampling import systematic
from ..mechanisms import Mechanism, as_mechanism
from ..query import Query, label_array, unused_name
from .fit import Fit, QueryMoments
from .population import Population

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, repr=False, eq=False)
class AveragedFit(Fit):
    """A mixture of fits to the same data. Each draw comes from one of them.

    Attributes
    ----------
    fits : dict
        The fit under each mechanism.
    weights : dict
        The belief in each, summing to 1.
    choices : ndarray (chain, draw)
        The position in ``fits`` of each draw's source. ``idata`` names it in the coordinate
        ``mechanism``.
    """

    fits: Mapping[str, Fit]
    weights: Mapping[str, float]
    choices: np.ndarray

    _kind = "average"

    @property
    def _is_learnt(self) -> bool:
        return any(fit._is_learnt for fit in self.fits.values())

    @property
    def _is_linearised(self) -> bool:
        return any(fit._is_linearised for fit in self.fits.values())

    def _poststratified(self, population: Population) -> Fit:
        fits = {name: fit._poststratified(population) for name, fit in self.fits.items()}
        return AveragedFit._mix(fits, self.weights, self.choices)

    def _shares(self, query: Query) -> np.ndarray:
        return mixed_draws([fit._shares(query) for fit in self.fits.values()], self.choices)

    def _average(self, values: Sequence[Any]) -> np.ndarray:
        return np.average(np.broadcast_arrays(*values), axis=0, weights=list(self.weights.values()))

    def _mode(self, query: Query) -> np.ndarray:
        return self._average([fit._mode(query) for fit in self.fits.values()])

    def _moments(self, query: Query) -> QueryMoments:
        def moments(fit: Fit) -> QueryMoments:
            if (known := fit._moments(query)) is not None:
                return known
            draws = fit._shares(query)
            return QueryMoments(draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)))

        components = [moments(fit) for fit in self.fits.values()]
        mean = self._average([component.mean for component in components])
        nonresponse = [
            component.nonresponse_variance + (component.mean - mean) ** 2
            for component in components
        ]
        sampling = self._average([component.sampling_variance for component in components])
        return QueryMoments(mean, sampling, self._average(nonresponse))

    def _title(self) -> str:
        return f"Posterior averaged over {len(self.fits)} mechanisms, by {self.method}"

    def _notes(self) -> list[str]:
        components = (f"{name} {weight:.3g}" for name, weight in self.weights.items())
        notes = [f"Weights, which are your belief and not a finding: {'; '.join(components)}."]
        return notes + super()._notes()

    def _is_damaged(self) -> bool:
        return any(fit._is_damaged() for fit in self.fits.values())

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        components = []
        trees: dict[str, xr.DataTree] = {}
        for position, (name, fit) in enumerate(self.fits.items()):
            header, own = fit.to_saved()
            components.append({"name": name, "weight": self.weights[name], "fit": header})
            trees |= {f"{position}:{key}": tree for key, tree in own.items()}
        return {"class": self._kind, "parts": components, "choices": self.choices.tolist()}, trees

    @classmethod
    def _extra_fields(cls, fits: Mapping[str, Any], choices: np.ndarray) -> dict[str, Any]:
        """The values of the fields that a subclass adds."""
        return {}

    @classmethod
    def _mix(
        cls, fits: Mapping[str, Fit], weights: Mapping[str, float], choices: np.ndarray
    ) -> "AveragedFit":
        components = list(fits.values())
        method = ", ".join(dict.fromkeys(fit.method for fit in components))
        idata = mixed_idata(fits, choices, "mechanism")
        fields: dict[str, Any] = {"fits": fits, "weights": weights, "choices": choices}
        fields |= {"population": components[0].population, **cls._extra_fields(fits, choices)}
        return cls(components[0].data, None, method, idata, worst_diagnostics(components), **fields)


def mixed_idata(fits: Mapping[Any, Any], choices: np.ndarray, coordinate: str) -> "xr.DataTree":
    """The variables that all the fits share, with a coordinate that names each draw's source."""
    import xarray as xr

    posteriors = [
        fit.idata["posterior"].to_dataset().isel(draw=slice(choices.shape[1]))
        for fit in fits.values()
    ]
    shared = [
        name
        for name, array in posteriors[0].items()
        if all(name in other and _same_labels(other[name], array) for other in posteriors)
    ]
    posterior = posteriors[0][shared].copy(
        data={
            name: mixed_draws([one[name].values for one in posteriors], choices) for name in shared
        }
    )
    name = unused_name(coordinate, map(str, posterior.variables))
    posterior.coords[name] = (("chain", "draw"), label_array(list(fits))[choices])
    return xr.DataTree.from_dict({"posterior": posterior})


def worst_diagnostics(fits: Sequence[Any]) -> Convergence | None:
    checked = [fit.diagnostics for fit in fits if fit.diagnostics is not None]
    if not checked:
        return None
    r_hat, ess, divergent, *_ = zip(*checked, strict=True)
    return Convergence(max(r_hat), min(ess), max(divergent))


def mixture_choices(
    fits: Mapping[str, Fit], weights: Mapping[str, float], rng: np.random.Generator
) -> np.ndarray:
    """Which fit each draw (chain, draw) comes from: its weight's share of them, to within one."""
    sizes = [fit.idata["posterior"].sizes for fit in fits.values()]
    chains, draws = sizes[0]["chain"], min(size["draw"] for size in sizes)
    choices = systematic(np.array(list(weights.values())), chains * draws, rng)
    return rng.permutation(choices).reshape(chains, draws)


def named_mechanisms(
    mechanisms: Mapping[str, Mechanism] | Sequence[Mechanism],
    weights: Mapping[str, float] | Sequence[float] | None,
) -> tuple[dict[str, Mechanism], dict[str, float]]:
    """The mechanisms by name, and their weights scaled to sum to 1."""
    if isinstance(mechanisms, Mapping):
        named = {name: as_mechanism(one) for name, one in mechanisms.items()}
    else:
        named = {}
        for one in mechanisms:
            named[unused_name(repr(one), named)] = as_mechanism(one)
    if isinstance(weights, Mapping):
        if unknown := [name for name in weights if name not in named]:
            raise ValueError(unknown_choice("mechanism", unknown[0], named))
        weights = [weights[name] for name in named if name in weights]
    weights = in_order(weights, list(named), "weights=")
    belief = np.ones(len(named)) if weights is None else np.asarray(weights, dtype=float)
    if belief.shape != (len(named),) or not named:
        raise ValueError(f"Give one or more mechanisms and a weight for each of {list(named)}.")
    if not (np.isfinite(belief).all() and (belief >= 0).all() and belief.any()):
        raise ValueError(
            f"Weights must be finite, at least 0 and not all 0; got {belief.tolist()}."
        )
    return named, dict(zip(named, (belief / belief.sum()).tolist(), strict=True))


def _same_labels(one: "xr.DataArray", other: "xr.DataArray") -> bool:
    return one.dims == other.dims and one.coords.equals(other.coords)


def mixed_draws(arrays: Sequence[np.ndarray], choices: np.ndarray) -> np.ndarray:
    mixed = np.empty((*choices.shape, *arrays[0].shape[2:]))
    for position, array in enumerate(arrays):
        chosen = choices == position
        mixed[chosen] = array[:, : choices.shape[1]][chosen]
    return mixed
