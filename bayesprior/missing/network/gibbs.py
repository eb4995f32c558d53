"""Chains of data augmentation, lengthened and thinned until they pass the checks.

References
----------
Tanner and Wong (1987). The calculation of posterior distributions by data augmentation. JASA 82.
"""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from ...core.convergence import Convergence
from ...core.dirichlet import TINY, dirichlet_draws
from ...core.progress import report
from ...core.settings import Settings
from ...core.threads import in_threads, pieces
from ..factors.sampling import SamplerRun, sample_until_converged
from ..factors.tuning import WARM_UP
from .counts import Counts
from .junction.sampling import augment
from .junction.tree import JunctionTree
from .structure import Structure

THINNINGS = (1, 2, 4, 8, 16, 32, 64, 128)
"""They double, so that each attempt keeps half of the draws before it."""

REMEDY = (
    "Some table is barely identified: a node is hardly ever recorded, or its rows are nearly "
    "empty. Use a larger prior, merge rare levels or remove edges."
)


def row_draws(
    structure: Structure, concentration: np.ndarray, size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Draws (*size, cell) with every row from its own Dirichlet distribution."""
    draws = np.empty((*size, structure.size))
    for rows in structure.rows_by_size.values():
        draws[..., rows] = dirichlet_draws(concentration[rows], size, rng)
    return np.maximum(draws, TINY, out=draws)


def gibbs_draws(
    counts: Counts,
    tree: JunctionTree,
    starts: Sequence[np.ndarray],
    relabelled: Callable[[np.ndarray], np.ndarray],
    settings: Settings,
) -> tuple[np.ndarray, Convergence]:
    """Draws (chain, draw, cell) from the exact posterior, started from Dirichlet ``starts``."""
    structure, cases = counts.structure, tree.at_roots(counts.mass)
    rngs = settings.rng.spawn(settings.chains)
    states = [row_draws(structure, one, (), rng) for one, rng in zip(cycle(starts), rngs)]
    draws = np.empty((settings.chains, settings.draws, structure.size))

    def extend(kept: np.ndarray, thin: int, status: str) -> None:
        for rows, sweeps in pieces(kept.shape[1], thin):

            def run_chain(chain: int, rows: slice = rows, sweeps: int = sweeps) -> None:
                augment(
                    tree.schedule,
                    states[chain],
                    cases,
                    counts.prior,
                    structure.row_offsets,
                    rngs[chain],
                    sweeps,
                    kept[chain, rows],
                )

            in_threads(run_chain, range(settings.chains), settings.cores)
            report(f"{status} {rows.stop} of {kept.shape[1]}")

    def run(thin: int) -> SamplerRun[np.ndarray]:
        half = 0 if thin == 1 else settings.draws // 2
        draws[:, :half] = draws[:, settings.draws - 2 * half + 1 :: 2][:, :half]
        extend(draws[:, half:], thin, f"thinning by {thin}: draw")
        named = relabelled(draws)
        return SamplerRun(named, named)

    for first in range(0, WARM_UP, settings.draws):
        extend(draws[:, : WARM_UP - first], 1, "warming up:")
    return sample_until_converged(run, settings, "gibbs", REMEDY, THINNINGS)
