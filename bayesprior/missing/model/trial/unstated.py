"""Refuse a departure whose meaning rests on patients and visits that were not stated."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.special import comb

from ....core.errors import DataError
from .. import policy
from ..likelihood.joint import Joint
from ..likelihood.variable import IncompleteVariable

_REMEDY = (
    "Say whose visit each row is, as in IncompleteModel(model, subject='patient', visit='week')."
)


def check_odds(joint: Joint, variable: IncompleteVariable) -> None:
    """The odds of each blank of a dropout would count one decision several times."""
    if _looks_like_dropout(variable.blank, _columns(joint, variable), policy.LEAST_RUNS):
        raise DataError(
            f"The blanks of {variable.name!r} look like dropout from repeated visits, whose odds "
            f"are those of leaving, once. {_REMEDY}"
        )


def check_one_visit(joint: Joint, variable: IncompleteVariable, strategies: np.ndarray) -> None:
    """Each row is taken for a patient. The strategies are then the same, and no blank is a gap."""
    if _looks_like_dropout(variable.blank, _columns(joint, variable), 0):
        raise DataError(
            f"The blanks of {variable.name!r} look like dropout from repeated visits. {_REMEDY}"
        )
    least = max(policy.MOST_GROUPS / 2, len(variable.data) / policy.MOST_GROUPS)
    effects = [name for name in joint.parameters if joint.density.mask([name]).sum() >= least]
    if effects and np.isin(strategies, ("copy", "increments")).any():
        raise DataError(
            f"The effects in {effects[0]!r} could be those of patients with several rows. "
            f"{_REMEDY} If each row is a patient, every strategy is 'jump'."
        )


def _columns(joint: Joint, variable: IncompleteVariable) -> list[np.ndarray]:
    rows = len(variable.data)
    arrays = [array for _, array in joint.arrays() if array.shape[:1] == (rows,)]
    columns = [column for array in arrays for column in array.reshape(rows, -1).T]
    if joint.covariates and len(frame := joint.covariates.frame) == rows:
        return [frame[name] for name in frame if name not in variable.coding.columns]
    return columns


def _looks_like_dropout(blank: np.ndarray, columns: Iterable[np.ndarray], runs: int) -> bool:
    """Whether a vector's blanks come last within groups, far more often than by chance,
    and ``runs`` of the groups have several.

    Any of the columns may be the patient or the visit. With the visit alone, the rows are taken to
    list the patients in one order at each.
    """
    codes = [pd.factorize(column, sort=True)[0] for column in columns]
    codes = list({one.tobytes(): one for one in codes if one.min() >= 0 < one.max()}.values())
    times = [one for one in codes if one.max() < policy.MOST_VISITS]
    pairs = [(pd.Series(one).groupby(one).cumcount().to_numpy(), one) for one in times]
    for groups in (one for one in codes if 2 * one.max() < len(blank)):
        rows = pd.Series(groups).groupby(groups).cumcount().to_numpy()
        pairs += [(groups, one) for one in (rows, *times)]
    for groups, time in pairs:
        if time.max() >= policy.MOST_VISITS or pd.Index(groups * len(blank) + time).has_duplicates:
            continue
        order = np.lexsort([time, groups])
        own, sizes, blanks = blank[order], np.bincount(groups), np.bincount(groups, blank)
        returns = own[:-1] & ~own[1:] & (np.diff(groups[order]) == 0)
        is_mixed = (blanks > 0) & (blanks < sizes)
        is_last = np.bincount(groups[order][1:], returns, len(sizes))[is_mixed] == 0
        chances = 1 / comb(sizes, blanks)[is_mixed]
        excess, spread = (is_last - chances).sum(), np.sqrt((chances * (1 - chances)).sum())
        is_monotone = (
            excess > policy.PATTERN_ERRORS * spread and is_last.mean() > policy.LEAST_MONOTONE
        )
        if is_monotone and (blanks[is_mixed][is_last] > 1).sum() >= runs:
            return True
    return False
