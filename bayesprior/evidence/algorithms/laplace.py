"""Laplace's approximation: the integral of the Gaussian that has a peak's height and curvature.

References
----------
Tierney and Kadane (1986). Accurate approximations for posterior moments and marginal densities.
JASA 81, 82-86.
"""

from dataclasses import dataclass

import numpy as np

from .arrays import LogDensity, WithGradient
from .t_mixture import StudentT, matrix_root

# Newton's decrement is twice the rise that is left, in units of log density.
_CONVERGED, _NEARLY_CONVERGED = 1e-8, 1e-2
_FLAT = 1e-11  # an eigenvalue, after scaling the diagonal to 1, that differences cannot tell from 0
_DIFFERENCE = 1e-3  # the step of a finite difference, in widths of the peak


@dataclass(frozen=True, eq=False)
class Peak:
    """A local maximum, with a root of the inverse of minus its Hessian.

    It is ``regular`` if it is smooth and Newton's method converged on it. ``visits`` counts the
    climbs that ended there.
    """

    point: np.ndarray
    log_density: float
    root: np.ndarray
    regular: bool
    visits: int = 0

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the log integral over the peak."""
        log_volume = np.log(np.diag(self.root)).sum() + len(self.point) / 2 * np.log(2 * np.pi)
        return float(self.log_density + log_volume)

    def student(self, dof: float) -> StudentT:
        return StudentT(self.point, self.root, dof)


def laplace(
    log_density: LogDensity, with_gradient: WithGradient, point: np.ndarray, scale: np.ndarray
) -> Peak:
    """Finish a climb by Newton's method, on a Hessian from central differences of the gradient."""
    size, width = len(point), _DIFFERENCE * scale
    for attempt in range(10 if size < 200 else 4):
        offsets = np.diag(np.maximum(_DIFFERENCE * width, 1e-12 * np.abs(point)))
        values, gradients = with_gradient(point + np.vstack([np.zeros(size), offsets, -offsets]))
        gradient, above, below = gradients[0], gradients[1 : 1 + size], gradients[1 + size :]
        with np.errstate(all="ignore"):
            precision = (below - above) / (2 * offsets.sum(axis=1))[:, None]
            width = np.fmin(np.abs(np.diag(precision)) ** -0.5, 1e6 * scale)
            precision = (precision + precision.T) / 2 * np.outer(width, width)
        if not (np.isfinite(precision).all() and np.isfinite(values).all()):
            return Peak(point, values[0], np.diag(0.1 * scale), regular=False)
        eigenvalues, vectors = np.linalg.eigh(precision)
        half = width[:, None] * vectors * np.maximum(np.abs(eigenvalues), _FLAT / 10) ** -0.5
        step = half @ (gradient @ half)
        decrement = step @ gradient
        regular = eigenvalues[0] > _FLAT and decrement < _NEARLY_CONVERGED
        peak = Peak(point, values[0], matrix_root(half @ half.T), regular)
        if attempt and decrement < _CONVERGED:
            break
        trials = point + np.append(0.25 ** np.arange(6), 0)[:, None] * step
        point = trials[np.argmax(log_density(trials))]
    return peak
