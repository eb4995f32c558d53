"""Tables of counts that are laid out for people: with totals, or with groups in outline.

Totals are known by their label or, under any label, by arithmetic: in nearly every group of rows,
one row is the sum of the others.
"""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ...core.errors import DataError, keyword
from .cases import distinct_rows
from .labels import loose_key

TOTAL_WORD = (
    "(?:sub-?)?(?:totals?|totale?s?|totaal|sums?|summe|suma|somme|(?:ins)?gesamt(?:ergebnis)?"
    "|(?:un)?weighted (?:base|n)|ergebnis|итого|合計|总计)"
)
TOTAL_LABEL = re.compile(  # "Total (n=20)", "Total général", or as Excel has it, "Grand Total"
    rf"(?i)^\s*((?:\S+ ){{0,3}}){TOTAL_WORD}(?: g[eé]n[eé]ral| n| \(.*\))?:?\s*$"
)
_ALL_GROUPS = rf"(?i)\b{TOTAL_WORD}\b|^\W*(?:all|overall|base|valid)\W*$"

MOST_COLUMNS = 30
"""Those that are tried as groups. A table's labels come first, and are fewer."""
SHARE_OF_GROUPS = 0.8
"""Subtotals are in every group, but a suppressed cell spoils the sum of a few."""
COINCIDENCE = 1e-3
"""Sums that are less likely than this to be chance are taken for totals."""
BLANK_ODDS, NAMED_ODDS = 10, 1000
"""How much likelier rows are to be totals, if each has a blank or says that it is one."""
NAMED_WITHIN = 0.05
"""Of a group's sum. A row that says Total may include cases that no other row shows."""


def refuse_total_labels(
    source: str, answers: pd.Series, counts: np.ndarray, is_table: bool
) -> None:
    """Refuse an answer such as Total, unless the rows are cases and several give it."""
    labels = [label for label in answers.unique() if isinstance(label, str)]
    marked = [found for found in map(TOTAL_LABEL.match, labels) if found]
    groups = {"", "grand", *map(loose_key, labels if marked else ())}
    for label in (found.string for found in marked if loose_key(found[1]) in groups):
        if is_table or counts[answers.isin([label])].sum() == 1:
            raise DataError(
                f"{source} seems to have a row of totals: {answers.name!r} holds {label!r}. Delete "
                f"the row; if that is an answer, declare the column's levels with "
                f"{keyword('levels')}."
            )


def refuse_outline(source: str, rows: pd.DataFrame, variables: Sequence[str]) -> None:
    """Refuse a table that names each group in its first row alone, as a pivot table does."""
    filled, wanted = rows.notna().to_numpy(), set(map(loose_key, variables))
    for at, (name, column) in enumerate(rows.iloc[:, :MOST_COLUMNS].items()):
        if loose_key(name) not in wanted or column.nunique() < 2 or not filled[0, at]:
            continue
        own, is_unnamed = filled[:, at], ~filled[:, : at + 1].any(axis=1)
        if np.count_nonzero(own[:-1] & is_unnamed[1:]) > SHARE_OF_GROUPS * own.sum():
            raise DataError(
                f"{source} seems to give each {name!r} once for several rows, as a pivot table "
                "does. Fill it in on every row; if those are missing answers, pass a frame."
            )


def refuse_sums(names: Sequence[str], frames: Sequence[pd.DataFrame], count: str) -> None:
    """Refuse rows that add up others. ``frames`` has all the columns of each named file."""
    parts = [one.astype("string").rename(columns=loose_key) for one in frames]
    cells = pd.concat([one.loc[:, ~one.columns.duplicated()] for one in parts], keys=names)
    numbers = cells.pop(loose_key(count)).str.replace(",", ".")
    amounts = pd.to_numeric(numbers, errors="coerce").to_numpy(float, na_value=0)
    cells, amounts = cells.iloc[amounts > 0, :MOST_COLUMNS].fillna(""), amounts[amounts > 0]
    codes, odds = [cells.index.codes[0]], [np.ones(len(cells))]
    for _, column in cells.items():
        own, labels = pd.factorize(column.str.strip())
        is_named = [re.search(_ALL_GROUPS, label) is not None for label in labels]
        codes.append(own)
        odds.append(np.select([is_named, labels == ""], [NAMED_ODDS, BLANK_ODDS], 1)[own])
    for columns, groups in _groupings(np.array(codes, np.int64).T) if len(cells) else ():
        said = np.delete(odds, columns, axis=0).max(axis=0, initial=1)
        if (at := _first_total(amounts, groups, said)) is not None:
            shown = ", ".join(repr(cell) for cell in cells.iloc[at, :4])
            raise DataError(
                f"In {cells.index[at][0]}, the row with {shown} and {amounts[at]:.15g} adds up "
                "others, like a row of totals. Delete all such rows; if they hold cases, pass a "
                "frame."
            )


def _groupings(codes: np.ndarray) -> Iterator[tuple[list[int], np.ndarray]]:
    """Each row's group by no column, by each, and by all but one; ids and amounts play no part."""
    sizes = codes.max(axis=0) + 1
    labels = np.flatnonzero((sizes > 1) & (2 * sizes <= len(codes) + 1)).tolist()
    choices = [(), *((at,) for at in labels)]
    choices += [tuple(other for other in labels if other != at) for at in labels]
    for columns in map(list, dict.fromkeys(choices)):
        yield columns, distinct_rows(codes[:, columns], sizes[columns].tolist())[1]


def _first_total(amounts: np.ndarray, groups: np.ndarray, odds: np.ndarray) -> int | None:
    """A row that is the sum of the rest of its group, if too many groups have one for chance."""
    unit = np.gcd.reduce(np.rint(amounts.clip(max=1e15) * 1000).astype(np.int64)) / 1000
    sizes = np.bincount(groups)
    size, total = sizes[groups], np.bincount(groups, amounts)[groups]
    rounding = 0 if unit == 1 else unit * np.sqrt(size)
    slack = np.maximum(rounding, NAMED_WITHIN * total * (odds == NAMED_ODDS))
    miss = np.abs(2 * amounts - total)
    rows = np.flatnonzero((size > 2) & (miss <= slack))
    rows = rows[np.unique(groups[rows], return_index=True)[1]]
    if len(rows) <= SHARE_OF_GROUPS * np.count_nonzero(sizes > 2):
        return None
    chance = np.minimum(2 * (miss + unit)[rows] / total[rows], 1).prod()
    return int(rows.min()) if chance <= COINCIDENCE * odds[rows].min() else None
