"""Simulated studies: cohorts with incomplete covariates of mixed type, and a poll of states."""

import numpy as np
import pandas as pd
from scipy.special import expit, gamma

SLOPES = {
    "age": 0.3,
    "sex": 0.2,
    "bmi": 0.5,
    "crp": 0.5,
    "smoke": 0.5,
    "C(region)[T.1]": 0.3,
    "C(region)[T.2]": 0.0,
    "health": -0.2,
}
EXTRA_TERMS = {"interaction": {"bmi:smoke": 0.8}, "square": {"I(bmi ** 2)": 0.4}}
WORLDS = ("linear", "logistic", "interaction", "square", "clusters")

# The log odds of a blank: an intercept, and a slope on the standardised outcome.
_BLANKS = {
    "bmi": (-1, 0.8),
    "crp": (-1, 0.6),
    "smoke": (-1.6, -0.5),
    "region": (-2, 0),
    "health": (-2, 0.3),
}


def truth(world):
    return pd.Series(SLOPES | EXTRA_TERMS.get(world, {}))


def formula(world):
    terms = dict.fromkeys(name.partition("[")[0] for name in truth(world).index)
    return "y ~ " + " + ".join(terms)


def cohort(world, seed, size=1000):
    """The frame with its blanks, and without. A hundred clusters may drive y and the blanks."""
    rng = np.random.default_rng(seed)
    age, sex = rng.standard_normal(size), rng.binomial(1, 0.5, size)
    bmi = rng.normal(0.4 * age + 0.3 * sex, 0.9)
    crp = rng.lognormal(0.4 * bmi + 0.2 * age, 0.7)
    smoke = rng.binomial(1, expit(0.6 * sex - 0.4 * bmi - 0.8))
    utilities = np.array([np.zeros(size), 0.6 * age - 0.2, 0.7 * smoke - 0.6])
    region = rng.gumbel(utilities).argmax(axis=0)
    vigour = rng.logistic(-0.5 * (age + bmi) - 0.6 * smoke)
    health = np.searchsorted([-2, -0.7, 0.5, 1.8], vigour)
    columns = [age, sex, bmi, crp, smoke, region == 1, region == 2, health]
    columns += {"interaction": [bmi * smoke], "square": [bmi**2]}.get(world, [])
    mean, cluster = truth(world).to_numpy() @ columns, np.arange(size) % 100
    effect = rng.standard_normal(100)[cluster] * (world == "clusters")
    y = rng.binomial(1, expit(mean - 1)) if world == "logistic" else rng.normal(mean + effect)

    whole = pd.DataFrame({"age": age, "sex": sex, "bmi": bmi, "crp": crp, "smoke": smoke})
    whole = whole.assign(region=pd.Categorical(region), health=health, y=y)
    frame, score = whole.copy(), (y - y.mean()) / y.std()
    for name, (intercept, slope) in _BLANKS.items():
        logits = intercept + 0.4 * age + slope * (effect if world == "clusters" else score)
        frame[name] = frame[name].mask(rng.random(size) < expit(logits))
    if world == "clusters":
        frame["y"] = frame["y"].mask(rng.random(size) < expit(effect - 1))
        frame["cluster"] = whole["cluster"] = cluster
    return frame, whole


def survival(seed, size=1000):
    """A cohort's Weibull times, about 40% censored. Blanks follow the time and the event."""
    rng, whole = np.random.default_rng([seed, 1]), cohort("linear", seed, size)[1]
    columns = whole.assign(**{f"C(region)[T.{at}]": whole["region"] == at for at in (1, 2)})
    mean = np.exp(columns[list(SLOPES)].to_numpy(float) @ truth("linear").to_numpy() / 2)
    death, end = mean * rng.weibull(1.5, size) / gamma(1 + 1 / 1.5), rng.exponential(2, size)
    frame = whole.assign(y=np.minimum(death, end), status=np.where(death < end, "none", "right"))
    score = (np.log(frame["y"]) - np.log(frame["y"]).mean()) / np.log(frame["y"]).std()
    return _blanked(frame, score + 0.5 * (death < end) - 0.3, rng)


def multilevel(seed, size=1000):
    """A hundred clinics, each with its own intercept and a size that a quarter of them lack."""
    rng, whole = np.random.default_rng([seed, 2]), cohort("linear", seed, size)[1]
    clinic, (shared, beds, effect) = np.arange(size) % 100, rng.standard_normal((3, 100))
    extra, beds = 0.6 * shared[clinic], 0.8 * beds + 0.6 * shared
    y = whole["y"] + SLOPES["bmi"] * extra + 0.5 * beds[clinic] + 0.7 * effect[clinic]
    frame = whole.assign(bmi=whole["bmi"] + extra, y=y, clinic=clinic, beds=beds[clinic])
    score = (y - y.mean()) / y.std()
    lacks = rng.random(100) < expit(score.groupby(clinic).mean().to_numpy() - 1.2)
    return _blanked(frame.assign(beds=frame["beds"].mask(lacks[clinic])), score, rng)


def _blanked(frame, score, rng):
    for name, (intercept, slope) in _BLANKS.items():
        logits = intercept + 0.4 * frame["age"] + slope * score
        frame[name] = frame[name].mask(rng.random(len(frame)) < expit(logits))
    return frame


def wide_cohort(size):
    """Ten incomplete covariates, each a fifth blank: six numbers, three flags and a label."""
    rng = np.random.default_rng(0)
    z = rng.standard_normal((size, 12)) + 0.6 * rng.standard_normal((size, 1))
    frame = pd.DataFrame(z, columns=[f"x{at}" for at in range(12)])
    frame[["x4", "x5"]], frame[["x6", "x7", "x8"]] = np.exp(z[:, 4:6] / 2), 1.0 * (z[:, 6:9] > 0.3)
    y = rng.normal(0.3 * frame.drop(columns="x9").sum(axis=1) + 0.5 * (z[:, 9] > 0.5))
    frame["x9"] = pd.cut(z[:, 9], [-np.inf, -0.5, 0.5, np.inf], labels=[*"abc"], ordered=False)
    chances = expit(0.5 * (y - y.mean()) / y.std() - 1.45)
    for name in frame.columns[:10]:
        frame[name] = frame[name].mask(rng.random(size) < chances)
    return frame.assign(y=y)


def states(seed, size=2000):
    """A skewed poll of 50 states, their census by age, education and sex, and their true shares."""
    rng, names = np.random.default_rng(seed), ["state", "age", "education", "sex"]
    cells = pd.MultiIndex.from_product([range(50), range(4), range(4), range(2)], names=names)
    census = cells.to_frame(index=False)
    state, age, education = (census[name].to_numpy() for name in names[:3])
    people = rng.lognormal(0, 0.6, 50)[state] * rng.uniform(0.5, 1.5, len(census))
    shares = expit(-0.6 + rng.normal(0, 0.35, 50)[state] + 0.6 * education - 0.2 * age)
    chances = people * np.exp(0.6 * education + 0.2 * age)
    drawn = rng.choice(len(census), size, p=chances / chances.sum())
    census["state"] = [f"S{code:02}" for code in state]
    poll = census.iloc[drawn].reset_index(drop=True)
    poll["y"] = pd.Series(rng.binomial(1, shares[drawn])).mask(rng.random(size) < 0.1)
    truth = np.bincount(state, people * shares) / np.bincount(state, people)
    return poll, census.assign(people=people), pd.Series(truth, census["state"].unique())
