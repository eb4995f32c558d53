import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import (
    QUIET,
    assert_within_error,
    normal_means,
    normal_means_log_evidence,
    schools_log_evidence,
)

X = np.array([2.5, -1.0, 0.4, 3.1])
SCALES = np.geomspace(0.3, 10, 40)


@pytest.mark.long
def test_eight_schools_for_the_price_of_a_few_fits():
    model, scales = problems.eight_schools().model, np.geomspace(0.1, 50, 100)
    sel = bp.sweep_prior(model, {"scale": scales}, **QUIET)
    truth = [schools_log_evidence(stats.halfcauchy(scale=scale)) for scale in scales]
    np.testing.assert_allclose(sel.table["log_evidence"], truth, atol=0.05)
    np.testing.assert_array_equal(sel.table.index, scales)
    assert (sel.table["method"] != "reused").sum() <= 5
    assert model["scale"].get_value() == 5
    assert np.abs(np.diff(sel.table["log_evidence"], 2)).max() < 0.003, "no step at a fitted point"


@pytest.mark.parametrize("centred", [pytest.param(True, marks=pytest.mark.long), False])
def test_every_variable_follows_the_swept_value(centred, tmp_path):
    live = bp.sweep_prior(normal_means(X, centred), {"scale": SCALES}, **QUIET)
    assert_within_error(live, normal_means_log_evidence(X, SCALES))
    assert (live.table["method"] == "reused").sum() >= 30
    live.save(tmp_path / "sweep.nc")
    loaded = bp.load(tmp_path / "sweep.nc")
    pd.testing.assert_frame_equal(loaded.table, live.table)
    xr.testing.assert_equal(loaded.idata, live.idata)
    xr.testing.assert_equal(pickle.loads(pickle.dumps(live)).idata, live.idata)

    shrunk = X[0] * SCALES**2 / (1 + SCALES**2)
    for sel in (live, loaded):
        for moments, truth in [
            (sel.moments("theta").sel(unit="u0"), shrunk),
            (sel.moments("standardised"), shrunk / SCALES),
        ]:
            assert np.all(np.abs(moments["mean"] - truth) < 4.5 * moments["mcse"])
        name = sel.table.query("method == 'reused'").index[7]
        for draws, scale in [
            (sel.fits[name].idata.posterior, name),
            (sel.idata.posterior, sel.idata.posterior["candidate"]),
        ]:
            np.testing.assert_allclose(draws["standardised"] * scale, draws["theta"][..., 0])
        for idata, scale in [(sel.fits[name].idata, name), (sel.idata, 1)]:
            assert idata.constant_data["scale"] == scale
            if not centred:
                np.testing.assert_allclose(idata.posterior["z"] * scale, idata.posterior["theta"])


@pytest.mark.parametrize("mean", ["centred", "scale * z", "in a Deterministic"])
def test_pymc_predicts_from_a_sweep_with_the_model_as_given(mean):
    with pm.Model() as model:
        scale = pm.Data("scale", 0.1)
        z = pm.Normal("z", 0, scale if mean == "centred" else 1)
        theta = {"centred": z, "scale * z": scale * z}.get(mean)
        pm.Normal(
            "x", pm.Deterministic("t", z * scale**2) if theta is None else theta, 1, observed=5
        )
    sel = bp.sweep_prior(model, {"scale": [2, 3]}, draws=100, **QUIET)
    variances = np.array([2, 3]) ** (4 if theta is None else 2)
    expected = sel.table["posterior_weight"] @ (5 * variances / (1 + variances))
    slow = {"compile_kwargs": {"mode": "FAST_COMPILE"}}
    predicted = pm.sample_posterior_predictive(sel.idata, model, **slow, **QUIET)
    assert predicted.posterior_predictive["x"].mean() == pytest.approx(expected, abs=4 * 1.4 / 20)


def test_a_value_that_the_likelihood_sees_is_fitted_at_each_point():
    with pm.Model() as model:
        theta = pm.math.sqrt(pm.Data("variance", 1.0)) * pm.Normal("z", shape=len(X))
        pm.Normal("x", theta, 1, observed=X)
    sel = bp.sweep_prior(model, {"variance": [4, 4.5, 1]}, **QUIET)
    assert "reused" not in sel.table["method"].tolist()
    assert_within_error(sel, normal_means_log_evidence(X, np.sqrt([4, 4.5, 1])))


def test_a_non_centred_scale_of_zero():
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("z", shape=len(X)) * pm.Data("scale", 1.0), 1, observed=X)
    sel = bp.sweep_prior(model, {"scale": [0, 2, 1.8]}, **QUIET)
    assert_within_error(sel, normal_means_log_evidence(X, [0, 2, 1.8]))


@pytest.mark.long
def test_a_support_that_moves():
    with pm.Model() as model:
        half = pm.Data("half", 1.0)
        pm.Normal("x", pm.Uniform("theta", -half, half, shape=3), 1, observed=X[:3])
    halves = np.linspace(1, 5, 15)[:, None]
    sel = bp.sweep_prior(model, {"half": halves[:, 0]}, **QUIET)
    inside = stats.norm.cdf(halves, X[:3]) - stats.norm.cdf(-halves, X[:3])
    assert_within_error(sel, np.log(inside / (2 * halves)).sum(axis=1))
    assert "reused" in sel.table["method"].tolist()


@pytest.mark.long
def test_two_hyperparameters_and_a_thousand_points_build_no_trees(tmp_path):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Data("mean", 0.0), pm.Data("scale", 1.0))
        pm.Normal("x", theta, 1, observed=2.0)
    grid = {"mean": np.linspace(-1, 1, 25), "scale": np.geomspace(0.5, 4, 40)}
    sel = bp.sweep_prior(model, grid, **QUIET)
    mean, scale = np.array(sel.names).T
    assert sel.table.index.names == ["mean", "scale"]
    np.testing.assert_array_equal(scale[:40], grid["scale"])
    truth = stats.norm.logpdf(2, mean, np.hypot(1, scale))
    np.testing.assert_allclose(sel.table["log_evidence"], truth, atol=0.05)
    assert "end of the grid of mean" in repr(sel)
    assert sel.idata.posterior["theta"].size == 4000
    assert sum("evidence" in vars(posterior) for posterior in sel._posteriors) < 12
    sel.save(tmp_path / "grid.nc")
    assert bp.load(tmp_path / "grid.nc").best == sel.best


def test_mistakes_are_named():
    with pm.Model() as model:
        pm.Data("unused", 1.0)
        theta = pm.Normal("theta", pm.Data("whole", np.array([1]))[0], pm.Data("scale", 1.0))
        pm.Normal("x", theta, 1, observed=pm.Data("data", 2.0))
    for grid, message in [
        ({"scael": [1, 2]}, "Did you mean 'scale'"),
        ({"data": [1, 2]}, "observed data of 'x'"),
        ({"unused": [1, 2]}, "No prior reads"),
        ({"whole": [0.5, 1]}, "holds integers"),
        ({"scale": [1, 1]}, "repeats"),
        ({"scale": [1, np.nan]}, "finite numbers"),
        ({"scale": np.arange(1, 10**6)}, "limit is 10,000"),
        ({"scale": [1, -1, 2]}, "Candidate -1"),
    ]:
        with pytest.raises(ValueError, match=message):
            bp.sweep_prior(model, grid, **QUIET)


def test_reusing_its_draws_does_not_move_an_exact_fit():
    table = bp.sweep_prior(normal_means(X), {"scale": SCALES}, **QUIET).table
    scores = (table["log_evidence"] - normal_means_log_evidence(X, SCALES)) / table["se"]
    assert scores[table["method"] != "reused"].abs().max() < 4


@pytest.mark.slow
def test_the_errors_of_reused_candidates_and_of_their_gaps_are_honest():
    model, truth = normal_means(X), normal_means_log_evidence(X, SCALES)
    after = np.exp(truth) / np.exp(truth).sum()
    tables = [
        bp.sweep_prior(model, {"scale": SCALES}, random_seed=seed, progressbar=False).table
        for seed in range(60)
    ]
    for value, error, exact in [
        ("log_evidence", "se", truth),
        ("posterior_weight", "posterior_weight_se", after),
    ]:
        scores = np.array([(table[value] - exact) / table[error] for table in tables])
        assert np.mean(np.abs(scores) < 2) > 0.9
        assert scores.std() > 0.5
