"""Which numeric variables go last in the sequence, and the scale on which each starts.

Where all regressions are linear, any order gives the same joint distribution. But a variable that
is a curve or a product of others must follow them, since the reverse has no simple form. So the
order is the one in which such terms gain the most (Bühlmann, Peters and Ernest 2014).

References
----------
Box, G. E. P. and Cox, D. R. (1964). An analysis of transformations. JRSS B 26.
Bühlmann, P., Peters, J. and Ernest, J. (2014). CAM: causal additive models, high-dimensional order
search and penalized regression. Annals of Statistics 42.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from ...data.cases import Cases
from ..bases import curve_of
from ..tuning import FEW_LEVELS
from .thresholds import BLENDS, GAIN_A_TERM, LEAST_ORDER_GAIN, SKEW_WEIGHT


def best_layout(
    cases: Cases, names: Sequence[str], codes: np.ndarray, mass: np.ndarray
) -> tuple[list[str], dict[str, np.ndarray]]:
    """The order, and each numeric variable's cutpoints, from completed cases (case, variable).

    The order of ``names`` stands wherever nothing is gained.
    """
    gains, cutpoints = _gains(cases, names, codes, mass)
    left, last = list(range(len(names))), list[int]()
    is_whole = np.isin(names, cases.always_observed)
    gains[np.ix_(is_whole, is_whole)] = 0  # no blank depends on these
    while movable := [at for at in left if names[at] in cases.scales]:
        net = {at: gains[left, at].sum() - gains[at, left].sum() for at in movable}
        if net[best := max(net, key=net.__getitem__)] < LEAST_ORDER_GAIN:
            break
        left.remove(best)
        last.insert(0, best)
    return [names[at] for at in left + last], cutpoints


def _gains(
    cases: Cases, names: Sequence[str], codes: np.ndarray, mass: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """What one variable's bends and products add to another's log likelihood, beyond chance."""
    curves, blocks = [curve_of(cases, name) for name in names], []
    for size, curve, column in zip(cases.sizes(names), curves, codes.T, strict=True):
        own = np.eye(size)[:, 1:] if size <= FEW_LEVELS**2 else np.empty((size, 0))
        blocks.append((np.column_stack([*curve[:2], curve.bends]) if curve else own)[column])
    owner = np.arange(len(names)).repeat([one.shape[1] for one in blocks])
    numeric = [at for at, curve in enumerate(curves) if curve]
    is_bend = np.isin(owner, numeric) & (np.diff(owner, prepend=-1) == 0)
    design = np.hstack(blocks)
    design -= np.average(design, axis=0, weights=mass)
    lines, total = design[:, ~is_bend].astype(np.float32), mass.sum()
    design *= np.sqrt(mass)[:, None]
    inverse = np.linalg.inv((products := design.T @ design) + np.eye(len(owner)))
    gains, cutpoints = np.zeros((len(names), len(names))), {}
    for at in numeric:
        # Its regression on the other variables' columns, from the one inverse.
        own = owner == at
        through = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]).T
        residuals = design @ through[:, :2]
        blend, cutpoints[names[at]] = _scale(cases, names[at], residuals, total - len(owner))
        slopes, residuals = through[:, :2] @ blend, residuals @ blend
        variance = (residuals @ residuals + 1) / max(total - len(owner), 1)
        for other in (other for other in numeric if other != at):
            some = (owner == other) & is_bend
            spread = inverse[np.ix_(some, some)] - through[some] @ inverse[np.ix_(own, some)]
            wald = slopes[some] @ np.linalg.solve(spread, slopes[some]) / variance
            free = some.sum() - np.trace(spread)
            gains[other, at] = max(wald - GAIN_A_TERM * free, 0) / 2
            # A skewed variable goes first, where a line in its values and one in its log both fit.
            score, value = np.flatnonzero(owner == other)[:2]
            straight = (products[score] @ (slopes * (owner == other))) ** 2 / products[score, score]
            bow = 1 - products[score, value] ** 2 / products[score, score] / products[value, value]
            gains[other, at] += SKEW_WEIGHT * bow * straight / variance / 2
        # A sandwich, so that a variance that changes does not pass for a product.
        weighted, places = (np.sqrt(mass) * residuals).astype(np.float32)[:, None], owner[~is_bend]
        scatter = (lines**2 * (residuals**2).astype(np.float32)[:, None]).T @ lines**2
        squares = ((lines * weighted).T @ lines) ** 2 / (scatter + variance)
        squares[(places[:, None] == places) | (places == at) | (places[:, None] == at)] = 0
        excess = (squares - 4 * np.log(len(places) + 1)).clip(0).sum(axis=1)
        gains[:, at] += np.bincount(places, excess, len(names)) / 4
    return gains, cutpoints


def _scale(
    cases: Cases, name: str, residuals: np.ndarray, free: float
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest blend of normal scores and values, as Box and Cox choose, and its cutpoints."""
    curve, cutpoints = curve_of(cases, name), np.array(cases.scales[name].cutpoints)
    assert curve is not None
    # Slopes between neighbouring values would be mostly noise, and favour the scores.
    knots = np.unique(np.linspace(-3, 3, 13).clip(curve.scores[0], curve.scores[-1]))
    slopes = np.diff(np.interp(knots, curve.scores, curve.values)) / np.diff(knots)
    shares = np.diff(ndtr([-np.inf, *knots[1:-1], np.inf]))
    blends = np.array([1 - BLENDS, BLENDS])
    squares = np.einsum("ab,ac,cb->b", blends, residuals.T @ residuals + np.eye(2), blends)
    blend = blends[
        :, np.argmax(np.log(1 + np.outer(BLENDS, slopes - 1)) @ shares - np.log(squares) / 2)
    ]
    blend = blend if free > 0 else blends[:, 0]
    return blend, blend @ [cutpoints, (curve.values[1:] + curve.values[:-1]) / 2]
