"""The evidence and a posterior mean along a sweep."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from ..priors.result import PriorSelection
from .curves.element import Element
from .curves.styles import INTERVAL, INTERVAL_LABEL
from .style import (
    COLOURS,
    GREY,
    LIGHT_GREY,
    LOG_SCALE_RATIO,
    legend_beside,
    line_style,
    literal,
    new_figure,
)


def plot_sweep(
    selection: PriorSelection,
    var_name: str | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
    against: Any = None,
) -> Figure:
    """Plot the log evidence and a posterior mean along a sweep, with their Monte Carlo errors.

    Parameters
    ----------
    selection : PriorSelection
        From `sweep_prior`. The first hyperparameter runs along the axis. Any others give a curve
        for each of their values, or for six of them with the best among those.
    var_name, coords
        As in `plot_selection`.
    against : model, Evidence or point of the grid, optional
        Shows the Bayes factor against this hypothesis, in place of the log evidence. A swept
        prior that it shares is varied in both.

    Returns
    -------
    matplotlib.figure.Figure
    """
    element = Element.of(selection, var_name, coords)
    if not selection.swept:
        raise ValueError("plot_sweep needs a result of sweep_prior; try plot_selection.")
    table = selection.table.reset_index(drop=True)
    points = np.array(selection.names, dtype=float).reshape(len(table), -1)
    table["x"] = points[:, 0]
    panels = [("log_evidence", "se", "Log evidence")]
    if against is not None:
        factors = selection.bayes_factors(against)
        table["log_evidence"], table["se"] = factors[["log_bayes_factor", "se"]].to_numpy().T
    if element:
        table["mean"], _, table["mcse"] = element.moments()
        some = np.flatnonzero((points[:, 1:] == points[0, 1:]).all(axis=1))
        # The extremes of the draws stand for the support, which no band may pass.
        ends = np.array([element.quantiles(int(k), [0, *INTERVAL, 1]) for k in some])
        table.loc[some, ["lower", "upper"]] = ends[:, 1:3]
        panels.append(("mean", "mcse", f"Posterior mean of\n{literal(element.label, 28)}"))
    settings, curve = np.unique(points[:, 1:], axis=0, return_inverse=True)
    best = selection.names.index(selection.best)
    shown = np.linspace(0, len(settings) - 1, min(len(settings), len(COLOURS))).round().astype(int)
    shown[np.argmin(np.abs(shown - curve[best]))] = curve[best]

    figure = new_figure(9.5, 2.8 * len(panels))
    grid = figure.subplots(len(panels), sharex=True, squeeze=False)
    for axes, (value, error, title) in zip(grid[:, 0], panels, strict=True):
        for n, setting in enumerate(shown):
            rows = table[curve == setting].sort_values("x")
            x, y, style = rows["x"], rows[value], line_style(n)
            pairs = zip(selection.swept[1:], settings[setting], strict=True)
            label = literal(", ".join(f"{key} = {at:.4g}" for key, at in pairs) or "Estimate")
            if value == "mean" and len(shown) == 1:
                axes.fill_between(
                    x, rows["lower"], rows["upper"], color=LIGHT_GREY, label=INTERVAL_LABEL
                )
            axes.plot(x, y, label=label, **style)
            band = np.array([y - 2 * rows[error], y + 2 * rows[error]])
            if value == "mean":
                band = band.clip(min(ends.min(), y.min()), max(ends.max(), y.max()))
            name = {} if n else {"label": "± 2 Monte Carlo errors"}
            axes.fill_between(x, *band, color=style["color"], alpha=0.3, linewidth=0, **name)
        fitted = table[(table["method"] != "reused") & np.isin(curve, shown)]
        axes.plot(fitted["x"], fitted[value], "o", color="black", markersize=3.5, label="Fitted")
        label = literal(f"Best: {selection.label(selection.best)}")
        axes.axvline(points[best, 0], color=GREY, linestyle=":", label=label)
        axes.set_ylabel(title)
        axes.ticklabel_format(axis="y", useOffset=False)
        if value == "log_evidence" or len(shown) == 1:
            legend_beside(axes)
    if against is not None:
        _show_as_bayes_factor(grid[0, 0])
    if 0 < LOG_SCALE_RATIO * table["x"].min() < table["x"].max():
        axes.set_xscale("log")
    axes.set_xlabel(literal(selection.swept[0], 70))
    shared = against is not None and ", ".join(factors.attrs["varied_in_both"])
    both = literal(f", with {shared} varied in both hypotheses", 70) if shared else ""
    grid[0, 0].set_title(f"Along the sweep{both}")
    return figure


def _show_as_bayes_factor(axes: Axes) -> None:
    """Label an axis of natural logs by the factors themselves, which may pass floating point."""
    axes.axhline(0, color="black", linewidth=0.8)
    low, high = np.array(axes.get_ylim()) / np.log(10)
    if high - low < 3:
        locator = (
            MaxNLocator(7, steps=[1, 2, 5, 10]) if high - low < 1 else LogLocator(subs=(1, 2, 5))
        )
        factors = np.array(locator.tick_values(10**low, 10**high))
        powers = np.log10(factors[factors > 0])
    else:
        powers = np.array(MaxNLocator(5, integer=True).tick_values(low, high))
    powers = powers[(powers >= low) & (powers <= high)]
    labels = [f"{10**x:g}" if abs(x) < 5 else f"1e{x:.0f}" for x in powers]
    axes.set_yticks(powers * np.log(10), labels)
    axes.set_ylabel("Bayes factor (log scale)")
