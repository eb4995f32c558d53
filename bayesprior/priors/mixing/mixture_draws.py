"""The mixture posterior: each draw taken from one candidate, in the posterior weights."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ...core.resampling import systematic
from ...density.model.bambi_models import has_group_effects
from .. import policy
from .posteriors import SAMPLE, Posterior, ReusedPosterior, relabelled
from .weights import Name


class OriginalData(NamedTuple):
    """The swept pm.Data as the user's model holds them, and which one scales each non-centred z."""

    data: Mapping[str, float]
    scaled: Mapping[str, str]


def shared_variables(posteriors: Sequence[Posterior]) -> list[str]:
    """The variables that every candidate has, with the same dimensions and labels."""
    first, *rest = (tree["posterior"].to_dataset() for tree in _distinct_trees(posteriors))

    def matches(name: str, other: xr.Dataset) -> bool:
        if name not in other.data_vars:
            return False
        ours, theirs = first.variables[name], other.variables[name]
        return (ours.dims, ours.shape[2:]) == (theirs.dims, theirs.shape[2:]) and all(
            first.get_index(dim).equals(other.get_index(dim)) for dim in ours.dims[2:]
        )

    return [str(name) for name in first.data_vars if all(matches(str(name), o) for o in rest)]


def mix_draws(
    names: Sequence[Name], posteriors: Sequence[Posterior], weights: np.ndarray, seed: int
) -> tuple[xr.DataTree, np.ndarray]:
    """Interleave the candidates' chains, using no draw twice; also return each draw's source.

    Chain c takes from each candidate's chain c, in order, so that R-hat and the effective sample
    size still see the chains that were run.
    """
    rng = np.random.default_rng(seed)
    shapes = np.array([posterior.shape for posterior in posteriors])
    chains = int(shapes[:, 0].min())
    most = min(shapes[:, 1].max(), policy.MOST_MIXTURE_DRAWS // chains)
    draws = int(1 / max(1 / most, np.max(weights / shapes[:, 1])) + 1e-6)
    # Stratified, so that each candidate's share of the draws is right to within one a chain.
    chosen = rng.permuted([systematic(weights, draws, rng) for _ in range(chains)], axis=1)

    variables = shared_variables(posteriors)
    divergences = np.zeros(chosen.shape, bool)
    positions, pieces = [], []
    for k in np.unique(chosen):
        chain, draw = np.nonzero(chosen == k)
        rank = np.arange(len(chain)) - np.searchsorted(chain, chain)
        index = (
            chain,
            ((rank + rng.random()) * shapes[k, 1] / np.bincount(chain)[chain]).astype(int),
        )
        pieces.append(posteriors[k].take(variables, index))
        divergences[chain, draw] = posteriors[k].diverging(index)
        positions.append(chain * draws + draw)
    order = np.argsort(np.concatenate(positions)).reshape(chosen.shape)
    values = {name: np.concatenate([piece[name] for piece in pieces])[order] for name in variables}

    tree = relabelled(posteriors[0].tree, values, divergences, (chains, draws))
    posterior = tree["posterior"].to_dataset()
    label = "candidate"
    while label in posterior.variables:
        label += "_"
    # A variable of text would break ArviZ's summaries and plots, which pass over a coordinate.
    sources = {label: (SAMPLE, labels(names)[chosen])}
    tree["sample_stats"] = tree["sample_stats"].to_dataset().assign_coords(sources)
    if not has_group_effects(posterior):
        tree["posterior"] = posterior.assign_coords(sources)
    if "constant_data" in tree.children:
        tree["constant_data"] = _shared_constants(posteriors)
        if not tree["constant_data"].data_vars:
            del tree["constant_data"]
    return tree, chosen


def rescale_to_original(
    tree: xr.DataTree, template: xr.DataTree, points: Mapping[str, np.ndarray], given: OriginalData
) -> None:
    """Make a sweep's mixture agree with the model as given, which PyMC will predict from.

    PyMC multiplies z by the model's one scale, not by each draw's, and recomputes every
    Deterministic that reads a pm.Data absent from ``constant_data``.
    """
    posterior = tree["posterior"]
    for name, key in given.scaled.items():
        if given.data.get(key):
            posterior[name] = posterior[name] * xr.Variable(SAMPLE, points[key] / given.data[key])
    source = template["constant_data"].to_dataset()
    data = tree["constant_data"].to_dataset() if "constant_data" in tree.children else xr.Dataset()
    tree["constant_data"] = data.assign(
        {key: xr.full_like(source[key], value) for key, value in given.data.items()}
    )


def labels(names: Sequence[Name]) -> np.ndarray:
    """Names as an array that netCDF can hold: numbers if all are, and otherwise text."""
    if all(isinstance(name, int | float) for name in names):
        return np.array(names)
    return np.array(list(map(str, names)))


def _distinct_trees(posteriors: Sequence[Posterior]) -> list[xr.DataTree]:
    return list({id(posterior.tree): posterior.tree for posterior in posteriors}.values())


def _shared_constants(posteriors: Sequence[Posterior]) -> xr.Dataset:
    first, *rest = (
        tree["constant_data"].to_dataset() if "constant_data" in tree.children else xr.Dataset()
        for tree in _distinct_trees(posteriors)
    )
    swept = {
        name
        for p in posteriors
        if isinstance(p, ReusedPosterior)
        for name in p.grid_point.constants
    }
    kept = [
        name
        for name, data in first.data_vars.items()
        if name not in swept and all(name in other and data.equals(other[name]) for other in rest)
    ]
    return first[kept]
