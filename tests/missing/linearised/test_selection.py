"""Odds on several incomplete variables, against a slow and obvious selection model."""

from itertools import product

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, gammaln, softmax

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


@pytest.fixture(scope="module")
def sampled():
    return np.random.default_rng(0).multinomial(4000, chances(TRUTH, -1.5))


@pytest.mark.parametrize("prior", [None, 1])
def test_the_true_odds_give_the_truth(prior):
    for data in both_kinds(as_frame(np.round(1e8 * chances(TRUTH, -1.5))), prior=prior):
        fit = data.fit(STATED, draws=20, random_seed=1)
        found = [fit.summary(name).loc[1, "mean"] for name in "abc"]
        assert_allclose(found, [0.3, 0.285, 0.3425], atol=1e-4)


def test_the_rate_of_blanks_may_differ_by_stratum():
    frame = pd.concat(
        as_frame(np.round(1e8 * chances(cells, intercept))).assign(x=x)
        for x, (cells, intercept) in enumerate([(TRUTH, -2.5), (TRUTH[::-1], 0.0)])
    )
    for data in both_kinds(frame, [*ALL_EDGES, *(("x", name) for name in "abc")]):
        found = data.fit(STATED, draws=5, random_seed=1).mode(list("abc"), "x")
        assert_allclose(found, [*TRUTH, *TRUTH[::-1]], atol=1e-4)


def test_estimates_and_sds_are_those_of_maximum_likelihood(sampled):
    def loss(point):
        return -sampled @ np.log(chances(softmax([0, *point[:7]]), point[7:]))

    def share(point):
        return softmax([0, *point[:7]]) @ C

    best = minimize(loss, np.zeros(10), method="BFGS", tol=1e-6).x
    hessian = approx_fprime(best, lambda at: approx_fprime(at, loss, 1e-4), 1e-4)
    gradient = approx_fprime(best, share)
    sd = np.sqrt(gradient @ np.linalg.solve(hessian, gradient))
    for data in both_kinds(as_frame(sampled), ALL_EDGES):
        point = data.sensitivity("c", 1, odds={"a": {1: 4}, "b": {1: 4}, "c": {1: [4]}}).table.iloc[
            0
        ]
        for found in (point, data.fit(STATED, random_seed=1).summary("c").loc[1]):
            assert abs(found["mean"] - share(best)) < 0.15 * sd
            assert found["sd"] == pytest.approx(sd, rel=0.05)


@pytest.mark.parametrize("prior", [None, 1])
def test_odds_next_to_one_give_mar(sampled, prior):
    for data in both_kinds(as_frame(sampled), prior=prior):
        near = data.fit(bp.MNAR(odds={"b": {1: 1 + 1e-9}}), draws=5, random_seed=1)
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


def test_imputed_copies_follow_the_selection_model():
    frame = as_frame(np.round(1e5 * chances(TRUTH, -1.5)).astype(int))
    for data in both_kinds(frame):
        (copy,) = data.impute(STATED, 1, random_seed=1)
        found = [np.average(copy[name], weights=copy["n"]) for name in "abc"]
        assert_allclose(found, [0.3, 0.285, 0.3425], atol=0.005)


def test_the_pymc_models_have_the_selection_models_likelihood(sampled):
    for data in both_kinds(as_frame(sampled), ALL_EDGES):
        model = data.model(STATED)
        is_table = isinstance(data, bp.IncompleteTable)
        rate = model["response_rates" if is_table else "missing_rate"]
        point = {name: value + 0.3 for name, value in model.initial_point().items()}
        names = ["probability"] if is_table else ["p_a", "p_b", "p_c"]
        outputs = model.replace_rvs_by_values(
            [model.observedlogp, rate, *map(model.__getitem__, names)]
        )
        found, rates, *tables = model.compile_fn(
            outputs, inputs=model.value_vars, mode="FAST_COMPILE"
        )(point)
        cells = tables[0] if is_table else np.einsum("a,ab,bac->abc", *tables)
        intercepts = (-1 if is_table else 1) * np.log(rates / (1 - rates))
        expected = sampled @ np.log(chances(cells.ravel(), intercepts))
        assert found == pytest.approx(expected + gammaln(4001) - gammaln(sampled + 1).sum())
