"""An incomplete table as a PyMC model, with the missing cells summed out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...core.errors import DataError
from ...core.isolation import graph_work
from ...density.model.marks import marked
from ..comparability import ComparabilityCheck
from ..data.cases import Cases
from ..dirichlet import TINY
from ..indicators import ResponseModel
from ..linearised.pymc_rows import pseudo_counts
from ..linearised.rows import Shrinkage
from ..mechanisms import Mechanism
from .completed.estimator import selects
from .completion import Completer
from .estimators.em import em_estimate
from .layout import Layout
from .naming import (
    CELLS,
    PATTERN,
    PATTERN_COUNTS,
    PROBABILITY,
    PROBABILITY_MAR,
    RATE,
    RESPONSE_RATES,
    TableNaming,
    pattern_labels,
)
from .possible import PossiblePatterns


def build_model(
    cases: Cases,
    layout: Layout,
    mechanism: Mechanism,
    given: Sequence[str] = (),
    shrinkages: Sequence[Shrinkage | None] | None = None,
) -> pm.Model:
    """The margin of ``given`` is fixed. With ``shrinkages`` the prior is the learnt one."""
    for name in given:
        if cases.column(name).min() < 0:
            raise DataError(f"A margin fixed by design has no blanks, and {name!r} has some.")
    departures = mechanism.departures(cases)
    selected = [one for one in departures if one.kind == "odds" and selects(cases, departures)]
    moving = [one for one in departures if one not in selected]
    response = ResponseModel(cases, mechanism, [one.variable for one in selected])
    naming, possible = TableNaming(cases), PossiblePatterns(layout, response)
    patterns, axes = possible.patterns, layout.axes(tuple(given))
    group = patterns.position(axes, patterns.cell[patterns.starts[:-1]])
    order = np.argsort(group, kind="stable")
    labels = pattern_labels(cases, layout.variables, patterns.codes[order])
    cell_group = patterns.position(axes, np.arange(layout.cells))
    sizes = np.bincount(group, patterns.counts)

    def publish(name: str, flat: Any) -> None:
        if cases.weights is not None:
            flat = flat * layout.scale.repeat(layout.width)
            flat = flat / flat.sum()
        table = flat.reshape(layout.shape).dimshuffle(layout.axes(cases.variables))
        pm.Deterministic(name, table, dims=naming.table_dims)

    check = replace(
        ComparabilityCheck.of(mechanism, cases, response.depends_on_nothing),
        given=frozenset(given),
        selects=bool(selected),
    )
    with graph_work(), pm.Model(coords={**naming.coords, PATTERN: labels}, model=None) as model:
        within = _cells(cases, layout, cell_group, shrinkages)
        chances = response.to_pymc(RESPONSE_RATES, RATE, of_blanks=False)
        values = {
            one: one.to_pymc(naming.name(one), naming.dims_of(one.axes)) for one in departures
        }
        of_links = possible.link_rates(chances, {one: values[one] for one in selected})
        probabilities = patterns.by_pattern(within[patterns.cell] * of_links)
        if cases.weights is not None:  # pm.Multinomial would truncate the fractions
            (seen,) = patterns.counts.nonzero()
            mass = marked(patterns.counts[seen], check)
            pm.Potential(PATTERN_COUNTS, (mass * pt.log(probabilities[seen])).sum())
        else:
            shape = (len(sizes), -1) if given else (-1,)
            pm.Multinomial(
                PATTERN_COUNTS,
                marked(sizes.astype(np.int64).reshape(shape[:-1]), check),
                probabilities[order].reshape(shape),
                observed=patterns.counts[order].astype(np.int64).reshape(shape),
                dims=None if given else PATTERN,
            )

        cells = within * (sizes / sizes.sum())[cell_group] if given else within
        if moving and not selected:
            publish(PROBABILITY_MAR, cells)
            rates = possible.rates(chances)[possible.seen] * _calibration(layout, possible)
            padded = [_padded(values[one]) for one in moving]
            cells = Completer(layout, moving, layout.partial).extrapolate(cells, rates, padded)
        elif moving:
            padded = [_padded(values[one]) for one in moving]
            mass = cells[patterns.cell] * of_links + TINY
            shares = Completer(layout, moving, patterns).link_shares(mass, padded)[1]
            cells = patterns.by_cell(patterns.by_pattern(mass)[patterns.pattern] * shares)
        publish(PROBABILITY, cells)
    return model


def _cells(
    cases: Cases, layout: Layout, group: np.ndarray, shrinkages: Sequence[Shrinkage | None] | None
) -> Any:
    """The flat cells, summing to 1 in each group."""

    def by_group(name: str, prior: np.ndarray, own: np.ndarray) -> Any:
        if not own.any():
            return pm.Dirichlet(name, prior)
        order = np.argsort(own, kind="stable")
        rows = prior[order].reshape(own.max() + 1, -1)
        shares = pm.Dirichlet(name, rows) if rows.shape[1] > 1 else pt.ones(rows.shape)
        return shares.ravel()[np.argsort(order)]

    if shrinkages is None:
        return by_group(CELLS, layout.prior, group)
    cells = pt.ones(1)
    if layout.strata > 1:
        cells = by_group(
            f"{CELLS}_0", layout.rows(layout.prior).sum(axis=1), group[:: layout.width]
        )
    for at, shrinkage in enumerate(shrinkages, start=1):
        shape = layout.shape[: len(cases.always_observed) + at]
        if shape[-1] > 1:
            prior = pseudo_counts(f"{CELLS}_{at}_coefficients", shape, shrinkage)
            cells = (cells[:, None] * pm.Dirichlet(f"{CELLS}_{at}", prior)).ravel()
    return pm.Deterministic(CELLS, cells)


def answers_model(layout: Layout) -> pm.Model:
    """The cells alone, for a sampler: the indicator submodel does not change their posterior."""
    with graph_work(), pm.Model(model=None) as model:
        cells = pm.Dirichlet(CELLS, layout.known)
        if len(layout.partial):
            totals = layout.partial.totals(cells) + TINY
            pm.Potential(PATTERN_COUNTS, (layout.partial.counts * pt.log(totals)).sum())
    return model


def _padded(tensor: Any) -> Any:
    size = math.prod(tensor.type.shape)
    return pt.ones(size + 1)[:size].set(tensor.ravel())


def _calibration(layout: Layout, possible: PossiblePatterns) -> np.ndarray:
    """Factors that centre each pattern's rate on the cases that were recorded so.

    It is those cases that MNAR completes. The submodel's own rates would add its prior's
    pseudo-cases, and spread the cases evenly where it is too simple for the data.
    """
    posterior = 1 + possible.response.counts
    means = np.append(posterior / posterior.sum(axis=1, keepdims=True), 1)
    expected = layout.partial.totals(em_estimate(layout) * layout.totals.repeat(layout.width))
    return layout.partial.counts / expected / possible.rates(means)[possible.seen]
