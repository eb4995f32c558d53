"""Pooling takes from each result what that result itself would report."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import bayesprior as bp


@pytest.fixture(scope="module")
def frame():
    rng, g = np.random.default_rng(1), np.arange(120) // 20
    x = rng.normal(size=6)[g] + rng.normal(size=120)
    y = 10 * (0.2 * x + rng.normal(size=6)[g] + rng.normal(size=120))
    return pd.DataFrame({"g": g, "x": x, "y": y, "t": np.exp(y / 20), "died": np.arange(120) < 11})


def barnard_rubin(complete):
    """Where the copies agree."""
    return complete * (complete + 1) / (complete + 3)


@pytest.mark.parametrize(
    "fit",
    [
        lambda f: smf.ols("y ~ x", f).fit(cov_type="cluster", cov_kwds={"groups": f["g"]}),
        lambda f: smf.ols("y ~ x", f).fit(
            cov_type="cluster", cov_kwds={"groups": f["g"], "df_correction": False}
        ),
        lambda f: smf.glm("y ~ x", f).fit(cov_type="cluster", cov_kwds={"groups": f["g"]}),
        lambda f: smf.ols("y ~ x", f).fit().get_robustcov_results("cluster", groups=f["g"]),
        lambda f: smf.gee("y ~ x", "g", f, cov_struct=sm.cov_struct.Exchangeable()).fit(),
    ],
)
def test_six_clusters_give_five_degrees_of_freedom(frame, fit):
    result = fit(frame)
    row = bp.pool([result] * 3).loc["x"]
    assert row["df"] == pytest.approx(barnard_rubin(5))
    t = np.asarray(result.params / result.bse)[1]
    assert row["p_value"] == pytest.approx(2 * stats.t.sf(abs(t), barnard_rubin(5)))


def test_a_cox_model_has_the_degrees_of_freedom_of_its_events(frame):
    result = smf.phreg("t ~ x", frame, status=frame["died"].to_numpy(int)).fit()
    assert bp.pool([result] * 3).loc["x", "df"] == pytest.approx(barnard_rubin(10))


def test_a_mixed_models_variances_are_left_out_and_said_to_be(frame):
    result = smf.mixedlm("y ~ x", frame, groups="g").fit()
    with pytest.warns(UserWarning, match="Only the fixed effects"):
        pooled = bp.pool([result] * 3)
    assert pooled["estimate"].to_dict() == pytest.approx(result.fe_params.to_dict())
    assert pooled["se"].to_dict() == pytest.approx(result.bse_fe.to_dict())


def test_variances_are_found_by_label_or_as_plain_lists():
    estimates = pd.Series([1.0, 2.0], ["a", "b"])
    covariance = pd.DataFrame([[4, 0], [0, 9]], ["a", "b"], ["a", "b"])
    for pair in [
        (estimates, covariance[["b", "a"]]),
        ([1, 2], covariance[["b", "a"]]),
        ([1, 2], [[4, 0], [0, 9]]),
        ({"a": 1, "b": 2}, {"b": 9, "a": 4}),
    ]:
        assert bp.pool([pair] * 2)["se"].tolist() == [2, 3]
    with pytest.raises(bp.DataError, match=r"lacks \['b'\]"):
        bp.pool([(estimates, pd.Series([4, 9], ["a", "c"]))] * 2)


ESTIMATES = [
    [0.5, 0.2, -0.1],
    [0.7, 0.1, 0],
    [0.4, 0.35, -0.3],
    [0.55, 0.15, 0.1],
    [0.6, 0.3, -0.2],
]
COVARIANCE = np.array([[0.04, 0.01, 0], [0.01, 0.05, -0.02], [0, -0.02, 0.06]])


@pytest.mark.parametrize(
    ("copies", "df_complete", "expected"),
    [
        (5, None, [1.56643271, 134.030452, 0.27488226]),
        (5, 40, [1.56643271, 27.2070106, 0.27488226]),
        (2, None, [1.97780752, 33.0755556, 0.32608696]),
    ],
)
def test_a_joint_test_is_that_of_rs_mitml(copies, df_complete, expected):
    pairs = [(one, COVARIANCE * (1.1 + at / 10)) for at, one in enumerate(ESTIMATES[:copies])]
    found = bp.pooled_test(pairs, [0, 1, 2], df_complete=df_complete)
    assert found[["statistic", "df2", "variance_increase"]].tolist() == pytest.approx(expected)
    assert found["p_value"] == pytest.approx(stats.f.sf(expected[0], 3, expected[1]))


def test_with_no_blanks_a_terms_joint_test_is_the_f_test(frame):
    fit = smf.ols("y ~ C(g) * x", frame).fit()
    for term, expected in sm.stats.anova_lm(fit, typ=3).loc[["C(g)", "C(g):x", "x"], "F"].items():
        assert bp.pooled_test([fit] * 5, term)["statistic"] == pytest.approx(expected)
    with pytest.raises(bp.DataError, match="Unknown term 'g'"):
        bp.pooled_test([fit] * 5, "g")
    with pytest.raises(bp.DataError, match="needs the covariance"):
        bp.pooled_test([(fit.params, fit.bse**2)] * 5, "C(g)")
