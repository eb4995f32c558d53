"""Probabilities of patterns, and the E step's expected counts, from a compiled junction tree.

References
----------
Lauritzen, S. L. (1995). The EM algorithm for graphical association models with missing data.
Computational Statistics and Data Analysis 19, 191-201.
"""

import numpy as np

from ....core.jit import compiled, compiled_loop
from .schedule import (
    MessageSchedule,
    PassBuffers,
    allocate_buffers,
    at,
    block_arrays,
    distribute_counts,
    header_of,
    multiply_inputs,
    sum_out,
    upward,
)


@compiled
def log_roots(schedule: MessageSchedule, draws: np.ndarray) -> np.ndarray:
    """The logarithm of every root (draw, root), for each draw of the cells."""
    buffers = allocate_buffers(schedule)
    logs = np.empty((len(draws), len(schedule.roots)))
    for draw in range(len(draws)):
        for block in range(len(schedule.root_blocks) - 1):
            in_logs = upward(schedule, block, draws[draw], buffers)
            for root in range(schedule.root_blocks[block], schedule.root_blocks[block + 1]):
                value = buffers.values[schedule.roots[root]]
                logs[draw, root] = value if in_logs else np.log(value)
    return logs


@compiled
def expect(
    schedule: MessageSchedule, first: int, last: int, cells: np.ndarray, cases: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log likelihood and expected counts of some blocks, with ``cases`` at their roots."""
    buffers = allocate_buffers(schedule)
    log_likelihood = 0.0
    for block in range(first, last):
        in_logs = upward(schedule, block, cells, buffers)
        for root in range(schedule.root_blocks[block], schedule.root_blocks[block + 1]):
            if cases[root] > 0:
                value = buffers.values[schedule.roots[root]]
                log_likelihood += cases[root] * (value if in_logs else np.log(value))
        _downward_expected(schedule, block, cases, buffers, in_logs)
    return log_likelihood, buffers.counts[: len(cells)].copy()


@compiled_loop
def _downward_expected(
    schedule: MessageSchedule, block: int, cases: np.ndarray, buffers: PassBuffers, in_logs: bool
) -> None:
    """Add a block's expected counts to those of the cells."""
    records, layouts, record_starts, roots, first_root = block_arrays(schedule, block)
    values, counts, weights = buffers
    for root in range(len(roots)):
        counts[roots[root]] += cases[first_root + root]
    for record in record_starts[::-1]:
        levels, entries, chunks, message = header_of(records, record)
        for chunk in range(chunks):
            multiply_inputs(
                records, layouts, record, chunk, 0, entries * levels, values, weights, in_logs
            )
            for first in range(0, entries * levels, levels):
                total = sum_out(weights, first, first + levels, in_logs)[0]
                scale = counts[at(message)] / total if total > 0 else 0.0
                for cell in range(first, first + levels):
                    weights[at(cell)] *= scale
                counts[at(message)] = 0.0
                message += 1
            distribute_counts(records, layouts, record, chunk, 0, entries * levels, weights, counts)
