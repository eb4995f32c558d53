"""One model's posterior: drawn under MAR, and then moved to where a departure puts it.

References
----------
Carpenter, Roger and Kenward (2013). Analysis of longitudinal trials with protocol deviation.
Journal of Biopharmaceutical Statistics 23, 1352-1371.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import xarray as xr

from ...core.convergence import Convergence
from ...core.errors import ConvergenceError, DataError, ModelError
from ...core.isolation import graph_work
from ...core.progress import Status
from ...core.settings import Settings
from ...density.guard import check_density
from ...density.idata import to_idata
from ...density.log_density import Density
from ...density.model.bambi_blanks import BambiResponse, with_blank_outcomes
from ...density.model.editing import ModelEditor
from ...density.model.variables import ModelVariables, pymc_model
from ...evidence.checks.audit import AuditedModel, audit
from ...evidence.checks.covariates import check_covariates
from ...evidence.controller import integrate
from ...evidence.estimator import estimate
from ...evidence.faults import FaultKind
from ...evidence.integrand import Integrand
from ..answer.tipping import OutsideSupportError
from ..data.coding import Coding, LevelCoding, ScaleCoding
from ..factors.sampling import SamplerRun, sample_until_converged
from . import policy
from .directions import Direction
from .ensemble import equilibrate
from .likelihood.joint import Joint
from .likelihood.observed import ObservedModel
from .selection import LOG_ODDS, SelectionModel

REMEDY = "Raise `draws`, write hierarchies in non-centred form, or give firmer priors."


class ModelDraws(NamedTuple):
    """Completed points (draw, coordinate), chain after chain."""

    points: np.ndarray
    sample_stats: dict[str, np.ndarray]
    method: str
    diagnostics: Convergence | None = None
    log_evidence: float = np.nan


def _joint_of(
    model: pm.Model, potentials: Mapping[str, str], coding: Coding | None = None
) -> Joint:
    # A Potential's role matters to the evidence alone, and the audit asks for it there.
    roles = {term.name: potentials.get(term.name, "likelihood") for term in model.potentials}
    variables = ModelVariables.of(model, roles)
    with graph_work():
        check_covariates(variables)
    return Joint(Density(variables), coding)


def _coding_of(response: BambiResponse) -> Coding:
    name, frame, columns, codes, is_ordered, transform = response
    if codes:
        return LevelCoding(name, frame, columns, codes=codes, is_ordered=is_ordered)
    if transform:
        return ScaleCoding(name, frame, columns, transform=transform)
    return Coding(name, frame, columns)


class ModelCandidate:
    """A copy of the user's model, which later edits and ``pm.set_data`` do not reach."""

    def __init__(self, model: Any, potentials: Mapping[str, str]) -> None:
        model, response = with_blank_outcomes(model)
        self.model = ModelEditor(pymc_model(model)).finish()
        own = {term.name for term in self.model.potentials}
        self._potentials = {name: role for name, role in potentials.items() if name in own}
        self.joint = _joint_of(self.model, self._potentials, response and _coding_of(response))
        if not self.joint.incomplete:
            raise DataError(
                "No observed variable of the model has a blank. Pass `observed=` an array with NaN "
                "where a value is missing; a Bambi model needs dropna=True."
            )
        if not self.joint.parameters:
            raise ModelError("The model has no free variable, apart from its blanks.")

    @cached_property
    def observed(self) -> ObservedModel:
        return ObservedModel(self.joint)

    @cached_property
    def audited(self) -> AuditedModel:
        """The audit is of the model as written, and its verdict holds without the blanks."""
        found = audit(self.model, self._potentials, allow_improper=True, random_seed=0)
        return replace(found, density=self.observed.density)

    def mar_draws(self, settings: Settings, with_evidence: bool, status: Status) -> ModelDraws:
        density, joint = self.observed.density, self.joint
        parameters = density.mask(joint.parameters)

        def run(effort: int) -> SamplerRun[ModelDraws]:
            longer, log_evidence = replace(settings, draws=settings.draws * effort), np.nan
            if with_evidence:
                found = estimate(self.audited, "auto", longer, status=status)
                integral, log_evidence = found.posterior.integral, found.value
            else:
                proper = joint.density.normalised.issuperset(joint.parameters)
                integrand = Integrand(density, replace(longer, tolerance=np.inf), proper)
                integral = integrate(integrand, "auto", status).integral
            # A chain's draws do not depend on the proposal that bridge sampling fits to them.
            harmless = [FaultKind.POOR_PROPOSAL] if integral.method == "bridge" else []
            if faults := [fault.message for fault in integral.faults if fault.kind not in harmless]:
                raise ConvergenceError(f"The fit under MAR failed: {'; '.join(faults)}. {REMEDY}")
            kept = np.arange(settings.draws) * (integral.points.shape[1] // settings.draws)
            points = integral.points[:, kept]
            stats = {name: array[:, kept] for name, array in integral.sample_stats.items()}
            method = "nuts" if integral.method == "bridge" else integral.method
            draws = ModelDraws(np.concatenate(points), stats, method, None, log_evidence)
            return SamplerRun(draws, points[..., parameters])

        draws, diagnostics = sample_until_converged(run, settings, "auto", REMEDY, (1, 4))
        status("drawing the blanks")
        stats, points = dict(draws.sample_stats), draws.points
        if "lp" not in stats:
            stats["lp"] = density.log_density(points)
        points = completed_points(joint, self.observed, points, settings.rng)
        return draws._replace(points=points, sample_stats=stats, diagnostics=diagnostics)

    def idata(self, draws: ModelDraws, chains: int) -> xr.DataTree:
        """The variables that ``pm.sample`` would give, with numeric levels in place of codes."""
        joint = self.joint
        points = draws.points.reshape(chains, -1, draws.points.shape[1])
        stats = {name: array.reshape(chains, -1) for name, array in draws.sample_stats.items()}
        idata = to_idata(joint.completed, points, stats)
        observed = joint.density.observed
        for one in joint.incomplete.values():
            blanks, name = idata["posterior"][one.unobserved.name], one.recorded.name
            idata["posterior"][one.unobserved.name] = blanks.astype(
                one.unobserved.dtype, copy=False
            )
            dims = joint.variables.dims_of(name, observed[name].ndim)
            idata["observed_data"][name] = xr.DataArray(observed[name], dims=dims)
        for group in (idata["posterior"], idata["observed_data"]):
            for name, codes in dict(group.data_vars).items():
                if numbers := joint.numbers_of(str(name)):
                    group[str(name)] = codes.copy(
                        data=np.take(numbers, codes.to_numpy().astype(int))
                    )
        return idata


def completed_points(
    joint: Joint, observed: ObservedModel, points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Points of the observed model, with the blanks drawn and any other unknowns left out."""
    own = [points[:, observed.density.columns[name]] for name in joint.parameters]
    return np.hstack([observed.blanks(points, rng), *own])


def spread_starts(points: np.ndarray, thorough: bool = False) -> tuple[np.ndarray, int]:
    """Evenly spaced draws to start from, and how many each must give to make up the number."""
    copies = int(
        np.clip(len(points) // policy.LEAST_COMPLETIONS, 1, policy.MOST_DRAWS_A_COMPLETION)
    )
    return (points, 1) if thorough else (points[::copies], copies)


class Mover:
    """Moves the draws of one density, which it compiles once NumPy has had its share of time."""

    def __init__(
        self, density: Density, names: Sequence[str], watched: Sequence[str], cores: int
    ) -> None:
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
            sorted((everything[density.columns[n]] for n in names), key=len)
        )
        self._watched = density.mask(watched)[self._moving]

    def __call__(self, starts: np.ndarray, copies: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        is_new = not self._spent
        points, log_density = equilibrate(
            self._with_gradient,
            starts,
            self._moving,
            self._watched,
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
    """Takes MAR's draws any distance along some directions. Its graphs are built once."""

    def __init__(
        self,
        candidate: ModelCandidate,
        directions: Sequence[Direction],
        data: Mapping[str, np.ndarray],
        on: Any,
        cores: int,
    ) -> None:
        self._joint = joint = candidate.joint
        self._cores, self.notes = cores, list(joint.coding.notes if joint.coding else ())
        self._is_odds = np.array([one.kind == "odds" for one in directions], bool)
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
            self._selecting = ObservedModel(
                _joint_of(selection.with_free_odds(candidate.model), {})
            )
            density = self._selecting.density
            names = [name for name in density.columns if name != LOG_ODDS]
            self._select = Mover(density, names, joint.parameters, cores)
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
            self._predicting = ObservedModel(Joint(joint.density.with_data(data)))
            if latent := [one.unobserved.name for one in self._predicting.latent]:
                self._predict = Mover(self._predicting.density, latent, latent, cores)
        self.refits = bool(shifts or data)
        costliest = self._selecting.density if self._selecting else joint.completed
        self.is_cheap = bool(directions or data) and costliest.cost <= policy.CHEAP_COST

    @cached_property
    def _refit(self) -> Callable[[np.ndarray, int, int], tuple[np.ndarray, np.ndarray]]:
        joint = self._joint
        return Mover(joint.completed, joint.parameters, joint.parameters, self._cores)

    def draws(
        self, starts: np.ndarray, distances: np.ndarray, copies: int, seed: int
    ) -> ModelDraws:
        """``copies`` draws for each start. ``distances`` has one row, or one for each start."""
        points, log_density = self.completions(
            starts, distances, 1 if self.refits else copies, seed
        )
        if self.refits:
            points, log_density = self._refit(points, copies, seed + 1)
        return ModelDraws(points, {"lp": log_density}, "refitting" if self.refits else "selection")

    def completions(
        self, starts: np.ndarray, distances: np.ndarray, copies: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws whose blanks follow the departure, before any refit."""
        joint, rng = self._joint, np.random.default_rng(seed)
        points, log_density = starts, np.empty(0)
        if self._selecting:
            own = self._carried(points, self._selecting, rng)
            own[:, self._selecting.density.columns[LOG_ODDS]] = distances[:, self._is_odds]
            own, log_density = self._select(own, copies, seed)
            points = completed_points(joint, self._selecting, own, rng)
        if self._predicting:
            own = self._carried(points, self._predicting, rng)
            if self._predicting.latent:
                own, _ = self._predict(own, 1, seed)
            points = completed_points(joint, self._predicting, own, rng)
        if len(self._patterns):
            points = self._shifted(points, distances[:, ~self._is_odds] @ self._patterns, rng)
        return points, log_density

    def _carried(
        self, points: np.ndarray, observed: ObservedModel, rng: np.random.Generator
    ) -> np.ndarray:
        """Completed points in another model's coordinates. Its other unknowns start near 0."""
        density, completed = observed.density, self._joint.completed
        entries = sum(one.data.size for one in self._joint.incomplete.values())
        own = rng.normal(0, 2 / np.sqrt(entries), (len(points), density.size))
        if observed.latent:
            values = density.values(own) | completed.values(points)
            latent = density.mask(one.unobserved.name for one in observed.latent)
            own[:, latent] = density.points(values)[:, latent]
        for name in self._joint.parameters:
            own[:, density.columns[name]] = points[:, completed.columns[name]]
        return own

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
