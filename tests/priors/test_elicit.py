import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

import bayesprior as bp
from bayesprior.core.preliz_import import load_preliz

QUARTILES = {0.25: -1, 0.5: 0, 0.75: 1}


def test_quartiles_give_the_textbook_normal_and_cauchy():
    priors = bp.from_quantiles(QUARTILES, families=["Normal", "Cauchy"])
    assert priors["Normal"].sigma ** 2 == pytest.approx(2.198, abs=5e-4)
    assert priors["Normal"].mu == pytest.approx(0, abs=1e-9)
    assert priors["Cauchy"].params == pytest.approx((0, 1), abs=1e-9)


@pytest.mark.parametrize("unit", [1e-7, 1, 1e7])
def test_the_units_do_not_matter(unit):
    levels = [0.05, 0.9]
    for family, truth, parameters in [
        ("Normal", stats.norm(30 * unit, 2 * unit), (30 * unit, 2 * unit)),
        ("LogNormal", stats.lognorm(2, scale=3 * unit), (np.log(3 * unit), 2)),
    ]:
        found = bp.from_quantiles(dict(zip(levels, truth.ppf(levels), strict=True)), [family])
        assert found[family].params == pytest.approx(parameters, rel=1e-6)


@pytest.mark.long
def test_a_family_that_cannot_meet_them_says_what_it_achieves():
    with pytest.warns(UserWarning, match=r"Normal cannot meet.*0\.5: 3\.\d+ \(asked 2\)"):
        bp.from_quantiles({0.25: 1, 0.5: 2, 0.75: 8}, ["Normal"])
    with pytest.warns(UserWarning, match="Many members of Normal"):
        bp.from_quantiles({0.5: 2}, ["Normal"])


@pytest.mark.long
def test_set_parameters_are_kept_and_the_argument_is_untouched():
    family = load_preliz().StudentT(nu=3)
    found = bp.from_quantiles(QUARTILES, [family])["StudentT(nu=3)"]
    assert found.params == pytest.approx((3, 0, 1 / stats.t.ppf(0.75, 3)), abs=1e-6)
    assert not family.is_frozen


@pytest.mark.parametrize(
    ("quantiles", "family", "message"),
    [
        ({25: 0, 75: 1}, "Normal", "probabilities"),
        ({0.25: 1, 0.75: 0}, "Normal", "rise"),
        (QUARTILES, "normal", "Did you mean 'Normal'"),
        ({0.25: -2, 0.75: -1}, "Gamma", "none of the quantiles"),
    ],
)
def test_mistakes_are_named(quantiles, family, message):
    with pytest.raises(ValueError, match=message):
        bp.from_quantiles(quantiles, [family])


@pytest.mark.long
def test_loading_preliz_leaves_matplotlib_as_it_was():
    script = """
import matplotlib, bayesprior as bp
matplotlib.rcParams["savefig.bbox"] = "standard"
bp.from_quantiles({0.25: -1, 0.75: 1}, ["Normal"])
assert matplotlib.rcParams["savefig.bbox"] != "tight"
"""
    subprocess.run([sys.executable, "-c", script], check=True)
