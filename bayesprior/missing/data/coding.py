"""Between a model's codes and the user's own labels and scale.

A PyMC model holds the user's values as they are. Bambi numbers the levels of a response, or
transforms it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError, ModelError
from .labels import as_label, level_index
from .limits import SINGLE_ROUNDING

_LOG_RANGE, _BISECTIONS = 700.0, 64
"""The logs of nearly all floats, and the halvings that take that range to the last digit."""


@dataclass(frozen=True, eq=False)
class Coding:
    """The model holds the user's own values.

    Attributes
    ----------
    frame : DataFrame or None
        The user's, if the model has one.
    columns : tuple of str
        Those of the frame whose blanks are the variable's.
    """

    name: str
    frame: pd.DataFrame | None = None
    columns: tuple[str, ...] = ()

    def code(self, level: Any) -> float:
        """A level as the model has it, or NaN if it is not a number."""
        try:
            return float(level)
        except (TypeError, ValueError):
            return np.nan

    def label(self, code: float) -> str:
        return f"{code:g}"

    def codes_between(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return low.astype(float), high.astype(float)

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """What each code stands for, if the labels are other numbers."""
        return None

    def steps(self) -> dict[float, float]:
        """Each code's place on the scale of odds for each unit, if that is not the code itself."""
        return {}

    def check_shift(self) -> None:
        """Raise unless a shift has a meaning."""

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    def completed(self, copies: np.ndarray, blank: np.ndarray) -> list[dict[str, Any]]:
        """Completed arrays (copy, ...) as the user holds them, by name."""
        if self.frame is None:
            return [{self.name: copy} for copy in copies]
        if len(self.columns) > 1:
            raise self._cannot_impute(f"its blanks are those of {len(self.columns)} columns")
        column = self.frame[self.columns[0]]
        values = self._decoded(copies, blank)
        if values.dtype.kind == "f" and column.dtype.kind != "f" and (values % 1).any():
            column = column.astype(float)
        filled = [column.copy() for _ in copies]
        for copy, own in zip(filled, values, strict=True):
            copy.iloc[np.flatnonzero(blank)] = pd.array(own.tolist(), column.dtype)
        return [{self.columns[0]: copy} for copy in filled]

    def _decoded(self, copies: np.ndarray, blank: np.ndarray) -> np.ndarray:
        """The blanks (copy, blank) as values of the frame's column."""
        return copies[:, blank]

    def _cannot_impute(self, cause: str) -> ModelError:
        return ModelError(
            f"The blanks of the response {self.name!r} cannot be put back in the frame: {cause}. "
            "Make the response a column of the frame, and model that column."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class LevelCoding(Coding):
    """``codes`` has each level's code. Levels share one where a response is ``y[level]``."""

    codes: Mapping[Any, int]
    is_ordered: bool

    def code(self, level: Any) -> float:
        levels = list(map(as_label, self.codes))
        code = list(self.codes.values())[level_index(self.name, levels, level)]
        if len(self._levels_of(code)) > 1:
            raise DataError(
                f"The model does not tell {self.label(code)} apart, so none of them can be named "
                "alone. Name the level that it models."
            )
        return float(code)

    def label(self, code: float) -> str:
        return " or ".join(str(as_label(level)) for level in self._levels_of(code))

    def codes_between(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first, last = (np.vectorize(self.code, otypes=[float])(end) for end in (low, high))
        return np.minimum(first, last), np.maximum(first, last)

    @property
    def numbers(self) -> tuple[float, ...] | None:
        by_code = {code: level for level, code in self.codes.items()}
        is_numeric = all(isinstance(level, Real) for level in self.codes)
        if not is_numeric or sorted(self.codes.values()) != list(range(len(self.codes))):
            return None
        return tuple(float(by_code[code]) for code in range(len(by_code)))

    def steps(self) -> dict[float, float]:
        if self.numbers is None and not self.is_ordered and max(self.codes.values()) > 1:
            raise DataError(
                f"The levels of {self.name!r} have no order, and so no unit. State odds by level, "
                f"as in odds={{{self.name!r}: {{{as_label(next(iter(self.codes)))!r}: 2}}}}."
            )
        return dict(enumerate(self.numbers or ()))

    def check_shift(self) -> None:
        raise DataError(f"{self.name!r} is categorical, so it cannot be shifted. Use odds=.")

    @property
    def notes(self) -> tuple[str, ...]:
        if self.numbers is not None:
            return ()
        pairs = (f"{code} for {self.label(code)}" for code in sorted(set(self.codes.values())))
        return (f"As a number, in the draws and for odds, {self.name} is {', '.join(pairs)}.",)

    def _levels_of(self, code: float) -> list[Any]:
        return [level for level, own in self.codes.items() if own == code]

    def _decoded(self, copies: np.ndarray, blank: np.ndarray) -> np.ndarray:
        assert self.frame is not None
        levels = np.empty(copies.max() + 1, object)
        for code in np.unique(copies):
            if len(own := self._levels_of(code)) != 1:
                raise self._cannot_impute(f"the model has {len(own)} levels for its code {code}")
            levels[code] = own[0]
        if (
            levels[copies[0, ~blank]] != self.frame[self.columns[0]].to_numpy(object)[~blank]
        ).any():
            raise self._cannot_impute("its levels are not the column's")
        return levels[copies[:, blank]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ScaleCoding(Coding):
    """The model holds a function of the column, which ``transform`` applies to a frame."""

    transform: Callable[[pd.DataFrame], Any]

    def _decoded(self, copies: np.ndarray, blank: np.ndarray) -> np.ndarray:
        assert self.frame is not None
        [name], seen = self.columns, np.flatnonzero(~blank)
        recorded = self.frame[name].iloc[seen].to_numpy(float)
        # The recorded values go through too, to show that the function can be undone.
        rows = self.frame.iloc[[*seen, *np.tile(np.flatnonzero(blank), len(copies))]]

        def transformed(values: np.ndarray) -> np.ndarray:
            return np.asarray(self.transform(rows.assign(**{name: values})), float).ravel()

        targets = np.append(copies[0, seen], copies[:, blank]).astype(float)
        back, found = np.split(_inverse(transformed, targets, recorded), [len(seen)])
        if not np.allclose(back, recorded, SINGLE_ROUNDING, SINGLE_ROUNDING * np.ptp(recorded)):
            raise self._cannot_impute(f"it does not tell the value of {name!r}")
        if np.isnan(found).any():
            raise self._cannot_impute(f"the model predicts values that no {name!r} gives")
        if copies.dtype.kind != "f" and np.allclose(found, found.round()):
            found = found.round().astype(int)
        return found.reshape(len(copies), -1)


def _inverse(
    function: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """Solve each entry by bisection, or give NaN. ``known`` are values in the function's domain.

    Each sign is searched by itself, the commoner first, as 1 / y and y ** 2 turn at 0.
    """
    found, size = np.full(len(targets), np.nan), len(targets)
    signs: Sequence[int] = (1, -1) if np.median(known) >= 0 else (-1, 1)
    for sign in signs:
        if not np.isnan(found).any():
            break
        own = known[sign * known > 0]
        inside = np.log(
            np.median(np.abs(own)) if len(own) else np.ptp(known) * SINGLE_ROUNDING**0.5
        )
        with np.errstate(all="ignore"):
            here, below = (function(np.full(size, sign * np.exp(inside - x))) for x in (0, 1e-4))
            low, high = np.full(size, -_LOG_RANGE), np.full(size, _LOG_RANGE)
            for _ in range(_BISECTIONS):
                middle = (low + high) / 2
                values = function(sign * np.exp(middle))
                is_past = np.where(
                    np.isnan(values), middle > inside, (values > targets) == (here > below)
                )
                low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        is_root = np.isclose(values, targets, SINGLE_ROUNDING, SINGLE_ROUNDING * targets.std())
        found = np.where(np.isnan(found) & is_root, sign * np.exp(middle), found)
    return found
