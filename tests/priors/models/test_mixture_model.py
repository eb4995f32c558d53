from functools import partial

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import QUIET, normal_and_cauchy, normal_means


def assert_probability(idata, expected):
    first = idata.posterior.to_dataset()[["candidate_probability"]].isel(candidate=0, drop=True)
    error = float(az.mcse(first)["candidate_probability"])
    assert float(first["candidate_probability"].mean()) == pytest.approx(expected, abs=4 * error)


@pytest.mark.long
def test_nuts_recovers_the_posterior_weights():
    candidates, weights = normal_and_cauchy(4.5), {"normal": 0.7, "cauchy": 0.3}
    idata = pm.sample(model=bp.mixture_model(candidates, weights), chains=4, cores=1, **QUIET)
    sel = bp.select_prior(candidates, weights, **QUIET)
    assert idata.posterior["candidate"].values.tolist() == ["normal", "cauchy"]
    assert_probability(idata, sel.table["posterior_weight"]["normal"])


@pytest.mark.long
def test_smc_finds_a_candidate_that_barely_overlaps():
    model = problems.normal_or_cauchy(2.5, "normal").model
    candidates = {sd: bp.with_priors(model, theta=pm.Normal.dist(0, sd)) for sd in (0.01, 5)}
    idata = pm.sample_smc(model=bp.mixture_model(candidates), chains=2, cores=1, **QUIET)
    narrow = idata.posterior["candidate_probability"].sel(candidate="0.01")
    assert narrow.mean() == pytest.approx(0.202, abs=0.04)


def test_one_candidate_is_picked_for_a_whole_array():
    x, scales = np.array([2.5, -1.0]), np.array([0.5, 3])
    candidates = {"narrow": normal_means(x), "wide": normal_means(x)}
    for model, scale in zip(candidates.values(), scales, strict=True):
        model.set_data("scale", scale)
    mixture = bp.mixture_model(candidates, [0.9, 0.1])
    joint = [0.9, 0.1] * stats.norm.pdf(x, 0, np.hypot(1, scales)[:, None]).prod(axis=1)
    found = bp.log_evidence(mixture, **QUIET)
    assert found.value == pytest.approx(np.log(joint.sum()), abs=1e-4)
    assert_probability(found.idata, joint[0] / joint.sum())
    assert {"scale", "standardised"}.isdisjoint(mixture.named_vars)


@pytest.mark.long
def test_one_candidate_is_picked_for_several_variables():
    def candidate(mu, rate):
        with pm.Model() as model:
            pm.Normal("x", pm.Normal("theta", mu, 0.5), 1, observed=0.5)
            pm.Poisson("n", pm.TruncatedNormal("rate", rate, 1, lower=0), observed=3)
        return model

    candidates = {"low": candidate(-4, 1), "high": candidate(4, 9), "absent": candidate(0, 3)}
    candidates["high"] = bp.with_priors(candidates["high"], rate=pm.Gamma.dist(90, 10))
    weights = [0.8, 0.2, 0]
    mixture = bp.mixture_model(candidates, weights)
    sel = bp.select_prior(candidates, weights, **QUIET)
    assert bp.log_evidence(mixture, **QUIET).value == pytest.approx(sel.log_evidence, abs=1e-3)
    both = [mixture["theta"], mixture["rate"]]
    theta, rate = pm.draw(both, 400, random_seed=1, mode="FAST_COMPILE")
    np.testing.assert_array_equal(theta > 0, rate > 5.5)
    assert np.mean(theta > 0) == pytest.approx(0.2, abs=0.08)


@pytest.mark.long
def test_a_dirichlet_hyperprior():
    mixture = bp.mixture_model(normal_and_cauchy(6), [0.75, 0.25], concentration=4)
    joint = np.array([0.75, 0.25]) * [problems.NORMAL_OR_CAUCHY[6, n] for n in ("normal", "cauchy")]
    after = joint[0] / joint.sum()
    idata = bp.log_evidence(mixture, **QUIET).idata
    assert_probability(idata, after)
    weight = idata.posterior["weights"].sel(candidate="normal")
    assert weight.mean() == pytest.approx((3 + after) / 5, abs=0.015)


def test_candidates_must_differ_in_their_priors_alone():
    model = problems.normal_or_cauchy(1, "normal").model
    with pm.Model() as robust:
        pm.StudentT("x", 3, mu=pm.Normal("theta"), observed=1.0)
    boxes = [bp.with_priors(model, theta=pm.Uniform.dist(0, top)) for top in (1, 2)]
    for pair, message in [
        ((model, robust), "differ in the term 'x'"),
        ((model, bp.with_priors(model, theta=0)), "'theta' is a free variable in only one"),
        ((model, bp.with_priors(model, theta=pm.HalfNormal.dist())), "shape or support"),
        (boxes, "shape or support"),
    ]:
        with pytest.raises(bp.ModelError, match=message):
            bp.mixture_model(dict(enumerate(pair)))


@pytest.fixture(params=["interpreted", pytest.param("compiled", marks=pytest.mark.long)])
def sampling(request, monkeypatch):
    """A first `pm.sample` spends half a minute compiling, which a short run can do without."""
    if request.param == "compiled":
        return {"draws": 5000}
    quick = partial(pm.sample, tune=150, compile_kwargs={"mode": "FAST_COMPILE"})
    monkeypatch.setattr(pm, "sample", quick)
    return {"draws": 100, "chains": 2}


def test_learning_the_weights_from_many_data_sets(sampling):
    xs = [0, 0, 0, 4.5, 6]
    by_x = {x: bp.select_prior(normal_and_cauchy(x), **QUIET) for x in set(xs)}
    idata = bp.learn_weights(
        [by_x[x] for x in xs], {"cauchy": 1, "normal": 2}, cores=1, **sampling, **QUIET
    )
    w = np.linspace(0, 1, 2001)
    m = problems.NORMAL_OR_CAUCHY
    density = w * np.prod([w * m[x, "normal"] + (1 - w) * m[x, "cauchy"] for x in xs], axis=0)
    found = idata.posterior["weights"].sel(candidate="normal")
    error = float(az.mcse(idata)["weights"].max())
    assert found.mean() == pytest.approx(w @ density / density.sum(), abs=4 * error)

    alone = bp.select_prior({"normal": normal_and_cauchy(0)["normal"]}, **QUIET)
    with pytest.raises(bp.ModelError, match="only one has 'cauchy'"):
        bp.learn_weights([by_x[0], alone])
