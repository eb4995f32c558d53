"""Find the user's rows again, and write completed cases back into them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.errors import DataError
from .cases import MISSING, Cases
from .labels import Label, find_level
from .read import Files, encode, read_frame
from .read.levels import LOOKS_MISSING
from .read.paths import LABELLED, PARQUET, format_suffix
from .read.tally import find_columns

# Text such as 007 or a long id is left out: as a number it would lose digits.
_PLAIN_NUMBER = r"\s*(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,3})?)?\s*"


class Completion(NamedTuple):
    """Completed cases: the source row of each, in order, its full codes and its count."""

    rows: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class Rows:
    """The user's rows, with their codes and counts, and the positions of their columns."""

    frame: pd.DataFrame
    levels: Mapping[str, tuple[Label, ...]]
    codes: np.ndarray
    counts: np.ndarray
    columns: list[int]
    count_column: int | None

    def filled(self, completion: Completion) -> pd.DataFrame:
        """A copy of the frame with every missing answer filled in."""
        frame, filled = self.frame, self.frame.iloc[completion.rows].copy()
        for axis, (column, labels) in enumerate(
            zip(self.columns, self.levels.values(), strict=True)
        ):
            gaps = self.codes[completion.rows, axis] == MISSING
            if gaps.any():
                pool, examples = _examples(frame.iloc[:, column], self.codes[:, axis], labels)
                sources = np.where(gaps, examples[completion.codes[:, axis]], completion.rows)
                filled.isetitem(column, pool.iloc[sources].set_axis(filled.index))
        if self.count_column is not None:
            counts, dtype = (
                pd.Series(completion.counts, filled.index),
                frame.dtypes.iloc[self.count_column],
            )
            filled.isetitem(self.count_column, counts.astype(dtype))
        return filled


@dataclass(frozen=True)
class Source:
    """Where the cases came from. A file's rows are loaded only if they are to be imputed."""

    data: Any
    count: str | None
    missing: Any

    @classmethod
    def pinned(cls, data: Any, count: str | None, missing: Any) -> Self:
        """A source that later edits to a pandas frame, or a new working folder, do not change."""
        if isinstance(data, pd.DataFrame):
            data = data.copy(deep=False)  # free, as pandas copies on write
        elif isinstance(data, Files):
            data = data.pinned()
        return cls(data, count, missing)

    def rows(self, cases: Cases) -> Rows:
        """Read the rows, which must still be those that were counted."""
        changed = "The data have changed since they were counted; read them again to impute."
        try:
            rows = self._read(cases)
        except DataError as error:
            raise DataError(f"{changed} {error.marked}") from None
        kept = rows.counts > 0
        found = Cases(cases.levels, rows.codes[kept], rows.counts[kept]).merged()
        if not (
            np.array_equal(found.codes, cases.codes) and np.array_equal(found.counts, cases.counts)
        ):
            raise DataError(changed)
        return rows

    def _read(self, cases: Cases) -> Rows:
        frame = read_frame(self.data, cases.variables, self.missing, self.count, cases.levels)
        codes = encode(frame, cases.levels, self.missing)
        columns = find_columns(list(frame.columns), cases.variables)
        counts, count_column = np.ones(len(frame), dtype=np.int64), None
        if self.count is not None:
            (count_column,) = find_columns(list(frame.columns), [self.count])
            numbers = frame.iloc[:, count_column]
            if pd.api.types.is_string_dtype(numbers):
                numbers = numbers.str.replace(",", ".")
            counts = pd.to_numeric(numbers, errors="coerce").fillna(0).to_numpy(np.int64)
        if isinstance(self.data, Files):  # a file may vary its spelling of a level
            if any(format_suffix(path) not in PARQUET + LABELLED for path in self.data.paths()):
                frame = frame.apply(_as_numbers)
            for column, own, labels in zip(columns, codes.T, cases.levels.values(), strict=True):
                frame.isetitem(column, pd.Categorical.from_codes(own, list(labels)))
            if count_column is not None:
                frame.isetitem(count_column, counts)
        return Rows(frame, cases.levels, codes, counts, columns, count_column)


def _as_numbers(column: pd.Series) -> pd.Series:
    """Among numbers, NA and the like can only be blanks."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column
    text = column.str.strip()
    text = text.mask(text.str.lower().isin(LOOKS_MISSING))
    has_numbers = text.notna().any() or column.isna().all()
    if has_numbers and text.str.fullmatch(_PLAIN_NUMBER, na=True).all():
        return pd.to_numeric(text)
    return column


def _examples(
    column: pd.Series, codes: np.ndarray, labels: tuple[Label, ...]
) -> tuple[pd.Series, np.ndarray]:
    """The column, extended by the levels that nobody chose, and a row that holds each level.

    Copying cells keeps the column's dtype and its spelling of each level.
    """
    examples = np.full(len(labels), -1)
    (rows,) = np.nonzero(codes != MISSING)
    examples[codes[rows[::-1]]] = rows[::-1]
    (unseen,) = np.nonzero(examples < 0)
    if not len(unseen):
        return column, examples
    examples[unseen] = len(column) + np.arange(len(unseen))
    values = [labels[position] for position in unseen]
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        found = [find_level(list(categories), value) for value in values]
        values = [v if at is None else categories[at] for v, at in zip(values, found, strict=True)]
        column = column.cat.add_categories([value for value in values if value not in categories])
    try:
        extra = pd.Series(values, dtype=column.dtype)
    except (TypeError, ValueError):  # text levels declared for a column of blanks
        column, extra = column.astype(object), pd.Series(values, dtype=object)
    return pd.concat([column, extra]), examples
