"""The tables of every completion, for a query that only a few blanks bear on."""

from collections.abc import Collection
from itertools import combinations
from math import comb, prod

import numpy as np

from ...data.cases import MISSING, distinct_rows, strides
from ..counts import Counts
from ..query import with_each_level


def completed_tables(counts: Counts, nodes: Collection[int], most: int) -> np.ndarray | None:
    """Posterior means (completion, cell) of these nodes' tables, or None past ``most`` of them.

    Cases that agree on these families are interchangeable, unless they have survey weights.
    """
    structure = counts.structure
    columns = sorted({member for node in nodes for member in structure.families[node]})
    shape = np.array(structure.shape)[columns]
    codes = counts.cases.codes[:, columns]
    (incomplete,) = np.nonzero(((codes == MISSING) & (shape > 1)).any(axis=1))
    if len(incomplete) and counts.cases.weights is not None:
        return None
    first, inverse = distinct_rows(codes[incomplete], shape.tolist())
    sizes = np.bincount(inverse, counts.mass[incomplete]).astype(int).tolist()
    completions = 1
    for row, size in zip(incomplete[first], sizes, strict=True):
        fillings = prod(shape[codes[row] == MISSING].tolist())
        if fillings > most or (completions := completions * comb(size + fillings - 1, size)) > most:
            return None

    totals = counts.certain[None]
    for row, size in zip(incomplete[first], sizes, strict=True):
        added = _added_counts(counts, nodes, columns, counts.cases.codes[row])
        totals = (totals[:, None] + _compositions(size, len(added)) @ added).reshape(
            -1, structure.size
        )
    return structure.normalised(totals)


def _added_counts(
    counts: Counts, nodes: Collection[int], columns: list[int], case: np.ndarray
) -> np.ndarray:
    """What one case adds (filling, cell) to the tables of the families that it leaves blank."""
    structure, filled = counts.structure, case[None]
    for column in columns:
        if case[column] == MISSING:
            filled = with_each_level(structure, filled, column)
    added = np.zeros((len(filled), structure.size))
    for node in nodes:
        family = list(structure.families[node])
        if any(case[member] == MISSING and structure.shape[member] > 1 for member in family):
            cells = filled[:, family] @ strides(structure.table_shape(node))
            added[np.arange(len(filled)), structure.offsets[node] + cells] = 1
    return added


def _compositions(cases: int, bins: int) -> np.ndarray:
    """Every way (composition, bin) to divide equal cases among bins, by stars and bars."""
    bars = np.array(list(combinations(range(cases + bins - 1), bins - 1)))
    return np.diff(bars, prepend=-1, append=cases + bins - 1) - 1
