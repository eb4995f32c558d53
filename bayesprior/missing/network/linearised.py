"""A network's estimate and its spread, under a learnt prior, a design or a selection model."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...core.progress import report
from ..data.cases import MISSING, Cases
from ..data.imputing import Completion
from ..data.weights import case_weight, overall_case_weight, scaled_weights
from ..departures import Departure
from ..linearised.answers import Answer
from ..linearised.draws import merging, moved_draws, share_draws
from ..linearised.fixed_point import FixedPoint
from ..linearised.learning import first_rows, with_propensity
from ..linearised.regression import Predictors
from ..linearised.rows import DirichletRows, Shrinkage
from ..linearised.selection import Strata
from ..linearised.surface import Surface
from ..linearised.tuning import (
    COEFFICIENT_DIRECTIONS,
    FEWEST_CLUSTERS,
    NUMBERS_AT_ONCE,
    ROW_DIRECTIONS,
    SAMPLING_DIRECTIONS,
)
from ..query import Query
from .completion import NetworkCompleter, complete_rows
from .counts import Counts
from .estimators.em import EMRun
from .kernel import FixedCounts, SelectionNetwork, TreeCompleted, TreeKernel, level_major
from .query import QueryTree
from .structure import Structure


def odds_only_complete(structure: Structure, cases: Cases) -> bool:
    """Whether odds just move MAR's completions: with dropout, or as in a table with one blank."""
    if len(cases.incomplete) != 1:
        return cases.is_monotone
    return len(structure.parents[cases.incomplete[0]]) == len(structure.nodes) - 1


class NetworkEstimator:
    """The fit under MAR, from which every other starts.

    ``counts`` holds the stated prior, or with ``learns`` the one that EM sets out from. ``start``
    gives the first tables where there are local modes.
    """

    def __init__(self, counts: Counts, learns: bool, start: np.ndarray | None = None) -> None:
        self.counts, self.structure, self.cases = counts, counts.structure, counts.cases
        self.is_learnt, self._start = learns, start
        self.mass, self._squares = scaled_weights(self.cases)
        self.order = level_major(self.structure)
        self._networks: dict[Any, SelectionNetwork] = {}

    def network(self, selected: Sequence[Departure] = ()) -> SelectionNetwork:
        key = tuple(one.axes for one in selected)
        if key not in self._networks:
            strata = self._strata if selected else None
            self._networks[key] = SelectionNetwork(self.structure, self.cases, selected, strata)
        return self._networks[key]

    @cached_property
    def _strata(self) -> Strata:
        return Strata(self.cases)

    @cached_property
    def rough(self) -> FixedPoint:
        """The prior, and an estimate that is near EM's."""
        structure, counts, kernel = self.structure, self.counts, self.network().fitting
        cells = self._start
        if cells is None:
            cells = structure.normalised(counts.cells.certain + counts.prior)
        completed = kernel(np.log(cells[self.order]))
        filled, squares = completed.counts(self.mass), completed.counts(self._squares)
        factors: list[DirichletRows] = []
        for node, levels in enumerate(structure.shape):
            own = slice(*structure.offsets[node : node + 2])
            doubted = self._doubted_rows(node)
            if self.is_learnt:
                units = case_weight(
                    *(one[own].reshape(levels, -1).sum(0) for one in (filled, squares))
                )
                shape = structure.table_shape(node)[:-1]
                codes = np.indices(shape).reshape(len(shape), len(units)).T
                predictors = with_propensity(Predictors(codes, shape), self._blanks_by_row(node))
                factors.append(first_rows(predictors, levels, units, None, doubted))
            else:
                prior = counts.prior[self.order[own]].reshape(levels, -1)
                factors.append(DirichletRows(prior, counts.case_weights[own][::levels], doubted))
        parts = np.split(filled, structure.offsets[1:-1])
        states = [factor.start(part) for factor, part in zip(factors, parts, strict=True)]
        point = FixedPoint(factors, states, kernel, self.mass)
        if not self.is_learnt:
            return point
        return point.learnt(np.maximum(counts.cells.certain - counts.prior, 0)[self.order])

    @cached_property
    def mar(self) -> FixedPoint:
        return replace(self.rough, factors=list(map(copy, self.rough.factors))).solved()

    @property
    def shrinkages(self) -> list[Shrinkage | None]:
        return [getattr(factor, "shrinkage", None) for factor in self.rough.factors]

    def em(self, max_iter: int, tol: float) -> EMRun:
        """EM under the prior that was learnt, for so many steps at most."""
        start = replace(self.rough, factors=list(map(copy, self.rough.factors)))
        objectives, before = [], None
        for point, _ in start.iterates():
            cells, completed = self.tables(point), point.completed
            assert isinstance(completed, TreeCompleted)
            objectives.append(completed.log_likelihood(self.mass))
            converged = before is not None and bool(np.abs(cells - before).max() <= tol)
            if converged or len(objectives) > max_iter:
                break
            before = cells
        return EMRun(cells, objectives[-1], objectives, converged)

    def completions(
        self,
        departures: Sequence[Departure],
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        """Complete the rows, each time from the estimate in one bootstrap sample."""
        values = [departure.draw(copies, rng) for departure in departures]
        for number in range(copies):
            if not number or any(one.is_random for one in departures):
                estimate = self.at(departures, [one[number] for one in values])
                network, extended = estimate.network, estimate.network.extended(codes)
                completer = NetworkCompleter(network.structure, extended, estimate.departures)
            cells = network.cells(estimate.drawn_log_cells(rng))
            found = complete_rows(completer, cells, estimate.values, counts, rng)
            yield found._replace(codes=found.codes[:, : codes.shape[1]])

    def _rows(self, node: int) -> tuple[np.ndarray, np.ndarray, int]:
        """Each pattern's row of a table or -1, whether it lacks the node, and how many rows."""
        name = self.structure.nodes[node]
        query = Query.parse(self.structure.levels, name, self.structure.parents[name])
        return (
            query.groups_of(self.cases.column),
            self.cases.column(name) == MISSING,
            query.shape[0],
        )

    def _blanks_by_row(self, node: int) -> np.ndarray:
        row, is_blank, rows = self._rows(node)
        place = (is_blank * rows + row)[row >= 0]
        return np.bincount(place, self.cases.counts[row >= 0], 2 * rows).reshape(2, rows)

    def _doubted_rows(self, node: int) -> np.ndarray | bool:
        if self.cases.sampling is None:
            return False
        row, is_blank, rows = self._rows(node)
        return self.cases.sampling.clusters_in(np.where(is_blank, -1, row), rows) < FEWEST_CLUSTERS

    def tables(self, point: FixedPoint) -> np.ndarray:
        """A point's tables, in the order of the structure's cells."""
        return self.in_table_order(np.exp(point.log_cells))

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty((self.structure.size, *values.shape[1:]))
        ordered[self.order] = values[: self.structure.size]
        return ordered

    def at(
        self, departures: Sequence[Departure], values: Sequence[np.ndarray]
    ) -> "NetworkEstimate":
        stated = [
            (one, own)
            for one, own in zip(departures, values, strict=True)
            if one.kind == "shares" or np.ptp(own, axis=-1).any()
        ]
        point, selected = self.mar, []
        if not odds_only_complete(self.structure, self.cases):
            selected = [(one, own) for one, own in stated if one.kind == "odds"]
            stated = [(one, own) for one, own in stated if one.kind == "shares"]
        network = self.network([one for one, _ in selected])
        if selected:
            indicators, states = zip(
                *(self._strata.indicator(*one) for one in selected), strict=True
            )
            factors = [*map(copy, point.factors), *indicators]
            point = FixedPoint(
                factors, [*point.states, *states], network.fitting, self.mass
            ).solved()
        departures, values = [one for one, _ in stated], [own for _, own in stated]
        return NetworkEstimate(self, network, point, departures, values)

    def unanswered(self, departure: Departure) -> np.ndarray:
        lacking = self.cases.column(departure.variable) == MISSING
        kernel, found = self.network().completing((), ()), np.zeros(departure.values.shape)
        completed, node = kernel(self.mar.log_cells), self.structure.position(departure.variable)
        for group in np.ndindex(found.shape[:-1]):
            mass = self.mass * lacking * (self.cases.columns(departure.by) == group).all(axis=1)
            table = self.structure.table(self.in_table_order(completed.counts(mass)), node)
            found[group] = table.reshape(-1, found.shape[-1]).sum(axis=0)
        return found

    @cached_property
    def root(self) -> Any:
        design = self.cases.design
        return design.root() * (np.sqrt(design.inflation) / overall_case_weight(self.cases))

    def draws(
        self,
        departures: Sequence[Departure],
        values: Sequence[np.ndarray],
        size: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws (size, cell), and the estimate at the most central of the departures' values."""
        surface, structure = Surface(departures, values, is_prior=True), self.structure
        centre = self.at(departures, surface.nodes[0])
        cells, (shared, separate) = centre.cells, centre.deviations()
        normal = rng.standard_normal((shared.shape[1], size))
        others = [np.log(self.at(departures, node).cells) for node in surface.nodes[1:]]
        draws = np.empty((size, structure.size))
        for rows in structure.rows_by_size.values():
            for some in np.array_split(rows, 1 + rows.size * size // NUMBERS_AT_ONCE):
                found = share_draws(cells[some], shared[some], normal, separate[some], rng)
                if others:
                    logs = [np.log(cells[some]), *(one[some] for one in others)]
                    found = moved_draws(found, cells[some], np.exp(surface(logs, some.shape)))
                draws[:, some] = found
                report("drawing")
        return draws, cells


@dataclass(frozen=True, eq=False)
class NetworkEstimate:
    """A fixed point of EM. If ``departures`` remain, they complete the cases for a refit."""

    estimator: NetworkEstimator
    network: SelectionNetwork
    point: FixedPoint
    departures: Sequence[Departure]
    values: Sequence[np.ndarray]

    @cached_property
    def _completed(self) -> Any:
        kernel: TreeKernel = self.network.completing(self.departures, self.values)
        return kernel(self.point.log_cells)

    @cached_property
    def _final(self) -> FixedPoint:
        if not self.departures:
            return self.point
        point, structure = self.point, self.estimator.structure
        nodes, counts = len(structure.nodes), self._completed.counts(point.mass)[: structure.size]
        factors = list(map(copy, point.factors[:nodes]))
        return FixedPoint(factors, point.states[:nodes], FixedCounts(counts), point.mass).solved()

    @cached_property
    def cells(self) -> np.ndarray:
        return self.estimator.tables(self._final)

    def _response(self, mass: np.ndarray | None, noise: np.ndarray | None) -> np.ndarray:
        """The change in the log tables when the masses change, or the prior's noise does."""
        point, first, size = self.point, self.point.linearisation, self.estimator.structure.size
        if mass is not None:
            moved = first.solve(point.completed.counts(mass))[0]
        else:
            assert noise is not None
            moved = first.to_prior(noise)
            moved += first.solve(first.missing_information(moved))[0]
        if not self.departures:
            return moved[:size]
        last, counts = self._final.linearisation, self._completed.covariance(point.mass, moved)
        if mass is not None:
            return last.to_counts((counts + self._completed.counts(mass))[:size])
        assert noise is not None
        return last.to_counts(counts[:size]) + last.to_prior(noise[: last.prior_sources])

    def deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """How the tables (cell, direction) answer the noise that rows share, and their own."""
        root, linearisation = self.estimator.root, self.point.linearisation
        in_rows = linearisation.touches_one_row
        groups = [
            merging(root.shape[0], SAMPLING_DIRECTIONS).T,
            _among(~in_rows, COEFFICIENT_DIRECTIONS),
            _among(in_rows, ROW_DIRECTIONS),
        ]
        linearisation.expect_directions(sum(one.shape[1] for one in groups))
        step = max(NUMBERS_AT_ONCE // max(len(in_rows), len(self.point.log_cells), *root.shape), 1)
        found = []
        for kind, sources in enumerate(one.tocsc() for one in groups):
            parts = [np.empty((self.estimator.structure.size, 0))]
            for start in range(0, sources.shape[1], step):
                noise = sources[:, start : start + step].toarray()
                parts.append(self._response(*((None, noise) if kind else (root.T @ noise, None))))
                report("finding the spread")
            found.append(self.cells[:, None] * self.estimator.in_table_order(np.hstack(parts)))
        return np.hstack(found[:2]), found[2]

    def answer(self, query: Query) -> Answer:
        estimator, point = self.estimator, self.point
        tree = QueryTree(estimator.structure, query)

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            first, size = point.linearisation, estimator.structure.size
            gradient = np.zeros((len(point.log_cells), gradients.shape[-1]))
            gradient[:size] = tree.log_gradient(self.cells, gradients)[estimator.order]
            of_patterns, of_prior = 0.0, np.zeros((first.prior_sources, gradient.shape[1]))
            if self.departures:
                last = self._final.linearisation
                of_prior[: last.prior_sources] = last.prior_influence(gradient[:size])
                gradient[:size] = last.to_counts(gradient[:size])
                of_patterns = self._completed.means(gradient)
                gradient = self._completed.covariance(point.mass, gradient)
            moved, total = first.solve(gradient)
            of_patterns = of_patterns + point.completed.means(moved)
            return estimator.root @ of_patterns, of_prior + first.prior_influence(total)

        width = max(len(point.log_cells), len(point.mass), len(tree.codes))
        return Answer(tree.shares(self.cells[None])[0], influence, width)

    def drawn_log_cells(self, rng: np.random.Generator) -> np.ndarray:
        """Those of one draw of the parameters, before any departures complete the cases."""
        cases = self.estimator.cases
        weights = cases.counts if cases.weights is None else cases.weights
        mass = cases.design.resampled(weights, rng) / overall_case_weight(cases)
        return self.point.resampled(mass, rng).log_cells


def _among(chosen: np.ndarray, groups: int) -> Any:
    """A matrix (source, group) that merges the chosen sources, and leaves out the others."""
    from scipy.sparse import eye_array

    return eye_array(len(chosen), format="csc")[:, chosen] @ merging(int(chosen.sum()), groups).T
