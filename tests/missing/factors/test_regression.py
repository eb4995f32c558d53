"""The regression and its learning, on plain counts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax

from bayesprior.missing.data.cases import Cases, all_codes
from bayesprior.missing.factors.em import FixedPoint
from bayesprior.missing.factors.regression import Regression
from bayesprior.missing.factors.rows import LearntRows


def rows_of(counts):
    """From counts (*predictors, level) of nominal variables."""
    levels = {
        name: tuple(map(str, range(size))) for name, size in zip("abcy", counts.shape, strict=False)
    }
    cases = Cases(levels, all_codes(counts.shape), 1.0 * counts.ravel())
    codes = all_codes(counts.shape[:-1])
    return LearntRows([Regression.of(cases, list(levels), codes)], np.ones(len(codes)))


def learnt(counts):
    flat = 1.0 * counts.reshape(-1, counts.shape[-1]).T.ravel()
    return FixedPoint.start([rows_of(counts)], flat, None, flat).learnt(flat).solved()


@pytest.mark.parametrize("shape", [(3, 2), (2, 3, 4), (70, 3)])
def test_the_information_is_the_curvature_of_the_multinomial_likelihood(shape):
    rng = np.random.default_rng(0)
    counts = rng.integers(1, 9, shape)
    rows, cases = rows_of(counts), counts.sum(axis=-1).ravel()

    def shares(flat):
        return softmax(rows.logits(flat.reshape(rows.precisions.shape)), axis=0)

    point = rng.normal(size=rows.precisions.size)
    expected = approx_fprime(point, lambda at: rows.score(cases * shares(at)).ravel(), 1e-7)
    assert_allclose(rows.regressions[0].information(cases, shares(point)), expected, atol=1e-3)


@pytest.mark.parametrize(("interaction", "formula"), [(0, "y ~ a + b + c,"), (1.5, "a:b")])
def test_an_interaction_is_learnt_only_where_there_is_one(interaction, formula):
    a, b, c = np.indices((3, 3, 3))
    yes = np.round(40 * expit(0.5 * a - 0.3 * c + interaction * (a == b)))
    (regression,) = learnt(np.stack([40 - yes, yes], axis=-1)).factors[0].regressions
    assert formula in regression.describe()


@pytest.mark.parametrize("strength", [1, 5])
def test_the_strength_is_that_with_which_rows_were_drawn(strength):
    rng = np.random.default_rng(0)
    yes = rng.binomial(30, rng.beta(strength / 2, strength / 2, (12, 12, 12)))
    (regression,) = learnt(np.stack([30 - yes, yes], axis=-1)).factors[0].regressions
    assert regression.strength == pytest.approx(strength, rel=0.2)


def test_the_response_to_the_counts_is_that_of_a_refit():
    rng = np.random.default_rng(0)
    point = learnt(rng.multinomial(400, np.full(24, 1 / 24)).reshape(4, 3, 2))
    change = rng.normal(size=point.mass.size)
    moved = (point.refitted(point.mass + 0.01 * change).log_cells - point.log_cells) / 0.01
    found = point.linearisation.to_counts(change[:, None])[:, 0]
    assert np.linalg.norm(found - moved) < 0.15 * np.linalg.norm(moved)
