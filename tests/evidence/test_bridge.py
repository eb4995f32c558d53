"""Bridge sampling by name, on its own draws and on the user's."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesprior as bp
from bayesprior.density.idata import to_idata
from bayesprior.evidence.checks.audit import audit
from tests import problems
from tests.evidence.checking import assert_evidence


def as_idata(log_density=None, observed=None, **posterior):
    def dataset(arrays, leading=("chain", "draw")):
        return xr.Dataset({n: ((*leading, f"{n}_dim")[: np.ndim(x)], x) for n, x in arrays.items()})

    groups = {"posterior": dataset(posterior)}
    if log_density is not None:
        groups["sample_stats"] = dataset({"lp": log_density})
    if observed is not None:
        groups["observed_data"] = dataset(observed, ())
    return xr.DataTree.from_dict(groups)


def normal_means(size, scale=1.0, y=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", 0, scale, shape=size), 1, observed=np.full(size, y))
    return problems.Problem(model, size * stats.norm.logpdf(y, 0, np.hypot(1, scale)))


def exact_draws(size, draws=1000, chains=4, memory=0.0, seed=0):
    """Posterior draws of ``normal_means(size)``, as an autoregression, and their log density."""
    z = np.random.default_rng(seed).normal(size=(chains, draws, size))
    for i in range(1, draws):
        z[:, i] = memory * z[:, i - 1] + np.sqrt(1 - memory**2) * z[:, i]
    theta = 0.5 + z * 0.5**0.5
    return theta, (stats.norm.logpdf(theta) + stats.norm.logpdf(theta, 1)).sum(axis=-1)


@pytest.fixture(scope="module")
def schools_and_draws():
    model, truth = problems.eight_schools()
    return model, truth, bp.log_evidence(model, method="bridge", random_seed=0)


def test_own_draws(schools_and_draws):
    _, truth, evidence = schools_and_draws
    assert evidence.value == pytest.approx(truth, abs=4 * evidence.se)
    assert evidence.idata.sample_stats["diverging"].sum() == evidence.diagnostics["divergences"]


@pytest.mark.long
def test_result_is_the_same_on_any_number_of_cores(schools_and_draws):
    model, _, evidence = schools_and_draws
    for cores in (1, 3):
        again = bp.log_evidence(model, method="bridge", random_seed=0, cores=cores)
        assert (again.value, again.se) == (evidence.value, evidence.se)


def test_draws_of_an_earlier_result(schools_and_draws):
    model, truth, evidence = schools_and_draws
    assert_evidence(model, truth, idata=evidence.idata, method="bridge")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sampler", ["nutpie", pytest.param("pymc", marks=pytest.mark.slow)])
@pytest.mark.long
def test_draws_from_pm_sample(sampler):
    """Their stored log density is in PyMC's coordinates, which are not ours for this model."""
    with pm.Model() as model:
        pm.Multinomial("y", 12, pm.Dirichlet("p", [1, 2, 3]), observed=[6, 2, 4])
        idata = pm.sample(nuts_sampler=sampler, chains=2, cores=1, random_seed=1, progressbar=False)
    truth = stats.dirichlet_multinomial.logpmf([6, 2, 4], [1, 2, 3], 12)
    evidence = assert_evidence(model, truth, idata=idata, method="bridge")
    np.testing.assert_allclose(evidence.idata.posterior["p"], idata.posterior["p"])


@pytest.mark.parametrize("chains", [1, 4])
def test_given_draws_are_the_ones_used(chains):
    theta, lp = exact_draws(5, 1001, chains)
    evidence = assert_evidence(*normal_means(5), idata=as_idata(lp, theta=theta))
    assert evidence.method == "bridge"
    np.testing.assert_array_equal(evidence.idata.posterior["theta"], theta)


@pytest.mark.long
def test_error_allows_for_autocorrelation():
    """A skewed target, since on a Gaussian one the proposal's draws carry nearly all the error."""
    with pm.Model() as model:
        pm.Gamma("x", 0.7, 1, shape=8)
    scores = []
    for seed in range(20):
        z = (exact_draws(8, 2000, memory=0.8, seed=seed)[0] - 0.5) * 2**0.5
        x = stats.gamma.ppf(stats.norm.cdf(z), 0.7)
        lp = (stats.gamma.logpdf(x, 0.7) + np.log(x)).sum(axis=-1)
        evidence = bp.log_evidence(model, as_idata(lp, x=x), "bridge", random_seed=seed)
        scores.append(evidence.value / evidence.se)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_draws_of_another_prior_are_refused():
    theta, lp = exact_draws(3)
    with pytest.raises(bp.ModelError, match="another model"):
        bp.log_evidence(normal_means(3, scale=1.05).model, as_idata(lp, theta=theta))


def test_numpyro_stores_the_log_density_with_the_other_sign():
    theta, lp = exact_draws(3)
    idata = as_idata(-lp.astype("float32"), theta=theta)
    evidence = assert_evidence(*normal_means(3), idata=idata, method="bridge")
    np.testing.assert_allclose(evidence.idata.sample_stats["lp"], lp, atol=1e-9)
    with pytest.raises(bp.ModelError, match="another model"):
        bp.log_evidence(normal_means(3, scale=1.05).model, idata)


@pytest.mark.parametrize("dims", [("row", "column"), None])
def test_dimensions_are_matched_by_name_and_label(dims):
    y = np.array([[1.0, 2.0], [-3.0, 0.0]])
    with pm.Model(coords={"row": ["b", "a"], "column": [2020, 2010]}) as model:
        theta = pm.Normal("theta", shape=(2, 2), dims=dims)
        pm.Normal("y", theta, 1, observed=y, dims=dims)
    density = audit(model).density
    points = np.random.default_rng(0).normal(y.ravel() / 2, 0.5**0.5, (4, 500, 4))

    def shuffled(group):
        backwards = {dim: [1, 0] for dim in group.dims if dim not in ("chain", "draw")}
        return group.isel(backwards).transpose(*list(group.dims)[::-1])

    idata = to_idata(density, points, {}).map_over_datasets(shuffled)
    truth = stats.norm.logpdf(y, 0, 2**0.5).sum()
    evidence = assert_evidence(model, truth, idata=idata, method="bridge")
    np.testing.assert_array_equal(evidence.idata.posterior["theta"], points.reshape(4, 500, 2, 2))


def test_draws_without_a_log_density_are_confirmed_by_new_ones():
    idata = as_idata(theta=exact_draws(3)[0])
    assert_evidence(*normal_means(3), idata=idata, method="bridge")
    other = normal_means(3, scale=0.6)
    with pytest.raises(bp.EvidenceError):
        bp.log_evidence(other.model, idata, "bridge", random_seed=1)
    assert "rejected" in assert_evidence(*other, idata=idata).diagnostics


@pytest.mark.parametrize(
    ("idata", "message"),
    [
        (as_idata(theta=exact_draws(3)[0], observed={"y": np.zeros(3)}), "other values of 'y'"),
        (as_idata(theta=exact_draws(2)[0]), r"'theta' has shape \(2,\)"),
        (as_idata(beta=exact_draws(3)[0]), "no draws of 'theta'"),
    ],
)
def test_draws_that_do_not_fit_the_model(idata, message):
    with pytest.raises(bp.ModelError, match=message):
        bp.log_evidence(normal_means(3).model, idata)


def test_too_few_draws_for_the_dimension():
    theta, lp = exact_draws(150, draws=100)
    with pytest.raises(bp.EvidenceError, match="too few for 150 dimensions"):
        bp.log_evidence(normal_means(150).model, as_idata(lp, theta=theta), "bridge")
    assert_evidence(*normal_means(150), idata=as_idata(lp, theta=theta))


def test_chains_that_missed_a_mode():
    with pm.Model() as model:
        pm.Normal("y", pm.NormalMixture("theta", [0.5, 0.5], [-3, 3], 0.2), 1, observed=0.0)
    theta = np.random.default_rng(0).normal(3 / 1.04, 0.2 / 1.04**0.5, (4, 1000))
    idata = as_idata(stats.norm.logpdf(theta, 3, 0.2) + stats.norm.logpdf(theta), theta=theta)
    with pytest.raises(bp.EvidenceError, match=r"miss a region.*'theta'") as refusal:
        bp.log_evidence(model, idata, "bridge", random_seed=1)
    assert refusal.value.estimate.value == pytest.approx(-5.958, abs=0.1)
    assert_evidence(model, stats.norm.logpdf(3, 0, 1.04**0.5), idata=idata)


def test_chains_that_missed_a_tail():
    """A skewed posterior: on a Gaussian one, the proposal restores the tail by itself."""
    with pm.Model() as model:
        pm.Gumbel("theta", 0, 1, shape=3)
        pm.Normal("y", 0, 1, observed=0.0)
    theta = stats.gumbel_r.ppf(np.random.default_rng(0).random((4, 1000, 3)) * [0.9, 1, 1])
    idata = as_idata(stats.gumbel_r.logpdf(theta).sum(-1) + stats.norm.logpdf(0), theta=theta)
    with pytest.raises(bp.EvidenceError, match="miss a region"):
        bp.log_evidence(model, idata, "bridge", random_seed=1)


def test_saturated_draws():
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 0.05, 0.05), observed=10)
    rng = np.random.default_rng(0)
    logit = np.log(rng.gamma(10.05, size=(4, 1000))) - stats.loggamma.rvs(
        0.05, size=(4, 1000), random_state=rng
    )
    idata = as_idata(p=1 / (1 + np.exp(-logit)))
    with pytest.raises(bp.EvidenceError, match=r"'p'.*rounded to its edge"):
        bp.log_evidence(model, idata, "bridge")
    idata["unconstrained_posterior"] = as_idata(p_logodds__=logit)["posterior"]
    assert_evidence(model, stats.betabinom.logpmf(10, 10, 0.05, 0.05), idata=idata, method="bridge")


@pytest.mark.long
def test_funnel_is_refused():
    model = problems.eight_schools(centred=True).model
    with pytest.raises(bp.EvidenceError, match=r"'tau'.*non-centred"):
        bp.log_evidence(model, method="bridge", random_seed=1)
