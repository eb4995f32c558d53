"""The verbs that incomplete tables and networks share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.display import Reported
from ..core.errors import DataError
from ..core.settings import RandomSeed, Settings, generator, require_count
from .bounds import Interval, Tally
from .data.cases import MISSING, Cases, distinct_rows
from .data.imputing import Completion, Source
from .data.labels import Label
from .mechanisms import Mechanism, as_mechanism
from .pipeline import FitEngine, FitPlan, run_pipeline
from .quantities import Contrast, Lead, Quantity, Shares
from .query import Among, Given, Names, Query
from .results.averaged import AveragedFit, mixture_choices, named_mechanisms
from .results.fit import Arrays, Fit


class IncompleteData[F: Fit](Reported, ABC):
    """Categorical cases with missing answers, and a Dirichlet prior for a model of them.

    Attributes
    ----------
    cases : Cases
        The distinct patterns of answers with their counts.
    """

    def __init__(
        self, cases: Cases, source: Any = None, count: str | None = None, missing: Any = None
    ) -> None:
        self.cases = cases
        self._source = None if source is None else Source.pinned(source, count, missing)
        self._missing = missing if self._source is None else self._source.missing

    @property
    @abstractmethod
    def _engine(self) -> FitEngine[Any, Any]: ...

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
        mechanism: Mechanism,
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
            Variables to split by, or a dict of variable to level that picks one group.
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
    ) -> pd.DataFrame:
        """Bounds on a contrast between two groups, with the arguments of ``Fit.contrast``.

        They bound the difference, ratio or odds ratio of the two groups' posterior means.
        """
        query = self._query(target, given, among)
        return self._bounds(Contrast.parse(query, level, between, measure))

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
    ) -> F:
        """The posterior under an assumption about why answers are missing.

        Parameters
        ----------
        mechanism : MCAR, MAR or MNAR, default MAR()
        method : str
            ``"auto"`` is ``"exact"`` where the posterior has a closed form: in a table, with one
            incomplete variable or dropout; in a network, when no blank has a recorded descendant.
            Otherwise it is ``"gibbs"``, or with survey weights ``"weighted_gibbs"`` in a table
            and ``"nuts"`` in a network. The others are ``"collapse"``, ``"imputation"``,
            ``"laplace"``, ``"smc"``, ``"complete_case"`` and, in a network, ``"family_collapse"``.
        draws, chains, cores, random_seed, progressbar
            As in ``pm.sample``. The result does not depend on ``cores``.

        Raises
        ------
        ConvergenceError
            If the chains still fail the R-hat and effective sample size checks after more steps.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> fit = table.fit(bp.MNAR(odds={"vote": {"N": 3}}), random_seed=1)
        >>> print(fit.method, fit.summary("vote").loc["N", "mean"].round(2))
        exact 0.53
        """
        settings = Settings.parse(draws, chains, cores, random_seed, progressbar)
        return self._as_fit(*run_pipeline(self._engine, as_mechanism(mechanism), method, settings))

    def average(
        self,
        mechanisms: Mapping[str, Mechanism] | Sequence[Mechanism],
        weights: Mapping[str, float] | Sequence[float] | None = None,
        method: str = "auto",
        *,
        random_seed: RandomSeed = None,
        **options: Any,
    ) -> AveragedFit:
        """One fit that averages over mechanisms by your belief in each (Kadane 1993).

        Parameters
        ----------
        mechanisms : dict or list
            The mechanisms, by name or in order.
        weights : dict or list, optional
            Your belief in each; equal by default. The data do not update them.
        method, random_seed, **options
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
        fits = {
            name: self.fit(mechanism, method, random_seed=rng, **options)
            for name, mechanism in named.items()
        }
        return self._average_type()._mix(fits, belief, mixture_choices(fits, belief, rng))

    def impute(
        self, mechanism: Mechanism | None = None, copies: int = 5, *, random_seed: RandomSeed = None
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
        random_seed : int or Generator, optional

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
        rows, rng = self._source.rows(self.cases), generator(random_seed)
        completions = self._completions(mechanism, rows.codes, rows.counts, copies, rng)
        return [rows.filled(completion) for completion in completions]

    def _query(self, target: Names, given: Given = None, among: Among = None) -> Query:
        return Query.parse(self.cases.levels, target, given, among)

    def _bounds(self, quantity: Quantity) -> pd.DataFrame:
        tally = self._tally(quantity.query)
        if tally is None:
            lower, upper = quantity.outer_bounds(*self._outer_bounds(quantity.query))
        else:
            lower, upper = quantity.sharp_bounds(tally)
        frame = pd.DataFrame({"lower": lower, "upper": upper}, index=quantity.index)
        frame.attrs["sharp"] = tally is not None
        return frame if tally is not None else frame.assign(kind="outer")
