"""The terms of a model's log density, as graphs of its unconstrained coordinates."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
from pymc.logprob.basic import conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import DenseTensorType

from ..core.errors import ModelError
from .coordinates import Coordinates, coordinates, transformed
from .graph_tools import structure, substitute
from .model.repairs import repaired
from .model.tails import with_exact_tails
from .model.variables import ModelVariables

_SMALL_COVARIATE = range(5, 2000)
"""Sizes of the constants that count as data. Larger ones repay being folded into the graph."""


@dataclass(frozen=True, eq=False)
class Terms:
    """Graphs by variable name. Most are functions of ``points``.

    Three are of ``holders``, which stand for values: ``inverses`` give the point for a value, and
    ``draws`` and ``point_draws`` a random value or point given the values of the parents.
    """

    transform_names: dict[str, str]
    points: dict[str, Variable]
    holders: dict[str, Variable]
    values: dict[str, Variable]
    inverses: dict[str, Variable]
    draws: dict[str, Variable]
    point_draws: dict[str, Variable]
    prior: dict[str, Variable]
    likelihood: dict[str, Variable]
    deterministics: dict[str, Variable]
    observed: dict[str, Variable]

    @classmethod
    def of(cls, variables: ModelVariables, native: bool = False) -> "Terms":
        """Derive the graphs; ``native`` keeps PyMC's own coordinates."""
        holders = {rv: rv.type(name=rv.name) for rv in variables.free}
        given = {**holders, **variables.observed}
        logps = log_densities(given, variables.observed)

        maps: dict[str, Coordinates] = {}
        values: dict[Variable, Variable] = {}
        draws = {}
        for rv, holder in holders.items():
            inputs = replace_rvs_by_values(rv.owner.inputs, rvs_to_values=given)
            if native:
                own = transformed(variables.transforms[rv], holder, inputs)
            else:
                own = coordinates(rv, variables.transforms[rv], holder, inputs)
            maps[rv.name] = own
            draws[rv.name] = rv.owner.clone_with_new_inputs(inputs).outputs[rv.index]
            value = holder.type.filter_variable(own.value.astype(holder.dtype))
            [values[holder]] = substitute([value], values)
            logps[rv.name] = (
                logps[rv.name] + own.log_jacobian if own.log_density is None else own.log_density
            )

        potentials = [*variables.prior_potentials, *variables.likelihood_potentials]
        derived = [*potentials, *variables.deterministics]
        graphs = replace_rvs_by_values(derived, rvs_to_values=given) if derived else []
        graphs[: len(potentials)] = [graph.sum() for graph in graphs[: len(potentials)]]
        named = logps | {v.name: graph for v, graph in zip(derived, graphs, strict=True)}
        graphs = substitute(with_exact_tails(list(named.values())), values)
        named = dict(zip(named, graphs, strict=True))

        def pick(*variables: Variable) -> dict[str, Variable]:
            return {variable.name: named[variable.name] for variable in variables}

        return cls(
            transform_names={name: own.name for name, own in maps.items()},
            points={name: own.point for name, own in maps.items()},
            holders={rv.name: holder for rv, holder in holders.items()},
            values={rv.name: values[holder] for rv, holder in holders.items()},
            inverses={name: own.inverse for name, own in maps.items()},
            draws=draws,
            point_draws={name: own.draw for name, own in maps.items() if own.draw is not None},
            prior=pick(*variables.prior_potentials, *variables.free),
            likelihood=pick(*variables.observed, *variables.likelihood_potentials),
            deterministics=pick(*variables.deterministics),
            observed={rv.name: value for rv, value in variables.observed.items()},
        )

    def groups(self) -> dict[str, dict[str, Variable]]:
        return {field: group for field, group in vars(self).items() if field != "transform_names"}

    def graphs(self) -> list[Variable]:
        return [graph for group in self.groups().values() for graph in group.values()]

    def substituted(self, replacements: dict[Variable, Variable]) -> "Terms":
        graphs = iter(substitute(self.graphs(), replacements))
        groups = {f: {name: next(graphs) for name in group} for f, group in self.groups().items()}
        return Terms(self.transform_names, **groups)

    def named_as(self, other: "Terms") -> "Terms":
        groups = {
            field: dict(zip(getattr(other, field), group.values(), strict=True))
            for field, group in self.groups().items()
        }
        return Terms(other.transform_names, **groups)

    def data(self) -> list[Variable]:
        """The numbers that another model of this form may change, in an order fixed by the form."""
        return [leaf for leaf in ancestors(self.graphs()) if _is_data(leaf)]

    def key(self) -> Hashable:
        """Equal for two models that differ only in their names and ``data``."""
        numbers: dict[str, int] = {}
        layout = tuple(
            tuple(numbers.setdefault(name, len(numbers)) for name in group)
            for group in self.groups().values()
        )
        inputs = [*self.points.values(), *self.holders.values(), *self.data()]
        return layout, tuple(self.transform_names.values()), structure(self.graphs(), inputs)


def _is_data(leaf: Variable) -> bool:
    if isinstance(leaf, Constant):
        return (
            isinstance(leaf.type, DenseTensorType)
            and leaf.dtype.startswith("float")
            and leaf.data.size in _SMALL_COVARIATE
            and np.ptp(leaf.data) > 0
        )
    return isinstance(leaf, SharedVariable) and not isinstance(leaf.type, RandomType)


def log_densities(given: dict[Variable, Variable], observed: Mapping) -> dict[str, Variable]:
    return {name: logp.sum() for name, logp in elementwise_log_densities(given, observed).items()}


def elementwise_log_densities(
    given: dict[Variable, Variable], observed: Mapping
) -> dict[str, Variable]:
    # Two observed variables may share one array, and PyMC wants a distinct value for each.
    distinct = {rv: value.copy() if rv in observed else value for rv, value in given.items()}
    pairs = dict(zip(repaired(list(distinct)), distinct.values(), strict=True))
    try:
        logps = conditional_logp(pairs, warn_rvs=False) if given else {}
    except (NotImplementedError, RuntimeError) as error:
        raise ModelError(f"PyMC cannot derive the model's log density: {error}") from error
    return {rv.name: logps[distinct[rv]] for rv in given}
