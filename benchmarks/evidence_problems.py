"""The problems that the benchmarks of evidence share."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import harness
from tests import problems


def _on_file(name, build, *args):
    path = harness.data_file(name)
    return path and build(pd.read_csv(path), *args)


MAIN = {
    "schools": problems.eight_schools,
    "pine": partial(_on_file, "radiata_pine.csv", problems.radiata_pine, "density"),
    "pima": partial(_on_file, "pima.csv", problems.pima),
    "hierarchical": partial(_on_file, "hier_normal.csv", problems.hierarchical_normal, True),
    "spondylitis": problems.spondylitis,
    **{f"gaussian-{size}": partial(problems.gaussian, size) for size in (10, 30, 60, 100)},
}
ALL = MAIN | {
    "normal": partial(problems.normal_or_cauchy, 4.5, "normal"),
    "cauchy": partial(problems.normal_or_cauchy, 4.5, "cauchy"),
    "schools-half-normal": partial(problems.eight_schools, "HalfNormal"),
    "schools-wide": partial(problems.eight_schools, scale=25),
    "schools-pooled": partial(problems.eight_schools, None),
    "schools-centred": partial(problems.eight_schools, centred=True),
    "pine-adjusted": partial(_on_file, "radiata_pine.csv", problems.radiata_pine, "adj_density"),
    "pima-age": partial(_on_file, "pima.csv", problems.pima, True),
    "hierarchical-zero": partial(_on_file, "hier_normal.csv", problems.hierarchical_normal, False),
}


def parser(description, seeds):
    options = harness.parser(description)
    options.add_argument("--problems", nargs="+", choices=ALL, metavar="NAME")
    options.add_argument("--seeds", type=int, default=seeds)
    return options


def chosen(options, default):
    """The names of the problems to run, less those whose data are absent."""
    names = options.problems or (["gaussian-10"] if options.quick else default)
    return [name for name in names if ALL[name]()]


def bias_and_rmse(errors):
    return {"bias": np.mean(errors), "rmse": np.sqrt(np.mean(np.square(errors)))}


def report(name, rows, keys, quick):
    """Report new rows with the stored ones that they do not replace, so that runs can be split."""
    frame, path = pd.DataFrame(rows), harness.RESULTS / f"{name}.csv"
    if path.exists() and not quick:
        frame = pd.concat([pd.read_csv(path), frame]).drop_duplicates(keys, keep="last")
    frame = frame.sort_values("problem", key=lambda n: n.map(list(ALL).index), kind="stable")
    return harness.report(name, frame, quick)
