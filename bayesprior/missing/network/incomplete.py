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
from ...core.settings import Settings, require_count
from ..bounds import Interval, Tally
from ..data.cases import MISSING, Cases
from ..data.imputing import Completion
from ..data.read import as_source, read_cases
from ..incomplete import IncompleteData
from ..mechanisms import MAR, MNAR, Mechanism, as_mechanism, effective_departures
from ..pipeline import FitPlan, run_pipeline
from ..policy import FEWEST_IMPUTING_DRAWS
from ..query import Among, Given, Names, Query
from ..results.averaged import AveragedFit
from ..results.fit import Arrays
from .bif.reader import read_structure
from .counts import Counts, pseudo_counts
from .network import EMNetwork, Network
from .query import parse_query, table_asked
from .structure import Structure, levels_from, parents_from

# Whatever needs numba, xarray or PyMC is imported where it is used, so that bounds start fast.
if TYPE_CHECKING:
    from .engine import NetworkEngine, NetworkPosterior
    from .fit import NetworkFit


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
        A column of weights. Each row of a table is as precise as its effective sample size.
    missing : list or dict, optional
        Labels that also mean "no answer", for all columns or by column.
    prior : float or dict, default 1
        The total of Dirichlet pseudo-counts in each row of the tables, spread evenly. A dict by
        node holds such totals, or the pseudo-counts themselves in the form of ``Network``'s
        tables; the nodes that it leaves out have a total of 1.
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
        prior: float | Mapping[str, Any] = 1.0,
        *,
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
        )
        cases.require_alternatives(declared=set(map(str, levels or ())))
        super().__init__(cases, data, count, missing)
        self.structure = Structure(cases.levels, parents)
        self._counts = Counts(self.structure, cases, pseudo_counts(self.structure, prior))

    @classmethod
    def _restored_fit(
        cls, cases: Cases, header: Mapping[str, Any], arrays: Arrays, **fields: Any
    ) -> "NetworkFit":
        from .fit import restored_fit

        network, structure = cls.__new__(cls), Structure.from_lists(cases.levels, header["parents"])
        IncompleteData.__init__(network, cases, missing=cases.stated_missing or header["missing"])
        network.structure, network._counts = structure, Counts(structure, cases, arrays["prior"])
        return restored_fit(network, arrays.get("concentration"), **fields)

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
            cells, index = self._counts.cells, self.structure.cell_index()
            frame = pd.DataFrame({"lower": cells.lower, "upper": cells.upper}, index)
            frame.attrs["sharp"] = True
            return frame
        return super().bounds(target or (), given, among=among)

    def widths(self) -> pd.Series:
        """The mean width of the bounds in each node's table."""
        cells, index = self._counts.cells, pd.Index(self.structure.nodes, name="node")
        return pd.Series(self.structure.node_means(cells.upper - cells.lower), index, name="width")

    @property
    def mean_width(self) -> float:
        """The mean width of the bounds over all cells: 0 with complete data, and at most 1."""
        return float(np.mean(self._counts.cells.upper - self._counts.cells.lower))

    def em(self, max_iter: int = 1000, tol: float = 1e-6, *, cores: int | None = None) -> EMNetwork:
        """The point estimate under MAR: the maximum likelihood estimate as ``prior`` goes to 0.

        Parameters
        ----------
        max_iter : int
            The most passes over the data. If a node is recorded in under 5% of the cases, EM
            runs from ten starts, each with this limit, and the best run is returned.
        tol : float
            Stop once a step of EM changes no probability by more than this.
        cores : int, optional
            Threads; all cores by default. The result does not depend on them.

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
        """The PyMC model under MCAR or MAR, with the blanks summed out by the junction tree.

        Each table is a Deterministic ``p_<node>``. Each incomplete variable has an indicator
        node, with rates ``missing_rate``. The observed ``patterns`` are the same under both
        mechanisms and for every structure, so ``select_prior`` can weigh them.
        """
        mechanism = as_mechanism(mechanism)
        if isinstance(mechanism, MNAR):
            raise ModelError(
                "In a network MNAR has MAR's model and evidence, and differs only in how the "
                "cases are completed afterwards. Use model(bp.MAR()), or "
                "fit(mechanism, method='nuts'), which samples that model and then completes."
            )
        tree = self._engine.tree
        from .model import build_model

        return build_model(self._counts, tree, mechanism)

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

    def _query(self, target: Names, given: Given = None, among: Among = None) -> Query:
        return parse_query(self.structure, target, given, among)

    def _tally(self, query: Query) -> Tally | None:
        node = table_asked(self.structure, query)
        return None if node is None else self._counts.tally(node, query)

    def _outer_bounds(self, query: Query) -> Interval:
        from .bounds.outer import query_bounds

        return query_bounds(self._counts, query)

    def _completions(
        self,
        mechanism: Mechanism,
        codes: np.ndarray,
        counts: np.ndarray,
        copies: int,
        rng: np.random.Generator,
    ) -> Iterator[Completion]:
        from .completion import NetworkCompleter, complete_rows

        departures = effective_departures(mechanism, self.cases)
        completer = NetworkCompleter(self.structure, codes, departures)
        settings = Settings.parse(max(FEWEST_IMPUTING_DRAWS, copies), 4, None, rng, True)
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
        return Report(
            f"Incomplete network of {self.structure.describe()}; {cases.total:,} cases",
            table,
            [f"Mean width of the bounds: {self.mean_width:.3f}.", cases.missing_note()],
        )
