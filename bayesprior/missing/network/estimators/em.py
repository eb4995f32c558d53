"""The EM algorithm (Lauritzen 1995), accelerated by SQUAREM (Varadhan and Roland 2008).

References
----------
Lauritzen (1995). The EM algorithm for graphical association models with missing data.
Computational Statistics and Data Analysis 19.
Varadhan and Roland (2008). Simple and globally convergent methods for accelerating the convergence
of any EM algorithm. Scandinavian Journal of Statistics 35.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ....core.progress import report
from ..junction.tuning import SMALLEST_CELL
from ..structure import Structure

Expect = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From the cells to the log likelihood and the expected counts."""

_STEP_FACTOR = 4.0  # SQUAREM's factor for raising or lowering the longest step


class EMRun(NamedTuple):
    cells: np.ndarray
    log_likelihood: float
    objectives: list[float]  # at the start, and after each iteration
    converged: bool


class _Iterate(NamedTuple):
    cells: np.ndarray
    log_likelihood: float
    objective: float
    updated: np.ndarray  # the cells after a plain EM step


def maximise(
    structure: Structure,
    expect: Expect,
    prior: np.ndarray,
    start: np.ndarray,
    max_iter: int,
    tol: float,
) -> EMRun:
    """Maximise log likelihood + sum(prior * log cells), until a step moves no cell by ``tol``.

    That is the posterior mode in log-ratio coordinates, and the posterior mean with complete
    data. An iteration is one pass over the data. A leap that would lower the objective is not
    taken, so the objective never falls.
    """

    def evaluate(cells: np.ndarray) -> _Iterate:
        log_likelihood, counts = expect(cells)
        updated = np.maximum(structure.normalised(counts + prior), SMALLEST_CELL)
        return _Iterate(cells, log_likelihood, log_likelihood + prior @ np.log(cells), updated)

    def settled(point: _Iterate) -> bool:
        return bool(np.abs(point.updated - point.cells).max() <= tol)

    point, before = evaluate(start), None
    objectives = [point.objective]
    longest = _STEP_FACTOR
    while len(objectives) <= max_iter and not settled(point):
        report(f"EM, step {len(objectives)}")
        if before is None:
            before, point = point, evaluate(point.updated)
        else:
            cells, length = _extrapolate(
                structure, before.cells, point.cells, point.updated, longest
            )
            leap, before = evaluate(cells), None
            if leap.objective < point.objective:
                longest = max(length / _STEP_FACTOR, 1.0)
            else:
                point, longest = leap, max(longest, length * _STEP_FACTOR)
            if len(objectives) < max_iter:  # a plain step damps what the leap has overshot
                objectives.append(point.objective)
                point = evaluate(point.updated)
        objectives.append(point.objective)
    return EMRun(point.cells, point.log_likelihood, objectives, settled(point))


def _extrapolate(
    structure: Structure, first: np.ndarray, second: np.ndarray, third: np.ndarray, longest: float
) -> tuple[np.ndarray, float]:
    """Extrapolate three EM iterates, in square roots so that no cell can turn negative."""
    first, second, third = np.sqrt([first, second, third])
    change, second_difference = second - first, third - 2 * second + first
    length = np.linalg.norm(change) / max(np.linalg.norm(second_difference), SMALLEST_CELL)
    length = float(np.clip(length, 1.0, longest))
    cells = (first + 2 * length * change + length**2 * second_difference) ** 2
    return structure.normalised(np.maximum(cells, SMALLEST_CELL)), length
