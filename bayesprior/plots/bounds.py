"""Posteriors against the bounds."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..core.errors import DataError
from ..missing.answer.compare import named_fits
from ..missing.ask.quantities import Shares
from ..missing.ask.query import Among, Given, Names, Query, as_names, entry_labels
from ..missing.table.incomplete import IncompleteTable
from .style import COLOURS, GREY, LIGHT_GREY, ShownOnce, literal, row_labels

_MOST_ROWS = 600
_MARKERS = "osD^vP*Xh"


def plot_bounds(
    fits: Any,
    target: Names,
    given: Given = None,
    *,
    among: Among = None,
    ci_prob: float = 0.95,
    within: Mapping[str, Any] | None = None,
    random_seed: Any = 0,
) -> Figure:
    """Draw each fit's posterior mean and credible interval over the bounds.

    Parameters
    ----------
    fits : Fit, ModelFit, a dict of either, or IncompleteTable
        A table is drawn with its EM estimate under MAR, with no sampling.
    target, given, among, ci_prob
        As for ``Fit.summary``.
    within, random_seed
        As for ``IncompleteModel.bounds``. A model whose blanks need a range is drawn without
        bounds until it has one.

    Examples
    --------
    >>> import bayesprior as bp
    >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    >>> fits = {"MAR": table.fit(), "shy No": table.fit(bp.MNAR(odds={"vote": {"N": 3}}))}
    >>> figure = bp.plot_bounds(fits, "vote", given="sex")
    """
    named = {} if isinstance(fits, IncompleteTable) else named_fits(fits)
    is_model = any(fit.posterior.basis is None for fit in named.values())
    if is_model:
        summaries = [
            fit.summary(target, given, among=among, ci_prob=ci_prob) for fit in named.values()
        ]
        index = summaries[0].index
        _check_rows([summary.index for summary in summaries])
        limits = _model_bounds(list(named.values()), target, within, random_seed)
    else:
        if within is not None:
            raise TypeError("within= is for the fits of an IncompleteModel.")
        sources: list[Any] = [fit.data for fit in named.values()] or [fits]
        quantities = [Shares(data._query(target, given, among)) for data in sources]
        query, index = quantities[0].query, quantities[0].index
        _check_rows([quantity.index for quantity in quantities])
        bounded = [fit._bounds for fit in named.values()] or [fits._estimator.bounds]
        limits = [bounds(own) for bounds, own in zip(bounded, quantities, strict=True)]
        summaries = [
            fit.summary(target, given, among=among, ci_prob=ci_prob) for fit in named.values()
        ]

    names = list(named) or ["EM estimate under MAR"]
    ticks, row_inches = row_labels(entry_labels(index, named=True))
    height = 2 + len(index) * max(row_inches, 0.15 * len(names) + 0.15) + 0.36 * (len(names) // 2)
    figure, axes = plt.subplots(figsize=(8.5, height), layout="constrained", FigureClass=ShownOnce)
    axes.use_sticky_edges = not is_model
    thickness = 0.8 / len(names)
    rows = (
        np.arange(len(index)) + thickness * (np.arange(len(names)) - (len(names) - 1) / 2)[:, None]
    )
    handles: list[Any] = []
    labels = [literal(name, 44) for name in names]
    # Each fit lies on its own bounds, which differ if the data or the priors do.
    for bounds, row in zip(limits, rows, strict=False):
        lower, upper = bounds.reindex(index)[["lower", "upper"]].to_numpy().T
        handles = [axes.barh(row, upper - lower, thickness, lower, color=LIGHT_GREY, linewidth=0)]
        axes.vlines([lower, upper], [row - thickness / 2] * 2, [row + thickness / 2] * 2, GREY)
    if limits and is_model:
        labels.insert(0, "Bounds: the most extreme completions found")
    elif limits:
        labels.insert(
            0, f"{'Bounds' if bounds.attrs['sharp'] else 'Outer bounds'}: any missing answers"
        )

    if isinstance(fits, IncompleteTable):
        mode = fits._estimator.estimate(query).ravel()
        handles += axes.plot(mode, rows[0], "o", color=COLOURS[0])
    for at, (summary, row) in enumerate(zip(summaries, rows, strict=False)):
        summary = summary.reindex(index)
        colour, marker = COLOURS[at % len(COLOURS)], _MARKERS[at % len(_MARKERS)]
        line = axes.hlines(row, summary["ci_lower"], summary["ci_upper"], colour, linewidth=2)
        handles.append((line, *axes.plot(summary["mean"], row, marker, color=colour, ms=4.5)))

    axes.set_yticks(range(len(ticks)), ticks)
    axes.set_ylim(len(ticks) - 0.5, -0.5)
    axes.spines[["top", "right"]].set_visible(False)
    if is_model:
        axes.set_xlabel(f"Posterior mean and {100 * ci_prob:g}% credible interval")
    else:
        _label_shares(axes, query, ticks, ci_prob if named else None)
    figure.legend(handles, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _check_rows(indexes: list[pd.Index]) -> None:
    if (rows := len(indexes[0]) * len(indexes)) > _MOST_ROWS:
        raise DataError(
            f"The plot would have {rows:,} rows, and the limit is {_MOST_ROWS}. "
            "Pick a group with given={name: level}, or fewer fits."
        )
    if any(set(index) != set(indexes[0]) for index in indexes):
        raise DataError("The fits have different levels, so they cannot share a plot.")


def _model_bounds(fits: list[Any], target: Names, within: Any, seed: Any) -> list[pd.DataFrame]:
    """Each fit's bounds, the widest over its candidates; none without a range for the blanks."""
    if any(fit.data is None for fit in fits):
        if within is not None:
            raise DataError("A loaded fit has no model to find bounds with. Leave out within=.")
        return []
    if within is None and not all(fit.data._has_finite_support for fit in fits):
        return []
    found = {}
    for data in dict.fromkeys(fit.data for fit in fits):
        frames = [
            data.bounds(name, within, random_seed=seed, progressbar=False)
            for name in as_names(target)
        ]
        found[data] = pd.concat(frames).groupby("entry").agg({"lower": "min", "upper": "max"})
    return [found[fit.data] for fit in fits]


def _label_shares(axes: Axes, query: Query, labels: list[str], ci_prob: float | None) -> None:
    axes.set_xlim(left=0)
    axes.set_ylabel(literal(", ".join(query.coords), min(8 + 3 * len(labels), 80)))
    title = f"Share of {', '.join(query.target)}"
    fixed = [f"{name}={query.levels[name][at]}" for name, at in query.fixed.items()]
    if query.given:
        title += f" given {', '.join([*fixed, *query.by])}"
    if query.among is not None:
        title += ", among the levels shown"
    if ci_prob is not None:
        title += f" (mean and {100 * ci_prob:g}% credible interval)"
    axes.set_xlabel(literal(title, 60, lines=3))
