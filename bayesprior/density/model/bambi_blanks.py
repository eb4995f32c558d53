"""A Bambi model with the rows put back that ``dropna=True`` dropped for want of an outcome."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import reduce
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pymc as pm

from ...core.alignment import FRAME_ROWS
from ...core.errors import ModelError
from .bambi_models import (
    _build,
    _centring,
    _check_response,
    _label,
    _unbuilt_copy,
    built,
    is_bambi_model,
    unwrapped,
)

_MAKE_AGAIN = "Make the Bambi model again from the frame as it is now."


class BambiResponse(NamedTuple):
    """How a response stands for the ``columns`` of the user's ``frame`` that have its blanks.

    A categorical one has each level's ``codes``, and a function of a column its ``transform``.
    """

    name: str
    frame: pd.DataFrame
    columns: tuple[str, ...]
    codes: dict[Any, int] | None
    is_ordered: bool
    transform: Callable[[pd.DataFrame], Any] | None


class _Derivation(NamedTuple):
    """A Bambi model, the edits that made a PyMC model of it, and the names that this had."""

    origin: Any
    edits: tuple[Callable[[Any], pm.Model], ...]
    names: frozenset[str]


# Not an attribute of the copy, which must pickle without the namespaces that a formula holds.
_derivations: WeakKeyDictionary[pm.Model, _Derivation] = WeakKeyDictionary()


def remember_copy(result: pm.Model, source: Any, edit: Callable[[Any], pm.Model]) -> None:
    """Note how a copy came from a Bambi model, so that `remade` can make it again."""
    names = frozenset(result.named_vars)
    if is_bambi_model(source):
        origin = _unbuilt_copy(source)
        origin.data = source.data.copy(deep=False)
        _derivations[result] = _Derivation(origin, (edit,), names)
    elif before := _derivations.get(source):
        added = source.named_vars.keys() - before.names
        _derivations[result] = _Derivation(before.origin, (*before.edits, edit), names - added)


def remade(model: Any, change: Callable[[Any], Any]) -> Any:
    """Change a Bambi model, or the one that a copy came from, and edit that as the copy was.

    Any other model, and any for which ``change`` gives None, is returned as it is.
    """
    origin, added = model, []
    edits: tuple[Callable[[Any], pm.Model], ...] = ()
    if isinstance(model, pm.Model) and model in _derivations:
        origin, edits, names = _derivations[model]
        added = sorted(model.named_vars.keys() - names)
    if not is_bambi_model(origin) or (changed := change(origin)) is None:
        return model
    if added:
        raise ModelError(
            f"{added[0]!r} was added to a copy of a Bambi model, and would be lost in making the "
            "copy again, as this call must. Leave it out, or write the model in PyMC."
        )
    return reduce(lambda one, edit: edit(one), edits, changed)


def with_blank_outcomes(model: Any) -> tuple[Any, BambiResponse | None]:
    """A Bambi model, or a copy of one, as a PyMC model with NaN in its response.

    Priors and transforms keep the numbers they had. Any other model is returned as it is.
    """
    response = None

    def restored(origin: Any) -> Any:
        nonlocal response
        if (rows := _recorded_rows(origin)).min() >= 0:
            return None
        _check_response(built(origin))
        return _with_rows(origin, rows, response := _response(origin, rows))

    model = unwrapped(remade(model, restored))
    if response:
        model.set_dim(FRAME_ROWS, len(response.frame), list(response.frame.index))
    return model, response


def _parent(model: Any) -> Any:
    return model.conditional_parameters[model.family.likelihood.parent]


def _recorded_rows(model: Any, design: Any = None) -> np.ndarray:
    """For each row of the frame, its place among those that Bambi kept, or -1.

    Bambi holds the user's own frame, which may have been edited since, and a copy of those rows.
    """
    now, made = model.data, (design or _parent(model).design).data
    if gone := sorted(set(made) - set(now)):
        raise ModelError(f"The frame has lost {gone[0]!r} since the model was made. {_MAKE_AGAIN}")
    if now.index.is_unique and made.index.is_unique:
        rows = made.index.get_indexer(now.index)
    else:
        complete = now[list(made)].notna().all(axis=1).to_numpy()
        rows = np.where(complete, complete.cumsum() - 1, -1)
    if not made.index.equals(now.index[rows >= 0][rows[rows >= 0].argsort()]):
        raise ModelError(f"The frame's rows have changed since the model was made. {_MAKE_AGAIN}")
    return rows


def _response(model: Any, rows: np.ndarray) -> BambiResponse:
    term, design, blank = model.response_term, _parent(model).design, rows < 0
    [part], frame = term.term.components, model.data.copy(deep=False)
    outcomes = design.model.response.var_names & {*frame}
    if part.kind == "proportion":
        outcomes = {part.call.args[0].name}
    elif np.squeeze(term.data).ndim > 1:
        raise ModelError(
            f"The response {term.name!r} has several columns, as a censored, weighted or "
            "multivariate one has, and Bambi cannot leave it blank. Write the model in PyMC."
        )
    for component in model.conditional_parameters.values():
        terms = [*component.design.model.common_terms, *component.design.model.group_terms]
        outcomes = outcomes.difference(*(one.var_names for one in terms))
    for component in model.conditional_parameters.values():
        own = _recorded_rows(model, component.design)
        for name in sorted({*component.design.data} - outcomes):
            _check_covariate(frame[name], component.design.data[name], own)

    is_blank_now = frame[sorted(outcomes)][blank].isna()
    if not outcomes or is_blank_now.any(axis=1).nunique() > 1:
        raise ModelError(f"The frame's blanks have changed since the model was made. {_MAKE_AGAIN}")
    columns = tuple(is_blank_now.columns[is_blank_now.any()]) or tuple(sorted(outcomes))
    for name in columns:
        frame[name] = design.data[name].array.take(rows, allow_fill=True)

    codes, levels = None, part.levels
    if part.kind == "categoric":
        is_binary = model.family.likelihood.name == "Bernoulli"
        is_success = [str(level) == str(term.success) for level in levels]
        codes = {x: int(is_success[at]) if is_binary else at for at, x in enumerate(levels)}
    is_ordered = "threshold" in model.family.likelihood.params
    is_ordered |= bool(getattr(frame[columns[0]].dtype, "ordered", False))
    is_function = part.kind == "numeric" and hasattr(part, "call")
    transform = part.eval_new_data if is_function else None
    return BambiResponse(_label(term), frame, columns, codes, is_ordered, transform)


def _check_covariate(now: pd.Series, made: pd.Series, rows: np.ndarray) -> None:
    if blanks := now.isna().sum():
        raise ModelError(
            f"The covariate {now.name!r} has {blanks} blanks, and Bambi gives it no model. Drop "
            "those rows, or write the model in PyMC with a distribution for it, as in "
            f"pm.Normal({now.name!r}, mu, sigma, observed=...)."
        )
    if not np.array_equal(now.to_numpy()[rows >= 0], made.to_numpy()[rows[rows >= 0]]):
        raise ModelError(
            f"The column {now.name!r} has changed since the model was made, and Bambi kept no "
            f"copy of it for the rows that have blanks. {_MAKE_AGAIN}"
        )


def _with_rows(model: Any, rows: np.ndarray, response: BambiResponse) -> Any:
    """A built copy with every row, which is the same model of the recorded ones."""
    old_term, blank = model.response_term, rows < 0
    is_binomial = old_term.term.kind == "proportion"
    stand_ins = response.frame[list(response.columns)][~blank].iloc[0].to_dict()
    filled = response.frame.fillna(dict.fromkeys(stand_ins, 0) if is_binomial else stand_ins)

    new = _unbuilt_copy(model)
    # Bambi would centre the predictors on all the rows, and so move the intercept's prior.
    new.center_predictors, new.centred_at = False, dict(_centring(model))
    for name, component in new.conditional_parameters.items():
        own = _recorded_rows(model, component.design)
        component.design = _evaluated(component.design, filled)
        terms = type(component)(name, component.design, {}, new, component.is_parent).terms
        for label, old in component.terms.items():
            _check_term(label, terms[label], old, own)
            for field in ("prior", "alias", "hyperprior_alias"):
                if value := getattr(old, field, None):
                    setattr(terms[label], field, value)
        if model.center_predictors and component.intercept_term:
            for label, old in component.common_terms.items():
                terms[label].data = terms[label].data - old.data.mean(axis=0)
        component.terms = {label: terms[label] for label in component.terms}

    new._response_component = type(model._response_component)(_parent(new).design.response, new)
    term = new.response_term
    values = np.array(term.data, dtype=float)
    recorded = np.array(old_term.data, dtype=float).reshape(len(old_term.data), -1)
    values.reshape(len(values), -1)[:, 0] = np.where(blank, np.nan, recorded[rows, 0])
    if old_term.alias:
        term.alias = old_term.alias
    term.family = copy(term.family)
    term.family.get_data = lambda _: values
    return _build(new, model)


def _check_term(label: str, new: Any, old: Any, rows: np.ndarray) -> None:
    """A new group only adds an effect. Any other change to a term would make another model."""
    found, expected = (getattr(term, "predictor", term.data) for term in (new, old))
    if np.shape(found)[1:] != np.shape(expected)[1:]:
        raise ModelError(
            f"A level of {label!r} has no recorded outcome, so nothing can be said of it. "
            "Drop its rows, or merge it with another level."
        )
    if not np.allclose(found[rows >= 0], expected[rows[rows >= 0]], 1e-9, 0, equal_nan=True):
        raise ModelError(
            f"The term {label!r} of one row depends on the other rows, so it would change with "
            "those that have blanks. Use center() or scale(), or make it a column of the frame."
        )


def _evaluated(design: Any, data: pd.DataFrame) -> Any:
    """The same terms on other rows. Each call in a formula holds namespaces, which are shared."""
    terms = [*design.model.common_terms, getattr(design.model.response, "term", None)]
    terms += [part for term in design.model.group_terms for part in (term.expr, term.factor)]
    calls = [call for term in terms for call in getattr(term, "components", ())]
    shared = {id(call.env): call.env for call in calls if hasattr(call, "env")}
    with np.errstate(all="ignore"):  # a stand-in for a blank need not suit the response's formula
        return type(design)(deepcopy(design.model, shared), data[list(design.data)], design.env)
