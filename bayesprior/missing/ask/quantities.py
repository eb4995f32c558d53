"""What analysts report: shares, one level's lead over another, and contrasts between groups."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.dirichlet import TINY, matched_beta
from ...core.errors import DataError, unknown_choice
from ..data.labels import Label
from .bounds import Interval, Tally
from .query import Names, Query, as_names, labelled_index

# Each measure is a difference on a scale, which is a function of the mass for and against a level.
_SCALES = {
    "difference": lambda yes, no: yes / (yes + no),
    "ratio": lambda yes, no: np.log(yes) - np.log(yes + no),
    "odds_ratio": lambda yes, no: np.log(yes) - np.log(no),
}


@dataclass(frozen=True)
class Quantity(ABC):
    """A function of a query's shares (..., group, outcome) to entries (..., entry)."""

    query: Query

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    @abstractmethod
    def coords(self) -> dict[str, tuple[Label, ...]]:
        """The labels whose combinations are the entries; empty for a single number."""

    @property
    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def neutral(self) -> float:
        """The value at which the usual conclusion changes."""
        return 0.0

    @property
    def is_ratio(self) -> bool:
        return self.support[1] == np.inf

    @property
    def index(self) -> pd.Index:
        return labelled_index(self.coords) if self.coords else pd.Index([self.label])

    @abstractmethod
    def of(self, shares: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def gradient(self, shares: np.ndarray, entry: int) -> np.ndarray:
        """The derivative of one entry with respect to the shares."""

    @abstractmethod
    def sharp_bounds(self, tally: Tally) -> Interval: ...

    @abstractmethod
    def outer_bounds(self, lower: np.ndarray, upper: np.ndarray) -> Interval:
        """Bounds that follow from bounds on the shares alone."""


@dataclass(frozen=True)
class Shares(Quantity):
    """Every outcome's share in each group, or only that of ``outcome``."""

    outcome: int | None = None

    @property
    def label(self) -> str:
        if self.outcome is None:
            return f"share of {', '.join(self.query.target)}{_conditions(self.query)}"
        return f"share of {_outcome_label(self.query, self.outcome)}{_conditions(self.query)}"

    @property
    def coords(self) -> dict[str, tuple[Label, ...]]:
        return self.query.coords if self.outcome is None else _coords(self.query, self.query.by)

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def neutral(self) -> float:
        return 0.5

    def of(self, shares: np.ndarray) -> np.ndarray:
        if self.outcome is None:
            return shares.reshape(*shares.shape[:-2], -1)
        return shares[..., self.outcome]

    def gradient(self, shares: np.ndarray, entry: int) -> np.ndarray:
        place = divmod(entry, shares.shape[-1]) if self.outcome is None else (entry, self.outcome)
        gradient = np.zeros_like(shares)
        gradient[..., *place] = 1
        return gradient

    def sharp_bounds(self, tally: Tally) -> Interval:
        return self.outer_bounds(*tally.share_bounds())

    def outer_bounds(self, lower: np.ndarray, upper: np.ndarray) -> Interval:
        return self.of(lower), self.of(upper)


@dataclass(frozen=True)
class Lead(Quantity):
    """In each group, one level's share minus another's."""

    ahead: int
    behind: int

    @classmethod
    def parse(cls, query: Query, level: Any, over: Any) -> Self:
        _require_one_target(query, "A lead")
        query, outcomes = query.picking_outcomes([level, over])
        lead = cls(query, *outcomes)
        if lead.ahead == lead.behind:
            raise DataError(f"A lead needs two different levels; got {level!r} and {over!r}.")
        return lead

    @property
    def label(self) -> str:
        ahead, behind = (_outcome_label(self.query, k) for k in (self.ahead, self.behind))
        return f"lead of {ahead} over {behind}{_conditions(self.query)}"

    @property
    def coords(self) -> dict[str, tuple[Label, ...]]:
        return _coords(self.query, self.query.by)

    def of(self, shares: np.ndarray) -> np.ndarray:
        return shares[..., self.ahead] - shares[..., self.behind]

    def gradient(self, shares: np.ndarray, entry: int) -> np.ndarray:
        gradient = np.zeros_like(shares)
        gradient[..., entry, [self.ahead, self.behind]] = 1, -1
        return gradient

    def sharp_bounds(self, tally: Tally) -> Interval:
        ahead, behind = self.ahead, self.behind
        return 0 - tally.largest_lead(behind, ahead), tally.largest_lead(ahead, behind)

    def outer_bounds(self, lower: np.ndarray, upper: np.ndarray) -> Interval:
        ahead, behind = self.ahead, self.behind
        return lower[:, ahead] - upper[:, behind], upper[:, ahead] - lower[:, behind]


@dataclass(frozen=True)
class Contrast(Quantity):
    """One level's share compared between two levels of the query's last ``by`` variable."""

    outcome: int
    first: int
    second: int
    measure: str

    @classmethod
    def parse(
        cls,
        query: Query,
        level: Any,
        between: Mapping[str, Sequence[Any]],
        measure: str,
        adjust: Names | None = None,
    ) -> Self:
        _require_one_target(query, "A contrast")
        if measure not in _SCALES:
            raise ValueError(unknown_choice("measure", measure, _SCALES))
        stated = between if isinstance(between, Mapping) else {}
        items = [(str(name), pair) for name, pair in stated.items()]
        # A set has no order, and the order gives the contrast its sign.
        pairs = [list(pair) for _, pair in items if pd.api.types.is_list_like(pair, False)]
        if len(items) != 1 or list(map(len, pairs)) != [2]:
            raise DataError(
                "between= takes one variable and two of its levels, as in "
                f"{{'arm': ('drug', 'placebo')}}; got {between!r}."
            )
        name, pair = items[0][0], pairs[0]
        if name in query.by and name in query.intervened:  # do= named it, and it goes last
            query = replace(query, by=tuple(one for one in query.by if one != name))
        query, (first, second) = query.with_given(name).picking(name, pair)
        if first == second:
            raise DataError(f"between= needs two different levels of {name!r}; got {pair!r}.")
        query, (outcome,) = query.with_adjust(adjust).picking_outcomes([level])
        return cls(query, outcome, first, second, measure)

    @property
    def label(self) -> str:
        query, name = self.query, self.query.by[-1]
        first, second = (_setting(query, name, at) for at in (self.first, self.second))
        adjusted = f", adjusted for {', '.join(query.adjust)}" if query.adjust else ""
        return (
            f"{self.measure.replace('_', ' ')} of {_outcome_label(query, self.outcome)}, "
            f"{first} against {second}{_conditions(query)}{adjusted}"
        )

    @property
    def coords(self) -> dict[str, tuple[Label, ...]]:
        return _coords(self.query, self.query.by[:-1])

    @property
    def support(self) -> tuple[float, float]:
        return (-1.0, 1.0) if self.measure == "difference" else (0.0, np.inf)

    @property
    def neutral(self) -> float:
        return 0.0 if self.measure == "difference" else 1.0

    @property
    def _groups(self) -> tuple[np.ndarray, np.ndarray]:
        starts = np.arange(0, self.query.shape[0], len(self.query.levels[self.query.by[-1]]))
        return starts + self.first, starts + self.second

    def _scaled(self, yes: np.ndarray, no: np.ndarray) -> np.ndarray:
        return _SCALES[self.measure](np.maximum(yes, TINY), np.maximum(no, TINY))

    def _unscaled(self, gap: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return gap if self.measure == "difference" else np.exp(gap)

    def _for_and_against(self, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return shares[..., self.outcome], np.delete(shares, self.outcome, axis=-1).sum(axis=-1)

    def of(self, shares: np.ndarray) -> np.ndarray:
        first, second = self._groups
        scaled = self._scaled(*self._for_and_against(shares))
        return self._unscaled(scaled[..., first] - scaled[..., second])

    def gradient(self, shares: np.ndarray, entry: int) -> np.ndarray:
        gradient = np.zeros_like(shares)
        for sign, groups in zip((1, -1), self._groups, strict=True):
            derivative = 1.0
            if self.measure != "difference":
                yes, no = self._for_and_against(shares[..., groups[entry], :])
                derivative = self.of(shares)[..., entry] / (
                    yes if self.measure == "ratio" else yes * no
                )
            gradient[..., groups[entry], self.outcome] = sign * derivative
        return gradient

    def finite_moments(self, draws: np.ndarray) -> np.ndarray:
        """The order up to which a ratio has them: the cases in the shares that it divides by."""
        (yes, no), (first, second) = self._for_and_against(draws), self._groups
        divisors = [yes[:, second], *[no[:, first]] * (self.measure == "odds_ratio")]
        return np.min([matched_beta(one.mean(axis=0), one.var(axis=0))[0] for one in divisors], 0)

    def sharp_bounds(self, tally: Tally) -> Interval:
        first, second = self._groups
        lower = 0 - tally.largest_contrast(second, first, self.outcome, self._scaled)  # never -0
        upper = tally.largest_contrast(first, second, self.outcome, self._scaled)
        return self._unscaled(lower), self._unscaled(upper)

    def outer_bounds(self, lower: np.ndarray, upper: np.ndarray) -> Interval:
        first, second = self._groups
        low, high = (self._scaled(p, 1 - p)[:, self.outcome] for p in (lower, upper))
        return self._unscaled(low[first] - high[second]), self._unscaled(high[first] - low[second])


def parse_quantity(
    query: Query,
    level: Any,
    over: Any,
    between: Mapping[str, Sequence[Any]] | None,
    measure: str,
    adjust: Names | None = None,
) -> Quantity:
    """Every share; that of ``level``; its lead ``over`` another; or its contrast ``between``."""
    if over is not None and between is not None:
        raise ValueError("Give over= for a lead or between= for a contrast, not both.")
    if between is not None:
        return Contrast.parse(query, level, between, measure, adjust)
    if measure != "difference" or as_names(adjust):
        raise ValueError("measure= and adjust= apply to a contrast; name its groups with between=.")
    if over is not None:
        return Lead.parse(query, level, over)
    if level is None:
        return Shares(query)
    query, (outcome,) = query.picking_outcomes([level])
    return Shares(query, outcome)


def _coords(query: Query, names: Sequence[str]) -> dict[str, tuple[Label, ...]]:
    return {name: query.levels[name] for name in names}


def _outcome_label(query: Query, outcome: int) -> str:
    axes = [query.coords[name] for name in query.target]
    positions = np.unravel_index(outcome, [len(axis) for axis in axes])
    named = zip(query.target, axes, positions, strict=True)
    return ", ".join(f"{name}={axis[at]}" for name, axis, at in named)


def _setting(query: Query, name: str, level: int) -> str:
    text = f"{name}={query.levels[name][level]}"
    return f"do({text})" if name in query.intervened else text


def _conditions(query: Query) -> str:
    settings = [_setting(query, name, level) for name, level in query.fixed.items()]
    return f" given {', '.join(settings)}" if settings else ""


def _require_one_target(query: Query, what: str) -> None:
    if len(query.target) > 1:
        raise DataError(f"{what} is about one target variable; got {list(query.target)}.")
