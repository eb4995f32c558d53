"""Probabilities and expected counts from a compiled junction tree: EM, queries and PyMC."""

import numpy as np

from ....core.jit import compiled, compiled_loop
from .program import (
    Program,
    Workspace,
    at,
    hand_on,
    header_of,
    parts_of,
    total_of,
    upward,
    weigh,
    workspace,
)


@compiled
def log_roots(program: Program, draws: np.ndarray) -> np.ndarray:
    """The logarithm of every root (draw, root), for each draw of the cells."""
    work = workspace(program)
    logs = np.empty((len(draws), len(program.roots)))
    for draw in range(len(draws)):
        for block in range(len(program.root_blocks) - 1):
            in_logs = upward(program, block, draws[draw], work)
            for root in range(program.root_blocks[block], program.root_blocks[block + 1]):
                value = work.values[program.roots[root]]
                logs[draw, root] = value if in_logs else np.log(value)
    return logs


@compiled
def expect(
    program: Program, first: int, last: int, cells: np.ndarray, cases: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log likelihood and expected counts of some blocks, with ``cases`` at their roots."""
    work = workspace(program)
    log_likelihood = 0.0
    for block in range(first, last):
        in_logs = upward(program, block, cells, work)
        for root in range(program.root_blocks[block], program.root_blocks[block + 1]):
            if cases[root] > 0:
                value = work.values[program.roots[root]]
                log_likelihood += cases[root] * (value if in_logs else np.log(value))
        _downward_expected(program, block, cases, work, in_logs)
    return log_likelihood, work.flow[: len(cells)].copy()


@compiled_loop
def _downward_expected(
    program: Program, block: int, cases: np.ndarray, work: Workspace, in_logs: bool
) -> None:
    """Add a block's expected counts to the flow on the cells."""
    tape, layouts, records, roots, first_root = parts_of(program, block)
    values, flow, weights = work
    for root in range(len(roots)):
        flow[roots[root]] += cases[first_root + root]
    for record in records[::-1]:
        levels, entries, chunks, message = header_of(tape, record)
        for chunk in range(chunks):
            weigh(tape, layouts, record, chunk, 0, entries * levels, values, weights, in_logs)
            for first in range(0, entries * levels, levels):
                total = total_of(weights, first, first + levels, in_logs)[0]
                scale = flow[at(message)] / total if total > 0 else 0.0
                for cell in range(first, first + levels):
                    weights[at(cell)] *= scale
                flow[at(message)] = 0.0
                message += 1
            hand_on(tape, layouts, record, chunk, 0, entries * levels, weights, flow)
