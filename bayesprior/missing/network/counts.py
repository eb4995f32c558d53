"""What the cases say about each table by counting alone: its bounds and its collapsed estimate.

References
----------
Ramoni, M. and Sebastiani, P. (2001). Robust learning with missing data. Machine Learning 45.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import DataError
from ..ask.bounds import Tally, tally
from ..ask.query import Query
from ..data.cases import MISSING, Cases
from ..data.limits import MOST_COUNTS
from ..data.weights import case_weight, scaled_weights
from .frames import table_array
from .query import select_cells
from .structure import Structure, simulated_codes

_SIMULATED_CASES = 4000  # give a share of 1% to within a sixth of itself


class CellCounts(NamedTuple):
    possible: np.ndarray  # the cases with blanks that can be completed to the cell
    lower: np.ndarray
    upper: np.ndarray


def pseudo_counts(structure: Structure, prior: Any) -> np.ndarray:
    """The Dirichlet prior of every cell, from a total for each row or a dict by node."""
    if not isinstance(prior, Real | Mapping):
        raise TypeError(
            "prior must be a number, the pseudo-counts of each row of the tables, or a dict of "
            f"node to number or table; got {type(prior).__name__}."
        )
    by_node = prior if isinstance(prior, Mapping) else dict.fromkeys(structure.nodes, prior)
    cells = 1.0 / np.repeat(structure.row_sizes, structure.row_sizes)
    for name, stated in by_node.items():
        node = structure.position(name)
        table = structure.table(cells, node)
        table[...] = table * stated if np.isscalar(stated) else table_array(structure, node, stated)
        if not ((table > 0) & np.isfinite(table)).all():
            raise DataError(
                f"The prior of {name!r} must be positive and finite. For almost none, use 1e-6."
            )
    return cells


def centred_pseudo_counts(structure: Structure, cases: Cases) -> np.ndarray:
    """A total of 1 in each row, spread as the node's own answers are.

    A row with no case then does not drag a query towards the uniform distribution.
    """
    cells = np.empty(structure.size)
    for node, levels in enumerate(structure.shape):
        mass = np.bincount(cases.codes[:, node] + 1, scaled_weights(cases)[0], levels + 1)[1:]
        structure.table(cells, node)[...] = (mass + 1 / levels) / (mass.sum() + 1)
    return cells


class Counts:
    """The cases and the prior in common units, and their totals in each cell.

    Attributes
    ----------
    mass : ndarray (pattern,)
        Counts, or survey weights scaled to the whole sample's effective size (Kish 1965).
    case_weights : ndarray (cell,)
        The mass of one effective case in the cell's row; 1 without weights.
    prior : ndarray (cell,)
        The pseudo-counts, in units of mass.
    """

    def __init__(self, structure: Structure, cases: Cases, stated_prior: np.ndarray) -> None:
        for node, name in enumerate(structure.nodes):
            if (slots := math.prod(n + 1 for n in structure.table_shape(node))) > MOST_COUNTS // 2:
                raise DataError(
                    f"The table of {name!r}, with {len(structure.parents[name])} parents, has "
                    f"{slots:,} cells when a blank counts as a level; the limit is "
                    f"{MOST_COUNTS // 2:,}. Remove edges into it, or merge levels."
                )
        self.structure = structure
        self.cases = replace(cases, codes=np.asfortranarray(cases.codes))  # read by column
        self.stated_prior = stated_prior
        (self.mass, squares), self.case_weights = scaled_weights(cases), np.ones(structure.size)
        if cases.weights is not None:
            self.case_weights = case_weight(
                *(self._in_cells(x, True) for x in (self.mass, squares))
            )
        self.prior = stated_prior * self.case_weights

    def _in_cells(self, mass: np.ndarray, of_rows: bool = False) -> np.ndarray:
        """For each cell, the mass of the patterns that are known to be in it, or in its row."""
        structure, totals = self.structure, []
        for node, family in enumerate(structure.families):
            shape = structure.table_shape(node)[: -1 if of_rows else None]
            place = np.zeros(len(mass), dtype=np.intp)
            for member, levels in zip(family, shape, strict=False):
                place *= levels + 1
                place += self.cases.codes[:, member] + 1 if levels > 1 else 1
            slots = np.bincount(place, mass, math.prod(levels + 1 for levels in shape))
            known = slots.reshape([levels + 1 for levels in shape])[(np.s_[1:],) * len(shape)]
            totals.append(known.repeat(structure.shape[node] if of_rows else 1))
        return np.concatenate(totals)

    @cached_property
    def certain(self) -> np.ndarray:
        """The prior, plus the cases that record each cell's whole family."""
        return self.prior + self._in_cells(self.mass)

    def tally(self, node: int, query: Query) -> Tally:
        """The counts behind the sharp bounds of a query about this node's table."""
        prior = select_cells(self.structure, self.prior, node, query)
        return tally(self.cases, query, prior, self.mass)

    @cached_property
    def cells(self) -> CellCounts:
        by_node = []
        for node, name in enumerate(self.structure.nodes):
            query = Query.parse(self.structure.levels, name, self.structure.parents[name])
            found = self.tally(node, query)
            by_node.append(np.reshape([found.up, *found.share_bounds()], (3, -1)))
        return CellCounts(*np.concatenate(by_node, axis=1))

    def share_in_empty_rows(self) -> float:
        """The largest share of a node's cases that fall in rows with under half a case."""
        structure, shares = self.structure, [0.0]
        certain = self.certain
        cases = simulated_codes(
            structure, structure.normalised(certain), _SIMULATED_CASES, np.random.default_rng(0)
        )
        for node, family in enumerate(structure.families):
            *shape, _ = structure.table_shape(node)
            # A case with a blank parent is spread evenly over that parent's levels.
            slots = [levels + 1 for levels in shape]
            place = np.zeros(len(self.cases.codes), dtype=np.intp)
            for parent, width in zip(family, slots, strict=False):
                place = place * width + self.cases.codes[:, parent] % width
            counts = self.cases.counts * (self.cases.codes[:, node] > MISSING)
            rows = np.bincount(place, counts, math.prod(slots)).reshape(slots)
            for axis, levels in enumerate(shape):
                known, blank = np.split(rows, [-1], axis=axis)
                rows = known + blank / levels
            if counts.any():  # a latent node's table is known through its children
                shares.append(np.mean(rows[tuple(cases[list(family[:-1])])] < 1 / 2))
        return float(max(shares))

    def complete_cases(self) -> np.ndarray:
        """The prior plus the cases that record every node."""
        return self.prior + self._in_cells(self.mass * self.cases.is_complete)

    def recorded(self, counts: np.ndarray) -> np.ndarray:
        """For each cell, how many of these cases record its row's whole family."""
        return np.rint(self.structure.row_totals(self._in_cells(counts))).astype(np.int64)

    def collapsed(self) -> np.ndarray:
        """Bound and Collapse in each family alone, as Dirichlet parameters in units of mass.

        The mean mixes the extreme distributions, which give all possible cases to one level, in
        the shares of the complete families. Only those count towards the precision.
        """
        certain, possible = self.certain, self.cells.possible
        known = self.structure.row_totals(certain)
        weights = certain / known / (known + possible)
        return known * (certain * self.structure.row_totals(weights) + weights * possible)
