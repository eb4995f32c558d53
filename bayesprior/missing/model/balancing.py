"""Take most of the Monte Carlo error out of the means of some draws.

Under a smooth density the gradient has mean zero, so it is a control variate. Moving all draws by
the few hundredths of an sd that it calls for gives every later summary the benefit.

References
----------
Mira, Solgi and Imparato (2013). Zero variance Markov chain Monte Carlo for Bayesian estimators.
Statistics and Computing 23, 653-662.
"""

import numpy as np

from ...density.log_density import Density
from . import policy


def balanced(density: Density, points: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """The draws (draw, coordinate) with the ``moving`` coordinates translated, if that is safe."""
    is_affordable = density.cost <= policy.CHEAP_COST and density.differentiable
    if not is_affordable or len(points) < policy.BALANCING_DRAWS * len(moving):
        return points
    before, gradient = density.with_gradient(points)
    if not np.isfinite(gradient := gradient[:, moving]).all():
        return points
    scale = np.maximum(gradient.std(axis=0), np.finfo(float).eps)
    information = np.atleast_2d(np.cov((gradient / scale).T))
    step = np.linalg.lstsq(information, gradient.mean(axis=0) / scale)[0] / scale
    moved = points.copy()
    moved[:, moving] += step
    after, new_gradient = density.with_gradient(moved)
    # At a wall or a jump the gradient's mean is not zero, and some draws would now have crossed it.
    with np.errstate(invalid="ignore"):
        jumps = np.abs(after - before - (gradient + new_gradient[:, moving]) @ step / 2)
    return moved if (jumps < policy.SMALLEST_JUMP).all() else points
