"""A learnt prior as part of a PyMC model. Its terms and variances stay as they were learnt."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..data.cases import all_codes
from .regression import Regression


def pseudo_counts(name: str, shape: tuple[int, ...], regression: Regression | None) -> Any:
    """The Dirichlet parameters (row, level) of a table with this shape, its own axis last."""
    *parents, levels = shape
    if regression is None:
        return pt.as_tensor(np.full((math.prod(parents), levels), 1 / levels))
    columns, values = replace(regression, codes=all_codes(parents)).entries
    coefficients = pm.Normal(name, 0, regression.precisions.T**-0.5)
    logits = (coefficients[columns] * values[..., None]).sum(axis=1) @ regression.contrasts
    # The floor keeps a Dirichlet's density finite far out in the coefficients' prior.
    return regression.strength * pt.special.softmax(logits, axis=1) + 1e-9
