"""Survey weights whose size depends on a variable that is sometimes missing.

Kish's effective sample size within strata cannot see such a variable: one blank in a column of
regions would give every region the whole survey's design effect. So each row of cells, which runs
over the most often missing variable, gets a Kish scale of its own. The counts are restated in
those units, in a way that changes the posterior's spread and keeps its EM estimate. As in a
stratum, the prior counts in the row's own effective cases.
"""

from dataclasses import replace

import numpy as np

from ..data.cases import Cases
from ..data.design import case_weight, effective_counts
from .estimators.em import em_estimate
from .layout import Layout


def weighted_layout(cases: Cases, prior: np.ndarray) -> Layout:
    layout = Layout.of(cases, prior, effective_counts(cases))
    if cases.squared_weights is None or len(cases.incomplete) < 2:
        return layout
    partial, levels = layout.partial, layout.shape[-1]
    shares = partial.conditional(em_estimate(layout))

    def completed(one: Layout) -> np.ndarray:
        return one.complete + partial.by_cell(one.partial.counts[partial.pattern] * shares)

    squares = completed(Layout.of(cases, prior, cases.squared_weights))
    squares /= layout.scale.repeat(layout.width) ** 2
    row_squares, row_weights = (
        cells.reshape(-1, levels).sum(axis=1) for cells in (squares, completed(layout))
    )
    ratio = case_weight(row_weights, row_squares).repeat(levels)
    shares = partial.conditional(em_estimate(replace(layout, prior=layout.prior * ratio)))
    counts = partial.counts * partial.by_pattern(shares / ratio[partial.cell])
    restated = replace(partial, counts=counts)
    return replace(layout, complete=layout.complete / ratio, partial=restated, ratio=ratio)
