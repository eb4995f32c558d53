"""The user's own posterior draws: mapped to unconstrained points, and checked against the model."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.errors import ModelError
from ..density.log_density import Density
from ..density.model.variables import ModelVariables
from . import policy

_SAMPLE = ("chain", "draw")


class SuppliedDraws(NamedTuple):
    """``verified`` is whether a stored log density showed that the draws are of this model."""

    points: np.ndarray
    sample_stats: dict[str, np.ndarray]
    verified: bool
    unusable: str | None
    """Why bridge sampling cannot use them, if it cannot."""


def read_draws(density: Density, idata: Any) -> SuppliedDraws:
    if "posterior" not in getattr(idata, "children", ()):
        raise TypeError(
            "`idata` must be a DataTree with a posterior group, as `pm.sample` returns."
        )
    cache = density.graphs
    values = {}
    for name, shape in cache.value_shapes.items():
        if name not in idata["posterior"].data_vars:
            raise ModelError(
                f"`idata` has no draws of {name!r}. Pass the draws of this model, or none."
            )
        draws = idata["posterior"][name]
        if not set(_SAMPLE) <= set(draws.dims):
            raise ModelError(
                f"{name!r} has no dimensions 'chain' and 'draw' in `idata`. Pass the draws as the "
                "sampler returned them, not stacked."
            )
        values[name] = _aligned(density.variables, name, draws, _SAMPLE)
        if values[name].shape[2:] != shape:
            raise ModelError(
                f"{name!r} has shape {values[name].shape[2:]} in `idata` but {shape} in the model. "
                "Pass the draws of this model, or none."
            )
    _check_observed(density, idata)

    points = density.points(values)
    for name, columns in cache.columns.items():
        # Values that rounded to the edge of their support survive only in this group.
        kept = f"{name}_{cache.terms.transform_names[name]}__"
        is_as_stored = np.array_equal(values[name], _array(idata, "posterior", name))
        if is_as_stored and kept in _names(idata, "unconstrained_posterior"):
            theirs = _array(idata, "unconstrained_posterior", kept).reshape(*points.shape[:2], -1)
            ours = points[..., columns]
            points[..., columns] = np.where(np.isfinite(ours), ours, theirs)

    stats = {
        name: _array(idata, "sample_stats", name)
        for name in _names(idata, "sample_stats")
        if idata["sample_stats"][name].sizes == dict(zip(_SAMPLE, points.shape, strict=False))
        and idata["sample_stats"][name].dtype.kind in "biuf"
    }
    stored = [stats.pop(name) for name in ("lp", "logp") if name in stats]
    # Samplers that update variables in turn store the log density of a point between two draws.
    verified = bool(stored) and density.differentiable
    if verified:
        _check_log_density(density, values, points, stored[0])
    return SuppliedDraws(points, stats, verified, _why_unusable(density, points))


def _why_unusable(density: Density, points: np.ndarray) -> str | None:
    chains, draws, size = points.shape
    if not np.isfinite(points).all():
        name = density.name_of(int(np.argmin(np.isfinite(points).all(axis=(0, 1)))))
        return f"some draws of {name!r} lie outside its support or have rounded to its edge"
    if (
        draws < policy.LEAST_SUPPLIED_DRAWS
        or chains * draws < policy.LEAST_DRAWS_A_DIMENSION * size
    ):
        return f"{chains * draws} draws are too few for {size} dimensions"
    return None


def _names(idata: Any, group: str) -> list[str]:
    return list(idata[group].data_vars) if group in idata.children else []


def _array(idata: Any, group: str, name: str) -> np.ndarray:
    return idata[group][name].transpose(*_SAMPLE, ...).to_numpy().copy()


def _aligned(
    variables: ModelVariables, name: str, array: xr.DataArray, leading: tuple[str, ...]
) -> np.ndarray:
    """The values in the model's order: by the names of dimensions and by labels, where they match.

    What does not match is taken by position, and left to the check of the log density.
    """
    stored = [dim for dim in array.dims if dim not in leading]
    wanted = variables.dims_of(name, len(stored))
    if len(set(wanted)) == len(set(stored)) == len(stored):
        unmatched = iter(dim for dim in stored if dim not in wanted)
        order = [dim if dim in stored else next(unmatched) for dim in wanted]
        array = array.transpose(*leading, *order)
        for dim in set(wanted).intersection(array.indexes):
            theirs, ours = array.indexes[dim], variables.labels_of(dim, array.sizes[dim])
            if theirs.is_unique and ours.is_unique and set(theirs) == set(ours):
                array = array.isel({dim: theirs.get_indexer(ours)})
    return array.transpose(*leading, ...).to_numpy().copy()


def _check_observed(density: Density, idata: Any) -> None:
    for name, observed in density.observed.items():
        if name in _names(idata, "observed_data"):
            stored = _aligned(density.variables, name, idata["observed_data"][name], ())
            if stored.size != observed.size or not np.allclose(
                stored.ravel(), observed.ravel(), 1e-6, 0
            ):
                raise ModelError(
                    f"`idata` was fitted to other values of {name!r} than the model holds. "
                    "Pass the draws of this model, or none."
                )


def _check_log_density(
    density: Density, values: dict[str, np.ndarray], points: np.ndarray, stored: Any
) -> None:
    """The stored log density must be ours, in PyMC's coordinates or our own, up to a constant."""
    rows = np.unravel_index(
        np.linspace(0, stored.size - 1, policy.DRAWS_COMPARED).astype(int), stored.shape
    )
    allowed = 1e-5 + 100 * np.finfo(stored.dtype).eps * np.abs(stored).max()

    def matches(recomputed: np.ndarray) -> bool:
        # NumPyro stores the potential energy, which has the other sign.
        gaps = (np.outer([1, -1], stored[rows]) - recomputed)[:, np.isfinite(recomputed)]
        if not gaps.size:
            return False
        spread = np.abs(gaps - np.median(gaps, axis=1, keepdims=True))
        return bool(np.any(np.quantile(spread, 0.75, axis=1) < allowed))

    if matches(density.log_density(points[rows])):
        return
    native = Density(density.variables, density.data, native=True)
    if not matches(native.log_density(native.points({n: x[rows] for n, x in values.items()}))):
        raise ModelError(
            "The log density stored in `idata` is not this model's, so the draws come from another "
            "model, prior or data set. Pass the draws of this model, or none."
        )
