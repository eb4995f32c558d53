"""Take a posterior from MAR to where a departure puts it.

References
----------
Carpenter, Roger and Kenward (2013). Analysis of longitudinal trials with protocol deviation.
Journal of Biopharmaceutical Statistics 23, 1352-1371.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...core.errors import ModelError
from ...core.settings import Settings
from ...density.guard import check_density
from ..answer.tipping import OutsideSupportError
from . import policy
from .candidate import ModelCandidate, ModelDraws, density_of
from .directions import Direction
from .ensemble import equilibrate
from .likelihood.joint import Joint
from .likelihood.observed import ObservedModel
from .sampler.chains import Augmenter
from .sampler.runs import augmented, predicted
from .selection import LOG_ODDS, SelectionModel


def spread_starts(points: np.ndarray, thorough: bool = False) -> tuple[np.ndarray, int]:
    """Evenly spaced draws to start from, and how many each must give to make up the number."""
    copies = int(
        np.clip(len(points) // policy.LEAST_COMPLETIONS, 1, policy.MOST_DRAWS_A_COMPLETION)
    )
    return (points, 1) if thorough else (points[::copies], copies)


class Mover:
    """Moves the parameters of completed points, and compiles once NumPy has had its share."""

    def __init__(self, joint: Joint, cores: int) -> None:
        density = joint.completed
        if density.cores:
            density = density.taped(cores)
        if not density.differentiable:
            discrete = [
                name for name in density.columns if density.discrete[density.columns[name]].any()
            ]
            cause = f"{discrete[0]!r} is discrete" if discrete else "the model has none"
            raise ModelError(
                f"A departure from MAR needs the gradient of the log density, and {cause}. Sum "
                "discrete unknowns out of the model, as pm.Mixture does."
            )
        self.density, self._cores, self._spent = density, cores, 0
        everything = np.arange(density.size)
        self._moving = np.concatenate(
            sorted((everything[density.columns[n]] for n in joint.parameters), key=len)
        )

    def __call__(self, starts: np.ndarray, copies: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        is_new = not self._spent
        points, log_density = equilibrate(
            self._with_gradient,
            starts,
            self._moving,
            np.ones(len(self._moving), bool),
            copies,
            seed,
            self.density.name_of,
        )
        if is_new or self.density.cores:
            check_density(self.density, points)
        return points, log_density

    def _with_gradient(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._spent += len(rows)
        if not self.density.cores and self.density.compiling_pays(
            self._spent / policy.COMPILING_PATIENCE
        ):
            self.density = self.density.compiled(self._cores)
        return self.density.with_gradient(rows)


class Refitter:
    """Goes any distance along some directions. Its graphs are built once.

    Odds give a posterior of their own. Shifts and other data then move its draws, or MAR's.
    """

    def __init__(
        self,
        candidate: ModelCandidate,
        directions: Sequence[Direction],
        data: Mapping[str, np.ndarray],
        on: Any,
        cores: int,
    ) -> None:
        self._joint = joint = candidate.joint
        self._cores, self.notes = cores, candidate.notes(cores)
        self.is_odds = np.array([one.kind == "odds" for one in directions], bool)
        odds = [one for one in directions if one.kind == "odds"]
        shifts = [one for one in directions if one.kind == "shift"]
        for variable in joint.incomplete.values():
            if variable.is_composition and (directions or data):
                raise variable.refusal_as_composition()
        if odds and data:
            raise ValueError("odds= and data= each predict the blanks anew. Give one or the other.")
        if both := {one.variable for one in odds} & {one.variable for one in shifts}:
            raise ValueError(f"Give {both.pop()!r} either odds or a shift, not both.")

        self._patterns = np.zeros((len(shifts), joint.blanks))
        for row, one in zip(self._patterns, shifts, strict=True):
            variable = joint.variable(one.variable)
            variable.coding.check_shift()
            row[variable.columns] = one.pattern[variable.blank]
        self._selecting = self._predicting = None
        if odds:
            selection = SelectionModel(
                joint, list(dict.fromkeys(d.variable for d in odds)), odds, on
            )
            density = density_of(selection.with_free_odds(candidate.model), {})
            self._selecting = ObservedModel(joint.like(density), candidate.kept)
            sequences = candidate.study.sequences(cores)
            self._select = Augmenter(self._selecting, sequences, joint.parameters, [LOG_ODDS])
            self.notes += [
                f"The chance of a blank in {name} depends on its value"
                + (
                    f" and on: {', '.join(dict.fromkeys(design.names))}."
                    if design.names
                    else " alone."
                )
                for name, design in selection.designs.items()
            ]
        if data:
            self._predicting = ObservedModel(joint.like(joint.density.with_data(data)))
            if candidate.study.auxiliary:
                raise ModelError(
                    "data= predicts the blanks from the model alone, and would lose what the "
                    "auxiliary variables say of them. Put those in the model, or use shift=."
                )
            if own := [one for one in self._predicting.latent if not one.covariate]:
                held = [one.unobserved.name for one in self._predicting.latent if one not in own]
                self._predict = Augmenter(self._predicting, [], [], [*joint.parameters, *held])
        self.refits = bool(shifts or data)
        self.is_cheap = self.refits and joint.completed.cost <= policy.CHEAP_COST

    @cached_property
    def _refit(self) -> Callable[[np.ndarray, int, int], tuple[np.ndarray, np.ndarray]]:
        return Mover(self._joint, self._cores)

    def selected(self, distances: np.ndarray, settings: Settings) -> ModelDraws:
        """The posterior under odds. ``distances`` has one row, or one for each draw."""
        assert self._selecting
        points, stats, diagnostics = augmented(self._select, settings, distances[:, self.is_odds])
        points = points.reshape(settings.size, -1)
        points = self._selecting.completed(points, self._joint.parameters, settings.rng)
        return ModelDraws(points, stats, "selection", diagnostics)

    def draws(
        self, starts: np.ndarray, distances: np.ndarray, copies: int, seed: int
    ) -> ModelDraws:
        """``copies`` refitted draws for each start. ``distances`` has one row, or one for each."""
        points, log_density = self._refit(
            self.completions(starts, distances, seed), copies, seed + 1
        )
        return ModelDraws(points, {"lp": log_density}, "refitting")

    def completions(self, points: np.ndarray, distances: np.ndarray, seed: int) -> np.ndarray:
        """The draws with blanks that follow the shifts and other data, before any refit."""
        joint, rng = self._joint, np.random.default_rng(seed)
        if observed := self._predicting:
            own = points[:, joint.completed.mask(observed.density.columns)]
            if any(not one.covariate for one in observed.latent):
                own = predicted(self._predict, own, self._cores, seed)
            points = observed.completed(own, joint.parameters, rng)
        if len(self._patterns):
            points = self._shifted(points, distances[:, ~self.is_odds] @ self._patterns, rng)
        return points

    def _shifted(
        self, points: np.ndarray, shifts: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        joint, points = self._joint, points.copy()
        for one in joint.incomplete.values():
            own = shifts[:, one.columns]
            if one.is_discrete:  # rounded at random, so that the shift is right on average
                own = np.floor(own + rng.random((len(points), one.count)))
            points[:, one.columns] += own
        if not (valid := np.isfinite(joint.completed.log_density(points))).all():
            names = [n for n, one in joint.incomplete.items() if shifts[:, one.columns].any()]
            raise OutsideSupportError(
                f"In {1 - valid.mean():.1%} of the draws the shift takes a blank of "
                f"{' or '.join(map(repr, names))} to a value that the model rules out. Use odds=, "
                "which suits binary and bounded variables, or model it on a scale with no limits."
            )
        return points
