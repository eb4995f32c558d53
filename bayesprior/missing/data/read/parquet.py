"""Parquet files, alone or in folders named ``column=value``."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pandas.core.arrays.arrow.extension_types  # or intervals and periods come as their parts
import pyarrow as pa
import pyarrow.parquet as pq

from ..labels import loose_key
from ..limits import NUMBERS_AT_ONCE
from .counting import count_patterns, tally_block
from .paths import reading
from .tally import ColumnRequest, RawTally, find_columns

_NULL_FOLDERS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def tally_parquet(path: Path, request: ColumnRequest) -> RawTally:
    with reading(path, "a Parquet file"):
        schema = pq.read_schema(path)
        columns = (schema.pandas_metadata or {}).get("columns", ())
        folders = _partitions(path, schema.names)
        header = [*schema.names, *folders]
        names = [header[position] for position in find_columns(header, request.columns)]
        stored = {name: schema.field(name).type for name in names if name not in folders}
        variables = dict(zip(names, request.answers, strict=False))
        # Text that is kept in its dictionary is counted several times faster.
        texts = [n for n in variables if stored.get(n) in (pa.string(), pa.large_string())]

        def blocks(file: pq.ParquetFile) -> Iterator[RawTally]:
            start = 1
            size = NUMBERS_AT_ONCE // len(names)
            batches = file.iter_batches(size, columns=[*stored])
            # A batch ends with its row group, and pandas is slow over many small ones.
            together = size * file.num_row_groups // (file.metadata.num_rows or 1)
            for some in batched(batches, max(1, together)):
                block = pa.Table.from_batches(some)
                for name in folders.keys() & names:
                    value = pa.scalar(folders[name], pa.string())
                    block = block.append_column(name, pa.repeat(value, len(block)))
                yield tally_block(block.select(names), request, partial(_place, path, start))
                start += len(block)

        with pq.ParquetFile(path, read_dictionary=texts, pre_buffer=False) as file:
            tally = count_patterns(blocks(file), request)
    notes: tuple[str, ...] = () if len(tally.totals) else (f"{path.name} has no cases.",)
    for column in columns:
        name, stated = column["field_name"], (column["metadata"] or {}).get("num_categories")
        is_open = name in variables and variables[name] not in request.levels
        if stated and is_open and not pa.types.is_dictionary(stored[name]):
            notes += (
                f"Parquet keeps no categories that are numbers: {name} had {stated} in "
                f"{path.name}. For their order and any unused ones, declare its levels.",
            )
    undeclared = {variables[name]: object for name in texts}
    return replace(tally, answers=tally.answers.astype(undeclared), notes=notes)


def _place(path: Path, start: int, row: int) -> str:
    return f"data row {start + row} of {path.name}"


def load_parquet(path: Path, request: ColumnRequest, pattern: Path) -> pd.DataFrame:
    """The rows, with the folders that are asked for or that vary within the glob as columns."""
    with reading(path, "a Parquet file"), pq.ParquetFile(path) as file:
        frame = file.read().to_pandas()
    frame = frame.reset_index(drop=not any(set(frame.index.names) - set(frame.columns)))
    wanted = set(map(loose_key, request.columns))
    fixed = _partitions(pattern, []).items()
    for name, value in _partitions(path, list(frame.columns)).items():
        if loose_key(name) in wanted or (name, value) not in fixed:
            frame[name] = value
    return frame


def _partitions(path: Path, own: list[str]) -> dict[str, str | None]:
    """The columns that the folders supply. A file's own column wins."""
    taken = set(map(loose_key, own))
    folders = (folder.partition("=") for folder in path.absolute().parent.parts)
    return {
        unquote(name): None if value in _NULL_FOLDERS else unquote(value)
        for name, sign, value in folders
        if sign and loose_key(unquote(name)) not in taken
    }
