"""L-BFGS towards a maximum, from many starts at once.

References
----------
Liu and Nocedal (1989). On the limited memory BFGS method for large scale optimization.
Mathematical Programming 45, 503-528.
"""

import numpy as np

from .. import policy
from .arrays import WithGradient

_SUFFICIENT_RISE = 1e-4  # Armijo's constant
_CONVERGED = 1e-6  # the rise in log density that a step still promises


def lbfgs(
    with_gradient: WithGradient, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each start ends, its log density, and whether it stopped of its own accord.

    Every round tries one point for each start, so their line searches need not keep in step.
    """
    ends, (values, gradient) = starts.copy(), with_gradient(starts)
    active = np.flatnonzero(np.isfinite(values) & np.isfinite(gradient).all(axis=1))
    gradient = gradient[active]
    moves, changes = np.zeros((2, policy.LBFGS_MEMORY, *gradient.shape))
    with np.errstate(all="ignore"):
        gain = policy.LBFGS_FIRST_STEP / np.maximum(np.abs(gradient).max(axis=1), 1e-300)
        step = gain[:, None] * gradient
        for _ in range(policy.LBFGS_STEPS):
            expected = _dot(step, gradient)
            going = expected > _CONVERGED + 1e-14 * np.abs(values[active])
            if not going.all():
                active, gradient, step, gain = (a[going] for a in (active, gradient, step, gain))
                moves, changes, expected = moves[:, going], changes[:, going], expected[going]
            if not len(active):
                break
            value, new_gradient = with_gradient(ends[active] + step)
            up = (value >= values[active] + _SUFFICIENT_RISE * expected) & np.isfinite(
                new_gradient
            ).all(axis=1)
            ends[active[up]] += step[up]
            values[active[up]] = value[up]

            change = gradient - new_gradient
            curvature = _dot(step, change)
            concave = up & (curvature > 1e-10 * expected)
            for history, latest in ((moves, step), (changes, change)):
                history[:, concave] = np.concatenate([history[1:, concave], latest[None, concave]])
                history[:, up & ~concave] = 0
            gain = np.where(concave, curvature / _dot(change, change), np.where(up, 3 * gain, gain))
            gradient = np.where(up[:, None], new_gradient, gradient)
            step = np.where(up[:, None], _direction(gradient, moves, changes, gain), step / 4)
    stopped = np.ones(len(starts), bool)
    stopped[active] = False
    return ends, values, stopped


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def _direction(
    gradient: np.ndarray, moves: np.ndarray, changes: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    """The two-loop recursion."""
    curvatures = _dot(moves, changes)
    inverse = np.where(curvatures > 0, 1 / curvatures, 0)
    step, alphas = gradient.copy(), np.empty_like(inverse)
    for i in reversed(range(policy.LBFGS_MEMORY)):
        alphas[i] = inverse[i] * _dot(moves[i], step)
        step -= alphas[i, :, None] * changes[i]
    step *= gain[:, None]
    for i in range(policy.LBFGS_MEMORY):
        step += (alphas[i] - inverse[i] * _dot(changes[i], step))[:, None] * moves[i]
    return step
