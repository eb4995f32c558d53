"""Nodes that are never recorded, whose levels the data cannot tell apart.

Swapping two such levels in every table leaves the posterior as it is, so an average over draws
would blur the classes into one. Each draw is therefore relabelled to match EM's estimate: the
pivotal reordering of Marin, Mengersen and Robert (2005).

References
----------
Marin, Mengersen and Robert (2005). Bayesian modelling and inference on mixtures of distributions.
Handbook of Statistics 25.
"""

import math

import numpy as np

from ..data.cases import MISSING
from .counts import Counts
from .structure import Structure

RARELY_RECORDED_SHARE = 0.05
"""Below it, a node is known mostly through its children, like a latent class."""

FEW_ROWS = 5
"""In a table of no more, a total of 1 in each row is as good a prior as the learnt one."""

EM_STARTS, MINOR_MODE_NATS = 10, 8.0
"""Runs of EM where such a node makes local modes. One this far below the best has 0.03% of its
density."""


def starts(counts: Counts) -> np.ndarray:
    """Tables (start, cell) for EM. Extra counts keep it off zeros, and if uneven off saddles."""
    extra = np.full((1, counts.structure.size), 0.5)
    if rarely_recorded(counts):
        extra = np.random.default_rng(0).uniform(0.1, 0.9, (EM_STARTS, counts.structure.size))
    return counts.structure.normalised(counts.certain + extra)


def rarely_recorded(counts: Counts) -> list[int]:
    """The nodes that are known mostly through their descendants, children first."""
    structure, cases = counts.structure, counts.cases
    shares = np.array([cases.counts @ (column > MISSING) for column in cases.codes.T]) / cases.total
    parents = (structure.families[node][:-1] for node in np.flatnonzero(shares))
    informed = structure.ancestral(parent for some in parents for parent in some)
    return [
        node
        for node in reversed(structure.order)
        if node in informed and shares[node] < RARELY_RECORDED_SHARE and structure.shape[node] > 1
    ]


def has_few_rows(structure: Structure, rare: list[int]) -> bool:
    """Whether every table has, for each configuration of its rarely recorded parents."""
    parents = ([at for at in family[:-1] if at not in rare] for family in structure.families)
    return all(math.prod(structure.shape[at] for at in some) <= FEW_ROWS for some in parents)


def unnamed_nodes(counts: Counts) -> list[int]:
    """The nodes whose levels neither a case nor the prior tells apart, children first."""
    structure, prior = counts.structure, counts.stated_prior
    return [
        node
        for node in rarely_recorded(counts)
        if counts.cases.codes[:, node].max() == MISSING
        and not any(
            np.ptp(structure.table(prior, owner), axis=axis).any()
            for owner, axis in _axes_of(structure, node)
        )
    ]


def relabel(
    structure: Structure, nodes: list[int], draws: np.ndarray, pivot: np.ndarray
) -> np.ndarray:
    """The draws (..., cell), with these nodes' levels ordered as in the counts ``pivot``."""
    from scipy.optimize import linear_sum_assignment

    cells, sizes = draws.reshape(-1, structure.size).copy(), structure.row_totals(pivot)
    for turn, node in enumerate(nodes):
        # Bhattacharyya's overlap of the rows, weighted by their cases.
        overlap = np.zeros((len(cells), structure.shape[node], structure.shape[node]))
        for owner, axis in _axes_of(structure, node):
            family = structure.families[owner]
            unsettled = tuple(1 + family.index(one) for one in nodes[turn + 1 :] if one in family)
            drawn, aim, size = (
                np.moveaxis(
                    structure.table(values, owner).mean(unsettled, keepdims=True), 1 + axis, 1
                ).reshape(len(values), structure.shape[node], -1)
                for values in (cells, (pivot / sizes)[None], sizes[None])
            )
            overlap += (size[0].sum(axis=0) * np.sqrt(aim[0])) @ np.sqrt(drawn).mT
        orders = np.array([linear_sum_assignment(one, maximize=True)[1] for one in overlap])
        for owner, axis in _axes_of(structure, node):
            table = np.moveaxis(structure.table(cells, owner), 1 + axis, 1)
            table[...] = table[np.arange(len(cells))[:, None], orders]
    return cells.reshape(draws.shape)


def _axes_of(structure: Structure, node: int) -> list[tuple[int, int]]:
    """Each table that has an axis for this node, and that axis."""
    families = enumerate(structure.families)
    return [(owner, family.index(node)) for owner, family in families if node in family]
