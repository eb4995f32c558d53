"""Bounds straight from large files, beside pandas reading and grouping the same file."""

import tempfile
from pathlib import Path

import duckdb
import pandas as pd

from benchmarks import harness

VARIABLES = ["region", "sex", "vote"]
SURVEY = """
    SELECT range AS id,
           'region ' || (hash(range) % 12) AS region,
           ['F', 'M'][1 + (hash(range, 1) % 2)::INT] AS sex,
           18 + hash(range, 2) % 60 AS age,
           ['A', 'N', 'Y', NULL][1 + (hash(range, 3) % 4)::INT] AS vote
    FROM range({rows})
"""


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
            duckdb.execute(f"COPY ({SURVEY.format(rows=rows)}) TO $path", {"path": str(path)})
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
