"""The manual's recipes give the values that the manual states, and those are right."""

import numpy as np
import pytest
from scipy import integrate, stats

from tests.test_docs import PYTHON_BLOCK, ROOT


@pytest.fixture(scope="module")
def page():
    namespace = {}
    for block in PYTHON_BLOCK.findall((ROOT / "docs" / "hypotheses.md").read_text("utf-8")):
        exec(block, namespace)
    return namespace


def assert_factor(found, log):
    assert found.log == pytest.approx(log, abs=4 * found.se + 1e-4)


def g_prior_factor(g, n, p, r_squared):
    return (1 + g) ** ((n - 1 - p) / 2) / (1 + g * (1 - r_squared)) ** ((n - 1) / 2)


@pytest.mark.long
def test_the_t_test(page):
    assert_factor(page["t_test"].bayes_factor("H1", "H0"), np.log(17.25888))
    assert_factor(page["t_test"].bayes_factor("H+", "H0"), np.log(34.41694))


@pytest.mark.long
def test_the_anova_and_its_order(page):
    length = np.reshape(page["length"], (3, 20))
    r_squared = length.mean(axis=1).var() / length.var()
    prior = stats.invgamma(0.5, scale=0.125)
    factor = integrate.quad(
        lambda g: g_prior_factor(20 * g, 60, 2, r_squared) * prior.pdf(g), 0, np.inf
    )
    assert np.log(factor[0]) == pytest.approx(29.237, abs=5e-4)
    assert_factor(page["doses"].bayes_factor("any", "equal"), 29.237)
    assert_factor(page["doses"].bayes_factor("rising", "any"), np.log(6))


@pytest.mark.long
def test_the_subset_regression(page):
    y, factors = page["y"] - page["y"].mean(), {"": 1}
    for names in ("a", "b", "ab"):
        X = np.column_stack([page["predictors"][name] for name in names])
        factors[names] = g_prior_factor(
            30, 30, len(names), 1 - np.linalg.lstsq(X, y)[1][0] / (y @ y)
        )
    truth = [(factors[x] + factors["ab"]) / (1 + factors[other]) for x, other in ("ab", "ba")]
    np.testing.assert_allclose(truth, [6192, 1.789], rtol=2e-3)
    table = page["subsets"].inclusion()
    assert np.all(np.abs(np.log(table["bayes_factor"] / truth)) < 4 * table["se"])


@pytest.mark.long
def test_the_meta_analysis_and_its_cross_validation(page):
    effect, se = page["schools"]["effect"].to_numpy(), page["schools"]["se"].to_numpy()

    def given(tau, sd):
        """The evidence, and it times the posterior mean of mu."""
        covariance = np.diag(se**2 + tau**2) + sd**2
        mean = sd**2 * np.linalg.solve(covariance, effect).sum()
        return 1e14 * stats.multivariate_normal.pdf(effect, cov=covariance) * np.array([1, mean])

    def averaged(sd):
        return integrate.quad_vec(lambda q: given(stats.halfcauchy.ppf(q, 0, 5), sd), 0, 0.999)[0]

    (random, common, null, neither), sums = np.array(
        [averaged(5), given(0, 5), averaged(0), given(0, 0)]
    ).T
    total = random + common + null + neither
    truth = [(random + common) / (null + neither), (random + null) / (common + neither)]
    truth += [sums.sum() / total, (null + neither) / total]
    np.testing.assert_allclose(truth, [1.754, 0.656, 2.888, 0.363], atol=5e-4)
    row, table = page["averaged"].summary("mu").loc["mu"], page["averaged"].inclusion(["mu", "tau"])
    np.testing.assert_allclose(
        [*table["bayes_factor"], row["p_null"]], np.delete(truth, 2), rtol=1e-3
    )
    assert row["mean"] == pytest.approx(truth[2], abs=4 * row["mcse"])

    precision = 1 / 25 + (se**-2).sum() - se**-2
    means = ((effect / se**2).sum() - effect / se**2) / precision
    elpd = stats.norm.logpdf(effect, means, np.sqrt(se**2 + 1 / precision)).sum()
    assert elpd == pytest.approx(-30.48, abs=0.005)
    assert page["az"].loo(page["idata"]).elpd == pytest.approx(elpd, abs=0.06)
