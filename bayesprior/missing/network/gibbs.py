"""Chains of data augmentation, lengthened and thinned until they pass the checks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from ...core.convergence import Convergence
from ...core.progress import progress
from ...core.settings import Settings
from ...core.threads import in_threads, pieces
from ..dirichlet import TINY, dirichlet_draws
from ..sampling import Run, sample_until_converged
from .counts import Counts
from .junction.sampling import augment
from .junction.tree import JunctionTree
from .structure import Structure

_WARM_UP = 200
_THINNINGS = (1, 2, 4, 8, 16, 32, 64, 128)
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
    sampling: Settings,
) -> tuple[np.ndarray, Convergence]:
    """Draws (chain, draw, cell) from the exact posterior, started from Dirichlet ``starts``."""
    structure, cases = counts.structure, tree.at_roots(counts.mass)
    rngs = sampling.rng.spawn(sampling.chains)
    states = [row_draws(structure, one, (), rng) for one, rng in zip(cycle(starts), rngs)]
    draws = np.empty((sampling.chains, sampling.draws, structure.size))

    with progress("Sampling by gibbs", None, sampling.progressbar) as advance:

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

                in_threads(run_chain, range(sampling.chains), sampling.cores)
                advance(1, f"{status} {rows.stop} of {kept.shape[1]}")

        def run(thin: int) -> Run[np.ndarray]:
            half = 0 if thin == 1 else sampling.draws // 2
            draws[:, :half] = draws[:, sampling.draws - 2 * half + 1 :: 2][:, :half]
            extend(draws[:, half:], thin, f"thinning by {thin}: draw")
            named = relabelled(draws)
            return Run(named, named)

        for first in range(0, _WARM_UP, sampling.draws):
            extend(draws[:, : _WARM_UP - first], 1, "warming up:")
        quiet = replace(sampling, progressbar=False)
        return sample_until_converged(run, quiet, "gibbs", REMEDY, _THINNINGS)
