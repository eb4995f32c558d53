import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp
from tests.missing.table.tables import SHY, chile, dropout, from_counts, slovenia

ARMS = {"a": (0, 1)}


def test_a_grid_point_equals_the_fit_at_that_point():
    table = chile()
    for stated, mechanism in [
        ({"odds": {"vote": {"N": [1, 3], "A": 2}}}, bp.MNAR(odds={"vote": {"N": 3, "A": 2}})),
        ({"shares": {"vote": {"N": [0.2, 0.6], "A": 0.1}}}, bp.MNAR(shares=SHY)),
    ]:
        result = table.sensitivity("vote", given="sex", **stated).table
        summary = table.fit(mechanism, "collapse").summary("vote", "sex")
        assert_allclose(result.tail(6), summary[result.columns], rtol=1e-8)


@pytest.mark.parametrize("measure", ["difference", "ratio", "odds_ratio"])
def test_one_axis_an_arm_agrees_with_exact_draws(measure):
    table = dropout()
    odds = {"c": {1: {0: [1, 4], 1: [0.5, 1, 2]}}}
    result = table.sensitivity("c", 1, between=ARMS, measure=measure, odds=odds, by="a")
    assert list(result.table.index.names) == ["odds of c=1 in a=0", "odds of c=1 in a=1"]
    by_arm = pd.DataFrame({1: [4, 0.5]}, index=pd.Index([0, 1], name="a"))
    fit = table.fit(bp.MNAR(odds={"c": by_arm}), draws=5000, random_seed=1)
    draws, point = fit.contrast("c", 1, ARMS, measure).values, result.table.loc[4, 0.5]
    quantiles = np.quantile(draws, [0.025, 0.5, 0.975])
    assert_allclose(point[["ci_lower", "mean", "ci_upper"]], quantiles, atol=0.12 * point["sd"])
    assert_allclose(point["p_above"], (draws > result.threshold).mean(), atol=0.02)


def test_a_lead_among_levels_agrees_with_draws_under_weights_and_any_pattern():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(4000, 3)), columns=list("gxy"))
    frame["y"] = frame["y"].where(rng.random(4000) < 0.5, frame["x"])
    frame["w"] = rng.lognormal(frame["g"], 0.4)
    frame[["x", "y"]] = frame[["x", "y"]].mask(rng.random((4000, 2)) < 0.3)
    table = bp.IncompleteTable(frame, list("gxy"), survey_weights="w")
    query = {"given": {"x": 1}, "among": [1, 2]}
    point = table.sensitivity("y", 1, over=2, odds={"y": {2: [3]}}, **query).table.iloc[0]
    draws = table.fit(bp.MNAR(odds={"y": {2: 3}}), random_seed=1).lead("y", 1, 2, **query)
    assert_allclose(point["mean"], draws.mean(), atol=0.15 * point["sd"])
    assert_allclose(point["sd"], draws.std(), rtol=0.07)


def test_unnamed_levels_divide_the_rest_as_under_mar():
    table = from_counts({"0": 10, "1": 30, "2": 60, "?": 100}, [3], prior=1e-9)
    result = table.sensitivity("a", shares={"a": {2: [0.2]}})
    assert_allclose(result.table["mean"], [0.15, 0.45, 0.4])


def test_points_whose_shares_exceed_one_are_left_out():
    grid = [0, 0.5, 1]
    assert len(chile().sensitivity("vote", "N", shares={"vote": {"N": grid, "Y": grid}}).table) == 6


def test_the_tipping_point_is_where_the_conclusion_flips():
    table = slovenia()
    tip = table.tipping_point("independence", "yes", threshold=0.85, vary={"independence": "no"})
    fit = table.fit(bp.MNAR(odds={"independence": {"no": tip.odds}}), "collapse")
    assert tip.holds_under_mar
    assert_allclose(fit.summary("independence").loc["yes", "mean"], 0.85)
    odds = {"independence": {"no": [100, 1, 10]}}
    result = table.sensitivity("independence", "yes", odds=odds, threshold=0.85)
    assert_allclose(result.tipping_points, [(0, tip.odds)])


@pytest.mark.parametrize("below", [False, True])
def test_the_tipping_point_of_a_posterior_probability(below):
    table = dropout()
    tip = table.tipping_point(
        "c", 1, between=ARMS, threshold=-0.1, prob=0.975, below=below, group={"a": 1}
    )
    by_arm = pd.DataFrame({1: [tip.odds]}, index=pd.Index([1], name="a"))
    gap = table.fit(bp.MNAR(odds={"c": by_arm}), draws=10_000, random_seed=1).contrast("c", 1, ARMS)
    # The tipping point comes from the posterior's moments, not from its draws.
    approximation, standard_error = 0.005, np.sqrt(0.975 * 0.025 / gap.size)
    share = (gap < -0.1 if below else gap > -0.1).mean()
    assert_allclose(share, 0.975, atol=approximation + 4 * standard_error)


def test_never_says_whether_the_bounds_decide():
    decided = chile().tipping_point("vote", "A")
    assert decided.odds is None
    assert "never, within the bounds" in repr(decided)
    open_still = chile().tipping_point("vote", "N", threshold=0.6, vary={"vote": "A"})
    assert open_still.odds is None
    assert "never, by these odds" in repr(open_still)


def test_a_tie_under_mar_tips_at_one():
    table = from_counts({"0": 10, "1": 10, "?": 5})
    assert_allclose(table.tipping_point("a", 1, over=0).odds, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.sensitivity("vote"), "sequence of odds or shares"),
        (lambda t: t.sensitivity("vote", odds={"vote": {"N": 2}}), "sequence of odds or shares"),
        (lambda t: t.sensitivity("vote", odds={"vote": [1, 2]}), "maps a variable"),
        (lambda t: t.sensitivity("vote", odds={"vote": {"N": [1, -2]}}), "at least 0"),
        (lambda t: t.sensitivity("vote", odds={"vote": {"N": [1, 1]}}), "repeats"),
        (lambda t: t.sensitivity("vote", odds={"vote": {"N": [1], ("N", "Y"): 2}}), "twice"),
        (lambda t: t.sensitivity("vote", shares={"vote": {"N": [2]}}), "from 0 to 1"),
        (lambda t: t.sensitivity("vote", odds={"vote": {"N": {"F": [1]}}}), "by="),
        (
            lambda t: t.sensitivity("vote", shares={"vote": {"N": {"F": [1]}}}, by="sex"),
            "need a row for the group",
        ),
        (lambda t: t.sensitivity("vote", odds={"vote": dict.fromkeys("ANY", range(200))}), "limit"),
        (lambda t: t.tipping_point("vote", "N", given="sex"), "one number"),
        (lambda t: t.tipping_point("vote", "N", threshold=50), "between 0 and 1"),
        (lambda t: t.tipping_point("vote", "N", prob=97.5), "between 0 and 1"),
        (lambda t: t.tipping_point("sex", "F"), "no missing values"),
    ],
)
def test_bad_requests_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(chile())
