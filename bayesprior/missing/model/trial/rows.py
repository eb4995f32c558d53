"""The rows of a long file, and those that it lacks: one for each patient and visit."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ....core.alignment import Dimension, Labelled
from ....core.errors import DataError
from ...data.limits import SINGLE_ROUNDING
from .. import policy

ADD_ROWS = "Add a row for every patient and visit, with NaN as the outcome."
_NUMBERED = re.compile(r"(\D*?)((?:(?<!\S)-)?\d+\.?\d*)(\D*?)s?")
"""As "Day -7", "Visit-1" or "2 months": a hyphen is a sign only after a space."""


class LongRows:
    """The ``present`` rows come first, and then the absent ones.

    Attributes
    ----------
    subject, visit : ndarray
        Each row's place among the ``subjects``, and among the ``visits`` in order of time.
    whole : Dimension
        All the rows, with new labels for the absent.
    """

    def __init__(
        self, subject: pd.Series, visit: pd.Series, present: Dimension, known: Iterable[Any]
    ) -> None:
        """``known`` are columns from which others may have been computed."""
        for argument, column in (("subject", subject), ("visit", visit)):
            if column.isna().any():
                raise DataError(f"{argument}= has blanks. Every row needs its {argument}.")
        codes, self.subjects = pd.factorize(subject, sort=True)
        self.subjects, self.visits = pd.Index(self.subjects, name=subject.name), _in_time(visit)
        times, shape = self.visits.get_indexer(visit), (len(self.subjects), len(self.visits))
        _check_planned(codes, times, self.visits)
        if (twice := pd.MultiIndex.from_arrays([codes, times]).duplicated()).any():
            at = twice.argmax()
            raise DataError(
                f"Subject {subject.iloc[at]} has several rows for visit {visit.iloc[at]}. Each "
                "may have one."
            )
        self._row = np.full(shape, -1)
        self._row[codes, times] = np.arange(len(codes))
        self._absent = np.nonzero(self._row < 0)
        self.subject, self.visit = np.hstack([[codes, times], self._absent])
        self.present, self._known = present, list(known)
        self.whole = Dimension(present.name, len(self.subject), self._labels())

    @property
    def absent(self) -> int:
        return self.whole.length - self.present.length

    def _labels(self) -> pd.Index | None:
        """The absent rows' are negative, so that no other frame's row numbers can pass for them."""
        old = self.present.labels
        if not len(self._absent[0]):
            return old
        old = pd.RangeIndex(self.present.length) if old is None else old
        if old.dtype.kind in "iu":
            old = old.astype(int)
            new = pd.Index(min(old.min(), 0) - 1 - np.arange(len(self._absent[0])))
        else:
            pairs = zip(self.subjects[self._absent[0]], self.visits[self._absent[1]], strict=True)
            new = pd.Index([f"{subject} at {visit}" for subject, visit in pairs])
        return old.to_flat_index().append(new).rename(old.name)

    def spread(self, given: Any, what: str, lacking: Any = None) -> np.ndarray:
        """A value for every row, from one for each patient, each visit or each row."""
        own = Labelled.of(given)
        length, labels = own.values.shape[:1], own.dimensions[0].labels if own.dimensions else None
        is_by_row = length in [(self.present.length,), (self.whole.length,)]
        if labels is not None and own.values.ndim == 1 and labels.is_unique:
            key = self._key_of(labels, is_by_row, what)
            if key == "subject":
                return by_subject(own, self.subjects, what, lacking)[self.subject]
            if key == "visit":
                visits = Dimension(labels.name, len(self.visits), self.visits)
                return own.along([visits], what)[self.visit]
            if key:
                return own.along([Dimension(None, len(labels), self._pairs()[key])], what)
        if not own.dimensions and length == (len(self.subjects),) and not is_by_row:
            if (np.diff(pd.unique(self.subject)) < 0).any():
                raise DataError(
                    f"{what} has a value for each patient, whose order is in doubt. Give a Series "
                    "whose index is the subjects."
                )
            return own.values[self.subject]
        array = own.along([self.whole if length == (self.whole.length,) else self.present], what)
        if not (self.absent and is_by_row):
            return array
        if len(array) == self.present.length:
            return self._of_patients(array, what)
        if labels is None or not labels.isin(self.whole.labels).all():
            self._check_order(array, what)
        return array

    def _of_patients(self, array: np.ndarray, what: str) -> np.ndarray:
        """Only those who stayed have a row for a late visit, and a dropout's value may differ."""
        found = array[np.unique(self.subject, return_index=True)[1][self.subject]]
        if not pd.Series(found[: len(array)].ravel()).equals(pd.Series(array.ravel())):
            raise DataError(
                f"{what} varies within a patient, and has no values for the {self.absent} absent "
                "rows. Compute it from the IncompleteModel's `frame`, which has them."
            )
        return found

    def _check_order(self, array: np.ndarray, what: str) -> None:
        """Without labels, the rows are in our order only if the present ones tell the rest."""
        for column in map(pd.Series, array.reshape(len(array), -1).T):
            told = self._filled(column[: self.present.length])
            is_close = told is not None and column.dtype.kind == "f" and np.allclose(told, column)
            if not (is_close or (told is not None and told.tolist() == column.tolist())):
                raise DataError(
                    f"{what} has a value for each row, absent or not, and their order is in doubt. "
                    "Give a Series with the index of the IncompleteModel's `frame`, or of subject "
                    "and visit. A product with a prior has no index: build the model on all rows."
                )

    def _key_of(self, labels: pd.Index, is_by_row: bool, what: str) -> str | None:
        """What the labels of a Series are, if not rows: by their name, or else by their values."""
        is_named = labels.name is not None
        has_subjects = labels.isin(self.subjects).all()
        if is_named and labels.name in (self.visits.name, "visit"):
            return "visit"
        is_subjects_name = is_named and labels.name in (self.subjects.name, "subject")
        if is_subjects_name and (has_subjects or self.subjects.isin(labels).all()):
            return "subject"
        keys = {"visit": self.visits} | self._pairs()
        found = [key for key, own in keys.items() if {*labels} == {*own}]
        is_a_few = bool(found) and len(labels) < len(self.subjects)  # as visits 1 to 4 are ids too
        found += ["subject"] * bool(has_subjects and not is_by_row and not is_a_few)
        if len(found) > 1:
            raise DataError(
                f"{what} could be by {' or by '.join(found)}, since they have the same labels. "
                "Compute it from the IncompleteModel's `frame`."
            )
        return found[0] if found else None

    def _pairs(self) -> dict[str, pd.Index]:
        """Each row's two labels, in either order."""
        both = [self.subjects[self.subject], self.visits[self.visit]]
        orders = {"subject and visit": both, "visit and subject": both[::-1]}
        return {key: pd.MultiIndex.from_arrays(x).to_flat_index() for key, x in orders.items()}

    def extended(self, array: np.ndarray, what: str) -> np.ndarray:
        """An array whose first axis is the present rows, with its values in the absent ones too."""
        found = []
        for column in array.reshape(len(array), -1).T:
            if (own := self._filled(pd.Series(column))) is None:
                raise _untold(what)
            found.append(own.to_numpy(array.dtype))
        return np.stack(found, axis=1).reshape(-1, *array.shape[1:])

    def whole_frame(
        self, frame: pd.DataFrame, needed: Collection[Any] = (), outcomes: Collection[Any] = ()
    ) -> pd.DataFrame:
        """A frame of the present rows with the absent ones too, blank where nothing tells them."""
        columns = {}
        for name, column in frame.items():
            own = None if name in outcomes else self._filled(column, name in needed)
            if own is None and name in needed:
                raise _untold(repr(name))
            if own is None:
                own = column.reset_index(drop=True).reindex(range(self.whole.length))
            columns[name] = own.reset_index(drop=True)
        found = pd.DataFrame(columns)
        return found if self.whole.labels is None else found.set_axis(self.whole.labels)

    def _filled(self, column: pd.Series, is_thorough: bool = True) -> pd.Series | None:
        """A column in all the rows, if it is the patient's, the visit's, or made of such."""
        column, present = column.reset_index(drop=True), self.present.length
        codes, labels = pd.factorize(column, use_na_sentinel=False)
        for groups in (self.subject, self.visit):
            first = np.unique(groups[:present], return_index=True)[1]
            if not self.absent or (codes == codes[first[groups[:present]]]).all():
                return column.take(np.append(np.arange(present), first[groups[present:]]))
        if not is_thorough or column.isna().any():
            return None
        is_real = column.dtype.kind in "iuf"
        values = column.to_numpy(float) if is_real else codes * 1.0
        new = self._by_regression(values, _features([column]))
        if new is None:
            new = self._by_regression(values, _features([column, *self._known]))
        if new is None:
            return None
        # Rounding must not make a new level of a value that the column has.
        levels = np.unique(values)
        nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, new)]
        is_old = abs(new - nearest) <= SINGLE_ROUNDING * np.ptp(levels)
        if column.dtype.kind == "f":
            return pd.Series(np.append(values, np.where(is_old, nearest, new)), dtype=column.dtype)
        whole = np.append(values, new.round()).astype(int)
        if not np.allclose(new, new.round()) or not (is_real or is_old.all()):
            return None
        return pd.Series(whole if is_real else labels.take(whole), dtype=column.dtype)

    def _by_regression(self, values: np.ndarray, features: np.ndarray) -> np.ndarray | None:
        """The absent values, if at each visit all are exactly linear in a patient's first row."""
        (subjects, visits), found = self._absent, np.empty(len(self._absent[0]))
        firsts = (self._row >= 0).argmax(axis=1)[subjects]
        for first, visit in np.unique([firsts, visits], axis=1).T:
            own = (firsts == first) & (visits == visit)
            donors = self._row[(self._row[:, [first, visit]] >= 0).all(axis=1)]
            if len(donors) < policy.SPARE_DONORS:
                return None
            x, y = features[donors[:, first]], values[donors[:, visit]]
            new, inverse = features[self._row[subjects[own], first]], np.linalg.pinv(x, 1e-9)
            is_exact = np.allclose(x @ (inverse @ y), y, 0, SINGLE_ROUNDING * np.ptp(values))
            is_told = np.allclose(new @ (inverse @ x), new, 0, SINGLE_ROUNDING)
            if not (is_exact and is_told) or len(x) - np.trace(inverse @ x) < policy.SPARE_DONORS:
                return None
            found[own] = new @ (inverse @ y)
        return found


def _untold(what: str) -> DataError:
    return DataError(
        f"{what} follows neither the patient nor the visit, so the absent rows have no value of "
        f"it. {ADD_ROWS}"
    )


def _check_planned(subject: np.ndarray, visit: np.ndarray, visits: pd.Index) -> None:
    """Every visit that a patient lacks becomes a blank, so each must be one that all were due."""
    due, counts = (pd.Series(visit).groupby(subject).max() + 1).sum(), np.bincount(visit)
    if len(visit) < (1 - policy.MOST_GAPS) * due:
        raise DataError(
            f"visit= has {len(visits)} values, most of which a patient skips. Give the planned "
            f"visit, and not the time at which it took place. If they are planned: {ADD_ROWS}"
        )
    if counts.min() < policy.RARE_VISIT * (patients := subject.max() + 1):
        raise DataError(
            f"Visit {visits[counts.argmin()]} has a row for {counts.min()} of {patients} patients. "
            f"Drop it if it was unscheduled. If it was planned: {ADD_ROWS}"
        )


def _features(columns: Iterable[Any]) -> np.ndarray:
    """A constant, standardised numbers, and indicators of labels. A rare value explains nothing."""
    found = []
    for column in (pd.Series(one) for one in columns):
        if (
            column.dtype.kind in "iuf"
            and np.isfinite(column.to_numpy(float, na_value=np.nan)).all()
        ):
            found.append(column.to_numpy(float))
        elif column.dtype.kind not in "iuf" and column.nunique() <= policy.MOST_GROUPS:
            found += list(pd.get_dummies(column).to_numpy(float).T)
    kept = [x for x in found if np.mean(x != np.median(x)) > policy.RARE_FEATURE]
    return np.column_stack([np.ones(len(column)), *((x - x.mean()) / x.std() for x in kept)])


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


def _in_time(visits: pd.Series) -> pd.Index:
    """The distinct visits, earliest first. Text must differ only in a number, as "week 2" does."""
    found = pd.Index(visits.drop_duplicates().sort_values(), name=visits.name)
    is_ordered = getattr(visits.dtype, "ordered", False)
    if is_ordered or len(found) < 2 or pd.Index(found.tolist()).dtype.kind in "iufmMb":
        return found
    parts = [_NUMBERED.fullmatch(str(label)) for label in found]
    if not all(parts) or len({part.group(1, 3) for part in parts if part}) > 1:
        raise DataError(
            f"The visits {found[:4].tolist()} do not show their order in time. Give numbers, or "
            "an ordered Categorical."
        )
    return found[np.argsort([float(part[2]) for part in parts if part])]
