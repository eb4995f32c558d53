import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytest import approx

import bayesprior as bp
from tests.missing.table.tables import QUESTIONS, SHY, VISITS, chile, crime, slovenia
from tests.reference_data import data_file

VOTED_YES = ("yes", "yes")


def test_slovenia():
    both = QUESTIONS[1:]
    three, two = slovenia(prior=1e-6), slovenia(both, prior=1e-6)
    assert three.bounds(both).loc[VOTED_YES].tolist() == approx([0.6938, 0.9055], abs=5e-5)
    assert three.mode(both)[VOTED_YES] == approx(0.8826, abs=5e-5)
    assert two.mode(both)[VOTED_YES] == approx(0.8920, abs=5e-5)
    assert_allclose(three.fit(method="laplace", random_seed=1).mode(both), three.mode(both))


def test_crime_survey():
    cells = crime(prior=1e-6).mode(VISITS).to_numpy()
    assert cells == approx([0.69712, 0.09863, 0.13578, 0.06846], abs=1e-5)
    assert cells[0] * cells[3] / (cells[1] * cells[2]) == approx(3.564, abs=5e-4)


@pytest.mark.parametrize("method", ["auto", "collapse"])
@pytest.mark.parametrize(
    ("mechanism", "mean", "sd", "tolerances"),
    [
        (bp.MCAR(), 0.453839, 0.011257, (5e-7, 5e-7)),
        (bp.MAR(), 0.453839, 0.011257, (5e-7, 5e-7)),
        (bp.MNAR(shares=SHY), 0.497199, 0.0082, (5e-7, 5e-5)),
        (bp.MNAR(odds={"vote": {"N": 3}}), 0.526, 0.011, (1e-3, 5e-4)),
    ],
)
def test_chile(method, mechanism, mean, sd, tolerances):
    no = chile().fit(mechanism, method, draws=5000, random_seed=1).summary("vote").loc["N"]
    assert no["mean"] == approx(mean, abs=tolerances[0])
    assert no["sd"] == approx(sd, abs=tolerances[1])
    assert [no["bound_lower"], no["bound_upper"]] == approx([0.329261, 0.609157], abs=5e-7)
    assert no["n"] == 1944


def test_chile_tipping_point():
    assert chile().tipping_point("vote", "Y", over="N").odds == approx(1.04, abs=5e-3)


@pytest.mark.long
def test_chile_bayes_factor_and_mnar_keeps_its_weight():
    table = chile()
    mechanisms = {"MCAR": bp.MCAR(), "MAR": bp.MAR(), "MNAR": bp.MNAR(shares=SHY, strength=20)}
    models = {name: table.model(mechanism) for name, mechanism in mechanisms.items()}
    selection = bp.select_prior(models, random_seed=1, progressbar=False)
    evidence, se = selection.table["log_evidence"], selection.table["se"]
    tolerance = 4 * np.hypot(se["MAR"], se["MCAR"]) + 1e-4
    assert evidence["MAR"] - evidence["MCAR"] == approx(4.6110, abs=tolerance)
    assert evidence["MNAR"] == evidence["MAR"]
    assert "your belief" in repr(selection)


@pytest.mark.parametrize("prior", [1, 1e-6])
def test_default_method_converges_on_chile_by_region_sex_and_education(prior):
    names = ["region", "sex", "education", "vote"]
    table = bp.IncompleteTable(data_file("chile_1988.csv"), names, missing=["U", "NA"], prior=prior)
    fit = table.fit(random_seed=1)
    checks = bp.compare_fits({"MAR": fit}, "vote", given=["region", "education"])
    assert fit.method == "gibbs"
    assert checks["r_hat"].max() < 1.01
    assert checks["ess_bulk"].min() > 400
    assert fit.summary("vote")["mean"].to_numpy() == approx(table.mode("vote"), abs=1e-3)
