"""EM on alarm with 20% missing, beside pyAgrum's, to the same log likelihood."""

import numpy as np

import bayesprior as bp
from bayesprior.missing.network.junction.tree import JunctionTree
from benchmarks import harness
from benchmarks import network_problems as problems


def log_likelihood(network, cases):
    logs = JunctionTree(network.structure, cases.codes).log_probabilities(network.cells[None])
    return float(logs[0] @ cases.counts)


def main():
    quick = harness.parser(__doc__).parse_args().quick
    truth, rng = problems.true_network("alarm"), np.random.default_rng(1)
    complete = truth.simulate(50 if quick else 2000, random_seed=rng)
    frame, _ = problems.with_blanks(complete, 0.2, "MCAR", rng)
    # pyAgrum's smoothing is a pseudo-count for each cell.
    prior = {name: problems.SMOOTHING * len(levels) for name, levels in truth.levels.items()}

    def ours(prior):
        runs = [
            harness.timed(lambda: bp.IncompleteNetwork(frame, truth, prior=prior).em())
            for _ in range(8)
        ]
        return runs[0][0], np.median([seconds for _, seconds in runs[1:]])  # the first compiles

    cases = bp.IncompleteNetwork(frame, truth).cases
    run, convert = problems.pyagrum_em(truth, frame, epsilon=1e-4)
    theirs, their_seconds = harness.timed(run)
    found = {
        "bayesprior, the same prior": ours(prior),
        "bayesprior, the learnt prior": ours(None),
        "pyAgrum": (convert(theirs), their_seconds),
    }
    results = [
        {
            "tool": tool,
            "seconds": seconds,
            "times_faster": their_seconds / seconds,
            "log_likelihood": f"{log_likelihood(network, cases):.2f}",
        }
        for tool, (network, seconds) in found.items()
    ]
    harness.report("network_em", results, quick)


if __name__ == "__main__":
    main()
