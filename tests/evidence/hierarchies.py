"""Hierarchical models as analysts write them, each with its evidence."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

from tests.evidence.grids import gaussian_marginal, on_grid, on_log_scale
from tests.problems import Problem


def grouped_data(groups, each, spread):
    rng = np.random.default_rng(groups)
    g, x = np.repeat(np.arange(groups), each), rng.normal(size=groups * each)
    y = 1 + 0.5 * x + spread * rng.normal(size=groups)[g] + rng.normal(size=len(g))
    return g, x, y


def varying_intercepts(groups, each, spread, centred):
    g, x, y = grouped_data(groups, each, spread)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 1)
        if centred:
            a = pm.Normal("a", mu, tau, shape=groups)
        else:
            a = mu + tau * pm.Normal("z", shape=groups)
        pm.Normal("y", a[g] + pm.Normal("b", 0, 2) * x, pm.Exponential("sigma", 1), observed=y)
    marginal = gaussian_marginal(y, 25 + 4 * np.outer(x, x), g[:, None] == g)

    def log_integrand(t, s):
        prior = on_log_scale(stats.halfnorm, t) + on_log_scale(stats.expon, s)
        return prior + marginal(np.exp(2 * t), np.exp(2 * s))

    return Problem(model, on_grid(log_integrand, (-13, 2), (-0.7, 0.7), nodes=121))


def bambi_defaults():
    """Bambi's own priors, on data far from the unit scale."""
    import bambi

    g, x, y = grouped_data(18, 8, 1.2)
    x, y = 40 + 10 * x, 300 + 30 * y
    model = bambi.Model("y ~ x + (1|g)", pd.DataFrame({"y": y, "x": x, "g": g.astype(str)}))
    model.build()
    terms = model.components["mu"].terms
    intercept, slope = terms["Intercept"].prior.args, terms["x"].prior.args
    spread = stats.halfnorm(scale=terms["1|g"].prior.args["sigma"].args["sigma"])
    noise = model.components["sigma"].prior.args
    x = x - x.mean()
    fixed = intercept["sigma"] ** 2 + slope["sigma"] ** 2 * np.outer(x, x)
    marginal = gaussian_marginal(y - intercept["mu"], fixed, g[:, None] == g)

    def log_integrand(t, s):
        prior = np.log(2) + on_log_scale(stats.t(noise["nu"], scale=noise["sigma"]), s)
        return on_log_scale(spread, t) + prior + marginal(np.exp(2 * t), np.exp(2 * s))

    return Problem(model, on_grid(log_integrand, (2, 5.5), (2.8, 4)))


def logistic_groups(groups=30, centred=False):
    rng = np.random.default_rng(1)
    y = rng.binomial(8, special.expit(-0.5 + 0.6 * rng.normal(size=groups)))
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 1.5), pm.Exponential("tau", 1)
        if centred:
            logit = pm.Normal("logit", mu, tau, shape=groups)
        else:
            logit = mu + tau * pm.Normal("z", shape=groups)
        pm.Binomial("y", 8, logit_p=logit, observed=y)
    z, weights = np.polynomial.hermite_e.hermegauss(80)

    def log_integrand(m, t):
        p = special.expit(m[..., None] + np.exp(t)[..., None] * z)
        each = [np.log(stats.binom.pmf(k, 8, p) @ weights / weights.sum()) for k in range(9)]
        return stats.norm.logpdf(m, 0, 1.5) + on_log_scale(stats.expon, t) + sum(each[k] for k in y)

    return Problem(model, on_grid(log_integrand, (-2.5, 1.5), (-13, 1.5), nodes=91))


def beta_binomial_groups(groups=40):
    rng = np.random.default_rng(2)
    y = rng.binomial(20, rng.beta(2.5, 14, groups))
    with pm.Model() as model:
        mean, size = pm.Uniform("mean"), pm.Pareto("size", 1.5, 1)
        p = pm.Beta("p", mean * size, (1 - mean) * size, shape=groups)
        pm.Binomial("y", 20, p, observed=y)

    def log_integrand(m, u):
        size = 1 + np.exp(u)
        each = stats.betabinom.logpmf(y[:, None, None], 20, m * size, (1 - m) * size)
        return each.sum(axis=0) + stats.pareto.logpdf(size, 1.5) + u

    return Problem(model, on_grid(log_integrand, (0.04, 0.4), (-1, 12), nodes=81))


def correlated_slopes(groups=12, centred=False):
    rng = np.random.default_rng(9)
    design = np.column_stack([np.ones(6), np.linspace(-1, 1, 6)])
    effects = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 0.4]], groups)
    y = effects @ design.T + 0.7 * rng.normal(size=(groups, 6))
    with pm.Model() as model:
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        if centred:
            effects = pm.MvNormal("effects", np.zeros(2), chol=root, shape=(groups, 2))
        else:
            effects = pm.Normal("z", shape=(groups, 2)) @ root.T
        pm.Normal("y", effects @ design.T, 0.7, observed=y)
    fits = np.linalg.lstsq(design, y.T)[0]
    errors = 0.49 / (design**2).sum(axis=0)
    within = stats.norm.logpdf(y, (design @ fits).T, 0.7).sum()
    within += groups / 2 * np.log(2 * np.pi * errors).sum()

    def log_integrand(s, t, u):
        r = np.tanh(u)
        a, b, c = np.exp(2 * s) + errors[0], np.exp(2 * t) + errors[1], r * np.exp(s + t)
        (xx, xy), (_, yy) = fits @ fits.T
        determinant = a * b - c**2
        logs = -groups * np.log(2 * np.pi * determinant**0.5)
        logs = logs - (b * xx - 2 * c * xy + a * yy) / determinant / 2
        prior = on_log_scale(stats.expon, s) + on_log_scale(stats.expon, t)
        return logs + prior + np.log(0.75 * (1 - r**2) ** 2)

    return Problem(model, within + on_grid(log_integrand, (-3, 2), (-12, 2), (-4, 5), nodes=81))


def horseshoe(size=10):
    y = np.array([5.0, -4.0, *np.random.default_rng(10).normal(size=size - 2)])
    with pm.Model() as model:
        scales = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=size)
        pm.Normal("y", scales * pm.Normal("z", shape=size), 1, observed=y)
    u = np.linspace(-25, 25, 501)

    def log_integrand(t):
        each = stats.norm.logpdf(y[:, None, None], 0, np.hypot(1, np.exp(t[:, None] + u)))
        each = special.logsumexp(each + on_log_scale(stats.halfcauchy, u), axis=-1) + np.log(0.1)
        return each.sum(axis=0) + on_log_scale(stats.halfcauchy, t)

    return Problem(model, on_grid(log_integrand, (-8, 4)))
