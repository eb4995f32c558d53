"""Small models whose evidence is known, shared by these tests."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
from scipy import integrate, stats

import bayesprior as bp
from bayesprior import datasets
from tests import problems

QUIET = {"random_seed": 1, "progressbar": False}
NUISANCE = np.array([0.3, -1.1, 0.8])
NUISANCE_LOG_EVIDENCE = stats.norm.logpdf(NUISANCE, 0, np.sqrt(2)).sum()


def normal_and_cauchy(x):
    normal = problems.normal_or_cauchy(x, "normal").model
    return {"normal": normal, "cauchy": bp.with_priors(normal, theta=pm.Cauchy.dist(0, 1))}


def with_nuisance(x, prior, se=1):
    """x ~ N(theta, se), beside three more parameters that rule out quadrature."""
    with pm.Model() as model:
        pm.Normal("x", pm.Normal("theta"), se, observed=float(x))
        pm.Normal("y", pm.Normal("nuisance", shape=3), 1, observed=NUISANCE)
    return bp.with_priors(model, theta=prior)


def normal_means(x, centred=True):
    with pm.Model(coords={"unit": [f"u{n}" for n in range(len(x))]}) as model:
        scale = pm.Data("scale", 1.0)
        if centred:
            theta = pm.Normal("theta", 0, scale, dims="unit")
        else:
            theta = pm.Deterministic("theta", scale * pm.Normal("z", dims="unit"), dims="unit")
        pm.Deterministic("standardised", theta[0] / scale)
        pm.Normal("x", theta, 1, observed=x, dims="unit")
    return model


def normal_means_log_evidence(x, scales):
    return stats.norm.logpdf(x, 0, np.hypot(1, np.asarray(scales))[:, None]).sum(axis=1)


def schools_log_evidence(tau_prior):
    """By quadrature over tau's quantiles, with mu and theta integrated out."""
    data = datasets.eight_schools()
    effect, se = data["effect"].to_numpy(float), data["se"].to_numpy(float)

    def likelihood(quantile):
        precision = 1 / (se**2 + tau_prior.ppf(quantile) ** 2)
        total = 1 / 25 + precision.sum()
        square = precision @ effect**2 - (precision @ effect) ** 2 / total
        return np.exp(-square / 2) * np.sqrt(np.prod(precision / (2 * np.pi)) / (25 * total))

    return np.log(integrate.quad(likelihood, 0, 1, epsabs=0, epsrel=1e-6)[0])


def assert_within_error(selection, truth, errors=4):
    table = selection.table
    misses = np.abs(table["log_evidence"].to_numpy() - truth)
    assert np.all(misses <= errors * table["se"].to_numpy() + 1e-5), table.assign(truth=truth)


def twenty_families():
    """The eight schools under twenty families of prior on the spread, with their log evidence."""

    def positive(family, reference, *parameters):
        cut = reference.cdf(0)
        quantiles = SimpleNamespace(ppf=lambda q: reference.ppf(cut + q * (1 - cut)))
        return pm.Truncated.dist(family.dist(*parameters), lower=0), quantiles

    half_t = SimpleNamespace(ppf=lambda q: 5 * stats.t.ppf((1 + q) / 2, 3))
    families = {
        "HalfCauchy": (pm.HalfCauchy.dist(5), stats.halfcauchy(scale=5)),
        "HalfNormal": (pm.HalfNormal.dist(5), stats.halfnorm(scale=5)),
        "HalfStudentT": (pm.HalfStudentT.dist(3, 5), half_t),
        "Exponential": (pm.Exponential.dist(0.2), stats.expon(scale=5)),
        "Gamma": (pm.Gamma.dist(2, 0.5), stats.gamma(2, scale=2)),
        "InverseGamma": (pm.InverseGamma.dist(3, 10), stats.invgamma(3, scale=10)),
        "LogNormal": (pm.LogNormal.dist(1, 1), stats.lognorm(1, scale=np.e)),
        "Weibull": (pm.Weibull.dist(1.5, 5), stats.weibull_min(1.5, scale=5)),
        "ChiSquared": (pm.ChiSquared.dist(4), stats.chi2(4)),
        "Wald": (pm.Wald.dist(5, 10), stats.invgauss(0.5, scale=10)),
        "Rice": (pm.Rice.dist(2, 3), stats.rice(2 / 3, scale=3)),
        "Pareto": (pm.Pareto.dist(1.5, 1), stats.pareto(1.5)),
        "Uniform": (pm.Uniform.dist(0, 12), stats.uniform(0, 12)),
        "Triangular": (pm.Triangular.dist(0, 20, 2), stats.triang(0.1, 0, 20)),
        "Beta": (pm.Beta.dist(2, 2), stats.beta(2, 2)),
        "Normal > 0": positive(pm.Normal, stats.norm(3, 4), 3, 4),
        "Logistic > 0": positive(pm.Logistic, stats.logistic(2, 3), 2, 3),
        "Laplace > 0": positive(pm.Laplace, stats.laplace(4, 3), 4, 3),
        "Gumbel > 0": positive(pm.Gumbel, stats.gumbel_r(3, 3), 3, 3),
        "Moyal > 0": positive(pm.Moyal, stats.moyal(2, 2), 2, 2),
    }
    model = problems.eight_schools().model
    models = {name: bp.with_priors(model, tau=prior) for name, (prior, _) in families.items()}
    return models, np.array([schools_log_evidence(prior) for _, prior in families.values()])
