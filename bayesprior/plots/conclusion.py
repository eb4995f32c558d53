"""Where a conclusion holds, over priors and departures from MAR."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..missing.answer.sensitivity import Sensitivity
from ..missing.ask.query import entry_labels
from .sensitivity import columns_on_grid, label_axis, neutral_point
from .style import GREY, ShownOnce, line_style, literal

_MOST_PRIORS = 24
_HOLDS = "#CFE3F0"


def plot_conclusion(result: Sensitivity, prob: float = 0.975, *, below: bool = False) -> Figure:
    """Show where the target is above its threshold with probability ``prob``, under each prior.

    On one axis, each prior has a curve of that probability. On two, each has the edge of its
    region. The shade is where the conclusion holds under their mixture.

    Parameters
    ----------
    result
        That of ``IncompleteModel.sensitivity``, for one number.
    prob : float
    below : bool
        Conclude that it is below the threshold instead.
    """
    if not isinstance(result, Sensitivity):
        raise TypeError(
            f"Expected the result of a sensitivity(...) call; got {type(result).__name__}."
        )
    weights = getattr(result, "weights", {})
    if result.threshold is None or len(result.entries) != len(weights) + 1:
        raise ValueError("A conclusion is about one number and a threshold. Name one entry.")
    shape = [len(axis.values) for axis in result.axes]
    if len(shape) > 2 or min(shape) < 2 or len(weights) > _MOST_PRIORS:
        raise ValueError(
            f"The plot takes one or two axes of two or more values, and up to {_MOST_PRIORS} "
            f"priors; this grid has shape {shape}, with {len(weights)}."
        )
    if not 0 < prob < 1:
        raise ValueError(f"prob must lie between 0 and 1, such as 0.975; got {prob!r}.")

    above = [columns_on_grid(result, at)["p_above"] for at in range(len(result.entries))]
    chances = [1 - each if below else each for each in above]
    names = [f"{literal(name, 28)} (weight {share:.2f})" for name, share in weights.items()]
    names.append("Mixture" if weights else literal(entry_labels(result.entries)[0]))
    styles: list[dict[str, Any]] = [line_style(at) for at in range(len(weights))]
    styles.append({"color": "black", "linestyle": "-", "linewidth": 2.2})

    figure, axes = plt.subplots(
        figsize=(7.5, 5.2 + 0.1 * len(names)), layout="constrained", FigureClass=ShownOnce
    )
    claim = f"{result.label} {'<' if below else '>'} {result.threshold:g}"
    marks = (_curves if len(shape) == 1 else _edges)(axes, result, chances, styles, prob)
    if len(shape) == 1:
        axes.set_ylabel(literal(f"P({claim})", 42))
    else:
        for at, chance in enumerate(chances):
            if (chance > prob).all() or not (chance > prob).any():
                names[at] += ": holds " + ("throughout" if (chance > prob).all() else "nowhere")
    for side, axis in zip("xy", result.axes, strict=False):
        label_axis(axes, side, axis, 60 if side == "x" else 42)
    axes.set_title(literal(f"Where {claim} with probability {prob:g}", 60))
    marks["Holds under the mixture" if weights else "Holds"] = Patch(color=_HOLDS)
    handles = [*(Line2D([], [], **style) for style in styles), *marks.values()]
    figure.legend(handles, [*names, *marks], loc="outside lower center", ncols=2, frameon=False)
    return figure


def _curves(
    axes: Axes, result: Sensitivity, chances: list[np.ndarray], styles: list[dict], prob: float
) -> dict[str, Any]:
    x = np.sort(result.axes[0].values)
    for chance, style in zip(chances, styles, strict=True):
        axes.plot(x, chance, **style)
    fine = np.unique(np.linspace(x[:-1], x[1:], 50))
    holds = np.interp(fine, x, chances[-1]) > prob
    axes.fill_between(
        fine, 0, 1, where=holds.tolist(), color=_HOLDS, lw=0, transform=axes.get_xaxis_transform()
    )
    axes.set_xlim(x[0], x[-1])
    marks = {f"Probability {prob:g}": axes.axhline(prob, color=GREY, linestyle="--")}
    for (neutral,) in neutral_point(result):
        marks[result.baseline] = axes.axvline(neutral, color=GREY, linestyle=":")
    return marks


def _edges(
    axes: Axes, result: Sensitivity, chances: list[np.ndarray], styles: list[dict], prob: float
) -> dict[str, Any]:
    x, y = (np.sort(axis.values) for axis in result.axes)
    axes.contourf(x, y, chances[-1].T, [prob, 2], colors=[_HOLDS])
    for chance, style in zip(chances, styles, strict=True):
        if np.nanmin(chance) <= prob < np.nanmax(chance):
            plural: dict[str, Any] = {f"{key}s": [value] for key, value in style.items()}
            axes.contour(x, y, chance.T, [prob], **plural)
    marks = {}
    for point in neutral_point(result):
        [marks[result.baseline]] = axes.plot(*point, "o", color="white", mec="black", clip_on=False)
    return marks
