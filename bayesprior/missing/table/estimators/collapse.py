"""Bound and Collapse: the point within the bounds that a mechanism picks, and its variance.

References
----------
Ramoni, M. and Sebastiani, P. (1998). Parameter estimation in Bayesian networks from incomplete
databases. Intelligent Data Analysis 2.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...departures import Departure
from ...policy import IDENTIFIED_WITHIN
from ...quantities import Quantity
from ...query import Query
from ..completion import Completer, chunks
from ..layout import Layout
from .em import em_estimate, vanishing_priors
from .laplace import Curvature


class Collapse:
    """Estimates without sampling, at many values of the departures at once.

    ``values`` holds an array (point, *by, level) for each departure.
    """

    allows_for_rare_levels = False

    def __init__(self, layout: Layout, departures: Sequence[Departure]) -> None:
        self.layout = layout
        self._completer = Completer(layout, departures, layout.partial)
        self._scale = layout.scale.repeat(layout.width)[:, None]

    @cached_property
    def estimate(self) -> np.ndarray:
        return em_estimate(self.layout)

    @cached_property
    def _counts(self) -> np.ndarray:
        """The cases of each link's pattern."""
        return self.layout.partial.counts[self.layout.partial.pattern, None]

    @cached_property
    def _curvature(self) -> Curvature:
        return Curvature(self.layout)

    @cached_property
    def _tilted(self) -> "list[Collapse]":
        return [Collapse(one, self._completer.departures) for one in vanishing_priors(self.layout)]

    def shares(self, query: Query, values: Sequence[np.ndarray]) -> np.ndarray:
        """The collapsed shares (point, group, outcome)."""
        completed = (self._complete(chunk)[2] * self._scale for chunk in self._chunks(values))
        return query.from_mass(
            np.concatenate([self._select(query.unadjusted, c) for c in completed])
        )

    def identified(self, query: Query, values: Sequence[np.ndarray]) -> np.ndarray:
        """Whether each share (group, outcome) stays put as a vanishing prior is tilted."""
        found = [collapse.shares(query, values)[0] for collapse in self._tilted]
        return np.ptp(found, axis=0) < IDENTIFIED_WITHIN

    def unanswered(self, at: int) -> np.ndarray:
        """How MAR divides the cases that lack the variable of a departure, as (*by, level)."""
        partial, shape = self.layout.partial, self._completer.departures[at].values.shape
        cases = self._counts[:, 0] * partial.conditional(self.estimate)
        size = math.prod(shape)
        return np.bincount(self._completer.places[at], cases, size)[:size].reshape(shape)

    def moments(
        self, quantity: Quantity, values: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """A quantity's estimate and sampling variance (point, entry)."""
        means, variances = zip(
            *(self._moments(quantity, chunk) for chunk in self._chunks(values)), strict=True
        )
        mean, variance = np.concatenate(means), np.concatenate(variances)
        low, high = quantity.support
        return mean, np.minimum(
            variance, (mean - low) * (high - mean)
        ) if high < np.inf else variance

    def _chunks(self, values: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
        width = len(self.layout.partial.cell) + self.layout.cells
        points = len(values[0]) if values else 1
        return [[array[chunk] for array in values] for chunk in chunks(points, 4 * width)]

    def _complete(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each link's share of its segment and of its pattern, and the completed counts."""
        partial, completer = self.layout.partial, self._completer
        within, shares = completer.link_shares(
            self.estimate[partial.cell, None], completer.padded(values)
        )
        return within, shares, self.layout.known[:, None] + partial.by_cell(self._counts * shares)

    def _select(self, query: Query, cells: np.ndarray) -> np.ndarray:
        return query.select(cells.T.reshape(-1, *self.layout.shape), self.layout.variables)

    def _moments(
        self, quantity: Quantity, values: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The delta method: a count n whose change moves the estimate by d adds n d^2."""
        layout, query, curvature = self.layout, quantity.query, self._curvature
        partial, informative, completer = layout.partial, layout.informative, self._completer
        within, link_shares, completed = self._complete(values)
        mass = self._select(query, completed * self._scale)
        total = mass.sum(axis=-1, keepdims=True)
        shares = mass / total
        cases = self._select(query, completed).sum(axis=-1, keepdims=True)
        per_case = np.sqrt(cases / (cases + 1)) / total
        place, damping = _places(layout, query), _damping(layout)

        mean = quantity.of(shares)
        variance = np.empty_like(mean)
        for entry in range(mean.shape[1]):
            gradient = quantity.gradient(shares, entry)
            gradient = (gradient - (gradient * shares).sum(axis=-1, keepdims=True)) * per_case
            gradient = np.vstack([gradient.reshape(len(gradient), -1).T, np.zeros(len(gradient))])
            direct = gradient[place] * self._scale
            linked = direct[partial.cell]
            # A count also moves the EM estimate, and with it every completion.
            centred = linked - completer.by_segment(linked * within)[completer.segment]
            of_pattern = partial.by_pattern(linked * link_shares)
            indirect = curvature.solve(partial.by_cell(self._counts * link_shares * centred))
            of_pattern[~layout.is_blank] += informative.by_pattern(
                curvature.shares[:, None] * indirect[informative.cell]
            )
            variance[:, entry] = (
                layout.known @ (direct + damping * indirect) ** 2
                + curvature.padding @ indirect**2
                + partial.counts @ of_pattern**2
            )
        return mean, variance


def _places(layout: Layout, query: Query) -> np.ndarray:
    """Each cell's flat position among the query's (group, outcome), or -1 if it has none."""
    cells = np.arange(layout.cells)
    return query.places_of(lambda name: layout.partial.position(layout.axes((name,)), cells))


def _damping(layout: Layout) -> np.ndarray:
    """A factor near 1 that makes the variance exact for one incomplete variable under MAR."""
    known, total = layout.rows(layout.known).sum(axis=1), layout.totals
    growth = np.sqrt(total * (total + 1) / (known * (known + 1)))
    return ((total + known + 1) / ((known + 1) * (growth + 1))).repeat(layout.width)[:, None]
