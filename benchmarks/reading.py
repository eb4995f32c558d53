"""Bounds straight from large files, beside pandas reading and grouping the same file."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import harness

VARIABLES = ["region", "sex", "vote"]
ROWS_AT_A_TIME = 10**5
ANSWERS = {
    "region": [f"region {i}" for i in range(12)],
    "sex": ["F", "M"],
    "age": range(18, 78),
    "vote": ["A", "N", "Y", None],
}


def write_survey(path, rows):
    rng = np.random.default_rng(0)

    def block(start):
        answers = {
            name: pa.array(labels).take(rng.integers(len(labels), size=ROWS_AT_A_TIME))
            for name, labels in ANSWERS.items()
        }
        return pa.table({"id": np.arange(start, start + ROWS_AT_A_TIME), **answers})

    if path.suffix == ".csv":
        options = pyarrow.csv.WriteOptions(quoting_style="none")
        writer = pyarrow.csv.CSVWriter(path, block(0).schema, write_options=options)
    else:
        writer = pyarrow.parquet.ParquetWriter(path, block(0).schema)
    with writer:
        for start in range(0, rows, ROWS_AT_A_TIME):
            writer.write_table(block(start))


def ours(path):
    import bayesprior as bp

    table = bp.IncompleteTable(path, VARIABLES)
    table.bounds("vote", given=["region", "sex"])
    return table.cases.total


def pandas_groupby(path):
    if path.suffix == ".csv":
        frame = pd.read_csv(path, usecols=VARIABLES, dtype="category")
    else:
        frame = pd.read_parquet(path, columns=VARIABLES)
    return frame.groupby(VARIABLES, dropna=False, observed=True).size().sum()


def main():
    quick = harness.parser(__doc__).parse_args().quick
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, rows in [("csv", 10**7), ("parquet", 10**8)]:
            rows = 10**5 if quick else rows
            path = Path(folder, f"survey.{suffix}")
            write_survey(path, rows)
            for tool, count in [("bayesprior", ours), ("pandas", pandas_groupby)]:
                total, seconds, peak = harness.in_new_process(count, path)
                assert total == rows
                results.append(
                    {
                        "file": suffix,
                        "rows": rows,
                        "tool": tool,
                        "seconds": seconds,
                        "peak_mb": peak,
                    }
                )
    harness.report("reading", results, quick)


if __name__ == "__main__":
    main()
