"""Whether the standard errors of reused candidates, and of their weights, are honest."""

import numpy as np
from scipy import special, stats

import bayesprior as bp
from benchmarks import harness
from tests import problems
from tests.priors import cases

X = np.array([2.5, -1.0, 0.4, 3.1])


def classes():
    """Yield each problem's name, its call and its arguments, and the truth."""
    scales = np.geomspace(0.1, 50, 24)
    grid = {"scale": scales}
    truth = [cases.schools_log_evidence(stats.halfcauchy(scale=scale)) for scale in scales]
    yield "eight schools", bp.sweep_prior, (problems.eight_schools().model, grid), truth
    truth = cases.normal_means_log_evidence(X, scales)
    yield "normal means", bp.sweep_prior, (cases.normal_means(X), grid), truth
    models, truth = cases.twenty_families()
    yield "20 families", bp.select_prior, (models,), truth


def calibration(selections, truth):
    tables = [selection.table for selection in selections]
    reused = np.array([table["method"] == "reused" for table in tables])
    row = {"seeds": len(tables), "fits": (~reused).sum(axis=1).mean()}
    for column, error, exact in [
        ("log_evidence", "se", truth),
        ("posterior_weight", "posterior_weight_se", special.softmax(truth)),
    ]:
        misses = np.array([table[column] - exact for table in tables])[reused]
        errors = np.array([table[error] for table in tables])[reused]
        row[f"{column}_within_2_se"] = np.mean(np.abs(misses) <= 2 * errors)
        if column == "log_evidence":
            row |= {"rmse": np.sqrt(np.mean(misses**2)), "median_se": np.median(errors)}
            row["largest_error"] = np.abs(misses).max()
    best = selections[0].names[np.argmax(truth)]
    row["decisive"] = sum(selection.decisive for selection in selections)
    row["decisive_and_wrong"] = sum(s.decisive and s.best != best for s in selections)
    return row


def main():
    options = harness.parser(__doc__)
    options.add_argument("--seeds", type=int, default=60)
    options.add_argument("--only", help="the name of one problem")
    arguments = options.parse_args()
    seeds, rows = range(1 if arguments.quick else arguments.seeds), []
    for name, call, inputs, truth in classes():
        if arguments.only in (None, name):
            selections = [call(*inputs, random_seed=seed, progressbar=False) for seed in seeds]
            rows.append({"problem": name} | calibration(selections, np.array(truth)))
    harness.report("sweep_errors", rows, arguments.quick)


if __name__ == "__main__":
    main()
