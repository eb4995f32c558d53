"""Narrow, distant and multiple peaks, and funnels."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayesprior as bp
from tests import problems
from tests.evidence.checking import assert_evidence


def mixture_prior(weights, means, widths, size, y=0.0, noise=1.0):
    """All coordinates share one component, so there are as many modes as components."""
    with pm.Model() as model:
        components = [
            pm.MvNormal.dist(np.full(size, m), w**2 * np.eye(size))
            for m, w in zip(means, widths, strict=True)
        ]
        pm.Normal("y", pm.Mixture("theta", weights, components), noise, observed=np.full(size, y))
    each = size * stats.norm.logpdf(y, means, np.hypot(widths, noise))
    return problems.Problem(model, special.logsumexp(each, b=weights))


@pytest.mark.parametrize("method", ["auto", "smc", "laplace"])
def test_two_mode_prior(method):
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("theta", [0.5, 0.5], [-3, 3], 0.2), 1, observed=0.0)
    evidence = bp.log_evidence(model, method=method, random_seed=1)
    assert evidence.value == pytest.approx(stats.norm.logpdf(3, 0, np.hypot(1, 0.2)), abs=0.01)
    assert (evidence.idata.posterior["theta"] > 0).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 2, 3, 10])
@pytest.mark.parametrize(
    ("weights", "means", "widths"),
    [
        ([0.5, 0.5], [-3, 3], [0.2, 0.2]),
        ([0.9, 0.1], [0, 0.7], [1, 1e-4]),
        ([0.5, 0.5], [0, 0], [2, 1e-3]),
    ],
    ids=["twins", "spike on a shoulder", "spike and slab"],
)
def test_mixture_prior(weights, means, widths, size):
    assert_evidence(*mixture_prior(weights, means, widths, size, y=0.5))


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 2, 4])
def test_rare_component_that_the_data_favour(size):
    rare = 1e-9
    y = 10 - np.sqrt(2 * (30 + np.log(rare)) / size).real
    assert_evidence(*mixture_prior([1 - rare, rare], [0, 20], [1, 0.01], size, y=y + 3, noise=2))


def test_modes_from_the_likelihood():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("theta", 0.3, 2, shape=4)), 0.05, observed=np.full(4, 2.0))
    each = stats.norm.pdf([-2, 2], 0.3, np.hypot(2, 0.05)).sum()
    assert assert_evidence(model, 4 * np.log(each)).diagnostics["modes"] == 16


@pytest.mark.long
def test_too_many_modes_are_refused():
    with pm.Model() as model:
        pm.Normal("y", abs(pm.Normal("theta", 0, 2, shape=12)), 0.05, observed=np.full(12, 2.0))
    with pytest.raises(bp.EvidenceError, match="more modes"):
        bp.log_evidence(model, random_seed=1)


@pytest.mark.long
def test_label_switching():
    y = np.array([-6.1, -5.8, 0.1, -0.2, 0.3, 6.0, 5.7])
    with pm.Model() as model:
        pm.NormalMixture("y", np.ones(3) / 3, pm.Normal("mu", 0, 5, shape=3), 0.5, observed=y)
    labels = np.array(list(itertools.product(range(3), repeat=len(y))))
    covariances = 25.0 * (labels[:, :, None] == labels[:, None]) + 0.25 * np.eye(len(y))
    logs = np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y
    assert_evidence(model, special.logsumexp(-logs / 2) - len(y) * np.log(3))


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize(("y", "noise"), [(30, 1), (30, 1e-3), (0.3, 1e-7), (1e4, 1)])
def test_narrow_or_distant_peak(y, noise, size):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", shape=size), noise, observed=np.full(size, float(y)))
    evidence = assert_evidence(model, size * stats.norm.logpdf(y, 0, np.hypot(1, noise)), 1e-6)
    sd = noise / np.hypot(1, noise)
    z = (evidence.idata.posterior["theta"].to_numpy() - y / (1 + noise**2)) / sd
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.05)


@pytest.mark.long
def test_a_million_observations():
    n = 1_000_000
    y = np.random.default_rng(0).normal(3, 1, n)
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, 10), 1, observed=y)
    within = stats.norm.logpdf(y, y.mean()).sum() + 0.5 * np.log(2 * np.pi / n)
    truth = within + stats.norm.logpdf(y.mean(), 0, np.sqrt(100 + 1 / n))
    assert assert_evidence(model, truth, rounding=1e-6, most_se=1e-5).method == "quadrature"


def test_thin_curved_ridge():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("y", b - a**2, 1e-4, observed=-1.0)
    grid = np.linspace(-8, 8, 4001)
    truth = np.trapezoid(stats.norm.pdf(grid) * stats.norm.pdf(grid**2 - 1), grid)
    posterior = assert_evidence(model, np.log(truth), most_se=1e-6).idata.posterior
    assert (posterior["b"] - posterior["a"] ** 2).std() == pytest.approx(1e-4, rel=0.1)


def test_slanting_wall():
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Potential("wall", pt.switch(a + 2 * b > 1, 0, -np.inf))
    truth = stats.norm.logsf(1 / 5**0.5)
    assert_evidence(model, truth, most_se=1e-6, potentials={"wall": "likelihood"})


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 9])
def test_funnel(size):
    with pm.Model() as model:
        pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2), shape=size)
    assert_evidence(model, 0)
