"""Incomplete models: a grid of shifts and a large regression beside pm.sample, and coverage."""

import logging
import time

import numpy as np
import pymc as pm

import bayesprior as bp
from benchmarks import harness
from benchmarks.model_problems import WORLDS, beat_the_blues, covered, regression

QUIET = {"random_seed": 1, "progressbar": False}
EFFECT = "effect[8]"
COPIES = 20  # completions for each point of a grid, as multiple imputation would take


def measured(job, function, *args, **kwargs):
    cpu = time.process_time()
    result, seconds = harness.timed(function, *args, **kwargs)
    return result, {"job": job, "seconds": seconds, "cpu_seconds": time.process_time() - cpu}


def grid_of_shifts():
    model, treated = beat_the_blues()
    trial, shifts = bp.IncompleteModel(model), np.linspace(-10, 10, 41)
    first, row = measured("MAR, first fit", trial.fit, **QUIET)
    yield row
    # The same seed would use the same draws again.
    yield measured("MAR, again", trial.fit, **QUIET | {"random_seed": 3})[1]
    grid, row = measured(
        "41 by 41 grid", trial.sensitivity, EFFECT, shift={"y": shifts}, by=treated, **QUIET
    )
    yield row
    for control, drug in [(-10, -10), (-10, 10), (10, -10), (10, 10)]:
        mechanism = bp.MNAR(shift={"y": np.where(treated, drug, control)})
        fit, row = measured(f"fresh fit at {control}, {drug}", trial.fit, mechanism, random_seed=2)
        fresh, ours = fit.summary(EFFECT).iloc[0], grid.table.loc[control, drug, EFFECT]
        yield row | {
            "mean": fresh["mean"],
            "on_grid": ours["mean"],
            "sd": fresh["sd"],
            "grid_sd": ours["sd"],
        }

    for at, scores in enumerate(first.idata["posterior"]["y"].to_numpy()[:2, -1]):
        complete, _ = beat_the_blues(scores)
        _, row = measured(f"pm.sample, completion {at + 1}", pm.sample, model=complete, **QUIET)
        yield row
    calls = len(shifts) ** 2 * COPIES
    yield {"job": f"{calls:,} such calls, projected", "seconds": calls * row["seconds"]}


def large_regression(quick):
    rng, rows = np.random.default_rng(0), 100 if quick else 10_000
    x = rng.normal(size=rows)
    y = np.where(rng.random(rows) < 0.3, np.nan, x + rng.normal(size=rows))
    seen = ~np.isnan(y)
    for run in ["first"] if quick else ["first", "second"]:
        fit, row = measured(
            f"fit, {run}", lambda: bp.IncompleteModel(regression(x, y)).fit(**QUIET)
        )
        yield row | {"ess": fit.diagnostics.ess}
        if not quick:
            complete = regression(x[seen], y[seen])
            yield measured(f"pm.sample, {run}", pm.sample, model=complete, **QUIET)[1]


def coverage(datasets, worlds):
    for at, world in enumerate(WORLDS):
        if world in worlds:
            (slope, intercept), mar = covered(world, datasets, np.random.default_rng(at)).mean(
                axis=0
            )
            row = {"world": world, "datasets": datasets, "slope": slope, "intercept": intercept}
            yield row | {"slope_under_mar": mar[0], "intercept_under_mar": mar[1]}


def main():
    options = harness.parser(__doc__)
    options.add_argument("--only", choices=["timings", "coverage"])
    options.add_argument("--datasets", type=int, default=100, help="for each world")
    given = options.parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    if given.only != "coverage":
        if not given.quick:
            harness.report("model_grid", grid_of_shifts(), given.quick)
        harness.report("model_rows", large_regression(given.quick), given.quick)
    if given.only != "timings":
        sizes = (1, ["outcome, shift"]) if given.quick else (given.datasets, WORLDS)
        harness.report("model_coverage", coverage(*sizes), given.quick)


if __name__ == "__main__":
    main()
