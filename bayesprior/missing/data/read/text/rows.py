"""The cases among the rows of a text file or a sheet. Each line that is left out is reported."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from .....core.errors import DataError, keyword
from ...limits import MOST_NAMED
from ..counting import count_patterns, tally_block
from ..tally import ColumnRequest, RawTally, find_columns
from ..thresholds import NEIGHBOURS_COMPARED
from .grid import CellGrid, RowBlock, trimmed
from .non_cases import NonCaseChecks
from .numbers import NumberColumn


def tally_grid(grid: CellGrid, request: ColumnRequest, header_rows: int | None) -> RawTally:
    positions = find_columns(grid.header.cells, request.columns)
    variables = positions[: len(request.variables)]
    checks, notes = NonCaseChecks(grid, request, variables, header_rows), list[str]()
    numbers = {
        at: NumberColumn(name, grid.header.separator, role == "count")
        for at, (role, name) in zip(
            positions[len(variables) :], request.numbers.items(), strict=True
        )
    }
    rows_before, last = 0, np.zeros(1)

    def tallied(block: RowBlock) -> RawTally:
        nonlocal rows_before, last

        def place(row: int) -> str:
            return f"data row {rows_before + row + 1} of {grid.name} (line {block.lines[row]})"

        rows = block.cells.select(variables)
        for at, column in numbers.items():
            rows = rows.append_column(str(at), column.read(block.cells.column(at), place))
        found = tally_block(rows, request, place)
        rows_before, last = rows_before + len(rows), found.totals[-1]
        if request.survey_weights is not None:
            with np.errstate(over="ignore", invalid="ignore"):  # refused with the totals
                checks.note_weights(block, found.totals[:, 1])
        return found

    tally = count_patterns(
        map(tallied, _cases(grid, variables, header_rows, notes, checks)), request
    )
    doubts = [error for column in numbers.values() if (error := column.doubt())]
    checks.check_answers(tally)
    if numbers:
        checks.check_sums(last, tally, rows_before)
    return replace(tally, notes=tuple(notes), doubts=doubts)


def load_grid(grid: CellGrid, request: ColumnRequest, header_rows: int | None) -> pd.DataFrame:
    header, width = grid.header.cells, len(grid.header.cells)
    checks = None
    variables = []
    if grid.header.count_named(request.variables) == len(request.variables) > 0:
        variables = find_columns(header, request.variables)
        checks = NonCaseChecks(grid, request, variables, header_rows)
    blocks = [
        RowBlock.from_rows([], width, [], []),
        *_cases(grid, variables, header_rows, [], checks),
    ]
    order = np.argsort(np.concatenate([block.lines for block in blocks]))
    frame = pa.concat_tables(block.cells for block in blocks).take(order).to_pandas()
    return frame.mask(frame == "").set_axis(header, axis="columns")


def _cases(
    grid: CellGrid,
    variables: Sequence[int],
    header_rows: int | None,
    notes: list[str],
    checks: NonCaseChecks | None,
) -> Iterator[RowBlock]:
    """The rows that are cases, with any that are blank in every column last. Adds to ``notes``."""
    in_header: list[int] = []
    blank: list[int] = []
    empty: list[int] = []
    last = None
    for block in _below_header(grid, header_rows, in_header):
        empty += block.empty
        rows = block.matching(dict.fromkeys(range(grid.header.width), ""))
        if len(rows):
            blank += block.lines[rows].tolist()
            block = block.take(np.delete(np.arange(len(block.lines)), rows))
        if len(block.lines):
            if checks and last is None:
                checks.check_top(block.take(np.arange(min(len(block.lines), NEIGHBOURS_COMPARED))))
            if checks:
                checks.check_block(block)
            yield (last := block)
    if last is None:
        notes.append(f"{grid.name} has no cases.")
    elif checks:
        checks.check_bottom(last.take(np.arange(len(last.lines))[-NEIGHBOURS_COMPARED:]))

    if empty and len(grid.header.cells) == 1:
        raise _ambiguous(grid, empty)
    if blank and _blank_rows_are_cases(grid, variables, header_rows, blank):
        notes.append(
            f"Counted {_row_count(blank)} blank in every column of {grid.name} as cases with no "
            f"answers: {_line_ranges(blank)}."
        )
        cells = pa.repeat("", len(blank))
        names = list(map(str, range(len(grid.header.cells))))
        yield RowBlock(pa.table(dict.fromkeys(names, cells)), np.array(blank))
    else:
        empty = sorted(empty + blank)
    skipped = {
        "above the header": range(1, grid.header.line),
        "as part of the header": in_header,
        "as blank": empty,
    }
    notes += [
        f"Skipped {_line_ranges(at)} of {grid.name}, {why}." for why, at in skipped.items() if at
    ]


def _below_header(
    grid: CellGrid, header_rows: int | None, in_header: list[int]
) -> Iterator[RowBlock]:
    for block in grid.blocks():
        left = (header_rows or 1) - 1 - len(in_header)
        in_header += block.lines[:left].tolist()
        yield RowBlock(
            block.cells.slice(min(left, len(block.lines))), block.lines[left:], block.empty
        )


def _blank_rows_are_cases(
    grid: CellGrid, variables: Sequence[int], header_rows: int | None, blank: Sequence[int]
) -> bool:
    """Whether rows blank in every column are cases with no answers, and not spacing.

    They are spacing if every other row fills a column that is not under study, such as an id. They
    are cases if every column has other blanks and some row has one answer. Otherwise, raise.
    """
    width = grid.header.width
    if len(grid.header.cells) == 1 and not grid.is_sheet:  # written as "", so not spacing
        return True
    always_filled, has_lone_answer = np.ones(width, dtype=bool), False
    for block in _below_header(grid, header_rows, []):
        columns = block.cells.columns[:width]
        filled = np.array([pc.not_equal(trimmed(one), "").to_numpy() for one in columns], bool)
        answers = filled.sum(axis=0)
        always_filled &= filled[:, answers > 0].all(axis=1)
        has_lone_answer |= bool((answers == 1).any())
    if np.delete(always_filled, list(variables)).any():
        return False
    if has_lone_answer and not always_filled.any() and not grid.is_sheet:
        return True
    raise _ambiguous(grid, blank)


def _ambiguous(grid: CellGrid, lines: Sequence[int]) -> DataError:
    return DataError(
        f"{grid.name} has {_row_count(lines)} blank in every column ({_line_ranges(lines)}), which "
        "is ambiguous: an empty row, or a case with no answers? Delete empty rows. For cases, "
        f"write a label such as ? in them and pass {keyword('missing', ['?'])}."
    )


def _row_count(lines: Sequence[int]) -> str:
    return f"{len(lines):,} {'row' if len(lines) == 1 else 'rows'}"


def _line_ranges(lines: Sequence[int]) -> str:
    """Such as "lines 1-3, 7"."""
    breaks = np.flatnonzero(np.diff(lines) > 1)[:MOST_NAMED] + 1
    runs = np.split(np.asarray(lines), breaks)
    text = ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:MOST_NAMED]
    )
    more = f" and {len(runs[-1]):,} more" if len(runs) > MOST_NAMED else ""
    return f"{'line' if len(lines) == 1 else 'lines'} {text}{more}"
