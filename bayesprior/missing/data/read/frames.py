"""Tallies of pandas, Polars and Dask frames."""

from typing import Any

import numpy as np
import pandas as pd

from .levels import check_level_count
from .tally import ColumnRequest, RawTally, checked_totals, find_columns


def library_of(data: object) -> str | None:
    """Which frame library made this, found without importing any of them."""
    if isinstance(data, pd.DataFrame):
        return "pandas"
    library = type(data).__module__.partition(".")[0]
    is_frame = type(data).__name__ in ("DataFrame", "LazyFrame")
    return library if is_frame and library in ("polars", "dask") else None


def tally_frame(frame: Any, request: ColumnRequest) -> RawTally:
    library = library_of(frame)
    header = frame.collect_schema().names() if library == "polars" else list(frame.columns)
    names = [header[position] for position in find_columns(header, request.columns)]
    if library == "dask":
        import dask

        condense = dask.delayed(_condensed_tally)
        parts = [condense(part, request) for part in frame[names].to_delayed()]
        return RawTally.joined(dask.compute(*parts))
    if library == "polars":
        import polars as pl

        frame = frame.select(pl.selectors.by_name(names))
    return tally_rows(to_pandas(frame)[names], request)


def to_pandas(frame: Any) -> pd.DataFrame:
    library = library_of(frame)
    if library == "dask":
        return frame.compute()
    if library == "polars":
        import polars as pl

        # Only an Enum declares levels: a Categorical may share its list with other columns.
        return frame.lazy().cast({pl.Categorical: pl.String}).collect().to_pandas()
    return frame


def tally_rows(rows: pd.DataFrame, request: ColumnRequest) -> RawTally:
    """Tally a frame whose columns are the requested ones, in order."""
    rows = rows.set_axis(request.columns, axis="columns")
    numbers = {role: rows[name] for role, name in request.numbers.items()}
    totals = np.ones((len(rows), 1))
    if numbers:
        totals = checked_totals(numbers, request, lambda row: f"row {rows.index[row]}")
    return RawTally(rows[list(request.variables)], totals)


def _condensed_tally(partition: pd.DataFrame, request: ColumnRequest) -> RawTally:
    """One row for each distinct pattern, so that only these leave a Dask worker."""
    tally = tally_rows(partition, request)
    answers = tally.answers.reset_index(drop=True)
    for name in request.variables[: len(request.variables) - len(request.ids)]:
        check_level_count(name, answers[name].nunique(), name in request.levels, spellings=True)
    pattern = answers.groupby(list(answers), dropna=False, sort=False, observed=True).ngroup()
    _, first = np.unique(pattern, return_index=True)
    return RawTally(
        answers.iloc[first], pd.DataFrame(tally.totals).groupby(pattern).sum().to_numpy()
    )
