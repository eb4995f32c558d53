"""Rows of a file or sheet that may not be cases: spacing, totals, units, repeated headers."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ...errors import DataError
from ..labels import loose_key
from .levels import LOOKS_MISSING
from .sql import Scan
from .tally import Tally, find_columns

_TOTAL = r"(?i)\s*(grand |sub-?)?(total|sum)s?:?\s*"
_ROWS_COMPARED = 200


class BlankRows(NamedTuple):
    """A condition that keeps the cases, and what to tell the user."""

    keep: str = "true"
    notes: tuple[str, ...] = ()


def has_unanswered_row(tally: Tally) -> bool:
    answers = tally.answers
    for name in answers:
        answers = answers[answers[name].astype("string").fillna("").str.strip() == ""]
    return len(answers) > 0


def refuse_headers_and_totals(
    scan: Scan, tally: Tally, counted: bool, declared: frozenset[str]
) -> None:
    """Refuse rows that would otherwise show up as a level."""
    echoes = tally.answers
    for name in tally.answers:
        column = tally.answers[name].astype("string")
        echoes = echoes[
            echoes[name].isin(
                [x for x in column.dropna().unique() if loose_key(x) == loose_key(name)]
            )
        ]
        is_total = column.str.fullmatch(_TOTAL).to_numpy(bool, na_value=False)
        if (
            name not in declared
            and is_total.any()
            and (counted or tally.totals[is_total, 0].sum() == 1)
        ):
            raise DataError(
                f"{scan.name} seems to have a row of totals: {name!r} holds "
                f"{column[is_total].iloc[0]!r}. Delete the row; if that is an answer, declare the "
                "column's levels with levels=."
            )
    if len(echoes) and echoes.shape[1] > 1:
        raise DataError(
            f"The header of {scan.name} is repeated among its rows. Delete the repeats."
        )


def settle_unanswered_rows(scan: Scan, variables: Sequence[str], sheet: bool) -> BlankRows:
    """Decide about the rows that answer none of the variables.

    Those blank in every column are spacing if every other row fills some column that is not under
    study, such as an id. They are cases if the file shows that any answer, and all but one of them,
    can go missing.
    """
    studied = find_columns(scan.header, variables)
    columns = range(len(scan.header))
    filled = [f"coalesce(trim(c{i}) <> '', false)" for i in columns]
    any_filled = f"({' OR '.join(filled)})"
    is_total = " OR ".join(f"regexp_full_match(c{i}, '{_TOTAL}')" for i in columns)
    answered = " OR ".join(filled[i] for i in studied) or any_filled
    [(blank, totals)] = scan.run(
        f"SELECT count_if(NOT {any_filled}), count_if({is_total}) FROM cases WHERE NOT ({answered})"
    ).fetchall()
    if totals == 1:
        raise DataError(f"{scan.name} has a row of totals, which is no case. Delete it.")
    if studied:
        _refuse_units_row(scan, studied, any_filled)
    if not blank:
        return BlankRows()

    [(fewest_answers, *always_filled)] = scan.run(
        f"SELECT min(list_count(list_filter([{', '.join(filled)}], lambda x: x))), "
        f"{', '.join(f'bool_and({test})' for test in filled)} FROM cases WHERE {any_filled}"
    ).fetchall()
    rows = f"{blank:,} {'row' if blank == 1 else 'rows'} blank in every column"
    if len(columns) > 1 and any(always_filled[i] for i in columns if i not in studied):
        return BlankRows(any_filled, (f"Skipped {rows} of {scan.name}.",))
    if fewest_answers == 1 and not any(always_filled) and not sheet:
        return BlankRows(notes=(f"Counted {rows} of {scan.name} as cases with no answers.",))
    raise DataError(
        f"{scan.name} has {rows}, which is ambiguous: an empty row, or a case with no answers? "
        'Delete empty rows. For cases, write a label such as ? in them and pass missing=["?"].'
    )


def _refuse_units_row(scan: Scan, studied: Sequence[int], any_filled: str) -> None:
    """A first row with no answers, and words where all the next rows have numbers."""
    top = scan.run(f"FROM cases WHERE {any_filled} LIMIT {_ROWS_COMPARED}").df().astype("string")
    top = top.fillna("").map(str.strip)
    top = top.mask(top.map(loose_key).isin(LOOKS_MISSING - {"-"} | {""}))  # a dash is "no unit"
    if top.iloc[:1, list(studied)].notna().to_numpy().any():
        return
    for position, name in enumerate(scan.header):
        cells = top.iloc[:, position].dropna()
        is_word = pd.to_numeric(cells, errors="coerce").isna()
        if len(cells) > 3 and list(cells.index[is_word]) == [0]:
            raise DataError(
                f"The first row under the header of {scan.name} has no answers, and "
                f"{cells[0]!r} among the numbers of {name!r}: it looks like units. Delete it."
            )
