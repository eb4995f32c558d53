from itertools import product

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import QUIET, with_nuisance

PREDICTORS = ["a", "b", "c"]
RNG = np.random.default_rng(3)
X = RNG.normal(size=(20, 3))
Y = X @ [0.8, 0.3, 0] + RNG.normal(size=20)
SUBSETS = list(product([False, True], repeat=3))


def regression(kept):
    labels = [name for name, is_in in zip(PREDICTORS, kept, strict=True) if is_in]
    with pm.Model(coords={"predictor": labels} if labels else None) as model:
        mean = X[:, kept] @ pm.Normal("beta", dims="predictor") if labels else 0
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=Y)
    return model


def regression_evidence(kept):
    def given(sigma):
        covariance = X[:, kept] @ X[:, kept].T + sigma**2 * np.eye(len(Y))
        return stats.multivariate_normal.pdf(Y, cov=covariance) * stats.halfnorm.pdf(sigma, 0, 2)

    return integrate.quad(given, 0.2, 6, epsabs=0)[0]


def one_mean(x=1.5, likelihood=pm.Normal):
    with pm.Model() as model:
        likelihood("x", pm.Normal("mu", 0, 2), 1, observed=x)
    return model


@pytest.fixture(scope="module")
def point_null():
    return bp.select_prior({"H0": bp.with_priors(one_mean(), mu=0), "H1": one_mean()}, **QUIET)


def test_the_bayes_factor_of_the_sleep_data(tmp_path):
    models = {"H0": problems.sleep(False).model, "H1": problems.sleep(True).model}
    sel = bp.select_prior(models, [0.9, 0.1], **QUIET)
    found = sel.bayes_factor("H1", "H0")
    assert found.value == pytest.approx(17.25888, rel=1e-5)
    assert "17.26 times as likely under H1 as under H0" in repr(sel.bayes_factor("H0", "H1"))
    text = repr(sel)
    assert text.startswith("Best hypothesis: H1")
    assert text.index("\nH1") < text.index("\nH0")
    found.save(tmp_path / "factor.nc")
    assert bp.load(tmp_path / "factor.nc") == found
    with pytest.raises(ValueError, match="Unknown candidate 'H2'"):
        sel.bayes_factor("H2", "H0")


def test_a_bayes_factor_past_floating_point_still_prints():
    huge = bp.BayesFactor(2000.0, 0.01, "a", "b")
    assert huge.value == np.inf
    assert "3.88e+868" in repr(huge)


@pytest.mark.long
def test_inclusion_in_a_subset_regression_matches_quadrature():
    weights = np.array([0.3 ** sum(kept) * 0.7 ** (3 - sum(kept)) for kept in SUBSETS])
    sel = bp.select_prior({str(kept): regression(kept) for kept in SUBSETS}, weights, **QUIET)
    joint, included = weights * [regression_evidence(kept) for kept in SUBSETS], np.array(SUBSETS)
    truth = (joint @ included) / (joint @ ~included) / (0.3 / 0.7)
    table = sel.inclusion().sort_index()
    assert list(table.index) == ["beta[a]", "beta[b]", "beta[c]"]
    np.testing.assert_allclose(table["prior_probability"], 0.3)
    assert np.all(np.abs(np.log(table["bayes_factor"] / truth)) < 4 * table["se"] + 1e-4)
    p_null = sel.summary("beta").sort_index()["p_null"]
    np.testing.assert_allclose(p_null, 1 - table["posterior_probability"], atol=1e-12)
    with_a = [str(kept) for kept in SUBSETS if kept[0]]
    by_hand = sel.bayes_factor(with_a, [name for name in sel.names if name not in with_a])
    assert by_hand.value == pytest.approx(table.loc["beta[a]", "bayes_factor"])


def test_the_averaged_effect_matches_its_closed_form(point_null, tmp_path):
    null = stats.norm.pdf(1.5) / (stats.norm.pdf(1.5) + stats.norm.pdf(1.5, 0, 5**0.5))
    slab = stats.norm(1.2, 0.8**0.5)
    row = point_null.summary("mu").loc["mu"]
    mean = (1 - null) * 1.2
    upper = optimize.brentq(lambda x: (1 - null) * slab.sf(x) - 0.025, 0, 9)
    assert row["p_null"] == pytest.approx(null)
    assert point_null.inclusion().loc["mu", "bayes_factor"] == pytest.approx((1 - null) / null)
    assert row["mean"] == pytest.approx(mean, abs=4 * row["mcse"])
    assert row["sd"] == pytest.approx(np.sqrt((1 - null) * slab.moment(2) - mean**2), abs=0.03)
    assert row["ci_upper"] == pytest.approx(upper, abs=0.12)
    assert point_null.summary("mu", ci_prob=0.5).loc["mu", "ci_lower"] == 0
    given = point_null.summary("mu", conditional=True).loc["mu"]
    assert given["mean"] == pytest.approx(1.2, abs=4 * given["mcse"])
    point_null.save(tmp_path / "sel.nc")
    loaded = bp.load(tmp_path / "sel.nc")
    assert loaded.summary("mu").equals(point_null.summary("mu"))
    assert repr(loaded) == repr(point_null)


def test_a_variable_that_a_candidate_lacks_takes_the_absent_value(point_null):
    with pm.Model() as null:
        pm.Normal("x", 0, 1, observed=1.5)
    sel = bp.select_prior({"H0": null, "H1": point_null.fits["H1"]}, **QUIET)
    at_zero, at_one = (sel.summary("mu", absent=value).loc["mu"] for value in (0, 1))
    assert at_zero["mean"] == pytest.approx(point_null.summary("mu").loc["mu", "mean"])
    assert at_one["mean"] - at_zero["mean"] == pytest.approx(at_zero["p_null"])


def test_unlabelled_arrays_of_other_lengths_are_not_matched_by_position():
    def model(columns):
        with pm.Model() as built:
            pm.Normal("y", X[:, columns] @ pm.Normal("beta", shape=len(columns)), observed=Y)
        return built

    sel = bp.select_prior({"b": model([1]), "ab": model([0, 1])}, **QUIET)
    assert sel.inclusion().empty
    with pytest.raises(bp.ModelError, match="no labels"):
        sel.summary("beta")


def test_supplied_draws_are_used_and_checked():
    models = {sd: with_nuisance(2, pm.Normal.dist(0, sd)) for sd in (2, 1.9)}
    draws = bp.log_evidence(models[1.9], method="smc", **QUIET).idata
    sel = bp.select_prior(models, idata={1.9: draws}, **QUIET)
    np.testing.assert_allclose(sel.fits[1.9].idata.posterior["theta"], draws.posterior["theta"])
    with pytest.raises(bp.ModelError, match=r"Candidate 2:.*another model"):
        bp.select_prior(models, idata={2: draws}, **QUIET)
    with pytest.raises(TypeError, match="dict of candidate"):
        bp.select_prior(models, idata=draws, **QUIET)


def test_a_finished_evidence_must_be_of_the_same_data(point_null, tmp_path):
    point_null.fits["H1"].save(tmp_path / "fit.nc")
    fit = bp.load(tmp_path / "fit.nc")
    both = bp.select_prior({"H0": point_null.fits["H0"], "H1": fit}, **QUIET)
    assert both.bayes_factor("H1", "H0") == point_null.bayes_factor("H1", "H0")
    with pytest.raises(bp.ModelError, match="observed values of 'x' differ"):
        bp.select_prior({"fit": fit, "other": one_mean(1.6)}, **QUIET)

    def censored(name, mu, sigma, observed):
        pm.Censored(name, pm.Normal.dist(mu, sigma), upper=1.5, observed=observed)

    at_limit = bp.log_evidence(one_mean(likelihood=censored), **QUIET)
    with pytest.raises(bp.ModelError, match="a probability and the other a density"):
        bp.select_prior({"fit": fit, "censored": at_limit}, **QUIET)
    improper = bp.select_prior({"H0": problems.sleep(False).model}, **QUIET).fits["H0"]
    with pytest.raises(bp.ModelError, match="improper"):
        bp.select_prior({"H0": improper, "H1": problems.sleep(True).model}, **QUIET)
