"""Which files a path means, and which reader each needs."""

import glob
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import DataError
from .delimited import load_delimited, scan_delimited, tally_delimited
from .excel import write_sheet_as_csv
from .labelled import load_labelled, tally_labelled
from .sql import Scan, connect, load_scan, scan_parquet, tally_scan
from .tally import Request, Tally

_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm")
_LABELLED = (".dta", ".sav", ".zsav")
_UNREAD = (".xls", ".ods", ".json", ".zip", ".feather", ".pkl", ".rds", ".rdata", ".sas7bdat")


def tally_files(pattern: str | PathLike[str], request: Request, declared: frozenset[str]) -> Tally:
    tallies = []
    for path in _paths(pattern):
        if path.suffix.lower() in _LABELLED:
            tallies.append(tally_labelled(path, request))
            continue
        with _scan(path, request.columns) as scan:
            if scan.is_text:
                tallies.append(tally_delimited(scan, request, declared, _is_sheet(path)))
            else:
                tallies.append(tally_scan(scan, request, declared))
    return Tally.joined(tallies)


def load_files(
    pattern: str | PathLike[str], wanted: Mapping[str, Sequence[Any]]
) -> Iterator[pd.DataFrame]:
    """Each file's rows. ``wanted`` holds each column that is sought, with its missing labels."""
    for path in _paths(pattern):
        if path.suffix.lower() in _LABELLED:
            yield load_labelled(path, wanted)
            continue
        with _scan(path, list(wanted)) as scan:
            yield load_delimited(scan, _is_sheet(path)) if scan.is_text else load_scan(scan)


def _paths(pattern: str | PathLike[str]) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name its files with a glob, as in {path / '*.csv'}.")
    matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    paths = sorted(match for match in matches if match.is_file())
    if not paths:
        raise DataError(f"No file matches {str(pattern)!r}.")
    for match in paths:
        if match.suffix.lower() in _UNREAD:
            raise DataError(
                f"Cannot read {match.suffix} files. Save {match.name} as CSV, Parquet, .xlsx, "
                ".dta or .sav, or read it with pandas and pass the frame."
            )
    return paths


def _is_sheet(path: Path) -> bool:
    return path.suffix.lower() in _EXCEL


@contextmanager
def _scan(path: Path, wanted: Sequence[str]) -> Iterator[Scan]:
    with connect(path.name) as connection:
        if path.suffix.lower() in _PARQUET:
            yield scan_parquet(connection, path)
        elif _is_sheet(path):
            with tempfile.TemporaryDirectory() as folder:
                text = Path(folder, "sheet.csv")
                write_sheet_as_csv(path, wanted, text)
                yield scan_delimited(connection, text, path.name, wanted)
        else:
            yield scan_delimited(connection, path, path.name, wanted)
