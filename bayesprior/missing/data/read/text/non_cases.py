"""Rows that may not be cases: more header, totals, footnotes. They are refused, never skipped."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .....core.errors import DataError, keyword
from ...labels import loose_key
from ...totals import TOTAL_LABEL, TOTAL_WORD
from ..levels import LOOKS_MISSING
from ..paths import line_error
from ..tally import ColumnRequest, RawTally
from ..thresholds import FEWEST_LABELS, NEIGHBOURS_COMPARED, TOTAL_WITHIN
from .grid import CellGrid, RowBlock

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
        self.variables, self.answers = variables, variables[: len(request.answers)]
        self.compared = sorted(
            {*range(min(len(grid.header.cells), NEIGHBOURS_COMPARED)), *variables}
        )
        stated = [*request.missing.values(), *request.levels.values()]
        self.explained = {loose_key(label) for labels in stated for label in labels or ()}
        self.explained |= {"", *LOOKS_MISSING}
        self.repeated_headers: list[int] = []
        self.last_row: tuple[int, str] = (0, "")
        self.weighed = np.zeros(2)  # the rows so far that have some weight, and its sum
        self.heavy_rows: list[tuple[int, float, np.ndarray]] = []

    def check_top(self, top: RowBlock) -> None:
        """Refuse a header that goes on below the row of names."""
        rows, known = top.rows(self.compared), self.header_rows or 1
        for position, row in enumerate(rows[:2]):
            if any(cell.startswith(_QUALTRICS_MARK) for cell in row):
                raise line_error(
                    self.grid.name,
                    int(top.lines[position]),
                    "ends the header of a Qualtrics export, and is no case. Pass "
                    f"{keyword('header_rows', known + position + 1)}.",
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
            raise line_error(
                self.grid.name,
                int(top.lines[0]),
                f"holds {odd[0]!r}, unlike the rows below: it looks like units, questions or more "
                f"of the header. If so pass {keyword('header_rows', 2)} (the rows of the header, "
                f"from the one with the names); if it is a case, pass {keyword('header_rows', 1)}.",
            )

    def check_bottom(self, bottom: RowBlock) -> None:
        """Refuse footnotes: nearly empty last rows, which start unlike those above them."""
        rows = bottom.rows(self.compared)
        self.last_row = int(bottom.lines[-1]), " ".join(rows[-1])
        start = len(rows) - len(list(takewhile(self._is_sparse, rows[:0:-1])))
        for at in range(start, len(rows)):
            position, note = next((i, cell) for i, cell in enumerate(rows[at]) if cell)
            if TOTAL_LABEL.match(note) or [row[position] for row in rows].count(note) > 1:
                continue
            above = rows[:at]
            column = [row[position] for row in above]
            is_prose = (
                self.compared[position] not in self.variables
                and " " in note
                and " " not in "".join(column)
            )
            # A case that gives one rare answer leaves the first column blank only if others do too.
            could_be_case = position > 0 and not all(row[0] for row in above)
            if (self._fits(note, column) is False or is_prose) and not could_be_case:
                raise line_error(
                    self.grid.name,
                    int(bottom.lines[at]),
                    f"holds little but {note!r}, and looks like a footnote. Delete it; if it is "
                    f"a case, move it up or declare the column's levels with {keyword('levels')}.",
                )

    def _is_sparse(self, row: Sequence[str]) -> bool:
        """Whether a row is at least half blank, with no answer after its first cell."""
        filled = [at for at, cell in zip(self.compared, row, strict=True) if cell]
        is_short = 0 < 2 * len(filled) <= min(self.grid.header.width, len(row))
        return is_short and set(filled[1:]).isdisjoint(self.answers)

    def check_block(self, block: RowBlock) -> None:
        """Refuse a row that says Total, and is at an end or answers nothing. Note any header."""
        header, rows = self.grid.header.cells, len(block.lines)
        if len(header) > 1:
            self.repeated_headers += block.lines[block.matching(dict(enumerate(header)))].tolist()
        suspects = np.union1d(block.matching(dict.fromkeys(self.answers, "")), [0, rows - 1])
        others = block.cells.drop_columns(list(map(str, self.answers)))
        chunks = [chunk for column in others.take(suspects).columns for chunk in column.chunks]
        texts = pc.unique(pa.chunked_array(chunks, pa.string()))
        for text in texts.filter(pc.match_substring_regex(texts, TOTAL_LABEL.pattern)).to_pylist():
            for column in others.columns:
                found = np.flatnonzero(pc.equal(column, text))
                if len(found) and np.isin(found, suspects).all():  # so it is no ordinary answer
                    fault = f"holds {text!r}, like a row of totals. Delete it, or pass a frame."
                    raise line_error(self.grid.name, int(block.lines[found[0]]), fault)

    def note_weights(self, block: RowBlock, weights: np.ndarray) -> None:
        """Keep the few rows with a blank that weigh as much as all above them, or all below."""
        so_far = self.weighed + np.column_stack([weights > 0, weights]).cumsum(axis=0)
        self.weighed, sums = so_far[-1], so_far[:, 1]
        least = np.minimum(sums - weights, sums[-1] - sums)
        heavy = np.flatnonzero(weights > (1 - TOTAL_WITHIN) * least)
        for at, row in zip(heavy, block.take(heavy).rows(self.compared), strict=True):
            if not all(row):
                self.heavy_rows.append((int(block.lines[at]), weights[at], so_far[at].copy()))

    def check_sums(self, last: np.ndarray, tally: RawTally, rows: int) -> None:
        """Refuse a heavy row that adds up those above or below it, and a last row that does.

        Of subtotals, the first or the last is such a row, unless a grand total is in the way. That
        then holds a third of the whole. ``last`` has the last row's count and weight.
        """
        found = [
            line
            for line, weight, so_far in self.heavy_rows
            for others, total in (so_far - (1, weight), self.weighed - so_far, self.weighed / 3)
            if others >= FEWEST_LABELS and np.isclose(weight, total, TOTAL_WITHIN, 0)
        ]
        is_sum = np.isclose(2 * last, tally.totals.sum(axis=0), TOTAL_WITHIN, 0)[:2].any()
        line, text = self.last_row
        is_named = rows > 2 and re.search(rf"(?i)\b{TOTAL_WORD}\b", text)
        if found or (is_sum and (is_named or rows > FEWEST_LABELS)):
            fault = "adds up others, like a row of totals. Delete all such rows, or pass a frame."
            raise line_error(self.grid.name, min([*found, line]), fault)

    def check_answers(self, tally: RawTally) -> None:
        """Refuse repeated headers, unless their words are answers in other rows too."""
        name, request = self.grid.name, self.request
        names, named = set(map(loose_key, request.variables)), 0
        for _, column in tally.answers.items() if self.repeated_headers else ():
            echoes = [label for label in column.unique() if loose_key(label) in names]
            named += tally.totals[column.isin(echoes), 0].sum()
        only_there = named <= len(self.repeated_headers) * len(request.variables)
        if self.repeated_headers and only_there and not names <= self.explained:
            raise DataError(
                f"The header of {name} is repeated at line {self.repeated_headers[0]}. Delete the "
                "repeats; if those are answers, declare the columns' levels with "
                f"{keyword('levels')}."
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
