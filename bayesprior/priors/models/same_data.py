"""Whether candidates explain the same data, so that their evidence can be compared."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.censored import CensoredRV
from pymc.model.core import BaseModel
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from ...core.errors import ModelError
from ...density.model.bambi_models import unwrapped
from ...density.model.graphs import constant_value, parents
from ...density.model.marks import marks_of
from ...density.model.observations import Measure, measure_of
from ...density.model.variables import ModelVariables
from ...evidence.result import Evidence
from ..mixing.weights import Name

Observations = dict[str, tuple[np.ndarray, Measure]]
"""Each observed variable's values, and the measure that its likelihood is a density for."""


def checked_candidates(candidates: Any, allow_fits: bool = False) -> dict[Name, Any]:
    """The candidates as a dict of PyMC models, and of `Evidence` if that is allowed."""
    if not isinstance(candidates, Mapping):
        raise TypeError(
            "candidates must be a dict of name to pm.Model, such as "
            f"{{'normal': model_1, 'cauchy': model_2}}; found {type(candidates).__name__}."
        )
    if not candidates:
        raise ValueError("There are no candidates; give at least one model.")
    candidates = {name: unwrapped(model) for name, model in candidates.items()}
    for name, model in candidates.items():
        if not (isinstance(model, BaseModel) or (allow_fits and isinstance(model, Evidence))):
            raise TypeError(
                f"Candidate {name!r} is a {type(model).__name__}, not a pm.Model. "
                "bp.with_priors(model, variable=prior) makes a candidate from a prior."
            )
    return {_plain_name(name): model for name, model in candidates.items()}


def _plain_name(name: Any) -> Name:
    if isinstance(name, tuple):
        return tuple(map(_plain_name, name))
    if isinstance(name, np.generic):
        name = name.item()
    if not isinstance(name, str | int | float) or name != name:
        raise TypeError(f"A candidate's name must be text, a number or a tuple; found {name!r}.")
    return name


def notes_from_marks(candidates: Mapping[Name, pm.Model]) -> list[str]:
    """Notes from the table or network that built a model, which may also refuse the comparison."""
    marks = dict.fromkeys(mark for model in candidates.values() for mark in marks_of(model))
    return list(dict.fromkeys(note for mark in marks for note in mark(candidates)))


def check_same_data(candidates: Mapping[Name, pm.Model | Evidence]) -> None:
    """Raise unless all have the same observed values, with likelihoods in the same units."""
    (first, model), *others = candidates.items()
    expected = _observations(first, model) if others else {}
    for name, other in others:
        found = _observations(name, other)
        pair = f"candidates {first!r} and {name!r}"
        for variable in expected | found:
            if variable not in expected or variable not in found:
                raise ModelError(
                    f"Only one of {pair} observes {variable!r}. Evidence compares models of the "
                    "same data: give them the same observed variables, under the same names."
                )
            _check_variable(variable, pair, expected[variable], found[variable])


def mark_copied_data(original: pm.Model, copy: pm.Model) -> None:
    """Record which ``pm.Data`` each of a copy's began as, for `check_copied_data`."""
    for data in copy.data_vars:
        if data.name in original.named_vars:
            data.tag.origin = _origin(original[data.name])


def _origin(data: Variable) -> str:
    return getattr(data.tag, "origin", data.auto_name)


def check_copied_data(candidates: Mapping[Name, pm.Model]) -> None:
    """Raise if ``pm.set_data`` has given a model and its `with_priors` copy other covariates.

    A single number that only priors read is a hyperparameter, and may differ.
    """
    seen: dict[str, tuple[Name, np.ndarray]] = {}
    for name, model in candidates.items():
        read = set(ancestors([*model.basic_RVs, *model.potentials]))
        in_likelihood = {data for rv in model.observed_RVs for data in parents(model, rv)}
        for data in (data for data in model.data_vars if data in read):
            value = constant_value(data)
            first, other = seen.setdefault(_origin(data), (name, value))
            if not isinstance(value, np.ndarray) or np.array_equal(value, other, equal_nan=True):
                continue
            if data in in_likelihood or max(len(np.unique(x)) for x in (value, other)) > 1:
                raise ModelError(
                    f"The pm.Data {data.name!r} differs between candidates {first!r} and {name!r}, "
                    "which with_priors made from one model: pm.set_data changes only the model "
                    "that it is given. Call with_priors after it. To compare values on purpose, "
                    "build each model by itself, or use sweep_prior."
                )


def _check_variable(
    variable: str, pair: str, ours: tuple[np.ndarray, Measure], theirs: tuple[np.ndarray, Measure]
) -> None:
    (values, one), (other_values, other) = ours, theirs
    if not np.array_equal(values, other_values) or one.positions != other.positions:
        raise ModelError(
            f"The observed values of {variable!r} differ between {pair}. Evidence compares models "
            "of the same rows, in the same order and on the same scale: to model log(y), use a "
            "LogNormal on y."
        )
    if one.point_masses != other.point_masses:
        raise ModelError(
            f"Of {pair}, one gives values of {variable!r} a probability and the other a density "
            "(discrete, censored or hurdle against continuous), so their ratio would depend on "
            "the units. Round or censor both alike; a discrete CustomDist needs dtype='int64'."
        )
    if one.weights != other.weights:
        raise ModelError(
            f"The weights of {variable!r} differ between {pair}. They say how often each row "
            "counts, so they are part of the data, and evidence compares models of the same data."
        )
    if one.manifold != other.manifold:
        raise ModelError(
            f"The likelihoods of {variable!r} in {pair} are densities on different spaces (such "
            "as a simplex and all of space), so their ratio has no meaning."
        )


def hidden_data_message(potential: str) -> str:
    return (
        f"The likelihood Potential {potential!r} may differ between the candidates, and a "
        "Potential does not show which of its numbers are data. Write it as "
        "pm.CustomDist(name, *parameters, logp=..., observed=data)."
    )


def _observations(name: Name, candidate: pm.Model | Evidence) -> Observations:
    if isinstance(candidate, Evidence):
        return _recorded_observations(name, candidate)
    variables = ModelVariables.without_roles(candidate)
    values = {rv: np.asarray(constant_value(data)) for rv, data in variables.observed.items()}
    return {rv.name: (x, measure_of(variables, rv, x)) for rv, x in values.items()}


def _recorded_observations(name: Name, fit: Evidence) -> Observations:
    group = fit.idata.children.get("observed_data")
    if group is not None and "likelihood_potential" in group.attrs:
        raise ModelError(hidden_data_message(group.attrs["likelihood_potential"]))
    if group is None or not group.data_vars:
        raise ModelError(
            f"The Evidence {name!r} holds no observed data to compare. Pass its model."
        )
    found = {}
    for variable, array in group.data_vars.items():
        # The earliest files record no measure, and only the type of the values hints at it.
        guess = {"positions": "", "manifold": "", "weights": ""}
        guess["point_masses"] = "none" if array.dtype.kind == "f" else "all"
        measure = Measure(**{key: array.attrs.get(key, text) for key, text in guess.items()})
        found[str(variable)] = array.values, measure
    return found


def observed_measure_reads(model: pm.Model, rv: Variable) -> set[Variable]:
    """What an observed variable's values and censoring limits are computed from."""
    limits = rv.owner.inputs[1:] if isinstance(rv.owner.op, CensoredRV) else []
    return set(ancestors([model.rvs_to_values[rv], *limits], blockers=model.basic_RVs))
