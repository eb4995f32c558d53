import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln

import bayesprior as bp
from bayesprior.missing.categorical.indicators import ResponseModel
from tests.missing.table.tables import (
    QUESTIONS,
    SHY,
    assert_same_posterior,
    chile,
    dropout,
    from_counts,
    slovenia,
)


def log_beta(*alpha):
    return gammaln(alpha).sum() - gammaln(sum(alpha))


def evaluate(model, name, **values):
    given = {model[key]: value for key, value in values.items()}
    return model[name].eval(given, mode="FAST_COMPILE", on_unused_input="ignore")


@pytest.mark.parametrize("method", ["nuts", "smc"])
@pytest.mark.long
def test_pymc_samplers_agree_with_exact(method, capfd):
    table = chile()
    for mechanism in [bp.MAR(), bp.MNAR(odds={"vote": {"N": 3}})][: 1 + (method == "nuts")]:
        fit = table.fit(mechanism, method, random_seed=1, progressbar=False)
        slack = 0.1 * (method == "smc")  # resampled particles overstate their own sample size
        assert_same_posterior(fit, table.fit(mechanism, random_seed=1), "vote", "sex", slack)
    assert capfd.readouterr() == ("", "")


@pytest.mark.long
def test_nuts_agrees_with_gibbs_on_slovenia():
    table = slovenia()
    fits = [table.fit(method=method, random_seed=1) for method in ("nuts", "gibbs")]
    assert_same_posterior(*fits, QUESTIONS[1:])
    assert "diverging" in fits[0].idata["sample_stats"]


def test_every_mechanism_observes_the_same_counts():
    table = dropout()
    mechanisms = [bp.MCAR(), bp.MAR(), bp.MAR(on=[]), bp.MNAR(odds={"c": {1: 2}})]
    models = [table.model(mechanism) for mechanism in mechanisms]
    counts = [model.rvs_to_values[model["pattern_counts"]].data for model in models]
    assert all(np.array_equal(one, counts[0]) for one in counts)
    assert dict(zip(models[0].coords["pattern"], counts[0], strict=True))["0, 1, ?"] == 50
    shapes = [len(model.coords["response_rate"]) for model in models]
    assert shapes == [2, 6, 3, 6]


def test_evidence_of_dropout_equals_its_closed_form():
    counts = {"00": 9, "01": 2, "10": 3, "11": 4, "0?": 1, "1?": 8, "??": 5}
    table = from_counts(counts, prior=4)
    cells = log_beta(14, 17) + log_beta(10, 3) + log_beta(4, 5) - log_beta(1, 1, 1, 1)
    indicators = log_beta(28, 6) + log_beta(12, 2) + log_beta(8, 9)
    orderings = gammaln(33) - gammaln(np.array(list(counts.values())) + 1).sum()
    evidence = bp.log_evidence(table.model(bp.MAR()), random_seed=1, progressbar=False)
    assert_allclose(evidence.value, cells + indicators + orderings, atol=4 * evidence.se + 1e-4)


@pytest.mark.long
def test_select_prior_weighs_dirichlet_priors():
    counts = {"0": 30, "1": 4, "?": 10}
    models = {str(total): from_counts(counts, prior=total).model() for total in (1, 50)}
    evidence = bp.select_prior(models, random_seed=1, progressbar=False).table["log_evidence"]
    exact = log_beta(30.5, 4.5) - log_beta(0.5, 0.5) - log_beta(55, 29) + log_beta(25, 25)
    assert_allclose(evidence["1"] - evidence["50"], exact, atol=0.05)


def test_mar_with_nothing_to_depend_on_cannot_be_weighed_against_mcar():
    table = from_counts({"0": 5, "1": 3, "?": 2})
    with pytest.raises(bp.ModelError, match="nothing to depend on"):
        bp.select_prior({"MCAR": table.model(bp.MCAR()), "MAR": table.model(bp.MAR())})


def test_survey_weights_have_no_evidence():
    frame = pd.DataFrame({"y": ["a", "b", None], "w": [1.5, 2, 1]})
    model = bp.IncompleteTable(frame, "y", survey_weights="w").model()
    with pytest.raises(bp.ModelError, match="pseudo-likelihood"):
        bp.log_evidence(model, potentials={"pattern_counts": "likelihood"})
    with pytest.raises(bp.ModelError, match="pseudo-likelihood"):
        bp.log_evidence(bp.with_priors(model), potentials={"pattern_counts": "likelihood"})
    with pytest.raises(bp.ModelError, match="pseudo-likelihood"):
        bp.select_prior({"one": model, "two": model})


@pytest.mark.long
def test_the_likelihood_never_sees_the_odds():
    prior = pm.LogNormal.dist(1, 0.5)
    model = dropout().model(bp.MNAR(odds={"c": {1: prior}}))
    logp, point = model.compile_logp(mode="FAST_COMPILE"), model.initial_point()
    logps = [logp(point | {"odds_c[1]_log__": np.array(at)}) for at in (1.0, 3.0)]
    assert_allclose(np.diff(logps), np.diff(stats.norm(1, 0.5).logpdf([1, 3])))
    assert prior.name is None


def test_the_model_extrapolates_as_collapse_does():
    table = dropout()
    mechanism = bp.MNAR({"b": {0: 5}}, {"c": {0: 0.6, 1: 0.4}}, 30)
    answered, blank = (1 + ResponseModel(table.cases, mechanism).counts).T
    found = evaluate(
        table.model(mechanism),
        "probability",
        cells=table.mode(table.variables).to_numpy(),
        response_rates=answered / (answered + blank),
        **{"shares_c[free]": [0.6, 0.4]},
    )
    expected = table.fit(mechanism, "laplace", random_seed=1).mode(table.variables)
    assert_allclose(found.ravel(), expected, atol=1e-9)


def test_a_model_built_inside_another_is_its_own():
    with pm.Model() as outer:
        model = chile().model(bp.MNAR(shares=SHY))
    assert not outer.free_RVs
    assert model["probability"].type.ndim == 2


def test_the_predictive_check_faults_mcar_only_where_it_is_wrong():
    table = from_counts({"00": 400, "01": 400, "0?": 50, "10": 200, "11": 200, "1?": 450})
    worst = {}
    for mechanism in (bp.MCAR(), bp.MAR(), bp.MNAR(odds={"b": {1: 9}})):
        tree = table.fit(mechanism, random_seed=1).posterior_predictive(1)
        draws = tree["posterior_predictive"]["pattern_counts"]
        assert (draws.sum("pattern") == 1700).all()
        gap = draws.mean(("chain", "draw")) - tree["observed_data"]["pattern_counts"]
        worst[type(mechanism)] = float(abs(gap / draws.std(("chain", "draw"))).max())
    assert worst[bp.MCAR] > 5
    assert worst[bp.MAR] == worst[bp.MNAR] < 0.2
