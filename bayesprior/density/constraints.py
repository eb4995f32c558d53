"""Potentials that cut a prior to a region, and draws that reach it however small it is.

References
----------
Au and Beck (2001). Estimation of small failure probabilities in high dimensions by subset
simulation. Probabilistic Engineering Mechanics 16, 263-277.

ter Braak (2006). A Markov chain Monte Carlo version of the genetic algorithm Differential
Evolution. Statistics and Computing 16, 239-249.
"""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import All, Any

PARTICLES = 1000
"""The least population. A smaller one loses its variety over many levels."""
_MOST_LEVELS = 60
"""Each halves the probability, so these reach a region with 1e-18 of the prior."""
_MOVES = 10
"""A third of them are accepted, so few copies stay where they were made."""


def margin(potential: Variable) -> Variable:
    """How far inside its region a constraint's point lies; negative outside."""
    switch = next(v for v in ancestors([potential]) if isinstance(_function(v), scalar.Switch))
    return _margin(switch.owner.inputs[0])


def _function(variable: Variable) -> object:
    return variable.owner and getattr(variable.owner.op, "scalar_op", None)


def _margin(condition: Variable) -> Variable:
    function, inputs = _function(condition), condition.owner.inputs if condition.owner else []
    if condition.owner and isinstance(condition.owner.op, All | Any):
        extreme = pt.min if isinstance(condition.owner.op, All) else pt.max
        return extreme(_margin(inputs[0]), axis=condition.owner.op.axis)
    if isinstance(function, scalar.AND | scalar.OR) and len(inputs) == 2:
        extreme = pt.minimum if isinstance(function, scalar.AND) else pt.maximum
        return extreme(*map(_margin, inputs))
    if isinstance(function, scalar.Invert):
        return -_margin(inputs[0])
    if isinstance(function, scalar.GT | scalar.GE | scalar.LT | scalar.LE):
        gap = pt.abs(inputs[0].astype("float64") - inputs[1])
        return pt.switch(condition, gap + 1e-300, -gap - 1e-300)
    return pt.switch(condition, np.inf, -1.0)


def into_region(
    points: np.ndarray,
    log_density: Callable[[np.ndarray], np.ndarray],
    margin_at: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Move draws of a density to where the margin is positive, by subset simulation.

    Each level keeps the half that is nearest, copies it, and spreads the copies by Metropolis
    steps. Returns None if the region is never reached.
    """
    (count, size), margins = points.shape, margin_at(points)
    for _ in range(_MOST_LEVELS):
        if (margins > 0).all():
            return points
        level = min(0.0, np.median(margins))
        kept = np.flatnonzero(margins > level if (margins > level).any() else margins >= level)
        rows = rng.permutation(np.resize(kept, count))
        points, margins = points[rows], margins[rows]
        values = log_density(points)
        for _ in range(_MOVES):
            one, other = (points[rng.permutation(count)] for _ in range(2))
            proposed = points + rng.uniform(0, 2.4 / np.sqrt(size), (count, 1)) * (one - other)
            new_values, new_margins = log_density(proposed), margin_at(proposed)
            is_taken = (new_margins > level) & (new_values > values - rng.exponential(size=count))
            points[is_taken], values[is_taken] = proposed[is_taken], new_values[is_taken]
            margins[is_taken] = new_margins[is_taken]
    return None
