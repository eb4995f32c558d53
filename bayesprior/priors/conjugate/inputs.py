"""Checks on the components and draws that a mixture is made from."""

import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...core.alignment import in_order
from ...core.errors import DataError, unknown_choice
from .. import policy
from .families import FAMILIES, Family, Normal

_SAMPLE_DIMS = ("chain", "draw", "sample")


def single_number(name: str, value: Any, advice: str = "") -> float:
    array = np.asarray(value) if np.isscalar(value) or hasattr(value, "ndim") else np.empty(0)
    if array.ndim or array.dtype.kind not in "biuf" or np.isnan(array):
        raise ValueError(f"{name} must be a single number; found {reprlib.repr(value)}.{advice}")
    return float(array)


def check_decision(prob: Any, by: Any, alternative: str) -> tuple[float, float]:
    """The numbers of the rule "success if P(difference > by) > prob"."""
    if alternative not in ("greater", "less"):
        raise ValueError(unknown_choice("alternative", alternative, ["greater", "less"]))
    if not 0 < single_number("prob", prob) < 1:
        raise ValueError(f"prob must lie between 0 and 1; found {prob}.")
    return float(prob), single_number("by", by)


def family_named(name: str) -> Family:
    if str(name).lower() not in FAMILIES:
        raise ValueError(unknown_choice("family", name, FAMILIES))
    return FAMILIES[name.lower()]


def read_components(components: Any, family: str | None) -> tuple[str, np.ndarray]:
    """The family's name, and a row of parameters for each component."""
    if not hasattr(components, "__len__"):
        raise TypeError(f"components must be a list, even of one; found {components!r}.")
    if len(components) == 0:
        raise ValueError("A mixture needs at least one component.")
    names = {type(part).__name__.lower() for part in components if hasattr(part, "param_names")}
    names |= set() if family is None else {family_named(family).name.lower()}
    if len(names) != 1:
        raise ValueError(
            "The components must be all pz.Beta, all pz.Normal or all pz.Gamma, or pairs of "
            f"parameters with family=; found {sorted(names) or 'no family'}."
        )
    kind = family_named(names.pop())
    pairs = [
        [getattr(part, name, None) for name in kind.parameters]
        if hasattr(part, "param_names")
        else in_order(part, kind.parameters, "A component")
        for part in components
    ]
    for position, pair in enumerate(pairs):
        values = np.array(pair, dtype=float)
        positive = values[1:] if isinstance(kind, Normal) and values.ndim else values
        if values.shape != (2,) or not np.isfinite(values).all() or np.any(positive <= 0):
            raise ValueError(
                f"Component {position} needs valid values of {kind.parameters}; found {pair}."
            )
    return kind.name.lower(), np.array(pairs, dtype=float)


def checked_draws(draws: ArrayLike, family: Family) -> np.ndarray:
    if extra := [dim for dim in getattr(draws, "dims", ()) if dim not in _SAMPLE_DIMS]:
        raise DataError(f"Expected draws of one quantity; select one value of {extra[0]!r}.")
    values = np.asarray(draws, dtype=float).ravel()
    low, high = family.support
    outside = values[~((values > low) & (values < high))]
    if outside.size:
        raise DataError(
            f"Draws for a {family.name} mixture must lie inside ({low:g}, {high:g}); "
            f"{outside.size} do not, such as {outside[0]}."
        )
    return values


def sizes_to_try(draws: np.ndarray, components: int | None) -> list[int]:
    """The numbers of components that were asked for, and that the draws can support."""
    if components is not None and (components < 1 or components % 1):
        raise ValueError(f"components must be a whole number >= 1; found {components}.")
    distinct = len(np.unique(draws))
    wanted = policy.COMPONENTS_TRIED if components is None else (int(components),)
    sizes = [size for size in wanted if size * policy.DRAWS_A_COMPONENT <= distinct]
    if not sizes:
        raise DataError(
            f"There are {distinct} distinct draws; each component needs {policy.DRAWS_A_COMPONENT}."
        )
    return sizes
