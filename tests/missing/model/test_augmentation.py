"""Blanks that a hand-written model reads, against enumeration and quadrature."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit, logsumexp, softmax

import bayesprior as bp
from bayesprior.core.convergence import effective_size
from bayesprior.density import numba_backend
from benchmarks.model_problems import five_visits, incomplete_model, mixture, square

NAN, GRID = np.nan, np.linspace(-6, 6, 601)
QUICK = {"draws": 300, "random_seed": 1, "progressbar": False}


def assert_mean(fit, name, expected):
    draws = fit.idata["posterior"][name].to_numpy()
    draws = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    errors = [x.std() / effective_size(x) ** 0.5 for x in draws]
    assert (abs(draws.mean(axis=(1, 2)) - expected) <= 4 * np.array(errors) + 1e-3).all()


@pytest.fixture(autouse=True)
def nothing_is_compiled(monkeypatch):
    monkeypatch.setattr(numba_backend, "_compile", None)


def test_two_discrete_covariates_follow_their_enumeration():
    z, u = np.array([1, NAN, NAN, 0, 1]), np.array([NAN, 2, NAN, 1, 0])
    y, levels, shares = np.array([0.2, 1.5, -1, 0.3, NAN]), np.array([0, 1, -2.0]), [0.2, 0.3, 0.5]
    with incomplete_model() as model:
        b = pm.Normal("b")
        own_z = pm.Bernoulli("z", logit_p=b, observed=z)
        own_u = pm.Categorical("u", shares, observed=u)
        pm.Normal("y", b * own_z + (b * levels)[own_u], 1, observed=y)
    logs, fillings, b = [], np.array([*product([0, 1], [0, 1], range(3), range(3))]), GRID[:, None]
    for filling in fillings:
        z[[1, 2]], u[[0, 2]] = filling[:2], filling[2:]
        terms = stats.bernoulli.logpmf(z, expit(b)) + np.log(shares)[u.astype(int)]
        terms[:, :4] += stats.norm.logpdf(y, b * (z + levels[u.astype(int)]))[:, :4]
        logs.append(terms.sum(axis=1) + stats.norm.logpdf(GRID))
    fit, weights = bp.IncompleteModel(model).fit(**QUICK), softmax(logs)
    assert_mean(fit, "b", weights.sum(axis=0) @ GRID)
    assert_mean(fit, "z_unobserved", weights.sum(axis=1) @ fillings[:, :2])
    assert_mean(fit, "u_unobserved", weights.sum(axis=1) @ fillings[:, 2:])


def test_a_count_covariate_has_no_upper_limit():
    with incomplete_model() as model:
        x = pm.Poisson("x", 30, observed=[2, NAN, 6])
        pm.Normal("y", pm.Normal("b") * x, 1, observed=[1, 20, 3])
    counts = np.arange(100)[:, None]
    logs = stats.poisson.logpmf(counts, 30) + stats.norm.logpdf(20, counts * (b := GRID / 4))
    logs += stats.norm.logpdf([[0], [1], [3]], np.outer([1, 2, 6], b)).sum(axis=0)
    fit = bp.IncompleteModel(model).fit(**QUICK)
    assert_mean(fit, "x_unobserved", softmax(logs).sum(axis=1) @ counts)


def test_blanks_that_determine_each_other_move_together():
    with incomplete_model() as model:
        smokes = pm.Bernoulli("smokes", pm.Beta("p", 1, 1), observed=[1, 0, 0, 0] + [NAN] * 8)
        pm.Normal("packs", 20 * smokes, 1, observed=[20, 0, 1, -1] + [NAN] * 8)
        pm.Normal("y", model["packs"], 1000, observed=np.zeros(12))
    assert_mean(bp.IncompleteModel(model).fit(**QUICK), "p", 2 / 6)


def test_many_discrete_blanks_may_share_one_term():
    with incomplete_model() as model:
        z = pm.Bernoulli("z", pm.Beta("p", 1, 1), observed=[1, 0] + [NAN] * 40)
        pm.Normal("total", z.sum(), 3, observed=10)
    ones = np.arange(41)
    weights = softmax(stats.betabinom.logpmf(ones, 40, 2, 2) + stats.norm.logpdf(10, ones + 1, 3))
    assert_mean(bp.IncompleteModel(model).fit(**QUICK), "p", weights @ (ones + 2) / 44)


def test_a_blank_visits_both_roots_of_a_square():
    with incomplete_model() as model:
        x = pm.Normal("x", pm.Normal("mu", 0.2, 0.01), 1, observed=[-1.5, 0.1, 2, NAN])
        pm.Normal("y", x**2, 0.2, observed=[2.2, 0, 4, 4])
    weights = softmax(stats.norm.logpdf(GRID, 0.2) + stats.norm.logpdf(4, GRID**2, 0.2))
    assert_mean(bp.IncompleteModel(model).fit(**QUICK), "x_unobserved", weights @ GRID)


def test_both_slopes_of_a_square_are_found():
    found = bp.IncompleteModel(square()).fit(**QUICK).summary(["linear", "square"])
    assert (abs(found["mean"] - 1) < 3 * found["sd"]).all() and (found["sd"] < 0.1).all()


def wave(sign):
    x = np.linspace(-3, 3, 40)
    with incomplete_model() as model:
        own = pm.Normal("x", 0, 2, observed=np.where(np.arange(40) % 8, x, NAN))
        pm.Normal("y", pt.sin(sign(pm.Normal("rate", 0, 4)) * own), 0.3, observed=np.sin(5 * x))
    return bp.IncompleteModel(model)


def test_a_distant_mode_is_found_and_two_that_the_chains_cannot_cross_are_refused():
    assert wave(pt.identity).fit(**QUICK).summary("rate")["mean"].item() == pytest.approx(
        5, abs=0.1
    )
    with pytest.raises(bp.ConvergenceError, match="did not converge"):
        wave(abs).fit(**QUICK)


def test_odds_move_blanks_between_the_components_of_a_mixture():
    fit = bp.IncompleteModel(mixture()).fit(bp.MNAR(odds={"y": 1.3}), on=[], **QUICK)
    assert fit.summary("w")["mean"].item() == pytest.approx(0.668, abs=0.01)


def test_a_discrete_parameter_and_an_operation_with_no_step_are_served():
    with incomplete_model() as model:
        x, slope = pm.Normal("x", observed=[1, -1, NAN]), pm.DiscreteUniform("slope", 0, 2)
        pm.Normal("y", slope * pt.sort(pt.stack([x, x - 1]), axis=0)[1], observed=[1, -0.5, 2])
    slopes = np.arange(3)
    logs = stats.norm.logpdf([[1], [0.5]], slopes).sum(axis=0)
    logs += stats.norm.logpdf(2, 0, np.hypot(slopes, 1))
    fit = bp.IncompleteModel(model).fit(**QUICK | {"draws": 100, "chains": 2})
    assert_mean(fit, "slope", softmax(logs) @ slopes)


def test_other_data_predict_a_visit_that_the_next_one_reads():
    with incomplete_model() as model:
        dose = pm.Data("dose", np.ones(3))
        first = pm.Normal("first", pm.Normal("b", 2, 0.01) * dose, 1, observed=[2, NAN, NAN])
        pm.Normal("second", first, 1, observed=[2, 3, NAN])
    fit = bp.IncompleteModel(model).fit(bp.MNAR(data={"dose": [1, 0, 0]}), **QUICK)
    assert_mean(fit, "first_unobserved", [1.5, 0])


def test_candidates_are_weighed_by_their_evidence_with_the_blanks_integrated_out():
    rng = np.random.default_rng(0)
    x = rng.normal(size=30)
    y, seen = 0.5 * x + rng.normal(size=30), np.arange(30) < 18

    def regression(prior):
        with incomplete_model() as model:
            own = pm.Normal("x", observed=np.where(seen, x, NAN))
            pm.Normal(
                "y",
                (pm.Normal("b", *prior) if prior else 0) * own + pm.Normal("a", 0, 1e-3),
                observed=y,
            )
        return model

    b, priors = GRID[:, None], {"wide": (0, 2), "high": (1, 0.3), "none": None}
    logs = stats.norm.logpdf(y, b * x * seen, np.hypot(1, b * ~seen)).sum(axis=1)
    evidence = [
        logsumexp(logs + stats.norm.logpdf(GRID, *p)) + np.log(0.02) for p in [(0, 2), (1, 0.3)]
    ]
    fit = bp.IncompleteModel({n: regression(p) for n, p in priors.items()}).fit(**QUICK)
    assert [*fit.weights.values()] == pytest.approx(softmax([*evidence, logs[300]]), abs=0.04)


@pytest.mark.long
def test_five_visits_are_fitted_and_weighed_with_nothing_compiled():
    model = five_visits()
    fit = bp.IncompleteModel(model).fit(**QUICK)
    both = bp.IncompleteModel({"a": model, "b": model}).fit(**QUICK)
    assert both.weights["a"] == pytest.approx(0.5, abs=0.04)
    assert_mean(fit, "mu", both.summary("mu")["mean"].to_numpy())
