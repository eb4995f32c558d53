"""Every method for tables, beside PyMC's automatic imputation, as cases and missing share grow.

The data are a trial with dropout at two visits: the exact posterior is known, and Gibbs sampling
still has cases to augment.
"""

from itertools import product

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
    fewer = {"chains": 2, "draws": 500} if method == "smc" else {}
    fit = table.fit(bp.MAR(), method, random_seed=1, progressbar=False, **fewer)
    return fit.probability("visit_2").to_numpy()


def measure(cases, missing, method):
    table = trial(cases, missing)
    exact = table.fit(method="exact").summary("visit_2")
    row = {"cases": cases, "missing": missing, "method": method}
    if method == PEER:
        draws, seconds = imputed_by_pymc(table, 300)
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
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.6), sharey=True, layout="constrained")
    for panel, cases in zip(panels, CASES[::2], strict=True):
        for at, (method, rows) in enumerate(results.groupby("method", sort=False)):
            rows, style = rows[rows["cases"] == cases], line_style(at) | {"marker": "osD^vP*Xh"[at]}
            panel.plot(100 * rows["missing"], rows["ess_per_second"], label=method, **style)
        panel.set(title=f"{cases:,} cases", xlabel="Missing at the last visit (%)", yscale="log")
    panels[0].set_ylabel("Effective draws a second")
    figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=5, frameon=False)
    return figure


def main():
    quick = harness.parser(__doc__).parse_args().quick
    # PyMC compiles for each data set, so its methods take only the corners of the grid.
    corners = tuple(product(CASES[::2], MISSING[::2]))
    plan = dict.fromkeys(OWN, tuple(product(CASES, MISSING))) | dict.fromkeys(COMPILED, corners)
    plan[PEER] = corners[:2]
    if quick:
        plan = dict.fromkeys(OWN, corners[:1])
    rows = [measure(*point, method) for method, points in plan.items() for point in points]
    harness.save_figure(plot(harness.report("table_methods", rows, quick)), "table-methods", quick)


if __name__ == "__main__":
    main()
