"""A numeric variable as ordered levels: narrow bands of its values, and a few beyond their ends.

A band is so narrow that no regression can tell its values apart, and there are a few hundred at
most, so every cost follows the rows. Means are still those of the exact values.
"""

from typing import NamedTuple

import numpy as np

from ...core.errors import DataError
from .limits import SINGLE_ROUNDING

FEW_VALUES = 12
"""With no more, a variable is a rating or a small count: its values are all that it can take."""

MOST_UNBANDED, BAND_WIDTH = 200, 0.04
"""More values are merged where both they and their normal scores are this near, in sds. That loses
a ten-thousandth of the variance."""

HEAP_CASES, HEAP_SHARE = 3, 0.005
"""An end that holds so many cases, and this share of them, is a floor or a ceiling."""

WHOLES, NEAR_WHOLE = (1, 100), 0.9
"""Values that come so near 1 or 100, from 0 or above, and stop there, are shares or percentages."""

BEYOND, FINELY_BEYOND = np.linspace(0.08, 3.2, 40), np.geomspace(1e-3, 3.2, 600)
"""The levels past an open end, in normal scores. Blanks can be more extreme than any answer. On a
coarser grid, such a blank could not follow the slopes that it bears on, and would pin them. The
second is for a variable that others nearly determine."""

MOST_BEYOND, CASES_FOR_A_SPAN = 4.0, 50
"""Spans from the median to the last value: one with so many cases, and more by their square root,
as they show more of the tail. A blank further out would set the very slopes that put it there."""

CASES_FOR_A_FAR_SPAN, MOST_FAR_SPANS, FAR_LEVELS = 10, 100.0, np.linspace(0, 1, 25)[1:]
"""The same where a user's model says how far out a blank lies, and the further levels that reach
there, in normal scores past the others."""

TAIL_CASES, WIDE_GAP, FILLERS = 8, 0.3, 8
"""Among so many last cases, a gap of this many sds gets up to so many levels that no case has."""

MOST_TAIL_GROWTH = 3.0
"""Of a tail's slope, for each normal score: that of a log-normal with a log sd of 1.1."""

MOST_GRAINS = 4000
"""Even levels across a variable that others nearly determine. They resolve 0.002 of its sd."""

MOST_DECIMALS = 6
"""A column that needs more was not rounded."""


class Scale(NamedTuple):
    """The limits of a variable's values, the step that they come in, and its levels' scores.

    A ``step`` of 0 is none. ``cutpoints`` lie between the levels: normal scores of the recorded
    share below each. No band reaches across one of the ``breaks``. The outermost bands stop at the
    ``ends``, which are infinite at a floor or a ceiling, since it holds all that lies beyond.
    No band is wider than a ``grain``, unless that is 0.
    """

    low: float
    high: float
    step: float
    cutpoints: tuple[float, ...]
    breaks: tuple[float, ...]
    ends: tuple[float, float]
    grain: float = 0.0

    @property
    def is_whole(self) -> bool:
        return self.step >= 1 and self.step.is_integer()


def rounded(values: np.ndarray, step: float) -> np.ndarray:
    return ((values / step).round() * step).round(MOST_DECIMALS) if step else values


def banded(
    name: str,
    values: np.ndarray,
    counts: np.ndarray,
    limits: tuple[float, float] | None,
    breaks: tuple[float, ...],
    grain: float = 0.0,
    reaches_far: bool = False,
) -> tuple[tuple[float, ...], np.ndarray, Scale]:
    """The levels, each value's code or -1 for NaN, and the scale. Limits are found if not given."""
    from scipy.special import ndtri

    is_known = ~np.isnan(values) & (counts > 0)
    distinct, place = np.unique(values[is_known], return_inverse=True)
    if len(distinct) < 2:
        found = f"is always {distinct[0]:g}" if len(distinct) else "has no value"
        raise DataError(f"{name!r} {found}, so the data do not show its spread. Leave it out.")
    cases = np.bincount(place, counts[is_known])
    is_rating = len(distinct) <= min(FEW_VALUES, cases.sum() / 2)
    is_heap = is_rating | (cases[[0, -1]] >= max(HEAP_CASES, HEAP_SHARE * cases.sum()))
    low, high = _limits(distinct, is_heap) if limits is None else limits
    if distinct[0] < low or distinct[-1] > high:
        raise DataError(
            f"{name!r} runs from {distinct[0]:g} to {distinct[-1]:g}, beyond its limits of {low:g} "
            f"and {high:g}. If a value is a code for no answer, list it as missing."
        )
    step, recorded = _step(distinct), distinct
    grain = grain and max(grain, float(np.ptp(recorded)) / MOST_GRAINS)
    if len(distinct) > FEW_VALUES:
        even = rounded(np.arange(recorded[0], recorded[-1], grain), step) if grain else recorded[:0]
        even = even[(even > recorded[0] + step / 2) & (even < recorded[-1] - step / 2)]
        distinct = np.union1d(recorded, np.append(even, _between(recorded, cases, step)))
        place = np.searchsorted(distinct, recorded)[place]
        cases = np.maximum(np.bincount(place, counts[is_known]), 1 / (FILLERS + len(even)))
    total = cases.sum()
    cutpoints = ndtri((np.append(0, cases.cumsum()) + 0.5) / (total + 1))
    scores = ndtri((cases.cumsum() - cases / 2) / total)
    is_first, levels = np.ones(len(distinct), dtype=bool), distinct
    if len(distinct) > MOST_UNBANDED:
        sd = np.sqrt(np.cov(distinct, aweights=cases, ddof=0))
        places = scores // BAND_WIDTH, distinct // (grain or 4 * sd * BAND_WIDTH)
        is_first[1:] = np.diff([*places, np.searchsorted(breaks, distinct, "right")]).any(axis=0)
        band = is_first.cumsum() - 1
        starts = distinct[is_first]  # so that a band of one value is exactly that
        excess = np.bincount(band, cases * (distinct - starts[band]))
        levels = starts + excess / np.bincount(band, cases)
    spans = min(np.sqrt(total / CASES_FOR_A_SPAN), MOST_BEYOND)
    if reaches_far:
        spans = min(total / CASES_FOR_A_FAR_SPAN, MOST_FAR_SPANS)
    reach = step, spans, reaches_far, FINELY_BEYOND if grain else BEYOND
    below, lower = _beyond(-distinct[::-1], -scores[::-1], -cutpoints[0], -low, *reach)
    above, upper = _beyond(distinct, scores, cutpoints[-1], high, *reach)
    codes = np.full(len(values), -1)
    codes[is_known] = len(below) + (is_first.cumsum() - 1)[place]
    cutpoints = np.concatenate([-lower[::-1], cutpoints[1:-1][is_first[1:]], upper])
    levels = np.concatenate([-below[::-1], levels, above])
    ends = 1.5 * levels[[0, -1]] - levels[[1, -2]] / 2
    ends = np.where(is_heap & [not len(below), not len(above)], [-np.inf, np.inf], ends)
    scale = Scale(low, high, step, (*cutpoints.tolist(),), breaks, (*ends.tolist(),), grain)
    return tuple(levels.tolist()), codes, scale


def _limits(values: np.ndarray, is_heap: np.ndarray) -> tuple[float, float]:
    least, most = values[[0, -1]].tolist()
    wholes = (float(one) for one in WHOLES if least >= 0 and NEAR_WHOLE * one <= most <= one)
    low = least if is_heap[0] else 0.0 if least >= 0 else -np.inf
    return low, most if is_heap[1] else next(wholes, 0.0 if most <= 0 else np.inf)


def _step(values: np.ndarray) -> float:
    """Such as 0.1, 0.5 or 5. A few values may share a factor by chance, and it is not sought."""
    for decimals in range(MOST_DECIMALS + 1):
        gaps = np.abs(values - values.round(decimals))
        if (gaps <= np.minimum(SINGLE_ROUNDING * np.abs(values), 0.1 ** (decimals + 2))).all():
            whole = (values * 10**decimals).round().clip(-(2**62), 2**62).astype(np.int64)
            return float(np.gcd.reduce(whole) if len(values) > FEW_VALUES / 2 else 1) / 10**decimals
    return 0.0


def _between(values: np.ndarray, cases: np.ndarray, step: float) -> np.ndarray:
    """Levels in the tails' wide gaps, so that a lone value's band still says where it lies."""
    below, gaps = cases.cumsum()[:-1], np.diff(values)
    is_tail = np.minimum(below, cases.sum() - below) <= TAIL_CASES
    width = WIDE_GAP * np.ptp(np.interp([0.16, 0.84], cases.cumsum() / cases.sum(), values)) / 2
    found = [np.empty(0)]
    for at in np.flatnonzero(is_tail & (gaps > width)) if width else ():
        parts = min(int(gaps[at] / width), FILLERS) + 2
        found.append(np.linspace(values[at], values[at + 1], parts)[1:-1])
    return rounded(np.concatenate(found), step)


def _beyond(
    values: np.ndarray,
    scores: np.ndarray,
    edge: float,
    limit: float,
    step: float,
    spans: float,
    reaches_far: bool,
    past: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Levels between the greatest value and the limit, and the cutpoint below each.

    They lie so many normal scores ``past`` it, and carry on the tail's slope and its growth, which
    are measured short of any last outlier.
    """
    inner, outer = np.diff(np.interp(scores[-1] - np.array([2.5, 1.5, 0.5]), scores, values))
    growth = np.clip(outer / (inner + 1e-300), 1 + 1e-6, MOST_TAIL_GROWTH)
    found = values[-1] + outer * growth * (growth**past - 1) / np.log(growth)
    room = spans * (values[-1] - np.interp(0, scores, values))
    if reaches_far and 0 < (gone := found[-1] - values[-1]) < room:
        found = np.append(found, values[-1] + gone * (room / gone) ** FAR_LEVELS)
        past = np.append(past, past[-1] + FAR_LEVELS)
    found, first = np.unique(rounded(found, step), True)
    kept = (values[-1] < found) & (found < min(limit, values[-1] + room))
    reached = past[first[kept]]
    return found[kept], (edge + np.append(0, reached[1:] + reached[:-1]) / 2)[: kept.sum()]
