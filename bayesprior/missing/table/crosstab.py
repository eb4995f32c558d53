"""From the masses of the completions to a query's shares, and how each mass moves them.

Masses have the axes (completion, point), and gradients (group, outcome, point, entry).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.errors import DataError
from ..ask.population import Population
from ..ask.query import Query
from ..data.cases import CODE, Cases, distinct_rows
from ..data.limits import MOST_EM_ENTRIES, require_room
from ..data.weights import case_weight
from ..factors.em import FixedPoint
from ..factors.rows import DirichletRows
from .completions import Adder, Completions


class Tabulated(NamedTuple):
    """Shares (point, group, outcome). From gradients in them, ``influence`` gives those in the
    masses (completion, point, entry), and the responses to this step's own prior."""

    shares: np.ndarray
    influence: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    width: int


class Crosstab:
    """Each group's completed counts, plus some pseudo-counts (group, outcome).

    ``units`` is one case's weight in each group.
    """

    def __init__(
        self, completions: Completions, query: Query, prior: np.ndarray, units: np.ndarray
    ) -> None:
        self._is_known = ~np.any([*map(completions.is_blank, query.variables)], axis=0)[:, None]
        self._prior, self._units = prior[..., None], units[:, None, None]
        size = prior.size + 1  # the last is for completions that are not asked about
        self._by_cell = Adder(query.places_of(completions.column) % size, size)

    def __call__(self, mass: np.ndarray) -> Tabulated:
        counts = self._by_cell(mass)[:-1].reshape(*self._prior.shape[:2], -1) + self._prior
        totals = counts.sum(axis=1, keepdims=True)
        shares = counts / totals

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            centred = gradients - (gradients * shares[..., None]).sum(axis=1, keepdims=True)
            # A Dirichlet's precision is its total plus one case.
            centred /= (np.sqrt(totals) * np.sqrt(totals + self._units))[..., None]
            # A pseudo-case varies as a recorded case would, which also speaks for some blanks. That
            # matters where it is most of a level's count, whose other variance then goes unseen.
            known = self._by_cell(mass * self._is_known)[:-1].reshape(counts.shape) + self._prior
            worth = 1 + (totals / known.sum(axis=1, keepdims=True) - 1) * self._prior / counts
            of_prior = np.sqrt(self._prior * self._units * worth)[..., None] * centred
            of_masses = _padded(centred.reshape(self._prior.size, *centred.shape[2:]))
            return of_masses[self._by_cell.bins], of_prior.reshape(self._prior.size, -1)

        return Tabulated(np.moveaxis(shares, -1, 0), influence, self._prior.size)


class Standardisation:
    """An adjusted query: the target's shares in each stratum, averaged by the strata's masses.

    Those shares are the rows of one more factor, which ``rows_of`` makes from their codes and their
    cases' weights. ``mass`` and ``squares`` are the completions' sums of w and w^2 under MAR.
    """

    def __init__(
        self,
        completions: Completions,
        query: Query,
        mass: np.ndarray,
        squares: np.ndarray,
        rows_of: Callable[[np.ndarray, np.ndarray], DirichletRows],
    ) -> None:
        plain, (groups, outcomes), held = query.unadjusted, query.shape, len(query.fixed)
        *shape, compared = (len(query.levels[name]) for name in plain.given)
        *columns, level = (query.recoded(name, completions.column) for name in plain.given)
        outcome = np.where(mass > 0, query.outcomes_of(completions.column), -1)
        strata = np.column_stack(columns)[outcome >= 0]
        first, stratum = distinct_rows(strata, shape)
        strata, rows = strata[first], len(first) * compared
        what = "The adjusted groups have {} cells"
        require_room(rows * outcomes, MOST_EM_ENTRIES, what, "Adjust for fewer variables.")
        cell = np.full(len(outcome), rows * outcomes)
        cell[outcome >= 0] = outcome[outcome >= 0] * rows + stratum * compared + level[outcome >= 0]
        self._by_cell = Adder(cell, rows * outcomes + 1)

        # Each stratum's group, without the compared variable; the last for those not asked about.
        group = np.zeros(len(strata), dtype=np.intp)
        for at, name in enumerate(query.by[:-1], start=held):
            group = group * len(query.levels[name]) + strata[:, at]
        group[(strata[:, :held] != [*query.fixed.values()]).any(axis=1)] = groups // compared
        self._by_group = Adder(group, groups // compared + 1)
        if not self._by_group(np.ones(len(group)))[:-1].all():
            raise DataError("adjust= standardises to each group's own cases, and a group has none.")

        lacking = np.cumsum([*map(completions.is_blank, (*query.target, *plain.given))], axis=0)
        counts, sums, answered, recorded = (
            self._by_cell(one)[:-1]
            for one in (mass, squares, mass * (lacking[0] == 0), mass * (lacking[-1] == 0))
        )
        codes = np.column_stack([strata.repeat(compared, 0), np.tile(range(compared), len(strata))])
        units = case_weight(*(one.reshape(outcomes, -1).sum(axis=0) for one in (counts, sums)))
        # Imputed answers follow a model already, so they say nothing of how much to shrink.
        factor = rows_of(codes.astype(CODE), units)
        self._point = FixedPoint.start([factor], answered, None, answered).learnt(recorded)
        self._shape = outcomes, len(strata), compared

    def __call__(self, mass: np.ndarray) -> Tabulated:
        counts, by_group = self._by_cell(mass[:, 0])[:-1], self._by_group
        point = self._point.refitted(counts)
        rows = np.moveaxis(np.exp(point.log_cells).reshape(self._shape), 0, -1)
        in_stratum = counts.reshape(self._shape).sum(axis=(0, 2))[:, None, None]
        in_group = by_group(in_stratum)[by_group.bins]
        shares = by_group(in_stratum / in_group * rows)

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            width = gradients.shape[-1]
            own = _padded(gradients.reshape(-1, *rows.shape[1:], width))[by_group.bins]
            in_logs = np.moveaxis(own * (in_stratum / in_group * rows)[..., None], 2, 0)
            of_counts, of_prior = point.linearisation.influence(in_logs.reshape(-1, width), 0)
            of_counts = of_counts.reshape(*self._shape, width)
            # A case also adds to its stratum's share of the standard population.
            excess = (rows - shares[by_group.bins]) / in_group
            of_counts += np.einsum("sco,scok->sk", excess, own)[:, None]
            of_masses = _padded(of_counts.reshape(-1, 1, width))[self._by_cell.bins]
            return of_masses, of_prior

        return Tabulated(shares[:-1].reshape(1, -1, self._shape[0]), influence, len(counts))


class Calibration:
    """Brings the completions' masses to a population's margins."""

    def __init__(self, completions: Completions, cases: Cases, population: Population) -> None:
        codes = np.column_stack([*map(completions.column, population.variables)])
        first, cell = distinct_rows(codes, cases.sizes(population.variables))
        self._population, self._codes = population, codes[first]
        self._by_cell = Adder(cell, len(first))

    def factors(self, mass: np.ndarray) -> np.ndarray:
        return self._population.factors(self._codes, self._by_cell(mass))[self._by_cell.bins]

    def __call__(self, tabulate: Callable[[np.ndarray], Tabulated], mass: np.ndarray) -> Tabulated:
        factors, by_cell = self.factors(mass), self._by_cell
        found = tabulate(mass := mass * factors)

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            of_masses, of_prior = found.influence(gradients)
            for own, values in zip(mass.T, of_masses.swapaxes(0, 1), strict=True):
                sums = by_cell(own), by_cell(own[:, None] * values)
                # Known margins leave only the residuals to vary.
                values -= self._population.explained(self._codes, *sums)[by_cell.bins]
            return of_masses * factors[..., None], of_prior

        return found._replace(influence=influence)


def _padded(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, np.zeros((1, *values.shape[1:]))])
