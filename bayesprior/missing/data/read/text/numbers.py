"""Counts and survey weights that are written as text."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from .....core.errors import DataError
from .grid import trimmed


class NumberColumn:
    """Reads one column, block by block. Between semicolons, a comma may be the decimal mark.

    1.200 is one and a fifth, or twelve hundred. A number such as 0.512 or 12.5 in the same column
    settles that. So does a column that is all of that form, if its scale does not matter.
    """

    def __init__(self, name: str, separator: str, has_scale: bool) -> None:
        self._name, self._is_mixed = name, has_scale
        self._open_marks = {".", ","} if separator == ";" else {"."}
        self._has_commas = separator == ";"
        self._doubts: dict[str, str] = {}

    def read(self, cells: pa.ChunkedArray, place: Callable[[int], str]) -> pa.ChunkedArray:
        text, forms = trimmed(cells), 0
        for mark in sorted(self._open_marks):
            if marked := pc.sum(pc.match_substring(text, mark)).as_py():
                is_grouped = pc.match_substring_regex(text, rf"^[1-9]\d{{0,2}}[{mark}]\d{{3}}$")
                if pc.sum(is_grouped).as_py() < marked:
                    self._open_marks.remove(mark)
                    self._doubts.pop(mark, None)
                else:
                    row, forms = pc.index(is_grouped, True).as_py(), max(forms, marked)
                    self._doubts.setdefault(mark, f"{text[row].as_py()!r} in {place(row)}")
        self._is_mixed = self._is_mixed or forms < pc.sum(pc.not_equal(text, "0")).as_py()
        pointed = pc.replace_substring(text, ",", ".") if self._has_commas else text
        try:
            return pointed.cast(pa.float64())
        except pa.ArrowInvalid:  # `tally_rows` finds the row, and quotes it as it was written
            return pc.if_else(pc.greater(pc.count_substring(pointed, "."), 1), text, pointed)

    def doubt(self) -> DataError | None:
        """Refuse mixed forms. If only the scale is open, give the error for a mix of files."""
        if not self._doubts:
            return None
        error = DataError(
            f"{self._name!r} is {min(self._doubts.values())}, which is ambiguous. Write it with "
            "no thousands separator or, if those are decimals, with one more zero."
        )
        if self._is_mixed:
            raise error
        return error
