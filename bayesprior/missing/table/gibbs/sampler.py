"""Data augmentation on pattern counts, with extra moves where it would crawl."""

import numpy as np

from ....core.convergence import Convergence, slowest
from ....core.dirichlet import dirichlet_draws
from ....core.settings import Settings
from ...data.cases import strides
from ...factors.sampling import SamplerRun, augment_data
from ..exact import exact_draws
from ..layout import Layout
from .kernel import advance
from .moves import FlatPosterior
from .thresholds import LEAST_IMPUTED_TO_SWAP, MOST_SWAP_DISTANCE, SMALL_PRIOR


def gibbs_draws(
    layout: Layout, estimate: np.ndarray, settings: Settings
) -> tuple[np.ndarray, Convergence | None]:
    """Draws (chain * draw, cell) of the distribution within each stratum, given EM's."""
    if not len(layout.informative) or layout.width == 1:  # there is nothing to augment
        return exact_draws(layout.complete_only(), settings.size, settings.rng), None
    active = np.isin(np.arange(layout.strata), layout.stratum[~layout.is_blank])
    cells = active.repeat(layout.width)
    blanks = np.bincount(layout.stratum, layout.partial.counts * layout.is_blank, layout.strata)
    expected = estimate * (layout.totals - blanks).repeat(layout.width)
    problem = _problem(layout, cells, expected)
    generators = settings.rng.spawn(settings.chains)
    # Far apart, and with no cell empty, so that R-hat can see a chain that is stuck.
    states = [(expected[cells] + 1) * rng.lognormal(0, 1, cells.sum()) for rng in generators]

    def sweep(chain: int, sweeps: int, out: np.ndarray) -> None:
        advance(problem, states[chain], sweeps, out, generators[chain])

    def judged(chains: np.ndarray) -> SamplerRun[np.ndarray]:
        rows = chains.reshape(settings.size, -1, layout.width)
        rows /= rows.sum(axis=-1, keepdims=True)
        margins = _margins(rows, layout.shape[layout.block_ends[0] :])
        margins = margins.reshape(settings.chains, settings.draws, -1)
        return SamplerRun(rows, np.dstack([chains[..., slowest(chains)], margins]))

    remedy = "Few complete cases inform some cells: use fewer levels or variables, or more prior."
    rows, diagnostics = augment_data(sweep, len(problem.known), judged, settings, remedy)
    if active.all():
        return rows.reshape(settings.size, -1), diagnostics
    draws = np.empty((settings.size, layout.strata, layout.width))
    draws[:, active] = rows
    idle = layout.rows(layout.known)[~active]
    draws[:, ~active] = dirichlet_draws(idle, (settings.size,), settings.rng)
    return draws.reshape(settings.size, -1), diagnostics


def _problem(layout: Layout, kept: np.ndarray, expected: np.ndarray) -> FlatPosterior:
    patterns = layout.informative
    cells = (np.cumsum(kept) - 1)[patterns.cell]
    axes = [at for at in range(layout.block_ends[0], len(layout.shape)) if layout.shape[at] > 1]
    rates = patterns.counts / patterns.totals(expected)
    imputed = patterns.by_cell(rates[patterns.pattern])
    # Augmentation forgets a cell's state at the rate of the share of it that is not imputed.
    # Cases that lack only the last variable do not count, as the kernel sums them out.
    autocorrelation = patterns.by_cell(
        (rates * patterns.missing[:, axes[:-1]].any(axis=1))[patterns.pattern]
    )
    autocorrelation = autocorrelation / (autocorrelation + layout.known / expected)
    return FlatPosterior(
        known=layout.known[kept],
        counts=patterns.counts,
        starts=patterns.starts,
        cells=cells,
        recorded=~patterns.missing @ (1 << np.arange(len(layout.shape))),
        cell_starts=np.concatenate([[0], np.bincount(cells, minlength=kept.sum()).cumsum()]),
        cell_patterns=patterns.pattern[np.argsort(cells, kind="stable")],
        axes=np.array(axes, dtype=np.intp),
        levels=np.array(layout.shape)[axes],
        strides=strides(layout.shape)[axes],
        move_rates=2 * autocorrelation[kept] ** 4,
        swaps=_swaps(layout, kept, imputed, axes),
    )


def _swaps(layout: Layout, kept: np.ndarray, imputed: np.ndarray, axes: list[int]) -> np.ndarray:
    """Pairs of cells that differ in one variable and hold only a small prior, with its bit."""
    wanted = kept & (layout.known < SMALL_PRIOR) & (imputed > LEAST_IMPUTED_TO_SWAP)
    (cells,), steps = wanted.nonzero(), strides(layout.shape)
    position, swaps = np.cumsum(kept) - 1, [np.empty((0, 3), dtype=np.intp)]
    for axis in axes:
        levels = layout.shape[axis]
        for distance in range(1, min(levels, MOST_SWAP_DISTANCE)):
            first = cells[cells // steps[axis] % levels + distance < levels]
            second = first + distance * steps[axis]
            both = wanted[second]
            bit = np.full(both.sum(), 1 << axis)
            swaps.append(np.column_stack([position[first[both]], position[second[both]], bit]))
    return np.concatenate(swaps)


def _margins(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each variable's margin, in which a slow drift of many cells would show."""
    table, margins = rows.mean(axis=1), []
    for levels in shape:
        table = table.reshape(len(rows), levels, -1)
        margins.append(table.sum(axis=2))
        table = table.sum(axis=1)
    return np.concatenate(margins, axis=1)
