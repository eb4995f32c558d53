"""A fixed, clustered population, and stratified two-stage samples from it."""

import numpy as np
import pandas as pd
from scipy.special import expit

CLUSTERS, CLUSTER_SIZE, STRATA = 2000, 300, 5
VARIABLES = ["group", "x", "y"]
LEVELS = {"group": range(2), "x": range(2), "y": range(3)}
ODDS = np.array([1, 3, 0.5])


def population():
    """Clusters differ in their groups and answers. y = 2 is rare where x = 0 in group 1."""
    rng = np.random.default_rng(0)
    cluster = np.arange(CLUSTERS).repeat(CLUSTER_SIZE)
    stratum = cluster % STRATA
    effects = rng.normal(0, [[0.7], [0.5], [0.5], [0.4]], (4, CLUSTERS))[:, cluster]
    group = 1 * (rng.random(len(cluster)) < expit(-0.8 + 0.2 * stratum + effects[0]))
    x = 1 * (rng.random(len(cluster)) < expit(-0.4 + 0.8 * group + effects[1]))
    logits = [
        0 * x,
        -0.9 + 1.2 * x + 0.3 * group + 0.1 * stratum + effects[2],
        -2 + 2.4 * x + (0.8 * x - 1.4 * (1 - x)) * group + effects[3],
    ]
    y = (np.array(logits) + rng.gumbel(size=(3, len(cluster)))).argmax(axis=0)
    return pd.DataFrame({"stratum": stratum, "cluster": cluster, "group": group, "x": x, "y": y})


def sample(people, rng, clusters, cases=1500, odds=False, follow_answer=False, blank_x=False):
    """Equally many clusters from each stratum, then people by Poisson sampling, then blanks.

    Group 1 is sampled at a third of the rate of group 0. With ``follow_answer``, so is y = 1.
    """
    chosen = np.concatenate(
        [
            rng.choice(np.arange(stratum, CLUSTERS, STRATA), clusters // STRATA, replace=False)
            for stratum in range(STRATA)
        ]
    )
    frame = people.iloc[(CLUSTER_SIZE * chosen[:, None] + np.arange(CLUSTER_SIZE)).ravel()]
    group, x, y = (frame[name].to_numpy() for name in VARIABLES)
    weight = np.array([1, 3])[group] * np.array([1, 3 if follow_answer else 1, 1])[y]
    weight = weight * (1 + 0.2 * frame["stratum"].to_numpy())
    kept = rng.random(len(frame)) < (2.5 if follow_answer else 1.9) * cases / len(frame) / weight
    lacks_y = rng.random(len(frame)) < expit(
        -2 + 0.8 * group + (0 if blank_x else 1.0 * x) + (np.log(ODDS)[y] if odds else 0)
    )
    lacks_x = blank_x & (rng.random(len(frame)) < 0.1 + 0.1 * group)
    return frame.assign(x=frame["x"].mask(lacks_x), y=frame["y"].mask(lacks_y), w=weight)[kept]
