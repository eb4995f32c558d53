"""A Bambi model with the rows put back that ``dropna=True`` dropped for want of an outcome."""

from copy import copy, deepcopy
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import ModelError
from .bambi_models import _build, _unbuilt_copy


def with_blank_outcomes(model: Any) -> Any:
    """A built copy with NaN in its response. Priors and transforms keep the numbers they had."""
    data, response = model.data, model.response_term
    designs = {name: part.design for name, part in model.conditional_parameters.items()}
    parent = designs[model.family.likelihood.parent]
    outcomes = sorted(parent.model.response.var_names & {*data}, key=response.name.find)
    read = {name for design in designs.values() for name in design.model.var_names & {*data}}
    for name in sorted(read - {outcomes[0]}):
        if blanks := data[name].isna().sum():
            raise ModelError(
                f"The covariate {name!r} has {blanks} blanks, and Bambi gives it no model. Drop "
                "those rows, or write the model in PyMC with a distribution for it, as in "
                f"pm.Normal({name!r}, mu, sigma, observed=...)."
            )
    blank = data[outcomes[0]].isna().to_numpy()
    if not blank.any():
        return model
    is_binomial = model.family.likelihood.name in ("Binomial", "BetaBinomial")
    if np.squeeze(response.data).ndim > 1 and not is_binomial:
        raise ModelError(
            f"The response {response.name!r} has several columns, as a censored, weighted or "
            "multivariate one has, and Bambi cannot leave it blank. Write the model in PyMC."
        )
    stand_in = 0 if is_binomial else data[outcomes[0]].dropna().iloc[0]
    filled = data[sorted(read)].fillna({outcomes[0]: stand_in})

    new = _unbuilt_copy(model)
    for name, component in new.conditional_parameters.items():
        component.design = _evaluated(designs[name], filled)
        terms = type(component)(name, component.design, {}, new, component.is_parent).terms
        for label, old in component.terms.items():
            is_group = label in component.group_specific_terms
            if not is_group and np.shape(terms[label].data)[1:] != np.shape(old.data)[1:]:
                raise ModelError(
                    f"A level of {label!r} has no recorded outcome, so nothing can be said of it. "
                    "Drop its rows, or merge it with another level."
                )
            for field in ("prior", "alias", "hyperprior_alias"):
                if value := getattr(old, field, None):
                    setattr(terms[label], field, value)
        component.terms = {label: terms[label] for label in component.terms}
    whole = new.conditional_parameters[model.family.likelihood.parent].design.response
    new._response_component = type(model._response_component)(whole, new)
    term = new.response_term
    values = np.array(term.data, dtype=float)
    values.reshape(len(values), -1)[blank, 0] = np.nan
    if response.alias:
        term.alias = response.alias
    term.family = copy(term.family)
    term.family.get_data = lambda _: values
    return _build(new, model)


def _evaluated(design: Any, data: pd.DataFrame) -> Any:
    """The same terms on other rows. Each call in a formula holds namespaces, which are shared."""
    terms = [*design.model.common_terms, getattr(design.model.response, "term", None)]
    terms += [part for term in design.model.group_terms for part in (term.expr, term.factor)]
    calls = [call for term in terms for call in getattr(term, "components", ())]
    shared = {id(call.env): call.env for call in calls if hasattr(call, "env")}
    return type(design)(deepcopy(design.model, shared), data, design.env)
