"""Combinations of answers that cannot occur, as after a question that skips others."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ...core.errors import DataError, unknown_choice
from .labels import Label, as_tuple, level_index

Rule = Mapping[str, Sequence[int]]
"""No case has one of these levels of every one of these variables."""

NO_WAY_TO_FILL = "impossible= leaves no way to fill in the blanks of some cases."


def stated_rules(stated: Any) -> list[dict[str, Any]]:
    rules = []
    for rule in [stated] if isinstance(stated, Mapping) else as_tuple(stated or ()):
        if not isinstance(rule, Mapping) or len(rule) < 2:
            raise DataError(
                "impossible= takes a list of combinations, each of two or more variables, as in "
                f"[{{'fell': 'no', 'care': 'yes'}}]; got {rule!r}."
            )
        rules.append({str(name): own for name, own in rule.items()})
    return rules


def parse_rules(stated: Any, levels: Mapping[str, Sequence[Label]]) -> tuple[Rule, ...]:
    return tuple({n: _positions(n, rule[n], levels) for n in rule} for rule in stated_rules(stated))


def breaks_of(stated: Any, name: str) -> tuple[float, ...]:
    """Where a numeric variable's bands must start, so that no rule takes only part of one."""
    found = set[float]()
    for own in (rule[name] for rule in stated_rules(stated) if name in rule):
        spans = [own] if isinstance(own, slice) else [slice(one, one) for one in as_tuple(own)]
        found |= {float(one.start) for one in spans if isinstance(one.start, Real)}
        found |= {math.nextafter(one.stop, math.inf) for one in spans if isinstance(one.stop, Real)}
    return tuple(sorted(found))


def _positions(name: str, stated: Any, levels: Mapping[str, Sequence[Label]]) -> list[int]:
    if name not in levels:
        raise DataError(f"In impossible=: {unknown_choice('variable', name, levels)}")
    labels: Any = levels[name]
    if not isinstance(stated, slice):
        return [level_index(name, labels, one) for one in as_tuple(stated)]
    low = -np.inf if stated.start is None else stated.start
    high = np.inf if stated.stop is None else stated.stop
    if not all(isinstance(one, Real) for one in (low, high, *labels)):
        raise DataError(
            f"In impossible=, a slice is for numbers. List the levels of {name!r}, or make it a "
            "column of numbers."
        )
    return [at for at, label in enumerate(labels) if low <= label <= high]


def variables_of(rules: Sequence[Rule]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for rule in rules for name in rule))


def is_ruled_out(rules: Sequence[Rule], columns: Callable[[str], np.ndarray]) -> Any:
    """Whether each row of codes breaks a rule. A blank breaks none."""
    matches = ([np.isin(columns(name), own) for name, own in rule.items()] for rule in rules)
    return np.any([np.all(one, axis=0) for one in matches], axis=0)


def rules_within(rules: Sequence[Rule], names: Sequence[str]) -> list[Rule]:
    return [rule for rule in rules if set(rule) <= set(names)]
