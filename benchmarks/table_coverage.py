"""How often 90% intervals cover a fixed table, when the mechanism that is stated is the true one.

Cases have a group, and answers x and y. The entries are the shares of y, overall
and in each group, and the joint cells of x and y in each group.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesprior as bp
from benchmarks import harness

CASES, ENOUGH = 1500, 10
VARIABLES = ["group", "x", "y"]
LEVELS = {"group": range(2), "x": range(2), "y": range(3)}
QUERIES = [("y", None), ("y", "group"), (["x", "y"], "group")]
TABLE = np.array(
    [
        [[0.240, 0.090, 0.030], [0.050, 0.100, 0.090]],
        [[0.070, 0.046, 0.004], [0.030, 0.070, 0.180]],
    ]
)
GROUP, X, Y = np.indices(TABLE.shape)
ODDS = {"x": np.array([1, 0.5]), "y": np.array([1, 3, 0.5])}
SHARES = np.array([0.2, 0.5, 0.3])
WHOLE, NO_X, NO_Y, NEITHER = (), ("x",), ("y",), ("x", "y")


def recorded(rates):
    """The chance of each cell and of lacking each set of answers, from the chance of the latter."""
    return {lacking: TABLE * rate for lacking, rate in rates.items()} | {
        WHOLE: TABLE * (1 - sum(rates.values()))
    }


def tilted(chances):
    """Keep what is observed, and move the missing answers by the odds."""
    found = {}
    for lacking, cells in chances.items():
        axes = tuple(VARIABLES.index(name) for name in lacking)
        moved = cells * (ODDS["x"][X] if "x" in lacking else 1)
        moved = moved * (ODDS["y"][Y] if "y" in lacking else 1)
        found[lacking] = moved * cells.sum(axes, keepdims=True) / moved.sum(axes, keepdims=True)
    return found


def with_shares(chances):
    return chances | {NO_Y: chances[NO_Y].sum(axis=2, keepdims=True) * SHARES}


def lacking_group(chances, share):
    """Some of the cases that would have been complete lack their group."""
    lost = TABLE * share
    return chances | {("group",): lost, WHOLE: chances[WHOLE] - lost}


def stated(*names):
    return bp.MNAR(odds={name: dict(enumerate(ODDS[name])) for name in names})


LOG_ODDS = -2 + 0.8 * GROUP + 1.3 * X
ONE = recorded({NO_Y: expit(LOG_ODDS)})
DROPOUT = recorded({NEITHER: 0.08 + 0.1 * GROUP, NO_Y: 0.1 + 0.3 * X})
ANY = recorded({NEITHER: 0.03 + 0.05 * GROUP, NO_Y: 0.08 + 0.3 * X, NO_X: 0.05 + 0.07 * Y})
ANY_BY_GROUP = recorded({NEITHER: 0.04, NO_Y: 0.1 + 0.1 * GROUP, NO_X: 0.15 - 0.05 * GROUP})
SELECTED = recorded({NO_Y: expit(LOG_ODDS + np.log(ODDS["y"])[Y])})
BY_GROUP = np.array([1, 4])[GROUP]
BY_ANSWER = BY_GROUP * np.array([1, 1.5, 0.75])[Y]

# name: the truth, the mechanism stated, the method, and each cell's mean survey weight
SCENARIOS = {
    "one: MCAR": (recorded({NO_Y: 0.3}), bp.MCAR(), "auto", None),
    "one: MAR": (ONE, bp.MAR(), "auto", None),
    "one: MAR, complete cases": (ONE, bp.MAR(), "complete_case", None),
    "one: MNAR odds": (SELECTED, stated("y"), "auto", None),
    "one: MNAR shares": (
        with_shares(ONE),
        bp.MNAR(shares={"y": dict(enumerate(SHARES))}),
        "auto",
        None,
    ),
    "one: MAR, weights": (ONE, bp.MAR(), "auto", BY_GROUP),
    "one: MNAR odds, weights": (SELECTED, stated("y"), "auto", BY_GROUP),
    "one: MAR, weights that follow y": (ONE, bp.MAR(), "auto", BY_ANSWER),
    "dropout: MAR": (DROPOUT, bp.MAR(), "auto", None),
    "dropout: MNAR odds": (tilted(DROPOUT), stated("x", "y"), "auto", None),
    "any: MCAR": (recorded({NEITHER: 0.06, NO_X: 0.14, NO_Y: 0.24}), bp.MCAR(), "auto", None),
    "any: MAR": (ANY, bp.MAR(), "auto", None),
    "any: MNAR odds": (tilted(ANY_BY_GROUP), stated("x", "y"), "auto", None),
    "any: MAR, weights": (ANY, bp.MAR(), "auto", BY_GROUP),
    "any: MAR, weights, 10% lack the group": (lacking_group(ANY, 0.1), bp.MAR(), "auto", BY_GROUP),
}


def survey(chances, mean_weights, rng):
    """A sample of cases. With weights, a case's chance to be drawn is inverse to its weight."""
    masks, cells = list(chances), np.stack(list(chances.values()))
    if mean_weights is not None:
        cells = cells / mean_weights
    drawn = rng.choice(cells.size, CASES, p=cells.ravel() / cells.sum())
    mask, *codes = np.unravel_index(drawn, cells.shape)
    columns = {
        name: np.where(np.array([name in lacking for lacking in masks])[mask], np.nan, column)
        for name, column in zip(VARIABLES, codes, strict=True)
    }
    if mean_weights is not None:
        columns["weight"] = mean_weights[*codes] * rng.lognormal(0, 0.5, CASES)
    weights = None if mean_weights is None else "weight"
    return bp.IncompleteTable(pd.DataFrame(columns), VARIABLES, None, weights, levels=LEVELS)


def entries(cells):
    """The mass behind each entry of ``QUERIES``, and the mass of its group."""
    tables = [cells.sum(axis=(0, 1))[None], cells.sum(axis=1), cells.reshape(len(cells), -1)]
    mass = np.concatenate([table.ravel() for table in tables])
    return mass, np.concatenate([table.sum(axis=1).repeat(table.shape[1]) for table in tables])


def coverage(name, replicates):
    chances, mechanism, method, mean_weights = SCENARIOS[name]
    rng, population = np.random.default_rng(list(SCENARIOS).index(name)), sum(chances.values())
    truth = np.divide(*entries(population))
    sampled = population if mean_weights is None else population / mean_weights
    large = CASES * entries(sampled / sampled.sum())[0] >= ENOUGH
    covered = np.empty((replicates, len(truth)), dtype=bool)
    for row in covered:
        table = survey(chances, mean_weights, rng)
        fit = table.fit(mechanism, method, draws=100, cores=1, random_seed=rng, progressbar=False)
        found = pd.concat([fit.summary(*query, ci_prob=0.9) for query in QUERIES])
        row[:] = (found["ci_lower"] <= truth) & (truth <= found["ci_upper"])
    by_entry = 100 * covered.mean(axis=0)
    return {
        "scenario": name,
        "method": fit.method,
        "replicates": replicates,
        "coverage": by_entry[large].mean(),
        "se": 100 * covered[:, large].mean(axis=1).std() / np.sqrt(replicates),
        "least": by_entry[large].min(),
        "most": by_entry[large].max(),
        "entries": large.sum(),
        "small_entries": (~large).sum(),
        "small_coverage": by_entry[~large].mean() if (~large).any() else np.nan,
    }


def main():
    options = harness.parser(__doc__)
    options.add_argument("--only", nargs="+", default=[""], help="starts of scenarios' names")
    options.add_argument("--replicates", type=int, default=400)
    arguments = options.parse_args()
    rows = [
        coverage(name, 2 if arguments.quick else arguments.replicates)
        for name, start in product(SCENARIOS, arguments.only)
        if name.startswith(start)
    ]
    harness.report("table_coverage", rows, arguments.quick or arguments.only != [""])


if __name__ == "__main__":
    main()
