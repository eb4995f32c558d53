"""The compiled steps of the Gibbs sampler.

The state is a vector g of unnormalised cells with density prod g^(a - 1) exp(-g) prod (B g)^n,
where a is the prior plus the complete cases and B marks the cells that each pattern allows.
Normalised, g has the table's posterior.
"""

import numpy as np

from ....core.jit import compiled_strictly
from ...dirichlet import TINY
from .moves import MOST_VARIABLES_MOVED, Problem, move, swap

_FEW_CASES = 4
_LOG_TINY = np.log(TINY)


@compiled_strictly
def advance(
    problem: Problem, state: np.ndarray, thin: int, out: np.ndarray, rng: np.random.Generator
) -> None:
    """Fill each row of ``out`` with the state after ``thin`` more sweeps."""
    totals = np.empty(len(problem.counts))
    counts, rate = np.empty((2, len(state))), np.empty(len(state))
    most_terms = 2**MOST_VARIABLES_MOVED
    cube = np.empty((most_terms, 2), dtype=np.int64)
    most_terms *= 1 + np.max(problem.cell_starts[1:] - problem.cell_starts[:-1])
    terms = np.empty((most_terms, 3))
    ceiling = 2 * (problem.known.sum() + problem.counts.sum()) + 100
    _add_up(problem, state, totals)
    for row in range(len(out)):
        for _ in range(thin):
            _augment(problem, state, totals, counts, rate, rng)
            _redraw(state, problem.levels[-1], counts[1], counts[0], rate, rng)
            _add_up(problem, state, totals)
            swap(problem, state, totals, rng)
            for cell in range(len(state)):
                for _ in range(int(problem.move_rates[cell] + rng.random())):
                    move(problem, state, totals, cell, ceiling, cube, terms, rng)
            _add_up(problem, state, totals)
        for cell in range(len(state)):
            out[row, cell] = state[cell]


@compiled_strictly
def _add_up(problem: Problem, state: np.ndarray, totals: np.ndarray) -> None:
    for pattern in range(len(totals)):
        total = 0.0
        for link in range(problem.starts[pattern], problem.starts[pattern + 1]):
            total += state[problem.cells[link]]
        totals[pattern] = total


@compiled_strictly
def _augment(
    problem: Problem,
    state: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    rate: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Data augmentation (Tanner and Wong 1987): divide each pattern's cases among its cells.

    Row 1 of ``counts`` gets the prior and the cases that record the last variable; row 0 the rest.
    A fractional count is rounded up. The excess f leaves a factor (B g)^-f, which is the integral
    of u^(f - 1) exp(-u B g) over one more latent variable u.
    """
    for cell in range(len(state)):
        counts[0, cell], counts[1, cell], rate[cell] = 0.0, problem.known[cell], 1.0
    for pattern in range(len(totals)):
        shape = counts[problem.recorded[pattern] >> problem.axes[-1] & 1]
        first, last = problem.starts[pattern], problem.starts[pattern + 1] - 1
        left, mass = int(np.ceil(problem.counts[pattern])), totals[pattern]
        if left > problem.counts[pattern]:
            latent = rng.standard_gamma(left - problem.counts[pattern]) / mass
            for link in range(first, last + 1):
                rate[problem.cells[link]] += latent
        while left > _FEW_CASES and first < last:
            cell = problem.cells[first]
            taken = rng.binomial(left, state[cell] / max(mass, state[cell]))
            shape[cell] += taken
            left, mass, first = left - taken, mass - state[cell], first + 1
        if first == last:
            shape[problem.cells[last]] += left
            continue
        for _ in range(left):
            link, point = first, rng.random() * mass - state[problem.cells[first]]
            while point > 0 and link < last:
                link += 1
                point -= state[problem.cells[link]]
            shape[problem.cells[link]] += 1


@compiled_strictly
def _redraw(
    state: np.ndarray,
    levels: int,
    told: np.ndarray,
    untold: np.ndarray,
    rate: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw each row of cells, which runs over the last variable, as its shares and its total.

    Cases that lack that variable inform the total alone, so however many there are, they do not
    tie the shares to their old values. Where rates differ within a row, the shares are a
    Metropolis proposal; otherwise they are always accepted.
    """
    fresh = np.empty(levels)
    for start in range(0, len(state), levels):
        row = slice(start, start + levels)
        _gamma_ratios(told[row], fresh, rng)
        cases = lacking = old_total = old_load = new_total = new_load = 0.0
        for level in range(levels):
            cell = start + level
            cases, lacking = cases + told[cell], lacking + untold[cell]
            old_total, old_load = old_total + state[cell], old_load + state[cell] * rate[cell]
            new_load += fresh[level]
            fresh[level] /= rate[cell]
            new_total += fresh[level]
        loss = lacking * np.log(new_load / new_total * (old_total / old_load))
        if loss > 0 and loss > rng.standard_exponential():
            fresh[:], new_load = state[row], old_load
        size = rng.standard_gamma(cases + lacking) / new_load
        for level in range(levels):
            state[start + level] = max(fresh[level] * size, TINY)


@compiled_strictly
def _gamma_ratios(shape: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> None:
    """Gamma draws up to a common factor, which keeps the largest from underflowing."""
    largest = -np.inf
    for at in range(len(shape)):
        out[at] = -rng.standard_exponential() / shape[at] if shape[at] < 1 else 0.0
        largest = max(largest, out[at])
    for at in range(len(shape)):
        depth = out[at] - largest
        if depth < _LOG_TINY:
            out[at] = 0.0
        else:
            out[at] = rng.standard_gamma(shape[at] + (shape[at] < 1)) * np.exp(depth)
