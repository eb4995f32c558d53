"""Take a posterior from MAR to where a departure puts it.

References
----------
Carpenter, Roger and Kenward (2013). Analysis of longitudinal trials with protocol deviation.
Journal of Biopharmaceutical Statistics 23, 1352-1371.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import ModelError
from ...core.settings import Settings
from ...density.guard import check_density
from ...density.log_density import Density
from ..answer.tipping import OutsideSupportError
from . import policy
from .candidate import ModelCandidate, ModelDraws, density_of
from .directions import Direction, Prediction
from .ensemble import equilibrate
from .likelihood.joint import Joint
from .likelihood.observed import ObservedModel
from .likelihood.variable import IncompleteVariable
from .sampler.chains import Augmenter
from .sampler.runs import augmented, predicted
from .selection import LOG_ODDS, SelectionModel
from .trial.censoring import FollowUp
from .trial.ratios import multiplied
from .trial.reference import Predicted, ReferenceArm
from .weighing import Weighable


def spread_starts(points: np.ndarray, thorough: bool = False) -> tuple[np.ndarray, int]:
    """Evenly spaced draws to start from, and how many each must give to make up the number."""
    copies = int(
        np.clip(len(points) // policy.LEAST_COMPLETIONS, 1, policy.MOST_DRAWS_A_COMPLETION)
    )
    return (points, 1) if thorough else (points[::copies], copies)


def quickest(density: Density, cores: int) -> Density:
    """On a tape, unless that would be too long or call back into Python."""
    with suppress(ModelError):
        if not density.tape.calls_back or density.cores:
            return density.taped(cores)
    return density


class Mover:
    """Moves the ``parameters`` of completed points."""

    def __init__(self, density: Density, parameters: Sequence[str], cores: int) -> None:
        self.density = density = quickest(density, cores)
        if not density.differentiable:
            discrete = [
                name for name in density.columns if density.discrete[density.columns[name]].any()
            ]
            cause = f"{discrete[0]!r} is discrete" if discrete else "the model has none"
            raise ModelError(
                f"A departure from MAR needs the gradient of the log density, and {cause}. Sum "
                "discrete unknowns out of the model, as pm.Mixture does."
            )
        everything, self._is_checked = np.arange(density.size), False
        self._moving = np.concatenate(
            sorted((everything[density.columns[name]] for name in parameters), key=len)
        )

    def __call__(self, starts: np.ndarray, copies: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        density = self.density
        found = equilibrate(
            density.with_gradient, starts, self._moving, copies, seed, density.name_of
        )
        if not self._is_checked:
            check_density(density, found[0])
        self._is_checked = True
        return found


class Refitter:
    """Goes any distance along some directions. Its graphs are built once.

    Odds give a posterior of their own. Every other departure completes its draws, or MAR's, anew.
    Completed times follow the parameters in a point.
    """

    def __init__(
        self,
        candidate: ModelCandidate,
        directions: Sequence[Direction],
        prediction: Prediction,
        on: Any,
        cores: int,
    ) -> None:
        self.candidate, self._joint, self._directions = candidate, candidate.joint, directions
        self._cores, self.notes, joint = cores, candidate.notes(cores), candidate.joint
        self.is_odds = np.array([one.kind == "odds" for one in directions], bool)
        odds = [one for one in directions if one.kind == "odds"]
        deltas = [one for one in directions if one.kind != "odds"]
        self.refits = bool(deltas) or not prediction.is_mar
        for variable in joint.incomplete.values():
            if variable.is_composition and (directions or self.refits):
                raise variable.refusal_as_composition()
        if odds and (prediction.data or prediction.reference):
            other = "data" if prediction.data else "reference"
            raise ValueError(f"odds= and {other}= each predict the blanks anew. Give one of them.")
        for one in (one for one in deltas if one.variable in {x.variable for x in odds}):
            raise ValueError(f"Give {one.variable!r} either odds or a {one.kind}, not both.")

        self._selection: Joint | None = None
        self._predicting: ObservedModel | None = None
        self._arm: ReferenceArm | None = None
        self._is_departing = np.zeros(joint.blanks, bool)
        for variable in joint.incomplete.values():
            self._is_departing[variable.columns] = joint.departing(variable)[variable.blank]
        trials = [joint.stated_visits(one.variable) for one in directions if one.kind != "hazard"]
        timed = prediction.timed
        if odds:
            self._select_by(odds, on)
        if prediction.data:
            self._predict_by(prediction.data)
        if prediction.strategy:
            self._arm = arm = candidate.reference_arm(prediction.reference, cores)
            self._strategies, timed = arm.strategies(prediction.strategy), [*timed, *arm.times]
            self._is_departing[arm.gaps], trials = False, [*trials, arm.visits]
        self.notes += [str(one) for one in trials if one and len(one.labels) > 1]
        self.follow_ups = [FollowUp(joint, name, prediction.until) for name in dict.fromkeys(timed)]
        self.notes += map(str, self.follow_ups)
        if prediction.until and not self.follow_ups:
            raise ValueError("until= is for censored times, and none departs from MAR.")
        self.is_cheap = not self.refits or joint.completed.cost <= policy.CHEAP_COST

    def _select_by(self, odds: Sequence[Direction], on: Any) -> None:
        names = list(dict.fromkeys(one.variable for one in odds))
        selection = SelectionModel(self._joint, names, odds, on)
        density = density_of(selection.with_free_odds(self.candidate.model), {})
        self._selection = self._joint.like(density)
        for name, design in selection.designs.items():
            event = "dropout" if self._joint.stated_visits(name) else "a blank"
            others = (
                f"and on: {', '.join(dict.fromkeys(design.names))}" if design.names else "alone"
            )
            self.notes.append(f"The chance of {event} in {name} depends on its value {others}.")

    def _predict_by(self, data: Mapping[str, np.ndarray]) -> None:
        joint = self._joint
        self._predicting = observed = ObservedModel(joint.like(joint.density.with_data(data)))
        if self.candidate.study.auxiliary:
            raise ModelError(
                "data= predicts the blanks from the model alone, and would lose what the "
                "auxiliary variables say of them. Put those in the model, or use shift=."
            )
        if any(not one.covariate for one in observed.latent):
            held = [one.unobserved.name for one in observed.latent if one.covariate]
            self._predict = Augmenter(observed, [], [], [*joint.parameters, *held])

    @cached_property
    def density(self) -> Density:
        """That of its completed points."""
        joint, density = self._joint, self._joint.completed
        if self.follow_ups and self.refits:
            terms = {f"{x.variable.name} to its end": x.log_likelihood() for x in self.follow_ups}
            unknowns, reported = (
                [x.unknown for x in self.follow_ups],
                joint.variables.deterministics,
            )
            density = joint.with_values_of(joint.incomplete.values(), (), terms, reported, unknowns)
        return quickest(density, self._cores)

    @cached_property
    def _refit(self) -> Mover:
        return Mover(self.density, self._joint.parameters, self._cores)

    def selecting(self, latent: Collection[str] = ()) -> "Selecting":
        """The sampler under odds, in which these variables' blanks stay latent too."""
        assert self._selection
        if (key := frozenset({*self.candidate.kept, *latent})) not in self._selecting:
            observed = ObservedModel(self._selection, key)
            sequences = self.candidate.study.sequences(self._cores)
            sampler = Augmenter(observed, sequences, self._joint.parameters, [LOG_ODDS])
            self._selecting[key] = Selecting(observed, sampler, self._joint.parameters)
        return self._selecting[key]

    @cached_property
    def _selecting(self) -> dict[frozenset[str], "Selecting"]:
        return {}

    def refitted(self, completions: np.ndarray, copies: int, seed: int) -> ModelDraws:
        """``copies`` draws of the parameters given each completion."""
        points, log_density = self._refit(completions, copies, seed)
        return ModelDraws(points, {"lp": log_density}, "refitting")

    def predicted(self, points: np.ndarray, seed: int) -> list[Predicted]:
        """The blanks before any delta. Each item replaces some of those before it."""
        joint, rng = self._joint, np.random.default_rng([seed, 0])
        if observed := self._predicting:
            own = points[:, joint.completed.mask(observed.density.columns)]
            if any(not one.covariate for one in observed.latent):
                own = predicted(self._predict, own, self._cores, seed)
            joint, points = observed.joint, observed.completed(own, joint.parameters, rng)
        others = self._arm.predict(points, self._strategies, seed) if self._arm else []
        return [Predicted(np.arange(joint.blanks), joint, points), *others]

    def completions(
        self, sources: Sequence[Predicted], distances: np.ndarray, seed: int
    ) -> np.ndarray:
        """Their points with blanks that follow the deltas, before any refit.

        ``distances`` has one row, or one for each point.
        """
        joint, rng, points = self._joint, np.random.default_rng([seed, 1]), sources[0].points.copy()
        for columns, model, own in sources:
            own = own.copy()
            for name, one in joint.incomplete.items():
                if (logs := self._amounts("ratio", one, distances)).any():
                    own[:, one.columns] = multiplied(model, name, own, np.exp(logs), rng)
            points[:, columns] = own[:, columns]
        for one in joint.incomplete.values():
            shifts = self._amounts("shift", one, distances)
            if one.is_discrete:  # rounded at random, so that the shift is right on average
                shifts = np.floor(shifts + rng.random((len(points), one.count)))
            points[:, one.columns] += shifts
        self._check_support(points, distances)
        times = (
            self._times(one, sources[0].joint, points, distances, rng) for one in self.follow_ups
        )
        return np.hstack([points, *times])

    def _times(
        self,
        times: FollowUp,
        model: Joint,
        points: np.ndarray,
        distances: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        variable, arm = times.variable, self._arm
        if arm and variable.name in arm.times and (self._strategies != "mar").all():
            model = arm.other
        logs = self._amounts("hazard", variable, distances)[:, times.is_open[variable.blank]]
        return times.drawn(model, points, np.exp(logs), rng)

    def times_in(self, points: np.ndarray) -> list[tuple[FollowUp, np.ndarray]]:
        """Each variable's completed times, which are the last columns of some points."""
        ends = np.cumsum([0, *(len(one.ends) for one in self.follow_ups)])
        parts = np.hsplit(points[:, points.shape[1] - ends[-1] :], ends[1:])
        return list(zip(self.follow_ups, parts, strict=False))

    def _amounts(
        self, kind: str, variable: IncompleteVariable, distances: np.ndarray
    ) -> np.ndarray:
        """The shifts or the logs of the factors, with axes (point, blank)."""
        found = np.zeros((len(distances), variable.count))
        for one, distance in zip(self._directions, distances.T, strict=True):
            if (one.kind, one.variable) == (kind, variable.name):
                found += np.outer(distance, one.pattern[variable.blank])
        return found if kind == "hazard" else found * self._is_departing[variable.columns]

    def _check_support(self, points: np.ndarray, distances: np.ndarray) -> None:
        moved = [
            (kind, one)
            for kind in ("shift", "ratio")
            for one in self._joint.incomplete.values()
            if self._amounts(kind, one, distances).any()
        ]
        density = quickest(self._joint.completed, self._cores)
        if moved and not (valid := np.isfinite(density.log_density(points))).all():
            kind, first = moved[0]
            is_positive = (first.answers >= 0).all() and (points[:, first.columns] < 0).any()
            is_bounded = first.is_discrete and np.isfinite(self._joint.limits(first)[1])
            remedy = (
                "Use ratio=, which suits counts and positive outcomes."
                if is_positive and not is_bounded
                else "Use odds=, which suits binary and bounded variables, or model it on a scale "
                "with no limits."
            )
            raise OutsideSupportError(
                f"In {1 - valid.mean():.1%} of the draws the {kind} takes a blank of "
                f"{' or '.join(dict.fromkeys(repr(one.name) for _, one in moved))} to a value that "
                f"the model rules out. {remedy}"
            )


class Selecting(NamedTuple):
    """A selection model, its sampler, and the ``parameters`` that the user wrote."""

    observed: ObservedModel
    sampler: Augmenter
    parameters: list[str]

    def __call__(self, log_odds: np.ndarray, settings: Settings) -> Weighable:
        """The posterior. ``log_odds`` has one row, or one for each draw."""
        points, stats, diagnostics = augmented(self.sampler, settings, log_odds)
        points, joint = points.reshape(settings.size, -1), self.observed.joint
        completed = self.observed.completed(points, self.parameters, settings.rng)
        moving = [name for name in joint.parameters if name != LOG_ODDS]
        draws = ModelDraws(completed, stats, "selection", diagnostics)
        return Weighable(draws, self.observed.density, moving, points)
