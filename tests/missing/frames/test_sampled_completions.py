"""Sampled completions against enumerated ones, on tables that both can serve."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy.special import expit

import bayesprior as bp

DESIGNS = {
    "none": {},
    "weights": {"survey_weights": "w"},
    "clusters": {"survey_weights": "w", "clusters": "cluster"},
}
MECHANISMS = {
    "MAR": bp.MAR(),
    "odds": bp.MNAR(odds={"y": {"yes": 4}, "b": {2: 0.5}}),
    "shares": bp.MNAR(shares={"y": {"yes": 0.8, "no": 0.2}}),
}
NAMES = list("xaby")


def survey(size=2000, seed=0):
    """y has a three-way interaction and a cluster effect, and x = 0 is oversampled."""
    rng = np.random.default_rng(seed)
    cluster, x = np.arange(size) % 50, rng.integers(3, size=size)
    a = rng.binomial(1, expit(x - 1))
    b = rng.binomial(2, expit(a - 0.5))
    logits = 1.5 * ((x + a + b) % 2) + a - 1.3 + rng.normal(0, 0.8, 50)[cluster]
    y = np.where(rng.random(size) < expit(logits), "yes", "no")
    w = np.where(x, 5, 1) * rng.uniform(1, 2, size)
    frame = pd.DataFrame({"x": x, "a": a, "b": b, "y": y, "w": w, "cluster": cluster})
    for name, rate in {"a": 0.1, "b": 0.2, "y": 0.2 + 0.1 * x}.items():
        frame[name] = frame[name].mask(rng.random(size) < rate)
    return frame


@pytest.fixture(scope="module", params=list(DESIGNS))
def table(request):
    return bp.IncompleteTable(survey(), NAMES, **DESIGNS[request.param])


@pytest.mark.parametrize("mechanism", list(MECHANISMS))
def test_every_answer_agrees_with_the_enumerated_one(table, mechanism):
    listed, drawn = (
        table.fit(MECHANISMS[mechanism], method, draws=500, random_seed=1)
        for method in ("laplace", "augmentation")
    )
    assert listed.diagnostics is None
    assert drawn.diagnostics.ess >= 400
    questions = [
        lambda fit: fit.summary("y"),
        lambda fit: fit.summary("y", ["x", "a"]),
        lambda fit: fit.summary("b", {"y": "yes"}),
        lambda fit: fit.contrast_summary("y", "yes", {"a": (1, 0)}, adjust=["x", "b"]),
        lambda fit: fit.poststratify({"a": {0: 1, 1: 3}}).summary("y"),
        lambda fit: fit.mean_summary("b", "x"),
    ]
    for ask in questions:
        expected, found = ask(listed), ask(drawn)
        assert_array_less(abs(found["mean"] - expected["mean"]), 0.25 * expected["sd"])
        assert_allclose(found["sd"], expected["sd"], rtol=0.12)
        assert_allclose(found["bound_upper"], expected["bound_upper"])


def test_cases_that_share_a_row_stray_from_the_regression_together():
    """Four-way parity, which no term can hold."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.integers(2, size=(3000, 4)), columns=list("abcd"))
    is_odd = frame.sum(axis=1) % 2 == 1
    frame["y"] = pd.Series(1.0 * (rng.random(3000) < 0.1 + 0.8 * is_odd))
    truth, frame["y"] = frame["y"].mean(), frame["y"].mask(rng.random(3000) < 0.7 * is_odd)
    found = bp.IncompleteTable(frame, list(frame)).fit(method="augmentation", random_seed=1)
    assert found.summary("y").loc[1, "mean"] == pytest.approx(truth, abs=0.02)


@pytest.fixture(scope="module")
def wide():
    """The survey and twenty idle columns: trillions of completions."""
    rng, frame = np.random.default_rng(2), survey(1200)[NAMES]
    idle = rng.integers(3, size=(1200, 20)) * np.where(rng.random((1200, 20)) < 0.1, np.nan, 1)
    idle[:20] = np.nan
    frame = frame.join(pd.DataFrame(idle).add_prefix("q"))
    table = bp.IncompleteTable(frame, list(frame))
    return frame, table, table.fit(draws=400, random_seed=1)


def test_a_table_too_wide_to_list_is_sampled_and_its_chains_go_to_arviz(wide):
    import arviz as az

    frame, _, fit = wide
    narrow = bp.IncompleteTable(frame, NAMES).fit().summary("y")
    assert fit.method == "augmentation"
    assert_array_less(abs(fit.summary("y")["mean"] - narrow["mean"]), 0.6 * narrow["sd"])
    chains = fit.idata["chains"]["p_y"]
    assert float(az.rhat(chains).max()) < 1.06
    for draws in (chains, fit.idata["posterior"]["p_y"]):
        assert_allclose(draws.mean(("chain", "draw")), fit.summary("y")["mean"], atol=0.005)
        assert_allclose(draws.std(("chain", "draw")), fit.summary("y")["sd"], rtol=0.2)


def test_a_grid_and_a_tipping_point_agree_with_the_fit(wide):
    _, table, _ = wide
    options = {"draws": 400, "random_seed": 1}
    fit = table.fit(bp.MNAR(odds={"y": {"yes": 3}}), **options).summary("y").loc["yes"]
    grid = table.sensitivity("y", "yes", odds={"y": {"yes": [3, 1e12]}}, **options).table
    assert_allclose(grid.iloc[0][["mean", "sd"]], fit[["mean", "sd"]], rtol=1e-6)
    assert grid["mean"].iloc[1] == pytest.approx(fit["bound_upper"], abs=1e-6)
    tip = table.tipping_point("y", "yes", threshold=fit["mean"], **options)
    assert tip.odds == pytest.approx(3, rel=1e-3)
    assert 0 < tip.mcse < 0.1
    assert "never" in repr(table.tipping_point("y", "yes", threshold=0.99, **options))


def test_a_sampled_fit_is_saved_and_pickled_with_its_draws(wide, tmp_path):
    *_, fit = wide
    fit.save(tmp_path / "fit.nc")
    for other in (bp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert other.method == "augmentation"
        pd.testing.assert_frame_equal(other.summary("b", "y"), fit.summary("b", "y"))


def test_the_seed_decides_and_neither_the_cores_nor_the_layout():
    frame, options = survey(300), {"method": "augmentation", "draws": 100}
    counted = frame[NAMES[::-1]].value_counts(dropna=False).reset_index()
    first, second, other = (
        table.fit(**options, random_seed=seed, cores=cores).summary("y")["mean"]
        for table, seed, cores in [
            (bp.IncompleteTable(frame, NAMES), 1, 1),
            (bp.IncompleteTable(counted.iloc[::-1], NAMES, count="count"), 1, 2),
            (bp.IncompleteTable(frame, NAMES), 2, 2),
        ]
    )
    assert_allclose(first, second)
    assert 0 < abs(first - other).max() < 0.01


def test_chains_that_do_not_mix_are_refused(monkeypatch):
    from bayesprior.missing.table.sampled import estimator

    monkeypatch.setattr(estimator, "THINNINGS", (1,))
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["u", "v"])
    frame["g"] = frame.index < 1000  # in one group, u is all but unknown, and v is its only trace
    frame.loc[3:999, "u"], frame.loc[997:, "v"] = np.nan, np.nan
    with pytest.raises(bp.ConvergenceError, match="did not converge"):
        bp.IncompleteTable(frame, list(frame), numeric=["u", "v"]).fit(draws=250, random_seed=1)


def test_methods_that_cannot_serve_say_so():
    with pytest.raises(ValueError, match="Leave out prior="):
        bp.IncompleteTable(survey(100), NAMES, prior=1).fit(method="augmentation")
    table = bp.IncompleteTable(survey(100), NAMES, numeric="w")
    with pytest.raises(ValueError, match="cannot serve numeric="):
        table.fit(method="laplace")
    with pytest.warns(UserWarning, match="so method='augmentation' ran"):
        assert table.fit(method="gibbs", draws=100).method == "augmentation"
    with pytest.raises(bp.DataError, match="only the learnt prior"):
        table.model()
