"""A Bayesian network of known structure, and cases with missing answers to learn it from."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.display import Report
from ...core.errors import ConvergenceError, warn
from ...core.progress import progress
from ...core.settings import RandomSeed, Settings, generator, require_count
from ..answer.posterior import Posterior
from ..ask.departures import Departure
from ..ask.mechanisms import Mechanism, as_mechanism
from ..ask.query import Among, Given, Query, Target
from ..categorical.estimator import Plan
from ..categorical.incomplete import METHODS, IncompleteData
from ..data.cases import MISSING, Cases
from ..data.imputing import Source
from ..data.read import DesignColumns, as_source, read_cases
from .bif.reader import read_structure
from .check import rejected_independences
from .counts import pseudo_counts
from .dirichlet import DirichletNetwork
from .estimator import NetworkEstimator
from .fit import NetworkFit
from .junction.elimination import TreeTooLargeError
from .latent import has_few_rows, rarely_recorded
from .naming import NetworkNaming
from .network import EMNetwork, Network, read_only
from .query import parse_query
from .structure import Structure, levels_from, parents_from


class IncompleteNetwork(IncompleteData[NetworkFit]):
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
    fpc : str, optional
        A column with the population's clusters or cases in each stratum, or the share drawn.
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

    _fit_type, _methods = NetworkFit, (*METHODS, "family_collapse")
    _dirichlet: DirichletNetwork
    _estimator: NetworkEstimator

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
        fpc: str | None = None,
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
        design = strata, clusters, replicate_weights, replicate_scale, degrees_of_freedom, fpc
        survey = DesignColumns(*design)
        cases = read_cases(data, [*parents], count, survey_weights, missing, levels, survey)
        cases.require_alternatives(declared=set(map(str, levels)))
        self.structure, self._missing = Structure(cases.levels, parents), cases.stated_missing
        stated = None if prior is None else pseudo_counts(self.structure, prior)
        self._set_up(cases, stated, Source.pinned(data, count, self._missing))
        _ = self._dirichlet  # which refuses too large a table

    def _under(self, prior: np.ndarray | None) -> DirichletNetwork:
        own = pseudo_counts(self.structure, 1) if prior is None else prior
        return DirichletNetwork(self.structure, self.cases, own)

    def _learning(self) -> NetworkEstimator:
        structure, rare = self.structure, rarely_recorded(self._dirichlet.counts)
        if not rare:
            return NetworkEstimator(structure, self.cases)
        # Latent classes have posteriors far from Gaussian, so Gibbs takes them where it can.
        if not has_few_rows(structure, rare) or self._dirichlet.decides:
            return NetworkEstimator(structure, self.cases, self._dirichlet.tables_at)
        return self._dirichlet

    def _posterior(self, estimator: Any, plan: Plan, settings: Settings) -> Posterior:
        estimator.check_plan(plan, settings)
        try:
            return super()._posterior(estimator, plan, settings)
        except (TreeTooLargeError, ConvergenceError) as error:
            if plan.method != "collapse" or self.cases.weights is not None:
                raise
            warn(
                "method='collapse' cannot serve this network, so method='family_collapse' ran, "
                f"which is biased when parents are missing. {error}"
            )
        return self._dirichlet.sample(plan._replace(method="family_collapse"), settings)

    @classmethod
    def _restored(cls, cases: Cases, header: Mapping[str, Any], prior: np.ndarray | None) -> Self:
        network = cls.__new__(cls)
        network.structure = Structure.from_lists(cases.levels, header["parents"])
        network._missing = cases.stated_missing or header["missing"]  # as the earliest files need
        network._set_up(cases, prior)
        return network

    def _unlabelled(
        self, posterior: Any, departures: Sequence[Departure], is_linearised: bool
    ) -> tuple[Any, dict[str, Any], list[np.ndarray]]:
        names = NetworkNaming(self.structure)
        tables = [posterior[names.table(name)].to_numpy() for name in self.structure.nodes]
        cells = np.concatenate([table.reshape(*table.shape[:2], -1) for table in tables], axis=-1)
        values = [
            np.concatenate(posterior[names.name(one)].to_numpy())
            if one.is_random
            else np.repeat(one.values[None], cells[..., 0].size, axis=0)
            for one in departures
        ]
        return read_only(cells), {}, values

    def _distributions(
        self, cells: np.ndarray, arrays: Mapping[str, np.ndarray]
    ) -> list[np.ndarray]:
        tables = [self.structure.table(cells, node) for node in range(len(self.structure.nodes))]
        return [*tables, *(one[:, None] for one in arrays.values())]

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs."""
        return self.structure.edges

    def bounds(
        self, target: Target | None = None, given: Given = None, *, among: Among = None
    ) -> pd.DataFrame:
        """The least and greatest posterior mean over every way to fill in the missing answers.

        With no target, every cell of every table, indexed by node, given and level. These bounds
        are sharp, as they are for one node given its parents. Any other query gets outer bounds,
        marked by a column ``kind``: they contain the answer from every completion's tables, but
        may be wider than those answers' range. The arguments are those of ``IncompleteTable``.
        """
        if target is None and given is None and among is None:
            cells, index = self._estimator.counts.cells, self.structure.cell_index()
            frame = pd.DataFrame({"lower": cells.lower, "upper": cells.upper}, index)
            frame.attrs["sharp"] = True
            return frame
        return super().bounds(target or (), given, among=among)

    def widths(self) -> pd.Series:
        """The mean width of the bounds in each node's table."""
        cells, index = self._estimator.counts.cells, pd.Index(self.structure.nodes, name="node")
        return pd.Series(self.structure.node_means(cells.upper - cells.lower), index, name="width")

    @property
    def mean_width(self) -> float:
        """The mean width of the bounds over all cells: 0 with complete data, and at most 1."""
        cells = self._estimator.counts.cells
        return float(np.mean(cells.upper - cells.lower))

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
            runs = [point.run(max_iter, tol) for point in self._estimator.first_points(cores)]
        # Rounding must not choose among modes that differ only in the names of their classes.
        best = max(objectives[-1] for _, objectives, _ in runs)
        point, objectives, converged = min(runs, key=lambda run: round(best - run[1][-1], 2))
        return EMNetwork.from_cells(
            self.structure,
            self._estimator.in_table_order(np.exp(point.log_cells)),
            log_likelihood=float(point.expectation[0]),
            iterations=len(objectives) - 1,
            converged=converged,
            objectives=tuple(map(float, objectives)),
        )

    def check(
        self,
        alpha: float = 0.05,
        *,
        random_seed: RandomSeed = 0,
        progressbar: bool = True,
        timeout: float | None = None,
    ) -> pd.DataFrame:
        """The graph against the data: each independence that it implies and the data reject.

        Each node is tested against every other that is neither its parent nor later in the graph,
        given its parents. Blanks are filled in from the network under MAR.

        Parameters
        ----------
        alpha : float
            The chance that a right graph has any independence rejected. 1 lists them all.
        random_seed, progressbar, timeout
            As for ``fit``.

        Returns
        -------
        DataFrame
            Indexed by ``node`` and ``other``, the worst first: the parents ``given``; ``z``, the
            sds by which the dependence exceeds chance; and ``p_value``, adjusted for all the tests.

        Examples
        --------
        >>> import bayesprior as bp
        >>> chain = [("secession", "attendance"), ("attendance", "independence")]
        >>> bp.IncompleteNetwork(bp.datasets.slovenia(), chain, "count").check().index.tolist()
        [('independence', 'secession')]
        """
        if not 0 < alpha <= 1:
            raise ValueError(f"alpha must lie between 0 and 1, such as 0.05; got {alpha!r}.")
        rng, cases, estimator = generator(random_seed), self.cases, self._estimator
        with progress("Checking", progressbar, timeout):
            tables = iter([estimator.tables_at()] * (3 if cases.incomplete else 1))
            copies = estimator.completions(
                Plan("auto"), tables, cases.codes, cases.counts.astype(int), rng
            )
            return rejected_independences(self.structure, cases, list(copies), alpha, rng)

    def model(self, mechanism: Mechanism | None = None) -> Any:
        """The PyMC model, with the blanks summed out by the junction tree.

        It has the prior of ``fit``, and each table under the mechanism is a Deterministic
        ``p_<node>``. Each incomplete variable has an indicator node, with rates ``missing_rate``.
        The observed ``patterns`` are the same under every mechanism and structure, so
        ``select_prior`` can weigh them.
        """
        from .model import build_model

        estimator, counts = self._estimator, self._dirichlet.counts
        learnt = None if estimator is self._dirichlet else estimator.mar
        return build_model(counts, estimator.kernel.tree, as_mechanism(mechanism), learnt)

    def _query(
        self, target: Target, given: Given = None, among: Among = None, do: Given = None
    ) -> Query:
        return parse_query(self.structure, target, given, among, do)

    def _report(self) -> Report:
        cases = self.cases
        blanks = [cases.counts[column == MISSING].sum() for column in cases.codes.T]
        table = self.structure.overview().assign(
            missing=np.divide(blanks, cases.total), bound_width=self.widths()
        )
        notes = [f"Mean width of the bounds: {self.mean_width:.3f}.", *self._basis()]
        title = f"Incomplete network of {self.structure.describe()}; {cases.total:,} cases"
        return Report(title, table, [*notes, cases.missing_note()])
