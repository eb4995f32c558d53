"""Models as the PyMC example gallery writes them, on simulated data, each with its evidence.

The evidence comes from a grid over the hyperparameters, with the rest integrated out by hand.
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import interpolate, special, stats

from tests.evidence.grids import gaussian_marginal, on_grid, on_log_scale
from tests.problems import Problem

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(61)
LOG_WEIGHTS = np.log(WEIGHTS / WEIGHTS.sum())
HALF_NORMAL = stats.halfnorm


def generalised(y, root, poisson, draws=4000):
    """The likelihood of a Poisson or logistic model with predictor ``root @ e``, for normal e."""
    size = root.shape[1]
    mean = np.exp if poisson else special.expit
    cumulant = np.exp if poisson else lambda eta: np.logaddexp(0, eta)
    e = np.zeros(size)
    for _ in range(40):
        mu = mean(root @ e)
        precision = np.eye(size) + (root.T * (mu if poisson else mu * (1 - mu))) @ root
        step = np.linalg.solve(precision, root.T @ (y - mu) - e)
        e = e + step / max(1, np.abs(root @ step).max())
    proposal = stats.multivariate_t(e, np.linalg.inv(precision), df=40, seed=0)
    x = proposal.rvs(draws)
    x = np.vstack([x, 2 * e - x])
    eta = x @ root.T
    logs = eta @ y - cumulant(eta).sum(axis=1) - (x**2 + np.log(2 * np.pi)).sum(axis=1) / 2
    constant = special.gammaln(y + 1).sum() + np.log(len(x))
    return special.logsumexp(logs - proposal.logpdf(x)) - constant


def rugby():
    """Crossed attack and defence effects, each centred on its mean."""
    rng = np.random.default_rng(1)
    home, away = np.nonzero(1 - np.eye(6))
    attack, defence = rng.normal(0, 0.3, (2, 6))
    scorer, conceder, at_home = np.r_[home, away], np.r_[away, home], np.repeat([1.0, 0], 30)
    y = rng.poisson(np.exp(2 + 0.2 * at_home + attack[scorer] + defence[conceder]))
    with pm.Model() as model:
        atts = pm.Normal("atts_star", 0, pm.HalfNormal("sd_att"), shape=6)
        defs = pm.Normal("defs_star", 0, pm.HalfNormal("sd_def"), shape=6)
        eta = pm.Normal("intercept", 0, 3) + pm.Normal("home") * at_home
        eta += (atts - atts.mean())[scorer] + (defs - defs.mean())[conceder]
        pm.Poisson("points", pt.exp(eta), observed=y)
    centred = np.eye(6) - 1 / 6

    @np.vectorize
    def log_integrand(a, d):
        root = np.c_[
            np.full(60, 3), at_home, np.exp(a) * centred[scorer], np.exp(d) * centred[conceder]
        ]
        prior = on_log_scale(HALF_NORMAL, a) + on_log_scale(HALF_NORMAL, d)
        return prior + generalised(y, root, True, 1500)

    return Problem(model, on_grid(log_integrand, (-7, 1.5), (-12, 1.5), nodes=27))


def latent_autoregression(size=60):
    rng = np.random.default_rng(2)
    lags = np.subtract.outer(np.arange(size), np.arange(size))

    def response(rho):
        return np.tril(rho ** np.abs(lags))

    y = response(0.8) @ rng.normal(0, 0.4, size) + rng.normal(0, 0.5, size)
    with pm.Model() as model:
        rho, step = pm.Uniform("rho", 0, 1, shape=1), pm.HalfNormal("step")
        x = pm.AR("x", rho, sigma=step, init_dist=pm.Normal.dist(0, 1), shape=size)
        pm.Normal("y", x, pm.HalfNormal("sigma"), observed=y)

    def log_integrand(r, t, s):
        logs = []
        for rho in special.expit(r.ravel()):
            first, rest = np.split(response(rho), [1], axis=1)
            logs.append(
                gaussian_marginal(y, first @ first.T, rest @ rest.T)(np.exp(2 * t), np.exp(2 * s))
            )
        prior = on_log_scale(HALF_NORMAL, t) + on_log_scale(HALF_NORMAL, s)
        return prior + special.log_expit(r) + special.log_expit(-r) + np.array(logs)

    return Problem(model, on_grid(log_integrand, (-11, 11), (-11, 1), (-12, 1), nodes=81))


def _smooth(name, basis, y):
    with pm.Model() as model:
        weights = pm.Normal(name, 0, pm.HalfNormal("tau"), shape=basis.shape[1])
        pm.Normal("y", pm.Normal("a", 0, 3) + basis @ weights, pm.HalfNormal("sigma"), observed=y)
    return model


def _two_scales(y, fixed, varying):
    marginal = gaussian_marginal(y, fixed, varying)

    def log_integrand(t, s):
        prior = on_log_scale(HALF_NORMAL, t) + on_log_scale(HALF_NORMAL, s)
        return prior + marginal(np.exp(2 * t), np.exp(2 * s))

    return log_integrand


def spline_terms():
    x = np.linspace(0, 1, 70)
    y = 0.25 * np.sin(6 * x) + np.random.default_rng(3).normal(0, 0.6, 70)
    knots = np.r_[0, 0, 0, np.linspace(0, 1, 12), 1, 1, 1]
    basis = interpolate.BSpline.design_matrix(x, knots, 3).toarray()
    return _smooth("w", basis, y), _two_scales(y, 9, basis @ basis.T)


def splines():
    """A faint curve, so that much of the posterior lies in the funnel's neck."""
    model, log_integrand = spline_terms()
    return Problem(model, on_grid(log_integrand, (-12, 1.5), (-1.5, 0.5), nodes=121))


def cumulative_walk(size=120):
    rng = np.random.default_rng(4)
    y = np.cumsum(rng.normal(0, 0.2, size)) + rng.normal(0, 0.5, size)
    with pm.Model() as model:
        level = (
            pm.Normal("start", 0, 3) + pm.HalfNormal("tau") * pm.Normal("z", shape=size).cumsum()
        )
        pm.Normal("y", level, pm.HalfNormal("sigma"), observed=y)
    varying = np.minimum.outer(*[np.arange(1, size + 1)] * 2)
    return Problem(model, on_grid(_two_scales(y, 9, varying), (-5, 1), (-2, 0.5)))


def disease_map(side=5):
    path = np.eye(side, k=1) + np.eye(side, k=-1)
    neighbours = np.kron(path, np.eye(side)) + np.kron(np.eye(side), path)

    def root(alpha):
        return np.linalg.cholesky(np.linalg.inv(np.diag(neighbours.sum(0)) - alpha * neighbours))

    rng = np.random.default_rng(5)
    y = rng.poisson(np.exp(1.5 + 0.7 * root(0.9) @ rng.normal(size=side**2)))
    with pm.Model() as model:
        tau, alpha = pm.Gamma("tau", 2, 1), pm.Beta("alpha", 2, 2)
        phi = pm.CAR("phi", np.zeros(side**2), neighbours, alpha, tau)
        pm.Poisson("y", pt.exp(pm.Normal("b", 0, 2) + phi), observed=y)

    @np.vectorize
    def log_integrand(t, a):
        alpha = special.expit(a)
        prior = on_log_scale(stats.gamma(2), t) + np.log(6 * (alpha * (1 - alpha)) ** 2)
        return prior + generalised(y, np.c_[np.full(len(y), 2), np.exp(-t / 2) * root(alpha)], True)

    return Problem(model, on_grid(log_integrand, (-2.5, 3.2), (-6, 7), nodes=17))


def gp_classification(size=30):
    rng = np.random.default_rng(6)
    x = np.sort(rng.uniform(0, 10, size))
    y = (rng.random(size) < special.expit(2 * np.sin(x))).astype(int)
    with pm.Model() as model:
        kernel = pm.gp.cov.ExpQuad(1, pm.InverseGamma("ell", 5, 6))
        gp = pm.gp.Latent(cov_func=pm.HalfNormal("eta", 2) ** 2 * kernel)
        pm.Bernoulli("y", logit_p=gp.prior("f", x[:, None]), observed=y)

    @np.vectorize
    def log_integrand(length, h):
        covariance = np.exp(2 * h - 0.5 * (x[:, None] - x) ** 2 / np.exp(2 * length))
        prior = on_log_scale(stats.invgamma(5, scale=6), length)
        prior += on_log_scale(stats.halfnorm(scale=2), h)
        return prior + generalised(y, np.linalg.cholesky(covariance + 1e-6 * np.eye(size)), False)

    return Problem(model, on_grid(log_integrand, (-1.5, 3), (-12, 2.8), nodes=27))


def hilbert_space_gp():
    x = np.linspace(-5, 5, 80)
    y = np.sin(x) + np.random.default_rng(7).normal(0, 0.5, 80)
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta") ** 2 * pm.gp.cov.ExpQuad(1, pm.InverseGamma("ell", 5, 6))
        f = pm.gp.HSGP(m=[25], L=[8.0], cov_func=kernel).prior("f", x[:, None])
        pm.Normal("y", f, pm.HalfNormal("sigma"), observed=y)
    omega = np.pi * np.arange(1, 26) / 16
    basis = np.sin(np.outer(x + 8, omega)) / 8**0.5

    def log_integrand(length, t, s):
        spectra = [
            (2 * np.pi) ** 0.5 * e * np.exp(-((e * omega) ** 2) / 2) for e in np.exp(length.ravel())
        ]
        logs = [_two_scales(y, 0, basis * spectrum @ basis.T)(t, s)[0] for spectrum in spectra]
        return on_log_scale(stats.invgamma(5, scale=6), length) + np.array(logs)

    return Problem(model, on_grid(log_integrand, (-1.5, 2), (-2.5, 1.7), (-1.3, 0), nodes=31))


def baseball_terms():
    hits = np.random.default_rng(8).binomial(45, np.random.default_rng(9).beta(26, 74, 18))
    with pm.Model() as model:
        phi, kappa = pm.Uniform("phi", 0, 1), pt.exp(pm.Exponential("kappa_log", 0.5))
        pm.Binomial(
            "y", 45, pm.Beta("theta", phi * kappa, (1 - phi) * kappa, shape=18), observed=hits
        )

    def log_integrand(k, p):
        phi, kappa = special.expit(p), np.exp(np.minimum(np.exp(k), 18))
        each = (stats.betabinom.logpmf(h, 45, phi * kappa, (1 - phi) * kappa) for h in hits)
        return on_log_scale(stats.expon(scale=2), k) + np.log(phi * (1 - phi)) + sum(each)

    return model, log_integrand


def baseball():
    """A funnel of Beta variables, whose neck is at large concentrations."""
    model, log_integrand = baseball_terms()
    return Problem(model, on_grid(log_integrand, (-1, 4), (-2.2, 0), nodes=101))


def pumps():
    rng = np.random.default_rng(10)
    hours = rng.uniform(1, 100, 10)
    y = rng.poisson(hours * rng.gamma(0.7, 0.5, 10))
    with pm.Model() as model:
        rate = pm.Gamma("rate", pm.Exponential("a", 1), pm.Gamma("b", 1, 1), shape=10)
        pm.Poisson("y", rate * hours, observed=y)

    def log_integrand(a, b):
        each = (
            stats.nbinom.logpmf(n, np.exp(a), 1 / (1 + t / np.exp(b)))
            for n, t in zip(y, hours, strict=True)
        )
        return on_log_scale(stats.expon, a) + on_log_scale(stats.expon, b) + sum(each)

    return Problem(model, on_grid(log_integrand, (-5, 3), (-9, 3)))


def coal_mining():
    rng = np.random.default_rng(11)
    years, y = np.arange(80), np.r_[rng.poisson(3, 30), rng.poisson(1, 50)]
    with pm.Model() as model:
        early = pm.DiscreteUniform("switchpoint", 0, 79) >= years
        rate = pm.math.switch(early, pm.Exponential("early", 1), pm.Exponential("late", 1))
        pm.Poisson("y", rate, observed=y)
    sums = np.array([y.cumsum(), y.sum() - y.cumsum()]) + 1
    logs = (special.gammaln(sums) - sums * np.log([years + 2, 80 - years])).sum(axis=0)
    return Problem(model, special.logsumexp(logs) - np.log(80) - special.gammaln(y + 1).sum())


def weibull_survival():
    rng = np.random.default_rng(12)
    x = np.tile([0.0, 1], 40)
    t = np.minimum(np.exp(1 + 0.5 * x) * rng.weibull(1.5, 80), 5)
    with pm.Model() as model:
        scale = pt.exp(pm.Normal("a", 0, 3) + pm.Normal("b", 0, 3) * x)
        pm.Censored("t", pm.Weibull.dist(pm.Gamma("k", 2, 1), scale), None, 5, observed=t)

    def log_integrand(a, b, k):
        logs = (
            stats.norm.logpdf(a, 0, 3)
            + stats.norm.logpdf(b, 0, 3)
            + on_log_scale(stats.gamma(2), k)
        )
        for group, time in zip(x, t, strict=True):
            z = np.exp(k) * (np.log(time) - a - b * group)
            logs = logs - np.exp(z) + (time < 5) * (k + z - np.log(time))
        return logs

    return Problem(model, on_grid(log_integrand, (0.2, 1.9), (-0.8, 1.8), (-0.4, 1.1), nodes=35))


def zero_sum_anova():
    rng = np.random.default_rng(13)
    plate, sample = np.divmod(np.arange(72), 6)
    y = rng.normal(0, 0.6, 12)[plate] + rng.normal(0, 0.1, 6)[sample] + rng.normal(0, 0.5, 72)
    with pm.Model() as model:
        a = pm.ZeroSumNormal("plate", pm.HalfNormal("sd_plate"), shape=12)
        b = pm.ZeroSumNormal("sample", pm.HalfNormal("sd_sample"), shape=6)
        pm.Normal(
            "y", pm.Normal("mu", 0, 3) + a[plate] + b[sample], pm.HalfNormal("sigma"), observed=y
        )
    plates, samples = (plate[:, None] == plate) - 1 / 12, (sample[:, None] == sample) - 1 / 6

    def log_integrand(u, t, s):
        logs = [_two_scales(y, 9 + np.exp(2 * v) * plates, samples)(t, s)[0] for v in u.ravel()]
        return on_log_scale(HALF_NORMAL, u) + np.array(logs)

    return Problem(model, on_grid(log_integrand, (-3, 1.3), (-11, 1.3), (-1.3, 0), nodes=41))


def logistic_terms(groups, spread, centred=True, each=7):
    """Binary outcomes of each patient. Its integrand depends on the counts of the totals alone."""
    rng = np.random.default_rng(14)
    y = rng.random((groups, each)) < special.expit(rng.normal(-1, spread, (groups, 1)))
    patient = np.arange(groups).repeat(each)
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 2), pm.HalfNormal("tau", 2)
        a = (
            pm.Normal("a", mu, tau, shape=groups)
            if centred
            else mu + tau * pm.Normal("a", shape=groups)
        )
        pm.Bernoulli("y", logit_p=a[patient], observed=y.ravel().astype(int))
    counts, z = np.bincount(y.sum(axis=1), minlength=each + 1), np.linspace(-8, 8, 401)

    def log_integrand(t, m):
        eta = m[..., None] + np.exp(t)[..., None] * z
        base = stats.norm.logpdf(z) + np.log(z[1] - z[0]) - each * np.logaddexp(0, eta)
        logs = sum(n * special.logsumexp(base + k * eta, axis=-1) for k, n in enumerate(counts))
        return logs + stats.norm.logpdf(m, 0, 2) + on_log_scale(stats.halfnorm(scale=2), t)

    return model, log_integrand


def toenail(groups=300, centred=False):
    """So wide a spread that each patient's effect is far from Gaussian."""
    model, log_integrand = logistic_terms(groups, 4.0, centred)
    reach = 30 / groups**0.5
    box = (1.38 - reach / 2.5, 1.38 + reach / 2.5), (-1 - reach, -1 + reach)
    return Problem(model, on_grid(log_integrand, *box, nodes=41))


def random_slopes_of_counts(groups=40):
    rng = np.random.default_rng(15)
    x, effects = np.linspace(-1, 1, 5), rng.normal(0, [0.8, 0.4], (groups, 2))
    y = rng.poisson(np.exp(effects[:, :1] + effects[:, 1:] * x))
    with pm.Model() as model:
        sd = pm.HalfNormal("sd", shape=2)
        b = pm.MvNormal(
            "b", np.zeros(2), pt.outer(sd, sd) * [[1, 0.3], [0.3, 1]], shape=(groups, 2)
        )
        pm.Poisson("y", pt.exp(b[:, :1] + b[:, 1:] * x), observed=y)
    a, slope = (axis.ravel() for axis in np.meshgrid(NODES, NODES))
    log_weights = np.add.outer(LOG_WEIGHTS, LOG_WEIGHTS).ravel()

    @np.vectorize
    def log_integrand(u, v):
        eta = np.exp(u) * a + np.outer(x, np.exp(v) * (0.3 * a + 0.91**0.5 * slope))
        logs = special.logsumexp(y @ eta - np.exp(eta).sum(axis=0) + log_weights, axis=1)
        prior = on_log_scale(HALF_NORMAL, u) + on_log_scale(HALF_NORMAL, v)
        return prior + logs.sum() - special.gammaln(y + 1).sum()

    return Problem(model, on_grid(log_integrand, (-1.3, 0.6), (-9, 0.5), nodes=35))


def robust_meta_analysis_terms(studies=12):
    rng = np.random.default_rng(16)
    se = rng.uniform(0.2, 0.5, studies)
    y = 0.3 + 0.15 * rng.standard_t(4, studies) + se * rng.normal(size=studies)
    with pm.Model() as model:
        theta = pm.StudentT(
            "theta", nu=4, mu=pm.Normal("mu"), sigma=pm.HalfNormal("tau"), shape=studies
        )
        pm.Normal("y", theta, se, observed=y)
    mixing = stats.gamma(2, scale=0.5).ppf((np.arange(400) + 0.5) / 400)

    def log_integrand(t, m):
        variance = np.exp(2 * t)[..., None] / mixing
        each = (
            stats.norm.pdf(v, m[..., None], np.sqrt(variance + s**2)).mean(axis=-1)
            for v, s in zip(y, se, strict=True)
        )
        return sum(map(np.log, each)) + stats.norm.logpdf(m) + on_log_scale(HALF_NORMAL, t)

    return model, log_integrand


def robust_meta_analysis():
    model, log_integrand = robust_meta_analysis_terms()
    return Problem(model, on_grid(log_integrand, (-11, 1), (-0.9, 1.5), nodes=51))


def measurement_error(size=100):
    rng = np.random.default_rng(17)
    truth = rng.normal(size=size)
    x, y = truth + rng.normal(0, 0.5, size), 0.7 * truth + rng.normal(0, 0.6, size)
    with pm.Model() as model:
        exact = pm.Normal("exact", shape=size)
        pm.Normal("x", exact, 0.5, observed=x)
        pm.Normal("y", pm.Normal("b", 0, 2) * exact, pm.HalfNormal("sigma"), observed=y)

    def log_integrand(b, s):
        spread = np.sqrt(0.2 * b**2 + np.exp(2 * s))
        logs = sum(stats.norm.logpdf(v, 0.8 * b * u, spread) for u, v in zip(x, y, strict=True))
        prior = stats.norm.logpdf(b, 0, 2) + on_log_scale(HALF_NORMAL, s)
        return logs + prior + stats.norm.logpdf(x, 0, 1.25**0.5).sum()

    return Problem(model, on_grid(log_integrand, (0, 1.5), (-4, 0.3)))


MODELS = [
    rugby, latent_autoregression, splines, cumulative_walk, disease_map, gp_classification,
    hilbert_space_gp, baseball, pumps, coal_mining, weibull_survival, zero_sum_anova, toenail,
    random_slopes_of_counts, robust_meta_analysis, measurement_error,
]  # fmt: skip
