"""Mixtures of Student t distributions, fitted to draws: the proposals of the bridge and SMC."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np
from scipy.linalg import lapack

from ...density.prior_draws import typical_range

NEARLY_NORMAL = 1e4
_DEGREES_OF_FREEDOM = (3.0, 8.0, 20.0, 60.0, NEARLY_NORMAL)
_DEFENSIVE_SHARE = 0.04
_MOST_COMPONENTS = 6
_MOST_LEVELS = 16


def log_sum(logs: np.ndarray) -> np.ndarray:
    """Log of the sum over the first axis; several times quicker than SciPy's on small arrays."""
    top = logs.max(axis=0)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return top + np.log(np.exp(logs - top).sum(axis=0))


def pick(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw an index along the first axis, for each entry of the others."""
    below = np.cumsum(probabilities[:-1], axis=0) < rng.random(probabilities.shape[1:])
    return below.sum(axis=0)


@dataclass(frozen=True, eq=False)
class Student:
    """A multivariate t distribution with scale matrix ``root @ root.T``."""

    mean: np.ndarray
    root: np.ndarray
    dof: float

    @cached_property
    def _whitener(self) -> np.ndarray:
        return lapack.dtrtri(self.root, lower=1)[0] if len(self.root) else self.root

    @cached_property
    def _log_volume(self) -> float:
        return float(np.log(self.root.diagonal()).sum())

    def squared_distance(self, x: np.ndarray) -> np.ndarray:
        z = self._whitener @ (x - self.mean).T
        return np.einsum("ij,ij->j", z, z)

    def log_density_at(self, squared_distance: np.ndarray, dof: float) -> np.ndarray:
        size = len(self.mean)
        constant = lgamma((dof + size) / 2) - lgamma(dof / 2) - size / 2 * np.log(dof * np.pi)
        return constant - self._log_volume - (dof + size) / 2 * np.log1p(squared_distance / dof)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return self.log_density_at(self.squared_distance(x), self.dof)

    def _noise(self, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(variances), len(self.mean)))
        return np.sqrt(variances)[:, None] * (z @ self.root.T)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.mean + self._noise(self.dof / rng.chisquare(self.dof, count), rng)

    def nudge(self, x: np.ndarray, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Crank-Nicolson move that leaves this distribution unchanged."""
        variances = self.dof + self.squared_distance(x)
        variances /= rng.chisquare(self.dof + len(self.mean), len(x))
        kept = np.sqrt(1 - step**2)[:, None] * (x - self.mean)
        return self.mean + kept + self._noise(step**2 * variances, rng)


@dataclass(frozen=True, eq=False)
class Component:
    """A t distribution, times independent categorical ones for the coordinates in ``sites``."""

    student: Student
    sites: np.ndarray
    lowest: np.ndarray
    table: np.ndarray
    """Probabilities (level, site) of the integers from ``lowest`` upwards."""

    @classmethod
    def smooth(cls, student: Student) -> "Component":
        return cls(student, np.zeros(len(student.mean), bool), np.empty(0), np.empty((0, 0)))

    def rest(self, x: np.ndarray) -> np.ndarray:
        return x[:, ~self.sites] if self.table.size else x

    def levels(self, x: np.ndarray) -> np.ndarray:
        return np.floor(x[:, self.sites] + 0.5) - self.lowest

    def log_mass(self, x: np.ndarray) -> np.ndarray | float:
        if not self.table.size:
            return 0.0
        levels = self.levels(x)
        index = levels.clip(0, len(self.table) - 1).astype(int)
        with np.errstate(divide="ignore"):
            logs = np.take_along_axis(np.log(self.table), index, axis=0)
        return np.where(index == levels, logs, -np.inf).sum(axis=1)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return self.student.log_density(self.rest(x)) + self.log_mass(x)

    def _joined(self, rest: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.table.size:
            return rest
        x = np.empty((len(rest), len(self.sites)))
        shape = (len(self.table), len(rest), len(self.lowest))
        levels = pick(np.broadcast_to(self.table[:, None], shape), rng)
        x[:, self.sites] = self.lowest + levels + rng.uniform(-0.5, 0.5, levels.shape)
        x[:, ~self.sites] = rest
        return x

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._joined(self.student.draw(count, rng), rng)

    def nudge(self, x: np.ndarray, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        moved = self._joined(self.student.nudge(self.rest(x), step, rng), rng)
        if not self.table.size:
            return moved
        return np.where(self.sites & (rng.random(x.shape) > step[:, None] ** 2), x, moved)


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: np.ndarray
    components: Sequence[Component]

    @classmethod
    def of(cls, students: Sequence[Student], weights: Sequence[float] = (1.0,)) -> "Mixture":
        return cls(np.array(weights), [Component.smooth(student) for student in students])

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        """Log weight plus log density, by (component, point)."""
        with np.errstate(over="ignore"):
            logs = np.array([component.log_density(x) for component in self.components])
        return logs + np.log(self.weights)[:, None]

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return log_sum(self.log_joint(x))

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a point from each of the components listed."""
        x = np.empty((len(labels), len(self.components[0].sites)))
        for label, component in enumerate(self.components):
            rows = labels == label
            x[rows] = component.draw(int(rows.sum()), rng)
        return x

    def labels(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.weights), count, p=self.weights)

    def defended(self, x: np.ndarray) -> "Mixture":
        """Add a wide, heavy-tailed component, so that no region is out of reach."""
        first = self.components[0]
        if len(self.components) == 1 and not first.table.size:
            wide = replace(first.student, root=1.5 * first.student.root, dof=3.0)
        else:
            wide = enclosing(x)
        weights = np.append(self.weights * (1 - _DEFENSIVE_SHARE), _DEFENSIVE_SHARE)
        return Mixture(weights, [*self.components, Component.smooth(wide)])


def enclosing(x: np.ndarray) -> Student:
    centre, scale = typical_range(x)
    return Student(centre, np.diag(1.5 * scale), 3.0)


def matrix_root(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-300))


def components_affordable(count: int, size: int) -> int:
    return int(np.clip(count // (size * (size + 3) + 100), 1, _MOST_COMPONENTS))


def first_guess(x: np.ndarray, count: int, rng: np.random.Generator) -> Mixture:
    centre, scale = typical_range(x)
    if count == 1:
        return Mixture.of([Student(centre, np.diag(scale), 8.0)])
    means = (centre + x[rng.choice(len(x), count, replace=False)]) / 2
    # Unequal widths let EM tell the neck of a funnel from its mouth.
    widths = np.geomspace(0.6, 1.3, count)
    students = [Student(m, np.diag(w * scale), 8.0) for m, w in zip(means, widths, strict=True)]
    return Mixture.of(students, [1 / count] * count)


def fit(x: np.ndarray, discrete: np.ndarray, start: Mixture, rounds: int) -> Mixture:
    """Improve a mixture by EM (Peel and McLachlan 2000), choosing each component's tails."""
    integers = np.floor(x + 0.5)
    sites = discrete & (np.ptp(integers, axis=0) < _MOST_LEVELS - 2)
    levels = integers[:, sites] - integers[:, sites].min(axis=0) + 1
    indicators = np.array(
        [levels == level for level in range(int(levels.max(initial=-2)) + 2)], float
    )
    lowest = integers[:, sites].min(axis=0) - 1
    # Stored by column, arithmetic runs along the draws, which is several times quicker.
    x = np.asfortranarray(x)
    rest = np.asfortranarray(x[:, ~sites])

    mixture = start
    for _ in range(rounds):
        log_joint = mixture.log_joint(x)
        shares = np.nan_to_num(np.exp(log_joint - np.nan_to_num(log_sum(log_joint))))
        components = []
        for share, old in zip(shares, mixture.components, strict=True):
            student = _refit(_marginal(old, ~sites, x), rest, share)
            table = _frequencies(indicators, share) if sites.any() else old.table[:0, :0]
            components.append(Component(student, sites, lowest, table))
        weights = shares.sum(axis=1) + 1
        mixture = Mixture(weights / weights.sum(), components)
    return mixture


def _marginal(old: Component, smooth: np.ndarray, x: np.ndarray) -> Student:
    """The component's t distribution on other coordinates, when the set of sites has changed."""
    if np.array_equal(smooth, ~old.sites):
        return old.student
    mean, scale = typical_range(x)
    mean[~old.sites], scale[~old.sites] = old.student.mean, np.linalg.norm(old.student.root, axis=1)
    return Student(mean[smooth], np.diag(scale[smooth]), old.student.dof)


def _frequencies(indicators: np.ndarray, share: np.ndarray) -> np.ndarray:
    # Levels that no draw took are mostly impossible, and with many sites their weight adds up.
    counts = share @ indicators + np.where(indicators.any(axis=1), 1.0, 0.01)
    return counts / counts.sum(axis=0)


def _refit(old: Student, x: np.ndarray, share: np.ndarray) -> Student:
    size = x.shape[1]
    if not size:
        return old
    pull = share * (old.dof + size) / (old.dof + old.squared_distance(x))
    # A little weight on the old fit keeps a component with few points from collapsing.
    anchor = 1.0 + max(0.0, 3 * size - share.sum())
    mean = (pull @ x + anchor * old.mean) / (pull.sum() + anchor)
    weighted = np.sqrt(pull)[:, None] * (x - mean)
    scatter = weighted.T @ weighted + anchor * old.root @ old.root.T
    student = Student(mean, matrix_root(scatter / (pull.sum() + anchor)), old.dof)
    # A few hundred points are enough to choose the tails.
    some = slice(None, None, max(1, len(x) // 400))
    distances = student.squared_distance(x[some])
    dof = max(_DEGREES_OF_FREEDOM, key=lambda v: share[some] @ student.log_density_at(distances, v))
    return replace(student, dof=dof)


def fit_by_scores(x: np.ndarray, slopes: np.ndarray) -> Mixture:
    """The Gaussian nearest in Fisher divergence, from draws and gradients.

    Its covariance is the geometric mean of that of the draws and the inverse of that of the
    gradients. Near a Gaussian target their sampling errors cancel.
    """
    root = matrix_root(np.atleast_2d(np.cov(x.T)))
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov((slopes @ root).T)))
    half = root @ vectors * values.clip(1e-2, 1e2) ** -0.25
    covariance = half @ half.T
    mean = x.mean(axis=0) + covariance @ slopes.mean(axis=0)
    return Mixture.of([Student(mean, matrix_root(covariance), NEARLY_NORMAL)])
