"""The evidence and a posterior mean along a sweep."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from ..priors.models.marginals import Marginal
from ..priors.result import PriorSelection
from .style import COLOURS, GREY, LIGHT_GREY, LOG_SCALE_RATIO, legend_beside, line_style, literal


def plot_sweep(
    selection: PriorSelection,
    var_name: str | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> Figure:
    """Plot the log evidence and a posterior mean along a sweep, with their Monte Carlo errors.

    Parameters
    ----------
    selection : PriorSelection
        From `sweep_prior`. The first hyperparameter runs along the axis. Any others give a curve
        for each of their values, or for six of them with the best among those.
    var_name, coords
        As in `plot_selection`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    marginal = Marginal.of(selection, var_name, coords)
    if not selection.swept:
        raise ValueError("plot_sweep needs a result of sweep_prior; try plot_selection.")
    table = selection.table.reset_index(drop=True)
    points = np.array(selection.names, dtype=float).reshape(len(table), -1)
    table["x"] = points[:, 0]
    panels = [("log_evidence", "se", "Log evidence")]
    if marginal:
        moments = marginal.moments()
        table = table.assign(**{name: moments[name].values for name in ("mean", "sd", "mcse")})
        panels.append(("mean", "mcse", f"Posterior mean of\n{literal(marginal.label, 28)}"))
    settings, curve = np.unique(points[:, 1:], axis=0, return_inverse=True)
    best = selection.names.index(selection.best)
    shown = np.linspace(0, len(settings) - 1, min(len(settings), len(COLOURS))).round().astype(int)
    shown[np.argmin(np.abs(shown - curve[best]))] = curve[best]

    figure, grid = plt.subplots(
        len(panels),
        figsize=(9.5, 2.8 * len(panels)),
        sharex=True,
        squeeze=False,
        layout="constrained",
    )
    for axes, (value, error, title) in zip(grid[:, 0], panels, strict=True):
        for n, setting in enumerate(shown):
            rows = table[curve == setting].sort_values("x")
            x, y, style = rows["x"], rows[value], line_style(n)
            pairs = zip(selection.swept[1:], settings[setting], strict=True)
            label = literal(", ".join(f"{key} = {at:.4g}" for key, at in pairs) or "Estimate")
            if value == "mean" and len(shown) == 1:
                spread = y - rows["sd"], y + rows["sd"]
                axes.fill_between(x, *spread, color=LIGHT_GREY, label="± 1 posterior sd")
            axes.plot(x, y, label=label, **style)
            band = y - 2 * rows[error], y + 2 * rows[error]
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
    if 0 < LOG_SCALE_RATIO * table["x"].min() < table["x"].max():
        axes.set_xscale("log")
    axes.set_xlabel(literal(selection.swept[0], 70))
    grid[0, 0].set_title("Along the sweep")
    return figure
