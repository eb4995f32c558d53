"""Categorical and numeric answers with blanks, and their joint distribution."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import DataError
from ...core.progress import progress
from ..answer.fit import Fit
from ..ask.departures import Departure
from ..ask.mechanisms import Mechanism, as_mechanism
from ..ask.population import unseen_levels
from ..ask.quantities import Shares
from ..ask.query import Among, Given, Names, as_names
from ..categorical.estimator import Estimator, Plan
from ..categorical.incomplete import METHODS, IncompleteData
from ..categorical.indicators import ResponseModel
from ..categorical.policy import LISTED_A_CELL, MOST_LISTED
from ..categorical.posterior import warn_if_unidentified
from ..data.cases import MISSING, Cases
from ..data.imputing import Source
from ..data.limits import (
    MOST_CELLS,
    MOST_DENSE_VARIABLES,
    MOST_EM_ENTRIES,
    MOST_VARIABLES,
    require_room,
)
from ..data.read import DesignColumns, as_source, read_cases
from .dirichlet import DirichletTable
from .enumerated import EnumeratedTable
from .estimator import TableEstimator
from .naming import PROBABILITY, PROBABILITY_MAR, TableNaming
from .possible import PossiblePatterns
from .prior import pseudo_counts

if TYPE_CHECKING:
    import pymc as pm


class IncompleteTable(IncompleteData[Fit]):
    """Answers, some of them missing, and their joint table.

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
    fpc : str, optional
        A column with the population's clusters or cases in each stratum, or the share drawn.
    replicate_weights : list of str, optional
        Columns of replicate weights, in place of strata and clusters.
    replicate_scale : float or list of float, optional
        The factor on the replicates' squared deviations, such as ``4 / 80``; or one for each.
    degrees_of_freedom : float, optional
        The design's. By default the clusters less the strata, or the replicates less 1.
    levels : dict, optional
        A variable's levels in order, including any that nobody chose.
    numeric : list of str or dict, optional
        The variables that are measurements or counts. A dict gives the limits of each, as in
        ``{"score": (0, 63), "income": (0, None), "change": None}``. With these, any strata and
        clusters are also predictors.
    impossible : list of dict, optional
        Combinations that no case can have, as in ``[{"fell": "no", "care": "yes"}]``. A variable
        may have a list of levels, or a slice of numbers, which includes its ends.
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

    _fit_type = Fit
    _methods = (*METHODS, "augmentation")
    _dirichlet: DirichletTable
    _estimator: TableEstimator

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
        fpc: str | None = None,
        replicate_weights: Sequence[str] | None = None,
        replicate_scale: float | Sequence[float] | None = None,
        degrees_of_freedom: float | None = None,
        levels: Mapping[str, Sequence[Any]] | None = None,
        numeric: Names | Mapping[str, Any] | None = None,
        impossible: Sequence[Mapping[str, Any]] | None = None,
        encoding: str | None = None,
        header_rows: int | None = None,
    ) -> None:
        data = as_source(data, encoding, header_rows)
        design = strata, clusters, replicate_weights, replicate_scale, degrees_of_freedom, fpc
        survey = DesignColumns(*design)
        cases = read_cases(
            data, variables, count, survey_weights, missing, levels, survey, numeric, impossible
        )
        cases.require_alternatives(declared=set(map(str, levels or ())))
        remedy = "Use fewer, or an IncompleteNetwork."
        require_room(len(cases.levels), MOST_VARIABLES, "The table would have {} variables", remedy)
        self._set_up(cases, None, Source.pinned(data, count, cases.stated_missing))
        if prior is not None:
            self._require_dense()
            self._stated = pseudo_counts(prior, cases)

    @property
    def _is_dense(self) -> bool:
        """Whether an array can hold every cell."""
        shape = self.cases.shape
        return math.prod(shape) <= MOST_CELLS and len(shape) <= MOST_DENSE_VARIABLES

    @property
    def _needs_regressions(self) -> str | None:
        if self.cases.scales or self.cases.grouping:
            return "numeric="
        return "impossible=" if self.cases.impossible else None

    def _require_dense(self) -> None:
        if need := self._needs_regressions:
            raise DataError(
                f"A table with {need} has only the learnt prior, and no PyMC model or predictive "
                "check. Leave out prior=, or use an IncompleteModel."
            )
        if not self._is_dense:
            raise DataError(
                f"The table has {len(self.variables)} variables and "
                f"{math.prod(self.cases.shape):,} cells; the limits are {MOST_DENSE_VARIABLES} and "
                f"{MOST_CELLS:,} for a stated prior, a PyMC model or a predictive check. "
                "Leave out prior=, or use fewer variables or levels."
            )

    def _under(self, prior: np.ndarray | None) -> DirichletTable:
        self._require_dense()
        return DirichletTable(self.cases, pseudo_counts(1, self.cases) if prior is None else prior)

    def _learning(self) -> TableEstimator:
        cases = self.cases
        ways = np.where(cases.codes == MISSING, cases.shape, 1.0).prod(axis=1).sum()
        cells = np.where(cases.is_complete, 1, cases.counts).sum() * len(cases.variables)
        is_listed = ways * len(cases.incomplete) <= max(MOST_LISTED, LISTED_A_CELL * cells)
        is_listed = ways <= MOST_EM_ENTRIES and is_listed and not (cases.scales or cases.grouping)
        return self._enumerated if is_listed else self._augmented

    @cached_property
    def _enumerated(self) -> EnumeratedTable:
        return EnumeratedTable(self.cases)

    @cached_property
    def _augmented(self) -> TableEstimator:
        from .sampled.estimator import AugmentedTable  # whose kernels take a while to import

        return AugmentedTable(self.cases)

    def _chosen(self, mechanism: Mechanism, method: str) -> tuple[Estimator, str]:
        if method == "augmentation":
            if self._stated is not None:
                raise ValueError("method='augmentation' is for the learnt prior. Leave out prior=.")
            return self._augmented, method
        if method in ("laplace", "collapse") and self._stated is None:
            if self.cases.scales or self.cases.grouping:
                raise ValueError(f"method={method!r} cannot serve numeric=. Use 'auto'.")
            return self._enumerated, method
        return super()._chosen(mechanism, method)

    def _need_to_linearise(self, method: str) -> str | None:
        if self._needs_regressions or not self._is_dense:
            return self._needs_regressions or "so many cells"
        return super()._need_to_linearise(method)

    def _covering(self, population: Any) -> Self:
        cases = self.cases
        if self._stated is not None or not (unseen := unseen_levels(population, cases)):
            return self
        levels = {name: (*own, *unseen.get(name, ())) for name, own in cases.levels.items()}
        return self._restored(replace(cases, levels=levels), {}, None)

    def _refitted(self, mechanism: Mechanism, posterior: Any) -> Any:
        """Another table's linearised posterior, for this one with its added levels."""
        rng = np.random.default_rng(posterior.seed)
        options = dict(zip(("chains", "draws"), posterior.sample, strict=True))
        return self.fit(mechanism, posterior.method, random_seed=rng, **options).posterior

    @classmethod
    def _restored(cls, cases: Cases, header: Mapping[str, Any], prior: np.ndarray | None) -> Self:
        table = cls.__new__(cls)
        table._set_up(cases, prior)
        return table

    def _unlabelled(
        self, posterior: Any, departures: Sequence[Departure], is_linearised: bool
    ) -> tuple[Any, dict[str, Any], list[np.ndarray]]:
        values, size = [], posterior.sizes["chain"] * posterior.sizes["draw"]
        for one in departures:
            values.append(np.repeat(one.values[None], size, axis=0))
            if one.is_random:
                drawn = posterior[TableNaming(self.cases).name(one)].to_numpy()
                values[-1][:, one.uncertain] = drawn.reshape(size, -1)
        if is_linearised:
            return None, {}, values
        arrays = {PROBABILITY_MAR: posterior[PROBABILITY_MAR].to_numpy()} if departures else {}
        return posterior[PROBABILITY].to_numpy(), arrays, values

    def _distributions(
        self, cells: np.ndarray, arrays: Mapping[str, np.ndarray]
    ) -> list[np.ndarray]:
        return [one.reshape(*one.shape[:2], -1) for one in (cells, *arrays.values())]

    @property
    def prior(self) -> np.ndarray:
        """The pseudo-counts, with an axis for each variable; by default, a total of 1."""
        return self._dirichlet.prior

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
        shares = Shares.asked(query := self._query(target, given, among))
        with progress("EM", progressbar, timeout):
            warn_if_unidentified(self._estimator.identified(query, Plan("auto")), query)
            return pd.Series(shares.of(self._estimator.estimate(query)), shares.index, name="mode")

    def identified(self, target: Names, given: Given = None, *, among: Among = None) -> pd.Series:
        """Whether the data and MAR settle each entry of ``mode``, to within about 0.001.

        Under the learnt prior: whether some case in its group records all that was asked about.
        """
        shares = Shares.asked(self._query(target, given, among))
        found = self._estimator.identified(shares.query, Plan("auto"))
        return pd.Series(shares.of(found), shares.index, name="identified")

    def model(
        self, mechanism: Mechanism | None = None, *, given: Names | None = None
    ) -> "pm.Model":
        """The PyMC model, for your own sampling or for ``select_prior``.

        It observes ``pattern_counts`` under every mechanism. ``cells`` has the prior of ``fit``;
        ``response_rates`` is the indicator submodel; and the Deterministic ``probability`` is the
        joint table under the mechanism.

        Parameters
        ----------
        mechanism : MCAR, MAR or MNAR, default MAR()
        given : str or list of str, optional
            Variables whose counts were fixed by design, such as a trial's arm. The evidence then
            scores only the answers within each of their groups.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count", prior=1)
        >>> table.model(bp.MAR()).free_RVs
        [cells, response_rates]
        """
        from .model import build_model

        layout = self._dirichlet.layout
        estimator = self._enumerated if self._stated is None else self._dirichlet
        learnt = estimator.mar if self._stated is None else None
        own = as_mechanism(mechanism), as_names(given), learnt
        return build_model(self.cases, layout, *own, estimator.estimate_within)

    def _replicated(self, fit: Fit, rng: np.random.Generator) -> Any:
        if self.cases.weights is not None:
            raise DataError(
                "A fit to a survey design has a pseudo-likelihood: it predicts no counts."
            )
        response = ResponseModel(self.cases, as_mechanism(fit.mechanism))
        possible = PossiblePatterns(self._dirichlet.layout, response)
        posterior = getattr(fit.posterior, "base", fit.posterior)
        return possible.replicated(self._estimator.joint_draws(posterior, under_mar=True), rng)

    def _report(self) -> Report:
        cases = self.cases
        cells, table = math.prod(cases.shape), self.patterns()
        size = f"{cells:,} cells" if cells < 10**12 else f"{Decimal(cells):.2g} cells"
        size = (
            f"{len(cases.variables)} variables, {len(cases.scales)} numeric"
            if cases.scales
            else size
        )
        if len(", ".join(cases.variables)) + 8 * len(cases.variables) > 80:  # too wide for a screen
            blanks = (cases.counts @ (cases.codes == MISSING)).astype(np.int64)
            columns = {"levels": cases.shape, "blanks": blanks, "share": blanks / cases.total}
            table = pd.DataFrame(columns, pd.Index(cases.variables, name="variable"))
            if cases.scales:
                table["levels"] = (
                    table["levels"].astype(str).mask(table.index.isin(cases.scales), "numeric")
                )
        title = f"Incomplete table of {cases.total:,} cases in {size}"
        return Report(title, table, [*self._basis(), cases.missing_note()])
