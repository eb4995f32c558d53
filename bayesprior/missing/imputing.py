"""Write completed cases back into the user's frame."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from .cases import MISSING
from .labels import Label, find_level


class Completion(NamedTuple):
    """Completed cases: the source row of each, in order, its full codes and its count."""

    rows: np.ndarray
    codes: np.ndarray
    counts: np.ndarray


def filled_frame(
    frame: pd.DataFrame,
    codes: np.ndarray,
    completion: Completion,
    levels: Mapping[str, tuple[Label, ...]],
    count: str | None,
) -> pd.DataFrame:
    """A copy of the frame, whose rows have these ``codes``, with every missing cell filled."""
    filled = frame.iloc[completion.rows].copy()
    for axis, (name, labels) in enumerate(levels.items()):
        gaps = codes[completion.rows, axis] == MISSING
        if gaps.any():
            pool, examples = _examples(frame[name], codes[:, axis], labels)
            sources = np.where(gaps, examples[completion.codes[:, axis]], completion.rows)
            filled[name] = pool.iloc[sources].set_axis(filled.index)
    if count is not None:
        filled[count] = pd.Series(completion.counts, filled.index).astype(frame[count].dtype)
    return filled


def _examples(
    column: pd.Series, codes: np.ndarray, labels: tuple[Label, ...]
) -> tuple[pd.Series, np.ndarray]:
    """The column, extended by the levels that nobody chose, and a row that holds each level.

    Copying cells keeps the column's dtype and its spelling of each level.
    """
    examples = np.full(len(labels), -1)
    (rows,) = np.nonzero(codes != MISSING)
    examples[codes[rows[::-1]]] = rows[::-1]
    (unseen,) = np.nonzero(examples < 0)
    if not len(unseen):
        return column, examples
    examples[unseen] = len(column) + np.arange(len(unseen))
    values = [labels[position] for position in unseen]
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        found = [find_level(list(categories), value) for value in values]
        values = [v if at is None else categories[at] for v, at in zip(values, found, strict=True)]
        column = column.cat.add_categories([value for value in values if value not in categories])
    try:
        extra = pd.Series(values, dtype=column.dtype)
    except (TypeError, ValueError):  # text levels declared for a column of blanks
        column, extra = column.astype(object), pd.Series(values, dtype=object)
    return pd.concat([column, extra]), examples
