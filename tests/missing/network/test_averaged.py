import numpy as np
import pandas as pd
import pytest

import bayesprior as bp

SHY = bp.MNAR(shares={"vote": {"A": 0.1, "N": 0.8, "Y": 0.1}})


@pytest.fixture(scope="module")
def average():
    net = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
    return net.average({"MAR": bp.MAR(), "shy": SHY}, [3, 1], draws=200, random_seed=1)


def test_the_tables_have_the_moments_of_the_mixture(average):
    mar, shy = (fit.summary() for fit in average.fits.values())
    found, gap = average.summary(), mar["mean"] - shy["mean"]
    variance = 0.75 * mar["sd"] ** 2 + 0.25 * shy["sd"] ** 2 + 0.75 * 0.25 * gap**2
    np.testing.assert_allclose(found["mean"], 0.75 * mar["mean"] + 0.25 * shy["mean"])
    np.testing.assert_allclose(found["sd"] ** 2, variance, rtol=0.005)
    assert list(found) == list(mar)
    assert (found["ci_upper"] - found["ci_lower"] > gap.abs()).all()


def test_every_method_of_a_network_fit_answers_also_after_loading(average, tmp_path):
    average.save(tmp_path / "a.nc")
    for fit in (average, bp.load(tmp_path / "a.nc")):
        shares = fit.summary("vote", {"sex": "F"})["mean"].to_numpy()
        predicted = fit.predict(pd.DataFrame({"sex": ["F"]}), "vote")
        np.testing.assert_allclose(predicted[["p_A", "p_N", "p_Y"]].iloc[0], shares, atol=1e-4)
        fit.to_bif(tmp_path / "a.bif")
        np.testing.assert_allclose(bp.read_bif(tmp_path / "a.bif").cells, fit.network.cells)
        np.testing.assert_array_equal(fit.cells, average.cells)
        assert fit.mode("vote").sum() == pytest.approx(1)
        assert "your belief" in repr(fit)
        assert bp.plot_network(fit).axes
        assert bp.plot_bounds(fit, "vote").axes
