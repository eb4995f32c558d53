"""What `log_evidence` promises besides the number."""

import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesprior as bp
from bayesprior.evidence.checks.audit import audit
from bayesprior.evidence.checks.draws import pareto_k
from tests import problems
from tests.evidence.checking import assert_evidence, estimated

METHODS = ["quadrature", "bridge", "smc", "laplace"]
Y = np.array([1.0, -2.0])


@pytest.fixture
def model():
    with pm.Model(coords={"unit": ["<b>a</b>", "中"]}) as model:
        theta = pm.Normal("theta", 0, pm.Data("scale", 1.0), dims="unit")
        pm.Deterministic("double", 2 * theta, dims="unit")
        pm.Normal("y", theta, 1, observed=pm.Data("y_values", Y), dims="unit")
    return model


def truth(y=Y, scale=1):
    return stats.norm.logpdf(y, 0, np.hypot(1, scale)).sum()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gives_labelled_draws(model, method, tmp_path, capfd):
    evidence = bp.log_evidence(model, method=method, random_seed=1, progressbar=False)
    assert capfd.readouterr() == ("", "")
    assert (evidence.method, evidence.value) == (method, pytest.approx(truth(), abs=0.01))
    assert np.isnan(evidence.se) == (method == "laplace")
    summary = az.summary(evidence.idata, round_to="none")
    assert summary.loc["double[中]", "mean"] == pytest.approx(-2, abs=0.12)
    assert summary.loc["theta[中]", "sd"] == pytest.approx(0.5**0.5, rel=0.06)
    np.testing.assert_array_equal(evidence.idata.observed_data["y"], Y)
    assert evidence.idata.constant_data["scale"] == 1
    evidence.idata.to_netcdf(tmp_path / "draws.nc")

    again = bp.log_evidence(model, method=method, random_seed=1)
    assert again.value == evidence.value
    assert again.idata.identical(evidence.idata)
    evidence.save(tmp_path / "evidence.nc")
    for copy in (bp.load(tmp_path / "evidence.nc"), pickle.loads(pickle.dumps(evidence))):
        assert (copy.value, repr(copy)) == (evidence.value, repr(evidence))
        assert copy.idata.posterior.equals(evidence.idata.posterior)


def test_result_is_frozen(model):
    evidence = bp.log_evidence(model)
    with pytest.raises(dataclasses.FrozenInstanceError):
        evidence.value = 0
    with pytest.raises(TypeError):
        evidence.diagnostics["draws"] = 0


@pytest.mark.long
@pytest.mark.parametrize("method", ["quadrature", "bridge"])
def test_changes_to_a_model_are_seen(model, method):
    assert_evidence(model, truth(), method=method)
    pm.set_data({"scale": 3.0, "y_values": Y + 1}, model=model)
    assert_evidence(model, truth(Y + 1, 3), method=method)
    with model:
        pm.Normal("more", observed=1.0)
    assert_evidence(model, truth(Y + 1, 3) + stats.norm.logpdf(1), method=method)


def test_resized_data_are_seen():
    with pm.Model() as model:
        y = pm.Data("values", np.zeros(1))
        pm.Normal("y", pm.Normal("theta", shape=y.shape), 1, observed=y)
    assert_evidence(model, truth(np.zeros(1)))
    pm.set_data({"values": Y}, model=model)
    assert_evidence(model, truth())


def test_arrays_edited_in_place_are_seen():
    shift = np.zeros(2)
    with pm.Model() as model:
        pm.CustomDist(
            "y",
            pm.Normal("theta", shape=2),
            logp=lambda y, mu: pm.logp(pm.Normal.dist(mu + shift), y),
            observed=Y,
        )
    for value in (0, 1, 0):
        shift[:] = value
        assert_evidence(model, truth(Y - value))


def test_changed_data_are_audited_again():
    with pm.Model() as model:
        pm.Poisson("y", pm.Normal("rate", pm.Data("mean", 20.0)), observed=20)
    target = audit(model)
    with pytest.raises(bp.ModelError, match="'y' needs"):
        target.with_data({"mean": 1.0})


def test_other_data_leave_the_model_alone(model):
    target = audit(model).with_data({"scale": 2})
    assert estimated(pickle.loads(pickle.dumps(target))).value == pytest.approx(truth(scale=2))
    assert model["scale"].get_value() == 1
    with pytest.raises(bp.ModelError, match="Did you mean 'scale'"):
        target.with_data({"scal": 2})


@pytest.mark.long
def test_more_draws_meet_a_smaller_tolerance():
    evidence = assert_evidence(*problems.eight_schools(), 1e-5, most_se=0.003, tolerance=0.003)
    assert evidence.diagnostics["draws"] > 4000


def test_unreachable_tolerance_raises_with_the_estimate(model):
    with pytest.raises(bp.EvidenceError, match="above the tolerance") as refusal:
        bp.log_evidence(model, method="smc", tolerance=1e-7, draws=200, random_seed=1)
    estimate = pickle.loads(pickle.dumps(refusal.value)).estimate
    assert estimate.value == pytest.approx(truth(), abs=4 * estimate.se)
    assert estimate.diagnostics["draws"] == 16 * 4 * 200


def test_refining_goes_on_after_pickling():
    model, value = problems.eight_schools()
    estimator = estimated(audit(model, random_seed=1))
    copy, goal = pickle.loads(pickle.dumps(estimator)), estimator.se / 1.5
    estimator, copy = estimator.refined(goal), copy.refined(goal)
    assert estimator.se <= goal
    assert copy.value == estimator.value == pytest.approx(value, abs=4 * goal)


def test_threads_give_the_same_results():
    def run(scale):
        return bp.log_evidence(models[scale], random_seed=1).value

    models = {scale: problems.eight_schools(scale=scale).model for scale in (1, 5, 25)}
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, models)) == list(map(run, models))


def test_model_comes_from_the_context(model):
    with model:
        assert bp.log_evidence().value == pytest.approx(truth())
    assert set(model.named_vars) == {"scale", "theta", "double", "y_values", "y"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "brige"}, "Did you mean 'bridge'"),
        ({"tolerance": 0}, "tolerance must"),
        ({"tolerance": np.nan}, "tolerance must"),
        ({"draws": 10}, "draws must"),
        ({"chains": 1.5}, "chains must"),
        ({"cores": 0}, "cores must"),
        ({"method": "smc", "idata": object()}, "cannot use `idata`"),
        ({"potentials": {"x": "prior"}}, "no Potential"),
    ],
)
def test_bad_arguments(model, options, message):
    with pytest.raises(ValueError, match=message):
        bp.log_evidence(model, **options)


@pytest.mark.parametrize("method", ["quadrature", "bridge", "laplace"])
def test_methods_that_cannot_take_a_discrete_variable(method):
    with pm.Model() as model:
        pm.Normal("y", pm.Bernoulli("z", 0.5), observed=1.0)
    with pytest.raises(bp.ModelError, match=r"'z'.*'smc'"):
        bp.log_evidence(model, method=method)


def test_laplace_matches_its_formula():
    """For a Gamma prior and no data, it is Stirling's approximation over the Gamma function."""
    with pm.Model() as model:
        pm.Gamma("x", 3, 2, shape=4)
    stirling = 0.5 * np.log(2 * np.pi / 3) + 3 * np.log(3) - 3 - np.log(2)
    assert bp.log_evidence(model, method="laplace").value == pytest.approx(4 * stirling, abs=1e-4)


def test_laplace_refuses_a_funnel():
    with pytest.raises(bp.EvidenceError, match="smooth peak"):
        bp.log_evidence(problems.eight_schools(centred=True).model, method="laplace", random_seed=1)


def test_pareto_k():
    weights = stats.genpareto.rvs(0.8, size=100_000, random_state=0)
    assert pareto_k(weights) == pytest.approx(0.8, abs=0.2)
    assert pareto_k(np.ones(1000)) < 0


GAPPY = np.array([1.0, np.nan, 2.0])


def in_data(slope):
    x = pm.Data("x", np.ones(3))
    pm.set_data({"x": GAPPY})
    pm.Normal("y", slope * x, 1, observed=[1.0, 0.0, 1.0])


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda b: pm.Normal("y", b * GAPPY, 1, observed=[1.0, 0.0, 1.0]),
        lambda b: pm.Normal("y", b, GAPPY, observed=[1.0, 0.0, 1.0]),
        lambda b: pm.Bernoulli("y", logit_p=np.c_[GAPPY, GAPPY] @ (b * [1, 2]), observed=[1, 0, 1]),
        lambda b: pm.ZeroInflatedPoisson("y", 0.5, pm.math.exp(b * GAPPY), observed=[1, 0, 1]),
        in_data,
    ],
)
def test_a_nan_covariate_is_named(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("b"))
    with pytest.raises(bp.ModelError, match=r"'y' reads NaN from .* first at position 1"):
        bp.log_evidence(model)


def test_a_nan_set_in_observed_data_is_named():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b"), 1, observed=pm.Data("seen", np.ones(3)))
        pm.set_data({"seen": GAPPY})
    with pytest.raises(bp.ModelError, match="The data of 'y' hold NaN"):
        bp.log_evidence(model)


def test_a_nan_that_the_model_fills_is_no_fault():
    with pm.Model() as model:
        x = pm.math.switch(np.isnan(GAPPY), 0.0, GAPPY)
        pm.Normal("y", pm.Normal("b") * x, 1, observed=np.ones(3))
    truth = stats.multivariate_normal.logpdf(np.ones(3), cov=np.outer(*[[1, 0, 2]] * 2) + np.eye(3))
    assert bp.log_evidence(model).value == pytest.approx(truth)


def test_a_variable_named_chain():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("chain"), 1, observed=1.0)
    with pytest.raises(bp.ModelError, match="ArviZ needs the name 'chain'"):
        bp.log_evidence(model)
