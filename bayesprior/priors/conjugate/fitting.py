"""A mixture of conjugate components fitted to draws, by maximum likelihood."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .. import policy
from .families import Family, Normal

_ABOVE_ONE = 1e-6  # the log of the least shape that has no pole
_STEP = 1e-5  # of a central difference: the cube root of the precision


class MixtureFit(NamedTuple):
    weights: np.ndarray
    first: np.ndarray
    second: np.ndarray
    score: float


def fit_mixture(family: Family, draws: np.ndarray, sizes: Sequence[int]) -> MixtureFit:
    """The mixture of least penalised deviance among those with the given numbers of components."""
    if isinstance(family, Normal):
        centre, scale = draws.mean(), draws.std()
        best = _best(family, (draws - centre) / scale, sizes, allow_poles=True)
        return best._replace(first=centre + scale * best.first, second=scale * best.second)
    bounded = _best(family, draws, sizes, allow_poles=False)
    free = _best(family, draws, sizes, allow_poles=True)
    return free if free.score + policy.PENALTY_FOR_POLE < bounded.score else bounded


def _best(family: Family, draws: np.ndarray, sizes: Sequence[int], allow_poles: bool) -> MixtureFit:
    fits = (
        _maximise_likelihood(family, draws, groups, allow_poles)
        for size in sizes
        for groups in _partitions(draws, size)
    )
    return min(fits, key=lambda fit: fit.score)


def _partitions(draws: np.ndarray, size: int) -> Iterator[list[np.ndarray]]:
    """Starting groups: side by side, for several modes; and nested, for heavy tails."""
    yield np.array_split(np.sort(draws), size)
    if size > 1:
        yield np.array_split(draws[np.argsort(np.abs(draws - np.median(draws)))], size)


def _maximise_likelihood(
    family: Family, draws: np.ndarray, groups: list[np.ndarray], allow_poles: bool
) -> MixtureFit:
    statistics, size = family.statistics(draws), len(groups)
    is_normal = isinstance(family, Normal)
    narrowest = (
        np.var(draws[np.abs(draws - np.median(draws)) <= draws.std()])
        / policy.NARROWEST_COMPONENT**2
    )
    narrowest = max(narrowest, 1e-10 * draws.var())

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        logits, first, second = np.moveaxis(point.reshape(*point.shape[:-1], 3, size), -2, 0)
        return log_softmax(logits, axis=-1), first if is_normal else np.exp(first), np.exp(second)

    def coefficients(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_weights, first, second = unpack(point)
        eta, constant = family.natural(first, second)
        return eta, log_weights - constant

    steps = _STEP * np.stack([np.eye(3 * size), -np.eye(3 * size)])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        eta, offset = coefficients(point)
        terms = eta @ statistics + offset[:, None]
        top = terms.max(axis=0)
        shares = np.exp(terms - top)
        total = shares.sum(axis=0)
        shares /= total
        # By Fisher's identity the gradient is that of EM's objective, which needs only these sums.
        eta, offset = coefficients(point + steps)
        up, down = (eta * (shares @ statistics.T)).sum(axis=(-2, -1)) + offset @ shares.sum(axis=1)
        return -np.mean(top + np.log(total)), (down - up) / (2 * _STEP * len(draws))

    def to_point(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
        first, second = np.maximum(family.from_moments(mean, variance), [[-np.inf], [1e-300]])
        return np.stack([first if is_normal else np.log(np.maximum(first, 1e-3)), np.log(second)])

    means = np.array([group.mean() for group in groups])
    start = to_point(means, np.array([max(group.var(), narrowest) for group in groups]))
    tightest = to_point(means, np.full(size, narrowest))
    low, high = np.full((3, size), -np.inf), np.full((3, size), np.inf)
    low[0], high[0] = -15, 15
    if is_normal:
        low[2] = tightest[1]
    else:
        low[1:], high[1:] = start.min(axis=1, keepdims=True) - 15, tightest.max(1, keepdims=True)
        if not allow_poles:
            low[1 : 3 if family.name == "Beta" else 2] = _ABOVE_ONE
        high = np.maximum(high, low + 1)
    found = minimize(
        loss,
        np.clip(np.vstack([np.zeros(size), start]), low, high).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=list(zip(low.ravel(), high.ravel(), strict=True)),
        options={"maxcor": 30, "maxiter": 500, "ftol": 1e-10},
    )
    log_weights, first, second = unpack(found.x)
    score = 2 * len(draws) * found.fun + policy.PENALTY_A_PARAMETER * (3 * size - 1)
    order = np.argsort(-log_weights)
    return MixtureFit(np.exp(log_weights)[order], first[order], second[order], score)
