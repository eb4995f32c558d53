"""Tallies of pandas, Polars and Dask frames."""

from typing import Any

import pandas as pd

from .counting import condensed
from .tally import ColumnRequest, RawTally, find_columns, tally_rows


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
    positions = find_columns(header, request.columns)
    if library == "pandas":
        return tally_rows(frame.take(positions, axis="columns"), request)
    names = [header[position] for position in positions]
    if library == "dask":
        import dask

        # Only the distinct patterns leave a worker.
        count = dask.delayed(lambda rows: condensed(tally_rows(rows, request), request))
        parts = [count(part) for part in frame[names].to_delayed()]
        return RawTally.joined(dask.compute(*parts))
    import polars as pl

    return tally_rows(to_pandas(frame.select(pl.selectors.by_name(names)))[names], request)


def to_pandas(frame: Any) -> pd.DataFrame:
    library = library_of(frame)
    if library == "dask":
        return frame.compute()
    if library == "polars":
        import polars as pl

        # Only an Enum declares levels: a Categorical may share its list with other columns.
        return frame.lazy().cast({pl.Categorical: pl.String}).collect().to_pandas()
    return frame
