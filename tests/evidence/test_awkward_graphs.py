"""Models that PyMC can evaluate, or accepts by mistake, and that are written in unusual ways."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
from scipy import integrate, sparse, special, stats

import bayesprior as bp
from benchmarks.model_problems import incomplete_model
from tests.evidence.checking import assert_evidence

GROUP = np.arange(24) % 4
Z = sparse.csr_matrix(np.eye(4)[GROUP])
Y = np.random.default_rng(0).normal(GROUP)
GROUPS_EVIDENCE = stats.multivariate_normal(cov=np.eye(24) + (Z @ Z.T).toarray()).logpdf(Y)


@pytensor.wrap_py([pt.dvector], [pt.dvector])
def in_python(u):
    return u[GROUP]


@pytest.mark.parametrize(
    ("product", "method"),
    [
        (lambda u: ps.dot(ps.as_sparse_variable(Z), u), "auto"),
        (lambda u: ps.structured_dot(Z, u[:, None])[:, 0], "auto"),
        pytest.param(
            lambda u: ps.dot(ps.as_sparse_variable(Z), u), "bridge", marks=pytest.mark.long
        ),
        pytest.param(
            lambda u: ps.structured_dot(pytensor.shared(Z), u[:, None])[:, 0],
            "bridge",
            marks=pytest.mark.long,
        ),
        pytest.param(in_python, "auto", marks=pytest.mark.long),
    ],
)
def test_sparse_and_foreign_operations(product, method):
    with pm.Model() as model:
        pm.Normal("y", product(pm.Normal("u", shape=4)), 1, observed=Y)
    assert_evidence(model, GROUPS_EVIDENCE, method=method)


def test_bambis_sparse_product(monkeypatch):
    bmb = pytest.importorskip("bambi")
    monkeypatch.setattr(bmb.config, "SPARSE_DOT", True)
    unit = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))
    frame = pd.DataFrame({"y": Y, "g": GROUP})
    model = bmb.Model("y ~ 0 + (1|g)", frame, priors={"sigma": 1, "1|g": unit})
    assert_evidence(bp.with_priors(model, **{"1|g_sigma": 1}), GROUPS_EVIDENCE)


@pytest.mark.parametrize(
    ("prior", "chances"),
    [
        pytest.param(
            lambda: pm.Truncated("N", pm.Poisson.dist(5), upper=15, shape=100),
            stats.poisson.pmf(np.arange(16), 5) / stats.poisson.cdf(15, 5),
            marks=pytest.mark.long,
        ),
        (lambda: pm.DiscreteUniform("N", 3, 9, shape=100), np.isin(range(16), range(3, 10)) / 7),
        pytest.param(
            lambda: pm.Binomial("N", 30, 0.2, shape=100),
            stats.binom.pmf(np.arange(31), 30, 0.2),
            marks=pytest.mark.long,
        ),
    ],
)
def test_bounded_counts_at_many_sites_are_summed_out(prior, chances):
    rng = np.random.default_rng(0)
    counts = rng.binomial(rng.integers(3, 10, (100, 1)), 0.5, (100, 3))
    with pm.Model() as model:
        pm.Binomial("seen", prior()[:, None], pm.Beta("p", 1, 1), observed=counts)
    p = (np.arange(400) + 0.5) / 400
    each = stats.binom.pmf(counts[..., None, None], np.arange(len(chances)), p[:, None]).prod(
        axis=1
    )
    found = assert_evidence(
        model, special.logsumexp(np.log(each @ chances).sum(axis=0)) - np.log(400)
    )
    assert (found.idata["posterior"]["N"].min(("chain", "draw")) >= counts.max(axis=1)).all()


TIMES = np.array([1.2, 3.1, 1.5, 1.1, 4.0])


def left_truncated(log_tail):
    def logp(value, mu, sigma):
        return pm.logp(pm.Normal.dist(mu, sigma), value) - log_tail((1 - mu) / sigma)

    with pm.Model() as model:
        mu, sigma = pm.Normal("mu", 0, 100), pm.HalfNormal("sigma", 10)
        pm.CustomDist("t", mu, sigma, logp=logp, observed=TIMES)
    return model


@pytest.mark.parametrize(
    "cdf",
    [
        pm.math.invprobit,
        pytest.param(lambda z: (1 + pt.erf(z / np.sqrt(2))) / 2, marks=pytest.mark.long),
        pytest.param(lambda z: pt.exp(pm.logcdf(pm.Normal.dist(), z)), marks=pytest.mark.long),
    ],
)
def test_one_minus_a_distribution_function_keeps_its_tail(cdf):
    mu, sigma = np.meshgrid(np.arange(-500, 30, 0.25), np.arange(0.05, 60, 0.1), sparse=True)
    log = stats.norm.logpdf(TIMES[:, None, None], mu, sigma).sum(axis=0)
    log += stats.norm.logpdf(mu, 0, 100) + stats.halfnorm.logpdf(sigma, 0, 10)
    log -= len(TIMES) * stats.norm.logsf(1, mu, sigma)
    found = bp.log_evidence(left_truncated(lambda z: pt.log(1 - cdf(z))), random_seed=1)
    assert found.value == pytest.approx(
        np.log(integrate.trapezoid(np.exp(log)).sum() / 40), abs=2e-3
    )


@pytest.mark.long
def test_a_tail_that_is_lost_to_rounding_is_named():
    model = left_truncated(lambda z: pt.log((1 - pt.tanh(0.8 * z + 0.036 * z**3)) / 2))
    with pytest.raises(bp.ModelError, match="lost to rounding"):
        bp.log_evidence(model, random_seed=1)


def normal(mean, y):
    pm.Normal("y", mean, 1, observed=y)


def censored(mean, y):
    pm.Censored("y", pm.Normal.dist(mean, 1), None, 9, observed=y)


def weibull(mean, y):
    pm.Weibull("y", 2, pt.exp(mean), observed=abs(y))


@pytest.mark.parametrize(
    ("likelihood", "has_blanks"),
    [(normal, False), (normal, True), (censored, False), (censored, True), (weibull, False)],
)
def test_a_column_of_data_is_not_crossed_with_a_row_of_means(likelihood, has_blanks):
    frame = pd.DataFrame({"y": np.where(has_blanks & (GROUP == 0), np.nan, Y)})
    with incomplete_model() as model:
        likelihood(pm.Normal("b", 0, 10) * GROUP, frame[["y"]])
    with pytest.raises(bp.ModelError, match=r"shape \(24, 1\).* shape \(24,\)"):
        (bp.IncompleteModel if has_blanks else bp.log_evidence)(model)


def test_a_column_of_data_suits_a_column_of_means():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("u", shape=4)[GROUP, None], 1, observed=Y[:, None])
    assert_evidence(model, GROUPS_EVIDENCE)


@pytest.mark.parametrize("call", [bp.log_evidence, bp.IncompleteModel])
def test_nan_through_observe_is_named(call):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1, shape=3)
    with pytest.raises(bp.ModelError, match=r"pm\.observe"):
        call(pm.observe(model, {"y": np.array([1, 2, np.nan])}))


def test_bambi_candidates_must_weigh_the_rows_alike():
    bmb = pytest.importorskip("bambi")

    def weighted(weights, formula="weighted(y, w) ~ 1"):
        return bmb.Model(formula, pd.DataFrame({"y": Y, "w": weights}), priors={"sigma": 1})

    one = bp.log_evidence(weighted(1 + GROUP), random_seed=1)
    same = bp.select_prior({"a": one, "b": weighted(1.0 + GROUP)}, random_seed=1)
    assert same.bayes_factor("a", "b").log == pytest.approx(0, abs=1e-6)
    for first in (one, weighted(1 + GROUP)):
        with pytest.raises(bp.ModelError, match=r"weights of .* differ"):
            bp.select_prior({"a": first, "b": weighted(4 - GROUP)})
