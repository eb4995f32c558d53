"""Time and memory for all the bounds of alarm, from a categorical frame."""

import numpy as np

import bayesprior as bp
from benchmarks import harness
from benchmarks import network_problems as problems


def all_bounds(rows, share):
    truth, rng = problems.true_network("alarm"), np.random.default_rng(1)
    frame, _ = problems.with_blanks(truth.simulate(rows, random_seed=rng), share, "MCAR", rng)
    runs = [harness.timed(lambda: bp.IncompleteNetwork(frame, truth).bounds()) for _ in range(3)]
    bounds = runs[0][0]
    return np.median([seconds for _, seconds in runs]), (bounds["upper"] - bounds["lower"]).mean()


def main():
    quick = harness.parser(__doc__).parse_args().quick
    most = 10**4 if quick else 10**6
    results = []
    for rows, share in [(most // 10, 0.2), *((most, share) for share in (0.01, 0.2, 0.5, 0.8))]:
        (seconds, width), _, peak = harness.in_new_process(all_bounds, rows, share)
        results.append(
            {"rows": rows, "missing": share, "seconds": seconds, "peak_mb": peak, "width": width}
        )
    harness.report("network_bounds", results, quick)


if __name__ == "__main__":
    main()
