"""Error, time and memory of `log_evidence` beside `pm.sample_smc`, both at their defaults."""

import logging
import os
import tempfile
import warnings
from unittest import mock

import numpy as np
import pymc as pm
from scipy.special import logsumexp

import bayesprior as bp
from benchmarks import evidence_problems, harness

OURS, PEER = "log_evidence", "pm.sample_smc"
LEAST_RMSE = 0.001


def ours(model, seed):
    return bp.log_evidence(model, random_seed=seed, progressbar=False).value


def peer(model, seed):
    stats = pm.sample_smc(model=model, random_seed=seed, progressbar=False).sample_stats
    # A chain's estimate is the one number among its stages that is not NaN.
    stages = np.hstack(list(stats["log_marginal_likelihood"].to_numpy().ravel())).astype(float)
    chains = stages[~np.isnan(stages)]
    return logsumexp(chains) - np.log(len(chains))


def repeat(estimate, name, seeds):
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    model, truth = evidence_problems.ALL[name]()
    values, seconds = zip(*(harness.timed(estimate, model, s) for s in range(seeds)), strict=True)
    row = evidence_problems.bias_and_rmse(np.subtract(values, truth))
    return row | {"cold_s": seconds[0], "warm_s": np.median(seconds[1:])}


def measure(estimate, name, seeds, empty_caches):
    """Run in a new process, whose first call is the cold one."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"PYTENSOR_FLAGS": f"base_compiledir={folder}", "NUMBA_CACHE_DIR": folder}
        with mock.patch.dict(os.environ, caches if empty_caches else {}):
            row, _, peak = harness.in_new_process(repeat, estimate, name, seeds)
    efficiency = 1 / (max(row["rmse"], LEAST_RMSE) ** 2 * row["warm_s"])
    return {"seeds": seeds, **row, "peak_mb": peak, "efficiency": efficiency}


def main():
    parser = evidence_problems.parser(__doc__, seeds=10)
    parser.add_argument("--peer-seeds", type=int, default=5)
    options = parser.parse_args()
    rows = []
    for name in evidence_problems.chosen(options, evidence_problems.MAIN):
        for tool, estimate, seeds in [
            (OURS, ours, options.seeds),
            (PEER, peer, options.peer_seeds),
        ]:
            row = measure(estimate, name, 2 if options.quick else seeds, not options.quick)
            rows.append({"problem": name, "tool": tool, **row})
    frame = evidence_problems.report("evidence", rows, ["problem", "tool"], options.quick)
    efficiency = frame.pivot(index="problem", columns="tool", values="efficiency")
    gains = efficiency[OURS] / efficiency[PEER]
    print(f"\nEfficiency over {PEER}\n{gains.round().to_string()}")
    print(f"geometric mean {np.exp(np.log(gains).mean()):.0f}")


if __name__ == "__main__":
    main()
