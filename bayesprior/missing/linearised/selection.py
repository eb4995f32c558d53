"""The selection model of one variable: P(blank | y, x) = expit(a(x) + log odds(y)).

Here x is a *stratum*, a configuration of the always-observed variables. The rates expit(a) are rows
like any others, with a learnt prior. The cells have the axes (recorded or blank, kind, stratum),
where a *kind* is a flat position among the departure's values.
"""

from copy import copy
from typing import Self

import numpy as np
from scipy.special import expit, log_expit

from ..data.cases import MISSING, Cases, distinct_rows
from ..data.weights import case_weight, scaled_weights
from ..departures import Departure
from ..dirichlet import TINY
from .learning import first_rows, learn
from .regression import Predictors
from .rows import DirichletRows, Response

_LEAST_ODDS = 1e-40  # of the largest: as good as 0, and a product of several does not underflow


class Strata:
    """Each pattern's stratum, and how often each variable is blank in each."""

    def __init__(self, cases: Cases) -> None:
        codes, shape = cases.columns(cases.always_observed), cases.sizes(cases.always_observed)
        first, self.of_pattern = distinct_rows(codes, shape)
        self.cases, self.size = cases, len(first)
        self.predictors = Predictors(codes[first], shape)
        self._rates: dict[str, tuple[DirichletRows, np.ndarray]] = {}

    def indicator(self, departure: Departure, odds: np.ndarray) -> "tuple[Selection, np.ndarray]":
        """The factor for one variable's odds (*by, level), and a state to start from."""
        cases, name = self.cases, departure.variable
        mass, squares = scaled_weights(cases)
        if name not in self._rates:
            is_blank = cases.codes[:, cases.axis(name)] == MISSING
            counts = np.bincount(is_blank * self.size + self.of_pattern, mass, 2 * self.size)
            units = case_weight(*(np.bincount(self.of_pattern, one) for one in (mass, squares)))
            rows = first_rows(self.predictors, 2, units)
            self._rates[name] = learn(rows, rows.start(counts), counts, counts)
        # Odds that average 1 among those who answered leave expit(a) near the rate of blanks.
        codes, answered = cases.columns(departure.axes), np.ones(odds.shape)
        known = (codes > MISSING).all(axis=1)
        np.add.at(answered, tuple(codes[known].T), mass[known])
        odds = np.maximum(odds / odds.max(axis=-1, keepdims=True), _LEAST_ODDS)
        odds = odds / np.average(odds, axis=-1, weights=answered, keepdims=True)
        rows, state = self._rates[name]
        return Selection(copy(rows), np.log(odds).ravel()), state


class Selection:
    """The ``Factor`` of one variable's indicator."""

    def __init__(self, rates: DirichletRows, log_odds: np.ndarray) -> None:
        self.rates, self._log_odds = rates, log_odds[:, None]
        self._shape = (2, len(log_odds), rates.shape[1])
        self.size = 2 * len(log_odds) * rates.shape[1]

    def _logits(self, state: np.ndarray) -> np.ndarray:
        recorded, blank = state[: self.rates.size].reshape(2, -1)
        return blank - recorded + self._log_odds

    def _rates(self, state: np.ndarray) -> np.ndarray:
        return np.exp(self.rates.log_cells(state)).reshape(2, -1)

    def log_cells(self, state: np.ndarray) -> np.ndarray:
        logits = self._logits(state)
        return np.concatenate([log_expit(-logits), log_expit(logits)], axis=None)

    def _working_counts(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Counts with no odds that have the same score for a(x)."""
        logits, (recorded, blank) = self._logits(state), counts.reshape(self._shape)
        surprises = [(recorded * expit(logits)).sum(axis=0), (blank * expit(-logits)).sum(axis=0)]
        return (np.array(surprises) / self._rates(state)[::-1]).ravel()

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.rates.step(state, self._working_counts(state, counts))

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.rates.precision(state, self._working_counts(state, counts))

    def response(self, state: np.ndarray, counts: np.ndarray) -> Response:
        logits, rates = self._logits(state), self._rates(state)
        slopes = np.array([-expit(logits), expit(-logits)])
        information = -(counts.reshape(self._shape).sum(axis=0) * slopes.prod(axis=0)).sum(axis=0)
        cases = information / np.maximum(rates.prod(axis=0), TINY)
        return _SelectionResponse(self.rates.response(state, (cases * rates).ravel()), slopes)

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        other = copy(self)
        other.rates = self.rates.perturbed(state, rng)
        return other


class _SelectionResponse:
    """``slopes`` holds the derivative of each log cell in its stratum's a."""

    def __init__(self, rates: Response, slopes: np.ndarray) -> None:
        self._rates, self._slopes = rates, slopes.reshape(-1, slopes.shape[-1], 1)
        self.prior_sources, self.row_sources = rates.prior_sources, rates.row_sources

    def _to_rates(self, change: np.ndarray) -> np.ndarray:
        score = (self._slopes * change.reshape(*self._slopes.shape[:2], -1)).sum(axis=0)
        return np.vstack([-score, score])

    def _from_rates(self, change: np.ndarray) -> np.ndarray:
        recorded, blank = np.split(change, 2)
        return (self._slopes * (blank - recorded)).reshape(-1, change.shape[1])

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        return self._from_rates(self._rates.to_counts(self._to_rates(change)))

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        return self._from_rates(self._rates.to_prior(noise))

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        return self._rates.prior_influence(self._to_rates(gradient))
