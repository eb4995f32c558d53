import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_less
from scipy import stats

import bayesprior as bp
from tests.missing.table.tables import (
    QUESTIONS,
    SHY,
    assert_same_posterior,
    chile,
    crime,
    dropout,
    from_counts,
    slovenia,
    small_tables,
)


def by_sex(**columns):
    return pd.DataFrame(columns, index=pd.Index(["F", "M"], name="sex"))


def collapsed(table, mechanism, *query, **options):
    return table.fit(mechanism, "collapse", draws=2, random_seed=1).summary(*query, **options)


@pytest.mark.parametrize(("table", "name", "level"), [(dropout, "c", 1), (chile, "vote", "N")])
def test_odds_of_one_equal_mar(table, name, level):
    mar = table().fit(bp.MAR(), random_seed=1).probability(name)
    for odds in (1, 1 + 1e-12):  # the second goes through the extrapolation
        fit = table().fit(bp.MNAR(odds={name: {level: odds}}), random_seed=1)
        assert_allclose(fit.probability(name), mar, rtol=1e-10)


def test_a_common_factor_in_the_odds_changes_nothing():
    one, other = (
        chile().fit(bp.MNAR(odds={"vote": {"A": k, "N": 3 * k, "Y": k}}), random_seed=1)
        for k in (1, 1e200)
    )
    assert_allclose(one.probability("vote"), other.probability("vote"))


def test_odds_are_those_of_the_selection_model():
    truth, odds = np.array([0.5, 0.3, 0.2]), np.array([1, 4, 0.5])
    lost = stats.logistic.cdf(-1 + np.log(odds)) * truth
    counts = np.round(1e9 * np.append(truth - lost, lost.sum())).astype(int)
    table = from_counts(dict(zip("012?", counts, strict=True)), [3])
    fit = table.fit(bp.MNAR(odds={"a": dict(enumerate(odds))}), random_seed=1)
    assert_allclose(fit.summary("a")["mean"], truth, atol=1e-5)
    assert_allclose(fit.mode("a"), truth, atol=1e-8)


@pytest.mark.long
@given(small_tables(), st.integers(0, 2))
def test_extreme_odds_and_shares_reach_the_bounds(table, level):
    name = table.cases.incomplete[-1]
    level %= len(table.levels[name])
    other = (level + 1) % len(table.levels[name])
    lower, upper = table.bounds(name).loc[level]
    for mechanism, bound in [
        (bp.MNAR(odds={name: {level: 1e14}}), upper),
        (bp.MNAR(odds={name: {level: 0}}), lower),
        (bp.MNAR(shares={name: {level: 1}}), upper),
        (bp.MNAR(shares={name: {other: 1}}), lower),
    ]:
        assert_allclose(collapsed(table, mechanism, name).loc[level, "mean"], bound, atol=1e-9)


@pytest.mark.long
@given(small_tables(most_incomplete=10), st.floats(-8, 8), st.floats(0, 1))
@pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning")
def test_a_collapsed_estimate_never_leaves_the_bounds(table, log_odds, share):
    first, *others = table.cases.incomplete
    odds = {name: {1: np.exp(log_odds)} for name in others}
    for mechanism in [bp.MAR(), bp.MNAR(odds, {first: {0: share, 1: 1 - share}})]:
        fit = table.fit(mechanism, "collapse", draws=2, random_seed=1)
        for target, by, among in [("c", "a", None), (["a", "b"], "c", None), ("b", "c", [0, 2])]:
            summary = fit.summary(target, by, among=among)
            assert (summary["mean"] >= summary["bound_lower"] - 1e-12).all()
            assert (summary["mean"] <= summary["bound_upper"] + 1e-12).all()


def test_draws_under_extreme_odds_reach_the_bounds_in_any_pattern():
    table, both = slovenia(), QUESTIONS[1:]
    fit = table.fit(bp.MNAR(odds={name: {"yes": 1e9} for name in both}), random_seed=1)
    cell = fit.summary(both).loc["yes", "yes"]
    assert_allclose(cell["mean"], cell["bound_upper"], atol=6e-4)
    assert_allclose(cell["sd"], np.sqrt(cell["mean"] * (1 - cell["mean"]) / 2075), rtol=0.05)


def test_sampled_and_collapsed_mnar_agree_in_any_pattern():
    shy = bp.MNAR(shares={"independence": {"no": 0.6, "yes": 0.4}}, strength=30)
    gibbs = slovenia().fit(shy, "gibbs", random_seed=1)
    for fit in (slovenia(prior=prior).fit(shy, "collapse", random_seed=1) for prior in (1, None)):
        assert_same_posterior(fit, gibbs, QUESTIONS[1:], slack=0.15)


@pytest.mark.parametrize("given", [None, "sex"])
@pytest.mark.parametrize("shares", [SHY, {"vote": by_sex(N=[0.7, 0.2], Y=[0.3, 0.8])}])
def test_closed_form_with_uncertain_shares_equals_the_draws(shares, given):
    fit = chile().fit(bp.MNAR(shares=shares, strength=20), draws=10_000, random_seed=1)
    draws = fit.probability("vote", given).to_numpy().reshape(40_000, -1)
    summary = fit.summary("vote", given)
    assert_array_less(abs(summary["mean"] - draws.mean(axis=0)), 5 * stats.sem(draws))
    assert_allclose(summary["sd"], draws.std(axis=0), rtol=0.02)


def test_collapse_separates_sampling_from_nonresponse():
    no = collapsed(chile(), bp.MNAR(shares=SHY, strength=20), "vote", {"sex": "F"}).loc["N"]
    known, absent, total = 363 + 1 / 6, 432, 1379.5
    mean = (known + 0.6 * absent) / total
    assert_allclose(
        no["sampling_variance"], ((known + 0.36 * absent) / total - mean**2) / (total + 1)
    )
    assert_allclose(no["nonresponse_variance"], absent * 433 / (total * (total + 1)) * 0.24 / 21)
    assert_allclose(no["sd"] ** 2, no["sampling_variance"] + no["nonresponse_variance"])


def test_odds_by_group_touch_only_their_group():
    table = chile()
    grouped = collapsed(table, bp.MNAR(odds={"vote": by_sex(N=[3, 1])}), "vote", "sex")
    for sex, mechanism in [("F", bp.MNAR(odds={"vote": {"N": 3}})), ("M", bp.MAR())]:
        alone = collapsed(table, mechanism, "vote", {"sex": sex})
        assert_allclose(grouped.loc[sex], alone, rtol=1e-3)  # under MAR the variance is exact


def test_a_prior_on_the_odds_is_unchanged_by_dropout_that_is_mar():
    shy = bp.MNAR(odds={"c": {1: pm.LogNormal.dist(1, 0.5)}})
    odds = dropout().fit(shy, random_seed=1).idata["posterior"]["odds_c"].sel(odds_c_level=1)
    assert stats.kstest(np.log(odds).values.ravel(), stats.norm(1, 0.5).cdf).pvalue > 1e-4


def test_a_prior_is_shared_if_stated_once_and_independent_by_group():
    prior = pm.LogNormal.dist(0, 1)
    for stated, low, high in [({"N": prior}, 0.9, 1), (by_sex(N=[prior, prior]), -0.1, 0.1)]:
        fit = chile().fit(bp.MNAR(odds={"vote": stated}), draws=500, random_seed=1)
        draws = fit.probability("vote", "sex").sel(vote="N").values.reshape(-1, 2)
        assert low < np.corrcoef(draws.T)[0, 1] < high
    assert prior.name is None


def test_preliz_priors_serve_as_odds():
    import preliz

    fit = chile().fit(bp.MNAR(odds={"vote": {"N": preliz.Gamma(30, 10)}}), draws=200, random_seed=1)
    assert_allclose(fit.idata["posterior"]["odds_vote"].mean(), 3, atol=0.1)
    with pm.Model() as users_own:
        assert "Gamma(30" in repr(fit.mechanism)
        assert "odds_vote" in chile().model(fit.mechanism).named_vars
    assert not users_own.named_vars


def test_average_is_the_mixture_of_its_fits():
    mechanisms = {"MAR": bp.MAR(), "shy": bp.MNAR(shares=SHY), "never": bp.MCAR()}
    fit = chile().average(mechanisms, {"shy": 3, "MAR": 7, "never": 0}, random_seed=1)
    no, gap = fit.summary("vote").loc["N"], 0.497199 - 0.453839
    assert_allclose(no["mean"], 0.453839 + 0.3 * gap, atol=1e-6)
    assert_allclose(no["sd"] ** 2, 0.7 * 0.011257**2 + 0.3 * 0.008226**2 + 0.21 * gap**2, rtol=1e-3)
    draws = fit.idata["posterior"]
    assert [int((draws["mechanism"] == name).sum()) for name in mechanisms] == [2800, 1200, 0]
    assert_allclose(draws["probability"].sum("sex"), fit.probability("vote"))
    assert_allclose(fit.probability("vote").sel(vote="N").std(), no["sd"], rtol=0.03)
    assert "your belief" in repr(fit)


@pytest.mark.parametrize("weights", [[1], [1, -1], [0, 0], [1, np.nan], {"MAR()": 1, "MNR": 1}])
def test_average_refuses_bad_weights(weights):
    with pytest.raises(ValueError, match=r"[Ww]eight|Unknown mechanism"):
        chile().average([bp.MAR(), bp.MCAR()], weights)


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [
        (lambda: bp.MNAR(), "needs odds= or shares="),
        (lambda: bp.MNAR(odds={"vote": 3}), "dict by level"),
        (lambda: bp.MNAR(odds={"vote": {"N": -1}}), "at least 0"),
        (lambda: bp.MNAR(odds={"vote": {"N": np.nan}}), "finite"),
        (lambda: bp.MNAR(odds={"vote": {"No": 2}}), "choose from 'A', 'N', 'Y'"),
        (lambda: bp.MNAR(odds={"vote": {"N": 2, "n": 3}}), "twice"),
        (lambda: bp.MNAR(odds={"vote": dict.fromkeys("ANY", 0)}), "0 for every level"),
        (lambda: bp.MNAR(odds={"sex": {"F": 2}}), "no missing values"),
        (lambda: bp.MNAR(odds={"vote": {"N": pm.Normal.dist()}}), "negative"),
        (lambda: bp.MNAR(odds={"vote": {"N": 2}}, strength=5), "applies to shares"),
        (lambda: bp.MNAR(odds={"vote": {"N": 2}}, shares=SHY), "not both"),
        (lambda: bp.MNAR(odds={"vote": by_sex(N=[1, 2]).rename_axis(None)}), "Name the index"),
        (lambda: bp.MNAR(shares={"vote": {"N": 0.5}}), "sum to 0.5"),
        (lambda: bp.MNAR(shares={"vote": by_sex(N=[1, 1]).head(1)}), "row for the group"),
        (lambda: bp.MAR(on="vote"), "always-observed"),
        (lambda: "MAR", r"Expected bp\.MCAR"),
    ],
)
def test_bad_mechanisms_name_the_cause(mechanism, message):
    with pytest.raises((ValueError, TypeError), match=message):
        chile().fit(mechanism(), draws=10, random_seed=1)


def test_odds_cannot_differ_by_a_group_that_may_be_missing_too():
    odds = pd.DataFrame({"yes": [2, 3]}, index=pd.Index(["no", "yes"], name="visit_1"))
    with pytest.raises(bp.DataError, match="lack both"):
        crime().fit(bp.MNAR(odds={"visit_2": odds}))


def test_an_average_does_not_mix_the_odds_of_different_levels():
    prior = pm.LogNormal.dist(1, 0.5)
    shy = [bp.MNAR(odds={"vote": dict.fromkeys(levels, prior)}) for levels in ("N", "Y", "AY")]
    for mechanisms in (shy[:2], shy):
        posterior = chile().average(mechanisms, draws=10, random_seed=1).idata["posterior"]
        assert list(posterior.data_vars) == ["probability", "probability_mar"]
