"""Diagnostics of draws and of importance weights."""

from typing import Any

import numpy as np
from arviz_stats.base import array_stats

from ..density.log_density import Density
from .integral import Fault

MOST_R_HAT = 1.03
LEAST_ESS = 400
MOST_DIVERGENT_SHARE = 0.001
_COORDINATES_EXAMINED = 4


def effective_size(draws: np.ndarray) -> float:
    """The effective sample size of the mean of an array (chain, draw), at most its size."""
    spread = np.std(draws)
    if not spread > 0:
        return float(draws.size)
    return float(min(array_stats.ess((draws - draws.mean()) / spread, method="mean"), draws.size))


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the right tail of some weights (Vehtari et al. 2024). A flat top has none."""
    weights = np.sort(weights, axis=None)
    tail = weights[-int(min(3 * np.sqrt(weights.size), weights.size / 5)) - 1 :]
    if tail[len(tail) // 3] - tail[0] <= 1e-12 * tail[-1] and tail[0] > 1e-3 * tail[-1]:
        return -np.inf
    with np.errstate(all="ignore"):
        k = array_stats.pareto_khat(weights[None] / tail[-1], r_eff=1, tail="right")
    return float(np.nan_to_num(k, nan=np.inf))


def mixing(density: Density, points: np.ndarray) -> tuple[dict[str, Any], list[Fault]]:
    """R-hat and effective sample size of the coordinates that mix worst."""
    r_hat, ess = {}, {}
    for column in _slowest(points):
        # Splitting a lone chain here leaves R-hat something to compare.
        draws = points[..., column]
        draws = draws if len(draws) > 1 else draws[0, : draws.size // 2 * 2].reshape(2, -1)
        with np.errstate(all="ignore"):
            r_hat[column] = float(np.nan_to_num(array_stats.rhat(draws), nan=np.inf))
            ess[column] = float(array_stats.ess(draws)) if np.ptp(draws) else 0.0
    worst, slowest = max(r_hat, key=r_hat.__getitem__), min(ess, key=ess.__getitem__)
    faults = []
    if r_hat[worst] > MOST_R_HAT:
        message = f"the chains disagree on {density.name_of(worst)!r} (R-hat {r_hat[worst]:.2f})"
        faults.append(Fault(message, more_draws_may_help=r_hat[worst] < 1.5))
    if ess[slowest] < LEAST_ESS:
        name = density.name_of(slowest)
        faults.append(
            Fault(f"{name!r} has {ess[slowest]:.0f} effective draws, of {LEAST_ESS} needed")
        )
    return {"r_hat": r_hat[worst], "ess": ess[slowest]}, faults


def _slowest(points: np.ndarray) -> list[int]:
    """Screen coordinates by how much their location and spread drift between blocks of draws."""
    chains, draws, size = points.shape
    deviations = points - points.mean(axis=(0, 1))
    drift = np.zeros(size)
    for feature in (np.sign(deviations), deviations, np.abs(deviations)):
        blocks = feature[:, : draws // 8 * 8].reshape(chains * 8, -1, size).mean(axis=1)
        with np.errstate(all="ignore"):
            drift = np.maximum(drift, blocks.var(axis=0) / feature.var(axis=(0, 1)))
    return np.argsort(drift)[-_COORDINATES_EXAMINED:].tolist()


def divergences(density: Density, points: np.ndarray, diverging: np.ndarray) -> list[Fault]:
    if diverging.mean() <= MOST_DIVERGENT_SHARE:
        return []
    with np.errstate(all="ignore"):
        shift = (points[diverging].mean(axis=0) - points.mean(axis=(0, 1))) / points.std(
            axis=(0, 1)
        )
    name = density.name_of(int(np.argmax(np.abs(shift))))
    message = (
        f"{diverging.sum()} of {diverging.size} transitions diverged, mostly at extreme values of "
        f"{name!r}, so the chains may have missed part of the posterior"
    )
    return [Fault(message)]
