"""A learnt prior as part of a PyMC model. Its terms and variances stay as they were learnt."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .regression import Predictors, Regression
from .rows import Shrinkage

_LEAST_PSEUDO_COUNT = 1e-9  # keeps a Dirichlet's density finite far out in the coefficients' prior


def pseudo_counts(name: str, shape: tuple[int, ...], shrinkage: Shrinkage | None) -> Any:
    """The Dirichlet parameters (row, level) of a table with this shape, its own axis last."""
    *parents, levels = shape
    rows = int(np.prod(parents, dtype=int))
    if shrinkage is None:
        return pt.as_tensor(np.full((rows, levels), 1 / levels))
    predictors = Predictors(np.indices(parents).reshape(len(parents), rows).T, tuple(parents))
    # A propensity comes from the data's blanks, so it has no place in a model of them.
    pairs = zip(shrinkage.terms, shrinkage.variances, strict=True)
    kept = {term: variance for term, variance in pairs if max(term, default=-1) < len(parents)}
    regression = Regression(predictors, levels, list(kept))
    sd = regression.precisions(list(kept.values())).reshape(regression.shape) ** -0.5
    coefficients = pm.Normal(name, 0, sd.T)
    columns = regression.design.indices.reshape(rows, -1)
    logits = coefficients[columns].sum(axis=1) @ regression.contrasts
    return shrinkage.strength * pt.special.softmax(logits, axis=1) + _LEAST_PSEUDO_COUNT
