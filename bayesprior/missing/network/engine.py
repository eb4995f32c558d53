"""The pipeline's steps for a network: its methods, its draws under MAR, and their shift by MNAR."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.convergence import Convergence
from ...core.errors import ConvergenceError, DataError
from ...core.settings import Settings
from ..pipeline import FitEngine, FitPlan, warn
from ..policy import (
    EM_STARTS,
    MINOR_MODE_NATS,
    MODE_ITERATIONS,
    MODE_TOLERANCE,
    MOST_DRAWN_CELLS,
    MOST_LINKED_PARAMETERS,
    MOST_SMC_PARAMETERS,
)
from ..sampling import monitored_draws, sample_nuts, sample_smc
from .completion import Refit, Shift, imputation, refit_draws
from .counts import Counts
from .estimators.em import EMRun, maximise
from .estimators.gibbs import REMEDY, gibbs_draws, row_draws
from .estimators.laplace import laplace_draws
from .estimators.latent import rarely_recorded, relabel, unnamed_nodes
from .estimators.sticks import split
from .junction.elimination import TreeTooLargeError
from .junction.tree import JunctionTree
from .naming import NetworkNaming

if TYPE_CHECKING:
    import xarray as xr


class NetworkPosterior(NamedTuple):
    method: str
    draws: np.ndarray  # (chain, draw, cell)
    diagnostics: Convergence | None = None
    concentration: np.ndarray | None = None  # where the rows are independent Dirichlets
    trace: "xr.DataTree | None" = None  # where PyMC's model was sampled
    values: Sequence[np.ndarray] = ()  # each departure's draws
    estimate: np.ndarray | None = None  # where the draws are a linearisation about it


class NetworkEngine(FitEngine[NetworkPosterior, NetworkPosterior]):
    """Holds the compiled cases and EM's estimate, which several fits of one data set share."""

    def __init__(self, counts: Counts) -> None:
        self.counts, self.structure, self.cases = counts, counts.structure, counts.cases

    @cached_property
    def tree(self) -> JunctionTree:
        return JunctionTree(self.structure, self.counts.cases.codes)

    def _run_em(self, start: np.ndarray, max_iter: int, tol: float, cores: int | None) -> EMRun:
        tree, cases = self.tree, self.tree.at_roots(self.counts.mass)
        expect = partial(tree.expect, cases=cases, cores=cores)
        return maximise(self.structure, expect, self.counts.prior, start, max_iter, tol)

    def em(self, max_iter: int = 1000, tol: float = 1e-6, cores: int | None = None) -> list[EMRun]:
        """EM's runs, best first. Nodes that are seldom seen make local modes, and need several."""
        # Unequal extra counts keep EM off zeros, and off the saddle of a node that is never seen.
        size = (EM_STARTS if self.rarely_recorded else 1, self.structure.size)
        extra_counts = np.random.default_rng(0).uniform(0.1, 0.9, size)
        starts = self.structure.normalised(self.counts.cells.certain + extra_counts)
        runs = [self._run_em(start, max_iter, tol, cores) for start in starts]
        # Rounding must not choose among modes that differ only in the names of their classes.
        best = max(run.objectives[-1] for run in runs)
        return sorted(runs, key=lambda run: round(best - run.objectives[-1], 2))

    @cached_property
    def rarely_recorded(self) -> list[int]:
        return rarely_recorded(self.counts)

    @cached_property
    def unnamed(self) -> list[int]:
        return unnamed_nodes(self.counts)

    @cached_property
    def _modes(self) -> list[EMRun]:
        runs = self.em()
        return [
            one for one in runs if one.objectives[-1] > runs[0].objectives[-1] - MINOR_MODE_NATS
        ]

    @cached_property
    def mode(self) -> np.ndarray:
        run = self._run_em(self._modes[0].cells, MODE_ITERATIONS, MODE_TOLERANCE, None)
        if not run.converged:
            raise ConvergenceError(f"EM still moves after {MODE_ITERATIONS:,} steps. {REMEDY}")
        return run.cells

    def _expected_counts(self, cells: np.ndarray) -> np.ndarray:
        """The prior plus the counts that these tables expect."""
        return self.counts.prior + self.tree.expect(cells, self.tree.at_roots(self.counts.mass))[1]

    def _relabelled(self, draws: np.ndarray) -> np.ndarray:
        if not self.unnamed:
            return draws
        return relabel(
            self.structure, self.unnamed, draws, self._expected_counts(self._modes[0].cells)
        )

    def _gibbs_starts(self) -> list[np.ndarray]:
        """Dirichlet parameters from which the chains take turns to draw their first tables."""
        if (
            not self.rarely_recorded
        ):  # the complete families alone give starts wider than the posterior
            return [self.counts.cells.certain + 1]
        # A chain would never leave a minor mode. Each rival of the best gets one, for R-hat to see.
        modes = {round(one.objectives[-1], 2): one.cells for one in self._modes}
        return [self._expected_counts(cells) + 1 for cells in modes.values()]

    @property
    def default_method(self) -> str:
        return "gibbs" if self.blanks_link_tables else "exact"

    def obstacles(self) -> dict[str, str | None]:
        obstacles: dict[str, str | None] = {"family_collapse": None}
        if (free := self._free_parameters) > MOST_SMC_PARAMETERS:
            obstacles["smc"] = f"is unreliable past {MOST_SMC_PARAMETERS} parameters; here {free:,}"
        if self.unnamed:
            name = self.structure.nodes[self.unnamed[0]]
            for method in ("collapse", "family_collapse", "complete_case"):
                obstacles[method] = f"would give back the prior, because no case records {name!r}"
        if self.blanks_link_tables:
            obstacles["exact"] = "has no closed form when a blank has a recorded descendant"
        return obstacles

    def check(self, plan: FitPlan, settings: Settings) -> None:
        """Refuse what no method can serve."""
        if (cells := settings.size * self.structure.size) > MOST_DRAWN_CELLS:
            raise DataError(
                f"The draws would have {cells:,} cells; the limit is {MOST_DRAWN_CELLS:,}. "
                "Ask for fewer draws or chains, or use em() for the estimate alone."
            )
        for name in (one.variable for one in plan.departures):
            if self.structure.position(name) in self.unnamed:
                raise DataError(
                    f"{name!r} is never recorded, so its levels are arbitrary names, and odds or "
                    "shares for them mean nothing. Leave it out of MNAR."
                )

    def mar_draws(self, plan: FitPlan, settings: Settings) -> NetworkPosterior:
        self.check(plan, settings)
        method = self.default_method if plan.method == "imputation" else plan.method
        if method == "gibbs":
            tree, starts = self.tree, self._gibbs_starts()
            return NetworkPosterior(
                method, *gibbs_draws(self.counts, tree, starts, self._relabelled, settings)
            )
        if method == "laplace":
            return NetworkPosterior(
                method, laplace_draws(self.counts, self.tree, self.mode, settings)
            )
        if method in ("nuts", "smc"):
            return self._through_pymc(method, settings)
        if method == "collapse" and self.blanks_link_tables:
            return self._collapse(settings)
        return self._closed_form(method, settings)

    def complete(
        self, plan: FitPlan, mar: NetworkPosterior, values: Sequence[np.ndarray], settings: Settings
    ) -> NetworkPosterior:
        refit: Refit
        if plan.method == "imputation":
            refit, mar = imputation(self.counts, plan.departures), mar._replace(method=plan.method)
        elif plan.departures:
            refit = Shift(self.counts, plan.departures, mar.draws.mean(axis=(0, 1)))
        else:
            return mar
        values = [one.reshape(settings.chains, settings.draws, *one.shape[1:]) for one in values]
        refit_draws(refit, mar.draws, values, settings)
        return mar._replace(concentration=None, values=values)

    @property
    def _free_parameters(self) -> int:
        return self.structure.size - len(self.structure.row_sizes)

    @cached_property
    def blanks_link_tables(self) -> bool:
        codes, position = self.counts.cases.codes, self.structure.position
        return any(
            ((codes[:, position(parent)] < 0) & (codes[:, position(child)] >= 0)).any()
            for parent, child in self.structure.edges
        )

    def _collapse(self, settings: Settings) -> NetworkPosterior:
        """EM's estimate with the spread that its curvature gives, as in a table."""
        reason = f"The network has more than {MOST_LINKED_PARAMETERS:,} parameters."
        if self._free_parameters <= MOST_LINKED_PARAMETERS:
            try:
                return NetworkPosterior(
                    "collapse", laplace_draws(self.counts, self.tree, self.mode, settings)
                )
            except (TreeTooLargeError, ConvergenceError) as error:
                reason = str(error)
        warn(
            "method='collapse' cannot serve this network, so method='family_collapse' ran, which "
            f"is biased when parents are missing. {reason}"
        )
        return self._closed_form("family_collapse", settings)

    def _closed_form(self, method: str, settings: Settings) -> NetworkPosterior:
        """Independent Dirichlet rows, whose parameters come from counting alone."""
        counts = self.counts
        if method == "family_collapse":
            mass = counts.collapsed()
        else:
            mass = counts.complete_cases() if method == "complete_case" else counts.cells.certain
        shape = (settings.chains, settings.draws)
        draws = row_draws(self.structure, mass, shape, settings.rng)
        return NetworkPosterior(method, draws, concentration=mass)

    def _through_pymc(self, method: str, settings: Settings) -> NetworkPosterior:
        tree = self.tree
        from .model import answers_model

        model, names = answers_model(self.counts, tree), NetworkNaming(self.structure)
        sample = sample_nuts if method == "nuts" else sample_smc
        if self.unnamed:  # so that the chains agree on the names of the classes
            own, later = split(self.structure, self._expected_counts(self._modes[0].cells))
            model.set_initval(model[names.new("sticks")], own / (own + later))
        trace, diagnostics = sample(model, [names.new("cells")], settings, REMEDY)
        draws = self._relabelled(monitored_draws(trace, [names.new("cells")]))
        return NetworkPosterior(method, draws, diagnostics, trace=trace)
