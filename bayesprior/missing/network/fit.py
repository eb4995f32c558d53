"""What a network's fit adds: its tables, and predictions from them."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ...core.display import Report
from ..answer.fit import Fit
from ..answer.posterior import MixturePosterior
from ..answer.summary import described
from ..ask.quantities import Shares
from ..ask.query import Among, Given, Names, Query, Target
from ..data.read import as_source
from .bounds.tuning import QUERY_EFFORT
from .latent import unnamed_nodes
from .network import Network
from .query import predictions, read_evidence


@dataclass(frozen=True, repr=False, eq=False)
class NetworkFit(Fit):
    """A ``Fit`` of a network. In ``idata`` each node's table is the variable ``p_<node>``."""

    @cached_property
    def cells(self) -> np.ndarray:
        """The draws (chain, draw, cell) of all the tables, in the order of ``summary()``."""
        posterior: Any = self.posterior
        if self.population is not None:
            raise TypeError("A post-stratified fit has no tables. Ask it for a variable's shares.")
        if isinstance(posterior, MixturePosterior):
            return posterior.mixed([fit.cells for fit in self.fits.values()])
        return posterior.cells

    @cached_property
    def network(self) -> Network:
        """The network whose tables are the posterior means."""
        posterior: Any = self.posterior
        structure, draws = self.data.structure, self.cells
        if self.fits:
            mean = posterior.average([fit.network.cells for fit in self.fits.values()])
        elif posterior.arrays and not posterior.plan.is_random:  # an estimate, or Dirichlet rows
            (mean,) = posterior.arrays.values()
        else:
            mean = draws.mean(axis=(0, 1))
        return Network.from_cells(structure, structure.normalised(mean))

    def to_bif(self, path: str | PathLike[str], *, rename: bool = False) -> None:
        """Write the posterior mean tables as a BIF file; see ``Network.to_bif``."""
        self.network.to_bif(path, rename=rename)

    def summary(
        self,
        target: Target | None = None,
        given: Given = None,
        *,
        among: Among = None,
        do: Given = None,
        ci_prob: float = 0.95,
    ) -> pd.DataFrame:
        """As ``Fit.summary``; with no target, every cell of every table.

        Where an estimate conflicts with the bounds that the same cases give with no graph, it
        warns, and adds those as ``data_lower`` and ``data_upper``, with a column ``conflict``.
        """
        if any(one is not None for one in (target, given, among, do, self.population)):
            return super().summary(target or (), given, among=among, do=do, ci_prob=ci_prob)
        structure, cases, counts = self.data.structure, self.data.cases, self.posterior.basis.counts
        queries = (Query.parse(structure.levels, *family) for family in structure.parents.items())
        tables = [described(self.posterior, Shares(query), ci_prob) for query in queries]
        columns = {
            name: np.concatenate([table[name] for table in tables])
            for name in ("mean", "sd", "ci_lower", "ci_upper")
        }
        used = cases.counts * (cases.is_complete if self.method == "complete_case" else 1)
        columns |= {"mean": self.network.cells, "n": counts.recorded(used)}
        columns |= {"bound_lower": counts.cells.lower, "bound_upper": counts.cells.upper}
        frame = pd.DataFrame(columns, structure.cell_index())
        frame.attrs = {"ci_prob": ci_prob, "prior": self.prior, "modelled": True, "sharp": True}
        return frame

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
        from .bounds.outer import propagated_bounds

        structure = self.data.structure
        missing = self.data._missing if missing is None else missing
        data, target = as_source(data, encoding, header_rows), str(target)
        index, codes = read_evidence(structure, data, target, given, missing)
        frame = predictions(structure, self.network.cells, target, index, codes)
        levels = structure.levels[target]
        lower, upper = propagated_bounds(
            self.posterior.basis.counts,
            [structure.position(target)],
            codes,
            range(len(levels)),
            effort=QUERY_EFFORT // 10,  # a frame has many rows
        )
        chosen = frame["prediction"].cat.codes.to_numpy()[:, None] == np.arange(len(levels))
        frame.insert(1, "decided", lower[chosen] > upper.max(axis=1, where=~chosen, initial=0))
        bounds = [
            pd.DataFrame(values, index, [f"{end}_{level}" for level in levels])
            for end, values in (("lower", lower), ("upper", upper))
        ]
        return pd.concat([frame, *bounds], axis=1)

    def _report(self) -> Report:
        if self.population is not None:
            return super()._report()
        structure, data = self.data.structure, self.data
        sd = structure.node_means(self.cells.std(axis=(0, 1)))
        notes = [
            "sd, bound_width: the posterior's spread, and what the blanks alone leave open, as "
            "means over each table. summary() lists every cell.",
            "Every answer is modelled: it rests on the graph, which check() tests.",
            *self._notes(),
        ]
        # The earliest saved fits give the name "collapse" to the counts by family.
        is_counted = "concentration" in getattr(self.posterior, "arrays", ())
        by_family = self.method == "family_collapse" or (self.method == "collapse" and is_counted)
        if by_family and not data._dirichlet.has_closed_form:
            notes.append("With missing parents family_collapse is biased; the default is not.")
        if unnamed := [structure.nodes[node] for node in unnamed_nodes(data._dirichlet.counts)]:
            notes.append(
                f"Never recorded: {', '.join(unnamed)}. The order of the levels is arbitrary, "
                "and is the same in every draw and in em()."
            )
        table = structure.overview().assign(sd=sd, bound_width=data.widths())
        title = f"{self._title()}; {data.cases.total:,} cases"
        return Report(title, table, [*notes, data.cases.missing_note()])
