from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import (
    NUISANCE,
    NUISANCE_LOG_EVIDENCE,
    QUIET,
    assert_within_error,
    schools_log_evidence,
    with_nuisance,
)


@pytest.mark.long
def test_a_prior_in_conflict_is_fitted():
    priors = {"normal": pm.Normal.dist(0, 2.19**0.5), "cauchy": pm.Cauchy.dist(0, 1)}
    for names in (["normal", "cauchy"], ["cauchy", "normal"]):
        sel = bp.select_prior({name: with_nuisance(10, priors[name]) for name in names}, **QUIET)
        truth = np.log([problems.NORMAL_OR_CAUCHY[10, name] for name in names])
        assert "reused" not in sel.table["method"].tolist()
        assert_within_error(sel, truth + NUISANCE_LOG_EVIDENCE)
        assert sel.idata.posterior["theta"].mean() == pytest.approx(9.79583, abs=0.1)


@pytest.mark.long
@pytest.mark.parametrize("weight", [0.5, 1e-6])
def test_a_mode_where_the_pool_has_no_draws_is_not_missed(weight):
    """At the first candidate's draws the second's weights are constant, and look perfect."""
    first = with_nuisance(8, pm.Normal.dist(0, 0.3))
    second = with_nuisance(8, pm.NormalMixture.dist([1 - weight, weight], [0, 8], [0.3, 0.05]))
    sel = bp.select_prior({"one mode": first, "two modes": second}, **QUIET)
    near, far = stats.norm.pdf(8, [0, 8], np.hypot(1, [0.3, 0.05]))
    truth = np.log([near, (1 - weight) * near + weight * far])
    assert_within_error(sel, truth + NUISANCE_LOG_EVIDENCE)


@pytest.mark.long
def test_a_switch_that_the_pool_never_turned_on_is_not_missed():
    """Under the widest slab no draw is in the slab, and in the spike all the priors agree."""
    with pm.Model() as model:
        spread = pm.math.switch(pm.Bernoulli("included", 0.5), pm.Data("slab", 1.0), 0.1)
        pm.Normal("x", pm.Normal("theta", 0, spread), 1, observed=2.5)
    sel = bp.sweep_prior(model, {"slab": [1e7, 3]}, **QUIET)
    *slabs, spike = stats.norm.pdf(2.5, 0, np.hypot(1, [1e7, 3, 0.1]))
    assert_within_error(sel, np.log((slabs + spike) / 2))


def test_a_prior_that_reads_an_observed_variable_reads_its_data():
    with pm.Model() as model:
        dose = pm.Normal("dose", 0, 1, observed=NUISANCE)
        theta = pm.Normal("theta", dose, pm.Data("scale", 1.0))
        pm.Normal("x", theta, 1, observed=NUISANCE + 1)
    scales = np.array([2, 1.5, 1.8])
    sel = bp.sweep_prior(model, {"scale": scales}, **QUIET)
    truth = 3 * stats.norm.logpdf(1, 0, np.hypot(1, scales)) + stats.norm.logpdf(NUISANCE).sum()
    assert (sel.table["method"] == "reused").sum() == 2
    assert_within_error(sel, truth)


def test_a_constant_that_pymc_omits_is_not_lost_between_candidates():
    neighbours = 1 - np.eye(3, dtype=int)
    with pm.Model() as model:
        pm.Normal("x", pm.CAR("theta", np.zeros(3), neighbours, 0.1, 0.1), 1, observed=NUISANCE)
    plain = bp.with_priors(model, theta=pm.Normal.dist(0, 1.5))
    sel = bp.select_prior({"car": model, "plain": plain}, **QUIET)
    covariances = np.linalg.inv(0.1 * (2 * np.eye(3) - 0.1 * neighbours)), 1.5**2 * np.eye(3)
    truth = [stats.multivariate_normal(cov=c + np.eye(3)).logpdf(NUISANCE) for c in covariances]
    assert sel.table["method"]["plain"] == "reused"
    assert_within_error(sel, truth)


def test_a_wider_support_is_fitted_and_a_narrower_one_reused():
    priors = {"half": pm.HalfNormal.dist(1), "whole": pm.Normal.dist(0, 1)}
    priors["cut"] = pm.TruncatedNormal.dist(0, 1, upper=0.5)
    sel = bp.select_prior({name: with_nuisance(0, p) for name, p in priors.items()}, **QUIET)
    assert (sel.table["method"] == "reused").tolist() == [False, False, True]
    whole = stats.norm.logpdf(0, 0, 2**0.5) + NUISANCE_LOG_EVIDENCE
    kept = stats.norm.logcdf(0.5, 0, 0.5**0.5) - stats.norm.logcdf(0.5)
    assert_within_error(sel, [whole, whole, whole + kept])
    theta = sel.fits["cut"].idata.posterior["theta"]
    assert theta.max() <= 0.5
    mean = stats.truncnorm.mean(-np.inf, 0.5 / 0.5**0.5, scale=0.5**0.5)
    assert theta.mean() == pytest.approx(mean, abs=4 * 0.5 / sel.diagnostics["ess"]["cut"] ** 0.5)


@pytest.mark.long
def test_families_with_other_transforms_share_draws():
    families = {
        "half Cauchy": (pm.HalfCauchy.dist(5), stats.halfcauchy(scale=5)),
        "half normal": (pm.HalfNormal.dist(5), stats.halfnorm(scale=5)),
        "uniform": (pm.Uniform.dist(0, 12), stats.uniform(0, 12)),
        "gamma": (pm.Gamma.dist(2, 0.5), stats.gamma(2, scale=2)),
        "log normal": (pm.LogNormal.dist(1, 1), stats.lognorm(1, scale=np.e)),
    }
    model = problems.eight_schools().model
    candidates = {name: bp.with_priors(model, tau=pair[0]) for name, pair in families.items()}
    sel = bp.select_prior(candidates, **QUIET)
    assert (sel.table["method"] == "reused").sum() >= 3
    assert_within_error(sel, [schools_log_evidence(pair[1]) for pair in families.values()])
    assert sel.fits["uniform"].idata.posterior["tau"].max() < 12


def test_another_likelihood_is_never_reused():
    prior = pm.Normal.dist(0, 1)
    candidates = {
        se: with_nuisance(2, prior if se == 1 else pm.Normal.dist(0, 0.9), se) for se in (1, 1.2)
    }
    sel = bp.select_prior(candidates, **QUIET)
    assert "reused" not in sel.table["method"].tolist()
    truth = stats.norm.logpdf(2, 0, np.hypot([1, 0.9], [1, 1.2]))
    assert_within_error(sel, truth + NUISANCE_LOG_EVIDENCE)


@pytest.mark.long
def test_a_prior_that_needs_normalising_keeps_its_own_constant():
    def cut(mu, sigma):
        with with_nuisance(1, pm.Normal.dist(mu, sigma)) as model:
            pm.Potential("positive", pm.math.switch(model["theta"] > 0, 0, -np.inf))
        return model

    mu, sigma = np.array([0, -0.5]), np.array([2, 1])
    candidates = dict(enumerate(map(cut, mu, sigma)))
    sel = bp.select_prior(candidates, potentials={"positive": "prior"}, **QUIET)
    share = sigma**2 / (sigma**2 + 1)
    truth = stats.norm.logpdf(1, mu, np.hypot(sigma, 1)) - stats.norm.logcdf(mu / sigma)
    truth += stats.norm.logcdf((mu + share * (1 - mu)) / np.sqrt(share))
    assert sel.table["method"][1] == "reused"
    assert_within_error(sel, truth + NUISANCE_LOG_EVIDENCE)


@pytest.mark.long
def test_shared_errors_cancel_in_a_close_comparison():
    candidates = {sd: with_nuisance(0, pm.Normal.dist(0, sd)) for sd in (1.002, 1.0)}
    sel = bp.select_prior(candidates, method="smc", reuse=True, **QUIET)
    gap = sel.table["log_evidence"].diff().iloc[1]
    assert gap < 3 * np.hypot(*sel.table["se"])
    assert (sel.best, sel.decisive) == (1.0, True)
    truth = 1 / (1 + np.hypot(1, 1) / np.hypot(1, 1.002))
    row = sel.table.loc[1.0]
    assert abs(row["posterior_weight"] - truth) < 4 * row["posterior_weight_se"] < 1e-4


@pytest.fixture(scope="module")
def without_executor():
    priors = [pm.Normal.dist(0, 2), pm.Normal.dist(0, 1), pm.Normal.dist(9, 1)]
    candidates = {n: with_nuisance(1, prior) for n, prior in enumerate(priors)}
    m = stats.norm.pdf(1, [0, 0, 9], np.hypot(1, [2, 1, 1]))

    def run(executor):
        """The weights make a near tie, so that fits are refined too."""
        weights = [1 / m[0], 1 / m[1], 1]
        sel = bp.select_prior(candidates, weights, executor=executor, draws=500, **QUIET)
        model = problems.eight_schools().model
        swept = bp.sweep_prior(model, {"scale": [1, 3, 9]}, executor=executor, **QUIET)
        return sel, swept

    return run, run(None)


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        # A worker may add in another order, with its own number of BLAS threads.
        pd.testing.assert_frame_equal(ours.table, theirs.table, rtol=1e-6, atol=1e-9)
        draws = (result.idata["posterior"].to_dataset() for result in (ours, theirs))
        xr.testing.assert_allclose(*draws, rtol=1e-6, atol=1e-6)


def test_threads_give_the_same_result(without_executor):
    run, expected = without_executor
    with ThreadPoolExecutor(2) as executor:
        assert_same(run(executor), expected)


@pytest.mark.long
def test_a_dask_cluster_gives_the_same_result(without_executor, tmp_path):
    distributed = pytest.importorskip("distributed")
    run, expected = without_executor
    local = {"host": "127.0.0.1", "protocol": "tcp://", "local_directory": str(tmp_path)}
    # With no address, the scheduler's status pages would still claim port 8787.
    local |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster) as client,
        distributed.get_task_stream() as stream,
    ):
        assert_same(run(client.get_executor()), expected)
    assert len(stream.data) >= 4
