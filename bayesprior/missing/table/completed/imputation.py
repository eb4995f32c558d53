"""Completed copies, each from the estimate in one bootstrap sample (Rubin and Schenker 1986).

References
----------
Rubin, D. B. and Schenker, N. (1986). Multiple imputation for interval estimation from simple random
samples with ignorable nonresponse. JASA 81.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from ...data.cases import MISSING, distinct_rows
from ...data.imputing import Completion
from ...departures import Departure
from ..estimators.imputation import drawn_completion
from .estimator import TableEstimator


def linked_completions(
    estimator: TableEstimator,
    departures: Sequence[Departure],
    codes: np.ndarray,
    counts: np.ndarray,
    copies: int,
    rng: np.random.Generator,
) -> Iterator[Completion]:
    cases, links = estimator.cases, estimator.links
    first, place = distinct_rows(np.vstack([cases.codes, codes]), cases.shape)
    pattern = np.full(len(first), -1)
    pattern[place[: len(cases.codes)]] = np.arange(len(cases.codes))
    pattern = pattern[place[len(cases.codes) :]]
    # A row of count 0 may match no pattern. It stands for no case, so any level will do.
    codes = np.where(pattern[:, None] < 0, np.maximum(codes, 0), codes)
    (gaps,) = np.nonzero((codes == MISSING).any(axis=1))

    def filled(chosen: np.ndarray) -> np.ndarray:
        found = links.codes[links.pattern[chosen]]
        for name in links.sequence:
            found[:, cases.axis(name)] = links.column(name)[chosen]
        return found

    values = [departure.draw(copies, rng) for departure in departures]
    for copy in range(copies):
        if not copy or any(one.is_random for one in departures):
            estimate = estimator.at(departures, [one[copy] for one in values])
        starts, shares = estimate.kernel.starts, estimate.drawn_shares(rng)
        yield drawn_completion(codes, counts, gaps, pattern[gaps], starts, shares, filled, rng)
