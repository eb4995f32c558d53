"""The posterior of an incomplete table or network, and the questions that it answers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ...core.convergence import Convergence
from ...core.display import Report, Reported
from ...core.errors import DataError
from ...core.saving import Saveable
from ..bounds import complete_cases
from ..data.cases import Cases
from ..dirichlet import beta_interval, rare_interval, tails
from ..mechanisms import MNAR, Mechanism
from ..naming import Naming
from ..policy import SAVED_SUM_TOLERANCE
from ..quantities import Contrast, Lead, Quantity, Shares
from ..query import Among, Given, Names, Query, label_array, unused_name
from .population import Population

if TYPE_CHECKING:
    import xarray as xr

Arrays = dict[str, np.ndarray]

_MOST_MARGINS_SHOWN = 4


class FittedData(Protocol):
    """What a fit asks of its ``IncompleteTable`` or ``IncompleteNetwork``."""

    cases: Cases

    @property
    def variables(self) -> tuple[str, ...]: ...

    def _query(
        self, target: Names, given: Given = None, among: Among = None, do: Given = None
    ) -> Query: ...

    def _bounds(self, quantity: Quantity, population: Population | None = None) -> pd.DataFrame: ...

    def _describe_prior(self, is_learnt: bool) -> str: ...

    def _check_support(self, query: Query, is_learnt: bool) -> None: ...

    def _poststratified(self, fit: "Fit", population: Population) -> "Fit": ...


class QueryMoments(NamedTuple):
    """A query's posterior moments (group, outcome), known without the draws.

    ``is_beta`` says that the interval too comes from them, by a Beta distribution.
    """

    mean: np.ndarray
    sampling_variance: np.ndarray
    nonresponse_variance: np.ndarray | float = 0.0
    is_beta: bool = False

    @property
    def variance(self) -> np.ndarray:
        return self.sampling_variance + self.nonresponse_variance


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Reported, Saveable):
    """A posterior under an assumption about the missing answers.

    Attributes
    ----------
    data : IncompleteTable or IncompleteNetwork
    mechanism : MCAR, MAR or MNAR
        None in an average over mechanisms.
    method : str
        The method that ran.
    idata : xarray.DataTree
        The draws, for ArviZ.
    diagnostics : Convergence or None
        The worst R-hat and effective sample size; None for independent draws.
    population : Population or None
        The margins that it was post-stratified to.
    """

    data: FittedData
    mechanism: Mechanism | None
    method: str
    idata: "xr.DataTree"
    diagnostics: Convergence | None
    population: Population | None = field(default=None, kw_only=True)

    _saved_kind = "fit"
    _kind: ClassVar[str]  # which class of fit, for ``restore``

    @abstractmethod
    def _shares(self, query: Query) -> np.ndarray:
        """Draws (chain, draw, group, outcome) that sum to 1 over the outcomes."""

    @abstractmethod
    def _mode(self, query: Query) -> np.ndarray:
        """The EM estimate (group, outcome)."""

    def _moments(self, query: Query) -> QueryMoments | None:
        """The closed form, where there is one."""
        return None

    @property
    def _is_learnt(self) -> bool:
        return False

    @property
    def _is_linearised(self) -> bool:
        return False

    @property
    def prior(self) -> str:
        """Which prior the fit used, as a sentence."""
        return self.data._describe_prior(self._is_learnt)

    def _bounds(self, quantity: Quantity) -> pd.DataFrame:
        return self.data._bounds(quantity, self.population)

    def _to_saved(self) -> tuple[dict[str, Any], Arrays]:
        """What ``restore`` needs beyond the cases and the fields above."""
        raise NotImplementedError

    def summary(
        self,
        target: Names,
        given: Given = None,
        *,
        among: Among = None,
        do: Given = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """Posterior shares, beside the bounds.

        Parameters
        ----------
        target, given, among, do
            As for ``probability``.
        ci_prob : float
            The probability in the equal-tailed credible interval.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``ci_lower`` and ``ci_upper`` describe the posterior, in closed form
            where there is one. ``n`` counts the group's cases that record all the variables asked
            about. ``bound_lower`` and ``bound_upper`` hold whatever the mechanism.
            ``method="collapse"`` adds ``sampling_variance`` and ``nonresponse_variance``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> table.fit(bp.MAR()).summary("vote").loc["N", ["mean", "sd"]].round(4).tolist()
        [0.4538, 0.0113]
        """
        query, ends = self.data._query(target, given, among, do), tails(ci_prob)
        self.data._check_support(query, self._is_learnt)
        moments = self._moments(query)
        if moments is not None and moments.is_beta:
            interval = beta_interval(moments.mean, moments.variance, ci_prob)
        else:
            draws = self._shares(query)
            interval = np.quantile(draws, ends, axis=(0, 1))
        mean, variance = (
            (draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)))
            if moments is None
            else (moments.mean, moments.variance)
        )
        interval = self._allowing_for_rare_levels(interval, mean, variance, ci_prob)
        columns = {"mean": mean, "sd": np.sqrt(variance)}
        if moments is not None and self.method in ("collapse", "family_collapse"):
            columns["sampling_variance"] = moments.sampling_variance
            columns["nonresponse_variance"] = moments.nonresponse_variance + np.zeros(query.shape)
        columns["ci_lower"], columns["ci_upper"] = interval
        frame = pd.DataFrame({name: v.ravel() for name, v in columns.items()}, query.index)
        frame["n"] = complete_cases(self.data.cases, query).astype(np.int64).repeat(query.shape[1])
        return self._with_bounds(frame, Shares(query), ci_prob)

    def _allowing_for_rare_levels(
        self, interval: np.ndarray, mean: np.ndarray, variance: np.ndarray, ci_prob: float
    ) -> np.ndarray:
        """The interval, with the widening that ``rare_interval`` gives a Beta distribution's."""
        if not self._is_linearised:
            return interval
        wide = rare_interval(mean, variance, ci_prob)
        moved = (interval + wide - beta_interval(mean, variance, ci_prob)).clip(0, 1)
        return np.where((wide == 0) | (wide == 1), wide, moved)

    def _with_bounds(self, frame: pd.DataFrame, quantity: Quantity, ci_prob: float) -> pd.DataFrame:
        bounds = self._bounds(quantity)
        frame[["bound_lower", "bound_upper"]] = bounds[["lower", "upper"]].to_numpy()
        if "kind" in bounds:
            frame["bound_kind"] = bounds["kind"]
        frame.attrs = {"ci_prob": ci_prob, "prior": self.prior, **bounds.attrs}
        return frame

    def mode(
        self, target: Names, given: Given = None, *, among: Among = None, do: Given = None
    ) -> pd.Series:
        """The EM estimate: the maximum likelihood estimate as a stated prior goes to 0."""
        query = self.data._query(target, given, among, do)
        return pd.Series(self._mode(query).ravel(), query.index, name="mode")

    def probability(
        self, target: Names, given: Given = None, *, among: Among = None, do: Given = None
    ) -> "xr.DataArray":
        """Draws of the shares, with dimensions chain, draw, the given variables and the target.

        A variable that is itself named ``chain`` or ``draw`` gains an underscore.

        Parameters
        ----------
        target, given, among
            As for ``bounds``.
        do : dict, str or list of str, optional
            In a network, nodes that an intervention sets: to these levels, or to each in turn.
            This takes the edges as causes.
        """
        return self._draws(Shares(self.data._query(target, given, among, do)), "probability")

    def lead(
        self,
        target: str,
        level: Any,
        over: Any,
        given: Given = None,
        *,
        among: Among = None,
        do: Given = None,
    ) -> "xr.DataArray":
        """Draws of the share of ``level`` minus that of ``over``."""
        query = self.data._query(target, given, among, do)
        return self._draws(Lead.parse(query, level, over), "lead")

    def contrast(
        self,
        target: str,
        level: Any,
        between: Mapping[str, Sequence[Any]],
        measure: str = "difference",
        *,
        given: Given = None,
        among: Among = None,
        adjust: Names | None = None,
        do: Given = None,
    ) -> "xr.DataArray":
        """Draws of one level's share in one group against its share in another.

        Parameters
        ----------
        target, level
            The variable, and the level whose share is compared. A list of levels is merged.
        between : dict
            One variable and two of its levels, as in ``{"arm": ("drug", "placebo")}``. Either may
            be a list of levels.
        measure : {"difference", "ratio", "odds_ratio"}
            The first group against the second.
        given, among
            As for ``bounds``.
        adjust : str or list of str, optional
            Confounders. Both groups are standardised to their distribution in all the cases.
        do
            As for ``probability``. Name the variable of ``between`` to compare interventions.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> gap = table.fit(random_seed=1).contrast("vote", "N", between={"sex": ("M", "F")})
        >>> round(float(gap.mean()), 2)
        0.14
        """
        query = self.data._query(target, given, among, do)
        return self._draws(Contrast.parse(query, level, between, measure, adjust), measure)

    def lead_summary(
        self,
        target: str,
        level: Any,
        over: Any,
        given: Given = None,
        *,
        among: Among = None,
        do: Given = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """``lead`` as a row for a paper, or one for each group; see ``contrast_summary``."""
        query = self.data._query(target, given, among, do)
        return self._summarised(Lead.parse(query, level, over), ci_prob)

    def contrast_summary(
        self,
        target: str,
        level: Any,
        between: Mapping[str, Sequence[Any]],
        measure: str = "difference",
        *,
        given: Given = None,
        among: Among = None,
        adjust: Names | None = None,
        do: Given = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """``contrast`` as a row for a paper, or one for each group.

        Returns
        -------
        DataFrame
            ``mean``, ``sd``, ``ci_lower``, ``ci_upper``; ``p_above``, the posterior probability of
            exceeding 0, or 1 for a ratio; ``bound_lower`` and ``bound_upper``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> row = table.fit(random_seed=1).contrast_summary("vote", "N", {"sex": ("M", "F")})
        >>> print(row.index[0], row["p_above"].iloc[0])
        difference of vote=N, sex=M against sex=F 1.0
        """
        query = self.data._query(target, given, among, do)
        return self._summarised(Contrast.parse(query, level, between, measure, adjust), ci_prob)

    def poststratify(self, population: Any) -> "Fit":
        """A new fit, in which some variables have the population's shares, with no sampling error.

        Parameters
        ----------
        population : DataFrame, Series or dict
            A frame with columns for some of the variables and one of counts, or a Series indexed by
            them. Or a dict of margins to rake to, as in ``{"sex": {"F": 51, "M": 49}, ...}``.
            Only the proportions matter. A cell with no case is an error.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> fit = table.fit(random_seed=1).poststratify({"sex": {"F": 3, "M": 1}})
        >>> print(fit.summary("vote").loc["N", "mean"].round(2))
        0.42
        """
        if self.population is not None:
            raise DataError("The fit is already post-stratified. Pass all the margins in one dict.")
        return self._poststratified(Population.parse(population, self.data.cases))

    def _poststratified(self, population: Population) -> "Fit":
        return self.data._poststratified(self, population)

    def _summarised(self, quantity: Quantity, ci_prob: float) -> pd.DataFrame:
        ends = tails(ci_prob)
        self.data._check_support(quantity.query, self._is_learnt)
        draws = np.concatenate(quantity.of(self._shares(quantity.query)))
        columns = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0)}
        columns["ci_lower"], columns["ci_upper"] = np.quantile(draws, ends, axis=0)
        columns["p_above"] = (draws > quantity.neutral).mean(axis=0)
        return self._with_bounds(pd.DataFrame(columns, quantity.index), quantity, ci_prob)

    def _margins_as_idata(self) -> "xr.DataTree":
        """Each incomplete variable's shares, for a fit that holds no joint table."""
        import xarray as xr

        cases, naming, margins = self.data.cases, Naming(self.data.cases.levels), {}
        for name in cases.incomplete or cases.variables[-1:]:
            draws = self._shares(self.data._query(name))[:, :, 0]
            margins[naming.new(f"p_{name}")] = (("chain", "draw", naming.dims[name]), draws)
        dims = {dims[-1] for dims, _ in margins.values()}
        coords = {"chain": np.arange(draws.shape[0]), "draw": np.arange(draws.shape[1])}
        coords |= {dim: labels for dim, labels in naming.coords.items() if dim in dims}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(margins, coords)})

    def _is_damaged(self) -> bool:
        """Whether zeros stand where none can, as when a block of the file was wiped."""
        cases = self.data.cases
        repeats_first_levels = (cases.codes == 0).all(axis=1).sum() > 1
        return bool(repeats_first_levels or not cases.counts.all())

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        cases, case_arrays = self.data.cases.to_saved()
        own, own_arrays = self._to_saved()
        header = {
            "class": self._kind,
            "cases": cases,
            "own": own,
            "mechanism": self.mechanism and self.mechanism.to_saved(),
            "method": self.method,
            "diagnostics": self.diagnostics and list(self.diagnostics),
            "population": self.population and self.population.to_saved(),
        }
        return header, {"idata": self.idata, "cases": _tree(case_arrays), "own": _tree(own_arrays)}

    def _draws(self, quantity: Quantity, name: str) -> "xr.DataArray":
        import xarray as xr

        self.data._check_support(quantity.query, self._is_learnt)
        values = quantity.of(self._shares(quantity.query))
        coords = {"chain": np.arange(values.shape[0]), "draw": np.arange(values.shape[1])}
        for variable, labels in quantity.coords.items():
            others = {*coords, *quantity.coords.keys() - {variable}}
            coords[unused_name(variable, others)] = label_array(labels)
        values = values.reshape([len(labels) for labels in coords.values()])
        return xr.DataArray(values, coords, tuple(coords), name=unused_name(name, coords))

    def _title(self) -> str:
        return f"Posterior under {self.mechanism!r}, by {self.method}"

    def _notes(self) -> list[str]:
        notes = [self.prior, self.data.cases.design.description]
        if self.population is not None:
            notes.append(self.population.describe())
        if isinstance(self.mechanism, MNAR):
            notes.append("The odds and shares are your assumption: the data cannot check them.")
        if self.method == "complete_case":
            notes.append("Incomplete cases were dropped, which is valid under MCAR alone.")
        if self.diagnostics is not None:
            notes.append(f"Chains: {self.diagnostics}.")
        return [note for note in notes if note]

    def _report(self) -> Report:
        cases = self.data.cases
        names = cases.incomplete or cases.variables
        shown = {name: self.summary(name) for name in names[:_MOST_MARGINS_SHOWN]}
        notes = ["ci: 95% credible interval. bound: what the missing answers alone leave open."]
        if len(names) > len(shown):
            notes.append(f"{len(names) - len(shown)} more variables: see summary().")
        notes += self._notes()
        return Report(
            f"{self._title()}; {cases.total:,} cases",
            pd.concat(shown, names=["variable", "level"]),
            [*notes, cases.missing_note()],
        )


def lacks_mass(shares: np.ndarray, axes: tuple[int, ...]) -> bool:
    """Whether some distribution over these axes holds a zero and falls short of 1."""
    return bool(
        ((shares.sum(axis=axes) < 1 - SAVED_SUM_TOLERANCE) & (shares.min(axis=axes) == 0)).any()
    )


def _tree(arrays: Arrays) -> "xr.DataTree":
    import xarray as xr

    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    return xr.DataTree(xr.Dataset(variables))
