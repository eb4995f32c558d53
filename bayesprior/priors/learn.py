"""Hyper-weights learnt from many data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import arviz_stats
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..core.errors import ConvergenceError, ModelError
from ..core.settings import generator
from .mixing.mixture_draws import labels
from .mixing.weights import Name, by_name
from .result import PriorSelection

_ATTEMPTS = ((1, 0.9), (4, 0.99))  # multiple of the draws, and NUTS's target acceptance
_LARGEST_R_HAT = 1.01
_LEAST_ESS = 400
_MOST_DIVERGING = 0.002


def learn_weights(
    selections: Sequence[PriorSelection] | Mapping[Any, PriorSelection],
    concentration: float | Mapping[Any, float] | Sequence[float] = 1.0,
    *,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Learn the hyper-weights from independent data sets that faced the same candidates.

    The PyMC model is weights ~ Dirichlet(concentration), with likelihood
    prod_d sum_i weights_i m_di, where m_di is the evidence of candidate i on data set d.

    Parameters
    ----------
    selections : list or dict of PriorSelection
        One for each data set. Their own weights play no part.
    concentration : float, or dict or list by candidate
        The Dirichlet's parameters; 1 is uniform.
    draws, chains, cores, random_seed, progressbar
        As in ``pm.sample``.

    Returns
    -------
    DataTree
        Its posterior has ``weights``, by ``candidate``. Their mean is the weight to give each
        candidate on the next data set.

    Raises
    ------
    ConvergenceError
        If R-hat, the effective sample size or divergences fail, even with more draws.
    """
    by_label = dict(selections if isinstance(selections, Mapping) else enumerate(selections))
    names, log_evidence = _evidence_matrix(by_label)
    each: Any = [concentration] * len(names) if np.isscalar(concentration) else concentration
    alpha = by_name(names, each, "concentration")
    if not alpha.all():
        raise ValueError("Every concentration must be positive.")

    coords = {"candidate": labels(names), "dataset": labels(list(by_label))}
    with pm.Model(coords=coords, model=None) as model:
        evidence = pm.Data("log_evidence", log_evidence, dims=("dataset", "candidate"))
        weights = pm.Dirichlet("weights", alpha, dims="candidate")
        relative = pt.exp(evidence - evidence.max(axis=1, keepdims=True))
        pm.Potential("likelihood", pt.log(relative @ weights).sum())

    rng = generator(random_seed)
    for multiple, target_accept in _ATTEMPTS:
        idata = pm.sample(
            draws * multiple,
            chains=chains,
            cores=cores,
            target_accept=target_accept,
            random_seed=rng,
            progressbar=progressbar,
            quiet=not progressbar,
            compute_convergence_checks=False,
            model=model,
        )
        r_hat = float(arviz_stats.rhat(idata)["weights"].max()) if chains > 1 else 1.0
        ess = float(arviz_stats.ess(idata)["weights"].min())
        diverging = float(idata["sample_stats"]["diverging"].mean())
        if r_hat <= _LARGEST_R_HAT and ess >= _LEAST_ESS and diverging <= _MOST_DIVERGING:
            return idata
    raise ConvergenceError(
        f"The weights did not converge: R-hat {r_hat:.3f}, effective sample size {ess:.0f}, "
        f"{diverging:.1%} divergent. Raise draws, or use a concentration of 1 or more."
    )


def _evidence_matrix(selections: Mapping[Any, PriorSelection]) -> tuple[Sequence[Name], np.ndarray]:
    if not selections or not all(isinstance(s, PriorSelection) for s in selections.values()):
        raise TypeError("learn_weights needs a list of results of select_prior or sweep_prior.")
    names = next(iter(selections.values())).names
    if len(names) < 2:
        raise ModelError("There is one candidate, so there are no weights to learn.")
    rows = []
    for label, selection in selections.items():
        values = dict(zip(selection.names, selection.table["log_evidence"], strict=True))
        if unshared := values.keys() ^ set(names):
            raise ModelError(
                f"Data set {label!r} and the first have different candidates: only one has "
                f"{unshared.pop()!r}."
            )
        rows.append([values[name] for name in names])
    return names, np.array(rows)
