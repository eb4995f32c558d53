"""A Bayesian network of known structure, and cases with missing answers to learn it from."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import ModelError
from ...core.progress import progress
from ...core.settings import Settings, require_count
from ..bounds import Interval, Tally
from ..data.cases import MISSING, Cases
from ..data.imputing import Completion
from ..data.read import DesignColumns, as_source, read_cases
from ..departures import Departure
from ..incomplete import IncompleteData
from ..mechanisms import MAR, Mechanism, as_mechanism
from ..pipeline import FitPlan, run_pipeline
from ..policy import FEWEST_IMPUTING_DRAWS
from ..query import Among, Given, Names, Query
from ..results.averaged import AveragedFit
from ..results.fit import Arrays
from .bif.reader import read_structure
from .counts import Counts, centred_pseudo_counts, pseudo_counts
from .network import EMNetwork, Network
from .query import parse_query, table_asked
from .structure import Structure, levels_from, parents_from

# Whatever needs numba, xarray or PyMC is imported where it is used, so that bounds start fast.
if TYPE_CHECKING:
    from .engine import NetworkEngine, NetworkPosterior
    from .fit import NetworkFit
    from .linearised import NetworkEstimator


class IncompleteNetwork(IncompleteData["NetworkFit"]):
    """Cases with missing answers, and a Bayesian network whose tables are to be learnt from them.

    Parameters
    ----------
    data : DataFrame or path
        A column for each node; other columns are ignored.
    structure : list of (parent, child), networkx.DiGraph, Network or path of a BIF file
        The last two also declare the levels, as does a network of pyAgrum or pgmpy. Their tables
        are not used.
    count : str, optional
        A column of frequencies.
    survey_weights : str, optional
        A column of weights.
    missing : list or dict, optional
        Labels that also mean "no answer", for all columns or by column.
    prior : float or dict, optional
        By default it is learnt: each node's rows are shrunk towards a regression on its parents.
        Or state the total of Dirichlet pseudo-counts in each row of the tables, spread evenly. A
        dict by node holds such totals, or the pseudo-counts themselves in the form of
        ``Network``'s tables; the nodes that it leaves out have a total of 1.
    strata, clusters : str, optional
        Columns that name each case's stratum and first-stage cluster. Cluster ids nest in strata.
    replicate_weights : list of str, optional
        Columns of replicate weights, in place of strata and clusters.
    replicate_scale : float or list of float, optional
        The factor on the replicates' squared deviations, such as ``4 / 80``; or one for each.
    degrees_of_freedom : float, optional
        The design's. By default the clusters less the strata, or the replicates less 1.
    levels : dict, optional
        The levels of some nodes, in order, including any that nobody chose.
    encoding : str, optional
        That of a text file, such as "cp1252" or "utf-16"; by default UTF-8.
    header_rows : int, optional
        The rows of a file's header, from the one that names the columns: 3 for Qualtrics, 2 for
        SurveyMonkey. By default 1, and a first case that looks like more header is refused.

    Examples
    --------
    >>> import bayesprior as bp
    >>> survey = bp.datasets.crime_survey()
    >>> net = bp.IncompleteNetwork(survey, [("visit_1", "visit_2")], count="count")
    >>> net.bounds("visit_2", given={"visit_1": "yes"}).round(2)
             lower  upper
    visit_2...
    no        0.31   0.86
    yes       0.14   0.69
    >>> fit = net.fit(bp.MAR(), random_seed=1)
    >>> draws = fit.probability("visit_1", given={"visit_2": "yes"})
    >>> round(float(draws.sel(visit_1="yes").mean()), 1)
    0.4
    """

    def __init__(
        self,
        data: Any,
        structure: Any,
        count: str | None = None,
        survey_weights: str | None = None,
        missing: Any = None,
        prior: float | Mapping[str, Any] | None = None,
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
        if isinstance(structure, str | PathLike):
            structure = read_structure(structure)
        elif isinstance(structure, Network):
            structure = structure.structure
        if isinstance(structure, Structure):
            parents, levels = structure.parents, {**structure.levels, **(levels or {})}
        else:
            parents, levels = parents_from(structure), {**levels_from(structure), **(levels or {})}
        cases = read_cases(
            data,
            list(parents),
            count=count,
            survey_weights=survey_weights,
            missing=missing,
            levels=levels,
            survey=DesignColumns(
                strata, clusters, replicate_weights, replicate_scale, degrees_of_freedom
            ),
        )
        cases.require_alternatives(declared=set(map(str, levels or ())))
        super().__init__(cases, data, count)
        structure = Structure(cases.levels, parents)
        self._set_prior(structure, None if prior is None else pseudo_counts(structure, prior))

    def _set_prior(self, structure: Structure, prior: np.ndarray | None) -> None:
        self.structure, self._has_default_prior = structure, prior is None
        self._counts = Counts(
            structure, self.cases, pseudo_counts(structure, 1) if prior is None else prior
        )

    @classmethod
    def _restored_fit(
        cls, cases: Cases, header: Mapping[str, Any], arrays: Arrays, **fields: Any
    ) -> "NetworkFit":
        from .fit import restored_fit

        network, structure = cls.__new__(cls), Structure.from_lists(cases.levels, header["parents"])
        IncompleteData.__init__(network, cases, missing=header["missing"])
        network._set_prior(structure, arrays.get("prior"))
        estimate = arrays.get("estimate")
        return restored_fit(network, arrays.get("concentration"), estimate=estimate, **fields)

    @classmethod
    def _average_type(cls) -> type[AveragedFit]:
        from .fit import AveragedNetworkFit

        return AveragedNetworkFit

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs."""
        return self.structure.edges

    def bounds(
        self, target: Names | None = None, given: Given = None, *, among: Among = None
    ) -> pd.DataFrame:
        """The least and greatest posterior mean over every way to fill in the missing answers.

        With no target, every cell of every table, indexed by node, given and level. These bounds
        are sharp, as they are for one node given its parents. Any other query gets outer bounds,
        marked by a column ``kind``: they contain the answer from every completion's tables, but
        may be wider than those answers' range. The arguments are those of ``IncompleteTable``.
        """
        if self._asks_for_all(target, given, among):
            cells, index = self._bound_counts.cells, self.structure.cell_index()
            frame = pd.DataFrame({"lower": cells.lower, "upper": cells.upper}, index)
            frame.attrs["sharp"] = True
            return frame
        return super().bounds(target or (), given, among=among)

    def widths(self) -> pd.Series:
        """The mean width of the bounds in each node's table."""
        cells, index = self._bound_counts.cells, pd.Index(self.structure.nodes, name="node")
        return pd.Series(self.structure.node_means(cells.upper - cells.lower), index, name="width")

    @property
    def mean_width(self) -> float:
        """The mean width of the bounds over all cells: 0 with complete data, and at most 1."""
        return float(np.mean(self._bound_counts.cells.upper - self._bound_counts.cells.lower))

    def em(
        self,
        max_iter: int = 1000,
        tol: float = 1e-6,
        *,
        cores: int | None = None,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> EMNetwork:
        """The estimate under MAR: the maximum likelihood estimate as a stated prior goes to 0.

        Parameters
        ----------
        max_iter : int
            The most passes over the data. If a node is recorded in under 5% of the cases, EM
            runs from ten starts, each with this limit, and the best run is returned.
        tol : float
            Stop once a step of EM changes no probability by more than this.
        cores : int, optional
            Threads; all cores by default. The result does not depend on them.
        progressbar, timeout
            As for ``fit``.

        Returns
        -------
        Network
            With ``log_likelihood``, ``iterations`` and ``converged``.

        Examples
        --------
        >>> import bayesprior as bp
        >>> survey, edges = bp.datasets.crime_survey(), [("visit_1", "visit_2")]
        >>> found = bp.IncompleteNetwork(survey, edges, count="count", prior=1e-6).em()
        >>> print(found.probability(["visit_1", "visit_2"])["no", "no"].round(5))
        0.69712
        """
        require_count("max_iter", max_iter)
        require_count("cores", 1 if cores is None else cores)
        if not 0 <= tol < math.inf:
            raise ValueError(f"tol must be a number of at least 0; got {tol!r}.")
        with progress("EM", progressbar, timeout):
            if self._learns:
                run = self._estimator.em(max_iter, tol)
            else:
                run = self._engine.em(max_iter, tol, cores)[0]
        return EMNetwork.from_cells(
            self.structure,
            run.cells,
            log_likelihood=float(run.log_likelihood),
            iterations=len(run.objectives) - 1,
            converged=run.converged,
            objectives=tuple(map(float, run.objectives)),
        )

    def model(self, mechanism: Mechanism | None = None) -> Any:
        """The PyMC model, with the blanks summed out by the junction tree.

        Each table is a Deterministic ``p_<node>``. Each incomplete variable has an indicator
        node, with rates ``missing_rate``; MNAR's odds make the variable one of its parents. The
        observed ``patterns`` are the same under every mechanism and structure, so ``select_prior``
        can weigh them. A default prior is the learnt one where a total of 1 in each row would
        decide more than a trace, and otherwise that total.
        """
        mechanism, cases = as_mechanism(mechanism), self.cases
        departures = mechanism.departures(cases)
        is_dropout = cases.is_monotone and len(cases.incomplete) > 1
        if any(one.kind == "shares" or is_dropout for one in departures):
            raise ModelError(
                "Shares, and odds under dropout, are no indicator nodes: they have MAR's model and "
                "evidence, and differ only in how the cases are completed afterwards. Use "
                "model(bp.MAR()), or fit(mechanism), which fits that model and then completes."
            )
        tree, learns = self._engine.tree, self._learns and self._dirichlet_decides
        from .model import build_model

        return build_model(
            self._counts, tree, mechanism, self._estimator.shrinkages if learns else None
        )

    @cached_property
    def _is_sparse(self) -> bool:
        return self._has_default_prior and not self._counts.is_well_filled

    @cached_property
    def _learns(self) -> bool:
        from .estimators.latent import rarely_recorded

        # Latent classes have posteriors far from Gaussian, so Gibbs takes them where it can.
        return self._is_sparse and (not rarely_recorded(self._counts) or self._dirichlet_decides)

    @cached_property
    def _bound_counts(self) -> Counts:
        if not self._is_sparse:
            return self._counts
        return Counts(self.structure, self.cases, centred_pseudo_counts(self.structure, self.cases))

    @cached_property
    def _left_to_dirichlet(self) -> float:
        return self._counts.share_in_empty_rows()

    def _describe_dirichlet(self) -> str:
        totals = self.structure.row_totals(self._counts.stated_prior)
        text = (
            f"with a total of {totals[0]:g} in each row" if np.ptp(totals) < 1e-9 else "as stated"
        )
        is_latent = self._is_sparse and not self._learns
        return text + (", as latent classes need" if is_latent else self._why_not_learnt())

    def _describe_learnt(self) -> str:
        return "Each node's rows are shrunk towards a regression on its parents."

    def _selects(self, departures: Sequence[Departure]) -> bool:
        from .linearised import odds_only_complete

        has_odds = any(one.kind == "odds" for one in departures)
        return has_odds and not odds_only_complete(self.structure, self.cases)

    def _need_to_linearise(
        self, departures: Sequence[Departure], method: str = "auto"
    ) -> str | None:
        from .junction.elimination import TreeTooLargeError

        if self.cases.weights is None and not self._selects(departures):
            if method == "family_collapse":  # it is for networks that have no junction tree
                return None
            if method == "collapse" and self._learns:
                try:
                    _ = self._engine.tree
                except TreeTooLargeError:
                    return None
        return super()._need_to_linearise(departures, method)

    @cached_property
    def _estimator(self) -> "NetworkEstimator":
        from .linearised import NetworkEstimator

        start = self._engine.mode if self._engine.rarely_recorded else None
        return NetworkEstimator(self._counts, self._learns, start)

    def _linearised_fit(
        self, plan: FitPlan, values: Sequence[np.ndarray], settings: Settings
    ) -> "NetworkFit":
        from .engine import NetworkPosterior
        from .linearised import NetworkEstimator

        self._engine.check(plan, settings)
        if plan.method == "complete_case":
            counts = Counts(self.structure, self._complete_cases(), self._counts.stated_prior)
            estimator = NetworkEstimator(counts, self._learns)
        else:
            estimator = self._estimator
        draws, cells = estimator.draws(plan.departures, values, settings.size, settings.rng)
        draws, *values = (
            one.reshape(settings.chains, settings.draws, *one.shape[1:]) for one in (draws, *values)
        )
        return self._as_fit(
            plan, NetworkPosterior(plan.method, draws, values=values, estimate=cells)
        )

    @cached_property
    def _engine(self) -> "NetworkEngine":
        from .engine import NetworkEngine

        return NetworkEngine(self._counts)

    def _as_fit(self, plan: FitPlan, posterior: "NetworkPosterior") -> "NetworkFit":
        from .fit import network_fit

        return network_fit(self, plan, posterior)

    @staticmethod
    def _asks_for_all(target: Names | None, given: Given, among: Among) -> bool:
        return target is None and given is None and among is None

    def _query(
        self, target: Names, given: Given = None, among: Among = None, do: Given = None
    ) -> Query:
        return parse_query(self.structure, target, given, among, do)

    def _tally(self, query: Query) -> Tally | None:
        node = table_asked(self.structure, query)
        return None if node is None else self._bound_counts.tally(node, query)

    def _outer_bounds(self, query: Query) -> Interval:
        from .bounds.outer import query_bounds

        return query_bounds(self._bound_counts, query)

    def _completions(
        self,
        departures: Sequence[Departure],
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        from .completion import NetworkCompleter, complete_rows

        if self._need_to_linearise(departures):
            yield from self._estimator.completions(departures, codes, counts, copies, rng)
            return
        completer = NetworkCompleter(self.structure, codes, departures)
        settings = Settings.parse(max(FEWEST_IMPUTING_DRAWS, copies), 4, None, rng)
        draws = run_pipeline(self._engine, MAR(), "auto", settings)[1].draws.reshape(
            settings.size, -1
        )
        values = [departure.draw(copies, rng) for departure in departures]
        for copy in range(copies):
            tables = draws[copy * settings.size // copies]
            yield complete_rows(completer, tables, [one[copy] for one in values], counts, rng)

    def _report(self) -> Report:
        cases = self.cases
        blanks = [cases.counts[column == MISSING].sum() for column in self._counts.cases.codes.T]
        table = self.structure.overview().assign(
            missing=np.divide(blanks, cases.total), bound_width=self.widths()
        )
        notes = [
            f"Mean width of the bounds: {self.mean_width:.3f}.",
            "Prior: learnt." if self._learns else self._describe_prior(False),
            cases.design.description,
            cases.missing_note(),
        ]
        return Report(
            f"Incomplete network of {self.structure.describe()}; {cases.total:,} cases",
            table,
            [note for note in notes if note],
        )
