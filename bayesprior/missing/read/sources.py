"""The reader's three entry points, over any source."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ...errors import DataError, unknown_choice
from ..cases import CODE, Cases
from ..labels import as_label, loose_key
from .frames import library_of, tally_frame, to_pandas
from .levels import Reading, read_column
from .tally import MOST_CASES, Request, Tally, find_columns

Missing = Iterable[Any] | Mapping[str, Any] | None


def read_cases(
    data: Any,
    variables: Sequence[str],
    *,
    count: str | None = None,
    survey_weights: str | None = None,
    missing: Missing = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
) -> Cases:
    """Count the distinct patterns of answers in a frame, a file or a glob of files."""
    request = Request(tuple(_as_list(variables)), count, survey_weights)
    if not request.variables:
        raise DataError("Name at least one variable.")
    levels = levels or {}
    for name in [*levels, *(missing if isinstance(missing, Mapping) else ())]:
        if name not in request.variables:
            raise DataError(
                f"In levels= or missing=: {unknown_choice('variable', name, request.variables)}"
            )

    from_file = _is_path(data)
    if from_file:
        from .files import tally_files  # frames need no DuckDB

        tally = tally_files(data, request, frozenset(levels))
    else:
        tally = tally_frame(data, request, frozenset(levels))
    counts = tally.totals[:, 0]
    _check_totals(tally)

    codes = np.empty(tally.answers.shape, dtype=CODE, order="F")
    found, missing_labels, notes = {}, {}, list(tally.notes)
    for axis, name in enumerate(request.variables):
        declared = _as_list(levels[name]) if name in levels else None
        reading = Reading(name, _missing_in(tally, name, missing), declared, from_file)
        column = read_column(tally.answers[name], counts, reading)
        found[name], codes[:, axis], missing_labels[name] = column[:3]
        notes += column.notes
    if not tally.value_labels:
        notes += _unused_missing_labels(missing, missing_labels)

    totals = tally.totals
    if not counts.all():  # a row of count 0 has named its levels, and is no case
        codes, totals = codes[counts > 0], totals[counts > 0]
    weights, squared = totals[:, 1:].T if survey_weights is not None else (None, None)
    return Cases(
        found, codes, totals[:, 0], weights, squared, missing_labels, tuple(notes)
    ).merged()


def read_frame(data: Any, variables: Sequence[str] = (), missing: Missing = None) -> pd.DataFrame:
    """The rows themselves. ``variables`` help to find a file's header; they may be absent.

    Value labels hide their codes, so the codes in ``missing`` become blanks here.
    """
    if not _is_path(data):
        return to_pandas(data)
    from .files import load_files

    spelling = {loose_key(name): name for name in variables}

    def respelt(rows: pd.DataFrame) -> pd.DataFrame:
        absent = {key: name for key, name in spelling.items() if name not in rows}
        return rows.rename(columns=lambda name: absent.get(loose_key(name), name))

    no_answer = {name: _listed(missing, name) or [] for name in variables}
    return pd.concat(map(respelt, load_files(data, no_answer)), ignore_index=True)


def encode(
    frame: pd.DataFrame, levels: Mapping[str, Sequence[Any]], missing: Missing
) -> np.ndarray:
    """Each row's codes among known levels, with ``MISSING`` for no answer."""
    codes = np.empty((len(frame), len(levels)), dtype=CODE)
    positions = find_columns(list(frame.columns), list(levels))
    for axis, (name, position) in enumerate(zip(levels, positions, strict=True)):
        column = frame.iloc[:, position]
        # Any spelling of a missing label counts, as in a file, unless it is exactly a level.
        keys, answers = (
            set(map(loose_key, _listed(missing, name) or ())),
            set(map(str, levels[name])),
        )
        labels = map(as_label, column.dropna().unique() if keys else ())
        spellings = [
            label for label in labels if loose_key(label) in keys and str(label) not in answers
        ]
        reading = Reading(name, spellings, levels[name], from_file=False)
        codes[:, axis] = read_column(column, np.ones(len(frame)), reading).codes
    return codes


def _is_path(data: object) -> bool:
    if isinstance(data, str | PathLike):
        return True
    if library_of(data) is None:
        raise DataError(
            f"data must be a pandas, Polars or Dask DataFrame, or a file's path; "
            f"got {type(data).__name__}."
        )
    return False


def _as_list(labels: Any) -> list[Any]:
    return [labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else list(labels)


def _listed(missing: Missing, name: str) -> list[Any] | None:
    labels = missing.get(name) if isinstance(missing, Mapping) else missing
    return None if labels is None else [label for label in _as_list(labels) if not pd.isna(label)]


def _missing_in(tally: Tally, name: str, missing: Missing) -> list[Any] | None:
    """The user's labels, with codes turned into their value labels, and the file's own."""
    listed, declared = _listed(missing, name), tally.declared_missing.get(name, ())
    if listed is None and not declared:
        return None
    by_code = {loose_key(code): label for code, label in tally.value_labels.get(name, {}).items()}
    return [*(by_code.get(loose_key(label), label) for label in listed or ()), *declared]


def _check_totals(tally: Tally) -> None:
    total, *weight_totals = tally.totals.sum(axis=0)
    if not len(tally.totals):
        raise DataError("The data have no rows.")
    if not 0 < total <= MOST_CASES:
        raise DataError(
            f"The counts add up to {total:.0f}; the total must be from 1 to {MOST_CASES:,}."
        )
    if not all(0 < weight < np.inf for weight in weight_totals):
        raise DataError("The survey weights are all 0, or too extreme to square; rescale them.")


def _unused_missing_labels(missing: Missing, found: Mapping[str, Mapping[str, int]]) -> list[str]:
    """A misspelt label leaves the real one as a level, so say which never matched."""
    listed = {str(as_label(label)) for name in found for label in _listed(missing, name) or ()}
    unused = sorted(listed.difference([""], *found.values()))
    return [f"No cell holds the missing label {', '.join(map(repr, unused))}."] if unused else []
