"""A table's estimate: the weight of every completion, under MAR or under odds and shares."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.cases import Cases
from ...data.weights import case_weight, overall_case_weight, scaled_weights, stratum_case_weights
from ...departures import Departure
from ...dirichlet import TINY, log_gamma_draws
from ...linearised.answers import Answer
from ...linearised.fixed_point import FixedPoint
from ...linearised.learning import first_rows, with_propensity
from ...linearised.rows import DirichletRows, Shrinkage
from ...linearised.selection import Strata
from ...query import Query
from ...results.population import Population
from ..patterns import all_codes
from .crosstab import Crosstab
from .links import LinkKernel, Links, LinkShares

_QUERIES_KEPT = 4  # a grid asks the same query at every point


def selects(cases: Cases, departures: Sequence[Departure]) -> bool:
    """Whether odds enter the likelihood. With one incomplete variable or dropout they need not."""
    return not cases.is_monotone and any(one.kind == "odds" for one in departures)


class TableEstimator:
    """The fit under MAR, from which every other starts.

    Parameters
    ----------
    prior : ndarray or None
        Stated pseudo-counts, which join the patterns as complete cases; None to learn the prior.
    shrinkages : list, optional
        The prior that was learnt before, for each incomplete variable.
    """

    def __init__(
        self,
        cases: Cases,
        prior: np.ndarray | None,
        shrinkages: Sequence[Shrinkage | None] | None = None,
    ) -> None:
        self.cases, self.is_learnt, self._known = cases, prior is None, shrinkages
        self.mass, self.squares = scaled_weights(cases)
        codes, self._pseudo_sd = cases.codes, np.empty(0)
        if prior is not None:
            units = stratum_case_weights(cases) / overall_case_weight(cases)
            pseudo = prior * units
            # A Dirichlet's precision is its total plus one case.
            totals = pseudo.copy()
            np.add.at(totals, tuple(codes[cases.is_complete].T), self.mass[cases.is_complete])
            last = cases.axis((cases.blank_order or cases.variables)[-1])
            totals = totals.sum(axis=last, keepdims=True)
            self._pseudo_sd = np.sqrt(pseudo * units * totals / (totals + units)).ravel()
            codes = np.vstack([codes, all_codes(cases.shape).astype(codes.dtype)])
            self.mass = np.concatenate([self.mass, pseudo], axis=None)
            self.squares = np.concatenate([self.squares, pseudo * units], axis=None)
        self.links = Links(cases, codes)
        self._kernels: dict[Any, tuple[LinkKernel, LinkKernel]] = {}
        self._crosstabs: dict[str, Crosstab] = {}

    @cached_property
    def mar(self) -> FixedPoint:
        links, kernel = self.links, self._kernels_for(())[0]
        sizes = self.cases.sizes(links.sequence)
        shapes = [
            (levels, len(one.codes)) for levels, one in zip(sizes, links.predictors, strict=True)
        ]
        # EM starts from blanks that are spread as the recorded answers are.
        margins = []
        for name, (levels, rows) in zip(links.sequence, shapes, strict=True):
            recorded = np.bincount(self.cases.column(name) + 1, self.cases.counts, levels + 1)[1:]
            margins.append(np.log(recorded + 0.5).repeat(rows))
        completed = kernel(np.concatenate([np.empty(0), *margins]))
        ends = np.cumsum([levels * rows for levels, rows in shapes], dtype=int)
        counts, squares = (
            np.split(completed.counts(one), ends) for one in (self.mass, self.squares)
        )
        factors = []
        for at, shape in enumerate(shapes):
            units = case_weight(*(one[at].reshape(shape).sum(axis=0) for one in (counts, squares)))
            if self.is_learnt:
                known = self._known[at] if self._known else None
                predictors = with_propensity(links.predictors[at], links.blanks_by_row(at))
                factors.append(first_rows(predictors, shape[0], units, known))
            else:
                factors.append(DirichletRows(np.zeros(shape), units))
        states = [factor.start(own) for factor, own in zip(factors, counts, strict=False)]
        point = FixedPoint(factors, states, kernel, self.mass)
        if self.is_learnt and self._known is None:
            point = point.learnt(links.recorded_counts(self.mass))
        return point.solved()

    @property
    def shrinkages(self) -> Sequence[Shrinkage | None]:
        return self._known or [getattr(factor, "shrinkage", None) for factor in self.mar.factors]

    @cached_property
    def _strata(self) -> Strata:
        return Strata(self.cases)

    @cached_property
    def _under_mar(self) -> "TableEstimate":
        return TableEstimate(self, self.mar, self._kernels_for(())[1])

    @cached_property
    def _root(self) -> Any:
        design = self.cases.design
        return design.root() * (np.sqrt(design.inflation) / overall_case_weight(self.cases))

    def _kernels_for(self, selected: Sequence[Departure]) -> tuple[LinkKernel, LinkKernel]:
        """The E step for fitting and that for completing, with these variables' indicators."""
        key = tuple(one.axes for one in selected)
        if key not in self._kernels:
            links, more, size, depth = self.links, [], 0, 0
            is_case = links.pattern < len(self.cases.codes)
            for one in selected:
                strata, kinds = self._strata, one.values.size
                stratum = strata.of_pattern[np.where(is_case, links.pattern, 0)]
                kind = links.is_blank(one.variable) * kinds + links.position(one.axes)
                more.append(np.where(is_case, links.size + size + kind * strata.size + stratum, -1))
                size += 2 * kinds * strata.size
                depth = max(
                    depth, *(at + 1 for at, v in enumerate(links.sequence) if v in one.axes)
                )
            self._kernels = {k: found for k, found in self._kernels.items() if not k}
            self._kernels[key] = links.kernel(more, size, depth), links.kernel(more, size)
        return self._kernels[key]

    def at(self, departures: Sequence[Departure], values: Sequence[np.ndarray]) -> "TableEstimate":
        stated = [
            (one, own)
            for one, own in zip(departures, values, strict=True)
            if one.kind == "shares" or np.ptp(own, axis=-1).any()
        ]
        if not stated:
            return self._under_mar
        point, selected = self.mar, []
        if selects(self.cases, [one for one, _ in stated]):
            selected = [(one, own) for one, own in stated if one.kind == "odds"]
            stated = [(one, own) for one, own in stated if one.kind == "shares"]
        fitting, completing = self._kernels_for([one for one, _ in selected])
        if selected:
            indicators, states = zip(
                *(self._strata.indicator(*one) for one in selected), strict=True
            )
            factors = [*map(copy, point.factors), *indicators]
            point = FixedPoint(factors, [*point.states, *states], fitting, self.mass).solved()
        for departure, own in stated:
            completing = self._departed(completing, departure, own)
        return TableEstimate(self, point, completing)

    def _departed(self, kernel: LinkKernel, departure: Departure, values: np.ndarray) -> LinkKernel:
        """The kernel with the blanks of one variable tilted by odds, or filled from shares."""
        links, name = self.links, departure.variable
        if departure.kind == "odds":
            values = np.maximum(values / values.max(axis=-1, keepdims=True), TINY)
        own = np.where(links.is_blank(name), values.ravel()[links.position(departure.axes)], 1.0)
        if departure.kind == "odds":
            return replace(kernel, log_odds=kernel.log_odds + np.log(own))
        segment = kernel.pattern if kernel.segment is None else kernel.segment
        segment = np.unique(segment * values.shape[-1] + links.column(name), return_inverse=True)[1]
        return replace(kernel, segment=segment, stated=kernel.stated * own)

    def unanswered(self, departure: Departure) -> np.ndarray:
        mass = self._under_mar.completed.link_mass(self.mass) * self.links.is_blank(
            departure.variable
        )
        found = np.bincount(self.links.position(departure.axes), mass, departure.values.size)
        return found.reshape(departure.values.shape)

    def crosstab(self, query: Query, population: Population | None) -> Crosstab:
        key = repr((query, population and population.to_saved()))
        if key not in self._crosstabs:
            completed = self._under_mar.completed
            mass, squares = map(completed.link_mass, (self.mass, self.squares))
            found = Crosstab(
                self.cases, self.links, query, mass, squares, self.is_learnt, population
            )
            self._crosstabs = dict(list(self._crosstabs.items())[1 - _QUERIES_KEPT :]) | {
                key: found
            }
        return self._crosstabs[key]

    def noise(self, influence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From each pattern's influence (pattern, k): the responses to sampling and the prior."""
        of_cases, of_prior = np.split(influence, [len(self.cases.codes)])
        return self._root @ of_cases, self._pseudo_sd[:, None] * of_prior

    def resampled_mass(self, rng: np.random.Generator) -> np.ndarray:
        cases = self.cases
        weights = cases.counts if cases.weights is None else cases.weights
        mass = cases.design.resampled(weights, rng) / overall_case_weight(cases)
        pseudo, squares = self.mass[len(mass) :], self.squares[len(mass) :]
        pseudo = squares / pseudo * np.exp(log_gamma_draws(pseudo**2 / squares, (), rng))
        return np.concatenate([mass, pseudo + TINY])


@dataclass(frozen=True, eq=False)
class TableEstimate:
    """A fixed point of EM, and the kernel that completes the cases from it."""

    estimator: TableEstimator
    point: FixedPoint
    kernel: LinkKernel

    @cached_property
    def completed(self) -> LinkShares:
        return self.kernel(self.point.log_cells)

    def answer(self, query: Query, population: Population | None = None) -> Answer:
        estimator, point, completed = self.estimator, self.point, self.completed
        found = estimator.crosstab(query, population).tally(completed.link_mass(point.mass))

        def influence(gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            of_links, of_smoothing = found.influence(gradients)
            linearisation = point.linearisation
            linearisation.expect_directions(found.shares.size)
            moved, total = linearisation.solve(completed.gradient(point.mass, of_links))
            of_patterns = completed.by_pattern @ of_links + point.completed.means(moved)
            sampling, of_pseudo_counts = estimator.noise(of_patterns)
            of_prior = linearisation.prior_influence(total)
            if not estimator.is_learnt:  # only the indicators' rates have a prior of their own
                of_prior = of_prior[estimator.links.size :]
            return sampling, np.vstack([of_pseudo_counts, of_prior, of_smoothing])

        width = max(len(estimator.links), len(point.log_cells), found.width)
        return Answer(found.shares, influence, width)

    def drawn_shares(self, rng: np.random.Generator) -> np.ndarray:
        """Each link's share of its pattern, in one draw of the parameters."""
        point = self.point.resampled(self.estimator.resampled_mass(rng), rng)
        return self.kernel(point.log_cells).shares
