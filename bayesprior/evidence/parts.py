"""A snapshot of a model's variables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pymc as pm
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.type import TensorType

from ..errors import ModelError, unknown_choice
from ..isolation import graph_work as graph_work

ROLES = ("prior", "likelihood")


def unwrapped(model: Any) -> Any:
    """The PyMC model inside a Bambi model; anything else as it is."""
    if not type(model).__module__.startswith("bambi"):
        return model
    if not model.built:
        raise ModelError("Call `build()` or `fit()` on the Bambi model first.")
    return model.backend.model


def pymc_model(model: Any) -> pm.Model:
    """The model itself, that of the enclosing ``with`` block, or the one inside a Bambi model."""
    model = pm.modelcontext(unwrapped(model))
    if not isinstance(model, pm.model.core.BaseModel):
        raise TypeError(f"Expected a PyMC model, not {type(model).__name__}.")
    return model.root


@dataclass(frozen=True, eq=False)
class Parts:
    """The variables of a model. Graphs are immutable, so later edits to the model miss it."""

    free: tuple[Variable, ...]
    transforms: Mapping[Variable, Any]
    observed: Mapping[Variable, Variable]
    prior_potentials: tuple[Variable, ...]
    likelihood_potentials: tuple[Variable, ...]
    deterministics: tuple[Variable, ...]
    data: tuple[Variable, ...]
    dims: Mapping[str, tuple[str | None, ...]]
    coords: Mapping[str, Any]

    @classmethod
    def of(cls, model: pm.Model, potentials: Mapping[str, str] | None) -> "Parts":
        roles = _roles(model, potentials or {})
        for rv in model.basic_RVs:
            if not isinstance(rv.type, TensorType):
                raise ModelError(
                    f"{rv.name!r} comes from the experimental `pymc.dims`, which is not supported. "
                    "Write it with the distributions of `pymc` and `dims=`."
                )
        return cls(
            free=tuple(model.free_RVs),
            transforms={rv: model.rvs_to_transforms[rv] for rv in model.free_RVs},
            observed={rv: model.rvs_to_values[rv] for rv in model.observed_RVs},
            prior_potentials=tuple(p for p in model.potentials if roles[p.name] == "prior"),
            likelihood_potentials=tuple(p for p in model.potentials if roles[p.name] != "prior"),
            deterministics=tuple(model.deterministics),
            data=tuple(model.data_vars),
            dims=dict(model.named_vars_to_dims),
            coords={name: labels for name, labels in model.coords.items() if labels is not None},
        )

    def upstream(self, variable: Variable) -> set[Variable]:
        """The random variables of the model that a variable depends on, and itself."""
        return {variable} | set(ancestors([variable])).intersection([*self.free, *self.observed])

    def prior_of(self, members: set[Variable]) -> "Parts":
        """The prior of some variables and Potentials, which include all of their parents."""
        return replace(
            self,
            free=tuple(rv for rv in self.free if rv in members),
            observed={},
            prior_potentials=tuple(p for p in self.prior_potentials if p in members),
            likelihood_potentials=(),
            deterministics=(),
        )


def _roles(model: pm.Model, roles: Mapping[str, str]) -> Mapping[str, str]:
    names = [potential.name for potential in model.potentials]
    if not isinstance(roles, Mapping):
        raise TypeError("`potentials` maps the name of each Potential to 'prior' or 'likelihood'.")
    for name, role in roles.items():
        if not names:
            raise ModelError(f"`potentials` names {name!r}, but the model has no Potential.")
        if name not in names:
            raise ModelError(unknown_choice("Potential", name, names))
        if role not in ROLES:
            raise ModelError(unknown_choice(f"role for the Potential {name!r}:", role, ROLES))
    for name in names:
        if name not in roles:
            raise ModelError(
                f"The Potential {name!r} could belong to the prior, which must then be "
                f"renormalised, or to the likelihood. Say which: potentials={{{name!r}: 'prior'}} "
                f"or potentials={{{name!r}: 'likelihood'}}."
            )
    return roles
