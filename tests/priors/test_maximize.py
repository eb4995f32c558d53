import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesprior as bp
from tests.priors.cases import QUIET, normal_means, normal_means_log_evidence

X = np.array([2.5, -1.0, 0.4, 3.1, -2.2, 0.9])


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.long
def test_the_closed_form_for_normal_means(centred):
    model = normal_means(X, centred)
    found = bp.maximize_evidence(model, {"scale": (0.1, 50)}, method="smc", **QUIET)
    scale = np.sqrt(np.mean(X**2) - 1)
    assert found.values["scale"] ** 2 == pytest.approx(scale**2, rel=0.05)
    assert found.values["scale"] == pytest.approx(scale, abs=4 * found.se["scale"])
    assert found.evidence.value == pytest.approx(normal_means_log_evidence(X, [scale])[0], abs=0.05)
    assert not found.at_limit
    assert model["scale"].get_value() == 1


def test_an_optimum_on_a_limit_is_said_to_be():
    found = bp.maximize_evidence(normal_means(X / 4), {"scale": (0.1, 50)}, **QUIET)
    assert (found.values, found.at_limit) == ({"scale": 0.1}, {"scale": "lower"})
    assert "lower limit" in repr(found)


@pytest.mark.long
@pytest.mark.parametrize("x", [X[[0, 4]], X], ids=["quadrature", "pooled"])
def test_two_hyperparameters(x):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Data("mean", 0.0), pm.Data("scale", 1.0), shape=len(x))
        pm.Normal("x", theta, 1, observed=x)
    found = bp.maximize_evidence(model, {"mean": (-5, 5), "scale": (0.2, 20)}, **QUIET)
    assert found.values["mean"] == pytest.approx(x.mean(), abs=0.05)
    assert found.values["scale"] ** 2 == pytest.approx(x.var() - 1, rel=0.05)


@pytest.mark.long
def test_a_limit_of_the_support():
    with pm.Model() as model:
        pm.Normal("x", pm.Uniform("theta", 0, pm.Data("top", 1.0)), 1, observed=3.0)
    found = bp.maximize_evidence(model, {"top": (0.5, 20)}, **QUIET)
    tops = np.linspace(3, 6, 3001)
    evidence = (stats.norm.cdf(tops, 3) - stats.norm.cdf(0, 3)) / tops
    assert found.values["top"] == pytest.approx(tops[evidence.argmax()], abs=2e-3)


@pytest.mark.parametrize("limits", [(2, 1), (0, np.inf), (1, 2, 3)])
def test_bad_limits(limits):
    with pytest.raises(ValueError, match="limits of 'scale'"):
        bp.maximize_evidence(normal_means(X), {"scale": limits})
