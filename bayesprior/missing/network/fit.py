"""The posterior of a network: draws of its tables, and the queries that they answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, ClassVar, Protocol

import numpy as np
import pandas as pd
import xarray as xr

from ...core.display import Report
from ..bounds import complete_cases
from ..data.read import as_source
from ..dirichlet import beta_interval, matched_beta, tails
from ..mechanisms import Mechanism, effective_departures
from ..pipeline import FitPlan
from ..policy import ROW_EFFORT
from ..query import Among, Given, Names, Query
from ..results.averaged import AveragedFit, mixed_draws
from ..results.fit import Arrays, Fit, FittedData, QueryMoments, lacks_mass
from ..sampling import monitored_draws
from .bounds.outer import propagated_bounds
from .completion import Shift
from .counts import Counts
from .engine import NetworkEngine, NetworkPosterior
from .naming import NetworkNaming
from .network import Network, read_only
from .query import predictions, read_evidence, select_cells, shares_of, table_asked
from .structure import Structure


class FittedNetwork(FittedData, Protocol):
    """What a fit asks of its ``IncompleteNetwork``."""

    structure: Structure
    _counts: Counts
    _missing: Any
    _has_default_prior: bool

    @property
    def _learns(self) -> bool: ...

    @property
    def _bound_counts(self) -> Counts: ...

    @property
    def _engine(self) -> NetworkEngine: ...

    def widths(self) -> pd.Series: ...

    def _asks_for_all(self, target: Names | None, given: Given, among: Among) -> bool: ...


@dataclass(frozen=True, repr=False, eq=False)
class NetworkFit(Fit):
    """A ``Fit`` of a network. In ``idata`` each node's table is the variable ``p_<node>``.

    Attributes
    ----------
    cells : ndarray (chain, draw, cell)
        The draws of all the tables, in the order of ``summary()``.
    concentration : ndarray (cell,) or None
        The posterior in closed form, where its rows are independent Dirichlet distributions.
    estimate : ndarray (cell,) or None
        The tables about which the draws were spread, where they come from a linearisation.
    """

    data: FittedNetwork
    mechanism: Mechanism
    cells: np.ndarray
    concentration: np.ndarray | None
    estimate: np.ndarray | None = field(default=None, kw_only=True)

    _kind: ClassVar[str] = "network"

    @property
    def _is_linearised(self) -> bool:
        return self.estimate is not None

    @property
    def _is_learnt(self) -> bool:
        return self._is_linearised and self.data._learns

    @cached_property
    def network(self) -> Network:
        """The network whose tables are the posterior means."""
        structure = self.data.structure
        if self._is_centred_on_em or (self.estimate is not None and not self._has_uncertain_values):
            return Network.from_cells(structure, self._modal_cells)
        mean = self.cells.mean(axis=(0, 1)) if self.concentration is None else self.concentration
        return Network.from_cells(structure, structure.normalised(mean))

    def to_bif(self, path: str | PathLike[str], *, rename: bool = False) -> None:
        """Write the posterior mean tables as a BIF file; see ``Network.to_bif``."""
        self.network.to_bif(path, rename=rename)

    def summary(
        self,
        target: Names | None = None,
        given: Given = None,
        *,
        among: Among = None,
        do: Given = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """As ``Fit.summary``; with no target, every cell of every table.

        Where the posterior's density peaks at 0 or 1, the interval reaches that edge, so that it
        can cover an impossible or a certain level (Brown, Cai and DasGupta 2001).
        """
        counts, cases = self.data._bound_counts, self.data.cases
        used = cases.counts * (cases.is_complete if self.method == "complete_case" else 1)
        if do is None and self.data._asks_for_all(target, given, among):
            mean, variance = self._cell_moments()
            if self.concentration is None:
                interval = np.quantile(self.cells, tails(ci_prob), axis=(0, 1))
            else:
                interval = beta_interval(mean, variance, ci_prob)
            interval = self._allowing_for_rare_levels(interval, mean, variance, ci_prob)
            columns = {
                "mean": mean,
                "sd": np.sqrt(variance),
                "ci_lower": interval[0],
                "ci_upper": interval[1],
                "n": counts.recorded(used),
                "bound_lower": counts.cells.lower,
                "bound_upper": counts.cells.upper,
            }
            frame = pd.DataFrame(columns, self.data.structure.cell_index())
            frame.attrs = {"ci_prob": ci_prob, "prior": self.prior, "sharp": True}
        else:
            frame = super().summary(target or (), given, among=among, do=do, ci_prob=ci_prob)
            query = self.data._query(target or (), given, among, do)
            behind = complete_cases(replace(counts.cases, counts=used), query)
            frame["n"] = behind.astype(np.int64).repeat(query.shape[1])
        return reaching_edges(frame)

    def predict(
        self,
        data: Any,
        target: str,
        given: Names | None = None,
        *,
        missing: Any = None,
        encoding: str | None = None,
        header_rows: int | None = None,
    ) -> pd.DataFrame:
        """Classify each row, and say where the training data's blanks could change the class.

        This is the robust classifier of Ramoni and Sebastiani (2001), on any network.

        Parameters
        ----------
        data : DataFrame or path
            Its blanks are summed out, and its ``target`` column, if any, is ignored.
        target : str
        given : list of str, optional
            The columns that hold evidence; by default, those of all the other nodes.
        missing : list or dict, optional
            Labels that also mean a blank; by default, those of the training data.
        encoding, header_rows
            How to read a file, as for ``IncompleteNetwork``.

        Returns
        -------
        DataFrame
            ``prediction`` and ``p_<level>`` come from the posterior mean tables.
            ``lower_<level>`` and ``upper_<level>`` are outer bounds over every completion of the
            training data. ``decided`` says that the predicted level's lower bound is above every
            other level's upper bound, so that no mechanism could change the class.

        Examples
        --------
        >>> import bayesprior as bp
        >>> import pandas as pd
        >>> net = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
        >>> voters = pd.DataFrame({"vote": ["N", None]})
        >>> net.fit().predict(voters, "sex")[["prediction", "decided"]]
          prediction  decided
        0          M    False
        1          F     True
        """
        structure = self.data.structure
        missing = self.data._missing if missing is None else missing
        data, target = as_source(data, encoding, header_rows), str(target)
        index, codes = read_evidence(structure, data, target, given, missing)
        frame = predictions(structure, self.network.cells, target, index, codes)
        levels = structure.levels[target]
        lower, upper = propagated_bounds(
            self.data._bound_counts,
            [structure.position(target)],
            codes,
            range(len(levels)),
            effort=ROW_EFFORT,
        )
        chosen = frame["prediction"].cat.codes.to_numpy()[:, None] == np.arange(len(levels))
        frame.insert(1, "decided", lower[chosen] > upper.max(axis=1, where=~chosen, initial=0))
        bounds = [
            pd.DataFrame(values, index, [f"{end}_{level}" for level in levels])
            for end, values in (("lower", lower), ("upper", upper))
        ]
        return pd.concat([frame, *bounds], axis=1)

    def _shares(self, query: Query) -> np.ndarray:
        return shares_of(self.data.structure, self.cells, query)

    def _mode(self, query: Query) -> np.ndarray:
        return shares_of(self.data.structure, self._modal_cells, query)

    @cached_property
    def _modal_cells(self) -> np.ndarray:
        if self.estimate is not None:
            return self.estimate
        if self.method == "complete_case":
            return self.network.cells
        mode = self.data._engine.mode
        if not (departures := effective_departures(self.mechanism, self.data.cases)):
            return mode
        names = map(NetworkNaming(self.data.structure).name, departures)
        centres = [
            np.median(self.idata["posterior"][name], axis=(0, 1)) if one.priors else one.values
            for name, one in zip(names, departures, strict=True)
        ]
        return Shift(self.data._counts, departures, mode)(mode, centres, None)

    @property
    def _has_uncertain_values(self) -> bool:
        return any(one.is_random for one in self.mechanism.departures(self.data.cases))

    @cached_property
    def _is_centred_on_em(self) -> bool:
        """Whether the mean is EM's estimate, so that the draws give only the spread."""
        if self.method != "collapse" or self.concentration is not None:
            return False
        if self.estimate is not None:
            return not self._has_uncertain_values
        return not effective_departures(self.mechanism, self.data.cases)

    def _moments(self, query: Query) -> QueryMoments | None:
        if self._is_centred_on_em:
            return QueryMoments(
                self._mode(query), self._shares(query).var(axis=(0, 1)), is_beta=True
            )
        node = table_asked(self.data.structure, query)
        if node is None or self.concentration is None:
            return None
        mass = select_cells(self.data.structure, self.concentration, node, query)
        return QueryMoments(*_beta_moments(mass, mass.sum(axis=1, keepdims=True)), is_beta=True)

    def _cell_moments(self) -> tuple[np.ndarray, np.ndarray]:
        if self.concentration is None:
            return self.network.cells, self.cells.var(axis=(0, 1))
        return _beta_moments(self.concentration, self.data.structure.row_totals(self.concentration))

    def _report(self) -> Report:
        structure = self.data.structure
        table = structure.overview().assign(
            sd=structure.node_means(np.sqrt(self._cell_moments()[1])),
            bound_width=self.data.widths(),
        )
        notes = [
            "sd, bound_width: the posterior's spread, and what the blanks alone leave open, as "
            "means over each table. summary() lists every cell.",
            *self._notes(),
        ]
        # The earliest saved fits give the name "collapse" to the counts by family.
        by_family = self.method == "collapse" and self.concentration is not None
        if (by_family or self.method == "family_collapse") and self.data._engine.blanks_link_tables:
            notes.append("With missing parents family_collapse is biased; the default is not.")
        if unnamed := [structure.nodes[node] for node in self.data._engine.unnamed]:
            notes.append(
                f"Never recorded: {', '.join(unnamed)}. The order of the levels is arbitrary, "
                "and is the same in every draw and in em()."
            )
        title = f"{self._title()}; {self.data.cases.total:,} cases"
        return Report(title, table, [*notes, self.data.cases.missing_note()])

    def _is_damaged(self) -> bool:
        structure = self.data.structure
        tables = (structure.table(self.cells, node) for node in range(len(structure.nodes)))
        return (
            super()._is_damaged()
            or any(lacks_mass(table, (-1,)) for table in tables)
            or (self.concentration is not None and not self.concentration.all())
        )

    def _to_saved(self) -> tuple[dict[str, Any], Arrays]:
        prior = None if self.data._has_default_prior else self.data._counts.stated_prior
        arrays = {"prior": prior, "concentration": self.concentration, "estimate": self.estimate}
        labels = {
            name: [label for label in found if label]
            for name, found in self.data.cases.missing_labels.items()
        }
        return {"parents": dict(self.data.structure.parents), "missing": labels}, {
            name: array for name, array in arrays.items() if array is not None
        }


@dataclass(frozen=True, repr=False, eq=False)
class AveragedNetworkFit(AveragedFit, NetworkFit):
    """An ``AveragedFit`` with the methods of a ``NetworkFit``."""

    data: FittedNetwork
    fits: dict[str, NetworkFit]

    @cached_property
    def network(self) -> Network:
        """The network whose tables are the posterior means."""
        return Network.from_cells(self.data.structure, self._cell_moments()[0])

    def _cell_moments(self) -> tuple[np.ndarray, np.ndarray]:
        components = [fit._cell_moments() for fit in self.fits.values()]
        mean = self._average([own for own, _ in components])
        return mean, self._average([variance + (own - mean) ** 2 for own, variance in components])

    @classmethod
    def _extra_fields(cls, fits: Mapping[str, Any], choices: np.ndarray) -> dict[str, Any]:
        cells = mixed_draws([fit.cells for fit in fits.values()], choices)
        return {"cells": read_only(cells), "concentration": None}


def restored_fit(
    data: FittedNetwork, concentration: np.ndarray | None, **fields: Any
) -> NetworkFit:
    tables = map(NetworkNaming(data.structure).table, data.structure.nodes)
    cells = read_only(monitored_draws(fields["idata"], list(tables)))
    return NetworkFit(data, cells=cells, concentration=concentration, **fields)


def network_fit(data: FittedNetwork, plan: FitPlan, found: NetworkPosterior) -> NetworkFit:
    """Label a posterior's draws. The variables of ``idata`` are views of one array."""
    structure, names = data.structure, NetworkNaming(data.structure)
    cells, sample = read_only(found.draws), ("chain", "draw")
    variables = {
        names.table(name): ((*sample, *names.table_dims(name)), structure.table(cells, node))
        for node, name in enumerate(structure.nodes)
    }
    for departure, values in zip(plan.departures, found.values, strict=True):
        if departure.is_random:
            variables[names.name(departure)] = ((*sample, *names.dims_of(departure.axes)), values)
    coords = {"chain": np.arange(cells.shape[0]), "draw": np.arange(cells.shape[1]), **names.coords}
    groups = {"posterior": xr.Dataset(variables, coords)}
    if found.trace is not None and "sample_stats" in found.trace:
        groups["sample_stats"] = found.trace["sample_stats"].to_dataset()
    idata = xr.DataTree.from_dict(groups)
    fields = plan.mechanism, found.method, idata, found.diagnostics, cells, found.concentration
    return NetworkFit(data, *fields, estimate=found.estimate)


def reaching_edges(summary: pd.DataFrame) -> pd.DataFrame:
    shapes = matched_beta(summary["mean"].to_numpy(), summary["sd"].to_numpy() ** 2)
    at_zero, at_one = np.less(shapes, 1 - 1e-9)
    summary.loc[at_zero, "ci_lower"] = 0.0
    summary.loc[at_one, "ci_upper"] = 1.0
    return summary


def _beta_moments(mass: np.ndarray, total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = mass / total
    return mean, mean * (1 - mean) / (total + 1)
