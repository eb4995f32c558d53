"""The methods of fitting a network, and which of them can serve a given problem."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...errors import ConvergenceError, DataError
from ..incomplete import require_method
from ..mechanisms import MAR, MCAR, MNAR, Mechanism
from ..sampling import Diagnostics, Sampling, monitored_draws, sample_nuts, sample_smc
from .completion import Refit, Shift, imputation, refit_draws
from .counts import Counts
from .em import Ascent, maximise
from .gibbs import REMEDY, gibbs_draws, row_draws
from .junction_tree import JunctionTree
from .laplace import laplace_draws
from .naming import Names
from .sticks import with_precision

if TYPE_CHECKING:
    import xarray as xr

MOST_DRAWN_CELLS = 500_000_000
_MOST_SMC_PARAMETERS = 30
_MOST_SAMPLED_RATES = 1000
_MODE_ITERATIONS = 20_000
_MODE_TOLERANCE = 1e-9


class Posterior(NamedTuple):
    method: str
    draws: np.ndarray  # (chain, draw, cell)
    diagnostics: Diagnostics | None = None
    concentration: np.ndarray | None = None  # where the rows are independent Dirichlets
    trace: "xr.DataTree | None" = None  # where PyMC's model was sampled
    values: Sequence[np.ndarray] = ()  # each departure's draws


class Estimator:
    """Holds the compiled cases and EM's estimate, which several fits of one data set share."""

    def __init__(self, counts: Counts) -> None:
        self.counts, self.structure = counts, counts.structure

    @cached_property
    def tree(self) -> JunctionTree:
        return JunctionTree(self.structure, self.counts.cases.codes)

    def em(self, max_iter: int, tol: float, cores: int | None = None) -> Ascent:
        tree, cases = self.tree, self.tree.at_roots(self.counts.mass)
        # Unequal extra counts keep EM off zeros, and off the saddle of a node that is never seen.
        nudge = np.random.default_rng(0).uniform(0.25, 0.75, self.structure.size)
        start = self.structure.normalised(self.counts.cells.certain + nudge)
        return maximise(
            self.structure,
            lambda cells: tree.expect(cells, cases, cores),
            self.counts.prior,
            start,
            max_iter,
            tol,
        )

    @cached_property
    def mode(self) -> np.ndarray:
        ascent = self.em(_MODE_ITERATIONS, _MODE_TOLERANCE)
        if not ascent.converged:
            raise ConvergenceError(f"EM still moves after {_MODE_ITERATIONS:,} steps. {REMEDY}")
        return ascent.cells

    def posterior(self, mechanism: Mechanism, method: str, sampling: Sampling) -> Posterior:
        mechanism.depends_on(self.counts.cases)  # refuses a misspelt MAR(on=...)
        departures = mechanism.departures(self.counts.cases)
        if (cells := sampling.size * self.structure.size) > MOST_DRAWN_CELLS:
            raise DataError(
                f"The draws would have {cells:,} cells; the limit is {MOST_DRAWN_CELLS:,}. "
                "Ask for fewer draws or chains, or use em() for the estimate alone."
            )
        self._require(method, mechanism)
        first = self._default_method() if method in ("imputation", "auto") else method
        found = self._under_mar(first, mechanism, sampling)
        if not departures and method != "imputation":
            return found

        shape = (sampling.chains, sampling.draws)
        values = [
            one.draw(sampling.size, sampling.rng).reshape(*shape, *one.values.shape)
            for one in departures
        ]
        refit: Refit
        if method == "imputation":
            refit, found = imputation(self.counts, departures), found._replace(method=method)
        else:
            refit = Shift(self.counts, departures, found.draws.mean(axis=(0, 1)))
        refit_draws(refit, found.draws, values, sampling)
        return found._replace(concentration=None, values=values)

    def _default_method(self) -> str:
        if not self.blanks_link_tables:
            return "exact"
        return "gibbs" if self.counts.cases.weights is None else "nuts"

    def _require(self, method: str, mechanism: Mechanism) -> None:
        weighted = "cannot take survey_weights=, because it completes whole cases"
        free = self.structure.size - len(self.structure.row_sizes)
        obstacles: dict[str, str | None] = dict.fromkeys(
            ["auto", "exact", "collapse", "imputation", "gibbs", "laplace", "nuts", "smc"]
        )
        obstacles["complete_case"] = "cannot serve MNAR" if isinstance(mechanism, MNAR) else None
        if self.counts.cases.weights is not None:
            obstacles["gibbs"] = obstacles["imputation"] = weighted
        if free > _MOST_SMC_PARAMETERS:
            obstacles["smc"] = (
                f"is unreliable past {_MOST_SMC_PARAMETERS} parameters; here {free:,}"
            )
        if self.blanks_link_tables:
            obstacles["exact"] = "has no closed form when a blank has a recorded descendant"
        require_method(method, obstacles)

    @cached_property
    def blanks_link_tables(self) -> bool:
        codes, position = self.counts.cases.codes, self.structure.position
        return any(
            ((codes[:, position(parent)] < 0) & (codes[:, position(child)] >= 0)).any()
            for parent, child in self.structure.edges
        )

    def _under_mar(self, method: str, mechanism: Mechanism, sampling: Sampling) -> Posterior:
        counts = self.counts
        if method == "gibbs":
            return Posterior(method, *gibbs_draws(counts, self.tree, sampling))
        if method == "laplace":
            return Posterior(method, laplace_draws(counts, self.tree, self.mode, sampling))
        if method in ("nuts", "smc"):
            return self._through_pymc(method, mechanism, sampling)
        closed_forms = {
            "exact": lambda: counts.cells.certain,
            "collapse": counts.collapsed,
            "complete_case": counts.complete_cases,
        }
        concentration = closed_forms[method]() * counts.worth
        shape = (sampling.chains, sampling.draws)
        draws = row_draws(self.structure, concentration, shape, sampling.rng)
        return Posterior(method, draws, concentration=concentration)

    def _through_pymc(self, method: str, mechanism: Mechanism, sampling: Sampling) -> Posterior:
        tree = self.tree
        from .model import build_model, indicator_groups

        counts, names = self.counts, Names(self.structure)
        indicators = MAR() if isinstance(mechanism, MNAR) else mechanism
        groups = len(indicator_groups(counts, indicators)[0])
        if groups * len(counts.cases.incomplete) > _MOST_SAMPLED_RATES:
            indicators = MCAR()  # the tables have the same posterior under both
        tables = [names.table(name) for name in self.structure.nodes]
        sample = sample_nuts if method == "nuts" else sample_smc
        trace, diagnostics = sample(build_model(counts, tree, indicators), tables, sampling, REMEDY)
        draws = monitored_draws(trace, tables)
        if counts.cases.weights is not None:
            draws = with_precision(self.structure, draws, counts.worth)
        return Posterior(method, draws, diagnostics, trace=trace)
