"""Tell a density whose integral is infinite from one that only overflow brings to an end."""

import numpy as np
from pytensor import scalar
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import SpecifyShape

from ...core.errors import ModelError
from ...density.guard import rounding_error
from ...density.log_density import Density
from ..algorithms.lbfgs import climb
from ..algorithms.modes import Survey

_RADII = 2.0 ** np.array([6, 7, 8, 9, 30, 50, 60])
_NEAR_OVERFLOW = 300.0
_MOST_RIDGES = 12
_RUNAWAY = 6.0
"""A climb that moves a log scale this far, and finds no peak, may be following a spike."""
_SPIKE_STEP = 2.0
_UNRESOLVED = 0.003
"""The rounding error of a log density at which a level spike and a falling one look alike."""


class InfiniteIntegralError(ModelError):
    """A density does not fall off towards the extremes of some variable."""

    @classmethod
    def along(cls, name: str) -> "InfiniteIntegralError":
        return cls(
            f"The posterior does not fall off towards extreme values of {name!r}, so its integral "
            f"is infinite or past the range of floating point. Give {name!r} a proper prior that "
            "keeps it away from those values. Tied data, or others that the model fits exactly, "
            "have this effect on a scale."
        )


def check_rays(density: Density, origin: np.ndarray, directions: np.ndarray) -> None:
    """Follow straight lines far outwards, where distance times density must be shrinking."""
    logarithmic = _logarithmic(density)
    for direction in (*directions, *-directions):
        column = int(np.argmax(np.abs(direction)))
        points = origin + _RADII[:, None] * direction / abs(direction[column])
        mass = density.log_density(points) + np.log(_RADII)
        reach = int(np.isfinite(mass).cumprod().sum())
        # An ordinary variable may end at a wall; a logarithm ends only by overflow.
        endless = reach == len(_RADII) or (reach >= 2 and logarithmic[column])
        if endless and mass[reach - 1] > mass[reach - 2] - 0.01 > -1e12:
            raise InfiniteIntegralError.along(density.name_of(column))


def check_ridges(density: Density, origin: np.ndarray, columns: np.ndarray) -> None:
    """Hold a coordinate far out and let the others adjust, which follows a ridge that bends."""
    [height], [log_widths] = _heights_and_widths(density, origin[None])
    for column in columns[:_MOST_RIDGES]:
        free = np.arange(density.size) != column

        def held(rows: np.ndarray, free: np.ndarray = free) -> tuple[np.ndarray, np.ndarray]:
            heights, slopes = density.with_gradient(rows)
            return heights, np.where(free, slopes, 0)

        distances = max(1, np.exp(log_widths[column])) * np.array([1e4, 1e6, -1e4, -1e6])
        ends = climb(held, origin + distances[:, None] * ~free)[0]
        heights, widths = _heights_and_widths(density, ends)
        mass = heights + widths[:, free].sum(axis=1) + np.log(np.abs(distances))
        if (mass.reshape(2, 2) > height + log_widths.sum() - 4).all(axis=1).any():
            raise InfiniteIntegralError.along(density.name_of(column))


def check_spikes(density: Density, found: Survey, every_scale: bool = False) -> None:
    """Follow towards 0 and infinity each scale that ran away in the search for modes.

    Data that a model fits exactly make the density rise for ever as a scale shrinks. So does a
    funnel, but there the spike narrows faster than it rises, and its mass falls.
    """
    if not found.peaks:
        return
    typical, scales = np.median(found.pool, axis=0), _logarithmic(density)
    summit = max(found.peaks, key=lambda peak: peak.height).point
    runaway = scales & (np.abs(summit - typical) > _RUNAWAY)
    start = np.where(runaway, typical, found.pool[0])
    for column in np.flatnonzero(scales if every_scale else runaway)[:_MOST_RIDGES]:
        own = np.arange(density.size) == column
        for step in (-_SPIKE_STEP, _SPIKE_STEP):
            if _mass_never_falls(density, start, step * own, ~(own | runaway)):
                raise InfiniteIntegralError.along(density.name_of(column))


def _mass_never_falls(
    density: Density, point: np.ndarray, step: np.ndarray, free: np.ndarray
) -> bool:
    """Take steps, climbing in the free coordinates after each, until floating point gives out."""
    heights: list[float] = []
    masses = [-np.inf]
    widths = np.exp(_heights_and_widths(density, point[None])[1][0])

    def across(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, slopes = density.with_gradient(point + rows * widths * free)
        return height, slopes * widths * free

    for _ in range(int(_NEAR_OVERFLOW / _SPIKE_STEP)):
        point = point + climb(across, np.zeros((1, density.size)))[0][0] * widths * free
        [height], [log_widths] = _heights_and_widths(density, point[None], 1e-2 * widths)
        widths = np.exp(log_widths)
        too_narrow = (np.spacing(np.abs(point)) > _UNRESOLVED * widths)[free].any()
        if too_narrow or rounding_error(density, (point + widths * free)[None]) > _UNRESOLVED:
            return len(heights) > 4 and masses[-1] > masses[-3] - 0.1
        heights.append(height)
        masses.append(height + log_widths[free].sum())
        if not masses[-1] > max(masses) - _RUNAWAY:
            return False
        point = point + step
    # A level density that floating point still resolves is the tail of a vague prior.
    return masses[-1] > max(masses) - 0.1 and heights[-1] > heights[len(heights) // 2] + 1


def _heights_and_widths(
    density: Density, rows: np.ndarray, given_steps: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The log density, and the log of its width along each axis, from its curvature."""
    heights, slopes = density.with_gradient(rows)
    log_widths = np.empty(rows.shape)
    for row, slope, out in zip(rows, slopes, log_widths, strict=True):
        steps = 1e-7 * (np.abs(row) + 1e-3) if given_steps is None else given_steps
        with np.errstate(all="ignore"):
            curvature = (np.diag(density.with_gradient(row + np.diag(steps))[1]) - slope) / steps
            out[:] = np.fmin(-0.5 * np.log(np.abs(curvature)), np.log(1e6))
    return heights, log_widths


def check_overflow(density: Density, points: np.ndarray) -> None:
    """Draws near overflow are sound only where the likelihood has levelled off, without a cliff."""
    rows = points.reshape(-1, density.size)
    far = (np.abs(rows) > _NEAR_OVERFLOW) & _logarithmic(density)
    suspects = np.flatnonzero(far.any(axis=1))[:200]
    if not len(suspects):
        return
    rows, far = rows[suspects], far[suspects]
    nearer = np.where(far, np.sign(rows) * _NEAR_OVERFLOW, rows)
    level = np.isclose(density.log_likelihood(rows), density.log_likelihood(nearer), 0, 1e-3)
    unsound = ~level | np.isinf(density.log_density(np.where(far, 10 * rows, rows)))
    if unsound.any():
        column = int(np.argmax(far[unsound].sum(axis=0)))
        raise InfiniteIntegralError.along(density.name_of(column))


def _logarithmic(density: Density) -> np.ndarray:
    """Which coordinates the model exponentiates."""
    blueprint = density.blueprint

    def find() -> np.ndarray:
        graphs = [*blueprint.terms.prior.values(), *blueprint.terms.likelihood.values()]
        roots: set[Variable] = set()
        for variable in ancestors(graphs):
            if _is_one_of(variable, scalar.Exp, scalar.Sigmoid):
                roots |= _sources(variable.owner.inputs[0])
            elif _is_one_of(variable, scalar.Pow):
                roots |= _sources(variable.owner.inputs[1])
        flags = np.zeros(blueprint.size, bool)
        for point, columns in zip(blueprint.points, blueprint.columns.values(), strict=True):
            flags[columns] = point in roots
        return flags

    return blueprint.keep("logarithmic", find) & ~density.discrete


def _is_one_of(variable: Variable, *kinds: type) -> bool:
    op = variable.owner and variable.owner.op
    return isinstance(op, Elemwise) and isinstance(op.scalar_op, kinds)


def _sources(variable: Variable) -> set[Variable]:
    """Look through reshaping, clipping and changes of sign or type."""
    passes = variable.owner and isinstance(variable.owner.op, DimShuffle | SpecifyShape)
    if passes or _is_one_of(variable, scalar.Clip, scalar.Neg, scalar.Cast):
        return _sources(variable.owner.inputs[0])
    return {variable}
