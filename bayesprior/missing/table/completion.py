"""Applies odds and shares to a table: moves the unrecorded mass from where MAR puts it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..departures import Departure
from ..dirichlet import TINY, log_gamma_draws
from .estimators.em import em_estimate, em_steps
from .estimators.exact import exact_rates
from .layout import Layout
from .patterns import Adder, Patterns

_NUMBERS_AT_ONCE = 1_000_000  # 8 MB a temporary array


class Completer:
    """Divides each incomplete pattern among its cells.

    Arrays run over cells, patterns or links on axis 0, and over draws on axis 1. The same
    arithmetic serves a PyMC model's tensors, which have no axis of draws.
    """

    def __init__(self, layout: Layout, departures: Sequence[Departure], patterns: Patterns) -> None:
        self.departures, self.patterns = departures, patterns
        self.places = []  # of each link in a departure's padded values
        segment = patterns.pattern
        for departure in departures:
            axes = layout.axes(departure.axes)
            lacking = patterns.missing[patterns.pattern, axes[-1]]
            place = patterns.position(axes, patterns.cell)
            self.places.append(np.where(lacking, place, departure.values.size))
            if departure.kind == "shares":
                levels = layout.shape[axes[-1]]
                segment = np.unique(segment * levels + place % levels, return_inverse=True)[1]
        # A segment is a pattern with the variables that have shares filled in.
        self.segment, self.by_segment = segment, Adder(segment, segment.max(initial=-1) + 1)

    def padded(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each departure's values (draw, *by, level) as (place, draw), with a last row of 1."""
        padded = []
        for departure, array in zip(self.departures, values, strict=True):
            if departure.kind == "odds":  # so that products of odds cannot overflow
                array = array / np.maximum(array.max(axis=-1, keepdims=True), TINY)
            padded.append(np.vstack([array.reshape(len(array), -1).T, np.ones(len(array))]))
        return padded

    def link_shares(self, weights: Any, padded: Sequence[Any]) -> tuple[Any, Any]:
        """Each link's share of its segment and of its pattern, from its weight under MAR."""
        stated = 1
        for departure, values, place in zip(self.departures, padded, self.places, strict=True):
            if departure.kind == "odds":
                weights = weights * values[place]
            else:
                stated = stated * values[place]
        within = weights / self.by_segment(weights)[self.segment]
        return within, within * stated

    def shares(self, cells: np.ndarray, values: Sequence[np.ndarray]) -> np.ndarray:
        """Each link's share of its pattern, from MAR's cells (cell, draw)."""
        return self.link_shares(np.maximum(cells, TINY)[self.patterns.cell], self.padded(values))[1]

    def extrapolate(self, cells: Any, rates: Any, padded: Sequence[Any]) -> Any:
        """Move the mass that goes unrecorded from where MAR puts it to where the departures do.

        ``rates`` is the chance that a case that fits each pattern is recorded as that pattern.
        """
        patterns = self.patterns
        unrecorded = patterns.by_cell(rates[patterns.pattern])
        weights = (cells / unrecorded.clip(1, np.inf) + TINY)[patterns.cell]
        mass = (rates * patterns.by_pattern(weights))[patterns.pattern]
        moved = patterns.by_cell(mass * self.link_shares(weights, padded)[1])
        return cells * (1 - unrecorded.clip(0, 1)) + moved


def chunks(size: int, width: int) -> Iterator[slice]:
    """Stretches of draws, few enough at a time that arrays of this width stay small."""
    step = max(_NUMBERS_AT_ONCE // max(width, 1), 1)
    return (slice(start, min(start + step, size)) for start in range(0, size, step))


def extrapolated_draws(
    layout: Layout,
    departures: Sequence[Departure],
    mar: np.ndarray,
    values: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Turn MAR's draws (draw, cell) within strata into MNAR's."""
    completer = Completer(layout, departures, layout.partial)
    estimate = em_estimate(layout)
    draws = np.empty_like(mar)
    for chunk in chunks(len(mar), len(layout.partial.cell) + layout.cells):
        size = chunk.stop - chunk.start
        if layout.is_monotone:
            rates = exact_rates(layout, size, rng)
        else:
            rates = _bootstrap_rates(layout, estimate, size, rng)
        padded = completer.padded([array[chunk] for array in values])
        draws[chunk] = completer.extrapolate(mar[chunk].T, rates, padded).T
    return draws


def _bootstrap_rates(
    layout: Layout, estimate: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws (pattern, size) of the rates of the fullest MAR model of non-response.

    The likelihood factorises, so they are independent of the cells. Each is the rate that EM
    finds in a Bayesian bootstrap of the patterns, which for monotone data is their posterior.
    """
    patterns, blank = layout.informative, layout.is_blank
    known, partial = (
        np.exp(log_gamma_draws(counts, (size,), rng).T, order="C") + TINY
        for counts in (layout.known, layout.partial.counts)
    )
    by_stratum = Adder(layout.stratum, layout.strata)
    complete = known.reshape(layout.strata, layout.width, size).sum(axis=1)
    informative_total = complete + by_stratum(partial * ~blank[:, None])
    total = complete + by_stratum(partial)

    start = estimate[:, None] * informative_total.repeat(layout.width, axis=0) + TINY
    cells = em_steps(patterns, known, partial[~blank], start)
    partial[~blank] *= informative_total[layout.stratum[~blank]] / patterns.totals(cells)
    return partial / total[layout.stratum]
