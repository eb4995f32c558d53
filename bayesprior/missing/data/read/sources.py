"""The reader's entry points, over any source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....core.errors import DataError, keyword, unknown_choice
from ..cases import CODE, Cases, distinct_rows
from ..impossible import breaks_of
from ..labels import as_label, as_tuple, loose_key
from .frames import library_of, tally_frame, to_pandas
from .levels import ColumnRules, read_column
from .measurements import Grained, read_measurement, stated_limits
from .paths import Files
from .survey import DesignColumns
from .tally import ColumnRequest, RawTally, find_columns, stacked
from .thresholds import MOST_CASES

Missing = Iterable[Any] | Mapping[str, Any] | None


def as_source(data: Any, encoding: str | None = None, header_rows: int | None = None) -> Any:
    """A frame as it is, or a path as ``Files``."""
    if isinstance(data, str | PathLike):
        return Files(Path(data).expanduser(), encoding, header_rows)
    if not isinstance(data, Files) and library_of(data) is None:
        raise DataError(
            f"data must be a pandas, Polars or Dask DataFrame, or a file's path; "
            f"got {type(data).__name__}."
        )
    if header_rows not in (None, 1):
        raise DataError(
            f"{keyword('header_rows')} is for files. Drop from a frame the rows that are no cases."
        )
    return data


def read_cases(
    data: Any,
    variables: Sequence[str],
    count: str | None = None,
    survey_weights: str | None = None,
    missing: Missing = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    survey: DesignColumns | None = None,
    numeric: Any = None,
    impossible: Any = None,
) -> Cases:
    """Count the distinct patterns of answers in a frame, a file or a glob of files.

    If ``numeric`` is given, the strata and clusters are variables too.
    """
    names, levels = tuple(map(str, as_tuple(variables))), {} if levels is None else levels
    if not names and not stated_limits(numeric):
        raise DataError("Name at least one variable.")
    if not isinstance(levels, Mapping):
        raise DataError(
            f"{keyword('levels')} must be a dict of each column's levels; got {levels!r}."
        )
    survey = survey or DesignColumns()
    limits, grouping = stated_limits(numeric), () if numeric is None else survey.grouping
    names += tuple(name for name in (*limits, *grouping) if name not in names)
    for name in (name for name in limits if name in (*map(str, levels), *grouping)):
        raise DataError(f"{name!r} is numeric, so it cannot have levels, nor name groups.")
    ids = tuple(name for name in survey.ids.values() if name not in names)
    for name in [*levels, *(missing if isinstance(missing, Mapping) else ())]:
        if str(name) not in names + (() if name in levels else ids):
            raise DataError(
                f"In {keyword('levels')} or {keyword('missing')}: "
                f"{unknown_choice('variable', name, names)}"
            )
    declared = {str(name): _label_list("levels", labels) for name, labels in levels.items()}
    # A list of labels is about the answers: 99 may be a cluster's number.
    missing = missing if isinstance(missing, Mapping | None) else as_tuple(missing)
    is_about_ids = isinstance(missing, Mapping) or missing == ()
    listed = _missing_by_variable(missing, names + ids if is_about_ids else names)
    listed |= {} if is_about_ids else dict.fromkeys(grouping)
    columns = listed, declared, ids, survey.replicates, (*limits, *grouping)
    request = ColumnRequest(names + ids, count, survey_weights, *columns)

    data = as_source(data)
    from_file = isinstance(data, Files)
    tally = _tally(data, request, request.numbers.get("count"))
    counts = tally.totals[:, 0]
    _check_totals(tally)

    codes = np.empty((len(counts), len(names)), dtype=CODE, order="F")
    found, missing_labels, notes, ordered = {}, {}, list(tally.notes), []
    scales, sums = {}, np.empty((len(counts), len(limits)), order="F")
    grains = numeric.grains if isinstance(numeric, Grained) else {}
    for axis, name in enumerate(names):
        answers, own = tally.answers[name], (declared.get(name), from_file, name in grouping)
        rules = ColumnRules(name, tally.missing[name], *own)
        if name in limits:
            edges = limits[name], breaks_of(impossible, name), grains.get(name, 0.0)
            column, values, scales[name] = read_measurement(answers, counts, rules, *edges)
            weighted = tally.totals[:, int(survey_weights is not None)]
            sums[:, len(scales) - 1] = np.nan_to_num(values) * weighted
        else:
            column = read_column(answers, counts, rules)
        ordered += [name] if getattr(answers.dtype, "ordered", False) else []
        found[name], codes[:, axis], missing_labels[name] = column[:3]
        notes += column.notes
    notes += _unused_missing_labels(request, tally.missing, missing_labels)

    totals = tally.totals
    if not counts.all():  # a row of count 0 has named its levels, and is no case
        codes, totals, sums = codes[counts > 0], totals[counts > 0], sums[counts > 0]
    weights, squared = totals[:, 1:3].T if survey_weights is not None else (None, None)
    if survey_weights is None and survey.ids:
        weights = squared = totals[:, 0]
    stated = {name: list(map(as_label, listed[name] or ())) for name in names}
    described = missing_labels, tuple(notes), stated, None, tuple(ordered)
    measured = scales, sums if scales else None, (), grouping
    cases = Cases(found, codes, totals[:, 0], weights, squared, *described, *measured).merged()
    cases = cases.ruling_out(impossible)
    if not survey.ids and not survey.replicates:
        return cases
    pattern = np.full(len(counts), -1)
    pattern[counts > 0] = distinct_rows(codes, cases.shape)[1]
    return replace(cases, sampling=survey.design(tally, pattern, names, from_file))


def read_frame(
    data: Any,
    variables: Sequence[str] = (),
    missing: Missing = None,
    count: str | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> pd.DataFrame:
    """The rows themselves. The other arguments help to find a file's cases; columns may be absent.

    Value labels hide their codes, so the codes in ``missing`` become blanks here.
    """
    data = as_source(data)
    if not isinstance(data, Files):
        return to_pandas(data)
    from .files import load_files

    declared = {name: list(labels) for name, labels in (levels or {}).items()}
    request = ColumnRequest(
        tuple(variables), count, None, _missing_by_variable(missing, variables), declared
    )
    spelling = {loose_key(name): name for name in variables}

    def respelt(rows: pd.DataFrame) -> pd.DataFrame:
        for name in rows:  # other columns keep their spelling in the first file
            spelling.setdefault(loose_key(name), name)
        absent = {key: name for key, name in spelling.items() if name not in rows}
        return rows.rename(columns=lambda name: absent.get(loose_key(name), name))

    return stacked([respelt(rows) for rows in load_files(data, request)])


def read_margin(files: Files) -> pd.Series:
    """A population's counts, from the last column of a file, by the columns before it."""
    *names, number = (str(name) for name in read_frame(files) if name != "")
    if not names:
        raise DataError(f"{files.pattern.name} needs a column for each variable, and then counts.")
    tally = _tally(files, ColumnRequest(tuple(names), survey_weights=number), number)
    return tally.answers.assign(**{number: tally.totals[:, 1]}).set_index(names)[number]


def encode(
    frame: pd.DataFrame, levels: Mapping[str, Sequence[Any]], missing: Missing
) -> np.ndarray:
    """Each row's codes among known levels, with ``MISSING`` for no answer."""
    codes = np.empty((len(frame), len(levels)), dtype=CODE)
    positions = find_columns(list(frame.columns), list(levels))
    listed = _missing_by_variable(missing, list(levels))
    for axis, (name, position) in enumerate(zip(levels, positions, strict=True)):
        column = frame.iloc[:, position]
        # Any spelling of a missing label counts, as in a file, unless it is exactly a level.
        keys, answers = set(map(loose_key, listed[name] or ())), set(map(str, levels[name]))
        labels = map(as_label, column.dropna().unique() if keys else ())
        spellings = [
            label for label in labels if loose_key(label) in keys and str(label) not in answers
        ]
        rules = ColumnRules(name, spellings, levels[name], from_file=False)
        codes[:, axis] = read_column(column, np.ones(len(frame)), rules).codes
    return codes


def _tally(data: Any, request: ColumnRequest, count: str | None) -> RawTally:
    if not isinstance(data, Files):
        return tally_frame(data, request)
    from .files import tally_files  # the readers of files take a while to import

    return tally_files(data, request, count)


def _label_list(role: str, stated: Any) -> list[Any]:
    labels = list(as_tuple(stated))
    if isinstance(stated, Mapping) or any(map(pd.api.types.is_list_like, labels)):
        raise DataError(
            f"{keyword(role)} takes a list of labels for a column, not {stated!r}. A label "
            "cannot stand for other labels."
        )
    return labels


def _missing_by_variable(missing: Missing, names: Sequence[str]) -> dict[str, list[Any] | None]:
    """Each variable's missing labels, or None where the user has not said."""
    found: dict[str, list[Any] | None] = dict.fromkeys(names)
    stated = missing if isinstance(missing, Mapping) else dict.fromkeys(names, missing)
    for name, labels in stated.items():
        if str(name) in found and labels is not None:
            found[str(name)] = [one for one in _label_list("missing", labels) if not pd.isna(one)]
    return found


def _check_totals(tally: RawTally) -> None:
    total, *weight_totals = tally.totals.sum(axis=0)
    if not len(tally.totals):
        raise DataError("The data have no rows.")
    if not 0 < total <= MOST_CASES:
        raise DataError(
            f"The counts add up to {total:.0f}; the total must be from 1 to {MOST_CASES:,}."
        )
    if not all(0 < weight < np.inf for weight in weight_totals[:2]):
        raise DataError("The survey weights are all 0, or too extreme to square; rescale them.")


def _unused_missing_labels(
    request: ColumnRequest,
    sought: Mapping[str, list[Any] | None],
    found: Mapping[str, Mapping[str, int]],
) -> list[str]:
    """A misspelt label leaves the real one as a level, so say which never matched."""
    listed = {str(as_label(label)) for name in found for label in request.missing[name] or ()}
    for name, labels in request.missing.items():  # less the codes that were found under a name
        listed -= {
            str(as_label(label)) for label in labels or () if label not in (sought[name] or ())
        }
    unused = sorted(listed.difference([""], *found.values()))
    return [f"No cell holds the missing label {', '.join(map(repr, unused))}."] if unused else []
