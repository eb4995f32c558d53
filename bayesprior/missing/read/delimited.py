"""CSV and TSV as people save them: finding the header, and deciding what blank rows are."""

import csv
import gzip
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import duckdb
import pandas as pd

from ...errors import DataError
from ..labels import loose_key
from .sql import Scan, literal_path, load_scan, tally_scan
from .tally import Request, Tally, find_columns

HEADER_WITHIN = 100
_SEPARATORS = ",;\t|"


class BlankRows(NamedTuple):
    keep: str = "true"
    notes: tuple[str, ...] = ()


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
    if tally is None or _has_blank_pattern(tally.answers):
        blank_rows = _settle_blank_rows(scan, request.variables, sheet)
    if tally is None or blank_rows.keep != "true":
        tally = tally_scan(scan, request, declared, blank_rows.keep)
    _refuse_malformed_lines(scan)
    _refuse_repeated_header(scan, tally)
    return replace(tally, notes=blank_rows.notes)


def load_delimited(scan: Scan, sheet: bool) -> pd.DataFrame:
    rows = load_scan(scan, _settle_blank_rows(scan, (), sheet).keep)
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
        "UNQUOTED VALUE": "has a quotation mark that is not closed, or text after a closing one",
    }.get(kind, f"is malformed ({kind.lower()})")
    raise DataError(f"Line {line} of {scan.name} {fault}. Mend it, or delete it if it is no case.")


def _refuse_repeated_header(scan: Scan, tally: Tally) -> None:
    answers = tally.answers
    for name in answers:
        echoes = [
            cell for cell in answers[name].dropna().unique() if loose_key(cell) == loose_key(name)
        ]
        answers = answers[answers[name].isin(echoes)]
    if len(answers) and answers.shape[1] > 1:
        raise DataError(
            f"The header of {scan.name} is repeated among its rows. Delete the repeats."
        )


def _has_blank_pattern(answers: pd.DataFrame) -> bool:
    for name in answers:
        answers = answers[answers[name].astype("string").fillna("").str.strip() == ""]
    return len(answers) > 0


def _settle_blank_rows(scan: Scan, variables: Sequence[str], sheet: bool) -> BlankRows:
    """Decide whether rows that are blank in every column are cases who answered nothing.

    They are spacing if every other row fills some column that is not under study, such as an id.
    They are cases if the file shows that any answer, and all but one of them, can go missing.
    """
    filled = [f"coalesce(trim(c{i}) <> '', false)" for i in range(len(scan.header))]
    any_filled = f"({' OR '.join(filled)})"
    [(blank,)] = scan.run(f"SELECT count(*) FROM cases WHERE NOT {any_filled}").fetchall()
    if not blank:
        return BlankRows()
    [(fewest_answers, *always_filled)] = scan.run(
        f"SELECT min(list_count(list_filter([{', '.join(filled)}], lambda x: x))), "
        f"{', '.join(f'bool_and({test})' for test in filled)} FROM cases WHERE {any_filled}"
    ).fetchall()
    studied = find_columns(scan.header, variables)
    rows = f"{blank:,} {'row' if blank == 1 else 'rows'} blank in every column"
    if len(filled) > 1 and any(
        always for i, always in enumerate(always_filled) if i not in studied
    ):
        return BlankRows(any_filled, (f"Skipped {rows} of {scan.name}.",))
    if fewest_answers == 1 and not any(always_filled) and not sheet:
        return BlankRows(notes=(f"Counted {rows} of {scan.name} as cases with no answers.",))
    raise DataError(
        f"{scan.name} has {rows}, which is ambiguous: an empty row, or a case with no answers? "
        "Delete empty rows. For cases, write a label such as ? in them and pass "
        'missing=["?"].'
    )
