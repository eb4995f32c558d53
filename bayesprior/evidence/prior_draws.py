"""Unconstrained draws from the prior: exact where that is possible, and rough otherwise."""

from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pytensor.graph import Variable

from .density import Density
from .families import can_draw_from_prior
from .graph.interpreter import Program


class PriorDraws(NamedTuple):
    points: np.ndarray
    exact: bool


def prior_draws(
    density: Density, count: int, rng: np.random.Generator, spread: bool = False
) -> PriorDraws:
    """Draw each variable given its parents; ``spread`` visits all parts of a mixture equally."""
    blueprint, terms = density.blueprint, density.blueprint.terms
    exact = blueprint.keep("can draw", lambda: can_draw_from_prior(density.parts))
    ordered = {rv.name for rv, t in density.parts.transforms.items() if _is_ordered(t)}
    known: dict[Variable, np.ndarray] = {}
    columns = [np.empty((count, 0))]

    def run(group: str, name: str, rng: np.random.Generator | None = None) -> np.ndarray:
        def build() -> Program:
            graph = terms.groups()[group][name]
            return Program([_equal_weights(graph) if spread and rng else graph])

        program = blueprint.keep((group, name, spread and group == "draws"), build)
        return program(known, density.given, count, rng)[0]

    for (name, holder), point in zip(terms.holders.items(), blueprint.points, strict=True):
        try:
            value = run("draws", name, rng).reshape(count, *blueprint.value_shapes[name])
        except (NotImplementedError, ValueError, TypeError, IndexError, OverflowError):
            # No sampler, one that cannot work in batches, or invalid parameters at some draws.
            draws = np.full((count, *point.type.shape), np.nan)
        else:
            known[holder] = np.sort(value) if name in ordered else value
            draws = run("inverses", name).astype(float)
        exact = exact and bool(np.isfinite(draws).all())
        draws = _filled(draws.reshape(count, -1), rng)
        if terms.transform_names[name] == "rounded":
            draws = draws.round() + rng.uniform(-0.5, 0.5, draws.shape)
        columns.append(draws)
        known[point] = draws.reshape(count, *point.type.shape)
        known[holder] = run("values", name)
    return PriorDraws(np.hstack(columns), exact)


def _is_ordered(transform: object) -> bool:
    links = getattr(transform, "transform_list", [transform])
    return any(getattr(link, "name", None) == "ordered" and link.ascending for link in links)


def _equal_weights(draw: Variable) -> Variable:
    if not isinstance(draw.owner.op, MixtureRV):
        return draw
    rng, weights, *components = draw.owner.inputs
    equal = pt.ones_like(weights) / weights.shape[-1]
    return draw.owner.clone_with_new_inputs([rng, equal, *components]).outputs[draw.index]


def _filled(draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stand in for failed draws with others of the same coordinate, or with a heavy-tailed guess."""
    failed = ~np.isfinite(draws)
    for column in np.flatnonzero(failed.any(axis=0)):
        rows = failed[:, column]
        good = draws[~rows, column]
        guesses = 2 * rng.standard_t(2, rows.sum())
        if len(good) > len(draws) / 20:
            guesses = rng.choice(good, rows.sum()) + 0.05 * typical_range(good)[1] * guesses
        draws[rows, column] = guesses
    return draws


def typical_range(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a positive scale for each coordinate, which heavy tails do not upset."""
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    return centre, np.where(high > low, (high - low) / 2, 1.0)
