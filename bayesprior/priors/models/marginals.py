"""One number of a selection's models: its draws, its prior density and its likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable
from scipy.ndimage import gaussian_filter1d

from ...core.errors import ModelError, unknown_choice
from ...core.isolation import graph_work
from ...density.numpy_backend.interpreter import Program
from ...density.prior_draws import prior_draws
from ...evidence.checks.audit import AuditedModel
from ..mixing.mixture_draws import shared_variables
from ..mixing.posteriors import all_draws
from ..result import PriorSelection

_PRIOR_DRAWS = 100_000
_PRIOR_VALUES = 5_000_000
_MOST_COMPARED = 10
_SMOOTHING = 5  # grid steps
_LEAST_DRAWS_NEARBY = 2  # a grid step, for the likelihood to be estimated there


@dataclass(frozen=True)
class Marginal:
    """One element of a variable that all the candidates share."""

    selection: PriorSelection
    name: str
    position: tuple[Any, ...]
    label: str

    @classmethod
    def of(
        cls, selection: PriorSelection, var_name: str | None, coords: Mapping[str, Any] | None
    ) -> Self | None:
        """By default the scalar that the priors move most; None if no variable is shared."""
        if not isinstance(selection, PriorSelection):
            raise TypeError(
                f"Expected a result of select_prior or sweep_prior, not {type(selection).__name__}."
            )
        shared = shared_variables(selection._posteriors)
        posterior = selection._posteriors[0].tree["posterior"].to_dataset()
        if var_name is None:
            if not shared:
                return None
            scalars = [name for name in shared if posterior[name].ndim == 2][:_MOST_COMPARED]
            var_name = max(scalars or shared[:1], key=lambda name: _sensitivity(selection, name))
        if var_name not in shared:
            raise ValueError(unknown_choice("variable shared by all candidates:", var_name, shared))
        indexes = {dim: list(posterior.get_index(dim)) for dim in posterior[var_name].dims[2:]}
        for dim, label in (coords or {}).items():
            if dim not in indexes:
                raise ValueError(unknown_choice(f"dimension of {var_name!r}:", dim, indexes))
            if label not in indexes[dim]:
                raise ValueError(unknown_choice(f"label of {dim!r}:", label, indexes[dim]))
        picked = {dim: (coords or {}).get(str(dim), labels[0]) for dim, labels in indexes.items()}
        position = tuple(indexes[dim].index(label) for dim, label in picked.items())
        suffix = f"[{', '.join(map(str, picked.values()))}]" if picked else ""
        return cls(selection, var_name, position, var_name + suffix)

    def draws(self, k: int | None = None) -> np.ndarray:
        """From the posterior of a candidate, or of the mixture."""
        if k is None:
            values = self.selection.idata["posterior"].variables[self.name].values
        else:
            posterior = self.selection._posteriors[k]
            values = posterior.take([self.name], all_draws(posterior))[self.name]
        return values[..., *self.position].ravel()

    def moments(self) -> xr.Dataset:
        moments = self.selection.moments(self.name)
        return moments.isel(dict(zip(moments["mean"].dims[1:], self.position, strict=True)))

    def curves(self, shown: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A grid, these candidates' prior densities on it, and the likelihood, with a peak of 1.

        With other free variables the likelihood is the posterior over the prior, which averages
        over them, and is NaN where no draws fell.
        """
        if self.selection._audited is None:
            raise ValueError("A saved result holds no models, so plot its priors before saving.")
        targets = [self.selection._audited(k) for k in shown]
        posteriors = [self.draws(k) for k in shown]
        priors = [self._prior_draws(target) for target in targets]
        grid = _grid(posteriors, [draws for draws, _ in priors])
        densities = np.array(
            [
                self._prior_density(k, target, grid, *prior)
                for k, target, prior in zip(shown, targets, priors, strict=True)
            ]
        )
        density = targets[0].density
        if density.size == 1 and list(density.columns) == [self.name]:
            values = grid.reshape(-1, *[1] * len(self.position))
            log_likelihood = density.log_likelihood(density.points({self.name: values}))
            return grid, densities, np.exp(log_likelihood - log_likelihood.max())

        log_evidence = self.selection._log_evidences.values[list(shown)]
        with np.errstate(divide="ignore"):
            terms = np.log(densities * [[len(x)] for x in posteriors]) - log_evidence[:, None]
        pooled = np.logaddexp.reduce(terms, axis=0)
        counts = _counts(np.concatenate(posteriors), grid)
        seen = (_smooth(counts, grid) >= _LEAST_DRAWS_NEARBY) & np.isfinite(pooled)
        ratio = np.zeros(len(grid))
        ratio[seen] = counts[seen] * np.exp(pooled[seen].min() - pooled[seen])
        likelihood = np.full(len(grid), np.nan)
        likelihood[seen] = _smooth(ratio, grid)[seen] / _smooth(seen * 1.0, grid)[seen]
        return grid, densities, likelihood / np.nanmax(likelihood)

    def _prior_draws(self, target: AuditedModel) -> tuple[np.ndarray, bool]:
        density = target.density
        count = min(_PRIOR_DRAWS, _PRIOR_VALUES // max(density.size, 1))
        drawn = prior_draws(density, count, np.random.default_rng(0))
        values = density.values(drawn.points, [self.name])[self.name]
        return values[:, *self.position], drawn.exact and drawn.whole

    def _prior_density(
        self, k: int, target: AuditedModel, grid: np.ndarray, draws: np.ndarray, exact: bool
    ) -> np.ndarray:
        density = target.density
        rv = next((rv for rv in density.variables.free if rv.name == self.name), None)
        is_altered = any(self.name in block.columns for block, _ in target.constants)
        is_root = isinstance(rv, TensorVariable) and density.variables.upstream(rv) == {rv}
        if rv is not None and is_root and not is_altered and rv.owner.op.ndim_supp == 0:
            holder, shape = rv.type(), density.shapes[self.name]
            with graph_work():
                program = Program([pm.logp(rv, holder, warn_rvs=False)])
            values = np.broadcast_to(grid.reshape(-1, *[1] * len(shape)), (len(grid), *shape))
            (log_density,) = program({holder: values}, density.data, len(grid))
            return np.exp(log_density[:, *self.position])
        if not exact:
            raise ModelError(
                f"The prior of {self.name!r} in candidate {self.selection.names[k]!r} has neither "
                "a density of its own nor exact draws, so it cannot be drawn. Choose a variable "
                "with no parents."
            )
        return _smooth(_counts(draws, grid), grid) / (len(draws) * (grid[1] - grid[0]))


def _sensitivity(selection: PriorSelection, name: str) -> float:
    """How far the posterior's mean and sd move between candidates, in typical sds."""
    moments = selection.moments(name)
    means, sds = moments["mean"].values, moments["sd"].values
    return float((np.ptp(means) + np.ptp(sds)) / (sds.mean() or 1))


def _grid(posteriors: Sequence[np.ndarray], priors: Sequence[np.ndarray]) -> np.ndarray:
    """Cell centres over every posterior, and the bulk of a typical prior."""
    tails = np.array([np.quantile(draws.astype(float), [0.002, 0.998]) for draws in posteriors])
    low, high = tails[:, 0].min(), tails[:, 1].max()
    bulk = np.median([np.quantile(draws.astype(float), [0.03, 0.97]) for draws in priors], axis=0)
    reach = 2 * (high - low) or 1
    low, high = min(low, max(bulk[0], low - reach)), max(high, min(bulk[1], high + reach))
    if all(draws.dtype.kind != "f" for draws in posteriors):
        return np.arange(int(low) - 1, int(high) + 2)
    edges = np.linspace(low, high if high > low else low + 1, 301)
    return (edges[:-1] + edges[1:]) / 2


def _counts(draws: np.ndarray, grid: np.ndarray) -> np.ndarray:
    half = (grid[1] - grid[0]) / 2
    return np.histogram(draws, len(grid), (grid[0] - half, grid[-1] + half))[0].astype(float)


def _smooth(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    return gaussian_filter1d(values, _SMOOTHING) if grid.dtype.kind == "f" else values
