"""The part of a candidate's prior that sets it apart, evaluated on other candidates' draws."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from ..evidence.graph.interpreter import Program
from ..evidence.graph.terms import total
from ..evidence.parts import graph_work
from ..evidence.prior_draws import equal_weights
from .editing import substitute

Values = dict[str, np.ndarray]
"""Draws by variable, on the variables' own scale, along the first axis."""


@dataclass(frozen=True, eq=False)
class PriorTerms:
    """Some variables' prior densities, given their parents. Nothing is compiled.

    Attributes
    ----------
    log_constant, log_constant_se : float
        The log integral of the candidate's whole prior as written.
    scales : dict
        For a non-centred variable z that the likelihood sees only as scale * z, that scale.
        Draws are exchanged between candidates as the product, which the likelihood shares.
    """

    holders: Mapping[str, Variable]
    density: Program
    draws: Mapping[str, Program]
    given: Mapping[Variable, Any]
    log_constant: float = 0
    log_constant_se: float = 0
    scales: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, model: pm.Model, names: Iterable[str]) -> Self:
        wanted = set(names)
        holders = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        with graph_work():
            draws = {
                rv: substitute(rv, {k: v for k, v in holders.items() if k is not rv})
                for rv in model.free_RVs
                if rv.name in wanted
            }
            density = total(
                [pm.logp(draw, holders[rv], warn_rvs=False).sum() for rv, draw in draws.items()]
            )
        read = set(ancestors([density, *draws.values()]))
        return cls(
            holders={rv.name: holder for rv, holder in holders.items() if holder in read},
            density=Program([density]),
            draws={rv.name: Program([equal_weights(draw)]) for rv, draw in draws.items()},
            given={
                leaf: leaf.get_value()
                for leaf in read
                if isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType)
            },
        )

    def with_data(self, values: Mapping[str, np.ndarray], **changes: Any) -> Self:
        given = {leaf: values.get(leaf.name, value) for leaf, value in self.given.items()}
        return replace(self, given=given, **changes)

    def to_common(self, values: Values) -> Values:
        return values | {name: values[name] * scale for name, scale in self.scales.items()}

    def from_common(self, values: Values) -> Values:
        return values | {name: values[name] / scale for name, scale in self.scales.items()}

    def log_density(self, values: Values) -> np.ndarray:
        """At draws in the common coordinates; NaN counts as outside the support."""
        (density,) = self.density(self._held(self.from_common(values)), self.given, _count(values))
        stretch = sum(values[name][0].size * np.log(abs(s)) for name, s in self.scales.items())
        return np.where(np.isnan(density), -np.inf, density) - stretch - self.log_constant

    def redraw(self, values: Values, rng: np.random.Generator) -> Values:
        """Replace these variables by draws from their prior, visiting a mixture's parts equally."""
        own = self.from_common(values)
        for name, draw in self.draws.items():
            (own[name],) = draw(self._held(own), self.given, _count(values), rng)
        return self.to_common(own)

    def _held(self, values: Values) -> dict[Variable, np.ndarray]:
        return {holder: values[name] for name, holder in self.holders.items()}


def _count(values: Values) -> int:
    return len(next(iter(values.values())))
