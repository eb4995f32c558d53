"""Which row of a text file or a sheet names the columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .....core.errors import DataError
from ...labels import loose_key
from ..paths import line_error


class Row(NamedTuple):
    """A row that may be the header. ``end`` is its last line: a quoted cell can hold several."""

    line: int
    end: int
    cells: list[str]
    separator: str = ""

    @property
    def width(self) -> int:
        return filled_width(self.cells)

    def count_named(self, wanted: Iterable[str]) -> int:
        """How many of the wanted columns it names."""
        return len({*map(loose_key, set(self.cells))} & {*map(loose_key, wanted)})


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds something."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def find_header(name: str, rows: Iterable[Row], wanted: Sequence[str]) -> Row:
    """The first row that names the wanted columns; failing that, the likeliest, for the error."""
    rows = sorted((row for row in rows if row.width), key=lambda row: (row.line, -len(row.cells)))
    if not rows:
        raise DataError(f"{name} is empty.")
    named = [row.count_named(wanted) for row in rows]
    most = max(named)
    if not most:
        return max(rows, key=lambda row: sum(map(bool, row.cells[1:])))  # an index has no name
    header, *later = (row for row, count in zip(rows, named, strict=True) if count == most)
    if most < len(wanted):
        return header

    # A title above the header, or an answer below it, may also spell a column's name. Refuse if a
    # later row names as many, and is wider or leaves a full row above as a third possibility.
    full_above = [
        row
        for row in rows
        if row.line < header.line
        and row.separator == header.separator
        and row.width >= header.width
    ]
    for row in later:
        is_wider = row.line > header.line and row.width > header.width
        if is_wider or (full_above and row.line > header.line):
            raise line_error(
                name,
                header.line,
                f"names {', '.join(map(repr, wanted))}, but line "
                f"{row.line if is_wider else full_above[0].line} may be the header instead. "
                "Check the names, delete any lines above the header, and give each column a name.",
            )
    return header
