"""Sweeps and classes of priors on pooled draws, beside a loop of pm.sample_smc."""

import logging
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy import optimize, special, stats

import bayesprior as bp
from benchmarks import harness
from tests import problems
from tests.priors.cases import schools_log_evidence, twenty_families


def pima_log_evidence(frame, scales):
    """Importance sampling from a Student t at each scale's mode, without PyMC."""
    columns = frame[["npreg", "glu", "bmi", "ped"]]
    design = np.column_stack([np.ones(len(frame)), (columns - columns.mean()) / columns.std()])
    signed = design * (2 * frame["diabetes"].to_numpy()[:, None] - 1)

    def log_joint(beta, scale):
        return special.log_expit(beta @ signed.T).sum(-1) + stats.norm.logpdf(beta, 0, scale).sum(
            -1
        )

    def at(scale):
        mode = optimize.minimize(lambda beta: -log_joint(beta, scale), np.zeros(5)).x
        p = special.expit(design @ mode)
        shape = np.linalg.inv((design.T * p * (1 - p)) @ design + np.eye(5) / scale**2)
        proposal = stats.multivariate_t(mode, shape, df=50, seed=0)
        draws = proposal.rvs(4000)
        return special.logsumexp(log_joint(draws, scale) - proposal.logpdf(draws), b=1 / len(draws))

    return np.array(list(map(at, scales)))


def smc_log_evidence(model):
    """At PyMC's defaults: the mean of the chains' last stages."""
    with warnings.catch_warnings(action="ignore"):
        idata = pm.sample_smc(model=model, random_seed=1, progressbar=False)
    stages = idata.sample_stats["log_marginal_likelihood"].values
    chains = [np.hstack(chain).astype(float) for chain in stages.squeeze().tolist()]
    return np.mean([chain[np.isfinite(chain)][-1] for chain in chains])


def sweep_call(model, scales):
    """Our call, and the model that the peer fits at each position."""

    def model_at(k):
        model.set_data("scale", scales[k])
        return model

    return partial(bp.sweep_prior, model, {"scale": scales}, progressbar=False), model_at


def ours(call, truth, seeds):
    """The first call, and the median of later ones, which reuse compiled code."""
    runs = [harness.timed(call, random_seed=seed) for seed in range(1 + seeds)]
    tables = [selection.table for selection, _ in runs]
    return {
        "candidates": len(truth),
        "fits": np.median([(table["method"] != "reused").sum() for table in tables]),
        "first_seconds": runs[0][1],
        "seconds": np.median([seconds for _, seconds in runs[-max(seeds, 1) :]]),
        "largest_error": max(np.abs(table["log_evidence"] - truth).max() for table in tables),
    }


def peer(model_at, truth, count):
    """Time evenly spaced candidates after a warm-up, and scale that to them all."""
    places = ((np.arange(count) + 0.5) * len(truth) / count).astype(int)
    if count > 1:
        smc_log_evidence(model_at(0))
    values, seconds = np.transpose([harness.timed(smc_log_evidence, model_at(k)) for k in places])
    return {
        "smc_fits_timed": count,
        "smc_seconds": seconds.mean() * len(truth),
        "smc_largest_error": np.abs(values - truth[places]).max(),
    }


def classes(quick):
    """Yield each problem's name, our call, the peer's models and the truth."""
    scales = np.geomspace(0.1, 50, 10 if quick else 100)
    truth = np.array([schools_log_evidence(stats.halfcauchy(scale=scale)) for scale in scales])
    yield "eight schools", *sweep_call(problems.eight_schools().model, scales), truth
    if quick:
        return
    if path := harness.data_file("pima.csv"):
        frame = pd.read_csv(path)
        yield (
            "Pima",
            *sweep_call(problems.pima(frame).model, scales),
            pima_log_evidence(frame, scales),
        )
    models, truth = twenty_families()
    call = partial(bp.select_prior, models, progressbar=False)
    yield "20 families", call, list(models.values()).__getitem__, truth


def growth(seeds):
    """Ten times the scales, with the two sizes in turn so that both meet the same machine."""
    models = {"eight schools": problems.eight_schools().model}
    if path := harness.data_file("pima.csv"):
        models["Pima"] = problems.pima(pd.read_csv(path)).model
    for name, model in models.items():
        calls = [sweep_call(model, np.geomspace(0.1, 50, count))[0] for count in (100, 1000)]
        calls[0](random_seed=0)
        runs = [[harness.timed(call, random_seed=n)[1] for call in calls] for n in range(seeds)]
        few, many = np.median(runs, axis=0)
        yield {"problem": name, "seconds_100": few, "seconds_1000": many, "ratio": many / few}


def main():
    options = harness.parser(__doc__)
    options.add_argument("--smc-fits", type=int, default=5, help="how many of the loop to time")
    arguments = options.parse_args()
    quick = arguments.quick
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rows = []
    for name, call, model_at, truth in classes(quick):
        row = {"problem": name} | ours(call, truth, 0 if quick else 3)
        row |= peer(model_at, truth, 1 if quick else min(arguments.smc_fits, len(truth)))
        rows.append(row | {"speed_up": row["smc_seconds"] / row["seconds"]})
    harness.report("sweep", rows, quick)
    if not quick:
        harness.report("sweep_growth", list(growth(3)), quick)


if __name__ == "__main__":
    main()
