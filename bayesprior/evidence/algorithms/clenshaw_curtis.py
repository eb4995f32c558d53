"""Adaptive Clenshaw-Curtis integration of many one-dimensional log densities at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from .. import policy

_DEGREE = 16  # of the polynomial on each interval, whose last coefficients measure the error
_SUBDIVISIONS = 64  # of an interval, when its distribution function is inverted


def _rule(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Nodes on [0, 1], their weights, and the map from values to Chebyshev coefficients."""
    nodes = -np.cos(np.pi * np.arange(degree + 1) / degree)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, degree))
    weights = chebyshev.chebval(1, chebyshev.chebint(to_coefficients, lbnd=-1)) / 2
    return (nodes + 1) / 2, weights, to_coefficients


NODES, WEIGHTS, _TO_COEFFICIENTS = _rule(_DEGREE)
_MIDPOINTS = (np.arange(_SUBDIVISIONS) + 0.5) / _SUBDIVISIONS
_TO_MIDPOINTS = chebyshev.chebvander(2 * _MIDPOINTS - 1, _DEGREE) @ _TO_COEFFICIENTS

LogIntegrand = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""Takes the line of each interval and positions (interval, node)."""


class Intervals(NamedTuple):
    """Intervals, in order along each line, with the log integrand at their nodes."""

    line: np.ndarray
    left: np.ndarray
    width: np.ndarray
    logs: np.ndarray

    def select(self, rows: np.ndarray) -> "Intervals":
        return Intervals(*(field[rows] for field in self))

    @property
    def positions(self) -> np.ndarray:
        return self.left[:, None] + self.width[:, None] * NODES

    def measured(self, lines: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each line's top log value, and each interval's integral and error relative to that."""
        top = np.full(lines, -1e300)
        np.maximum.at(top, self.line, self.logs.max(axis=1))
        values = np.exp(self.logs - top[self.line, None])
        error = np.abs(values @ _TO_COEFFICIENTS[-4:].T).max(axis=1)
        return top, self.width * (values @ WEIGHTS), self.width * error

    def log_integrals(self, lines: int) -> tuple[np.ndarray, np.ndarray]:
        """Each line's log integral, and its relative error."""
        top, integrals, errors = self.measured(lines)
        totals = np.bincount(self.line, integrals, lines)
        with np.errstate(divide="ignore"):
            return top + np.log(totals), np.bincount(self.line, errors, lines) / (totals + 1e-300)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Invert the distribution function of a single line."""
        values = np.exp(self.logs - self.logs.max())
        masses = (self.width[:, None] * (values @ _TO_MIDPOINTS.T).clip(0)).ravel()
        cumulative = np.append(0, masses.cumsum())
        edges = self.left[:, None] + self.width[:, None] * (_MIDPOINTS - _MIDPOINTS[0])
        edges = np.append(edges, self.left[-1] + self.width[-1])
        return np.interp(levels * cumulative[-1], cumulative, edges)


def joined(pieces: list[Intervals]) -> Intervals:
    intervals = Intervals(*map(np.concatenate, zip(*pieces, strict=True)))
    return intervals.select(np.lexsort((intervals.left, intervals.line)))


def integrate_lines(
    log_integrand: LogIntegrand,
    edges: np.ndarray,
    lines: int,
    tolerance: float,
    best: float = -np.inf,
) -> Intervals:
    """Halve intervals until all are accurate. Lines far below ``best`` or others get less care."""

    def evaluated(line: np.ndarray, left: np.ndarray, width: np.ndarray) -> Intervals:
        logs = log_integrand(line, left[:, None] + width[:, None] * NODES)
        return Intervals(line, left, width, np.where(logs > -1e300, logs, -np.inf))

    line = np.repeat(np.arange(lines), len(edges) - 1)
    intervals = evaluated(line, np.tile(edges[:-1], lines), np.tile(np.diff(edges), lines))
    finished = []
    for _ in range(policy.MOST_BISECTIONS):
        top, integrals, errors = intervals.measured(lines)
        best = max(best, top.max())
        # Rounding limits how well a huge log density can be known.
        allowed = (tolerance + 1e-14 * np.abs(top)) * np.bincount(intervals.line, integrals, lines)
        split = (errors > allowed[intervals.line]) & (
            top[intervals.line] > best - policy.NEGLIGIBLE_LINE
        )
        split |= _may_hide_a_peak(intervals, best)
        split &= intervals.width > 1e-14 * np.maximum(np.abs(intervals.left), 1e-3)
        most = policy.MOST_INTERVALS_ON_A_LINE if lines == 1 else policy.MOST_INTERVALS
        if not split.any() or len(split) > most:
            break
        unfinished = np.isin(intervals.line, intervals.line[split])
        finished.append(intervals.select(~unfinished))
        line, left, width, _ = intervals.select(split)
        halves = evaluated(
            np.tile(line, 2), np.append(left, left + width / 2), np.tile(width / 2, 2)
        )
        intervals = joined([intervals.select(unfinished & ~split), halves])
    return joined([*finished, intervals])


def _may_hide_a_peak(intervals: Intervals, best: float) -> np.ndarray:
    """Flag the intervals around a node that stands well above a neighbour and below neither.

    On the log scale even a very narrow peak shows from afar, as such a node.
    """
    logs = intervals.logs[:, :-1].ravel()
    line = np.repeat(intervals.line, _DEGREE)
    with np.errstate(invalid="ignore", over="ignore"):
        rise, fall = logs[1:-1] - logs[:-2], logs[1:-1] - logs[2:]
        drop = np.maximum(*(np.where(np.isfinite(side), side, 0) for side in (rise, fall)))
        summit = (rise >= 0) & (fall >= 0) & (line[:-2] == line[2:])
        summit &= (drop > 1 + 1e-12 * np.abs(logs[1:-1])) & (
            logs[1:-1] + 2 * drop > best - policy.HIDDEN_PEAK_REACH
        )
    nodes = 1 + np.flatnonzero(summit)
    flags = np.zeros(len(intervals.line), bool)
    flags[nodes // _DEGREE] = flags[(nodes - 1) // _DEGREE] = True
    return flags
