"""Rows that may not be cases: more header, totals, footnotes. They are refused, never skipped."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from .....core.errors import DataError, Keyword
from ...labels import loose_key
from ..levels import LOOKS_MISSING
from ..paths import FileError
from ..tally import ColumnRequest, RawTally
from ..thresholds import FEWEST_LABELS
from .grid import CellGrid, RowBlock

_TOTAL = r"(?i)^\s*(grand |sub-?)?(total|sum)s?:?\s*$"
_NUMBER_OR_DATE = re.compile(r"[\W_]*\d[\d\WTZe]*")
_QUALTRICS_MARK = '{"ImportId":'
_SURVEYMONKEY_MARKS = {"Response", "Open-Ended Response"}


class NonCaseChecks:
    """Checks one file's rows as they are read. ``variables`` are positions of columns."""

    def __init__(
        self,
        grid: CellGrid,
        request: ColumnRequest,
        variables: Sequence[int],
        header_rows: int | None,
    ) -> None:
        self.grid, self.request, self.header_rows = grid, request, header_rows
        self.variables = variables
        stated = [*request.missing.values(), *request.levels.values()]
        self.explained = {loose_key(label) for labels in stated for label in labels or ()}
        self.explained |= {"", *LOOKS_MISSING}
        self.repeated_headers: list[int] = []
        self.unanswered_totals: list[int] = []

    def check_top(self, top: RowBlock) -> None:
        """Refuse a header that goes on below the row of names."""
        rows, known = top.rows(), self.header_rows or 1
        for position, row in enumerate(rows[:2]):
            if any(cell.startswith(_QUALTRICS_MARK) for cell in row):
                raise FileError(
                    self.grid.name,
                    int(top.lines[position]),
                    "ends the header of a Qualtrics export, and is no case. Pass ",
                    Keyword("header_rows", known + position + 1),
                    ".",
                )
        if self.header_rows is not None:
            return
        first, *rest = rows
        columns = list(zip(*rest, strict=True)) or [()] * len(first)
        fits = [self._fits(cell, column) for cell, column in zip(first, columns, strict=True)]
        odd = [
            cell
            for cell, column, fit in zip(first, columns, fits, strict=True)
            if (fit is False and fits.count(False) > fits.count(True))
            or (cell in _SURVEYMONKEY_MARKS and cell not in column and not fits.count(True))
        ]
        if odd:
            raise FileError(
                self.grid.name,
                int(top.lines[0]),
                f"holds {odd[0]!r}, unlike the rows below: it looks like units, questions or more "
                "of the header. If so pass ",
                Keyword("header_rows", 2),
                " (the rows of the header, from the one with the names); if it is a case, pass ",
                Keyword("header_rows", 1),
                ".",
            )

    def check_bottom(self, bottom: RowBlock) -> None:
        """Refuse a footnote: a last row with one cell, which is unlike those above it."""
        *rest, last = bottom.rows()
        (position, note), *others = ((i, cell) for i, cell in enumerate(last) if cell)
        if self.grid.header.width == 1 or others or re.match(_TOTAL, note):
            return
        column = [row[position] for row in rest]
        is_prose = position not in self.variables and " " in note and " " not in "".join(column)
        # A case that gives one rare answer leaves the first column blank only if others do too.
        could_be_case = position > 0 and not all(row[0] for row in rest)
        if (self._fits(note, column) is False or (is_prose and rest)) and not could_be_case:
            raise FileError(
                self.grid.name,
                int(bottom.lines[-1]),
                f"holds only {note!r}, and looks like a footnote. Delete it; if that is an "
                "answer, declare the column's levels with ",
                Keyword("levels"),
                ".",
            )

    def note_suspects(self, block: RowBlock) -> None:
        """Note the lines that repeat the header, or say Total and answer nothing."""
        header = self.grid.header.cells
        if len(header) > 1:
            self.repeated_headers += block.lines[block.matching(dict(enumerate(header)))].tolist()
        unanswered = block.take(block.matching(dict.fromkeys(self.variables, "")))
        if len(unanswered.lines):
            marked = np.zeros(len(unanswered.lines), dtype=bool)
            for column in unanswered.cells.columns:
                if pc.any(pc.match_substring_regex(pc.unique(column), _TOTAL)).as_py():
                    marked |= pc.match_substring_regex(column, _TOTAL).to_numpy()
            self.unanswered_totals += unanswered.lines[marked].tolist()

    def check_answers(self, tally: RawTally) -> None:
        """Refuse totals and repeated headers, unless such words are answers in other rows too."""
        name, request = self.grid.name, self.request
        if len(self.unanswered_totals) == 1:
            raise FileError(name, self.unanswered_totals[0], "is a row of totals. Delete it.")
        names, named = set(map(loose_key, request.variables)), 0
        for variable in request.variables:
            column = tally.answers[variable]
            labels = column.unique().tolist()
            totals = [label for label in labels if re.match(_TOTAL, label)]
            if (
                totals
                and variable not in request.levels
                and (request.count is not None or tally.totals[column.isin(totals), 0].sum() == 1)
            ):
                raise DataError(
                    f"{name} seems to have a row of totals: {variable!r} holds {totals[0]!r}. "
                    "Delete the row; if that is an answer, declare the column's levels with ",
                    Keyword("levels"),
                    ".",
                )
            if self.repeated_headers:
                echoes = [label for label in labels if loose_key(label) in names]
                named += tally.totals[column.isin(echoes), 0].sum()
        only_there = named <= len(self.repeated_headers) * len(request.variables)
        if self.repeated_headers and only_there and not names <= self.explained:
            raise DataError(
                f"The header of {name} is repeated at line {self.repeated_headers[0]}. Delete the "
                "repeats; if those are answers, declare the columns' levels with ",
                Keyword("levels"),
                ".",
            )

    def _fits(self, cell: str, others: Sequence[str]) -> bool | None:
        """Whether a cell is like the others of its column, or None if they show no pattern."""
        if loose_key(cell) in self.explained:
            return None
        seen = Counter(others)
        if cell in seen:
            return True
        seen = Counter(
            {text: n for text, n in seen.items() if loose_key(text) not in self.explained}
        )
        numbers = sum(n for text, n in seen.items() if _NUMBER_OR_DATE.fullmatch(text))
        if numbers > max(seen.total() / 2, 1):
            return bool(_NUMBER_OR_DATE.fullmatch(cell))
        if seen.total() >= FEWEST_LABELS and min(seen.values()) > 1:
            return loose_key(cell) in map(loose_key, seen)
        return None
