"""Reference models, each with its log evidence from a closed form or long numerical integration."""

from typing import NamedTuple

import numpy as np
import pymc as pm
from scipy import stats

from bayesprior import datasets


class Problem(NamedTuple):
    model: pm.Model
    truth: float


NORMAL_OR_CAUCHY = {
    (0, "normal"): 0.2233648,
    (0, "cauchy"): 0.2087093,
    (4.5, "normal"): 0.009344847,
    (4.5, "cauchy"): 0.01751507,
    (6, "normal"): 0.0007914988,
    (6, "cauchy"): 0.009377683,
    (10, "normal"): 3.482500e-8,
    (10, "cauchy"): 0.003248735,
}
SLEEP_BAYES_FACTOR = 17.25888


def normal_or_cauchy(x, prior):
    """Berger (1985): two priors with median 0 and quartiles -1 and 1."""
    with pm.Model() as model:
        if prior == "normal":
            theta = pm.Normal("theta", 0, np.sqrt(2.19))
        else:
            theta = pm.Cauchy("theta", 0, 1)
        pm.Normal("x", theta, 1, observed=float(x))
    return Problem(model, np.log(NORMAL_OR_CAUCHY.get((x, prior), np.nan)))


def eight_schools(tau="HalfCauchy", scale=5, centred=False):
    """Rubin (1981). ``tau`` names the family of the prior on the spread; None pools completely."""
    data = datasets.eight_schools()
    with pm.Model(coords={"school": data["school"]}) as model:
        theta = mu = pm.Normal("mu", 0, 5)
        if tau is not None:
            spread = getattr(pm, tau)("tau", pm.Data("scale", float(scale)))
            if centred:
                theta = pm.Normal("theta", mu, spread, dims="school")
            else:
                z = pm.Normal("z", dims="school")
                theta = pm.Deterministic("theta", mu + spread * z, dims="school")
        effect, se = data["effect"].to_numpy(float), data["se"].to_numpy(float)
        pm.Normal("effect", theta, se, observed=effect, dims="school")
    truths = {
        ("HalfCauchy", 5): -31.31135,
        ("HalfNormal", 5): -31.03624,
        ("HalfCauchy", 25): -32.34829,
    }
    return Problem(model, -30.84424 if tau is None else truths.get((tau, scale), np.nan))


def radiata_pine(frame, column):
    """Williams (1959), with the priors of Friel and Wyse (2012)."""
    x = frame[column].to_numpy()
    with pm.Model() as model:
        precision = pm.Gamma("precision", 3, 180_000)
        a = pm.Normal("a", 3000, tau=0.06 * precision)
        b = pm.Normal("b", 185, tau=6 * precision)
        strength = frame["strength"].to_numpy(float)
        pm.Normal("strength", a + b * (x - x.mean()), tau=precision, observed=strength)
    return Problem(model, {"density": -310.12829, "adj_density": -301.70460}[column])


def pima(frame, age=False, scale=10):
    """Logistic regression of diabetes on standardised covariates."""
    columns = frame[["npreg", "glu", "bmi", "ped", *(["age"] if age else [])]]
    design = np.column_stack([np.ones(len(frame)), (columns - columns.mean()) / columns.std()])
    with pm.Model(coords={"term": ["intercept", *columns]}) as model:
        beta = pm.Normal("beta", 0, pm.Data("scale", float(scale)), dims="term")
        pm.Bernoulli("diabetes", logit_p=design @ beta, observed=frame["diabetes"].to_numpy())
    return Problem(model, (-259.8576 if age else -257.2329) if scale == 10 else np.nan)


def hierarchical_normal(frame, free_mean):
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 1) if free_mean else 0
        variance = pm.InverseGamma("variance", 1, 1)
        theta = pm.Normal("theta", mu, variance**0.5, shape=len(frame))
        pm.Normal("y", theta, 1, observed=frame["y"].to_numpy())
    return Problem(model, -37.79831 if free_mean else -37.53413)


def sleep(effect):
    """Cushny and Peebles (1905). The prior on the scale is improper, so only the ratio is known."""
    with pm.Model() as model:
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        delta = pm.Cauchy("delta", 0, 2**-0.5) if effect else 0
        difference = datasets.sleep()["difference"].to_numpy()
        pm.Normal("difference", delta * sigma, sigma, observed=difference)
    return Problem(model, np.nan)


def spondylitis():
    """Placebo responders in eight trials (Baeten et al. 2013)."""
    data = datasets.ankylosing_spondylitis()
    with pm.Model(coords={"trial": data["trial"]}) as model:
        logit = pm.Normal("mu", 0, 2) + pm.HalfNormal("tau", 1) * pm.Normal("z", dims="trial")
        patients, responders = data["patients"].to_numpy(), data["responders"].to_numpy()
        pm.Binomial("responders", patients, logit_p=logit, observed=responders, dims="trial")
    return Problem(model, -26.6486)


def regression_data(size):
    rng = np.random.default_rng(size)
    rows = 2 * size
    design = (rng.normal(size=(rows, size)) + 0.5 * rng.normal(size=(rows, 1))) / np.sqrt(size)
    return design, design @ rng.normal(size=size) + rng.normal(size=rows)


def gaussian(size):
    """A linear regression with correlated predictors, whose posterior is a correlated Gaussian."""
    design, y = regression_data(size)
    with pm.Model() as model:
        pm.Normal("y", design @ pm.Normal("beta", shape=size), 1, observed=y)
    marginal = stats.multivariate_normal(cov=design @ design.T + np.eye(len(y)))
    return Problem(model, marginal.logpdf(y))
