"""The bias and coverage of analyses of bp.impute's copies, beside mice's; and those of MRP."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf

import bayesprior as bp

from . import harness
from .cohorts import WORLDS, cohort, formula, states, truth
from .mice_peer import mice_copies

NAMED = {"logistic": "crp", "interaction": "bmi:smoke", "square": "I(bmi ** 2)"}


def analysed(world, copy):
    copy = copy.astype({"region": int})
    if world == "logistic":
        return smf.logit(formula(world), copy).fit(disp=0)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": copy.get("cluster")}}
    return smf.ols(formula(world), copy).fit(**(robust if world == "clusters" else {}))


def errors(world, method, copies, seeds):
    """For each data set and coefficient: the error, its se, and whether it is covered."""
    frames, true = [cohort(world, seed)[0] for seed in seeds], truth(world)
    if method == "bayesprior":
        design = {"clusters": "cluster" if world == "clusters" else None, "progressbar": False}
        sets = [
            bp.impute(x, copies, random_seed=at, **design)
            for at, x in zip(seeds, frames, strict=True)
        ]
    else:
        sets = [made for made, _ in mice_copies(frames, copies, method.partition(" ")[2]) or ()]
    found = []
    for made in sets:
        pooled = bp.pool((analysed(world, copy) for copy in made), ci_prob=0.9).loc[true.index]
        covered = true.between(pooled["ci_lower"], pooled["ci_upper"])
        found.append([pooled["estimate"] - true, pooled["se"], covered])
    return found


def state_errors(seed):
    poll, census, true = states(seed)
    fit = bp.IncompleteTable(poll, list(poll)).fit(progressbar=False).poststratify(census)
    found = fit.summary({"y": 1}, "state").droplevel("y").loc[true.index]
    return [
        ((found["mean"] - true) ** 2).mean(),
        true.between(found["ci_lower"], found["ci_upper"]).mean(),
    ]


def main():
    options = harness.parser(__doc__)
    options.add_argument("--sets", type=int, default=200, help="data sets for bayesprior")
    options.add_argument("--peer-sets", type=int, default=40, help="data sets for mice")
    options = options.parse_args()
    quick, rows = options.quick, []
    with ProcessPoolExecutor(2, mp_context=get_context("spawn")) as pool:
        for world in WORLDS[: 1 if quick else None]:
            for method in ("bayesprior", "mice", "mice cart")[
                : 1 if quick or world == "clusters" else 3
            ]:
                is_own = method == "bayesprior"
                sets = 2 if quick else options.sets if is_own else options.peer_sets
                work = partial(errors, world, method, 20 if is_own else 5)
                parts = pool.map(work, np.array_split(range(sets), min(sets, 4))) if sets else ()
                if not (found := [one for part in parts for one in part]):
                    continue
                means = pd.DataFrame(np.mean(np.array(found, float), axis=0).T, truth(world).index)
                bias, se, covered = (means[at] for at in range(3))
                term = NAMED.get(world, "bmi")
                row = {
                    "world": world,
                    "method": method,
                    "sets": sets,
                    "term": term,
                    "bias": bias[term],
                }
                row |= {"in se": bias[term] / se[term], "90% cover": covered[term]}
                row |= {"worst in se": (bias / se).abs().max(), "least cover": covered.min()}
                rows.append(row | {"most cover": covered.max()})
        harness.report("frame_coverage", rows, quick)
        squares, covered = np.mean([*pool.map(state_errors, range(2 if quick else 100))], axis=0)
    harness.report("mrp_coverage", [{"rmse": np.sqrt(squares), "95% cover": covered}], quick)


if __name__ == "__main__":
    main()
