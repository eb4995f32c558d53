"""The callables that the algorithms take, and small tools on arrays of points."""

from collections.abc import Callable

import numpy as np

LogDensity = Callable[[np.ndarray], np.ndarray]
"""Takes points along the last axis. It need not be normalised, and is -inf outside the support."""

WithGradient = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Takes points (point, coordinate), and gives the log density and its gradient."""


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Log of the sum over the first axis; several times quicker than SciPy's on small arrays."""
    top = logs.max(axis=0)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top).sum(axis=0))


def kish_size(weights: np.ndarray) -> float:
    """The number of equal weights that would give a mean as exact as these do."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def typical_range(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a positive scale for each coordinate, which heavy tails do not upset."""
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    return centre, np.where(high > low, (high - low) / 2, 1.0)
