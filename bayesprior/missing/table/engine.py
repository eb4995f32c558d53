"""The pipeline's steps for a table: its methods, its draws under MAR, and their shift by MNAR."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.convergence import Convergence
from ...core.errors import DataError
from ...core.settings import Settings
from ..data.cases import Cases
from ..dirichlet import TINY, dirichlet_draws
from ..mechanisms import MAR
from ..pipeline import FitEngine, FitPlan
from ..policy import MOST_TABLE_DRAWN_CELLS
from ..sampling import sample_nuts, sample_smc
from .completion import extrapolated_draws
from .estimators.exact import exact_draws
from .estimators.imputation import imputation_draws
from .estimators.laplace import Curvature, too_large_for_curvature
from .layout import Layout
from .naming import CELLS, PROBABILITY, PROBABILITY_MAR, TableNaming

if TYPE_CHECKING:
    import xarray as xr


class MarDraws(NamedTuple):
    """Draws (chain * draw, cell) within strata, and what else a method gives."""

    within: np.ndarray
    diagnostics: Convergence | None = None
    strata: np.ndarray | None = None
    sample_stats: "xr.Dataset | None" = None


class TablePosterior(NamedTuple):
    idata: "xr.DataTree"
    diagnostics: Convergence | None


class TableEngine(FitEngine[MarDraws, TablePosterior]):
    """A table with a Dirichlet prior on its cells."""

    def __init__(self, cases: Cases, layout: Layout) -> None:
        self.cases, self.layout = cases, layout

    @property
    def default_method(self) -> str:
        return "exact" if self.layout.is_monotone else "gibbs"

    def obstacles(self) -> dict[str, str | None]:
        obstacles: dict[str, str | None]
        obstacles = dict.fromkeys(("collapse", "laplace"), too_large_for_curvature(self.layout))
        if not self.layout.is_monotone:
            obstacles["exact"] = (
                "cannot serve these data: it needs one incomplete variable, or dropout"
            )
        return obstacles

    def _layout_for(self, plan: FitPlan) -> Layout:
        return self.layout.complete_only() if plan.method == "complete_case" else self.layout

    def mar_draws(self, plan: FitPlan, settings: Settings) -> MarDraws:
        method, layout = plan.method, self._layout_for(plan)
        if (numbers := settings.size * layout.cells) > MOST_TABLE_DRAWN_CELLS:
            raise DataError(
                f"{settings.size:,} draws of {layout.cells:,} cells are "
                f"{numbers:,} numbers, and the "
                f"limit is {MOST_TABLE_DRAWN_CELLS:,}. Ask for fewer "
                "draws, or use an IncompleteNetwork."
            )
        if method in ("nuts", "smc"):
            return _pymc_draws(method, layout, settings)
        if method == "laplace" or (method == "collapse" and not layout.is_monotone):
            return MarDraws(Curvature(layout).draws(settings.size, settings.rng))
        if method == "gibbs" or not layout.is_monotone:
            from .gibbs.sampler import gibbs_draws

            return MarDraws(*gibbs_draws(layout, settings, method))
        return MarDraws(exact_draws(layout, settings.size, settings.rng))

    def independent_draws(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """A few of MAR's draws (size, cell) within strata, by the default method."""
        layout = self.layout
        # Chains are checked on many draws, of which a few far apart are as good as independent.
        draws, chains = (size, 1) if layout.is_monotone else (max(1000, 3 * size), 4)
        settings = Settings.parse(draws, chains, None, rng)
        within = self.mar_draws(FitPlan(MAR(), (), self.default_method), settings).within
        return within[:: len(within) // size][:size]

    def complete(
        self, plan: FitPlan, mar: MarDraws, values: Sequence[np.ndarray], settings: Settings
    ) -> TablePosterior:
        import xarray as xr

        cases, layout, rng = self.cases, self._layout_for(plan), settings.rng
        method, departures, naming = plan.method, plan.departures, TableNaming(cases)
        strata = mar.strata
        if strata is None:
            strata = dirichlet_draws(layout.totals, (settings.size,), rng)

        within = {PROBABILITY: mar.within}
        if method == "imputation":
            within[PROBABILITY] = imputation_draws(layout, departures, mar.within, values, rng)
        elif departures:
            within[PROBABILITY] = extrapolated_draws(layout, departures, mar.within, values, rng)
        if departures:
            within[PROBABILITY_MAR] = mar.within

        drawn = {}
        for name, draws in within.items():
            rows = layout.rows(draws)
            rows *= strata[..., None]
            table = np.maximum(rows, TINY, out=rows).reshape(-1, *layout.shape)
            order = [1 + axis for axis in layout.axes(cases.variables)]
            drawn[name] = (naming.table_dims, table.transpose(0, *order))
        sizes = {"chain": settings.chains, "draw": settings.draws}
        coords = {name: np.arange(size) for name, size in sizes.items()} | naming.coords
        variables = {
            name: ((*sizes, *dims), draws.reshape(*sizes.values(), *draws.shape[1:]))
            for name, (dims, draws) in drawn.items()
        }
        uncertain = naming.uncertain_values(departures, values, (settings.chains, settings.draws))
        groups = {"posterior": xr.Dataset(variables, coords, {"method": method}).assign(uncertain)}
        if mar.sample_stats is not None:
            groups["sample_stats"] = mar.sample_stats
        return TablePosterior(xr.DataTree.from_dict(groups), mar.diagnostics)


def _pymc_draws(method: str, layout: Layout, settings: Settings) -> MarDraws:
    from .model import answers_model

    model = answers_model(layout)
    sample = sample_nuts if method == "nuts" else sample_smc
    remedy = "Near-empty cells under a small prior are the usual cause; method='auto' handles them."
    trace, diagnostics = sample(model, [CELLS], settings, remedy)
    cells = np.maximum(trace["posterior"][CELLS].to_numpy().reshape(settings.size, -1), TINY)
    stats = trace["sample_stats"].to_dataset() if method == "nuts" else None
    return MarDraws(layout.within_strata(cells), diagnostics, layout.rows(cells).sum(-1), stats)
