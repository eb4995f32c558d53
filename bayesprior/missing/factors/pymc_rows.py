"""A factor of the learnt prior as part of a PyMC model. Its variances stay as they were learnt.

A Dirichlet whose mean is itself unknown makes a funnel, on which an evidence takes minutes. So
each of its Gamma variables gives way to the log-normal with the same mean and variance.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .rows import DirichletRows, LearntRows


def row_shares(name: str, rows: DirichletRows, coefficients: np.ndarray) -> Any:
    """The shares (level, row), from sticks. ``coefficients`` are the fitted ones, if it has any."""
    if rows.shape[0] == 1:
        return pt.ones(rows.shape)
    if isinstance(rows, LearntRows):
        effects = pm.Normal(f"{name}_coefficients", 0, rows.precisions.T**-0.5) @ rows.contrasts
        design = rows.design.tocoo()
        logs = pt.zeros(rows.shape[::-1])[design.row].inc(
            design.data[:, None] * effects[design.col]
        )
        own, later = _sticks(pt.exp(logs.T))
        fitted = rows.totals * rows.expected(np.append(np.zeros(rows.size), coefficients))
        of_own, of_later = (np.log1p(1 / shape) for shape in _sticks(fitted))
        centre = pt.log(own) - pt.log(later) - (of_own - of_later) / 2
        logits = pm.Normal(name, centre, np.sqrt(of_own + of_later))
        taken, left = -pt.softplus(-logits), -pt.softplus(logits)
    else:
        sticks = pm.Beta(name, *_sticks(rows.prior))
        taken, left = pt.log(sticks), pt.log1p(-sticks)
    zeros = np.zeros((1, rows.shape[1]))
    return pt.exp(pt.join(0, taken, zeros) + pt.join(0, zeros, left.cumsum(axis=0)))


def _sticks(values: Any) -> tuple[Any, Any]:
    """Each level but the last, and the total of the later ones."""
    return values[:-1], values[:0:-1].cumsum(axis=0)[::-1]
