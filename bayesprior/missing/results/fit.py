"""The posterior of an incomplete table or network, and the questions that it answers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from ...core.convergence import Convergence
from ...core.display import Report, Reported
from ...core.saving import Saveable
from ..bounds import complete_cases
from ..data.cases import Cases
from ..dirichlet import beta_interval, tails
from ..mechanisms import MNAR, Mechanism
from ..policy import SAVED_SUM_TOLERANCE
from ..quantities import Contrast, Lead, Quantity, Shares
from ..query import Among, Given, Names, Query, label_array, unused_name

if TYPE_CHECKING:
    import xarray as xr

Arrays = dict[str, np.ndarray]

_MOST_MARGINS_SHOWN = 4


class FittedData(Protocol):
    """What a fit asks of its ``IncompleteTable`` or ``IncompleteNetwork``."""

    cases: Cases

    @property
    def variables(self) -> tuple[str, ...]: ...

    def _query(self, target: Names, given: Given = None, among: Among = None) -> Query: ...

    def _bounds(self, quantity: Quantity) -> pd.DataFrame: ...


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
    """

    data: FittedData
    mechanism: Mechanism | None
    method: str
    idata: "xr.DataTree"
    diagnostics: Convergence | None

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

    def _to_saved(self) -> tuple[dict[str, Any], Arrays]:
        """What ``restore`` needs beyond the cases and the fields above."""
        raise NotImplementedError

    def summary(
        self, target: Names, given: Given = None, *, among: Among = None, ci_prob: float = 0.95
    ) -> pd.DataFrame:
        """Posterior shares, beside the bounds.

        Parameters
        ----------
        target, given, among
            As for ``bounds``.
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
        query, ends = self.data._query(target, given, among), tails(ci_prob)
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
        columns = {"mean": mean, "sd": np.sqrt(variance)}
        if moments is not None and self.method in ("collapse", "family_collapse"):
            columns["sampling_variance"] = moments.sampling_variance
            columns["nonresponse_variance"] = moments.nonresponse_variance + np.zeros(query.shape)
        columns["ci_lower"], columns["ci_upper"] = interval
        frame = pd.DataFrame({name: v.ravel() for name, v in columns.items()}, query.index)
        frame["n"] = complete_cases(self.data.cases, query).astype(np.int64).repeat(query.shape[1])
        bounds = self.data._bounds(Shares(query))
        frame[["bound_lower", "bound_upper"]] = bounds[["lower", "upper"]].to_numpy()
        if "kind" in bounds:
            frame["bound_kind"] = bounds["kind"]
        frame.attrs = {"ci_prob": ci_prob, **bounds.attrs}
        return frame

    def mode(self, target: Names, given: Given = None, *, among: Among = None) -> pd.Series:
        """The EM estimate: the maximum likelihood estimate as the prior goes to 0."""
        query = self.data._query(target, given, among)
        return pd.Series(self._mode(query).ravel(), query.index, name="mode")

    def probability(
        self, target: Names, given: Given = None, *, among: Among = None
    ) -> "xr.DataArray":
        """Draws of the shares, with dimensions chain, draw, the given variables and the target.

        A variable that is itself named ``chain`` or ``draw`` gains an underscore.
        """
        return self._draws(Shares(self.data._query(target, given, among)), "probability")

    def lead(
        self, target: str, level: Any, over: Any, given: Given = None, *, among: Among = None
    ) -> "xr.DataArray":
        """Draws of the share of ``level`` minus that of ``over``."""
        return self._draws(Lead.parse(self.data._query(target, given, among), level, over), "lead")

    def contrast(
        self,
        target: str,
        level: Any,
        between: Mapping[str, Sequence[Any]],
        measure: str = "difference",
        *,
        given: Given = None,
        among: Among = None,
    ) -> "xr.DataArray":
        """Draws of one level's share in one group against its share in another.

        Parameters
        ----------
        target, level
            The variable, and the level whose share is compared.
        between : dict
            One variable and two of its levels, as in ``{"arm": ("drug", "placebo")}``.
        measure : {"difference", "ratio", "odds_ratio"}
            The first group against the second.
        given, among
            As for ``bounds``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
        >>> gap = table.fit(random_seed=1).contrast("vote", "N", between={"sex": ("M", "F")})
        >>> round(float(gap.mean()), 2)
        0.14
        """
        query = self.data._query(target, given, among)
        return self._draws(Contrast.parse(query, level, between, measure), measure)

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
        }
        return header, {"idata": self.idata, "cases": _tree(case_arrays), "own": _tree(own_arrays)}

    def _draws(self, quantity: Quantity, name: str) -> "xr.DataArray":
        import xarray as xr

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
        notes = []
        if isinstance(self.mechanism, MNAR):
            notes.append("The odds and shares are your assumption: the data cannot check them.")
        if self.method == "complete_case":
            notes.append("Incomplete cases were dropped, which is valid under MCAR alone.")
        if self.diagnostics is not None:
            notes.append(f"Chains: {self.diagnostics}.")
        return notes

    def _report(self) -> Report:
        cases = self.data.cases
        names = cases.incomplete or cases.variables
        shown = {name: self.summary(name) for name in names[:_MOST_MARGINS_SHOWN]}
        notes = ["ci: 95% credible interval. bound: what the missing answers alone leave open."]
        if len(names) > len(shown):
            notes.append(f"{len(names) - len(shown)} more variables: see summary().")
        notes += self._notes()
        if cases.weights is not None:
            notes.append("Survey weights enter by a pseudo-likelihood that ignores clustering.")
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
