"""Hold a density to PyMC's own, so that a wrong batch rule or stale code cannot give a number."""

import numpy as np

from . import reference
from .graph_tools import is_random, total
from .log_density import Density
from .prior_draws import prior_draws

_FIRST_POINTS, _LATER_POINTS = 16, 2
"""For graphs that were never checked; and for other data, for draws, or for a costly model."""

_ENTRIES = 1e6
"""Array entries to spend on one check, which keeps it to a fraction of a second."""

_PRIOR, _LIKELIHOOD = "the log prior", "the log likelihood"


def check_density(density: Density, points: np.ndarray, most: int = _LATER_POINTS) -> None:
    """Compare the log density, the variables and the Deterministics at a few of the points."""
    rows = _spread_over(points, density, most)
    terms = density.source
    graphs = {_PRIOR: total(list(terms.prior.values()))}
    graphs[_LIKELIHOOD] = total(list(terms.likelihood.values()))
    named = terms.values | {n: g for n, g in terms.deterministics.items() if not is_random(g)}
    graphs |= {f"the value of {name!r}": graph for name, graph in named.items()}
    found = dict(zip((_PRIOR, _LIKELIHOOD), density.split(rows), strict=True))
    values = density.values(rows, named)
    found |= {f"the value of {name!r}": values[name] for name in named}

    program = density.graphs.programs.log_density
    stable = dict(zip((_PRIOR, _LIKELIHOOD), program.outputs, strict=True))
    for i, row in enumerate(rows):
        given = density.inputs_at(row)

        def rewritten(name: str, given: dict = given) -> np.ndarray:
            return reference.evaluate([stable.get(name, graphs[name])], given)[0]

        reference.check_agreement({n: x[i] for n, x in found.items()}, graphs, given, rewritten)


def check_at_prior_draws(density: Density) -> None:
    count = _LATER_POINTS if density.graphs.audited_data and not density.cores else _FIRST_POINTS
    points = prior_draws(density, _FIRST_POINTS, np.random.default_rng(0)).points
    check_density(density, points, count)


def rounding_error(density: Density, points: np.ndarray) -> float:
    """The error that floating point leaves in the log density at a typical one of the points."""
    graph = total([*density.source.prior.values(), *density.source.likelihood.values()])
    error = np.inf
    for row in _spread_over(points, density, _LATER_POINTS):
        # A second point is for where the first fell in a tail that the plain graph cannot reach.
        if error > reference.AGREEMENT:
            error = np.fmin(error, reference.rounding_error(graph, density.inputs_at(row)))
    return float(error) if np.isfinite(error) else 0.0


def _spread_over(points: np.ndarray, density: Density, most: int) -> np.ndarray:
    rows = points.reshape(int(np.prod(points.shape[:-1])), density.size)
    count = int(np.clip(_ENTRIES // density.cost, _LATER_POINTS, most))
    return rows[:: max(1, len(rows) // count)][: count if density.size else 1]
