"""A new candidate from a model: its prior cut to a region."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from ...core.errors import ModelError, unknown_choice
from ...core.isolation import graph_work
from ...density.model.bambi_blanks import remember_copy
from ...density.model.editing import ModelEditor
from ...density.model.graphs import rebound
from ...density.model.marks import constraint
from ...density.model.variables import pymc_model
from .same_data import mark_copied_data

_HOW = (
    "Compare the variables of the model that it is given, and join comparisons with & or |, as in "
    'lambda m: (m["a"] < m["b"]) & (m["b"] < m["c"]).'
)


def with_constraint(model: pm.Model, condition: Callable[[pm.Model], Any]) -> pm.Model:
    """Copy a model, with its prior cut to a region and renormalised, as for an order restriction.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        It is left as it is.
    condition : callable
        Takes the copy, and returns a comparison of its variables, or an array or list of
        comparisons that must all hold.

    Returns
    -------
    pymc.Model
        With a Potential, ``constraint``, that needs no entry in ``potentials=``. The joint prior
        is what is cut, so the priors of a constrained variable's parents may change too.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesprior as bp
    >>> with pm.Model() as model:
    ...     theta = pm.Normal("theta", 0, 1)
    ...     x = pm.Normal("x", theta, 1, observed=2)
    >>> positive = bp.with_constraint(model, lambda m: m["theta"] > 0)
    >>> sel = bp.select_prior({"positive": positive, "any": model}, random_seed=1)
    >>> round(sel.bayes_factor("positive", "any").value, 4)
    1.8427
    """
    if not callable(condition):
        raise TypeError(f"condition must be a function of the model. {_HOW}")
    original = pymc_model(model)
    copy = ModelEditor(original).finish()
    mark_copied_data(original, copy)
    name = "constraint"
    while name in copy.named_vars:
        name += "_"
    holds = _region(copy, condition)
    with graph_work(), copy:
        pm.Potential(name, constraint(holds))
    remember_copy(copy, model, partial(with_constraint, condition=partial(rebound, holds)))
    return copy


def _region(model: pm.Model, condition: Callable[[pm.Model], Any]) -> TensorVariable:
    try:
        found = condition(model)
    except KeyError as error:
        raise ModelError(unknown_choice("variable", error.args[0], model.named_vars)) from error
    except TypeError as error:  # as from `and`, `or` and a < b < c
        error.add_note(_HOW)
        raise
    conditions = list(found) if isinstance(found, list | tuple) else [found]
    if not conditions or not all(
        isinstance(one, TensorVariable) and one.dtype == "bool" for one in conditions
    ):
        raise ModelError(
            f"The condition gave {found!r}, which is not a comparison. {_HOW} For an equality, "
            "fix the variable by with_priors."
        )
    holds = reduce(pt.and_, [one.all() for one in conditions])
    read = set(ancestors([holds], blockers=model.basic_RVs))
    is_foreign = any(isinstance(v.type, pt.random.type.RandomType) for v in read)
    if is_foreign or read.isdisjoint(model.free_RVs) or not read.isdisjoint(model.observed_RVs):
        raise ModelError(f"The condition must read this model's unknowns, and no others. {_HOW}")
    return holds
