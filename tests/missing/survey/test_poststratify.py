import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp

JOINT = pd.DataFrame({"a": [0, 0, 1, 1], "b": ["u", "v", "u", "v"], "people": [10, 20, 30, 40]})
MARGINS = {"a": {0: 3, 1: 7}, "b": {"u": 40, "v": 60}}


@pytest.fixture(scope="module")
def poll():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 3000)) < [[0.3], [0.4]]
    y = np.where(rng.random(3000) < 0.2, np.nan, rng.random(3000) < 0.1 + 0.4 * a + 0.4 * b)
    return pd.DataFrame({"a": 1 * a, "b": np.where(b, "v", "u"), "y": y, "w": 1})


@pytest.fixture(scope="module", params=["exact", "linearised", "network", "average"])
def fit(request, poll):
    if request.param == "network":
        return bp.IncompleteNetwork(poll, [("a", "b"), ("a", "y"), ("b", "y")]).fit(random_seed=1)
    table = bp.IncompleteTable(
        poll, list("aby"), survey_weights=None if request.param == "exact" else "w"
    )
    if request.param == "average":
        return table.average([bp.MAR(), bp.MCAR()], random_seed=1)
    return table.fit(random_seed=1)


def test_joint_counts_weight_each_cells_mean(poll, fit, tmp_path):
    cells, shares = (
        poll.groupby(["a", "b"])["y"].agg(["mean", "count"]),
        JOINT["people"].to_numpy() / 100,
    )
    sd = np.sqrt(shares**2 @ (cells["mean"] * (1 - cells["mean"]) / cells["count"]))
    fit.poststratify(JOINT.iloc[::-1]).save(tmp_path / "fit.nc")
    known = bp.load(tmp_path / "fit.nc")
    found = known.summary("y").loc[1]
    assert abs(found["mean"] - shares @ cells["mean"]) < 0.12 * sd
    assert found["sd"] == pytest.approx(sd, rel=0.05)
    filled = [shares @ poll.fillna(end).groupby(["a", "b"])["y"].mean() for end in (0, 1)]
    assert_allclose(found[["bound_lower", "bound_upper"]], filled, atol=1e-3)
    assert_allclose(known.summary(["a", "b"])[["mean", "sd"]].T, [shares, 0 * shares], atol=1e-6)
    assert "Post-stratified to the population's a by b" in repr(known)
    assert bp.plot_bounds(known, "y").axes


def test_raking_keeps_the_samples_odds_ratio(poll, fit):
    raked = fit.poststratify(MARGINS)
    for name, shares in [("a", [0.3, 0.7]), ("b", [0.4, 0.6])]:
        assert_allclose(raked.summary(name)[["mean", "sd"]].T, [shares, [0, 0]], atol=1e-6)
    question = "b", "v", {"a": (1, 0)}, "odds_ratio"
    before, after = (one.contrast_summary(*question)[["mean", "sd"]] for one in (fit, raked))
    assert_allclose(after, before, rtol=0.03)


@pytest.mark.parametrize(
    ("population", "message"),
    [
        (JOINT.head(3), "no count for a=1, b=v"),
        (JOINT.assign(b=[*"uvuz"]), "no count for a=1, b=v"),
        ({"a": {0: 1, 1: 1}, "b": {"u": 1, "z": 1}}, "Unknown level 'z'"),
        ({"a": pd.Series([3, 7]).rename_axis("y")}, "labelled by 'y'"),
        (JOINT.assign(extra=1), "just one other"),
        (JOINT.assign(people=-1), "0 or more"),
        ({"age": {1: 2}}, "Unknown variable 'age'"),
        ({"a": [3, 7]}, "dict of level to count"),
        ({"a": {0: 1, 1: 1}, ("a", "b"): JOINT.set_index(["a", "b"])["people"]}, "does not settle"),
        (5, "frame of counts"),
    ],
)
def test_a_faulty_population_is_named(poll, population, message):
    with pytest.raises(bp.DataError, match=message):
        bp.IncompleteTable(poll, list("aby")).fit(draws=2).poststratify(population)


def test_a_population_cell_with_no_case_is_named_under_a_stated_prior(poll):
    fit = bp.IncompleteTable(poll.query("a == 0 or b == 'u'"), list("aby"), prior=1).fit(draws=2)
    with pytest.raises(bp.DataError, match="No case has a=1, b=v"):
        fit.poststratify(JOINT)
