"""The weights before and after the data, the evidence, and the posteriors."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..priors.models.marginals import Marginal
from ..priors.result import PriorSelection
from .style import COLOURS, GREY, LIGHT_GREY, legend_beside, line_style, literal

MOST_SHOWN = 50
_MOST_COLOURED = 6


def plot_selection(
    selection: PriorSelection,
    var_name: str | None = None,
    *,
    coords: Mapping[str, Any] | None = None,
) -> Figure:
    """Plot the weights before and after the data, the evidence, each posterior and the mixture.

    Parameters
    ----------
    selection : PriorSelection
        Of more than 50 candidates, those of greatest posterior weight are shown.
    var_name : str, optional
        A variable that all candidates share; by default the scalar that they move most.
    coords : dict, optional
        Which element of it, as in ``{"school": "A"}``; by default the first.

    Returns
    -------
    matplotlib.figure.Figure
    """
    marginal = Marginal.of(selection, var_name, coords)
    table = selection.table
    shown = np.sort(np.argsort(-table["posterior_weight"].to_numpy(), kind="stable")[:MOST_SHOWN])
    names = [literal(selection.label(selection.names[k])) for k in shown]
    rows, places = table.iloc[shown], np.arange(len(shown))
    height = 1.5 + len(shown) * (0.36 if any("\n" in name for name in names) else 0.24)
    heights = [height, 3.5] if marginal else [height]
    figure = plt.figure(figsize=(9.5, sum(heights)), layout="constrained")
    subfigures = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    weights, evidence = subfigures[0].subplots(1, 2, sharey=True)

    weights.barh(places - 0.19, rows["weight"], 0.38, color=GREY, label="Before the data")
    weights.barh(places + 0.19, rows["posterior_weight"], 0.38, color=COLOURS[0], label="After")
    weights.set_yticks(places, names)
    weights.set(xlabel="Weight", ylim=(len(shown) - 0.5, -0.5))
    some = f" (top {len(shown)} of {len(table)})" if len(shown) < len(table) else ""
    weights.set_ylabel(f"Candidate{some}")
    evidence.errorbar(
        rows["log_evidence"],
        places,
        xerr=2 * rows["se"].fillna(0),
        fmt="o",
        markersize=4,
        color="black",
        label="Estimate ± 2 standard errors",
    )
    evidence.set(xlabel="Log evidence")
    evidence.margins(x=0.1)
    evidence.locator_params(axis="x", nbins=5)
    evidence.ticklabel_format(axis="x", useOffset=False)
    evidence.grid(axis="y", color=LIGHT_GREY)
    for axes in (weights, evidence):
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, borderpad=0)
    doubt = "" if selection.decisive else " (not decisive)"
    subfigures[0].suptitle(f"Best prior: {literal(selection.label(selection.best), 70, 1)}{doubt}")

    if marginal:
        axes = subfigures[1].subplots()
        for k, style in curve_styles(selection, shown.tolist()).items():
            _plot_density(axes, marginal.draws(k), style)
        style = {"color": "black", "linestyle": "--", "label": "Mixture", "zorder": 4}
        _plot_density(axes, marginal.draws(), style)
        is_discrete = marginal.draws().dtype.kind != "f"
        axes.set_ylabel("Posterior probability" if is_discrete else "Posterior density")
        axes.set_xlabel(literal(marginal.label, 70))
        axes.set_ylim(bottom=0)
        legend_beside(axes)
    return figure


def curve_styles(selection: PriorSelection, shown: Sequence[int]) -> dict[int, dict[str, Any]]:
    """Colours and labels for a few candidates, spread over a sweep or else those of most weight."""
    if selection.swept:
        places = np.linspace(0, len(shown) - 1, min(len(shown), _MOST_COLOURED))
        coloured = [shown[round(place)] for place in places]
    else:
        weights = selection.table["posterior_weight"].to_numpy()
        coloured = sorted(sorted(shown, key=lambda k: -weights[k])[:_MOST_COLOURED])
    styles: dict[int, dict[str, Any]] = {
        k: line_style(n) | {"label": literal(selection.label(selection.names[k])), "zorder": 3}
        for n, k in enumerate(coloured)
    }
    rest = [k for k in shown if k not in styles]
    styles |= {k: {"color": GREY, "linewidth": 0.6, "alpha": 0.5, "zorder": 2} for k in rest}
    if rest:
        styles[rest[0]]["label"] = f"{len(rest)} more"
    return styles


def _plot_density(axes: Axes, draws: np.ndarray, style: Mapping[str, Any]) -> None:
    values, counts = np.unique(draws, return_counts=True)
    if draws.dtype.kind != "f":
        axes.plot(values, counts / len(draws), marker="o", markersize=4, **style)
    elif len(values) == 1:
        axes.axvline(values[0], **style)
    else:
        # A heavy tail would otherwise squeeze the whole curve into a corner.
        low, high = np.quantile(draws, [0.001, 0.999])
        kept = draws[(draws >= low) & (draws <= high)] if low < high else draws
        grid, density, _ = array_stats.kde(kept, bw="scott")
        axes.plot(grid, density, **style)
