"""The evidence and the posterior with theta fixed at any value, from fits at a few values.

A fit with theta fixed is an *anchor*. Its draws of the other unknowns are shifted and scaled to
the moments that they have at another value of theta, a *node*, and then given importance weights.
The weighted moments at one node start the next, so one anchor can reach far.

References
----------
Paananen, Piironen, Bürkner and Vehtari (2021). Implicitly adaptive importance sampling. Statistics
and Computing 31, 16.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ...density.log_density import Density
from ...evidence.result import Evidence
from .. import policy
from ..mixing.posteriors import flat
from .parameter import Parameter


class StandardisedFit(NamedTuple):
    """An anchor's draws, with the log of the weight that each has before the target's density."""

    points: np.ndarray
    standardised: np.ndarray
    log_weights: np.ndarray
    se: float


class ConditionalPosteriors:
    """Makes nodes, which are records in a NumPy array.

    Parameters
    ----------
    density : Density
        Of the model with a flat prior on theta.
    count : int
        The draws at each node.

    Notes
    -----
    A node has its ``coordinates``; ``log_ratio``, its log evidence less the base prior's; the
    ``anchor``, ``mean`` and ``root`` that give its draws; their ``weights`` and effective size
    ``ess``; and their weighted moments, ``next_mean`` and ``next_root``.
    """

    def __init__(
        self,
        parameter: Parameter,
        density: Density,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self.parameter, self.density, self.count = parameter, density, count
        self.anchors: list[StandardisedFit] = []
        self._rng = rng
        self._own = density.mask([parameter.name])
        self._moved = ~self._own & ~density.discrete
        size = int(self._moved.sum())
        self._is_dense = 0 < size**2 / 2 <= policy.CORRELATIONS_A_DRAW * count
        mean, root = (float, (size,)), (float, (size, size) if self._is_dense else (size,))
        self._record = np.dtype(
            [
                ("coordinates", float, parameter.draws.shape[1:]),
                *[(name, float) for name in ("log_ratio", "ess")],
                ("anchor", int),
                ("weights", np.float32, (count,)),
                *[(name, *mean) for name in ("mean", "next_mean")],
                *[(name, *root) for name in ("root", "next_root")],
            ]
        )

    def add_anchor(self, coordinates: np.ndarray, fit: Evidence) -> np.ndarray:
        """Take in a fit with theta fixed there, and return it as an array of one node."""
        posterior = fit.idata["posterior"].to_dataset()
        points = self.density.points({n: flat(posterior[n].values) for n in self.density.columns})
        points = points[np.isfinite(points).all(axis=1)]
        points = points[np.arange(self.count) * len(points) // self.count]
        points += self._rng.uniform(-0.5, 0.5, points.shape) * self.density.discrete
        moved = points[:, self._moved]
        mean, root = self._moments(moved[None], np.full((1, self.count), 1 / self.count))
        centred = moved - mean
        standardised = np.linalg.solve(root[0], centred.T).T if self._is_dense else centred / root
        log_weights = fit.value - self.density.log_density(points) - self._log_volume(root)
        self.anchors.append(StandardisedFit(points, standardised, log_weights, fit.se))

        start = np.zeros(1, self._record)
        start["anchor"], start["next_mean"], start["next_root"] = len(self.anchors) - 1, mean, root
        return self.nodes(coordinates[None], start)

    def nodes(self, coordinates: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """New nodes, each with the anchor and the weighted moments of its start."""
        nodes = starts.copy()
        nodes["coordinates"] = coordinates
        nodes["mean"], nodes["root"] = starts["next_mean"], starts["next_root"]
        step = max(1, policy.VALUES_AT_ONCE // (self.count * self.density.size))
        for first in range(0, len(nodes), step):
            self._reweight(nodes[first : first + step])
        return nodes

    def draws(self, nodes: np.ndarray, name: str, rows: slice) -> np.ndarray:
        """Any variable at some of the nodes, as (node, draw, ...)."""
        return self.density.values(self._points(nodes[rows]), [name])[name]

    def _points(self, nodes: np.ndarray) -> np.ndarray:
        points = np.array([anchor.points for anchor in self.anchors])[nodes["anchor"]]
        z = np.array([anchor.standardised for anchor in self.anchors])[nodes["anchor"]]
        scaled = z @ nodes["root"].mT if self._is_dense else z * nodes["root"][:, None]
        points[..., self._moved] = nodes["mean"][:, None] + scaled
        points[..., self._own] = self.parameter.values(nodes["coordinates"]).reshape(len(z), 1, -1)
        return points

    def _reweight(self, nodes: np.ndarray) -> None:
        points = self._points(nodes)
        log_weights = np.array([anchor.log_weights for anchor in self.anchors])[nodes["anchor"]]
        log_weights += self.density.log_density(points) + self._log_volume(nodes["root"])[:, None]
        nodes["log_ratio"] = logsumexp(log_weights, axis=1) - np.log(self.count)
        log_weights[np.isinf(nodes["log_ratio"])] = 0
        weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
        weights /= weights.sum(axis=1, keepdims=True)
        nodes["weights"], nodes["ess"] = weights, 1 / (weights**2).sum(axis=1)
        # A few draws show where the posterior has gone, but not how wide it is.
        enough = nodes["ess"] >= policy.LEAST_ESS_FOR_SCALE + 2 * self._is_dense * self._moved.sum()
        moved = points[..., self._moved]
        nodes["next_mean"], nodes["next_root"] = (weights[:, None] @ moved)[:, 0], nodes["root"]
        nodes["next_root"][enough] = self._moments(moved[enough], weights[enough])[1]

    def _moments(self, x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean, and the root of the covariance or of its diagonal, for each node."""
        mean = weights[:, None] @ x
        centred = (x - mean) * np.sqrt(weights)[..., None]
        if not self._is_dense:
            return mean[:, 0], np.linalg.norm(centred, axis=1)
        upper = np.linalg.qr(centred, mode="r")  # unlike Cholesky's, it survives any conditioning
        return mean[:, 0], upper.mT * np.sign(np.diagonal(upper, axis1=1, axis2=2))[:, None]

    def _log_volume(self, root: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(np.diagonal(root, axis1=1, axis2=2) if self._is_dense else root).sum(1)
