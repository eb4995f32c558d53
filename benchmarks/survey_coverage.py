"""How often 90% intervals cover a fixed population, in stratified two-stage samples from it.

The entries are the shares of y, overall and in each group, and the joint cells of x and y in each
group. An entry is rare if a sample expects fewer than ten of its cases.
"""

from itertools import combinations, product

import numpy as np
import pandas as pd

import bayesprior as bp
from benchmarks import harness
from benchmarks import survey_worlds as worlds

QUERIES = [(["y"], []), (["y"], ["group"]), (["x", "y"], ["group"])]
ENOUGH = 10
STATED = bp.MNAR(odds={"y": dict(enumerate(worlds.ODDS))})
DESIGN = {
    "survey_weights": "w",
    "strata": "stratum",
    "clusters": "cluster",
    "levels": worlds.LEVELS,
}


def entries(frame):
    """The cases behind each entry of ``QUERIES``, and their share of their group."""
    counts, shares = [], []
    for target, given in QUERIES:
        levels = pd.MultiIndex.from_product([worlds.LEVELS[name] for name in given + target])
        found = frame.value_counts(given + target).reindex(levels, fill_value=0).to_numpy()
        found = found.reshape(2 ** len(given), -1)
        counts.append(found.ravel())
        shares.append((found / found.sum(axis=1, keepdims=True)).ravel())
    return np.concatenate(counts), np.concatenate(shares)


def coverage(people, replicates, kind, clusters, **options):
    rng, truth = np.random.default_rng(clusters), entries(people)[1]
    covered, cases = np.empty((replicates, len(truth)), dtype=bool), 0
    for row in covered:
        frame = worlds.sample(people, rng, clusters, **options)
        if kind == "table":
            data, draws = bp.IncompleteTable(frame, worlds.VARIABLES, **DESIGN), 10
        else:
            edges = list(combinations(worlds.VARIABLES, 2))
            data, draws = bp.IncompleteNetwork(frame, edges, **DESIGN), 250
        mechanism = STATED if options["odds"] else bp.MAR()
        fit = data.fit(mechanism, draws=draws, random_seed=rng, progressbar=False)
        found = pd.concat([fit.summary(*query, ci_prob=0.9) for query in QUERIES])
        row[:] = (found["ci_lower"] <= truth) & (truth <= found["ci_upper"])
        cases += entries(frame.dropna())[0] / replicates
    by_entry, large = 100 * covered.mean(axis=0), cases >= ENOUGH
    return {
        "kind": kind,
        "clusters": clusters,
        **options,
        "samples": replicates,
        "coverage": by_entry[large].mean(),
        "se": 100 * covered[:, large].mean(axis=1).std() / np.sqrt(replicates),
        "least": by_entry[large].min(),
        "most": by_entry[large].max(),
        "rare_entries": (~large).sum(),
        "rare_coverage": by_entry[~large].min(initial=100),
    }


def main():
    options = harness.parser(__doc__)
    options.add_argument("--replicates", type=int, default=400)
    arguments = options.parse_args()
    people, replicates = worlds.population(), 1 if arguments.quick else arguments.replicates
    scenarios = [
        ("table", clusters, {"odds": odds, "follow_answer": follow, "blank_x": False})
        for clusters, odds, follow in product((30, 100), (False, True), (False, True))
    ]
    scenarios += [
        (kind, 30, {"odds": odds, "follow_answer": True, "blank_x": True})
        for kind, odds in product(("table", "network"), (False, True))
    ]
    rows = [
        coverage(people, replicates, kind, clusters, **own) for kind, clusters, own in scenarios
    ]
    harness.report("survey_coverage", rows, arguments.quick)


if __name__ == "__main__":
    main()
