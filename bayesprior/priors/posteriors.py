"""A candidate's posterior: its own draws, or pooled draws under its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..evidence.result import Evidence
from .pool import BATCHES
from .prior_terms import Values

SAMPLE = ("chain", "draw")
Places = tuple[np.ndarray, np.ndarray]
"""Chain and draw numbers."""


class Moments(NamedTuple):
    mean: np.ndarray
    sd: np.ndarray
    mcse: np.ndarray


@dataclass(frozen=True, eq=False)
class Fitted:
    """A candidate with draws of its own."""

    evidence: Evidence

    @property
    def method(self) -> str:
        return self.evidence.method

    @property
    def diagnostics(self) -> Mapping[str, Any]:
        return self.evidence.diagnostics

    @property
    def tree(self) -> xr.DataTree:
        return self.evidence.idata

    @property
    def shape(self) -> tuple[int, int]:
        sizes = self.tree["posterior"].sizes
        return sizes["chain"], sizes["draw"]

    def take(self, names: list[str], places: Places) -> Values:
        variables = self.tree["posterior"].variables
        return {name: variables[name].values[places] for name in names}

    def diverging(self, places: Places) -> np.ndarray:
        return diverging(self.tree)[places]

    def moments(self, name: str) -> Moments:
        return _moments(flat(self.tree["posterior"].variables[name].values))


@dataclass(frozen=True, eq=False)
class Reused:
    """A candidate served by a pool. Its draws are resampled only when asked for.

    Attributes
    ----------
    tree : DataTree
        The pool's draws as one chain, shared by all the candidates that it serves.
    shares : ndarray
        The weight of each of those draws.
    constants : dict
        This candidate's values of the swept pm.Data.
    own_names, own
        The variables that depend on those values, and a function from the resampled draws to them.
    """

    tree: xr.DataTree
    shares: np.ndarray
    shape: tuple[int, int]
    seed: int
    value: float
    se: float
    diagnostics: Mapping[str, Any]
    constants: Mapping[str, Any]
    own_names: tuple[str, ...]
    own: Callable[[Values], Values] | None

    method = "reused"

    def rows(self) -> np.ndarray:
        """Systematic resampling, shuffled. No more are taken than the weights are worth."""
        rng, count = np.random.default_rng(self.seed), self.shape[0] * self.shape[1]
        edges = np.cumsum(self.shares, dtype=float)
        rows = np.searchsorted(edges, (np.arange(count) + rng.random()) * (edges[-1] / count))
        return rng.permutation(rows).reshape(self.shape)

    def own_values(self) -> Values:
        if not self.own:
            return {}
        return self.own(self._pooled(list(self.tree["posterior"].data_vars), self.rows()))

    def take(self, names: list[str], places: Places) -> Values:
        values = self._pooled(names, self.rows()[places])
        if set(names) & set(self.own_names):
            own = self.own_values()
            values |= {name: own[name][places] for name in names if name in own}
        return values

    def diverging(self, places: Places) -> np.ndarray:
        return diverging(self.tree)[0, self.rows()[places]]

    def moments(self, name: str) -> Moments:
        if name in self.own_names:
            mean, sd, mcse = _moments(flat(self.own_values()[name]))
            return Moments(mean, sd, np.hypot(mcse, sd / np.sqrt(self.diagnostics["ess"])))
        return _moments(self.tree["posterior"].variables[name].values[0], self.shares)

    @cached_property
    def evidence(self) -> Evidence:
        places = tuple(np.indices(self.shape))
        names = list(self.tree["posterior"].data_vars)
        tree = relabelled(self.tree, self.take(names, places), self.diverging(places), self.shape)
        if self.constants:
            data = tree["constant_data"].to_dataset()
            filled = {name: xr.full_like(data[name], x) for name, x in self.constants.items()}
            tree["constant_data"] = data.assign(filled)
        return Evidence(self.value, self.se, self.method, self.diagnostics, tree)

    def _pooled(self, names: list[Any], rows: np.ndarray) -> Values:
        variables = self.tree["posterior"].variables
        return {name: variables[name].values[0, rows] for name in names}


Posterior = Fitted | Reused


def flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def diverging(tree: xr.DataTree) -> np.ndarray:
    if "sample_stats" in tree.children and "diverging" in tree["sample_stats"].variables:
        return tree["sample_stats"].variables["diverging"].values
    return np.zeros([tree["posterior"].sizes[dim] for dim in SAMPLE], bool)


def relabelled(
    template: xr.DataTree, values: Values, divergences: np.ndarray, shape: tuple[int, int]
) -> xr.DataTree:
    """A tree of other draws, with the dimensions and the data of the template."""
    source = template["posterior"].to_dataset()
    sample = {dim: np.arange(size) for dim, size in zip(SAMPLE, shape, strict=True)}
    variables = {name: (source[name].dims, array) for name, array in values.items()}
    dims = {dim for name in values for dim in source[name].dims[2:]}
    coords = sample | {dim: labels for dim, labels in source.coords.items() if dim in dims}
    groups = {
        "posterior": xr.Dataset(variables, coords, {"inference_library": "bayesprior"}),
        "sample_stats": xr.Dataset({"diverging": (SAMPLE, divergences)}, sample),
    }
    for group in ("observed_data", "constant_data"):
        if group in template.children:
            groups[group] = template[group].to_dataset()
    return xr.DataTree.from_dict(groups)


def _moments(values: np.ndarray, shares: np.ndarray | None = None) -> Moments:
    """Weighted moments, with the mean's Monte Carlo error from batches of consecutive draws."""
    weights = np.ones(len(values)) if shares is None else shares.astype(float)
    weights = (weights / weights.sum()).reshape(-1, *[1] * (values.ndim - 1))
    mean = (weights * values).sum(axis=0)
    pulls = weights * (values - mean)
    batches = min(len(values), BATCHES * (1 if shares is None else 4))
    starts = np.linspace(0, len(values), batches, endpoint=False).astype(int)
    mcse = np.sqrt((np.add.reduceat(pulls, starts) ** 2).sum(axis=0))
    return Moments(mean, np.sqrt((pulls * (values - mean)).sum(axis=0)), mcse)
