"""Impute a whole data frame, with each column's type taken from its dtype."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError, keyword, unknown_choice
from ...core.progress import progress
from ...core.settings import RandomSeed, require_count
from ..ask.mechanisms import MNAR, Mechanism, as_mechanism
from ..ask.query import Names, as_names
from ..categorical.copies import Copies
from ..data.impossible import stated_rules, variables_of
from ..data.labels import as_label, as_tuple, loose_key
from ..data.limits import MOST_COMPLETED_CELLS, MOST_NAMED, MOST_VARIABLES, require_room
from ..data.read import Files, as_source, read_frame
from ..data.read.levels import LOOKS_MISSING
from ..data.read.measurements import is_ranked, stated_limits
from ..data.read.tally import find_columns
from ..data.read.thresholds import FEWEST_AGREEMENTS, FEWEST_IDS, FEWEST_LABELS, MOST_LEVELS, MOSTLY
from ..factors.tuning import FEW_LEVELS
from .incomplete import IncompleteTable

_ID_NAME = re.compile(r"(?i:(^|[\W_])id|^row_?(name|num)\w*|^index|^unnamed: 0)$|[a-z]I[Dd]$")
_NUMBER = r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?"


def impute(
    data: Any,
    copies: int = 20,
    *,
    mechanism: Mechanism | None = None,
    exclude: Names | None = None,
    numeric: Names | Mapping[str, Any] | None = None,
    categorical: Names | None = None,
    impossible: Sequence[Mapping[str, Any]] | None = None,
    missing: Any = None,
    clusters: str | None = None,
    strata: str | None = None,
    survey_weights: str | None = None,
    encoding: str | None = None,
    header_rows: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    timeout: float | None = None,
) -> Copies:
    """Completed copies of a data frame, from one joint model of all its columns.

    Numbers, dates and ordered Categoricals are numeric if they have more than four different
    values. All other columns are categorical. Print the result to see what was decided.

    Parameters
    ----------
    data : DataFrame or path
    copies : int
    mechanism : MCAR, MAR or MNAR, default MAR()
        A column with odds or shares is categorical, and one with a shift is numeric.
    exclude : str or list of str, optional
        Columns to copy as they are, such as an id. They predict nothing.
    numeric, categorical : list of str, optional
        Columns whose type is not the one decided. ``numeric`` may give limits, as in a table.
    clusters, strata, survey_weights : str, optional
        The columns of a design, which are then predictors. Analyse each copy under that design.
    impossible, missing, encoding, header_rows
        As for ``IncompleteTable``.
    random_seed, progressbar, timeout
        As for ``IncompleteTable.fit``.

    Returns
    -------
    list of DataFrame
        With the index, columns and dtypes of the data. It also has ``variables``, ``diagnostics``
        and ``idata``.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 41, None, 25, 62, 58] * 5, "ill": [*"nnyny", None] * 5})
    >>> copies = bp.impute(frame, copies=5, random_seed=1)
    >>> print(len(copies), copies[0].isna().sum().sum(), copies.variables["type"].tolist())
    5 0 ['numeric', 'categorical']
    """
    mechanism, data = as_mechanism(mechanism), as_source(data, encoding, header_rows)
    require_count("copies", copies)
    with progress("Imputing", progressbar, timeout):
        frame, limits = read_frame(data), stated_limits(numeric)
        header, groups = [*map(str, frame.columns)], as_names([*filter(None, (strata, clusters))])
        stated = mechanism.statements if isinstance(mechanism, MNAR) else ()
        by_level = {*as_names(categorical), *groups, *(one.variable for one in stated)}
        limits = {one.name: None for one in getattr(mechanism, "amounts", ())} | limits
        for name in (*as_names(exclude), *limits, *sorted(by_level), *as_names(survey_weights)):
            if name not in header:
                raise DataError(unknown_choice("column", name, header))
            if (name in as_names(exclude)) + (name in limits) + (name in by_level) > 1:
                raise DataError(f"{name!r} can be only one of excluded, numeric and categorical.")
        kept = [at for at, name in enumerate(header) if name and name not in as_names(exclude)]
        remedy = f"Leave some out with {keyword('exclude')}."
        require_room(len(kept), MOST_VARIABLES, "The frame has {} columns to impute", remedy)
        what, remedy = "The frame has {} cells", f"Impute it in parts. {remedy}"
        require_room(len(kept) * len(frame), MOST_COMPLETED_CELLS, what, remedy)
        faults, ruled = {}, variables_of(stated_rules(impossible))
        for at in (at for at in kept if header[at] not in (*limits, *groups)):
            name = header[at]
            own = missing.get(name) if isinstance(missing, Mapping) else missing
            answers = _answers(frame.iloc[:, at], own, isinstance(data, Files))
            if name in ruled and any(isinstance(one, str) for one in getattr(answers, "index", ())):
                by_level.add(name)  # a rule names ordered words by their labels
            if fault := _fault(name, answers, len(frame), name in by_level):
                faults[name] = fault
            elif _has_numbers(answers) and len(answers) > FEW_LEVELS and name not in by_level:
                limits[name] = None
        _refuse(faults, as_names(exclude))
        table = IncompleteTable(
            data,
            [header[at] for at in kept],
            missing=missing,
            strata=strata,
            clusters=clusters,
            numeric=limits,
            impossible=impossible,
        )
        found = table.impute(mechanism, copies, random_seed=random_seed)
    if clusters is not None:
        _share_within_clusters(found, groups)
    return found


def _share_within_clusters(copies: Copies, groups: Sequence[str]) -> None:
    """Give each cluster one value of a column that describes clusters, such as a school's size."""
    frame = copies.with_blanks().reset_index(drop=True)
    keys = [frame.iloc[:, at] for at in find_columns(list(frame), groups)]
    cluster = frame.groupby(keys, observed=True).ngroup().to_numpy()
    for name in copies.variables.index[copies.variables["blanks"] > 0]:
        column = frame.iloc[:, (at := find_columns(list(frame), [name])[0])]
        own, shares = column.groupby(cluster), column.value_counts(normalize=True)
        chances = (own.count() - 1).clip(0).sum() * (1 - (shares**2).sum())
        if own.nunique().max() == 1 and chances >= FEWEST_AGREEMENTS:
            order = np.lexsort((column.isna(), cluster))  # a recorded case speaks, if there is one
            sources = order[np.searchsorted(cluster[order], cluster)]
            for copy in copies:
                copy.isetitem(at, copy.iloc[:, at].array.take(sources))
            copies.variables.loc[name, "values"] += ", one a cluster"


def _answers(column: pd.Series, missing: Any, from_file: bool) -> Any:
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


def _has_numbers(answers: pd.Series) -> bool:
    return answers.index.dtype.kind in "iuf" or is_ranked(answers.index.to_series())


def _fault(name: str, answers: pd.Series | None, rows: int, is_categorical: bool) -> str:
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
    if not _has_numbers(answers):
        is_many = size > min(cases / 2, MOST_LEVELS) and size >= FEWEST_IDS
        text = f"has {size:,} different labels in {cases:,} rows, like an id or free text"
        return text * bool(is_many or size >= MOSTLY * cases)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or (values % 1).any():
        return ""
    is_serial = size == rows and values.max() - values.min() < 2 * rows
    return "looks like an id" * bool(is_serial or _ID_NAME.search(name))


def _refuse(faults: Mapping[str, str], excluded: Sequence[str]) -> None:
    if faults:
        clauses = [f"{name!r} {fault}" for name, fault in faults.items()]
        more = f"; and {len(faults) - MOST_NAMED} more" * (len(faults) > MOST_NAMED)
        raise DataError(
            f"{'; '.join(clauses[:MOST_NAMED])}{more}. To copy such columns as they are, pass "
            f"{keyword('exclude', [*excluded, *faults])}. Name groups of rows in "
            f"{keyword('clusters')}, and a real answer in {keyword('numeric')} or "
            f"{keyword('categorical')}."
        )
