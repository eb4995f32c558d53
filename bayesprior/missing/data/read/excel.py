"""Excel workbooks. The sheet that holds the columns is read by the rules for CSV."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

from ....core.errors import DataError, keyword
from ....core.isolation import quiet
from ..labels import loose_key
from .paths import extra_library, reading
from .tally import ColumnRequest
from .text.grid import CellGrid, RowBlock
from .text.header import Row, find_header
from .thresholds import HEADER_WITHIN, SHEET_BLOCK_CELLS


def sheet_grid(path: Path, request: ColumnRequest, header_rows: int | None) -> CellGrid:
    openpyxl = extra_library("openpyxl", path)
    with (
        reading(path, "an Excel workbook"),
        quiet(),  # openpyxl warns about styles and extensions that it drops
        path.open("rb") as file,
        closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as workbook,
    ):
        sheet, header = _find_sheet(path.name, workbook.worksheets, request.columns)
        rows = [row for row in _rows(sheet) if row.line > header.line]
        start = header.line + (header_rows or 1)
        _refuse_misleading_cells(path.name, sheet, header, start, request)
    width = max(len(row.cells) for row in [header, *rows])
    header = header._replace(cells=header.cells + [""] * (width - len(header.cells)))
    return CellGrid(path.name, header, lambda: _blocks(header, rows), is_sheet=True)


def _rows(sheet: Any, last: int | None = None) -> Iterator[Row]:
    """The rows in which something was written, if only empty text. Formatting makes no row."""
    sheet.reset_dimensions()  # the stated size counts formatted cells, and can be wrong
    for line, cells in enumerate(islice(sheet.iter_rows(), last), start=1):
        if any(cell.value is not None or cell.data_type != "n" for cell in cells):
            texts = ["" if cell.value is None else str(cell.value) for cell in cells]
            row = Row(line, line, texts)
            yield row._replace(cells=texts[: row.width])


def _find_sheet(name: str, sheets: Sequence[Any], wanted: Sequence[str]) -> tuple[Any, Row]:
    tops = {sheet: list(_rows(sheet, HEADER_WITHIN)) for sheet in sheets}
    named = {
        sheet: max(row.count_named(wanted) for row in top)
        for sheet, top in tops.items()
        if any(row.width for row in top)
    }
    if not named:
        raise DataError(f"{name} is empty.")
    best = [sheet for sheet in named if named[sheet] == max(named.values())]
    if len(best) > 1 and named[best[0]] == len(wanted):
        raise DataError(
            f"The sheets {[sheet.title for sheet in best]} of {name} all have these "
            "columns. Read one with pandas.read_excel(path, sheet_name=...) and pass that."
        )
    header = find_header(name, tops[best[0]], wanted)
    return best[0], header._replace(cells=[cell.strip() for cell in header.cells])


def _refuse_misleading_cells(
    name: str, sheet: Any, header: Row, start: int, request: ColumnRequest
) -> None:
    """Refuse cells from row ``start`` on that would pass for an answer or a blank.

    openpyxl's streaming reader shows neither formulas beside their values nor merged cells.
    """
    from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

    missing = {
        loose_key(column): set(map(loose_key, request.missing.get(column) or ()))
        for column in request.columns
    }
    listed = {
        position: missing[loose_key(cell)]
        for position, cell in enumerate(header.cells, start=1)
        if loose_key(cell) in missing
    }
    line = 0
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag = element.tag.rpartition("}")[2]
            if tag == "mergeCell":
                left, _, right, bottom = range_boundaries(element.attrib["ref"])
                if bottom >= start and any(left <= position <= right for position in listed):
                    raise DataError(
                        f"The merged cells {element.attrib['ref']} of {name} would be read as "
                        "missing answers. Unmerge them and fill in each cell."
                    )
            if tag != "row":
                continue
            line, column = int(element.get("r", line + 1)), 0
            for cell in element if line >= start else ():
                column = coordinate_to_tuple(cell.get("r"))[1] if "r" in cell.attrib else column + 1
                if column in listed and (fault := _fault(cell, listed[column])):
                    raise DataError(f"Cell {get_column_letter(column)}{line} of {name} {fault}")
            element.clear()


def _fault(cell: Any, missing: set[Any]) -> str | None:
    """What is wrong with a cell's XML element, if anything is."""
    value = cell.findtext("{*}v")
    if cell.get("t") == "e" and loose_key(value) not in missing:
        listed = keyword("missing", [value])
        return f"holds the error {value}. Mend it; for an unknown answer, pass {listed}."
    is_empty_text = cell.get("t") == "str" and value is not None
    if not value and not is_empty_text and cell.find("{*}f") is not None:
        return "holds a formula with no stored value. Open the file in Excel and save it again."
    return None


def _blocks(header: Row, rows: Sequence[Row]) -> Iterator[RowBlock]:
    width, previous = len(header.cells), header.line
    step = SHEET_BLOCK_CELLS // width
    for start in range(0, len(rows), step):
        cells, lines, empty = [], [], list[int]()
        for row in rows[start : start + step]:
            if row.line > previous + 1:  # one blank row stands for the whole gap
                cells.append([""])
                lines.append(previous + 1)
                empty += range(previous + 2, row.line)
            cells.append(row.cells)
            lines.append(previous := row.line)
        yield RowBlock.from_rows(cells, width, lines, empty)
