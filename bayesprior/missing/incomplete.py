"""The verbs that incomplete tables and networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.display import Reported
from ..core.errors import DataError
from ..core.progress import progress, report
from ..core.settings import MOST_VALUES, RandomSeed, Settings, generator, require_count
from .bounds import Interval, Tally, complete_cases, even_prior, standardised_bounds, tally
from .data.cases import MISSING, Cases, distinct_rows
from .data.imputing import Completion, Source
from .data.labels import Label
from .data.weights import scaled_weights
from .departures import Departure, Kind
from .indicators import MCARTest, mcar_test
from .linearised.answers import LinearisedEstimator, LinearisedGrid
from .linearised.tuning import FEWEST_CLUSTERS
from .mechanisms import Mechanism, as_mechanism, effective_departures
from .pipeline import (
    LINEARISED_METHODS,
    FitEngine,
    FitPlan,
    NotIdentifiedWarning,
    linearised_method,
    run_pipeline,
    warn,
)
from .policy import (
    CELLS_A_FRAME,
    HANDFUL_OF_CASES,
    MOST_QUERY_ENTRIES,
    SMOOTHED_GROUP_CASES,
    TRACE_OF_CASES,
)
from .quantities import Contrast, Lead, Quantity, Shares, parse_quantity
from .query import Among, Given, Names, Query, as_names, entry_labels, labelled_index
from .results.averaged import AveragedFit, mixture_choices, named_mechanisms
from .results.fit import Arrays, Fit
from .results.population import Population
from .results.poststratified import PostStratifiedFit
from .sensitivity import DepartureGrid, GridEstimator, Sensitivity, checked_threshold, sensitivity
from .tipping import TippingPoint, odds_axis, tipping_point


class IncompleteData[F: Fit](Reported, ABC):
    """Categorical cases with missing answers, and a prior for a model of them.

    Attributes
    ----------
    cases : Cases
        The distinct patterns of answers with their counts.
    """

    _has_default_prior: bool

    def __init__(
        self, cases: Cases, source: Any = None, count: str | None = None, missing: Any = None
    ) -> None:
        self.cases = cases
        self._missing = cases.stated_missing or missing  # only the earliest files need the latter
        self._source = None if source is None else Source.pinned(source, count, self._missing)

    @property
    @abstractmethod
    def _engine(self) -> FitEngine[Any, Any]: ...

    @property
    @abstractmethod
    def _estimator(self) -> LinearisedEstimator: ...

    @property
    @abstractmethod
    def _learns(self) -> bool:
        """Whether the prior is learnt: it was left out, and some cell is not well filled."""

    @property
    @abstractmethod
    def _left_to_dirichlet(self) -> float:
        """The share of the cases about which a Dirichlet prior would decide alone."""

    @abstractmethod
    def _describe_dirichlet(self) -> str: ...

    @abstractmethod
    def _describe_learnt(self) -> str: ...

    @abstractmethod
    def _selects(self, departures: Sequence[Departure]) -> bool:
        """Whether their odds enter the likelihood, and do not just move MAR's completions."""

    @abstractmethod
    def _linearised_fit(self, plan: FitPlan, values: Sequence[np.ndarray], settings: Settings) -> F:
        """The fit by ``_estimator``, given each departure's draws (draw, *by, level)."""

    @abstractmethod
    def _as_fit(self, plan: FitPlan, posterior: Any) -> F:
        """The result of ``fit``, from what the engine returned."""

    @classmethod
    @abstractmethod
    def _restored_fit(
        cls, cases: Cases, header: Mapping[str, Any], arrays: Arrays, **fields: Any
    ) -> F:
        """Rebuild the data and a saved fit. ``fields`` holds those of ``Fit``, except ``data``."""

    @classmethod
    def _average_type(cls) -> type[AveragedFit]:
        return AveragedFit

    @abstractmethod
    def _tally(self, query: Query) -> Tally | None:
        """The counts behind sharp bounds, or None where only ``_outer_bounds`` can answer."""

    def _outer_bounds(self, query: Query) -> Interval:
        """Bounds (group, outcome) on the shares that contain every completion's answer."""
        raise NotImplementedError

    @abstractmethod
    def _completions(
        self,
        departures: Sequence[Departure],
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        """Complete the rows ``copies`` times, each from its own draw of the parameters."""

    @property
    def variables(self) -> tuple[str, ...]:
        return self.cases.variables

    @property
    def levels(self) -> dict[str, tuple[Label, ...]]:
        return dict(self.cases.levels)

    def missing_report(self) -> pd.DataFrame:
        """How many cells were taken as missing, by variable and label."""
        return self.cases.missing_report()

    def patterns(self) -> pd.DataFrame:
        """Which variables go unanswered together, the most common pattern first.

        Returns
        -------
        DataFrame
            Indexed by whether each variable is "recorded" or "missing", with the number of
            ``cases`` and their ``share``.
        """
        cases = self.cases
        missing = (cases.codes == MISSING).astype(np.int8)
        first, inverse = distinct_rows(missing, [2] * len(cases.variables))
        counts = np.bincount(inverse, cases.counts).astype(np.int64)
        states = [["recorded", "missing"]] * len(cases.variables)
        index = pd.MultiIndex(states, missing[first].T, names=cases.variables)
        frame = pd.DataFrame({"cases": counts, "share": counts / cases.total}, index)
        return frame.iloc[np.argsort(-counts, kind="stable")]  # a variable too may be named cases

    def bounds(self, target: Names, given: Given = None, *, among: Among = None) -> pd.DataFrame:
        """The least and greatest posterior mean over every way to fill in the missing answers.

        These are not credible intervals: they show what non-response alone leaves open.

        Parameters
        ----------
        target : str or list of str
            The variable whose shares are wanted; several give their joint cells.
        given : str, list of str or dict, optional
            Variables to split by, or a dict of variable to level that picks one group. A list
            of levels in that dict merges them.
        among : list, optional
            Levels of the target; the shares are taken among these alone.

        Returns
        -------
        DataFrame
            Columns ``lower`` and ``upper``. ``attrs["sharp"]`` says whether completions attain
            them, as they always do in a table; otherwise a column ``kind`` says "outer".

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> table.bounds("vote").loc["N"].round(3).tolist()
        [0.329, 0.609]
        """
        return self._bounds(Shares(self._query(target, given, among)))

    def lead_bounds(
        self, target: str, level: Any, over: Any, given: Given = None, *, among: Among = None
    ) -> pd.DataFrame:
        """Bounds on the share of ``level`` minus that of ``over``; see ``bounds``."""
        return self._bounds(Lead.parse(self._query(target, given, among), level, over))

    def contrast_bounds(
        self,
        target: str,
        level: Any,
        between: Mapping[str, Sequence[Any]],
        measure: str = "difference",
        *,
        given: Given = None,
        among: Among = None,
        adjust: Names | None = None,
    ) -> pd.DataFrame:
        """Bounds on a contrast between two groups, with the arguments of ``Fit.contrast``.

        They bound the difference, ratio or odds ratio of the two groups' posterior means.
        """
        query = self._query(target, given, among)
        return self._bounds(Contrast.parse(query, level, between, measure, adjust))

    def fit(
        self,
        mechanism: Mechanism | None = None,
        method: str = "auto",
        *,
        draws: int = 1000,
        chains: int = 4,
        cores: int | None = None,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> F:
        """The posterior under an assumption about why answers are missing.

        Parameters
        ----------
        mechanism : MCAR, MAR or MNAR, default MAR()
        method : str
            ``"auto"`` is ``"laplace"`` under the learnt prior, with a survey design, and for a
            selection model of several variables. Otherwise it is ``"exact"`` where the posterior
            has a closed form, or else ``"gibbs"``. The others are ``"collapse"``, ``"imputation"``,
            ``"nuts"``, ``"smc"``, ``"complete_case"`` and, in a network, ``"family_collapse"``.
        draws, chains, cores, random_seed, progressbar
            As in ``pm.sample``. The result does not depend on ``cores``.
        timeout : float, optional
            The seconds that the call may take. Compiling, and one step, are not cut short.

        Raises
        ------
        ConvergenceError
            If the chains still fail the R-hat and effective sample size checks after more steps,
            or time runs out.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> fit = table.fit(bp.MNAR(odds={"vote": {"N": 3}}), random_seed=1)
        >>> print(fit.method, fit.summary("vote").loc["N", "mean"].round(2))
        exact 0.53
        """
        settings = Settings.parse(draws, chains, cores, random_seed)
        mechanism = as_mechanism(mechanism)
        departures = effective_departures(mechanism, self.cases)
        with progress("Fitting", progressbar, timeout):
            if need := self._need_to_linearise(departures, method):
                plan = FitPlan(mechanism, departures, linearised_method(mechanism, method, need))
                values = [one.draw(settings.size, settings.rng) for one in departures]
                fit = self._linearised_fit(plan, values, settings)
            else:
                fit = self._as_fit(*run_pipeline(self._engine, mechanism, method, settings))
        if method != "complete_case":
            self._warn_of_dirichlet(fit._is_learnt)
        return fit

    def average(
        self,
        mechanisms: Mapping[str, Mechanism] | Sequence[Mechanism],
        weights: Mapping[str, float] | Sequence[float] | None = None,
        method: str = "auto",
        *,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        timeout: float | None = None,
        **options: Any,
    ) -> AveragedFit:
        """One fit that averages over mechanisms by your belief in each (Kadane 1993).

        Parameters
        ----------
        mechanisms : dict or list
            The mechanisms, by name or in order.
        weights : dict or list, optional
            Your belief in each; equal by default. The data do not update them.
        method, random_seed, progressbar, timeout, **options
            As for ``fit``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> shy = bp.MNAR(shares={"vote": {"A": 0.1, "N": 0.6, "Y": 0.3}})
        >>> fit = table.average({"MAR": bp.MAR(), "shy": shy}, {"MAR": 0.7, "shy": 0.3})
        >>> print(fit.summary("vote").loc["N", "mean"].round(3))
        0.467
        """
        named, belief = named_mechanisms(mechanisms, weights)
        rng = generator(random_seed)
        with progress("Averaging", progressbar, timeout):
            fits = {
                name: self.fit(mechanism, method, random_seed=rng, **options)
                for name, mechanism in named.items()
            }
        return self._average_type()._mix(fits, belief, mixture_choices(fits, belief, rng))

    def impute(
        self,
        mechanism: Mechanism | None = None,
        copies: int = 5,
        *,
        random_seed: RandomSeed = None,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> list[pd.DataFrame]:
        """Completed copies of the data, for analysis elsewhere and pooling by Rubin's rules.

        Each copy comes from its own posterior draw, so the imputations are proper. The index,
        dtypes and other columns are kept; those columns play no part in the imputation, so
        include every variable that the later analysis will use.

        With ``count=``, an incomplete row becomes one row for each way that its cases were
        completed. These repeat its index label and divide its count.

        A file is read again, and refused if its answers have changed. Its variables come back as
        Categoricals of their levels.

        Parameters
        ----------
        mechanism : MCAR, MAR or MNAR, default MAR()
        copies : int
        random_seed, progressbar, timeout
            As for ``fit``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> first, second = table.impute(bp.MAR(), copies=2, random_seed=1)
        >>> print(first["vote"].isna().sum(), first["count"].sum())
        0 2700
        """
        mechanism = as_mechanism(mechanism)
        require_count("copies", copies)
        if self._source is None:
            raise DataError("A saved fit keeps counts, not rows. Build it from the data to impute.")
        rng, departures = generator(random_seed), effective_departures(mechanism, self.cases)
        with progress("Imputing", progressbar, timeout):
            rows, found = self._source.rows(self.cases), []
            if copies * (rows.frame.size + CELLS_A_FRAME) > MOST_VALUES:
                raise DataError(f"{copies:,} copies would pass the limit of {MOST_VALUES:,} cells.")
            for completion in self._completions(departures, rows.codes, rows.counts, copies, rng):
                found.append(rows.filled(completion))
                report(f"{len(found):,} of {copies:,} copies")
        self._warn_of_dirichlet(self._learns)
        return found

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
        adjust: Names | None = None,
        do: Given = None,
        odds: Mapping[str, Mapping[Any, Any]] | None = None,
        shares: Mapping[str, Mapping[Any, Any]] | None = None,
        by: str | None = None,
        threshold: float | None = None,
        ci_prob: float = 0.95,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> Sensitivity:
        """Estimates over a grid of departures from MAR, with no sampling.

        Parameters
        ----------
        target, level, over, between, measure, given, among, adjust, do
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
        progressbar, timeout
            As for ``fit``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> result = table.sensitivity("vote", "N", odds={"vote": {"N": [1, 3]}})
        >>> result.table["mean"].round(3).tolist()
        [0.454, 0.526]
        """
        query = self._query(target, given, among, do)
        quantity = parse_quantity(query, level, over, between, measure, adjust)
        if threshold is not None or level is not None:
            threshold = checked_threshold(quantity, threshold)
        stated: dict[Kind, Any] = {"odds": odds or {}, "shares": shares or {}}
        estimator = partial(self._grid_estimator, quantity.query)
        with progress("Sensitivity", progressbar, timeout):
            grid, bounds = DepartureGrid(self.cases, estimator, stated, by), self._bounds(quantity)
            notes = self._grid_notes(quantity)
            return sensitivity(grid, quantity, bounds, threshold, ci_prob, notes)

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
        adjust: Names | None = None,
        do: Given = None,
        threshold: float | None = None,
        below: bool = False,
        prob: float | None = None,
        vary: Mapping[str, Any] | None = None,
        group: Mapping[str, Any] | None = None,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> TippingPoint:
        """The odds of not answering, nearest to MAR's 1, at which a conclusion flips.

        The conclusion is that a share, lead or contrast is above ``threshold``.

        Parameters
        ----------
        target, level, over, between, measure, given, among, adjust, do, threshold
            As for ``sensitivity``; they must pick out one number.
        below : bool
            Conclude that it is below the threshold instead.
        prob : float, optional
            Require this posterior probability, such as 0.975, not just the posterior mean.
        vary : dict, optional
            The variable and level (or tuple of levels) whose odds vary; by default the target's.
        group : dict, optional
            Vary them in this group alone, as in ``{"arm": "drug"}``; MAR holds in the others.
        progressbar, timeout
            As for ``fit``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> round(table.tipping_point("vote", "Y", over="N").odds, 2)
        1.04
        """
        query = self._query(target, given, among, do)
        quantity = parse_quantity(query, level, over, between, measure, adjust)
        if len(quantity.index) != 1:
            raise DataError("A tipping point is about one number: give given= as {name: level}.")
        if vary is None and len(quantity.query.target) == 1:
            vary = {quantity.query.target[0]: level}
        threshold = checked_threshold(quantity, threshold)
        with progress("Tipping point", progressbar, timeout):
            grid = odds_axis(self.cases, partial(self._grid_estimator, quantity.query), vary, group)
            lower, upper = self._bounds(quantity)[["lower", "upper"]].iloc[0].tolist()
            notes = self._grid_notes(quantity)
            return tipping_point(grid, quantity, (lower, upper), threshold, prob, below, notes)

    def mcar_test(self, on: Names | None = None) -> MCARTest:
        """The Bayes factor of MAR against MCAR, in closed form. It needs no prior for the answers.

        Parameters
        ----------
        on : str or list of str, optional
            As for ``MAR``. By default the evidence picks what each variable's blanks depend on,
            and pays for the choice.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> round(table.mcar_test().log_bayes_factor, 3)
        4.611
        """
        return mcar_test(self.cases, on)

    def _need_to_linearise(
        self, departures: Sequence[Departure], method: str = "auto"
    ) -> str | None:
        """What rules out the Dirichlet engines, if anything does."""
        if self.cases.weights is not None:
            return "a survey design"
        if self._selects(departures):
            return "these odds, which enter the likelihood"
        if self._learns and (method in LINEARISED_METHODS or self._dirichlet_decides):
            return "the learnt prior that these sparse data need"
        return None

    def _grid_estimator(self, query: Query, departures: Sequence[Departure]) -> GridEstimator:
        return LinearisedGrid(self._estimator, departures)

    def _grid_notes(self, quantity: Quantity) -> tuple[str, ...]:
        """What a grid's result says of its basis, after any warning about it."""
        self._warn_of_dirichlet(self._learns)
        self._check_support(quantity.query, self._learns)
        return self._basis()

    def _basis(self) -> tuple[str, ...]:
        """The prior and the design behind an estimate by the default method, as sentences."""
        notes = self._describe_prior(self._learns), self.cases.design.description
        return tuple(filter(None, notes))

    @cached_property
    def _dirichlet_decides(self) -> bool:
        return self._is_more_than_a_trace(self._left_to_dirichlet)

    def _is_more_than_a_trace(self, share: float) -> bool:
        return share > TRACE_OF_CASES and share * self.cases.total >= HANDFUL_OF_CASES

    def _describe_prior(self, is_learnt: bool) -> str:
        if is_learnt:
            return f"Prior: learnt. {self._describe_learnt()}"
        text = f"Prior: Dirichlet, {self._describe_dirichlet()}."
        if self._dirichlet_decides:
            return (
                f"{text} It alone decides for {self._left_to_dirichlet:.0%} of the cases, which no "
                "recorded case resembles, so it may move a share by as much."
            )
        return text

    def _why_not_learnt(self) -> str:
        if not self._has_default_prior:
            return ""
        return ", as this method needs" if self._learns else ", which agrees here with a learnt one"

    def _complete_cases(self) -> Cases:
        if not scaled_weights(self.cases)[0][self.cases.is_complete].any():
            raise DataError("method='complete_case' has nothing to fit: every case has a blank.")
        return self.cases.subset(self.cases.is_complete)

    def _warn_of_dirichlet(self, is_learnt: bool) -> None:
        if not is_learnt and self._dirichlet_decides:
            remedy = "Use method='auto'" if self._has_default_prior else "Leave out prior="
            warn(f"{self._describe_prior(False)} {remedy} to learn it.", NotIdentifiedWarning)

    def _check_support(self, query: Query, is_learnt: bool) -> None:
        """Warn of groups whose estimate or variance the data cannot give."""
        cases = self.cases
        if cases.sampling is not None and query.given:
            group = query.groups_of(cases.column)
            sizes = np.bincount(group + 1, cases.counts, query.shape[0] + 1)[1:]
            few = cases.sampling.clusters_in(group, query.shape[0]) < FEWEST_CLUSTERS
            if (few := few & (sizes >= SMOOTHED_GROUP_CASES[1])).any():
                index = labelled_index(
                    {name: query.levels[name] for name in query.by} or {"": [""]}
                )
                which = entry_labels(index[few][:1], named=True)[0] or "that was asked about"
                warn(
                    f"The group {which} lies in fewer than {FEWEST_CLUSTERS} clusters, too few to "
                    "show how clusters differ. Its interval may be too narrow, although the "
                    "variance of independent cases was added to the design's."
                )
        plain = query.unadjusted
        if (
            query.adjust
            and not is_learnt
            and np.prod(plain.shape, dtype=float) <= MOST_QUERY_ENTRIES
        ):
            found = query.by_stratum(complete_cases(cases, plain)[:, None])[..., 0]
            lacking = (found == 0) & found.any(axis=1, keepdims=True)
            share = found.sum(axis=-1)[lacking.any(axis=-1)].sum() / max(found.sum(), 1)
            if self._is_more_than_a_trace(share):
                warn(
                    f"{share:.0%} of the cases are in strata of {list(query.adjust)} that lack "
                    f"some level of {query.by[-1]!r}, where the Dirichlet prior alone decides. "
                    "Leave out prior= and method= to learn it.",
                    NotIdentifiedWarning,
                )

    def _poststratified(self, fit: Fit, population: Population) -> Fit:
        return PostStratifiedFit.of(fit, population)

    def _query(
        self, target: Names, given: Given = None, among: Among = None, do: Given = None
    ) -> Query:
        if as_names(do):
            raise DataError("do= needs the edges of a network. In a table, use adjust=.")
        return Query.parse(self.cases.levels, target, given, among)

    def _bounds(self, quantity: Quantity, population: Population | None = None) -> pd.DataFrame:
        query, cases, found = quantity.query, self.cases, None
        if population is not None:
            if set(population.variables) & set(cases.incomplete):  # each filling has other weights
                frame = pd.DataFrame(np.nan, quantity.index, ["lower", "upper"])
                frame.attrs["sharp"] = True
                return frame
            cases = _reweighted(cases, population)
        mass = scaled_weights(cases)[0]
        if query.adjust:
            lower, upper = quantity.outer_bounds(*standardised_bounds(cases, query, mass))
        else:
            if population is None:
                found = self._tally(query)
            else:
                prior = even_prior(cases, query) * (1e-12 if population.fixes(query) else 1)
                found = tally(cases, query, prior, mass)
            if found is None:
                lower, upper = quantity.outer_bounds(*self._outer_bounds(query))
            else:
                lower, upper = quantity.sharp_bounds(found)
        frame = pd.DataFrame({"lower": lower, "upper": upper}, index=quantity.index)
        frame.attrs["sharp"] = found is not None
        return frame if found is not None else frame.assign(kind="outer")


def _reweighted(cases: Cases, population: Population) -> Cases:
    mass, squares = scaled_weights(cases)
    factors = population.factors(cases.columns(population.variables), mass[:, None])[:, 0]
    return replace(cases, weights=mass * factors, squared_weights=squares * factors**2)
