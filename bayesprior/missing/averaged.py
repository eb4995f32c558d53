"""An average over mechanisms, weighted by the user's belief.

Kadane, J. B. (1993). Subjective Bayesian analysis for surveys with missing data.
The Statistician 42.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.convergence import Convergence
from ..core.errors import unknown_choice
from .fit import Fit, Moments, fit_from_saved
from .mechanisms import Mechanism, as_mechanism
from .query import Query, label_array, unused_name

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

    def _shares(self, query: Query) -> np.ndarray:
        return mixed_draws([fit._shares(query) for fit in self.fits.values()], self.choices)

    def _average(self, values: Sequence[Any]) -> np.ndarray:
        return np.average(np.broadcast_arrays(*values), axis=0, weights=list(self.weights.values()))

    def _mode(self, query: Query) -> np.ndarray:
        return self._average([fit._mode(query) for fit in self.fits.values()])

    def _moments(self, query: Query) -> Moments:
        def moments(fit: Fit) -> Moments:
            if (known := fit._moments(query)) is not None:
                return known
            draws = fit._shares(query)
            return Moments(draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)))

        parts = [moments(fit) for fit in self.fits.values()]
        mean = self._average([part.mean for part in parts])
        doubt = [part.nonresponse_variance + (part.mean - mean) ** 2 for part in parts]
        sampling = self._average([part.sampling_variance for part in parts])
        return Moments(mean, sampling, self._average(doubt))

    def _title(self) -> str:
        return f"Posterior averaged over {len(self.fits)} mechanisms, by {self.method}"

    def _notes(self) -> list[str]:
        parts = (f"{name} {weight:.3g}" for name, weight in self.weights.items())
        notes = [f"Weights, which are your belief and not a finding: {'; '.join(parts)}."]
        return notes + super()._notes()

    def _has_lost_numbers(self) -> bool:
        return any(fit._has_lost_numbers() for fit in self.fits.values())

    def _saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        parts = []
        trees: dict[str, xr.DataTree] = {}
        for position, (name, fit) in enumerate(self.fits.items()):
            header, own = fit._saved()
            parts.append({"name": name, "weight": self.weights[name], "fit": header})
            trees |= {f"{position}:{key}": tree for key, tree in own.items()}
        return {"class": self._kind, "parts": parts, "choices": self.choices.tolist()}, trees

    @classmethod
    def _from_parts(
        cls, header: Mapping[str, Any], trees: "Mapping[str, xr.DataTree]"
    ) -> "AveragedFit":
        fits = {}
        for position, part in enumerate(header["parts"]):
            prefix = f"{position}:"
            own = {
                key[len(prefix) :]: tree for key, tree in trees.items() if key.startswith(prefix)
            }
            fits[part["name"]] = fit_from_saved(part["fit"], own)
        weights = {part["name"]: part["weight"] for part in header["parts"]}
        return cls._mix(fits, weights, np.array(header["choices"]))

    @classmethod
    def _mix(
        cls, fits: Mapping[str, Fit], weights: Mapping[str, float], choices: np.ndarray
    ) -> "AveragedFit":
        import xarray as xr

        parts = list(fits.values())
        posteriors = [
            fit.idata["posterior"].to_dataset().isel(draw=slice(choices.shape[1])) for fit in parts
        ]
        shared = [
            name
            for name, array in posteriors[0].items()
            if all(name in other and _same_labels(other[name], array) for other in posteriors)
        ]
        posterior = posteriors[0][shared].copy(
            data={
                name: mixed_draws([one[name].values for one in posteriors], choices)
                for name in shared
            }
        )
        name = unused_name("mechanism", map(str, posterior.variables))
        posterior.coords[name] = (("chain", "draw"), label_array(list(fits))[choices])
        checked = [fit.diagnostics for fit in parts if fit.diagnostics is not None]
        worst = None
        if checked:
            r_hat, ess, divergent = zip(*checked, strict=True)
            worst = Convergence(max(r_hat), min(ess), max(divergent))
        method = ", ".join(dict.fromkeys(fit.method for fit in parts))
        idata = xr.DataTree.from_dict({"posterior": posterior})
        fields: dict[str, Any] = {"fits": fits, "weights": weights, "choices": choices}
        return parts[0]._averaged(parts[0].data, None, method, idata, worst, **fields)


def average_fits(
    fits: Mapping[str, Fit], weights: Mapping[str, float], rng: np.random.Generator
) -> AveragedFit:
    sizes = [fit.idata["posterior"].sizes for fit in fits.values()]
    chains, draws = sizes[0]["chain"], min(size["draw"] for size in sizes)
    # Systematic sampling gives each mechanism its weight's share of the draws, to within one.
    points = (np.arange(chains * draws) + rng.random()) / (chains * draws)
    choices = np.searchsorted(np.cumsum(list(weights.values()))[:-1], points, side="right")
    return AveragedFit._mix(fits, weights, rng.permutation(choices).reshape(chains, draws))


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
