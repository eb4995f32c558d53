"""How much weight one case stands for, which puts pseudo-counts and weights on one scale.

A group of cases with weights w is as informative as (sum w)^2 / sum w^2 unweighted ones, its
effective size. One effective case therefore stands for a weight of sum w^2 / sum w. Sampling
variances do not come from this rule, but from ``design``.

References
----------
Kish, L. (1965). Survey Sampling. Wiley.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .cases import MISSING, Cases
from .design import Sample


def case_weight(weights: np.ndarray, squares: np.ndarray, *, empty: float = 1.0) -> np.ndarray:
    """The weight of one effective case in each group, from its sums of w and of w^2."""
    usable = (squares > 0) & (weights > 0)
    return np.divide(squares, weights, out=np.full(weights.shape, empty), where=usable)


def overall_case_weight(cases: Cases) -> float:
    """The weight of one effective case in the whole sample."""
    if cases.weights is None or cases.squared_weights is None:
        return 1.0
    return float(cases.squared_weights.sum() / cases.weights.sum())


def scaled_weights(cases: Cases) -> tuple[np.ndarray, np.ndarray]:
    """Each pattern's sums of w and of w^2, with w scaled to the sample's effective size."""
    if cases.weights is None or cases.squared_weights is None:
        return cases.counts, cases.counts
    unit = overall_case_weight(cases)
    return cases.weights / unit, cases.squared_weights / unit**2


def level_case_weights(cases: Cases, variable: str) -> np.ndarray:
    """One effective case at each level of a variable, in the units of ``scaled_weights``."""
    size = len(cases.levels[variable])
    if cases.weights is None:
        return np.ones(size)
    codes = cases.column(variable) + 1
    return case_weight(*(np.bincount(codes, one, size + 1)[1:] for one in scaled_weights(cases)))


def as_sample(cases: Cases, group: np.ndarray | None = None, asked: Sequence[str] = ()) -> Sample:
    """The cases as a design sees them, in a question about some variables or about all."""
    weights, squares = scaled_weights(cases)
    unit, is_blank = overall_case_weight(cases), cases.columns(asked or cases.variables) == MISSING
    group = np.full(len(weights), -1) if group is None else group
    return Sample(weights * unit, squares * unit**2, group, is_blank.any(axis=1))


def sampling_root(cases: Cases, group: np.ndarray | None = None, asked: Sequence[str] = ()) -> Any:
    """The design's root, for masses in the units of ``scaled_weights``."""
    return cases.design.root(as_sample(cases, group, asked)) * (1 / overall_case_weight(cases))


def stratum_case_weights(cases: Cases) -> np.ndarray:
    """One case's weight in each configuration of the always-observed variables, as a table."""
    observed = cases.always_observed
    shape = [len(labels) if name in observed else 1 for name, labels in cases.levels.items()]
    if cases.weights is None or cases.squared_weights is None:
        return np.ones(shape)
    strata, size = _strata(cases), math.prod(shape)
    weights = np.bincount(strata, cases.weights, size)
    squares = np.bincount(strata, cases.squared_weights, size)
    return case_weight(weights, squares, empty=overall_case_weight(cases)).reshape(shape)


def effective_counts(cases: Cases) -> np.ndarray:
    """Each pattern's weight, in the effective cases of its stratum.

    This scaling changes the strata's shares, so those must come from ``cases.weights``.
    """
    if cases.weights is None:
        return cases.counts
    return cases.weights / stratum_case_weights(cases).ravel()[_strata(cases)]


def _strata(cases: Cases) -> np.ndarray:
    """Each pattern's flat position among the configurations of the always-observed variables."""
    strata = np.zeros(len(cases.codes), dtype=np.intp)
    for name in cases.always_observed:
        strata = strata * len(cases.levels[name]) + cases.codes[:, cases.axis(name)]
    return strata
