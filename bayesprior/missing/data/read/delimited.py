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

from ....core.isolation import csv_cells_up_to
from ..limits import MOST_TEXT
from .paths import line_error, not_text, open_text
from .text.grid import CellGrid, RowBlock
from .text.header import Row, filled_width, find_header
from .thresholds import BLOCK_CHARACTERS, COLUMNS_A_BLOCK, HEADER_WITHIN

_SEPARATORS = ",;\t|"
_END_OF_FILE = "\x1a"  # Ctrl-Z, which DOS programs write last
_ROW_NAMES = "If the first cell is the row's name, as R's write.table has it, name that column."


def delimited_grid(path: Path, encoding: str | None, wanted: Sequence[str]) -> CellGrid:
    with open_text(path, encoding) as file:
        top = list(islice(file, HEADER_WITHIN))
    if top and "\0" in top[0]:
        raise not_text(path, encoding)
    rows = chain.from_iterable(_top_rows(top, separator) for separator in _SEPARATORS)
    with csv_cells_up_to(MOST_TEXT):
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
        _require_closed_quotes(path.name, header.line, top[header.line - 1 :], header)
        line = header.end + 1
        size = BLOCK_CHARACTERS * (1 + len(header.cells) // COLUMNS_A_BLOCK)
        while text := (file.read(size) + file.readline()).removesuffix(_END_OF_FILE):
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
            pyarrow.csv.ReadOptions(column_names=names, block_size=len(text) // 4 + 2**18),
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


@csv_cells_up_to(MOST_TEXT)
def _csv_block(name: str, text: str, rest: TextIO, line: int, header: Row) -> tuple[RowBlock, int]:
    """As ``_arrow_block``, for any text. A last row that runs past it is read from ``rest``."""
    stop, width, named = line + text.count("\n"), len(header.cells), header.width
    taken: list[str] = []

    def source() -> Iterator[str]:
        for one in chain(io.StringIO(text), rest, ["\n"]):
            taken.append(one)
            yield one

    reader = csv.reader(source(), delimiter=header.separator, skipinitialspace=True)
    rows, lines, empty, longer = list[list[str]](), [], [], 0
    while line < stop:
        try:
            cells = next(reader)
        except csv.Error:
            fault = f"has a stray quotation mark, or a cell of over {MOST_TEXT:,} characters."
            raise line_error(name, line, fault) from None
        _require_closed_quotes(name, line, taken, header)
        longer += len(cells) == width + 1
        is_full = len(cells) == width > 1
        if not is_full and (not taken[0].strip() or (width > 1 and not filled_width(cells))):
            empty.append(line)
        elif len(cells) < named or filled_width(cells) > width:
            raise line_error(
                name,
                line,
                f"has {'fewer' if len(cells) < width else 'more'} cells than the header's {width}. "
                "Mend it, or delete it if it is no case."
                + (f" {_ROW_NAMES}" if longer > len(rows) else ""),
            )
        else:
            rows.append(cells)
            lines.append(line)
        line += len(taken)
        taken.clear()
    if lines[:1] == [header.end + 1] and longer == len({row[0] for row in rows}) == len(rows):
        fault = f"has one cell more than the header, like the rest. {_ROW_NAMES} If the rows only "
        raise line_error(name, lines[0], fault + "end in a separator, end the header in one too.")
    return RowBlock.from_rows(rows, width, lines, empty), line


def _require_closed_quotes(name: str, line: int, lines: Sequence[str], header: Row) -> None:
    """A stray quotation mark, or a pair of them, would make one cell of many rows."""
    if len(lines) == 1:
        return
    separator = header.separator
    try:
        next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        raise line_error(name, line, "has a stray quotation mark. Mend it.") from None
    # A pair is valid CSV, but the lines have the cells of rows. Prose has a space after a comma.
    is_spaced = lines[0].partition(separator)[2].startswith(" ")
    first, *rest = (
        one.count(separator) - (0 if is_spaced else one.count(separator + " ")) >= header.width - 1
        for one in lines
        if one.strip()
    )
    if first and 2 * sum(rest) > len(rest):
        raise line_error(
            name,
            line,
            f"opens a quotation that ends in line {line + len(lines) - 1}, though those lines look "
            "like rows. Delete each stray quotation mark; if it is one cell, join its lines.",
        )
