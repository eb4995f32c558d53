"""`auto` on the kinds of model that people write, against closed forms."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayesprior as bp
from tests import problems
from tests.evidence.checking import assert_evidence
from tests.reference_data import data_file


@pytest.mark.parametrize(("x", "prior"), problems.NORMAL_OR_CAUCHY)
def test_normal_or_cauchy_to_six_digits(x, prior):
    assert_evidence(*problems.normal_or_cauchy(x, prior), rounding=5e-7, most_se=1e-8)


def read(name):
    return pd.read_csv(data_file(f"{name}.csv"))


REFERENCES = {
    "schools": problems.eight_schools,
    "schools, half normal": lambda: problems.eight_schools("HalfNormal"),
    "schools, wide": lambda: problems.eight_schools(scale=25),
    "schools, pooled": lambda: problems.eight_schools(None),
    "schools, centred": lambda: problems.eight_schools(centred=True),
    "pine": lambda: problems.radiata_pine(read("radiata_pine"), "density"),
    "pine, adjusted": lambda: problems.radiata_pine(read("radiata_pine"), "adj_density"),
    "pima": lambda: problems.pima(read("pima")),
    "pima, age": lambda: problems.pima(read("pima"), age=True),
    "hierarchical": lambda: problems.hierarchical_normal(read("hier_normal"), False),
    "hierarchical, mean": lambda: problems.hierarchical_normal(read("hier_normal"), True),
    "spondylitis": problems.spondylitis,
    "100 dimensions": lambda: problems.gaussian(100),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_reference_problem(name):
    assert_evidence(*REFERENCES[name](), rounding=1e-3 if "pima" in name else 1e-4, most_se=0.02)


@pytest.mark.long
@pytest.mark.parametrize("name", ["pine", "pima"])
def test_reference_problem_by_smc(name):
    assert_evidence(*REFERENCES[name](), rounding=1e-3, method="smc", draws=400)


@pytest.mark.long
@pytest.mark.parametrize("size", [40, pytest.param(100, marks=pytest.mark.slow)])
def test_smc_has_no_bias_in_high_dimensions(size):
    assert_evidence(*problems.gaussian(size), method="smc")


PRIORS = {
    "Dirichlet": lambda: pm.Dirichlet("x", [[2, 0.3, 1], [1, 1, 5]]),
    "two-part Dirichlet": lambda: pm.Dirichlet("x", [2, 3]),
    "ZeroSumNormal": lambda: pm.ZeroSumNormal("x", pm.HalfNormal("s"), shape=4),
    "LKJCorr": lambda: pm.LKJCorr("x", n=3, eta=2),
    "LKJCholeskyCov": lambda: pm.LKJCholeskyCov("x", n=3, eta=2, sd_dist=pm.Exponential.dist(1)),
    "Wishart": lambda: pm.Wishart("x", nu=4, V=np.eye(2)),
    "Truncated": lambda: pm.Truncated("x", pm.Gamma.dist(2, 1), lower=pm.Uniform("low"), upper=3),
    "Mixture": lambda: pm.Mixture("x", [0.3, 0.7], [pm.Gamma.dist(2, 1), pm.LogNormal.dist()]),
    "Interpolated": lambda: pm.Interpolated("x", np.arange(4.0), np.array([1.0, 3, 2, 4])),
    "StickBreakingWeights": lambda: pm.StickBreakingWeights("x", alpha=2, K=3),
    "random walk": lambda: pm.GaussianRandomWalk("x", init_dist=pm.Normal.dist(), shape=5),
    "AR": lambda: pm.AR("x", [0.5], init_dist=pm.Normal.dist(), shape=5),
    "MvStudentT": lambda: pm.MvStudentT("x", nu=3, mu=np.zeros(3), scale=np.eye(3) + 0.5),
    "MatrixNormal": lambda: pm.MatrixNormal(
        "x", np.zeros((2, 2)), rowcov=np.eye(2) + 1, colcov=np.eye(2)
    ),
    "KroneckerNormal": lambda: pm.KroneckerNormal(
        "x", np.zeros(4), covs=[np.eye(2) + 1, np.eye(2)]
    ),
    "AsymmetricLaplace": lambda: pm.AsymmetricLaplace("x", kappa=2, mu=0, b=1),
    "ExGaussian": lambda: pm.ExGaussian("x", 0, 1, nu=2),
    "Gumbel": lambda: pm.Gumbel("x", 0, 2),
    "HalfStudentT": lambda: pm.HalfStudentT("x", 3, 2),
    "InverseGamma": lambda: pm.InverseGamma("x", 0.001, 0.001),
    "Kumaraswamy": lambda: pm.Kumaraswamy("x", 2, 3),
    "Laplace": lambda: pm.Laplace("x", 1, 2),
    "Logistic": lambda: pm.Logistic("x", 1, 2),
    "LogitNormal": lambda: pm.LogitNormal("x", 1, 1),
    "Moyal": lambda: pm.Moyal("x", 1, 2),
    "Pareto": lambda: pm.Pareto("x", 2, 3),
    "Rice": lambda: pm.Rice("x", nu=1, sigma=2),
    "SkewNormal": lambda: pm.SkewNormal("x", alpha=3),
    "SkewStudentT": lambda: pm.SkewStudentT("x", 2, 3),
    "StudentT": lambda: pm.StudentT("x", 0.5),
    "Triangular": lambda: pm.Triangular("x", 0, 3, 1),
    "TruncatedNormal": lambda: pm.TruncatedNormal("x", 0, 1, lower=1),
    "Wald": lambda: pm.Wald("x", 1, 2),
    "Weibull": lambda: pm.Weibull("x", 2, 3),
    "counts": lambda: (
        pm.NegativeBinomial("x", 5, 2),
        pm.BetaBinomial("k", 9, 2, 3),
        pm.Geometric("g", 0.3),
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", PRIORS)
def test_ordinary_prior_integrates_to_one(name):
    with pm.Model() as model:
        PRIORS[name]()
    assert_evidence(model, 0)


def test_no_free_variable():
    with pm.Model() as model:
        pm.Normal("y", pm.Deterministic("mean", pt.ones(2)), 1, observed=[0.0, 3.0])
    evidence = assert_evidence(model, stats.norm.logpdf([-1, 2]).sum(), most_se=1e-12)
    assert evidence.idata.posterior["mean"].shape == (4, 1000, 2)


def test_impossible_data():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Uniform("top"), observed=2.0)
    with pytest.raises(bp.EvidenceError, match="support"):
        bp.log_evidence(model)


@pytest.mark.parametrize("method", ["auto", "smc"])
def test_initial_values_change_nothing(method):
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("theta", shape=3, initval=np.full(3, 2.0)), observed=np.full(3, 2.0)
        )
    assert_evidence(model, 3 * stats.norm.logpdf(2, 0, 2**0.5), method=method)
    assert model.rvs_to_initial_values[model["theta"]] is not None


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 3])
def test_beta_prior_whose_draws_saturate(size):
    with pm.Model() as model:
        pm.Binomial("y", 10, pm.Beta("p", 0.05, 0.05, shape=size), observed=[10, 0, 3][:size])
    assert_evidence(model, stats.betabinom.logpmf([10, 0, 3][:size], 10, 0.05, 0.05).sum())


@pytest.mark.long
@pytest.mark.parametrize("size", [1, 3])
def test_gamma_prior_whose_draws_underflow(size):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 0.001, 0.001, shape=size), observed=[0, 4, 0][:size])
    assert_evidence(model, stats.nbinom.logpmf([0, 4, 0][:size], 0.001, 0.001 / 1.001).sum())


@pytest.mark.long
@pytest.mark.parametrize(
    ("concentration", "counts"),
    [
        *((each, counts) for each in (1e-6, 0.02, 1) for counts in ([0, 9], [40, 0, 3])),
        # At 1e-6 this table is refused: see docs/limits.md.
        *((each, [0, 1200, 8, 0, 150, 0, 7, 1]) for each in (0.02, 1)),
    ],
)
def test_dirichlet_with_empty_cells(concentration, counts):
    a = np.full(len(counts), concentration)
    with pm.Model() as model:
        pm.Multinomial("y", sum(counts), pm.Dirichlet("p", a), observed=counts)
    assert_evidence(model, stats.dirichlet_multinomial.logpmf(counts, a, sum(counts)))


@pytest.mark.long
def test_covariance_matrix():
    y = np.random.default_rng(0).normal(size=(6, 2))
    with pm.Model() as model:
        pm.MvNormal("y", np.zeros(2), tau=pm.Wishart("precision", nu=4, V=np.eye(2)), observed=y)
    gammas = special.multigammaln(5, 2) - special.multigammaln(2, 2)
    assert_evidence(
        model, gammas - 6 * np.log(np.pi) - 5 * np.linalg.slogdet(np.eye(2) + y.T @ y)[1]
    )


@pytest.mark.long
def test_heavy_tails():
    y = np.array([0.0, 3.0, -8.0, 1.0])
    with pm.Model() as model:
        pm.Cauchy("y", pm.Cauchy("theta", 0, 2, shape=4), 1, observed=y)
    assert_evidence(model, stats.cauchy.logpdf(y, 0, 3).sum())


def test_discrete_indicators():
    y = np.random.default_rng(0).normal(size=20) + 3 * (np.arange(20) % 2)
    with pm.Model() as model:
        means = pt.stack([0, pm.Normal("mu", 3, 1)])
        pm.Normal("y", means[pm.Bernoulli("z", 0.5, shape=20)], 1, observed=y)

    def integrand(mu):
        return stats.norm.pdf(mu, 3) * np.prod((stats.norm.pdf(y) + stats.norm.pdf(y, mu)) / 2)

    truth = np.log(integrate.quad(integrand, -3, 9, epsabs=0)[0])
    assert assert_evidence(model, truth).idata.posterior["z"].dtype.kind == "i"


@pytest.mark.long
def test_variable_selection():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(30, 4))
    y = design @ [1, 0, 0.3, 0] + rng.normal(size=30)
    with pm.Model() as model:
        beta = pm.Bernoulli("included", 0.5, shape=4) * pm.Normal("beta", shape=4)
        pm.Normal("y", design @ beta, 1, observed=y)
    subsets = [
        stats.multivariate_normal(cov=(design * subset) @ design.T + np.eye(30)).logpdf(y)
        for subset in itertools.product([0, 1], repeat=4)
    ]
    assert_evidence(model, special.logsumexp(subsets) - np.log(16))


def test_unbounded_count():
    with pm.Model() as model:
        pm.Binomial("y", pm.Poisson("population", 200), 0.3, observed=70)
    assert_evidence(model, stats.poisson.logpmf(70, 60))


@pytest.mark.long
def test_change_point():
    y = np.array([4, 5, 3, 6, 4, 1, 0, 2, 1, 0] * 2)[np.argsort(np.arange(20) % 10, stable=True)]
    with pm.Model() as model:
        rates, change = pm.Gamma("rates", 2, 1, shape=2), pm.DiscreteUniform("change", 0, 20)
        pm.Poisson("y", pt.where(np.arange(20) < change, rates[0], rates[1]), observed=y)

    def segment(counts):
        return special.gammaln(2 + counts.sum()) - (2 + counts.sum()) * np.log(1 + len(counts))

    splits = [segment(y[:k]) + segment(y[k:]) for k in range(21)]
    assert_evidence(model, special.logsumexp(splits) - np.log(21) - special.gammaln(y + 1).sum())


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
class TestImputation:
    def test_continuous(self):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu"), 1, observed=[1.0, np.nan, 2.0, np.nan])
        assert_evidence(model, stats.multivariate_normal(cov=1 + np.eye(2)).logpdf([1, 2]))

    def test_discrete(self):
        with pm.Model() as model:
            pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=np.ma.masked_less([1, -1, 0, 1, -1], 0))
        assert_evidence(model, special.betaln(3, 2))

    @pytest.mark.parametrize("method", ["auto", "smc"])
    def test_multivariate(self, method):
        covariance = np.eye(3) + 0.8
        with pm.Model() as model:
            pm.MvNormal("y", pm.Normal("mu", shape=3), covariance, observed=[1.0, np.nan, 2.0])
        marginal = stats.multivariate_normal(cov=(covariance + np.eye(3))[::2, ::2])
        assert_evidence(model, marginal.logpdf([1, 2]), method=method)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")
def test_bambi_model():
    bambi = pytest.importorskip("bambi")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=24), "g": list("abc") * 8, "y": rng.normal(size=24)})
    unit = bambi.Prior("Normal", mu=0, sigma=1)
    effects = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=1))
    priors = {"Intercept": unit, "x": unit, "1|g": effects, "sigma": 1}
    model = bambi.Model("y ~ x + (1|g)", frame, priors=priors)
    model.build()
    x = frame["x"].to_numpy() - frame["x"].mean()
    same = frame["g"].to_numpy()[:, None] == frame["g"].to_numpy()

    def integrand(tau):
        marginal = stats.multivariate_normal(cov=1 + np.outer(x, x) + tau**2 * same + np.eye(24))
        return stats.halfnorm.pdf(tau) * marginal.pdf(frame["y"])

    truth = np.log(integrate.quad(integrand, 0, 8, epsabs=0)[0])
    assert_evidence(model, truth)

    candidates = {"groups": model, "pooled": bp.with_priors(model, **{"1|g_sigma": 0})}
    table = bp.select_prior(candidates, random_seed=1, progressbar=False).table
    truths = [truth, np.log(integrand(0) / stats.halfnorm.pdf(0))]
    assert (abs(table["log_evidence"] - truths) < 4 * table["se"]).all()


def test_experimental_dims_module_is_refused():
    dims = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"unit": list("abc")}) as model:
        dims.Normal("theta", dims="unit")
    with pytest.raises(bp.ModelError, match=r"'theta'.*pymc\.dims"):
        bp.log_evidence(model)
