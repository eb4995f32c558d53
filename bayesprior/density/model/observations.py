"""The measure that each likelihood is a density for. Evidence compares only under the same one."""

import hashlib
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from .bambi_models import case_weights
from .families import point_masses
from .graphs import constant_value, manifold
from .variables import ModelVariables


class Measure(NamedTuple):
    """Short texts that are equal where two likelihoods agree, so that ``idata`` can keep them.

    Attributes
    ----------
    positions : str
        Where the values lie in an array that PyMC has split, to impute its NaN.
    point_masses : str
        Which values have a probability, not a density: "all", "none" or a hash.
    manifold : str
        The constraint that ties the elements together.
    weights : str
        The powers to which Bambi raises each row's likelihood, as a hash, if it does.
    """

    positions: str
    point_masses: str
    manifold: str
    weights: str


def measure_of(variables: ModelVariables, rv: Variable, values: np.ndarray) -> Measure:
    random = {*variables.free, *variables.observed}
    whole = [term for term in variables.deterministics if f"{term.name}_observed" == rv.name]
    nodes = [v.owner for v in ancestors(whole, blockers=random) if v.owner]
    indices = [index for node in nodes if node.inputs[1:2] == [rv] for index in node.inputs[2:]]
    has_mass = has_mass_at(rv, values, random)
    weights = [np.array(constant_value(one), float) for one in case_weights(rv)]
    return Measure(
        _hashed([constant_value(index) for index in indices]) if indices else "",
        "all" if has_mass.all() else _hashed([has_mass]) if has_mass.any() else "none",
        manifold(rv),
        _hashed([x.view("i8") for x in weights]) if any((x != 1).any() for x in weights) else "",
    )


def has_mass_at(rv: Variable, values: np.ndarray, random: set[Variable]) -> np.ndarray:
    masses = point_masses(rv, random - {rv})
    found = np.full(values.shape, masses is None)
    for mass in masses or ():
        if not random & set(ancestors([mass])):
            at = constant_value(mass)
            # The limits of a mixture's components may lie along a last axis of their own.
            fits = at.ndim <= values.ndim
            found |= values == at if fits else (values[..., None] == at).any(axis=-1)
    return found


def _hashed(arrays: list[np.ndarray]) -> str:
    return hashlib.sha1(b"|".join(np.asarray(x, "<i8").tobytes() for x in arrays)).hexdigest()
