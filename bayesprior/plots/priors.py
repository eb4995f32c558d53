"""The candidate priors against the likelihood."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from ..priors.models.marginals import Marginal
from ..priors.result import PriorSelection
from .selection import MOST_SHOWN, curve_styles
from .style import LIGHT_GREY, legend_entries, literal


def plot_priors(
    selection: PriorSelection,
    var_name: str | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> Figure:
    """Plot each candidate's prior against the likelihood, on a linear and a log scale.

    The evidence is the prior's average of the likelihood, so the candidate that is highest under
    the likelihood wins. The log scale shows the tails, which decide a conflict.

    Parameters
    ----------
    selection : PriorSelection
        Not a loaded one, which holds no models. At most 50 candidates are shown, evenly spaced.
    var_name, coords
        As in `plot_selection`. The likelihood is averaged over the other variables, and drawn as
        far as the posterior draws reach.

    Returns
    -------
    matplotlib.figure.Figure
    """
    marginal = Marginal.of(selection, var_name, coords)
    if marginal is None:
        raise ValueError("The candidates share no variable, so there are no priors to compare.")
    count = len(selection.names)
    shown = np.linspace(0, count - 1, min(count, MOST_SHOWN)).round().astype(int).tolist()
    grid, densities, likelihood = marginal.curves(shown)
    peaks = np.where(np.isfinite(densities), densities, 0).max(axis=1)
    top = min(peaks.max(), 4 * np.median(peaks)) or 1
    at_peak = densities[:, np.nanargmax(likelihood)]
    floor = max(min(1e-3 * top, 0.1 * at_peak[at_peak > 0].min(initial=top)), 1e-12 * top)

    figure, (linear, log) = plt.subplots(2, figsize=(9.5, 5.6), sharex=True, layout="constrained")
    marker = {} if grid.dtype.kind == "f" else {"marker": "o", "markersize": 4}
    for axes in (linear, log):
        axes.fill_between(grid, top * likelihood, color=LIGHT_GREY, label="Likelihood (scaled)")
        for k, style in curve_styles(selection, shown).items():
            axes.plot(grid, densities[shown.index(k)], **style, **marker)
    linear.set(ylabel="Prior density", ylim=(0, 1.05 * top), title="Priors and the likelihood")
    log.set(yscale="log", ylim=(floor, 2 * max(peaks.max(), top)), ylabel="Prior density (log)")
    log.set(xlabel=literal(marginal.label, 70), xlim=(grid[0], grid[-1]))
    figure.legend(*legend_entries(linear), loc="outside right upper", frameon=False)
    return figure
