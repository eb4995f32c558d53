"""Stata and SPSS files. Codes decide what is a level and what is missing; labels only name them."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ....core.errors import DataError
from ..labels import Label, as_label, loose_key
from .paths import extra_library, reading
from .tally import ColumnRequest, RawTally, find_columns, tally_rows

ValueLabels = Mapping[Hashable, Mapping[Any, str]]  # by the column's loose key, then by code


def shared_labels(
    paths: Sequence[Path], request: ColumnRequest, encoding: str | None
) -> ValueLabels:
    """The variables' labels over all the files, for codes that one of them leaves unlabelled.

    Files may code the same labels differently. A code whose label has changed is refused.
    """
    shared: dict[Hashable, dict[Any, str]] = {loose_key(name): {} for name in request.variables}
    for path in paths:
        meta = _read(path, encoding, metadataonly=True)[1]
        for name in meta.column_names:
            if (known := shared.get(loose_key(name))) is None:
                continue
            own = _own_labels(meta, name)
            old, new = (set(map(loose_key, labels.values())) for labels in (known, own))
            for code in own.keys() & known.keys():
                is_renamed = loose_key(own[code]) not in old and loose_key(known[code]) not in new
                listed = _is_listed(code, _stated_missing(request, name))
                if is_renamed and not (listed or _is_declared_missing(code, meta, name)):
                    raise DataError(
                        f"Code {as_label(code)} of {name!r} is {own[code]!r} in {path.name} but "
                        f"{known[code]!r} in an earlier file. Make the labels agree."
                    )
            shared[loose_key(name)] = own | known
    return shared


def tally_labelled(
    path: Path, request: ColumnRequest, shared: ValueLabels, encoding: str | None
) -> RawTally:
    header = _read(path, encoding, metadataonly=True)[1].column_names
    names = [header[position] for position in find_columns(header, request.columns)]
    rows, meta = _read(path, encoding, usecols=names)
    rows = rows[names].set_axis(range(1, len(rows) + 1))
    missing = {}
    for variable, name in zip(request.variables, names, strict=False):
        listed = request.missing.get(variable)
        rows[name], found = _apply_labels(rows[name], meta, shared, listed or ())
        missing[variable] = found or (None if listed is None else [])
    for name in names[len(request.variables) :]:
        codes = rows[name].dropna().unique() if name in meta.missing_ranges else ()
        declared = [code for code in codes if _is_declared_missing(code, meta, name)]
        rows[name] = rows[name].mask(rows[name].isin(declared))
    return replace(tally_rows(rows, request), missing=missing)


def refuse_bare_codes(path: Path, tally: RawTally, shared: ValueLabels) -> None:
    """Refuse a file of another format whose codes would stand as levels beside their labels."""
    for name, column in tally.answers.items():
        if labels := shared[loose_key(name)]:
            codes = set(map(loose_key, labels)) - set(map(loose_key, labels.values()))
            for code in sorted(map(str, codes & set(map(loose_key, column.unique())))):
                raise DataError(
                    f"{path.name} holds the code {code} of {name!r}, where other files have its "
                    "label. Save all the files in one format."
                )


def load_labelled(
    path: Path, request: ColumnRequest, shared: ValueLabels, encoding: str | None
) -> pd.DataFrame:
    """The rows, with labels for codes and blanks for the codes that mean no answer."""
    rows, meta = _read(path, encoding)
    for name in rows:
        column, missing = _apply_labels(rows[name], meta, shared, _stated_missing(request, name))
        if isinstance(column.dtype, pd.CategoricalDtype):
            unanswered = [label for label in column.cat.categories if label in missing]
            rows[name] = column.cat.remove_categories(unanswered)
        else:
            rows[name] = column.mask(column.isin(missing)).infer_objects()
    return rows


def _read(path: Path, encoding: str | None, **options: Any) -> tuple[pd.DataFrame, Any]:
    pyreadstat = extra_library("pyreadstat", path)
    # Stata's .a to .z become blanks: asked to keep them, pyreadstat reads a plain . as 0.
    is_stata = path.suffix.lower() == ".dta"
    read: Any = pyreadstat.read_dta if is_stata else partial(pyreadstat.read_sav, user_missing=True)
    # ReadStat does not heed Ctrl-C. This thread does, and stops it by closing the file.
    kind = "a Stata file" if is_stata else "an SPSS file"
    with reading(path, kind), ThreadPoolExecutor(1) as pool, path.open("rb") as file:
        rows, meta = pool.submit(read, file, encoding=encoding, **options).result()
    # A missing code among dates has become a date itself, so ReadStat is asked to blank it.
    declared = [name for name in meta.missing_ranges if name in rows and len(rows)]
    if dates := [
        n for n in declared if pd.api.types.infer_dtype(rows[n]).startswith(("date", "time"))
    ]:
        rows[dates] = pyreadstat.read_sav(path, encoding=encoding, usecols=dates)[0][dates]
    return rows, meta


def _own_labels(meta: Any, name: str) -> dict[Any, str]:
    """A column's labels, less blank ones and those of Stata's .a to .z."""
    is_text = meta.readstat_variable_types[name] == "string"
    return {
        code: label.strip()
        for code, label in meta.variable_value_labels.get(name, {}).items()
        if label.strip() and isinstance(code, str) == is_text and code == code and code != ""
    }


def _stated_missing(request: ColumnRequest, column: str) -> list[Any]:
    by_key = {loose_key(name): labels for name, labels in request.missing.items()}
    return by_key.get(loose_key(column)) or []


def _is_listed(value: Any, listed: Sequence[Any]) -> bool:
    return loose_key(value) in map(loose_key, listed)


def _is_declared_missing(code: Any, meta: Any, name: str) -> bool:
    spans = meta.missing_ranges.get(name, ())
    return any(
        isinstance(code, str) == isinstance(span["lo"], str) and span["lo"] <= code <= span["hi"]
        for span in spans
        if isinstance(code, str) or pd.api.types.is_number(code)  # not a date
    )


def _apply_labels(
    column: pd.Series, meta: Any, shared: ValueLabels, listed: Sequence[Any]
) -> tuple[pd.Series, list[Label]]:
    """The column with a distinct name for each code, and the names that mean no answer."""
    name = str(column.name)
    own = _own_labels(meta, name)
    labels = {
        code: label
        for code, label in shared.get(loose_key(name), {}).items()
        if not _is_listed(label, list(own.values()))
    } | own
    if not labels and name not in meta.missing_ranges:
        return column, list(listed)
    codes = sorted(
        {*column.dropna().unique(), *labels}, key=lambda code: (isinstance(code, str), code)
    )
    missing = {code for code in codes if _is_declared_missing(code, meta, name)}
    unmatched = []
    for entry in listed:
        by_code = [code for code in codes if _is_listed(code, [entry])]
        by_label = [code for code, label in labels.items() if _is_listed(label, [entry])]
        found = (by_label or by_code) if isinstance(entry, str) else (by_code or by_label)
        missing.update(found)
        unmatched += [] if found else [entry]

    names = dict(_distinct_names(codes, labels, missing))
    no_answer = [*(names[code] for code in codes if code in missing), *unmatched]
    if not labels:
        return column, no_answer
    dtype = pd.CategoricalDtype(list(dict.fromkeys(names.values())))
    return column.map(names).astype(dtype), no_answer


def _distinct_names(
    codes: Sequence[Any], labels: Mapping[Any, str], missing: set[Any]
) -> Iterator[tuple[Any, Label]]:
    """A label that would merge an answer with another code is followed by its own code."""
    plain = {code: as_label(labels.get(code, code)) for code in codes}
    answers = Counter(loose_key(plain[code]) for code in codes if code not in missing)
    for code, name in plain.items():
        others = answers[loose_key(name)] - (code not in missing)
        is_shared = others and (code in labels or (code in missing and labels))
        yield code, f"{name} ({as_label(code)})" if is_shared else name
