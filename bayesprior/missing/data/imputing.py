"""Find the user's rows again, and write completed cases back into them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.errors import DataError
from .cases import CODE, MISSING, Cases
from .labels import Label, as_label, find_level
from .read import Files, encode, read_frame
from .read.levels import LOOKS_MISSING, ColumnRules
from .read.measurements import is_ranked, numbers_in
from .read.paths import LABELLED, PARQUET, format_suffix
from .read.tally import find_columns
from .scales import Scale, banded, rounded

# Text such as 007 or a long id is left out: as a number it would lose digits.
_PLAIN_NUMBER = r"\s*(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,3})?)?\s*"


class Completion(NamedTuple):
    """Completed cases: the source row of each, in order, its full codes and its count.

    ``shifts`` holds what is added to a numeric variable's blanks, and the limits that they stop at.
    """

    rows: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    shifts: Mapping[str, Any] = {}


class Measured:
    """A numeric column, whose blanks take the exact values of other cases in their bands."""

    def __init__(
        self, column: pd.Series, values: np.ndarray, codes: np.ndarray, levels: Any, scale: Scale
    ) -> None:
        self._column, self._values, self._scale = column, values, scale
        self._donors = np.flatnonzero(codes > MISSING)[np.argsort(values[codes > MISSING])]
        self._known = values[self._donors]
        self._starts = np.searchsorted(codes[self._donors], np.arange(len(levels) + 1))
        self._levels = np.array(levels, dtype=float)

    def filled(self, completion: Completion, codes: np.ndarray, shift: Any, rng: Any) -> Any:
        column, values, scale = self._column, self._values[completion.rows], self._scale
        band, known = codes[gaps := np.isnan(values)], self._known
        sizes = np.diff(self._starts)[band]
        donor = (self._starts[band] + (sizes * rng.random(len(band))).astype(int)) % len(known)
        new = np.where(sizes > 0, known[donor], self._levels[band])
        if shift is not None:
            amount, low, high = (np.broadcast_to(one, gaps.shape)[gaps] for one in shift)
            if scale.step:  # rounded up or down at random, which keeps its mean
                amount = np.floor(amount / scale.step + rng.random(len(new))) * scale.step
            low, high = (rounded(one, scale.step) for one in (low, high))
            new = rounded(new + amount, scale.step).clip(low, high)
        if is_ranked(column) or column.dtype.kind not in "iufb":
            sources = completion.rows.copy()
            nearest = np.searchsorted(known, new).clip(0, len(known) - 1)
            sources[gaps] = self._donors[nearest]  # which keeps the column's own spelling
            found, is_new = column.array.take(sources), known[nearest] != new
            if is_new.any() and not is_ranked(column):
                labels = [*map(as_label, new[is_new].tolist())]
                labels = [*map(str, labels)] if isinstance(found[0], str) else labels
                if isinstance(found, pd.Categorical):
                    found = found.add_categories(sorted(set(labels) - set(found.categories)))
                found[np.flatnonzero(gaps)[is_new]] = labels
            return found
        found = column.array.take(completion.rows)
        if column.dtype.kind in "iu":
            whole = np.iinfo(getattr(column.dtype, "numpy_dtype", column.dtype))
            new = new.clip(whole.min, whole.max)
        found[gaps] = pd.Series(new).astype(column.dtype).array
        return found


@dataclass(frozen=True)
class Rows:
    """The user's rows, with their codes and counts, and the positions of their columns."""

    frame: pd.DataFrame
    levels: Mapping[str, tuple[Label, ...]]
    codes: np.ndarray
    counts: np.ndarray
    columns: list[int]
    count_column: int | None
    measured: Mapping[str, Measured]

    @property
    def blanks(self) -> np.ndarray:
        """Which cells of the frame are to be filled."""
        found = np.zeros(self.frame.shape, dtype=bool)
        found[:, self.columns] = self.codes == MISSING
        return found

    def filled(self, completion: Completion, rng: np.random.Generator) -> pd.DataFrame:
        """A copy of the frame with every missing answer filled in."""
        frame, filled = self.frame, self.frame.iloc[completion.rows].copy()
        for axis, (column, (name, labels)) in enumerate(
            zip(self.columns, self.levels.items(), strict=True)
        ):
            gaps = self.codes[completion.rows, axis] == MISSING
            if name in self.measured and gaps.any():
                own = completion.codes[:, axis], completion.shifts.get(name), rng
                filled.isetitem(column, self.measured[name].filled(completion, *own))
            elif gaps.any():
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
        levels = {name: own for name, own in cases.levels.items() if name not in cases.scales}
        frame = read_frame(self.data, cases.variables, self.missing, self.count, levels)
        codes = np.empty((len(frame), len(cases.variables)), dtype=CODE, order="F")
        codes[:, [*map(cases.axis, levels)]] = encode(frame, levels, self.missing)
        columns, measured = find_columns(list(frame.columns), cases.variables), {}
        counts, count_column = np.ones(len(frame), dtype=np.int64), None
        if self.count is not None:
            (count_column,) = find_columns(list(frame.columns), [self.count])
            numbers = frame.iloc[:, count_column]
            if pd.api.types.is_string_dtype(numbers):
                numbers = numbers.str.replace(",", ".")
            counts = pd.to_numeric(numbers, errors="coerce").fillna(0).to_numpy(np.int64)
        for name, scale in cases.scales.items():
            axis, from_file = cases.axis(name), isinstance(self.data, Files)
            column = frame.iloc[:, columns[axis]]
            values, _ = numbers_in(column, ColumnRules(name, self.missing[name], None, from_file))
            _, own, _ = banded(name, values, counts, scale[:2], scale.breaks, scale.grain)
            if column.dtype.kind not in "iufb" and from_file and not is_ranked(column):
                is_whole = scale.is_whole and not np.isnan(values).any()
                column = pd.Series(values, frame.index, np.int64 if is_whole else float)
                frame.isetitem(columns[axis], column)
            codes[:, axis] = own
            measured[name] = Measured(column, values, own, cases.levels[name], scale)
        if isinstance(self.data, Files):  # a file may vary its spelling of a level
            if any(format_suffix(path) not in PARQUET + LABELLED for path in self.data.paths()):
                frame = frame.apply(_as_numbers)
            for axis, labels in zip(map(cases.axis, levels), levels.values(), strict=True):
                frame.isetitem(
                    columns[axis], pd.Categorical.from_codes(codes[:, axis], list(labels))
                )
            if count_column is not None:
                frame.isetitem(count_column, counts)
        return Rows(frame, cases.levels, codes, counts, columns, count_column, measured)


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
