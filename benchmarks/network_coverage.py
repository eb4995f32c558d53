"""How often the default fit's 90% intervals cover the true tables of alarm and insurance."""

import numpy as np
import pandas as pd

import bayesprior as bp
from benchmarks import harness
from benchmarks import network_problems as problems

ROWS, MISSING, ENOUGH = 2000, 0.2, 10


def kinds_of_cell(truth, rows):
    expected = rows * problems.cell_probabilities(truth)
    inside = (truth.cells > 0) & (truth.cells < 1)
    others = truth.structure.row_totals(expected) - expected
    return {
        f"{ENOUGH} or more": expected >= ENOUGH,
        f"{ENOUGH} or more, as has the rest of its row": np.minimum(expected, others) >= ENOUGH,
        "fewer, probability inside (0, 1)": (expected < ENOUGH) & inside,
        "probability 0 or 1": ~inside,
    }


def simulate(name, rows, seeds):
    truth = problems.true_network(name)
    kinds = kinds_of_cell(truth, rows)
    weights = truth.structure.row_totals(problems.cell_probabilities(truth))
    for seed in seeds:
        rng = np.random.default_rng(seed)
        frame, _ = problems.with_blanks(truth.simulate(rows, random_seed=rng), MISSING, "MAR", rng)
        fit = bp.IncompleteNetwork(frame, truth).fit(random_seed=rng, cores=1)
        found = fit.summary(ci_prob=0.9)
        intervals = {
            "coverage": found[["ci_lower", "ci_upper"]].to_numpy().T,
            "equal_tailed": np.quantile(fit.cells, [0.05, 0.95], axis=(0, 1)),
        }
        covered = pd.DataFrame(
            {
                key: (ends[0] <= truth.cells) & (truth.cells <= ends[1])
                for key, ends in intervals.items()
            }
        )
        flat = bp.IncompleteNetwork(frame, truth, prior=1).em()
        distances = {
            key: 50 * weights @ np.abs(network.cells - truth.cells) / len(truth.levels)
            for key, network in [("distance", fit.network), ("flat_distance", flat)]
        }
        for kind, cells in kinds.items():
            if cells.any():
                setting = {"network": name, "expected_count": kind, "cells": cells.sum()}
                yield {**setting, "seed": seed, **covered[cells].mean(), **distances}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--networks", nargs="+", default=["alarm", "insurance"])
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 24], metavar=("FIRST", "STOP"))
    options = parser.parse_args()
    if options.quick:
        runs = pd.DataFrame(simulate("asia", 300, range(2)))
    else:
        # Each run adds its seeds to those kept before, so the simulation can go in pieces.
        kept = harness.RESULTS / "network_coverage_runs.csv"
        parts = [pd.read_csv(kept)] if kept.exists() else []
        for name in options.networks:
            parts.append(pd.DataFrame(simulate(name, ROWS, range(*options.seeds))))
        runs = pd.concat(parts).drop_duplicates(["network", "expected_count", "seed"], keep="last")
        harness.RESULTS.mkdir(exist_ok=True)
        runs.to_csv(kept, index=False)
    groups = runs.groupby(["network", "expected_count", "cells"])
    summary = groups.agg(
        data_sets=("seed", "size"),
        coverage=("coverage", "mean"),
        se=("coverage", "sem"),
        equal_tailed=("equal_tailed", "mean"),
        distance=("distance", "mean"),
        flat_distance=("flat_distance", "mean"),
    ).reset_index()
    harness.report("network_coverage", summary, options.quick)


if __name__ == "__main__":
    main()
