"""From the raw cells of a numeric variable to its numbers and its bands."""

import math
from collections import Counter
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ....core.errors import DataError, keyword
from ..labels import as_label, as_tuple
from ..scales import Scale, banded
from .levels import CodedColumn, ColumnRules, missing_positions, refuse_unexplained_tokens

Limits = tuple[float, float] | None


class Grained(dict[str, Limits]):
    """A ``numeric=`` in which some variables must have narrow bands, of these ``grains``."""

    grains: Mapping[str, float]


def stated_limits(numeric: Any) -> dict[str, Limits]:
    """Each numeric variable's least and greatest possible value, where the user gave them."""
    if not isinstance(numeric, Mapping):
        return dict.fromkeys(map(str, () if numeric is None else as_tuple(numeric)))
    found: dict[str, Limits] = dict.fromkeys(map(str, numeric))
    for name, pair in numeric.items():
        if pair is not None:
            pairs = zip(as_tuple(pair), (-np.inf, np.inf, None), strict=False)
            ends: Any = [open_end if end is None else end for end, open_end in pairs]
            if len(ends) != 2 or not all(isinstance(x, Real) for x in ends) or not np.less(*ends):
                raise DataError(
                    f"The limits of {name!r} must be a least and a greater value, as in "
                    f"numeric={{{name!r}: (0, 100)}}, with None for an open end; got {pair!r}."
                )
            found[str(name)] = float(ends[0]), float(ends[1])
    return found


def read_measurement(
    column: pd.Series,
    counts: np.ndarray,
    rules: ColumnRules,
    limits: Limits,
    breaks: tuple[float, ...],
    grain: float,
) -> tuple[CodedColumn, np.ndarray, Scale]:
    """The coded column, its numbers, and its scale."""
    values, no_answer = numbers_in(column, rules)
    missing_labels = Counter({"": int(counts[np.isnan(values)].sum())})
    for label, is_found in no_answer.items():
        missing_labels[label] += int(counts[is_found].sum())
        missing_labels[""] -= int(counts[is_found].sum())
    if is_ranked(column) and not np.isnan(values).all():  # nothing lies beyond its own values
        limits = np.nanmin(values), np.nanmax(values)
    levels, codes, scale = banded(rules.name, values, counts, limits, breaks, grain)
    labels = tuple(int(one) if one.is_integer() and math.ulp(one) <= 1 else one for one in levels)
    return CodedColumn(labels, codes, dict(+missing_labels), []), values, scale


def is_ranked(column: pd.Series) -> bool:
    """Whether it holds ordered labels or times, which have numbers but are none."""
    return column.dtype.kind in "mM" or bool(getattr(column.dtype, "ordered", False))


def numbers_in(column: pd.Series, rules: ColumnRules) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Floats, with NaN for no answer, and the cells that each missing label covers.

    Ordered labels that are not numbers count from 1, and times are in days.
    """
    if column.dtype.kind in "mM":
        since = column - (column.min() if column.dtype.kind == "M" else pd.Timedelta(0))
        return (since / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan), {}
    if column.dtype.kind in "iufb":
        values, no_answer = column.to_numpy(float, copy=True, na_value=np.nan), {}
        for label in map(as_label, rules.missing or ()):
            code = np.float32(pd.to_numeric(label, errors="coerce"))  # as files may hold it
            no_answer[str(label)] = is_code = np.isin(values, np.array([code, float(str(code))]))
            values[is_code] = np.nan
    else:
        values, no_answer = _parsed(column, rules)
    if np.isinf(values).any():
        raise DataError(f"{rules.name!r} holds an infinite value. Make it a number or a blank.")
    return values, no_answer


def _parsed(column: pd.Series, rules: ColumnRules) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    import pyarrow as pa

    from .text.numbers import NumberColumn

    array = column.array
    own = (array.codes, array.categories) if isinstance(array, pd.Categorical) else None
    codes, cells = own or pd.factorize(column)
    raw = [*map(as_label, cells.tolist())]
    absent = missing_positions(raw, rules)
    kept = [at for at in np.unique(codes[codes >= 0]).tolist() if at not in absent]
    reader, texts = NumberColumn(rules.name, ";", False), [str(raw[at]) for at in kept]
    read = reader.read(pa.chunked_array([texts], pa.string()), lambda _: "one cell").to_pandas()
    numbers = np.full(len(raw) + 1, np.nan)
    numbers[kept] = pd.to_numeric(read, errors="coerce")
    words = [raw[at] for at in kept if np.isnan(numbers[at])]
    if words and is_ranked(column):
        answers = [at for at in range(len(raw)) if at not in absent]
        numbers[answers] = np.arange(1, len(answers) + 1)
    elif words:
        refuse_unexplained_tokens(words, rules)
        raise DataError(
            f"{rules.name!r} is numeric, but holds {min(words, key=str)!r}. Write it as a "
            f"plain number or, if it means no answer, list it in {keyword('missing')}."
        )
    elif (doubt := reader.doubt()) and any("," in text for text in texts):
        raise doubt
    names = {name: [at for at in absent if absent[at] == name] for name in {*absent.values()}}
    return numbers[codes], {name: np.isin(codes, names[name]) for name in sorted(names)}
