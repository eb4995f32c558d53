"""What all plots share: colours that colour-blind readers can tell apart, labels and legends."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any, cast

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.display import printable

# Okabe and Ito's palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#999999"
LIGHT_GREY = "#E3E3E3"
LOG_SCALE_RATIO = 20  # over a wider range, a linear axis crowds the small values together
_LINE_STYLES = ("-", "--", "-.", ":")


class ShownOnce(Figure):
    """Jupyter shows a cell's last value, and then every figure that pyplot still holds."""

    def _repr_mimebundle_(self, **options: Any) -> None:
        """Jupyter calls this as it shows the figure, which pyplot can then let go."""
        if "inline" in plt.get_backend():
            plt.close(self)


def new_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=ShownOnce)


def figure_and_axes(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The user's own, or else new ones."""
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax= takes one Matplotlib Axes; got {type(ax).__name__}.")
    axes = ax or new_figure(width, height).add_subplot()
    return cast(Figure, axes.get_figure(root=True)), axes


def add_legend(figure: Figure, ax: Axes | None, entries: Mapping[str, Any], columns: int) -> None:
    """Below a figure of our own, and inside the user's axes."""
    if entries and ax:
        ax.legend(entries.values(), entries, fontsize="small", framealpha=0.85, edgecolor="none")
    elif entries:
        figure.legend(
            entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
        )


def line_style(index: int) -> dict[str, str]:
    """Colour and dashes for the index-th of several curves."""
    round_, colour = divmod(index, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": _LINE_STYLES[round_ % len(_LINE_STYLES)]}


def literal(label: object, width: int = 32, lines: int = 2) -> str:
    """Wrap a user's label and stop Matplotlib from reading ``$5-$10`` as mathematics."""
    text = printable(label)
    most = width * lines
    if len(text) > most:  # cut the middle: long labels often differ only at the end
        text = f"{text[: most // 2 - 1]}…{text[-(most // 2 - 1) :]}"
    return textwrap.fill(text, width).replace("$", r"\$")


def row_labels(texts: Iterable[str]) -> tuple[list[str], float]:
    """Tick labels, with each comma-separated part kept short, and the inches that a row needs."""
    labels = [
        textwrap.fill(", ".join(literal(part, 45) for part in text.split(", ")), 48)
        for text in texts
    ]
    return labels, 0.14 + 0.18 * max(label.count("\n") + 1 for label in labels)


def legend_entries(axes: Axes) -> tuple[list[Any], list[str]]:
    """The labelled artists. Matplotlib's own list skips any whose label starts with "_"."""
    artists = [
        a for a in (*axes.lines, *axes.collections) if not str(a.get_label()).startswith("_child")
    ]
    return artists, [str(artist.get_label()) for artist in artists]


def legend_beside(axes: Axes) -> None:
    axes.legend(*legend_entries(axes), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
