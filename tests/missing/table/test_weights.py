import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp
from tests.missing.table.tables import assert_same_posterior


def weighted_poll(factor=1):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(600, 3)), columns=list("gxy"))
    frame["w"] = factor * rng.lognormal(2 * frame["g"], 0.5)
    frame[["x", "y"]] = frame[["x", "y"]].mask(rng.random((600, 2)) < 0.2)
    return frame


@pytest.mark.parametrize("variables", ["gy", "gxy"])
def test_the_scale_of_survey_weights_does_not_matter(variables):
    one, other = (
        bp.IncompleteTable(weighted_poll(factor), list(variables), survey_weights="w")
        .fit(draws=5000, random_seed=1)
        .summary("y")
        for factor in (1, 1000)
    )
    # Rounding can send a chain down another path, so sampled fits agree only statistically.
    assert_allclose(one, other, atol=1e-9 if variables == "gy" else 0.1 * one["sd"].max())


def test_weights_give_weighted_shares_and_kish_precision():
    frame = weighted_poll().dropna(subset="y")
    fit = bp.IncompleteTable(
        frame.assign(y=frame["y"].mask(frame["x"].isna())),
        ["g", "y"],
        survey_weights="w",
        prior=1e-6,
    ).fit(draws=5000, random_seed=1)
    weights = frame["w"]
    share = np.average(frame["g"], weights=weights)
    sd = np.sqrt((weights**2 * (frame["g"] - share) ** 2).sum()) / weights.sum()
    assert_allclose(fit.summary("g").loc[1, ["mean", "sd"]], [share, sd], atol=0.1 * sd)
    group = frame[frame["g"] == 1]
    answered = group.dropna()
    share = np.average(answered["y"], weights=answered["w"])
    size = answered["w"].sum() * group["w"].sum() / (group["w"] ** 2).sum()
    expected = [share, np.sqrt(share * (1 - share) / (size + 1))]
    assert_allclose(fit.summary("y", "g").loc[(1, 1), ["mean", "sd"]], expected, rtol=1e-6)


def test_equal_weights_change_nothing():
    frame = weighted_poll().assign(w=7.5)
    plain, weighted = (
        bp.IncompleteTable(frame, list("gxy"), survey_weights=name)
        .fit(method="laplace")
        .summary("y")
        for name in (None, "w")
    )
    assert_allclose(plain, weighted, rtol=1e-7)


@pytest.mark.parametrize("method", ["gibbs", "imputation"])
def test_methods_that_need_whole_cases_refuse_weights(method):
    table = bp.IncompleteTable(weighted_poll(), list("gxy"), survey_weights="w")
    with pytest.raises(ValueError, match=r"survey weights.*'weighted_gibbs'"):
        table.fit(method=method)


def uneven_groups(blank_share):
    """Three groups whose weights differ thirtyfold, and some cases whose group is blank."""
    rng = np.random.default_rng(0)
    group = rng.choice(3, 3000, p=[0.75, 0.15, 0.1])
    frame = pd.DataFrame({"g": group, "y": 1 * (rng.random(3000) < 0.3 + 0.15 * group)})
    frame["w"] = np.array([1, 0.2, 6])[group] * rng.lognormal(0, 0.4, 3000)
    frame[["g", "y"]] = frame[["g", "y"]].mask(rng.random((3000, 2)) < [blank_share, 0.35])
    return frame


@pytest.mark.parametrize("method", ["auto", "collapse"])
@pytest.mark.parametrize("is_dropout", [False, True])
def test_a_blank_group_does_not_pool_the_groups_design_effects(method, is_dropout):
    frame = uneven_groups(0)
    blank = frame.copy()
    blank.loc[frame.index[frame["y"].isna() == is_dropout][0], "g"] = np.nan
    whole, other = (
        bp.IncompleteTable(one, ["g", "y"], survey_weights="w").fit(method=method, random_seed=1)
        for one in (frame, blank)
    )
    for query in [("y", "g"), ("g",), ("g", "y"), ("y",)]:
        assert_allclose(other.summary(*query)["sd"], whole.summary(*query)["sd"], rtol=0.06)


def test_the_estimate_is_that_of_the_weighted_likelihood_and_stays_in_the_bounds():
    frame = uneven_groups(0.25)
    table = bp.IncompleteTable(frame, ["g", "y"], survey_weights="w", prior=1e-6)
    cells, filled = table.mode(["g", "y"]).to_numpy().reshape(3, 2), np.zeros((3, 2))
    for codes, weight in frame.fillna(-1).groupby(["g", "y"])["w"].sum().items():
        allowed = tuple(slice(None) if code < 0 else int(code) for code in codes)
        filled[allowed] += weight * cells[allowed] / cells[allowed].sum()
    assert_allclose(cells, filled / filled.sum(), rtol=1e-6)
    extreme = table.fit(bp.MNAR(odds={"g": {1: 1e12}}), "collapse").summary("g").loc[1]
    assert_allclose(extreme["mean"], extreme["bound_upper"], rtol=1e-6)


def test_sampled_and_collapsed_mnar_agree_with_weights_and_blank_groups():
    table = bp.IncompleteTable(uneven_groups(0.25), ["g", "y"], survey_weights="w")
    shy = bp.MNAR(odds={"g": {2: 3}, "y": {1: 2}})
    fits = [table.fit(shy, method, random_seed=1) for method in ("auto", "collapse")]
    for query in [("y", "g"), ("g",)]:
        assert_same_posterior(*fits, *query, slack=0.05)
