"""A million rows in 5,000 clusters, beside R's survey; and a weighted network of four nodes."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesprior as bp
from benchmarks import harness, r_peers

DESIGN = {"survey_weights": "w", "strata": "stratum", "clusters": "cluster"}
SURVEY = """
suppressMessages(library(survey))
seconds <- system.time({
  design <- svydesign(~cluster, strata = ~stratum, weights = ~w, data = read.csv(commandArgs(TRUE)))
  found <- svyby(~y, ~age, design, svymean, na.rm = TRUE)
})
cat(seconds[["elapsed"]], found$y[1], found$se[1], "\\n")
"""


def large_survey(rows, clusters):
    """y is blank completely at random, so that R's estimate from the respondents is ours too."""
    rng = np.random.default_rng(0)
    cluster = rng.integers(clusters, size=rows)
    sizes = {"age": 6, "sex": 2, "region": 9}
    frame = pd.DataFrame({name: rng.integers(size, size=rows) for name, size in sizes.items()})
    y = rng.random(rows) < expit(-2 + 0.3 * frame["age"] + rng.normal(0, 0.5, clusters)[cluster])
    y, weights = np.where(rng.random(rows) < 0.15, np.nan, y), rng.lognormal(0, 0.5, rows).round(4)
    return frame.assign(y=y, w=weights, stratum=cluster % (clusters // 50), cluster=cluster)


def by_age(path):
    table = bp.IncompleteTable(path, ["age", "sex", "region", "y"], **DESIGN)
    return table.fit(random_seed=1).summary("y", "age").loc[(0, 1), ["mean", "sd"]].tolist()


def main():
    quick = harness.parser(__doc__).parse_args().quick
    frame = large_survey(*((5000, 100) if quick else (1_000_000, 5000)))
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "survey.csv"), index=False)
        (mean, sd), seconds, megabytes = harness.in_new_process(by_age, path)
    rows = [
        {"tool": "bayesprior", "seconds": seconds, "mean": mean, "sd": sd, "peak_mb": megabytes}
    ]
    if not quick and (found := r_peers.run(SURVEY, [frame], "survey")):
        rows.append(
            {"tool": "survey", **dict(zip(("seconds", "mean", "sd"), found[0], strict=True))}
        )
    harness.report("survey_speed", rows, quick)

    def network():
        few = frame.head(3000).assign(age=frame["age"].mask(frame["w"] > 2))
        edges = [("region", "age"), ("age", "y"), ("sex", "y")]
        return bp.IncompleteNetwork(few, edges, survey_weights="w").fit(random_seed=1)

    network()  # imports, and loads the compiled kernel
    harness.report("survey_network", [{"seconds": harness.timed(network)[1]}], quick)


if __name__ == "__main__":
    main()
