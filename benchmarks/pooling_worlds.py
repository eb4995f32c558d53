"""Simulated worlds in which shrinking could confound, or a subgroup has few cases or clusters.

Each returns a frame, and the true values given the effects that were drawn for it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit


def districts(rng, cases=1500, count=150, effect=0.0):
    """Each district's own effect drives the exposure x, the answer y and its blanks."""
    effects, district = rng.standard_normal(count), rng.integers(count, size=cases)
    u = effects[district]
    x = rng.random(cases) < expit(u)
    y = np.where(
        rng.random(cases) < expit(u - 1), np.nan, rng.random(cases) < expit(u + effect * x)
    )
    exposed, unexposed = expit(effects + effect), expit(effects)
    share = (expit(effects) * exposed + expit(-effects) * unexposed).mean()
    frame = pd.DataFrame({"district": [f"d{at}" for at in district], "x": 1 * x, "y": y})
    return frame, {"share": share, "contrast": (exposed - unexposed).mean()}


def income_bands(rng, cases=400):
    """Twelve ordered bands, of which the highest are mostly blank."""
    chance = expit(-2.45 + 0.3 * np.arange(12)[:, None] + 0.15 * np.arange(7))
    income, age = rng.integers(12, size=cases), rng.integers(7, size=cases)
    y = rng.random(cases) < chance[income, age]
    y = np.where(rng.random(cases) < expit(-2 + 0.42 * income), np.nan, y)
    frame = pd.DataFrame({"income": income, "age": age, "y": y})
    return frame, {"share": chance.mean(), "top band": chance[-1].mean()}


def subgroups(rng, sizes=(5, 10, 20, 40), each=5, blank=0.2):
    """Small groups, with shares of their own. The true values are by group."""
    shares = rng.beta(3, 4, len(sizes) * each)
    group = np.arange(len(shares)).repeat(np.repeat(sizes, each))
    y = np.where(rng.random(len(group)) < blank, np.nan, rng.random(len(group)) < shares[group])
    return pd.DataFrame({"group": [f"g{at:02}" for at in group], "y": y}), shares


def region(rng, held, clusters=60, size=40, blank=0.1):
    """A region that lies in a few of the clusters. Its true share is that of all such clusters."""
    cluster = np.arange(clusters).repeat(size)
    y = rng.random(len(cluster)) < rng.beta(4, 6, clusters)[cluster]
    y = np.where(rng.random(len(y)) < blank, np.nan, y)
    return pd.DataFrame({"cluster": cluster, "region": 1 * (cluster < held), "y": y}), 0.4
