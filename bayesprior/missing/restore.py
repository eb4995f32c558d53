"""Rebuilding a saved fit, with the table or network that it came from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from ..core.convergence import Convergence
from .answer.fit import Fit
from .ask.mechanisms import effective_departures, mechanism_from_saved
from .ask.population import Population
from .categorical.estimator import Plan
from .categorical.posterior import Linearised, Sampled
from .data.cases import Cases
from .network.incomplete import IncompleteNetwork
from .table.incomplete import IncompleteTable


def fit_from_saved(
    header: Mapping[str, Any], trees: Mapping[str, xr.DataTree], at: str = ""
) -> Fit:
    """``at`` starts the names of the trees that are its own."""
    if header["class"] == "average":
        parts = list(enumerate(header["parts"]))
        fits = {one["name"]: fit_from_saved(one["fit"], trees, f"{at}{i}:") for i, one in parts}
        weights = {one["name"]: one["weight"] for _, one in parts}
        return next(iter(fits.values())).mixture(fits, weights, np.array(header["choices"]))
    fit = _whole(header.get("fit", header), trees, at)  # earlier files nest a reweighted fit
    if not header.get("population"):
        return fit
    found = fit.posterior.poststratified(Population.from_saved(header["population"]))
    if isinstance(found, Linearised):  # whose saved draws are already the population's
        found = replace(found, stored=trees[f"{at}idata"])
    return replace(fit, posterior=found)


def _whole(header: Mapping[str, Any], trees: Mapping[str, xr.DataTree], at: str) -> Fit:
    case_arrays, arrays = (
        {str(name): array.to_numpy() for name, array in trees[at + key].data_vars.items()}
        for key in ("cases", "own")
    )
    cases, own = Cases.from_saved(header["cases"], case_arrays), header["own"]
    mechanism, method = mechanism_from_saved(header["mechanism"]), header["method"]
    kind: Any = IncompleteTable if header["class"] == "table" else IncompleteNetwork
    data = kind._restored(cases, own, arrays.pop("prior", None))
    idata, seed = trees[f"{at}idata"], own.get("seed")
    departures, draws = effective_departures(mechanism, cases), idata["posterior"].to_dataset()
    cells, more, values = data._unlabelled(draws, departures, seed is not None)
    more |= {name: arrays[name] for name in ("estimate", "concentration") if name in arrays}
    was_linearised = seed is not None or "estimate" in more
    plan, sample = Plan(method, departures, values), (draws.sizes["chain"], draws.sizes["draw"])
    diagnostics = header["diagnostics"] and Convergence(*header["diagnostics"])
    shared: dict[str, Any] = {"stored": idata, "diagnostics": diagnostics}
    estimator = data._estimator if was_linearised else data._dirichlet
    if "chains" in own:
        estimator = data._augmented.restored(own, arrays)
    elif kind is IncompleteTable and estimator.can_model:
        estimator = data._enumerated
    fields = estimator, plan, sample, cells, more
    # Earlier files hold only the draws of these methods, although their moments need none.
    is_matched = method == "collapse" or (method == "laplace" and kind is IncompleteTable)
    if was_linearised or (is_matched and "concentration" not in more and estimator.is_exact):
        if kind is IncompleteNetwork and not was_linearised:
            more["estimate"] = estimator.tables_at(departures, values)
        return data._fit_type(data, mechanism, Linearised(*fields, seed=seed, **shared))
    return data._fit_type(data, mechanism, Sampled(*fields, **shared))
