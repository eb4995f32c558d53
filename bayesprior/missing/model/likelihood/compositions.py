"""Rows whose entries add up to a known total, with some of them blank.

Cells of a multinomial or a Dirichlet may be merged, and the family stays the same. So a row's
blanks count as one cell, which holds what the others leave, and are later drawn given that.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable

FAMILIES = {
    "Multinomial": pm.Multinomial,
    "DirichletMultinomial": pm.DirichletMultinomial,
    "Dirichlet": pm.Dirichlet,
}


def merged_log_density(family: str, totals: Any, weights: Variable, rows: np.ndarray) -> Variable:
    """That of the recorded cells of ``rows`` (row, cell), given each row's total and parameters."""
    patterns, pattern_of = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    found = pt.zeros((), "float64")
    for number, blank in enumerate(patterns):
        if blank.all():
            continue
        (own,), (seen,) = (pattern_of == number).nonzero(), (~blank).nonzero()
        values, merged = pt.as_tensor(rows[own][:, seen]), weights[own][:, seen]
        if blank.any():
            values = pt.concatenate([values, (totals[own] - values.sum(axis=1))[:, None]], axis=1)
            merged = pt.concatenate([merged, (weights[own] @ (1.0 * blank))[:, None]], axis=1)
        parameters = [merged] if family == "Dirichlet" else [totals[own], merged]
        found += pm.logp(FAMILIES[family].dist(*parameters), values, warn_rvs=False).sum()
    return found


def remainder_draws(
    family: str, totals: np.ndarray, weights: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The blanks (draw, blank), given ``totals`` (draw, row) and ``weights`` (draw, row, cell)."""
    blank = np.isnan(rows)
    (own,) = blank.any(axis=1).nonzero()
    left, weights = totals[:, own] - np.nansum(rows[own], axis=1), weights[:, own] * blank[own]
    if family != "Multinomial":
        weights = (rng.standard_gamma(weights) + np.finfo(float).tiny) * blank[own]
    shares = weights / weights.sum(axis=2, keepdims=True)
    if family == "Dirichlet":
        return (left[..., None] * shares)[:, blank[own]]
    return rng.multinomial(left.round().astype(int), shares)[:, blank[own]]
