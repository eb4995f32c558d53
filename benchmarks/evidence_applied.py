"""`log_evidence` at its defaults on models as analysts write them: is it right, or refused?"""

import warnings
from functools import partial

import numpy as np

import bayesprior as bp
from benchmarks import harness
from tests.evidence import applied, gallery, hierarchies

PROBLEMS = {
    "ordinal": applied.ordinal,
    "varying intercepts": partial(hierarchies.varying_intercepts, 40, 8, 1.0, False),
    "varying intercepts, centred": partial(hierarchies.varying_intercepts, 40, 8, 1.0, True),
    "varying intercepts, funnel": partial(hierarchies.varying_intercepts, 30, 4, 0.1, True),
    "Bambi's defaults": hierarchies.bambi_defaults,
    "logistic groups": hierarchies.logistic_groups,
    "beta-binomial groups": hierarchies.beta_binomial_groups,
    "correlated slopes": hierarchies.correlated_slopes,
    "horseshoe": hierarchies.horseshoe,
    "robust regression": applied.robust_regression,
    "large regression": applied.large_regression,
    "Gaussian process": partial(applied.gaussian_process, 30, False),
    "Gaussian process, latent": partial(applied.gaussian_process, 20, True),
    "three clusters": partial(applied.clusters, 3),
    "three clusters, ordered": partial(applied.clusters, 3, True),
    "overlapping clusters": partial(applied.overlapping_clusters, False),
    "cluster indicators": partial(applied.overlapping_clusters, True),
    "occupancy": applied.occupancy,
    "imputed covariate": applied.imputed_covariate,
    "local level": applied.local_level,
    "unknown frequency": applied.frequency,
    **{build.__name__.replace("_", " "): build for build in gallery.MODELS},
}


def estimate(model, seed):
    try:
        return bp.log_evidence(model, random_seed=seed, progressbar=False)
    except bp.EvidenceError:
        return None


def measure(name, seeds):
    with warnings.catch_warnings(action="ignore"):  # of imputation, and Bambi's
        model, truth = PROBLEMS[name]()
    runs = [harness.timed(estimate, model, seed) for seed in range(seeds)]
    found = [evidence for evidence, _ in runs if evidence]
    row = {"problem": name, "refused": seeds - len(found), "seconds": runs[-1][1]}
    if found:
        errors = np.abs([evidence.value - truth for evidence in found])
        row |= {
            "dimensions": found[0].diagnostics["dimensions"],
            "method": "/".join(sorted({evidence.method for evidence in found})),
            "largest_error": errors.max(),
            "in_se": max(errors / [evidence.se for evidence in found]),
        }
    print(row, flush=True)
    return row


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    names, seeds = (["ordinal"], 1) if options.quick else (options.problems, options.seeds)
    harness.report("evidence_applied", [measure(name, seeds) for name in names], options.quick)


if __name__ == "__main__":
    main()
