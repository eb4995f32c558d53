import matplotlib.pyplot as plt
import pandas as pd

from bayesprior.core.display import Report
from bayesprior.plots.style import literal


def report(label):
    index = pd.MultiIndex.from_tuples([(label, 1)], names=[label, "n"])
    return Report(label, pd.DataFrame({label: [label], "x": [0.123456]}, index=index), [label])


def test_labels_stay_text_in_html():
    html = report("<b>x</b>").html()
    assert "<b>" not in html
    assert html.count("&lt;b&gt;x&lt;/b&gt;") == 6


def test_labels_stay_text_in_a_terminal():
    text = report("\x1b[2J[red]").text()
    assert "\x1b" not in text
    assert text.count(r"\x1b[2J[red]") == 6
    assert "0.1235" in text


def test_labels_stay_text_in_a_plot():
    figure = plt.figure()
    widths = [
        figure.text(0, 0, literal(label)).get_window_extent().width
        for label in ("$5-$10", "05-010")
    ]
    assert abs(widths[0] - widths[1]) < 2  # as mathematics it would lose both dollar signs
