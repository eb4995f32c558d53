"""Choosing among candidate priors by their evidence."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from ..core.progress import progress
from .engine import Engine, check_count, worth_pooling
from .fitter import Fitter, Options, seed_sequence
from .mixing.weights import Weights, normalised
from .models.comparable import checked_candidates, review_notes
from .models.comparison import Survey, improper_notes, survey
from .models.graphs import constant_value
from .result import PriorSelection
from .reuse.anchors import Group
from .reuse.prior_terms import PriorTerms


def select_prior(
    candidates: Mapping[Any, pm.Model],
    weights: Weights = None,
    *,
    method: str = "auto",
    potentials: Mapping[str, str] | None = None,
    tolerance: float = 0.05,
    reuse: bool | None = None,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    executor: Executor | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> PriorSelection:
    """Weigh candidate priors by their evidence, choose one, and mix their posteriors.

    Parameters
    ----------
    candidates : dict of name to pymc.Model or bambi.Model
        Any models of the same observed data; see `with_priors`. An improper prior is allowed if
        all of them share it.
    weights : dict or list, optional
        Your belief in each candidate before the data; equal by default, and scaled to sum to 1.
    method : {"auto", "quadrature", "bridge", "smc", "laplace"}
        As in `log_evidence`.
    potentials : dict, optional
        "prior" or "likelihood" for each ``pm.Potential`` of any candidate.
    tolerance : float
        The largest standard error accepted in a log evidence. Candidates that could change the
        choice get further draws.
    reuse : bool, optional
        Whether candidates that differ only in their priors may use each other's draws. By default
        they do under ``method="auto"``, unless quadrature is quick.
    draws, chains, cores : int
        For each fit.
    executor : concurrent.futures.Executor, optional
        Runs the fits, as ``client.get_executor()`` does on a Dask cluster. It does not change the
        result.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool

    Returns
    -------
    PriorSelection

    Raises
    ------
    ModelError
        If a candidate has no defined evidence, or they do not explain the same data.
    EvidenceError
        If the evidence of a candidate, which is named, cannot be trusted.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesprior as bp
    >>> with pm.Model() as normal:
    ...     theta = pm.Normal("theta", 0, 1.48)
    ...     x = pm.Normal("x", theta, 1, observed=4.5)
    >>> cauchy = bp.with_priors(normal, theta=pm.Cauchy.dist(0, 1))
    >>> candidates = {"normal": normal, "cauchy": cauchy}
    >>> sel = bp.select_prior(candidates, {"normal": 0.7, "cauchy": 0.3}, random_seed=1)
    >>> sel.best, sel.ml2
    ('normal', 'cauchy')
    """
    models = checked_candidates(candidates)
    names = tuple(models)
    check_count(len(names))
    mu = normalised(names, weights)
    options = Options(method, tolerance, draws, chains, cores)
    notes = review_notes(models)
    for_audit, for_fits, for_pools, for_blend = seed_sequence(random_seed).spawn(4)

    with progress("Weighing priors", len(names), progressbar) as advance:
        found = survey(models, potentials, for_audit)
        groups = [
            group
            for members in found.same_but_for_priors()
            if worth_pooling(reuse, options, found.targets[members[0]], len(members))
            and (group := _group(found, members))
        ]
        fitter = Fitter(names, found.targets.__getitem__, options, for_fits, executor, advance)
        engine = Engine(fitter, groups, found.same_evidence(), for_pools)
        engine.settle(mu)
        return PriorSelection(
            names=names,
            notes=(*notes, *improper_notes(found.targets[0])),
            _weights=mu,
            _scores=engine.scores,
            _posteriors=engine.posteriors(),
            _target=found.targets.__getitem__,
            _seed=int(for_blend.generate_state(1)[0]),
        )


def _group(found: Survey, members: list[int]) -> Group | None:
    """The terms in which some candidates' priors differ, unless those cannot be evaluated alone."""
    first = found.models[members[0]]
    if not all(isinstance(rv, TensorVariable) for rv in first.free_RVs):
        return None
    differing = [rv.name for rv in first.free_RVs if not found.all_share(rv.name, members)]
    if not differing:
        return None
    priors = {
        k: replace(
            PriorTerms.of(found.models[k], differing),
            log_constant=found.targets[k].log_prior_constant,
            log_constant_se=found.targets[k].log_prior_constant_se,
        )
        for k in members
    }
    data = [{v.name: constant_value(v) for v in found.models[k].data_vars} for k in members]
    private = [
        name
        for name in {name for own in data for name in own}
        if not all(name in own and np.array_equal(own[name], data[0][name]) for own in data)
    ]
    return Group(priors, private_data=private)
