"""Counting a file with DuckDB, so that its rows are never loaded.

No name from a user or a file enters a query: columns go by position and paths as parameters.
"""

import glob
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from ...errors import DataError
from .levels import check_level_count
from .tally import Request, Tally, bad_number, find_columns

_ROWS_PREVIEWED = 20_000


@dataclass(frozen=True)
class Scan:
    """A file as a DuckDB table whose columns are called c0, c1, and so on."""

    connection: duckdb.DuckDBPyConnection
    name: str
    header: Sequence[str]
    table: str
    parameters: Mapping[str, Any]
    is_text: bool = False
    decimal_comma: bool = False

    def run(self, query: str) -> duckdb.DuckDBPyConnection:
        """Run a query on the table, which it calls ``cases``."""
        columns = ", ".join(f"c{i}" for i in range(len(self.header)))
        return self.connection.execute(
            f"WITH cases({columns}) AS NOT MATERIALIZED (FROM {self.table}) {query}",
            self.parameters,
        )


@contextmanager
def connect(name: str) -> Iterator[duckdb.DuckDBPyConnection]:
    # By default DuckDB downloads extensions, and spills rows into the working folder.
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("SET enable_external_file_cache = false")
        try:
            yield connection
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            if "state machine" in cause:
                cause = "it mixes line endings (LF and CRLF), or has a stray quotation mark."
            raise DataError(f"Cannot read {name}: {cause}") from error


def literal_path(path: Path) -> str:
    """DuckDB takes every path for a glob."""
    return glob.escape(str(path.absolute()))


def scan_parquet(connection: duckdb.DuckDBPyConnection, path: Path) -> Scan:
    table, parameters = "read_parquet($path)", {"path": literal_path(path)}
    described = connection.execute(f"DESCRIBE FROM {table}", parameters).fetchall()
    return Scan(connection, path.name, [column[0] for column in described], table, parameters)


def tally_scan(scan: Scan, request: Request, declared: frozenset[str], keep: str = "true") -> Tally:
    """Count the patterns among the rows that meet the condition ``keep``."""
    positions = find_columns(scan.header, request.columns)
    column = {name: f"c{i}" for name, i in zip(request.columns, positions, strict=True)}
    answers = ", ".join(column[name] for name in request.variables)

    # An id column would make as many patterns as rows: look at the first rows before counting all.
    preview = scan.run(f"SELECT DISTINCT {answers} FROM (FROM cases LIMIT {_ROWS_PREVIEWED})").df()
    for name in request.variables:
        found = preview[column[name]].nunique()
        check_level_count(name, found, name in declared, spellings=True)

    number = {role: _as_number(scan, column[name], role) for role, name in request.numbers.items()}
    count = number.get("count", "1")
    totals = [f"sum({count})::DOUBLE"]
    if weight := number.get("survey_weights"):
        totals += [f"fsum({count} * {weight})", f"fsum({count} * {weight} * {weight})"]
    unusable = " OR ".join(f"({value}) IS NULL" for value in number.values()) or "false"
    counted = scan.run(
        f"SELECT {answers}, {', '.join(totals)}, bool_or({unusable}) FROM cases WHERE {keep} "
        "GROUP BY ALL"
    ).df()
    if counted.iloc[:, -1].any():
        _refuse_first_unusable(scan, request, column, number, keep)
    width = len(request.variables)
    return Tally(
        counted.iloc[:, :width].set_axis(request.variables, axis="columns"),
        counted.iloc[:, width:-1].to_numpy(float),
    )


def load_scan(scan: Scan, keep: str = "true") -> pd.DataFrame:
    return scan.run(f"FROM cases WHERE {keep}").df().set_axis(scan.header, axis="columns")


def _as_number(scan: Scan, column: str, role: str) -> str:
    """SQL for a count or a weight, which is NULL where it is unusable."""
    text = f"replace({column}, ',', '.')" if scan.decimal_comma else column
    number = f"TRY_CAST({text} AS DOUBLE)"
    usable = f"isfinite({number}) AND {number} >= 0"
    if role == "count":
        usable += f" AND {number} = floor({number})"
        if scan.is_text:  # 2.000 is two or two thousand
            usable += rf" AND NOT regexp_full_match(trim({text}), '[1-9]\d{{0,2}}\.000')"
    return f"(CASE WHEN {usable} THEN {number} END)"


def _refuse_first_unusable(
    scan: Scan, request: Request, column: Mapping[str, str], number: Mapping[str, str], keep: str
) -> None:
    for role, name in request.numbers.items():
        found = scan.run(
            f"SELECT row, {column[name]} FROM (SELECT row_number() OVER () AS row, * FROM cases) "
            f"WHERE {keep} AND {number[role]} IS NULL LIMIT 1"
        ).fetchone()
        if found:
            raise bad_number(role, name, f"data row {found[0]} of {scan.name}", found[1])
