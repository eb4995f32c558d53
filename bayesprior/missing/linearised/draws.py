"""From an estimate and its response to independent sources of noise, to draws of shares.

A share has the Beta distribution with its mean and variance, so that a rare level stays positive
and skewed. Shares are tied together as the Gaussian responses are, through the sticks of each row.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, expit, ndtr

from ..dirichlet import TINY, log_gamma_draws, matched_beta
from .tuning import NUMBERS_AT_ONCE

_SCORES = np.linspace(-4.5, 4.5, 31)  # normal scores at which quantiles are computed


@lru_cache(maxsize=8)
def merging(sources: int, groups: int) -> sparse.csc_array:
    """A matrix (group, source) that adds sources of noise, with random signs, into a few groups.

    It keeps every covariance on average. Neighbouring sources never share a group, and where the
    sources are few it changes nothing but signs. A longer matrix starts with a shorter one.
    """
    rng = np.random.default_rng(0)
    signs = np.where(rng.random(sources) < 0.5, -1.0, 1.0)
    layout = (signs, np.arange(sources) % groups, np.arange(sources + 1))
    return sparse.csc_array(layout, (min(sources, groups), sources))


def share_draws(
    shares: np.ndarray,
    deviations: np.ndarray,
    normal: np.ndarray,
    separate: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """Draws (draw, row, level) about the shares (row, level).

    Parameters
    ----------
    deviations : ndarray (row, level, source)
        How the shares answer each source of noise.
    normal : ndarray (source, draw)
        The sources' draws.
    separate : ndarray (row, level, source), optional
        How they answer other sources, whose effects on different rows are drawn apart by ``rng``.
    """
    (rows, levels), size = shares.shape, normal.shape[1]
    draws = np.ones((size, rows, levels))
    step = max(NUMBERS_AT_ONCE // (4 * size * levels), 1)
    for start in range(0, rows if levels > 1 else 0, step):
        some = slice(start, start + step)
        sticks, loadings = _sticks(shares[some], deviations[some])
        variance = np.einsum("sk,sk->s", loadings, loadings)
        scores = (loadings / np.sqrt(variance + TINY)[:, None]) @ normal
        logits = _beta_logits(*matched_beta(sticks, variance), scores)
        if separate is not None and rng is not None:
            own = (_sticks(shares[some], separate[some])[1] ** 2).sum(axis=1)
            left = np.maximum(sticks * (1 - sticks) - variance, TINY)
            precision = np.clip(left / (own + TINY) - 1, 1e-12, 1e15)[:, None]
            taken, kept = (
                log_gamma_draws(np.maximum(precision * expit(sign * logits), TINY), (), rng)
                for sign in (1, -1)
            )
            logits = taken - kept
        logits = logits.T.reshape(size, -1, levels - 1)
        draws[:, some, 1:] = expit(-logits).cumprod(axis=-1)
        draws[:, some, :-1] *= expit(logits)
    return np.maximum(draws, TINY, out=draws)


def _sticks(shares: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's share of what the earlier levels leave, flat, and its deviations."""
    left, moved = (array[:, ::-1].cumsum(axis=1)[:, :0:-1] for array in (shares, deviations))
    left = np.maximum(left, TINY)
    sticks = shares[:, :-1] / left
    loadings = (deviations[:, :-1] - sticks[..., None] * moved) / left[..., None]
    return sticks.ravel(), loadings.reshape(sticks.size, -1).clip(-1e100, 1e100)


def _beta_logits(own: np.ndarray, rest: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The logits of Beta(own, rest) quantiles at normal scores (stick, draw)."""
    # The smaller of a share and its complement is the one that is held accurately.
    sign = np.where(own <= rest, 1.0, -1.0)[:, None]
    small, large = np.minimum(own, rest)[:, None], np.maximum(own, rest)[:, None]
    quantiles = betaincinv(small, large, ndtr(sign * _SCORES)).clip(TINY, 1 - 1e-16)
    logits = sign * (np.log(quantiles) - np.log1p(-quantiles))
    position = (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    node = position.astype(np.intp).clip(0, len(_SCORES) - 2)
    position -= node
    node += np.arange(0, logits.size, len(_SCORES))[:, None]
    low = logits.take(node)
    return low + position * (logits.take(node + 1) - low)


def moved_draws(draws: np.ndarray, centre: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Move draws (draw, ..., level) about one centre so that each lies about its own mean."""
    draws = draws * (np.maximum(means, TINY) / np.maximum(centre, TINY))
    return np.maximum(draws / np.maximum(draws.sum(axis=-1, keepdims=True), TINY), TINY)
