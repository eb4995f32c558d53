"""From the sampler's blanks, which go by pattern, back to the user's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...data.cases import MISSING, Cases, distinct_rows
from ...data.imputing import Completion


class RowFiller:
    """From the levels of the sampler's blanks to the user's rows, each of ``counts`` cases."""

    def __init__(self, cases: Cases, codes: np.ndarray, counts: np.ndarray) -> None:
        is_split = (codes == MISSING).any(axis=1) & (counts > 0)
        self._rows = np.arange(len(codes)).repeat(np.where(is_split, counts, 1))
        self._cases, self._codes = cases, codes[self._rows]
        self._counts = np.where(is_split, 1, counts)[self._rows]
        (split,) = is_split[self._rows].nonzero()
        split = split[np.argsort(distinct_rows(self._codes[split], cases.shape)[1], kind="stable")]
        order = np.array([*map(cases.axis, cases.blank_order)])
        axes, rows = np.nonzero(self._codes[split][:, order].T == MISSING)
        self._blanks = split[rows], order[axes]

    def __call__(self, levels: np.ndarray, departures: Sequence[Any]) -> Completion:
        # A row of count 0 stands for no case, so any levels will do.
        rows, codes, counts = self._rows, self._codes.clip(0), self._counts
        codes[self._blanks] = levels
        if rows[-1] < len(rows) - 1:  # a row's cases that were completed alike are joined again
            first, place = distinct_rows([rows, *codes.T], (len(rows), *self._cases.shape))
            rows, codes, counts = rows[first], codes[first], np.bincount(place, counts).astype(int)

        def column(name: str) -> np.ndarray:
            return codes[:, self._cases.axis(name)]

        shifts = {
            one.variable: (
                values[(*map(column, one.by), 0)],
                *self._cases.limits_of(one.variable, column),
            )
            for one, values in departures
            if one.kind == "shift"
        }
        return Completion(rows, codes, counts, shifts)
