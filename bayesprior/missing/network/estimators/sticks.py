"""Stick-breaking coordinates: each cell's share of what the earlier cells of its row leave.

A Dirichlet row has independent Beta sticks, so Beta distributions matched to the sticks' moments
stay on the simplex, suit near-empty cells, and are exact for complete data.
"""

import numpy as np
from scipy.special import betaincinv, log_expit, ndtr

from ...dirichlet import TINY
from ..structure import Structure

_SCORES = np.linspace(-5, 5, 41)  # normal scores at which quantiles are computed


def stick_cells(structure: Structure) -> np.ndarray:
    """The position of each stick's own cell."""
    return np.concatenate([rows[:, :-1].ravel() for rows in structure.rows_by_size.values()])


def split(structure: Structure, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stick, its own cell and the total of the later cells of its row."""
    later = [
        cells[..., rows[:, :0:-1]].cumsum(axis=-1)[..., ::-1].reshape(*cells.shape[:-1], -1)
        for rows in structure.rows_by_size.values()
    ]
    return cells[..., stick_cells(structure)], np.concatenate(later, axis=-1)


def cells_from(structure: Structure, logits: np.ndarray) -> np.ndarray:
    logs = np.zeros((*logits.shape[:-1], structure.size))
    start = 0
    for size, rows in structure.rows_by_size.items():
        stop = start + len(rows) * (size - 1)
        part = logits[..., start:stop].reshape(*logits.shape[:-1], len(rows), size - 1)
        logs[..., rows[:, :-1]] = log_expit(part)
        logs[..., rows[:, 1:]] += log_expit(-part).cumsum(axis=-1)
        start = stop
    return np.maximum(np.exp(logs), TINY)


def from_scores(
    structure: Structure, scores: np.ndarray, own: np.ndarray, later: np.ndarray
) -> np.ndarray:
    """Cells whose sticks are Beta(own, later), tied together as the normal ``scores`` are."""
    logits = np.empty_like(scores)
    share, rest = (
        np.maximum(betaincinv(a[:, None], b[:, None], ndtr(sign * _SCORES)), TINY)
        for a, b, sign in ((own, later, 1), (later, own, -1))
    )
    for stick, quantiles in enumerate(np.log(share) - np.log(rest)):
        logits[..., stick] = np.interp(scores[..., stick], _SCORES, quantiles)
    return cells_from(structure, logits)
