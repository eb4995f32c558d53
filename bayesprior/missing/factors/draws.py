"""From an estimate and its response to independent sources of noise, to draws of shares.

A share has the Beta distribution with its mean and variance, so that a rare level stays positive
and skewed. Shares are tied together as the Gaussian responses are, through the sticks of each row.
"""

from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.special import betaincinv, expit, ndtr

from ...core.dirichlet import TINY, matched_beta
from ..data.limits import chunks
from .tuning import NOISE_GROUPS

_SCORES = np.linspace(-4.5, 4.5, 31)  # normal scores at which quantiles are computed


@lru_cache(maxsize=8)
def merging(sources: int) -> sparse.csc_array:
    """A matrix (group, source) that adds sources of noise, with random signs, into a few groups.

    It keeps every covariance on average. Neighbouring sources never share a group, and where the
    sources are few it changes nothing but signs. A longer matrix starts with a shorter one.
    """
    rng = np.random.default_rng(0)
    signs = np.where(rng.random(sources) < 0.5, -1.0, 1.0)
    layout = (signs, np.arange(sources) % NOISE_GROUPS, np.arange(sources + 1))
    return sparse.csc_array(layout, (min(sources, NOISE_GROUPS), sources))


def merged(responses: np.ndarray) -> np.ndarray:
    """Responses (source, entry) as the nearest (group, entry) with exactly their covariance.

    Of many entries, that between distant ones is left as merging makes it.
    """
    found = merging(len(responses)) @ responses
    if len(found) == len(responses):
        return found
    for start in range(0, found.shape[1], NOISE_GROUPS // 4):
        some = slice(start, start + NOISE_GROUPS // 4)
        sd = np.linalg.norm(responses[:, some], axis=0) + TINY
        standard = responses[:, some] / sd
        variances, axes = np.linalg.eigh(standard.T @ standard)
        root = (axes * np.sqrt(variances.clip(0))) @ axes.T
        left, _, right = np.linalg.svd(found[:, some] / sd @ root, full_matrices=False)
        found[:, some] = left @ right @ root * sd
    return found


def share_draws(
    shares: np.ndarray,
    deviations: np.ndarray,
    size: int,
    seed: int,
    extra_cases: float = 0.0,
) -> np.ndarray:
    """Draws (draw, row, level) about the shares (row, level).

    Parameters
    ----------
    deviations : ndarray (row, level, source)
        How the shares answer each source of noise.
    seed : int
        Fixes the sources' draws, so that calls with the same seed go together.
    extra_cases : float
        Added to each Beta's precision. It is 1 where the deviations come from a curvature alone.
    """
    rows, levels = shares.shape
    draws = np.ones((size, rows, levels))
    if levels == 1:
        return draws
    sticks, loadings = _sticks(shares, deviations)
    variance = np.einsum("rlk,rlk->rl", loadings, loadings)
    unit = (loadings / np.sqrt(variance + TINY)[..., None]).astype(np.float32)
    _fill_with_noise(draws[..., :-1], unit, seed)
    variance /= 1 + extra_cases * variance / np.maximum(sticks * (1 - sticks), TINY)

    for some in chunks(rows, 2 * size * levels):
        scores = draws[:, some, :-1].reshape(size, -1).T.copy()
        if size > 1:  # so that the draws' means are the estimates, with next to no error
            scores = (scores - scores.mean(axis=1, keepdims=True)) * np.sqrt(size / (size - 1))
        logits = _beta_logits(*matched_beta(sticks[some].ravel(), variance[some].ravel()), scores)
        logits = logits.T.reshape(size, -1, levels - 1)
        draws[:, some, 0], draws[:, some, 1:] = 1, expit(-logits).cumprod(axis=-1)
        draws[:, some, :-1] *= expit(logits)
    return np.maximum(draws, TINY, out=draws)


def normal_draws(deviations: np.ndarray, size: int, seed: int) -> np.ndarray:
    """As ``share_draws``, for means: Gaussian, about 0, and with exactly their variances."""
    draws = np.empty((size, *deviations.shape[:-1]))
    _fill_with_noise(draws, deviations, seed)
    if size > 1:
        draws -= draws.mean(axis=0)
        draws *= np.linalg.norm(deviations, axis=-1) / (draws.std(axis=0) + TINY)
    return draws


def _fill_with_noise(draws: np.ndarray, deviations: np.ndarray, seed: int) -> None:
    for at, some in enumerate(chunks(len(draws), NOISE_GROUPS // 2)):
        shape = deviations.shape[-1], some.stop - some.start
        normal = np.random.default_rng([seed, at]).standard_normal(shape, np.float32)
        draws[some] = np.tensordot(normal, deviations, (0, 2))


def _sticks(shares: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each level's share of what the earlier levels leave, and its deviations."""
    left, moved = (array[:, ::-1].cumsum(axis=1)[:, :0:-1] for array in (shares, deviations))
    left = np.maximum(left, TINY)
    sticks = shares[:, :-1] / left
    loadings = (deviations[:, :-1] - sticks[..., None] * moved) / left[..., None]
    return sticks, loadings.clip(-1e100, 1e100)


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
