"""Where to put the nodes: over every value of theta that a contamination could exploit.

Nodes start on rays from the base posterior, and then fill the widest gaps between those that
matter. One that matters, but that no anchor's draws can reach, gets a fit of its own.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from ...core.errors import EvidenceError
from ...core.progress import Status
from ...evidence.result import Evidence
from .. import policy
from .conditional import ConditionalPosteriors
from .extremes import Shells
from .parameter import Parameter


class SearchSpace:
    """Coordinates of theta that are linear near the base posterior, and logarithmic far from it."""

    def __init__(self, parameter: Parameter) -> None:
        draws = parameter.draws
        self.size, self.centre = draws.shape[1], np.quantile(draws, 0.5, axis=0, method="lower")
        covariance = np.atleast_2d(np.cov(draws.T)) + parameter.is_discrete * np.eye(self.size)
        self._root = policy.LINEAR_SDS * np.linalg.cholesky(covariance)
        bulk, sd = np.quantile(draws, [0.05, 0.95], axis=0), np.sqrt(np.diag(covariance))

        def limits(factor: float) -> np.ndarray:
            logs = np.log(np.multiply(policy.REACH_OF_A_SCALE, factor))[:, None]
            reach = np.where(parameter.is_logarithmic, logs, policy.REACH_IN_SDS * factor * sd)
            return bulk + [[-1], [1]] * reach

        self.limits, self._inner_limits = limits(1), limits(policy.INNER_REACH)
        self.radius = np.abs(self.positions(self.limits)).max()

    def positions(self, coordinates: np.ndarray) -> np.ndarray:
        return np.arcsinh(np.linalg.solve(self._root, (coordinates - self.centre).T).T)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        linear = np.sinh(positions.clip(-2 * self.radius, 2 * self.radius))
        return np.clip(self.centre + linear @ self._root.T, *self.limits)

    def is_outer(self, coordinates: np.ndarray) -> np.ndarray:
        low, high = self._inner_limits
        return ((coordinates < low) | (coordinates > high)).any(axis=1)


class NodeSearch:
    """Builds ``nodes``, with enough of them for any epsilon up to ``most_epsilon``.

    ``fit`` fixes theta at a value and fits the model. Its evidence is relative to the base's.
    """

    def __init__(
        self,
        posteriors: ConditionalPosteriors,
        fit: Callable[[np.ndarray], Evidence],
        epsilon: float,
        most_epsilon: float,
        rng: np.random.Generator,
    ) -> None:
        self.posteriors, self._parameter = posteriors, posteriors.parameter
        self._fit, self._epsilon, self._rng = fit, epsilon, rng
        self._least_log_ratio = np.log(policy.NEGLIGIBLE_SHIFT) - logit(most_epsilon)
        self.space = SearchSpace(self._parameter)
        values = self._flat_values(self._parameter.draws)
        self._mean, self._sd = values.mean(axis=0), values.std(axis=0) + self._parameter.is_discrete

    def start(self) -> None:
        """Fit at the centre of the base posterior."""
        self.nodes = self._fitted_node(self.space.centre)
        self._start_distances, self._fitted = np.zeros(1), [0]

    @cached_property
    def overlap(self) -> float:
        """The share of the first fit's draws that stay effective a step away, on the worst side."""
        steps = policy.RAY_STEP * np.vstack([np.eye(self.space.size), -np.eye(self.space.size)])
        first = np.zeros(len(steps), int)
        nodes = self._matched(self.space.coordinates(steps), first, first)
        return float(nodes["ess"].min() / self.posteriors.count)

    def run(self, count: int, status: Status) -> None:
        self._add(self._first_positions(count))
        rounds, each = (
            policy.SEARCH_ROUNDS,
            max(1, (count - len(self.nodes)) // policy.SEARCH_ROUNDS),
        )
        while rounds > 0:
            status(f"{len(self.nodes)} values of {self._parameter.name}")
            self._add(self._next_positions(each))
            rounds -= 1
            # Nearer nodes often rescue a failed one, so fits wait for a few rounds of them.
            if rounds % policy.ROUNDS_BETWEEN_FITS == 0 and self._fit_where_needed():
                rounds = rounds or policy.ROUNDS_BETWEEN_FITS

    def kept(self) -> np.ndarray:
        """Which nodes the result needs. A quantity may grow much faster than theta does."""
        floor = self._least_log_ratio - policy.KEPT_BELOW_NEGLIGIBLE
        return self._is_reliable() & ((self.nodes["log_ratio"] > floor) | self._matters())

    def shells(self, mode: np.ndarray) -> Shells:
        """Spheres about the mode, cut to the support. A node that is not kept has the index -1."""
        size, kept = self.space.size, self.kept()
        radii = np.linalg.norm(self._flat_values(self.nodes["coordinates"]) - mode.ravel(), axis=1)
        radii = np.unique(radii[radii > 0])
        radii = np.union1d(
            radii[:: len(radii) // policy.MOST_SHELLS + 1],
            np.geomspace(radii[0], radii[-1], policy.MOST_SHELLS),
        )
        if self._parameter.is_discrete:
            radii = np.unique(np.floor(radii)) + 0.5
        inner = np.r_[0, radii[:-1]]
        directions = self._rng.normal(size=(len(radii), policy.DIRECTIONS if size > 1 else 1, size))
        directions /= np.linalg.norm(directions, axis=2, keepdims=True)
        offsets = np.hstack([directions, -directions]) * ((inner + radii) / 2)[:, None, None]
        values = (mode.ravel() + offsets).reshape(-1, *self._parameter.shape)
        coordinates = self._parameter.coordinates(values)
        inside = np.isfinite(coordinates).all(axis=1)
        nearest = KDTree(self._positions).query(self.space.positions(coordinates[inside]))[1]
        nodes = np.full(len(values), -1)
        nodes[inside] = np.where(kept, np.cumsum(kept) - 1, -1)[nearest]
        with np.errstate(divide="ignore"):
            log_volumes = np.log(
                inside.reshape(len(radii), -1) * (radii**size - inner**size)[:, None]
            )
        return Shells(nodes.reshape(log_volumes.shape), log_volumes)

    def _first_positions(self, count: int) -> np.ndarray:
        """Steps along each axis to the limits, and a scatter that may find another mode."""
        size, radius = self.space.size, self.space.radius
        steps = np.arange(policy.RAY_STEP, radius + policy.RAY_STEP, policy.RAY_STEP)
        rays = np.multiply.outer(np.r_[steps, -steps], np.eye(size)).reshape(-1, size)
        count = int(policy.SCATTERED_SHARE * count)
        reach = radius * self._rng.random((count, 1)) ** 2
        return np.vstack([rays, reach * self._rng.uniform(-1, 1, (count, size))])

    def _next_positions(self, count: int) -> np.ndarray:
        """Mostly where nodes are sparse for how much they matter, and a few by each extreme."""
        positions, size, rng = self._positions, self.space.size, self._rng
        rows = np.flatnonzero(self._matters() & self._is_reliable())
        neighbours = min(2 * size + 1, len(positions))
        distances, nearby = KDTree(positions).query(positions, list(range(1, neighbours + 1)))
        spacing, log_ratios = distances[:, -1], self.nodes["log_ratio"]
        importance = np.exp(np.minimum(self._log_influence()[rows], 0) / policy.FLATTENING)
        need = importance * spacing[rows] ** size / (1 + (positions[rows] ** 2).sum(axis=1))
        parents = rng.choice(rows, count, p=need / need.sum()) if need.any() else rows

        gaps = self._flat_values(self.nodes["coordinates"][rows]) - self._mean
        shifts = expit(logit(self._epsilon) + log_ratios[rows])[:, None] * gaps
        extremes = rows[
            np.r_[shifts.argmin(axis=0), shifts.argmax(axis=0), log_ratios[rows].argmax()]
        ]
        parents = np.r_[parents, np.repeat(extremes, size**2)]
        # A node that stands above its neighbours may be on the slope of another mode.
        peaks = np.flatnonzero(
            (log_ratios[:, None] > log_ratios[nearby[:, 1:]]).all(axis=1) & ~self._matters()
        )
        peaks = peaks[np.argsort(-log_ratios[peaks])[: policy.PEAKS_CLIMBED]]
        parents = np.r_[parents, np.repeat(peaks, 2 * size**2)]
        steps = spacing[parents, None] * rng.normal(size=(len(parents), size)) / np.sqrt(size)
        # An extreme is also pushed outwards, in case it lies at infinity.
        outwards = positions[extremes] * rng.uniform(1, 2, (len(extremes), 1))
        return np.vstack([positions[parents] + steps, outwards[: 0 if size == 1 else None]])

    def _add(self, positions: np.ndarray) -> None:
        coordinates = self.space.coordinates(positions)
        if self._parameter.is_discrete:
            coordinates = self._parameter.coordinates(self._parameter.values(coordinates))
        known = len(self.nodes)
        firsts = np.unique(np.vstack([self.nodes["coordinates"], coordinates]), True, axis=0)[1]
        if len(coordinates := coordinates[np.sort(firsts[firsts >= known]) - known]):
            distances, starts = self._nearest_start(coordinates)
            self.nodes = np.r_[self.nodes, self._matched(coordinates, starts, distances)]
            self._start_distances = np.r_[self._start_distances, distances]
            self._retry()

    def _matched(
        self, coordinates: np.ndarray, starts: np.ndarray, distances: np.ndarray
    ) -> np.ndarray:
        """Nodes from these starts, with their moments matched again while that helps."""
        nodes = self.posteriors.nodes(coordinates, self.nodes[starts])
        is_near = distances < 2 * policy.RAY_STEP
        rows = tried = np.flatnonzero(is_near | (nodes["log_ratio"] > self._least_log_ratio))
        good = policy.GOOD_ESS_SHARE * self.posteriors.count
        for _ in range(policy.MATCHINGS):
            rows = rows[nodes["ess"][rows] < good]
            again = self.posteriors.nodes(coordinates[rows], nodes[rows])
            is_better = (again["ess"] > nodes["ess"][rows]) | (
                again["log_ratio"] > nodes["log_ratio"][rows] + 1
            )
            rows = rows[is_better]
            nodes[rows] = again[is_better]
        # In many dimensions the errors of matching pile up, and a fit's own draws may do better.
        rows = tried[nodes["ess"][tried] < good]
        fitted = self.nodes[self._fitted]
        tree = KDTree(self.space.positions(fitted["coordinates"]))
        nearest = tree.query(self.space.positions(coordinates[rows]))[1]
        again = self.posteriors.nodes(coordinates[rows], fitted[nearest])
        is_better = again["ess"] > np.maximum(nodes["ess"][rows], policy.LEAST_ESS_FOR_SCALE)
        nodes[rows[is_better]] = again[is_better]
        return nodes

    def _retry(self) -> None:
        """Compute failed nodes again, once they have a much nearer start that matters."""
        while len(rows := np.flatnonzero(~self._is_reliable())):
            distances, starts = self._nearest_start(self.nodes["coordinates"][rows])
            is_nearer = distances < policy.NEARER * self._start_distances[rows]
            is_near = (distances < 2 * policy.RAY_STEP) | self._matters()[rows]
            again = is_nearer & is_near & self._matters()[starts]
            if not again.any():
                return
            rows, distances = rows[again], distances[again]
            self.nodes[rows] = self._matched(
                self.nodes["coordinates"][rows], starts[again], distances
            )
            self._start_distances[rows] = distances

    def _fit_where_needed(self) -> bool:
        """Fit until every node that matters is reliable, and say whether any fit was needed."""
        before = len(self.posteriors.anchors)
        while len(rows := np.flatnonzero(self._matters() & ~self._is_reliable())):
            if len(self.posteriors.anchors) >= policy.MOST_CONDITIONAL_FITS:
                raise EvidenceError(
                    f"{policy.MOST_CONDITIONAL_FITS} fits did not cover the values of "
                    f"{self._parameter.name!r} that matter, as the other unknowns depend too "
                    "sharply on it. Write a hierarchy in non-centred form, or use sweep_prior."
                )
            farthest = rows[np.argmax(self._nearest_start(self.nodes["coordinates"][rows])[0])]
            self.nodes[[farthest]] = self._fitted_node(self.nodes["coordinates"][farthest])
            self._fitted.append(farthest)
            self._retry()
        return len(self.posteriors.anchors) > before

    def _fitted_node(self, coordinates: np.ndarray) -> np.ndarray:
        [value] = self._parameter.values(coordinates[None])
        return self.posteriors.add_anchor(coordinates, self._fit(value))

    def _nearest_start(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.flatnonzero(self._is_reliable() & np.isfinite(self.nodes["log_ratio"]))
        distances, nearest = KDTree(self._positions[rows]).query(self.space.positions(coordinates))
        return distances, rows[nearest]

    def _is_reliable(self) -> np.ndarray:
        """A node with less influence may be rougher, as it moves a range by less."""
        log_influence = self._log_influence() + max(0, logit(self._epsilon))
        shares = np.exp(np.minimum(log_influence, 0) / 2) * policy.LEAST_ESS_SHARE
        share = np.maximum(shares, policy.LEAST_ESS_SHARE_ANYWHERE)
        return self.nodes["ess"] >= share * self.posteriors.count

    def _matters(self) -> np.ndarray:
        return self._log_influence() > self._least_log_ratio

    def _log_influence(self) -> np.ndarray:
        """The evidence ratio times the distance in sds, which is how far a node can pull theta."""
        distances = np.abs(self._flat_values(self.nodes["coordinates"]) - self._mean) / self._sd
        return self.nodes["log_ratio"] + np.log1p(distances.max(axis=1))

    @property
    def _positions(self) -> np.ndarray:
        return self.space.positions(self.nodes["coordinates"])

    def _flat_values(self, coordinates: np.ndarray) -> np.ndarray:
        return self._parameter.values(coordinates).reshape(len(coordinates), -1)
