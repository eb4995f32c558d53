"""Regressions, mixtures and time series as analysts write them, each with its evidence."""

import itertools

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from tests.evidence.grids import gaussian_marginal, on_grid, on_log_scale
from tests.problems import Problem


def robust_regression():
    """Student t errors, with incomes in dollars and years as they come."""
    rng = np.random.default_rng(3)
    x = rng.uniform(1990, 2020, 60)
    y = 5e4 + 900 * (x - 2005) + 4000 * rng.standard_t(3, 60)
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 1e7) + pm.Normal("b", 0, 1e4) * x
        nu, sigma = pm.Gamma("nu", 2, 0.1), pm.HalfCauchy("sigma", 1e4)
        pm.StudentT("y", nu=nu, mu=mean, sigma=sigma, observed=y)

    def log_integrand(level, b, n, s):
        prior = stats.norm.logpdf(level - 2005 * b, 0, 1e7) + stats.norm.logpdf(b, 0, 1e4)
        prior = prior + on_log_scale(stats.gamma(2, scale=10), n)
        prior = prior + on_log_scale(stats.halfcauchy(scale=1e4), s)
        nu = np.exp(n)
        squares = (
            ((v - level - b * (u - 2005)) / np.exp(s)) ** 2 for u, v in zip(x, y, strict=True)
        )
        kernel = -(nu + 1) / 2 * sum(np.log1p(square / nu) for square in squares)
        return prior + kernel + len(y) * (stats.t.logpdf(0, nu) - s)

    ranges = (4.5e4, 5.5e4), (400, 1400), (-0.7, 5.2), (7.2, 9.4)
    return Problem(model, on_grid(log_integrand, *ranges, nodes=27))


def gaussian_process(size, latent):
    rng = np.random.default_rng(4)
    x = np.sort(rng.uniform(0, 10, size))
    y = np.sin(x) + 0.4 * rng.normal(size=size)
    with pm.Model() as model:
        kernel = pm.gp.cov.Matern52(1, pm.InverseGamma("length", 5, 8))
        covariance, sigma = pm.HalfNormal("height", 2) ** 2 * kernel, pm.HalfNormal("sigma", 1)
        if latent:
            pm.Normal(
                "y", pm.gp.Latent(cov_func=covariance).prior("f", x[:, None]), sigma, observed=y
            )
        else:
            pm.gp.Marginal(cov_func=covariance).marginal_likelihood("y", x[:, None], y, sigma)

    def log_integrand(log_length, h, s):
        logs = []
        for length in np.exp(log_length.ravel()):
            r = 5**0.5 * np.abs(x[:, None] - x) / length
            marginal = gaussian_marginal(y, 1e-6 * np.eye(size), (1 + r + r**2 / 3) * np.exp(-r))
            logs.append(marginal(np.exp(2 * h), np.exp(2 * s)))
        prior = on_log_scale(stats.invgamma(5, scale=8), log_length)
        prior = prior + on_log_scale(stats.halfnorm(scale=2), h) + on_log_scale(stats.halfnorm, s)
        return prior + np.array(logs)

    return Problem(model, on_grid(log_integrand, (-2, 3.5), (-6, 3), (-3, 1), nodes=55))


def clusters(components, ordered=False, each=25):
    """Clusters so far apart that one allocation, in every labelling, holds all the evidence."""
    rng = np.random.default_rng(5)
    y = 14 * (np.arange(components) - (components - 1) / 2)[:, None] + rng.normal(
        size=(components, each)
    )
    with pm.Model() as model:
        transform = {"transform": pm.distributions.transforms.ordered} if ordered else {}
        mu = pm.Normal("mu", 0, 20, shape=components, **transform)
        weights = pm.Dirichlet("w", np.ones(components))
        pm.NormalMixture("y", weights, mu, pm.LogNormal("sigma", 0, 0.3), observed=y.ravel())
    counts = np.full(components, each)
    allocation = special.gammaln(components) - special.gammaln(components + y.size)
    allocation += special.gammaln(1 + counts).sum() + special.gammaln(components + 1)
    marginals = [gaussian_marginal(row, 0, np.ones((each, each))) for row in y]

    def log_integrand(s):
        return stats.norm.logpdf(s, 0, 0.3) + sum(m(400, np.exp(2 * s))[0] for m in marginals)

    return Problem(model, allocation + on_grid(log_integrand, (-1, 1)))


def overlapping_clusters(indicators, size=60):
    rng = np.random.default_rng(6)
    y = rng.normal(size=size) + 2.5 * (rng.random(size) < 0.35)
    with pm.Model() as model:
        mu, w = pm.Normal("mu", 1, 3, shape=2), pm.Dirichlet("w", [2, 2])
        if indicators:
            pm.Normal("y", mu[pm.Categorical("z", w, shape=size)], 1, observed=y)
        else:
            pm.NormalMixture("y", w, mu, 1, observed=y)

    def log_integrand(a, b, logit):
        w = special.expit(logit)
        prior = (
            stats.norm.logpdf(a, 1, 3) + stats.norm.logpdf(b, 1, 3) + np.log(6 * (w - w**2) ** 2)
        )
        return prior + sum(
            np.log(w * stats.norm.pdf(v, a) + (1 - w) * stats.norm.pdf(v, b)) for v in y
        )

    return Problem(model, on_grid(log_integrand, (-2.5, 5), (-2.5, 5), (-4, 4)))


def occupancy(sites=80):
    rng = np.random.default_rng(7)
    y = rng.binomial(4, 0.35 * (rng.random(sites) < 0.6))
    with pm.Model() as model:
        present = pm.Bernoulli("present", pm.Uniform("share"), shape=sites)
        pm.Binomial("y", 4, present * pm.Uniform("detection"), observed=y)

    def log_integrand(u, v):
        share, p = special.expit(u), special.expit(v)
        each = (
            share * stats.binom.pmf(y[:, None, None], 4, p) + (1 - share) * (y == 0)[:, None, None]
        )
        return np.log(each).sum(axis=0) + np.log(share * (1 - share) * p * (1 - p))

    return Problem(model, on_grid(log_integrand, (-7, 14), (-8, 4), nodes=241))


def imputed_covariate(size=60):
    rng = np.random.default_rng(8)
    x = rng.normal(1, 1, size)
    y, missing = 0.8 * x + 0.5 * rng.normal(size=size), np.arange(size) % 3 == 0
    with pm.Model() as model:
        filled = pm.Normal("x", pm.Normal("mu", 0, 3), 1, observed=np.where(missing, np.nan, x))
        pm.Normal("y", pm.Normal("b", 0, 2) * filled, pm.HalfNormal("sigma"), observed=y)

    def log_integrand(mu, b, s):
        logs = (
            stats.norm.logpdf(mu, 0, 3)
            + stats.norm.logpdf(b, 0, 2)
            + on_log_scale(stats.halfnorm, s)
        )
        for u, v in zip(x[~missing], y[~missing], strict=True):
            logs = logs + stats.norm.logpdf(u, mu) + stats.norm.logpdf(v, b * u, np.exp(s))
        return logs + sum(stats.norm.logpdf(v, b * mu, np.hypot(b, np.exp(s))) for v in y[missing])

    return Problem(model, on_grid(log_integrand, (0, 2), (0.3, 1.3), (-1.4, 0.2), nodes=31))


def local_level(size=50):
    rng = np.random.default_rng(11)
    y = np.cumsum(0.3 * rng.normal(size=size)) + 0.6 * rng.normal(size=size)
    with pm.Model() as model:
        step, start = pm.HalfNormal("step"), pm.Normal.dist(0, 2)
        level = pm.GaussianRandomWalk("level", sigma=step, init_dist=start, shape=size)
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)
    marginal = gaussian_marginal(y, 4, np.minimum.outer(*[np.arange(size)] * 2))

    def log_integrand(t, s):
        prior = on_log_scale(stats.halfnorm, t) + on_log_scale(stats.halfnorm, s)
        return prior + marginal(np.exp(2 * t), np.exp(2 * s))

    return Problem(model, on_grid(log_integrand, (-11, 1), (-10, 1), nodes=161))


def frequency():
    """A sinusoid of unknown frequency, whose likelihood has a peak for every alias."""
    rng = np.random.default_rng(12)
    t = np.sort(rng.uniform(0, 30, 25))
    y = 0.9 * np.sin(2.3 * t + 1) + rng.normal(size=25)
    with pm.Model() as model:
        angle, a = pm.Uniform("frequency", 0.1, 6) * t, pm.Normal("a", shape=2)
        pm.Normal("y", a[0] * pt.sin(angle) + a[1] * pt.cos(angle), 1, observed=y)
    grid = 0.1 + 5.9 * (np.arange(3000) + 0.5) / 3000
    covariances = np.cos(grid[:, None, None] * (t[:, None] - t)) + np.eye(25)
    logs = np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.solve(covariances, y) @ y
    return Problem(model, special.logsumexp(-logs / 2) - np.log(3000))


def ordinal():
    counts = np.array([12, 30, 25, 8])
    with pm.Model() as model:
        cuts = pm.Normal("cuts", 0, 2, shape=3, transform=pm.distributions.transforms.ordered)
        pm.OrderedLogistic("y", eta=0, cutpoints=cuts, observed=np.repeat(np.arange(4), counts))

    def log_integrand(a, u, v):
        cuts = [a, a + np.exp(u), a + np.exp(u) + np.exp(v)]
        shares = itertools.pairwise([0, *map(special.expit, cuts), 1])
        logs = sum(n * np.log(high - low) for n, (low, high) in zip(counts, shares, strict=True))
        return logs + sum(stats.norm.logpdf(cut, 0, 2) for cut in cuts) + u + v + np.log(6)

    return Problem(model, on_grid(log_integrand, (-4, 0), (-0.7, 1.6), (-0.7, 1.7), nodes=41))


def large_regression(rows=20_000, size=8):
    rng = np.random.default_rng(13)
    design = rng.normal(size=(rows, size)) * np.geomspace(0.01, 1000, size) + 3
    y = design @ rng.normal(size=size) + 2 * rng.normal(size=rows)
    with pm.Model() as model:
        mean = pm.Data("design", design) @ pm.Normal("beta", 0, 10, shape=size)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=y)
    left, values, _ = np.linalg.svd(design, full_matrices=False)
    residual = np.sum((y - left @ (y @ left)) ** 2)

    def log_integrand(s):
        along = stats.norm.logpdf(y @ left, 0, np.hypot(10 * values, np.exp(s)[:, None])).sum(
            axis=1
        )
        across = -(rows - size) * (s + np.log(2 * np.pi) / 2) - residual / np.exp(2 * s) / 2
        return along + across + on_log_scale(stats.halfnorm(scale=5), s)

    return Problem(model, on_grid(log_integrand, (0.6, 0.8)))
