"""Run a tape forwards for its log density, and backwards for the gradient.

A step is a row (operation, result, a, b, c), whose last four are places in one array of values.
Unused operands point at the first place, which holds 0.

References
----------
Griewank, A. and Walther, A. (2008). Evaluating Derivatives, second edition. SIAM.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ...core.jit import compiled_loop, inlined

SCALE_ADD, MULTIPLY_ADD, ADD, SUBTRACT, MULTIPLY, DIVIDE, SWITCH, POWER, MAXIMUM = range(9)
EXP, LOG, LOG1P, SOFTPLUS, SQRT, LESS, AT_MOST, EQUAL, AND, FLOOR, SIGMOID, SINE = range(9, 21)
LOOKUP, SEARCH = 21, 22
"""In the constants from b to c: the entry at index a, and how many are at most a."""
TERM, GUARD = 23, 24
"""Add a * b * c to the log density; make the density 0 unless a holds."""
PASS, CALL, RECEIVE = 25, 26, 27
"""Copy a for the Python function whose address is b; call it; stand for one of its results."""
FUNCTION = 32
"""From here on: 4 times the place of a C function's address, plus its number of arguments."""

_DIFFERENCE = 1e-5  # the cube root of the precision, which balances truncation against rounding


@intrinsic
def _called(context: Any, address: Any, arguments: Any) -> tuple[Any, Callable]:
    """A function of some doubles and a last integer, as Cython exports SciPy's."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        count, double = len(arguments), ir.DoubleType()
        kind = ir.FunctionType(double, [*[double] * count, ir.IntType(32)])
        pointer = builder.inttoptr(builder.fptoui(given[0], ir.IntType(64)), kind.as_pointer())
        own = [builder.extract_value(given[1], at) for at in range(count)]
        return builder.call(pointer, [*own, ir.IntType(32)(0)])

    return types.float64(types.float64, arguments), generate


@compiled_loop
def _function(operation: int, values: np.ndarray, a: float, b: float, c: float) -> float:
    place, count = divmod(operation - FUNCTION, 4)
    if count == 1:
        return _called(values[place], (a,))
    return _called(values[place], (a, b)) if count == 2 else _called(values[place], (a, b, c))


@inlined
def _count_at_most(values: np.ndarray, first: int, last: int, value: float) -> int:
    low, high = first, last + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if values[middle] <= value else (low, middle)
    return low - first


@compiled_loop
def forwards(steps: np.ndarray, first: int, last: int, values: np.ndarray) -> float:
    """Run some steps, and return the sum of their terms."""
    total = 0.0
    for at in range(np.uint64(first), np.uint64(last)):
        operation, out = steps[at, 0], steps[at, 1]
        a, b, c = values[steps[at, 2]], values[steps[at, 3]], values[steps[at, 4]]
        if operation <= MULTIPLY_ADD:
            values[out] = a * b + c
        elif operation == TERM:
            total += a * b * c
        elif operation == ADD:
            values[out] = a + b
        elif operation == SUBTRACT:
            values[out] = a - b
        elif operation == MULTIPLY:
            values[out] = a * b
        elif operation == DIVIDE:
            values[out] = a / b
        elif operation == SWITCH:
            values[out] = b if a else c
        elif operation == POWER:
            values[out] = a**b
        elif operation == MAXIMUM:
            values[out] = a if a > b or math.isnan(a) else b
        elif operation == EXP:
            values[out] = math.exp(a)
        elif operation == LOG:
            values[out] = math.log(a)
        elif operation == LOG1P:
            values[out] = math.log1p(a)
        elif operation == SOFTPLUS:
            values[out] = math.log1p(math.exp(-abs(a))) + (0.0 if a < 0 else a)
        elif operation == SIGMOID:
            values[out] = 1 / (1 + math.exp(-a))
        elif operation == SQRT:
            values[out] = math.sqrt(a)
        elif operation == LESS:
            values[out] = a < b
        elif operation == AT_MOST:
            values[out] = a <= b
        elif operation == EQUAL:
            values[out] = a == b
        elif operation == AND:
            values[out] = a != 0 and b != 0
        elif operation == FLOOR:
            values[out] = np.floor(a)
        elif operation == SINE:
            values[out] = math.sin(a)
        elif operation == LOOKUP:
            start, stop = np.int64(steps[at, 3]), np.int64(steps[at, 4]) + 1
            place = a + (stop if a < 0 else start)
            values[out] = values[int(place)] if start <= place < stop else np.nan
        elif operation == SEARCH:
            values[out] = _count_at_most(values, np.int64(steps[at, 3]), np.int64(steps[at, 4]), a)
        elif operation == GUARD:
            total = total if a else -np.inf
        elif operation == PASS:
            values[out] = a
        elif operation == CALL:
            _called(b, (float(values.ctypes.data), 0.0))
        elif operation >= FUNCTION:
            values[out] = _function(np.int64(operation), values, a, b, c)
    return total


@compiled_loop
def backwards(steps: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    """After ``forwards``, add the gradient to the inputs' ``slopes``, and clear the results'."""
    for at in range(len(steps) - 1, -1, -1):
        step = steps[np.uint64(at)]
        operation, out, i, j, k = step[0], step[1], step[2], step[3], step[4]
        a, b, c, slope = values[i], values[j], values[k], slopes[out]
        if operation == TERM:
            slopes[i] += b * c
            slopes[j] += a * c
            continue
        if operation == CALL:
            _called(b, (float(values.ctypes.data), float(slopes.ctypes.data)))
        if slope == 0 or operation == RECEIVE:  # a branch not taken may hold NaN
            continue
        slopes[out] = 0
        if operation == SCALE_ADD:
            slopes[i] += slope * b
            slopes[k] += slope
        elif operation == MULTIPLY_ADD:
            slopes[i] += slope * b
            slopes[j] += slope * a
            slopes[k] += slope
        elif operation == ADD:
            slopes[i] += slope
            slopes[j] += slope
        elif operation == SUBTRACT:
            slopes[i] += slope
            slopes[j] -= slope
        elif operation == MULTIPLY:
            slopes[i] += slope * b
            slopes[j] += slope * a
        elif operation == DIVIDE:
            slopes[i] += slope / b
            slopes[j] -= slope / b * values[out]
        elif operation == SWITCH:
            slopes[j if a else k] += slope
        elif operation == POWER:
            lower, log = (values[out] / a, math.log(abs(a))) if a else (a ** (b - 1), 0.0)
            slopes[i] += slope * b * lower
            slopes[j] += slope * values[out] * log
        elif operation == MAXIMUM:
            slopes[i if a > b else j] += slope
        elif operation == EXP:
            slopes[i] += slope * values[out]
        elif operation == LOG:
            slopes[i] += slope / a
        elif operation == LOG1P:
            slopes[i] += slope / (1 + a)
        elif operation == SOFTPLUS:
            slopes[i] += slope / (1 + math.exp(-a))
        elif operation == SIGMOID:
            slopes[i] += slope * values[out] * (1 - values[out])
        elif operation == SQRT:
            slopes[i] += slope / (2 * values[out])
        elif operation == SINE:
            slopes[i] += slope * math.cos(a)
        elif operation == PASS:
            slopes[i] += slope
        elif operation >= FUNCTION:
            for own in range((operation - FUNCTION) % 4):
                here = values[step[2 + own]]
                change = _DIFFERENCE * (min(abs(here), max(abs(1 - here), 1e-6)) or 1.0)
                da, db, dc = change * (own == 0), change * (own == 1), change * (own == 2)
                rise = _function(np.int64(operation), values, a + da, b + db, c + dc)
                rise -= _function(np.int64(operation), values, a - da, b - db, c - dc)
                if not math.isnan(rise):
                    slopes[step[2 + own]] += slope * rise / (2 * change)


@compiled_loop
def value_and_gradient(
    steps: np.ndarray, values: np.ndarray, slopes: np.ndarray, places: np.ndarray, x: np.ndarray
) -> float:
    """The log density with ``x`` at some places, whose ``slopes`` are then its gradient."""
    for at in range(len(places)):
        values[places[at]], slopes[places[at]] = x[at], 0.0
    total = forwards(steps, 0, len(steps), values)
    if math.isfinite(total):
        backwards(steps, values, slopes)
    return total


@compiled_loop
def at_each(
    steps: np.ndarray,
    values: np.ndarray,
    first: int,
    rows: np.ndarray,
    places: np.ndarray,
    out: np.ndarray,
) -> None:
    """Put each row among the values from the ``first`` on, and read some places into ``out``."""
    for row in range(len(rows)):
        for at in range(rows.shape[1]):
            values[first + at] = rows[row, at]
        forwards(steps, 0, len(steps), values)
        for at in range(len(places)):
            out[row, at] = values[places[at]]
