"""Estimates over a grid of odds or shares."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from ..core.display import Report, Reported
from ..core.errors import DataError
from ..core.saving import Saveable
from .data.cases import Cases
from .departures import Departure, Kind, StatedValue, parse_departure
from .dirichlet import TINY, beta_interval, matched_beta, rare_interval, tails
from .policy import MOST_GRID_ROWS
from .quantities import Quantity, Shares
from .query import Query, entry_labels, labelled_index, unused_name

if TYPE_CHECKING:
    import xarray as xr


class GridEstimator(Protocol):
    """What a grid asks of an engine. ``values`` holds each departure's (point, *by, level)."""

    allows_for_rare_levels: bool  # whether the intervals of shares are ``rare_interval``

    def shares(self, query: Query, values: Sequence[np.ndarray]) -> np.ndarray:
        """The estimated shares (point, group, outcome)."""

    def moments(
        self, quantity: Quantity, values: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A quantity's estimate and sampling variance (point, entry)."""

    def unanswered(self, at: int) -> np.ndarray:
        """How MAR divides the cases that lack the variable of a departure, as (*by, level)."""


GridEstimatorFactory = Callable[[Sequence[Departure]], GridEstimator]


class Axis(NamedTuple):
    """One dimension of the grid: the values that it sets at a place in a departure."""

    name: str
    kind: Kind | Literal["shift"]
    values: np.ndarray
    departure: int
    place: tuple[Any, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Reported, Saveable):
    """The result of ``sensitivity``.

    Attributes
    ----------
    table : DataFrame
        A row for each point of the grid and each entry: ``mean``, ``sd``, ``ci_lower``,
        ``ci_upper``, ``p_above`` (the posterior probability of exceeding ``threshold``),
        ``bound_lower`` and ``bound_upper``.
    label : str
        What is estimated.
    axes : tuple
        The grid's axes, each with a ``name``, a ``kind`` and its ``values``.
    entries : Index
        The groups and levels that are estimated at each point.
    threshold : float or None
        The value at which the conclusion changes.
    tipping_points : tuple of (int, float)
        On a grid of one axis, each entry and value at which the mean crosses the threshold.
    notes : tuple of str
        The prior and the survey design behind the estimates.
    """

    table: pd.DataFrame
    label: str
    axes: tuple[Axis, ...]
    entries: pd.Index
    threshold: float | None
    tipping_points: tuple[tuple[int, float], ...]
    ci_prob: float
    notes: tuple[str, ...] = field(default=(), kw_only=True)

    _saved_kind = "sensitivity"

    @property
    def baseline(self) -> str:
        """What holds where no axis departs."""
        return "MAR"

    def _report(self) -> Report:
        notes = [f"ci: {100 * self.ci_prob:g}% credible interval, matched to the mean and sd."]
        for entry, value in self.tipping_points[:10]:
            (label,) = entry_labels(self.entries[[entry]], named=True)
            which = f" for {label}" if len(self.entries) > 1 else ""
            notes.append(f"The mean{which} crosses {self.threshold:g} at {value:.4g}.")
        return Report(f"Sensitivity of the {self.label}", self.table, [*notes, *self.notes])

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        import xarray as xr

        header = {one.name: getattr(self, one.name) for one in fields(self)}
        header["axes"] = [(axis.name, axis.kind, axis.values) for axis in self.axes]
        header["table"], rows = _index_to_saved(self.table.index)
        header["entries"], entries = _index_to_saved(self.entries)
        arrays = {
            "values": (("row", "column"), self.table.to_numpy(float)),
            "rows": (("level", "row"), rows),
            "entries": (("entry_level", "entry"), entries),
        }
        tree = xr.DataTree(xr.Dataset(arrays, {"column": list(self.table.columns)}))
        return header, {"table": tree}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: "Mapping[str, xr.DataTree]") -> Self:
        saved, arrays = {one.name: header[one.name] for one in fields(cls)}, trees["table"]
        index = _index_from_saved(saved["table"], arrays["rows"].to_numpy())
        columns = arrays["column"].to_numpy().tolist()
        saved |= {
            "table": pd.DataFrame(arrays["values"].to_numpy(), index, columns),
            "entries": _index_from_saved(saved["entries"], arrays["entries"].to_numpy()),
            "axes": tuple(
                Axis(name, kind, np.array(at), 0, ()) for name, kind, at in saved["axes"]
            ),
            "tipping_points": tuple(map(tuple, saved["tipping_points"])),
            "notes": tuple(saved["notes"]),
        }
        return cls(**saved)


def _index_to_saved(index: pd.Index) -> tuple[list[Any], np.ndarray]:
    """Each level's name and labels, and the codes (level, row)."""
    codes, labels = zip(
        *(index.get_level_values(at).factorize() for at in range(index.nlevels)), strict=True
    )
    return [[name, one.tolist()] for name, one in zip(index.names, labels, strict=True)], np.array(
        codes
    )


def _index_from_saved(levels: Sequence[Any], codes: np.ndarray) -> pd.Index:
    names, labels = zip(*levels, strict=True)
    index = pd.MultiIndex(labels, codes, names=names)
    return index if index.nlevels > 1 else index.get_level_values(0)


class DepartureGrid:
    """Departures from MAR whose values vary along some axes."""

    def __init__(
        self,
        cases: Cases,
        estimator: GridEstimatorFactory,
        stated: Mapping[Kind, Mapping[str, Mapping[Any, Any]]],
        by: str | None,
    ) -> None:
        self._cases, self._by = cases, () if by is None else (by,)
        self.axes: list[Axis] = []
        self._departures: list[Departure] = []
        for kind, variables in stated.items():
            for variable, levels in _as_mapping(kind, variables).items():
                self._add(kind, variable, _as_mapping(kind, levels))
        if not self.axes:
            raise ValueError(
                "Give a sequence of odds or shares to try, as in "
                "odds={'vote': {'N': np.geomspace(0.1, 10, 50)}}."
            )
        self.estimator = estimator(self._departures)

    def values(self, points: np.ndarray) -> list[np.ndarray]:
        """Each departure's values at points (point, axis); NaN where shares cannot sum to 1."""
        values = [np.repeat(one.values[None], len(points), axis=0) for one in self._departures]
        for axis, column in zip(self.axes, points.T, strict=True):
            np.moveaxis(values[axis.departure], 0, -1)[axis.place] = column
        for at, departure in enumerate(self._departures):
            if departure.kind == "shares":
                unnamed = np.isnan(values[at])
                rest = 1 - np.nansum(values[at], axis=-1, keepdims=True)
                split = unnamed * (self.estimator.unanswered(at) + TINY)
                split /= np.maximum(split.sum(axis=-1, keepdims=True), TINY)
                values[at] = np.where(unnamed, rest.clip(0) * split, values[at])
                total = values[at].sum(axis=-1)
                values[at][np.abs(total - 1) > 1e-9] = np.nan
            else:
                values[at][~values[at].any(axis=-1)] = np.nan
        return values

    def moments(self, quantity: Quantity, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.estimator.moments(quantity, self.values(points))

    def means(self, quantity: Quantity, points: np.ndarray) -> np.ndarray:
        return quantity.of(self.estimator.shares(quantity.query, self.values(points)))

    def _add(self, kind: Kind, variable: str, levels: Mapping[Any, Any]) -> None:
        cases = self._cases
        if any(one.variable == variable for one in self._departures):
            raise ValueError(f"Give {variable!r} either odds or shares, not both.")
        entries, grids = [], []
        for level, stated in levels.items():
            labels = tuple(_as_levels(level))
            for group, numbers in self._by_group(stated):
                grids.append(_checked(kind, variable, numbers, len(labels)))
                entries.append(StatedValue(group, labels, grids[-1].flat[0]))
        departure, places = parse_departure(cases, variable, kind, self._by, entries)
        for numbers, place in zip(grids, places, strict=True):
            if numbers.ndim:
                name = self._axis_name(departure, place)
                self.axes.append(Axis(name, kind, numbers, len(self._departures), place))
        self._departures.append(departure)

    def _by_group(self, stated: Any) -> list[tuple[tuple[Any, ...], Any]]:
        """Each group's label, and its numbers."""
        if not self._by:
            if isinstance(stated, Mapping):
                raise ValueError("Name the variable that the grids differ by, as in by='arm'.")
            return [((), stated)]
        (by,) = self._by
        self._cases.axis(by)  # refuses an unknown variable
        if not isinstance(stated, Mapping):
            stated = dict.fromkeys(self._cases.levels[by], stated)
        return [((label,), numbers) for label, numbers in stated.items()]

    def _axis_name(self, departure: Departure, place: tuple[Any, ...]) -> str:
        levels, variable = self._cases.levels, departure.variable
        *group, columns = place
        labels = " or ".join(str(levels[variable][column]) for column in columns)
        name = f"{'odds' if departure.kind == 'odds' else 'share'} of {variable}={labels}"
        for by, at in zip(self._by, group, strict=True):
            name += f" in {by}={levels[by][at]}"
        return unused_name(name, self._cases.variables)


def sensitivity(
    grid: DepartureGrid,
    quantity: Quantity,
    bounds: pd.DataFrame,
    threshold: float | None,
    ci_prob: float,
    notes: tuple[str, ...],
) -> Sensitivity:
    tails(ci_prob)
    entries = len(bounds)
    if (rows := math.prod(len(axis.values) for axis in grid.axes) * entries) > MOST_GRID_ROWS:
        raise DataError(
            f"The result would have {rows:,} rows, and the limit is {MOST_GRID_ROWS:,}."
        )
    mesh = np.meshgrid(*(axis.values for axis in grid.axes), indexing="ij")
    points = np.stack([column.ravel() for column in mesh], axis=1)
    mean, variance = grid.moments(quantity, points)
    if np.isnan(mean).all():
        raise ValueError("At no point of the grid can the shares sum to 1.")

    columns = {"mean": mean, "sd": np.sqrt(variance)}
    if isinstance(quantity, Shares) and grid.estimator.allows_for_rare_levels:
        columns["ci_lower"], columns["ci_upper"] = rare_interval(mean, variance, ci_prob)
    else:
        columns["ci_lower"], columns["ci_upper"] = _interval(quantity, mean, variance, ci_prob)
    crossings: list[tuple[int, float]] = []
    if threshold is not None:
        columns["p_above"] = probability_above(quantity, mean, variance, threshold)
        if len(grid.axes) == 1:
            crossings = _crossings(grid, quantity, points[:, 0], mean - threshold, threshold)
    for end in ("lower", "upper"):
        columns[f"bound_{end}"] = np.broadcast_to(bounds[end], mean.shape)
    index = labelled_index(
        {axis.name: axis.values.tolist() for axis in grid.axes} | quantity.coords
    )
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()}, index)
    table = table.dropna(subset="mean")
    axes = tuple(grid.axes)
    return Sensitivity(
        table, quantity.label, axes, bounds.index, threshold, tuple(crossings), ci_prob, notes=notes
    )


def checked_threshold(quantity: Quantity, threshold: float | None) -> float:
    """The threshold, which by default is where the usual conclusion changes."""
    low, high = quantity.support
    if threshold is not None and not low < threshold < high:
        raise ValueError(f"threshold must lie between {low:g} and {high:g}; got {threshold!r}.")
    return quantity.neutral if threshold is None else threshold


def probability_above(
    quantity: Quantity, mean: np.ndarray, variance: np.ndarray, threshold: float
) -> np.ndarray:
    """By a Beta distribution stretched over the support, or a log-normal one for a ratio."""
    from scipy.special import betaincc, ndtr

    low, high = quantity.support
    if high == np.inf:
        return ndtr(np.log(mean / threshold) * mean / np.sqrt(variance + TINY))
    span = high - low
    return betaincc(
        *matched_beta((mean - low) / span, variance / span**2), (threshold - low) / span
    )


def _interval(
    quantity: Quantity, mean: np.ndarray, variance: np.ndarray, ci_prob: float
) -> np.ndarray:
    from scipy.special import ndtri

    low, high = quantity.support
    if high == np.inf:
        with np.errstate(over="ignore"):
            return mean * np.exp(np.multiply.outer(ndtri(tails(ci_prob)), np.sqrt(variance) / mean))
    span = high - low
    return low + span * beta_interval((mean - low) / span, variance / span**2, ci_prob)


def _crossings(
    grid: DepartureGrid, quantity: Quantity, points: np.ndarray, gaps: np.ndarray, threshold: float
) -> list[tuple[int, float]]:
    from scipy.optimize import brentq

    def gap(value: float, entry: int) -> float:
        return grid.means(quantity, np.array([[value]]))[0, entry] - threshold

    def root(entry: int, low: float, high: float) -> float:
        ends = gap(low, entry), gap(high, entry)
        if ends[0] * ends[1] > 0:  # an interpolated grid put it just past one end
            return float(low if abs(ends[0]) < abs(ends[1]) else high)
        return brentq(gap, low, high, args=(entry,), rtol=1e-9)

    order = np.argsort(points)
    points, gaps = points[order], gaps[order]
    changes = ((gaps[:-1] > 0) != (gaps[1:] > 0)) & ~np.isnan(gaps[:-1] + gaps[1:])
    return [
        (int(entry), root(entry, points[at], points[at + 1]))
        for entry, at in np.argwhere(changes.T)
    ]


def _as_mapping(kind: Kind, stated: Any) -> Mapping[Any, Any]:
    if not isinstance(stated, Mapping):
        raise TypeError(
            f"{kind} maps a variable to its levels' values, as in "
            f"{kind}={{'vote': {{'N': [0.25, 0.5, 1]}}}}; got {stated!r}."
        )
    return stated


def _as_levels(level: Any) -> Sequence[Any]:
    return level if isinstance(level, tuple) else (level,)


def _checked(kind: Kind, variable: str, numbers: Any, levels: int) -> np.ndarray:
    try:
        array = np.array(numbers, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    most = np.finfo(float).max if kind == "odds" else 1 / levels
    if array.ndim > 1 or not array.size or not ((array >= 0) & (array <= most)).all():
        allowed = "finite and at least 0" if kind == "odds" else f"from 0 to {most:g}"
        raise ValueError(
            f"The {kind} of {variable!r} must be a number or a sequence of numbers, {allowed}."
        )
    if len(np.unique(array)) < array.size:
        raise ValueError(f"The grid of {kind} for {variable!r} repeats a value.")
    return array
