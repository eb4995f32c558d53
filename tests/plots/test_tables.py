import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp
from tests.missing.table.tables import SHY, chile, slovenia

ODDS = np.geomspace(0.1, 10, 9)


def legend_texts(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def assert_readable(figure):
    figure.canvas.draw()
    axes = next(axes for axes in figure.axes if axes.get_xlabel() and axes.get_ylabel())
    boxes = [label.get_window_extent() for label in axes.get_yticklabels() if label.get_text()]
    assert not any(one.overlaps(other) for one, other in itertools.pairwise(boxes))
    assert legend_texts(figure)


def test_bounds_plot_draws_the_summary():
    table = chile()
    fits = {
        "MAR": table.fit(draws=100, random_seed=1),
        "_shy": table.fit(bp.MNAR(shares=SHY), draws=100, random_seed=1),
    }
    figure = bp.plot_bounds(fits, "vote", "sex")
    (axes,) = figure.axes
    for line, fit in zip(axes.lines, fits.values(), strict=True):
        assert_allclose(line.get_xdata(), fit.summary("vote", "sex")["mean"])
    bars = [(bar.get_x(), bar.get_x() + bar.get_width()) for bar in axes.containers[0]]
    assert_allclose(bars, table.bounds("vote", "sex"))
    assert legend_texts(figure)[1:] == list(fits)
    assert_allclose(bp.plot_bounds(table, "vote").axes[0].lines[0].get_xdata(), table.mode("vote"))


def test_many_groups_show_one_level_in_order():
    rng = np.random.default_rng(0)
    state = rng.integers(50, size=2000)
    y = np.where(rng.random(2000) < 0.1, None, np.where(rng.random(2000) < 0.4, "yes", "no"))
    fit = bp.IncompleteTable(pd.DataFrame({"state": state, "y": y}), ["state", "y"]).fit()
    for options, level in [({}, "yes"), ({"level": "no"}, "no")]:
        (axes,) = bp.plot_bounds(fit, "y", "state", **options).axes
        means = fit.summary("y", "state")["mean"].xs(level, level="y").sort_values(ascending=False)
        assert_allclose(axes.lines[0].get_xdata(), means)
        assert axes.get_yticklabels()[0].get_text() == f"state={means.index[0]}"
        assert f"y={level}" in axes.get_xlabel()


def test_bounds_plot_draws_a_lead_or_a_contrast():
    fit, between = chile().fit(random_seed=1), {"sex": ("M", "F")}
    for options, expected in [
        ({"over": "Y"}, fit.lead_summary("vote", "N", "Y")),
        (
            {"between": between, "measure": "ratio"},
            fit.contrast_summary("vote", "N", between, "ratio"),
        ),
    ]:
        (axes,) = bp.plot_bounds(fit, "vote", level="N", **options).axes
        assert_allclose(axes.lines[0].get_xdata(), expected.get("median", expected["mean"]))
        assert_allclose(axes.patches[0].get_x(), expected["bound_lower"])


def test_sensitivity_plot_marks_the_tipping_point():
    result = chile().sensitivity("vote", "Y", over="N", odds={"vote": {"Y": ODDS[::-1]}})
    figure = bp.plot_sensitivity(result)
    assert [text.get_text() for text in figure.axes[0].texts] == ["1.04"]
    assert_allclose(figure.axes[0].lines[0].get_ydata(), result.table["mean"][::-1])
    assert_readable(figure)


def test_two_axes_give_a_map_with_its_line_of_tipping_points():
    grid = np.linspace(0, 1, 6)
    for stated in (
        {"odds": {"vote": {"Y": ODDS}}, "by": "sex"},
        {"shares": {"vote": {"Y": grid, "N": grid}}},
    ):
        figure = bp.plot_sensitivity(chile().sensitivity("vote", "Y", over="N", **stated))
        assert "Tipping points" in legend_texts(figure)


def test_pattern_plots_show_the_counts():
    table = slovenia()
    heights = [bar.get_height() for bar in bp.plot_patterns(table).axes[0].patches]
    assert heights == table.patterns()["cases"].tolist()
    check = bp.plot_pattern_check(
        table.fit(method="laplace", draws=200, random_seed=1), random_seed=1
    )
    assert sum(len(line.get_xdata()) for line in check.axes[0].lines[1:]) == 27


@pytest.mark.long
def test_many_long_labels_stay_text_and_apart():
    labels = [
        f"From $5 to $\\bad{{ a week, which is band {at} of the survey's many" for at in range(50)
    ]
    frame = pd.DataFrame({"$a$ $": [*labels, None, None], "g": ["u", "v"] * 26})
    table, settings = bp.IncompleteTable(frame, list(frame)), dict(plt.rcParams)
    fit = table.fit(draws=50, random_seed=1)
    assert_readable(bp.plot_bounds(fit, "$a$ $"))
    assert_readable(bp.plot_pattern_check(fit))
    assert_readable(bp.plot_patterns(table))
    assert dict(plt.rcParams) == settings


def test_plots_refuse_what_they_cannot_draw():
    table = chile()
    with pytest.raises(ValueError, match="one or two axes"):
        bp.plot_sensitivity(table.sensitivity("vote", odds={"vote": dict.fromkeys("ANY", ODDS)}))
    with pytest.raises(TypeError, match="dict of fits"):
        bp.plot_bounds([table], "vote")
    with pytest.raises(TypeError, match="one mechanism"):
        bp.plot_pattern_check(table.average([bp.MAR(), bp.MCAR()], draws=10, random_seed=1))
