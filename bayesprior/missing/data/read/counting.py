"""Counting patterns a block of rows at a time, so that a file is never loaded whole."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ..cases import distinct_rows
from .levels import factorized
from .tally import ColumnRequest, RawTally, tally_rows
from .thresholds import SPARE_PATTERNS


def count_patterns(blocks: Iterable[RawTally], request: ColumnRequest) -> RawTally:
    parts = [tally_rows(pd.DataFrame(columns=request.columns), request)]
    for block in blocks:
        parts.append(condensed(block, request))
        if sum(len(part.totals) for part in parts) > 2 * len(parts[0].totals) + SPARE_PATTERNS:
            parts = [condensed(RawTally.joined(parts), request)]
    return condensed(RawTally.joined(parts), request)


def tally_block(rows: pa.Table, request: ColumnRequest, place: Callable[[int], str]) -> RawTally:
    """As `tally_rows`. Where each row is one case, Arrow counts them in half of pandas' time."""
    rows = rows.rename_columns(keys := list(map(str, range(rows.num_columns))))
    is_plain = not request.numbers and all(map(_can_group, rows.schema.types))
    if is_plain:
        rows = rows.unify_dictionaries().group_by(keys).aggregate([([], "count_all")])
    frame = rows.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    tally = tally_rows(frame[keys], request, place)
    return replace(tally, totals=frame[["count_all"]].to_numpy(float)) if is_plain else tally


def _can_group(kind: pa.DataType) -> bool:
    return not (kind.num_fields or isinstance(kind, pa.BaseExtensionType))


def condensed(tally: RawTally, request: ColumnRequest) -> RawTally:
    """One row for each distinct pattern. Too many levels, as of an id, are refused at once."""
    columns = [
        pd.factorize(column)
        if name in request.ids + request.unlimited
        else factorized(column, name in request.levels, name)
        for name, column in tally.answers.items()
    ]
    codes = np.array([own for own, _ in columns]).T
    rows, pattern = distinct_rows(codes, [len(labels) for _, labels in columns])
    totals = np.column_stack([np.bincount(pattern, one, len(rows)) for one in tally.totals.T])
    return replace(tally, answers=tally.answers.iloc[rows], totals=totals)
