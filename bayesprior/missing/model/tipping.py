"""The shift or odds nearest to MAR at which a model's conclusion flips."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.stats import norm

from ...core.display import Report, Reported
from ...core.errors import ConvergenceError
from ...core.saving import Saveable
from . import policy
from .candidate import OutsideSupportError
from .directions import Direction, checked_level
from .likelihood.joint import Joint
from .sensitivity import MIXTURE, chosen_entries, varied_title
from .surface import Posteriors


@dataclass(frozen=True, repr=False, eq=False)
class ModelTippingPoint(Reported, Saveable):
    """The result of ``IncompleteModel.tipping_point``. With candidates, it is their mixture's.

    Attributes
    ----------
    shift, odds : float or None
        Whichever was varied holds the value at which the conclusion flips, if one was found.
    mcse : float
        Its Monte Carlo standard error.
    conclusion, varied : str
    holds_under_mar : bool
    estimate : float
        The posterior mean with no shift, or at odds of 1.
    searched : tuple of float
        The range that was searched.
    by_prior : DataFrame or None
        The same for each candidate and the mixture, with their weights.
    """

    shift: float | None
    odds: float | None
    mcse: float
    conclusion: str
    varied: str
    holds_under_mar: bool
    estimate: float
    searched: tuple[float, float]
    by_prior: pd.DataFrame | None
    baseline: str
    notes: tuple[str, ...]

    _saved_kind = "model_tipping_point"

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        table = None if self.by_prior is None else self.by_prior.to_dict("tight")
        return vars(self) | {"by_prior": table}, {}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, Any]) -> Self:
        table = header["by_prior"] and pd.DataFrame.from_dict(header["by_prior"], "tight")
        tuples = {name: tuple(header[name]) for name in ("searched", "notes")}
        return cls(**{**header, **tuples, "by_prior": table})

    def _report(self) -> Report:
        value, neutral = (self.odds, 1) if self.shift is None else (self.shift, 0)
        if value is None:
            title = "Tipping point: none found"
            low, high = self.searched
            verdict = f"That holds with the {self.varied} anywhere from {low:.3g} to {high:.3g}."
        else:
            title = f"Tipping point: {value:.3g} (Monte Carlo error {self.mcse:.2g})"
            change = "fails" if self.holds_under_mar else "holds"
            side = "above" if value > neutral else "below"
            verdict = f"It {change} with the {self.varied} {side} {value:.3g}."
        start = (
            f"Under {self.baseline} it is {str(self.holds_under_mar).lower()} that "
            f"{self.conclusion}: the estimate is {self.estimate:.4g}."
        )
        return Report(title, self.by_prior, [start, verdict, *self.notes])


class Margins(NamedTuple):
    """For each curve: by how much the conclusion holds, the error of that, and the mean."""

    margin: np.ndarray
    error: np.ndarray
    mean: np.ndarray


class RootSearch:
    """Steps outwards from 0 on both sides until every curve has changed sign.

    A side ends early where the model rules the departure out, or the fit fails; ``stops`` says why.
    """

    def __init__(self, margins_at: Callable[[float], Margins], radii: Sequence[float]) -> None:
        self._margins_at = margins_at
        self.known = {0.0: margins_at(0.0)}
        self.stops: dict[int, Exception] = {}
        curves = range(len(self.known[0.0].margin))
        for radius in radii:
            for side in (side for side in (1, -1) if side not in self.stops):
                try:
                    self.known[side * radius] = margins_at(side * radius)
                except (OutsideSupportError, ConvergenceError) as error:
                    self.stops[side] = error
            if all(map(self._nearest, curves)):
                break
        if len(self.known) == 1:
            raise self.stops[1]

    def root(self, curve: int) -> tuple[float, float, float] | None:
        """The nearest root by false position, the slope there, and the root's error."""
        if (found := self._nearest(curve)) is None:
            return None
        for attempt in range(policy.REFINEMENTS):
            root, low, high = found
            if (
                min(
                    abs(self.known[x].margin[curve]) / self.known[x].error[curve]
                    for x in (low, high)
                )
                < 1
            ):
                break
            inside = 0.2 * (high - low) * (attempt % 2)  # or one end would never move
            x = float(np.clip(root, low + inside, high - inside))
            self.known[x] = self._margins_at(x)
            found = self._nearest(curve) or found
        root, low, high = found
        error = self.known[low].error[curve]
        # A slope between close neighbours would be mostly noise.
        points = sorted(self.known, key=lambda x: abs(x - root))
        near = self.known[points[0]].margin[curve]
        far = next(
            (x for x in points if abs(self.known[x].margin[curve] - near) > 5 * error), points[-1]
        )
        slope = (self.known[far].margin[curve] - near) / (far - points[0])
        return root, slope, error / abs(slope)

    def _nearest(self, curve: int) -> tuple[float, float, float] | None:
        """A root by linear interpolation, and the points on either side of it."""
        x = np.array(sorted(self.known))
        y = np.array([self.known[point].margin[curve] for point in x])
        roots = [
            (x[at] + (x[at + 1] - x[at]) * y[at] / (y[at] - y[at + 1]), x[at], x[at + 1])
            for at in np.flatnonzero(np.diff(y > 0))
        ]
        return min(roots, key=lambda root: abs(root[0]), default=None)


def tipping_direction(
    joint: Joint, shift: Any, odds: Any, where: Any
) -> tuple[Direction, str, np.ndarray]:
    """What is to vary, its name in a sentence, and the distances at which to try it."""
    name, level = odds if shift is None else shift, None
    if isinstance(odds, Mapping) and len(odds) == 1:
        [(name, level)] = odds.items()
    if (shift is None) == (odds is None) or not isinstance(name, str):
        raise ValueError("Name the one variable that departs, as in shift='y' or odds='y'.")
    kind: Literal["odds", "shift"] = "odds" if shift is None else "shift"
    variable = joint.variable(name)
    values = variable.answers
    if level is not None:
        values = values == (level := checked_level(variable, level))
    elif steps := variable.coding.steps():
        values = np.array([steps[code] for code in values])
    spread = values.std() or 1.0
    radii = (
        np.multiply(policy.SHIFT_RADII, spread) if shift else np.divide(policy.ODDS_RADII, spread)
    )
    direction = Direction(kind, name, chosen_entries(variable, where), level)
    return direction, varied_title(kind, variable, level), radii


def model_tipping_point(
    fit_at: Callable[..., np.ndarray],
    direction: Direction,
    varied: str,
    radii: Sequence[float] | np.ndarray,
    claim: tuple[str, float, bool, float | None],
    weights: Mapping[Any, float],
    draws: int,
    baseline: str,
    notes: Sequence[str],
) -> ModelTippingPoint:
    """``claim`` is the target's label, the threshold, whether it is to be below, and how surely."""
    label, threshold, below, prob = claim
    shares = np.array(list(weights.values()) or [1.0])

    def margins_at(x: float, precise: bool = False) -> Margins:
        found = Posteriors(fit_at(np.array([x]), precise), shares)
        value, error = found.mean[:, 0], found.sd[:, 0] / np.sqrt(draws * (1 if precise else 0.4))
        if prob is not None:
            value = found.quantiles([prob if below else 1 - prob])[0, :, 0]
            error = error * np.sqrt(prob * (1 - prob)) / norm.pdf(norm.ppf(prob))
        margin = threshold - value if below else value - threshold
        return Margins(margin, error + np.finfo(float).tiny, found.mean[:, 0])

    search = RootSearch(margins_at, list(radii))
    start = search.known[0.0]
    found = [search.root(curve) or (np.nan,) * 3 for curve in range(len(start.margin))]
    roots, slopes, errors = np.array(found).T
    if np.isfinite(roots[-1]):  # one Newton step, from a larger run
        better = margins_at(roots[-1], precise=True)
        corrected = roots[-1] - better.margin[-1] / slopes[-1]
        if corrected * roots[-1] > 0:  # a conclusion on the edge under MAR keeps its side
            roots[-1], errors[-1] = corrected, better.error[-1] / abs(slopes[-1])
    searched = np.array([min(search.known), max(search.known)])
    if direction.kind == "odds":
        roots, errors, searched = np.exp(roots), np.exp(roots) * errors, np.exp(searched)

    columns = {"weight": [*weights.values(), 1.0], "estimate": start.mean}
    columns |= {"holds_under_mar": start.margin > 0, direction.kind: roots, "mcse": errors}
    index = pd.Index([*weights, MIXTURE], name="prior", tupleize_cols=False)
    value = float(roots[-1]) if np.isfinite(roots[-1]) else None
    conclusion = f"{label} is {'below' if below else 'above'} {threshold:g}"
    stops = [
        f"The search went no further {'up' if side > 0 else 'down'}. {error}"
        for side, error in search.stops.items()
    ]
    return ModelTippingPoint(
        shift=value if direction.kind == "shift" else None,
        odds=value if direction.kind == "odds" else None,
        mcse=float(errors[-1]),
        conclusion=conclusion + ("" if prob is None else f" with probability {prob:g}"),
        varied=varied + ("" if direction.pattern.all() else ", in the chosen rows,"),
        holds_under_mar=bool(start.margin[-1] > 0),
        estimate=float(start.mean[-1]),
        searched=(float(searched[0]), float(searched[1])),
        by_prior=pd.DataFrame(columns, index) if weights else None,
        baseline=baseline,
        notes=(*stops, *notes),
    )
