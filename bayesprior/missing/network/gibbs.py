"""Draws of a network's tables: from known counts, or by data augmentation."""

from collections.abc import Callable, Sequence
from itertools import cycle

import numpy as np

from ...core.convergence import Convergence
from ...core.dirichlet import TINY, dirichlet_draws
from ...core.settings import Settings
from ..factors.sampling import SamplerRun, augment_data
from .counts import Counts
from .junction.sampling import augment
from .junction.tree import JunctionTree
from .structure import Structure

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
    known = counts.prior, structure.row_offsets

    def sweep(chain: int, sweeps: int, out: np.ndarray) -> None:
        augment(tree.schedule, states[chain], cases, *known, rngs[chain], sweeps, out)

    def judged(draws: np.ndarray) -> SamplerRun[np.ndarray]:
        return SamplerRun(named := relabelled(draws), named)

    return augment_data(sweep, structure.size, judged, settings, REMEDY)
