"""A table's or network's estimate as a function of the odds and shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...core.dirichlet import TINY
from ...core.errors import DataError
from ...core.progress import report
from ..answer.intervals import Matched
from ..answer.profile import Axis, DepartureProfile, checked_numbers, interpolant
from ..answer.verbs import Request, one_group
from ..ask.departures import Departure, Kind, StatedValue, Values, parse_departure
from ..ask.population import Population
from ..ask.quantities import Quantity
from ..ask.query import unused_name
from .estimator import Estimator
from .policy import INTERPOLATION_ERROR, MOST_EXACT_BATCHES, SEARCHED_LOG_ODDS, SEARCHED_SHIFTS


class CategoricalProfile(DepartureProfile):
    def __init__(
        self,
        estimator: Estimator,
        quantity: Quantity,
        request: Request,
        population: Population | None,
    ) -> None:
        self._population = population
        self._estimator, self._quantity, self._cases = estimator, quantity, estimator.cases
        self.label, self.coords, self.width = quantity.label, quantity.coords, len(quantity.index)
        self.support, self.neutral = quantity.support, quantity.neutral
        self.radii = SEARCHED_LOG_ODDS
        if request.by is not None and request.where is not None:
            raise ValueError("by= gives every group an axis, and where= only one. Give either.")
        self._by, self._only = () if request.by is None else (str(request.by),), None
        if request.where is not None:
            name, level = one_group(request.where)
            self._by, self._only = (name,), [level]
        self.axes: list[Axis] = []
        self._departures: list[Departure] = []
        self._places: list[tuple[int, tuple[Any, ...]]] = []  # of each axis, in a departure
        for kind in ("odds", "shares"):
            for variable, levels in _as_mapping(kind, getattr(request, kind) or {}).items():
                self._add(kind, str(variable), _as_mapping(kind, levels))
        for variable, stated in _as_mapping("shift", request.shift or {}).items():
            self._add("shift", str(variable), {(): stated})
            if not quantity.query.is_mean or quantity.query.target != (str(variable),):
                raise DataError(
                    f"A shift of {variable!r} moves only its own mean, not the {self.label}."
                )
        if [axis.kind for axis in self.axes] == ["shift"]:
            values = np.array(self._cases.levels[quantity.query.target[0]])
            self.radii = (np.ptp(values) * SEARCHED_SHIFTS).tolist()
        self.is_exhaustive = all(axis.kind == "odds" for axis in self.axes)
        self.effective_draws = estimator.effective_draws()

    def _add(self, kind: Kind, variable: str, levels: Mapping[Any, Any]) -> None:
        cases, entries, grids = self._cases, [], []
        if any(one.variable == variable for one in self._departures):
            raise ValueError(f"Give {variable!r} either odds or shares, not both.")
        for level, stated in levels.items():
            labels = level if isinstance(level, tuple) else (level,)
            most = 1 / len(labels) if kind == "shares" else np.inf
            for group, numbers in self._by_group(stated):
                grids.append(checked_numbers(kind, variable, numbers, most))
                entries.append(StatedValue(group, labels, grids[-1].flat[0]))
        departure, places = parse_departure(cases, variable, kind, self._by, entries)
        for numbers, place in zip(grids, places, strict=True):
            text = " or ".join(str(cases.levels[variable][column]) for column in place[-1])
            name = f"{'odds' if kind == 'odds' else 'share'} of {variable}={text}"
            name = f"shift of {variable}" if kind == "shift" else name
            for by, at in zip(self._by, place[:-1], strict=True):
                name += f" in {by}={cases.levels[by][at]}"
            if numbers.ndim:
                self.axes.append(Axis(unused_name(name, cases.variables), kind, numbers))
                self._places.append((len(self._departures), place))
        self._departures.append(departure)

    def _by_group(self, stated: Any) -> list[tuple[tuple[Any, ...], Any]]:
        """Each group's label, and its numbers."""
        if not self._by:
            if isinstance(stated, Mapping):
                raise ValueError("Name the variable that the grids differ by, as in by='arm'.")
            return [((), stated)]
        self._cases.axis(self._by[0])  # refuses an unknown variable
        if not isinstance(stated, Mapping):
            stated = dict.fromkeys(self._only or self._cases.levels[self._by[0]], stated)
        return [((label,), numbers) for label, numbers in stated.items()]

    def _values(self, points: np.ndarray) -> Values:
        """Each departure's values at some points. Unnamed shares divide the rest as under MAR."""
        values = [np.repeat(one.values[None], len(points), axis=0) for one in self._departures]
        for (at, place), column in zip(self._places, points.T, strict=True):
            np.moveaxis(values[at], 0, -1)[place] = column
        for own, departure in zip(values, self._departures, strict=True):
            if (unnamed := np.isnan(own)).any():
                rest = 1 - np.nansum(own, axis=-1, keepdims=True)
                split = unnamed * (self._estimator.unanswered(departure) + TINY)
                split /= np.maximum(split.sum(axis=-1, keepdims=True), TINY)
                own[unnamed] = (rest.clip(0) * split)[unnamed]
        return values

    def is_possible(self, points: np.ndarray) -> np.ndarray:
        found = super().is_possible(points)
        for own, one in zip(self._values(points), self._departures, strict=True):
            fits = own.any(axis=-1) if one.kind == "odds" else abs(own.sum(axis=-1) - 1) < 1e-9
            found &= fits.reshape(len(points), -1).all(axis=1) | (one.kind == "shift")
        return found

    def _moments(self, values: Values, with_spread: bool = True) -> np.ndarray:
        """The means and sds, with axes (point, 2, entry)."""
        answer = self._estimator.answer(
            self._quantity.query, self._departures, values, self._population
        )
        mean = self._quantity.of(answer.shares)
        variance = self._estimator.spread(self._quantity, answer)[0] if with_spread else 0 * mean
        return np.stack([mean, np.sqrt(variance)], axis=1)

    def _matched(self, moments: np.ndarray) -> Matched:
        mean = moments[:, 0].clip(*self.support)
        return Matched(mean, moments[:, 1] ** 2, self.support, self._estimator.is_exact)

    def at(self, points: np.ndarray, with_spread: bool = True) -> Matched:
        return self._matched(self._moments(self._values(points), with_spread))

    def surface(self, points: np.ndarray) -> Callable[..., Matched]:
        batch = self._estimator.points_at_once(self._quantity.query, self._population)
        known = self._departures, self._values(points), batch
        moments = over_values(self._moments, *known, lambda found: found[:, 1:])

        def at(some: np.ndarray, with_spread: bool = True) -> Matched:
            if not with_spread:
                return self.at(some, False)
            return self._matched(moments(self._values(some)))

        return at

    @property
    def subject(self) -> tuple[str, str]:
        return f"the {self.label}", f"{self.axes[0].name} among the blanks, against MAR's,"

    def bounds(self) -> np.ndarray:
        frame = self._estimator.bounds(self._quantity, self._population)
        return frame[["lower", "upper"]].to_numpy()

    def notes(self) -> tuple[str, ...]:
        estimator, quantity = self._estimator, self._quantity
        estimator.check_support(quantity.query)
        estimator.remarks(quantity)  # which warns of a conflict with the data
        modelled = "It is modelled: it rests on a regression." * bool(quantity.query.adjust)
        notes = estimator.describe(), self._cases.design.description, modelled
        return tuple(
            filter(None, [*notes, self._population.describe() if self._population else ""])
        )


def over_values(
    function: Callable[[Values], np.ndarray],
    departures: Sequence[Departure],
    values: Values,
    batch: int,
    sd_of: Callable[[np.ndarray], np.ndarray],
) -> Callable[[Values], np.ndarray]:
    """A function of a ``batch`` of points, made to take as many as these ``values``.

    It is interpolated if that saves much and proves accurate, beside the sds of its results.
    """

    def exactly(own: Values) -> np.ndarray:
        found = []
        for start in range(0, len(own[0]), batch):
            report(f"point {start + 1:,} of {len(own[0]):,}")
            found.append(function([array[start : start + batch] for array in own]))
        return np.concatenate(found)

    def coordinates(own: Values) -> np.ndarray:
        # Far from MAR, estimates approach their limits, and nodes can be far apart.
        pairs = zip(departures, own, strict=True)
        arrays = [1 / (1 + x**0.4) if one.kind == "odds" else x for one, x in pairs]
        return np.hstack([array.reshape(len(array), -1) for array in arrays])

    def agree(predicted: np.ndarray, found: np.ndarray) -> bool:
        return bool((abs(predicted - found) <= INTERPOLATION_ERROR * sd_of(found) + 1e-12).all())

    if len(values[0]) > MOST_EXACT_BATCHES * batch:
        most = min(len(values[0]) // 2, MOST_EXACT_BATCHES**2 // 4)
        spline = interpolant(
            lambda at: exactly([x[at] for x in values]), coordinates(values), agree, most
        )
        if spline is not None:
            return lambda own: spline(coordinates(own))
    return exactly


def _as_mapping(kind: str, stated: Any) -> Mapping[Any, Any]:
    if not isinstance(stated, Mapping):
        example = (
            "{'income': [-500, 0, 500]}" if kind == "shift" else "{'vote': {'N': [0.25, 0.5, 1]}}"
        )
        what = "its values" if kind == "shift" else "its levels' values"
        raise TypeError(
            f"{kind} maps a variable to {what}, as in {kind}={example}; got {stated!r}."
        )
    return stated
