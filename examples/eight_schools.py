"""How much do the eight schools differ? Run with: bayesprior select examples/eight_schools.py"""

import pymc as pm

import bayesprior as bp

schools = bp.datasets.eight_schools()

with pm.Model(coords={"school": schools["school"]}) as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfCauchy("tau", 5)
    z = pm.Normal("z", dims="school")
    theta = pm.Deterministic("theta", mu + tau * z, dims="school")
    pm.Normal("effect", theta, schools["se"].to_numpy(), observed=schools["effect"], dims="school")

candidates = {
    "HalfCauchy(5)": model,
    "HalfNormal(5)": bp.with_priors(model, tau=pm.HalfNormal.dist(5)),
    "HalfCauchy(25)": bp.with_priors(model, tau=pm.HalfCauchy.dist(25)),
}
weights = {"HalfCauchy(5)": 0.5, "HalfNormal(5)": 0.25, "HalfCauchy(25)": 0.25}
