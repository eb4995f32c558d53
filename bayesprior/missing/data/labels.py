"""When two labels are the same level."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ...core.errors import DataError, unknown_choice

Label = str | int | float | bool
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # as East Asian keyboards type
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d?[1-9]|00?)")  # not 1,000, nor the two choices 1,20
_SINGLE_PRECISION_CHARACTERS = 12  # any more are left over from widening it, if it fits one


def as_label(value: Any) -> Label:
    """Reduce a cell to a plain label: 1.0 is shown as 1, and intervals or dates as their text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, float) and len(str(value)) > _SINGLE_PRECISION_CHARACTERS:
        with np.errstate(over="ignore"):  # 99.9 in single precision is 99.90000152587891
            return float(str(np.float32(value))) if float(np.float32(value)) == value else value
    return value if isinstance(value, str | int | float) else str(value)


def as_tuple(items: Any) -> tuple[Any, ...]:
    """One label or several, read once. A set is sorted, as its order differs from run to run."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        return (items,)
    return tuple(sorted(items, key=str) if isinstance(items, set | frozenset) else items)


def loose_key(value: Any) -> Hashable:
    """A key that ignores letter case, stray spaces, and how letters and numbers are encoded."""
    text = " ".join((value if type(value) is str else str(as_label(value))).split()).casefold()
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_FULL_WIDTH).replace("\u2019", "'")
    if "," in text and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    whole, point, fraction = text.partition(".")
    if point and whole.removeprefix("-").isdecimal() and fraction.isdecimal():
        return f"{whole}.{fraction}".rstrip("0").removesuffix(".")
    return text


def find_level(levels: Sequence[Label], label: Any) -> int | None:
    """The position of a label: by its text, or else by its only loose match."""
    for key in (lambda value: str(as_label(value)), loose_key):
        wanted = key(label)
        matches = [position for position, level in enumerate(levels) if key(level) == wanted]
        if len(matches) == 1:
            return matches[0]
    return None


def level_index(variable: str, levels: Sequence[Label], label: Any) -> int:
    """The position of a label among a variable's levels, or an error that lists them."""
    position = find_level(levels, label)
    if position is None:
        raise DataError(f"In {variable!r}: {unknown_choice('level', label, levels)}")
    return position
