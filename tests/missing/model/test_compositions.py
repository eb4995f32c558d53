"""Blanks among cells that have a fixed sum."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesprior as bp
from benchmarks.model_problems import incomplete_model

QUICK = {"draws": 250, "random_seed": 1, "progressbar": False}
COUNTS = np.array([[2, 3, 5], [1, 4, 5], [np.nan, np.nan, 6]])
SCALES = np.linspace(0.01, 80, 4000)[:, None]
MEANS = np.array([0.2, 0.3, 0.5])


def multinomial(counts):
    with incomplete_model() as model:
        pm.Multinomial("y", 10, pm.Dirichlet("p", np.ones(3)), observed=counts)
    return bp.IncompleteModel(model)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        (COUNTS, np.array([16, 32, 51]) / 99),
        pytest.param(
            np.vstack([COUNTS, [np.nan] * 3]), np.array([16, 32, 51]) / 99, marks=pytest.mark.long
        ),
        (np.vstack([COUNTS[:2], [[np.nan] * 3] * 2]), np.array([4, 8, 11]) / 23),
    ],
)
def test_a_multinomials_blanks_are_one_cell(counts, expected):
    trial = multinomial(counts)
    assert trial.fit(**QUICK).summary("p")["mean"].tolist() == pytest.approx(expected, abs=0.012)
    copies = np.array([copy["y"] for copy in trial.impute(copies=400, **QUICK)])
    assert (copies.sum(axis=2) == 10).all()
    left = 10 - np.nansum(counts[2])
    share = expected[0] / expected[np.isnan(counts[2])].sum()
    assert copies[:, 2, 0].mean() == pytest.approx(left * share, abs=0.3)


@pytest.mark.parametrize("is_counts", [True, False])
def test_a_dirichlets_blanks_are_one_cell(is_counts):
    with incomplete_model() as model:
        a = pm.Gamma("scale", 2, 0.3) * MEANS
        if is_counts:
            pm.DirichletMultinomial("y", 10, a, observed=COUNTS)
        else:
            pm.Dirichlet("y", a, observed=COUNTS / 10)

    def log_density(row, a):
        if is_counts:
            return stats.dirichlet_multinomial.logpmf(row, a, 10)
        terms = (a - 1) * np.log(row / 10) - special.gammaln(a)
        return special.gammaln(SCALES[:, 0]) + terms.sum(axis=1)

    log = stats.gamma.logpdf(SCALES[:, 0], 2, scale=1 / 0.3)
    log += sum(log_density(row, SCALES * MEANS) for row in COUNTS[:2])
    log += log_density(np.array([4, 6]), SCALES * [0.5, 0.5])
    fit = bp.IncompleteModel(model).fit(**QUICK)
    mean, sd = fit.summary("scale").iloc[0, :2]
    assert mean == pytest.approx(special.softmax(log) @ SCALES[:, 0], abs=4 * sd / np.sqrt(1000))
    blanks = fit.idata["posterior"]["y_unobserved"].to_numpy() * (1 if is_counts else 10)
    assert blanks.sum(axis=2) == pytest.approx(4)
    assert blanks[..., 0].mean() == pytest.approx(1.6, abs=0.15)
    with pytest.raises(bp.ModelError, match=r"fixed sum|multivariate count"):
        bp.log_evidence(model)


def test_what_would_move_one_cell_alone_is_refused():
    trial = multinomial(COUNTS)
    for call in (
        lambda: trial.fit(bp.MNAR(odds={"y": 2}), **QUICK),
        lambda: trial.fit(bp.MNAR(odds={"y": {0: 2}}), **QUICK),
        lambda: trial.bounds("p"),
    ):
        with pytest.raises(bp.ModelError, match="have a fixed sum"):
            call()
    with incomplete_model() as model:
        pm.ZeroSumNormal("y", pm.HalfNormal("s"), observed=[[1, -1, 0], [np.nan, np.nan, 1]])
    with pytest.raises(bp.ModelError, match="have a fixed sum"):
        bp.IncompleteModel(model).fit(**QUICK)
