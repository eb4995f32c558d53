"""A table's answer is its completed counts: the mass of every completion, under any departure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...core.dirichlet import TINY
from ..ask.bounds import Tally, complete_cases, pseudo_case, tally
from ..ask.departures import Departure, Values
from ..ask.population import Population
from ..ask.query import Query
from ..categorical.estimator import DirichletEstimator, Estimator, Plan, recoded
from ..categorical.posterior import margins
from ..categorical.spread import Answer, Influence
from ..data.cases import Cases
from ..data.imputing import Completion
from ..data.limits import NUMBERS_AT_ONCE, SINGLE_ROUNDING
from ..data.weights import case_weight, scaled_weights
from ..factors.em import FixedPoint
from ..factors.regression import Regression
from ..factors.rows import DirichletRows, LearntRows, has_regression
from .completions import Completions, Tilt
from .crosstab import Calibration, Crosstab, Standardisation, Tabulated
from .enumeration import Enumeration
from .naming import PROBABILITY, PROBABILITY_MAR, TableNaming

_MOST_IDATA_CELLS = 500  # the joint table costs as much as that many queries


class TableEstimator(Estimator):
    """Under the learnt prior. ``codes``, ``mass`` and ``squares`` are the patterns'."""

    def __init__(self, cases: Cases) -> None:
        super().__init__(cases)
        self.variables = (*cases.always_observed, *cases.blank_order)
        self.codes, self.squares = cases.columns(self.variables), scaled_weights(cases)[1]
        self._last: tuple[str, Any] = "", None  # a grid asks the same query at every point

    @cached_property
    def _completions(self) -> Completions:
        sizes = dict(zip(self.variables, self.cases.sizes(self.variables), strict=True))
        return Completions(sizes, self.codes, self.mass)

    @cached_property
    def _enumeration(self) -> Enumeration:
        return Enumeration(self._completions, self.cases.blank_order)

    def _rows(
        self, cases: Cases, names: Sequence[str], codes: np.ndarray, units: np.ndarray, **own: str
    ) -> DirichletRows:
        """The factor of the last of these variables, in some rows of the others."""
        if has_regression(shape := cases.sizes(names)):
            return LearntRows([Regression.of(cases, names, codes, **own)], units)
        return DirichletRows(np.outer(np.full(shape[-1], 1 / shape[-1]), units), units)

    def _start(self, mass: np.ndarray) -> FixedPoint:
        """With the blanks of these masses spread as the recorded answers are."""
        cases, enumeration, logs, factors = self.cases, self._enumeration, [np.empty(0)], []
        pairs = list(zip(cases.sizes(cases.blank_order), enumeration.rows, strict=True))
        for name, (levels, rows) in zip(cases.blank_order, pairs, strict=True):
            recorded = np.bincount(cases.column(name) + 1, cases.counts, levels + 1)[1:]
            logs.append(np.log(recorded + 0.5).repeat(len(rows)))
        completed, start = enumeration.fitting(np.concatenate(logs)), 0
        counts, *sums = (completed.expect(one)[1] for one in (mass, self.mass, self.squares))
        for levels, rows in pairs:
            own = (one[start : start + levels * len(rows)].reshape(levels, -1) for one in sums)
            units = case_weight(*(one.sum(axis=0) for one in own))
            factors.append(self._rows(cases, self.variables[: rows.shape[1] + 1], rows, units))
            start += factors[-1].size
        return FixedPoint.start(factors, counts, enumeration.fitting, self.mass)

    @cached_property
    def mar(self) -> FixedPoint:
        return self._start(self.mass).learnt(self._enumeration.recorded_counts()).solved()

    @cached_property
    def _shares_under_mar(self) -> np.ndarray:
        return self._enumeration.whole(self.mar.log_cells).shares

    def _under_mar(self, of_patterns: np.ndarray) -> np.ndarray:
        return of_patterns[self._completions.pattern] * self._shares_under_mar

    def estimate_within(self) -> np.ndarray:
        """EM's estimate of the flat table, within each stratum of the always-observed variables."""
        cells = self._completions.by_cell(self._under_mar(self.mass)) + TINY
        rows = cells.reshape(math.prod(self.cases.sizes(self.cases.always_observed)), -1)
        return (rows / rows.sum(axis=1, keepdims=True)).ravel()

    def _pseudo_counts(self, query: Query, mass: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """What an answer adds to the completed counts (group, outcome)."""
        return pseudo_case(self.cases, query, mass, squares)

    def _tabulator(
        self, query: Query, population: Population | None
    ) -> Callable[[np.ndarray], Tabulated]:
        cases, completions, factors = self.cases, self._completions, np.ones(1)
        if population is not None:
            calibration = Calibration(completions, cases, population)
            factors = calibration.factors(self._under_mar(self.mass)[:, None])[:, 0]
        sums = self._under_mar(self.mass) * factors, self._under_mar(self.squares) * factors**2
        found: Callable[[np.ndarray], Tabulated]
        if query.adjust:
            own = recoded(cases, query)
            rows = partial(self._rows, own, own.variables, unshrunk=query.by[-1])
            found = Standardisation(completions, query, *sums, rows)
        else:
            mass, squares = (completions.by_pattern(one)[: len(cases.codes)] for one in sums)
            units = pseudo_case(cases, query, mass, squares)[:, 0] / query.even_shares()[0]
            prior = self._pseudo_counts(query, mass, squares)
            prior = prior if population is None else prior * population.share_of_prior(query)
            found = Crosstab(completions, query, prior, units)
        return found if population is None else partial(calibration, found)

    def points_at_once(self, query: Query) -> int:
        width = len(self._completions) + math.prod(query.shape)
        return 1 if query.adjust else max(NUMBERS_AT_ONCE // (16 * width), 1)

    def answer(
        self,
        query: Query,
        departures: Sequence[Departure] = (),
        values: Values = (),
        population: Population | None = None,
    ) -> Answer:
        completions, transposed = self._completions, self._enumeration.whole.transposed
        key = repr((query, population and population.to_saved()))
        if (last := self._last)[0] != key:
            last = self._last = key, self._tabulator(query, population)
        tilt = Tilt(completions, departures)
        within, shares = tilt.shares(self._shares_under_mar[:, None], tilt.padded(values))
        mass = self.mass[completions.pattern, None] * shares
        found, is_learnt = last[1](mass), not isinstance(self, DirichletEstimator)

        def influence(gradients: np.ndarray) -> Influence:
            of_masses, of_own_prior = found.influence(gradients)
            of_patterns = completions.by_pattern(of_masses * shares[..., None])
            of_masses -= tilt.by_segment(of_masses * within[..., None])[tilt.by_segment.bins]
            reach = None
            if is_learnt:
                moves = np.sqrt(tilt.by_segment(of_masses**2 * within[..., None]))
                reach = np.einsum("sp,spk->pk", tilt.by_segment(mass), moves).ravel()
            of_masses *= mass[..., None]
            of_cells = transposed @ of_masses.reshape(len(mass), -1)
            of_patterns = of_patterns.reshape(len(self.mass), -1)
            return Influence(of_patterns, of_cells, 0.0, of_own_prior, reach)

        def response(of_patterns: np.ndarray, of_cells: np.ndarray) -> np.ndarray:
            logs = transposed.T @ of_cells
            logs -= tilt.by_segment(logs * within)[tilt.by_segment.bins]
            change = of_patterns[completions.pattern] * shares + mass * logs
            step = SINGLE_ROUNDING / (np.abs(change).max() + TINY)
            return (last[1](mass + step * change).shares - found.shares) / step

        width = max(len(mass), transposed.shape[0], found.width)
        is_plain = is_learnt and not query.adjust
        return Answer(found.shares, influence, width, response if is_plain else None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": ("", None)}

    def unanswered(self, departure: Departure) -> np.ndarray:
        (place,), size = Tilt(self._completions, [departure]).places, departure.values.size
        found = np.bincount(place, self._under_mar(self.mass), size)
        return found[:size].reshape(departure.values.shape)

    def _weights(self, cells: np.ndarray) -> np.ndarray:
        """Each completion's weight within its pattern, from one of ``parameter_draws``."""
        return self._enumeration.whole(np.log(cells)).shares

    def completions(
        self,
        plan: Plan,
        draws: Iterator[np.ndarray],
        codes: np.ndarray,
        counts: np.ndarray,
        rng: Any,
    ) -> Iterator[Completion]:
        completions, order = self._completions, [*map(self.cases.axis, self.variables)]
        # A row of count 0 may match no pattern. It stands for no case, so any levels will do.
        pattern = completions.pattern_of(codes[:, order]).clip(0)
        tilt = Tilt(completions, plan.departures)
        for copy, cells in enumerate(draws):
            padded = tilt.padded([one[[copy]] for one in plan.values])
            shares = tilt.shares(self._weights(cells)[:, None], padded)[1][:, 0]
            found = completions.drawn(pattern, counts, shares, rng)
            yield found._replace(codes=found.codes[:, np.argsort(order)])

    def of_complete_cases(self) -> "TableEstimator":
        return TableEstimator(self._complete_cases())

    def shares_of(self, cells: np.ndarray, query: Query) -> np.ndarray:
        return query.shares(cells, self.cases.variables)

    def joint_draws(self, posterior: Any, under_mar: bool = False) -> np.ndarray:
        """With axes (chain, draw, *variables)."""
        if under_mar and posterior.plan.departures:
            if PROBABILITY_MAR in posterior.arrays:
                return posterior.arrays[PROBABILITY_MAR]
            posterior = replace(posterior, plan=Plan(posterior.method), stored=None)
        if posterior.cells is not None:
            return posterior.cells
        draws = posterior.draws(Query.parse(self.cases.levels, self.cases.variables))
        return draws.reshape(*posterior.sample, *self.cases.shape)

    def labelled(self, posterior: Any) -> dict[str, Any]:
        cases, naming, plan = self.cases, TableNaming(self.cases), posterior.plan
        found = naming.uncertain_values(plan.departures, plan.values, posterior.sample)
        cells = math.prod(cases.shape)
        if posterior.cells is None and (
            cells > _MOST_IDATA_CELLS or cells * len(self._completions) > 2.5 * NUMBERS_AT_ONCE
        ):
            return margins(posterior, cases) | found
        names = [PROBABILITY, PROBABILITY_MAR][: 1 + bool(plan.departures)]
        tables = {name: self.joint_draws(posterior, name == PROBABILITY_MAR) for name in names}
        return {name: naming.labelled(x, cases.variables) for name, x in tables.items()} | found

    def tally(self, query: Query) -> Tally:
        sums = scaled_weights(self.cases)
        return tally(self.cases, query, pseudo_case(self.cases, query, *sums), sums[0])

    def identified(self, query: Query, plan: Plan) -> np.ndarray:
        return np.broadcast_to(complete_cases(self.cases, query)[:, None] > 0, query.shape)

    def describe(self) -> str:
        found = [one.describe() for factor in self.mar.factors for one in factor.regressions]
        if len(found) > 4:
            found[4:] = [f"and {len(found) - 4} more regressions"]
        return f"Prior: learnt. {'; '.join(found) or 'Each group has one pseudo-case'}."

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return {"class": "table"}, {}
