"""The one gate that every sampler's draws pass before they are used.

References
----------
Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
localization: an improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16, 667-718.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

MOST_R_HAT = 1.01
"""Vehtari et al.'s limit."""

LEAST_ESS = 400
"""Their least effective sample size, below which R-hat itself is unreliable."""

MOST_DIVERGENT_SHARE = 0.001
"""A few divergences in 4,000 draws come by chance; more mark a region that NUTS cannot enter."""

_R_HAT_NOISE = 6
"""Independent chains of n draws reach an R-hat of about 1 + this / n."""

_SLOW_R_HAT_NOISE = 12
"""Chains that agree, with n effective draws in all, pass 1 + this / n once in a few hundred."""

_MOST_EXAMINED = 16
"""Quantities that are ranked and examined, at a millisecond each. A quick screen picks them."""

_BATCHES = 10
"""Stretches of each chain that the screen compares."""


class Convergence(NamedTuple):
    """The worst R-hat and bulk effective sample size, and the quantities that have them."""

    r_hat: float
    ess: float
    divergent_share: float = 0.0
    r_hat_at: int = 0
    ess_at: int = 0

    def __str__(self) -> str:
        text = f"largest R-hat {self.r_hat:.3f}, smallest effective sample size {self.ess:,.0f}"
        return text + (f", {self.divergent_share:.1%} divergent" if self.divergent_share else "")

    def chains_agree(self, draws: int) -> bool:
        by_chance = max(_R_HAT_NOISE / draws, _SLOW_R_HAT_NOISE / max(self.ess, LEAST_ESS))
        return self.r_hat <= max(MOST_R_HAT, 1 + by_chance)

    def has_enough_draws(self, chains: int, draws: int, wanted: float = LEAST_ESS) -> bool:
        # Even independent draws fall short when few are asked for.
        return self.ess >= min(wanted, chains * draws / 4)

    @property
    def diverged(self) -> bool:
        return self.divergent_share > MOST_DIVERGENT_SHARE

    def passes(self, chains: int, draws: int, wanted: float = LEAST_ESS) -> bool:
        mixed = self.chains_agree(draws) and self.has_enough_draws(chains, draws, wanted)
        return mixed and not self.diverged


def diagnose(draws: np.ndarray, divergent_share: float = 0.0) -> Convergence:
    """Examine draws (chain, draw, ...). A quantity that never varies is passed over."""
    chains, length = draws.shape[:2]
    if not np.isfinite(draws).all():
        return Convergence(np.inf, 0.0, divergent_share)
    draws = draws.reshape(chains, length, -1)
    columns = slowest(draws)
    columns = columns[np.ptp(draws[..., columns], axis=(0, 1)) > 0]
    if not len(columns):
        return Convergence(1.0, chains * length, divergent_share)
    series = np.moveaxis(draws[..., columns], -1, 0)
    if chains == 1:
        series = series[..., : length - length % 2].reshape(len(series), 2, -1)
    half = series.shape[-1] // 2
    if half < 2:
        return Convergence(1.0, chains * length, divergent_share)
    series = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    bulk = _normal_scores(series)
    tails = _normal_scores(abs(series - np.median(series, axis=(1, 2), keepdims=True)))
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat = np.nan_to_num(np.fmax(_r_hat(bulk), _r_hat(tails)), nan=1.0, posinf=np.inf)
        ess = np.nan_to_num([*map(_ess, bulk)], nan=chains * length)
    at = int(columns[r_hat.argmax()]), int(columns[ess.argmin()])
    return Convergence(float(r_hat.max()), float(ess.min()), divergent_share, *at)


# These three give ArviZ's figures. Importing it takes longer than imputing a small frame does.


def _normal_scores(series: np.ndarray) -> np.ndarray:
    """Of each quantity's ranks, in (quantity, chain, draw)."""
    from scipy.special import ndtri

    ranks = pd.DataFrame(series.reshape(len(series), -1).T).rank().to_numpy().T
    return ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(series.shape)


def _r_hat(series: np.ndarray) -> np.ndarray:
    between, within = series.mean(axis=2).var(axis=1, ddof=1), series.var(axis=2, ddof=1)
    return np.sqrt(between / within.mean(axis=1) + 1 - 1 / series.shape[2])


def _ess(series: np.ndarray) -> float:
    """Of one quantity (chain, draw), by Geyer's initial monotone sequence."""
    means, length = series.mean(axis=1, keepdims=True), series.shape[1]
    power = (abs(np.fft.rfft(series - means, 2 * length)) ** 2).mean(axis=0)
    lagged = np.fft.irfft(power)[:length] / length
    rho = 1 - (lagged[0] * length / (length - 1) - lagged) / (lagged[0] + means.var(ddof=1))
    rho[0], most = 1, max((length - 3) // 2, 0)
    pairs = rho[: 2 * most + 2].reshape(-1, 2).sum(axis=1)
    used = int(np.append(pairs[:most] > 0, False).argmin())
    last = rho[2 * used] if pairs[used] >= 0 else max(rho[2 * used], 0)
    time = 2 * np.minimum.accumulate(pairs[:used]).sum() - 1 + last
    return series.size / max(time, 1 / np.log10(series.size))


def slowest(draws: np.ndarray) -> np.ndarray:
    """Which quantities of (chain, draw, quantity) vary most between stretches of the chains."""
    length, quantities = draws.shape[1] // _BATCHES, draws.shape[2]
    if quantities <= _MOST_EXAMINED:
        return np.arange(quantities)
    sample = draws[:, ::length].reshape(-1, quantities)
    middle = np.median(sample, axis=0)
    middle = np.where(middle < sample.max(axis=0), middle, np.nextafter(middle, -np.inf))
    above = draws[:, : length * _BATCHES] > middle
    means = above.reshape(-1, length, quantities).mean(axis=1)
    share = means.mean(axis=0)
    stickiness = means.var(axis=0) / np.maximum(share * (1 - share), np.finfo(float).eps)
    stickiness[~np.isfinite(draws.sum(axis=(0, 1)))] = np.inf
    return np.argsort(stickiness)[-_MOST_EXAMINED:]


def effective_size(draws: np.ndarray) -> float:
    """The effective sample size of the mean of an array (chain, draw), at most its size."""
    from arviz_stats.base import array_stats

    spread = np.std(draws)
    if not spread > 0:
        return float(draws.size)
    return float(min(array_stats.ess((draws - draws.mean()) / spread, method="mean"), draws.size))
