"""Counting patterns a block of rows at a time, so that a file is never loaded whole."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .levels import check_level_count
from .tally import ColumnRequest, RawTally
from .thresholds import MOST_LEVELS, SPARE_PATTERNS


def count_patterns(
    blocks: Iterable[tuple[pa.Table, np.ndarray | None]], request: ColumnRequest
) -> RawTally:
    """Each block has a column for each variable, and its rows' totals unless each is one case."""
    keys = list(map(str, range(len(request.variables))))
    sums = [f"total {at}" for at in range(request.totals)]
    parts: list[pa.Table] = []
    for answers, totals in blocks:
        rows = answers.rename_columns(keys)
        for position, name in enumerate(sums):
            values = np.ones(len(rows)) if totals is None else totals[:, position]
            rows = rows.append_column(name, pa.array(values))
        parts.append(_grouped([rows], keys, sums, request))
        if sum(map(len, parts)) > 2 * len(parts[0]) + SPARE_PATTERNS:
            parts = [_grouped(parts, keys, sums, request)]
    if not parts:
        parts = [pa.table(dict.fromkeys(keys + sums, pa.array([], pa.float64())))]
    counted = _grouped(parts, keys, sums, request)
    answers = counted.select(keys).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return RawTally(
        answers.set_axis(request.variables, axis="columns"),
        np.column_stack([counted[name].to_numpy() for name in sums]),
    )


def _grouped(
    parts: Sequence[pa.Table], keys: list[str], sums: list[str], request: ColumnRequest
) -> pa.Table:
    # One thread adds the weights in the same order each time.
    groups = pa.concat_tables(parts).group_by(keys, use_threads=False)
    found = groups.aggregate([(name, "sum") for name in sums])
    columns = {name: found[f"{name}_sum"] for name in sums}
    for key, name in zip(keys, request.variables, strict=True):
        column = found[key]
        if pa.types.is_dictionary(column.type):  # each block may have its own dictionary
            column = column.cast(column.type.value_type)
        # An id would make as many patterns as rows.
        if len(column) > MOST_LEVELS and name not in request.ids:
            check_level_count(name, len(pc.unique(column)), name in request.levels, spellings=True)
        columns[key] = column
    return pa.table(columns)
