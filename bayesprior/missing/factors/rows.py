"""A factor of a model: the distribution of a variable in each row of its predictors.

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

import operator
from collections.abc import Sequence
from copy import copy
from itertools import pairwise
from typing import Self

import numpy as np
from scipy import sparse

from ...core.dirichlet import TINY, log_gamma_draws
from .learning import relearnt
from .regression import Regression, covariance, softmax
from .tuning import LONGEST_STEP, MOST_COEFFICIENTS, STRENGTHS


class DirichletRows:
    """Rows with stated pseudo-counts (level, row). ``units`` is one case's weight in each row.

    A *state* is the flat vector that EM moves, which starts with the log shares.
    """

    regressions: Sequence[Regression] = ()

    def __init__(self, prior: np.ndarray, units: np.ndarray) -> None:
        self.prior, self.units, self.shape, self.size = prior, units, prior.shape, prior.size

    def start(self, counts: np.ndarray) -> np.ndarray:
        return _log_shares(counts.reshape(self.shape) + self.prior)

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The M step, from completed counts."""
        return self.start(counts)

    def log_cells(self, state: np.ndarray) -> np.ndarray:
        return _log_shares(np.exp(state[: self.size].reshape(self.shape)))

    def log_prior(self, log_cells: np.ndarray) -> float:
        """The prior's part of what EM maximises, or NaN if it maximises nothing."""
        return self.prior.ravel() @ log_cells

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """Roughly the information about each entry of the state, by which steps are judged."""
        totals = (counts.reshape(self.shape) + self.prior).sum(axis=0)
        return (np.exp(state[: self.size].reshape(self.shape)) * (totals + 1)).ravel()

    def response(self, state: np.ndarray, counts: np.ndarray) -> "RowResponse":
        return RowResponse(self, state, counts.reshape(self.shape), self.prior)

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        """A copy whose prior is centred on a draw from this one's."""
        other = copy(self)
        other.prior = self.units * np.exp(log_gamma_draws(self.prior / self.units, (), rng))
        return other

    def relearnt(
        self, state: np.ndarray, counts: np.ndarray, recorded: np.ndarray, order: int
    ) -> "tuple[DirichletRows, np.ndarray]":
        """The rows and their state after one round of ``learning``."""
        return self, state


class LearntRows(DirichletRows):
    """Rows that are shrunk towards regressions. The state ends with their coefficients.

    Variables with the same contrasts may lie end to end, which makes many small steps into one.
    """

    def __init__(self, regressions: Sequence[Regression], units: np.ndarray) -> None:
        self.regressions, self.contrasts = regressions, regressions[0].contrasts
        rows, levels = [len(one.codes) for one in regressions], len(self.contrasts) + 1
        self._strength = np.repeat([one.strength for one in regressions], rows)
        self.totals, self.gain = self._strength * units, 1 + 1 / self._strength
        super().__init__(np.broadcast_to(self.totals / levels, (levels, len(units))), units)
        self.precisions = np.hstack([one.precisions for one in regressions])
        self.column_units = np.concatenate([one.units for one in regressions])
        self._rows = _slices(rows)
        self._columns = _slices([one.precisions.shape[1] for one in regressions])

        columns, values = zip(*(one.entries for one in regressions), strict=True)
        moved = [one + some.start for one, some in zip(columns, self._columns, strict=True)]
        starts = np.append(0, np.repeat([one.shape[1] for one in columns], rows).cumsum())
        layout = np.concatenate(values, None), np.concatenate(moved, None), starts.astype(np.int32)
        self.design = sparse.csr_array(layout, (len(units), self.precisions.shape[1]))
        self._transposed = self.design.T
        self._centre: np.ndarray | float = 0.0
        self._offset: np.ndarray | float = 0.0
        self._inverted: tuple[np.ndarray, np.ndarray, list[np.ndarray]] | None = None

    def shrinkage(self, cases: np.ndarray) -> np.ndarray:
        """The regression's share in each row's estimate."""
        return self.totals / (cases + self.totals)

    def logits(self, coefficients: np.ndarray) -> np.ndarray:
        """From (contrast, column, ...) to (level, row, ...)."""
        effects = self.contrasts.T @ coefficients.reshape(len(coefficients), -1)
        return np.array([self.design @ one for one in effects.reshape(-1, *coefficients.shape[1:])])

    def score(self, residuals: np.ndarray) -> np.ndarray:
        """The transpose of ``logits``."""
        sums = np.array([self._transposed @ one for one in residuals])
        return (self.contrasts @ sums.reshape(len(sums), -1)).reshape(-1, *sums.shape[1:])

    def covariances(self, cases: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
        """Of each regression's flat coefficients, with so many cases in each row."""
        return [self._covariance(at, cases, shares) for at in range(len(self._rows))]

    def _covariance(self, at: int, cases: np.ndarray, shares: np.ndarray) -> np.ndarray:
        one, rows = self.regressions[at], self._rows[at]
        return covariance(one.information(cases[rows], shares[:, rows]), one.precisions)

    def solved(self, covariances: Sequence[np.ndarray], score: np.ndarray) -> np.ndarray:
        found = np.empty_like(score)
        for matrix, some in zip(covariances, self._columns, strict=True):
            own = score[:, some]
            found[:, some] = (matrix @ own.reshape(len(matrix), -1)).reshape(own.shape)
        return found

    def _coefficients(self, state: np.ndarray) -> np.ndarray:
        return state[self.size :].reshape(self.precisions.shape)

    def expected(self, state: np.ndarray) -> np.ndarray:
        """The regressions' shares (level, row)."""
        return softmax(self.logits(self._coefficients(state)) + self._offset)

    def start(self, counts: np.ndarray) -> np.ndarray:
        table, coefficients = counts.reshape(self.shape), np.zeros(self.precisions.shape)
        weighted = table * self.shrinkage(table.sum(axis=0))
        pooled = np.add.reduceat(weighted, [rows.start for rows in self._rows], axis=1)
        intercepts = [some.start for some in self._columns]
        coefficients[:, intercepts] = self.contrasts @ np.log(pooled + 0.5)
        return self.step(np.append(np.zeros(self.size), coefficients), counts)

    def step(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """One Newton step for the coefficients, and the rows that follow from them."""
        table, coefficients = counts.reshape(self.shape), self._coefficients(state)
        cases, logits = table.sum(axis=0), self.logits(coefficients) + self._offset
        weights, expected = self.gain * self.shrinkage(cases), softmax(logits)
        score = self.score(weights * (table - cases * expected))
        score -= self.precisions * (coefficients - self._centre)
        change = self.solved(self._kept_covariances(weights * cases, expected), score)
        moved = self.logits(change)
        length = LONGEST_STEP / max(np.abs(moved).max(), LONGEST_STEP)
        rows = _log_shares(table + self.totals * softmax(logits + length * moved))
        return np.append(rows, coefficients + length * change)

    def _kept_covariances(self, cases: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
        """Each is reused until the information in some row of its own may have changed by much."""
        information = cases * shares * (1 - shares) + 1 / STRENGTHS[0]
        if self._inverted is None:
            self._inverted = information, cases, self.covariances(cases, shares)
            return self._inverted[-1]
        (before, old, found), starts = self._inverted, [rows.start for rows in self._rows]
        change = np.maximum.reduceat(np.abs(np.log(information / before)).max(axis=0), starts)
        moved = np.add.reduceat(np.abs(cases - old) - old / 8, starts)
        if (stale := (change >= LONGEST_STEP / 4) | (moved > 0)).any():
            before, old, found = before.copy(), old.copy(), list(found)  # copies share them
            for at in np.flatnonzero(stale).tolist():
                rows = self._rows[at]
                before[:, rows], old[rows] = information[:, rows], cases[rows]
                found[at] = self._covariance(at, cases, shares)
            self._inverted = before, old, found
        return found

    def log_prior(self, log_cells: np.ndarray) -> float:
        return np.nan

    def precision(self, state: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.append(super().precision(state, counts), self.precisions)

    def response(self, state: np.ndarray, counts: np.ndarray) -> "RowResponse":
        pseudo_counts = self.totals * self.expected(state)
        return ShrunkRowResponse(self, state, counts.reshape(self.shape), pseudo_counts)

    def perturbed(self, state: np.ndarray, rng: np.random.Generator) -> Self:
        other = copy(self)
        other._centre = rng.normal(0, np.sqrt(self.column_units / self.precisions))
        # Only the remainder that the evidence shows. More would damp stated odds.
        excess = np.maximum(1 / self._strength - 1 / STRENGTHS[0], 1e-9)
        shape = np.maximum(self.expected(state), TINY) / excess
        logs = log_gamma_draws(shape, (), rng) - np.log(shape)
        other._offset = np.maximum(logs - logs.max(axis=0), np.log(1e-9))
        return other

    def relearnt(
        self, state: np.ndarray, counts: np.ndarray, recorded: np.ndarray, order: int
    ) -> "tuple[DirichletRows, np.ndarray]":
        table, regressions, parts = counts.reshape(self.shape), [], []
        weighted = self.gain * self.shrinkage(table.sum(axis=0)) * table
        arrays = weighted, self.expected(state), recorded.reshape(self.shape) / self.units
        for one, rows, columns in zip(self.regressions, self._rows, self._columns, strict=True):
            own = self._coefficients(state)[:, columns]
            regressions.append(relearnt(one, own, *(x[:, rows] for x in arrays), order=order))
            parts += [own, np.zeros((len(own), regressions[-1].widths.sum() - own.shape[1]))]
        if all(map(operator.is_, regressions, self.regressions)):
            return self, state
        return LearntRows(regressions, self.units), np.append(state[: self.size], np.hstack(parts))


def has_regression(shape: Sequence[int]) -> bool:
    """Whether a variable, which comes last, has something to regress on, and not too much."""
    return max(shape[:-1], default=1) > 1 and 1 < shape[-1] <= MOST_COEFFICIENTS


class RowResponse:
    """How a factor's log cells answer small changes. Arrays have a last axis of directions.

    The prior is a source of noise: ``prior_sources`` independent standard normal variables. The
    first ``row_sources`` are the pseudo-counts, each of which varies as a count would.
    """

    def __init__(
        self, rows: DirichletRows, state: np.ndarray, counts: np.ndarray, prior: np.ndarray
    ) -> None:
        self.shape = rows.shape
        self.shares = np.exp(rows.log_cells(state)).reshape(*rows.shape, 1)
        totals = np.maximum((counts + prior).sum(axis=0), TINY)
        self.per_count = 1 / np.maximum(self.shares * totals[:, None], TINY)
        # A Dirichlet's precision is its total plus one case.
        self._sd = np.sqrt(prior * rows.units * totals / (totals + rows.units))[..., None]
        self.prior_sources = self.row_sources = rows.size
        self.units = rows.units.repeat(rows.shape[0])  # of each source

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
        """The change in the log cells when the completed counts change. It is symmetric."""
        return (self._scores(change) * self.per_count).reshape(change.shape)

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        """The change in the log cells that the prior's noise makes."""
        return (self._row_scores(noise) * self.per_count).reshape(self.row_sources, -1)

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        """The transpose of ``to_prior``."""
        return self._row_influence(self._scores(gradient) * self.per_count)


class ShrunkRowResponse(RowResponse):
    """With a regression, a change in one row also reaches the others."""

    def __init__(
        self, rows: LearntRows, state: np.ndarray, counts: np.ndarray, prior: np.ndarray
    ) -> None:
        super().__init__(rows, state, counts, prior)
        cases = counts.sum(axis=0)
        shrinkage, self._rows, self._gain = rows.shrinkage(cases), rows, rows.gain[:, None]
        self._covariances = rows.covariances(rows.gain * shrinkage * cases, self.shares[..., 0])
        self._shrinkage = shrinkage[:, None]
        self._root = np.sqrt(rows.precisions * rows.column_units)[..., None]
        self.prior_sources += rows.precisions.size
        self.units = np.append(self.units, np.tile(rows.column_units, len(rows.precisions)))

    def _moved(self, pull: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The change in the coefficients, and in the regression's log shares."""
        coefficients = self._rows.solved(self._covariances, pull)
        logits = self._rows.logits(coefficients)
        logits -= (self.shares * logits).sum(axis=0)
        return coefficients, logits

    def to_counts(self, change: np.ndarray) -> np.ndarray:
        scores = self._scores(change)
        _, logits = self._moved(self._rows.score(self._shrinkage * scores))
        scores *= self.per_count
        scores += self._gain * self._shrinkage * logits
        return scores.reshape(change.shape)

    def to_prior(self, noise: np.ndarray) -> np.ndarray:
        scores = self._row_scores(noise)
        pull = self._root * noise[self.row_sources :].reshape(*self._root.shape[:2], -1)
        pull -= self._rows.score(self._gain * (1 - self._shrinkage) * scores)
        change = scores * self.per_count + self._shrinkage * self._moved(pull)[1]
        return change.reshape(self.row_sources, -1)

    def prior_influence(self, gradient: np.ndarray) -> np.ndarray:
        scores = self._scores(gradient)
        coefficients, logits = self._moved(self._rows.score(self._shrinkage * scores))
        scores *= self.per_count
        scores -= self._gain * (1 - self._shrinkage) * logits
        of_coefficients = (self._root * coefficients).reshape(-1, gradient.shape[1])
        return np.vstack([self._row_influence(scores), of_coefficients])


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]


def _log_shares(counts: np.ndarray) -> np.ndarray:
    shares = np.maximum(counts, TINY)
    shares /= shares.sum(axis=0)
    return np.log(np.maximum(shares, TINY, out=shares), out=shares).ravel()
