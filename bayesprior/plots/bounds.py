"""Posteriors against the bounds."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.errors import DataError
from ..missing.quantities import Shares
from ..missing.query import Among, Given, Names, Query, entry_labels
from ..missing.results.compare import named_fits
from ..missing.results.fit import Fit, FittedData
from ..missing.table.incomplete import IncompleteTable
from .style import COLOURS, GREY, LIGHT_GREY, literal, row_labels

_MOST_ROWS = 600
_MARKERS = "osD^vP*Xh"


def plot_bounds(
    fits: Fit | Mapping[str, Fit] | IncompleteTable,
    target: Names,
    given: Given = None,
    *,
    among: Among = None,
    ci_prob: float = 0.95,
) -> Figure:
    """Draw each fit's posterior mean and credible interval over the bounds.

    Parameters
    ----------
    fits : Fit, dict of Fit, or IncompleteTable
        A table is drawn with its EM estimate under MAR, with no sampling.
    target, given, among, ci_prob
        As for ``Fit.summary``.

    Examples
    --------
    >>> import bayesprior as bp
    >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    >>> fits = {"MAR": table.fit(), "shy No": table.fit(bp.MNAR(odds={"vote": {"N": 3}}))}
    >>> figure = bp.plot_bounds(fits, "vote", given="sex")
    """
    sources: list[FittedData]
    if isinstance(fits, IncompleteTable):
        sources, names = [fits], ["EM estimate under MAR"]
    else:
        fits = named_fits(fits)
        sources, names = [fit.data for fit in fits.values()], list(fits)
    quantities = [Shares(data._query(target, given, among)) for data in sources]
    query, index = quantities[0].query, quantities[0].index
    if len(index) * len(names) > _MOST_ROWS:
        raise DataError(
            f"The plot would have {len(index) * len(names):,} rows, and the limit is {_MOST_ROWS}. "
            "Pick a group with given={name: level}, or fewer fits."
        )
    if any(set(quantity.index) != set(index) for quantity in quantities):
        raise DataError("The fits have different levels, so they cannot share a plot.")

    ticks, row_inches = row_labels(entry_labels(index))
    height = 2 + len(index) * max(row_inches, 0.15 * len(names) + 0.15) + 0.36 * (len(names) // 2)
    figure, axes = plt.subplots(figsize=(8.5, height), layout="constrained")
    thickness = 0.8 / len(names)
    rows = (
        np.arange(len(index)) + thickness * (np.arange(len(names)) - (len(names) - 1) / 2)[:, None]
    )
    # Each fit lies on its own bounds, which differ if the data or the priors do.
    for data, quantity, row in zip(sources, quantities, rows, strict=True):
        bounds = data._bounds(quantity)
        lower, upper = bounds.reindex(index)[["lower", "upper"]].to_numpy().T
        bars = axes.barh(row, upper - lower, thickness, lower, color=LIGHT_GREY, linewidth=0)
        axes.vlines([lower, upper], [row - thickness / 2] * 2, [row + thickness / 2] * 2, GREY)

    handles: list[Any] = [bars]
    if isinstance(fits, IncompleteTable):
        mode = fits._mar.shares(query, ()).ravel()
        handles += axes.plot(mode, rows[0], "o", color=COLOURS[0])
    else:
        for at, (fit, row) in enumerate(zip(fits.values(), rows, strict=True)):
            summary = fit.summary(target, given, among=among, ci_prob=ci_prob).reindex(index)
            colour, marker = COLOURS[at % len(COLOURS)], _MARKERS[at % len(_MARKERS)]
            line = axes.hlines(row, summary["ci_lower"], summary["ci_upper"], colour, linewidth=2)
            handles.append((line, *axes.plot(summary["mean"], row, marker, color=colour, ms=4.5)))

    _label_axes(axes, query, ticks, None if isinstance(fits, IncompleteTable) else ci_prob)
    kind = "Bounds" if bounds.attrs["sharp"] else "Outer bounds"
    labels = [f"{kind}: any missing answers", *(literal(name, 44) for name in names)]
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _label_axes(axes: Axes, query: Query, labels: list[str], ci_prob: float | None) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.set_ylabel(literal(", ".join(query.coords), min(8 + 3 * len(labels), 80)))
    title = f"Share of {', '.join(query.target)}"
    fixed = [f"{name}={query.levels[name][at]}" for name, at in query.fixed.items()]
    if query.given:
        title += f" given {', '.join([*fixed, *query.by])}"
    if query.among is not None:
        title += ", among the levels shown"
    if ci_prob is not None:
        title += f" (mean and {100 * ci_prob:g}% credible interval)"
    axes.set_xlabel(literal(title, 60, lines=3))
    axes.spines[["top", "right"]].set_visible(False)
