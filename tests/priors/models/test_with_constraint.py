import math

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import QUIET


def means(y, se=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 2, shape=len(y)), se, observed=y)
    return model


def increasing(m):
    return m["mu"][:-1] < m["mu"][1:]


def log_chance_of_order(y, se=1.0):
    """The posterior probability that the means increase, by nested integrals on a grid."""
    shrinkage, grid = 4 / (4 + se**2), np.linspace(-12, 12, 24001)
    below = np.ones(len(grid))
    for centre in shrinkage * np.asarray(y):
        mass = below * stats.norm.pdf(grid, centre, se * shrinkage**0.5) * (grid[1] - grid[0])
        below = np.cumsum(mass) - mass / 2
    return np.log(below[-1])


def test_the_one_sided_t_test_of_the_sleep_data():
    effect, null = problems.sleep(True).model, problems.sleep(False).model
    positive = bp.with_constraint(effect, lambda m: m["delta"] > 0)
    found = bp.select_prior({"+": positive, "0": null}, **QUIET).bayes_factor("+", "0")
    assert found.log == pytest.approx(np.log(34.41694), abs=4 * found.se + 1e-4)
    assert not effect.potentials


@pytest.mark.long
@pytest.mark.parametrize(
    "y",
    [
        [-1.0, 0.5, 0.2],
        [2.0, 0.0, -2.0],
        pytest.param([-2.0, -1.5, 0.0, -0.3, 1.0, 2.2], marks=pytest.mark.long),
        pytest.param(np.linspace(-3, 3, 10), marks=pytest.mark.long),
    ],
    ids=["nearly", "against", "six", "ten"],
)
def test_ordered_means(y):
    fit = bp.log_evidence(bp.with_constraint(means(y), increasing), **QUIET)
    unconstrained = stats.norm.logpdf(y, 0, 5**0.5).sum()
    truth = unconstrained + log_chance_of_order(y) + math.lgamma(len(y) + 1)
    assert fit.value == pytest.approx(truth, abs=4 * fit.se)
    assert (np.diff(fit.idata.posterior["mu"]) > 0).all()


@pytest.mark.long
def test_a_constraint_that_binds_in_a_large_model():
    y = np.r_[-0.5, np.linspace(-2, 2, 39)]
    fit = bp.log_evidence(bp.with_constraint(means(y), lambda m: m["mu"][0] > 0), **QUIET)
    truth = stats.norm.logpdf(y, 0, 5**0.5).sum() + np.log(2 * stats.norm.sf(0, -0.4, 0.8**0.5))
    assert fit.method == "encompassing"
    assert fit.value == pytest.approx(truth, abs=4 * fit.se)
    assert (fit.idata.posterior["mu"][..., 0] > 0).all()


@pytest.mark.long
def test_a_constraint_survives_copying_and_may_be_added_to():
    positive = bp.with_constraint(means([1.0]), lambda m: m["mu"] > 0).copy()
    inside = bp.with_constraint(positive, lambda m: [~(m["mu"] > 1)])
    fit = bp.log_evidence(bp.with_priors(inside, mu=pm.Uniform.dist(-5, 5)), **QUIET)
    assert fit.value == pytest.approx(np.log(stats.norm.cdf(1) - 0.5), abs=1e-4)


def test_mistakes_are_named():
    model = means([1.0, 2.0, 3.0])
    for condition, message in [
        (lambda m: m["mu"][0] - m["mu"][1], "not a comparison"),
        (lambda m: m["mu"][0] == m["mu"][1], "For an equality"),
        (lambda m: m["mo"] > 0, "Unknown variable 'mo'"),
        (lambda m: model["mu"] > 0, "this model's unknowns"),
        (lambda m: m["y"] > m["mu"], "this model's unknowns"),
    ]:
        with pytest.raises(bp.ModelError, match=message):
            bp.with_constraint(model, condition)
    with pytest.raises(TypeError, match="join comparisons with &"):
        bp.with_constraint(model, lambda m: m["mu"][0] < m["mu"][1] < m["mu"][2])
    empty = bp.with_constraint(model, lambda m: (m["mu"][0] < 0) & (m["mu"][0] > 1))
    with pytest.raises(bp.ModelError, match="meet the constraint"):
        bp.log_evidence(empty, **QUIET)
