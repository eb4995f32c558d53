"""Bias and coverage under the learnt prior, in worlds with many covariates, beside R's mice."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

import bayesprior as bp
from benchmarks import covariate_worlds as worlds
from benchmarks import harness, r_peers

MICE = """
library(mice)
for (path in commandArgs(TRUE)) {
  frame <- as.data.frame(lapply(read.csv(path), factor))
  copies <- complete(mice(frame, printFlag = FALSE, seed = 1), "all")
  shares <- sapply(copies, function(one) mean(one$y == 1))
  pooled <- pool.scalar(shares, shares * (1 - shares) / nrow(frame), n = nrow(frame))
  cat(pooled$qbar + qt(0.95, pooled$df) * sqrt(pooled$t) * c(0, -1, 1), "\\n")
}
"""


def scored(found, truth, **labels):
    """From rows of (estimate, lower, upper)."""
    mean, lower, upper = np.transpose(found)
    return labels | {
        "data_sets": len(mean),
        "bias": mean.mean() - truth,
        "rmse": np.sqrt(np.mean((mean - truth) ** 2)),
        "coverage": 100 * np.mean((lower <= truth) & (truth <= upper)),
    }


def shares(world, replicates, peer_replicates):
    rng, (_, _, mechanism) = (
        np.random.default_rng(list(worlds.WORLDS).index(world)),
        worlds.WORLDS[world],
    )
    frames, found = [worlds.sample(world, rng) for _ in range(replicates)], []
    for frame in frames:
        fit = bp.IncompleteTable(frame, list(frame)).fit(mechanism, draws=10, random_seed=rng)
        found.append(fit.summary("y", ci_prob=0.9).loc[1, ["mean", "ci_lower", "ci_upper"]])
    truth = worlds.true_share(world)
    yield scored(found, truth, world=world, tool="bayesprior")
    if mechanism == bp.MAR() and (rows := r_peers.run(MICE, frames[:peer_replicates], "mice")):
        yield scored(rows, truth, world=world, tool="mice")


def tipping_points(replicates):
    """The odds at which the share passes 0.29, with one covariate and with seven idle ones more."""
    rng, ratios = np.random.default_rng(4), []
    for _ in range(replicates):
        frame = worlds.sample("odds of 4", rng)
        few, many = (
            bp.IncompleteTable(frame, names).tipping_point("y", 1, threshold=0.29).odds
            for names in (["a", "y"], list(frame))
        )
        ratios.append(many / few)
    change = 100 * np.abs(np.array(ratios) - 1)
    return [{"data_sets": replicates, "mean_change": change.mean(), "largest_change": change.max()}]


def confounder(replicates):
    """The odds ratio of x, adjusted for z and w, pooled over 20 completed copies. It is 1."""
    rng, rows = np.random.default_rng(5), []
    for _ in range(replicates):
        frame = worlds.missing_confounder(rng)
        copies = bp.IncompleteTable(frame, list(frame)).impute(copies=20, random_seed=rng)
        fits = [sm.Logit(c["y"], sm.add_constant(c[["x", "z", "w"]])).fit(disp=0) for c in copies]
        rows.append(np.exp(bp.pool(fits).loc["x", ["estimate", "ci_lower", "ci_upper"]]))
    found = pd.DataFrame(rows)
    covered = (found["ci_lower"] <= 1) & (found["ci_upper"] >= 1)
    summary = {"odds_ratio": found["estimate"].mean(), "coverage_of_95": 100 * covered.mean()}
    return [{"data_sets": replicates, **summary}]


def main():
    options = harness.parser(__doc__)
    options.add_argument("--replicates", type=int, default=200)
    options.add_argument("--mice", type=int, default=200, help="data sets for mice, in each world")
    arguments = options.parse_args()
    quick = arguments.quick
    replicates, peer = (2, 0) if quick else (arguments.replicates, arguments.mice)
    rows = [row for world in worlds.WORLDS for row in shares(world, replicates, peer)]
    harness.report("covariate_coverage", rows, quick)
    harness.report("covariate_tipping", tipping_points(max(replicates // 4, 1)), quick)
    harness.report("covariate_confounder", confounder(replicates), quick)


if __name__ == "__main__":
    main()
