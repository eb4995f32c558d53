"""The ML-II prior over continuous hyperparameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy.optimize import minimize
from scipy.stats import qmc

from ..core.display import Report, Reported
from ..core.errors import ConvergenceError
from ..core.progress import progress
from ..evidence.result import Evidence
from .fitter import Fitter, Options, seed_sequence
from .models.comparison import improper_notes
from .models.prior_class import Swept
from .reuse.anchors import anchor_of, check_agreement
from .reuse.pool import Anchor, Pool, Weighed

_MOST_HYPERPARAMETERS = 10
_MOST_STEPS = 40
_TRUSTED_SIZE = 300  # effective draws, below which a step leaves the pool's reach
_ARRIVED = 0.02  # gain in log evidence
_FITS_AT_THE_TOP = 6
_WANTED_ERROR = 0.005  # relative for a positive hyperparameter, else a part of its range
_DRAWS_AN_ANCHOR = 8000
_DELTA = 1e-3


@dataclass(frozen=True, repr=False)
class EvidenceMaximum(Reported):
    """The result of `maximize_evidence`.

    Attributes
    ----------
    values : dict
        The hyperparameters at the maximum, ready for ``pm.set_data``.
    se : dict
        Their Monte Carlo errors; NaN on a limit, or where each point needed its own fit.
    at_limit : dict
        "lower" or "upper", for those that lie on a limit.
    evidence : Evidence
        A fit at ``values``, with its draws.
    notes : tuple of str
    """

    values: dict[str, float]
    se: dict[str, float]
    at_limit: dict[str, str]
    evidence: Evidence
    notes: tuple[str, ...]

    def _report(self) -> Report:
        title = f"Greatest log evidence: {self.evidence.value:.4f} (se {self.evidence.se:.2g})"
        table = pd.DataFrame({"value": self.values, "se": self.se})
        return Report(title, table.dropna(axis=1, how="all"), self.notes)


def maximize_evidence(
    model: pm.Model,
    limits: Mapping[str, tuple[float, float]],
    *,
    method: str = "auto",
    potentials: Mapping[str, str] | None = None,
    tolerance: float = 0.05,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> EvidenceMaximum:
    """Find the hyperparameters that give the greatest evidence: the ML-II prior.

    A few fits spread between the limits pick the start, and the search climbs from there. It can
    miss a second, narrow maximum, which `sweep_prior` would show.

    Parameters
    ----------
    model : pymc.Model or bambi.Model
        It is left as it is.
    limits : dict of name to (low, high)
        Each name is a hyperparameter, as in `sweep_prior`; 10 at most. With positive limits it is
        searched on the log scale.
    method, potentials, tolerance, draws, chains, cores, random_seed, progressbar
        As in `select_prior`.

    Returns
    -------
    EvidenceMaximum
        With ``values``, ``se``, ``at_limit`` and ``evidence``.

    Examples
    --------
    >>> import pymc as pm
    >>> import bayesprior as bp
    >>> with pm.Model() as model:
    ...     theta = pm.Normal("theta", 0, pm.Data("scale", 1.0))
    ...     x = pm.Normal("x", theta, 1, observed=3)
    >>> found = bp.maximize_evidence(model, {"scale": (0.1, 50)}, random_seed=1)
    >>> round(found.values["scale"] ** 2, 2)
    8.0
    """
    box = _Box(limits)
    options = Options(method, tolerance, draws, chains, cores)
    for_audit, for_fits = seed_sequence(random_seed).spawn(2)
    with progress("Maximising the evidence", None, progressbar) as advance:
        swept = Swept(model, limits, potentials, int(for_audit.generate_state(1)[0]))
        for name in limits:
            swept.check(name, np.array(0.5))
        points: list[Any] = []
        fitter = Fitter(
            points, lambda k: swept.varied.target(points[k]), options, for_fits, None, advance
        )

        def fit(place: np.ndarray) -> Evidence:
            points.append(box.point(place))
            fitter.fit([len(points) - 1])
            return fitter.evidence[len(points) - 1]

        starts = qmc.Halton(len(limits), scramble=False).random(4 * len(limits) + 4)[1:]
        fits = list(map(fit, starts))
        start = starts[np.argmax([evidence.value for evidence in fits])]
        is_smooth = not any(evidence.se > 1e-4 for evidence in fits)
        if is_smooth or not swept.can_pool or swept.moves_support:
            place, errors = _search_by_fits(fit, start, is_smooth), np.full(len(limits), np.nan)
        else:
            climb = _Climb(swept, box, fit, tolerance)
            for scanned, evidence in zip(starts, fits, strict=True):
                climb.add(scanned, evidence)
            place, errors = climb.run(start)
        evidence = fit(place)

    sides = {0.0: "lower", 1.0: "upper"}
    at_limit = {name: sides[x] for name, x in zip(limits, place, strict=True) if x in sides}
    notes = [
        f"{name} lies on its {side} limit; the evidence may rise beyond it."
        for name, side in at_limit.items()
    ]
    se = dict(zip(limits, (errors * box.slopes(place)).tolist(), strict=True))
    return EvidenceMaximum(
        box.point(place), se, at_limit, evidence, (*notes, *improper_notes(swept.varied.base))
    )


class _Box:
    """Maps the unit cube onto the limits."""

    def __init__(self, limits: Mapping[str, tuple[float, float]]) -> None:
        if not isinstance(limits, Mapping) or not 0 < len(limits) <= _MOST_HYPERPARAMETERS:
            raise ValueError(
                f"limits must be a dict of 1 to {_MOST_HYPERPARAMETERS} names, such as "
                "{'scale': (0.1, 50)}."
            )
        for name, pair in limits.items():
            if np.shape(pair) != (2,) or not -np.inf < pair[0] < pair[1] < np.inf:
                raise ValueError(
                    f"The limits of {name!r} must be finite (low, high); found {pair}."
                )
        self._names = list(limits)
        self._low, self._high = np.array(list(limits.values()), dtype=float).T
        self._is_log = self._low > 0
        ratio = np.divide(self._high, self._low, out=np.ones_like(self._low), where=self._is_log)
        self._span = np.where(self._is_log, np.log(ratio), self._high - self._low)
        self.wanted_errors = _WANTED_ERROR / np.where(self._is_log, self._span, 1)

    def point(self, place: np.ndarray) -> dict[str, float]:
        step = place * self._span
        values = np.where(self._is_log, self._low * np.exp(step * self._is_log), self._low + step)
        return dict(
            zip(self._names, np.where(place == 1, self._high, values).tolist(), strict=True)
        )

    def slopes(self, place: np.ndarray) -> np.ndarray:
        return self._span * np.where(self._is_log, list(self.point(place).values()), 1)


def _snapped(place: np.ndarray) -> np.ndarray:
    return np.where(place < 1e-6, 0.0, np.where(place > 1 - 1e-6, 1.0, place))


def _search_by_fits(
    fit: Callable[[np.ndarray], Evidence], start: np.ndarray, is_smooth: bool
) -> np.ndarray:
    found = minimize(
        lambda place: -fit(place).value,
        start,
        method="COBYQA",
        bounds=[(0, 1)] * len(start),
        options={"initial_tr_radius": 0.1, "final_tr_radius": 1e-6 if is_smooth else 2e-3},
    )
    if not found.success:
        raise ConvergenceError(f"The search for the maximum did not end: {found.message}.")
    return _snapped(found.x)


class _Climb:
    """Maximises the pooled estimate as far as the draws reach, fits there, and repeats."""

    def __init__(
        self, swept: Swept, box: _Box, fit: Callable[[np.ndarray], Evidence], tolerance: float
    ) -> None:
        self._swept, self._box, self._fit, self._tolerance = swept, box, fit, tolerance
        self._anchors: dict[Any, Anchor] = {}
        self._points: list[dict[str, float]] = []

    def add(self, place: np.ndarray, evidence: Evidence) -> None:
        if prior := self._swept.prior(self._box.point(place)):
            anchor = anchor_of(prior, evidence, list(prior.holders), _DRAWS_AN_ANCHOR)
            if np.isfinite(anchor.log_prior).all():
                self._anchors[len(self._points)] = anchor
                self._points.append(self._box.point(place))

    def run(self, place: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the place of the maximum, and its Monte Carlo errors."""
        at_the_top = 0
        for _ in range(_MOST_STEPS):
            if not self._anchors:
                return _search_by_fits(self._fit, place, False), np.full(len(place), np.nan)
            self._pool = Pool(self._anchors)
            check_agreement(self._pool, self._points, self._tolerance)
            before = self._loss(place)
            found = minimize(self._loss, place, method="L-BFGS-B", bounds=[(0, 1)] * len(place))
            place = _snapped(found.x)
            if before - found.fun < _ARRIVED:
                at_the_top += 1
                errors = self._errors(place)
                is_precise = not np.any(errors > self._box.wanted_errors)
                if at_the_top > (1 if is_precise else _FITS_AT_THE_TOP):
                    return place, errors
            self.add(place, self._fit(place))
        raise ConvergenceError(
            f"The evidence was still rising at {self._box.point(place)} after {_MOST_STEPS} "
            "steps. Narrow the limits."
        )

    def _weigh(self, place: np.ndarray) -> Weighed | None:
        prior = self._swept.prior(self._box.point(place))
        return self._pool.weigh(prior) if prior else None

    def _loss(self, place: np.ndarray) -> float:
        weighed = self._weigh(place)
        if weighed is None:
            return 1e6 - self._pool.anchors[0].log_evidence
        return max(0, np.log(_TRUSTED_SIZE / weighed.effective_size)) ** 2 - weighed.log_evidence

    def _errors(self, place: np.ndarray) -> np.ndarray:
        """An error in the slope moves the maximum by that error over the curvature."""
        inside = (place > 2 * _DELTA) & (place < 1 - 2 * _DELTA)
        steps = _DELTA * np.eye(len(place))[inside]
        errors = np.full(len(place), np.nan)

        def slopes(at: np.ndarray) -> np.ndarray:
            pairs = [(self._weigh(at + step), self._weigh(at - step)) for step in steps]
            rises = [
                np.r_[up.log_evidence, up.loadings] - np.r_[down.log_evidence, down.loadings]
                for up, down in pairs
                if up and down
            ]
            return np.array(rises) / (2 * _DELTA)

        if inside.any():
            curvature = [slopes(place + step)[:, 0] - slopes(place - step)[:, 0] for step in steps]
            shifts = np.linalg.pinv(np.array(curvature) / (2 * _DELTA)) @ slopes(place)[:, 1:]
            errors[inside] = np.linalg.norm(shifts, axis=1)
        return errors
