"""Unconstrained draws from the prior, or from as much of it as can be drawn from."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.mixture import MixtureRV
from pytensor.graph import Variable

from .log_density import Density
from .model.families import FLAT, families, is_normalised
from .model.variables import graph_work
from .numpy_backend.interpreter import Program

_WITHOUT_SAMPLER = {*FLAT, "CAR", "PartialObserved"}
_LEAST_VALID_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class PriorDraws:
    """Draws from the prior without its Potentials.

    Variables in ``guessed`` could not be drawn, and follow a heavy-tailed stand-in. Unless the
    draws are ``exact``, some were sorted or patched, and only resemble ``log_density``.
    """

    density: Density
    points: np.ndarray
    guessed: tuple[str, ...]
    exact: bool

    @property
    def whole(self) -> bool:
        """Whether the distribution drawn from is the prior itself."""
        return not (self.guessed or self.density.parts.prior_potentials)

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        blueprint = self.density.blueprint
        drawn = tuple(name for name in blueprint.columns if name not in self.guessed)
        [total] = self.density.run(blueprint.prior_of(drawn), rows)
        for name in self.guessed:
            total = total + _log_stand_in(rows[:, blueprint.columns[name]]).sum(axis=1)
        return np.where(np.isfinite(total), total, -np.inf)


def _stand_in(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    return 2 * rng.standard_t(2, shape)


def _log_stand_in(x: np.ndarray) -> np.ndarray:
    return np.log(4) - 3 * np.log(np.hypot(8**0.5, x))


def prior_draws(
    density: Density, count: int, rng: np.random.Generator, spread: bool = False
) -> PriorDraws:
    """Draw each variable given its parents; ``spread`` visits all parts of a mixture equally."""
    blueprint, terms, parts = density.blueprint, density.blueprint.terms, density.parts
    known: dict[Variable, np.ndarray] = {}
    columns, guessed, exact = [np.empty((count, 0))], [], True

    def run(group: str, name: str, rng: np.random.Generator | None = None) -> np.ndarray:
        evened = spread and group == "draws"
        graph = terms.groups()[group][name]
        program = blueprint.keep(
            (group, name, evened), lambda: Program([equal_weights(graph) if evened else graph])
        )
        return program(known, density.given, count, rng)[0]

    def draw(rv: Variable) -> np.ndarray:
        if families(rv, parts) & _WITHOUT_SAMPLER:
            raise NotImplementedError
        if rv.name in terms.point_draws:
            return run("point_draws", rv.name, rng)
        value = run("draws", rv.name, rng).reshape(count, *blueprint.value_shapes[rv.name])
        known[terms.holders[rv.name]] = _in_order(value, parts.transforms[rv])
        return run("inverses", rv.name)

    for rv, point in zip(parts.free, blueprint.points, strict=True):
        try:
            with graph_work():
                draws = draw(rv).astype(float).reshape(count, -1)
        except (NotImplementedError, ValueError, TypeError, IndexError, OverflowError):
            # No sampler, one that cannot work in batches, or invalid parameters at some draws.
            draws = np.full((count, *point.type.shape), np.nan).reshape(count, -1)
        valid = np.isfinite(draws)
        if (valid.mean(axis=0) < _LEAST_VALID_SHARE).any():
            guessed.append(rv.name)
            draws = _stand_in(draws.shape, rng)
        else:
            normalised = blueprint.keep(("normalised", rv.name), partial(is_normalised, rv, parts))
            exact = exact and normalised and bool(valid.all())
            for column in np.flatnonzero(~valid.all(axis=0)):
                good = valid[:, column]
                draws[~good, column] = rng.choice(draws[good, column], count - good.sum())
            if terms.transform_names[rv.name] == "rounded":
                draws += rng.uniform(-0.5, 0.5, draws.shape)
        columns.append(draws)
        known[point] = draws.reshape(count, *point.type.shape)
        known[terms.holders[rv.name]] = run("values", rv.name)
    return PriorDraws(density, np.hstack(columns), tuple(guessed), exact)


def _in_order(values: np.ndarray, transform: object) -> np.ndarray:
    for link in getattr(transform, "transform_list", [transform]):
        if getattr(link, "name", None) == "ordered":
            return np.sort(values)[..., :: 1 if link.ascending else -1]
    return values


def equal_weights(draw: Variable) -> Variable:
    """A draw from a mixture with its weights made equal; any other draw as it is."""
    if not isinstance(draw.owner.op, MixtureRV):
        return draw
    rng, weights, *components = draw.owner.inputs
    equal = pt.ones_like(weights) / weights.shape[-1]
    return draw.owner.clone_with_new_inputs([rng, equal, *components]).outputs[draw.index]


def typical_range(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre and a positive scale for each coordinate, which heavy tails do not upset."""
    low, centre, high = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    return centre, np.where(high > low, (high - low) / 2, 1.0)
