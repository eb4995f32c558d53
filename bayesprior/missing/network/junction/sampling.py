"""Random completions from a compiled junction tree, for Gibbs sampling and imputation.

After the upward pass, each clique draws its variable given those drawn nearer the root (Dawid
1992). Cases that have agreed so far are drawn together, as one multinomial.

References
----------
Dawid, A. P. (1992). Applications of a general propagation algorithm for probabilistic expert
systems. Statistics and Computing 2, 25-36.
Tanner, M. A. and Wong, W. H. (1987). The calculation of posterior distributions by data
augmentation. Journal of the American Statistical Association 82, 528-540.
"""

import numpy as np

from ....core.dirichlet import TINY
from ....core.jit import compiled, compiled_loop, inlined
from ...factors.tuning import MOST_CASES_DRAWN_SINGLY
from .schedule import (
    INPUTS,
    VARIABLE,
    MessageSchedule,
    PassBuffers,
    allocate_buffers,
    at,
    block_arrays,
    distribute_counts,
    header_of,
    input_of,
    multiply_inputs,
    sum_out,
    upward,
)


@compiled
def augment(
    schedule: MessageSchedule,
    cells: np.ndarray,
    cases: np.ndarray,
    prior: np.ndarray,
    row_offsets: np.ndarray,
    rng: np.random.Generator,
    thin: int,
    kept: np.ndarray,
) -> None:
    """Data augmentation (Tanner and Wong 1987): complete the cases, then draw the tables.

    ``cells`` is the chain's state, changed in place; every ``thin``-th state goes into ``kept``.
    Cells past those of ``prior`` belong to factors that are not tables, and stay as they are.
    """
    buffers = allocate_buffers(schedule)
    counts = buffers.counts
    for sweep in range(len(kept) * thin):
        for block in range(len(schedule.root_blocks) - 1):
            in_logs = upward(schedule, block, cells, buffers)
            _downward_sampled(schedule, block, cases, buffers, in_logs, rng)
        for row in range(len(row_offsets) - 1):
            _dirichlet(counts, prior, cells, row_offsets[row], row_offsets[row + 1], rng)
        for cell in range(len(cells)):
            counts[cell] = 0.0
        if (sweep + 1) % thin == 0:
            for cell in range(len(prior)):
                kept[sweep // thin, cell] = cells[cell]


@compiled_loop
def _downward_sampled(
    schedule: MessageSchedule,
    block: int,
    cases: np.ndarray,
    buffers: PassBuffers,
    in_logs: bool,
    rng: np.random.Generator,
) -> None:
    """Add the counts of one random completion of a block's cases to those of the cells."""
    records, layouts, record_starts, roots, first_root = block_arrays(schedule, block)
    values, counts, weights = buffers
    for root in range(len(roots)):
        counts[roots[root]] += cases[first_root + root]
    for record in record_starts[::-1]:
        levels, entries, chunks, message = header_of(records, record)
        for chunk in range(chunks):
            for entry in range(entries):
                cases_here = counts[at(message + chunk * entries + entry)]
                if cases_here == 0:
                    continue
                counts[at(message + chunk * entries + entry)] = 0.0
                first, last = entry * levels, (entry + 1) * levels
                multiply_inputs(
                    records, layouts, record, chunk, first, last, values, weights, in_logs
                )
                total = sum_out(weights, first, last, in_logs)[0]
                if cases_here > MOST_CASES_DRAWN_SINGLY:
                    _multinomial(weights, first, last, int(cases_here), rng)
                    distribute_counts(records, layouts, record, chunk, first, last, weights, counts)
                    continue
                for _ in range(int(cases_here)):
                    cell = _inverse_cdf(weights, first, last, rng.random() * total)
                    for item in range(records[at(record + INPUTS)]):
                        start, layout = input_of(records, layouts, record, item, chunk)
                        counts[at(start + layouts[at(layout + cell)])] += 1.0


@inlined
def _inverse_cdf(weights: np.ndarray, first: int, last: int, point: float) -> int:
    """The cell at which the cumulative weight passes ``point``."""
    cell = first
    for passed in range(first, last - 1):
        point -= weights[at(passed)]
        cell += point >= 0
    return cell


@compiled_loop
def _multinomial(
    weights: np.ndarray, first: int, last: int, cases: int, rng: np.random.Generator
) -> None:
    """Replace the weights by a multinomial draw, made as a chain of conditional binomials."""
    total = 0.0
    for cell in range(first, last):
        total += weights[cell]
        weights[cell] = weights[cell] / total if total > 0 else 0.0
    for cell in range(last - 1, first, -1):
        count = rng.binomial(cases, weights[cell])
        weights[cell], cases = count, cases - count
    weights[first] = cases


@inlined
def _dirichlet(
    counts: np.ndarray,
    prior: np.ndarray,
    cells: np.ndarray,
    first: int,
    last: int,
    rng: np.random.Generator,
) -> None:
    """Draw one row of a table from Dirichlet(counts + prior)."""
    # Gamma(a) is Gamma(a + 1) U^(1/a). The power is kept as a logarithm, in ``counts``, because
    # with tiny pseudo-counts it would underflow in every cell of an empty row.
    largest = -np.inf
    for cell in range(first, last):
        shape = counts[cell] + prior[cell]
        cells[cell] = rng.standard_gamma(shape + 1 if shape < 1 else shape)
        counts[cell] = -rng.standard_exponential() / shape if shape < 1 else 0.0
        largest = max(largest, counts[cell])
    total = 0.0
    for cell in range(first, last):
        if counts[cell] < largest:
            cells[cell] *= np.exp(counts[cell] - largest)
        total += cells[cell]
    for cell in range(first, last):
        cells[cell] = max(cells[cell] / total, TINY)


@compiled
def draw_cases(
    schedule: MessageSchedule,
    block: int,
    cells: np.ndarray,
    root_offsets: np.ndarray,
    roots: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill the blanks of each row of ``codes``; ``root_offsets`` marks its own ``roots``."""
    buffers = allocate_buffers(schedule)
    in_logs = upward(schedule, block, cells, buffers)
    records, layouts, record_starts, _, _ = block_arrays(schedule, block)
    values, _, weights = buffers
    record_of = np.empty(len(values), np.int64)
    for record in record_starts:
        _, entries, chunks, message = header_of(records, record)
        record_of[message : message + entries * chunks] = record
    for case in range(len(codes)):
        own = roots[root_offsets[case] : root_offsets[case + 1]]
        pending = [np.int64(schedule.roots[root]) for root in own]
        while pending:
            value = pending.pop()
            if value < len(cells):
                continue
            record = record_of[value]
            levels, entries, _, message = header_of(records, record)
            chunk, entry = divmod(value - message, entries)
            first, last = entry * levels, (entry + 1) * levels
            multiply_inputs(records, layouts, record, chunk, first, last, values, weights, in_logs)
            total = sum_out(weights, first, last, in_logs)[0]
            cell = _inverse_cdf(weights, first, last, rng.random() * total)
            codes[case, records[record + VARIABLE]] = cell - first
            for item in range(records[record + INPUTS]):
                start, layout = input_of(records, layouts, record, item, chunk)
                pending.append(start + layouts[layout + cell])
