"""Extra steps of the table's sampler, for posteriors in which data augmentation mixes slowly.

Each leaves the density of ``kernel`` unchanged. ``swap_moves`` is a Metropolis step between modes.
``slice_move`` is slice sampling (Neal 2003) along the basic moves of a contingency table, which
keep its margins (Diaconis and Sturmfels 1998).

References
----------
Diaconis, P. and Sturmfels, B. (1998). Algebraic algorithms for sampling from conditional
distributions. Annals of Statistics 26, 363-397.
Neal, R. M. (2003). Slice sampling. Annals of Statistics 31, 705-767.
"""

from typing import NamedTuple

import numpy as np

from ....core.dirichlet import TINY
from ....core.jit import compiled_strictly
from ...data.limits import MOST_STEPS, NEGLIGIBLE, ROUNDING
from .thresholds import (
    LINEAR_FROM_CASES,
    MOST_VARIABLES_MOVED,
    NARROWEST_LINEAR_RANGE,
    NEAR_EMPTY,
    PAIR_MOVE_RATE,
    SHORT_TAIL,
    SHORTEST_LINE,
    SMALL_PRIOR,
    SWAP_SKIP_RATE,
)


class FlatPosterior(NamedTuple):
    """A table's posterior as flat arrays, with a, B and n as in ``kernel``."""

    known: np.ndarray  # a, by cell
    counts: np.ndarray  # n, by pattern
    starts: np.ndarray  # B by rows: where each pattern starts in ``cells``
    cells: np.ndarray
    recorded: np.ndarray  # by pattern, a bit for each variable that it records
    cell_starts: np.ndarray  # B by columns: where each cell starts in ``cell_patterns``
    cell_patterns: np.ndarray
    axes: np.ndarray  # the incomplete variables, then their numbers of levels and their strides
    levels: np.ndarray
    strides: np.ndarray
    move_rates: np.ndarray  # by cell, the mean number of slice moves in a sweep
    swaps: np.ndarray  # rows of two cells, and the bit of the variable in which they differ


@compiled_strictly
def swap_moves(
    posterior: FlatPosterior, state: np.ndarray, totals: np.ndarray, rng: np.random.Generator
) -> None:
    """Metropolis proposals to exchange neighbouring cells that hold no complete case.

    Under a small prior, cases that fit several such cells gather in one, and augmentation alone
    would hardly ever move them to another. Half of the proposals exchange a parallel pair as well,
    which turns a diagonal into the opposite one.
    """
    for first, second, bit in posterior.swaps:
        if abs(state[second] - state[first]) < NEAR_EMPTY or rng.random() < SWAP_SKIP_RATE:
            continue
        shift, at = 0, int(rng.random() * 2 * len(posterior.axes))
        if at < len(posterior.axes) and 1 << posterior.axes[at] != bit:
            shift = _random_neighbour_offset(posterior, first, at, rng)
            if max(posterior.known[first + shift], posterior.known[second + shift]) >= SMALL_PRIOR:
                shift = 0
        cells = (first, second, first + shift, second + shift)
        before = (state[first], state[second], state[first + shift], state[second + shift])
        moved, gain = 4 if shift else 2, 0.0
        for at in range(moved):
            source, cell = posterior.known[cells[at ^ 1]], cells[at]
            value, log_prior_ratio = _swapped_value(
                before[at ^ 1], source, posterior.known[cell], rng
            )
            gain += log_prior_ratio + _assign(posterior, state, totals, cell, value, bit)
        if gain < -rng.standard_exponential():
            for at in range(moved):
                _assign(posterior, state, totals, cells[at], before[at], bit)


@compiled_strictly
def _swapped_value(
    value: float, source: float, target: float, rng: np.random.Generator
) -> tuple[float, float]:
    """A value moved between cells with these priors, and the gain in log prior and Jacobian.

    A negligible value keeps its quantile instead: only its prior shapes its density.
    """
    if source == target or value > NEGLIGIBLE:
        return value, (target - source) * np.log(value)
    log_quantile = source * np.log(value / NEGLIGIBLE)
    if value <= TINY:  # the true value is somewhere below the floor
        log_quantile -= rng.standard_exponential()
    gain = np.log(source / target) + (target - source) * np.log(NEGLIGIBLE)
    return max(NEGLIGIBLE * np.exp(log_quantile / target), TINY), gain


@compiled_strictly
def _assign(
    posterior: FlatPosterior,
    state: np.ndarray,
    totals: np.ndarray,
    cell: int,
    value: float,
    bit: int,
) -> float:
    """Set a cell; return the gain in log likelihood of the patterns that record ``bit``."""
    gain = 0.0
    for entry in range(posterior.cell_starts[cell], posterior.cell_starts[cell + 1]):
        pattern = posterior.cell_patterns[entry]
        if posterior.recorded[pattern] & bit:
            total = _remainder(totals[pattern], state[cell]) + value
            gain += posterior.counts[pattern] * np.log(total / totals[pattern])
            totals[pattern] = total
    state[cell] = value
    return gain


@compiled_strictly
def _random_neighbour_offset(
    posterior: FlatPosterior, cell: int, at: int, rng: np.random.Generator
) -> int:
    """The offset from a cell to one at a random other level of one incomplete variable."""
    levels, stride = posterior.levels[at], posterior.strides[at]
    level = cell // stride % levels
    return ((level + 1 + int(rng.random() * (levels - 1))) % levels - level) * stride


@compiled_strictly
def _remainder(whole: float, part: float) -> float:
    """The difference, or 0 where it is only rounding error."""
    return whole - part if whole - part > ROUNDING * whole else 0.0


@compiled_strictly
def slice_move(
    posterior: FlatPosterior,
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
    total, so its cases do not shorten the step, as they do in data augmentation. With no variable
    the cube is the anchor alone, which then varies between 0 and ``ceiling``.
    """
    size, spanned = _draw_cube(posterior, anchor, cube, rng)
    low, high = np.inf, ceiling - state[anchor]
    for corner in range(size):
        if cube[corner, 1] == 0:
            low = min(low, state[cube[corner, 0]])
        else:
            high = min(high, state[cube[corner, 0]])
    if low + high < SHORTEST_LINE:
        return

    # Each factor of the density is (rest + x)^power, where x is low on side 0 and high on side 1.
    # A factor whose rest is 0 adds to low_power or high_power, which start at the Jacobian's 1.
    count, low_power, high_power = 0, 1.0, 1.0
    for corner in range(size):
        cell, side = cube[corner, 0], cube[corner, 1]
        free = high if side else low
        for entry in range(posterior.cell_starts[cell] - 1, posterior.cell_starts[cell + 1]):
            if entry < posterior.cell_starts[cell]:
                whole, power = state[cell], posterior.known[cell] - 1
            else:
                pattern = posterior.cell_patterns[entry]
                if posterior.recorded[pattern] & spanned != spanned:
                    continue
                whole, power = totals[pattern], posterior.counts[pattern]
            rest = _remainder(whole, free)
            if rest == 0:
                low_power += power * (1 - side)
                high_power += power * side
            elif power < 0 and rest < NEAR_EMPTY:
                return  # two near-empty cells would have to fill together
            else:
                terms[count, 0], terms[count, 1], terms[count, 2] = rest, power, side
                count += 1
    if min(low_power, high_power) <= 0:
        return
    new_low, new_high = _slice_sample(
        low, high, low_power, high_power, size == 1, terms[:count], rng
    )

    for corner in range(size):
        cell = cube[corner, 0]
        old, new = (high, new_high) if cube[corner, 1] else (low, new_low)
        state[cell] = max(state[cell] - old + new, TINY)
        for entry in range(posterior.cell_starts[cell], posterior.cell_starts[cell + 1]):
            pattern = posterior.cell_patterns[entry]
            if posterior.recorded[pattern] & spanned == spanned:
                totals[pattern] = _remainder(totals[pattern], old) + new


@compiled_strictly
def _draw_cube(
    posterior: FlatPosterior, anchor: int, cube: np.ndarray, rng: np.random.Generator
) -> tuple[int, int]:
    """Write each corner's cell and side; return their number and the bits of the variables."""
    choices = len(posterior.axes)
    wanted = int(rng.random() * (min(choices, MOST_VARIABLES_MOVED) + 1))
    if rng.random() < PAIR_MOVE_RATE:
        wanted = min(choices, 1)
    cube[0, 0], cube[0, 1] = anchor, 0
    size, spanned = 1, 0
    for at in range(choices):
        if rng.random() * (choices - at) >= wanted:
            continue
        shift = _random_neighbour_offset(posterior, anchor, at, rng)
        for corner in range(size):
            cube[size + corner, 0] = cube[corner, 0] + shift
            cube[size + corner, 1] = 1 - cube[corner, 1]
        size, spanned, wanted = 2 * size, spanned | 1 << posterior.axes[at], wanted - 1
    return size, spanned


@compiled_strictly
def _slice_sample(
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
    The slice is taken in a coordinate w that equals s while both ends hold ``LINEAR_FROM_CASES``
    or more, and compresses each tail to a similar length, so that one step can cross between them.
    """
    length = low + high
    log_length = np.log(length)
    edge = max(log_length + np.log(1 / LINEAR_FROM_CASES), NARROWEST_LINEAR_RANGE)
    low_rate, high_rate = min(low_power, 1.0), min(high_power, 1.0)
    low_tail = edge if low_rate < 1 else SHORT_TAIL
    high_tail = edge if high_rate < 1 else SHORT_TAIL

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
    for attempt in range(MOST_STEPS):
        log_density = 0.0
        if s < -edge:
            log_density -= np.log(low_tail * low_rate) + low_rate * (s + edge)
        elif s > edge:
            log_density -= np.log(high_tail * high_rate) + high_rate * (edge - s)
        odds = np.exp(-abs(s))
        log_larger, larger = -np.log1p(odds), length / (1 + odds)
        x, y = (larger * odds, larger) if s < 0 else (larger, larger * odds)
        log_density += low_power * (log_larger + min(s, 0)) + high_power * (log_larger - max(s, 0))
        log_density -= x if alone else 0.0
        for term in range(len(terms)):
            log_density += terms[term, 1] * np.log(terms[term, 0] + (y if terms[term, 2] else x))

        if attempt == 0:
            level = log_density - rng.standard_exponential()
        elif log_density > level:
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
