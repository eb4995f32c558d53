"""The variances of very many entries that are nearly uncorrelated, from a few matrix products.

References
----------
Bekas, Kokiopoulou and Saad (2007). An estimator for the diagonal of a matrix. Applied Numerical
Mathematics 57.
"""

from collections.abc import Callable

import numpy as np

from .tuning import PROBING_GAP


def probed_diagonal(
    times: Callable[[np.ndarray], np.ndarray], scale: np.ndarray, most: int
) -> np.ndarray | None:
    """The diagonal of a covariance, whose root is near ``scale``; None if ``most`` products fail.

    Each product serves one class of entries, and errs by their correlations with each other. So
    the classes are made smaller until two ways to divide the entries agree on every one.
    """
    rng, size, classes = np.random.default_rng(0), len(scale), 6

    def estimate() -> np.ndarray:
        member, found = rng.permutation(size) % classes, np.empty(size)
        probe = rng.choice([-1, 1], size) / scale
        for own in (member == at for at in range(classes)):
            found[own] = times(probe * own)[own] / probe[own]
        return found

    while 4 * classes <= most:
        one, other = estimate(), estimate()
        if (abs(one - other) <= PROBING_GAP * np.minimum(one, other)).all():
            return (one + other) / 2
        classes *= 3
    return None
