"""Time and memory under the learnt prior: television beside R's mice, and twenty variables."""

import numpy as np
import pandas as pd

import bayesprior as bp
from benchmarks import covariate_worlds as worlds
from benchmarks import harness, r_peers

MICE = """
library(mice)
frame <- as.data.frame(lapply(read.csv(commandArgs(TRUE)), factor))
seconds <- system.time(copies <- complete(mice(frame, printFlag = FALSE, seed = 1), "long"))
heavy <- copies$tv == "6+"
cat(seconds[["elapsed"]], mean(heavy), tapply(heavy, copies$race, mean), "\\n")
"""
RACES = ["Black", "Other", "White"]


def television(frame, with_mice):
    """Six or more hours a day, with all seven other columns."""

    def ours():
        fit = bp.IncompleteTable(frame, list(frame)).fit(random_seed=1)
        by_race = fit.summary("tv", "race")["mean"].xs("6+", level="tv")
        return [fit.summary("tv").loc["6+", "mean"], *by_race[RACES]]

    shares, seconds = harness.timed(ours)
    rows = {"bayesprior": [seconds, *shares]}
    if with_mice and (found := r_peers.run(MICE, [frame], "mice")):
        rows["mice"] = found[0]
    return pd.DataFrame(rows, ["seconds", "share", *RACES]).T.reset_index(names="tool")


def twenty_variables(cases):
    frame, whole = worlds.twenty_variables(np.random.default_rng(0), cases)
    found = bp.IncompleteTable(frame, list(frame)).fit(random_seed=1).summary("v19")
    return abs(found["mean"] - whole["v19"].value_counts(normalize=True)).max()


def one_world():
    frame = worlds.sample("interaction", np.random.default_rng(0))
    return bp.IncompleteTable(frame, list(frame)).fit(random_seed=1).summary("y")


def main():
    options = harness.parser(__doc__)
    options.add_argument("--rows", type=int, nargs="+", default=[2_000, 20_000])
    options.add_argument("--no-mice", action="store_true")
    arguments = options.parse_args()
    quick = arguments.quick
    one_world()  # imports
    harness.report("covariate_world_seconds", [{"seconds": harness.timed(one_world)[1]}], quick)
    if path := harness.data_file("gss_television.csv"):
        frame = pd.read_csv(path)
        frame = frame.sample(500, random_state=0) if quick else frame
        harness.report(
            "covariate_television", television(frame, not (quick or arguments.no_mice)), quick
        )
    rows = []
    for cases in [300] if quick else arguments.rows:
        error, seconds, megabytes = harness.in_new_process(twenty_variables, cases)
        rows.append(
            {"rows": cases, "seconds": seconds, "peak_mb": megabytes, "largest_error": error}
        )
    harness.report("covariate_rows", rows, quick)


if __name__ == "__main__":
    main()
