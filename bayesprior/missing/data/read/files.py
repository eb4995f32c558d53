"""Which reader each file needs."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ....core.errors import DataError, keyword
from ..limits import MOST_TEXT
from ..totals import refuse_outline, refuse_sums, refuse_total_labels
from .delimited import delimited_grid
from .excel import sheet_grid
from .labelled import ValueLabels, load_labelled, refuse_bare_codes, shared_labels, tally_labelled
from .parquet import load_parquet, tally_parquet
from .paths import EXCEL, LABELLED, PARQUET, Files, format_suffix, is_gzipped
from .tally import ColumnRequest, RawTally
from .text.grid import CellGrid
from .text.rows import load_grid, tally_grid

# Each format's name, and a function that makes a frame of it.
_OTHER_FORMATS = {
    ".por": ("an SPSS portable file", "pyreadstat.read_por"),
    ".xpt": ("a SAS transport file", "pandas.read_sas"),
    ".sas7bdat": ("a SAS data set", "pandas.read_sas"),
    ".xls": ("an Excel 97-2003 workbook", "pandas.read_excel"),
    ".xlsb": ("a binary Excel workbook", "pandas.read_excel"),
    ".ods": ("an OpenDocument spreadsheet", "pandas.read_excel"),
    ".pkl": ("a pickle", "pandas.read_pickle"),
    ".orc": ("an ORC file", "pandas.read_orc"),
    ".xml": ("an XML file", "pandas.read_xml"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), ("a JSON file", "pandas.read_json")),
    **dict.fromkeys((".feather", ".arrow"), ("an Arrow file", "pandas.read_feather")),
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("an R data file", "pyreadr.read_r")),
    **dict.fromkeys((".h5", ".hdf5"), ("an HDF5 file", "pandas.read_hdf")),
    **dict.fromkeys((".db", ".sqlite"), ("a database", "pandas.read_sql")),
    **dict.fromkeys((".zip", ".tar", ".bz2", ".xz", ".zst"), ("an archive", "pandas.read_csv")),
}


def tally_files(files: Files, request: ColumnRequest, count: str | None) -> RawTally:
    """``count`` names the column of amounts, if the rows are those of a table and not cases."""
    paths, labels = _paths_and_labels(files, request)
    tallies = []
    for path in paths:
        if format_suffix(path) in LABELLED:
            tally = tally_labelled(path, request, labels, files.encoding)
        elif format_suffix(path) in PARQUET:
            tally = tally_parquet(path, request)
        else:
            tally = tally_grid(_grid(path, files, request), request, files.header_rows)
        if format_suffix(path) not in LABELLED:
            refuse_bare_codes(path, tally, labels)
        for name in (name for name in request.variables if name not in request.levels):
            refuse_total_labels(path.name, tally.answers[name], tally.totals[:, 0], bool(count))
        tallies.append(tally)
    if count and sum(path.stat().st_size for path in paths) <= MOST_TEXT:
        frames = list(load_files(files, request))
        refuse_sums(list(map(str, paths)), frames, count)
        for path, rows in zip(paths, frames, strict=True):
            refuse_outline(path.name, rows, request.answers)
    return RawTally.joined(tallies)


def load_files(files: Files, request: ColumnRequest) -> Iterator[pd.DataFrame]:
    """Each file's rows. The requested columns may be absent."""
    paths, labels = _paths_and_labels(files, request)
    for path in paths:
        if format_suffix(path) in LABELLED:
            yield load_labelled(path, request, labels, files.encoding)
        elif format_suffix(path) in PARQUET:
            yield load_parquet(path, request, files.pattern)
        else:
            yield load_grid(_grid(path, files, request), request, files.header_rows)


def _paths_and_labels(files: Files, request: ColumnRequest) -> tuple[list[Path], ValueLabels]:
    paths = files.paths()
    for path in paths:
        suffix = format_suffix(path)
        if suffix in _OTHER_FORMATS:
            kind, reader = _OTHER_FORMATS[suffix]
            raise DataError(
                f"{path.name} is {kind}. Read it with {reader} and pass the frame, or save it as "
                "CSV, Parquet, .xlsx, .dta or .sav."
            )
        if is_gzipped(path) and suffix in PARQUET + EXCEL + LABELLED:
            raise DataError(f"Unzip {path.name}: only CSV and TSV are read through gzip.")
        if suffix in PARQUET + LABELLED and (files.header_rows or 1) > 1:
            raise DataError(f"{keyword('header_rows')} is for text and Excel, not {path.name}.")
    labelled = [path for path in paths if format_suffix(path) in LABELLED]
    return paths, shared_labels(labelled, request, files.encoding)


def _grid(path: Path, files: Files, request: ColumnRequest) -> CellGrid:
    if format_suffix(path) in EXCEL:
        return sheet_grid(path, request, files.header_rows)
    return delimited_grid(path, files.encoding, request.columns)
