"""Incomplete cases, held as distinct patterns of answers with their counts."""

import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.errors import DataError, keyword, unknown_choice
from .design import Design, design_from_saved
from .impossible import Rule, is_ruled_out, parse_rules
from .labels import Label, level_index
from .scales import FEW_VALUES, Scale

MISSING = -1
CODE = np.int16
# So many cases agree with their clusters, beyond what chance gives, once in millions of columns.
_FEWEST_AGREEMENTS = 15
_ARRAYS = ("codes", "counts", "weights", "squared_weights", "sums")


@dataclass(frozen=True, eq=False)
class Cases:
    """Distinct patterns of answers, in an order that does not depend on the order of the rows.

    Attributes
    ----------
    levels : dict
        Each variable's labels, with the variables in the order of the columns of ``codes``.
    codes : ndarray (pattern, variable)
        Positions among the levels, or ``MISSING``.
    counts : ndarray (pattern,)
        The number of cases, as positive whole floats.
    weights, squared_weights : ndarray (pattern,) or None
        Totals of the survey weights, and of their squares, over each pattern's cases.
    missing_labels : dict
        For each variable, how many cells each label made missing; "" stands for blanks.
    notes : tuple of str
        What else the reader decided, such as spellings merged or empty rows skipped.
    stated_missing : dict or None
        For each variable, the labels that the user listed as missing, found or not. The earliest
        saved files do not hold them.
    sampling : Design or None
        The strata and clusters, or the replicate weights, if any were named.
    ordered : tuple of str
        The variables that came as ordered Categoricals.
    scales : dict
        That of each numeric variable, whose levels are narrow bands.
    sums : ndarray (pattern, numeric variable) or None
        The weighted totals of their exact values.
    impossible : tuple
        The combinations of levels that no case can have.
    grouping : tuple of str
        The design's strata and clusters, where they are among the predictors.
    """

    levels: Mapping[str, tuple[Label, ...]]
    codes: np.ndarray
    counts: np.ndarray
    weights: np.ndarray | None = None
    squared_weights: np.ndarray | None = None
    missing_labels: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    stated_missing: Mapping[str, Sequence[Label]] | None = None
    sampling: Design | None = None
    ordered: tuple[str, ...] = ()
    scales: Mapping[str, Scale] = field(default_factory=dict)
    sums: np.ndarray | None = None
    impossible: tuple[Rule, ...] = ()
    grouping: tuple[str, ...] = ()

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.levels)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.levels.values()))

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def always_observed(self) -> tuple[str, ...]:
        complete = self.codes.min(axis=0) > MISSING
        return tuple(name for name, kept in zip(self.variables, complete, strict=True) if kept)

    @property
    def incomplete(self) -> tuple[str, ...]:
        complete = set(self.always_observed)
        return tuple(name for name in self.variables if name not in complete)

    @property
    def continuous(self) -> tuple[str, ...]:
        """The numeric variables whose levels are bands, or too many to tabulate."""
        return tuple(name for name in self.scales if len(self.levels[name]) > FEW_VALUES)

    @cached_property
    def cluster_level(self) -> dict[str, bool]:
        """The variables with one value a cluster, and whether some cluster lacks each."""
        found: dict[str, bool] = {}
        if not self.grouping:
            return found
        first, cluster = distinct_rows(self.columns(self.grouping), self.sizes(self.grouping))
        for name in (name for name in self.variables if name not in self.grouping):
            known = self.column(name) > MISSING
            if is_cluster_level(cluster[known], self.column(name)[known], self.counts[known]):
                found[name] = len(np.unique(cluster[known])) < len(first)
        return found

    @cached_property
    def blank_order(self) -> tuple[str, ...]:
        """The incomplete variables, from the least to the most often blank."""
        blanks = self.counts @ (self.columns(self.incomplete) == MISSING)
        return tuple(name for _, name in sorted(zip(blanks.tolist(), self.incomplete, strict=True)))

    @cached_property
    def is_monotone(self) -> bool:
        """Whether a case that lacks one variable lacks all later ones, as with dropout."""
        blank = self.columns(self.blank_order) == MISSING
        return bool((blank[:, :-1] <= blank[:, 1:]).all())

    @cached_property
    def is_complete(self) -> np.ndarray:
        """Whether each pattern records every variable."""
        return self.codes.min(axis=1) > MISSING

    @property
    def design(self) -> Design:
        """How the cases were drawn: one by one, unless ``sampling`` says otherwise."""
        if self.sampling is not None:
            return self.sampling
        text = "" if self.weights is None else "Design: weighted cases, drawn one by one."
        return Design(text, math.inf)

    def ranks(self, variable: str) -> np.ndarray | None:
        """Each level's place in the order of an ordered variable or of numeric codes."""
        labels = self.levels[variable]
        if variable in self.ordered:
            return np.arange(len(labels))
        is_numeric = not any(isinstance(label, str) for label in labels)
        return np.argsort(np.argsort(labels)) if is_numeric else None

    def column(self, variable: str) -> np.ndarray:
        return self.codes[:, self.axis(variable)]

    def columns(self, variables: Sequence[str]) -> np.ndarray:
        """The codes (pattern, variable) of some variables."""
        return self.codes[:, [self.axis(name) for name in variables]]

    def sizes(self, variables: Sequence[str]) -> tuple[int, ...]:
        return tuple(len(self.levels[name]) for name in variables)

    def subset(self, kept: np.ndarray) -> Self:
        """The patterns that a mask keeps, as a subgroup of the whole design."""
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        kept_arrays = {name: array[kept] for name, array in arrays.items() if array is not None}
        return replace(self, **kept_arrays, sampling=self.sampling and self.sampling.subset(kept))

    def with_more(self, codes: np.ndarray) -> Self:
        """With one more case of each of these patterns, outside any design."""

        def longer(array: Any, value: int) -> Any:
            extra = [(0, len(codes)), (0, 0)][: np.ndim(array)]
            return None if array is None else np.pad(array, extra, constant_values=value)

        arrays = {name: longer(getattr(self, name), name != "sums") for name in _ARRAYS[1:]}
        return replace(self, codes=np.vstack([self.codes, codes]), **arrays, sampling=None)

    def axis(self, variable: str) -> int:
        """The column of a variable, or an error that lists the variables."""
        if variable not in self.levels:
            raise DataError(unknown_choice("variable", variable, self.variables))
        return self.variables.index(variable)

    def level_index(self, variable: str, label: Any) -> int:
        self.axis(variable)
        return level_index(variable, self.levels[variable], label)

    def require_alternatives(self, declared: Container[str]) -> None:
        """Refuse to fill blanks from a single level, which would make them look certain."""
        for name in self.incomplete:
            if len(self.levels[name]) == 1 and name not in declared:
                raise DataError(
                    f"Every answer to {name!r} is {self.levels[name][0]!r}, so the data do not "
                    "show what else a missing one could be. Declare its levels with "
                    f"{keyword('levels')}."
                )

    def ruling_out(self, stated: Any) -> Self:
        """With the user's impossible combinations, which no recorded case may have."""
        rules = parse_rules(stated, self.levels)
        for at, rule in enumerate(rules, start=1):
            if cases := self.counts @ is_ruled_out([rule], self.column):
                raise DataError(
                    f"{cases:,.0f} recorded cases have combination {at} of impossible=, in "
                    f"{list(rule)}. Mend those answers or blank them, or drop the rule."
                )
        return replace(self, impossible=rules)

    def limits_of(self, name: str, columns: Callable[[str], np.ndarray]) -> tuple[Any, Any]:
        """How far down and up a numeric variable can move in completed cases, under the rules."""
        low, high = map(np.array, self.scales[name][:2])
        values, own = np.array(self.levels[name]), columns(name)
        for rule in (rule for rule in self.impossible if rule.get(name)):
            binds = is_ruled_out([{n: x for n, x in rule.items() if n != name}], columns)
            barred = np.unique(rule[name])
            above = np.searchsorted(barred, own)
            ceiling = np.append(values[barred - 1], np.inf)[above]
            floor = np.append(-np.inf, values[(barred + 1) % len(values)])[above]
            low = np.maximum(low, np.where(binds, floor, -np.inf))
            high = np.minimum(high, np.where(binds, ceiling, np.inf))
        return low, high

    def merged(self) -> Self:
        """The same cases, with equal patterns joined."""
        first, inverse = distinct_rows(self.codes, self.shape)

        def total(values: np.ndarray) -> np.ndarray:
            if values.ndim > 1:
                return np.column_stack([*map(total, values.T)])
            return np.bincount(inverse, weights=values, minlength=len(first))

        return replace(
            self,
            codes=np.ascontiguousarray(self.codes[first]),
            counts=total(self.counts),
            weights=None if self.weights is None else total(self.weights),
            squared_weights=None if self.squared_weights is None else total(self.squared_weights),
            sums=None if self.sums is None else total(self.sums),
        )

    def in_quarters(self) -> Self:
        """With each continuous variable cut at its quartiles, as a categorical one."""
        codes, levels = self.codes.copy(), dict(self.levels)
        for name in self.continuous:
            quarter = np.digitize([-np.inf, *self.scales[name].cutpoints], [-0.674, 0, 0.674])
            quarters, quarter = np.unique(quarter, return_inverse=True)
            codes[:, self.axis(name)] = np.append(quarter, MISSING)[self.column(name)]
            levels[name] = tuple(f"quarter {one + 1}" for one in quarters)
        return replace(self, levels=levels, codes=codes, scales={}, sums=None)

    def missing_report(self) -> pd.DataFrame:
        """How many cells were taken as missing, by variable and label."""
        rows = [
            (variable, label or "(blank)", cells)
            for variable, found in self.missing_labels.items()
            for label, cells in found.items()
        ]
        frame = pd.DataFrame(rows, columns=["variable", "label", "cells"])
        return frame.set_index(["variable", "label"])

    def missing_note(self, most: int = 8) -> str:
        """``missing_report`` and the reader's notes as one line, for the foot of a result."""
        clauses = [
            f"{variable}: "
            + ", ".join(
                f"{cells:,} {repr(label) if label else 'blank'}" for label, cells in found.items()
            )
            for variable, found in self.missing_labels.items()
            if found
        ]
        if len(clauses) > most:
            clauses[most:] = [f"and cells of {len(clauses) - most} more variables"]
        notes = list(self.notes)
        if len(notes) > most:
            notes[most:] = [f"{len(notes) - most} more notes are in cases.notes."]
        return " ".join([f"Taken as missing: {'; '.join(clauses) or 'nothing'}.", *notes])

    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """A JSON header and named arrays, from which ``from_saved`` rebuilds the cases."""
        header: dict[str, Any] = {
            "levels": dict(self.levels),
            "missing_labels": dict(self.missing_labels),
            "notes": self.notes,
            "stated_missing": self.stated_missing,
            "ordered": self.ordered,
            "scales": dict(self.scales),
            "impossible": self.impossible,
            "grouping": self.grouping,
        }
        arrays = {name: getattr(self, name) for name in _ARRAYS}
        if self.sampling is not None:
            header["design"], of_design = self.sampling.to_saved()
            arrays |= of_design
        return header, {name: array for name, array in arrays.items() if array is not None}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Self:
        levels = {name: tuple(labels) for name, labels in header["levels"].items()}
        own: dict[str, Any] = {name: arrays[name] for name in _ARRAYS if name in arrays}
        if "design" in header:
            of_design = {name: array for name, array in arrays.items() if name not in own}
            own["sampling"] = design_from_saved(header["design"], of_design)
        return cls(
            levels,
            missing_labels=header["missing_labels"],
            notes=tuple(header["notes"]),
            stated_missing=header.get("stated_missing"),
            ordered=tuple(header.get("ordered", ())),
            scales={
                n: Scale._make([*x[:3], *map(tuple, x[3:])])
                for n, x in header.get("scales", {}).items()
            },
            impossible=tuple(header.get("impossible", ())),
            grouping=tuple(header.get("grouping", ())),
            **own,
        )


def distinct_rows(codes: Any, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Return one row for each distinct pattern, in sorted order, and each row's pattern number.

    Rows are packed into integers, which is far faster than ``np.unique(axis=0)``. ``codes`` may
    also be a list of the columns.
    """
    columns, rows = (codes, len(codes[0])) if isinstance(codes, list) else (codes.T, len(codes))
    key = np.zeros(rows, dtype=np.int64)
    space = 1
    for column, size in zip(columns, shape, strict=True):
        if space * (size + 1) > np.iinfo(key.dtype).max:
            seen, key = np.unique(key, return_inverse=True)
            space = len(seen)
        key *= size + 1
        key += column
        key -= MISSING
        space *= size + 1
    if space > len(key):
        seen, key = np.unique(key, return_inverse=True)
        space = len(seen)
    first = np.full(space, -1)
    first[key] = np.arange(rows)
    return first[first >= 0], ((first >= 0).cumsum() - 1)[key]


def all_codes(shape: Sequence[int]) -> np.ndarray:
    """Every combination of levels, as (combination, variable) in C order."""
    return np.indices(shape, CODE).reshape(len(shape), math.prod(shape)).T


def strides(shape: Sequence[int]) -> np.ndarray:
    """How far one step along each axis moves in a flattened array."""
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))], dtype=np.intp)


def is_cluster_level(cluster: np.ndarray, level: np.ndarray, counts: np.ndarray) -> bool:
    """Whether recorded cases have one level in each cluster, and not by chance."""
    seen, shares = len(np.unique(cluster)), np.bincount(level, counts) / counts.sum()
    agreements = (counts.sum() - seen) * (1 - shares @ shares)
    return (
        len(np.unique(level + cluster * len(shares))) == seen and agreements >= _FEWEST_AGREEMENTS
    )


def blank_patterns(names: Sequence[str], missing: np.ndarray, counts: np.ndarray) -> pd.DataFrame:
    """The cases with each distinct row of ``missing`` (row, variable), the most common first."""
    first, inverse = distinct_rows(missing := missing.astype(np.int8), [2] * len(names))
    cases = np.bincount(inverse, counts).astype(np.int64)
    index = pd.MultiIndex([["recorded", "missing"]] * len(names), missing[first].T, names=names)
    frame = pd.DataFrame({"cases": cases, "share": cases / cases.sum()}, index)
    return frame.iloc[np.argsort(-cases, kind="stable")]  # a variable too may be named cases
