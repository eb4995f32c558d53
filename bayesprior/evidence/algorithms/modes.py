"""A search for the posterior's peaks, from starts spread over the prior and beyond it."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import EvidenceError
from ...density.log_density import Density
from ...density.prior_draws import prior_draws, typical_range
from ..integral import Fault
from .lbfgs import climb
from .t_mixture import Mixture, Student, log_sum, matrix_root

_NEGLIGIBLE = 1e-6
_SEARCH_ROUNDS = (1, 3, 12)
_MOST_PEAKS = 300


@dataclass(frozen=True, eq=False)
class Peak:
    """A local maximum. It is ``regular`` if it is smooth and the search converged on it."""

    point: np.ndarray
    height: float
    root: np.ndarray
    regular: bool
    visits: int = 0

    @property
    def log_mass(self) -> float:
        """Laplace's approximation to the integral over the peak."""
        log_volume = np.log(np.diag(self.root)).sum() + len(self.point) / 2 * np.log(2 * np.pi)
        return float(self.height + log_volume)

    def student(self, dof: float) -> Student:
        return Student(self.point, self.root, dof)


@dataclass(frozen=True, eq=False)
class Survey:
    """Prior draws from the most to the least probable a posteriori, and the peaks that matter."""

    pool: np.ndarray
    guessed: tuple[str, ...]
    peaks: list[Peak]
    faults: tuple[Fault, ...] = ()

    @property
    def modes(self) -> list[Peak]:
        return [peak for peak in self.peaks if peak.regular]

    def mixture(self, dof: float, evenness: float = 0.5) -> Mixture:
        """The modes, weighted by a blend of their masses and equal shares."""
        weights = (1 - evenness) * _shares(self.modes) + evenness / len(self.modes)
        return Mixture.of([mode.student(dof) for mode in self.modes], weights.tolist())


def survey(density: Density, rng: np.random.Generator) -> Survey:
    prior = prior_draws(density, int(np.clip(5e6 / density.work, 200, 2000)), rng, spread=True)
    pool = prior.points
    centre, scale = typical_range(pool)
    wider = centre + (pool - centre)[: len(pool) // 4] * rng.choice([3, 10], (len(pool) // 4, 1))
    heights = density.log_density(pool := np.vstack([pool, wider]))
    pool = pool[np.argsort(-heights)[: np.isfinite(heights).sum()]]
    if not len(pool):
        raise EvidenceError(
            f"The posterior density is zero at each of {len(heights)} draws from the prior. Check "
            "that the data lie in the likelihood's support; `model.debug()` names the term."
        )
    if not density.differentiable:
        return Survey(pool, prior.guessed, [])

    def scaled(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        height, slope = density.with_gradient(rows * scale)
        with np.errstate(over="ignore"):
            return height, slope * scale

    count = 64 if density.work < 1e5 else 16
    starts = np.vstack([pool[: count // 4], rng.permutation(pool[count // 4 :])])
    peaks: list[Peak] = []
    faults: tuple[Fault, ...] = ()
    for multiple in _SEARCH_ROUNDS:
        batch, starts = np.split(starts, [count * multiple])
        if not len(batch):
            break
        ends, heights, stopped = climb(scaled, batch / scale)
        peaks = _distinct_peaks(density, peaks, ends * scale, heights, stopped, scale)
        modes = _that_matter(peaks)
        # Modes reached only once suggest others never reached (Good 1953).
        lone = np.array([mode.visits == 1 for mode in modes], bool)
        faults = ()
        if not lone.any() or len(modes) < 2:
            break
        if lone.sum() > 2 and _shares(modes)[lone].sum() > 0.02:
            message = f"the posterior has more modes than the {len(modes)} that a search could list"
            faults = (Fault(message, more_draws_may_help=False),)
    return Survey(
        pool, prior.guessed, [*_that_matter(peaks), *(p for p in peaks if not p.regular)], faults
    )


def _shares(modes: list[Peak]) -> np.ndarray:
    masses = np.array([mode.log_mass for mode in modes])
    return np.exp(masses - log_sum(masses))


def _that_matter(peaks: list[Peak]) -> list[Peak]:
    modes = sorted((peak for peak in peaks if peak.regular), key=lambda peak: -peak.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass + np.log(_NEGLIGIBLE)]


def _distinct_peaks(
    density: Density,
    known: list[Peak],
    ends: np.ndarray,
    heights: np.ndarray,
    stopped: np.ndarray,
    scale: np.ndarray,
) -> list[Peak]:
    """Add to the known peaks, assigning each end to a peak from which no valley parts it."""
    waiting = np.argsort(-heights)[: np.isfinite(heights).sum()]
    peaks: list[Peak] = []

    def claim(peak: Peak) -> Peak:
        nonlocal waiting
        fractions = np.array([0.05, 0.3, 0.5, 0.7, 0.95])[:, None, None]
        path = density.log_density(ends[waiting] + fractions * (peak.point - ends[waiting]))
        slack = 1e-3 + 1e-12 * np.abs(heights[waiting])
        joined = np.minimum(path.min(axis=0), peak.height) > heights[waiting] - slack
        waiting = waiting[~joined]
        return replace(peak, visits=peak.visits + int(joined.sum()))

    for peak in known:
        peaks.append(claim(peak) if len(waiting) else peak)
    while len(waiting) and len(peaks) < _MOST_PEAKS:
        first, waiting = waiting[0], waiting[1:]
        best = max((peak.height for peak in peaks if peak.regular), default=-np.inf)
        failures = sum(not peak.regular for peak in peaks)
        if heights[first] < best - 40 - 15 * density.size or failures >= (
            8 if stopped[first] else 3
        ):
            continue
        peak = _polish(density, ends[first], scale)
        twins = (i for i, p in enumerate(peaks) if p.regular and _coincide(peak, p))
        if (twin := next(twins, None)) is not None:
            peaks[twin] = replace(peaks[twin], visits=peaks[twin].visits + 1)
        elif len(waiting):
            peaks.append(claim(replace(peak, visits=1)))
        else:
            peaks.append(replace(peak, visits=1))
    return peaks


def _coincide(a: Peak, b: Peak) -> bool:
    return abs(a.height - b.height) < 0.1 and b.student(3).squared_distance(a.point[None])[0] < 0.1


def _polish(density: Density, point: np.ndarray, scale: np.ndarray) -> Peak:
    """Finish with Newton's method, on a Hessian from differences of the gradient."""
    size = len(point)
    width = 1e-3 * scale
    for attempt in range(10 if size < 200 else 4):
        offsets = np.diag(np.maximum(1e-3 * width, 1e-12 * np.abs(point)))
        heights, slopes = density.with_gradient(
            point + np.vstack([np.zeros(size), offsets, -offsets])
        )
        with np.errstate(all="ignore"):
            precision = (slopes[1 + size :] - slopes[1 : 1 + size]) / (2 * offsets.sum(axis=1))[
                :, None
            ]
            width = np.fmin(np.abs(np.diag(precision)) ** -0.5, 1e6 * scale)
            precision = (precision + precision.T) / 2 * np.outer(width, width)
        if not (np.isfinite(precision).all() and np.isfinite(heights).all()):
            return Peak(point, heights[0], np.diag(0.1 * scale), regular=False)
        values, vectors = np.linalg.eigh(precision)
        half = width[:, None] * vectors * np.maximum(np.abs(values), 1e-12) ** -0.5
        step = half @ (slopes[0] @ half)
        remaining = step @ slopes[0]
        peak = Peak(
            point, heights[0], matrix_root(half @ half.T), values[0] > 1e-11 and remaining < 1e-2
        )
        if attempt and remaining < 1e-8:
            break
        trials = point + np.append(0.25 ** np.arange(6), 0)[:, None] * step
        point = trials[np.argmax(density.log_density(trials))]
    return peak
