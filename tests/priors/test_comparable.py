import numpy as np
import pymc as pm
import pytest

import bayesprior as bp
from tests.priors.cases import QUIET, normal_and_cauchy

Y = np.array([0.0, 1.0, 3.0])


def model_of(likelihood):
    with pm.Model() as model:
        likelihood(pm.Gamma("rate", 2, 1))
    return model


def normal(rate, y=Y, name="y"):
    pm.Normal(name, rate, 1, observed=y)


def censored(rate, upper):
    pm.Censored("y", pm.Normal.dist(rate, 1), None, upper, observed=Y)


def clipped(mu, size):
    return pm.math.clip(pm.Normal.dist(mu, 1, size=size), -10, 3)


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
        (lambda rate: pm.CustomDist("y", rate, dist=clipped, observed=Y), "a probability and"),
    ],
)
def test_different_data_or_measures_are_refused(other, message):
    with pytest.raises(bp.ModelError, match=message):
        bp.select_prior({"a": model_of(normal), "b": model_of(other)}, **QUIET)


def test_a_density_on_the_simplex_is_not_one_on_all_of_space():
    shares = np.array([0.2, 0.3, 0.5])
    simplex = model_of(lambda rate: pm.Dirichlet("y", rate * np.ones(3), observed=shares))
    with pytest.raises(bp.ModelError, match="different spaces"):
        bp.select_prior({"a": simplex, "b": model_of(lambda rate: normal(rate, shares))}, **QUIET)


def test_other_likelihoods_of_the_same_measure_are_compared():
    candidates = {
        "plain": model_of(normal),
        "unreached limit": model_of(lambda rate: censored(rate, 9)),
        "in pm.Data": model_of(lambda rate: normal(rate, pm.Data("data", Y))),
    }
    assert np.ptp(bp.select_prior(candidates, **QUIET).table["log_evidence"].to_numpy()) < 1e-6


def test_data_in_a_potential_must_be_the_same():
    def hidden(y):
        return model_of(lambda rate: pm.Potential("fit", pm.logp(pm.Normal.dist(rate, 1), y)))

    roles = {"potentials": {"fit": "likelihood"}}
    with pytest.raises(bp.ModelError, match="Potential 'fit' differs"):
        bp.select_prior({"a": hidden(Y), "b": hidden(Y + 1)}, **roles, **QUIET)
    other = bp.with_priors(hidden(Y), rate=pm.Exponential.dist(1))
    sel = bp.select_prior({"a": hidden(Y), "b": other}, **roles, **QUIET)
    assert sel.fits["a"].value == pytest.approx(bp.log_evidence(model_of(normal)).value)


def test_a_model_can_carry_a_note_or_a_refusal():
    def refuse(candidates):
        raise bp.ModelError("Not these two.")

    candidates = normal_and_cauchy(1)
    candidates["normal"].review_candidates = lambda models: [f"{len(models)} models."] * 2
    candidates["normal"] = bp.with_priors(candidates["normal"], theta=pm.Normal.dist())
    assert bp.select_prior(candidates, **QUIET).notes == ("2 models.",)
    candidates["cauchy"].review_candidates = refuse
    with pytest.raises(bp.ModelError, match="Not these two"):
        bp.select_prior(candidates, **QUIET)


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
