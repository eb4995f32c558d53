"""Bounds on a query within one family, where the network keeps that family's frequencies.

If a node's parents lie within one family, and so on up to a root, then the tables of a completion
give the node's family the distribution of the completed counts, but for a few pseudo-counts.
The bounds of a plain table then apply, widened by what those pseudo-counts can do.
"""

from itertools import pairwise

import numpy as np

from ...ask.bounds import Interval, tally
from ...ask.query import Query
from ..counts import Counts
from ..structure import Structure


def margin_bounds(counts: Counts, query: Query) -> Interval | None:
    """Bounds (group, outcome), or None if no such family holds the query's variables."""
    structure = counts.structure
    chain = _family_chain(structure, {*map(structure.position, query.variables)})
    if chain is None:
        return None
    names = [structure.nodes[member] for member in structure.families[chain[-1]]]
    least, most = query.select(_excess(counts, chain), names)
    found = tally(counts.cases, query, np.zeros(query.shape), counts.mass)

    def others(excess: np.ndarray) -> np.ndarray:
        return excess.sum(axis=1, keepdims=True) - excess

    def share(yes: np.ndarray, no: np.ndarray, default: float) -> np.ndarray:
        yes, no = np.maximum(yes, 0), np.maximum(no, 0)
        return np.divide(yes, yes + no, out=np.full(query.shape, default), where=yes + no > 0)

    return (
        share(found.yes + least, found.no + found.down + others(most), 0.0),
        share(found.yes + found.up + most, found.no + others(least), 1.0),
    )


def _family_chain(structure: Structure, members: set[int]) -> list[int] | None:
    """Nodes from a root down, or None if there is no such chain.

    Each node's family holds the next node's parents, and the last family holds ``members``.
    """
    rank = {node: place for place, node in enumerate(structure.order)}
    chain = []
    while members:
        node = max(members, key=rank.__getitem__)
        if not members.issubset(structure.families[node]):
            return None
        chain.append(node)
        members = set(structure.families[node][:-1])
    return chain[::-1]


def _excess(counts: Counts, chain: list[int]) -> np.ndarray:
    """The least and most (2, *family) by which the last family's mass can exceed its counts.

    A family's mass is its probability times the total of the root's counts and pseudo-counts.
    """
    structure = counts.structure
    shares = np.array([counts.cells.lower, counts.cells.upper])
    excess = np.array([structure.table(counts.prior, chain[0])] * 2)
    for above, node in pairwise(chain):
        family, prior = structure.families[above], structure.table(counts.prior, node)
        kept = [1 + family.index(parent) for parent in structure.families[node][:-1]]
        row_excess = np.einsum(excess, range(excess.ndim), [0, *kept]) - prior.sum(axis=-1)
        cell_excess = row_excess[:, None, ..., None] * structure.table(shares, node)
        excess = prior + np.array([cell_excess.min(axis=(0, 1)), cell_excess.max(axis=(0, 1))])
    return excess
