"""Each estimator on plain arrays and callables, against a closed form."""

import numpy as np
import pytest
from scipy import special, stats

from bayesprior.evidence.algorithms.arrays import log_sum
from bayesprior.evidence.algorithms.bridge import bridge_sampling, halves, optimal_bridge
from bayesprior.evidence.algorithms.laplace import laplace
from bayesprior.evidence.algorithms.lbfgs import lbfgs
from bayesprior.evidence.algorithms.modes import search_modes
from bayesprior.evidence.algorithms.proposals import choose_proposal
from bayesprior.evidence.algorithms.quadrature import quadrature
from bayesprior.evidence.algorithms.smc import Ending, tempered_smc
from bayesprior.evidence.algorithms.t_mixture import first_guess, fit_by_em

SHAPES = np.array([2.0, 5.0, 9.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def log_gammas(u):
    """The logarithms of Gamma variables, without their constants."""
    with np.errstate(over="ignore"):
        return (SHAPES[: u.shape[-1]] * u - np.exp(u)).sum(axis=-1)


def with_gradient(u):
    return log_gammas(u), SHAPES - np.exp(u)


def test_the_optimal_bridge_is_the_limit_of_meng_and_wongs_iteration(rng):
    def log_ratio(x):
        return log_gammas(x[..., None]) - stats.norm.logpdf(x, 0, 1.5)

    at_posterior = log_ratio(np.log(rng.gamma(2, size=(4, 2000))))
    at_proposal = log_ratio(rng.normal(0, 1.5, 8000))
    found, z = optimal_bridge(at_posterior, at_proposal), 0.3
    l1, l2 = np.exp(at_posterior), np.exp(at_proposal)
    for _ in range(50):
        z = np.mean(l2 / (l2 + z)) / np.mean(1 / (l1 + z))
    assert found.value == pytest.approx(np.log(z), abs=found.se / 5)  # ours counts effective draws
    assert found.value == pytest.approx(special.gammaln(2), abs=4 * found.se)


def test_bridge_sampling(rng):
    draws = np.log(rng.gamma(SHAPES, size=(4, 1000, 3)))
    smooth = np.zeros(3, bool)
    proposals = [choose_proposal(x, *with_gradient(x), smooth, None, rng) for x in halves(draws)]
    found = bridge_sampling(log_gammas, draws, log_gammas(draws), proposals, 2000, rng)
    assert found.se < 0.01
    assert found.value == pytest.approx(special.gammaln(SHAPES).sum(), abs=4 * found.se)


def test_tempered_smc(rng):
    def path(u):
        log_start = stats.norm.logpdf(u, 0, 4).sum(axis=1)
        return log_start, log_gammas(u) - log_start

    found = tempered_smc(path, rng.normal(0, 4, (8000, 3)), 8, rng)
    assert found.ending is Ending.REACHED_TARGET
    se = found.log_integrals.std(ddof=1) / 4
    estimate = log_sum(found.log_integrals) - np.log(16)
    assert estimate == pytest.approx(special.gammaln(SHAPES).sum(), abs=4 * se)
    np.testing.assert_allclose(found.draws.mean(axis=(0, 1)), special.digamma(SHAPES), atol=0.05)


@pytest.mark.parametrize("size", [1, 2])
def test_quadrature(size, rng):
    found = quadrature(log_gammas, rng.normal(0, 10, (500, size)), 4000, rng)
    assert found.value == pytest.approx(special.gammaln(SHAPES[:size]).sum(), abs=1e-7)
    np.testing.assert_allclose(found.draws.mean(axis=0), special.digamma(SHAPES[:size]), atol=0.01)


def test_laplace_gives_stirlings_formula():
    [start], _, _ = lbfgs(with_gradient, np.zeros((1, 3)))
    stirling = (SHAPES - 0.5) * np.log(SHAPES) - SHAPES + np.log(2 * np.pi) / 2
    peak = laplace(log_gammas, with_gradient, start, np.ones(3))
    assert peak.log_mass == pytest.approx(stirling.sum(), abs=1e-4)


def test_the_search_finds_each_well(rng):
    def wells(x):
        return -((x**2 - 4) ** 2).sum(axis=-1)

    def both(x):
        return wells(x), -4 * x * (x**2 - 4)

    found = search_modes(wells, both, rng.normal(0, 3, (500, 2)), np.full(2, 3.0), 64, rng)
    corners = sorted(tuple(mode.point.round(3)) for mode in found.modes)
    assert found.complete
    assert corners == [(-2, -2), (-2, 2), (2, -2), (2, 2)]


def test_em_recovers_a_mixture(rng):
    x = rng.normal(np.where(rng.random(4000) < 0.3, -5, 5))[:, None]
    found = fit_by_em(x, np.zeros(1, bool), first_guess(np.array([[-9.0], [9.0]]), 2, rng), 20)
    np.testing.assert_allclose(sorted(found.weights), [0.3, 0.7], atol=0.03)
