"""Which method serves which table, and the steps from its draws to a fit's."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...core.convergence import Convergence
from ...core.errors import DataError
from ...core.settings import Settings
from ..data.cases import Cases
from ..departures import Departure
from ..dirichlet import TINY, dirichlet_draws
from ..incomplete import require_method
from ..mechanisms import MAR, MNAR, Mechanism
from ..sampling import sample_nuts, sample_smc
from .completion import extrapolated_draws
from .exact import exact_draws
from .imputation import imputation_draws
from .laplace import Curvature, too_large_for_curvature
from .layout import Layout
from .naming import CELLS, PROBABILITY, PROBABILITY_MAR, Naming

if TYPE_CHECKING:
    import xarray as xr

MAX_DRAWN_NUMBERS = 200_000_000


class MarDraws(NamedTuple):
    """Draws (chain * draw, cell) within strata, and what else a method gives."""

    within: np.ndarray
    diagnostics: Convergence | None = None
    strata: np.ndarray | None = None
    sample_stats: "xr.Dataset | None" = None


def choose_method(method: str, cases: Cases, layout: Layout, mechanism: Mechanism) -> str:
    weighted = cases.weights is not None
    whole_cases = "needs whole cases, so it cannot serve survey weights" if weighted else None
    not_monotone = "cannot serve these data: it needs one incomplete variable, or dropout"
    obstacles = {
        "auto": None,
        "exact": None if layout.is_monotone else not_monotone,
        "collapse": too_large_for_curvature(layout),
        "imputation": whole_cases,
        "gibbs": whole_cases,
        "weighted_gibbs": None if weighted else "is for survey weights, and there are none",
        "laplace": too_large_for_curvature(layout),
        "nuts": None,
        "smc": None,
        "complete_case": "cannot serve MNAR" if isinstance(mechanism, MNAR) else None,
    }
    require_method(method, obstacles)
    if method != "auto":
        return method
    return "exact" if layout.is_monotone else "weighted_gibbs" if weighted else "gibbs"


def mar_draws(
    method: str, cases: Cases, layout: Layout, mechanism: Mechanism, sampling: Settings
) -> MarDraws:
    """The posterior given what was observed, which is the same under every mechanism."""
    if (numbers := sampling.size * layout.cells) > MAX_DRAWN_NUMBERS:
        raise DataError(
            f"{sampling.size:,} draws of {layout.cells:,} cells are {numbers:,} numbers, and the "
            f"limit is {MAX_DRAWN_NUMBERS:,}. Ask for fewer draws, or use an IncompleteNetwork."
        )
    if method in ("nuts", "smc"):
        return _pymc_draws(method, cases, layout, mechanism, sampling)
    if method == "laplace" or (method == "collapse" and not layout.is_monotone):
        return MarDraws(Curvature(layout).draws(sampling.size, sampling.rng))
    if method in ("gibbs", "weighted_gibbs") or not layout.is_monotone:
        from .gibbs.sampler import gibbs_draws

        return MarDraws(*gibbs_draws(layout, sampling, method))
    return MarDraws(exact_draws(layout, sampling.size, sampling.rng))


def independent_draws(
    cases: Cases, layout: Layout, size: int, rng: np.random.Generator
) -> np.ndarray:
    """A few of MAR's draws (size, cell) within strata, by the default method."""
    # Chains are checked on many draws, of which a few far apart are as good as independent.
    draws, chains = (size, 1) if layout.is_monotone else (max(1000, 3 * size), 4)
    sampling = Settings.parse(draws, chains, None, rng, progressbar=False)
    method = choose_method("auto", cases, layout, MAR())
    within = mar_draws(method, cases, layout, MAR(), sampling).within
    return within[:: len(within) // size][:size] * layout.ratio


def posterior(
    method: str,
    cases: Cases,
    layout: Layout,
    mechanism: Mechanism,
    departures: Sequence[Departure],
    sampling: Settings,
) -> "tuple[xr.DataTree, Convergence | None]":
    import xarray as xr

    rng, naming = sampling.rng, Naming(cases)
    mar = mar_draws(method, cases, layout, mechanism, sampling)
    values = [departure.draw(sampling.size, rng) for departure in departures]
    strata = mar.strata
    if strata is None:
        strata = dirichlet_draws(layout.totals, (sampling.size,), rng)
    np.multiply(mar.within, layout.ratio, out=mar.within)
    strata = strata * layout.scale
    strata /= (strata * layout.rows(mar.within).sum(axis=-1)).sum(axis=1, keepdims=True)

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
    sizes = {"chain": sampling.chains, "draw": sampling.draws}
    coords = {name: np.arange(size) for name, size in sizes.items()} | naming.coords
    for departure, draws in zip(departures, values, strict=True):
        if departure.is_random:  # constants are left out: ArviZ cannot summarise them
            dimension, labels = naming.uncertain_levels(departure)
            coords[dimension] = labels
            drawn[naming.name(departure)] = ((dimension,), draws[:, departure.uncertain])
    variables = {
        name: ((*sizes, *dims), draws.reshape(*sizes.values(), *draws.shape[1:]))
        for name, (dims, draws) in drawn.items()
    }
    groups = {"posterior": xr.Dataset(variables, coords, {"method": method})}
    if mar.sample_stats is not None:
        groups["sample_stats"] = mar.sample_stats
    return xr.DataTree.from_dict(groups), mar.diagnostics


def _pymc_draws(
    method: str, cases: Cases, layout: Layout, mechanism: Mechanism, sampling: Settings
) -> MarDraws:
    from .model import build_model

    # The likelihood never sees MNAR's odds and shares, so sampling them would only add noise.
    model = build_model(cases, layout, MAR() if isinstance(mechanism, MNAR) else mechanism, ())
    sample = sample_nuts if method == "nuts" else sample_smc
    remedy = "Near-empty cells under a small prior are the usual cause; method='auto' handles them."
    trace, diagnostics = sample(model, [CELLS], sampling, remedy)
    cells = np.maximum(trace["posterior"][CELLS].to_numpy().reshape(sampling.size, -1), TINY)
    stats = trace["sample_stats"].to_dataset() if method == "nuts" else None
    return MarDraws(layout.within_strata(cells), diagnostics, layout.rows(cells).sum(-1), stats)
