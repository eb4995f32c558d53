"""What an epidemiologist reports: adjusted contrasts, merged levels, interventions and pooling."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit

import bayesprior as bp

EXPOSED = {"x": (1, 0)}
EDGES = list(combinations("zxy", 2))


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    z = rng.integers(3, size=4000)
    x = 1 * (rng.random(4000) < 0.2 + 0.3 * z)
    y = rng.random(4000) < 0.15 + 0.2 * z + 0.1 * x
    return pd.DataFrame({"z": z, "x": x, "y": np.where(rng.random(4000) < 0.2, np.nan, y), "w": 1})


def every_kind(frame):
    """A closed form, a network, and both by linearisation."""
    for weights in (None, "w"):
        yield bp.IncompleteTable(frame, list("zxy"), survey_weights=weights)
        yield bp.IncompleteNetwork(frame, EDGES, survey_weights=weights)


def test_an_adjusted_contrast_is_the_standardised_one(cohort):
    cells = cohort.groupby(["z", "x"])["y"].agg(["mean", "count"])
    shares, gaps = cohort["z"].value_counts(normalize=True), cells["mean"].unstack().diff(axis=1)[1]
    expected = shares @ gaps
    within = (cells["mean"] * (1 - cells["mean"]) / cells["count"]).groupby("z").sum()
    sd = np.sqrt(shares**2 @ within + shares @ (gaps - expected) ** 2 / len(cohort))
    for data in every_kind(cohort):
        row = data.fit(random_seed=1).contrast_summary("y", 1, EXPOSED, adjust="z")
        assert row.index[0] == "difference of y=1, x=1 against x=0, adjusted for z"
        grid = data.sensitivity("y", 1, between=EXPOSED, adjust="z", odds={"y": {1: [1]}}).table
        for found in (row.iloc[0], grid.iloc[0]):
            assert abs(found["mean"] - expected) < 0.1 * sd
            assert found["sd"] == pytest.approx(sd, rel=0.05)
            assert found["p_above"] > 0.99


def test_adjusted_bounds_are_the_worst_fillings(cohort):
    def standardised(filling):
        means = cohort.assign(y=cohort["y"].fillna(filling)).groupby(["z", "x"])["y"].mean()
        return cohort["z"].value_counts(normalize=True) @ means.unstack().diff(axis=1)[1]

    expected = [standardised(1 - cohort["x"]), standardised(cohort["x"])]
    for data in every_kind(cohort):
        found = data.contrast_bounds("y", 1, EXPOSED, adjust="z")
        assert_allclose(found[["lower", "upper"]].iloc[0], expected)


@pytest.mark.long
def test_adjusting_for_more_strata_than_cases_agrees_with_logistic_regression():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3000, 12)), columns=list("abcdefghijkl"))
    causes, risk = list(frame), frame[list("abc")].sum(axis=1)
    frame["x"] = 1 * (rng.random(3000) < expit(risk - 1.5))
    frame["y"] = 1 * (rng.random(3000) < expit(risk - 2.5 + 0.4 * frame["x"]))
    logit = sm.Logit(frame["y"], sm.add_constant(frame.drop(columns="y"))).fit(disp=0)
    margin = logit.get_margeff(dummy=True)
    fit = bp.IncompleteTable(frame, list(frame)).fit(random_seed=1)
    found = fit.contrast_summary("y", 1, EXPOSED, adjust=causes).iloc[0]
    assert abs(found["mean"] - margin.margeff[-1]) < 0.5 * margin.margeff_se[-1]
    assert found["sd"] == pytest.approx(margin.margeff_se[-1], rel=0.15)
    stated = bp.IncompleteTable(frame, list(frame), prior=1).fit(draws=2, random_seed=1)
    with pytest.warns(bp.NotIdentifiedWarning, match="lack some level of 'x'"):
        stated.contrast("y", 1, EXPOSED, adjust=causes)


def test_merged_levels_answer_as_recoded_data_do(cohort):
    recoded = bp.IncompleteTable(cohort.assign(z=cohort["z"] > 0), list("zxy")).fit(random_seed=1)
    for data in every_kind(cohort):
        fit = data.fit(random_seed=1)
        for found, expected in [
            (fit.summary("y", {"z": [1, 2]}), recoded.summary("y", {"z": True})),
            (
                fit.contrast_summary("y", 1, {"z": ([1, 2], 0)}),
                recoded.contrast_summary("y", 1, {"z": (True, False)}),
            ),
            (fit.lead_summary("z", [1, 2], 0, "x"), recoded.lead_summary("z", True, False, "x")),
        ]:
            assert_allclose(found["mean"], expected["mean"], atol=0.25 * expected["sd"].max())
            assert_allclose(found["sd"], expected["sd"], rtol=0.07)
            assert (found["bound_lower"].to_numpy() < expected["bound_lower"] + 1e-3).all()
            assert (found["bound_upper"].to_numpy() > expected["bound_upper"] - 1e-3).all()
        odds = {"y": {1: [1, 3]}}
        found, expected = (
            one.sensitivity("y", 1, given={"z": level}, odds=odds).table.iloc[0]
            for one, level in [(data, [1, 2]), (recoded.data, True)]
        )
        assert_allclose(found[["mean", "sd"]], expected[["mean", "sd"]], rtol=0.03)


def test_an_intervention_is_the_truncated_product(cohort):
    net = bp.IncompleteNetwork(cohort, EDGES)
    fit = net.fit(random_seed=1)
    drawn = fit.idata["posterior"]
    expected = (drawn["p_z"] * drawn["p_y"]).sum("z")
    assert_allclose(fit.probability("y", do={"x": 1}), expected.sel(x=1))
    assert_allclose(fit.probability("z", do={"x": 1}), drawn["p_z"])
    causal = fit.contrast("y", 1, EXPOSED, do="x")
    assert_allclose(causal, fit.contrast("y", 1, EXPOSED, adjust="z"))
    assert_allclose(
        fit.network.probability("y", do="x"),
        expected.mean(("chain", "draw")).values.flat,
        atol=1e-3,
    )
    summary = fit.summary("y", do="x")
    assert summary["mean"].between(summary["bound_lower"], summary["bound_upper"]).all()
    point = net.sensitivity("y", 1, between=EXPOSED, do="x", odds={"y": {1: [1]}}).table.iloc[0]
    assert point["sd"] == pytest.approx(float(causal.std()), rel=0.05)


def test_a_networks_tipping_point_and_grid_are_its_tables(cohort):
    question = {"between": EXPOSED, "adjust": "z", "prob": 0.975, "group": {"x": 0}}
    tips = [data.tipping_point("y", 1, **question).odds for data in every_kind(cohort)]
    assert_allclose(tips, tips[0], rtol=0.02)
    grids = [
        d.sensitivity("z", given="y", shares={"y": {1: [0.9]}}).table for d in every_kind(cohort)
    ]
    for grid in grids:
        assert_allclose(grid[["mean", "sd"]], grids[0][["mean", "sd"]], rtol=0.02)


def test_sensitivity_results_are_saved_whole(cohort, tmp_path):
    table = bp.IncompleteTable(cohort, list("zxy"))
    grid = table.sensitivity("y", 1, given="x", odds={"y": {1: [0.1, 1, 30]}})
    for result in (table.tipping_point("y", 1), grid):
        result.save(tmp_path / "saved.nc")
        loaded = bp.load(tmp_path / "saved.nc")
        assert repr(loaded) == repr(result)
        assert "share of y=1" in repr(loaded)
    assert_frame_equal(loaded.table, grid.table)
    assert "for x=1 crosses" in repr(loaded)
    assert [axes.get_title() for axes in bp.plot_sensitivity(loaded).axes] == ["x=0", "x=1"]


@pytest.mark.long
def test_a_margin_fixed_by_design_is_left_out_of_the_evidence():
    from scipy.special import betaln, gammaln

    counts = np.array([[9, 3, 2], [4, 8, 5]])
    frame = pd.DataFrame(product("ab", [0, 1, None]), columns=["arm", "y"]).assign(n=counts.ravel())
    table = bp.IncompleteTable(frame, ["arm", "y"], "n", prior=4)
    no, yes, blank = counts.T
    expected = betaln(no + 1, yes + 1) + betaln(no + yes + 1, blank + 1)
    expected += gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)
    found = bp.log_evidence(table.model(bp.MAR(), given="arm"), random_seed=1, progressbar=False)
    assert found.value == pytest.approx(expected.sum(), abs=4 * found.se + 1e-4)
    with pytest.raises(bp.DataError, match="fixed by design has no blanks"):
        table.model(given="y")


def test_pooling_gives_the_numbers_of_mice():
    """From pool.scalar(c(1, 1.2, 0.8), c(0.04, 0.05, 0.03), n = 51, k = 1)."""
    pairs = [(1.0, 0.04), (1.2, 0.05), (0.8, 0.03)]
    found = bp.pool(pairs, df_complete=50).iloc[0]
    assert_allclose(
        found[["se", "df", "missing_information"]],
        [0.305505046, 4.72228171, 0.682424633],
        rtol=1e-6,
    )
    assert bp.pool(pairs).loc[0, "df"] == pytest.approx(2 * (7 / 4) ** 2)
    named = [
        (pd.Series({"a": 1.0, "b": 5}), pd.Series({"b": 4.0, "a": 1})),
        (pd.Series({"b": 5.0, "a": 1}), np.diag([4.0, 1])),
    ]
    assert_allclose(bp.pool(named)[["estimate", "se"]], [[1, 1], [5, 2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.contrast("y", 1, EXPOSED, adjust="x"), "twice"),
        (lambda fit: fit.contrast("y", 1, EXPOSED, adjust="zz"), "Did you mean 'z'"),
        (lambda fit: fit.contrast("y", 1, {"z": ([0, 1], [1, 2])}), "must all differ"),
        (lambda fit: fit.summary("y", {"z": []}), "must all differ"),
        (lambda fit: fit.probability("y", do={"x": 1}), "use adjust="),
        (lambda fit: fit.data.sensitivity("y", 1, adjust="z", odds={"y": {1: [1]}}), "between="),
        (lambda fit: bp.pool([(1, 1)]), "two or more"),
        (lambda fit: bp.pool([(1, 1), (np.nan, 1)]), "result 2"),
        (lambda fit: bp.pool([1, 2]), "statsmodels result"),
    ],
)
def test_bad_requests_name_the_cause(cohort, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(bp.IncompleteTable(cohort, list("zxy")).fit(draws=2, random_seed=1))
