"""Run a tape at many points side by side, so that the processor does one step for several at once.

Each place becomes a run of ``LANES`` values. Arithmetic is a loop over them, and any other step is
handed to the ordinary machine. Steps that repeat each other, as like rows' do, are done once.
"""

import numpy as np

from ...core.jit import compiled_loop, inlined
from . import machine as m
from .passes import INPUTS, ONE

LANES = 16
"""With fewer, reading the steps takes most of the time. With more, the values outgrow the cache."""
LEAST_POINTS, MOST_STEPS = 4 * LANES, 250_000
"""Fewer points do not repay setting up. The values of a longer tape take over 64 MB a thread."""


class Lanes:
    """The steps of a tape with ``size`` unknowns, whose last ``terms`` are the likelihood's."""

    def __init__(self, steps: np.ndarray, values: np.ndarray, size: int, terms: int) -> None:
        steps, values = _as_products(steps, values)
        is_constant = np.ones(len(values), bool)
        is_constant[steps[:, 1]] = is_constant[INPUTS : INPUTS + size] = False
        is_constant[:INPUTS] = True
        bits, which = np.unique(values[is_constant].view(np.int64), return_inverse=True)
        renamed = np.empty(len(values), int)  # the constants, the unknowns, and then the results
        renamed[is_constant], renamed[INPUTS : INPUTS + size] = which, len(bits) + np.arange(size)
        self._steps = _distinct(steps, renamed.tolist(), len(bits) + size)
        self._constants, self._terms = bits.view(float).repeat(LANES), terms
        self._length = (len(bits) + size + len(self._steps)) * LANES

    @staticmethod
    def can_run(steps: np.ndarray) -> bool:
        """A table's entries must lie together, and so must those that Python is called with."""
        is_unsuited = np.isin(steps[:, 0], [m.LOOKUP, m.SEARCH, m.CALL])
        return len(steps) <= MOST_STEPS and not is_unsuited.any()

    def __call__(self, rows: np.ndarray, out: np.ndarray, gradients: np.ndarray) -> None:
        """Fill in the log prior and log likelihood (row, 2), and ``gradients`` unless empty."""
        values, slopes = np.empty(self._length), np.zeros(self._length * bool(len(gradients)))
        first = len(self._constants)
        values[:first] = self._constants
        middle, spare = len(self._steps) - self._terms, np.empty((LANES, 5), np.uint32)
        totals = np.empty((2, LANES))
        _at_rows(self._steps, middle, first, values, slopes, spare, totals, rows, out, gradients)


def _as_products(steps: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Write every sum, difference and product as a * b + c. Adding -0 changes no value."""
    found, (operation, _, a, b, _) = steps.astype(np.int64), steps.T
    minus_one, minus_zero = len(values), len(values) + 1
    forms = {
        m.ADD: (a, ONE, b),
        m.SUBTRACT: (b, minus_one, a),
        m.MULTIPLY: (a, b, minus_zero),
    }
    for kind, operands in forms.items():
        chosen = operation == kind
        found[chosen, 2:] = np.transpose(np.broadcast_arrays(*operands))[chosen]
    found[np.isin(operation, [m.SCALE_ADD, *forms]), 0] = m.MULTIPLY_ADD
    return found, np.append(values, [-1.0, -0.0])


def _distinct(steps: np.ndarray, renamed: list[int], first: int) -> np.ndarray:
    """The steps that repeat no earlier one, with each place as that of its first lane."""
    found: list[tuple[int, ...]] = []
    results: dict[tuple[int, ...], int] = {}
    for operation, out, a, b, c in steps.tolist():
        if operation >= m.FUNCTION:
            place, count = divmod(operation - m.FUNCTION, 4)
            operation = m.FUNCTION + 4 * LANES * renamed[place] + count
        key, new = (operation, renamed[a], renamed[b], renamed[c]), first + len(found)
        if operation not in (m.TERM, m.GUARD):
            renamed[out] = results.setdefault(key, new)
            if renamed[out] != new:
                continue
        found.append((operation, new, *key[1:]))
    return (np.reshape(found, (-1, 5)) * [1, *[LANES] * 4]).astype(np.uint32)


@inlined
def _operands(steps: np.ndarray, at: int) -> tuple[np.uint64, np.uint64, np.uint64, np.uint64]:
    step = steps[at]
    return np.uint64(step[1]), np.uint64(step[2]), np.uint64(step[3]), np.uint64(step[4])


@compiled_loop
def _spread(steps: np.ndarray, at: int, spare: np.ndarray) -> None:
    """One step as the ordinary machine's, for each lane."""
    for lane in range(len(spare)):
        spare[lane, 0] = steps[at, 0]
        for column in range(1, 5):
            spare[lane, column] = steps[at, column] + lane


@compiled_loop
def _forwards(steps: np.ndarray, values: np.ndarray, spare: np.ndarray, totals: np.ndarray) -> None:
    lanes = np.uint64(len(spare))  # a constant would be unrolled, and then not vectorised
    for at in range(len(steps)):
        operation, (out, a, b, c) = steps[at, 0], _operands(steps, at)
        if operation == m.MULTIPLY_ADD:
            for i in range(lanes):
                values[out + i] = values[a + i] * values[b + i] + values[c + i]
        elif operation == m.TERM:
            for i in range(lanes):
                totals[i] += values[a + i] * values[b + i] * values[c + i]
        elif operation == m.DIVIDE:
            for i in range(lanes):
                values[out + i] = values[a + i] / values[b + i]
        elif operation == m.EQUAL:
            for i in range(lanes):
                values[out + i] = values[a + i] == values[b + i]
        elif operation == m.SWITCH:
            for i in range(lanes):
                first, second = values[b + i], values[c + i]
                values[out + i] = first if values[a + i] else second
        elif operation == m.GUARD:
            for i in range(lanes):
                totals[i] = totals[i] if values[a + i] else -np.inf
        else:
            _spread(steps, at, spare)
            m.forwards(spare, 0, len(spare), values)


@compiled_loop
def _backwards(
    steps: np.ndarray, first: int, values: np.ndarray, slopes: np.ndarray, spare: np.ndarray
) -> None:
    """The places before the ``first`` are constants. A slope of 0 stays so beside a NaN."""
    lanes = np.uint64(len(spare))
    for at in range(len(steps) - 1, -1, -1):
        operation, (out, a, b, c) = steps[at, 0], _operands(steps, at)
        if operation == m.TERM:
            for own, other in ((a, b), (b, a)):
                for i in range(lanes if own >= first else np.uint64(0)):
                    slopes[own + i] += values[other + i] * values[c + i]
            continue
        if operation == m.MULTIPLY_ADD:
            for own, other in ((a, b), (b, a)):
                for i in range(lanes if own >= first else np.uint64(0)):
                    slope, factor = slopes[out + i], values[other + i]
                    slopes[own + i] += slope * factor if slope else 0.0
            for i in range(lanes if c >= first else np.uint64(0)):
                slopes[c + i] += slopes[out + i]
        elif operation == m.DIVIDE:
            for i in range(lanes):
                slope, result = slopes[out + i], values[out + i]
                share = slope / values[b + i]
                slopes[a + i] += share if slope else 0.0
                slopes[b + i] -= share * result if slope else 0.0
        elif operation == m.SWITCH:
            for i in range(lanes):
                slopes[(b if values[a + i] else c) + i] += slopes[out + i]
        elif operation != m.EQUAL and operation != m.GUARD:
            _spread(steps, at, spare)
            m.backwards(spare, values, slopes)
        for i in range(lanes):
            slopes[out + i] = 0.0


@compiled_loop
def _at_rows(
    steps: np.ndarray,
    middle: int,
    first: int,
    values: np.ndarray,
    slopes: np.ndarray,
    spare: np.ndarray,
    totals: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    gradients: np.ndarray,
) -> None:
    for start in range(0, len(rows), LANES):
        for lane in range(LANES):  # those left over repeat the last row
            row = rows[min(start + lane, len(rows) - 1)]
            totals[0, lane] = totals[1, lane] = 0.0
            for at in range(len(row)):
                values[first + at * LANES + lane] = row[at]
        _forwards(steps[:middle], values, spare, totals[0])
        _forwards(steps[middle:], values, spare, totals[1])
        if len(gradients):
            _backwards(steps, first, values, slopes, spare)
        for lane in range(min(LANES, len(rows) - start)):
            out[start + lane, 0], out[start + lane, 1] = totals[0, lane], totals[1, lane]
            for at in range(rows.shape[1] if len(gradients) else 0):
                place = first + at * LANES + lane
                gradients[start + lane, at], slopes[place] = slopes[place], 0.0
