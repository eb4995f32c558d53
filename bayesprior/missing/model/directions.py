"""A departure from MAR as directions, and how far it goes along each.

A stated mechanism, an axis of a grid and the search for a tipping point all come to this.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm

from ...core.alignment import Labelled
from ...core.errors import DataError, unknown_choice
from ...core.isolation import graph_work
from ..ask.amounts import Amount, stated_amounts
from ..ask.departures import is_prior, pymc_prior
from ..ask.mechanisms import MNAR, Mechanism, Statement
from ..data.limits import SINGLE_ROUNDING
from . import policy
from .likelihood.joint import Joint
from .likelihood.variable import IncompleteVariable


class Direction(NamedTuple):
    """One unit adds ``pattern``, which has the variable's shape, to the log odds or the shift.

    Odds are for each unit of the variable, or for one ``level`` of it against the others.
    """

    kind: Literal["odds", "shift"]
    variable: str
    pattern: np.ndarray
    level: float | None = None


class ModelDeparture(NamedTuple):
    """``distances`` is (draw, direction), with one row if nothing has a prior.

    ``data`` replace ``pm.Data`` while blanks are predicted, and ``drawn`` has each prior's draws.
    """

    directions: list[Direction]
    distances: np.ndarray
    data: dict[str, np.ndarray]
    drawn: dict[str, np.ndarray]


def departure_of(
    joint: Joint, mechanism: Mechanism, count: int, rng: np.random.Generator
) -> ModelDeparture:
    """Check a mechanism against the model, and take ``count`` draws of any prior in it."""
    directions, distances, drawn = [], [], {}
    amounts: list[tuple[Amount, float | None]] = []
    if isinstance(mechanism, MNAR):
        amounts += [(amount, None) for amount in mechanism.amounts]
        amounts += [pair for one in mechanism.statements for pair in _by_level(joint, one)]
    for amount, level in amounts:
        if amount.kind == "data":
            continue
        variable = joint.variable(amount.name)
        if amount.is_random:
            suffix = "" if level is None else f"_{variable.coding.label(level)}"
            values = drawn[f"{amount.kind}_{amount.name}{suffix}"] = _draws(amount, count, rng)
            aligned(variable, values[0], f"The {amount.kind}")
        else:
            values = aligned(variable, amount.value, f"The {amount.kind}")[None]
        values = np.log(values) if amount.kind == "odds" else values
        for pattern, distance in _factors(amount, values):
            pattern = aligned(variable, pattern, f"The {amount.kind}")
            if pattern[variable.blank].any() or (amount.kind == "odds" and pattern.any()):
                directions.append(Direction(amount.kind, amount.name, pattern, level))
                distances.append(distance)
    data = other_data(joint, {a.name: a.value for a, _ in amounts if a.kind == "data"})
    table = np.array(np.broadcast_arrays(*distances)).T if distances else np.empty((1, 0))
    return ModelDeparture(directions, table, data, drawn)


def other_data(joint: Joint, stated: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    """New values for ``pm.Data``, each in the shape of the old."""
    present = {data.name: value for data, value in joint.density.data.items() if data.name}
    found = {}
    for _, name, value in stated_amounts("data", stated):
        if name not in present:
            message = (
                unknown_choice("pm.Data", name, present) if present else "The model has no pm.Data."
            )
            raise DataError(f"{message} data= replaces a covariate that is held in a pm.Data.")
        shape = np.shape(present[name])
        value = value.along(joint.variables.dimensions(name, shape), f"The data for {name!r}")
        if (new := _broadcast(value, shape)) is None:
            raise DataError(
                f"The pm.Data {name!r} has shape {shape}, and its replacement {value.shape}. For "
                "values that change at dropout, give the pm.Data a column for each visit."
            )
        found[name] = new
    return found


def aligned(variable: IncompleteVariable, given: Any, what: str) -> np.ndarray:
    """An argument in the variable's shape: by its labels, by broadcasting, or a value a row."""
    array = Labelled.of(given).along(variable.dimensions, f"{what} for {variable.name!r}")
    if (found := _broadcast(variable.by_entry(array), variable.data.shape)) is None:
        raise DataError(
            f"{what} for {variable.name!r} has shape {np.shape(array)}, which does not fit the "
            f"variable's {variable.data.shape}. Give one value, one for each entry, or a column "
            "with one for each row."
        )
    return found


def checked_level(variable: IncompleteVariable, level: Any) -> float:
    """The model's code for one of the user's levels."""
    number = variable.coding.code(level)
    if not (variable.is_discrete and number.is_integer()):
        raise DataError(
            f"Odds by level need a discrete variable and its whole-number codes; got {level!r} for "
            f"{variable.name!r}. For odds that grow with each unit, write odds="
            f"{{{variable.name!r}: 1.1}}."
        )
    return number


def _broadcast(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """None if it does not fit, or if it could as well be a row as a column."""
    if array.ndim == 1 < len(shape) and len(array) == shape[0] > 1:
        if len(array) == shape[-1]:
            return None
        array = array.reshape(-1, *[1] * (len(shape) - 1))
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        return None


def _by_level(joint: Joint, statement: Statement) -> list[tuple[Amount, float | None]]:
    """Odds in a table's form. A Series as long as the variable has a value for each row."""
    name, variable = statement.variable, joint.variable(statement.variable)
    if statement.kind == "shares" or statement.by:
        raise DataError(
            "shares=, and odds as a DataFrame by group, are for tables and networks. In a model, "
            f"give an array with a value for each row: odds={{{name!r}: np.where(treated, 2, 1)}}."
        )
    (row,) = statement.rows
    is_series = statement.series_index is not None
    is_by_entry = len(row) == len(variable.data) or (is_series and not variable.is_discrete)
    if is_by_entry and not any(map(is_prior, row)):
        by_key = dict(zip(statement.levels, row, strict=True))
        odds = pd.Series(row, statement.series_index) if is_series else by_key
        return [(amount, None) for amount in stated_amounts("odds", {name: odds})]
    levels = [checked_level(variable, level) for level in statement.levels]
    low, high = joint.limits(variable)
    if outside := [level for level in levels if not low <= level <= high]:
        raise DataError(f"{name!r} runs from {low:g} to {high:g}, and has no level {outside[0]:g}.")
    return [
        (stated_amounts("odds", {name: v})[0], level) for level, v in zip(levels, row, strict=True)
    ]


def _draws(amount: Amount, count: int, rng: np.random.Generator) -> np.ndarray:
    with graph_work():
        draws = pm.draw(pymc_prior(amount.value), count, random_seed=rng, mode="FAST_COMPILE")
    if not np.isfinite(draws).all() or (amount.kind == "odds" and (draws <= 0).any()):
        raise DataError(
            f"The prior on the {amount.kind} of {amount.name!r} gives impossible values. Odds need "
            "one on positive numbers, such as pm.LogNormal.dist(0, 0.5) ** treated."
        )
    return draws.astype(float)


def _factors(amount: Amount, values: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Values (draw, ...) as a sum of a few patterns, each times a number that varies by draw."""
    flat = values.reshape(len(values), -1)
    kinds, _ = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(flat.T), index=False))
    distinct = flat[:, np.unique(kinds, return_index=True)[1]]
    left, sizes, right = np.linalg.svd(distinct, full_matrices=False)
    rank = int((sizes > SINGLE_ROUNDING * sizes[0]).sum())
    if amount.kind == "odds" and rank > policy.MOST_GROUPS:
        raise DataError(
            f"The odds of {amount.name!r} have {rank} separate priors, and the limit is "
            f"{policy.MOST_GROUPS}. Share one within each group, as prior[group] does."
        )
    patterns = right[:rank, kinds].reshape(rank, *values.shape[1:])
    patterns = np.where(values.any(axis=0), patterns, 0)
    return list(zip(patterns, (left * sizes).T[:rank], strict=True))
