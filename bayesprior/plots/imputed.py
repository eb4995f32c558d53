"""Recorded values against imputed ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..core.errors import DataError
from ..missing.ask.query import Names, as_names
from ..missing.data.labels import as_label
from ..missing.data.read.frames import to_pandas
from ..missing.data.read.tally import find_columns
from ..missing.data.scales import FEW_VALUES
from .style import COLOURS, GREY, LIGHT_GREY, literal, new_figure

_MOST_PANELS, _MOST_COPIES, _COLUMNS, _BINS = 36, 20, 4, 20
_FEWEST_FOR_A_CURVE = 30  # of blanks: one copy's histogram of fewer is all spikes


def plot_imputed(
    frame: Any, copies: Sequence[pd.DataFrame], columns: Names | None = None
) -> Figure:
    """Draw each column's recorded values beside its imputed ones.

    They need not agree: under MAR they differ as far as the cases with blanks differ in the other
    columns. Look for a difference that those cannot explain.

    Parameters
    ----------
    frame : DataFrame
        The data with their blanks.
    copies : list of DataFrame
        Completed copies, with the same rows.
    columns : str or list of str, optional
        By default the 36 with the most blanks. Of many labels, the commonest 12 are drawn.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": [0, 1] * 21, "y": [3, 9, None, 7, 1, 8, 4] * 6})
    >>> figure = bp.plot_imputed(frame, bp.impute(frame, random_seed=1))
    """
    frame, copies = to_pandas(frame), [copies] if isinstance(copies, pd.DataFrame) else list(copies)
    if not copies or not all(isinstance(one, pd.DataFrame) for one in (frame, *copies)):
        raise TypeError("Expected a data frame, and a list of its completed copies.")
    if not all(one.index.equals(frame.index) for one in copies):
        raise DataError("The copies must have the frame's rows, in its order. Give one row a case.")
    panels = []
    for at in find_columns(list(frame), as_names(columns)) or range(frame.shape[1]):
        own, (place,) = frame.iloc[:, at], find_columns(list(copies[0]), [frame.columns[at]])
        filled = [one.iloc[:, place] for one in copies]
        # A label such as -99 may also have stood for a blank.
        is_changed = (
            own.astype(object).where(own.notna(), None).to_numpy()
            != filled[0].astype(object).where(filled[0].notna(), None).to_numpy()
        )
        if is_changed.any() and not is_changed.all():
            panels.append((own.name, filled[0][~is_changed], [one[is_changed] for one in filled]))
    if not panels:
        raise DataError("No column has both recorded and imputed values.")
    least = sorted((len(one[2][0]) for one in panels), reverse=True)[:_MOST_PANELS][-1]
    panels = [one for one in panels if len(one[2][0]) >= least][:_MOST_PANELS]

    across = min(len(panels), _COLUMNS if len(panels) > 6 else 3)
    down = -(-len(panels) // across)
    figure = new_figure(max(3.1 * across, 5), 2.3 * down + 0.6)
    for at, (name, recorded, imputed) in enumerate(panels):
        axes = figure.add_subplot(down, across, at + 1)
        is_measured = recorded.dtype.kind in "iufmM" and recorded.nunique() > FEW_VALUES
        (_histograms if is_measured else _shares)(axes, recorded, imputed)
        axes.set_title(f"{literal(name, 22)} ({len(imputed[0]):,} blank)", fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    handles = [
        Patch(facecolor=LIGHT_GREY, edgecolor=GREY, label="Recorded"),
        Line2D([], [], color=COLOURS[1], linewidth=2, label="Imputed"),
        Line2D([], [], color=COLOURS[1], alpha=0.3, linewidth=1, label="One copy"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    figure.supylabel("Share of the values", fontsize="medium")
    return figure


def _histograms(axes: Axes, recorded: pd.Series, imputed: Sequence[pd.Series]) -> None:
    def numbers(values: pd.Series) -> np.ndarray:
        if values.dtype.kind == "m":
            values = values / pd.Timedelta(days=1)
        return date2num(values) if values.dtype.kind == "M" else values.to_numpy(float)

    known, filled = numbers(recorded), np.array([*map(numbers, imputed)])
    every = np.append(known, filled)
    low, high = np.quantile(every, [0.002, 0.998], method="nearest")  # the end bins hold the rest
    edges = np.linspace(low, high + (high == low), _BINS + 1)
    if not (every % 1).any():  # so that each bin holds as many whole numbers
        edges = np.arange(low - 0.5, high + (step := np.ceil((high - low + 1) / _BINS)), step)

    def shares(values: np.ndarray) -> np.ndarray:
        return np.histogram(values.clip(low, high), edges)[0] / values.size

    axes.stairs(
        shares(known), edges, fill=True, facecolor=LIGHT_GREY, edgecolor=GREY, linewidth=0.8
    )
    middles = (edges[1:] + edges[:-1]) / 2
    for one in filled[: _MOST_COPIES * (filled.shape[1] >= _FEWEST_FOR_A_CURVE)]:
        axes.plot(middles, shares(one), color=COLOURS[1], alpha=0.15, linewidth=0.8)
    axes.plot(middles, shares(filled), color=COLOURS[1], linewidth=2)
    axes.locator_params(axis="x", nbins=5)
    if recorded.dtype.kind == "m":
        axes.set_xlabel("Days")
    if recorded.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=5))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def _shares(axes: Axes, recorded: pd.Series, imputed: Sequence[pd.Series]) -> None:
    known = recorded.value_counts(normalize=True, sort=False)
    table = pd.concat([known, *(one.value_counts(normalize=True) for one in imputed)], axis=1)
    table = table.astype(float).fillna(0)
    if not isinstance(recorded.dtype, pd.CategoricalDtype):
        table = table.sort_index(
            key=None if recorded.dtype.kind in "iufbmM" else lambda x: x.map(str)
        )
    table = table[table.iloc[:, 0].rank(ascending=False, method="first") <= FEW_VALUES]
    places, values = np.arange(len(table)), table.to_numpy().T
    axes.bar(places, values[0], 0.8, facecolor=LIGHT_GREY, edgecolor=GREY, linewidth=0.8)
    for one in values[1 : 1 + _MOST_COPIES]:
        axes.hlines(one, places - 0.2, places + 0.2, color=COLOURS[1], alpha=0.25, linewidth=0.8)
    axes.hlines(values[1:].mean(axis=0), places - 0.4, places + 0.4, color=COLOURS[1], linewidth=2)
    labels = [literal(as_label(label), 14, 1) for label in table.index]
    is_crowded = max(map(len, labels)) * len(labels) > 26
    axes.set_xticks(
        places, labels, rotation=45 * is_crowded, ha="right" if is_crowded else "center"
    )
