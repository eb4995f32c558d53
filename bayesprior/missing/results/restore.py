"""Rebuilding a saved fit, with the table or network that it came from."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...core.convergence import Convergence
from ..data.cases import Cases
from ..mechanisms import mechanism_from_saved
from ..network.incomplete import IncompleteNetwork
from ..table.incomplete import IncompleteTable
from .averaged import AveragedFit
from .fit import Arrays, Fit
from .population import Population
from .poststratified import PostStratifiedFit

_DATA_TYPES: dict[str, type[IncompleteTable | IncompleteNetwork]] = {
    "table": IncompleteTable,
    "network": IncompleteNetwork,
}


def fit_from_saved(header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]) -> Fit:
    if header["class"] == "average":
        return _average_from_saved(header, trees)
    population: Any = header.get("population") and Population.from_saved(header["population"])
    if header["class"] == "poststratified":
        return PostStratifiedFit.of(fit_from_saved(header["fit"], trees), population)
    return _DATA_TYPES[header["class"]]._restored_fit(
        Cases.from_saved(header["cases"], _arrays(trees["cases"])),
        header["own"],
        _arrays(trees["own"]),
        mechanism=mechanism_from_saved(header["mechanism"]),
        method=header["method"],
        idata=trees["idata"],
        diagnostics=header["diagnostics"] and Convergence(*header["diagnostics"]),
        population=population,
    )


def _average_from_saved(header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]) -> Fit:
    components, fits = header["parts"], {}
    for position, component in enumerate(components):
        prefix = f"{position}:"
        own = {key[len(prefix) :]: tree for key, tree in trees.items() if key.startswith(prefix)}
        fits[component["name"]] = fit_from_saved(component["fit"], own)
    weights = {component["name"]: component["weight"] for component in components}
    data_type = _DATA_TYPES.get(components[0]["fit"]["class"])
    average = AveragedFit if data_type is None else data_type._average_type()
    return average._mix(fits, weights, np.array(header["choices"]))


def _arrays(tree: xr.DataTree) -> Arrays:
    return {str(name): array.to_numpy() for name, array in tree.data_vars.items()}
