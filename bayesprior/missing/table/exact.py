"""The posterior of a monotone table, which factorises into independent Dirichlet distributions.

References
----------
Little, R. J. A. and Rubin, D. B. (2019). Statistical Analysis with Missing Data, chapter 13.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ...core.dirichlet import dirichlet_draws
from ..answer.posterior import ClosedForm
from ..ask.departures import Departure
from ..ask.query import Query
from .layout import Layout


def factors(layout: Layout) -> list[np.ndarray]:
    """For each block, its Dirichlet parameters (earlier blocks' levels, this block's levels)."""
    partial, counts, found = layout.partial, layout.known, []
    recorded = (~partial.missing).sum(axis=1)
    for start, end in reversed(list(pairwise((0, *layout.block_ends)))):
        width = math.prod(layout.shape[end:])
        stop = recorded == end
        places = partial.cell[partial.starts[:-1][stop]] // width
        counts = counts + np.bincount(places, partial.counts[stop], len(counts))
        found.append(counts.reshape(-1, math.prod(layout.shape[start:end])))
        counts = found[-1].sum(axis=1)
    return found[::-1]


def exact_draws(layout: Layout, size: int, rng: np.random.Generator) -> np.ndarray:
    """Independent draws (size, cell) of the distribution within each stratum."""
    joint = np.ones((size, layout.strata))
    for factor in factors(layout)[1:]:
        joint = (joint[..., None] * dirichlet_draws(factor, (size,), rng)).reshape(size, -1)
    return joint


def exact_rates(layout: Layout, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draws (pattern, size) of the chance that a case that fits a pattern is recorded as it."""
    partial = layout.partial
    recorded, first = (~partial.missing).sum(axis=1), partial.cell[partial.starts[:-1]]
    rates, staying = np.empty((len(first), size)), np.ones((layout.strata, size))
    for end, onward in zip(layout.block_ends, factors(layout)[1:], strict=False):
        stop = recorded == end
        places = first[stop] // math.prod(layout.shape[end:])
        split = np.stack([partial.counts[stop], onward.sum(axis=1)[places]], axis=-1)
        leave, stay = dirichlet_draws(split, (size,), rng).T
        rates[stop] = staying[places] * leave
        staying[places] *= stay
        if end != layout.block_ends[-2]:
            staying = staying.repeat(onward.shape[1], axis=0)
    return rates


def closed_form(layout: Layout, departures: Sequence[Departure], query: Query) -> ClosedForm | None:
    """The exact mean and variance, where the query follows the order of the factors."""
    blocks = [range(start, end) for start, end in pairwise((0, *layout.block_ends))]
    given, target = set(layout.axes(query.given)), set(layout.axes(query.target))

    def last_block(axes: set[int]) -> int:
        return max((at for at, block in enumerate(blocks) if axes & set(block)), default=0)

    top, bottom = last_block(given | target if query.among else given), last_block(target)
    while top < bottom and given >= set(blocks[top]):
        top += 1
    follows_order = given >= set(range(blocks[top].start))
    mixes_weights = top == 0 and np.ptp(layout.scale) > 0
    departs = bool(departures) and bottom > 0
    if not layout.is_monotone or not follows_order or mixes_weights or query.merged or query.adjust:
        return None
    if departs and (
        layout.block_ends[0] != len(layout.shape) - 1 or departures[0].kind == "odds" or query.among
    ):
        return None

    ones = (1,) * len(layout.shape)
    tables = [
        factor.reshape(layout.shape[:end] + ones[end:])
        for factor, end in zip(factors(layout), layout.block_ends, strict=True)
    ]
    mean, variance, nonresponse = np.ones(ones), np.zeros(ones), np.zeros(query.shape)
    if departs:
        mean, variance, nonresponse = _with_shares(layout, departures[0], query, *tables)
    for at in range(bottom - departs, top - 1, -1):
        counts = tables[at]
        if query.among:
            (axis,) = target
            counted = np.isin(np.arange(layout.shape[axis]), query.among)
            counts = counts * counted.reshape(-1, *ones[axis + 1 :])
        total = counts.sum(tuple(set(blocks[at]) - given), keepdims=True)
        hidden, weight = tuple(set(blocks[at]) - given - target), counts / total
        second = (weight * ((counts + 1) * variance + mean**2)).sum(hidden, keepdims=True)
        mean = (weight * mean).sum(hidden, keepdims=True)
        variance = np.maximum(second - mean**2, 0) / (total + 1)
    mean, variance = (query.select(array, layout.variables) for array in (mean, variance))
    return ClosedForm(mean, variance, nonresponse, is_beta=top == bottom and not departs)


def _with_shares(
    layout: Layout, shares: Departure, query: Query, totals: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each stratum's mean and sampling variance, and the query's non-response variance."""
    axes = layout.axes(shares.axes)
    shape = [size if axis in axes else 1 for axis, size in enumerate(layout.shape)]
    phi = shares.values.transpose(np.argsort(axes)).reshape(shape)
    absent = np.bincount(layout.stratum, layout.partial.counts, layout.strata).reshape(totals.shape)
    mean = (known + phi * absent) / totals
    variance = np.maximum((known + phi**2 * absent) / totals - mean**2, 0) / (totals + 1)

    def summed(array: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        return array.sum(tuple(set(range(array.ndim)) - set(layout.axes(names))), keepdims=True)

    # Strata that share a draw of phi err together, so their non-respondents are pooled first.
    pooled, total = summed(absent, query.variables + shares.by), summed(totals, query.given)
    nonresponse = (
        pooled * (pooled + 1) / (total * (total + 1)) * phi * (1 - phi) / (shares.strength + 1)
    )
    return mean, variance, query.select(nonresponse, layout.variables)
