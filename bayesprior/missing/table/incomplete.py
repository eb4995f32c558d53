"""A contingency table with missing answers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import DataError
from ..bounds import Tally, tally
from ..data.cases import Cases
from ..data.design import stratum_case_weights
from ..data.imputing import Completion
from ..data.read import as_source, read_cases
from ..departures import Departure, Kind
from ..incomplete import IncompleteData
from ..mechanisms import Mechanism, as_mechanism, effective_departures
from ..pipeline import FitPlan
from ..policy import MOST_JOINT_CELLS, MOST_TABLE_VARIABLES
from ..quantities import parse_quantity
from ..query import Among, Given, Names, Query, as_names
from ..results.fit import Arrays
from ..sensitivity import DepartureGrid, Sensitivity, checked_threshold, sensitivity
from ..tipping import TippingPoint, odds_axis, tipping_point
from .engine import TableEngine, TablePosterior
from .estimators.collapse import Collapse, warn_if_unidentified
from .estimators.imputation import completions
from .fit import TableFit
from .layout import Layout
from .prior import pseudo_counts
from .weights import weighted_layout

if TYPE_CHECKING:
    import pymc as pm


class IncompleteTable(IncompleteData[TableFit]):
    """Categorical answers, some of them missing, with a Dirichlet prior on their joint table.

    Parameters
    ----------
    data : DataFrame or path
    variables : list of str
        The columns to cross. Any may have missing values. The limit is 1,000,000 cells.
    count : str, optional
        A column of frequencies.
    survey_weights : str, optional
        A column of weights. They are scaled to Kish's effective sample size within each
        configuration of the always-observed variables; clustering is ignored.
    missing : list or dict, optional
        Labels that also mean "no answer", for all columns or by column.
    prior : float, array or Series, default 1
        The total of the pseudo-counts, spread evenly over the cells; or the pseudo-counts
        themselves, in the table's shape or indexed by its levels.
    levels : dict, optional
        A variable's levels in order, including any that nobody chose.
    encoding : str, optional
        That of a text file, such as "cp1252" or "utf-16"; by default UTF-8.
    header_rows : int, optional
        The rows of a file's header, from the one that names the columns: 3 for Qualtrics, 2 for
        SurveyMonkey. By default 1, and a first case that looks like more header is refused.

    Examples
    --------
    >>> import bayesprior as bp
    >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    >>> table.bounds("vote", given={"sex": "F"}).loc["Y"].round(3).tolist()
    [0.348, 0.661]
    """

    def __init__(
        self,
        data: Any,
        variables: Names,
        count: str | None = None,
        survey_weights: str | None = None,
        missing: Any = None,
        prior: Any = 1.0,
        *,
        levels: Mapping[str, Sequence[Any]] | None = None,
        encoding: str | None = None,
        header_rows: int | None = None,
    ) -> None:
        data = as_source(data, encoding, header_rows)
        cases = read_cases(
            data,
            as_names(variables),
            count=count,
            survey_weights=survey_weights,
            missing=missing,
            levels=levels,
        )
        cases.require_alternatives(declared=set(map(str, levels or ())))
        if (cells := math.prod(cases.shape)) > MOST_JOINT_CELLS or len(
            cases.shape
        ) > MOST_TABLE_VARIABLES:
            raise DataError(
                f"The table would have {len(cases.shape)} variables and {cells:,} cells; the "
                f"limits are {MOST_TABLE_VARIABLES} and "
                f"{MOST_JOINT_CELLS:,}. Use fewer variables or levels, or "
                "an IncompleteNetwork."
            )
        super().__init__(cases, data, count, missing)
        self._prior = pseudo_counts(prior, cases)

    @classmethod
    def _restored_fit(
        cls, cases: Cases, header: Mapping[str, Any], arrays: Arrays, **fields: Any
    ) -> TableFit:
        table = cls.__new__(cls)
        IncompleteData.__init__(table, cases)
        table._prior = pseudo_counts(arrays["prior"], cases)
        return TableFit(table, **fields)

    @property
    def prior(self) -> np.ndarray:
        """The pseudo-counts, with an axis for each variable."""
        return self._prior

    def mode(self, target: Names, given: Given = None, *, among: Among = None) -> pd.Series:
        """The EM estimate under MAR, with no sampling; the arguments are those of ``bounds``.

        It is the maximum likelihood estimate as the prior goes to 0. Where the data leave an
        entry to the prior, a ``NotIdentifiedWarning`` says so.

        Examples
        --------
        >>> import bayesprior as bp
        >>> visits = ["visit_1", "visit_2"]
        >>> table = bp.IncompleteTable(bp.datasets.crime_survey(), visits, "count", prior=1e-6)
        >>> print(table.mode(visits).loc["no", "no"].round(5))
        0.69712
        """
        query = self._query(target, given, among)
        warn_if_unidentified(self._mar.identified(query, ()), query, stacklevel=3)
        return pd.Series(self._mar.shares(query, ()).ravel(), query.index, name="mode")

    def identified(self, target: Names, given: Given = None, *, among: Among = None) -> pd.Series:
        """Whether the data and MAR settle each entry of ``mode``, to within about 0.001."""
        query = self._query(target, given, among)
        return pd.Series(self._mar.identified(query, ()).ravel(), query.index, name="identified")

    def model(self, mechanism: Mechanism | None = None) -> "pm.Model":
        """The PyMC model, for your own sampling or for ``select_prior``.

        It observes ``pattern_counts`` under every mechanism. ``cells`` has the Dirichlet prior;
        ``response_rates``, or ``dropout_1``, ``dropout_2`` and so on, are the indicator submodel;
        and the Deterministic ``probability`` is the joint table under the mechanism.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> table.model(bp.MAR()).free_RVs
        [cells, response_rates]
        """
        from .model import build_model

        mechanism = as_mechanism(mechanism)
        return build_model(self.cases, self._layout, mechanism, mechanism.departures(self.cases))

    def sensitivity(
        self,
        target: Names,
        level: Any = None,
        *,
        over: Any = None,
        between: Mapping[str, Sequence[Any]] | None = None,
        measure: str = "difference",
        given: Given = None,
        among: Among = None,
        odds: Mapping[str, Mapping[Any, Any]] | None = None,
        shares: Mapping[str, Mapping[Any, Any]] | None = None,
        by: str | None = None,
        threshold: float | None = None,
        ci_prob: float = 0.95,
    ) -> Sensitivity:
        """Estimates over a grid of departures from MAR, by collapse, with no sampling.

        Parameters
        ----------
        target, level, over, between, measure, given, among
            What to estimate: every share of ``target``; the share of ``level``; its lead ``over``
            another level; or its contrast ``between`` two groups.
        odds, shares : dict
            As for ``MNAR``, where each sequence of numbers is an axis of the grid. A tuple of
            levels varies them together. Levels with no stated share divide the rest as under MAR.
        by : str, optional
            A variable, such as a trial's arm, whose every group gets its own axis. A dict of group
            to numbers, in place of the numbers, gives each its own values.
        threshold : float, optional
            Where the conclusion changes. By default 0.5 for one level's share, 0 for a lead or a
            difference, and 1 for a ratio.
        ci_prob : float

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> result = table.sensitivity("vote", "N", odds={"vote": {"N": [1, 3]}})
        >>> result.table["mean"].round(3).tolist()
        [0.454, 0.526]
        """
        quantity = parse_quantity(self._query(target, given, among), level, over, between, measure)
        if threshold is not None or level is not None:
            threshold = checked_threshold(quantity, threshold)
        stated: dict[Kind, Any] = {"odds": odds or {}, "shares": shares or {}}
        grid = DepartureGrid(self.cases, self._grid_estimator, stated, by)
        return sensitivity(grid, quantity, self._bounds(quantity), threshold, ci_prob)

    def tipping_point(
        self,
        target: Names,
        level: Any,
        *,
        over: Any = None,
        between: Mapping[str, Sequence[Any]] | None = None,
        measure: str = "difference",
        given: Mapping[str, Any] | None = None,
        among: Among = None,
        threshold: float | None = None,
        below: bool = False,
        prob: float | None = None,
        vary: Mapping[str, Any] | None = None,
        group: Mapping[str, Any] | None = None,
    ) -> TippingPoint:
        """The odds of not answering, nearest to MAR's 1, at which a conclusion flips.

        The conclusion is that a share, lead or contrast is above ``threshold``.

        Parameters
        ----------
        target, level, over, between, measure, given, among, threshold
            As for ``sensitivity``; they must pick out one number.
        below : bool
            Conclude that it is below the threshold instead.
        prob : float, optional
            Require this posterior probability, such as 0.975, not just the posterior mean.
        vary : dict, optional
            The variable and level (or tuple of levels) whose odds vary; by default the target's.
        group : dict, optional
            Vary them in this group alone, as in ``{"arm": "drug"}``; MAR holds in the others.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> round(table.tipping_point("vote", "Y", over="N").odds, 2)
        1.04
        """
        quantity = parse_quantity(self._query(target, given, among), level, over, between, measure)
        bounds = self._bounds(quantity)
        if len(bounds) != 1:
            raise DataError("A tipping point is about one number: give given= as {name: level}.")
        if vary is None and len(quantity.query.target) == 1:
            vary = {quantity.query.target[0]: level}
        grid = odds_axis(self.cases, self._grid_estimator, vary, group)
        threshold = checked_threshold(quantity, threshold)
        lower, upper = bounds.iloc[0].tolist()
        return tipping_point(grid, quantity, (lower, upper), threshold, prob, below)

    @cached_property
    def _layout(self) -> Layout:
        return weighted_layout(self.cases, self.prior)

    @cached_property
    def _mar(self) -> Collapse:
        return Collapse(self._layout, ())

    @cached_property
    def _engine(self) -> TableEngine:
        return TableEngine(self.cases, self._layout)

    def _as_fit(self, plan: FitPlan, posterior: TablePosterior) -> TableFit:
        return TableFit(self, plan.mechanism, plan.method, *posterior)

    def _grid_estimator(self, departures: Sequence[Departure]) -> Collapse:
        return Collapse(self._layout, departures)

    def _tally(self, query: Query) -> Tally:
        prior = query.select(self.prior * stratum_case_weights(self.cases), self.variables)
        return tally(self.cases, query, prior, self.cases.weights)

    def _completions(
        self,
        mechanism: Mechanism,
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        cases, layout = self.cases, self._layout
        departures = effective_departures(mechanism, cases)
        mar = self._engine.independent_draws(copies, rng)
        values = [departure.draw(copies, rng) for departure in departures]
        codes = codes[:, [cases.axis(name) for name in layout.variables]]
        for completion in completions(layout, departures, mar, values, codes, counts, rng):
            yield completion._replace(codes=completion.codes[:, layout.axes(cases.variables)])

    def _report(self) -> Report:
        cases = self.cases
        title = f"Incomplete table of {cases.total:,} cases in {self.prior.size:,} cells"
        prior = f"Prior: {self.prior.sum():g} pseudo-counts in all."
        return Report(title, self.patterns(), [prior, cases.missing_note()])
