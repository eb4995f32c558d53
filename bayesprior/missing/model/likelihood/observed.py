"""The likelihood of what was recorded, and draws of the blanks given the parameters.

A variable's blanks leave the model in the first of these ways that applies.

- Nothing reads them, and they are independent of the recorded values, jointly normal with them, or
  cells of a composition. They are dropped, and later drawn directly.
- They are discrete. They are summed out.
- They stay, as latent values.
"""

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pytensor.graph import Variable

from ....core.errors import ModelError
from ....core.isolation import graph_work
from ....density.coordinates import is_discrete
from ....density.graph_tools import substitute
from ....density.model.families import has_point_mass
from ....evidence.policy import MOST_DISCRETE
from ...data.limits import NUMBERS_AT_ONCE
from .. import policy
from .compositions import FAMILIES, merged_log_density, remainder_draws
from .gaussian import conditional_draws, gaussian_log_density
from .joint import IncompleteVariable, Joint, Values
from .summing import NotSummableError, Summation, summation


class ObservedModel:
    """``density`` is that of the parameters and of any blanks that stay ``latent``."""

    def __init__(self, joint: Joint) -> None:
        self.joint = joint
        self.dropped = [one for one in joint.incomplete.values() if self._can_drop(one)]
        rest = [one for one in joint.incomplete.values() if one not in self.dropped]
        for one in rest:
            if one.is_composition:
                raise one.refusal_as_composition()
        discrete = [one for one in rest if one.is_discrete]
        self.summation = self._summation(discrete) if discrete else None
        self.latent = [one for one in rest if not (self.summation and one.is_discrete)]
        for one in self.latent:
            if has_point_mass(one.unobserved, joint.variables):
                raise ModelError(
                    f"{one.name!r} has both point masses and a density, as a censored or hurdle "
                    "variable has. Its blanks cannot be covariates or have odds; shift= and data= "
                    "serve an outcome."
                )

        likelihood: dict[str, Variable] = {}
        names = {one.unobserved.name for one in self.dropped}
        with graph_work():
            self._moments = {one: joint.moments(one) for one in self.dropped if one.is_gaussian}
            self._moments |= {
                one: joint.totals_and_weights(one) for one in self.dropped if _merges(one)
            }
            for one in self.dropped:
                if one.shares_a_term:
                    names.add(one.recorded.name)
                    likelihood[one.name] = self._recorded_term(one)
            swaps, free = {}, {}
            if self.summation:
                names.update(self.summation.names)
                likelihood["discrete blanks"] = self.summation.log_sum
                for rv in self._summed_children(self.summation.names, discrete):
                    swaps[rv] = joint.flat(rv)
                    free[swaps[rv]] = joint.variables.transforms[rv]
        self.density = joint.rewritten(swaps, names, free, likelihood)

    def blanks(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw all the blanks (draw, blank) given points of ``density``."""
        joint = self.joint
        entries = sum(one.data.size for one in joint.incomplete.values())
        entries *= len(self.summation.configurations) if self.summation else 1
        step = max(1, NUMBERS_AT_ONCE // entries)
        drawn = np.vstack(
            [self._blanks(points[at : at + step], rng) for at in range(0, len(points), step)]
        )
        if self.summation:
            self.summation.check_reach(drawn)
        return drawn

    def _blanks(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        joint = self.joint
        placeholders = np.tile(joint.blanks_in(joint.probes)[0], (len(points), 1))
        values = joint.filled({}, placeholders) | self.density.values(points)
        if self.summation:
            values = self.summation.drawn(values, rng)
        for one in self.dropped:
            values[one.unobserved.name] = self._draw(one, values, rng)
        return joint.blanks_in(values)

    def _draw(
        self, one: IncompleteVariable, values: Values, rng: np.random.Generator
    ) -> np.ndarray:
        if one.is_gaussian:
            mean, covariance = self.joint.evaluate(self._moments[one], values)
            return conditional_draws(mean, covariance, one.data.reshape(mean.shape[1:]), rng)
        if _merges(one):
            totals, weights = self.joint.evaluate(self._moments[one], values)
            rows = one.data.reshape(weights.shape[1:])
            return remainder_draws(one.family, totals, weights, rows, rng)
        return self.joint.evaluate(
            [self.joint.density.source.draws[one.unobserved.name]], values, rng
        )[0]

    def _can_drop(self, one: IncompleteVariable) -> bool:
        joint = self.joint
        if set(joint.readers([one])) - {one.unobserved.name, one.recorded.name}:
            return False
        discrete = [other for other in joint.incomplete.values() if other.is_discrete]
        if one.shares_a_term and one.recorded.name in joint.readers(set(discrete) - {one}):
            return False  # the whole of its term belongs inside the sum over those
        if one.is_gaussian or _merges(one):
            return True
        if one.shares_a_term and one.unobserved.owner.op.ndim_supp:
            return False
        for at in range(policy.PROBES):
            try:
                probe = {name: array[at : at + 1] for name, array in joint.probes.items()}
                self._draw(one, probe, np.random.default_rng(0))
            except (NotImplementedError, ValueError, TypeError, IndexError):
                continue  # no sampler, one that cannot work in batches, or an invalid probe
            return True
        return False

    def _recorded_term(self, one: IncompleteVariable) -> Variable:
        if one.is_gaussian:
            rows = one.data.reshape(-1, one.data.shape[-1])
            filled = pt.constant(np.nan_to_num(rows))
            return gaussian_log_density(*self._moments[one], filled, ~np.isnan(rows))
        if _merges(one):
            rows = one.data.reshape(-1, one.data.shape[-1])
            return merged_log_density(one.family, *self._moments[one], rows)
        holder = self.joint.holders[one.unobserved]
        anything = pt.constant(self.joint.probes[one.unobserved.name][0].astype(holder.dtype))
        swap = {holder: holder.type.filter_variable(anything)}
        return substitute(self.joint.terms[one.recorded.name], swap)[0]

    def _summation(self, discrete: list[IncompleteVariable]) -> Summation | None:
        """None where the blanks cannot be summed out, and are few enough to be sampled."""
        joint, names = self.joint, self.joint.readers(discrete)
        try:
            names = [n for n in names if all(n != one.unobserved.name for one in self.dropped)]
            for rv in self._summed_children(names, discrete):
                transform = joint.variables.transforms[rv]
                if is_discrete(rv) or not isinstance(
                    transform, LogTransform | LogOddsTransform | None
                ):
                    raise NotSummableError(
                        f"The discrete blanks cannot be summed out, because the prior of "
                        f"{rv.name!r} reads them, and is discrete or has its own limits. Give it a "
                        "distribution on all real numbers, or on the positive ones."
                    )
            return summation(joint, discrete, names)
        except NotSummableError:
            if sum(one.count for one in discrete) > MOST_DISCRETE:
                raise
            return None

    def _summed_children(
        self, names: list[str], summed: list[IncompleteVariable]
    ) -> list[Variable]:
        """The free variables whose own density lies inside the sum."""
        own = {one.unobserved for one in summed}
        return [rv for rv in self.joint.variables.free if rv.name in names and rv not in own]


def _merges(variable: IncompleteVariable) -> bool:
    return variable.shares_a_term and variable.family in FAMILIES
