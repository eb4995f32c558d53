import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_array_less
from scipy import stats

import bayesprior as bp
from bayesprior.core.convergence import diagnose
from bayesprior.core.settings import Settings
from bayesprior.missing.ask.quantities import Shares
from bayesprior.missing.factors.sampling import SamplerRun, sample_until_converged
from tests.missing.table.tables import (
    QUESTIONS,
    SHY,
    VISITS,
    assert_same_posterior,
    chile,
    crime,
    dropout,
    exact_moments,
    from_counts,
    slovenia,
)

HARD = {
    "ordinary": ({"00": 6, "01": 2, "10": 1, "11": 4, "0?": 9, "1?": 7, "?0": 12, "?1": 5}, (2, 2)),
    "empty cells": ({"00": 3, "12": 2, "0?": 4, "1?": 3, "?1": 2, "?2": 1, "??": 1}, (2, 3)),
    "no complete case": ({"0?": 8, "1?": 5, "?0": 6, "?1": 7}, (2, 2)),
    "three variables": ({"000": 2, "111": 1, "01?": 2, "?10": 1, "1?0": 2, "??1": 2}, (2, 2, 2)),
    "a stratum": ({"000": 2, "011": 1, "00?": 2, "0?1": 2, "1??": 2, "101": 1}, (2, 2, 2)),
    "dropout": ({"000": 2, "011": 1, "00?": 2, "01?": 1, "1??": 2, "10?": 2}, (2, 2, 2)),
}


@pytest.mark.parametrize("prior", [1e-6, 0.05, 1, 10])
@pytest.mark.parametrize("name", HARD)
@pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning")
def test_default_method_equals_the_mixture_of_dirichlets(name, prior):
    counts, shape = HARD[name]
    tilt = np.random.default_rng(0).choice([1.0, 1.0, 3.0], shape)
    table = from_counts(counts, shape, prior=prior * tilt / tilt.sum())
    mean, sd = exact_moments(table)
    fit = table.fit(draws=5000, random_seed=1)
    draws = fit.probability(table.variables).to_numpy().reshape(4, 5000, -1)
    # Batches give the Monte Carlo error; the slack is for cells that fill too seldom to be seen.
    for power, expected in [(1, mean), (2, mean**2 + sd**2)]:
        batches = (draws**power).reshape(40, 500, -1).mean(axis=1)
        assert_array_less(abs(batches.mean(0) - expected), 5 * stats.sem(batches) + 1e-4)


@pytest.mark.parametrize("prior", [1, 1e-6])
def test_gibbs_mixes_with_ten_million_cases_mostly_missing(prior):
    rng = np.random.default_rng(0)
    cells = rng.dirichlet(np.ones(8)) * (np.arange(8) != 5)
    counts = {}
    for key in np.ndindex(3, 3, 3):
        allowed = cells.reshape(2, 2, 2)[tuple(slice(None) if c == 2 else c for c in key)]
        rate = np.prod([0.8 if code == 2 else 0.2 for code in key])
        counts["".join("01?"[code] for code in key)] = rng.poisson(1e7 * rate * allowed.sum())
    table = from_counts(counts, prior=prior)
    fit = table.fit(random_seed=1)
    assert_same_posterior(fit, table.fit(method="laplace", random_seed=1), "c", "a", slack=0.1)


@pytest.mark.parametrize("method", ["gibbs", "imputation", "collapse", "laplace"])
@pytest.mark.parametrize("mechanism", [bp.MAR(), bp.MNAR(odds={"c": {1: 3}})])
def test_methods_agree_with_exact_on_dropout(method, mechanism):
    table = dropout()
    exact = table.fit(mechanism, "exact", draws=4000, random_seed=1)
    fit = table.fit(mechanism, method, draws=2000, random_seed=2)
    assert_same_posterior(fit, exact, "c", "a", slack=0.04)


@pytest.mark.parametrize("prior", [1, 1e-6])
@pytest.mark.parametrize("method", ["laplace", "collapse"])
def test_gaussian_approximation_has_the_sd_of_gibbs_on_slovenia(method, prior):
    table, both = slovenia(prior=prior), QUESTIONS[1:]
    sd = table.fit(random_seed=1).summary(both)["sd"]
    fit = table.fit(method=method, random_seed=1)
    assert_allclose(fit.summary(both)["sd"], sd, rtol=0.1)
    assert_allclose(fit.probability(both).std(("chain", "draw")).values.ravel(), sd, rtol=0.1)


@pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning")
def test_laplace_keeps_a_margin_tight_when_the_association_is_unknown():
    table = from_counts({"0?": 30_000, "1?": 70_000, "?0": 40_000, "?1": 60_000})
    fit = table.fit(method="laplace", random_seed=1)
    sd = np.sqrt(0.3 * 0.7 / 1e5)
    assert_allclose(fit.summary("a")["sd"], sd, rtol=0.02)
    assert_allclose(fit.probability("a").std(("chain", "draw")), sd, rtol=0.1)


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "given", "among"),
    [
        ("c", None, None),
        ("c", "a", None),
        (["a", "c"], None, None),
        (["c", "b"], {"a": 1}, None),
        ("c", ["b", "a"], [1, 0]),
        ("b", "a", [1, 0]),
        ("a", None, [1, 0]),
    ],
)
def test_closed_forms_equal_the_draws(target, given, among):
    counts = {"000": 3, "011": 1, "021": 2, "102": 2, "00?": 4, "11?": 3, "1??": 2, "2??": 1}
    fit = from_counts(counts, (3, 3, 3), prior=5).fit(draws=20_000, random_seed=1)
    assert fit.posterior.moments(fit.data._query(target, given, among)) is not None
    summary = fit.summary(target, given, among=among)
    draws = fit.probability(target, given, among=among).to_numpy().reshape(80_000, -1)
    assert_array_less(abs(summary["mean"] - draws.mean(axis=0)), 5 * stats.sem(draws))
    assert_allclose(summary["sd"], draws.std(axis=0), rtol=0.03)
    assert_allclose(summary["ci_upper"], np.quantile(draws, 0.975, axis=0), atol=0.01)


@pytest.mark.parametrize("mechanism", [bp.MAR(), bp.MNAR(shares={"b": {0: 0.2, 2: 0.8}})])
@pytest.mark.parametrize("given", [None, "a"])
def test_the_delta_method_is_near_the_closed_form_in_small_samples(mechanism, given):
    fit = from_counts({"00": 2, "01": 1, "0?": 3, "1?": 2, "22": 4}, (3, 3)).fit(
        mechanism, random_seed=1
    )
    query = fit.data._query("b", given)
    (_, departures, values), estimator = fit.posterior.plan, fit.posterior.basis
    answer = estimator.answer(query, departures, [one[:1] for one in values])
    exact = fit.posterior.moments(query)
    assert_allclose(answer.shares[0], exact.mean, rtol=1e-6)
    variance = estimator.spread(Shares(query), answer)[0][0]
    assert_allclose(np.sqrt(variance), np.sqrt(exact.variance.ravel()), rtol=0.06)


def test_imputation_is_wider_than_exact_when_the_shares_are_known():
    table, shy = chile(), bp.MNAR(shares=SHY)
    pooled = table.fit(shy, "imputation", random_seed=1).summary("vote").loc["N"]
    extra = 2 * 756 * 0.6 * 0.4 / 2701**2
    assert_allclose(pooled["mean"], 0.497199, atol=1e-3)
    assert_allclose(pooled["sd"], np.sqrt(0.008226**2 + extra), rtol=0.05)


def test_complete_case_drops_incomplete_rows_and_says_so():
    fit = crime(prior=4).fit(bp.MCAR(), "complete_case")
    assert_allclose(fit.summary(VISITS)["mean"], np.array([393, 56, 77, 39]) / 565)
    assert "MCAR alone" in repr(fit)


def test_an_empty_group_keeps_its_prior_when_its_mass_underflows():
    table = from_counts({"00": 5, "01": 3, "0?": 2, "?0": 1}, (2, 2), prior=[[1, 1], [1e-7, 3e-7]])
    summary = table.fit(random_seed=1).summary("b", {"a": 1})
    assert_allclose(summary["mean"], [0.25, 0.75], atol=0.03)
    assert_allclose(summary["sd"], np.sqrt(0.25 * 0.75), atol=0.03)


@pytest.mark.parametrize("method", ["gibbs", "imputation", "laplace"])
def test_the_seed_decides_the_draws_and_the_cores_do_not(method):
    one, two, other = (
        crime().fit(method=method, random_seed=seed, cores=cores).probability(VISITS)
        for seed, cores in [(1, 1), (1, 2), (2, 2)]
    )
    assert_array_equal(one, two)
    assert not one.equals(other)


def test_a_method_that_cannot_serve_names_those_that_can():
    with pytest.raises(ValueError, match=r"dropout\. These can: 'auto', 'collapse', .*'gibbs'"):
        crime().fit(method="exact")
    with pytest.raises(ValueError, match=r"cannot serve MNAR\. These can: 'auto', 'exact'"):
        chile().fit(bp.MNAR(shares=SHY), "complete_case")
    with pytest.raises(ValueError, match="Did you mean 'gibbs'"):
        chile().fit(method="gibs")


def test_sampling_draws_more_and_then_refuses():
    sampling, efforts = Settings.parse(1000, 4, 1, 1), []

    def run_until(enough):
        def run(effort):
            efforts.append(effort)
            draws = sampling.rng.normal(size=(4, 1000, 200))
            draws[0, :, 77] += 0.5 * (effort < enough)
            return SamplerRun(effort, draws)

        return sample_until_converged(run, sampling, "test", "Do this.")

    assert run_until(4)[0] == 4
    assert efforts == [1, 4]
    with pytest.raises(bp.ConvergenceError, match=r"R-hat 1\.0.*Do this"):
        run_until(np.inf)


def test_chains_stuck_apart_or_with_nan_fail_the_check():
    stuck = np.repeat([0.0, 0.0, 1.0, 1.0], 1000).reshape(4, 1000, 1)
    assert not diagnose(stuck).passes(4, 1000)
    assert not diagnose(stuck * np.nan).passes(4, 1000)
