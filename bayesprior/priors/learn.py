"""Hyper-weights learnt from many data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from ..core.convergence import diagnose
from ..core.errors import ConvergenceError, ModelError
from ..core.settings import generator
from . import policy
from .mixing.mixture_draws import labels
from .mixing.weights import Name, by_name
from .result import PriorSelection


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
    for multiple, target_accept in policy.NUTS_ATTEMPTS:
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
        diverging = float(idata["sample_stats"]["diverging"].mean())
        convergence = diagnose(idata["posterior"]["weights"].to_numpy(), diverging)
        if convergence.passes(chains, draws * multiple):
            return idata
    raise ConvergenceError(
        f"The weights did not converge: {convergence}. "
        "Raise draws, or use a concentration of 1 or more."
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
