import dataclasses

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import bayesprior as bp
from tests.missing.table.tables import SHY, VISITS, chile, crime, from_counts

METHODS = ["auto", "collapse", "imputation", "gibbs", "laplace", "complete_case"]


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # inside ArviZ
def test_arviz_takes_the_draws_as_they_are():
    fit = chile().fit(bp.MNAR(shares=SHY, strength=20), draws=200, random_seed=1)
    means = az.summary(fit.idata, var_names="probability", round_to="none")["mean"]
    assert_allclose(means, fit.probability(["sex", "vote"]).mean(("chain", "draw")).values.ravel())
    az.plot_forest(fit.idata)
    az.plot_dist(fit.idata)
    az.plot_ppc_interval(fit.posterior_predictive(1))


def test_arviz_takes_a_prior_on_one_levels_odds_and_an_average():
    shy = bp.MNAR(odds={"vote": {"N": pm.LogNormal.dist(1, 0.5)}})
    for fit in (
        chile().fit(shy, draws=100, random_seed=1),
        chile().average([shy, bp.MAR()], draws=100, random_seed=1),
    ):
        assert az.summary(fit.idata)["r_hat"].notna().all()
        az.plot_dist(fit.idata)


def test_draws_are_labelled():
    fit = chile().fit(draws=50, random_seed=1)
    shares = fit.probability("vote", "sex")
    women, men = (fit.probability("vote", {"sex": sex}) for sex in "FM")
    assert shares.dims == ("chain", "draw", "sex", "vote")
    assert women.dims == ("chain", "draw", "vote")
    assert_allclose(women, shares.sel(sex="F"))
    yes, no = shares.sel(vote="Y"), shares.sel(vote="N")
    assert_allclose(fit.lead("vote", "Y", "N", "sex", among=["Y", "N"]), (yes - no) / (yes + no))
    odds = [one.sel(vote="Y") / (1 - one.sel(vote="Y")) for one in (women, men)]
    assert_allclose(fit.contrast("vote", "Y", {"sex": ("F", "M")}, "odds_ratio"), odds[0] / odds[1])
    assert fit.summary("vote", "sex", among=["Y", "N"])["n"].tolist() == [843, 843, 914, 914]
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.method = "other"


@pytest.mark.long
@pytest.mark.parametrize(
    "names",
    [
        ("chain", "draw"),
        ("a/b", "a_b"),
        ("probability", "cells"),
        ("pattern", "response_rates"),
        ("response_rate", "p_response_rate"),
        ("odds_y", "y"),
        ("mechanism", "fit"),
        ("mean", "n"),
        ("性别", "<b>x</b>"),
    ],
)
def test_any_names_and_labels_serve(names, tmp_path):
    group, answer = names
    frame = pd.DataFrame({group: ["chain", "a/b"] * 6, answer: ["draw", 1, "?", None] * 3})
    table = bp.IncompleteTable(frame, names)
    shy = bp.MNAR(odds={answer: {"draw": pm.LogNormal.dist()}})
    fit = table.average({"shy": shy, "MAR": bp.MAR()}, draws=10, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc")
    xr.testing.assert_allclose(loaded.probability(answer, group), fit.probability(answer, group))
    assert loaded.probability(answer, group).shape == (4, 10, 2, 3)
    assert len(bp.compare_fits({"one": loaded}, answer, group)) == 6
    assert len(table.model(shy).free_RVs) == 5
    assert "<b>" not in fit._repr_html_() + table._repr_html_()
    assert len(table.sensitivity(answer, given=group, odds={answer: {1: [1, 2]}}).table) == 12


@pytest.mark.parametrize("method", ["gibbs", "collapse"])
def test_a_loaded_fit_is_whole(method, tmp_path):
    shy = bp.MNAR({"visit_1": {"yes": pm.LogNormal.dist(1, 0.5)}}, {"visit_2": {"no": 1}}, 5)
    if method == "gibbs":
        shy = bp.MNAR(shares={"visit_2": {"no": 0.7, "yes": 0.3}}, strength=5)
    fit = crime(prior=[[1, 2], [3, 4]]).fit(shy, method, draws=200, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert_frame_equal(loaded.summary(*VISITS), fit.summary(*VISITS))
    assert_series_equal(loaded.mode(VISITS), fit.mode(VISITS))
    assert loaded.posterior_predictive(1).equals(fit.posterior_predictive(1))
    loaded.save(tmp_path / "again.nc")
    if method == "collapse":
        with pytest.raises(bp.ModelError, match="State the mechanism again"):
            loaded.data.fit(loaded.mechanism)
    with pytest.raises(bp.DataError, match="keeps counts, not rows"):
        loaded.data.impute()


def test_results_show_what_was_taken_as_missing():
    table = bp.IncompleteTable(pd.DataFrame({"y": ["a", "b", "U", "U", None]}), "y", missing=["U"])
    for shown in (
        repr(table),
        repr(table.fit(draws=10, random_seed=1)),
        table.fit(draws=10, random_seed=1)._repr_html_(),
    ):
        assert "1 blank" in shown
        assert "2 'U'" in shown.replace("&#x27;", "'")


def test_codes_are_labels():
    frame = pd.DataFrame({"y": [0, 1, None, 1], "z": [-1, 0, 1, -1]})
    table = bp.IncompleteTable(frame, ["y", "z"])
    assert [str(label) for label in table.bounds("y").index] == ["0", "1"]
    assert table.fit(draws=10, random_seed=1).summary("y", {"z": -1})["n"].tolist() == [2, 2]


def test_no_row_is_dropped():
    frame = pd.DataFrame({"u": ["a", "a", None, None], "v": ["x", None, "x", None]})
    levels = {"u": ["a"], "v": ["x", "y"]}
    table = bp.IncompleteTable(frame, ["u", "v"], levels=levels, prior=1e-9)
    assert table.patterns()["cases"].tolist() == [1, 1, 1, 1]
    assert_allclose(table.bounds("v").loc["x"], [0.5, 1])
    assert "4 cases" in repr(table.fit(random_seed=1))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning")
def test_empty_levels_unanimous_groups_and_silent_groups(method):
    answers = pd.Categorical(["yes"] * 30 + [None] * 300, ["yes", "no", "unchosen"])
    frame = pd.DataFrame({"g": ["agreed"] * 30 + ["silent"] * 300, "y": answers})
    summary = (
        bp.IncompleteTable(frame, ["g", "y"], prior=1)
        .fit(method=method, random_seed=1)
        .summary("y", "g")
    )
    assert summary.loc["agreed"].index.tolist() == ["yes", "no", "unchosen"]
    assert_allclose(summary.loc["agreed", "mean"], np.array([181, 1, 1]) / 183, atol=2e-3)
    assert_allclose(summary.loc["silent", "mean"], 1 / 3, atol=0.03)
    assert_allclose(summary.loc["silent", "sd"], np.sqrt(2 / 9 / 1.5), atol=0.02)
    assert_allclose(summary.loc["silent", ["bound_lower", "bound_upper"]], [[0, 1]] * 3, atol=2e-3)
    assert (summary.loc["silent", "n"] == 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_complete_data_and_a_single_level(method):
    complete = from_counts({"00": 3, "11": 5}, prior=4).fit(method=method, random_seed=1)
    assert_allclose(complete.summary("b", "a")["mean"], [0.8, 0.2, 1 / 7, 6 / 7], atol=0.02)
    single = from_counts({"00": 3, "0?": 2, "?1": 1}, (1, 2)).fit(method=method, random_seed=1)
    assert_allclose(single.summary("a")[["mean", "sd", "ci_lower"]], [[1, 0, 1]], atol=1e-7)


@pytest.mark.parametrize(("count", "message"), [(-1, "row"), (np.nan, "row"), (0.5, "survey_w")])
def test_bad_counts_are_refused(count, message):
    with pytest.raises(bp.DataError, match=message):
        from_counts({"0": 3, "1": count})


def test_pseudo_counts_are_matched_by_label():
    array = np.arange(1.0, 7).reshape(2, 3)
    frame = pd.DataFrame(array, pd.Index(["F", "M"], name="sex"), pd.Index([*"ANY"], name="vote"))
    shuffled = frame.iloc[::-1, [2, 0, 1]]
    for prior in (
        array,
        shuffled,
        shuffled.T,
        shuffled.stack(),
        shuffled.stack().to_xarray(),
        frame.stack().to_dict(),
    ):
        assert_allclose(chile(prior=prior).prior, array)


@pytest.mark.parametrize("prior", [0, -1, np.nan, np.inf, "flat", [1, 2], {("F", "A"): 1}])
def test_bad_priors_are_refused(prior):
    with pytest.raises(bp.DataError, match="prior"):
        chile(prior=prior)


def test_limits_are_stated_in_a_quick_refusal():
    frame = pd.DataFrame(np.arange(400).reshape(100, 4).repeat(3, axis=0), columns=list("abcd"))
    with pytest.raises(bp.DataError, match="100,000,000 cells; the limits are 24 and 1,000,000"):
        bp.IncompleteTable(frame, list("abcd"), prior=1)
    table = bp.IncompleteTable(frame, list("abc"), prior=1)
    assert len(table.bounds("a")) == 100
    with pytest.raises(bp.DataError, match="limit is 200,000,000"):
        table.fit()
