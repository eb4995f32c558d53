"""Trials: four strategies and a tipping point beside pm.sample, and coverage under a true delta."""

import logging

import numpy as np
import pandas as pd
import pymc as pm

import bayesprior as bp
from benchmarks import harness
from benchmarks.model_problems import antidepressant
from benchmarks.trial_problems import ANTIDEPRESSANT, WORLDS, simulated_errors

FORMULA = "change ~ 0 + C(visit) + C(visit):baseline + C(visit):arm + (1|patient)"


def written(layout, frame):
    """The model, and the arguments of IncompleteModel, of MNAR and of the tipping point."""
    if layout == "unstructured":
        treated = (frame.groupby("patient")["arm"].first() == "DRUG").to_numpy()
        tipping = {"target": "effect[7]", "shift": "y", "where": treated}
        return antidepressant(frame), {}, {"treated": 0}, tipping
    import bambi as bmb

    frame = frame.assign(arm=pd.Categorical(frame["arm"], ["PLACEBO", "DRUG"], ordered=True))
    tipping = {"target": "C(visit):arm[7, DRUG]", "shift": "change", "where": {"arm": "DRUG"}}
    visits = {"subject": "patient", "visit": "visit"}
    return bmb.Model(FORMULA, frame), visits, {"arm": "PLACEBO"}, tipping


def analysis(layout, frame, seed):
    model, visits, reference, tipping = written(layout, frame)
    options = {"random_seed": seed, "progressbar": False}

    def run():
        trial, found = bp.IncompleteModel(model, **visits), {}
        for strategy in ANTIDEPRESSANT:
            fit = trial.fit(bp.MNAR(reference=reference, strategy=strategy), **options)
            found[strategy] = fit.summary(tipping["target"])["mean"].item()
        tip = trial.tipping_point(**tipping, below=True, prob=0.975, **options)
        return found | {"tipping": tip.shift, "mcse": tip.mcse}

    found, seconds = harness.timed(run)
    return found | {"seconds": seconds}


def peer(layout, frame, seed):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    model, options = written(layout, frame)[0], {"random_seed": seed, "progressbar": False}
    if isinstance(model, pm.Model):
        return harness.timed(pm.sample, model=model, **options)[1]
    return harness.timed(model.fit, **options)[1]


def speed(frame, quick):
    """Each in a new process, from after the imports. The medians have compiled code on disk."""
    for layout in ["unstructured"] if quick else ["unstructured", "random intercepts"]:
        for seed in range(1 if quick else 3):
            row = {"model": layout} | harness.in_new_process(analysis, layout, frame, seed)[0]
            yield (
                row
                if quick
                else row | {"pm_sample": harness.in_new_process(peer, layout, frame, seed)[0]}
            )


def coverage(datasets):
    for at, world in enumerate(WORLDS):
        rows = simulated_errors(world, datasets, np.random.default_rng(at))
        for name, own in rows.groupby("mechanism", sort=False):
            bias = own["error"].mean() / own["sd"].mean()
            yield {"world": world, "mechanism": name, "bias": bias, "covers": own["covers"].mean()}


def main():
    options = harness.parser(__doc__)
    options.add_argument("--only", choices=["speed", "coverage"])
    options.add_argument("--datasets", type=int, default=200, help="for each world")
    given = options.parse_args()
    if given.only != "coverage" and (path := harness.data_file("antidepressant.csv")):
        harness.report("trial_speed", speed(pd.read_csv(path), given.quick), given.quick)
    if given.only != "speed":
        harness.report(
            "trial_coverage", coverage(1 if given.quick else given.datasets), given.quick
        )


if __name__ == "__main__":
    main()
