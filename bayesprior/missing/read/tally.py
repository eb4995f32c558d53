"""What every source is reduced to before its labels are read: raw answers with their totals."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...errors import DataError, unknown_choice
from ..labels import Label, loose_key

MOST_CASES = 2**53  # whole numbers are exact in a float up to here


@dataclass(frozen=True)
class Request:
    """The columns to read."""

    variables: tuple[str, ...]
    count: str | None = None
    survey_weights: str | None = None

    def __post_init__(self) -> None:
        for name in self.columns:
            if self.columns.count(name) > 1:
                raise DataError(f"The column {name!r} is named twice; name each column once.")

    @property
    def numbers(self) -> dict[str, str]:
        """The numeric columns, by the keyword that named them."""
        named = {"count": self.count, "survey_weights": self.survey_weights}
        return {role: name for role, name in named.items() if name is not None}

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.variables, *self.numbers.values())


@dataclass(frozen=True)
class Tally:
    """Rows of raw answers, not necessarily distinct, each standing for some cases.

    ``totals`` has one column (cases) or three (cases, weight, squared weight). A categorical column
    of ``answers`` declares its levels. ``value_labels`` and ``declared_missing`` come from the
    files of statistical packages.
    """

    answers: pd.DataFrame
    totals: np.ndarray
    notes: tuple[str, ...] = ()
    value_labels: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    declared_missing: Mapping[str, Sequence[Label]] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return replace(
            parts[0],
            answers=pd.concat([part.answers for part in parts], ignore_index=True),
            totals=np.concatenate([part.totals for part in parts]),
            notes=tuple(note for part in parts for note in part.notes),
        )


def find_columns(header: Sequence[Hashable], wanted: Sequence[str]) -> list[int]:
    """The position of each wanted column, ignoring case and spaces if no name is exact."""
    positions = []
    for name in wanted:
        matches = [i for i, found in enumerate(header) if found == name] or [
            i for i, found in enumerate(header) if loose_key(found) == loose_key(name)
        ]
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


def bad_number(role: str, column: str, row: str, value: Any) -> DataError:
    """The error for an unusable count or survey weight."""
    found = "blank" if pd.isna(value) or value == "" else repr(str(value))
    start = f"{column!r} is {found} in {row}, but "
    if role == "survey_weights":
        return DataError(start + "a survey weight must be a finite number, 0 or more.")
    number = pd.to_numeric(value, errors="coerce")
    remedy = (
        " For fractional weights use survey_weights=." if 0 < number < np.inf and number % 1 else ""
    )
    return DataError(
        f"{start}a count must be a whole number, 0 or more, with no thousands separator.{remedy}"
    )
