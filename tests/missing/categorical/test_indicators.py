"""The test of MCAR."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln

import bayesprior as bp
from benchmarks import covariate_worlds as worlds
from tests.missing.table.tables import chile
from tests.reference_data import data_file


def test_chile_by_sex_has_the_ratio_of_beta_functions(tmp_path):
    expected = betaln(433, 948) + betaln(325, 998) - betaln(757, 1945)
    network = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
    for data in (chile(), network):
        assert data.mcar_test().log_bayes_factor == pytest.approx(expected)
    chile().mcar_test().save(tmp_path / "test.nc")
    assert "vote on sex" in repr(bp.load(tmp_path / "test.nc"))


@pytest.mark.parametrize("others", [[], ["region"]])
def test_a_few_blanks_do_not_hide_a_predictor(others):
    names = ["sex", "education", "vote", *others]
    test = bp.IncompleteTable(data_file("chile_1988.csv"), names, missing=["U", "NA"]).mcar_test()
    assert test.log_bayes_factor > 10
    assert "education" in test.depends_on["vote"]


@pytest.mark.parametrize("world", ["noise", "main effects", "interaction"])
def test_idle_covariates_neither_hide_a_dependence_nor_make_one(world):
    frame = worlds.sample(world, np.random.default_rng(0))
    test = bp.IncompleteTable(frame, list(frame)).mcar_test()
    if world == "noise":
        assert test.log_bayes_factor < 0
    else:
        assert test.log_bayes_factor > 50
        assert set(test.depends_on["y"]) == {"a", "b"}


def test_blanks_that_only_go_together_are_mcar():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(3000, 4)), columns=list("xabc")).astype(float)
    shy = rng.random((3000, 1)) < 0.2
    frame[list("abc")] = frame[list("abc")].mask(rng.random((3000, 3)) < np.where(shy, 0.8, 0.05))
    assert bp.IncompleteTable(frame, list(frame)).mcar_test().log_bayes_factor < 0


@pytest.mark.long
def test_the_models_differ_in_evidence_by_the_same_factor():
    frame = worlds.sample("interaction", np.random.default_rng(0), 600)
    frame = frame.assign(a=frame["a"] == 0, b=frame["b"] == 0)
    table = bp.IncompleteTable(frame, list("aby"))
    models = {"MCAR": table.model(bp.MCAR()), "MAR": table.model(bp.MAR())}
    found = bp.select_prior(models, random_seed=1, progressbar=False).table
    gap = found["log_evidence"]["MAR"] - found["log_evidence"]["MCAR"]
    assert abs(gap - table.mcar_test().log_bayes_factor) < 4 * np.hypot(*found["se"]) + 1e-4


def test_what_cannot_be_tested_is_refused():
    frame = pd.DataFrame({"y": ["a", "b", None], "x": [0, 1, 1], "w": [1.5, 2, 1]})
    for table, message in [
        (bp.IncompleteTable(frame, "y"), "nothing to depend on"),
        (bp.IncompleteTable(frame, "x"), "No answer is missing"),
        (bp.IncompleteTable(frame, ["x", "y"], survey_weights="w"), "pseudo-likelihood"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.mcar_test()
