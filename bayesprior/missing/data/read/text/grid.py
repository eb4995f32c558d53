"""The cells of a text file or a sheet, as text with line numbers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .header import Row

_PADDING = " \t\n\xa0\ufeff"  # joining files leaves byte-order marks inside them


class RowBlock(NamedTuple):
    """Rows, the line of each, and the lines among them that hold no row."""

    cells: pa.Table
    lines: np.ndarray
    empty: Sequence[int] = ()

    @classmethod
    def from_rows(
        cls, rows: Sequence[Sequence[str]], width: int, lines: Sequence[int], empty: Sequence[int]
    ) -> Self:
        """Short rows are filled with empty cells, and long ones are cut."""
        columns = islice(zip_longest([""] * width, *rows, fillvalue=""), width)
        cells = pa.table({str(i): pa.array(one[1:], pa.string()) for i, one in enumerate(columns)})
        return cls(cells, np.array(lines, dtype=np.int64), empty)

    def take(self, rows: np.ndarray) -> "RowBlock":
        return RowBlock(self.cells.take(rows), self.lines[rows])

    def rows(self, positions: Sequence[int]) -> list[list[str]]:
        columns = [trimmed(self.cells.column(at)).to_pylist() for at in positions]
        return [list(row) for row in zip(*columns, strict=True)]

    def matching(self, texts: dict[int, str]) -> np.ndarray:
        """The rows that hold these texts in these columns, in any letter case."""
        rows = np.arange(len(self.lines))
        for position, text in texts.items():
            column = self.cells.column(position)
            cells = trimmed(column if len(rows) == len(column) else column.take(rows))
            same = pc.equal(pc.utf8_lower(cells), text.lower()) if text else pc.equal(cells, "")
            if not len(rows := rows[same.to_numpy()]):
                break
        return rows


class CellGrid(NamedTuple):
    """A header, and a function that reads the rows below it."""

    name: str
    header: Row
    blocks: Callable[[], Iterator[RowBlock]]
    is_sheet: bool = False


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_trim(column, _PADDING)
