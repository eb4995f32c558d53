"""Every method for tables, beside PyMC's automatic imputation, as cases and missing share grow.

The data are a trial with dropout at two visits: the exact posterior is known, and Gibbs sampling
still has cases to augment.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayesprior as bp
from bayesprior.plots.style import line_style
from benchmarks import harness
from benchmarks.table_peer import imputed_by_pymc, least_ess

VARIABLES = ["arm", "visit_1", "visit_2"]
TRUTH = 0.5 * np.array(
    [
        [[0.30, 0.12, 0.08], [0.10, 0.15, 0.25]],
        [[0.20, 0.10, 0.10], [0.06, 0.18, 0.36]],
    ]
)
OWN = ["exact", "collapse", "laplace", "imputation", "gibbs", "complete_case"]
COMPILED = ["nuts", "smc"]
PEER = "PyMC imputation"
CASES, MISSING = [10**3, 10**5, 10**7], [0.01, 0.3, 0.8]


def trial(cases, missing):
    """About this share lack visit 2: a third left at once, the rest by their first answer."""
    early = missing / 3
    late = (missing - early) / (1 - early) * np.array([1.2, 0.8])
    rows = []
    for (arm, first, second), chance in np.ndenumerate(TRUTH):
        rows += [
            (arm, None, None, chance * early),
            (arm, first, None, chance * (1 - early) * late[first]),
            (arm, first, second, chance * (1 - early) * (1 - late[first])),
        ]
    frame = pd.DataFrame(rows, columns=[*VARIABLES, "chance"])
    frame["count"] = np.random.default_rng(1).multinomial(cases, frame["chance"])
    return bp.IncompleteTable(frame, VARIABLES, "count", prior=TRUTH.size)


def shares_of(table, method):
    fit = table.fit(bp.MAR(), method, random_seed=1, progressbar=False)
    return fit.probability("visit_2").to_numpy()


def measure(cases, missing, method, quick):
    table = trial(cases, missing)
    exact = table.fit(method="exact").summary("visit_2")
    row = {"cases": cases, "missing": missing, "method": method}
    if method == PEER:
        draws, seconds = imputed_by_pymc(table, 20 if quick else 400)
    else:
        try:
            runs = [harness.timed(shares_of, table, method) for _ in range(1 + 4 * (method in OWN))]
        except bp.ConvergenceError:
            return row
        draws, seconds = runs[0][0], np.median([seconds for _, seconds in runs])
    return row | {
        "seconds": seconds,
        "ess_per_second": least_ess(draws) / seconds,
        "mean_error_in_sd": (abs(draws.mean(axis=(0, 1)) - exact["mean"]) / exact["sd"]).max(),
        "sd_error": abs(draws.std(axis=(0, 1)) / exact["sd"] - 1).max(),
    }


def plot(results):
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.4), sharey=True, layout="constrained")
    for at, (method, rows) in enumerate(results.groupby("method", sort=False)):
        style = line_style(at) | {"marker": "osD^vP*Xh"[at]}
        few, typical = rows[rows["cases"] == CASES[0]], rows[rows["missing"] == MISSING[1]]
        panels[0].plot(100 * few["missing"], few["ess_per_second"], label=method, **style)
        panels[1].plot(typical["cases"], typical["ess_per_second"], **style)
    panels[0].set(xlabel="Missing (%), of 1,000 cases", ylabel="Effective draws a second")
    panels[1].set(xlabel="Cases, with 30% missing", xscale="log", yscale="log")
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def main():
    quick = harness.parser(__doc__).parse_args().quick
    grid = [(cases, missing) for cases in CASES for missing in MISSING]
    # These compile for each data set, so they take the grid's edges only.
    edges = [(CASES[0], missing) for missing in MISSING] + [(CASES[2], m) for m in MISSING[1:]]
    plan = dict.fromkeys(OWN, grid) | dict.fromkeys(COMPILED, edges) | {PEER: edges[:3]}
    if quick:
        plan = {method: [(100, 0.3)] for method in [*OWN, "nuts"]}
    rows = [measure(*point, method, quick) for method, points in plan.items() for point in points]
    harness.save_figure(plot(harness.report("table_methods", rows, quick)), "table-methods", quick)


if __name__ == "__main__":
    main()
