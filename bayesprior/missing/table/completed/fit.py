"""A table's posterior that answers each query on demand, from its estimate and its spread."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...dirichlet import TINY
from ...linearised.answers import Answer, spread
from ...linearised.draws import moved_draws, share_draws
from ...linearised.surface import Surface
from ...pipeline import warn_if_unidentified
from ...policy import MOST_IDATA_CELLS, MOST_IDATA_WORK
from ...quantities import Shares
from ...query import Query
from ...results.fit import Arrays, Fit, QueryMoments
from ...results.population import Population
from ..fit import TableFit
from ..naming import PROBABILITY, PROBABILITY_MAR, TableNaming
from .estimator import TableEstimate, TableEstimator

_MOST_ENTRIES_KEPT = 200  # the responses of a query this small take 3 MB, and are kept for reuse


@dataclass(frozen=True, repr=False, eq=False)
class LinearisedTableFit(TableFit):
    """The result of ``IncompleteTable.fit`` by ``"laplace"`` or ``"collapse"``.

    Attributes
    ----------
    estimator : TableEstimator
    sample : tuple of int
        The numbers of chains and of draws.
    seed : int
        Fixes the noise that all queries share, so that their draws go together.
    """

    estimator: TableEstimator
    sample: tuple[int, int]
    seed: int
    values: Sequence[np.ndarray] = field(default=())

    @property
    def _is_learnt(self) -> bool:
        return self.estimator.is_learnt

    @property
    def _is_linearised(self) -> bool:
        return True

    def with_idata(self) -> Self:
        """This fit with its joint table in ``idata`` if that is small, and else its margins."""
        import xarray as xr

        cases, naming = self.data.cases, TableNaming(self.data.cases)
        cells = math.prod(cases.shape)
        if cells > MOST_IDATA_CELLS or cells * len(self.estimator.links) > MOST_IDATA_WORK:
            posterior = self._margins_as_idata()["posterior"].to_dataset()
        else:
            tables = {PROBABILITY: self._joint_draws(self)}
            if self._departures:
                tables[PROBABILITY_MAR] = self._mar_table()
            dims = ("chain", "draw", *naming.table_dims)
            coords = dict(zip(dims, map(np.arange, self.sample), strict=False)) | naming.coords
            posterior = xr.Dataset({name: (dims, one) for name, one in tables.items()}, coords)
        posterior = posterior.assign(
            naming.uncertain_values(self._departures, self.values, self.sample)
        )
        posterior.attrs["method"] = self.method
        fit = replace(self, idata=xr.DataTree.from_dict({"posterior": posterior}))
        vars(fit).update(_estimates=self._estimates, _kept=self._kept)
        return fit

    def _joint_draws(self, fit: "LinearisedTableFit") -> np.ndarray:
        cases = self.data.cases
        return fit._shares(self.data._query(cases.variables)).reshape(*self.sample, *cases.shape)

    def _mar_table(self) -> np.ndarray:
        mar = replace(self, values=())
        vars(mar)["_departures"] = ()
        return self._joint_draws(mar)

    def _poststratified(self, population: Population) -> Fit:
        fit = replace(self, population=population)
        vars(fit)["_estimates"] = self._estimates
        return fit.with_idata()

    @cached_property
    def _surface(self) -> Surface:
        return Surface(self._departures, self.values, is_prior=True)

    @cached_property
    def _estimates(self) -> list[TableEstimate]:
        """At the stated odds and shares or, if these are uncertain, at the nodes of the surface."""
        return [self.estimator.at(self._departures, node) for node in self._surface.nodes]

    @cached_property
    def _kept(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        return {}

    def _answer(self, query: Query) -> Answer:
        return self._estimates[0].answer(query, self.population)

    def _spread(
        self, query: Query, answer: Answer, for_draws: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        if answer.shares.size > _MOST_ENTRIES_KEPT:
            return spread(answer, Shares(query), for_draws)
        if (key := repr(query)) not in self._kept:
            self._kept[key] = spread(answer, Shares(query), True)
        return self._kept[key]

    def _means(self, query: Query) -> np.ndarray:
        """The estimate (draw, group, outcome) at each draw of the odds and shares."""
        found = [one.answer(query, self.population).shares for one in self._estimates]
        return self._surface(found, query.shape).clip(TINY, 1)

    def _shares(self, query: Query) -> np.ndarray:
        answer = self._answer(query)
        deviations = self._spread(query, answer, for_draws=True)[1]
        # Sampling and the prior each have a stream of noise, of which only the start may be used.
        parts, size = [], math.prod(self.sample)
        for stream, part in enumerate(np.split(deviations, 2, axis=1)):
            used = np.flatnonzero(part.any(axis=0)).max(initial=0) + 1
            rng = np.random.default_rng([self.seed, stream])
            parts.append((part[:, :used], rng.standard_normal((used, size), np.float32)))
        deviations, normal = np.hstack([one for one, _ in parts]), np.vstack([z for _, z in parts])
        draws = share_draws(answer.shares, deviations.reshape(*query.shape, -1), normal)
        if len(self._estimates) > 1:
            draws = moved_draws(draws, answer.shares, self._means(query))
        return draws.reshape(*self.sample, *query.shape)

    def _mode(self, query: Query) -> np.ndarray:
        warn_if_unidentified(self.data._identified(query), query)
        return self._answer(query).shares

    def _moments(self, query: Query) -> QueryMoments:
        answer = self._answer(query)
        variance = self._spread(query, answer, for_draws=False)[0].reshape(query.shape)
        if len(self._estimates) == 1:
            return QueryMoments(answer.shares, variance, is_beta=True)
        means = self._means(query)
        return QueryMoments(means.mean(axis=0), variance, means.var(axis=0))

    def _is_damaged(self) -> bool:
        return Fit._is_damaged(self)

    def _to_saved(self) -> tuple[dict[str, Any], Arrays]:
        header, arrays = super()._to_saved()
        header |= {"seed": self.seed, "sample": self.sample}
        if self._is_learnt:
            header["shrinkages"] = self.estimator.shrinkages
        return header, arrays | {f"values_{at}": one for at, one in enumerate(self.values)}
