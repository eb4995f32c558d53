"""A contingency table with missing answers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import DataError
from ...core.progress import progress
from ...core.settings import Settings
from ..bounds import Tally, complete_cases, even_prior, tally
from ..data.cases import Cases
from ..data.imputing import Completion
from ..data.read import DesignColumns, as_source, read_cases
from ..data.weights import scaled_weights, stratum_case_weights
from ..departures import Departure
from ..incomplete import IncompleteData
from ..linearised.learning import describe, is_well_filled
from ..linearised.rows import Shrinkage
from ..mechanisms import Mechanism, as_mechanism
from ..pipeline import FitPlan, NotIdentifiedWarning, warn, warn_if_unidentified
from ..policy import MOST_JOINT_CELLS, MOST_LEARNT_VARIABLES, MOST_TABLE_VARIABLES
from ..query import Among, Given, Names, Query, as_names
from ..results.fit import Arrays
from ..sensitivity import GridEstimator
from .completed.estimator import TableEstimator, selects
from .completed.fit import LinearisedTableFit
from .completed.imputation import linked_completions
from .engine import TableEngine, TablePosterior
from .estimators.collapse import Collapse
from .estimators.imputation import completions
from .fit import TableFit
from .layout import Layout
from .prior import pseudo_counts

if TYPE_CHECKING:
    import pymc as pm


class IncompleteTable(IncompleteData[TableFit]):
    """Categorical answers, some of them missing, and their joint table.

    Parameters
    ----------
    data : DataFrame or path
    variables : list of str
        The columns to cross. Any may have missing values.
    count : str, optional
        A column of frequencies.
    survey_weights : str, optional
        A column of weights.
    missing : list or dict, optional
        Labels that also mean "no answer", for all columns or by column.
    prior : float, array or Series, optional
        By default it is learnt: each incomplete variable is shrunk towards a regression on the
        others. Or state a Dirichlet prior: the total of its pseudo-counts, spread evenly over the
        cells, or the pseudo-counts themselves, in the table's shape or indexed by its levels.
    strata, clusters : str, optional
        Columns that name each case's stratum and first-stage cluster. Cluster ids nest in strata.
    replicate_weights : list of str, optional
        Columns of replicate weights, in place of strata and clusters.
    replicate_scale : float or list of float, optional
        The factor on the replicates' squared deviations, such as ``4 / 80``; or one for each.
    degrees_of_freedom : float, optional
        The design's. By default the clusters less the strata, or the replicates less 1.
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
        prior: Any = None,
        *,
        strata: str | None = None,
        clusters: str | None = None,
        replicate_weights: Sequence[str] | None = None,
        replicate_scale: float | Sequence[float] | None = None,
        degrees_of_freedom: float | None = None,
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
            survey=DesignColumns(
                strata, clusters, replicate_weights, replicate_scale, degrees_of_freedom
            ),
        )
        cases.require_alternatives(declared=set(map(str, levels or ())))
        if len(cases.variables) > MOST_LEARNT_VARIABLES:
            raise DataError(
                f"The table would have {len(cases.variables):,} variables, and the limit is "
                f"{MOST_LEARNT_VARIABLES}. Use fewer, or an IncompleteNetwork."
            )
        super().__init__(cases, data, count)
        self._set_prior(prior)

    def _set_prior(self, prior: Any, shrinkages: Sequence[Shrinkage | None] | None = None) -> None:
        self._has_default_prior, self._shrinkages = prior is None, shrinkages
        if prior is not None:
            self._require_dense()
            self._prior = pseudo_counts(prior, self.cases)

    @property
    def _is_dense(self) -> bool:
        """Whether an array can hold every cell."""
        shape = self.cases.shape
        return math.prod(shape) <= MOST_JOINT_CELLS and len(shape) <= MOST_TABLE_VARIABLES

    def _require_dense(self) -> None:
        if not self._is_dense:
            raise DataError(
                f"The table has {len(self.variables)} variables and "
                f"{math.prod(self.cases.shape):,} cells; the limits are {MOST_TABLE_VARIABLES} and "
                f"{MOST_JOINT_CELLS:,} for a stated prior, a PyMC model or a predictive check. "
                "Leave out prior=, or use fewer variables or levels."
            )

    @classmethod
    def _restored_fit(
        cls, cases: Cases, header: Mapping[str, Any], arrays: Arrays, **fields: Any
    ) -> TableFit:
        table = cls.__new__(cls)
        IncompleteData.__init__(table, cases)
        learnt = [one and Shrinkage.from_saved(one) for one in header.get("shrinkages", ())] or None
        is_whole = fields["method"] != "complete_case"
        table._set_prior(arrays.get("prior"), learnt if is_whole else None)
        if "seed" not in header:
            return TableFit(table, **fields)
        values = [arrays[name] for name in arrays if name.startswith("values_")]
        sample, estimator = tuple(header["sample"]), table._estimator_for(fields["method"])
        return LinearisedTableFit(
            table, **fields, estimator=estimator, sample=sample, seed=header["seed"], values=values
        )

    @property
    def prior(self) -> np.ndarray:
        """The pseudo-counts, with an axis for each variable; by default, those of the bounds."""
        if self._has_default_prior:
            self._require_dense()
            return pseudo_counts(1.0, self.cases)
        return self._prior

    def mode(
        self,
        target: Names,
        given: Given = None,
        *,
        among: Among = None,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> pd.Series:
        """The EM estimate under MAR, with no sampling. It takes ``bounds``' and ``fit``'s keywords.

        It is the maximum likelihood estimate as a stated prior goes to 0. Where the data leave an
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
        with progress("EM", progressbar, timeout):
            warn_if_unidentified(self._identified(query), query)
            return pd.Series(self._mode(query).ravel(), query.index, name="mode")

    def identified(self, target: Names, given: Given = None, *, among: Among = None) -> pd.Series:
        """Whether the data and MAR settle each entry of ``mode``, to within about 0.001.

        Under the learnt prior: whether some case in its group records all that was asked about.
        """
        query = self._query(target, given, among)
        return pd.Series(self._identified(query).ravel(), query.index, name="identified")

    def model(
        self, mechanism: Mechanism | None = None, *, given: Names | None = None
    ) -> "pm.Model":
        """The PyMC model, for your own sampling or for ``select_prior``.

        It observes ``pattern_counts`` under every mechanism. ``cells`` has the prior;
        ``response_rates`` is the indicator submodel; and the Deterministic ``probability`` is the
        joint table under the mechanism. A default prior is the learnt one where a Dirichlet of
        total 1 would decide more than a trace, and otherwise that Dirichlet.

        Parameters
        ----------
        mechanism : MCAR, MAR or MNAR, default MAR()
        given : str or list of str, optional
            Variables whose counts were fixed by design, such as a trial's arm. The evidence then
            scores only the answers within each of their groups.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> table.model(bp.MAR()).free_RVs
        [cells, response_rates]
        """
        from .model import build_model

        layout, learns = self._layout, self._learns and self._dirichlet_decides
        shrinkages = self._estimator.shrinkages if learns else None
        return build_model(self.cases, layout, as_mechanism(mechanism), as_names(given), shrinkages)

    @cached_property
    def _learns(self) -> bool:
        if not self._has_default_prior:
            return False
        cases = self.cases
        if math.prod(cases.shape) > cases.is_complete.sum():
            return True
        mass, squares = (one[cases.is_complete] for one in scaled_weights(cases))
        table = (mass**2 / np.maximum(squares, 1e-300)).reshape(cases.shape)
        axes = [axis for axis, levels in enumerate(cases.shape) if levels > 1]
        return not all(is_well_filled(table, axis) for axis in axes)

    @cached_property
    def _left_to_dirichlet(self) -> float:
        if not self._is_dense:
            return 1.0
        partial = self._layout.partial
        alone = partial.totals(self._layout.complete) == 0
        return float(
            partial.counts[alone].sum() / (partial.counts.sum() + self._layout.complete.sum())
        )

    def _describe_dirichlet(self) -> str:
        total = 1 if self._has_default_prior else self.prior.sum()
        return f"with a total of {total:g}" + self._why_not_learnt()

    def _describe_learnt(self) -> str:
        cases = self.cases
        pairs = enumerate(zip(cases.blank_order, self._estimator.shrinkages, strict=True))
        found = [
            describe(name, one, (*cases.always_observed, *cases.blank_order[:at], "propensity"))
            for at, (name, one) in pairs
            if one is not None
        ]
        return f"{'; '.join(found) or 'Only small groups are shrunk towards a regression'}."

    @cached_property
    def _layout(self) -> Layout:
        return Layout.of(self.cases, self.prior)

    @cached_property
    def _mar(self) -> Collapse:
        return Collapse(self._layout, ())

    def _mode(self, query: Query) -> np.ndarray:
        if self._need_to_linearise(()):
            return self._estimator.at((), ()).answer(query).shares
        return self._mar.shares(query, ())[0]

    def _identified(self, query: Query) -> np.ndarray:
        if self._learns:
            return np.broadcast_to(complete_cases(self.cases, query)[:, None] > 0, query.shape)
        return self._mar.identified(query, ())

    @cached_property
    def _engine(self) -> TableEngine:
        return TableEngine(self.cases, self._layout)

    @cached_property
    def _estimator(self) -> TableEstimator:
        return TableEstimator(self.cases, None if self._learns else self.prior, self._shrinkages)

    def _estimator_for(self, method: str) -> TableEstimator:
        if method != "complete_case":
            return self._estimator
        return TableEstimator(self._complete_cases(), None if self._learns else self.prior)

    def _check_support(self, query: Query, is_learnt: bool) -> None:
        super()._check_support(query, is_learnt)
        names = [name for name in query.unadjusted.variables if len(self.levels[name]) > 1]
        if is_learnt and names and (self.cases.columns(names) < 0).any(axis=1).all():
            warn(
                f"No case records all of {names}, so the prior alone decides how they go together, "
                "and the interval may be far too narrow. See the bounds.",
                NotIdentifiedWarning,
            )

    def _selects(self, departures: Sequence[Departure]) -> bool:
        return selects(self.cases, departures)

    def _as_fit(self, plan: FitPlan, posterior: TablePosterior) -> TableFit:
        return TableFit(self, plan.mechanism, plan.method, *posterior)

    def _linearised_fit(
        self, plan: FitPlan, values: Sequence[np.ndarray], settings: Settings
    ) -> TableFit:
        unlabelled: Any = None
        fields = (
            self._estimator_for(plan.method),
            (settings.chains, settings.draws),
            settings.seed(),
        )
        fit = LinearisedTableFit(
            self, plan.mechanism, plan.method, unlabelled, None, *fields, values
        )
        return fit.with_idata()

    def _grid_estimator(self, query: Query, departures: Sequence[Departure]) -> GridEstimator:
        if query.adjust or self._need_to_linearise(departures):
            return super()._grid_estimator(query, departures)
        return Collapse(self._layout, departures)

    def _tally(self, query: Query) -> Tally:
        cases = self.cases
        if self._learns:
            return tally(cases, query, even_prior(cases, query), scaled_weights(cases)[0])
        prior = query.select(self.prior * stratum_case_weights(cases), self.variables)
        return tally(cases, query, prior, cases.weights)

    def _completions(
        self,
        departures: Sequence[Departure],
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        cases = self.cases
        if self._need_to_linearise(departures):
            yield from linked_completions(self._estimator, departures, codes, counts, copies, rng)
            return
        layout, mar = self._layout, self._engine.independent_draws(copies, rng)
        values = [departure.draw(copies, rng) for departure in departures]
        codes = codes[:, [cases.axis(name) for name in layout.variables]]
        for completion in completions(layout, departures, mar, values, codes, counts, rng):
            yield completion._replace(codes=completion.codes[:, layout.axes(cases.variables)])

    def _report(self) -> Report:
        cases = self.cases
        title = f"Incomplete table of {cases.total:,} cases in {math.prod(cases.shape):,} cells"
        prior = "Prior: learnt." if self._learns else self._describe_prior(False)
        notes = [prior, cases.design.description, cases.missing_note()]
        return Report(title, self.patterns(), [note for note in notes if note])
