"""From raw answers to levels: which cells are missing, and which spellings are one level."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ....core.errors import DataError, keyword
from ..cases import CODE, MISSING
from ..labels import Label, as_label, find_level, level_index, loose_key
from .thresholds import FEWEST_IDS, MOST_DECLARED_LEVELS, MOST_LEVELS, SPELLINGS_PER_LEVEL

LOOKS_MISSING = frozenset(
    [
        *("na", "n/a", "n.a.", "nan", "?", ".", "null", "<na>", r"\n", "-", "(null)", "(blank)"),
        *("#n/a", "#null!", "#ref!", "#value!", "#div/0!", "#name?", "#num!"),  # from spreadsheets
        *(f".{letter}" for letter in ascii_lowercase),  # from Stata and SAS
    ]
)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # not 007: a code keeps its zeros
_GENOTYPE = re.compile(r"(?:([a-z])\1)+")


@dataclass(frozen=True)
class ColumnRules:
    """How to read one column. ``missing`` is None when the user has not said."""

    name: str
    missing: Sequence[Any] | None
    levels: Sequence[Any] | None
    from_file: bool
    is_grouping: bool = False  # it names strata or clusters, which may be small and many


class CodedColumn(NamedTuple):
    levels: tuple[Label, ...]
    codes: np.ndarray
    missing_labels: dict[str, int]
    notes: list[str]


def _check_level_count(name: str, found: int, declared: bool, spellings: bool = False) -> None:
    """Refuse too many levels. Raw ``spellings`` may be more, as some will be merged."""
    limit = MOST_DECLARED_LEVELS if declared else MOST_LEVELS
    if found > limit * (SPELLINGS_PER_LEVEL if spellings else 1):
        raise DataError(
            f"{name!r} has at least {found:,} different values; the limit is {MOST_LEVELS:,} "
            f"levels, or {MOST_DECLARED_LEVELS:,} if declared with {keyword('levels')}. Leave out "
            f"an id column. Name a continuous one in {keyword('numeric')}, or cut it into bands."
        )


def read_column(column: pd.Series, counts: np.ndarray, rules: ColumnRules) -> CodedColumn:
    """Code one column of a tally."""
    may_be_many = rules.levels is not None or rules.is_grouping
    raw_codes, values = factorized(column, may_be_many, rules.name)
    raw_codes, raw = raw_codes.astype(np.intp), [*map(as_label, values.tolist())]
    blanks, *cells = np.bincount(raw_codes + 1, weights=counts, minlength=len(raw) + 1)

    missing_labels = Counter({"": int(blanks)})
    answers: dict[int, Label] = {}
    no_answer = missing_positions(raw, rules)
    for position, label in enumerate(raw):
        if position in no_answer:
            missing_labels[no_answer[position]] += int(cells[position])
        else:
            answers[position] = label
    used = np.bincount(raw_codes + 1, minlength=len(raw) + 1)[1:] > 0
    if rules.from_file:
        refuse_unexplained_tokens([answers[i] for i in answers if used[i]], rules)

    notes: list[str] = []
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if rules.levels is not None:
        levels = _declared_levels(rules)
        exact = {str(level): code for code, level in enumerate(levels)}
        level_of = {
            position: exact[str(label)]
            if str(label) in exact
            else level_index(rules.name, levels, label)
            for position, label in answers.items()
            if used[position]
        }
    else:
        levels, level_of, notes = _found_levels(answers, cells, rules, keep_order=is_categorical)
        _check_level_count(rules.name, len(levels), may_be_many)
        if not may_be_many:
            _refuse_unusable(rules.name, levels, [cells[position] for position in answers])

    recode = np.full(len(raw) + 1, MISSING, dtype=CODE)  # a null's -1 reads the last entry
    recode[list(level_of)] = list(level_of.values())
    return CodedColumn(levels, recode[raw_codes], dict(+missing_labels), notes)


def factorized(column: pd.Series, declared: bool, name: str) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the column's distinct values, or -1 for a null."""
    if isinstance(array := column.array, pd.Categorical):
        codes, values = array.codes, array.categories
    else:
        try:
            codes, values = pd.factorize(column)
        except (TypeError, NotImplementedError) as error:
            raise DataError(f"{name!r} must hold one label in each cell: {error}") from None
    _check_level_count(name, len(values), declared, spellings=True)
    return codes, values


def missing_positions(raw: Sequence[Label], rules: ColumnRules) -> dict[int, str]:
    """The raw labels that mean no answer, each with the name it is reported under."""
    found = {i: "" for i, label in enumerate(raw) if not str(label).strip() or label != label}
    for label in rules.missing or ():
        if rules.from_file:
            key = loose_key(label)
            matches = [i for i, other in enumerate(raw) if loose_key(other) == key]
        else:
            position = find_level(raw, label)
            text = str(as_label(label if position is None else raw[position]))
            matches = [i for i, other in enumerate(raw) if str(other) == text]
        found = dict.fromkeys(matches, str(as_label(label))) | found
    return found


def refuse_unexplained_tokens(answers: Iterable[Label], rules: ColumnRules) -> None:
    if rules.missing is not None and not rules.missing:
        return
    labels = {loose_key(label): str(label).strip() for label in answers}
    explained = {loose_key(level) for level in rules.levels or ()}
    if "+" in labels:
        explained.add("-")
    tokens = [label for key, label in labels.items() if key in LOOKS_MISSING - explained]
    if not tokens:
        return
    listed = [*map(str, rules.missing or ()), *sorted(tokens)]
    as_answer = f"pass {keyword('missing', [])}"
    if rules.missing:
        own = keyword("missing", {rules.name: []})
        as_answer = f"declare the column's levels with {keyword('levels')}, or give it {own}"
    raise DataError(
        f"{rules.name!r} holds {min(tokens)!r}, which may be an answer or the lack of one. If it "
        f"means no answer, pass {keyword('missing', listed)}; if it is an answer, {as_answer}."
    )


def _declared_levels(rules: ColumnRules) -> tuple[Label, ...]:
    declared = [as_label(level) for level in rules.levels or ()]
    _check_level_count(rules.name, len(declared), declared=True)
    if not declared or len(set(map(str, declared))) < len(declared):
        raise DataError(f"The levels of {rules.name!r} must be distinct labels; got {declared}.")
    no_answer = missing_positions(declared, rules)
    if len(no_answer) == len(declared):
        raise DataError(f"Every declared level of {rules.name!r} is also listed as missing.")
    return tuple(level for position, level in enumerate(declared) if position not in no_answer)


def _found_levels(
    answers: Mapping[int, Label], cells: Sequence[float], rules: ColumnRules, keep_order: bool
) -> tuple[tuple[Label, ...], dict[int, int], list[str]]:
    """Group the spellings of each level, and show it by the commonest."""
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for position, label in answers.items():
        groups[loose_key(label) if rules.from_file else str(label)].append(position)

    shown: dict[Hashable, Label] = {}
    notes = []
    for key, positions in groups.items():
        ranked = sorted(positions, key=lambda i: (-cells[i], str(answers[i])))
        shown[key] = answers[ranked[0]]
        if not rules.from_file or not isinstance(shown[key], str):
            continue
        texts = (unicodedata.normalize("NFC", str(answers[i])) for i in ranked)
        spellings = list(dict.fromkeys(" ".join(text.split()) for text in texts))
        shown[key] = spellings[0]
        if len(spellings) > 1 and _GENOTYPE.fullmatch(str(key)):
            raise DataError(
                f"In {rules.name!r}, {spellings} differ only in letter case, as genotypes do. "
                f"Declare the levels with {keyword('levels')}, or make the spelling uniform."
            )
        if len(spellings) > 1:
            notes.append(f"In {rules.name}, {', '.join(map(repr, spellings))} are one level.")
    # With a comma, it may be a list of choices, and is shown as it was written.
    if rules.from_file and all(
        _NUMBER.fullmatch(str(k)) and "," not in str(shown[k]) for k in shown
    ):
        shown = {key: float(str(key)) if "." in str(key) else int(str(key)) for key in shown}

    keys = list(shown) if keep_order else sorted(shown, key=lambda key: _sort_key(shown[key]))
    level_of = {position: code for code, key in enumerate(keys) for position in groups[key]}
    return tuple(shown[key] for key in keys), level_of, notes


def _sort_key(label: Label) -> tuple[Any, ...]:
    return (1, label.casefold(), label) if isinstance(label, str) else (0, label)


def _refuse_unusable(name: str, levels: Sequence[Label], cells: Sequence[float]) -> None:
    if not levels:
        raise DataError(
            f"{name!r} has no observed value, so its levels are unknown. Declare them with "
            f"{keyword('levels')} or a pandas Categorical, or leave the column out."
        )
    seen, answered = np.count_nonzero(cells), sum(cells)
    if seen >= FEWEST_IDS and seen > answered / 2:
        raise DataError(
            f"{name!r} has {seen:,} different values in {answered:,.0f} cases, like an id or a "
            f"continuous column; from {FEWEST_IDS} levels on, the limit is one level for every two "
            f"cases. Leave it out, name it in {keyword('numeric')}, cut it into bands "
            f"(pandas.cut), or declare it with {keyword('levels')}."
        )
