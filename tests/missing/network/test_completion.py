"""MNAR fits, and completed copies of the data."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesprior as bp
from tests.missing.network.brute import (
    codes_of,
    families,
    joint,
    matching,
    random_network,
)

CHILE = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
SHARES = {"vote": {"A": 0.1, "N": 0.6, "Y": 0.3}}


@pytest.fixture(scope="module")
def scattered():
    rng = np.random.default_rng(5)
    truth = random_network(rng, nodes=4, density=1, most_levels=2)
    frame = truth.simulate(600, random_seed=rng)
    # Dropout, under which odds only move MAR's completions.
    lacking = rng.choice(4, (600, 1), p=[0.55, 0.15, 0.15, 0.15]) >= [4, 3, 2, 1]
    frame = frame.mask(lacking)
    return truth, frame, bp.IncompleteNetwork(frame, truth, prior=1)


@pytest.mark.parametrize(
    ("mechanism", "mean", "sd"),
    [(bp.MNAR(shares=SHARES), 0.497199, 0.0082), (bp.MNAR(odds={"vote": {"N": 3}}), 0.526, 0.011)],
)
@pytest.mark.parametrize(
    "method", ["auto", pytest.param("collapse", marks=pytest.mark.long), "imputation"]
)
def test_chile_has_the_tables_answers(mechanism, mean, sd, method):
    found = CHILE.fit(mechanism, method, random_seed=1).summary("vote").loc["N"]
    assert found["mean"] == pytest.approx(mean, abs=1.2e-3)
    if method == "imputation":  # which also draws the missing answers
        assert sd * 0.95 < found["sd"] < sd * 1.5
    else:
        assert found["sd"] == pytest.approx(sd, abs=7e-4)


@pytest.mark.parametrize("method", ["auto", "collapse", "laplace"])
def test_odds_of_one_or_a_common_factor_give_mar(scattered, method):
    net, alike = scattered[2], bp.MNAR(odds={"x1": {0: 5, 1: 5}, "x2": {0: 1}})
    fits = [net.fit(one, method, draws=100, random_seed=1) for one in (bp.MAR(), alike)]
    np.testing.assert_allclose(fits[0].cells, fits[1].cells, atol=1e-10)


def completed_by_hand(truth, frame, whole):
    """The posterior mean tables after one completion under ``MIXED``."""
    filled = np.zeros_like(whole)
    for row in codes_of(frame):
        ways = [(1, row)]
        if row[2] < 0:
            ways = [(share, [*row[:2], k, row[3]]) for k, share in enumerate([0.9, 0.1])]
        for share, way in ways:
            mass = whole * matching(truth, way)
            if row[1] < 0:
                mass[:, 1] *= [4, 0.5][row[0]]
            filled += share * mass / mass.sum()
    counts = [0.5 + np.einsum(filled, range(4), family) for family in families(truth)]
    return [table / table.sum(axis=-1, keepdims=True) for table in counts]


MIXED = bp.MNAR(
    odds={"x1": pd.DataFrame({1: [4, 0.5]}, index=pd.Index([0, 1], name="x0"))},
    shares={"x2": {0: 0.9, 1: 0.1}},
)


@pytest.mark.parametrize("method", ["auto", "imputation"])
def test_odds_by_group_and_shares_complete_the_cases_as_stated(scattered, method):
    truth, frame, net = scattered
    tables = completed_by_hand(truth, frame, joint(net.em(tol=1e-10)))
    fit = net.fit(MIXED, method, draws=300, random_seed=1)
    np.testing.assert_allclose(
        fit.mode(list(truth.levels)), joint(truth, tables).ravel(), atol=1e-7
    )
    found = fit.summary()
    assert (np.abs(found["mean"] - np.concatenate(tables, axis=None)) < 0.3 * found["sd"]).all()


def test_a_prior_on_the_odds_is_kept_and_widens_the_posterior(tmp_path):
    doubt = bp.MNAR(odds={"vote": {"N": pm.LogNormal.dist(1, 0.5)}})
    fit = CHILE.fit(doubt, draws=250, random_seed=1)
    logs = np.log(fit.idata["posterior"]["odds_vote"].sel(vote="N"))
    assert (float(logs.mean()), float(logs.std())) == pytest.approx((1, 0.5), abs=0.07)
    assert fit.summary("vote").loc["N", "sd"] > 0.025
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_series_equal(bp.load(tmp_path / "fit.nc").mode("vote"), fit.mode("vote"))


def test_extreme_shares_reach_the_bound():
    fit = CHILE.fit(bp.MNAR(shares={"vote": {"N": 1}}), draws=1, random_seed=1)
    upper = CHILE.bounds("vote", "sex")["upper"]
    # The learnt prior is not the bounds' one pseudo-case, but it is worth less than one more.
    np.testing.assert_allclose(fit.mode("vote", "sex")[:, "N"], upper[:, "N"], atol=1 / 1379)


def test_what_cannot_serve_mnar_says_what_can():
    with pytest.raises(ValueError, match=r"cannot serve MNAR.*'collapse'"):
        CHILE.fit(bp.MNAR(shares=SHARES), "complete_case")


def test_imputed_copies_keep_the_frame_and_follow_the_mechanism(scattered):
    truth, frame, _ = scattered
    frame = frame.assign(note="kept").set_axis([f"case {i}" for i in range(len(frame))])
    net = bp.IncompleteNetwork(frame, truth, prior=1)
    copies = net.impute(MIXED, copies=20, random_seed=1)
    for copy in copies:
        assert copy.notna().all(axis=None)
        pd.testing.assert_frame_equal(copy.mask(frame.isna()), frame)
    pooled = bp.IncompleteNetwork(pd.concat(copies), truth, prior=20).em()
    by_hand = completed_by_hand(truth, frame.drop(columns="note"), joint(net.em()))
    np.testing.assert_allclose(joint(pooled), joint(truth, by_hand), atol=0.01)


def test_imputing_divides_the_counts():
    frame = bp.datasets.chile()
    frame.loc[len(frame)] = ["F", None, 0]
    net = bp.IncompleteNetwork(frame, [("sex", "vote")], count="count")
    (copy,) = net.impute(bp.MNAR(shares={"vote": {"A": 0.5, "Y": 0.5}}), copies=1, random_seed=1)
    assert copy["count"].groupby(level=0).sum().tolist() == frame["count"].tolist()
    assert copy.groupby("vote")["count"].sum()["N"] == 363 + 526
