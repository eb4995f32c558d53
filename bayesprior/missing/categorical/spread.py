"""The variance of an answer, from the influence on it of every source of noise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...core.dirichlet import TINY
from ..ask.quantities import Quantity
from ..ask.query import ASK_LESS
from ..data.limits import chunks, require_room
from ..factors.draws import merged
from ..factors.linearisation import Linearisation
from ..factors.probing import probed_diagonal
from ..factors.tuning import MOST_ANSWER_WORK, MOST_DENSE_CELLS


class Influence(NamedTuple):
    """The gradients of some functions of an answer, with a last axis of those functions.

    They are in the patterns' masses, in MAR's log cells, in the noise of MAR's prior, and in that
    of any prior which the answer has of its own. ``reach`` is the sd that each would have if all
    the blanks went one way together, which no doubt about MAR's cells can exceed.
    """

    of_patterns: Any
    of_cells: np.ndarray
    of_prior: Any
    of_own_prior: np.ndarray
    reach: np.ndarray | None = None


class Answer(NamedTuple):
    """A query's shares (point, group, outcome), at some points of the odds and shares.

    ``influence`` takes gradients (group, outcome, point, entry). ``width`` is the length of its
    longest array, for one entry at one point. Any ``response`` is its transpose at one point: from
    changes in the patterns' masses and MAR's log cells, to that in the shares. Where completions
    are sampled, ``noise`` gives every source's responses, from a design's root and an influence.
    """

    shares: np.ndarray
    influence: Callable[[np.ndarray], Influence]
    width: int
    response: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    noise: Callable[[Any, Influence], list[np.ndarray]] | None = None


def spread(
    quantity: Quantity,
    answer: Answer,
    linearisation: Linearisation,
    root: Any,
    sampling: Callable[[Any, Any, np.ndarray], list[np.ndarray]],
    for_draws: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The variance (point, entry) and any responses (source, entry), given the design's root.

    ``sampling`` gives those to it, from the patterns' influence directly and through the fit.
    """
    query, mean = quantity.query, quantity.of(answer.shares)
    points, entries = mean.shape

    def sources(gradients: np.ndarray, directions: int) -> list[np.ndarray]:
        found = answer.influence(gradients)
        if answer.noise is not None:
            return answer.noise(root, found)
        of_patterns, of_prior = linearisation.influence(found.of_cells, directions)
        if found.reach is not None:  # as a Dirichlet's precision is its total plus one case
            variance = ((root @ of_patterns) ** 2).sum(axis=0) + (of_prior**2).sum(axis=0)
            scale = 1 / np.sqrt(1 + variance / (found.reach**2 + TINY))
            of_patterns, of_prior = scale * of_patterns, scale * of_prior
        parts = sampling(root, found.of_patterns, of_patterns)
        return [*parts, of_prior + found.of_prior, found.of_own_prior]

    def times(probe: np.ndarray) -> np.ndarray:
        assert answer.response is not None
        of_sampling, of_prior, own = sources(probe.reshape(*query.shape, 1, 1), 1)
        masses = root.T @ of_sampling
        cells = linearisation.to_noise(masses, of_prior, 1)
        own = np.divide(own[:, 0] ** 2, probe, out=0 * probe, where=probe != 0)
        return answer.response(masses, cells).ravel() + own

    most = MOST_ANSWER_WORK // answer.width
    if answer.response and most / 20 < entries == answer.shares.size <= MOST_DENSE_CELLS:
        probed = probed_diagonal(times, np.sqrt(mean[0]), min(most, entries))
        if probed is not None:
            return probed[None], np.diag(np.sqrt(probed)) if for_draws else mean[:0]
    work = f"The spread of {entries:,} entries would take {{}} steps"
    require_room(entries * answer.width, MOST_ANSWER_WORK, work, f"{ASK_LESS} mode() has none.")
    variance, responses = np.empty(mean.shape), []
    for some in chunks(entries, points * answer.width):
        gradients = [quantity.gradient(answer.shares, at) for at in range(entries)[some]]
        parts = sources(np.transpose(gradients, (2, 3, 1, 0)), mean.size)
        squares = np.sum([np.einsum("sk,sk->k", part, part) for part in parts], axis=0)
        variance[:, some] = squares.reshape(points, -1)
        if for_draws:
            responses.append(merged(np.vstack(parts)))
    low, high = quantity.support
    if high < np.inf:
        variance = np.minimum(variance, (mean - low) * (high - mean))
    return variance, np.hstack(responses or [mean[:0]])
