"""Results as text and HTML, with the user's labels kept as plain text in both."""

import html
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from .isolation import quiet

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MOST_ROWS = 60


def printable(label: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], str(label))


def spreadsheet_text(value: Any) -> Any:
    """Mark text that a spreadsheet would take for a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


class Report(NamedTuple):
    """What a result shows: a headline, an optional table and notes beneath it."""

    title: str
    table: pd.DataFrame | None = None
    notes: Sequence[str] = ()

    def text(self, max_rows: int | None = _MOST_ROWS) -> str:
        parts = [printable(self.title)]
        if self.table is not None:
            parts.append(_aligned(_printable_frame(self.table), max_rows))
        return "\n".join([*parts, *map(printable, self.notes)])

    def html(self) -> str:
        parts = [f"<p><strong>{html.escape(self.title)}</strong></p>"]
        if self.table is not None:
            parts.append(self.table.to_html(float_format=_rounded, max_rows=_MOST_ROWS, border=0))
        parts += [f"<p>{html.escape(note)}</p>" for note in self.notes]
        # These classes stop Jupyter from typesetting a label such as $5-$10.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Reported:
    """Gives a result its terminal and Jupyter forms from one ``_report`` method."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def _aligned(table: pd.DataFrame, max_rows: int | None) -> str:
    text = table.to_string(float_format=_rounded, max_rows=max_rows)
    if text.isascii():
        return text
    # pandas measures wide letters only under a global option, which is set under the lock.
    with quiet(), pd.option_context("display.unicode.east_asian_width", True):
        return table.to_string(float_format=_rounded, max_rows=max_rows)


def _rounded(value: float) -> str:
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e15 else f"{value:.2g}"


def _printable_frame(frame: pd.DataFrame) -> pd.DataFrame:
    def clean(value: Any) -> Any:
        return printable(value) if isinstance(value, str) else value

    return (
        frame.map(clean)
        .rename(index=clean, columns=clean)
        .rename_axis(index=[clean(name) for name in frame.index.names])
    )
