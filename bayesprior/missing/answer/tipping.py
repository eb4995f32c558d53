"""The departure nearest to MAR at which a conclusion flips."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.display import Report, Reported
from ...core.errors import ConvergenceError, ModelError
from ...core.saving import Saveable
from ..data.limits import ROUNDING
from .profile import DepartureProfile, Posteriors


class OutsideSupportError(ModelError):
    """A departure takes some blank to a value that the model rules out."""


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TippingPoint(Reported, Saveable):
    """The result of ``tipping_point``. With candidates, it is their mixture's.

    Attributes
    ----------
    odds, shift : float or None
        Whichever was varied holds the value nearest to MAR at which the conclusion flips, if it
        ever does.
    mcse : float
        Its Monte Carlo standard error, which is 0 where nothing is sampled.
    conclusion, varied : str
        The statement that is tested, and what was varied.
    holds_under_mar : bool
    estimate : float
        The posterior mean with no shift, or at odds of 1.
    bounds : tuple of float
        Its bounds. A model's are NaN unless ``within`` was given.
    decided_by_bounds : bool
        Whether the threshold lies outside them, so that no missing answers could carry the
        estimate across it.
    searched : tuple of float
        The range that was searched.
    by_prior : DataFrame or None
        The same for each candidate and the mixture, with their weights.
    notes : tuple of str
        The prior and the survey design behind the estimates.
    """

    odds: float | None
    shift: float | None = None
    mcse: float = 0.0
    conclusion: str
    varied: str
    holds_under_mar: bool
    estimate: float
    bounds: tuple[float, ...] = (np.nan, np.nan)
    decided_by_bounds: bool = False
    prob: float | None = None
    searched: tuple[float, ...] = (0.0, np.inf)
    by_prior: pd.DataFrame | None = None
    baseline: str = "MAR"
    notes: tuple[str, ...] = ()

    _saved_kind = "tipping_point"

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        table = None if self.by_prior is None else self.by_prior.to_dict("tight")
        return vars(self) | {"by_prior": table}, {}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, Any]) -> Self:
        own: Any = {name: tuple(x) if isinstance(x, list) else x for name, x in header.items()}
        if own.get("by_prior"):
            own["by_prior"] = pd.DataFrame.from_dict(own["by_prior"], "tight")
        return cls(**own)

    def _report(self) -> Report:
        value, neutral = (self.odds, 1) if self.shift is None else (self.shift, 0)
        if value is not None:
            rough = f"{value:.3g} (Monte Carlo error {self.mcse:.2g})"
            title = rough if self.mcse else f"{value:.4g}"
            change = "fails" if self.holds_under_mar else "holds"
            side = "above" if value > neutral else "below"
            verdict = f"It {change} with the {self.varied} {side} {value:.4g}."
        elif self.mcse:  # which is NaN: a model or a shift is searched only so far
            title, (low, high) = "none found", self.searched
            verdict = f"That holds with the {self.varied} anywhere from {low:.3g} to {high:.3g}."
        elif self.decided_by_bounds and self.prob is None:
            title = "never, within the bounds"
            verdict = "No values of the missing answers would change that."
        else:
            title = "never, by these odds"
            verdict = f"No {self.varied} would change that; other departures may."
        low, high = self.bounds
        bounds = "" if np.isnan(low) else f", with bounds {low:.4g} and {high:.4g}"
        start = (
            f"Under {self.baseline} it is {str(self.holds_under_mar).lower()} that "
            f"{self.conclusion}: the estimate is {self.estimate:.4g}{bounds}."
        )
        return Report(f"Tipping point: {title}", self.by_prior, [start, verdict, *self.notes])


class Margins(NamedTuple):
    """For each entry: by how much the conclusion holds, the error of that, and the mean."""

    margin: np.ndarray
    error: np.ndarray
    mean: np.ndarray


class RootSearch:
    """Steps outwards from 0 on both sides until every entry's margin has changed sign.

    A side ends early where the model rules the departure out, or the fit fails; ``stops`` says why.
    """

    def __init__(self, margins_at: Callable[[float], Margins], radii: Sequence[float]) -> None:
        self._margins_at, self.known = margins_at, {0.0: margins_at(0.0)}
        self.stops: dict[int, Exception] = {}
        for radius in radii:
            for side in (side for side in (1, -1) if side not in self.stops):
                try:
                    self._at(side * radius)
                except (OutsideSupportError, ConvergenceError) as error:
                    self.stops[side] = error
            if all(map(self._brackets, range(len(self.known[0.0].margin)))):
                break
        if len(self.known) == 1:
            raise self.stops[1]

    def _at(self, distance: float) -> Margins:
        if distance not in self.known:
            self.known[distance] = self._margins_at(distance)
        return self.known[distance]

    def _brackets(self, entry: int) -> list[np.ndarray]:
        """On each side of 0, the nearest neighbours between which the margin changes sign."""
        x = np.array(sorted(self.known))
        changes = np.flatnonzero(np.diff([self.known[at].margin[entry] > 0 for at in x]))
        nearest = *changes[x[changes] < 0][-1:], *changes[x[changes] >= 0][:1]
        return [x[at : at + 2] for at in nearest]

    def root(self, entry: int) -> tuple[float, float, float]:
        """The nearest root, the slope there, and the margin's error; NaN if there is none."""
        from scipy.optimize import brentq

        def margin(distance: float) -> float:
            """Brent's method stops at 0, and so within the Monte Carlo error."""
            value, error, _ = (array[entry] for array in self._at(distance))
            return value * (abs(value) > error)

        for ends in self._brackets(entry):
            brentq(margin, *ends, xtol=1e-9)
        roots = []
        for ends in self._brackets(entry):
            low, high = (self.known[x].margin[entry] for x in ends)
            roots.append(ends[0] + (ends[1] - ends[0]) * low / (low - high))
        if not roots:
            return np.nan, np.nan, np.nan
        # A slope between close neighbours would be mostly noise.
        root = min(roots, key=abs)
        points = sorted(self.known, key=lambda x: abs(x - root))
        near, error, _ = (array[entry] for array in self.known[points[0]])
        rises = {x: self.known[x].margin[entry] - near for x in points}
        far = next((x for x in points if abs(rises[x]) > 5 * error), points[-1])
        return root, rises[far] / (far - points[0]), error


def tipping_point(
    profile: DepartureProfile, threshold: float, below: bool, prob: float | None
) -> TippingPoint:
    """With candidates, the entries are theirs and then their mixture's."""
    (axis,), normal = profile.axes, NormalDist()
    value_at: Any = np.exp if axis.kind == "odds" else np.asarray

    def margins(found: Posteriors, draws: float) -> Margins:
        value, error = found.mean[0], found.sd[0] / np.sqrt(draws)
        if prob is not None:
            value = found.quantiles([prob if below else 1 - prob])[0, 0]
            error *= np.sqrt(prob * (1 - prob)) / normal.pdf(normal.inv_cdf(prob))
        margin = threshold - value if below else value - threshold
        return Margins(margin - ROUNDING, error, found.mean[0])  # a tie does not hold

    def margins_at(distance: float) -> Margins:
        found = profile.at(value_at([[distance]]), prob is not None)
        return margins(found, profile.effective_draws)

    search = RootSearch(margins_at, profile.radii)
    start = search.known[0.0]
    roots, slopes, errors = np.transpose([*map(search.root, range(len(start.margin)))])
    if np.isinf(profile.effective_draws) or (profile.is_exhaustive and np.isnan(roots[-1])):
        errors[:], slopes[:] = 0 if profile.is_exhaustive else 0 * roots, 1
    elif np.isfinite(roots[-1]):  # one Newton step, from a larger run
        better = margins(*profile.precisely_at(value_at([roots[-1:]])))
        corrected = roots[-1] - better.margin[-1] / slopes[-1]
        if corrected * roots[-1] > 0:  # a conclusion on the edge under MAR keeps its side
            roots[-1], errors[-1] = corrected, better.error[-1]
    values = value_at(roots)
    errors *= np.nan_to_num(values if axis.kind == "odds" else 1) / np.abs(slopes)

    columns = {"weight": [*profile.weights.values(), 1.0], "estimate": start.mean}
    columns |= {"holds_under_mar": start.margin > 0, axis.kind: values, "mcse": errors}
    by_prior = pd.DataFrame(columns, profile.entries.unique("prior")) if profile.weights else None
    value = float(values[-1]) if np.isfinite(values[-1]) else None
    (subject, varied), (low, high) = profile.subject, profile.bounds()[-1]
    conclusion = f"{subject} is {'below' if below else 'above'} {threshold:g}"
    stops = [
        f"The search went no further {'up' if side > 0 else 'down'}. {error}"
        for side, error in search.stops.items()
    ]
    return TippingPoint(
        odds=value if axis.kind == "odds" else None,
        shift=value if axis.kind == "shift" else None,
        mcse=float(errors[-1]),
        conclusion=conclusion + ("" if prob is None else f" with probability {prob:g}"),
        varied=varied,
        holds_under_mar=bool(start.margin[-1] > 0),
        estimate=float(start.mean[-1]),
        bounds=(float(low), float(high)),
        decided_by_bounds=bool(threshold < low or high < threshold),
        prob=prob,
        searched=tuple(value_at([min(search.known), max(search.known)]).tolist()),
        by_prior=by_prior,
        baseline="MAR" if profile.starts_from_mar else "the other data",
        notes=(*stops, *profile.notes()),
    )
