"""How often `log_evidence` is within two standard errors in a funnel, and the mass in its neck."""

import numpy as np

import bayesprior as bp
from benchmarks import harness
from tests.evidence.funnels import FUNNELS, neck_mass


def measure(name, seeds):
    funnel, rows = FUNNELS[name](), []
    for seed in range(seeds):
        found = bp.log_evidence(funnel.model, random_seed=seed, progressbar=False)
        rows.append((found.value - funnel.truth, found.se, neck_mass(found, funnel)))
    errors, ses, masses = np.transpose(rows)
    row = {"problem": name, "within 2 se": np.mean(np.abs(errors) < 2 * ses), "bias": errors.mean()}
    row |= {"largest error": np.abs(errors).max(), "neck": masses.mean(), "exact": funnel.mass}
    print(row, flush=True)
    return row


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    names, seeds = (["splines"], 1) if options.quick else (FUNNELS, options.seeds)
    harness.report("evidence_funnels", [measure(name, seeds) for name in names], options.quick)


if __name__ == "__main__":
    main()
