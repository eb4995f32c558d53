"""Strata, clusters and replicate weights, against R's survey and against the formulas by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import bayesprior as bp
from benchmarks import pooling_worlds
from benchmarks import survey_worlds as worlds
from tests.reference_data import data_file

DESIGN = {"survey_weights": "w", "strata": "stratum", "clusters": "cluster"}
NHANES = {"survey_weights": "WTMEC2YR", "strata": "SDMVSTRA", "clusters": "SDMVPSU"}
SCHOOLS = {"survey_weights": "pw", "clusters": "dnum"}
SCHOOL_TYPES = {"E": 4421, "H": 755, "M": 1018}


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    return worlds.sample(worlds.population(), rng, 30, 3000, follow_answer=True)


def both_kinds(data, variables, **options):
    edges = [(one, other) for at, one in enumerate(variables) for other in variables[at + 1 :]]
    return bp.IncompleteTable(data, variables, **options), bp.IncompleteNetwork(
        data, edges, **options
    )


def assert_like_r(summary, means, errors):
    assert (abs(summary["mean"].to_numpy() - means) < np.divide(errors, 3)).all()
    assert_allclose(summary["sd"], errors, rtol=0.15)


def test_nhanes_has_the_estimates_and_errors_of_rs_survey():
    path = data_file("nhanes.csv")
    for data in both_kinds(path, ["race", "HI_CHOL"], **NHANES):
        fit = data.fit(random_seed=1)
        assert_like_r(fit.summary("HI_CHOL").loc[[1]], [0.1121], [0.0054])
        assert_like_r(fit.summary("race").loc[[1]], [0.1506], [0.0299])
        by_race = fit.summary("HI_CHOL", "race").xs(1, level="HI_CHOL")
        assert_like_r(
            by_race, [0.10149, 0.12165, 0.07864, 0.09968], [0.00625, 0.0066, 0.01038, 0.02467]
        )
    fit = bp.IncompleteTable(path, ["RIAGENDR", "agecat", "HI_CHOL"], **NHANES).fit(draws=1)
    assert_like_r(
        fit.summary("HI_CHOL", ["RIAGENDR", "agecat"]).xs(1, level="HI_CHOL"),
        [0.00885, 0.09271, 0.16667, 0.0989, 0.00846, 0.06536, 0.19007, 0.20155],
        [0.00292, 0.01222, 0.01739, 0.01352, 0.00439, 0.00949, 0.0115, 0.01882],
    )


def test_the_schools_have_them_too_also_after_post_stratifying_and_raking():
    names = ["stype", "sch.wide", "yr.rnd", "awards"]
    fit = bp.IncompleteTable(data_file("api_clusters.csv"), names, **SCHOOLS).fit(random_seed=1)
    assert_like_r(fit.summary("yr.rnd").loc[["Yes"]], [0.0492], [0.0317])
    assert_like_r(fit.summary("sch.wide").loc[["Yes"]], [0.8743], [0.0206])
    by_type = fit.summary("sch.wide", "stype").xs("Yes", level="sch.wide")
    assert_like_r(by_type, [0.91667, 0.78571, 0.68], [0.0212, 0.09238, 0.1106])
    known = fit.poststratify(pd.DataFrame({"stype": [*SCHOOL_TYPES], "n": SCHOOL_TYPES.values()}))
    assert_like_r(known.summary("sch.wide").loc[["Yes"]], [0.8618], [0.0225])
    raked = fit.poststratify({"stype": SCHOOL_TYPES, "sch.wide": {"No": 1072, "Yes": 5122}})
    assert_like_r(raked.summary("awards").loc[["Yes"]], [0.66127], [0.02201])


def estimate(frame, weights, odds):
    """The share of y = 1 by weighting classes, with blanks tilted by the odds."""
    total = 0
    for _, group in frame.assign(w=weights).groupby(["group", "x"]):
        answers = np.bincount(group["y"].fillna(3).astype(int), group["w"], 4)
        total += answers[1] + answers[3] * answers[1] * odds[1] / (answers[:3] @ odds)
    return total / weights.sum()


def jackknife_weights(frame):
    """Each cluster left out in turn. Every stratum has six."""
    for (stratum, cluster), _ in frame.groupby(["stratum", "cluster"]):
        yield (
            frame["w"]
            * np.where(frame["stratum"] == stratum, 1.2, 1)
            * (frame["cluster"] != cluster)
        )


@pytest.mark.parametrize("odds", [(1, 1, 1), (1, 3, 0.5)])
def test_the_variance_is_the_jackknifes_under_mar_and_under_odds(survey, odds):
    replicates = {f"r{at}": one for at, one in enumerate(jackknife_weights(survey))}
    mean, *others = (
        estimate(survey, one, np.array(odds)) for one in [survey["w"], *replicates.values()]
    )
    sd = np.sqrt(5 / 6 * ((np.array(others) - mean) ** 2).sum() * 25 / 23)  # as Student's t
    by_replicates = {
        "replicate_weights": list(replicates),
        "replicate_scale": 5 / 6,
        "degrees_of_freedom": 25,
    }
    frame = survey.assign(**replicates)
    for design in (DESIGN, {"survey_weights": "w", **by_replicates}):
        for data in both_kinds(frame, worlds.VARIABLES, **design):
            fit = data.fit(bp.MNAR(odds={"y": dict(enumerate(odds))}), random_seed=1)
            grid = data.sensitivity("y", 1, odds={"y": {1: [odds[1]], 2: odds[2]}})
            for found in (fit.summary("y").loc[1], grid.table.iloc[0]):
                assert abs(found["mean"] - mean) < 0.12 * sd
                assert found["sd"] == pytest.approx(sd, rel=0.05)
            assert "25 degrees of freedom" in repr(grid)


@pytest.mark.parametrize("strata", [None, "group", "stratum"])
def test_weights_that_follow_the_answer_have_the_variance_of_single_cases(survey, strata):
    frame = survey.dropna()
    mean = np.average(frame["y"] == 1, weights=frame["w"])
    influence = frame["w"] * ((frame["y"] == 1) - mean) / frame["w"].sum()
    by_stratum = influence.groupby(frame[strata] if strata else 0 * influence)
    sd = np.sqrt((by_stratum.var() * by_stratum.size()).sum())
    table = bp.IncompleteTable(frame, ["group", "y"], survey_weights="w", strata=strata)
    assert_allclose(table.fit(draws=1).summary("y").loc[1, ["mean", "sd"]], [mean, sd], rtol=0.003)


def test_only_the_design_matters_not_its_scale_labels_or_order(survey):
    def summary(frame):
        return bp.IncompleteTable(frame, worlds.VARIABLES, **DESIGN).fit(draws=1).summary("y", "x")

    within = survey.groupby("stratum")["cluster"].rank(method="dense")  # ids that repeat in strata
    changed = survey.assign(w=1e6 * survey["w"], cluster=within).sample(frac=1, random_state=0)
    assert_frame_equal(summary(changed), summary(survey))


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["csv", "parquet", "sav", "dask"])
def test_a_file_with_thousands_of_clusters_gives_its_frames_answer(suffix, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"cluster": np.arange(36_000) // 3, "w": rng.uniform(1, 3, 36_000)})
    frame = frame.assign(stratum=frame["cluster"] % 7, y=rng.choice([0, 1, np.nan], 36_000))
    frame["r1"], frame["r2"], frame["r3"], frame["r4"] = frame["w"].to_numpy() * rng.uniform(
        0, 2, (4, 36_000)
    )
    source = tmp_path / f"survey.{suffix}"
    if suffix == "dask":
        source = pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)
    elif suffix == "sav":
        pytest.importorskip("pyreadstat").write_sav(frame, source)
    else:
        getattr(frame, f"to_{suffix}")(source, index=False)
    replicates = {"replicate_weights": ["r1", "r2", "r3", "r4"], "replicate_scale": 0.25}
    for design in (DESIGN, {"survey_weights": "w", **replicates}):
        found, expected = (
            bp.IncompleteTable(one, "y", **design).fit(draws=1) for one in (source, frame)
        )
        assert_frame_equal(found.summary("y"), expected.summary("y"))


def test_a_design_is_saved_with_its_fit(survey, tmp_path):
    for data in both_kinds(survey, worlds.VARIABLES, **DESIGN):
        fit = data.fit(draws=50, random_seed=1).poststratify({"group": {0: 1, 1: 1}})
        fit.save(tmp_path / "fit.nc")
        loaded = bp.load(tmp_path / "fit.nc")
        assert repr(loaded) == repr(fit)
        assert "30 clusters in 5 strata" in repr(loaded)
        assert loaded.data.tipping_point("y", 1).odds == pytest.approx(
            data.tipping_point("y", 1).odds
        )


def test_a_stratum_with_one_cluster_is_compared_with_the_whole_sample(survey):
    frame = survey.dropna()
    frame = frame.assign(
        stratum=frame["stratum"].mask(frame["cluster"] == frame["cluster"].iloc[0], 9)
    )
    mean = np.average(frame["x"], weights=frame["w"])
    totals = (
        (frame["w"] * (frame["x"] - mean) / frame["w"].sum())
        .groupby([frame["stratum"], frame["cluster"]])
        .sum()
    )
    by_stratum = totals.groupby("stratum")
    variance = (by_stratum.var() * by_stratum.size()).sum() + totals[9].iloc[0] ** 2
    fit = bp.IncompleteTable(frame, "x", **DESIGN).fit(draws=1)
    assert fit.summary("x").loc[1, "sd"] == pytest.approx(np.sqrt(variance * 24 / 22), rel=0.005)
    assert "overstates its variance: 9." in repr(fit)


def test_a_subgroup_within_one_cluster_is_not_certain(survey):
    frame = survey.assign(inside=survey["cluster"] == survey["cluster"].iloc[0])
    own = frame[frame["inside"]]
    residuals = own["w"] * (own["x"] - np.average(own["x"], weights=own["w"]))
    for data in both_kinds(frame, ["inside", "x"], **DESIGN):
        with pytest.warns(UserWarning, match="inside=True lies in fewer than 4 clusters"):
            found = data.fit(random_seed=1).summary("x", "inside").loc[True, 1]
        assert found["sd"] == pytest.approx(np.linalg.norm(residuals) / own["w"].sum(), rel=0.05)


def test_a_level_that_nobody_chose_has_an_upper_limit(survey):
    for data in both_kinds(survey, ["group", "x"], levels={"x": [0, 1, 2]}, **DESIGN):
        found = data.fit(random_seed=1).summary("x").loc[2]
        assert found["ci_lower"] == 0
        assert 1 / len(survey) < found["ci_upper"] < 10 / len(survey)


def test_imputed_copies_and_complete_cases_follow_the_weights(survey):
    for data in both_kinds(survey, worlds.VARIABLES, **DESIGN):
        copies = data.impute(copies=20, random_seed=1)
        found = np.mean([np.average(copy["y"] == 1, weights=copy["w"]) for copy in copies])
        assert found == pytest.approx(estimate(survey, survey["w"], np.ones(3)), abs=0.006)
        known = survey.dropna()
        dropped = data.fit(bp.MCAR(), "complete_case", draws=1).mode("y")[1]
        assert dropped == pytest.approx(np.average(known["y"] == 1, weights=known["w"]), abs=1e-3)


@pytest.mark.parametrize("method", ["exact", "weighted_gibbs", "nuts"])
def test_a_method_that_ignores_the_design_gives_way(survey, method):
    with pytest.warns(UserWarning, match="cannot serve a survey design"):
        fit = bp.IncompleteTable(survey, "y", survey_weights="w").fit(method=method, draws=1)
    assert fit.method == "laplace"


@pytest.mark.parametrize(
    ("change", "design", "message"),
    [
        ({"cluster": lambda f: f["cluster"].mask(f["x"] == 1)}, DESIGN, "'cluster' is blank in"),
        ({"stratum": " "}, DESIGN, "'stratum' is blank in"),
        ({"cluster": lambda f: f["stratum"]}, DESIGN, "0 degrees of freedom"),
        ({}, {"clusters": "group"}, "2 clusters leave 1 degrees"),
        ({}, {"clusters": ["cluster", "x"]}, "one column"),
        ({}, {"strata": "strat"}, "Did you mean 'stratum'"),
        ({}, {"replicate_weights": ["x"], "replicate_scale": 1}, "full sample's survey_weights"),
        ({}, {"survey_weights": "w", "replicate_weights": ["x"]}, "Give replicate_scale="),
        ({}, {"survey_weights": "w", "replicate_weights": "x"}, "a list"),
        ({}, {**DESIGN, "replicate_weights": ["x"]}, "already hold the strata"),
        (
            {},
            {"survey_weights": "w", "replicate_weights": ["x"], "replicate_scale": 1},
            "whole weight",
        ),
        ({}, {"replicate_scale": 1}, "needs replicate_weights"),
    ],
)
def test_a_faulty_design_is_named(survey, change, design, message):
    with pytest.raises(bp.DataError, match=message):
        bp.IncompleteTable(survey.assign(**change), "y", **design)


def test_a_region_has_the_degrees_of_freedom_of_its_own_clusters():
    frame, _ = pooling_worlds.region(np.random.default_rng(0), held=4, blank=0)
    means = frame.query("region == 1").groupby("cluster")["y"].mean()
    half_width = stats.t(3).ppf(0.975) * means.sem()
    for data in both_kinds(frame, ["region", "y"], clusters="cluster"):
        found = data.fit(random_seed=1).summary("y", {"region": 1}).loc[1]
        assert found["ci_upper"] - found["ci_lower"] == pytest.approx(2 * half_width, rel=0.12)


def test_a_subgroup_is_estimated_again_in_each_replicate():
    rng = np.random.default_rng(0)
    cluster = np.arange(40).repeat(50)
    is_in = rng.random(2000) < np.where(cluster < 2, 0.9, 0.05)
    y = rng.random(2000) < np.where(cluster == 0, 0.7, 0.2)
    replicates = {f"r{at}": 40 / 39 * (cluster != at) for at in range(40)}
    frame = pd.DataFrame({"group": 1 * is_in, "y": 1 * y, "w": 1.0, **replicates})
    shares = np.array([np.average(y, weights=is_in * one) for one in replicates.values()])
    error = np.sqrt(39 / 40 * ((shares - y[is_in].mean()) ** 2).sum())
    design = {"survey_weights": "w", "replicate_weights": [*replicates], "replicate_scale": 39 / 40}
    found = bp.IncompleteTable(frame, ["group", "y"], **design).fit().summary("y", {"group": 1})
    assert found["sd"].iloc[0] == pytest.approx(error * np.sqrt(39 / 37), rel=0.03)


@pytest.mark.parametrize("as_shares", [False, True])
def test_a_stratum_that_was_taken_whole_adds_no_variance(as_shares):
    rng = np.random.default_rng(0)
    cluster = np.arange(55).repeat(30)
    frame = pd.DataFrame({"cluster": cluster, "stratum": (cluster + 5) // 6})
    is_certain = frame["stratum"] == 0
    frame["y"] = 1 * (rng.random(len(frame)) < np.where(is_certain, 0.9, 0.3))
    frame["w"] = np.where(is_certain, 20, 1)
    frame["fpc"] = np.where(is_certain, 1, 0.25 if as_shares else 24)
    residuals = frame["w"] * (frame["y"] - np.average(frame["y"], weights=frame["w"]))
    totals = residuals.groupby([frame["stratum"], cluster]).sum().drop(0) / frame["w"].sum()
    error = np.sqrt((0.75 * 6 * totals.groupby(level=0).var()).sum())
    design = {"survey_weights": "w", "strata": "stratum", "clusters": "cluster", "fpc": "fpc"}
    found = bp.IncompleteTable(frame, ["y"], **design).fit().summary("y")
    assert found["sd"].iloc[0] == pytest.approx(error, rel=0.12)
    with pytest.raises(bp.DataError, match="one number for each stratum"):
        bp.IncompleteTable(frame.assign(fpc=cluster + 100), ["y"], **design)
    for size in ("12,000", "1,000", "1.000"):
        with pytest.raises(bp.DataError, match="no thousands separator"):
            bp.IncompleteTable(frame.assign(fpc=size), ["y"], **design)
    if as_shares:
        written = frame.assign(fpc=frame["fpc"].map("{:.3f}".format))
        again = bp.IncompleteTable(written, ["y"], **design).fit(random_seed=1).summary("y")
        assert_allclose(again["sd"], found["sd"], rtol=1e-3)


@pytest.mark.parametrize("blank", [0, 80])
def test_an_oversampled_group_has_the_variance_of_its_own_cases(blank):
    rows = [(0, 0, 500, 50), (0, 1, 500, 50), (1, 0, 30, 1), (1, 1, 10, 1), (1, None, blank, 1)]
    frame = pd.DataFrame(rows, columns=["group", "y", "n", "w"])
    for data in both_kinds(frame, ["group", "y"], count="n", survey_weights="w"):
        found = data.fit(random_seed=1).summary("y", {"group": 1}).loc[1]
        assert found["mean"] == pytest.approx(0.25, abs=1 / 40)
        assert found["sd"] == pytest.approx(np.sqrt(0.25 * 0.75 / 40), rel=0.1)
