"""Values of a quantity that lie between the nodes, as those of a narrow event do.

Each node's draws are slid towards each of its neighbours. Where the quantity then goes beyond what
it is at both ends, that place becomes one more node.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...core.errors import EvidenceError
from .. import policy

Read = Callable[[str], np.ndarray]


class ExtraNodes(NamedTuple):
    """Each takes the draws of the node ``near``. ``values`` is (element, node, draw)."""

    near: np.ndarray
    log_ratios: np.ndarray
    values: np.ndarray


class NodeDraws(NamedTuple):
    """For each variable, its weighted ``means`` (node, ...) and a ``few`` draws (node, draw, ...).

    ``every`` gives all the draws of a variable at one node.
    """

    means: Callable[[str], np.ndarray]
    few: Callable[[str], np.ndarray]
    every: Callable[[str, int], np.ndarray]


def node_draws(
    draws: Callable[[str, slice], np.ndarray], chunks: list[slice], weights: np.ndarray
) -> NodeDraws:
    @cache
    def reduced(name: str) -> list[np.ndarray]:
        parts = []
        for rows in chunks:
            own = draws(name, rows)
            means = np.einsum("nd,nd...->n...", weights[rows], np.nan_to_num(own))
            parts.append((means, own[:, : policy.SLID_DRAWS].copy()))
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    return NodeDraws(
        lambda name: reduced(name)[0],
        lambda name: reduced(name)[1],
        lambda name, node: draws(name, slice(node, node + 1))[0],
    )


def checked_extra_nodes(
    quantity: Callable[[Read], np.ndarray],
    draws: NodeDraws | None,
    name: str,
    log_ratios: np.ndarray,
    weights: np.ndarray,
    at_base: np.ndarray,
    at_nodes: np.ndarray,
    needs_volume: bool,
) -> ExtraNodes | None:
    """For a narrow event. Raises if it is narrower still, or the class needs its volume.

    ``draws`` is None for a discrete theta, which has no values between its nodes.
    """
    names: set[str] = set()

    def evaluate(read: Read) -> np.ndarray:
        def noted(variable: str) -> np.ndarray:
            names.add(variable)
            return read(variable)

        return quantity(noted).reshape(len(at_base), -1) * 1.0

    extra, spread, is_pointwise = None, np.ptp(at_base, axis=(1, 2)), False
    if draws is not None:
        with np.errstate(all="ignore"):
            extra = _extra_nodes(evaluate, draws, name, log_ratios, weights, at_nodes, spread)
        # What theta decides alone has no spread at a node, so a point mass can pick its value.
        few = map(draws.few, names)
        is_pointwise = any(np.isclose(x, x[:, :1], 1e-9, 0, True).all() for x in few)
    # The base prior's draws vary, and yet every draw at every node gives one of their ends.
    ends = np.array([at_base.min(axis=(1, 2)), at_base.max(axis=(1, 2))])[..., None]
    is_at_end = (np.abs(at_nodes - ends) <= 1e-9 * spread[:, None]).all(axis=2)
    is_unseen = extra is None and (is_at_end.any(axis=0) & _is_common(at_base)).any()
    if extra is None and is_pointwise and is_at_end.all() and not spread.any():
        raise EvidenceError(
            f"The quantity is the same at every value of {name!r} that was tried, "
            "which does not show that it is so between them. If it is a narrow event, widen it."
        )
    if is_unseen or (extra and needs_volume):
        raise EvidenceError(
            f"The quantity changes within less than the gaps between the values of "
            f"{name!r} that were tried. Widen the event."
        )
    return extra


def _is_common(at_base: np.ndarray) -> np.ndarray:
    """Whether a quantity (element, chain, draw) leaves its usual value in a fair share of draws."""
    usual = np.median(at_base, axis=(1, 2), keepdims=True)
    return (at_base != usual).mean(axis=(1, 2)) > policy.RARE_EVENT


def _extra_nodes(
    evaluate: Callable[[Read], np.ndarray],
    draws: NodeDraws,
    name: str,
    log_ratios: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    spread: np.ndarray,
) -> ExtraNodes | None:
    """``evaluate`` gives the quantity (element, draw), whose ``spread`` is its range at the base.

    ``means`` (element, node) are the quantity's, and ``name`` is that of theta.
    """
    near, far = _neighbours(draws.means(name).reshape(len(log_ratios), -1))

    def slid(values: np.ndarray, variable: str, pairs: np.ndarray, share: np.ndarray) -> np.ndarray:
        gap = draws.means(variable)[far[pairs]] - draws.means(variable)[near[pairs]]
        return values + (gap.T * share).T if values.dtype.kind == "f" else values

    def beyond(values: np.ndarray, ends: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        excess = np.maximum(values - np.maximum(*ends), np.minimum(*ends) - values)
        return (excess > policy.NARROW_FEATURE * np.maximum(spread[:, None], excess)).any(axis=0)

    pairs, count = np.arange(len(near)), draws.few(name).shape[1]

    def at(share: float, draw: int) -> np.ndarray:
        return evaluate(lambda v: slid(draws.few(v)[near, draw], v, pairs, np.array(share)))

    ends = [(at(0, draw), at(1, draw)) for draw in range(count)]
    best, shares = np.full(len(near), -np.inf), np.zeros(len(near))
    steps = int(np.clip(policy.SLID_PLACES // len(near), 2, policy.MOST_SLID_STEPS))
    for step, share in enumerate((np.arange(steps) + 0.5) / steps):
        here = log_ratios[near] * (1 - share) + log_ratios[far] * share
        is_better = beyond(at(share, step % count), ends[step % count]) & (here > best)
        best[is_better], shares[is_better] = here[is_better], share

    pairs = np.argsort(-best)[: min(policy.MOST_EXTRA_NODES, np.isfinite(best).sum())]
    if not len(pairs):
        return None
    each = weights.shape[1]

    def whole(variable: str) -> np.ndarray:
        values = np.concatenate([draws.every(variable, node) for node in near[pairs]])
        return slid(values, variable, pairs.repeat(each), shares[pairs].repeat(each))

    values = evaluate(whole).reshape(len(spread), len(pairs), each)
    found = (values * weights[near[pairs]]).sum(axis=2)
    kept = beyond(found, (means[:, near[pairs]], means[:, far[pairs]]))
    kept &= ~np.isnan(found).any(axis=0)
    return ExtraNodes(near[pairs[kept]], best[pairs[kept]], values[:, kept]) if kept.any() else None


def _neighbours(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of nodes. On a line each has the next, so that every gap is crossed."""
    if values.shape[1] == 1:
        order = np.argsort(values[:, 0])
        return order[:-1], order[1:]
    ranks = values.argsort(axis=0).argsort(axis=0)
    nearest = KDTree(ranks).query(ranks, list(range(2, 2 + values.shape[1])))[1]
    return np.arange(len(values)).repeat(values.shape[1]), nearest.ravel()
