import pickle

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesprior as bp
from tests.priors.cases import QUIET

BASE = stats.norm(0, 2**0.5)


def one_mean(x):
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("theta", 0, BASE.std()), 1, observed=x)
    return model


def exact_range(ratios, means, base, epsilon=0.1):
    reached = base + epsilon * ratios * (means - base) / (1 - epsilon + epsilon * ratios)
    return reached.min(), reached.max()


def assert_range(found, truth):
    assert np.all(np.abs(np.subtract(found, truth)) < 4 * np.array(found.se)), (found, truth)


@pytest.fixture(scope="module")
def classes():
    kinds = ("any", "symmetric_unimodal")
    return {kind: bp.contaminate(one_mean(4), "theta", 0.1, kind, **QUIET) for kind in kinds}


def test_the_ranges_of_a_normal_mean(classes):
    anything, symmetric = classes.values()
    assert anything.mean_range("theta") == pytest.approx((2.4849, 4.1321), abs=0.002)
    assert symmetric.mean_range("theta") == pytest.approx((2.6153, 3.1286), abs=0.002)
    above = anything.probability_range(lambda p: p["theta"] > 3)
    assert above == pytest.approx((0.1274, 0.8253), abs=0.002)
    for kind, truth in zip(classes, [(0.1472, 0.5845), (0.2384, 0.3570)], strict=True):
        near = bp.contaminate(one_mean(0.5), "theta", 0.2, kind, **QUIET)
        assert near.mean_range("theta") == pytest.approx(truth, abs=0.002)


@pytest.mark.long
@given(
    parts=st.lists(
        st.tuples(st.floats(0.01, 1), st.floats(-3, 9), st.floats(0.01, 12)), min_size=1, max_size=3
    ),
    epsilon=st.floats(0.01, 0.9),
    kind=st.sampled_from(["any", "symmetric_unimodal"]),
)
def test_no_contamination_leaves_the_range(classes, parts, epsilon, kind):
    """Each is a mixture of normals, which are centred on the mode for the symmetric class."""
    weights, centres, sds = np.array(parts).T
    weights = np.r_[1 - epsilon, epsilon * weights / weights.sum()]
    centres, sds = np.r_[0, centres * (kind == "any")], np.r_[BASE.std(), sds]
    prior = bp.MixturePrior(np.c_[centres, sds], weights, family="normal")
    posterior, near = prior.update(mean=4, se=1), classes[kind]
    for value, found in [
        (posterior.mean(), near.mean_range("theta", epsilon)),
        (1 - posterior.cdf(3), near.probability_range(lambda p: p["theta"] > 3, epsilon)),
    ]:
        assert found.low - 3 * found.se[0] <= value <= found.high + 3 * found.se[1]


def test_the_tipping_point_puts_the_contamination_at_the_edge_of_the_event(classes):
    near, positive = classes["any"], stats.norm.sf(0, 8 / 3, (2 / 3) ** 0.5)
    odds = (positive - 0.95) / (0.95 * stats.norm.pdf(4) / stats.norm.pdf(4, 0, 3**0.5))
    found = near.tipping_point(lambda p: p["theta"] > 0)
    assert found.epsilon == pytest.approx(odds / (1 + odds), abs=4 * found.se)
    assert near.tipping_point(lambda p: p["theta"] > 3).epsilon == 0
    assert near.tipping_point(lambda p: p["theta"] > -5).epsilon is None


@pytest.mark.long
@pytest.mark.parametrize("centred", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", ["mu", "tau"])
def test_the_eight_schools_in_ten_fits(name, centred):
    data = bp.datasets.eight_schools()
    effect, se = data["effect"].to_numpy(), data["se"].to_numpy()
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
        theta = (
            pm.Normal("theta", mu, tau, shape=8) if centred else mu + tau * pm.Normal("z", shape=8)
        )
        pm.Normal("effect", theta, se, observed=effect)
    near = bp.contaminate(model, name, **QUIET)
    assert near.fits <= 10

    mus, taus = np.linspace(-30, 40, 281), stats.halfcauchy.ppf(np.arange(0.001, 0.99, 0.002), 0, 5)
    grid = dict(zip(("mu", "tau"), np.meshgrid(mus, taus, indexing="ij"), strict=True))
    likelihood = stats.norm.pdf(effect, grid["mu"][..., None], np.hypot(se, grid["tau"][..., None]))
    likelihood = likelihood.prod(axis=-1)
    priors = {"mu": 0.25 * stats.norm.pdf(grid["mu"], 0, 5), "tau": 0.002}
    joint = likelihood * priors["mu"] * priors["tau"]
    given_it, axis = joint / priors[name], int(name == "mu")
    for other, values in grid.items():
        means = (given_it * values).sum(axis) / given_it.sum(axis)
        truth = exact_range(
            given_it.sum(axis) / joint.sum(), means, np.average(values, weights=joint)
        )
        assert_range(near.mean_range(other), truth)


@pytest.mark.long
def test_a_vector_beside_a_correlated_intercept():
    rng = np.random.default_rng(0)
    X = rng.normal(2, 1, (30, 2))
    y = X.sum(axis=1) + rng.normal(size=30)
    with pm.Model(coords={"x": ["a", "b"]}) as model:
        pm.Normal("y", pm.Normal("intercept", 0, 3) + X @ pm.Normal("beta", dims="x"), observed=y)
    near = bp.contaminate(model, "beta", **QUIET)

    projected = np.linalg.solve(np.eye(30) + 9, X).T
    covariance = np.linalg.inv(projected @ X)
    peak, base = (
        covariance @ projected @ y,
        np.linalg.solve(projected @ X + np.eye(2), projected @ y),
    )
    z = np.linspace(-8, 8, 2001)
    ratios = np.exp(-(z**2) / 2) * stats.multivariate_normal.pdf([0, 0], cov=covariance)
    ratios /= stats.multivariate_normal.pdf(peak, cov=covariance + np.eye(2))
    truth = exact_range(ratios, peak.sum() + z * covariance.sum() ** 0.5, base.sum())
    assert_range(near.mean_range(lambda p: p["beta"].sel(x="a") + p["beta"][1]), truth)
    assert list(near.summary().index) == ["beta[a]", "beta[b]"]
    with pytest.raises(TypeError, match="for each draw"):
        near.mean_range(lambda p: p["beta"].sum())


@pytest.mark.long
def test_a_range_is_infinite_only_if_the_likelihood_falls_too_slowly():
    with pm.Model() as none_seen:
        pm.Binomial("x", 10, logit_p=pm.Normal("theta", 0, 2), observed=0)
    for kind in ("any", "symmetric_unimodal"):
        low, high = bp.contaminate(none_seen, "theta", kind=kind, **QUIET).mean_range("theta")
        assert (low, np.isfinite(high)) == (-np.inf, True)
    with pm.Model() as heavy:
        pm.Cauchy("x", pm.Normal("theta"), 1, observed=2)
    theta = np.linspace(-100, 100, 40001)
    likelihood = stats.cauchy.pdf(2, theta)
    joint = likelihood * stats.norm.pdf(theta) * 0.005
    truth = exact_range(likelihood / joint.sum(), theta, np.average(theta, weights=joint))
    assert_range(bp.contaminate(heavy, "theta", **QUIET).mean_range("theta"), truth)


@pytest.mark.long
def test_a_mode_of_the_likelihood_that_the_base_prior_excludes():
    x = np.array([4.0, 4.2, 3.8])
    with pm.Model() as model:
        pm.Normal(
            "x", pm.Normal("theta", 2, 0.3) ** 2 + pm.Normal("u", 0, 0.3, shape=3), 0.4, observed=x
        )
    theta = np.linspace(-4, 4, 8001)
    likelihood = stats.norm.pdf(x, theta[:, None] ** 2, 0.5).prod(axis=1)
    joint = likelihood * stats.norm.pdf(theta, 2, 0.3) * 0.001
    truth = exact_range(likelihood / joint.sum(), theta, np.average(theta, weights=joint))
    assert_range(bp.contaminate(model, "theta", **QUIET).mean_range("theta"), truth)


def test_uniforms_are_cut_to_the_support():
    with pm.Model() as model:
        pm.Binomial("x", 10, pm.Beta("p", 1, 3), observed=7)
    near = bp.contaminate(model, "p", kind="symmetric_unimodal", **QUIET)
    width = np.linspace(0.01, 1, 500)
    ratios = stats.beta.cdf(width, 8, 4) / (11 * width) / stats.betabinom.pmf(7, 10, 1, 3)
    means = 8 / 12 * stats.beta.cdf(width, 9, 4) / stats.beta.cdf(width, 8, 4)
    assert_range(near.mean_range("p"), exact_range(ratios, means, 8 / 14))


def test_results_are_saved_and_frozen(classes, tmp_path):
    near = classes["symmetric_unimodal"]
    for result in (near.tipping_point(lambda p: p["theta"] > 1), near):
        result.save(tmp_path / "result.nc")
        assert repr(loaded := bp.load(tmp_path / "result.nc")) == repr(result)
    assert loaded.mean_range(lambda p: p["theta"] ** 2) == near.mean_range(
        lambda p: p["theta"] ** 2
    )
    assert repr(pickle.loads(pickle.dumps(near))) == repr(near)
    with pytest.raises(AttributeError):
        near.epsilon = 0.2


def test_mistakes_are_named(classes):
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        mean = pm.Flat("flat") + pm.Normal("long", shape=5) + pm.Uniform("inside", 0, scale)
        pm.Normal("x", mean, observed=np.arange(5.0))
    for name, message in [("flat", "improper"), ("long", "limit is 4"), ("scal", "Did you mean")]:
        with pytest.raises(bp.ModelError, match=message):
            bp.contaminate(model, name, **QUIET)
    with pytest.raises(bp.ModelError, match="constraint"):
        bp.contaminate(bp.with_constraint(one_mean(1), lambda m: m["theta"] > 0), "theta", **QUIET)
    with pytest.raises(ValueError, match="below 1"):
        bp.contaminate(model, "scale", 10)
    with pytest.raises(TypeError, match="true or false"):
        classes["any"].probability_range(lambda p: p["theta"])
