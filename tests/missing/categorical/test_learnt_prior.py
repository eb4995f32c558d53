"""The default prior, on data with more cells than cases."""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import bayesprior as bp
from benchmarks import covariate_worlds as worlds
from tests.missing.table.tables import QUESTIONS, slovenia
from tests.reference_data import data_file

INTO_Y = [(name, "y") for name in worlds.COVARIATES]


def world(name, seed=0):
    return worlds.sample(name, np.random.default_rng(seed))


@pytest.mark.long
@pytest.mark.parametrize("name", worlds.WORLDS)
def test_idle_covariates_leave_the_estimate_of_the_two_that_matter(name):
    frame, mechanism = world(name), worlds.WORLDS[name][2]
    found, expected = (
        bp.IncompleteTable(frame, names, prior=prior)
        .fit(mechanism, random_seed=1)
        .summary("y")
        .loc[1]
        for names, prior in [(list(frame), None), (["a", "b", "y"], 1)]
    )
    assert abs(found["mean"] - expected["mean"]) < 0.6 * expected["sd"]
    assert found["sd"] == pytest.approx(expected["sd"], rel=0.1)


def test_idle_covariates_leave_the_tipping_point():
    frame = world("odds of 4")
    few, many = (
        bp.IncompleteTable(frame, names).tipping_point("y", 1, threshold=0.3).odds
        for names in (["a", "y"], list(frame))
    )
    assert many == pytest.approx(few, rel=0.15)


@pytest.mark.long
def test_a_three_way_interaction_is_found_among_idle_covariates():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3000, 11)), columns=list("abcdefghijk"))
    odd = frame["a"] ^ frame["b"] ^ frame["c"]
    y = rng.random(3000) < 0.1 + 0.5 * odd
    frame["y"] = np.where(rng.random(3000) < 0.2 + 0.1 * odd, np.nan, y)
    fit = bp.IncompleteTable(frame, list(frame)).fit(draws=10, random_seed=1)
    assert "a:b:c" in fit.prior
    assert abs(fit.summary("y").loc[1, "mean"] - y.mean()) < 0.015


@pytest.mark.long
def test_shrinking_many_small_districts_does_not_leave_their_confounding():
    rng = np.random.default_rng(0)
    district = rng.integers(400, size=5000)
    effect = np.linspace(-1.5, 1.5, 400)[district]
    y, exposed, blank = rng.random((3, 5000)) < expit(effect - np.array([[0], [0], [0.7]]))
    frame = pd.DataFrame({"district": district, "x": exposed, "y": np.where(blank, np.nan, y)})
    fit = bp.IncompleteTable(frame, list(frame)).fit(draws=250, random_seed=1)
    network = bp.IncompleteNetwork(frame, [("district", "y")]).fit(draws=100, random_seed=1)
    for found in (one.summary("y").loc[1] for one in (fit, network)):
        assert abs(found["mean"] - y.mean()) < 2 * found["sd"]
    gap = fit.contrast_summary("y", 1, {"x": (True, False)}, adjust="district").iloc[0]
    assert abs(gap["mean"]) < 3 * gap["sd"]


def test_a_group_of_one_case_is_that_case_in_a_table_and_the_regressions_in_a_network():
    frame = world("noise")[[*"abcdefy"]]
    groups = frame.groupby([*"abcdef"])["y"].agg(["size", "sum"])
    case = dict(zip("abcdef", groups.query("size == 1 and sum == 1").index[0], strict=True))
    table, network = (
        data.fit(draws=100, random_seed=1).summary("y", case).loc[1]
        for data in (
            bp.IncompleteTable(frame, list(frame)),
            bp.IncompleteNetwork(frame, INTO_Y[:6]),
        )
    )
    assert table["mean"] == table["bound_lower"] == pytest.approx(0.75)
    assert network["ci_lower"] < 0.08 < network["ci_upper"] < 0.5


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The graph conflicts")  # as that prior makes it
@pytest.mark.parametrize("kind", ["table", "network"])
def test_a_stated_prior_says_how_much_it_decides_and_a_sampler_gives_way(kind):
    frame = world("noise").drop(columns="h")

    def data(**options):
        if kind == "table":
            return bp.IncompleteTable(frame, list(frame), **options)
        return bp.IncompleteNetwork(frame, INTO_Y[:-1], **options)

    with pytest.warns(bp.NotIdentifiedWarning, match=r"alone decides for \d+%") as caught:
        stated = data(prior=1).fit(draws=20, random_seed=1)
    assert caught[0].filename == __file__
    assert stated.summary("y").loc[1, "mean"] > 0.11
    assert "Dirichlet" in repr(stated)
    with pytest.warns(UserWarning, match="cannot serve the learnt prior"):
        learnt = data().fit(method="gibbs", draws=20, random_seed=1)
    assert (learnt.method, learnt.prior[:13]) == ("laplace", "Prior: learnt")
    assert learnt.summary("y").loc[1, "mean"] == pytest.approx(frame["y"].mean(), abs=0.01)


def test_an_association_that_no_case_records_is_flagged():
    frame = world("noise")[["a", "b", "y"]].astype(float)
    frame["b"] = frame["b"].mask(frame["y"].notna())
    fit = bp.IncompleteTable(frame, list(frame)).fit(draws=2, random_seed=1)
    assert fit.summary("y").loc[1, "mean"] == pytest.approx(frame["y"].mean(), abs=0.003)
    with pytest.warns(bp.NotIdentifiedWarning, match="No case records all of"):
        fit.summary("y", "b")


@pytest.mark.parametrize("rare", [9, 10])
def test_in_a_well_filled_table_it_is_next_to_a_flat_prior(rare):
    counts = [rare, 70, 30, 150, 90, 60, 200, 100, 40, 71, 80, 50]
    cells = pd.MultiIndex.from_product([[0, 1], [0, 1], [0, 1, None]], names=list("aby"))
    frame = cells.to_frame(index=False).assign(n=counts)
    learnt, flat = (
        bp.IncompleteTable(frame, list("aby"), "n", prior=prior).fit().summary("y", ["a", "b"])
        for prior in (None, 1)
    )
    assert (abs(learnt["mean"] - flat["mean"]) < 0.2 * flat["sd"]).all()
    assert_allclose(learnt["sd"], flat["sd"], rtol=0.07)


def test_slovenia_has_the_posterior_of_gibbs_also_in_its_draws():
    fit, gibbs = (slovenia(prior=prior).fit(random_seed=1) for prior in (None, 1))
    expected = gibbs.summary(QUESTIONS[1:])
    draws = fit.idata["posterior"]["probability"].sum("secession").to_numpy().reshape(4000, -1)
    for mean, sd in [
        fit.summary(QUESTIONS[1:])[["mean", "sd"]].to_numpy().T,
        (draws.mean(0), draws.std(0)),
    ]:
        assert (abs(mean - expected["mean"]) < 0.3 * expected["sd"]).all()
        assert_allclose(sd, expected["sd"], rtol=0.1)


@pytest.mark.long
def test_the_draws_of_different_queries_go_together():
    fit = bp.IncompleteTable(world("main effects"), [*"abcdey"]).fit(random_seed=1)
    whole = (fit.probability("a") * fit.probability("y", "a")).sum("a").sel(y=1)
    direct = fit.probability("y").sel(y=1)
    assert float((whole - direct).std()) < 0.1 * float(direct.std())


def test_imputed_copies_remove_a_missing_confounder():
    frame = worlds.missing_confounder(np.random.default_rng(0), 8000)
    copies = bp.IncompleteTable(frame, list(frame)).impute(copies=10, random_seed=1)
    fits = [sm.Logit(c["y"], sm.add_constant(c[["x", "z", "w"]])).fit(disp=0) for c in copies]
    pooled = bp.pool(fits).loc["x"]
    assert abs(pooled["estimate"]) < 3 * pooled["se"] < 0.25


@pytest.mark.long
def test_rubins_rules_on_the_copies_give_the_posterior():
    frame, mechanism = world("odds of 4"), worlds.WORLDS["odds of 4"][2]
    table = bp.IncompleteTable(frame, list(frame))
    shares = [copy["y"].mean() for copy in table.impute(mechanism, 150, random_seed=1)]
    pooled = bp.pool([(share, share * (1 - share) / 3000) for share in shares]).iloc[0]
    posterior = table.fit(mechanism, draws=1, random_seed=1).summary("y").loc[1]
    assert abs(pooled["estimate"] - posterior["mean"]) < 0.3 * posterior["sd"]
    assert 0.95 < pooled["se"] / posterior["sd"] < 1.25  # imputing adds noise of its own


def test_a_network_has_the_spread_of_a_logistic_regression_and_serves_every_verb():
    frame = world("main effects").drop(columns=["g", "h"])
    net = bp.IncompleteNetwork(frame, INTO_Y[:-2])
    fit, known = net.fit(draws=500, random_seed=1), frame.dropna()
    table = bp.IncompleteTable(frame, ["a", "b", "y"], prior=1).fit(draws=1).summary("y").loc[1]
    found = fit.summary("y").loc[1]
    assert abs(found["mean"] - table["mean"]) < table["sd"]
    assert found["sd"] == pytest.approx(table["sd"], rel=0.15)
    assert net.em().probability("y")[1] == pytest.approx(fit.mode("y")[1], abs=1e-5)
    predicted = fit.predict(known.head(300), "y")["p_1"]
    truth = expit(-2.5 + 0.7 * known["a"] + 0.4 * known["b"]).head(300)
    assert abs(predicted - truth).mean() < 0.05
    (copy,) = net.impute(copies=1, random_seed=1)
    assert abs(copy["y"].mean() - found["mean"]) < 3 * found["sd"]


def test_empty_rows_do_not_drag_a_networks_bounds():
    frame = world("noise").dropna().drop(columns="h")
    bounds = bp.IncompleteNetwork(frame, INTO_Y[:-1]).bounds("y").loc[1, ["lower", "upper"]]
    assert_allclose(bounds.astype(float), frame["y"].mean(), atol=0.01)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["table", "network"])
def test_a_learnt_fit_and_its_average_are_saved_whole(kind, tmp_path):
    frame = world("odds of 4").head(400)
    data = bp.IncompleteTable(frame, list(frame))
    if kind == "network":
        data = bp.IncompleteNetwork(frame, INTO_Y[:4])
    unsure = bp.MNAR(shares={"y": {0: 0.4, 1: 0.6}}, strength=10)
    average = data.average([bp.MAR(), unsure], draws=100, random_seed=1)
    for fit in (average, *average.fits.values()):
        fit.save(tmp_path / "fit.nc")
        loaded = bp.load(tmp_path / "fit.nc")
        assert repr(loaded) == repr(fit)
        assert_frame_equal(loaded.summary("y", "a"), fit.summary("y", "a"))


def test_uncertain_shares_have_the_variance_of_the_closed_form():
    frame, unsure = world("noise"), bp.MNAR(shares={"y": {0: 0.4, 1: 0.6}}, strength=10)
    found, exact = (
        bp.IncompleteTable(frame, names, prior=prior).fit(unsure, random_seed=1).summary("y").loc[1]
        for names, prior in [(list(frame), None), (["y"], 1)]
    )
    assert abs(found["mean"] - exact["mean"]) < 4 * exact["sd"] / np.sqrt(4000)
    assert found["sd"] == pytest.approx(exact["sd"], rel=0.05)


@pytest.mark.long
def test_the_models_of_sparse_data_have_the_posterior_of_the_fit():
    frame = world("main effects").head(300)
    frame["y"] = frame["y"].mask((frame["y"] == 0) & (frame["c"] == 0), 2)
    for data in (bp.IncompleteTable(frame, [*"abdey"]), bp.IncompleteNetwork(frame, INTO_Y[:4])):
        options = {"draws": 500, "tune": 500, "chains": 2, "random_seed": 1, "progressbar": False}
        drawn = pm.sample(model=data.model(), **options)["posterior"]
        if isinstance(data, bp.IncompleteTable):
            joint = drawn["probability"].sum([*"bde"])
        else:
            joint = math.prod(drawn[f"p_{name}"] for name in "abcdy").sum([*"bcd"])
        shares = (joint / joint.sum("y")).stack(entry=["a", "y"])
        found = data.fit(random_seed=1).summary("y", "a")
        assert (abs(shares.mean(("chain", "draw")).values - found["mean"]) < found["sd"] / 2).all()
        assert_allclose(shares.std(("chain", "draw")), found["sd"], rtol=0.25)


@pytest.mark.long
def test_more_cells_than_an_array_could_hold():
    frame, whole = worlds.twenty_variables(np.random.default_rng(0), 1500)
    found = bp.IncompleteTable(frame, list(frame)).mode("v19")
    assert_allclose(found, whole["v19"].value_counts(normalize=True).sort_index(), atol=0.02)
    with pytest.raises(bp.DataError, match="for a stated prior"):
        bp.IncompleteTable(frame, list(frame), prior=1)


@pytest.mark.long
def test_television_agrees_with_mice():
    frame = pd.read_csv(data_file("gss_television.csv"))
    fit = bp.IncompleteTable(frame, list(frame)).fit(random_seed=1)
    assert fit.summary("tv").loc["6+", "mean"] == pytest.approx(0.106, abs=0.005)
    by_race = fit.summary("tv", "race").xs("6+", level="tv")["mean"]
    assert_allclose(by_race[["Black", "Other", "White"]], [0.219, 0.085, 0.087], atol=0.02)


@pytest.mark.long
def test_nhefs_has_its_deaths_and_its_adjusted_risk_difference():
    frame, causes = worlds.nhefs()
    edges = [(cause, effect) for cause in causes for effect in ("quit", "death")]
    network = bp.IncompleteNetwork(frame, [*edges, ("quit", "death")]).fit(draws=250, random_seed=1)
    assert network.summary("death").loc[1, "mean"] == pytest.approx(0.195, abs=0.015)
    for fit in (network, bp.IncompleteTable(frame, list(frame)).fit(random_seed=1)):
        gap = fit.contrast("death", 1, {"quit": (1, 0)}, adjust=causes)
        assert float(gap.mean()) == pytest.approx(0.003, abs=0.02)
