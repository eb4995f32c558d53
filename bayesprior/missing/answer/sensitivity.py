"""Estimates over a grid of departures from MAR."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.display import Report, Reported
from ...core.saving import Saveable
from ..ask.query import entry_labels, labelled_index
from ..data.limits import MOST_GRID_ROWS, chunks, require_room
from .profile import Axis, DepartureProfile, Posteriors

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, repr=False, eq=False)
class Sensitivity(Reported, Saveable):
    """The result of ``sensitivity``.

    Attributes
    ----------
    table : DataFrame
        A row for each point of the grid and each entry: ``mean``, ``sd``, ``ci_lower``,
        ``ci_upper``, ``p_above`` (the posterior probability of exceeding ``threshold``) with
        its ``p_above_mcse`` where it is sampled, ``bound_lower`` and ``bound_upper``. A model's
        bounds are NaN unless ``within`` was given.
    label : str
        What is estimated.
    axes : tuple
        The grid's axes, each with a ``name``, a ``kind`` and its ``values``.
    entries : Index
        The groups and levels that are estimated at each point. With several candidates, there is
        a level ``prior``, which ends in their ``"mixture"``.
    threshold : float or None
        The value at which the conclusion changes.
    tipping_points : tuple of (int, float)
        On a grid of one axis, each entry and value at which the mean crosses the threshold.
    notes : tuple of str
        The prior and the survey design behind the estimates.
    weights : dict
        Each candidate's weight under MAR; empty for a single model.
    scope : str
        The end of an axis's label, if a model's ``where`` chose the rows that depart.
    """

    table: pd.DataFrame
    label: str
    axes: tuple[Axis, ...]
    entries: pd.Index
    threshold: float | None
    tipping_points: tuple[tuple[int, float], ...]
    ci_prob: float
    notes: tuple[str, ...] = ()
    weights: Mapping[Any, float] = field(default_factory=dict)
    starts_from_mar: bool = True
    scope: str = ""

    _saved_kind = "sensitivity"

    @property
    def baseline(self) -> str:
        """What holds where no axis departs."""
        return "MAR" if self.starts_from_mar else "No further departure"

    def _report(self) -> Report:
        notes = [f"ci: {100 * self.ci_prob:g}% credible interval."]
        for entry, value in self.tipping_points[:10]:
            (label,) = entry_labels(self.entries[[entry]], named=True)
            which = f" for {label}" if len(self.entries) > 1 else ""
            notes.append(f"The mean{which} crosses {self.threshold:g} at {value:.4g}.")
        table = self.table.dropna(axis=1, how="all")
        return Report(f"Sensitivity of the {self.label}", table, [*notes, *self.notes])

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        import xarray as xr

        header = {one.name: getattr(self, one.name) for one in fields(self)}
        header["axes"] = [(axis.name, axis.kind, axis.values) for axis in self.axes]
        header["weights"] = list(self.weights.items())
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
        saved, arrays = dict(header), trees["table"]
        index = _index_from_saved(saved["table"], arrays["rows"].to_numpy())
        columns = arrays["column"].to_numpy().tolist()
        saved |= {
            "table": pd.DataFrame(arrays["values"].to_numpy(), index, columns),
            "entries": _index_from_saved(saved["entries"], arrays["entries"].to_numpy()),
            "axes": tuple(Axis(name, kind, np.array(at)) for name, kind, at in saved["axes"]),
            "weights": dict(saved.get("weights", ())),
            "tipping_points": tuple(map(tuple, saved["tipping_points"])),
            "notes": tuple(saved["notes"]),
        }
        return cls(**saved)


def _index_to_saved(index: pd.Index) -> tuple[list[Any], np.ndarray]:
    """Each level's name and labels, and the codes (level, row)."""
    codes, labels = zip(
        *(index.get_level_values(at).factorize() for at in range(index.nlevels)), strict=True
    )
    levels = [[name, one.tolist()] for name, one in zip(index.names, labels, strict=True)]
    return levels, np.array(codes)


def _index_from_saved(levels: Sequence[Any], codes: np.ndarray) -> pd.Index:
    names, labels = zip(*levels, strict=True)
    index = pd.MultiIndex(labels, codes, names=names)
    return index if index.nlevels > 1 else index.get_level_values(0)


def sensitivity(profile: DepartureProfile, threshold: float | None, ci_prob: float) -> Sensitivity:
    axes, entries = profile.axes, profile.entries
    rows = math.prod(len(axis.values) for axis in axes) * len(entries)
    require_room(rows, MOST_GRID_ROWS, "The result would have {} rows", "Try fewer values.")
    mesh = np.meshgrid(*(axis.values for axis in axes), indexing="ij")
    points = np.stack([column.ravel() for column in mesh], axis=1)
    if not (possible := profile.is_possible(points)).any():
        raise ValueError("At no point of the grid can the shares sum to 1.")
    points = points[possible]
    surface = profile.surface(points)

    def columns(found: Posteriors) -> dict[str, np.ndarray]:
        own = {"mean": found.mean, "sd": found.sd}
        own["ci_lower"], own["ci_upper"] = found.interval(ci_prob)
        if threshold is not None:
            own["p_above"] = found.above(threshold)
            if np.isfinite(profile.effective_draws):
                own["p_above_mcse"] = profile.error_above(found, threshold)
        return own

    parts = [columns(surface(points[some])) for some in chunks(len(points), profile.width)]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for name, bound in zip(("bound_lower", "bound_upper"), profile.bounds().T, strict=True):
        table[name] = np.broadcast_to(bound, table["mean"].shape)
    index = labelled_index({axis.name: axis.values for axis in axes} | profile.coords)
    index = index[possible.repeat(len(entries))]
    frame = pd.DataFrame({name: column.ravel() for name, column in table.items()}, index)
    crossings: tuple[tuple[int, float], ...] = ()
    if threshold is not None and len(axes) == 1:
        crossings = _crossings(surface, points[:, 0], table["mean"], threshold)
    own = profile.label, tuple(axes), entries, threshold, crossings, ci_prob
    return Sensitivity(
        frame, *own, profile.notes(), profile.weights, profile.starts_from_mar, profile.scope
    )


def _crossings(
    surface: Callable[..., Posteriors], points: np.ndarray, means: np.ndarray, threshold: float
) -> tuple[tuple[int, float], ...]:
    from scipy.optimize import brentq

    order, found = np.argsort(points), []
    for entry, at in np.argwhere(np.diff(means[order] > threshold, axis=0).T):
        ends = dict(zip(points[order[at : at + 2]], means[order[at : at + 2], entry], strict=True))

        def gap(x: float, entry: int = entry, ends: Mapping[float, float] = ends) -> float:
            mean = ends[x] if x in ends else surface(np.array([[x]]), False).mean[0, entry]
            return mean - threshold

        found.append((int(entry), brentq(gap, *ends, rtol=1e-9)))
    return tuple(found)
