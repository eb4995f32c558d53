"""Post-stratifying to cells with no case, and departures in a population."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesprior as bp
from bayesprior.cli import main
from benchmarks.cohorts import states
from benchmarks.frame_coverage import state_errors


def test_the_states_are_estimated_as_well_as_by_a_multilevel_regression():
    squares, covered = np.mean([*map(state_errors, range(6))], axis=0)
    assert np.sqrt(squares) < 0.065  # 0.054, and three Monte Carlo errors
    assert 0.89 < covered < 0.99


def test_a_state_with_no_case_gets_a_wider_interval_and_no_bounds(tmp_path):
    poll, census, _ = states(0)
    fit = bp.IncompleteTable(poll[poll["state"] != "S07"], list(poll)).fit(random_seed=1)
    modelled = fit.poststratify(census)
    found = modelled.summary({"y": 1}, "state").droplevel("y")
    assert found["sd"].idxmax() == "S07"
    assert_allclose(
        found.loc["S07", ["n", "bound_lower", "bound_upper"]].astype(float), [0, 0, 1], atol=0.02
    )
    assert found["modelled"].all()
    assert "multilevel regression (MRP)" in repr(modelled)
    people = census.groupby("state")["people"].sum()
    whole = modelled.summary("y").loc[1, "mean"]
    assert whole == pytest.approx(np.average(found["mean"][people.index], weights=people))
    modelled.save(tmp_path / "mrp.nc")
    assert bp.load(tmp_path / "mrp.nc").summary("y").loc[1, "mean"] == pytest.approx(whole)


def test_a_numeric_mean_in_empty_cells_is_the_linear_regressions():
    rng = np.random.default_rng(0)
    poll, census, _ = states(1)
    poll["y"] = (50 + 4 * poll["education"] - 3 * poll["sex"] + rng.normal(0, 5, 2000)).mask(
        poll.y.isna()
    )
    model = smf.ols("y ~ C(education) + C(age) + sex", poll).fit()
    expected = np.average(model.predict(census), weights=census["people"])
    fit = bp.IncompleteTable(poll, list(poll), numeric="y").fit(draws=250, random_seed=1)
    found = fit.poststratify(census).mean_summary("y").iloc[0]
    assert found["mean"] == pytest.approx(expected, abs=0.5 * found["sd"])
    assert 0.13 < found["sd"] < 0.19  # 5 / sqrt(1800), with a design effect of about 1.6


@pytest.mark.parametrize("kind", ["table", "network"])
@pytest.mark.parametrize("has_empty_cells", [False, True])
def test_a_tipping_point_is_about_the_poststratified_number(kind, has_empty_cells):
    poll, census, _ = states(2)
    poll, names = poll.drop(columns="state"), ["age", "education", "sex"]
    poll = poll.query("age + education + sex > 0") if has_empty_cells else poll
    census = census.groupby(names)["people"].sum()
    data = bp.IncompleteTable(poll, list(poll))
    data = (
        bp.IncompleteNetwork(poll, [("age", "education"), *((n, "y") for n in names)])
        if kind == "network"
        else data
    )
    fit = data.fit(bp.MNAR(odds={"y": {1: 3}}), random_seed=1).poststratify(census)
    expected = fit.summary("y").loc[1]
    grid = data.sensitivity("y", 1, odds={"y": {1: [3]}}, population=census).table.iloc[0]
    assert grid["mean"] == pytest.approx(expected["mean"], abs=0.001)
    assert grid["sd"] == pytest.approx(expected["sd"], rel=0.05)
    assert grid["bound_upper"] == pytest.approx(expected["bound_upper"])
    tip = data.tipping_point("y", 1, threshold=grid["mean"], population=census)
    assert tip.odds == pytest.approx(3, rel=1e-4)
    assert "Post-stratified" in repr(tip)


def test_the_command_finds_it_too(tmp_path):
    poll, census, _ = states(3)
    poll.to_csv(tmp_path / "poll.csv", index=False)
    census.round(4).to_csv(tmp_path / "census.csv", index=False)
    files = [tmp_path / name for name in ("poll.csv", "census.csv", "tip.csv")]
    command = "tipping-point {} --target y --level 1 --population {} --out {}".format(*files)
    assert main(command.split()) == 0
    expected = bp.IncompleteTable(poll, list(poll)).tipping_point("y", 1, population=census)
    assert pd.read_csv(files[2])["odds"].iloc[0] == pytest.approx(expected.odds, rel=0.01)
