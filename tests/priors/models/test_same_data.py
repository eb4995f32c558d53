from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayesprior as bp
from tests.priors.cases import QUIET

Y = np.array([0.0, 1.0, 3.0])


def model_of(likelihood):
    with pm.Model() as model:
        likelihood(pm.Gamma("rate", 2, 1))
    return model


def normal(rate, y=Y, name="y"):
    pm.Normal(name, rate, 1, observed=y)


def censored(rate, upper):
    pm.Censored("y", pm.Normal.dist(rate, 1), None, upper, observed=Y)


def function_of_normal(function):
    def dist(mu, size):
        return function(pm.Normal.dist(mu, 1, size=size))

    return lambda rate: pm.CustomDist("y", rate, dist=dist, observed=Y)


def censored_mixture(rate):
    parts = [pm.Censored.dist(pm.Normal.dist(mu, 1), 0, None) for mu in (rate, -rate)]
    pm.Mixture("y", [0.5, 0.5], parts, observed=Y)


def poisson_as_float(rate):
    pm.CustomDist("y", rate, dist=lambda mu, size: 1.0 * pm.Poisson.dist(mu, size=size), observed=Y)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda rate: normal(rate, Y + 1e-9), "values of 'y' differ"),
        (lambda rate: normal(rate, Y[:2]), "values of 'y' differ"),
        (lambda rate: normal(rate, pm.Data("data", 2 * Y)), "values of 'y' differ"),
        (lambda rate: normal(rate, name="z"), "observes 'y'"),
        (lambda rate: (normal(rate), normal(rate, name="extra")), "observes 'extra'"),
        (lambda rate: pm.Poisson("y", rate, observed=Y), "a probability and the other a density"),
        (lambda rate: censored(rate, 3), "a probability and"),
        (lambda rate: pm.HurdleGamma("y", 0.5, 2, rate, observed=Y), "a probability and"),
        (function_of_normal(lambda x: pt.clip(x, -10, 3)), "a probability and"),
        (function_of_normal(lambda x: 1 + pt.clip(x, -10, 2)), "a probability and"),
        (function_of_normal(lambda x: pt.maximum(x, 0)), "a probability and"),
        (function_of_normal(pt.round), "a probability and"),
        (function_of_normal(pt.floor), "a probability and"),
        (censored_mixture, "a probability and"),
        (poisson_as_float, "a probability and"),
    ],
)
def test_different_data_or_measures_are_refused(other, message):
    with pytest.raises(bp.ModelError, match=message):
        bp.select_prior({"a": model_of(normal), "b": model_of(other)}, **QUIET)


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_the_same_values_with_blanks_in_other_places_are_other_data():
    first, moved = (model_of(partial(normal, y=np.insert(Y, at, np.nan))) for at in (0, 1))
    with pytest.raises(bp.ModelError, match="values of 'y_observed' differ"):
        bp.select_prior({"a": first, "b": moved}, **QUIET)
    copy = bp.with_priors(first, rate=pm.Gamma.dist(2, 1))
    sel = bp.select_prior({"a": first, "b": copy}, **QUIET)
    assert sel.table["posterior_weight"].tolist() == [0.5, 0.5]


def with_covariates():
    with pm.Model() as model:
        slope = pm.Normal("slope", pm.Data("u", [0.1, 0.2]).sum(), pm.Data("scale", 1.0))
        pm.Normal("y", slope * pm.Data("x", [1.0, 2, 3]), pm.Data("noise", 1.0), observed=Y)
    return model


@pytest.mark.parametrize("change", [{"x": [3.0, 0, -5]}, {"noise": 2.0}, {"u": [1.0, 2.0]}])
@pytest.mark.parametrize("changed", ["original", "copy"])
def test_set_data_that_reached_one_copy_alone_is_refused(change, changed):
    model = with_covariates()
    prior = pm.Cauchy.dist(model["u"].sum(), 1)
    candidates = {"original": model, "copy": bp.with_priors(model, slope=prior).copy()}
    pm.set_data(change, model=candidates[changed])
    for compare in (bp.select_prior, bp.mixture_model):
        with pytest.raises(bp.ModelError, match=f"pm.Data '{next(iter(change))}' differs"):
            compare(candidates)


def test_hyperparameters_and_the_covariates_of_separate_models_may_differ():
    model, other = with_covariates(), with_covariates()
    copy = bp.with_priors(model)
    pm.set_data({"scale": 2.0}, model=copy)
    pm.set_data({"x": [3.0, 0, -5]}, model=other)
    sel = bp.select_prior({"model": model, "copy": copy, "other": other}, **QUIET)
    truth = [
        stats.multivariate_normal.logpdf(Y, 0.3 * np.array(x), s**2 * np.outer(x, x) + np.eye(3))
        for x, s in (([1, 2, 3], 1), ([1, 2, 3], 2), ([3, 0, -5], 1))
    ]
    assert sel.table["log_evidence"].tolist() == pytest.approx(truth)


def test_a_rounded_normal_can_be_weighed_against_a_poisson():
    candidates = {
        "rounded": model_of(function_of_normal(pt.round)),
        "poisson": model_of(lambda rate: pm.Poisson("y", rate, observed=Y)),
    }
    truth = np.log(120 / 4**6 / 6)  # Gamma(6) / 4^6, over 0! 1! 3!
    assert bp.select_prior(candidates, **QUIET).fits["poisson"].value == pytest.approx(truth)


def test_a_density_on_the_simplex_is_not_one_on_all_of_space():
    shares = np.array([0.2, 0.3, 0.5])
    simplex = model_of(lambda rate: pm.Dirichlet("y", rate * np.ones(3), observed=shares))
    with pytest.raises(bp.ModelError, match="different spaces"):
        bp.select_prior({"a": simplex, "b": model_of(lambda rate: normal(rate, shares))}, **QUIET)


def test_other_likelihoods_of_the_same_measure_are_compared():
    candidates = {
        "plain": model_of(normal),
        "unreached limit": model_of(lambda rate: censored(rate, 9)),
        "shifted": model_of(function_of_normal(lambda x: pt.clip(x - 6, -99, 3) + 6)),
        "in pm.Data": model_of(lambda rate: normal(rate, pm.Data("data", Y))),
    }
    assert np.ptp(bp.select_prior(candidates, **QUIET).table["log_evidence"].to_numpy()) < 1e-6


def test_data_in_a_potential_must_be_the_same():
    def hidden(y):
        return model_of(lambda rate: pm.Potential("fit", pm.logp(pm.Normal.dist(rate, 1), y)))

    roles = {"potentials": {"fit": "likelihood"}}
    with pytest.raises(bp.ModelError, match="Potential 'fit' may differ"):
        bp.select_prior({"a": hidden(Y), "b": hidden(Y + 1)}, **roles, **QUIET)
    other = bp.with_priors(hidden(Y), rate=pm.Exponential.dist(1))
    sel = bp.select_prior({"a": hidden(Y), "b": other}, **roles, **QUIET)
    assert sel.fits["a"].value == pytest.approx(bp.log_evidence(model_of(normal)).value)


def test_what_is_not_a_dict_of_models():
    model = model_of(normal)
    with pytest.raises(TypeError, match="dict of name to"):
        bp.select_prior([model])
    with pytest.raises(TypeError, match="with_priors"):
        bp.select_prior({"a": pm.Normal.dist()})
    with pytest.raises(ValueError, match="no candidates"):
        bp.select_prior({})
    with pytest.raises(ValueError, match="Did you mean 'bridge'"):
        bp.select_prior({"a": model}, method="brige")
