"""Tell a density whose integral is infinite from one that only overflow brings to an end."""

import numpy as np

from ...core.errors import ModelError
from ...density.guard import rounding_error
from ...density.log_density import Density
from .. import policy
from ..algorithms.lbfgs import lbfgs
from ..algorithms.modes import ModeSearch

# Within the range of exp, and then far beyond it.
_RADII = 2.0 ** np.array([6, 7, 8, 9, 30, 50, 60])
# In widths of the peak, on each side.
_RIDGE_DISTANCES = np.array([1e4, 1e6, -1e4, -1e6])


class InfiniteIntegralError(ModelError):
    """A density does not fall off towards the extremes of some variable."""

    @classmethod
    def along(cls, name: str) -> "InfiniteIntegralError":
        return cls(
            f"The posterior does not fall off towards extreme values of {name!r}, so its integral "
            f"is infinite or past the range of floating point. Give {name!r} a proper prior that "
            "keeps it away from those values. Tied data, or others that the model fits exactly, "
            "have this effect on a scale. So does a likelihood that is lost to rounding there: "
            "write tail probabilities with pm.logcdf or pm.logccdf."
        )


def check_tails(density: Density, search: ModeSearch) -> None:
    """Under a prior that may be improper, look for directions in which the mass never ends."""
    axes = np.eye(density.size)
    _check_rays(density, search.starts[0], axes)
    for peak in search.peaks[:2]:
        widest = np.linalg.svd(peak.root)[0].T[:3]
        _check_rays(density, peak.point, np.vstack([axes, widest]))
    if search.peaks and density.size > 2:
        _check_ridges(density, search.peaks[0].point, np.flatnonzero(density.maybe_improper))


def _check_rays(density: Density, origin: np.ndarray, directions: np.ndarray) -> None:
    """Follow straight lines far outwards, where distance times density must be shrinking."""
    logarithmic = density.exponentiated
    for direction in (*directions, *-directions):
        column = int(np.argmax(np.abs(direction)))
        points = origin + _RADII[:, None] * direction / abs(direction[column])
        mass = density.log_density(points) + np.log(_RADII)
        reach = int(np.isfinite(mass).cumprod().sum())
        # An ordinary variable may end at a wall; a logarithm ends only by overflow.
        endless = reach == len(_RADII) or (reach >= 2 and logarithmic[column])
        if endless and mass[reach - 1] > mass[reach - 2] - 0.01 > -1e12:
            raise InfiniteIntegralError.along(density.name_of(column))


def _check_ridges(density: Density, origin: np.ndarray, columns: np.ndarray) -> None:
    """Hold a coordinate far out and let the others adjust, which follows a ridge that bends."""
    [value], [log_widths] = _values_and_widths(density, origin[None])
    for column in columns[: policy.MOST_RIDGES]:
        free = np.arange(density.size) != column

        def held(rows: np.ndarray, free: np.ndarray = free) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = density.with_gradient(rows)
            return values, np.where(free, gradients, 0)

        distances = max(1, np.exp(log_widths[column])) * _RIDGE_DISTANCES
        ends = lbfgs(held, origin + distances[:, None] * ~free)[0]
        values, widths = _values_and_widths(density, ends)
        mass = values + widths[:, free].sum(axis=1) + np.log(np.abs(distances))
        if (mass.reshape(2, 2) > value + log_widths.sum() - policy.RIDGE_DROP).all(axis=1).any():
            raise InfiniteIntegralError.along(density.name_of(column))


def check_spikes(density: Density, search: ModeSearch, every_scale: bool = False) -> None:
    """Follow towards 0 and infinity each scale that ran away in the search for modes.

    Data that a model fits exactly make the density rise for ever as a scale shrinks. So does a
    funnel, but there the spike narrows faster than it rises, and its mass falls.
    """
    if not search.peaks:
        return
    typical, scales = np.median(search.starts, axis=0), density.exponentiated
    summit = max(search.peaks, key=lambda peak: peak.log_density).point
    runaway = scales & (np.abs(summit - typical) > policy.RUNAWAY)
    # A vague prior's typical value may itself be near overflow, and far below the posterior.
    near = np.clip(typical, -policy.NEAR_OVERFLOW / 10, policy.NEAR_OVERFLOW / 10)
    start = np.where(runaway, near, search.starts[0])
    for column in np.flatnonzero(scales if every_scale else runaway)[: policy.MOST_RIDGES]:
        own = np.arange(density.size) == column
        for step in (-policy.SPIKE_STEP, policy.SPIKE_STEP):
            if _mass_never_falls(density, start, step * own, ~(own | runaway)):
                raise InfiniteIntegralError.along(density.name_of(column))


def _mass_never_falls(
    density: Density, point: np.ndarray, step: np.ndarray, free: np.ndarray
) -> bool:
    """Take steps, climbing in the free coordinates after each, until floating point gives out."""
    values: list[float] = []
    masses = [-np.inf]
    widths = np.exp(_values_and_widths(density, point[None])[1][0])

    def across(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradients = density.with_gradient(point + rows * widths * free)
        return value, gradients * widths * free

    for _ in range(int(policy.NEAR_OVERFLOW / policy.SPIKE_STEP)):
        point = point + lbfgs(across, np.zeros((1, density.size)))[0][0] * widths * free
        [value], [log_widths] = _values_and_widths(density, point[None], 1e-2 * widths)
        widths = np.exp(log_widths)
        too_narrow = (np.spacing(np.abs(point)) > policy.UNRESOLVED * widths)[free].any()
        if too_narrow or rounding_error(density, (point + widths * free)[None]) > policy.UNRESOLVED:
            return (
                len(values) >= policy.LEAST_SPIKE_STEPS and masses[-1] > masses[-3] - policy.LEVEL
            )
        values.append(value)
        masses.append(value + log_widths[free].sum())
        if not masses[-1] > max(masses) - policy.RUNAWAY:
            return False
        point = point + step
    # A level density that floating point still resolves is the tail of a vague prior.
    return masses[-1] > max(masses) - policy.LEVEL and values[-1] > values[len(values) // 2] + 1


def _values_and_widths(
    density: Density, rows: np.ndarray, given_steps: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The log density, and the log of its width along each axis, from its curvature."""
    values, gradients = density.with_gradient(rows)
    # On a plateau the curvature is nil, and a log scale must not be sent into overflow.
    log_widths, widest = np.empty(rows.shape), np.where(density.exponentiated, 1, 1e6)
    for row, gradient, out in zip(rows, gradients, log_widths, strict=True):
        steps = 1e-7 * (np.abs(row) + 1e-3) if given_steps is None else given_steps
        with np.errstate(all="ignore"):
            curvature = (np.diag(density.with_gradient(row + np.diag(steps))[1]) - gradient) / steps
            out[:] = np.fmin(-0.5 * np.log(np.abs(curvature)), np.log(widest))
    return values, log_widths


def check_overflow(density: Density, points: np.ndarray) -> None:
    """Draws near overflow are sound only where the likelihood has levelled off, without a cliff."""
    rows = np.concatenate(points)
    far = (np.abs(rows) > policy.NEAR_OVERFLOW) & density.exponentiated
    suspects = np.flatnonzero(far.any(axis=1))[: policy.MOST_SUSPECTS]
    if not len(suspects):
        return
    rows, far = rows[suspects], far[suspects]
    nearer = np.where(far, np.sign(rows) * policy.NEAR_OVERFLOW, rows)
    level = np.isclose(density.log_likelihood(rows), density.log_likelihood(nearer), 0, 1e-3)
    unsound = ~level | np.isinf(density.log_density(np.where(far, 10 * rows, rows)))
    if unsound.any():
        column = int(np.argmax(far[unsound].sum(axis=0)))
        raise InfiniteIntegralError.along(density.name_of(column))


def check_division_by_zero(density: Density, points: np.ndarray) -> None:
    """Refuse draws that lie against a region where the likelihood has rounded to infinity.

    Every method takes that region for empty. Only a likelihood written by hand can have one.
    """
    if not density.may_be_multimodal:
        return
    rows, rng = np.concatenate(points), np.random.default_rng(0)
    count = min(policy.WALL_PROBES, int(policy.VALIDITY_COST // density.cost) + 1)
    start, one, other = rows[rng.integers(len(rows), size=(3, count))]
    near = start + policy.WALL_STEP * (one - other)
    prior, likelihood = density.run(density.graphs.programs.log_density, near)
    if np.mean(np.isfinite(prior) & (likelihood == np.inf)) > policy.MOST_AT_WALL:
        raise ModelError(
            "Right beside the posterior, the likelihood divides by a number that has been lost to "
            "rounding, as 1 - F(x) is in a far tail. Write it with pm.logcdf or pm.logccdf."
        )
