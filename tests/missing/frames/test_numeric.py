"""Numeric variables in a table: their means, bounds and shifts, against closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesprior as bp

SEEDED = {"draws": 500, "random_seed": 1}


@pytest.fixture(scope="module")
def frame():
    rng, size = np.random.default_rng(0), 1500
    x = rng.normal(size=size)
    arm = np.where(rng.random(size) < expit(x), "drug", "placebo")
    y = pd.Series(10 + 2 * x + (arm == "drug") + rng.normal(size=size) - 12)
    return pd.DataFrame({"x": x, "arm": arm, "y": y.mask(rng.random(size) < expit(2 * x - 0.7))})


@pytest.fixture(scope="module")
def table(frame):
    return bp.IncompleteTable(frame, list(frame), numeric=["x", "y"])


def test_a_mean_is_the_regression_estimate_even_where_the_top_is_all_blank(frame, table):
    model = smf.ols("y ~ x + arm", frame).fit()
    predicted = model.predict(frame)
    centre = [1, (frame["arm"] == "placebo").mean(), frame.x.mean()]
    sd = np.sqrt(predicted.var() / len(frame) + centre @ model.cov_params() @ centre)
    found = table.fit(**SEEDED).mean_summary("y").iloc[0]
    assert found["mean"] == pytest.approx(predicted.mean(), abs=0.4 * sd)
    assert found["sd"] == pytest.approx(sd, rel=0.12)
    assert found[["n", "bound_lower", "bound_upper"]].tolist() == [frame.y.count(), -np.inf, np.inf]


def test_an_adjusted_difference_is_the_regressions(frame, table):
    model = smf.ols("y ~ x + arm", frame).fit()
    found = table.fit(**SEEDED).mean_summary("y", between={"arm": ("placebo", "drug")}, adjust="x")
    assert found["mean"].iloc[0] == pytest.approx(model.params.iloc[1], abs=0.6 * model.bse.iloc[1])
    assert found["sd"].iloc[0] == pytest.approx(model.bse.iloc[1], rel=0.25)
    assert found["modelled"].all()


def test_with_no_blanks_it_is_the_samples_mean_and_standard_error(frame, table):
    found, groups = table.fit(**SEEDED).mean_summary("x", "arm"), frame.groupby("arm")["x"]
    assert_allclose(found["mean"], groups.mean(), rtol=1e-9)
    assert_allclose(found["sd"], groups.sem(), rtol=0.005)
    assert_allclose(found[["bound_lower", "bound_upper"]].T, [groups.mean()] * 2, rtol=1e-9)


def test_under_a_design_it_has_the_linearised_variance(frame):
    whole = frame.assign(
        w=1 + frame.index % 3, school=frame["x"].rank() // 30 % 7 + 7 * (frame.index % 5)
    )
    table = bp.IncompleteTable(whole, ["x"], survey_weights="w", clusters="school", numeric="x")
    mean = np.average(whole["x"], weights=whole["w"])
    totals = (whole["w"] * (whole["x"] - mean)).groupby(whole["school"]).sum() / whole["w"].sum()
    found = table.fit().mean_summary("x").iloc[0]
    assert found["mean"] == pytest.approx(mean)
    assert found["sd"] == pytest.approx(np.sqrt(35 * totals.var() * 34 / 32), rel=0.005)


def test_a_shift_moves_the_mean_by_its_share_of_the_blanks(frame, table):
    mar = table.fit(**SEEDED).mean_summary("y", "arm")
    blank = frame.y.isna().groupby(frame.arm).mean()
    for stated, amounts in [(-3, -3), (pd.Series({"drug": 2.0}).rename_axis("arm"), [2, 0])]:
        found = table.fit(bp.MNAR(shift={"y": stated}), **SEEDED).mean_summary("y", "arm")
        assert_allclose(found["mean"] - mar["mean"], blank * amounts, atol=1e-9)
    unsure = table.fit(bp.MNAR(shift={"y": pm.Normal.dist(0, 2)}), **SEEDED)
    assert_allclose(
        unsure.mean_summary("y", "arm")["sd"], np.hypot(mar["sd"], 2 * blank), rtol=0.06
    )
    assert "shift_y" in unsure.idata["posterior"]


def test_the_tipping_shift_closes_the_gap(frame, table):
    between = {"arm": ("drug", "placebo")}
    gap = table.fit(**SEEDED).mean_summary("y", between=between)["mean"].iloc[0]
    tip = table.tipping_point("y", between=between, shift="y", where={"arm": "drug"}, **SEEDED)
    assert tip.shift == pytest.approx(-gap / frame.y[frame.arm == "drug"].isna().mean(), rel=1e-4)
    grid = table.sensitivity("y", between=between, shift={"y": [-9, 0]}, by="arm", **SEEDED)
    assert grid.table.loc[(0, 0), "mean"] == pytest.approx(gap)
    bp.plot_sensitivity(table.sensitivity("y", shift={"y": [-1, 0, 1]}, **SEEDED))


def test_copies_average_to_the_estimate_under_a_shift(table):
    mechanism = bp.MNAR(shift={"y": 2})
    means = [one["y"].mean() for one in table.impute(mechanism, 40, random_seed=2)]
    expected = table.fit(mechanism, **SEEDED).mean_summary("y")["mean"].iloc[0]
    assert np.mean(means) == pytest.approx(expected, abs=5 * np.std(means) / np.sqrt(40))


def test_bounds_are_the_extremes_over_every_filling():
    from itertools import product

    scores = [3, 9, 14, 2, 7, None, 11, 5, 19, None, 1, 8, 12, 4, 16, 6, 13]
    frame = pd.DataFrame(
        {"score": scores, "g": [*"aab", None, *"bab", None, None, None, *"ababbaa"]}
    )
    table = bp.IncompleteTable(frame, list(frame), numeric={"score": (0, 20)})
    means = []
    for values, groups in product(product([0, 20], repeat=2), product("ab", repeat=4)):
        filled = frame.copy()
        filled.loc[frame.score.isna(), "score"], filled.loc[frame.g.isna(), "g"] = values, groups
        means.append(filled.groupby("g")["score"].mean())
    found = table.fit(bp.MNAR(shift={"score": 1e3}), **SEEDED).mean_summary("score", "g")
    assert_allclose(found["bound_lower"], np.min(means, axis=0))
    assert_allclose(found["bound_upper"], np.max(means, axis=0))
    assert found["mean"].between(found["bound_lower"], found["bound_upper"]).all()


@pytest.mark.parametrize("kind", ["table", "network", "stated"])
def test_merged_levels_and_the_mean_score_of_ordered_ones(kind):
    labels = ["none", "some", "much", "all"]
    answers = pd.Categorical.from_codes(
        np.repeat([0, 1, 2, 3, -1], [80, 160, 240, 320, 200]), labels, True
    )
    frame = pd.DataFrame({"trust": answers, "sex": [*"FM"] * 500})
    data = bp.IncompleteTable(frame, list(frame), prior=1 if kind == "stated" else None)
    data = bp.IncompleteNetwork(frame, [("sex", "trust")]) if kind == "network" else data
    fit = data.fit(random_seed=1)
    top = fit.summary({"trust": ["much", "all"]})
    assert top.index.tolist() == ["much or all"]
    assert_allclose(top[["mean", "sd"]].iloc[0], [0.7, np.sqrt(0.21 / 800)], atol=0.002)
    assert_allclose(top[["n", "bound_lower"]].iloc[0], [800, 0.56], atol=0.002)
    assert 0.758 < top["bound_upper"].iloc[0] < (0.762 if top.attrs["sharp"] else 1)
    assert fit.summary({"trust": "all"}, "sex").index.tolist() == [("F", "all"), ("M", "all")]
    score = fit.mean_summary("trust").select_dtypes("number").iloc[0]
    assert_allclose(score[["mean", "sd"]], [3, np.sqrt(1 / 800)], atol=0.005)
    assert_allclose(score[["bound_lower", "bound_upper"]], [2.6, 3.2], atol=0.005)
    grid = data.sensitivity("trust", measure="mean", odds={"trust": {"none": [1, 1e9]}}).table
    assert_allclose(grid["mean"], [3, 2.6], atol=0.005)
    with pytest.raises(bp.DataError, match="no order"):
        fit.mean_summary("sex")


def test_a_file_gives_the_frames_answer(frame, table, tmp_path):
    frame.to_csv(tmp_path / "trial.csv", sep=";", decimal=",", na_rep="-99", index=False)
    read = bp.IncompleteTable(
        tmp_path / "trial.csv", list(frame), numeric=["x", "y"], missing=[-99]
    )
    expected, found = (one.fit(**SEEDED).mean_summary("y", "arm") for one in (table, read))
    assert_allclose(found["mean"], expected["mean"], atol=0.02)
    copy = read.impute(copies=1, random_seed=1)[0]
    assert_allclose(copy["y"][frame.y.notna()], frame.y.dropna())
    assert copy["y"].between(-20, 20).all()


def test_blanks_that_depend_on_a_number_are_not_mcar(table):
    assert table.mcar_test().log_bayes_factor > 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.bounds("y"), "mean_summary"),
        (lambda t: t.bounds("arm", "x"), "cut it into bands"),
        (lambda t: t.fit(bp.MNAR(odds={"y": {1: 2}})), "depart by a shift"),
        (lambda t: t.fit(bp.MNAR(shift={"y": [1, 2]})), "a number, a prior, or a Series"),
        (lambda t: t.fit(bp.MNAR(shift={"x": 1})), "no missing values"),
        (lambda t: t.sensitivity("arm", "drug", shift={"y": [0, 1]}), "only its own mean"),
    ],
)
def test_a_question_that_numbers_cannot_answer_is_refused(table, call, message):
    with pytest.raises(bp.DataError, match=message):
        call(table)


@pytest.mark.parametrize(
    ("values", "numeric", "message"),
    [
        ([1, 2, "three"], "v", "holds 'three'"),
        (["1,200", "950", "2,400"], "v", "ambiguous"),
        ([1, 2, np.inf], "v", "infinite"),
        ([5, 5, None], "v", "is always 5"),
        ([1, 2, 99], {"v": (0, 10)}, "beyond its limits"),
        ([1, 2, 3], {"v": (3, 1)}, "a least and a greater"),
    ],
)
def test_a_faulty_column_is_named(values, numeric, message):
    with pytest.raises(bp.DataError, match=message):
        bp.IncompleteTable(pd.DataFrame({"v": values}), "v", numeric=numeric)


def test_a_group_with_no_case_has_no_mean(frame):
    table = bp.IncompleteTable(
        frame, ["arm"], numeric="x", levels={"arm": ["drug", "placebo", "diet"]}
    )
    assert table.fit().mean_summary("x", "arm")["mean"].isna().tolist() == [False, False, True]
    with pytest.raises(bp.DataError, match="No case is in the group"):
        table.fit().mean_summary("x", between={"arm": ("drug", "diet")})
