"""Whether the standard errors of `log_evidence` match its errors, over many seeds."""

import numpy as np

import bayesprior as bp
from benchmarks import evidence_problems


def calibrate(name, method, seeds):
    model, truth = evidence_problems.ALL[name]()
    results = []
    for seed in range(seeds):
        try:
            evidence = bp.log_evidence(model, method=method, random_seed=seed, progressbar=False)
        except bp.EvidenceError:
            continue
        results.append((evidence.value - truth, evidence.se))
    errors, se = np.transpose(results or [(np.nan, np.nan)])
    return {
        "seeds": seeds,
        "refused": seeds - len(results),
        **evidence_problems.bias_and_rmse(errors),
        "largest_error": np.abs(errors).max(),
        "median_se": np.median(se),
        "within_2_se": np.mean(np.abs(errors) <= 2 * se),
    }


def main():
    parser = evidence_problems.parser(__doc__, seeds=100)
    parser.add_argument("--methods", nargs="+", default=["bridge", "smc"])
    options = parser.parse_args()
    seeds = 3 if options.quick else options.seeds
    rows = [
        {"problem": name, "method": method, **calibrate(name, method, seeds)}
        for name in evidence_problems.chosen(options, evidence_problems.MAIN)
        for method in options.methods
    ]
    evidence_problems.report("evidence_calibration", rows, ["problem", "method"], options.quick)


if __name__ == "__main__":
    main()
