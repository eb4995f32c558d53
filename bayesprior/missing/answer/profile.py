"""Departure in, posterior out: all that a grid or a tipping point asks of a table or a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ..ask.query import labelled_index


class Axis(NamedTuple):
    """One dimension of a grid. Its ``kind`` is "odds", "shares", "shift", "ratio" or "hazard"."""

    name: str
    kind: str
    values: np.ndarray


class Posteriors(Protocol):
    """Those of some entries at some points. Arrays are (point, entry), after any axis of levels."""

    @property
    def mean(self) -> np.ndarray: ...

    @property
    def sd(self) -> np.ndarray: ...

    def quantiles(self, levels: Sequence[float]) -> np.ndarray: ...

    def interval(self, ci_prob: float) -> np.ndarray: ...

    def above(self, threshold: float) -> np.ndarray: ...


class DepartureProfile(ABC):
    """What is estimated, as a function of the points (point, axis) of a departure from MAR.

    Attributes
    ----------
    coords : dict
        The labels whose combinations are the entries; empty for a single number.
    support, neutral
        The values that it can take, and the one at which the usual conclusion changes.
    candidates : int
        The candidate priors, with their mixture, under which each number is estimated.
    width : int
        The numbers that the posteriors at one point take.
    radii : sequence of float
        The distances from MAR at which a tipping point is sought, as shifts or a factor's logs.
    effective_draws : float
        What the Monte Carlo error of a point is that of.
    most_runs : int
        The independent runs that may be averaged to make a tipping point precise.
    baseline : str
        What predicts the blanks where the axes do not depart, unless it ``starts_from_mar``.
    """

    label: str
    axes: Sequence[Axis]
    coords: dict[str, Any]
    width: int
    radii: Sequence[float]
    support, neutral, effective_draws = (-np.inf, np.inf), 0.0, np.inf
    weights: Mapping[Any, float] = {}
    candidates, starts_from_mar, baseline, most_runs = 1, True, "MAR", 1
    scope = ""  # as of a ``Sensitivity``
    is_exhaustive = False  # whether the radii reach as far as any departure could matter

    @property
    def entries(self) -> pd.Index:
        return labelled_index(self.coords) if self.coords else pd.Index([self.label])

    @property
    def subject(self) -> tuple[str, str]:
        """What a conclusion is about, and what varies, as they stand in a sentence."""
        return self.label, self.axes[0].name

    def is_possible(self, points: np.ndarray) -> np.ndarray:
        return np.ones(len(points), dtype=bool)

    @abstractmethod
    def at(self, points: np.ndarray, with_spread: bool = True) -> Posteriors:
        """At a few points. Without ``with_spread`` only the means need be right."""

    def alone_at(
        self, points: np.ndarray, candidate: int, run: int | None, with_spread: bool
    ) -> Posteriors:
        """Under one of the ``candidates``. Numbered runs are independent, and may be larger."""
        return self.at(points, with_spread)

    def error(self, found: Posteriors, level: float | None) -> np.ndarray:
        """The Monte Carlo error of a quantile, or of the mean."""
        score = 0 if level is None else NormalDist().inv_cdf(level)
        return found.sd * np.sqrt((1 + score**2 / 2) / self.effective_draws)

    def error_above(self, found: Posteriors, threshold: float) -> np.ndarray:
        """That of the probability of exceeding a threshold."""
        squares = ((found.mean - threshold) / found.sd.clip(1e-150)) ** 2
        return np.exp(-squares / 2) * np.sqrt((1 + squares / 2) / self.effective_draws / 2 / np.pi)

    @abstractmethod
    def surface(self, points: np.ndarray) -> Callable[..., Posteriors]:
        """A function like ``at``, for these many points and those between them."""

    @abstractmethod
    def bounds(self) -> np.ndarray:
        """With axes (entry, end)."""

    @abstractmethod
    def notes(self) -> tuple[str, ...]: ...


def checked_numbers(kind: str, variable: str, numbers: Any, most: float = np.inf) -> np.ndarray:
    """One number, or the values of an axis."""
    try:
        array = np.array(numbers, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    valid = np.isfinite(array) & (array <= most) & ((array >= 0) | (kind == "shift"))
    if array.ndim > 1 or not array.size or not valid.all():
        allowed = {"shift": "finite", "shares": f"from 0 to {most:g}"}
        raise ValueError(
            f"The {kind} of {variable!r} must be a number or a sequence of numbers, "
            f"{allowed.get(kind, 'finite and at least 0')}."
        )
    if len(np.unique(array)) < array.size:
        raise ValueError(f"The grid of {kind} for {variable!r} repeats a value.")
    return array


def interpolant(
    evaluate: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    agree: Callable[[np.ndarray, np.ndarray], bool],
    most: int,
) -> Callable[[np.ndarray], np.ndarray] | None:
    """A function that stands for a costly one amid the points, or None if ``most`` nodes fail.

    ``evaluate`` takes positions among the points. Those furthest from the nodes become nodes, until
    they ``agree`` with what the others predicted. The spline is polyharmonic, and exact for a
    quadratic, as a linear model's mean and variance are in a shift.
    """
    low, spans = points.min(axis=0), np.ptp(points, axis=0)

    def scaled(some: np.ndarray) -> np.ndarray:
        return (2 * (some - low) - spans)[:, spans > 0] / spans[spans > 0]

    def basis(some: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        squares = (some**2).sum(axis=1)[:, None] + (nodes**2).sum(axis=1) - 2 * some @ nodes.T
        linear = np.column_stack([np.ones(len(some)), some])
        first, second = np.triu_indices(linear.shape[1])
        return np.hstack([squares.clip(0) ** 2.5, linear[:, first] * linear[:, second]])

    places = scaled(points)
    chosen, distances = [int((places**2).sum(axis=1).argmin())], np.full(len(places), np.inf)
    wanted, found, predict = basis(places[:1], places[:0]).size, list[np.ndarray](), None
    while wanted <= most:
        while True:
            distances = np.minimum(distances, ((places - places[chosen[-1]]) ** 2).sum(axis=1))
            if (is_whole := distances.max() < 1e-20) or len(chosen) == wanted:
                break
            chosen.append(int(distances.argmax()))
        new = np.array(chosen[len(found) :])
        found += list(exact := evaluate(new))
        is_verified = predict is not None and agree(predict(points[new]), exact)
        nodes, values = places[chosen], np.array(found)
        rows = basis(nodes, nodes)
        sides = np.pad(rows[:, len(nodes) :].T, [(0, 0), (0, rows.shape[1] - len(nodes))])
        inverse = np.linalg.pinv(np.vstack([rows, sides]), 1e-15, hermitian=True)[:, : len(nodes)]

        def predict(some: np.ndarray, nodes: Any = nodes, known: Any = (inverse, values)) -> Any:
            return np.tensordot(basis(scaled(some), nodes) @ known[0], known[1], axes=1)

        if is_verified or is_whole:
            return predict
        wanted += max(wanted // 2, 2)
    return None
