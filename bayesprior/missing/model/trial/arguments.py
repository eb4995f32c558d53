"""An argument such as a shift, matched with all the rows of a long file, the absent ones too."""

from typing import Any

import numpy as np
import pandas as pd

from ....core.alignment import Dimension, Labelled
from ....core.errors import DataError
from .rows import LongRows


def spread(rows: LongRows, given: Any, what: str, lacking: Any = None) -> np.ndarray:
    """A value for every row, from one for each patient, each visit or each row."""
    own = Labelled.of(given)
    length, labels = own.values.shape[:1], own.dimensions[0].labels if own.dimensions else None
    is_by_row = length in [(rows.present.length,), (rows.whole.length,)]
    if labels is not None and own.values.ndim == 1 and labels.is_unique:
        key = _key_of(rows, labels, is_by_row, what)
        if key == "subject":
            return by_subject(own, rows.subjects, what, lacking)[rows.subject]
        if key == "visit":
            visits = Dimension(labels.name, len(rows.visits), rows.visits)
            return own.along([visits], what)[rows.visit]
        if key:
            return own.along([Dimension(None, len(labels), _pairs(rows)[key])], what)
    if not own.dimensions and length == (len(rows.subjects),) and not is_by_row:
        if (np.diff(pd.unique(rows.subject)) < 0).any():
            raise DataError(
                f"{what} has a value for each patient, whose order is in doubt. Give a Series "
                "whose index is the subjects."
            )
        return own.values[rows.subject]
    array = own.along([rows.whole if length == (rows.whole.length,) else rows.present], what)
    if not (rows.absent and is_by_row):
        return array
    if len(array) == rows.present.length:
        return _of_patients(rows, array, what)
    if labels is None or not labels.isin(rows.whole.labels).all():
        _check_order(rows, array, what)
    return array


def _of_patients(rows: LongRows, array: np.ndarray, what: str) -> np.ndarray:
    """Only those who stayed have a row for a late visit, and a dropout's value may differ."""
    found = array[np.unique(rows.subject, return_index=True)[1][rows.subject]]
    if not pd.Series(found[: len(array)].ravel()).equals(pd.Series(array.ravel())):
        raise DataError(
            f"{what} varies within a patient, and has no values for the {rows.absent} absent "
            "rows. Compute it from the IncompleteModel's `frame`, which has them."
        )
    return found


def _check_order(rows: LongRows, array: np.ndarray, what: str) -> None:
    """Without labels, the rows are in our order only if the present ones tell the rest."""
    for column in map(pd.Series, array.reshape(len(array), -1).T):
        told = rows.filled(column[: rows.present.length])
        is_close = told is not None and column.dtype.kind == "f" and np.allclose(told, column)
        if not (is_close or (told is not None and told.tolist() == column.tolist())):
            raise DataError(
                f"{what} has a value for each row, absent or not, and their order is in doubt. "
                "Give a Series with the index of the IncompleteModel's `frame`, or of subject "
                "and visit. A product with a prior has no index: build the model on all rows."
            )


def _key_of(rows: LongRows, labels: pd.Index, is_by_row: bool, what: str) -> str | None:
    """What the labels of a Series are, if not rows: by their name, or else by their values."""
    is_named = labels.name is not None
    has_subjects = labels.isin(rows.subjects).all()
    if is_named and labels.name in (rows.visits.name, "visit"):
        return "visit"
    is_subjects_name = is_named and labels.name in (rows.subjects.name, "subject")
    if is_subjects_name and (has_subjects or rows.subjects.isin(labels).all()):
        return "subject"
    keys = {"visit": rows.visits} | _pairs(rows)
    found = [key for key, own in keys.items() if {*labels} == {*own}]
    is_a_few = bool(found) and len(labels) < len(rows.subjects)  # as visits 1 to 4 are ids too
    found += ["subject"] * bool(has_subjects and not is_by_row and not is_a_few)
    if len(found) > 1:
        raise DataError(
            f"{what} could be by {' or by '.join(found)}, since they have the same labels. "
            "Compute it from the IncompleteModel's `frame`."
        )
    return found[0] if found else None


def _pairs(rows: LongRows) -> dict[str, pd.Index]:
    """Each row's two labels, in either order."""
    both = [rows.subjects[rows.subject], rows.visits[rows.visit]]
    orders = {"subject and visit": both, "visit and subject": both[::-1]}
    return {key: pd.MultiIndex.from_arrays(x).to_flat_index() for key, x in orders.items()}


def by_subject(given: Labelled, subjects: pd.Index, what: str, lacking: Any) -> np.ndarray:
    """A Series in the order of the subjects, with ``lacking``, if any, for those it leaves out."""
    series = pd.Series(given.values, given.dimensions[0].labels)
    if not series.index.is_unique:
        raise DataError(f"{what} has several values for one subject.")
    if lacking is None and len(series) < len(subjects):
        raise DataError(
            f"{what} lacks the subjects {subjects.difference(series.index)[:3].tolist()}."
        )
    return series.reindex(subjects, fill_value=lacking).to_numpy(given.values.dtype)
