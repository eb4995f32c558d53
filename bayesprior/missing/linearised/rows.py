"""The distribution of one variable in each row of its predictors: one factor of a model.

Counts and shares have the axes (level, row), and travel flat. Row r has a Dirichlet prior with
pseudo-counts a_r, so its estimate is theta_r = (n_r + a_r) / (N_r + A_r). Under a learnt prior
a_r = A_r m_r, where m_r comes from a regression whose coefficients b solve

    sum_r (A_r + u_r) / (N_r + A_r) x_r (n_r - N_r m_r) = P b,

the quasi-likelihood equation of Williams (1982) with the prior precision P. Here u_r is the weight
of one case in the row, and A_r / u_r the prior's strength in cases.

References
----------
Williams, D. A. (1982). Extra-binomial variation in logistic linear models. Applied Statistics 31.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ...core.deadline import check_time
from ..dirichlet import TINY, log_gamma_draws
from .regression import Predictors, Regression, Term, covariance, softmax
from .tuning import LONGEST_STEP, MOST_STRENGTH, STALE_DRIFT

_LOWEST_OFFSET = -20.0  # a share this much smaller is as good as 0, and its logit stays finite
_MOST_NEWTON_STEPS = 50
_SETTLED_LOGIT = 1e-3


class Response(Protocol):
    """How a factor's log cells answer small changes. Arrays have a last axis of directions.

    The prior is a source of noise: ``prior_sources`` independent standard normal variables, of
    which the first ``row_sources`` each touch a single row.
    """

    prior_sources: int
    row_sources: int

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        """The change in the log cells when the completed counts change. It is symmetric."""

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        """The change in the log cells that the prior's noise makes."""

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        """The transpose of ``to_prior``."""


class Factor(Protocol):
    """Some cells of a model, with their M step. Its state is a flat vector of logarithms."""

    size: int

    def log_cells(self, state: np.ndarray) -> np.ndarray: ...

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray: ...

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Roughly the information about each entry of the state, by which steps are judged."""

    def response(self, state: np.ndarray, counts: np.ndarray) -> Response: ...

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        """A copy whose prior is centred on a draw from this one's."""


class Shrinkage(NamedTuple):
    """A learnt prior: a regression's terms, their variances, and its worth in cases a row."""

    terms: tuple[Term, ...]
    variances: tuple[float, ...]
    strength: float

    @classmethod
    def from_saved(cls, saved: Sequence[Any]) -> Self:
        terms, variances, strength = saved
        return cls(tuple(map(tuple, terms)), tuple(variances), strength)


class DirichletRows:
    """Rows with stated pseudo-counts (level, row). ``units`` is one case's weight in each row.

    ``doubted`` marks the rows whose cases lie in too few clusters to show their own variance.
    """

    def __init__(
        self, prior: np.ndarray, units: np.ndarray, doubted: np.ndarray | bool = False
    ) -> None:
        self.prior, self.units, self.doubted = prior, units, doubted
        self.shape, self.size = prior.shape, prior.size

    def start(self, counts: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """The estimate from completed counts. ``near`` is a state to set out from."""
        return _log_shares(counts.reshape(self.shape) + self.prior)

    def log_cells(self, state: np.ndarray) -> np.ndarray:
        return _log_shares(np.exp(state[: self.size].reshape(self.shape)))

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.start(counts)

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        totals = (counts.reshape(self.shape) + self.prior).sum(axis=0)
        return (np.exp(state[: self.size].reshape(self.shape)) * (totals + 1)).ravel()

    def response(self, state: np.ndarray, counts: np.ndarray) -> "RowResponse":
        return RowResponse(self, state, counts.reshape(self.shape), self.prior)

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        other = copy(self)
        other.prior = self.units * np.exp(log_gamma_draws(self.prior / self.units, (), rng))
        return other


class LearntRows(DirichletRows):
    """Rows that are shrunk towards a regression. The state ends with its coefficients."""

    def __init__(
        self,
        predictors: Predictors,
        levels: int,
        shrinkage: Shrinkage,
        units: np.ndarray,
        doubted: np.ndarray | bool = False,
    ) -> None:
        self.totals = shrinkage.strength * units
        super().__init__(
            np.broadcast_to(self.totals / levels, (levels, len(units))), units, doubted
        )
        self.predictors, self.shrinkage = predictors, shrinkage
        self.regression = Regression(predictors, levels, shrinkage.terms)
        self.precisions = self.regression.precisions(shrinkage.variances)
        self.gain = 1 + 1 / shrinkage.strength
        self._centre: np.ndarray | float = 0.0
        self._offset: np.ndarray | float = 0.0
        self._factorised: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def reliance(self, cases: np.ndarray) -> np.ndarray:
        """The regression's share in each row's estimate."""
        return self.totals / (cases + self.totals)

    def start(self, counts: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        table, state = counts.reshape(self.shape), near
        if state is None:
            coefficients = np.zeros(self.regression.shape)
            pooled = table @ self.reliance(table.sum(axis=0))
            coefficients[:, 0] = self.regression.contrasts @ np.log(pooled + 0.5)
            state = np.concatenate([np.zeros(self.size), coefficients], axis=None)
        for _ in range(_MOST_NEWTON_STEPS):
            check_time()
            state, before = self.step(state, counts), state
            if np.abs(state - before)[self.size :].max() < _SETTLED_LOGIT:
                break
        return state

    def expected(self, state: np.ndarray) -> np.ndarray:
        """The regression's shares (level, row)."""
        return softmax(self.regression.logits(state[self.size :]) + self._offset)

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """One Newton step for the coefficients, and the rows that follow from them."""
        regression, table = self.regression, counts.reshape(self.shape)
        coefficients, cases = state[self.size :], table.sum(axis=0)
        weights = self.gain * self.reliance(cases)
        logits = regression.logits(coefficients) + self._offset
        expected = softmax(logits)
        score = regression.score(weights * (table - cases * expected))
        score -= self.precisions * (coefficients - self._centre)
        change = self._covariance(logits, weights * cases, expected) @ score
        moved = regression.logits(change)
        length = LONGEST_STEP / max(np.abs(moved).max(), LONGEST_STEP)
        rows = _log_shares(table + self.totals * softmax(logits + length * moved))
        return np.concatenate([rows, coefficients + length * change])

    def _covariance(self, logits: np.ndarray, cases: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The inverse information, which is reused until the logits or the cases have moved."""
        if self._factorised is not None:
            old_logits, old_cases, found = self._factorised
            drift = np.abs(logits - old_logits).max(where=cases > 0, initial=0)
            if drift < STALE_DRIFT and np.abs(cases - old_cases).sum() <= old_cases.sum() / 8:
                return found
        found = covariance(self.regression.information(cases, shares), self.precisions)
        self._factorised = logits, cases, found
        return found

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.concatenate([super().precision(state, counts), self.precisions])

    def response(self, state: np.ndarray, counts: np.ndarray) -> "RowResponse":
        pseudo_counts = self.totals * self.expected(state)
        return ShrunkRowResponse(self, state, counts.reshape(self.shape), pseudo_counts)

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        other = copy(self)
        other._centre = rng.standard_normal(len(self.precisions)) / np.sqrt(self.precisions)
        # Only the remainder that the evidence shows. More would damp stated odds.
        if (excess := 1 / self.shrinkage.strength - 1 / MOST_STRENGTH) > 1e-9:
            shape = np.maximum(self.expected(state), TINY) / excess
            logs = log_gamma_draws(shape, (), rng) - np.log(shape)
            other._offset = np.maximum(logs - logs.max(axis=0), _LOWEST_OFFSET)
        return other


class RowResponse:
    """The ``Response`` of Dirichlet rows: each pseudo-count varies as a count would."""

    def __init__(
        self, rows: DirichletRows, state: np.ndarray, counts: np.ndarray, prior: np.ndarray
    ) -> None:
        self.shape = rows.shape
        self.shares = np.exp(rows.log_cells(state)).reshape(*rows.shape, 1)
        totals = np.maximum((counts + prior).sum(axis=0), TINY)
        self._per_count = 1 / np.maximum(self.shares * totals[:, None], TINY)
        # A Dirichlet's precision is its total plus one case.
        variance = (prior + rows.doubted * counts) * rows.units * totals / (totals + rows.units)
        self._sd = np.sqrt(variance)[..., None]
        self.prior_sources = self.row_sources = rows.size

    def _scores(self, change: np.ndarray) -> np.ndarray:
        change = change.reshape(*self.shape, -1)
        return change - self.shares * change.sum(axis=0)

    def _row_scores(self, noise: np.ndarray) -> np.ndarray:
        """The sources of one row lie side by side."""
        by_level = noise[: self.row_sources].reshape(*self.shape[::-1], -1).transpose(1, 0, 2)
        return self._scores(self._sd * by_level)

    def _row_influence(self, change: np.ndarray) -> np.ndarray:
        return (self._sd * change).transpose(1, 0, 2).reshape(self.row_sources, -1)

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        return (self._scores(change) * self._per_count).reshape(change.shape)

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        return (self._row_scores(noise) * self._per_count).reshape(self.row_sources, -1)

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        return self._row_influence(self._scores(gradient) * self._per_count)


class ShrunkRowResponse(RowResponse):
    """With a regression, a change in one row also reaches the others."""

    def __init__(
        self, rows: LearntRows, state: np.ndarray, counts: np.ndarray, prior: np.ndarray
    ) -> None:
        super().__init__(rows, state, counts, prior)
        cases = counts.sum(axis=0)
        reliance, self._regression, self._gain = rows.reliance(cases), rows.regression, rows.gain
        information = rows.regression.information(rows.gain * reliance * cases, self.shares[..., 0])
        self._covariance = covariance(information, rows.precisions)
        self._reliance, self._root = reliance[:, None], np.sqrt(rows.precisions)[:, None]
        self.prior_sources += len(rows.precisions)

    def _logits(self, coefficients: np.ndarray) -> np.ndarray:
        logits = self._regression.logits(coefficients)
        logits -= (self.shares * logits).sum(axis=0)
        return logits

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        scores = self._scores(change)
        coefficients = self._covariance @ self._regression.score(self._reliance * scores)
        scores *= self._per_count
        scores += self._reliance * self._logits(self._gain * coefficients)
        return scores.reshape(change.shape)

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        scores = self._row_scores(noise)
        pull = self._root * noise[self.row_sources :]
        pull -= self._gain * self._regression.score((1 - self._reliance) * scores)
        change = scores * self._per_count + self._reliance * self._logits(self._covariance @ pull)
        return change.reshape(self.row_sources, -1)

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        scores = self._scores(gradient)
        coefficients = self._covariance @ self._regression.score(self._reliance * scores)
        scores *= self._per_count
        scores -= (1 - self._reliance) * self._logits(self._gain * coefficients)
        return np.vstack([self._row_influence(scores), self._root * coefficients])


def _log_shares(counts: np.ndarray) -> np.ndarray:
    counts = np.maximum(counts, TINY)
    return np.log(np.maximum(counts / counts.sum(axis=0), TINY)).ravel()
