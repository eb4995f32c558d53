"""The public entry point: a model and one of its priors to the class of priors near it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from ...core.alignment import Labelled
from ...core.errors import EvidenceError, ModelError, unknown_choice
from ...core.progress import progress
from ...density.log_density import Density
from ...density.model.bambi_models import sampled_name
from ...density.model.variables import ModelVariables, pymc_model
from ...evidence.checks.audit import AuditedModel, audit
from ...evidence.estimator import Timeout, estimate, parse_settings, time_limits
from ...evidence.result import Evidence
from .. import policy
from ..models.audited import check_same_improper, naming_candidate
from .conditional import ConditionalPosteriors
from .parameter import Parameter, check_parameter
from .reparametrise import FIXED, equivalent_forms, with_fixed_value, with_flat_prior
from .result import KINDS, Contamination, NodeTable, check_epsilon
from .search import NodeSearch


def contaminate(
    model: pm.Model,
    var_name: str,
    epsilon: float = 0.1,
    kind: str = "any",
    *,
    mode: ArrayLike | None = None,
    potentials: Mapping[str, str] | None = None,
    tolerance: float = 0.05,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    timeout: Timeout = "auto",
    random_seed: Any = None,
    progressbar: bool = True,
) -> Contamination:
    """Doubt one prior: consider every (1 - epsilon) x that prior + epsilon x another.

    The other prior lies on the same support, and is independent of the variable's parents. All
    other unknowns keep their priors.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        It is left as it is.
    var_name : str
        A free variable, of at most 4 dimensions.
    epsilon : float
        The share of the prior that is in doubt.
    kind : {"any", "symmetric_unimodal"}
        Any distribution, or one that falls away evenly from the mode of the base prior, as far as
        the support reaches. For a vector, symmetric means spherical.
    mode : float or array, optional
        The centre of that symmetry, if not the mode.
    potentials, tolerance, draws, chains, cores, timeout, random_seed, progressbar
        As in `select_prior`. More draws give the ranges smaller errors.

    Returns
    -------
    Contamination

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesprior as bp
    >>> with pm.Model() as model:
    ...     theta = pm.Normal("theta", 0, 2**0.5)
    ...     x = pm.Normal("x", theta, 1, observed=4)
    >>> low, high = bp.contaminate(model, "theta", 0.1, random_seed=1).mean_range("theta")
    >>> round(low, 1), round(high, 1)
    (2.5, 4.1)
    """
    check_epsilon(epsilon)
    if kind not in KINDS:
        raise ValueError(unknown_choice("kind", kind, KINDS))
    if mode is not None and kind == "any":
        raise ValueError("mode= applies only to kind='symmetric_unimodal'.")
    whole, each_fit = time_limits(timeout)
    settings = parse_settings(
        "auto",
        random_seed,
        tolerance=tolerance,
        draws=draws,
        chains=chains,
        cores=cores,
        timeout=each_fit,
    )
    model, rng = pymc_model(model), settings.rng
    free = [rv.name for rv in model.free_RVs]
    name = var_name if var_name in free else sampled_name(model, var_name)
    if name not in free:
        raise ModelError(unknown_choice("free variable", var_name, free))

    with progress("Contaminating the prior", progressbar, whole, error=EvidenceError) as advance:
        status = partial(advance, 0)
        audited = audit(model, potentials, allow_improper=True, random_seed=rng)
        check_parameter(audited, name)
        is_tiny = audited.density.size <= 2 and not audited.density.discrete.any()
        longer = replace(settings, draws=settings.draws * (policy.TINY_EFFORT if is_tiny else 1))
        base = estimate(audited, "auto", longer, status=status).evidence()
        parameter = Parameter(audited.density, name, base.idata["posterior"].to_dataset())
        centre = None if kind == "any" else _centre(model, parameter, mode)

        fixed: dict[pm.Model, AuditedModel] = {}

        def fit(form: pm.Model, value: np.ndarray) -> Evidence:
            label = f"{name} = {np.array2string(value, precision=4)}"
            with naming_candidate(label):
                if form in fixed:
                    own = fixed[form].with_data({FIXED: value}, rng)
                else:
                    held = with_fixed_value(form, name, np.asarray(value))
                    own = fixed[form] = audit(
                        held, potentials, allow_improper=True, random_seed=rng
                    )
                check_same_improper(("as given", audited), (label, own))
                found = estimate(own, "auto", settings, status=status).evidence()
            return replace(found, value=found.value - base.value, se=np.hypot(found.se, base.se))

        nodes, each = _sizes(audited.density, name, settings.size)
        most_epsilon = max(epsilon, policy.MOST_EPSILON)

        def started(form: pm.Model) -> NodeSearch:
            density = Density(ModelVariables.of(with_flat_prior(form, name), potentials))
            posteriors = ConditionalPosteriors(parameter, density, each, rng)
            search = NodeSearch(posteriors, partial(fit, form), epsilon, most_epsilon, rng)
            search.start()
            return search

        searches = []
        for form in equivalent_forms(model, name):
            searches.append(started(form))
            if searches[-1].overlap >= policy.GOOD_ESS_SHARE:
                break
        search = max(searches, key=lambda one: one.overlap)
        search.run(nodes, status)
        posteriors = search.posteriors

    kept = search.nodes[search.kept()]
    table = NodeTable(
        log_ratios=kept["log_ratio"],
        log_ratio_se=np.array([anchor.se for anchor in posteriors.anchors])[kept["anchor"]],
        weights=kept["weights"],
        is_outer=search.space.is_outer(kept["coordinates"]),
    )
    return Contamination(
        var_name=name,
        epsilon=float(epsilon),
        kind=kind,
        mode=None if centre is None else centre.tolist(),
        base=base,
        fits=len(searches) + len(posteriors.anchors),
        _most_epsilon=most_epsilon,
        _dimension=search.space.size,
        _nodes=table,
        _shells=None if centre is None else search.shells(centre),
        _draws=partial(posteriors.draws, kept),
    )


def _centre(model: pm.Model, parameter: Parameter, mode: ArrayLike | None) -> np.ndarray:
    if np.prod(parameter.shape) != parameter.draws.shape[1]:
        raise ModelError(
            f"The elements of {parameter.name!r} are tied together, so no sphere lies in its "
            "support. Use kind='any'."
        )
    if mode is None:
        return parameter.mode(model)
    given = Labelled.of(mode)
    own = ModelVariables.without_roles(model).dimensions(parameter.name, parameter.shape)
    centre = given.along(own, "mode=").astype(float)
    if centre.shape not in ((), parameter.shape) or not np.isfinite(centre).all():
        raise ValueError(f"mode must be finite, with the shape {parameter.shape}; found {mode}.")
    return np.broadcast_to(centre, parameter.shape)


def _sizes(density: Density, name: str, draws: int) -> tuple[int, int]:
    """The number of nodes, and of draws at each."""
    size = int(density.mask([name]).sum())
    if size == density.size:
        return policy.NODES_ALONE * size, 1
    nodes, share = policy.NODES_AND_SHARE_OF_DRAWS[size > 1]
    return nodes * size, max(1, int(share * draws) // policy.NODE_BATCHES) * policy.NODE_BATCHES
