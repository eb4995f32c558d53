"""What all plots share: colours that colour-blind readers can tell apart, and literal labels."""

import textwrap

from ..core.display import printable

# Okabe and Ito's palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#999999"
LIGHT_GREY = "#E3E3E3"
_LINE_STYLES = ("-", "--", "-.", ":")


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
