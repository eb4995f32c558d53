"""The methods of fitting a network, and which of them can serve a given problem."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.convergence import Convergence
from ...core.errors import ConvergenceError, DataError
from ...core.settings import Settings
from ..incomplete import require_method
from ..mechanisms import MAR, MCAR, MNAR, Mechanism
from ..sampling import monitored_draws, sample_nuts, sample_smc
from .completion import Refit, Shift, imputation, refit_draws
from .counts import Counts
from .em import Ascent, maximise
from .gibbs import REMEDY, gibbs_draws, row_draws
from .junction.tree import JunctionTree
from .laplace import laplace_draws
from .latent import rarely_recorded, relabel, unnamed_nodes
from .naming import Names
from .sticks import split, with_precision

if TYPE_CHECKING:
    import xarray as xr

MOST_DRAWN_CELLS = 500_000_000
_MOST_SMC_PARAMETERS = 30
_MOST_SAMPLED_RATES = 1000
_MODE_ITERATIONS = 20_000
_MODE_TOLERANCE = 1e-9
_STARTS = 10
_MINOR = 8.0  # nats below the best peak


class Posterior(NamedTuple):
    method: str
    draws: np.ndarray  # (chain, draw, cell)
    diagnostics: Convergence | None = None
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

    def _climb(self, start: np.ndarray, max_iter: int, tol: float, cores: int | None) -> Ascent:
        tree, cases = self.tree, self.tree.at_roots(self.counts.mass)
        expect = partial(tree.expect, cases=cases, cores=cores)
        return maximise(self.structure, expect, self.counts.prior, start, max_iter, tol)

    def em(self, max_iter: int = 1000, tol: float = 1e-6, cores: int | None = None) -> list[Ascent]:
        """EM's runs, best first. Nodes that are seldom seen make local peaks, and need several."""
        # Unequal extra counts keep EM off zeros, and off the saddle of a node that is never seen.
        size = (_STARTS if self._rare else 1, self.structure.size)
        nudges = np.random.default_rng(0).uniform(0.1, 0.9, size)
        starts = self.structure.normalised(self.counts.cells.certain + nudges)
        ascents = [self._climb(start, max_iter, tol, cores) for start in starts]
        # Rounding must not choose among peaks that differ only in the names of their classes.
        best = max(ascent.objectives[-1] for ascent in ascents)
        return sorted(ascents, key=lambda ascent: round(best - ascent.objectives[-1], 2))

    @cached_property
    def _rare(self) -> list[int]:
        return rarely_recorded(self.counts)

    @cached_property
    def unnamed(self) -> list[int]:
        return unnamed_nodes(self.counts)

    @cached_property
    def _peaks(self) -> list[Ascent]:
        ascents = self.em()
        return [one for one in ascents if one.objectives[-1] > ascents[0].objectives[-1] - _MINOR]

    @cached_property
    def mode(self) -> np.ndarray:
        ascent = self._climb(self._peaks[0].cells, _MODE_ITERATIONS, _MODE_TOLERANCE, None)
        if not ascent.converged:
            raise ConvergenceError(f"EM still moves after {_MODE_ITERATIONS:,} steps. {REMEDY}")
        return ascent.cells

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        """The prior plus the counts that these tables expect."""
        return self.counts.prior + self.tree.expect(cells, self.tree.at_roots(self.counts.mass))[1]

    def _relabelled(self, draws: np.ndarray) -> np.ndarray:
        if not self.unnamed:
            return draws
        return relabel(self.structure, self.unnamed, draws, self._filled(self._peaks[0].cells))

    def _gibbs_starts(self) -> list[np.ndarray]:
        """Dirichlet parameters from which the chains take turns to draw their first tables."""
        if not self._rare:  # the complete families alone give starts wider than the posterior
            return [self.counts.cells.certain + 1]
        # A chain would never leave a minor peak. Each rival of the best gets one, for R-hat to see.
        peaks = {round(one.objectives[-1], 2): one.cells for one in self._peaks}
        return [self._filled(cells) + 1 for cells in peaks.values()]

    def posterior(self, mechanism: Mechanism, method: str, sampling: Settings) -> Posterior:
        mechanism.depends_on(self.counts.cases)  # refuses a misspelt MAR(on=...)
        departures = mechanism.departures(self.counts.cases)
        if (cells := sampling.size * self.structure.size) > MOST_DRAWN_CELLS:
            raise DataError(
                f"The draws would have {cells:,} cells; the limit is {MOST_DRAWN_CELLS:,}. "
                "Ask for fewer draws or chains, or use em() for the estimate alone."
            )
        self._require(method, mechanism)
        for name in (one.variable for one in departures):
            if self.structure.position(name) in self.unnamed:
                raise DataError(
                    f"{name!r} is never recorded, so its levels are arbitrary names, and odds or "
                    "shares for them mean nothing. Leave it out of MNAR."
                )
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
        if self.unnamed:
            name = self.structure.nodes[self.unnamed[0]]
            obstacles["collapse"] = obstacles["complete_case"] = (
                f"would give back the prior, because no case records {name!r}"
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

    def _under_mar(self, method: str, mechanism: Mechanism, sampling: Settings) -> Posterior:
        counts = self.counts
        if method == "gibbs":
            tree, starts = self.tree, self._gibbs_starts()
            return Posterior(method, *gibbs_draws(counts, tree, starts, self._relabelled, sampling))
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

    def _through_pymc(self, method: str, mechanism: Mechanism, sampling: Settings) -> Posterior:
        tree = self.tree
        from .model import build_model, indicator_groups

        counts, names = self.counts, Names(self.structure)
        indicators = MAR() if isinstance(mechanism, MNAR) else mechanism
        groups = len(indicator_groups(counts, indicators)[0])
        if groups * len(counts.cases.incomplete) > _MOST_SAMPLED_RATES:
            indicators = MCAR()  # the tables have the same posterior under both
        sample = sample_nuts if method == "nuts" else sample_smc
        model = build_model(counts, tree, indicators, by_node=False)
        if self.unnamed:  # so that the chains agree on the names of the classes
            own, later = split(self.structure, self._filled(self._peaks[0].cells))
            model.set_initval(model[names.new("sticks")], own / (own + later))
        trace, diagnostics = sample(model, [names.new("cells")], sampling, REMEDY)
        draws = self._relabelled(monitored_draws(trace, [names.new("cells")]))
        if counts.cases.weights is not None:
            draws = with_precision(self.structure, draws, counts.worth)
        return Posterior(method, draws, diagnostics, trace=trace)
