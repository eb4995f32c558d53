"""Excel workbooks. The sheet that holds the columns is read by the rules for CSV."""

import csv
import warnings
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

from ...errors import DataError
from .delimited import HEADER_WITHIN, header_score


def write_sheet_as_csv(path: Path, wanted: Sequence[str], target: Path) -> None:
    try:
        import openpyxl
    except ImportError:
        raise DataError("Reading Excel files needs openpyxl: pip install openpyxl") from None
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styling
            workbook = openpyxl.load_workbook(path, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise DataError(f"{path.name} is not an Excel workbook: {error}") from None

    header_row, named = {}, {}
    for sheet in workbook.worksheets:
        top = sheet.iter_rows(max_row=min(HEADER_WITHIN, sheet.max_row), values_only=True)
        scores = [header_score(row, wanted) for row in top]
        if any(filled for _, filled in scores):
            header_row[sheet], named[sheet] = scores.index(max(scores)) + 1, max(scores)[0]
    if not named:
        raise DataError(f"{path.name} is empty.")
    sheets = [sheet for sheet in named if named[sheet] == max(named.values())]
    if len(sheets) > 1 and named[sheets[0]] == len(wanted):
        raise DataError(
            f"The sheets {[sheet.title for sheet in sheets]} of {path.name} all have these "
            "columns. Read one with pandas.read_excel(path, sheet_name=...) and pass that."
        )
    sheet = sheets[0]

    for merged in sheet.merged_cells.ranges:  # only the first of them holds the value
        if merged.max_row > header_row[sheet]:
            raise DataError(
                f"The merged cells {merged.coord} of {path.name} would be read as missing "
                "answers. Unmerge them and fill in each cell."
            )
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(sheet.iter_rows(values_only=True))
