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
