"""A candidate's posterior: its own draws, or pooled draws under its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...evidence.result import Evidence
from ..reuse.pool import BATCHES
from ..reuse.prior_terms import Values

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
class Variant:
    """How a point of a sweep reads the pooled draws.

    Attributes
    ----------
    constants : dict
        Its values of the swept pm.Data.
    scales : dict
        For each non-centred variable, what the pool has multiplied it by.
    derived : tuple of str
        The Deterministics that depend on the constants.
    derive
        Gives some of those, from a function that gives any other variable at the same places.
    """

    constants: Mapping[str, float] = field(default_factory=dict)
    scales: Mapping[str, float] = field(default_factory=dict)
    derived: tuple[str, ...] = ()
    derive: Callable[[list[str], Callable[[str], np.ndarray], Places], Values] | None = None


@dataclass(frozen=True, eq=False)
class Reused:
    """A candidate served by a pool. Its draws are resampled only when asked for.

    Attributes
    ----------
    tree : DataTree
        The pool's draws as one chain, shared by all the candidates that it serves.
    shares : ndarray
        The weight of each of those draws.
    """

    tree: xr.DataTree
    shares: np.ndarray
    shape: tuple[int, int]
    seed: int
    value: float
    se: float
    diagnostics: Mapping[str, Any]
    variant: Variant

    method = "reused"

    def rows(self) -> np.ndarray:
        """Systematic resampling, shuffled. No more are taken than the weights are worth."""
        rng, count = np.random.default_rng(self.seed), self.shape[0] * self.shape[1]
        edges = np.cumsum(self.shares, dtype=float)
        rows = np.searchsorted(edges, (np.arange(count) + rng.random()) * (edges[-1] / count))
        return rng.permutation(rows).reshape(self.shape)

    def take(self, names: list[str], places: Places) -> Values:
        pooled = partial(self._pooled, rows=self.rows()[places])
        derived = [name for name in names if name in self.variant.derived]
        own = (
            self.variant.derive(derived, pooled, places) if derived and self.variant.derive else {}
        )
        return {name: own[name] if name in own else pooled(name) for name in names}

    def diverging(self, places: Places) -> np.ndarray:
        return diverging(self.tree)[0, self.rows()[places]]

    def moments(self, name: str) -> Moments:
        if name in self.variant.derived:
            mean, sd, mcse = _moments(flat(self.take([name], everywhere(self))[name]))
            return Moments(mean, sd, np.hypot(mcse, sd / np.sqrt(self.diagnostics["ess"])))
        return _moments(self._pooled(name, slice(None)), self.shares)

    @cached_property
    def evidence(self) -> Evidence:
        places = everywhere(self)
        names = list(map(str, self.tree["posterior"].data_vars))
        tree = relabelled(self.tree, self.take(names, places), self.diverging(places), self.shape)
        if constants := self.variant.constants:
            data = tree["constant_data"].to_dataset()
            filled = {name: xr.full_like(data[name], x) for name, x in constants.items()}
            tree["constant_data"] = data.assign(filled)
        return Evidence(self.value, self.se, self.method, self.diagnostics, tree)

    def _pooled(self, name: str, rows: np.ndarray | slice) -> np.ndarray:
        values = self.tree["posterior"].variables[name].values[0, rows]
        return values / self.variant.scales[name] if name in self.variant.scales else values


Posterior = Fitted | Reused


def everywhere(posterior: Posterior) -> Places:
    chain, draw = np.indices(posterior.shape)
    return chain, draw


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
