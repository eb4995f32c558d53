"""Mixtures of Student t distributions, and their fit to draws by EM.

References
----------
Peel and McLachlan (2000). Robust mixture modelling using the t distribution. Statistics and
Computing 10, 339-348.
Hesterberg (1995). Weighted average importance sampling and defensive mixture distributions.
Technometrics 37, 185-194.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma

import numpy as np
from scipy.linalg import lapack

from ...core.resampling import categorical
from .. import policy
from .arrays import log_sum, typical_range


@dataclass(frozen=True, eq=False)
class StudentT:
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

    def widened(self, factor: float, dof: float) -> "StudentT":
        return replace(self, root=factor * self.root, dof=dof)

    def _noise(self, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(variances), len(self.mean)))
        return np.sqrt(variances)[:, None] * (z @ self.root.T)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.mean + self._noise(self.dof / rng.chisquare(self.dof, count), rng)

    def pcn_step(self, x: np.ndarray, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A preconditioned Crank-Nicolson (pCN) step, which leaves this distribution unchanged."""
        variances = self.dof + self.squared_distance(x)
        variances /= rng.chisquare(self.dof + len(self.mean), len(x))
        kept = np.sqrt(1 - step**2)[:, None] * (x - self.mean)
        return self.mean + kept + self._noise(step**2 * variances, rng)


@dataclass(frozen=True, eq=False)
class LowRankStudentT(StudentT):
    """``root`` is a diagonal, after a stretch along each of a few orthonormal ``directions``."""

    directions: np.ndarray
    stretches: np.ndarray

    @cached_property
    def _log_volume(self) -> float:
        return float(np.log(self.root).sum() + np.log(self.stretches).sum())

    def _stretched(self, z: np.ndarray, power: int) -> np.ndarray:
        return z + (z @ self.directions * (self.stretches**power - 1)) @ self.directions.T

    def squared_distance(self, x: np.ndarray) -> np.ndarray:
        return (self._stretched((x - self.mean) / self.root, -1) ** 2).sum(axis=1)

    def _noise(self, variances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(variances), len(self.mean)))
        return np.sqrt(variances)[:, None] * self.root * self._stretched(z, 1)


@dataclass(frozen=True, eq=False)
class TComponent:
    """A t distribution, times independent categorical ones for the ``tabulated`` coordinates."""

    student: StudentT
    tabulated: np.ndarray
    lowest: np.ndarray
    table: np.ndarray
    """Probabilities (level, coordinate) of the integers from ``lowest`` upwards."""

    @classmethod
    def smooth(cls, student: StudentT) -> "TComponent":
        return cls(student, np.zeros(len(student.mean), bool), np.empty(0), np.empty((0, 0)))

    def continuous(self, x: np.ndarray) -> np.ndarray:
        return x[:, ~self.tabulated] if self.table.size else x

    def levels(self, x: np.ndarray) -> np.ndarray:
        return np.floor(x[:, self.tabulated] + 0.5) - self.lowest

    def log_mass(self, x: np.ndarray) -> np.ndarray | float:
        if not self.table.size:
            return 0.0
        levels = self.levels(x)
        index = levels.clip(0, len(self.table) - 1).astype(int)
        with np.errstate(divide="ignore"):
            logs = np.take_along_axis(np.log(self.table), index, axis=0)
        return np.where(index == levels, logs, -np.inf).sum(axis=1)

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return self.student.log_density(self.continuous(x)) + self.log_mass(x)

    def _joined(self, continuous: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.table.size:
            return continuous
        x = np.empty((len(continuous), len(self.tabulated)))
        shape = (len(self.table), len(continuous), len(self.lowest))
        levels = categorical(np.broadcast_to(self.table[:, None], shape), rng)
        x[:, self.tabulated] = self.lowest + levels + rng.uniform(-0.5, 0.5, levels.shape)
        x[:, ~self.tabulated] = continuous
        return x

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._joined(self.student.draw(count, rng), rng)

    def pcn_step(self, x: np.ndarray, step: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        moved = self._joined(self.student.pcn_step(self.continuous(x), step, rng), rng)
        if not self.table.size:
            return moved
        return np.where(self.tabulated & (rng.random(x.shape) > step[:, None] ** 2), x, moved)


@dataclass(frozen=True, eq=False)
class TMixture:
    weights: np.ndarray
    components: Sequence[TComponent]

    @classmethod
    def of(cls, students: Sequence[StudentT], weights: Sequence[float] = (1.0,)) -> "TMixture":
        return cls(np.array(weights), [TComponent.smooth(student) for student in students])

    def log_joint(self, x: np.ndarray) -> np.ndarray:
        """Log weight plus log density, by (component, point)."""
        with np.errstate(over="ignore"):
            logs = np.array([component.log_density(x) for component in self.components])
        return logs + np.log(self.weights)[:, None]

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return log_sum(self.log_joint(x))

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw a point from each of the components listed."""
        x = np.empty((len(labels), len(self.components[0].tabulated)))
        for label, component in enumerate(self.components):
            rows = labels == label
            x[rows] = component.draw(int(rows.sum()), rng)
        return x

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.draw(rng.choice(len(self.weights), count, p=self.weights), rng)

    def stratified(self, count: int) -> tuple["TMixture", np.ndarray]:
        """Fixed numbers of draws from the components, and the mixture in just those shares."""
        counts = np.maximum(2, np.round(count * self.weights)).astype(int)
        return replace(self, weights=counts / counts.sum()), np.arange(len(counts)).repeat(counts)

    def pcn_step(
        self, x: np.ndarray, labels: np.ndarray, steps: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Move each point within the component listed for it."""
        moved = np.empty_like(x)
        for label, component in enumerate(self.components):
            rows = labels == label
            moved[rows] = component.pcn_step(x[rows], steps[rows], rng)
        return moved

    @property
    def centre_of_symmetry(self) -> np.ndarray | None:
        """The mean that all the components share, if they do."""
        first = self.components[0].student.mean
        if all(not c.table.size and c.student.mean is first for c in self.components):
            return first
        return None

    def defended(self, x: np.ndarray) -> "TMixture":
        """Add a wide, heavy-tailed component, so that no region is out of reach."""
        first, heaviest = self.components[0], policy.DEGREES_OF_FREEDOM[0]
        if len(self.components) == 1 and not first.table.size:
            wide = first.student.widened(policy.DEFENSIVE_WIDTH, heaviest)
        else:
            centre, scale = typical_range(x)
            wide = StudentT(centre, np.diag(policy.DEFENSIVE_WIDTH * scale), heaviest)
        weights = np.append(self.weights * (1 - policy.DEFENSIVE_SHARE), policy.DEFENSIVE_SHARE)
        return TMixture(weights, [*self.components, TComponent.smooth(wide)])


def matrix_root(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.cholesky(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-300))


def affordable_components(count: int, size: int) -> int:
    return int(
        np.clip(count // (size * (size + 3) + policy.DRAWS_A_COMPONENT), 1, policy.MOST_COMPONENTS)
    )


def first_guess(x: np.ndarray, count: int, rng: np.random.Generator) -> TMixture:
    centre, scale = typical_range(x)
    if count == 1:
        return TMixture.of([StudentT(centre, np.diag(scale), policy.STARTING_DOF)])
    means = (centre + x[rng.choice(len(x), count, replace=False)]) / 2
    widths = np.geomspace(*policy.COMPONENT_WIDTHS, count)
    students = [
        StudentT(m, np.diag(w * scale), policy.STARTING_DOF)
        for m, w in zip(means, widths, strict=True)
    ]
    return TMixture.of(students, [1 / count] * count)


def fit_by_em(
    x: np.ndarray,
    discrete: np.ndarray,
    start: TMixture,
    rounds: int,
    weights: np.ndarray | float = 1.0,
) -> TMixture:
    """Improve a mixture by EM, choosing each component's tails."""
    integers = np.floor(x + 0.5)
    tabulated = discrete & (np.ptp(integers, axis=0) < policy.MOST_LEVELS - 2)
    levels = integers[:, tabulated] - integers[:, tabulated].min(axis=0) + 1
    indicators = np.array(
        [levels == level for level in range(int(levels.max(initial=-2)) + 2)], float
    )
    lowest = integers[:, tabulated].min(axis=0) - 1
    # Stored by column, arithmetic runs along the draws, which is several times quicker.
    x = np.asfortranarray(x)
    continuous = np.asfortranarray(x[:, ~tabulated])

    mixture = start
    for _ in range(rounds):
        log_joint = mixture.log_joint(x)
        shares = weights * np.nan_to_num(np.exp(log_joint - np.nan_to_num(log_sum(log_joint))))
        components = []
        for share, old in zip(shares, mixture.components, strict=True):
            student = _refit(_marginal(old, ~tabulated, x), continuous, share)
            table = _frequencies(indicators, share) if tabulated.any() else old.table[:0, :0]
            components.append(TComponent(student, tabulated, lowest, table))
        totals = shares.sum(axis=1) + 1
        mixture = TMixture(totals / totals.sum(), components)
    return mixture


def _marginal(old: TComponent, smooth: np.ndarray, x: np.ndarray) -> StudentT:
    """The component's t distribution on other coordinates, once others are tabulated."""
    if np.array_equal(smooth, ~old.tabulated):
        return old.student
    mean, scale = typical_range(x)
    mean[~old.tabulated], scale[~old.tabulated] = (
        old.student.mean,
        np.linalg.norm(old.student.root, axis=1),
    )
    return StudentT(mean[smooth], np.diag(scale[smooth]), old.student.dof)


def _frequencies(indicators: np.ndarray, share: np.ndarray) -> np.ndarray:
    counts = share @ indicators + np.where(indicators.any(axis=1), 1.0, policy.UNSEEN_LEVEL_COUNT)
    return counts / counts.sum(axis=0)


def _refit(old: StudentT, x: np.ndarray, share: np.ndarray) -> StudentT:
    size = x.shape[1]
    if not size:
        return old
    weight = share * (old.dof + size) / (old.dof + old.squared_distance(x))
    # A little weight on the old fit keeps a component with few points from collapsing.
    prior_weight = 1.0 + max(0.0, 3 * size - share.sum())
    mean = (weight @ x + prior_weight * old.mean) / (weight.sum() + prior_weight)
    weighted = np.sqrt(weight)[:, None] * (x - mean)
    scatter = weighted.T @ weighted + prior_weight * old.root @ old.root.T
    student = StudentT(mean, matrix_root(scatter / (weight.sum() + prior_weight)), old.dof)
    some = slice(None, None, max(1, len(x) // policy.DRAWS_FOR_TAILS))
    distances = student.squared_distance(x[some])
    dof = max(
        policy.DEGREES_OF_FREEDOM, key=lambda v: share[some] @ student.log_density_at(distances, v)
    )
    return replace(student, dof=dof)
