"""The metric of an ensemble of chains, from the mean Hessian of their log densities.

A large model's coordinates are mostly the effects of groups, such as patients. Given the others,
each group's are correlated only among themselves, so the Hessian is an arrow of small blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import policy


class Arrow(NamedTuple):
    """The first coordinates are ``dense``. Then come ``effects`` runs, each over all groups."""

    dense: int
    effects: int


def arranged(variables: Sequence[np.ndarray]) -> tuple[np.ndarray, Arrow]:
    """The coordinates of some variables, each given in its own shape, in the order of an arrow."""
    variables = sorted(variables, key=np.size)
    order = np.concatenate([one.ravel() for one in variables])
    if len(order) <= policy.MOST_DENSE:
        return order, Arrow(len(order), 0)
    groups = max(variables[-1].shape, default=1)
    grouped = (np.moveaxis(x, x.shape.index(groups), -1) for x in variables if groups in x.shape)
    last = np.concatenate([order[:0], *(one.ravel() for one in grouped)])
    first = order[~np.isin(order, last)]
    if len(first) > policy.MOST_SHARED or not 0 < len(last) <= policy.MOST_EFFECTS * groups:
        return order, Arrow(policy.DENSE_PART, 1)
    return np.append(first, last), Arrow(len(first), len(last) // groups)


@dataclass(frozen=True, eq=False)
class Metric:
    """A root of the covariance: dense in the first coordinates, which the rest are regressed on.

    ``blocks`` (effect, effect, group) are the roots of what is left.
    """

    root: np.ndarray
    slopes: np.ndarray
    blocks: np.ndarray

    def displacement(self, white: np.ndarray) -> np.ndarray:
        first, rest = np.hsplit(white, [len(self.root)])
        first = first @ self.root
        return np.hstack([first, _times(rest, self.blocks) + first @ self.slopes])

    def force(self, gradient: np.ndarray) -> np.ndarray:
        first, rest = np.hsplit(gradient, [len(self.root)])
        first = (first + rest @ self.slopes.T) @ self.root.T
        return np.hstack([first, _times(rest, self.blocks.swapaxes(0, 1))])


def mean_metric(
    gradients_at: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    position: np.ndarray,
    gradient: np.ndarray,
    arrow: Arrow,
    rng: np.random.Generator,
) -> Metric:
    """By differences that are wide enough to see past a kink.

    ``gradients_at`` takes positions and their chains, and gives log densities and gradients.
    """
    (count, size), (dense, effects) = position.shape, arrow
    groups, probes = (size - dense) // max(effects, 1), dense + effects
    widths = 0.5 / np.maximum(gradient.std(axis=0), 1e-12)
    chains = rng.permutation(count)[: max(policy.LEAST_HESSIANS, count // (2 * probes))]
    # One probe moves an effect in every group. Any ties between groups cancel by their signs.
    offsets = np.tile(np.where(np.arange(len(chains)) % 2, 1.0, -1.0)[:, None], size)
    offsets[:, dense:] = rng.choice([-1, 1], (len(chains), size - dense))
    offsets *= widths
    probe_of = np.append(np.arange(dense), np.arange(dense, probes).repeat(groups))
    moved = position[chains, None] + offsets[:, None] * (probe_of == np.arange(probes)[:, None])
    log_density, there = gradients_at(moved.reshape(-1, size), chains.repeat(probes))
    valid = np.isfinite(log_density).reshape(len(chains), probes, 1)
    changes = (gradient[chains, None] - there.reshape(moved.shape)) * valid / valid.sum(0).clip(1)

    columns = (changes[:, :dense] / offsets[:, :dense, None]).sum(axis=0)
    own = changes[:, dense:, dense:].reshape(len(chains), effects, effects, groups)
    own = (own / offsets[:, dense:].reshape(len(chains), effects, 1, groups)).sum(axis=0)
    block_widths = widths[dense:].reshape(effects, groups).T
    least = policy.LEAST_CURVATURE[dense == size]
    blocks = _root(own.transpose(2, 0, 1), np.einsum("iig->gi", own), block_widths, least)
    blocks = np.ascontiguousarray(blocks.transpose(1, 2, 0))
    slopes = -_times(_times(columns[:, dense:], blocks.swapaxes(0, 1)), blocks)
    precision = columns[:, :dense] + slopes @ columns[:, dense:].T
    return Metric(_root(precision, np.diag(columns), widths[:dense], least), slopes, blocks)


def _times(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Each group's effects in each row, times that group's matrix."""
    own = rows.reshape(len(rows), *blocks.shape[1:])
    return np.einsum("rag,abg->rbg", own, blocks).reshape(rows.shape)


def _root(precision: np.ndarray, own: np.ndarray, widths: np.ndarray, least: float) -> np.ndarray:
    """Of the inverses of some matrices, whose eigenvalues are at least a share of their ``own``
    curvatures. It is the symmetric root, which changes smoothly with the target."""
    scale = np.where(own != 0, abs(own) ** -0.5, 2 * widths)[..., None, :]
    scaled = (precision + precision.mT) / 2 * scale * scale.mT
    values, vectors = np.linalg.eigh(scaled)
    return (vectors * np.maximum(abs(values), least)[..., None, :] ** -0.5) @ vectors.mT * scale
