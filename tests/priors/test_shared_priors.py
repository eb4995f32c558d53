"""A sweep against another hypothesis varies what the two share in both."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesprior as bp

Y = np.array([0.9, 0.1, 1.4, -0.3, 1.1, 0.6])
SCALES = [0.05, 0.5, 5]


def studies(has_effect=True, scale=lambda: pm.Data("scale", 0.5), family=pm.HalfNormal):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, pm.Data("width", 1.0)) if has_effect else 0
        pm.Normal("y", mu, pm.math.sqrt(family("tau", scale()) ** 2 + 0.04), observed=Y)
    return model


def log_evidence(width, scale, family=stats.halfnorm):
    """With mu integrated out, on a grid of log tau."""
    tau = np.exp(np.arange(-12, 5, 0.01))
    covariances = (tau**2 + 0.04)[:, None, None] * np.eye(6) + width**2
    log = -0.5 * (
        np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.inv(covariances) @ Y @ Y
    )
    return special.logsumexp(log + family.logpdf(tau, 0, scale), b=0.01 * tau)


@pytest.fixture(scope="module")
def sweep():
    return bp.sweep_prior(studies(), {"scale": SCALES}, random_seed=1)


def test_the_null_follows_the_scale_that_it_shares(sweep, tmp_path):
    expected = [log_evidence(1, scale) - log_evidence(0, scale) for scale in SCALES]
    assert np.exp(expected) == pytest.approx([304_000, 3.32, 1.76], rel=0.005)
    sweep.save(tmp_path / "sweep.nc")
    for null in (bp.with_priors(studies(), mu=0), studies(has_effect=False)):
        for own in (sweep, bp.load(tmp_path / "sweep.nc")):
            found = own.bayes_factors(null)
            assert found["log_bayes_factor"].tolist() == pytest.approx(expected, abs=1e-3)
            assert found.attrs["varied_in_both"] == ["scale"]
    axes = bp.plot_sweep(sweep, against=null).axes[0]
    assert axes.lines[0].get_ydata().tolist() == pytest.approx(expected, abs=1e-3)
    assert "scale varied in both" in axes.get_title()


def test_only_the_shared_one_of_two_hyperparameters_moves_the_null():
    model = studies()
    both = bp.sweep_prior(model, {"width": [0.5, 2], "scale": [1, 0.2]}, random_seed=1)
    found = both.bayes_factors(bp.with_priors(model, mu=0))["log_bayes_factor"]
    expected = [log_evidence(width, scale) - log_evidence(0, scale) for width, scale in both.names]
    assert found.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("other", "own"),
    [
        (lambda: bp.with_priors(studies(), mu=0, tau=pm.HalfNormal.dist(2)), log_evidence(0, 2)),
        (lambda: studies(scale=lambda: pm.Data("scale", 2.0)), log_evidence(1, 2)),
        (lambda: studies(False, lambda: 1, pm.HalfCauchy), log_evidence(0, 1, stats.halfcauchy)),
    ],
)
def test_a_prior_of_its_own_stays(sweep, other, own):
    expected = [log_evidence(1, scale) - own for scale in SCALES]
    found = sweep.bayes_factors(other())["log_bayes_factor"]
    assert found.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: studies(False, lambda: 0.5), "no pm.Data 'scale'"),
        (lambda: studies(False, lambda: pm.Data("scale", 2.0)), "unclear whether they share"),
        (lambda: bp.log_evidence(studies(False)), "an Evidence cannot follow"),
    ],
)
def test_a_null_that_cannot_follow_is_refused(sweep, other, cause):
    with pytest.raises(bp.ModelError, match=cause):
        sweep.bayes_factors(other())


def test_a_bambi_null_follows_too():
    bmb, frame = pytest.importorskip("bambi"), pd.DataFrame({"y": Y, "x": np.arange(6) - 2.5})
    priors = {name: bmb.Prior("Normal", mu=0, sigma=1) for name in ("Intercept", "x")}
    model = bmb.Model("y ~ x", frame, priors=priors | {"sigma": 0.5})
    alone = bmb.Model("y ~ 1", frame, priors={"Intercept": priors["Intercept"], "sigma": 0.5})
    sweep = bp.sweep_prior(model, {"Intercept.sigma": [0.1, 10]}, random_seed=1)
    # The predictor is centred, so the intercept's prior has no part in the Bayes factor.
    slope, error = frame["x"] @ Y / 17.5, 0.5 / 17.5**0.5
    expected = stats.norm.logpdf(slope, 0, np.hypot(1, error)) - stats.norm.logpdf(slope, 0, error)
    for null in (alone, bp.with_priors(model, x=0)):
        found = sweep.bayes_factors(null)["log_bayes_factor"]
        assert found.tolist() == pytest.approx([expected] * 2, abs=1e-3)
