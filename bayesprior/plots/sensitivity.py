"""An estimate as the missing answers depart from MAR."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ..missing.answer.profile import Axis
from ..missing.answer.sensitivity import Sensitivity
from ..missing.ask.query import entry_labels, labelled_index
from .style import COLOURS, GREY, LOG_SCALE_RATIO, ShownOnce, literal

_MOST_PANELS = 60
_COLUMNS = 3


def plot_sensitivity(result: Sensitivity) -> Figure:
    """Draw a sensitivity analysis, with a panel for each level or group.

    A grid of one axis gives curves between the bounds, with the tipping point marked. A grid of
    two gives a map, with the line of tipping points.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import numpy as np
    >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    >>> odds = {"vote": {"Y": np.geomspace(0.1, 10, 50)}}
    >>> figure = bp.plot_sensitivity(table.sensitivity("vote", "Y", over="N", odds=odds))
    """
    if not isinstance(result, Sensitivity):
        raise TypeError(
            f"Expected the result of a sensitivity(...) call; got {type(result).__name__}."
        )
    shape, panels = [len(axis.values) for axis in result.axes], len(result.entries)
    if len(shape) > 2 or min(shape) < 2 or panels > _MOST_PANELS:
        raise ValueError(
            f"The plot takes one or two axes of two or more values, and up to {_MOST_PANELS} "
            f"levels or groups; this grid has shape {shape}, with {panels}."
        )
    columns = min(panels, _COLUMNS)
    rows = -(-panels // columns)
    size = (7.5, 5.5) if panels == 1 else (4.2 * columns, 3.2 * rows + 0.8)
    figure = plt.figure(figsize=size, layout="constrained", FigureClass=ShownOnce)
    legend: dict[str, Any] = {}
    for entry, label in enumerate(entry_labels(result.entries, named=True)):
        axes = figure.add_subplot(rows, columns, entry + 1)
        legend |= (_curve if len(shape) == 1 else _map)(
            axes, result, entry, 60 if panels == 1 else 30
        )
        if panels > 1:
            axes.set_title(literal(label), fontsize="medium")
    if legend:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _curve(axes: Axes, result: Sensitivity, entry: int, width: int) -> dict[str, object]:
    (axis,), on_grid = result.axes, columns_on_grid(result, entry)
    x = np.sort(axis.values)
    band = axes.fill_between(
        x, on_grid["ci_lower"], on_grid["ci_upper"], color=COLOURS[0], alpha=0.2
    )
    legend: dict[str, object] = {
        "Posterior mean": axes.plot(x, on_grid["mean"], color=COLOURS[0])[0],
        f"{100 * result.ci_prob:g}% credible interval": band,
    }
    for end in ("bound_lower", "bound_upper"):
        if np.isfinite(on_grid[end]).any():
            legend["Bounds"] = axes.axhline(np.nanmax(on_grid[end]), color=GREY, linestyle="--")
    for (neutral,) in neutral_point(result):
        legend[result.baseline] = axes.axvline(neutral, color=GREY, linestyle=":")
    if result.threshold is not None:
        legend["Threshold"] = axes.axhline(result.threshold, color="black", linewidth=0.8)
    crossings = [value for at, value in result.tipping_points if at == entry]
    if crossings:
        legend["Tipping point"] = axes.plot(
            crossings, np.full(len(crossings), result.threshold), "o", color=COLOURS[1]
        )[0]
        rising = np.nanmean(np.diff(on_grid["mean"])) > 0
        for value in crossings:
            axes.annotate(
                f"{value:.3g}",
                (value, result.threshold),
                (-8 if rising else 8, 10),
                textcoords="offset points",
                ha="right" if rising else "left",
                color=COLOURS[1],
                fontweight="bold",
            )
    label_axis(axes, "x", axis, width)
    axes.set_ylabel(literal(result.label, min(width, 42)))
    return legend


def _map(axes: Axes, result: Sensitivity, entry: int, width: int) -> dict[str, object]:
    on_grid = {name: values.T for name, values in columns_on_grid(result, entry).items()}
    x, y = (np.sort(axis.values) for axis in result.axes)
    centre = result.threshold
    colours = (
        {"cmap": "cividis"} if centre is None else {"cmap": "PuOr", "norm": CenteredNorm(centre)}
    )
    filled = axes.contourf(x, y, on_grid["mean"], levels=14, alpha=0.75, **colours)
    axes.figure.colorbar(filled, label=literal(result.label, min(width, 42)))

    legend: dict[str, object] = {}
    for column in ("mean", "ci_lower", "ci_upper"):
        if centre is not None and np.nanmin(on_grid[column]) < centre < np.nanmax(on_grid[column]):
            reaches = f"{100 * result.ci_prob:g}% interval reaches {centre:g}"
            style: Any = "-" if column == "mean" else "--"
            axes.contour(x, y, on_grid[column], [centre], colors="black", linestyles=style)
            name = "Tipping points" if column == "mean" else reaches
            legend[name] = Line2D([], [], color="black", linestyle=style)
    for point in neutral_point(result):
        [legend[result.baseline]] = axes.plot(
            *point, "o", color="white", mec="black", clip_on=False
        )
    for side, axis in zip("xy", result.axes, strict=True):
        label_axis(axes, side, axis, min(width, 42))
    return legend


def neutral_point(result: Sensitivity) -> list[list[float]]:
    """The point of no departure, if the grid has one."""
    point = [{"odds": 1, "shift": 0}.get(axis.kind, np.nan) for axis in result.axes]
    pairs = zip(result.axes, point, strict=True)
    return [point] if all(axis.values.min() <= x <= axis.values.max() for axis, x in pairs) else []


def columns_on_grid(result: Sensitivity, entry: int) -> dict[str, np.ndarray]:
    """An entry's columns with an axis for each of the grid's, sorted, and NaN off the simplex."""
    table = result.table.iloc[entry :: len(result.entries)]
    table = table.droplevel(list(range(len(result.axes), table.index.nlevels)))
    index = labelled_index({axis.name: sorted(axis.values.tolist()) for axis in result.axes})
    shape = [len(axis.values) for axis in result.axes]
    return {name: column.to_numpy().reshape(shape) for name, column in table.reindex(index).items()}


def label_axis(axes: Axes, side: str, axis: Axis, width: int) -> None:
    ticks = axes.xaxis if side == "x" else axes.yaxis
    ending = {"odds": "going unanswered", "shift": "where blank"}.get(
        axis.kind, "among non-respondents"
    )
    ticks.set_label_text(literal(f"{axis.name} {ending}", width, lines=3))
    if axis.kind == "odds" and axis.values.max() >= LOG_SCALE_RATIO * axis.values.min() > 0:
        axes.set(**{f"{side}scale": "log"})
        if axis.values.max() < 100 * axis.values.min():  # there may be only one power of ten
            ticks.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ticks.set_major_formatter(StrMethodFormatter("{x:g}"))
        ticks.set_minor_formatter(NullFormatter())
