import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayesprior as bp
from bayesprior.core.preliz_import import load_preliz
from tests import problems
from tests.priors.cases import QUIET

RBEST = np.array(
    [
        (0.4612914, 33.9513487, 103.0146367),
        (0.1917812, 19.4400089, 41.5205219),
        (0.1893896, 12.2692310, 55.9202833),
        (0.1575378, 2.2521243, 5.4812202),
    ]
)
PLACEBO = bp.MixturePrior(RBEST[:, 1:], RBEST[:, 0], family="beta")
CASES = {
    "beta": ([(4, 10), (1.5, 2)], {"successes": 18, "trials": 20}),
    "normal": ([(0, 0.5), (1, 3)], {"mean": 2.0, "se": 0.7}),
    "gamma": ([(20, 10), (2, 0.5)], {"events": 17, "exposure": 3.5}),
}


def mixture(family):
    return bp.MixturePrior(CASES[family][0], [0.7, 0.3], family=family)


def observe(family, theta):
    if family == "beta":
        return pm.Binomial("y", 20, theta, observed=18)
    if family == "normal":
        return pm.Normal("y", theta, 0.7, observed=2.0)
    return pm.Poisson("y", 3.5 * theta, observed=17)


def test_the_spondylitis_figures_of_rbest():
    assert PLACEBO.ess() == pytest.approx(37.61, abs=0.005)
    assert PLACEBO.ess("moments") == pytest.approx(24.35, abs=0.005)
    robust = PLACEBO.robustify(0.2)
    assert robust.ess() == pytest.approx(26.50, abs=0.005)
    placebo = robust.update(successes=1, trials=6)
    np.testing.assert_allclose(
        placebo.weights, [0.44286, 0.14513, 0.19784, 0.11719, 0.09698], atol=6e-6
    )
    treatment = bp.MixturePrior([load_preliz().Beta(0.5, 1)]).update(successes=14, trials=24)
    assert treatment.probability_greater(placebo) == pytest.approx(0.9917197, abs=1e-7)


@pytest.mark.long
def test_from_past_trials_to_a_mixture():
    problem = problems.spondylitis()
    fit = bp.log_evidence(problem.model, draws=4000, **QUIET)
    assert fit.value == pytest.approx(-26.6486, abs=0.03)
    draws = fit.idata.posterior
    noise = np.random.default_rng(1).normal(size=draws["mu"].shape)
    prior = bp.MixturePrior.from_draws(special.expit(draws["mu"] + draws["tau"] * noise), "beta")
    assert (prior.mean(), prior.std()) == pytest.approx((0.2583, 0.0874), abs=0.004)
    assert len(prior.weights) > 1
    assert prior.ess() == pytest.approx(37.61, rel=0.15)


@pytest.mark.long
@pytest.mark.parametrize("family", CASES)
def test_update_agrees_with_select_prior(family):
    prior, data = mixture(family), CASES[family][1]
    with pm.Model() as model:
        observe(family, prior.to_pymc("theta"))
    candidates = {n: bp.with_priors(model, theta=part) for n, part in enumerate(prior.components)}
    sel, posterior = bp.select_prior(candidates, prior.weights, **QUIET), prior.update(**data)
    np.testing.assert_allclose(posterior.weights, sel.table["posterior_weight"], rtol=1e-6)
    assert posterior.log_evidence == pytest.approx(sel.log_evidence, abs=1e-6)
    assert bp.log_evidence(model, **QUIET).value == pytest.approx(sel.log_evidence, abs=1e-5)
    assert stats.kstest(sel.idata.posterior["theta"].values.ravel(), posterior.cdf).pvalue > 1e-3

    (_, outcome), (size_name, size) = data.items()
    predictive = prior.predictive(**{size_name: size})
    assert predictive.pdf(outcome) == pytest.approx(np.exp(posterior.log_evidence))


@pytest.mark.parametrize("family", CASES)
def test_summaries_agree_with_the_density(family):
    prior = mixture(family)
    levels = np.array([1e-9, 0.3, 0.975])
    np.testing.assert_allclose(prior.cdf(prior.ppf(levels)), levels, rtol=1e-9)
    x = np.linspace(*prior.ppf([1e-10, 1 - 1e-10]), 200_001)
    density = prior.pdf(x)
    assert prior.mean() == pytest.approx(integrate.simpson(x * density, x=x), rel=1e-5)
    assert prior.var() == pytest.approx(
        integrate.simpson((x - prior.mean()) ** 2 * density, x=x), 1e-5
    )
    assert stats.kstest(prior.rvs(3000, random_seed=1), prior.cdf).pvalue > 1e-3

    curvature = -np.gradient(np.gradient(np.log(density), x), x)
    per_observation = {"beta": x * (1 - x), "normal": 2.0**2, "gamma": x}[family]
    ratio = integrate.simpson(density * curvature * per_observation, x=x)
    assert prior.ess(sigma=2.0 if family == "normal" else None) == pytest.approx(ratio, rel=0.01)


@pytest.mark.long
@pytest.mark.parametrize("family", CASES)
def test_from_draws_recovers_a_mixture_and_adds_no_spurious_component(family):
    truth = mixture(family)
    found = bp.MixturePrior.from_draws(truth.rvs(8000, random_seed=1), family)
    assert len(found.weights) == 2
    x = truth.ppf(np.linspace(0.01, 0.99, 50))
    np.testing.assert_allclose(found.cdf(x), truth.cdf(x), atol=0.02)
    single = bp.MixturePrior(truth.parameters[:1], family=family).rvs(2000, random_seed=1)
    assert len(bp.MixturePrior.from_draws(single, family).weights) == 1


@pytest.mark.long
def test_from_draws_of_a_rare_event_or_in_large_units():
    rng = np.random.default_rng(1)
    rare = bp.MixturePrior.from_draws(rng.beta(0.4, 300, 4000), "beta")
    np.testing.assert_allclose(rare.parameters, [[0.4, 300]], rtol=0.15)
    large = bp.MixturePrior.from_draws(rng.normal(1e9, 3, 4000), "normal")
    np.testing.assert_allclose(large.parameters, [[1e9, 3]], atol=0.2, rtol=0)


def test_probability_greater_with_a_margin_and_very_different_widths():
    wide = bp.MixturePrior([(0, 100), (5, 1)], family="normal")
    narrow = bp.MixturePrior([(3, 1e-3)], family="normal")
    exact = stats.norm.sf(1.5, [-3, 2], np.hypot([100, 1], 1e-3)).mean()
    assert wide.probability_greater(narrow, by=1.5) == pytest.approx(exact, abs=1e-8)
    assert narrow.probability_greater(wide, by=-1.5) == pytest.approx(1 - exact, abs=1e-8)


def test_probability_greater_where_both_arms_pile_up_at_an_edge():
    """With no events, most of a vague prior's mass is too near the edge for floating point."""
    one, other = (bp.MixturePrior([pair], family="gamma") for pair in [(0.001, 5), (0.003, 20)])
    assert one.probability_greater(other) == pytest.approx(stats.beta.sf(0.2, 0.001, 0.003))
    # For Beta(1, b), -log(1 - x) is exponential with rate b.
    one, other = (bp.MixturePrior([(1, b)], family="beta") for b in (0.01, 0.03))
    assert one.probability_greater(other) == pytest.approx(0.75)


def test_a_contradicted_component_loses_its_weight_in_plain_view():
    prior = bp.MixturePrior([(1.05, 1.95), (44, 7.76)], [0.1, 0.9], family="beta")
    posterior = prior.update(successes=12, trials=30)
    row = posterior.table.loc[1, ["prior_weight", "posterior_weight"]]
    odds = 9 * np.exp(
        special.betaln(56, 25.76) - special.betaln(44, 7.76)
        - special.betaln(13.05, 19.95) + special.betaln(1.05, 1.95)
    )  # fmt: skip
    np.testing.assert_allclose(row, [0.9, odds / (1 + odds)])
    assert row["posterior_weight"] == pytest.approx(0.00285, rel=0.005)
    assert "prior_weight  posterior_weight" in repr(posterior)
    assert prior.weights[1] == pytest.approx(0.9)


def test_a_component_of_no_weight_is_ignored():
    prior = bp.MixturePrior([(4, 10), (0.5, 0.5)], [1, 0], family="beta")
    assert (prior.ess(), prior.ess("moments")) == pytest.approx((14, 14))
    assert prior.update(successes=9, trials=9).weights.tolist() == [1, 0]
    assert prior.ppf(0.3) == pytest.approx(stats.beta.ppf(0.3, 4, 10))


def test_the_vague_components():
    assert mixture("normal").robustify(0.1, mean=0, sigma=5).parameters[-1].tolist() == [0, 5]
    robust = mixture("gamma").robustify(0.5)
    assert robust.mean() == pytest.approx(mixture("gamma").mean())
    np.testing.assert_allclose(robust.weights, [0.35, 0.15, 0.5])


def test_mistakes_are_named():
    pz = load_preliz()
    for call, message in [
        (lambda: bp.MixturePrior([pz.Beta(1, 1), pz.Normal(0, 1)]), "all pz.Beta"),
        (lambda: bp.MixturePrior([pz.Cauchy(0, 1)]), "Unknown family"),
        (lambda: bp.MixturePrior([pz.Beta()]), "Component 0"),
        (lambda: bp.MixturePrior([(1, -1)], family="gamma"), "Component 0"),
        (lambda: PLACEBO.update(successes=7, trials=6), "7.0 of 6.0"),
        (lambda: PLACEBO.robustify(1.2), "between 0 and 1"),
        (lambda: mixture("normal").ess(), "sigma="),
        (lambda: bp.MixturePrior([(0.5, 2)], family="beta").ess(), "method='moments'"),
        (lambda: bp.MixturePrior.from_draws([0.2, 1.3], "beta"), "such as 1.3"),
        (lambda: bp.MixturePrior.from_draws([0.2] * 500, "beta"), "1 distinct"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="successes= and trials="):
        PLACEBO.update(mean=1, se=1)


def test_a_negative_information_ratio_is_refused():
    prior = bp.MixturePrior([(1, 21)], family="beta").robustify(0.2)
    with pytest.raises(ValueError, match=r"negative.*method='moments'"):
        prior.ess()
    assert prior.ess("moments") > 0


@pytest.mark.long
@pytest.mark.parametrize(
    ("family", "size"), [("beta", {"trials": 20}), ("gamma", {"exposure": 7.5})]
)
def test_predicted_counts_have_whole_quantiles(family, size):
    predictive = bp.MixturePrior([(1, 21), (30, 9)], [0.7, 0.3], family=family).predictive(**size)
    cumulative = np.cumsum(predictive.pdf(np.arange(21 if family == "beta" else 200)))
    chances = np.linspace(0.01, 0.99, 15)
    assert predictive.ppf(chances).tolist() == np.searchsorted(cumulative, chances).tolist()
    assert predictive.median() == np.searchsorted(cumulative, 0.5)
    assert predictive.cdf([-1, 2.5]) == pytest.approx([0, cumulative[2]])
    assert all(float(end).is_integer() for end in predictive.eti(0.9, fmt="none"))


def test_a_quantile_on_a_step_is_the_count_of_that_step():
    uniform = bp.MixturePrior([(1, 1)], family="beta").predictive(trials=9)
    assert uniform.ppf(np.arange(1, 11) / 10).tolist() == list(range(10))


def test_predicted_draws_come_in_random_order_and_any_shape():
    predictive = bp.MixturePrior([(0, 1), (100, 1)], family="normal").predictive(se=1)
    draws = predictive.rvs((2, 500), random_state=1)
    assert (draws > 50).mean(axis=1) == pytest.approx([0.5, 0.5], abs=5 * 0.5 / 500**0.5)
    assert predictive.ppf(0.25) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("value", [[3, 4], np.array([3]), "3", None, np.nan])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("successes", lambda x: mixture("beta").update(successes=x, trials=9)),
        ("se", lambda x: mixture("normal").update(mean=0, se=x)),
        ("exposure", lambda x: mixture("gamma").predictive(exposure=x)),
        ("weight", lambda x: mixture("beta").robustify(x)),
        ("by", lambda x: mixture("beta").probability_greater(mixture("beta"), by=x)),
    ],
)
def test_what_is_not_one_number_is_named(name, call, value):
    with pytest.raises(ValueError, match=f"{name} must be a single number"):
        call(value)


def test_a_gammas_vague_component_is_one_event_or_a_stated_exposure():
    prior = bp.MixturePrior([(20, 5)], family="gamma")
    assert prior.robustify(0.2).parameters[-1].tolist() == [1, 0.25]
    assert prior.robustify(0.2, exposure=1).parameters[-1].tolist() == [4, 1]  # as RBesT
    with pytest.raises(ValueError, match="for a Gamma mixture"):
        bp.MixturePrior([(2, 2)], family="beta").robustify(exposure=1)
