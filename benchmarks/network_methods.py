"""Time, memory and distance to the true tables for each method, beside pyAgrum and pgmpy."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import bayesprior as bp
from benchmarks import harness
from benchmarks import network_problems as problems

QUICK = ["complete_case", "family_collapse", "em", "laplace", "gibbs", "default"]
UNDER_ODDS = ["em", "laplace", "gibbs", "default"]
PEERS = ["pyAgrum", "pgmpy"]
# Network, rows, share missing, mechanism, and the methods that end within about a minute.
GRID = [
    ("asia", 10**3, 0.05, "MAR", [*QUICK, "imputation", "nuts", *PEERS]),
    ("asia", 10**6, 0.5, "MAR", [*QUICK, "imputation"]),
    ("asia", 10**4, 0.2, "MNAR", [*UNDER_ODDS, *PEERS]),
    ("child", 10**3, 0.5, "MAR", [*QUICK, "imputation", *PEERS]),
    ("child", 10**5, 0.05, "MNAR", UNDER_ODDS),
    ("insurance", 10**3, 0.05, "MAR", [*QUICK, "imputation", *PEERS]),
    ("insurance", 10**4, 0.2, "MAR", [*QUICK, "pgmpy"]),
    ("alarm", 10**4, 0.2, "MNAR", UNDER_ODDS),
    ("alarm", 10**5, 0.2, "MAR", QUICK),
    ("alarm", 10**6, 0.2, "MAR", QUICK),
]
_problem = {}  # handed to each measuring process by forking


def prepare(method, truth, frame, mechanism):
    """A call that estimates the tables from the frame, and one that makes a Network of them."""
    if method == "pyAgrum":
        return problems.pyagrum_em(truth, frame, epsilon=1e-4)
    if method == "pgmpy":
        return problems.pgmpy_em(truth, frame)
    if method == "em":
        return lambda: bp.IncompleteNetwork(frame, truth, prior=1).em(), lambda found: found
    stated = bp.MCAR() if method == "complete_case" else mechanism

    def fit():
        if method == "default":  # with the learnt prior
            return bp.IncompleteNetwork(frame, truth).fit(stated, random_seed=1)
        return bp.IncompleteNetwork(frame, truth, prior=1).fit(stated, method, random_seed=1)

    return fit, lambda found: found.network


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(method):
    truth, weights = _problem["truth"], _problem["weights"]
    run, convert = prepare(method, truth, _problem["frame"], _problem["mechanism"])
    before = megabytes("VmRSS")
    found, seconds = harness.timed(run)
    added = megabytes("VmHWM") - before
    # The total variation distance of each row, weighted by how often the row applies.
    distance = weights @ np.abs(convert(found).cells - truth.cells) / 2 / len(truth.levels)
    return {"seconds": seconds, "added_mb": added, "distance": distance}


def warm_up():
    truth, rng = problems.true_network("asia"), np.random.default_rng(0)
    frame, mechanism = problems.with_blanks(truth.simulate(200, random_seed=rng), 0.1, "MAR", rng)
    for method in ("em", "laplace", "gibbs"):
        prepare(method, truth, frame, mechanism)[0]()


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--only", type=int, nargs="+", help="positions in the grid, from 0")
    options = parser.parse_args()
    grid = [GRID[place] for place in options.only or range(len(GRID))]
    warm_up()
    results = []
    for name, rows, share, kind, methods in (
        [("asia", 200, 0.05, "MNAR", [*UNDER_ODDS, *PEERS])] if options.quick else grid
    ):
        truth, rng = problems.true_network(name), np.random.default_rng(1)
        complete = truth.simulate(rows, random_seed=rng)
        frame, mechanism = problems.with_blanks(complete, share, kind, rng)
        weights = truth.structure.row_totals(problems.cell_probabilities(truth))
        _problem.update(truth=truth, frame=frame, mechanism=mechanism, weights=weights)
        setting = {"network": name, "rows": rows, "missing": share, "mechanism": kind}
        for method in methods:
            if method == "pgmpy" and frame.dropna().empty:
                continue  # it would have no rows left
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                found = pool.submit(measure, method).result()
            results.append({**setting, "method": method, **found})
            print(results[-1], flush=True)
    piece = "".join(f"_{place}" for place in options.only or ())
    harness.report(f"network_methods{piece}", results, options.quick)


if __name__ == "__main__":
    main()
