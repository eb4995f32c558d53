"""The density with the blanks integrated out, against SciPy and enumeration."""

from itertools import product

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import bayesprior as bp
from bayesprior.missing.model.candidate import ModelCandidate
from bayesprior.missing.model.likelihood.dependence import colours
from benchmarks.model_problems import incomplete_model

NAN = np.nan
COVARIANCE = np.array([[2, 0.9, 0.5], [0.9, 1, 0.3], [0.5, 0.3, 1.5]])
PATTERNS = {
    "dropout": [[1, 2, 0], [0.5, 1, NAN], [2, NAN, NAN], [NAN, NAN, NAN]],
    "reversed": [[1, 2, 0], [NAN, 1, 3], [NAN, NAN, 2], [0, 1, 1]],
    "gaps": [[1, NAN, 0], [NAN, 1, 3], [2, 0, NAN], [1, NAN, 2]],
}


def log_density(model, point):
    return ModelCandidate(model, {}).observed.density.log_density(np.array([point]))[0]


@pytest.mark.parametrize(
    ("pattern", "scales"),
    [("dropout", None), ("reversed", None), ("gaps", None), ("gaps", [1, 2, 3, 1])],
)
def test_a_multivariate_normal_loses_its_blanks_exactly(pattern, scales):
    y = np.array(PATTERNS[pattern])
    covariance = COVARIANCE if scales is None else np.multiply.outer(scales, COVARIANCE)
    with incomplete_model() as model:
        mu = pm.Normal("mu")
        pm.MvNormal("y", mu * np.ones(3), covariance * pt.exp(mu), observed=y)
    candidate, covariances = (
        ModelCandidate(model, {}),
        np.broadcast_to(covariance, (4, 3, 3)) * np.exp(0.3),
    )
    recorded, whole, means, variances = stats.norm.logpdf(0.3), stats.norm.logpdf(0.3), [], []
    for row, own in zip(y, covariances, strict=True):
        seen, lost = ~np.isnan(row), np.isnan(row)
        whole += stats.multivariate_normal(cov=own).logpdf(np.nan_to_num(row, nan=1) - 0.3)
        if seen.any():
            recorded += stats.multivariate_normal(cov=own[seen][:, seen]).logpdf(row[seen] - 0.3)
        slopes = own[lost][:, seen] @ np.linalg.inv(own[seen][:, seen])
        means += list(0.3 + slopes @ (row[seen] - 0.3))
        variances += list(np.diag(own[lost][:, lost] - slopes @ own[seen][:, lost]))
    assert candidate.observed.density.log_density(np.array([0.3])) == pytest.approx(recorded)
    point = np.append(np.ones(len(means)), 0.3)
    assert candidate.joint.completed.log_density(point) == pytest.approx(whole)
    draws = candidate.observed.blanks(np.full((20_000, 1), 0.3), np.random.default_rng(0))
    assert np.abs((draws.mean(axis=0) - means) / np.sqrt(variances)).max() < 4 / np.sqrt(20_000)
    assert draws.var(axis=0) == pytest.approx(variances, rel=0.05)


@pytest.mark.long
def test_two_discrete_covariates_are_summed_out_together():
    z, u = np.array([1, NAN, NAN, 0, 1]), np.array([NAN, 2, NAN, 1, 0])
    y, levels, shares = np.array([0.2, 1.5, -1, 0.3, NAN]), np.array([0, 1, -2.0]), [0.2, 0.3, 0.5]
    with incomplete_model() as model:
        b = pm.Normal("b")
        own_z, own_u = (
            pm.Bernoulli("z", logit_p=b, observed=z),
            pm.Categorical("u", shares, observed=u),
        )
        pm.Normal("y", b * own_z + (b * levels)[own_u], 1, observed=y)
    logs, fillings = [], list(product([0, 1], [0, 1], range(3), range(3)))
    for filling in fillings:
        z[[1, 2]], u[[0, 2]] = filling[:2], filling[2:]
        mean = 0.7 * (z + levels[u.astype(int)])
        terms = stats.bernoulli.logpmf(z, expit(0.7)) + np.log(shares)[u.astype(int)]
        logs.append(terms.sum() + np.nansum(stats.norm.logpdf(y, mean)) + stats.norm.logpdf(0.7))
    observed = ModelCandidate(model, {}).observed
    assert observed.density.log_density(np.array([0.7])) == pytest.approx(logsumexp(logs))
    draws = observed.blanks(np.full((10_000, 1), 0.7), np.random.default_rng(0))
    columns = [draws[:, observed.joint.variable(name).columns] for name in "zu"]
    expected = np.exp(logs - logsumexp(logs)) @ fillings
    assert np.hstack(columns).mean(axis=0) == pytest.approx(expected, abs=0.035)


def test_a_count_covariate_is_summed_out():
    with incomplete_model() as model:
        b = pm.Normal("b")
        pm.Normal("y", b * pm.Poisson("x", 3, observed=[2, NAN, 6]), 1, observed=[1, 2, 3])
    table = stats.poisson.logpmf(np.arange(60), 3) + stats.norm.logpdf(
        [[1], [2], [3]], 0.5 * np.arange(60)
    )
    expected = table[0, 2] + logsumexp(table[1]) + table[2, 6] + stats.norm.logpdf(0.5)
    assert log_density(model, [0.5]) == pytest.approx(expected)


def test_a_continuous_blank_may_depend_on_a_discrete_one():
    with incomplete_model() as model:
        b, z = pm.Normal("b"), pm.Bernoulli("z", 0.3, observed=[NAN, 1])
        x = pm.LogNormal("x", z, 1, observed=[NAN, 2])
        pm.Normal("y", b * x, 1, observed=[1, 2])
    first = 0.7 * stats.norm.pdf(0.4) + 0.3 * stats.norm.pdf(0.4, 1)  # the density of log x
    expected = np.log(first * 0.3) + stats.lognorm.logpdf(2, 1, scale=np.e)
    expected += stats.norm.logpdf([1, 2, 0.5], [0.5 * np.exp(0.4), 1, 0]).sum()
    assert log_density(model, [0.4, 0.5]) == pytest.approx(expected)


def test_discrete_blanks_that_all_share_a_term_are_refused():
    with incomplete_model() as model:
        z = pm.Bernoulli("z", pm.Beta("p", 1, 1), observed=[1, 0] + [NAN] * 40)
        pm.Normal("total", z.sum(), 1, observed=20)
    with pytest.raises(bp.ModelError, match="'z' cannot be summed out"):
        bp.IncompleteModel(model).fit()


def test_group_testing_finds_every_dependence():
    rng = np.random.default_rng(0)
    links = rng.random((37, 50)) < 0.06
    values = rng.normal(size=(2, 37))
    found = np.zeros_like(links)
    for colour in colours(
        lambda x: x @ links, values, values + rng.random((2, 37)), [np.arange(37)]
    ):
        found[colour.blanks, colour.terms] = True
    assert np.array_equal(found, links)
