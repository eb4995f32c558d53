"""An incomplete table as a PyMC model, with the missing cells summed out."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...core.isolation import graph_work
from ...density.model.marks import marked
from ..comparability import ComparabilityCheck
from ..data.cases import Cases
from ..departures import Departure
from ..mechanisms import Mechanism
from .completion import Completer
from .estimators.em import em_estimate
from .indicators import ResponseModel
from .layout import Layout
from .naming import (
    CELLS,
    PATTERN,
    PATTERN_COUNTS,
    PROBABILITY,
    PROBABILITY_MAR,
    TableNaming,
    pattern_labels,
)


def build_model(
    cases: Cases, layout: Layout, mechanism: Mechanism, departures: Sequence[Departure]
) -> pm.Model:
    naming, response = TableNaming(cases), ResponseModel(cases, layout, mechanism)
    patterns = response.patterns
    labels = pattern_labels(cases, layout.variables, patterns.codes)

    def publish(name: str, flat: Any) -> None:
        if cases.weights is not None:
            flat = flat * layout.scale.repeat(layout.width)
            flat = flat / flat.sum()
        table = flat.reshape(layout.shape).dimshuffle(layout.axes(cases.variables))
        pm.Deterministic(name, table, dims=naming.table_dims)

    check = ComparabilityCheck.of(mechanism, cases, response.depends_on_nothing)
    with graph_work(), pm.Model(coords={**naming.coords, PATTERN: labels}, model=None) as model:
        cells = pm.Dirichlet(CELLS, layout.prior)
        rates = response.rates(
            [_padded(pm.Dirichlet(one.name, np.ones(one.shape))) for one in response.indicators]
        )
        chances = patterns.totals(cells) * rates
        if cases.weights is None:
            counts = patterns.counts.astype(np.int64)
            total = marked(np.int64(cases.total), check)
            pm.Multinomial(PATTERN_COUNTS, total, chances, observed=counts, dims=PATTERN)
        else:  # pm.Multinomial would truncate the fractions
            (seen,) = patterns.counts.nonzero()
            mass = marked(patterns.counts[seen], check)
            pm.Potential(PATTERN_COUNTS, (mass * pt.log(chances[seen])).sum())

        if cases.weights is not None:
            cells = cells * layout.ratio
        if departures:
            publish(PROBABILITY_MAR, cells)
            values = [
                _padded(one.to_pymc(naming.name(one), naming.dims_of(one.axes)))
                for one in departures
            ]
            rates = rates[response.seen] * _calibration(layout, response)
            cells = Completer(layout, departures, layout.partial).extrapolate(cells, rates, values)
        publish(PROBABILITY, cells)
    return model


def _padded(tensor: Any) -> Any:
    size = math.prod(tensor.type.shape)
    return pt.ones(size + 1)[:size].set(tensor.ravel())


def _calibration(layout: Layout, response: ResponseModel) -> np.ndarray:
    """Factors that centre each pattern's rate on the cases that were recorded so.

    It is those cases that MNAR completes. The submodel's own rates would add its prior's
    pseudo-cases, and spread the cases evenly where it is too simple for the data.
    """
    means = []
    for indicator in response.indicators:
        posterior = indicator.posterior(response.patterns.counts)
        means.append(np.append(posterior / posterior.sum(axis=1, keepdims=True), 1))
    expected = layout.partial.totals(em_estimate(layout) * layout.totals.repeat(layout.width))
    return layout.partial.counts / expected / response.rates(means)[response.seen]
