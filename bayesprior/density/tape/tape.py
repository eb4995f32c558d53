"""A recorded log density: its slices, and its values and gradients in the form that NUTS takes."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numba import types
from pytensor.graph import Variable

from ...core.errors import ModelError
from ...core.isolation import graph_work
from ...core.jit import c_callback
from ...core.threads import in_threads
from ..numba_backend import SIGNATURE, BoundKernel, pointer
from . import machine as m
from .lanes import LEAST_POINTS, Lanes
from .lowering import Recorder
from .passes import INPUTS, ONE, ZERO, Slices, folded, needed, reached, terms_of
from .writer import MOST_STEPS, Places


def _recorded(
    points: Sequence[Variable],
    graphs: Sequence[Variable],
    given: Mapping[Variable, Any],
    are_densities: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray], list[Any]]:
    """The steps, the values, which of those vary, the graphs' places, and the callbacks."""
    sizes = [math.prod(point.type.shape) for point in points]
    recorder, pieces = Recorder(sum(sizes)), np.split(np.arange(sum(sizes)), np.cumsum(sizes))
    unknowns = {
        point: Places(INPUTS + piece.reshape(point.type.shape))
        for point, piece in zip(points, pieces, strict=False)
    }
    with graph_work():
        given = {**given, **unknowns}
        ends = (
            [recorder.record_density(one, given) for one in graphs]
            if are_densities
            else recorder.record(graphs, given)
        )
    steps, values = np.concatenate(recorder.steps), np.zeros(recorder.size)
    for first, constants in recorder.constants:
        values[first : first + len(constants)] = constants
    varies = np.zeros(len(values), bool)
    varies[INPUTS : INPUTS + sum(sizes)] = True
    count, alias = folded(steps, values, varies)
    return steps[:count], values, varies, [alias[end] for end in ends], recorder.callbacks


def evaluated(
    points: Sequence[Variable],
    graphs: Sequence[Variable],
    given: Mapping[Variable, Any],
    rows: np.ndarray,
    cores: int | None,
) -> list[np.ndarray]:
    """Any graphs at each row, on a tape of their own."""
    steps, values, _, ends, _callbacks = _recorded(points, graphs, given, False)
    places = np.concatenate([np.empty(0, int), *map(np.ravel, ends)])
    out = np.empty((len(rows), len(places)))
    rows = np.require(rows, float, ["C", "W"])
    blocks = zip(
        *(np.array_split(x, min(cores or 1, len(rows)) or 1) for x in (rows, out)), strict=True
    )
    in_threads(lambda x: m.at_each(steps, values.copy(), INPUTS, x[0], places, x[1]), blocks, cores)
    pieces = np.split(out, np.cumsum([end.size for end in ends]), axis=1)
    own = zip(graphs, ends, pieces, strict=False)
    return [x.reshape(-1, *end.shape).astype(graph.dtype, copy=False) for graph, end, x in own]


class Tape:
    """The log prior and the log likelihood, whose unknowns lie in ``values`` from ``INPUTS`` on.

    ``calls_back`` is whether some step runs in Python, and so is slow.
    """

    def __init__(
        self, points: Sequence[Variable], totals: Sequence[Variable], given: Mapping[Variable, Any]
    ) -> None:
        steps, values, varies, ends, self._callbacks = _recorded(points, totals, given, True)
        self.calls_back, parts, factors = bool(self._callbacks), [steps], [values]
        for end in ends:
            weights, products, guards = terms_of(steps, values, varies, int(end))
            is_fixed = (weights != 0) & ~varies
            constant = weights[is_fixed] @ values[is_fixed]
            own = np.flatnonzero((weights != 0) & varies)
            pairs = np.vstack([(ONE, ONE), np.c_[own, 0 * own + ONE], steps[products != 0, 2:4]])
            scales = np.concatenate([[constant], weights[own], products[products != 0]])
            scales, scale_of = np.unique(scales, return_inverse=True)
            guarded = np.flatnonzero(guards & (varies | (values == 0)))
            terms = np.full((len(scale_of) + len(guarded), 5), ZERO, np.uint32)
            terms[:, 0], terms[len(scale_of) :, 2] = m.GUARD, guarded
            terms[: len(scale_of), 0], terms[: len(scale_of), 2:4] = m.TERM, pairs
            terms[: len(scale_of), 4] = sum(map(len, factors)) + scale_of
            parts.append(terms)
            factors.append(scales)
        self.values, steps = np.concatenate(factors), np.concatenate(parts)
        self.steps = steps[needed(steps, len(self.values))]
        self._likelihood = len(self.steps) - len(parts[-1])
        self._size = sum(math.prod(point.type.shape) for point in points)

    def side_by_side(self, points: int) -> Lanes | None:
        """A quicker way to run it at so many points, if there is one."""
        return self._lanes if points >= LEAST_POINTS else None

    @cached_property
    def _lanes(self) -> Lanes | None:
        if not Lanes.can_run(self.steps):
            return None
        return Lanes(self.steps, self.values, self._size, len(self.steps) - self._likelihood)

    def reach(self, coordinates: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the steps that each run of coordinates bears on, and where those start."""
        places, starts = INPUTS + coordinates.astype(np.int64), starts.astype(np.int64)
        found, ends = reached(self.steps, len(self.values), places, starts, MOST_STEPS)
        if ends[-1] > MOST_STEPS:
            raise ModelError(
                "The model ties its blanks together so widely that moving each once would take "
                f"over {MOST_STEPS:,} steps. Let each term read fewer blanks."
            )
        order = np.arange(len(ends) - 1).repeat(np.diff(ends)) * len(self.steps) + found
        return np.sort(order) % len(self.steps), ends

    def slices(self, coordinates: np.ndarray, starts: np.ndarray) -> Slices:
        found, ends = self.reach(coordinates, starts)
        return Slices(self.steps[found], ends)

    def kernel(self) -> BoundKernel:
        lengths = np.array([self._size, len(self.values), len(self.steps), self._likelihood])
        return BoundKernel(_log_density, [lengths, self.values, self.steps], self)


@c_callback(SIGNATURE)
def _log_density(size: int, point: int, gradient: int, result: int, table: int) -> int:
    """As the compiled function of a model. Threads share the table, so each call has a copy."""
    addresses = numba.carray(pointer(table), 3, types.uint64)
    inputs, places, count, middle = numba.carray(pointer(addresses[0]), 4, types.int64)
    values = numba.carray(pointer(addresses[1]), places, types.float64).copy()
    steps = numba.carray(pointer(addresses[2]), (count, 5), types.uint32)
    x, out = (
        numba.carray(pointer(point), inputs, types.float64),
        numba.carray(pointer(result), 3, types.float64),
    )
    for at in range(inputs):
        values[INPUTS + at] = x[at]
    prior, likelihood = (
        m.forwards(steps, 0, middle, values),
        m.forwards(steps, middle, count, values),
    )
    total = out[0] = prior + likelihood
    if size == 0:
        out[1], out[2] = prior, likelihood
    if gradient:
        slopes, found = np.zeros(places), numba.carray(pointer(gradient), inputs, types.float64)
        m.backwards(steps, values, slopes)
        for at in range(inputs):
            found[at] = slopes[INPUTS + at]
            total += found[at]
    return 0 if math.isfinite(total) else 4
