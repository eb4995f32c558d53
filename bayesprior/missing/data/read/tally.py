"""What every source is reduced to before its labels are read: raw answers with their totals."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from ....core.errors import DataError, keyword, unknown_choice
from ..labels import as_label, loose_key
from ..replicates import replicate_traits


@dataclass(frozen=True)
class ColumnRequest:
    """The columns to read, and by variable the labels that the user has listed, if any.

    ``ids`` are those of the variables that only name strata or clusters, and so may be many.
    So may the values of those in ``unlimited``.
    """

    variables: tuple[str, ...]
    count: str | None = None
    survey_weights: str | None = None
    missing: Mapping[str, list[Any] | None] = field(default_factory=dict)
    levels: Mapping[str, list[Any]] = field(default_factory=dict)
    ids: tuple[str, ...] = ()
    replicates: tuple[str, ...] = ()
    unlimited: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for role in ("count", "survey_weights"):
            require_name(role, getattr(self, role))
        if self.replicates and self.survey_weights is None:
            wanted = keyword("survey_weights")
            raise DataError(f"{keyword('replicate_weights')} need the full sample's {wanted}.")

    @property
    def numbers(self) -> dict[str, str]:
        """The numeric columns, by the keyword that named them."""
        named = {"count": self.count, "survey_weights": self.survey_weights}
        named |= {f"replicate {at}": name for at, name in enumerate(self.replicates)}
        return {role: str(name) for role, name in named.items() if name is not None}

    @property
    def answers(self) -> tuple[str, ...]:
        return self.variables[: len(self.variables) - len(self.ids)]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.variables, *self.numbers.values())


@dataclass(frozen=True)
class RawTally:
    """Rows of raw answers, not necessarily distinct, each standing for some cases.

    ``totals`` has one column (cases), or also the weight, squared weight and any replicate weights.
    A categorical column of ``answers`` declares its levels. ``missing`` holds the labels for no
    answer: the user's, with codes replaced by their value labels, and those that a file itself
    declares. ``traits`` are the sums of `replicate_traits`. ``doubts`` are about the scale of
    weights, which matters only if the parts differ in it.
    """

    answers: pd.DataFrame
    totals: np.ndarray
    notes: tuple[str, ...]
    missing: Mapping[str, list[Any] | None]
    traits: Any = 0
    doubts: Sequence[DataError] = ()

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        missing: dict[str, list[Any] | None] = {}
        for part in parts:
            for name, labels in part.missing.items():
                known = missing.setdefault(name, None)
                if labels is not None:
                    missing[name] = list(dict.fromkeys([*(known or ()), *labels]))
        notes = tuple(note for part in parts for note in part.notes)
        parts = [part for part in parts if len(part.totals)] or parts[-1:]
        if len({len(part.doubts) for part in parts}) > 1:
            raise next(error for part in parts for error in part.doubts)
        traits = sum(part.traits for part in parts)
        totals = np.concatenate([part.totals for part in parts])
        return cls(stacked([part.answers for part in parts]), totals, notes, missing, traits)


def require_name(role: str, given: Any, advice: str = "") -> None:
    if pd.api.types.is_list_like(given):
        raise DataError(f"{keyword(role)} takes the name of one column of the data.{advice}")


def stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """``pd.concat``, except that categories which differ are united, not dropped."""
    whole = pd.concat(frames, ignore_index=True)
    declared: dict[Hashable, dict[Any, None]] = defaultdict(dict)
    for frame in frames if len(frames) > 1 else ():
        for name, dtype in frame.dtypes.items():
            if isinstance(dtype, pd.CategoricalDtype):
                declared[name] |= dict.fromkeys(dtype.categories)
    for name, categories in declared.items():
        if not isinstance(whole[name].dtype, pd.CategoricalDtype):
            categories |= dict.fromkeys(whole[name].dropna().unique())
            whole[name] = pd.Categorical(whole[name], list(categories))
    return whole


def find_columns(header: Sequence[Hashable], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted column, ignoring case and spaces if no name is exact."""
    exact, loose = defaultdict(list), defaultdict(list)
    for position, found in enumerate(header):
        exact[str(found)].append(position)
        loose[loose_key(found)].append(position)
    positions = []
    for name in wanted:
        matches = exact.get(str(name)) or loose.get(loose_key(name))
        if not matches:
            raise DataError(
                unknown_choice("column", name, [found for found in header if found != ""])
            )
        if len(matches) > 1:
            raise DataError(f"{len(matches)} columns are named {name!r}; rename all but one.")
        if matches[0] in positions:
            raise DataError(f"The column {name!r} is named twice; name each column once.")
        positions.append(matches[0])
    return positions


def tally_rows(
    rows: pd.DataFrame, request: ColumnRequest, place: Callable[[Any], str] = "row {}".format
) -> RawTally:
    """Tally a frame of the requested columns, in order. ``place`` names a label of its index."""
    rows, numbers = rows.set_axis(request.columns, axis="columns"), {}
    for role, name in request.numbers.items():
        column = rows[name]
        if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "mM":
            column = column.astype("string")  # pandas would make a number of a date
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        usable = np.isfinite(values) & ((values >= 0) | role.startswith("replicate"))
        if role == "count":
            usable &= values == np.floor(values)
        if not usable.all():
            row = int(np.argmin(usable))
            raise _bad_number(role, name, place(rows.index[row]), column.iloc[row], values[row])
        numbers[role] = values
    answers = rows.iloc[:, : len(request.variables)]
    counts = numbers.pop("count", np.ones(len(rows)))
    if (weights := numbers.pop("survey_weights", None)) is None:
        return RawTally(answers, counts[:, None], (), request.missing)
    with np.errstate(over="ignore", invalid="ignore"):  # refused when the totals are checked
        totals = np.column_stack([np.ones(len(rows)), weights, weights**2, *numbers.values()])
        traits = replicate_traits(weights, totals[:, 3:]) if numbers else 0
        return RawTally(answers, totals * counts[:, None], (), request.missing, traits)


def _bad_number(role: str, column: str, row: str, value: Any, number: float) -> DataError:
    """The error for an unusable count or survey weight."""
    found = "blank" if pd.isna(value) or value == "" else repr(str(as_label(value)))
    start = f"{column!r} is {found} in {row}, but "
    if role != "count":
        outside = " Give 0 to the cases outside a subsample, which keeps them in the design."
        kind, least = ("survey", ", 0 or more") if role == "survey_weights" else ("replicate", "")
        rule = f"a {kind} weight must be a finite number{least}, with no thousands separator."
        rule += " A decimal comma is read only between semicolons." if "," in found else ""
        return DataError(start + rule + (outside if found == "blank" else ""))
    is_fraction = 0 < number < np.inf and number % 1
    remedy = f" For fractional weights use {keyword('survey_weights')}." if is_fraction else ""
    return DataError(
        f"{start}a count must be a whole number, 0 or more, with no thousands separator.{remedy}"
    )
