"""What a column holds, and why it may be no answer at all."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError, keyword
from ..data.labels import as_label, as_tuple, loose_key
from ..data.limits import MOST_NAMED
from ..data.read.levels import LOOKS_MISSING
from ..data.read.measurements import is_ranked
from ..data.read.thresholds import FEWEST_IDS, FEWEST_LABELS, MOST_LEVELS, MOSTLY

_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^row_?(name|num)\w*|^index|^unnamed: 0)$|[a-z]I[Dd]$")
_NUMBER = r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?"


def answers_of(column: pd.Series, missing: Any, from_file: bool) -> Any:
    """The counts of the distinct answers, or None if they are no labels."""
    try:
        pd.unique(column)
        counts = column.value_counts(sort=False)
    except (TypeError, NotImplementedError):
        return None
    counts, labels = counts[counts > 0], [] if missing is None else as_tuple(missing)
    if counts.index.dtype.kind in "iuf":
        return counts[~counts.index.isin(pd.to_numeric([*map(as_label, labels)], errors="coerce"))]
    if counts.index.dtype.kind in "mMb":
        return counts
    absent = {"", *map(loose_key, labels), *(LOOKS_MISSING if from_file else ())}
    counts = counts[[loose_key(label) not in absent for label in counts.index]]
    text = counts.index.astype(str).str.strip()
    are_numbers = text.str.fullmatch(_NUMBER) & ~text.str.match(r"0\d")  # 007 is a code
    if len(text) and are_numbers.mean() >= MOSTLY and column.dtype != "category":
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        return counts.groupby(numbers).sum()
    return counts


def has_numbers(answers: pd.Series) -> bool:
    return answers.index.dtype.kind in "iuf" or is_ranked(answers.index.to_series())


def fault_of(name: str, answers: pd.Series | None, rows: int, is_categorical: bool) -> str:
    """Why no model should take a column as it is, if there is a reason."""
    if answers is None:
        return "holds lists or the like"
    values, cases, size = answers.index, answers.sum(), len(answers)
    if not size:
        return "is all blank"
    if size == 1 and cases < rows and len(getattr(values, "categories", values)) == 1:
        return (
            f"holds only {as_label(values[0])!r} and blanks, so nothing shows what else it can be"
        )
    if is_categorical or size < FEWEST_LABELS:
        return ""
    if not has_numbers(answers):
        is_many = size > min(cases / 2, MOST_LEVELS) and size >= FEWEST_IDS
        text = f"has {size:,} different labels in {cases:,} rows, like an id or free text"
        return text * bool(is_many or size >= MOSTLY * cases)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or (values % 1).any():
        return ""
    is_serial = size == rows and values.max() - values.min() < 2 * rows
    return "looks like an id" * bool(is_serial or _ID_NAME.search(name))


def refuse_columns(faults: Mapping[str, str], excluded: Sequence[str]) -> None:
    if faults:
        clauses = [f"{name!r} {fault}" for name, fault in faults.items()]
        more = f"; and {len(faults) - MOST_NAMED} more" * (len(faults) > MOST_NAMED)
        raise DataError(
            f"{'; '.join(clauses[:MOST_NAMED])}{more}. To copy such columns as they are, pass "
            f"{keyword('exclude', [*excluded, *faults])}. Name groups of rows in "
            f"{keyword('clusters')}, and a real answer in {keyword('numeric')} or "
            f"{keyword('categorical')}."
        )
