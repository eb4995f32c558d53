"""Drawing indices in proportion to weights."""

import numpy as np


def systematic(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Indices in rising order, each within one of its expected number of times."""
    edges = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) / count * edges[-1]
    return np.searchsorted(edges, marks, side="right").clip(max=len(edges) - 1)


def categorical(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An independent index along the first axis, for each entry of the others."""
    below = np.cumsum(probabilities[:-1], axis=0) < rng.random(probabilities.shape[1:])
    return below.sum(axis=0)
