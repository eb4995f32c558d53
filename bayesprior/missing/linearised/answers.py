"""What tables and networks both give under this method: shares, their spread, and grids of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ...core.errors import DataError
from ..departures import Departure
from ..quantities import Quantity
from ..query import Query
from .draws import merging
from .surface import Surface
from .tuning import MOST_ANSWER_WORK, NOISE_GROUPS, NUMBERS_AT_ONCE


class Answer(NamedTuple):
    """A query's shares (group, outcome), and how they depend on the noise.

    ``influence`` takes the gradients (group, outcome, entry) of some functions of the shares. It
    returns their responses (source, entry) to the sampling noise and to the prior's. ``width`` is
    the length of its longest array, for one entry.
    """

    shares: np.ndarray
    influence: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    width: int


class PointEstimate(Protocol):
    """The estimate at one set of odds and shares."""

    def answer(self, query: Query) -> Answer: ...


class LinearisedEstimator(Protocol):
    def at(self, departures: Sequence[Departure], values: Sequence[np.ndarray]) -> PointEstimate:
        """``values`` holds each departure's (*by, level)."""

    def unanswered(self, departure: Departure) -> np.ndarray:
        """How MAR divides the cases that lack a departure's variable, as (*by, level)."""


def spread(
    answer: Answer, quantity: Quantity, with_deviations: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """A quantity's variance (entry,), and if asked its responses (entry, group of sources)."""
    entries = quantity.of(answer.shares).size
    if entries * answer.width > MOST_ANSWER_WORK:
        raise DataError(
            f"The spread of {entries:,} entries would take {entries * answer.width:,} steps, and "
            f"the limit is {MOST_ANSWER_WORK:,}. Ask about fewer variables, hold some at one level "
            "with given={name: level}, or use mode() for the estimates alone."
        )
    variance = np.empty(entries)
    deviations = np.zeros((entries, 2, NOISE_GROUPS * with_deviations))
    step = max(NUMBERS_AT_ONCE // answer.width, 1)
    for start in range(0, entries, step):
        some = slice(start, min(start + step, entries))
        gradients = [quantity.gradient(answer.shares, at) for at in range(some.start, some.stop)]
        parts = answer.influence(np.stack(gradients, axis=-1))
        variances = [np.einsum("sk,sk->k", part, part) for part in parts]
        variance[some] = sum(variances)
        for at, part in enumerate(parts if with_deviations else ()):
            merged = merging(len(part), NOISE_GROUPS) @ part
            merged *= np.sqrt(variances[at] / np.maximum((merged**2).sum(axis=0), 1e-300))
            deviations[some, at, : len(merged)] = merged.T
    low, high = quantity.support
    if high < np.inf:
        mean = quantity.of(answer.shares)
        variance = np.minimum(variance, (mean - low) * (high - mean))
    return variance, deviations.reshape(entries, -1)


class LinearisedGrid:
    """The ``GridEstimator`` that refits at each point, or at some and interpolates."""

    allows_for_rare_levels = True

    def __init__(self, estimator: LinearisedEstimator, departures: Sequence[Departure]) -> None:
        self._estimator, self._departures = estimator, departures

    def _answer(self, query: Query, values: Sequence[np.ndarray]) -> Answer:
        return self._estimator.at(self._departures, values).answer(query)

    def shares(self, query: Query, values: Sequence[np.ndarray]) -> np.ndarray:
        surface = Surface(self._departures, values)
        found = [self._answer(query, node).shares for node in surface.nodes]
        return surface(found, query.shape).clip(0, 1)

    def moments(
        self, quantity: Quantity, values: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        surface, shares, sds = Surface(self._departures, values), [], []
        for node in surface.nodes:
            answer = self._answer(quantity.query, node)
            shares.append(answer.shares)
            sds.append(np.sqrt(spread(answer, quantity)[0]))
        mean = quantity.of(surface(shares, quantity.query.shape).clip(0, 1))
        return mean, surface(sds, mean.shape[1:]) ** 2

    def unanswered(self, at: int) -> np.ndarray:
        return self._estimator.unanswered(self._departures[at])
