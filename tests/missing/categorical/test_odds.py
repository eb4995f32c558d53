"""Odds on several incomplete variables, against a slow and obvious delta adjustment."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesprior as bp

STATED = bp.MNAR(odds={name: {1: 4} for name in "abc"})
CHAIN, ALL_EDGES = [("a", "b"), ("b", "c")], [("a", "b"), ("b", "c"), ("a", "c")]
CELLS = np.array(list(product(range(2), repeat=3)))
PATTERNS = np.array(list(product([0, 1, -1], repeat=3)))
A, B, C = CELLS.T
TRUTH = (
    np.where(A, 0.3, 0.7)
    * np.where(B, np.where(A, 0.6, 0.15), np.where(A, 0.4, 0.85))
    * np.where(C, np.where(B, 0.7, 0.2), np.where(B, 0.3, 0.8))
)


def chances(cells, intercepts, odds=4):
    """The probability of each of ``PATTERNS``."""
    blank = expit(intercepts + CELLS * np.log(odds))
    recorded = (PATTERNS[:, None] == CELLS) * (1 - blank)
    return np.where(PATTERNS[:, None] < 0, blank, recorded).prod(axis=2) @ cells


def as_frame(counts):
    return pd.DataFrame(PATTERNS, columns=list("abc")).replace(-1, np.nan).assign(n=counts)


def both_kinds(frame, edges=CHAIN, **options):
    return [
        bp.IncompleteTable(frame, list(frame.columns.drop("n")), "n", **options),
        bp.IncompleteNetwork(frame, edges, "n", **options),
    ]


def adjusted(counts, odds=4):
    """The cells, with the blanks filled from maximum likelihood under MAR times the odds."""
    fits = (PATTERNS[:, None] < 0) | (PATTERNS[:, None] == CELLS)
    allowed, cells = fits.all(axis=2), np.full(8, 1 / 8)

    def completed(weights):
        return counts @ (weights / weights.sum(axis=1, keepdims=True)) / counts.sum()

    for _ in range(200):
        cells = completed(allowed * cells)
    return completed(allowed * cells * float(odds) ** ((PATTERNS < 0) @ CELLS.T))


@pytest.fixture(scope="module")
def sampled():
    return np.random.default_rng(0).multinomial(4000, chances(TRUTH, -1.5))


@pytest.mark.parametrize("prior", [None, 1])
def test_a_blank_has_the_odds_times_what_mar_predicts_for_its_case(prior):
    counts = np.round(1e8 * chances(TRUTH, -1.5))
    for data in both_kinds(as_frame(counts), ALL_EDGES, prior=prior):
        fit = data.fit(STATED, draws=100, random_seed=1)
        assert_allclose(fit.summary(list("abc"))["mean"], adjusted(counts), atol=1e-4)


def test_with_one_incomplete_variable_the_true_odds_of_a_blank_give_the_truth():
    counts = np.round(1e8 * chances(TRUTH, np.array([-np.inf, -np.inf, -1.5])))
    for data in both_kinds(as_frame(counts).query("n > 0"), ALL_EDGES):
        found = data.fit(bp.MNAR(odds={"c": {1: 4}}), draws=5, random_seed=1).mode(list("abc"))
        assert_allclose(found, TRUTH, atol=1e-6)


def test_where_three_answers_censor_themselves_by_4_odds_of_3_3_come_near():
    table = both_kinds(as_frame(np.round(1e8 * chances(TRUTH, -1.5))))[0]
    fit = table.fit(bp.MNAR(odds={name: {1: 3.3} for name in "abc"}))
    assert_allclose([fit.mode(name)[1] for name in "abc"], TRUTH @ CELLS, atol=0.01)


def test_the_rate_of_blanks_may_differ_by_stratum():
    counts = [np.round(1e8 * chances(*one)) for one in [(TRUTH, -2.5), (TRUTH[::-1], 0.0)]]
    frame = pd.concat(as_frame(own).assign(x=x) for x, own in enumerate(counts))
    for data in both_kinds(frame, [*ALL_EDGES, *(("x", name) for name in "abc")]):
        found = data.fit(STATED, draws=5, random_seed=1).mode(list("abc"), "x")
        assert_allclose(found, np.ravel([*map(adjusted, counts)]), atol=1e-4)


def test_estimates_and_sds_are_those_of_the_jackknife(sampled):
    mean = adjusted(sampled) @ C
    influence = np.array([adjusted(sampled - one) @ C - mean for one in np.eye(len(sampled))])
    sd = np.sqrt(sampled @ influence**2)
    for data in both_kinds(as_frame(sampled), ALL_EDGES):
        grid = data.sensitivity("c", 1, odds={"a": {1: 4}, "b": {1: 4}, "c": {1: [4]}})
        for found in (grid.table.iloc[0], data.fit(STATED, random_seed=1).summary("c").loc[1]):
            assert abs(found["mean"] - mean) < 0.15 * sd
            assert found["sd"] == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize("prior", [None, 1])
def test_odds_next_to_one_give_mar(sampled, prior):
    for data in both_kinds(as_frame(sampled), prior=prior):
        near = data.fit(bp.MNAR(odds={"b": {1: 1 + 1e-9}}), draws=100, random_seed=1)
        assert_allclose(near.mode("b"), data.fit(draws=100, random_seed=1).mode("b"), atol=1e-6)


@pytest.mark.long
def test_a_prior_on_the_odds_is_drawn_and_then_fitted(sampled):
    doubt = bp.MNAR(odds={"c": {1: pm.LogNormal.dist(1, 0.5)}})
    for data in both_kinds(as_frame(sampled)):
        fit = data.fit(doubt, draws=250, random_seed=1)
        odds = fit.idata["posterior"]["odds_c"].to_numpy()[..., -1].ravel()
        assert np.log(odds).mean() == pytest.approx(1, abs=0.07)
        grid = data.sensitivity("c", 1, odds={"c": {1: np.unique(odds)}}).table
        found = fit.summary("c").loc[1]
        assert found["mean"] == pytest.approx(grid["mean"].mean(), abs=0.002)
        variance = grid["mean"].var() + (grid["sd"] ** 2).mean()
        assert found["sd"] == pytest.approx(np.sqrt(variance), rel=0.06)


def test_an_interpolated_grid_agrees_with_fits_at_its_points(sampled):
    table, odds = both_kinds(as_frame(sampled))[0], np.geomspace(0.01, 100, 400)
    many, few = (
        table.sensitivity("c", 1, odds={"c": {1: one}}).table for one in (odds, odds[7::50])
    )
    assert_allclose(many.iloc[7::50], few, atol=2e-4)


def test_imputed_copies_follow_the_odds():
    counts = np.round(1e5 * chances(TRUTH, -1.5)).astype(int)
    for data in both_kinds(as_frame(counts), ALL_EDGES):
        (copy,) = data.impute(STATED, 1, random_seed=1)
        found = [np.average(copy[name], weights=copy["n"]) for name in "abc"]
        assert_allclose(found, adjusted(counts) @ CELLS, atol=0.005)


@pytest.mark.long
@pytest.mark.parametrize("mechanism", [STATED, bp.MNAR(shares={"b": {0: 0.2, 1: 0.8}})])
def test_the_pymc_models_give_the_posterior_of_the_fit(sampled, mechanism):
    for data in both_kinds(as_frame(sampled), ALL_EDGES):
        options = {"draws": 400, "tune": 400, "chains": 2, "random_seed": 1, "progressbar": False}
        drawn = pm.sample(model=data.model(mechanism), **options)["posterior"]
        is_table = isinstance(data, bp.IncompleteTable)
        joint = drawn["probability"] if is_table else drawn["p_a"] * drawn["p_b"] * drawn["p_c"]
        share = joint.sel(b=1).sum(["a", "c"])
        found = data.fit(mechanism, random_seed=1).summary("b").loc[1]
        assert abs(share.mean() - found["mean"]) < 0.3 * found["sd"]
        assert float(share.std()) == pytest.approx(found["sd"], rel=0.2)
