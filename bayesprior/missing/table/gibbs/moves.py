"""Moves of the Gibbs sampler's state where data augmentation would crawl; see ``kernel``."""

from typing import NamedTuple

import numpy as np

from ....core.jit import compiled_strictly
from ...dirichlet import TINY

MOST_VARIABLES_MOVED = 5
SMALL_PRIOR = 0.5
_NEAR_EMPTY = 1e-3
_NEGLIGIBLE = 1e-12


class Problem(NamedTuple):
    """The posterior as flat arrays. ``recorded`` has a bit for each variable a pattern records."""

    known: np.ndarray
    counts: np.ndarray
    starts: np.ndarray
    cells: np.ndarray
    recorded: np.ndarray
    cell_starts: np.ndarray
    cell_patterns: np.ndarray
    axes: np.ndarray
    levels: np.ndarray
    strides: np.ndarray
    move_rates: np.ndarray
    swaps: np.ndarray


@compiled_strictly
def swap(problem: Problem, state: np.ndarray, totals: np.ndarray, rng: np.random.Generator) -> None:
    """Offer to exchange the contents of neighbouring cells that hold no complete case.

    Under a small prior, cases that fit several such cells gather in one, and augmentation alone
    would hardly ever move them to another. Half of the offers exchange a parallel pair as well,
    which turns a diagonal into the opposite one.
    """
    for first, second, bit in problem.swaps:
        if abs(state[second] - state[first]) < _NEAR_EMPTY or rng.random() < 0.25:
            continue  # the skip at random keeps the exchange from being periodic
        shift, at = 0, int(rng.random() * 2 * len(problem.axes))
        if at < len(problem.axes) and 1 << problem.axes[at] != bit:
            shift = _step_aside(problem, first, at, rng)
            if max(problem.known[first + shift], problem.known[second + shift]) >= SMALL_PRIOR:
                shift = 0
        cells = (first, second, first + shift, second + shift)
        before = (state[first], state[second], state[first + shift], state[second + shift])
        moved, gain = 4 if shift else 2, 0.0
        for at in range(moved):
            source, cell = problem.known[cells[at ^ 1]], cells[at]
            value, prior_gain = _carried(before[at ^ 1], source, problem.known[cell], rng)
            gain += prior_gain + _assign(problem, state, totals, cell, value, bit)
        if gain < -rng.standard_exponential():
            for at in range(moved):
                _assign(problem, state, totals, cells[at], before[at], bit)


@compiled_strictly
def _carried(
    value: float, source: float, target: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A value moved between cells with these priors, and the gain in log prior and Jacobian.

    A negligible value keeps its quantile instead, as its logarithm scales with 1 / prior.
    """
    if source == target or value > _NEGLIGIBLE:
        return value, (target - source) * np.log(value)
    depth = source * np.log(value / _NEGLIGIBLE)
    if value <= TINY:  # the true value is somewhere below the floor
        depth -= rng.standard_exponential()
    gain = np.log(source / target) + (target - source) * np.log(_NEGLIGIBLE)
    return max(_NEGLIGIBLE * np.exp(depth / target), TINY), gain


@compiled_strictly
def _assign(
    problem: Problem, state: np.ndarray, totals: np.ndarray, cell: int, value: float, bit: int
) -> float:
    """Set a cell; return the gain in log likelihood of the patterns that record ``bit``."""
    gain = 0.0
    for link in range(problem.cell_starts[cell], problem.cell_starts[cell + 1]):
        pattern = problem.cell_patterns[link]
        if problem.recorded[pattern] & bit:
            total = _rest(totals[pattern], state[cell]) + value
            gain += problem.counts[pattern] * np.log(total / totals[pattern])
            totals[pattern] = total
    state[cell] = value
    return gain


@compiled_strictly
def _step_aside(problem: Problem, cell: int, at: int, rng: np.random.Generator) -> int:
    """The distance from a cell to a random other level of one incomplete variable."""
    levels, stride = problem.levels[at], problem.strides[at]
    level = cell // stride % levels
    return ((level + 1 + int(rng.random() * (levels - 1))) % levels - level) * stride


@compiled_strictly
def _rest(whole: float, part: float) -> float:
    """The difference, or 0 where it is only rounding error."""
    return whole - part if whole - part > 1e-13 * whole else 0.0


@compiled_strictly
def move(
    problem: Problem,
    state: np.ndarray,
    totals: np.ndarray,
    anchor: int,
    ceiling: float,
    cube: np.ndarray,
    terms: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Resample along a line that adds to and takes from alternate corners of a cube of cells.

    The cube spans two levels of each of some variables. A pattern that lacks one of them keeps its
    total, so it cannot hold the move back, as it holds back data augmentation. With no variable
    the cube is the anchor alone, which trades with a slack below ``ceiling``.
    """
    size, spanned = _draw_cube(problem, anchor, cube, rng)
    low, high = np.inf, ceiling - state[anchor]
    for corner in range(size):
        if cube[corner, 1] == 0:
            low = min(low, state[cube[corner, 0]])
        else:
            high = min(high, state[cube[corner, 0]])
    if low + high < 1e-200:
        return

    # Each factor of the density is (rest + x)^power, where x is low on side 0 and high on side 1.
    # Those with no rest join the Jacobian in the powers at the two ends of the line.
    count, low_power, high_power = 0, 1.0, 1.0
    for corner in range(size):
        cell, side = cube[corner, 0], cube[corner, 1]
        free = high if side else low
        for link in range(problem.cell_starts[cell] - 1, problem.cell_starts[cell + 1]):
            if link < problem.cell_starts[cell]:
                whole, power = state[cell], problem.known[cell] - 1
            else:
                pattern = problem.cell_patterns[link]
                if problem.recorded[pattern] & spanned != spanned:
                    continue
                whole, power = totals[pattern], problem.counts[pattern]
            rest = _rest(whole, free)
            if rest == 0:
                low_power += power * (1 - side)
                high_power += power * side
            elif power < 0 and rest < _NEAR_EMPTY:
                return  # two near-empty cells would have to fill together
            else:
                terms[count, 0], terms[count, 1], terms[count, 2] = rest, power, side
                count += 1
    if min(low_power, high_power) <= 0:
        return
    new_low, new_high = _slice(low, high, low_power, high_power, size == 1, terms[:count], rng)

    for corner in range(size):
        cell = cube[corner, 0]
        old, new = (high, new_high) if cube[corner, 1] else (low, new_low)
        state[cell] = max(state[cell] - old + new, TINY)
        for link in range(problem.cell_starts[cell], problem.cell_starts[cell + 1]):
            pattern = problem.cell_patterns[link]
            if problem.recorded[pattern] & spanned == spanned:
                totals[pattern] = _rest(totals[pattern], old) + new


@compiled_strictly
def _draw_cube(
    problem: Problem, anchor: int, cube: np.ndarray, rng: np.random.Generator
) -> tuple[int, int]:
    """Write each corner's cell and side; return their number and the bits of the variables."""
    choices = len(problem.axes)
    wanted = int(rng.random() * (min(choices, MOST_VARIABLES_MOVED) + 1))
    if rng.random() < 0.25:  # pairs alone can move a pattern's cases between empty cells
        wanted = min(choices, 1)
    cube[0, 0], cube[0, 1] = anchor, 0
    size, spanned = 1, 0
    for at in range(choices):
        if rng.random() * (choices - at) >= wanted:
            continue
        shift = _step_aside(problem, anchor, at, rng)
        for corner in range(size):
            cube[size + corner, 0] = cube[corner, 0] + shift
            cube[size + corner, 1] = 1 - cube[corner, 1]
        size, spanned, wanted = 2 * size, spanned | 1 << problem.axes[at], wanted - 1
    return size, spanned


@compiled_strictly
def _slice(
    low: float,
    high: float,
    low_power: float,
    high_power: float,
    alone: bool,
    terms: np.ndarray,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Slice sampling by shrinkage (Neal 2003) of s = log(low / high), keeping low + high.

    Under a tiny prior a cell is either about zero, spread over a vast range of s, or holds cases.
    The slice is taken in a coordinate w that equals s while both ends hold a tenth of a case or
    more, and squeezes each tail into a stretch of like length, so that it can jump between them.
    """
    length = low + high
    log_length = np.log(length)
    edge = max(log_length + np.log(10), 2.0)
    low_rate, high_rate = min(low_power, 1.0), min(high_power, 1.0)
    low_tail, high_tail = (edge if low_rate < 1 else 0.5), (edge if high_rate < 1 else 0.5)

    s = np.log(low) - np.log(high)
    if low <= TINY:  # the true value is somewhere below the floor
        s -= rng.standard_exponential() / low_power
    elif high <= TINY:
        s += rng.standard_exponential() / high_power
    current = s
    if s < -edge:
        current = -edge + low_tail * np.expm1(low_rate * (s + edge))
    elif s > edge:
        current = edge - high_tail * np.expm1(high_rate * (edge - s))

    start, stop, w, level = -edge - low_tail, edge + high_tail, current, 0.0
    for attempt in range(100):
        density = 0.0
        if s < -edge:
            density -= np.log(low_tail * low_rate) + low_rate * (s + edge)
        elif s > edge:
            density -= np.log(high_tail * high_rate) + high_rate * (edge - s)
        odds = np.exp(-abs(s))
        log_larger, larger = -np.log1p(odds), length / (1 + odds)
        x, y = (larger * odds, larger) if s < 0 else (larger, larger * odds)
        density += low_power * (log_larger + min(s, 0)) + high_power * (log_larger - max(s, 0))
        density -= x if alone else 0.0
        for term in range(len(terms)):
            density += terms[term, 1] * np.log(terms[term, 0] + (y if terms[term, 2] else x))

        if attempt == 0:
            level = density - rng.standard_exponential()
        elif density > level:
            return max(x, TINY), max(y, TINY)
        elif w < current:
            start = w
        else:
            stop = w
        s = w = start + rng.random() * (stop - start)
        if w < -edge:
            s = -edge + np.log1p((w + edge) / low_tail) / low_rate
        elif w > edge:
            s = edge - np.log1p((edge - w) / high_tail) / high_rate
    return low, high
