"""L-BFGS (Liu and Nocedal 1989) from many starts at once."""

from collections.abc import Callable

import numpy as np

_MEMORY = 5
_MOST_STEPS = 200
_FIRST_STEP = 0.05


def climb(
    with_gradient: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return where each start ends, its height, and whether it stopped of its own accord.

    Every round tries one point for each climber, so their line searches need not keep in step.
    """
    ends, (heights, slope) = starts.copy(), with_gradient(starts)
    active = np.flatnonzero(np.isfinite(heights) & np.isfinite(slope).all(axis=1))
    slope = slope[active]
    moves, changes = np.zeros((2, _MEMORY, *slope.shape))
    with np.errstate(all="ignore"):
        gain = _FIRST_STEP / np.maximum(np.abs(slope).max(axis=1), 1e-300)
        step = gain[:, None] * slope
        for _ in range(_MOST_STEPS):
            expected = _dot(step, slope)
            going = expected > 1e-6 + 1e-14 * np.abs(heights[active])
            if not going.all():
                active, slope, step, gain = (a[going] for a in (active, slope, step, gain))
                moves, changes, expected = moves[:, going], changes[:, going], expected[going]
            if not len(active):
                break
            height, new_slope = with_gradient(ends[active] + step)
            up = (height >= heights[active] + 1e-4 * expected) & np.isfinite(new_slope).all(axis=1)
            ends[active[up]] += step[up]
            heights[active[up]] = height[up]

            change = slope - new_slope
            curvature = _dot(step, change)
            concave = up & (curvature > 1e-10 * expected)
            for history, latest in ((moves, step), (changes, change)):
                history[:, concave] = np.concatenate([history[1:, concave], latest[None, concave]])
                history[:, up & ~concave] = 0
            gain = np.where(concave, curvature / _dot(change, change), np.where(up, 3 * gain, gain))
            slope = np.where(up[:, None], new_slope, slope)
            step = np.where(up[:, None], _direction(slope, moves, changes, gain), step / 4)
    stopped = np.ones(len(starts), bool)
    stopped[active] = False
    return ends, heights, stopped


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)


def _direction(
    slope: np.ndarray, moves: np.ndarray, changes: np.ndarray, gain: np.ndarray
) -> np.ndarray:
    curvatures = _dot(moves, changes)
    inverse = np.where(curvatures > 0, 1 / curvatures, 0)
    step, alphas = slope.copy(), np.empty_like(inverse)
    for i in reversed(range(_MEMORY)):
        alphas[i] = inverse[i] * _dot(moves[i], step)
        step -= alphas[i, :, None] * changes[i]
    step *= gain[:, None]
    for i in range(_MEMORY):
        step += (alphas[i] - inverse[i] * _dot(changes[i], step))[:, None] * moves[i]
    return step
