"""Stata and SPSS files, with their value labels and the codes that they declare missing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...errors import DataError
from ..labels import Label, as_label, loose_key
from .frames import tally_rows
from .tally import Request, Tally, find_columns


def tally_labelled(path: Path, request: Request) -> Tally:
    header = _read(path, metadataonly=True)[1].column_names
    names = [header[position] for position in find_columns(header, request.columns)]
    rows, meta = _read(path, usecols=names)
    rows = rows[names].set_axis(range(1, len(rows) + 1))
    value_labels, declared_missing = {}, {}
    for variable, name in zip(request.variables, names, strict=False):
        value_labels[variable] = meta.variable_value_labels.get(name, {})
        rows[name], declared_missing[variable] = _labelled(rows[name], meta)
    for name in names[len(request.variables) :]:
        rows[name] = rows[name].mask(rows[name].isin(_missing_codes(rows[name], meta)))
    tally = tally_rows(rows, request)
    return replace(tally, value_labels=value_labels, declared_missing=declared_missing)


def load_labelled(path: Path, no_answer: Mapping[str, Sequence[Any]]) -> pd.DataFrame:
    rows, meta = _read(path)
    listed = {loose_key(name): set(map(loose_key, labels)) for name, labels in no_answer.items()}
    for name in rows:
        column, missing = _labelled(rows[name], meta)
        keys, labels = listed.get(loose_key(name), ()), meta.variable_value_labels.get(name, {})
        missing += [as_label(label) for code, label in labels.items() if loose_key(code) in keys]
        if isinstance(column.dtype, pd.CategoricalDtype):
            rows[name] = column.cat.remove_categories(column.cat.categories.intersection(missing))
        else:
            rows[name] = column.mask(column.isin(missing)).infer_objects()
    return rows


def _read(path: Path, **options: Any) -> tuple[pd.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            "Reading Stata and SPSS files needs pyreadstat: pip install pyreadstat"
        ) from None
    try:
        # Stata's .a to .z become blanks: asked to keep them, pyreadstat reads a plain . as 0.
        if path.suffix.lower() == ".dta":
            return pyreadstat.read_dta(str(path), **options)
        return pyreadstat.read_sav(str(path), user_missing=True, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise DataError(f"Cannot read {path.name}: {error}") from None


def _missing_codes(column: pd.Series, meta: Any) -> list[Any]:
    """The codes within the ranges that an SPSS file declares missing."""
    ranges = meta.missing_ranges.get(column.name, [])
    return [
        code
        for code in (column.dropna().unique() if ranges else ())
        if any(span["lo"] <= code <= span["hi"] for span in ranges)
    ]


def _labelled(column: pd.Series, meta: Any) -> tuple[pd.Series, list[Label]]:
    """The column as its labels, in the order of their codes, and the labels that mean no answer."""
    labels = meta.variable_value_labels.get(column.name, {})
    missing = list(
        dict.fromkeys(as_label(labels.get(code, code)) for code in _missing_codes(column, meta))
    )
    if not labels:
        return column, missing
    codes = sorted(column.dropna().unique(), key=lambda code: (isinstance(code, str), code))
    shown = {code: as_label(labels.get(code, code)) for code in codes}
    dtype = pd.CategoricalDtype(list(dict.fromkeys(shown.values())))
    return column.map(shown).astype(dtype), missing
