"""Bias, and coverage of 95% intervals: districts, income bands, small groups and few clusters."""

from itertools import product

import numpy as np
import pandas as pd

import bayesprior as bp
from benchmarks import harness
from benchmarks import pooling_worlds as worlds

EXPOSED = {"x": (1, 0)}


def fits(frame, edges, rng, **design):
    table = bp.IncompleteTable(frame, sorted({name for edge in edges for name in edge}), **design)
    for kind, data in {
        "table": table,
        "network": bp.IncompleteNetwork(frame, edges, **design),
    }.items():
        yield kind, data.fit(draws=250, random_seed=rng, progressbar=False)


def districts(rng, cases, count, effect):
    frame, truth = worlds.districts(rng, cases, count, effect)
    for kind, fit in fits(frame, [("district", "x"), ("district", "y"), ("x", "y")], rng):
        how = {"adjust": "district"} if kind == "table" else {"do": "x"}
        yield (
            kind,
            "contrast",
            truth["contrast"],
            fit.contrast_summary("y", 1, EXPOSED, **how).iloc[0],
        )
        yield kind, "share", truth["share"], fit.summary("y").loc[1]


def income_bands(rng):
    frame, truth = worlds.income_bands(rng)
    for kind, fit in fits(frame, [("income", "age"), ("income", "y"), ("age", "y")], rng):
        yield kind, "share", truth["share"], fit.summary("y").loc[1]
        yield kind, "top band", truth["top band"], fit.summary("y", {"income": 11}).loc[1]


def subgroups(rng):
    frame, shares = worlds.subgroups(rng)
    for kind, fit in fits(frame, [("group", "y")], rng):
        found = fit.summary("y", "group").xs(1, level="y")
        for (name, row), share in zip(found.iterrows(), shares, strict=True):
            yield kind, f"{(frame['group'] == name).sum():2} cases", share, row


def region(rng, held):
    frame, truth = worlds.region(rng, held)
    for kind, fit in fits(frame, [("region", "y")], rng, clusters="cluster"):
        yield kind, "share", truth, fit.summary("y", {"region": 1}).loc[1]


WORLDS = {
    **{
        f"{count} districts, effect {effect}": (districts, cases, count, effect)
        for (cases, count), effect in product([(1500, 150), (4000, 435)], [0, 0.8])
    },
    "income bands": (income_bands,),
    "subgroups": (subgroups,),
    **{f"region in {held} clusters": (region, held) for held in (4, 6)},
}


def scored(world, replicates, seed=0):
    (run, *arguments), rng = WORLDS[world], np.random.default_rng([seed, list(WORLDS).index(world)])
    rows = [
        (
            kind,
            quantity,
            row["mean"] - truth,
            row["ci_lower"] <= truth <= row["ci_upper"],
            row["sd"],
        )
        for _ in range(replicates)
        for kind, quantity, truth, row in run(rng, *arguments)
    ]
    frame = pd.DataFrame(rows, columns=["kind", "quantity", "error", "covered", "sd"])
    found = frame.groupby(["kind", "quantity"]).agg(
        bias=("error", "mean"),
        error_sd=("error", "std"),
        sd=("sd", "mean"),
        coverage=("covered", "mean"),
    )
    return found.assign(coverage=100 * found["coverage"]).reset_index().assign(world=world)


def main():
    options = harness.parser(__doc__)
    options.add_argument("--replicates", type=int, default=200)
    options.add_argument("--only", type=int, nargs="+", help="positions among the worlds, from 0")
    arguments = options.parse_args()
    names = [list(WORLDS)[at] for at in arguments.only or range(len(WORLDS))]
    found = [scored(name, 1 if arguments.quick else arguments.replicates) for name in names]
    harness.report("pooling_coverage", pd.concat(found), arguments.quick)


if __name__ == "__main__":
    main()
