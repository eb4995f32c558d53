"""Counts and survey weights that are written as text."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .....core.errors import DataError
from ..tally import ColumnRequest, checked_totals
from .grid import CellGrid, RowBlock, trimmed

_WHOLE_THOUSANDS = r"^[1-9]\d{0,2}[.,]000$"  # two, or two thousand?
_POINTED_THOUSANDS = r"^[1-9]\d{0,2}\.\d{3}$"


class NumberColumns:
    """Reads the columns of ``request.numbers``, at ``positions``, from one file's blocks."""

    def __init__(self, grid: CellGrid, request: ColumnRequest, positions: Sequence[int]) -> None:
        self.name, self.request = grid.name, request
        self.positions = dict(zip(request.numbers, positions, strict=True))
        self.decimal_comma = grid.header.separator == ";"
        self.rows_before = 0
        self.ambiguous_weight: DataError | None = None
        self.has_decimal_point = False

    def totals(self, block: RowBlock) -> np.ndarray | None:
        if not self.positions:
            return None
        columns = {role: self._column(block, role) for role in self.positions}
        totals = checked_totals(columns, self.request, lambda row: self._place(block, row))
        self.rows_before += len(block.lines)
        return totals

    def refuse_ambiguous_weight(self) -> None:
        """Refuse a weight such as 1.250 between semicolons, unless another has a decimal point."""
        if self.ambiguous_weight and not self.has_decimal_point:
            raise self.ambiguous_weight

    def _column(self, block: RowBlock, role: str) -> pd.Series:
        text = trimmed(block.cells.column(self.positions[role]))
        if role == "count":
            if error := self._ambiguous(
                block, role, pc.match_substring_regex(text, _WHOLE_THOUSANDS)
            ):
                raise error
        elif self.decimal_comma and not self.has_decimal_point:
            grouped = pc.match_substring_regex(text, _POINTED_THOUSANDS)
            self.ambiguous_weight = self.ambiguous_weight or self._ambiguous(block, role, grouped)
            self.has_decimal_point = pc.any(
                pc.and_not(pc.match_substring(text, "."), grouped)
            ).as_py()
        if self.decimal_comma:
            text = pc.replace_substring(text, ",", ".")
        try:
            return text.cast(pa.float64()).to_pandas()
        except pa.ArrowInvalid:  # checked_totals finds the row
            return text.to_pandas()

    def _ambiguous(self, block: RowBlock, role: str, marked: pa.ChunkedArray) -> DataError | None:
        if (row := pc.index(marked, True).as_py()) < 0:
            return None
        cell = block.cells.column(self.positions[role])[row].as_py()
        form = "no decimals" if role == "count" else "a decimal comma"
        return DataError(
            f"{self.request.numbers[role]!r} is {cell!r} in {self._place(block, row)}, which is "
            f"ambiguous. Write it with {form} and no thousands separator."
        )

    def _place(self, block: RowBlock, row: int) -> str:
        return f"data row {self.rows_before + row + 1} of {self.name} (line {block.lines[row]})"
