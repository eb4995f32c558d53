"""Parquet files, alone or in folders named ``column=value``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ....core.errors import DataError
from ..labels import loose_key
from .counting import count_patterns
from .levels import check_level_count
from .tally import ColumnRequest, RawTally, checked_totals, find_columns
from .thresholds import PARQUET_BLOCK_CELLS

_NULL_FOLDERS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def tally_parquet(path: Path, request: ColumnRequest) -> RawTally:
    with _refusing(path):
        schema = pq.read_schema(path)
        folders = _partitions(path, schema.names)
        header = [*schema.names, *folders]
        names = [header[position] for position in find_columns(header, request.columns)]
        stored = [name for name in names if name not in folders]
        variables = names[: len(request.variables)]
        categories: dict[str, dict[object, None]] = {
            name: {}
            for name in variables[: len(variables) - len(request.ids)]
            if name in stored and pa.types.is_dictionary(schema.field(name).type)
        }

        def blocks(file: pq.ParquetFile) -> Iterator[tuple[pa.Table, np.ndarray | None]]:
            start = 1
            for batch in file.iter_batches(PARQUET_BLOCK_CELLS // len(names), columns=stored):
                columns = {
                    name: batch[name]
                    if name in stored
                    else pa.repeat(pa.scalar(folders[name], pa.string()), len(batch))
                    for name in names
                }
                for name, found in categories.items():
                    check_level_count(name, len(batch[name].dictionary), declared=True)
                    found |= dict.fromkeys(batch[name].dictionary.to_pylist())
                numbers = {
                    role: columns[name].to_pandas()
                    for role, name in zip(request.numbers, names[len(variables) :], strict=True)
                }

                def place(row: int, start: int = start) -> str:
                    return f"data row {start + row} of {path.name}"

                totals = checked_totals(numbers, request, place) if numbers else None
                yield pa.table({name: columns[name] for name in variables}), totals
                start += len(batch)

        # Text that is kept in its dictionary is counted several times faster.
        texts = [
            name for name in variables if name in stored and not schema.field(name).type.num_fields
        ]
        with pq.ParquetFile(path, read_dictionary=texts, pre_buffer=False) as file:
            tally = count_patterns(blocks(file), request)
    dtypes = {
        variable: pd.CategoricalDtype(list(categories[name]))
        for variable, name in zip(request.variables, variables, strict=True)
        if name in categories
    }
    notes: tuple[str, ...] = () if len(tally.totals) else (f"{path.name} has no cases.",)
    for column in (schema.pandas_metadata or {}).get("columns", ()):
        name, stated = column["field_name"], (column["metadata"] or {}).get("num_categories")
        if (
            stated
            and name in variables
            and name not in (*categories, *request.levels, *request.ids)
        ):
            notes += (
                f"Parquet keeps no categories that are numbers: {name} had {stated} in "
                f"{path.name}. For their order and any unused ones, declare its levels.",
            )
    return replace(tally, answers=tally.answers.astype(dtypes), notes=notes)


def load_parquet(path: Path, request: ColumnRequest, pattern: Path) -> pd.DataFrame:
    """The rows, with the folders that are asked for or that vary within the glob as columns."""
    with _refusing(path), pq.ParquetFile(path) as file:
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


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"Cannot read {path.name}: {error}") from None
