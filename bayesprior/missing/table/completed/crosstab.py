"""A query's shares from the weights of the completions, and how each of those weights moves them.

A group's shares are its completed, weighted counts, as a survey's are. Under the learnt prior a
small group is instead shrunk towards a regression of the target on the query's other variables, and
so is every stratum of a standardised contrast.
"""

from collections.abc import Callable
from copy import copy
from functools import cache

import numpy as np
from scipy import sparse

from ....core.errors import DataError
from ...bounds import even_prior
from ...data.cases import CODE, Cases, distinct_rows
from ...data.weights import case_weight
from ...dirichlet import TINY
from ...linearised.answers import Answer
from ...linearised.learning import first_rows, learn, with_propensity
from ...linearised.regression import Predictors
from ...linearised.rows import DirichletRows, Response
from ...linearised.tuning import FEWEST_CLUSTERS
from ...policy import MOST_CROSSTAB_CELLS, SMOOTHED_GROUP_CASES
from ...query import Query
from ...results.population import Population
from ..patterns import all_codes
from .links import Links

_MOST_PROPENSITIES = 4  # each costs a regression, and a contrast seldom has more groups


class Crosstab:
    """Where each link falls among a query's *rows* and outcomes.

    A row is one of the query's groups or, under ``adjust``, a group in a stratum that has cases.
    ``mass`` and ``squares`` are the links' sums of w and w^2 under MAR.
    """

    def __init__(
        self,
        cases: Cases,
        links: Links,
        query: Query,
        mass: np.ndarray,
        squares: np.ndarray,
        is_learnt: bool,
        population: Population | None,
    ) -> None:
        self.query, self.population = query, population
        if population is not None:
            codes = np.column_stack([*map(links.column, population.variables)])
            first, self._known_cell = distinct_rows(codes, cases.sizes(population.variables))
            self._known_codes = codes[first]
            self._by_known_cell = _adding(self._known_cell, len(first))
            factors = self._calibration(mass)
            mass, squares = mass * factors, squares * factors**2
        plain, outcomes = query.unadjusted, query.shape[1]
        outcome = query.outcomes_of(links.column)
        shape = tuple(len(query.levels[name]) for name in plain.given)
        columns = [query.recoded(name, links.column) for name in plain.given]
        given = np.column_stack([np.empty((len(links), 0), CODE), *columns])
        rows = self._rows(given[(outcome >= 0) & (mass > 0)], shape)
        both = np.vstack([rows, given])
        first, place = distinct_rows(both, shape)
        self._wanted, place = place[: len(rows)], place[len(rows) :]
        row = np.full(len(first), -1)
        row[self._wanted] = np.arange(len(rows))
        row = np.where(outcome >= 0, row[place], -1)
        self._cell = np.where(row >= 0, row * outcomes + outcome, len(rows) * outcomes)

        totals, sums = (np.bincount(row + 1, one, len(rows) + 1)[1:] for one in (mass, squares))
        self._units = case_weight(totals, sums)[:, None]
        cases_in_row = totals / self._units[:, 0]
        is_known = population is not None and population.fixes(query)
        self._prior = np.full((len(rows), outcomes), TINY)
        if is_learnt and not query.adjust and not is_known:
            self._prior = even_prior(cases, query)
        self._doubted = np.zeros(len(rows), dtype=bool)
        if query.given and not query.adjust and not is_known:
            clusters = cases.design.clusters_in(query.groups_of(cases.column), len(rows))
            self._doubted = (clusters < FEWEST_CLUSTERS) | (cases_in_row < 1)

        self._smoothed = np.zeros((len(rows), 1))
        if is_learnt and query.given and not is_known:
            fading = np.interp(cases_in_row, SMOOTHED_GROUP_CASES, (1, 0))
            self._smoothed[:, 0] = 1 if query.adjust else fading
        self._regression: DirichletRows | None = None
        if self._smoothed.any() and outcomes * len(first) <= MOST_CROSSTAB_CELLS // 10:
            size = outcomes * len(first)
            self._regression_cell = np.where(outcome >= 0, outcome * len(first) + place, size)
            recorded = ~np.any([links.is_blank(name) for name in plain.variables], axis=0)
            counts, sums, known = (
                np.bincount(self._regression_cell, one, size + 1)[:-1]
                for one in (mass, squares, mass * recorded)
            )
            units = case_weight(*(one.reshape(outcomes, -1).sum(axis=0) for one in (counts, sums)))
            predictors = Predictors(both[first], shape)
            if query.adjust:
                in_row = counts.reshape(outcomes, -1).sum(axis=0) / units
                predictors = _with_propensities(predictors, in_row)
            start = first_rows(predictors, outcomes, units)
            self._regression, self._state = learn(start, start.start(counts), counts, known)
        else:
            self._smoothed[:] = 0

    def _rows(self, given: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The rows' codes of the given variables. Sets each row's ``_group``."""
        query, held = self.query, len(self.query.fixed)
        fixed = np.array(list(query.fixed.values()), dtype=CODE)
        if query.adjust:
            strata = given[(given[:, :held] == fixed).all(axis=1), held:-1]
            strata = strata[distinct_rows(strata, shape[held:-1])[0]]
            compared = np.tile(np.arange(shape[-1]), len(strata))
            free = np.column_stack([strata.repeat(shape[-1], axis=0), compared])
        else:
            free = all_codes(shape[held:])
        self._group = np.zeros(len(free), dtype=np.intp)
        for name in query.by:
            column = free[:, query.unadjusted.by.index(name)]
            self._group = self._group * len(query.levels[name]) + column
        if len(np.unique(self._group)) < query.shape[0]:
            raise DataError("adjust= standardises to each group's own cases, and a group has none.")
        self._by_group = _adding(self._group, query.shape[0])
        return np.column_stack([np.tile(fixed, (len(free), 1)), free]).astype(CODE)

    def _calibration(self, mass: np.ndarray) -> np.ndarray:
        assert self.population is not None
        totals = (self._by_known_cell @ mass)[:, None]
        return self.population.factors(self._known_codes, totals)[self._known_cell, 0]

    def tally(self, mass: np.ndarray) -> Answer:
        """The shares from the links' masses. Its ``influence`` is by link, not by source.

        The second part of that influence is the response to the noise of this step's own prior.
        """
        population, adjust, smoothed = self.population, self.query.adjust, self._smoothed
        factors = np.ones(len(mass)) if population is None else self._calibration(mass)
        mass = mass * factors
        counts = np.bincount(self._cell, mass, self._prior.size + 1)[:-1].reshape(self._prior.shape)
        totals = (counts + self._prior).sum(axis=1, keepdims=True)
        direct = mixed = (counts + self._prior) / totals
        if self._regression is not None:
            shrunk, response = self._shrunk(mass)
            mixed = direct + smoothed * (shrunk - direct)
        weights = np.ones((len(counts), 1))
        if adjust:
            compared = len(self.query.levels[self.query.by[-1]])
            in_stratum = totals.reshape(-1, compared).sum(axis=1).repeat(compared)
            in_group = (self._by_group @ in_stratum)[self._group, None]
            weights = in_stratum[:, None] / in_group
        shares = self._by_group @ (weights * mixed)
        doubted = self._prior + self._doubted[:, None] * counts
        sd = np.sqrt(doubted * self._units * (totals / (totals + self._units)))[..., None]

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            own, width = gradients[self._group], gradients.shape[-1]
            centred = own - (own * direct[..., None]).sum(axis=1, keepdims=True)
            of_cells = centred * (weights * (1 - smoothed) / totals)[..., None]
            of_prior = (sd * of_cells).reshape(-1, width)
            if adjust:  # a case also adds to its stratum's share of the standard population
                excess = (mixed - shares[self._group]) / in_group
                moved = np.einsum("ro,rok->rk", excess, own).reshape(-1, compared, width)
                of_cells += moved.sum(axis=1).repeat(compared, axis=0)[:, None]
            of_links = _padded(of_cells.reshape(-1, width))[self._cell]
            if self._regression is not None:
                in_logs = np.zeros((*self._regression.shape, width))
                in_logs[:, self._wanted] = (
                    own * (weights * smoothed * shrunk)[..., None]
                ).swapaxes(0, 1)
                in_logs = in_logs.reshape(-1, width)
                of_links += _padded(response().to_counts(in_logs))[self._regression_cell]
                of_prior = np.vstack([of_prior, response().prior_influence(in_logs)])
            if population is not None:  # known margins leave only the residuals to vary
                adding = self._by_known_cell
                sums = adding @ mass, adding @ (mass[:, None] * of_links)
                of_links -= population.explained(self._known_codes, *sums)[self._known_cell]
                of_links *= factors[:, None]
            return of_links, of_prior

        width = max(counts.size, 0 if self._regression is None else self._regression.size)
        return Answer(shares, influence, width)

    def _shrunk(self, mass: np.ndarray) -> tuple[np.ndarray, Callable[[], Response]]:
        """The rows' shares (row, outcome) under the regression, and their response."""
        assert self._regression is not None
        rows = copy(self._regression)
        counts = np.bincount(self._regression_cell, mass, rows.size + 1)[:-1]
        state = rows.start(counts, self._state)
        shares = np.exp(rows.log_cells(state)).reshape(rows.shape)
        return shares[:, self._wanted].T, cache(lambda: rows.response(state, counts))


def _with_propensities(rows: Predictors, cases: np.ndarray) -> Predictors:
    """Add each stratum's class of propensity for the levels of the last predictor."""
    (*shape, levels), level = rows.shape, rows.codes[:, -1]
    first, stratum = distinct_rows(rows.codes[:, :-1], shape)
    strata = Predictors(rows.codes[first, :-1], tuple(shape))
    for at in range(min(levels - 1, _MOST_PROPENSITIES)):
        counts = np.bincount((level == at) * len(first) + stratum, cases, 2 * len(first))
        strata = with_propensity(strata, counts.reshape(2, -1))
    codes = np.column_stack([rows.codes, strata.codes[stratum, len(shape) :]])
    return Predictors(codes, (*rows.shape, *strata.shape[len(shape) :]), strata.derived)


def _adding(bins: np.ndarray, size: int) -> sparse.csc_array:
    return sparse.csc_array((np.ones(len(bins)), bins, np.arange(len(bins) + 1)), (size, len(bins)))


def _padded(values: np.ndarray) -> np.ndarray:
    return np.vstack([values, np.zeros(values.shape[1])])
