"""Hold a density to PyMC's own, so that a wrong batch rule or stale code cannot give a number."""

import numpy as np

from . import reference
from .graph_tools import is_random, total
from .log_density import Density
from .prior_draws import prior_draws

_MOST_POINTS = 16
_LEAST_POINTS = 2
_ENTRIES = 1e6
"""Array entries to spend on one check, which keeps it to a fraction of a second."""

_PRIOR, _LIKELIHOOD = "the log prior", "the log likelihood"


def check_density(density: Density, points: np.ndarray) -> None:
    """Compare the log density, the variables and the Deterministics at a few of the points."""
    rows = _spread_over(points, density)
    terms = density.source
    graphs = {_PRIOR: total(list(terms.prior.values()))}
    graphs[_LIKELIHOOD] = total(list(terms.likelihood.values()))
    named = terms.values | {n: g for n, g in terms.deterministics.items() if not is_random(g)}
    graphs |= {f"the value of {name!r}": graph for name, graph in named.items()}
    found = dict(zip((_PRIOR, _LIKELIHOOD), density.split(rows), strict=True))
    values = density.values(rows, named)
    found |= {f"the value of {name!r}": values[name] for name in named}

    program = density.graphs.log_density
    stable = dict(zip((_PRIOR, _LIKELIHOOD), program.outputs, strict=True))
    for i, row in enumerate(rows):
        given = density.inputs_at(row)

        def rewritten(name: str, given: dict = given) -> np.ndarray:
            return reference.evaluate([stable.get(name, graphs[name])], given)[0]

        reference.check_agreement({n: x[i] for n, x in found.items()}, graphs, given, rewritten)


def check_at_prior_draws(density: Density) -> None:
    check_density(density, prior_draws(density, _MOST_POINTS, np.random.default_rng(0)).points)


def rounding_error(density: Density, points: np.ndarray) -> float:
    """The error that floating point leaves in the log density at a typical one of the points."""
    graph = total([*density.source.prior.values(), *density.source.likelihood.values()])
    errors = [
        reference.rounding_error(graph, density.inputs_at(row))
        for row in _spread_over(points, density)[:_LEAST_POINTS]
    ]
    return float(min(filter(np.isfinite, errors), default=0))


def _spread_over(points: np.ndarray, density: Density) -> np.ndarray:
    rows = points.reshape(int(np.prod(points.shape[:-1])), density.size)
    count = int(np.clip(_ENTRIES // density.cost, _LEAST_POINTS, _MOST_POINTS))
    return rows[:: max(1, len(rows) // count)][: count if density.size else 1]
