"""EM, its linearisation and its draws, on one small table whose likelihood is written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import approx_fprime, minimize
from scipy.special import softmax

from bayesprior.missing.factors.draws import merged, share_draws
from bayesprior.missing.factors.em import FixedPoint
from bayesprior.missing.factors.probing import probed_diagonal
from bayesprior.missing.factors.rows import DirichletRows
from bayesprior.missing.table.completions import Completions
from bayesprior.missing.table.enumeration import Enumeration

CODES = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [0, -1], [1, -1], [-1, 0], [-1, 1]])
COUNTS = np.array([60.0, 20, 10, 40, 900, 700, 1200, 500])
CELLS = CODES[:4]
ALLOWED = ((CODES[:, None] < 0) | (CODES[:, None] == CELLS)).all(axis=2)


def loss(logits):
    return -COUNTS @ np.log(ALLOWED @ softmax([0, *logits]))


@pytest.fixture(scope="module")
def point():
    enumeration = Enumeration(Completions({"a": 2, "b": 2}, CODES, COUNTS), ["a", "b"])
    factors = [DirichletRows(np.zeros((2, rows)), np.ones(rows)) for rows in (1, 2)]
    return FixedPoint.start(factors, np.ones(6), enumeration.fitting, COUNTS)


def test_em_finds_the_maximum_in_a_few_steps_where_most_information_is_missing(point):
    found, objectives, converged = point.run(40, 1e-9)
    assert converged
    assert (np.diff(objectives) > -1e-9).all()
    cells = np.exp(found.log_cells[:2] + found.log_cells[2:].reshape(2, 2)).T
    assert_allclose(cells.ravel(), softmax([0, *minimize(loss, np.zeros(3)).x]), atol=1e-5)


@pytest.mark.parametrize("directions", [0, 100], ids=["iterated", "factorised"])
def test_the_linearisation_inverts_the_observed_information(point, directions):
    def log_share(logits):  # of b = 1 given a = 0
        return np.log(softmax([0, logits[0]])[1])

    best = minimize(loss, np.zeros(3)).x
    hessian = approx_fprime(best, lambda at: approx_fprime(at, loss, 1e-4), 1e-4)
    gradient = approx_fprime(best, log_share)
    moved, _ = point.solved().linearisation.solve(np.eye(6)[:, [4]], directions)
    assert moved[4, 0] == pytest.approx(gradient @ np.linalg.solve(hessian, gradient), rel=0.01)


def test_shares_with_a_dirichlets_moments_are_drawn_from_it():
    alpha = np.array([0.5, 3, 20])
    values, vectors = np.linalg.eigh(stats.dirichlet(alpha).cov())
    draws = share_draws(alpha[None] / alpha.sum(), (vectors * values.clip(0) ** 0.5)[None], 4000, 0)
    for own, drawn in zip(alpha, draws[:, 0].T, strict=True):
        assert stats.kstest(drawn, stats.beta(own, alpha.sum() - own).cdf).pvalue > 1e-3


def test_merging_sources_of_noise_keeps_the_covariance():
    rng = np.random.default_rng(0)
    responses = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 5))
    found = merged(responses)
    assert len(found) < 1000
    assert_allclose(found.T @ found, responses.T @ responses)


def test_probing_finds_the_variances_of_many_shares_and_declines_correlated_ones():
    shares = np.random.default_rng(0).dirichlet(np.ones(1000))
    covariance = np.diag(shares) - np.outer(shares, shares)
    found = probed_diagonal(covariance.__matmul__, np.sqrt(shares), 100)
    assert_allclose(found, covariance.diagonal(), rtol=0.08)
    assert probed_diagonal((np.eye(1000) + 1).__matmul__, np.ones(1000), 100) is None
