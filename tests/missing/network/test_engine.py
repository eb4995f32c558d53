"""The methods against exact posteriors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln

import bayesprior as bp
from bayesprior.missing.factors import sampling
from tests.missing.network.brute import (
    codes_of,
    conditional,
    exact_posterior,
    joint,
    matching,
    random_network,
    with_blanks,
    with_some_blanks,
)
from tests.reference_data import data_file


@pytest.fixture(scope="module")
def small():
    rng = np.random.default_rng(4)
    truth = random_network(rng, nodes=4, density=1)
    frame = truth.simulate(16, random_seed=rng)
    frame = frame[["x0"]].join(with_some_blanks(frame.drop(columns="x0"), 11, rng))
    return truth, frame, bp.IncompleteNetwork(frame, truth, prior=1)


@pytest.mark.long
@pytest.mark.parametrize("method", ["gibbs", "imputation", "nuts"])
def test_samplers_agree_with_the_mixture_of_dirichlets(small, method):
    truth, frame, net = small
    mean, sd, _ = exact_posterior(truth, frame)
    fit = net.fit(method=method, random_seed=1)
    found, error = fit.summary(), sd / np.sqrt(fit.diagnostics.ess)
    assert fit.method == method
    assert (np.abs(found["mean"] - mean) < 4 * error).all()
    assert (np.abs(found["sd"] - sd) < 5 * error).all()


def log_arrangements(frame):
    return gammaln(len(frame) + 1) - gammaln(frame.value_counts(dropna=False) + 1).sum()


@pytest.mark.parametrize("mechanism", [bp.MCAR(), bp.MAR()])
def test_the_models_likelihood_is_multinomial_in_the_patterns(small, mechanism):
    truth, frame, net = small
    model = net.model(mechanism)
    point = {name: value + 0.3 for name, value in model.initial_point().items()}
    outputs = model.replace_rvs_by_values(
        [model.logp(model["patterns"]), model["missing_rate"], *model.deterministics]
    )
    compiled = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    found, rate, *tables = compiled(point)
    answers = [(joint(truth, tables) * matching(truth, row)).sum() for row in codes_of(frame)]
    blanks = frame.drop(columns="x0").isna().to_numpy()  # at this point all the rates are equal
    indicators = np.log(np.where(blanks, rate[0], 1 - rate[0])).sum()
    assert found == pytest.approx(np.log(answers).sum() + indicators + log_arrangements(frame))


@pytest.mark.slow
def test_evidence_weighs_mcar_against_mar(small):
    net = small[2]
    models = {"MCAR": net.model(bp.MCAR()), "MAR": net.model(bp.MAR())}
    table = bp.select_prior(models, random_seed=1, progressbar=False).table
    gap = table["log_evidence"]["MAR"] - table["log_evidence"]["MCAR"]
    assert abs(gap - net.mcar_test().log_bayes_factor) < 4 * np.hypot(*table["se"])


@pytest.mark.parametrize("method", ["auto", "collapse", "laplace", "gibbs"])
def test_a_missing_leaf_has_the_closed_form(method):
    net = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count", prior=1)
    fit = net.fit(method=method, random_seed=1)
    found = fit.summary("vote", {"sex": "F"}).loc["N"]
    exact = stats.beta(363 + 1 / 3, 104 + 480 + 2 / 3)
    tolerance = 1e-12 if method in ("auto", "collapse") else 4 * exact.std() / np.sqrt(4000)
    assert fit.method == method.replace("auto", "exact")
    assert found["mean"] == pytest.approx(exact.mean(), abs=tolerance)
    assert found["sd"] == pytest.approx(exact.std(), abs=tolerance)
    assert found["ci_lower"] == pytest.approx(exact.ppf(0.025), abs=3 * tolerance)
    assert found["n"] == 947
    whole = fit.summary().sort_index().loc["vote", "sex=F", "N"]
    np.testing.assert_allclose(whole, found[whole.index].astype(float), atol=tolerance)


def test_laplace_matches_gibbs_in_spread_and_in_queries():
    questions = ["secession", "attendance", "independence"]
    edges = [(questions[0], questions[1]), *((q, "independence") for q in questions[:2])]
    net = bp.IncompleteNetwork(bp.datasets.slovenia(), edges, count="count", prior=1)
    laplace, sampled = (net.fit(method=name, random_seed=1) for name in ("laplace", "gibbs"))
    for query in [(), (questions[1:],)]:
        one, other = laplace.summary(*query), sampled.summary(*query)
        np.testing.assert_allclose(one["sd"], other["sd"], rtol=0.2)
        assert (np.abs(one["mean"] - other["mean"]) < 0.25 * other["sd"]).all()


def test_family_collapse_mixes_the_extreme_distributions():
    frame = pd.DataFrame(
        [("a", "x", 6), ("a", "y", 2), ("b", "y", 4), (None, "x", 3), ("a", None, 5)],
        columns=["parent", "child", "n"],
    )
    net = bp.IncompleteNetwork(frame, [("parent", "child")], count="n", prior=1)
    known, possible = np.array([6.5, 2.5]), np.array([8, 5])
    extremes = (known + np.diag(possible)) / (9 + possible[:, None])
    found = net.fit(method="family_collapse").summary("child", {"parent": "a"})
    np.testing.assert_allclose(found["mean"], known / 9 @ extremes)
    dropped = net.fit(bp.MCAR(), "complete_case")
    np.testing.assert_allclose(dropped.mode("parent"), [8.5 / 13, 4.5 / 13])


def test_a_query_is_answered_in_every_draw(small):
    truth, _, net = small
    fit = net.fit(draws=100, random_seed=1)
    tables = [fit.idata["posterior"][f"p_{name}"].to_numpy() for name in truth.levels]
    expected = conditional(truth, joint(truth, tables), ["x1"], {"x3": 1})
    found = fit.probability("x1", given={"x3": 1, "x2": None})
    assert found.dims == ("chain", "draw", "x1")
    np.testing.assert_allclose(found, expected)
    np.testing.assert_allclose(fit.lead("x1", 0, 1, {"x3": 1}), expected[..., 0] - expected[..., 1])


@pytest.mark.parametrize("method", ["gibbs", "imputation", "laplace"])
def test_the_seed_fixes_the_draws_on_any_number_of_cores(small, method):
    one, two = (small[2].fit(method=method, draws=60, cores=n, random_seed=1) for n in (1, 2))
    np.testing.assert_array_equal(one.cells, two.cells)


@pytest.mark.long
def test_the_default_converges_on_alarm_with_near_empty_rows():
    truth, rng = bp.read_bif(data_file("networks/alarm.bif")), np.random.default_rng(0)
    frame = with_blanks(truth.simulate(500, random_seed=rng), 0.2, rng)
    found = bp.IncompleteNetwork(frame, truth).fit(random_seed=1).summary(ci_prob=0.9)
    assert (found["n"] == 0).any()
    filled = (found["n"] * truth.cells >= 10).to_numpy()
    covered = (found["ci_lower"] <= truth.cells) & (truth.cells <= found["ci_upper"])
    assert abs(covered[filled].mean() - 0.9) < 4 * np.sqrt(0.09 / (filled.sum() / 2))


def test_chains_that_disagree_are_refused(monkeypatch):
    monkeypatch.setattr(sampling, "THINNINGS", (1, 2))
    # Five parameters for three frequencies: the posterior is a long, thin ridge.
    counts = np.array([3, 2, 2, 3]) * 10**3
    frame = pd.DataFrame({"a": np.nan, "b": [0, 0, 1, 1], "c": [0, 1, 0, 1], "n": counts})
    net = bp.IncompleteNetwork(frame, [("a", "b"), ("a", "c")], count="n", levels={"a": [0, 1]})
    with pytest.raises(bp.ConvergenceError, match="barely identified"):
        net.fit(chains=12, draws=100, random_seed=1)
