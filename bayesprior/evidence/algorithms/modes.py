"""A search for a density's modes, by climbing from many starts.

References
----------
Good (1953). The population frequencies of species and the estimation of population parameters.
Biometrika 40, 237-264. (What was seen once measures what was never seen.)
"""

from dataclasses import dataclass, replace

import numpy as np

from .. import policy
from .arrays import LogDensity, WithGradient, log_sum
from .laplace import Peak, laplace
from .lbfgs import lbfgs
from .t_mixture import TMixture

_ALONG_THE_WAY = np.array([0.05, 0.3, 0.5, 0.7, 0.95])[:, None, None]


@dataclass(frozen=True, eq=False)
class ModeSearch:
    """The starts, from the highest down, and the peaks that matter.

    It is ``complete`` unless there seem to be more modes than it found.
    """

    starts: np.ndarray
    peaks: list[Peak]
    complete: bool = True

    @property
    def modes(self) -> list[Peak]:
        return [peak for peak in self.peaks if peak.regular]

    def mixture(self, dof: float, evenness: float = 0.5) -> TMixture:
        """Around the modes, with weights between their masses and equal shares."""
        weights = (1 - evenness) * _shares(self.modes) + evenness / len(self.modes)
        return TMixture.of([mode.student(dof) for mode in self.modes], weights.tolist())

    def mixture_if_several(self) -> TMixture | None:
        return self.mixture(policy.STARTING_DOF) if len(self.modes) > 1 else None


def search_modes(
    log_density: LogDensity,
    with_gradient: WithGradient,
    starts: np.ndarray,
    scale: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> ModeSearch:
    """Climb from ``count`` of the starts, and from more while some mode has been reached once.

    The starts come from the highest down, and ``scale`` is the spread of each coordinate.
    """

    def scaled(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = with_gradient(x * scale)
        with np.errstate(over="ignore"):
            return values, gradients * scale

    waiting = np.vstack([starts[: count // 4], rng.permutation(starts[count // 4 :])])
    peaks: list[Peak] = []
    complete = True
    for multiple in policy.SEARCH_ROUNDS:
        batch, waiting = np.split(waiting, [count * multiple])
        if not len(batch):
            break
        ends, values, stopped = lbfgs(scaled, batch / scale)
        peaks = _with_ends(log_density, with_gradient, peaks, ends * scale, values, stopped, scale)
        modes = _that_matter(peaks)
        lone = np.array([mode.visits == 1 for mode in modes], bool)
        complete = (
            lone.sum() <= policy.MOST_LONE_MODES
            or _shares(modes)[lone].sum() <= policy.MOST_LONE_MASS
        )
        if not lone.any() or len(modes) < 2:
            break
    irregular = [peak for peak in peaks if not peak.regular]
    return ModeSearch(starts, [*_that_matter(peaks), *irregular], bool(complete))


def _shares(modes: list[Peak]) -> np.ndarray:
    masses = np.array([mode.log_mass for mode in modes])
    return np.exp(masses - log_sum(masses))


def _that_matter(peaks: list[Peak]) -> list[Peak]:
    modes = sorted((peak for peak in peaks if peak.regular), key=lambda peak: -peak.log_mass)
    return [m for m in modes if m.log_mass > modes[0].log_mass + np.log(policy.NEGLIGIBLE_MODE)]


def _with_ends(
    log_density: LogDensity,
    with_gradient: WithGradient,
    known: list[Peak],
    ends: np.ndarray,
    values: np.ndarray,
    stopped: np.ndarray,
    scale: np.ndarray,
) -> list[Peak]:
    """Add the ends of some climbs to the known peaks. An end joins one if no valley parts them."""
    waiting = np.argsort(-values)[: np.isfinite(values).sum()]

    def with_neighbours(peak: Peak) -> Peak:
        nonlocal waiting
        if not len(waiting):
            return peak
        between = log_density(ends[waiting] + _ALONG_THE_WAY * (peak.point - ends[waiting]))
        rounding = 1e-3 + 1e-12 * np.abs(values[waiting])
        joined = np.minimum(between.min(axis=0), peak.log_density) > values[waiting] - rounding
        waiting = waiting[~joined]
        return replace(peak, visits=peak.visits + int(joined.sum()))

    peaks = list(map(with_neighbours, known))
    # A peak this far down is negligible even if it is a million times wider in every direction.
    depth = 40 + 15 * len(scale)
    while len(waiting) and len(peaks) < policy.MOST_PEAKS:
        first, waiting = waiting[0], waiting[1:]
        best = max((peak.log_density for peak in peaks if peak.regular), default=-np.inf)
        irregular = sum(not peak.regular for peak in peaks)
        if values[first] < best - depth or irregular >= policy.MOST_IRREGULAR_PEAKS[stopped[first]]:
            continue
        peak = laplace(log_density, with_gradient, ends[first], scale)
        twins = (i for i, other in enumerate(peaks) if other.regular and _coincide(peak, other))
        if (twin := next(twins, None)) is not None:
            peaks[twin] = replace(peaks[twin], visits=peaks[twin].visits + 1)
        else:
            peaks.append(with_neighbours(replace(peak, visits=1)))
    return peaks


def _coincide(a: Peak, b: Peak) -> bool:
    """Whether two peaks are as high, and within a third of a standard deviation."""
    distance = b.student(3).squared_distance(a.point[None])[0]
    return abs(a.log_density - b.log_density) < 0.1 and distance < 0.1
