"""The graph against the data: the independences that it implies, and the answers that it gives.

References
----------
Rao, J. N. K. and Scott, A. J. (1984). On chi-squared tests for multiway contingency tables with
cell proportions estimated from survey data. Annals of Statistics 12.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...core.dirichlet import TINY
from ...core.errors import warn
from ...core.progress import report
from ..ask.bounds import pseudo_case, tally
from ..ask.quantities import Quantity, Shares
from ..ask.query import entry_labels
from ..data.cases import Cases, distinct_rows
from ..data.imputing import Completion
from ..data.limits import MOST_EM_ENTRIES
from ..data.weights import sampling_root, scaled_weights
from .structure import Structure

CONFLICT_CHANCE = 0.01
"""About the most often that a right graph is said to conflict in one summary. Blanks lower it."""

SIMULATIONS = 200
"""Of a table under independence. They give its statistic's sd to 5%."""


def rejected_independences(
    structure: Structure,
    cases: Cases,
    copies: Sequence[Completion],
    alpha: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Test each node against each earlier one that is not its parent, given its parents.

    The ``copies`` were completed under the graph, so that the blanks cannot make it look wrong.
    """
    rows, names, sizes = [], structure.nodes, structure.shape
    # Parents before children, and then by name, so that the order of the edges does not matter.
    order = sorted(range(len(names)), key=lambda at: (len(structure.ancestral([at])), names[at]))
    pattern, codes, counts = (
        np.concatenate(one) for one in zip(*(x[:3] for x in copies), strict=True)
    )
    mass = counts * (scaled_weights(cases)[0] / cases.counts)[pattern] / len(copies)
    copy = np.repeat(range(len(copies)), [len(one.rows) for one in copies])
    root = None if cases.weights is None else sampling_root(cases)
    for place, node in enumerate(order):
        *parents, _ = structure.families[node]
        first, stratum = distinct_rows(codes[:, parents], [sizes[at] for at in parents])
        for other in order[:place]:
            if other in parents or min(sizes[other], sizes[node]) == 1:
                continue
            report(f"{names[node]} against {names[other]}")
            shape = len(copies), len(first), sizes[other], sizes[node]
            cell = np.ravel_multi_index((copy, stratum, codes[:, other], codes[:, node]), shape)
            tables = np.bincount(cell, mass * len(copies), math.prod(shape)).reshape(shape)
            effect = 1.0
            if root is not None:
                effect = _design_effect(cases, root, tables.sum(axis=0), cell, pattern, counts)
            given = ", ".join(names[at] for at in parents)
            rows.append((names[node], names[other], given, *_tested(tables, effect, rng)))
    frame = pd.DataFrame(rows, columns=["node", "other", "given", "z", "p_value"])
    frame["p_value"] = np.minimum(frame["p_value"] * len(frame), 1.0)
    frame = frame[frame["p_value"] <= alpha].sort_values(["p_value", "z"], ascending=[True, False])
    frame.attrs["tested"] = len(rows)
    return frame.set_index(["node", "other"])


def _statistics(tables: np.ndarray) -> np.ndarray:
    """For each of some tables (stratum, row, column): G^2, and the same from its strata's sums."""
    from scipy.special import rel_entr

    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    expected = rows * columns / (rows.sum(axis=-2, keepdims=True) + TINY)
    pooled = rel_entr(tables.sum(axis=1), expected.sum(axis=1)).sum(axis=(1, 2))
    return 2 * np.array([rel_entr(tables, expected).sum(axis=(1, 2, 3)), pooled])


def _tested(tables: np.ndarray, effect: float, rng: np.random.Generator) -> tuple[float, float]:
    """The excess in sds and the p-value, by a Gamma matched to simulations: tables are sparse."""
    from scipy.special import gammaincc

    first = tables[0] + TINY
    shares = first.sum(axis=1, keepdims=True) / first.sum(axis=(1, 2), keepdims=True)
    size = min(SIMULATIONS, max(MOST_EM_ENTRIES // first.size, 20)), *first.shape[:2]
    null = _statistics(1.0 * rng.multinomial(np.rint(first.sum(axis=2)).astype(int), shares, size))
    found = _statistics(tables).mean(axis=1) / effect
    mean, variance = null.mean(axis=1), null.var(axis=1)
    # No G^2 varies much less than a chi-squared with its mean, or with one degree of freedom.
    scale = np.maximum(variance / (mean + TINY), [2, 0])
    mean = np.maximum(mean, scale / 2) + TINY
    chances = gammaincc(mean / (scale + TINY), found.clip(0) / (scale + TINY))
    return ((found - mean) / np.sqrt(mean * scale + TINY)).max(), 2 * np.nanmin([*chances, 0.5])


def _design_effect(
    cases: Cases,
    root: Any,
    table: np.ndarray,
    cell: np.ndarray,
    pattern: np.ndarray,
    counts: np.ndarray,
) -> float:
    """The mean over the pooled residuals (Rao and Scott 1984), beyond that of Kish's size."""
    stratum, row, column = np.unravel_index(cell % table.size, table.shape)
    totals = table.sum(axis=(1, 2))[:, None] + TINY
    by_row, by_column = table.sum(axis=2) / totals, table.sum(axis=1) / totals
    by_design = singly = 0.0
    for one, other in product(*map(range, table.shape[1:])):
        residual = (row == one) - by_row[stratum, one]
        residual *= (column == other) - by_column[stratum, other]
        influence = np.bincount(pattern, counts * residual) / np.bincount(pattern, counts)
        by_design += ((root @ influence) ** 2).sum()
        singly += scaled_weights(cases)[0] @ influence**2
    return max(by_design / (singly + TINY), 1.0)


def conflicts(cases: Cases, quantity: Quantity, mean: np.ndarray) -> dict[str, np.ndarray]:
    """The data's own bounds, if an estimate lies further from them than sampling explains.

    The network's other tables inform the estimate, so it errs by less than the group's cases do.
    """
    from scipy.special import betainc

    query, (mass, squares) = quantity.query, scaled_weights(cases)
    slots = (len(query.levels[name]) + 1 for name in (*query.by, *query.target))
    if math.prod(slots) > MOST_EM_ENTRIES:
        return {}
    prior = pseudo_case(cases, query, mass, squares)
    found = tally(cases, query, prior, mass)
    lower, upper = quantity.sharp_bounds(found)
    if not (outside := (mean < lower) | (mean > upper)).any():
        return {}
    # An estimate beyond a bound is judged by the sampling error of the cases that give that bound.
    total, shares = (found.yes + found.no).mean(axis=1), np.mean(found.share_bounds(), axis=0)
    sizes, group = total / prior.sum(axis=1), query.groups_of(cases.column)
    place, chance = query.places_of(cases.column), np.ones(len(mean))
    root = sampling_root(cases, group if query.given else None)
    for at in map(int, np.flatnonzero(outside)):
        gradient, edge = quantity.gradient(shares, at), np.clip(mean[at], lower[at], upper[at])
        centred = gradient - (gradient * shares).sum(axis=1, keepdims=True)
        singly = ((centred**2 * shares).sum(axis=1) / sizes).sum()
        influence = np.append(centred / total[:, None], 0)[place]
        by_design = 0 if cases.weights is None else ((root @ influence) ** 2).sum()
        effect = max(by_design / (singly + TINY), 1)
        if isinstance(quantity, Shares):
            size, is_low = sizes[at * len(sizes) // len(mean)] / effect, mean[at] < edge
            own, limit = (edge, mean[at]) if is_low else (1 - edge, 1 - mean[at])
            chance[at] = betainc(max(size * own - 1, TINY), size * (1 - own) + 1, limit)
        else:
            gap = abs(np.log(mean[at] / edge) * edge if quantity.is_ratio else mean[at] - edge)
            chance[at] = math.erfc(gap / math.sqrt(2 * singly * effect + TINY)) / 2
    if not (conflict := chance < CONFLICT_CHANCE / len(mean)).any():
        return {}
    at = int(np.argmin(chance))
    (entry,) = entry_labels(quantity.index[[at]], named=True)
    warn(
        f"The graph conflicts with the data for {entry}: it gives {mean[at]:.3g}, and the cases "
        f"alone {lower[at]:.3g} to {upper[at]:.3g}. An edge may be missing: see check()."
    )
    return {"data_lower": lower, "data_upper": upper, "conflict": conflict}
