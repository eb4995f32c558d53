"""The posterior of an incomplete table."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ...core.errors import DataError
from ...core.settings import RandomSeed, generator
from ..departures import Departure
from ..dirichlet import dirichlet_draws
from ..indicators import ResponseModel
from ..mechanisms import Mechanism, effective_departures
from ..pipeline import warn_if_unidentified
from ..policy import DRAWS_FOR_SAMPLING_VARIANCE, MOST_PREDICTED_COUNTS
from ..quantities import Shares
from ..query import Query
from ..results.fit import Arrays, Fit, FittedData, QueryMoments, lacks_mass
from .completion import chunks
from .estimators.collapse import Collapse
from .estimators.exact import closed_form
from .layout import Layout
from .naming import (
    PATTERN,
    PATTERN_COUNTS,
    PROBABILITY,
    PROBABILITY_MAR,
    TableNaming,
    pattern_labels,
)
from .possible import PossiblePatterns

if TYPE_CHECKING:
    import xarray as xr

_UNDERFLOW = 1e-200  # a group with less mass is made of cells at the floor, TINY


class FittedTable(FittedData, Protocol):
    """What a fit asks of its ``IncompleteTable``."""

    _has_default_prior: bool

    @property
    def prior(self) -> np.ndarray: ...

    def _identified(self, query: Query) -> np.ndarray: ...

    @property
    def _layout(self) -> Layout: ...


@dataclass(frozen=True, repr=False, eq=False)
class TableFit(Fit):
    """The result of ``IncompleteTable.fit``.

    In ``idata``, ``probability`` is the joint table. MNAR adds ``probability_mar``, and
    ``odds_<variable>`` or ``shares_<variable>`` where they are uncertain. Of a large table
    under ``"laplace"`` it holds each incomplete variable's margin instead, as ``p_<variable>``.
    """

    data: FittedTable
    mechanism: Mechanism

    _kind = "table"

    def posterior_predictive(self, random_seed: RandomSeed = None) -> "xr.DataTree":
        """Counts of each pattern of answers as the model would replicate them.

        Returns
        -------
        xarray.DataTree
            ``pattern_counts`` in the groups ``posterior_predictive`` and ``observed_data``, for
            ArviZ's ``plot_ppc_*`` functions. It checks the indicator submodel, so it can fault
            MCAR, but it cannot tell MNAR from MAR.
        """
        import xarray as xr

        cases, layout, rng = self.data.cases, self.data._layout, generator(random_seed)
        if cases.weights is not None:
            raise DataError(
                "A fit to a survey design has a pseudo-likelihood: it predicts no counts."
            )
        possible = PossiblePatterns(layout, ResponseModel(cases, self.mechanism))
        patterns, table = possible.patterns, self._mar_table()
        chains = len(table)
        table = table[:, : max(MOST_PREDICTED_COUNTS // (chains * len(patterns)), 1)]
        order = [2 + cases.axis(name) for name in layout.variables]
        cells = table.transpose(0, 1, *order).reshape(-1, layout.cells)
        counts = np.empty((len(cells), len(patterns)), dtype=np.int64)
        for chunk in chunks(len(cells), len(patterns.cell)):
            size = chunk.stop - chunk.start
            draws = dirichlet_draws(1 + possible.response.counts, (size,), rng)
            rates = possible.rates(np.vstack([draws.reshape(size, -1).T, np.ones(size)]))
            chances = (patterns.totals(cells[chunk].T) * rates).T
            counts[chunk] = rng.multinomial(cases.total, chances / chances.sum(1, keepdims=True))

        labels = {PATTERN: pattern_labels(cases, layout.variables, patterns.codes)}
        samples = {"chain": np.arange(chains), "draw": np.arange(table.shape[1])}
        predicted = ((*samples, PATTERN), counts.reshape(chains, -1, len(patterns)))
        observed = (PATTERN, patterns.counts.astype(np.int64))
        return xr.DataTree.from_dict(
            {
                "posterior_predictive": xr.Dataset({PATTERN_COUNTS: predicted}, samples | labels),
                "observed_data": xr.Dataset({PATTERN_COUNTS: observed}, labels),
            }
        )

    @cached_property
    def _layout(self) -> Layout:
        layout = self.data._layout
        return layout.complete_only() if self.method == "complete_case" else layout

    @cached_property
    def _departures(self) -> tuple[Departure, ...]:
        return effective_departures(self.mechanism, self.data.cases)

    @cached_property
    def _collapse(self) -> Collapse:
        return Collapse(self._layout, self._departures)

    def _table(self, name: str) -> np.ndarray:
        return self.idata["posterior"][name].to_numpy()

    def _mar_table(self) -> np.ndarray:
        return self._table(PROBABILITY_MAR if self._departures else PROBABILITY)

    def _values(self) -> list[np.ndarray]:
        """The departures' draws (draw, *by, level); just one if none is uncertain."""
        naming, size = TableNaming(self.data.cases), 1
        if any(one.is_random for one in self._departures):
            size = math.prod(self._table(PROBABILITY).shape[:2])
        values = [np.repeat(one.values[None], size, axis=0) for one in self._departures]
        for one, draws in zip(self._departures, values, strict=True):
            if one.is_random:
                draws[:, one.uncertain] = self._table(naming.name(one)).reshape(size, -1)
        return values

    def _shares(self, query: Query) -> np.ndarray:
        if query.adjust:
            return query.shares(self._table(PROBABILITY), self.data.variables)
        mass = query.select(self._table(PROBABILITY), self.data.variables)
        total = mass.sum(axis=-1, keepdims=True)
        shares = mass / total
        # A group whose mass underflows holds no case, so within it the posterior is the prior.
        if (lost := total[..., 0] < _UNDERFLOW).any():
            prior = query.select(self.data.prior, self.data.variables)
            rng = np.random.default_rng(0)
            shares[lost] = dirichlet_draws(prior[lost.nonzero()[-1]], (), rng)
        return shares

    def _mode(self, query: Query) -> np.ndarray:
        centres = [
            (np.median(draws, axis=0) if one.priors else one.values)[None]
            for one, draws in zip(self._departures, self._values(), strict=True)
        ]
        warn_if_unidentified(self._collapse.identified(query, centres), query)
        return self._collapse.shares(query, centres)[0]

    def _moments(self, query: Query) -> QueryMoments | None:
        if self.method not in ("exact", "complete_case", "collapse", "laplace"):
            return None
        if self.data.cases.weights is not None and len(self.data.cases.incomplete) > 1:
            return None  # an early saved fit, whose weighted counts were scaled in another way
        moments = closed_form(self._layout, self._departures, query)
        if self.method in ("exact", "complete_case"):
            return moments
        if moments is not None:
            return moments._replace(is_beta=True)
        values = self._values()
        means = self._collapse.shares(query, values)
        few = [array[:DRAWS_FOR_SAMPLING_VARIANCE] for array in values]
        variance = self._collapse.moments(Shares(query), few)[1].mean(axis=0).reshape(query.shape)
        # A prior on the odds can give the posterior any shape, so its interval comes from draws.
        is_beta = not any(one.priors for one in self._departures)
        return QueryMoments(means.mean(axis=0), variance, means.var(axis=0), is_beta)

    def _is_damaged(self) -> bool:
        names = [name for name in (PROBABILITY, PROBABILITY_MAR) if name in self.idata["posterior"]]
        axes = tuple(range(2, 2 + len(self.data.variables)))
        return super()._is_damaged() or any(lacks_mass(self._table(n), axes) for n in names)

    def _to_saved(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {} if self.data._has_default_prior else {"prior": np.array(self.data.prior)}
