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

from ....core.dirichlet import TINY
from ...data.cases import Cases
from ..bases import Curve, curve_of
from ..tuning import FEW_LEVELS, MOST_BENDS
from .moves import Blanks
from .thresholds import BLENDS, GAIN_A_TERM, LEAST_ORDER_GAIN, LOG_ODDS_OF_VALUES

# A numeric variable's columns are its scores, values and bends where it is recorded. Its blanks
# have three of their own, since imputed values would only confirm the order that drew them.
_CURVE, _WIDTH = 2 + MOST_BENDS, 5 + MOST_BENDS
_BLENDS = np.zeros((len(BLENDS), _WIDTH))
_BLENDS[:, :2] = _BLENDS[:, _CURVE:-1] = np.column_stack([1 - BLENDS, BLENDS])


def best_layout(
    cases: Cases, names: Sequence[str], blanks: Blanks
) -> tuple[list[str], dict[str, np.ndarray]]:
    """The order, and each numeric variable's cutpoints, from completed cases.

    The order of ``names`` stands wherever nothing is gained.
    """
    curves = {at: curve for at, name in enumerate(names) if (curve := curve_of(cases, name))}
    (design, owner), mass = _design(cases.sizes(names), curves, blanks), blanks.mass[:, 0]
    gram = design.T @ design
    inverse, free = np.linalg.inv(gram + np.eye(len(gram))), mass.sum() - design.any(axis=0).sum()
    columns = np.searchsorted(owner, range(len(names)))[:, None] + np.arange(_WIDTH)
    jacobians = {at: _log_jacobians(curve) for at, curve in curves.items()}
    blends, is_whole = np.tile(_BLENDS[0], (len(names), 1)), np.isin(names, cases.always_observed)
    held = [*map(names.index, cases.cluster_level)]  # whose regressions would leave no residual
    is_followed = np.zeros(len(names), dtype=bool)  # by the variable that gains most from it
    left, last, products = list(range(len(names))), list[int](), None
    while movable := [at for at in left if at in curves]:
        own = columns[movable]
        if free > 0:  # the likeliest blends of scores and values, as Box and Cox choose
            scatter = np.linalg.inv(_blocks(inverse, own))
            squares = np.einsum("ba,vac,bc->vb", _BLENDS, scatter, _BLENDS)
            best = np.argmax([jacobians[at] for at in movable] - np.log(squares) / 2, axis=1)
            blends[movable] = _BLENDS[best]
        if products is None:
            products = _product_gains(design, mass, owner, inverse, blends, movable, max(free, 1))
        gains = products.copy()
        gains[np.ix_(movable, movable)] += _curve_gains(
            gram, inverse, own, blends[movable], max(free, 1), is_followed[movable]
        )
        gains[np.ix_(is_whole, is_whole)] = 0  # no blank depends on these
        net = (gains - gains.T)[np.ix_(left, movable)].sum(axis=0)
        net[np.isin(movable, held)] = 0
        if net.max() < LEAST_ORDER_GAIN:
            break
        moved = movable[net.argmax()]
        is_followed |= gains[:, moved] >= gains[:, left].max(axis=1).clip(LEAST_ORDER_GAIN)
        left.remove(moved)
        last.insert(0, moved)
        rows = inverse[columns[moved]]  # it predicts none of the rest
        inverse = inverse - rows.T @ np.linalg.solve(rows[:, columns[moved]], rows)
    cutpoints = {
        names[at]: blends[at, :2] @ [cases.scales[names[at]].cutpoints, (x[1:] + x[:-1]) / 2]
        for at, (_, x, *_) in curves.items()
    }
    return [names[at] for at in left + last], cutpoints


def _design(
    sizes: Sequence[int], curves: dict[int, Curve], blanks: Blanks
) -> tuple[np.ndarray, np.ndarray]:
    """Centred and weighted (case, column), and each column's variable."""
    blocks, mass = [], blanks.mass[:, 0]
    for at, (size, column) in enumerate(zip(sizes, blanks.codes.T, strict=True)):
        if curve := curves.get(at):
            own = np.column_stack([*curve[:2], curve.bends, np.zeros((size, _WIDTH))])[:, :_WIDTH]
            imputed = np.column_stack([np.zeros((size, _CURVE)), *curve[:2], np.ones(size)])
            own, column = np.vstack([own, imputed]), column + size * (blanks.slots[:, at] >= 0)
        else:
            own = np.eye(size)[:, 1:] if size <= FEW_LEVELS**2 else np.empty((size, 0))
        blocks.append(own[column])
    design = np.hstack(blocks)
    design -= np.average(design, axis=0, weights=mass)
    design *= np.sqrt(mass)[:, None]
    return design, np.arange(len(blocks)).repeat([one.shape[1] for one in blocks])


def _blocks(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return matrix[columns[..., None], columns[..., None, :]]


def _log_jacobians(curve: Curve) -> np.ndarray:
    """The mean log slope of each blend, against the normal scores."""
    # Slopes between neighbouring values would be mostly noise, and favour the scores.
    knots = np.unique(np.linspace(-3, 3, 13).clip(curve.scores[0], curve.scores[-1]))
    slopes = np.diff(np.interp(knots, curve.scores, curve.values)) / np.diff(knots)
    return np.log(1 + np.outer(BLENDS, slopes - 1)) @ np.diff(ndtr([-np.inf, *knots[1:-1], np.inf]))


def _curve_gains(
    gram: np.ndarray,
    inverse: np.ndarray,
    columns: np.ndarray,
    blends: np.ndarray,
    free: float,
    is_followed: np.ndarray,
) -> np.ndarray:
    """What a curve in one numeric variable adds to another's log likelihood (predictor, answer).

    A line between their two blends gains nothing, since it is the same in either order.
    """
    gains = np.zeros((len(columns), len(columns)))
    other, at = np.nonzero(~np.eye(len(columns), dtype=bool))
    # A block of the inverse is the inverse of two variables' scatter, given all the rest.
    scatter = np.linalg.inv(_blocks(inverse, np.hstack([columns[other, :_CURVE], columns[at]])))
    answer, own = blends[at], scatter[:, :_CURVE, :_CURVE]
    cross = np.einsum("pab,pb->pa", scatter[:, :_CURVE, _CURVE:], answer)
    spread = np.linalg.inv(own)
    curved = _form(spread, cross, cross)
    twice_variance = 2 * (_form(scatter[:, _CURVE:, _CURVE:], answer, answer) - curved) / free
    blend, values = blends[other, :2], np.array([[0.0, 1.0]])
    in_blend, in_values = (
        (cross[:, :2] * line).sum(axis=1) ** 2 / _form(own[:, :2, :2], line, line) / twice_variance
        for line in (blend, values)
    )
    terms = _CURVE - 1 - np.trace(spread, axis1=1, axis2=2)
    gains[other, at] = (curved / twice_variance - in_blend - GAIN_A_TERM * terms / 2).clip(0)

    # Blanks in a skewed variable's tail hide most of its curve, so it is credited with all that a
    # line in its values would gain. Its strongest follower can least afford to go before it. For
    # the others the credit turns to a debit, if they are clearly straight in its blend instead.
    whole = _blocks(gram, columns[other, :2])
    alike = _form(whole, blend, values) ** 2 / (_form(whole, blend, blend) * whole[:, 1, 1] + TINY)
    sign = np.where(is_followed[other], np.tanh((in_values - in_blend + LOG_ODDS_OF_VALUES) / 2), 1)
    gains[other, at] += sign * (1 - alike) * np.maximum(in_blend, in_values)
    return gains


def _form(matrices: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("...a,...ab,...b->...", left, matrices, right)


def _product_gains(
    design: np.ndarray,
    mass: np.ndarray,
    owner: np.ndarray,
    inverse: np.ndarray,
    blends: np.ndarray,
    numeric: Sequence[int],
    free: float,
) -> np.ndarray:
    """What one variable's products add to a numeric one's log likelihood, beyond chance."""
    is_line = ~np.isin(owner, numeric) | (np.diff(owner, prepend=-1) > 0)
    gains, places = np.zeros((len(blends), len(blends))), owner[is_line]
    lines = design[:, is_line].astype(np.float32)
    lines[:, np.isin(places, numeric)] += design[:, np.searchsorted(owner, numeric) + _CURVE]
    lines /= np.sqrt(mass + TINY)[:, None]
    for at in numeric:
        own = owner == at
        residuals = design @ (blends[at] @ np.linalg.solve(inverse[own][:, own], inverse[own]))
        # A sandwich, so that a variance that changes does not pass for a product.
        weighted = (np.sqrt(mass) * residuals).astype(np.float32)[:, None]
        scatter = (lines**2 * (residuals**2).astype(np.float32)[:, None]).T @ lines**2
        chance = scatter + (residuals @ residuals + 1) / free
        squares = ((lines * weighted).T @ lines) ** 2 / chance
        squares[(places[:, None] == places) | (places == at) | (places[:, None] == at)] = 0
        excess = (squares - 4 * np.log(len(places) + 1)).clip(0).sum(axis=1)
        gains[:, at] = np.bincount(places, excess, len(blends)) / 4
    return gains
