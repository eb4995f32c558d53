"""A network whose rows have Dirichlet priors, and the methods that sample its exact posterior."""

from functools import cached_property
from typing import Any

import numpy as np

from ...core.settings import Settings
from ..answer.posterior import ClosedForm
from ..ask.query import Query
from ..categorical.estimator import DirichletEstimator, Plan
from ..categorical.posterior import Sampled
from ..data.cases import Cases
from ..factors.em import FixedPoint
from ..factors.rows import DirichletRows
from ..factors.sampling import sample_by_pymc
from ..factors.tuning import EM_TOLERANCE
from .counts import Counts
from .estimator import NetworkEstimator
from .latent import MINOR_MODE_NATS, rarely_recorded, relabel, unnamed_nodes
from .naming import NetworkNaming
from .query import select_cells, table_asked
from .structure import Structure

MOST_SMC_PARAMETERS = 30
"""PyMC's SMC uses one Gaussian proposal, which fails in more dimensions."""


class DirichletNetwork(NetworkEstimator, DirichletEstimator):
    def __init__(self, structure: Structure, cases: Cases, prior: np.ndarray) -> None:
        super().__init__(structure, cases)
        self.counts = Counts(structure, cases, prior)

    def _stack_of(self, node: int) -> int:
        return self.structure.shape[node]

    def _factors(self, filled: np.ndarray, squares: np.ndarray) -> list[DirichletRows]:
        counts = self.counts
        return [DirichletRows(counts.prior[at], counts.case_weights[at[0]]) for at in self._places]

    @cached_property
    def _modes(self) -> list[FixedPoint]:
        """The peaks that matter, best first."""
        points = [point.run(1000, EM_TOLERANCE)[0] for point in self.first_points()]
        # Rounding must not choose among modes that differ only in the names of their classes.
        best = max(point.objective for point in points)
        points.sort(key=lambda point: round(best - point.objective, 2))
        return [point for point in points if point.objective > best - MINOR_MODE_NATS]

    @cached_property
    def mar(self) -> FixedPoint:
        return self._modes[0].solved()

    def _expected_counts(self, point: FixedPoint) -> np.ndarray:
        """The prior plus the counts that a point expects."""
        return self.counts.prior + self.in_table_order(point.expectation[1])

    def of_complete_cases(self) -> "DirichletNetwork":
        return DirichletNetwork(self.structure, self._complete_cases(), self.counts.stated_prior)

    @cached_property
    def left_to_prior(self) -> float:
        return self.counts.share_in_empty_rows()

    def _associations(self, query: Query) -> list[Any]:
        return []

    def describe(self) -> str:
        totals = self.structure.row_totals(self.counts.stated_prior)
        is_even = np.allclose(totals, totals[0], atol=0)
        return self._described(
            f"with a total of {totals[0]:g} in each row" if is_even else "as stated"
        )

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        return super().to_saved()[0], {"prior": self.counts.stated_prior} if self.is_stated else {}

    @cached_property
    def has_closed_form(self) -> bool:
        """Whether no blank has a recorded child."""
        column, edges = self.counts.cases.column, self.structure.edges
        return not any(
            ((column(parent) < 0) & (column(child) >= 0)).any() for parent, child in edges
        )

    def obstacles(self) -> dict[str, str]:
        obstacles, free = {}, self.structure.size - len(self.structure.row_sizes)
        if free > MOST_SMC_PARAMETERS:
            obstacles["smc"] = f"is unreliable past {MOST_SMC_PARAMETERS} parameters; here {free:,}"
        for node in unnamed_nodes(self.counts)[:1]:
            reason = (
                f"would give back the prior, because no case records {self.structure.nodes[node]!r}"
            )
            obstacles |= dict.fromkeys(("collapse", "family_collapse", "complete_case"), reason)
        if not self.has_closed_form:
            obstacles["exact"] = "has no closed form when a blank has a recorded descendant"
        return obstacles

    def closed_form(self, query: Query, posterior: Any) -> ClosedForm | None:
        node, rows = table_asked(self.structure, query), posterior.arrays.get("concentration")
        method, departures, _ = posterior.plan
        if method == "collapse" and self.has_closed_form and not departures:
            rows = self.counts.certain
        if node is None or rows is None:
            return None
        mass = select_cells(self.structure, rows, node, query)
        mean = mass / (total := mass.sum(axis=1, keepdims=True))
        return ClosedForm(mean, mean * (1 - mean) / (total + 1), is_beta=True)

    def sample(self, plan: Plan, settings: Settings) -> Sampled:
        from .completion import Shift, imputation, refit_draws

        method = self.default_method if plan.method == "imputation" else plan.method
        draws, diagnostics, stats, arrays = self._mar_draws(method, settings)
        if plan.method == "imputation" or plan.departures:
            refit = imputation if plan.method == "imputation" else Shift
            refit_draws(refit(self.counts, plan.departures, draws), draws, plan.values, settings)
            arrays = {}
        draws.flags.writeable = False
        return Sampled(self, plan, draws.shape[:2], draws, arrays, stats, diagnostics=diagnostics)

    def _mar_draws(
        self, method: str, settings: Settings
    ) -> tuple[np.ndarray, Any, Any, dict[str, Any]]:
        from .gibbs import REMEDY, gibbs_draws, row_draws

        counts, structure, unnamed = self.counts, self.structure, unnamed_nodes(self.counts)

        def relabelled(draws: np.ndarray) -> np.ndarray:
            pivot = self._expected_counts(self._modes[0]) if unnamed else None
            return draws if pivot is None else relabel(structure, unnamed, draws, pivot)

        if method == "gibbs":
            first = [counts.certain + 1]  # the complete families are wider than the posterior
            if rarely_recorded(counts):  # a chain would never leave a minor mode, so each gets one
                modes = {round(point.objective, 2): point for point in self._modes}
                first = [self._expected_counts(point) + 1 for point in modes.values()]
            return *gibbs_draws(counts, self.kernel.tree, first, relabelled, settings), None, {}
        if method in ("nuts", "smc"):
            from .model import answers_model

            # A start at EM's estimate makes the chains agree on the names of the classes.
            start = self._expected_counts(self._modes[0]) if unnamed else None
            model = answers_model(counts, self.kernel.tree, start)
            name = NetworkNaming(structure).new("cells")
            draws, diagnostics, stats = sample_by_pymc(method, model, name, settings, REMEDY)
            return relabelled(draws), diagnostics, stats, {}
        by_counting = {"family_collapse": counts.collapsed, "complete_case": counts.complete_cases}
        rows = by_counting[method]() if method in by_counting else counts.certain
        draws = row_draws(structure, rows, (settings.chains, settings.draws), settings.rng)
        return draws, None, None, {"concentration": rows}

    def _exact_draws(self, copies: int, rng: np.random.Generator) -> np.ndarray:
        settings = Settings.parse(max(250, copies), 4, None, rng)  # enough to pass the checks
        draws = self._mar_draws(self.default_method, settings)[0].reshape(settings.size, -1)
        return draws[np.arange(copies) * settings.size // copies]
