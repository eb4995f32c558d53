"""One chain of data augmentation for a table's posterior, compiled.

The state is a vector g of unnormalised cells with density prod g^(a - 1) exp(-g) prod (B g)^n,
where a is the prior plus the complete cases, B marks the cells that each pattern allows, and n
counts the patterns' cases. Normalised, g has the table's posterior. A sweep is an imputation step,
a posterior step, and then the extra steps of ``moves``.

References
----------
Tanner, M. A. and Wong, W. H. (1987). The calculation of posterior distributions by data
augmentation. Journal of the American Statistical Association 82, 528-540.
Schafer, J. L. (1997). Analysis of Incomplete Multivariate Data, chapter 7. Chapman and Hall.
"""

import numpy as np

from ....core.dirichlet import TINY
from ....core.jit import compiled_strictly
from ...factors.tuning import MOST_CASES_DRAWN_SINGLY
from .moves import FlatPosterior, slice_move, swap_moves
from .thresholds import CEILING_FACTOR, CEILING_MARGIN, MOST_VARIABLES_MOVED

_LOG_TINY = np.log(TINY)


@compiled_strictly
def advance(
    posterior: FlatPosterior,
    state: np.ndarray,
    thin: int,
    out: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill each row of ``out`` with the state after ``thin`` more sweeps."""
    totals = np.empty(len(posterior.counts))
    counts, rate = np.empty((2, len(state))), np.empty(len(state))
    most_terms = 2**MOST_VARIABLES_MOVED
    cube = np.empty((most_terms, 2), dtype=np.int64)
    most_terms *= 1 + np.max(posterior.cell_starts[1:] - posterior.cell_starts[:-1])
    terms = np.empty((most_terms, 3))
    ceiling = CEILING_FACTOR * (posterior.known.sum() + posterior.counts.sum()) + CEILING_MARGIN
    _pattern_totals(posterior, state, totals)
    for row in range(len(out)):
        for _ in range(thin):
            _impute(posterior, state, totals, counts, rate, rng)
            _draw_cells(state, posterior.levels[-1], counts[1], counts[0], rate, rng)
            _pattern_totals(posterior, state, totals)
            swap_moves(posterior, state, totals, rng)
            for cell in range(len(state)):
                for _ in range(int(posterior.move_rates[cell] + rng.random())):
                    slice_move(posterior, state, totals, cell, ceiling, cube, terms, rng)
            _pattern_totals(posterior, state, totals)
        for cell in range(len(state)):
            out[row, cell] = state[cell]


@compiled_strictly
def _pattern_totals(posterior: FlatPosterior, state: np.ndarray, totals: np.ndarray) -> None:
    """Set ``totals`` to B g."""
    for pattern in range(len(totals)):
        total = 0.0
        for entry in range(posterior.starts[pattern], posterior.starts[pattern + 1]):
            total += state[posterior.cells[entry]]
        totals[pattern] = total


@compiled_strictly
def _impute(
    posterior: FlatPosterior,
    state: np.ndarray,
    totals: np.ndarray,
    counts: np.ndarray,
    rate: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The imputation step: divide each pattern's cases among its cells.

    Row 1 of ``counts`` gets the prior and the cases that record the last variable; row 0 the rest.
    A fractional count is rounded up. The excess f leaves a factor (B g)^-f, which is the integral
    of u^(f - 1) exp(-u B g) over one more latent variable u.
    """
    for cell in range(len(state)):
        counts[0, cell], counts[1, cell], rate[cell] = 0.0, posterior.known[cell], 1.0
    for pattern in range(len(totals)):
        shape = counts[posterior.recorded[pattern] >> posterior.axes[-1] & 1]
        first, last = posterior.starts[pattern], posterior.starts[pattern + 1] - 1
        left, mass = int(np.ceil(posterior.counts[pattern])), totals[pattern]
        if left > posterior.counts[pattern]:
            latent = rng.standard_gamma(left - posterior.counts[pattern]) / mass
            for entry in range(first, last + 1):
                rate[posterior.cells[entry]] += latent
        while left > MOST_CASES_DRAWN_SINGLY and first < last:
            cell = posterior.cells[first]
            taken = rng.binomial(left, state[cell] / max(mass, state[cell]))
            shape[cell] += taken
            left, mass, first = left - taken, mass - state[cell], first + 1
        if first == last:
            shape[posterior.cells[last]] += left
            continue
        for _ in range(left):
            entry, point = first, rng.random() * mass - state[posterior.cells[first]]
            while point > 0 and entry < last:
                entry += 1
                point -= state[posterior.cells[entry]]
            shape[posterior.cells[entry]] += 1


@compiled_strictly
def _draw_cells(
    state: np.ndarray,
    levels: int,
    recorded: np.ndarray,
    unrecorded: np.ndarray,
    rate: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The posterior step. Draw each row over the last variable as its shares and its total.

    ``unrecorded`` cases lack that variable. They inform the total alone, so they do not tie the
    shares to their old values. Where rates differ within a row, the shares are a Metropolis
    proposal; otherwise they are always accepted.
    """
    proposal = np.empty(levels)
    for start in range(0, len(state), levels):
        row = slice(start, start + levels)
        _gamma_ratios(recorded[row], proposal, rng)
        cases = unrecorded_cases = old_total = old_rated_total = new_total = new_rated_total = 0.0
        for level in range(levels):
            cell = start + level
            cases, unrecorded_cases = cases + recorded[cell], unrecorded_cases + unrecorded[cell]
            old_total += state[cell]
            old_rated_total += state[cell] * rate[cell]
            new_rated_total += proposal[level]
            proposal[level] /= rate[cell]
            new_total += proposal[level]
        minus_log_acceptance = unrecorded_cases * np.log(
            new_rated_total / new_total * (old_total / old_rated_total)
        )
        if minus_log_acceptance > 0 and minus_log_acceptance > rng.standard_exponential():
            proposal[:], new_rated_total = state[row], old_rated_total
        size = rng.standard_gamma(cases + unrecorded_cases) / new_rated_total
        for level in range(levels):
            state[start + level] = max(proposal[level] * size, TINY)


@compiled_strictly
def _gamma_ratios(shape: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> None:
    """Gamma draws up to a common factor, which keeps the largest from underflowing."""
    largest = -np.inf
    for at in range(len(shape)):
        out[at] = -rng.standard_exponential() / shape[at] if shape[at] < 1 else 0.0
        largest = max(largest, out[at])
    for at in range(len(shape)):
        log_factor = out[at] - largest
        if log_factor < _LOG_TINY:
            out[at] = 0.0
        else:
            out[at] = rng.standard_gamma(shape[at] + (shape[at] < 1)) * np.exp(log_factor)
