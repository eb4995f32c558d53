"""The methods against exact posteriors."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, gammaln

import bayesprior as bp
from bayesprior.missing.network.estimators import gibbs
from bayesprior.missing.network.estimators.sticks import with_precision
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
    return truth, frame, bp.IncompleteNetwork(frame, truth)


@pytest.mark.parametrize(
    "method", ["gibbs", "imputation", pytest.param("nuts", marks=pytest.mark.long)]
)
def test_samplers_agree_with_the_mixture_of_dirichlets(small, method):
    truth, frame, net = small
    mean, sd, _ = exact_posterior(truth, frame)
    fit = net.fit(method=method, random_seed=1)
    found, error = fit.summary(), sd / np.sqrt(fit.diagnostics.ess)
    assert fit.method == method
    assert (np.abs(found["mean"] - mean) < 4 * error).all()
    assert (np.abs(found["sd"] - sd) < 5 * error).all()
    assert ("missing_rate" in fit.idata["posterior"]) == (method == "nuts")


def indicator_counts(frame, parents):
    blanks = frame.drop(columns="x0").isna()
    groups = blanks.groupby(frame["x0"] if parents else np.zeros(len(frame)), observed=True)
    return groups.sum().to_numpy(), groups.size().to_numpy()[:, None] - groups.sum().to_numpy()


def log_arrangements(frame):
    return gammaln(len(frame) + 1) - gammaln(frame.value_counts(dropna=False) + 1).sum()


@pytest.mark.parametrize("mechanism", [bp.MCAR(), bp.MAR()])
def test_the_models_likelihood_is_multinomial_in_the_patterns(small, mechanism):
    truth, frame, net = small
    model = net.model(mechanism)
    point = {name: value + 0.3 for name, value in model.initial_point().items()}
    outputs = model.replace_rvs_by_values(
        [model.observedlogp, model["missing_rate"], *model.deterministics]
    )
    compiled = model.compile_fn(outputs, inputs=model.value_vars, mode="FAST_COMPILE")
    found, rate, *tables = compiled(point)
    answers = [(joint(truth, tables) * matching(truth, row)).sum() for row in codes_of(frame)]
    blank, given = indicator_counts(frame, mechanism == bp.MAR())
    indicators = (blank * np.log(rate) + given * np.log1p(-rate)).sum()
    assert found == pytest.approx(np.log(answers).sum() + indicators + log_arrangements(frame))


@pytest.mark.slow
def test_evidence_weighs_mcar_against_mar(small):
    truth, frame, net = small
    models = {"MCAR": net.model(bp.MCAR()), "MAR": net.model(bp.MAR())}
    table = bp.select_prior(models, random_seed=1, progressbar=False).table
    for name in models:
        blank, given = indicator_counts(frame, name == "MAR")
        expected = exact_posterior(truth, frame)[2] + betaln(blank + 1, given + 1).sum()
        expected += log_arrangements(frame)
        assert abs(table["log_evidence"][name] - expected) < 4 * table["se"][name]


@pytest.mark.parametrize("method", ["auto", "collapse", "laplace", "gibbs"])
def test_a_missing_leaf_has_the_closed_form(method):
    net = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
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
    np.testing.assert_allclose(whole, found[whole.index].astype(float))


def test_laplace_matches_gibbs_in_spread_and_in_queries():
    questions = ["secession", "attendance", "independence"]
    edges = [(questions[0], questions[1]), *((q, "independence") for q in questions[:2])]
    net = bp.IncompleteNetwork(bp.datasets.slovenia(), edges, count="count")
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
    net = bp.IncompleteNetwork(frame, [("parent", "child")], count="n")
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


def test_the_default_converges_on_alarm_with_near_empty_rows():
    truth, rng = bp.read_bif(data_file("networks/alarm.bif")), np.random.default_rng(0)
    frame = with_blanks(truth.simulate(500, random_seed=rng), 0.2, rng)
    found = bp.IncompleteNetwork(frame, truth).fit(random_seed=1).summary(ci_prob=0.9)
    assert (found["n"] == 0).any()
    filled = (found["n"] * truth.cells >= 10).to_numpy()
    covered = (found["ci_lower"] <= truth.cells) & (truth.cells <= found["ci_upper"])
    assert abs(covered[filled].mean() - 0.9) < 4 * np.sqrt(0.09 / (filled.sum() / 2))


def test_chains_that_disagree_are_refused(monkeypatch):
    monkeypatch.setattr(gibbs, "NETWORK_THINNINGS", (1, 2))
    # Five parameters for three frequencies: the posterior is a long, thin ridge.
    counts = np.array([3, 2, 2, 3]) * 10**3
    frame = pd.DataFrame({"a": np.nan, "b": [0, 0, 1, 1], "c": [0, 1, 0, 1], "n": counts})
    net = bp.IncompleteNetwork(frame, [("a", "b"), ("a", "c")], count="n", levels={"a": [0, 1]})
    with pytest.raises(bp.ConvergenceError, match="barely identified"):
        net.fit(chains=12, draws=100, random_seed=1)


def weighted_survey(rows, rng):
    """Heavy weights in one group, and informative ones within it."""
    x, y = rng.integers(2, size=(2, rows))
    frame = pd.DataFrame({"x": x, "y": y, "z": y ^ (rng.random(rows) < 0.2), "w": 1.0})
    frame["w"] += x * (5 + 10 * y)
    return frame.assign(y=frame["y"].mask(rng.random(rows) < 0.3))


def test_survey_weights_give_each_row_its_own_effective_size():
    frame = weighted_survey(400, np.random.default_rng(0))
    fit = bp.IncompleteNetwork(frame, [("x", "y")], survey_weights="w").fit(draws=1)
    for level, group in frame.groupby("x"):
        scaled = group["w"] * group["w"].sum() / (group["w"] ** 2).sum()
        exact = stats.beta(*(0.5 + scaled[group["y"] == k].sum() for k in (1, 0)))
        found = fit.summary("y", {"x": level}).loc[1]
        assert (found["mean"], found["sd"]) == pytest.approx((exact.mean(), exact.std()))
    thousandfold = frame.assign(w=1000 * frame["w"])
    same = bp.IncompleteNetwork(thousandfold, [("x", "y")], survey_weights="w").fit(draws=1)
    pd.testing.assert_frame_equal(same.summary(), fit.summary())


@pytest.mark.slow
def test_with_survey_weights_the_default_is_nuts_and_agrees_with_laplace():
    frame = weighted_survey(2000, np.random.default_rng(0))
    net = bp.IncompleteNetwork(frame, [("x", "y"), ("y", "z")], survey_weights="w")
    fit, laplace = net.fit(random_seed=1), net.fit(method="laplace", random_seed=1).summary()
    assert fit.method == "nuts"
    np.testing.assert_allclose(fit.summary()["sd"], laplace["sd"], rtol=0.1)
    assert (np.abs(fit.summary()["mean"] - laplace["mean"]) < 0.15 * laplace["sd"]).all()
    heavy = laplace.sort_index().loc["y", "x=1", 1]
    assert abs(heavy["mean"] - 16 / 22) < 3 * heavy["sd"]


@pytest.mark.parametrize("method", ["gibbs", "imputation"])
def test_methods_that_complete_cases_refuse_survey_weights(method):
    frame = weighted_survey(50, np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"survey weights.*'nuts'"):
        bp.IncompleteNetwork(frame, [("x", "y")], survey_weights="w").fit(method=method)


def test_scaling_the_precision_of_dirichlet_draws_scales_their_parameters():
    structure = bp.Network({"a": [0.2, 0.3, 0.5]}, {"a": [0, 1, 2]}).structure
    draws = np.random.default_rng(0).dirichlet([2, 30, 8], (4, 2000))
    scaled, exact = (
        with_precision(structure, draws, np.full(3, 0.25)),
        stats.dirichlet([0.5, 7.5, 2]),
    )
    np.testing.assert_allclose(scaled.mean(axis=(0, 1)), exact.mean(), atol=0.005)
    np.testing.assert_allclose(scaled.var(axis=(0, 1)), exact.var(), rtol=0.1)
