"""CSV and TSV as people save them: any separator, a title above the header, malformed lines."""

import csv
import gzip
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import duckdb
import pandas as pd

from ...errors import DataError
from ..labels import loose_key
from .non_cases import (
    BlankRows,
    has_unanswered_row,
    refuse_headers_and_totals,
    settle_unanswered_rows,
)
from .sql import Scan, literal_path, load_scan, tally_scan
from .tally import Request, Tally

HEADER_WITHIN = 100
_SEPARATORS = ",;\t|"


def header_score(cells: Iterable[object], wanted: Sequence[str]) -> tuple[int, int]:
    """The header is the first row that names the most wanted columns, then is the fullest."""
    names = [loose_key(cell) for cell in cells if cell is not None and str(cell).strip()]
    return len(set(names) & set(map(loose_key, wanted))), len(names)


def scan_delimited(
    connection: duckdb.DuckDBPyConnection, path: Path, name: str, wanted: Sequence[str]
) -> Scan:
    row, separator, header = _find_header(path, name, wanted)
    table = (
        "read_csv($path, columns = $columns, delim = $separator, skip = $skip, header = $header, "
        """auto_detect = false, quote = '"', escape = '"', store_rejects = true)"""
    )
    parameters = {
        "path": literal_path(path),
        "columns": {f"c{i}": "VARCHAR" for i in range(len(header))},
        "separator": separator,
        "skip": row,
    }
    scan = Scan(
        connection, name, header, table, parameters | {"header": True}, True, separator == ";"
    )
    if row:  # DuckDB counts the rows to skip differently after a stray quotation mark
        found = replace(scan, parameters=parameters | {"header": False}).run("FROM cases LIMIT 1")
        if [(cell or "").strip() for cell in found.fetchone() or ()] != header:
            raise DataError(
                f"The lines above the header of {name} hold a stray quotation mark or mixed line "
                "endings. Delete them."
            )
    return scan


def tally_delimited(scan: Scan, request: Request, declared: frozenset[str], sheet: bool) -> Tally:
    # A row with no count is no case, and would be refused for it, so those are settled first.
    tally = None if request.numbers else tally_scan(scan, request, declared)
    blank_rows = BlankRows()
    if tally is None or has_unanswered_row(tally):
        blank_rows = settle_unanswered_rows(scan, request.variables, sheet)
    if tally is None or blank_rows.keep != "true":
        tally = tally_scan(scan, request, declared, blank_rows.keep)
    _refuse_malformed_lines(scan)
    refuse_headers_and_totals(scan, tally, request.count is not None, declared)
    return replace(tally, notes=blank_rows.notes)


def load_delimited(scan: Scan, sheet: bool) -> pd.DataFrame:
    rows = load_scan(scan, settle_unanswered_rows(scan, (), sheet).keep)
    _refuse_malformed_lines(scan)
    return rows


def _find_header(path: Path, name: str, wanted: Sequence[str]) -> tuple[int, str, list[str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            lines = list(islice(file, HEADER_WITHIN))
        candidates = []
        for separator in _SEPARATORS:
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            for row, cells in enumerate(reader):
                candidates.append((row, separator, [cell.strip() for cell in cells]))
    except UnicodeDecodeError:
        raise _not_utf8(name) from None
    except (csv.Error, gzip.BadGzipFile, EOFError) as error:
        raise DataError(f"Cannot read {name} as CSV or TSV: {error}.") from None
    candidates = [candidate for candidate in candidates if any(candidate[2])]
    if not candidates:
        raise DataError(f"{name} is empty.")
    candidates.sort(key=lambda candidate: candidate[0])
    best = max(candidates, key=lambda candidate: header_score(candidate[2], wanted))
    if wanted and not header_score(best[2], wanted)[0]:  # show the likeliest header in the error
        best = max(candidates, key=lambda candidate: len(candidate[2]))
    return best


def _not_utf8(name: str) -> DataError:
    return DataError(
        f"{name} is not text in the UTF-8 encoding. Save it as 'CSV UTF-8', or read it with "
        "pandas.read_csv(path, encoding=...) and pass the frame."
    )


def _refuse_malformed_lines(scan: Scan) -> None:
    """DuckDB sets malformed lines aside. Only those with nothing in them may stay there."""
    rejected = scan.connection.execute(
        "SELECT line, error_type FROM reject_errors "
        r"WHERE NOT regexp_full_match(csv_line, '[\s,;|]*') ORDER BY line LIMIT 1"
    ).fetchone()
    if rejected is None:
        return
    line, kind = rejected
    if kind == "INVALID ENCODING":
        raise _not_utf8(scan.name)
    fault = {
        "MISSING COLUMNS": f"has fewer cells than the header's {len(scan.header)}",
        "TOO MANY COLUMNS": f"has more cells than the header's {len(scan.header)}",
        "UNQUOTED VALUE": "has a stray quotation mark, or the file mixes line endings",
    }.get(kind, f"is malformed ({kind.lower()})")
    raise DataError(f"Line {line} of {scan.name} {fault}. Mend it, or delete it if it is no case.")
