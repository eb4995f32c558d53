"""The public entry point: one model to its evidence."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pymc as pm
import xarray as xr

from ..core.errors import EvidenceError
from ..core.progress import progress
from ..density.model.bambi_models import built, is_bambi_model, with_sampled_draws
from .checks.audit import audit
from .estimator import estimate, parse_settings
from .result import Evidence


def log_evidence(
    model: pm.Model | None = None,
    idata: xr.DataTree | None = None,
    method: str = "auto",
    potentials: Mapping[str, str] | None = None,
    random_seed: Any = None,
    *,
    tolerance: float = 0.05,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    timeout: float | None = 600,
    progressbar: bool = True,
) -> Evidence:
    """Compute the log marginal likelihood of a model, with its prior normalised.

    Parameters
    ----------
    model : pymc.Model, optional
        Taken from the enclosing ``with`` block if omitted. A Bambi model works too, and gets
        draws that its ``predict`` can use.
    idata : xarray.DataTree, optional
        Posterior draws of this model, for bridge sampling. If they fail a check, "auto" takes new
        ones and "bridge" raises.
    method : {"auto", "quadrature", "latent", "bridge", "smc", "laplace"}
        "auto" tries the methods that suit the model until one passes its checks. Quadrature needs
        one or two dimensions. Laplace's approximation has no error estimate and runs only by name.
    potentials : dict, optional
        For each ``pm.Potential``, whether it belongs to the "prior" or the "likelihood".
    random_seed : int or numpy.random.Generator, optional
        The same seed gives the same result, on any number of cores.
    tolerance : float
        The largest standard error to accept.
    draws, chains : int
        Posterior draws in each chain, and chains. Up to 16 times ``draws`` are taken if needed.
    cores : int, optional
        Threads to use; all by default.
    timeout : float or None
        Seconds after which to give up. Compiling, and one evaluation, are not cut short.
    progressbar : bool
        Whether to show progress on work that takes over a second.

    Returns
    -------
    Evidence

    Raises
    ------
    ModelError
        If the model has no defined evidence, or ``idata`` is of another model.
    EvidenceError
        If the estimate cannot be trusted, or time runs out. Its ``estimate`` is what was rejected.

    Examples
    --------
    >>> import bayesprior as bp, pymc as pm
    >>> with pm.Model() as model:
    ...     theta = pm.Cauchy("theta", 0, 1)
    ...     x = pm.Normal("x", theta, 1, observed=4.5)
    >>> round(bp.log_evidence(model).value, 4)
    -4.0447
    """
    settings = parse_settings(
        method,
        random_seed,
        tolerance=tolerance,
        draws=draws,
        chains=chains,
        cores=cores,
        timeout=timeout,
    )
    if is_bambi_model(model):
        model = built(model)
        idata = with_sampled_draws(model, idata)
    with progress("Evidence", progressbar, timeout, error=EvidenceError) as advance:
        advance(0, "checking the model")
        audited = audit(model, potentials, random_seed=settings.rng)
        found = estimate(audited, method, settings, idata, partial(advance, 0))
    return found.evidence()
