"""Unconstrained draws as a labelled ArviZ tree."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from pytensor.graph import Constant
from pytensor.graph.traversal import ancestors

from .numpy_backend.interpreter import Program
from .terms import is_random

if TYPE_CHECKING:
    from .log_density import Density

MOST_VALUES = 50_000_000
"""A Deterministic with more values than this, over all draws, is left out."""


def build_idata(
    density: "Density", points: np.ndarray, sample_stats: Mapping[str, np.ndarray]
) -> xr.DataTree:
    parts = density.parts
    graphs = density.blueprint.terms.deterministics
    count = points.shape[0] * points.shape[1]
    examples = density.run(density.blueprint.program("deterministics"), points[:1, :1])
    kept = tuple(
        name
        for name, example in zip(graphs, examples, strict=True)
        if example.size * count <= MOST_VALUES and not is_random(graphs[name])
    )
    program = density.blueprint.keep(("named", kept), lambda: Program([graphs[n] for n in kept]))
    posterior = density.values(points) | dict(zip(kept, density.run(program, points), strict=True))

    in_observed = set(ancestors(parts.observed.values()))
    constants = {
        variable.name: np.array(
            variable.data if isinstance(variable, Constant) else density.data[variable]
        )
        for variable in parts.data
        if variable not in in_observed
    }
    stats = dict(sample_stats)
    if "lp" not in stats:
        stats["lp"] = density.log_density(points)

    def labelled(arrays: Mapping[str, np.ndarray], leading: tuple[str, ...]) -> xr.Dataset:
        variables, coords = {}, {}
        for name, array in arrays.items():
            dims = (*leading, *parts.dims_of(name, array.ndim - len(leading)))
            variables[name] = (dims, array)
            for dim, length in zip(dims, array.shape, strict=True):
                coords[dim] = parts.labels_of(dim, length).to_numpy()
        return xr.Dataset(variables, coords, attrs={"inference_library": "bayesprior"})

    groups = {
        "posterior": labelled(posterior, ("chain", "draw")).assign_coords(
            chain=np.arange(points.shape[0]), draw=np.arange(points.shape[1])
        ),
        "sample_stats": labelled(stats, ("chain", "draw")),
        "observed_data": labelled(density.observed, ()),
    }
    if constants:
        groups["constant_data"] = labelled(constants, ())
    if omitted := [name for name in graphs if name not in kept]:
        groups["posterior"].attrs["omitted_deterministics"] = ", ".join(omitted)
    return xr.DataTree.from_dict(groups)
