"""A model's estimates over a grid of shifts or odds, under each candidate prior."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import DataError, unknown_choice
from ..dirichlet import tails
from ..policy import MOST_GRID_ROWS
from ..query import labelled_index
from ..sensitivity import Axis, Sensitivity
from . import policy
from .directions import Direction, aligned, checked_level
from .likelihood.joint import IncompleteVariable, Joint
from .surface import Posteriors, interpolant

MIXTURE = "mixture"


@dataclass(frozen=True, repr=False, eq=False)
class ModelSensitivity(Sensitivity):
    """The result of ``IncompleteModel.sensitivity``, with the attributes of ``Sensitivity``.

    With several candidates, ``table`` and ``entries`` have a level ``prior``, which ends in their
    ``"mixture"``. The bounds are NaN unless ``within`` was given.

    Attributes
    ----------
    weights : dict
        Each candidate's weight after the recorded data; empty for a single model.
    """

    weights: Mapping[Any, float]
    starts_from_mar: bool

    _saved_kind = "model_sensitivity"

    @property
    def baseline(self) -> str:
        return "MAR" if self.starts_from_mar else "No further departure"

    def _report(self) -> Report:
        title, _, notes = super()._report()
        notes = [f"ci: {100 * self.ci_prob:g}% credible interval.", *notes[1:]]
        return Report(title, self.table.dropna(axis=1, how="all"), notes)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        header, trees = super().to_saved()
        return header | {"weights": list(self.weights.items())}, trees

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, Any]) -> Self:
        return super().from_saved({**header, "weights": dict(header["weights"])}, trees)


def grid_axes(
    joint: Joint, stated: Mapping[str, Any], by: Any, where: Any
) -> list[tuple[Direction, Axis]]:
    """A direction for each sequence or number that was stated. A number's axis has no dimension."""
    found = []
    for kind, variables in stated.items():
        if not isinstance(variables, Mapping | None):
            raise TypeError(f"{kind} maps a variable to its values, as in {kind}={{'y': [1, 2]}}.")
        for name, values in (variables or {}).items():
            variable = joint.variable(name)
            by_level = kind == "odds" and by is None and isinstance(values, Mapping)
            for level, own in values.items() if by_level else [(None, values)]:
                level = None if level is None else checked_level(variable, level)
                title = varied_title(kind, variable, level)
                for suffix, members, numbers in _groups(variable, own, by):
                    pattern = members * chosen_entries(variable, where)
                    axis = Axis(title + suffix, kind, _numbers(kind, name, numbers), 0, ())  # type: ignore[arg-type]
                    found.append((Direction(kind, name, pattern, level), axis))  # type: ignore[arg-type]
    if not any(axis.values.ndim for _, axis in found):
        raise ValueError(
            "Give a sequence of shifts or odds to try, as in shift={'y': np.linspace(-5, 5, 21)}."
        )
    return found


def varied_title(kind: str, variable: IncompleteVariable, level: float | None) -> str:
    suffix = "" if level is None else f"={variable.coding.label(level)}"
    return f"{kind} of {variable.name}{suffix}"


def chosen_entries(variable: IncompleteVariable, where: Any) -> np.ndarray:
    chosen = aligned(variable, True if where is None else where, "where=")
    if chosen.dtype.kind not in "biuf" or not np.isin(chosen, (0, 1)).all():
        raise DataError("where= takes True or False for each row, as in where=(arm == 'drug').")
    if not chosen[variable.blank].any():
        raise DataError(f"where= picks no blank of {variable.name!r}, so nothing would change.")
    return chosen.astype(float)


def _groups(variable: IncompleteVariable, values: Any, by: Any) -> list[tuple[str, Any, Any]]:
    """The end of each axis's name, the entries that it moves, and its values."""
    if by is None:
        if isinstance(values, Mapping):
            raise ValueError("Say which group each row is in, as in by=frame['arm'].")
        return [("", 1.0, values)]
    if isinstance(by, str):
        raise TypeError("by= takes each row's group, as in by=frame['arm'], and not a name.")
    groups = aligned(variable, by, "by=")
    if pd.isna(groups).any():
        raise DataError("by= has blanks. Every row needs its group.")
    labels = np.unique(groups).tolist()
    if not isinstance(values, Mapping):
        values = dict.fromkeys(labels, values)
    if unknown := [label for label in values if label not in labels]:
        raise DataError(unknown_choice("group", unknown[0], labels))
    title = getattr(by, "name", None) or "group"
    return [(f" in {title}={label}", groups == label, own) for label, own in values.items()]


def _numbers(kind: str, name: str, values: Any) -> np.ndarray:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    valid = np.isfinite(array) & ((array > 0) | (kind == "shift"))
    if array.ndim > 1 or not array.size or not valid.all() or len(np.unique(array)) < array.size:
        raise ValueError(
            f"The {kind} of {name!r} must be a number or a sequence of distinct finite numbers"
            + (" above 0." if kind == "odds" else ".")
        )
    return array


def check_grid(axes: Sequence[Axis], entries: int) -> None:
    if (rows := math.prod(axis.values.size for axis in axes) * entries) > MOST_GRID_ROWS:
        raise DataError(
            f"The result would have {rows:,} rows, and the limit is {MOST_GRID_ROWS:,}."
        )
    if math.prod(min(axis.values.size, policy.NODES[0]) for axis in axes) > policy.MOST_NODES:
        raise DataError(
            f"The grid has {len(axes)} axes, which would take over {policy.MOST_NODES} fits. Give "
            "by= fewer groups, or pick one with where=."
        )


def model_sensitivity(
    fit_at: Callable[[np.ndarray], np.ndarray],
    axes: Sequence[Axis],
    target: str,
    labels: Sequence[str],
    weights: Mapping[Any, float],
    bounds: np.ndarray,
    threshold: float | None,
    ci_prob: float,
    notes: Sequence[str],
    has_data: bool,
) -> ModelSensitivity:
    """``fit_at`` gives packed posteriors, and ``bounds`` is (candidate, entry, end)."""
    distances = [np.atleast_1d(np.log(a.values) if a.kind == "odds" else a.values) for a in axes]
    predict = interpolant(fit_at, distances)
    points = np.stack([mesh.ravel() for mesh in np.meshgrid(*distances, indexing="ij")], axis=1)
    shares = np.array(list(weights.values()) or [1.0])

    def columns(some: np.ndarray) -> dict[str, np.ndarray]:
        found = Posteriors(predict(some), shares)
        own = {"mean": found.mean, "sd": found.sd}
        own["ci_lower"], own["ci_upper"] = found.quantiles(tails(ci_prob))
        return own if threshold is None else own | {"p_above": found.above(threshold)}

    chunks = 1 + len(points) * len(shares) * len(labels) * policy.QUANTILES // policy.CHUNK_ENTRIES
    parts = [columns(some) for some in np.array_split(points, min(chunks, len(points)))]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if weights:
        bounds = np.concatenate([bounds, np.full_like(bounds[:1], np.nan)])
    for at, end in enumerate(("bound_lower", "bound_upper")):
        table[end] = np.broadcast_to(bounds[..., at], table["mean"].shape)

    shown = tuple(axis for axis in axes if axis.values.ndim)
    coords = {"prior": [*weights, MIXTURE]} if weights else {}
    coords["entry"] = list(labels)
    index = labelled_index({axis.name: axis.values.tolist() for axis in shown} | coords)
    frame = pd.DataFrame({name: column.ravel() for name, column in table.items()}, index)
    crossings = []
    if threshold is not None and len(shown) == 1:
        crossings = _crossings(shown[0], table["mean"].reshape(len(points), -1) - threshold)
    entries = labelled_index(coords)
    fixed = any(
        own.any() for own, axis in zip(distances, axes, strict=True) if not axis.values.ndim
    )
    return ModelSensitivity(
        frame,
        target,
        shown,
        entries,
        threshold,
        tuple(crossings),
        ci_prob,
        weights,
        not (has_data or fixed),
        notes=tuple(notes),
    )


def _crossings(axis: Axis, gaps: np.ndarray) -> list[tuple[int, float]]:
    order = np.argsort(axis.values)
    x, gaps = axis.values[order], gaps[order]
    found = []
    for entry, at in np.argwhere(np.diff(gaps > 0, axis=0).T):
        share = gaps[at, entry] / (gaps[at, entry] - gaps[at + 1, entry])
        low, high = x[at : at + 2]
        value = low * (high / low) ** share if axis.kind == "odds" else low + (high - low) * share
        found.append((int(entry), float(value)))
    return found
