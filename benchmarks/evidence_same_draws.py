"""Bridge sampling on given posterior draws, beside R's bridgesampling on the same ones."""

import io
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayesprior as bp
from benchmarks import evidence_problems, harness
from tests import problems

SCRIPT = Path(__file__).with_suffix(".R")


def data_for_r(name):
    """The table from which the R script builds the same log posterior."""
    if name == "schools":
        return bp.datasets.eight_schools()
    if name == "spondylitis":
        return bp.datasets.ankylosing_spondylitis()
    if name.startswith("gaussian"):
        return pd.DataFrame(np.column_stack(problems.regression_data(int(name.split("-")[1]))))
    files = {"pine": "radiata_pine.csv", "pima": "pima.csv", "hierarchical": "hier_normal.csv"}
    return pd.read_csv(harness.data_file(files[name]))


def compare(name, seeds, folder):
    model, truth = evidence_problems.ALL[name]()
    data_for_r(name).to_csv(folder / "data.csv", index=False)
    runs = []
    for seed in range(seeds):
        idata = bp.log_evidence(model, method="bridge", random_seed=seed, progressbar=False).idata
        free = [idata.posterior[rv.name].to_numpy() for rv in model.free_RVs]
        draws = np.concatenate([x.reshape(*x.shape[:2], -1) for x in free], axis=-1)
        draws.tofile(folder / f"draws-{seed}")
        evidence, seconds = harness.timed(
            bp.log_evidence, model, idata, "bridge", random_seed=seeds + seed, progressbar=False
        )
        runs.append({"tool": "log_evidence", "value": evidence.value, "seconds": seconds})

    command = ["Rscript", SCRIPT, name.split("-")[0], *map(str, (seeds, *draws.shape))]
    printed = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    runs = pd.concat([pd.DataFrame(runs), pd.read_csv(io.StringIO(printed.stdout))])
    for tool, own in runs.groupby("tool", sort=False):
        row = evidence_problems.bias_and_rmse(own["value"] - truth)
        yield {
            "problem": name,
            "tool": tool,
            "seeds": seeds,
            **row,
            "seconds": own["seconds"].median(),
        }


def main():
    options = evidence_problems.parser(__doc__, seeds=20).parse_args()
    check = ["Rscript", "-e", "library(bridgesampling)"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        print("Skipping: this needs Rscript on the PATH, with the package bridgesampling.")
        return
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in evidence_problems.chosen(options, evidence_problems.MAIN):
            rows += compare(name, 2 if options.quick else options.seeds, Path(folder))
    evidence_problems.report("evidence_same_draws", rows, ["problem", "tool"], options.quick)


if __name__ == "__main__":
    main()
