"""CSV and TSV, a block of lines at a time.

The ``csv`` module defines what is read. Arrow is a fast path for blocks with one row on each line.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from .paths import FileError, not_text, open_text
from .text.grid import CellGrid, RowBlock
from .text.header import Row, filled_width, find_header
from .thresholds import BLOCK_CHARACTERS, HEADER_WITHIN

_SEPARATORS = ",;\t|"
_END_OF_FILE = "\x1a"  # Ctrl-Z, which DOS programs write last


def delimited_grid(path: Path, encoding: str | None, wanted: Sequence[str]) -> CellGrid:
    with open_text(path, encoding) as file:
        top = list(islice(file, HEADER_WITHIN))
    if top and "\0" in top[0]:
        raise not_text(path, encoding)
    rows = chain.from_iterable(_top_rows(top, separator) for separator in _SEPARATORS)
    header = find_header(path.name, rows, wanted)
    return CellGrid(path.name, header, partial(_blocks, path, encoding, header))


def _top_rows(lines: Sequence[str], separator: str) -> Iterator[Row]:
    reader, end = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    with suppress(csv.Error):  # the wrong separator can make one huge cell
        for cells in reader:
            yield Row(end + 1, reader.line_num, [cell.strip() for cell in cells], separator)
            end = reader.line_num


def _blocks(path: Path, encoding: str | None, header: Row) -> Iterator[RowBlock]:
    with open_text(path, encoding) as file:
        top = list(islice(file, header.end))
        _require_closed_quotes(path.name, header.line, top[header.line - 1 :], header.separator)
        line = header.end + 1
        while text := (file.read(BLOCK_CHARACTERS) + file.readline()).removesuffix(_END_OF_FILE):
            text = text.removesuffix("\n") + "\n"
            block, line = _arrow_block(text, line, header) or _csv_block(
                path.name, text, file, line, header
            )
            yield block


def _arrow_block(text: str, line: int, header: Row) -> tuple[RowBlock, int] | None:
    """The rows and the next line's number, or None unless each line is one row of full width."""
    width, lines = len(header.cells), text.count("\n")
    if '"' in text and (f'{header.separator} "' in text or '  "' in text or '\n "' in f"\n{text}"):
        return None  # Arrow takes a quotation mark after a space for text
    names = list(map(str, range(width)))
    last = header.separator.join(names)  # a quotation left open would swallow this row
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer((text + last).encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    if len(cells) != lines + 1 or (width == 1 and (" \n" in text or "\t\n" in text)):
        return None
    return RowBlock(cells.slice(0, lines), np.arange(line, line + lines)), line + lines


def _csv_block(name: str, text: str, rest: TextIO, line: int, header: Row) -> tuple[RowBlock, int]:
    """As ``_arrow_block``, for any text. A last row that runs past it is read from ``rest``."""
    stop, width, named = line + text.count("\n"), len(header.cells), header.width
    taken: list[str] = []

    def source() -> Iterator[str]:
        for one in chain(io.StringIO(text), rest, ["\n"]):
            taken.append(one)
            yield one

    reader = csv.reader(source(), delimiter=header.separator, skipinitialspace=True)
    rows, lines, empty = [], [], []
    while line < stop:
        try:
            cells = next(reader)
        except csv.Error as error:
            raise FileError(name, line, f"may have a stray quotation mark: {error}.") from None
        if len(taken) > 1:
            _require_closed_quotes(name, line, taken, header.separator)
        if len(cells) == width > 1:
            rows.append(cells)
            lines.append(line)
        elif not taken[0].strip() or (width > 1 and not filled_width(cells)):
            empty.append(line)
        elif len(cells) < named or filled_width(cells) > width:
            raise FileError(
                name,
                line,
                f"has {'fewer' if len(cells) < width else 'more'} cells than the header's {width}. "
                "Mend it, or delete it if it is no case.",
            )
        else:
            rows.append((cells + [""] * width)[:width])
            lines.append(line)
        line += len(taken)
        taken.clear()
    return RowBlock.from_rows(rows, width, lines, empty), line


def _require_closed_quotes(name: str, line: int, lines: Sequence[str], separator: str) -> None:
    """A stray quotation mark would make one cell of many rows."""
    if len(lines) == 1:
        return
    try:
        cells, *_ = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    except csv.Error:
        raise FileError(name, line, "has a stray quotation mark. Mend it.") from None
    # Two ditto marks are valid CSV, but each line between them has the cells of a row.
    if all(one.count(separator) == len(cells) - 1 > 0 for one in lines) and any(
        cell.startswith((separator, "\n")) for cell in cells
    ):
        raise FileError(name, line, "has a quotation mark alone in a cell. Write the cell out.")
