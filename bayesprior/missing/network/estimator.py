"""A network answers from its tables: a factor for each node, with a junction tree as the E step.

Under odds or shares, the factors are fitted once more, to the counts as those complete them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.dirichlet import TINY
from ...core.errors import DataError
from ...core.progress import report
from ...core.settings import MOST_VALUES, Settings
from ..ask.bounds import Interval, Tally
from ..ask.departures import Departure, Values, central
from ..ask.population import Population
from ..ask.quantities import Quantity
from ..ask.query import Query
from ..categorical.estimator import Estimator, Plan
from ..categorical.profile import over_values
from ..categorical.spread import Answer, Influence
from ..data.cases import MISSING, Cases, all_codes
from ..data.imputing import Completion
from ..data.limits import chunks, require_room
from ..data.weights import case_weight, sampling_root, scaled_weights
from ..factors.draws import merging, moved_draws, share_draws
from ..factors.em import FixedPoint
from ..factors.regression import Regression
from ..factors.rows import DirichletRows, LearntRows, has_regression
from ..factors.tuning import EM_TOLERANCE, FEW_LEVELS, NOISE_GROUPS
from .check import conflicts
from .counts import Counts, centred_pseudo_counts
from .latent import starts, unnamed_nodes
from .naming import NetworkNaming
from .query import QueryTree, shares_of, table_asked
from .structure import Structure

# Whatever needs numba is imported where it is used, so that bounds start fast.
if TYPE_CHECKING:
    from .kernel import TreeKernel


class NetworkEstimator(Estimator):
    """Under the learnt prior. ``counts`` has the pseudo-counts of the bounds.

    Where there are local modes, ``start`` is a function that gives the best tables.
    """

    def __init__(self, structure: Structure, cases: Cases, start: Any = None) -> None:
        super().__init__(cases)
        self.start = start
        self.structure, self._completers = structure, dict[Any, Any]()
        self._last: tuple[bytes, Any] = b"", None

    @cached_property
    def counts(self) -> Counts:
        return Counts(self.structure, self.cases, centred_pseudo_counts(self.structure, self.cases))

    @cached_property
    def _stacks(self) -> list[list[int]]:
        """Nodes whose tables can lie end to end in one factor."""
        found: dict[Any, list[int]] = {}
        for node in range(len(self.structure.nodes)):
            found.setdefault(self._stack_of(node), []).append(node)
        return list(found.values())

    def _stack_of(self, node: int) -> Any:
        shape = self.structure.table_shape(node)
        return (shape[-1], has_regression(shape)) if shape[-1] <= FEW_LEVELS else node

    @cached_property
    def _places(self) -> list[np.ndarray]:
        """For each factor, the positions (level, row) of its cells among the tables'."""
        structure, cells = self.structure, np.arange(self.structure.size)
        return [
            np.vstack([structure.table(cells, n).reshape(-1, structure.shape[n]) for n in nodes]).T
            for nodes in self._stacks
        ]

    @cached_property
    def kernel(self) -> "TreeKernel":
        from .junction.tree import JunctionTree
        from .kernel import TreeKernel

        tree = JunctionTree(self.structure, self.cases.codes)
        return TreeKernel(tree, np.concatenate(self._places, axis=None))

    def _factors(self, filled: np.ndarray, squares: np.ndarray) -> list[DirichletRows]:
        """From the tables' completed sums of w and of w^2."""
        structure, factors = self.structure, list[DirichletRows]()
        for nodes, places in zip(self._stacks, self._places, strict=True):
            units = case_weight(filled[places].sum(axis=0), squares[places].sum(axis=0))
            if has_regression(structure.table_shape(nodes[0])):
                names = [[structure.nodes[at] for at in structure.families[n]] for n in nodes]
                rows = [all_codes(structure.table_shape(node)[:-1]) for node in nodes]
                regressions = map(partial(Regression.of, self.counts.cases), names, rows)
                factors.append(LearntRows([*regressions], units))
            else:
                factors.append(DirichletRows(np.tile(units / len(places), (len(places), 1)), units))
        return factors

    def first_points(self, cores: int | None = None) -> list[FixedPoint]:
        """Where EM sets out from. Nodes that are seldom seen make local modes, and need several."""
        kernel, counts, found = replace(self.kernel, cores=cores), self.counts, []
        recorded = np.maximum(counts.certain - counts.prior, 0)[kernel.places]
        for cells in self._starts():
            completed = kernel(np.log(cells[kernel.places]))
            filled = squares = completed.expect(self.mass)[1]
            if self.cases.weights is not None:
                squares = completed.expect(scaled_weights(self.cases)[1])[1]
            factors = self._factors(*map(self.in_table_order, (filled, squares)))
            found.append(FixedPoint.start(factors, filled, kernel, self.mass).learnt(recorded))
        return found

    def _starts(self) -> np.ndarray:
        return starts(self.counts) if self.start is None else self.start()[None]

    @cached_property
    def mar(self) -> FixedPoint:
        return self.first_points()[0].solved(EM_TOLERANCE)

    def in_table_order(self, values: np.ndarray) -> np.ndarray:
        ordered = np.empty_like(values)
        ordered[self.kernel.places] = values
        return ordered

    def _completing(self, departures: Sequence[Departure], values: Values) -> Any:
        """MAR's fit with every blank filled, by the odds and shares of one point."""
        from scipy.sparse import csr_array

        from .completion import NetworkCompleter

        key, values = tuple((one.kind, one.axes) for one in departures), [x[0] for x in values]
        if key not in self._completers:
            self._completers[key] = NetworkCompleter(self.structure, self.cases.codes, departures)
        completer = self._completers[key]
        shares, copies = completer.divide(np.ones(len(self.mass)), values), len(completer.origins)
        split = csr_array((shares, completer.origins, np.arange(copies + 1)))
        odds = completer.cells(np.empty(0), values)
        return replace(self.kernel, tree=completer.tree, split=split, odds=odds)(self.mar.log_cells)

    def _refitted(self, departures: Sequence[Departure], values: Values) -> tuple[FixedPoint, Any]:
        """The final factors, and the completed cases that they were fitted to, if not MAR's."""
        if not departures:
            return self.mar, None
        key = repr([(one.kind, one.axes) for one in departures]).encode()
        key += np.concatenate(values, axis=None).tobytes()
        if (last := self._last)[0] != key:
            completed = self._completing(departures, values)
            last = self._last = key, (self.mar.refitted(completed.expect(self.mass)[1]), completed)
        return last[1]

    def tables_at(self, departures: Sequence[Departure] = (), values: Values = ()) -> np.ndarray:
        """The estimate (cell,), at the first point of these values."""
        point, _ = self._refitted(departures, [one[:1] for one in values])
        return self.in_table_order(np.exp(point.log_cells))

    def answer(
        self,
        query: Query,
        departures: Sequence[Departure] = (),
        values: Values = (),
        population: Population | None = None,
    ) -> Answer:
        if population is not None:
            return self._reweighted(query, departures, values, population)
        final, completed = self._refitted(departures, values)
        cells, tree = self.tables_at(departures, values), QueryTree(self.structure, query)

        def influence(gradients: np.ndarray) -> Influence:
            gradient = tree.log_gradient(cells, gradients[:, :, 0])[self.kernel.places]
            if completed is None:
                return Influence(0.0, gradient, 0.0, gradient[:0])
            of_counts, of_prior = final.linearisation.influence(gradient, 0)
            of_cells = completed.covariance(self.mass, of_counts)
            return Influence(completed.means(of_counts), of_cells, of_prior, gradient[:0])

        width = max(len(cells), len(self.mass), len(tree.codes))
        return Answer(tree.shares(cells[None]), influence, width)

    def _reweighted(
        self, query: Query, departures: Sequence[Departure], values: Values, population: Population
    ) -> Answer:
        joint = population.joint(query)
        found = self.answer(joint, departures, values)
        codes = all_codes(self.cases.sizes(joint.target))
        mass, own = found.shares[0, 0], codes[:, : len(population.variables)]
        factors = population.factors(own, mass[:, None])
        columns = dict(zip(joint.target, codes.T, strict=True))
        shares, back = query.of_cells(columns.__getitem__, np.ones(1), mass * factors[:, 0])

        def influence(gradients: np.ndarray) -> Influence:
            pulls, weights = back(gradients[:, :, 0]), mass * factors[:, 0]
            pulls -= population.explained(own, weights, weights[:, None] * pulls)
            return found.influence((pulls * factors)[None, :, None])

        return Answer(shares[None], influence, found.width)

    def unanswered(self, departure: Departure) -> np.ndarray:
        lacking = self.cases.column(departure.variable) == MISSING
        completed, found = self._completing((), ()), np.zeros(departure.values.shape)
        for group in np.ndindex(found.shape[:-1]):
            mass = self.mass * lacking * (self.cases.columns(departure.by) == group).all(axis=1)
            cells = self.in_table_order(completed.expect(mass)[1])
            table = self.structure.table(cells, self.structure.position(departure.variable))
            found[group] = table.reshape(-1, found.shape[-1]).sum(axis=0)
        return found

    def _deviations(self, final: FixedPoint, completed: Any) -> tuple[np.ndarray, bool]:
        """How the log tables (cell, source) answer the noise, and if from their curvature alone."""
        first = self.mar.linearisation
        if completed is None and self.cases.weights is None and first.is_dense_for(NOISE_GROUPS):
            return first.roots[0], True
        root, moved, direct = sampling_root(self.cases), [], []
        sources = merging(root.shape[0] + first.prior_sources).T
        for some in chunks(sources.shape[1], max(sources.shape[0], root.shape[1])):
            of_sampling, of_prior = np.split(sources[:, some].toarray(), [root.shape[0]])
            mass = root.T @ of_sampling
            moved.append(first.to_noise(mass, of_prior, NOISE_GROUPS))
            if completed is not None:
                last = final.linearisation
                direct.append(last.to_counts(completed.counts(mass)) + last.to_prior(of_prior))
        logs, unseen = np.hstack(moved), np.zeros(1)
        units = np.concatenate([np.tile(one.units, one.shape[0]) for one in final.factors])
        if first.is_dense_for(NOISE_GROUPS):
            unseen = units * (first.roots[0] ** 2).sum(axis=1) / ((logs**2).sum(axis=1) + TINY) - 1

        def floored(own: np.ndarray, point: FixedPoint) -> np.ndarray:
            """Residuals miss part of the variance of a cell with no case, which curvature shows."""
            cases = point.expectation[1] / units
            return own * np.sqrt(1 + unseen.clip(0) * np.exp(-cases))[:, None]

        logs = floored(logs, self.mar)
        if completed is not None:
            logs = last.to_counts(completed.covariance(self.mass, logs))
            logs += floored(np.hstack(direct), final)
        return logs, False

    def cell_draws(self, plan: Plan, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        structure, size, centre = self.structure, settings.size, central(*plan[1:])
        cells = self.tables_at(plan.departures, centre)
        logs, is_curvature = self._deviations(*self._refitted(plan.departures, centre))
        deviations = cells[:, None] * self.in_table_order(logs)
        draws, seed = np.empty((size, structure.size)), settings.seed()
        if plan.is_random:
            sd = np.linalg.norm(deviations, axis=1)

            def tables(values: Values) -> np.ndarray:
                return self.tables_at(plan.departures, values)[None]

            draws = over_values(tables, *plan[1:], 1, lambda _: 10 * sd)(plan.values)
        for rows in structure.rows_by_size.values():
            for chunk in chunks(len(rows), size * rows.shape[1] // 8):
                report("drawing")
                some = rows[chunk]
                found = share_draws(cells[some], deviations[some], size, seed, is_curvature)
                if plan.is_random:
                    found = moved_draws(found, cells[some], draws[:, some])
                draws[:, some] = found
        draws.flags.writeable = False
        return draws.reshape(settings.chains, settings.draws, -1), cells

    def check_plan(self, plan: Plan, settings: Settings) -> None:
        size = settings.size * self.structure.size
        remedy = "Ask for fewer draws or chains, or use em() for the estimate alone."
        require_room(size, MOST_VALUES, "The draws would have {} cells", remedy)
        for name in (one.variable for one in plan.departures):
            if self.structure.position(name) in unnamed_nodes(self.counts):
                raise DataError(
                    f"{name!r} is never recorded, so its levels are arbitrary names, and odds or "
                    "shares for them mean nothing. Leave it out of MNAR."
                )

    def parameter_draws(self, copies: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        draws = super().parameter_draws(copies, rng)
        return draws if self.is_exact else map(self.in_table_order, draws)

    def completions(
        self,
        plan: Plan,
        draws: Iterator[np.ndarray],
        codes: np.ndarray,
        counts: np.ndarray,
        rng: Any,
    ) -> Iterator[Completion]:
        from .completion import NetworkCompleter, complete_rows

        completer = NetworkCompleter(self.structure, codes, plan.departures)
        for copy, tables in enumerate(draws):
            yield complete_rows(completer, tables, [one[copy] for one in plan.values], counts, rng)

    def of_complete_cases(self) -> "NetworkEstimator":
        return NetworkEstimator(self.structure, self._complete_cases())

    def shares_of(self, cells: np.ndarray, query: Query) -> np.ndarray:
        return shares_of(self.structure, cells, query)

    def labelled(self, posterior: Any) -> dict[str, Any]:
        """The tables are views of one array."""
        structure, names, found = self.structure, NetworkNaming(self.structure), {}
        for node, name in enumerate(structure.nodes):
            table = structure.table(posterior.cells, node)
            found[names.table(name)] = names.labelled(table, (*structure.parents[name], name))
        for departure, values in zip(*posterior.plan[1:], strict=True):
            if departure.is_random:
                values = values.reshape(*posterior.sample, *values.shape[1:])
                found[names.name(departure)] = names.labelled(values, departure.axes)
        return found

    def tally(self, query: Query) -> Tally | None:
        node = table_asked(self.structure, query)
        return None if node is None else self.counts.tally(node, query)

    def outer_bounds(self, query: Query) -> Interval:
        from .bounds.outer import query_bounds

        return query_bounds(self.counts, query)

    def is_modelled(self, query: Query, population: Population | None = None) -> bool:
        return True

    def remarks(self, quantity: Quantity, mean: np.ndarray | None = None) -> dict[str, np.ndarray]:
        if quantity.query.intervened or quantity.query.adjust:
            return {}
        mean = quantity.of(self.estimate(quantity.query)) if mean is None else mean
        return conflicts(self.cases, quantity, mean)

    def _associations(self, query: Query) -> list[Sequence[str]]:
        """The edges that the answer rests on, apart from those of a latent node."""
        structure, is_recorded = self.structure, self.cases.codes.max(axis=0) > MISSING
        needed = structure.ancestral(map(structure.position, query.unadjusted.variables))
        edges = [[*map(structure.position, edge)] for edge in structure.edges]
        kept = [edge for edge in edges if edge[1] in needed and is_recorded[edge].all()]
        return [[structure.nodes[node] for node in edge] for edge in kept]

    def describe(self) -> str:
        return "Prior: learnt. Each node's rows are shrunk towards a regression on its parents."

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        missing = {
            name: [*filter(None, found)] for name, found in self.cases.missing_labels.items()
        }
        return {"class": "network", "parents": dict(self.structure.parents), "missing": missing}, {}
