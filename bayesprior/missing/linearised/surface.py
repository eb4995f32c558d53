"""Estimates at many odds or shares, from fits at a few of them."""

from collections.abc import Sequence

import numpy as np

from ..departures import Departure
from .tuning import MOST_EXACT_POINTS, NODES_FOR_A_PRIOR, NODES_ON_A_LINE, NODES_ON_A_SURFACE

_LOG_ODDS_SCALE = 5.0  # past this, estimates approach their limits, and nodes can be far apart


class Surface:
    """Picks points to fit among the values (point, *by, level) of the departures.

    Attributes
    ----------
    nodes : list
        The departures' values at each such point, the most central first.
    """

    def __init__(
        self, departures: Sequence[Departure], values: Sequence[np.ndarray], is_prior: bool = False
    ) -> None:
        size = len(values[0]) if values else 1
        columns = [np.zeros((size, 1))]
        for departure, array in zip(departures, values, strict=True):
            if departure.kind == "odds":
                array = np.tanh(np.log(np.maximum(array, 1e-300)) / _LOG_ODDS_SCALE)
            columns.append(array.reshape(size, -1))
        points = np.hstack(columns)
        self._valid = ~np.isnan(points).any(axis=1)
        chosen, self._points = np.flatnonzero(self._valid), None
        if len(chosen) > (1 if is_prior else MOST_EXACT_POINTS):
            points = _principal_coordinates(points[chosen])
            free = points.shape[1]
            most = NODES_ON_A_LINE if free == 1 else NODES_ON_A_SURFACE
            if is_prior:
                most = min(NODES_FOR_A_PRIOR * free, most)
            self._chosen = _far_apart(points, max(most, 2 * free + 1))
            chosen, self._points = chosen[self._chosen], points
        self.nodes = [[array[at] for array in values] for at in chosen]

    def __call__(self, found: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
        """From a result at each node to one at each point, or NaN where a point is invalid."""
        results = np.reshape(found, (len(found), *shape))
        if self._points is not None and len(results) > 1:
            from scipy.interpolate import RBFInterpolator

            nodes = self._points[self._chosen]
            results = RBFInterpolator(nodes, results, kernel="cubic", degree=1)(self._points)
        if self._valid.all() and len(results) == len(self._valid):
            return results
        everywhere = np.full((len(self._valid), *results.shape[1:]), np.nan)
        everywhere[self._valid] = results
        return everywhere


def _principal_coordinates(points: np.ndarray) -> np.ndarray:
    """The points in as few coordinates as they need."""
    centred = points - points.mean(axis=0)
    spreads, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, spreads > 1e-12 * max(spreads.max(), 1e-12)]


def _far_apart(points: np.ndarray, most: int) -> list[int]:
    """The central point, and then each time the point that is furthest from those chosen."""
    chosen = [int((points**2).sum(axis=1).argmin())]
    distances = np.full(len(points), np.inf)
    while len(chosen) < most:
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        if distances.max() < 1e-14:
            break
        chosen.append(int(distances.argmax()))
    return chosen
