"""How far from MAR the odds of not answering must be to change a conclusion."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ..core.display import Report, Reported
from ..core.saving import SaveableRecord
from .data.cases import Cases
from .policy import TIE_TOLERANCE
from .quantities import Quantity
from .sensitivity import DepartureGrid, GridEstimatorFactory, probability_above

# Log odds that are tried outwards from MAR: close together where they are plausible, and wide
# enough to fill a cell that holds only a tiny prior.
_STEPS = (0.0, 0.4, 0.8, 1.3, 2.0, 3.0, 4.5, 7.0, 12.0, 25.0, 69.0)


@dataclass(frozen=True, repr=False)
class TippingPoint(Reported, SaveableRecord):
    """The result of ``tipping_point``.

    Attributes
    ----------
    odds : float or None
        The odds nearest to MAR's 1 at which the conclusion flips; None if it never does.
    conclusion, varied : str
        The statement that is tested, and the odds that were varied.
    holds_under_mar : bool
    estimate : float
        The quantity under MAR.
    bounds : tuple of float
        Its bounds.
    decided_by_bounds : bool
        Whether the threshold lies outside them, so that no missing answers could carry the
        estimate across it.
    notes : tuple of str
        The prior and the survey design behind the estimates.
    """

    odds: float | None
    conclusion: str
    varied: str
    holds_under_mar: bool
    estimate: float
    bounds: tuple[float, float]
    decided_by_bounds: bool
    prob: float | None
    notes: tuple[str, ...] = ()

    _saved_kind = "tipping_point"

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, Any]) -> Self:
        return cls(**{**header, **{name: tuple(header[name]) for name in ("bounds", "notes")}})

    def _report(self) -> Report:
        if self.odds is not None:
            side = "above" if self.odds > 1 else "below"
            change = "fails" if self.holds_under_mar else "holds"
            title = f"Tipping point: {self.odds:.4g}"
            verdict = (
                f"It {change} once the {self.varied} going unanswered are {side} {self.odds:.4g}."
            )
        elif self.decided_by_bounds and self.prob is None:
            title = "Tipping point: never, within the bounds"
            verdict = "No values of the missing answers would change that."
        else:
            title = "Tipping point: never, by these odds"
            verdict = f"No {self.varied} going unanswered would change that; other departures may."
        under_mar = (
            f"Under MAR it is {str(self.holds_under_mar).lower()} that {self.conclusion}: "
            f"the estimate is {self.estimate:.4g}, with bounds {self.bounds[0]:.4g} and "
            f"{self.bounds[1]:.4g}."
        )
        return Report(title, notes=[under_mar, verdict, *self.notes])


def odds_axis(
    cases: Cases,
    estimator: GridEstimatorFactory,
    vary: Mapping[str, Any] | None,
    group: Mapping[str, Any] | None,
) -> DepartureGrid:
    """A grid whose one axis is the odds of some levels, in one group or in all."""
    variable, levels = _only_item("vary", vary, "{'vote': 'N'}")
    key = tuple(levels) if isinstance(levels, list) else levels
    if group is None:
        return DepartureGrid(cases, estimator, {"odds": {variable: {key: [1.0]}}}, None)
    by, label = _only_item("group", group, "{'arm': 'drug'}")
    return DepartureGrid(cases, estimator, {"odds": {variable: {key: {label: [1.0]}}}}, by)


def tipping_point(
    grid: DepartureGrid,
    quantity: Quantity,
    bounds: tuple[float, float],
    threshold: float,
    prob: float | None,
    below: bool,
    notes: tuple[str, ...],
) -> TippingPoint:
    from scipy.optimize import brentq

    if prob is not None and not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.975; got {prob!r}.")

    @cache
    def margin(log_odds: float) -> float:
        """By how much the conclusion holds."""
        points = np.exp([[log_odds]])
        if prob is None:
            gap = grid.means(quantity, points)[0, 0] - threshold
            return (-gap if below else gap) - TIE_TOLERANCE
        above = probability_above(quantity, *grid.moments(quantity, points), threshold)[0, 0]
        return (1 - above if below else above) - prob - TIE_TOLERANCE

    holds, roots = margin(0.0) > 0, []
    for near, far in pairwise(_STEPS):
        flips = [side for side in (1, -1) if (margin(side * far) > 0) != holds]
        if roots := [brentq(margin, side * near, side * far, xtol=1e-9) for side in flips]:
            break
    conclusion = f"the {quantity.label} is {'below' if below else 'above'} {threshold:g}"
    if prob is not None:
        conclusion += f" with probability {prob:g}"
    return TippingPoint(
        odds=float(np.exp(min(roots, key=abs))) if roots else None,
        conclusion=conclusion,
        varied=grid.axes[0].name,
        holds_under_mar=bool(holds),
        estimate=float(grid.means(quantity, np.ones((1, 1)))[0, 0]),
        bounds=bounds,
        decided_by_bounds=not bounds[0] <= threshold <= bounds[1],
        prob=prob,
        notes=notes,
    )


def _only_item(name: str, mapping: Any, example: str) -> tuple[str, Any]:
    if not isinstance(mapping, Mapping) or len(mapping) != 1:
        raise ValueError(f"{name}= takes one variable and a level, as in {example}.")
    ((variable, level),) = mapping.items()
    return str(variable), level
