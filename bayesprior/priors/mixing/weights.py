"""Hyper-weights: checking the user's, and what the evidence makes of them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from ...core.alignment import in_order
from ...core.errors import unknown_choice

Name = Hashable
type Weights = Mapping[Any, float] | pd.Series | Sequence[float] | np.ndarray | None


def by_name(names: Sequence[Name], values: Weights, what: str = "weight") -> np.ndarray:
    """One finite, non-negative number for each name, from a mapping or a list in their order."""
    if isinstance(values, Mapping | pd.Series):
        given, known = dict(values.items()), set(names)
        for name in given:
            if name not in known:
                raise ValueError(unknown_choice("candidate", name, names))
        for name in names:
            if name not in given:
                raise ValueError(f"Candidate {name!r} has no {what}; give every candidate one.")
        values = [given[name] for name in names]
    numbers = np.array(in_order(values, names, f"Each {what}"), dtype=float)
    if numbers.shape != (len(names),):
        raise ValueError(f"Expected {len(names)} values, one {what} for each; found {values!r}.")
    for name, number in zip(names, numbers, strict=True):
        if not 0 <= number < np.inf:
            raise ValueError(f"The {what} of {name!r} is {number}; it must be finite and >= 0.")
    return numbers


def normalised(names: Sequence[Name], weights: Weights) -> np.ndarray:
    """The weights in the order of the names, summing to 1; equal ones by default."""
    numbers = np.ones(len(names)) if weights is None else by_name(names, weights)
    if not numbers.any():
        raise ValueError("Every weight is 0; at least one must be positive.")
    numbers /= numbers.max()
    return numbers / numbers.sum()


def log_weights(weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(weights)


def posterior_weights(weights: np.ndarray, log_evidence: np.ndarray) -> np.ndarray:
    """lambda_i = mu_i m_i / sum_k mu_k m_k."""
    return softmax(log_weights(weights) + log_evidence)
