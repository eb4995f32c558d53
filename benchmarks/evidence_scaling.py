"""How the time of the evidence grows with the groups, the rows and the candidates."""

import itertools
from functools import partial

import numpy as np
import pymc as pm

import bayesprior as bp
from benchmarks import harness
from tests.evidence import gallery

QUIET = {"random_seed": 1, "progressbar": False}


def hierarchy(groups):
    rng = np.random.default_rng(0)
    y = rng.normal(rng.normal(0, 0.7, (groups, 1)), 1, (groups, 5)).ravel()
    with pm.Model() as model:
        tau = pm.HalfNormal("tau", pm.Data("scale", 1.0))
        mean = pm.Normal("a", pm.Normal("mu"), tau, shape=groups)[np.arange(groups).repeat(5)]
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y)
    return model


def logistic(groups):
    return gallery.logistic_terms(groups, 1.0)[0]


def normals(size):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("theta", shape=size), 1, observed=np.linspace(-2, 2, size))
    return model


def regression(rows, columns=range(5)):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 6))
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + sum(pm.Normal(f"b{j}") * x[:, j] for j in columns)
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=rng.normal(x[:, 0] - x[:, 2] / 2))
    return model


def subsets(covariates):
    chosen = (
        c for k in range(covariates + 1) for c in itertools.combinations(range(covariates), k)
    )
    return {str(columns): regression(30, columns) for columns in chosen}


def seconds_of(call, build, size):
    options = {"grid": {"scale": np.geomspace(0.1, 10, 50)}} if call == "sweep_prior" else {}
    return harness.timed(partial(getattr(bp, call), **options, **QUIET), build(size))[1]


JOBS = {
    "normal groups": [("log_evidence", hierarchy, size) for size in (100, 1000, 10_000)],
    "logistic groups": [("log_evidence", logistic, size) for size in (100, 1000, 10_000)],
    "independent normals": [("log_evidence", normals, 1000)],
    "rows": [("log_evidence", regression, size) for size in (10**5, 10**6)],
    "subsets": [("select_prior", subsets, 6)],
    "sweep": [("sweep_prior", hierarchy, 1000)],
}


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("--problems", nargs="+", choices=JOBS, default=list(JOBS))
    options, rows = parser.parse_args(), []
    for name in ["independent normals"] if options.quick else options.problems:
        for call, build, size in JOBS[name]:
            seconds, _, megabytes = harness.in_new_process(seconds_of, call, build, size)
            rows.append({"problem": name, "size": size, "seconds": seconds, "MB": megabytes})
            print(rows[-1], flush=True)
    harness.report("evidence_scaling", rows, options.quick)


if __name__ == "__main__":
    main()
