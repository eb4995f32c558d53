"""What the benchmarks share: options, timers, peak memory, and where results go."""

import argparse
import multiprocessing
import os
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
DATA = Path(os.environ.get("BAYESPRIOR_DATA", ROOT.parent / "shared" / "data"))


def parser(description):
    """Options that every benchmark takes; add its own to the result."""
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--quick", action="store_true", help="tiny sizes, to check that it runs")
    return options


def data_file(name):
    """A reference file that is not distributed with the project, or None if it is absent."""
    path = DATA / name
    if path.exists():
        return path
    print(f"Skipping what needs {name}: set BAYESPRIOR_DATA to its folder.")
    return None


def timed(function, *args, **kwargs):
    """Return the result of a call and its wall-clock seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def in_new_process(function, *args):
    """Return the result of a module-level function, its seconds, and its process's peak MB."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, args).result()


def _measured(function, args):
    result, seconds = timed(function, *args)
    # Linux only. getrusage would report the parent's peak, which a child inherits.
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    return result, seconds, int(peak[1]) / 1024


def report(name, rows, quick):
    """Print a table in full, and keep it as results/NAME.csv unless the run was a quick one."""
    frame = pd.DataFrame(rows)
    print(f"\n{name}\n{frame.to_string(index=False, float_format='{:.4g}'.format)}", flush=True)
    if not quick:
        RESULTS.mkdir(exist_ok=True)
        frame.to_csv(RESULTS / f"{name}.csv", index=False)
    return frame


def save_figure(figure, name, quick):
    """Replace a picture of the manual, unless the run was a quick one."""
    if not quick:
        figure.savefig(ROOT / "docs" / "img" / f"{name}.png", dpi=110)
