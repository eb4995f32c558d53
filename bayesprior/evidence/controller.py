"""Which method runs when, and how much more it may draw before it gives up."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..core.errors import ModelError
from ..density.guard import check_density, rounding_error
from ..density.log_density import Density
from ..density.model.families import FLAT, families
from ..density.model.variables import graph_work
from ..density.prior_draws import prior_draws
from .algorithms.laplace import laplace
from .algorithms.modes import Survey, survey
from .algorithms.quadrature import quadrature
from .algorithms.smc import SHORT_PATH, smc
from .checks.properness import check_overflow, check_rays, check_ridges, check_spikes
from .indicators import Summed, summed_out
from .integral import Fault, Integral, Report, Settings
from .supplied import Supplied

MOST_EFFORT = 16
"""The largest multiple of the requested draws that any one run takes."""

MOST_DISCRETE = 30

# Compiling takes several seconds, which is about this much work in NumPy.
_WORTH_COMPILING = 2e9
_EVALUATIONS = {1: 1e3, 2: 3e5}
_SMALL_SIZE, _SMALL_WORK = 25, 2500
_TRIAL_EFFORT = 4
# The error of the bridge, times the root of its draws, on a posterior that is nearly normal.
_NEARLY_NORMAL = 0.25


class Integrator:
    """Integrates one density, and keeps what it learnt for a later, more exact run."""

    def __init__(
        self, density: Density, settings: Settings, rng: np.random.Generator, proper: bool
    ) -> None:
        self.density, self.settings, self.rng, self.proper = density, settings, rng, proper
        self._from_modes = False
        self._rejected: list[str] = []
        self._summed: tuple[Summed, Integrator] | None = None

    def first(self, method: str, report: Report, supplied: Supplied | None = None) -> Integral:
        """Return the first estimate without faults, or else the most promising one."""
        density, settings = self.density, self.settings
        if not density.size:
            value = float(density.log_density(np.empty((1, 0)))[0])
            faults = () if np.isfinite(value) else (Fault("the data have probability zero", False),)
            points = np.empty((settings.chains, settings.draws, 0))
            return self._judged(
                _checked(density, Integral("exact", value, 0.0, points, faults=faults))
            )
        self._check_method(method, supplied)
        if not self.proper:
            self._check_tails()

        attempts = []
        if supplied is not None:
            attempts.append(self._judged(self._on_supplied(supplied, report)))
            if method == "bridge" or not attempts[0].faults:
                return attempts[0]
            self._rejected.append(f"the draws in `idata`: {attempts[0].faults[0].message}")
        if density.discrete.any() and (summed := summed_out(density, self.rng)):
            inner = Integrator(summed.reduced, settings, self.rng, self.proper)
            self._summed = summed, inner
            return summed.restored(inner.first(method, report), self.rng)
        self._check_discrete()
        for name, least, most in self._plan(method, report):
            attempts.append(self._until_sound(name, least, most, report))
            if not attempts[-1].faults:
                break
            self._rejected.append(f"{name}: {attempts[-1].faults[0].message}")
            if attempts[-1].rounding > settings.tolerance:
                break
            if len(attempts) == 1 and attempts[0].value != -np.inf:
                check_spikes(self._for(2e4), self._survey, every_scale=True)
            if name != "quadrature" and self._survey.faults:
                break
        chosen = min(reversed(attempts), key=lambda attempt: (len(attempt.faults), attempt.se))
        notes = {"rejected": "; ".join(self._rejected)} if len(attempts) > 1 else {}
        return replace(chosen, diagnostics=chosen.diagnostics | notes)

    def refined(self, integral: Integral, se: float, report: Report) -> Integral:
        """Run again with more draws, until the error is ``se`` or the budget is spent."""
        if self._summed:
            summed, inner = self._summed
            reduced = replace(integral, points=np.delete(integral.points, summed.columns, axis=2))
            return summed.restored(inner.refined(reduced, se, report), self.rng)
        while (
            integral.se > se
            and integral.method in ("bridge", "smc")
            and integral.effort < MOST_EFFORT
        ):
            effort = _effort_for(integral, se)
            again = self._run(integral.method, effort, report)
            if again.faults or not again.se < integral.se:
                return replace(integral, effort=MOST_EFFORT)
            integral = again
        return integral

    def _check_method(self, method: str, supplied: Supplied | None) -> None:
        density = self.density
        if method == "quadrature" and density.size > 2:
            raise ModelError(
                f"Quadrature works in one or two dimensions, and this model has {density.size}. "
                "Use method='auto'."
            )
        needs_gradient = method == "laplace" or (method == "bridge" and supplied is None)
        if density.discrete.any() and (needs_gradient or method == "quadrature"):
            name = density.name_of(int(np.argmax(density.discrete)))
            raise ModelError(
                f"method={method!r} cannot handle the discrete {name!r}. Use method='smc'."
            )
        if needs_gradient and not density.differentiable:
            raise ModelError(
                f"method={method!r} needs a gradient, and the model has none. Use method='smc'."
            )

    def _check_discrete(self) -> None:
        discrete = self.density.discrete
        if discrete.sum() > MOST_DISCRETE:
            raise ModelError(
                f"The model has {discrete.sum()} discrete unknowns that cannot be summed out "
                f"automatically, as in {self.density.name_of(int(np.argmax(discrete)))!r}, and SMC "
                f"can be trusted with {MOST_DISCRETE}. Sum them out, as pm.Mixture does, and leave "
                "out rows whose outcome is missing."
            )

    def _plan(self, method: str, report: Report) -> Iterator[tuple[str, int, int]]:
        """Yield the methods to try, each with its least and greatest effort."""
        density = self.density
        if method != "auto":
            yield method, 1, MOST_EFFORT
            return
        affordable = density.size == 1 or (density.size == 2 and density.work < _SMALL_WORK)
        if affordable and not density.discrete.any():
            yield "quadrature", 1, 1
        if not density.differentiable:
            yield "smc", 1, MOST_EFFORT
            return
        report("searching for modes")
        small = density.size <= _SMALL_SIZE and density.work < _SMALL_WORK
        smc_first = (small and not self._survey.guessed) or len(self._survey.modes) > 1
        if smc_first:
            yield "smc", 1, _TRIAL_EFFORT
        yield "bridge", 1, MOST_EFFORT
        yield "smc", (MOST_EFFORT if smc_first else 1), (MOST_EFFORT if density.size <= 100 else 1)

    def _until_sound(self, method: str, effort: int, most: int, report: Report) -> Integral:
        while True:
            integral = self._judged(self._run(method, effort, report))
            if most == _TRIAL_EFFORT and self._nuts_is_surer(integral):
                fault = Fault("a long path to a skewed posterior may lose a tail", False)
                return replace(integral, faults=(*integral.faults, fault))
            hopeless = not all(fault.more_draws_may_help for fault in integral.faults)
            missed = integral.diagnostics.get("missed_mass", 0) > 0.002 or np.isnan(integral.value)
            if method == "smc" and missed and self._survey.modes and not self._from_modes:
                self._from_modes = True
                continue
            # Smaller steps have had their chance to cure divergences.
            hopeless |= effort > 1 and any("diverged" in f.message for f in integral.faults)
            if not integral.faults or hopeless or effort >= most or method not in ("bridge", "smc"):
                return integral
            effort = min(most, _effort_for(integral, self.settings.tolerance))

    def _nuts_is_surer(self, tempered: Integral) -> bool:
        """NUTS follows a curved ridge, as in a non-centred hierarchy, further than SMC does."""
        return (
            len(self._survey.modes) < 2
            and tempered.diagnostics.get("stages", 0) > SHORT_PATH
            and tempered.se * math.sqrt(tempered.points[..., 0].size) > _NEARLY_NORMAL
        )

    def _judged(self, integral: Integral) -> Integral:
        if not integral.se > self.settings.tolerance:
            return integral
        message = (
            f"the error, {integral.se:.2g}, is above the tolerance of {self.settings.tolerance:.2g}"
        )
        fault = Fault(message)
        if integral.rounding > self.settings.tolerance:
            fault = Fault(f"{message}, because the log density is lost to rounding", False)
        return replace(integral, faults=(*integral.faults, fault))

    def _run(self, method: str, effort: int, report: Report) -> Integral:
        density, settings, rng = self.density, self.settings, self.rng
        if method == "quadrature":
            density = self._for(_EVALUATIONS[self.density.size])
            integral = quadrature(density, settings, rng, report)
        elif method == "laplace":
            integral = laplace(self.density, self._survey, settings, rng)
        elif method == "smc":
            density = self._for(1e5 * effort)
            integral = smc(density, self._survey, settings, effort, rng, report, self._from_modes)
        else:
            from .algorithms.nuts import bridge_on_nuts

            report("compiling")
            density = self._compiled
            integral = bridge_on_nuts(density, self._survey, settings, effort, rng, report)
        return replace(_checked(density, integral), effort=effort)

    def _for(self, evaluations: float) -> Density:
        """The density, compiled if so many evaluations would repay it."""
        worthwhile = self.density.work * evaluations > _WORTH_COMPILING
        return self._compiled if worthwhile else self.density

    @cached_property
    def _compiled(self) -> Density:
        density = self.density.compiled(self.settings.cores)
        check_density(density, prior_draws(self.density, 16, np.random.default_rng(0)).points)
        return density

    @cached_property
    def _survey(self) -> Survey:
        density = self._for(2e4)
        found = survey(density, self.rng)
        check_spikes(density, found, every_scale=not self.proper)
        return found

    def _check_tails(self) -> None:
        density, axes = self._for(2e4), np.eye(self.density.size)
        check_rays(density, self._survey.pool[0], axes)
        for peak in self._survey.peaks[:2]:
            widest = np.linalg.svd(peak.root)[0].T[:3]
            check_rays(density, peak.point, np.vstack([axes, widest]))
        if self._survey.peaks and density.size > 2:
            check_ridges(density, self._survey.peaks[0].point, _unnormalised_columns(density))

    def _on_supplied(self, supplied: Supplied, report: Report) -> Integral:
        from .algorithms.nuts import bridge_on_chains

        density, points = self._for(2e4), supplied.points
        fault = None
        if not np.isfinite(points).all():
            name = density.name_of(int(np.argmin(np.isfinite(points).all(axis=(0, 1)))))
            fault = f"some draws of {name!r} lie outside its support or have rounded to its edge"
        elif points.shape[1] < 20 or points[..., 0].size < 4 * density.size:
            fault = f"{points[..., 0].size} draws are too few for {density.size} dimensions"
        if fault:
            return Integral("bridge", np.nan, np.inf, np.nan_to_num(points), faults=(Fault(fault),))

        report("bridge sampling")
        jitter = self.rng.uniform(-0.5, 0.5, points.shape) * density.discrete
        integral = bridge_on_chains(
            density, points + jitter, supplied.sample_stats, self._survey, self.rng
        )
        if integral.faults:
            return integral
        integral = _checked(density, integral)
        if supplied.verified:
            return integral
        own = self.first("auto", report)
        if own.faults or abs(own.value - integral.value) > 4 * np.hypot(own.se, integral.se):
            message = (
                "`idata` stores no log density to show that it is of this model, and new draws "
                f"do not confirm it (they give {own.value:.3f} against {integral.value:.3f})"
            )
            return replace(integral, faults=(Fault(message),))
        return integral


def _checked(density: Density, integral: Integral) -> Integral:
    """Examine the density where the draws ended up, and count its rounding in the error."""
    if density.size:
        check_overflow(density, integral.points)
    check_density(density, integral.points)
    rounding = rounding_error(density, integral.points)
    return replace(integral, se=float(np.hypot(integral.se, rounding)), rounding=rounding)


def _unnormalised_columns(density: Density) -> np.ndarray:
    parts, columns = density.parts, np.arange(density.size)
    with graph_work():
        names = [rv.name for rv in parts.free if families(rv, parts) & {*FLAT, "Custom"}]
    return np.concatenate([columns[:0], *(columns[density.blueprint.columns[n]] for n in names)])


def _effort_for(integral: Integral, se: float) -> int:
    """Aim a little past the error wanted; a failed check quadruples the draws."""
    growth = 1.3 * (integral.se / se) ** 2 if se < integral.se < np.inf and se > 0 else 4
    return min(MOST_EFFORT, math.ceil(integral.effort * np.clip(growth, 2, MOST_EFFORT)))
