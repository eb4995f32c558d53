"""The order in which messages are passed, as flat arrays, and the upward pass that follows it.

One vector of *values* holds the cells of the tables and, after them, the messages. A *clique*
multiplies some slices of that vector and sums one variable out, which gives its message. A *root*
is a value that depends on no unknown variable; a pattern's probability is the product of its roots.

The upward (collect) pass computes the messages. A downward (distribute) pass divides the cases at
each entry of a message among the entries that it was made from, until they are counts on the cells:
see ``expectation`` and ``sampling``.

No message is rescaled. Every value is a probability, so one that underflows can matter only to a
root that is itself tiny; a block with such a root is done again in logarithms.

References
----------
Shafer, G. R. and Shenoy, P. P. (1990). Probability propagation. Annals of Mathematics and
Artificial Intelligence 2, 327-351.
"""

from typing import Any, NamedTuple

import numpy as np

from ....core.dirichlet import TINY
from ....core.jit import compiled, compiled_loop, inlined

# A clique's record: these fields, then each input's first position and its layout.
# A clique is cut into chunks of a few entries of its message. A layout lists how far from the
# first position each (entry, level) of a chunk lies, and then how far each chunk does.
VARIABLE, LEVELS, INPUTS, ENTRIES, CHUNKS, MESSAGE, HEADER = range(7)

at = np.uint64  # numba skips its test for a negative index if the type is unsigned


class MessageSchedule(NamedTuple):
    """Cliques in blocks that share nothing but the tables, each in the order of its upward pass."""

    records: np.ndarray  # of all the cliques, end to end
    layouts: np.ndarray
    layout_blocks: np.ndarray  # where each block's layouts start
    record_starts: np.ndarray  # where each clique starts in ``records``
    clique_blocks: np.ndarray  # each block's first clique, and one past the last
    roots: np.ndarray  # the values whose products are the probabilities of patterns
    root_blocks: np.ndarray  # each block's first root, and one past the last
    workspace_sizes: np.ndarray  # the most values of any block, and the most cells of any chunk


class PassBuffers(NamedTuple):
    values: np.ndarray
    counts: np.ndarray  # the number of cases that each value accounts for
    weights: np.ndarray  # of the cells of one chunk


@compiled
def allocate_buffers(schedule: MessageSchedule) -> PassBuffers:
    values, cells = schedule.workspace_sizes
    return PassBuffers(np.empty(values), np.zeros(values), np.empty(cells))


@inlined
def block_arrays(
    schedule: MessageSchedule, block: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """The records; a block's own layouts, record starts and roots; the index of its first root."""
    records, layouts, layout_blocks, record_starts, clique_blocks, roots, root_blocks, _ = schedule
    return (
        records,
        layouts[layout_blocks[block] :],
        record_starts[clique_blocks[block] : clique_blocks[block + 1]],
        roots[root_blocks[block] : root_blocks[block + 1]],
        root_blocks[block],
    )


@inlined
def header_of(records: np.ndarray, record: int) -> tuple[Any, Any, Any, Any]:
    return (
        np.int64(records[at(record + LEVELS)]),
        np.int64(records[at(record + ENTRIES)]),
        np.int64(records[at(record + CHUNKS)]),
        np.int64(records[at(record + MESSAGE)]),
    )


@inlined
def input_of(
    records: np.ndarray, layouts: np.ndarray, record: int, item: int, chunk: int
) -> tuple[int, int]:
    """Where an input's slice for this chunk starts among the values, and where its layout does."""
    start, layout = (
        records[at(record + HEADER + 2 * item)],
        records[at(record + HEADER + 2 * item + 1)],
    )
    if chunk:
        cells = records[at(record + LEVELS)] * records[at(record + ENTRIES)]
        return start + layouts[at(layout + cells + chunk)], layout
    return start + 0, layout


@inlined
def multiply_inputs(
    records: np.ndarray,
    layouts: np.ndarray,
    record: int,
    chunk: int,
    first: int,
    last: int,
    values: np.ndarray,
    weights: np.ndarray,
    in_logs: bool,
) -> None:
    """Set the weights of a chunk's cells, from ``first`` to ``last``, to the inputs' product."""
    start, layout = input_of(records, layouts, record, 0, chunk)
    for cell in range(first, last):
        weights[at(cell)] = values[at(start + layouts[at(layout + cell)])]
    for item in range(1, records[at(record + INPUTS)]):
        start, layout = input_of(records, layouts, record, item, chunk)
        for cell in range(first, last):
            value = values[at(start + layouts[at(layout + cell)])]
            weights[at(cell)] = weights[at(cell)] + value if in_logs else weights[at(cell)] * value


@inlined
def sum_out(weights: np.ndarray, first: int, last: int, in_logs: bool) -> tuple[float, float]:
    """Sum one entry's weights; return the total, and the entry's value in the message.

    Logarithms are first exponentiated in place, up to a common factor; the value stays a logarithm.
    """
    total = 0.0
    if not in_logs:
        for cell in range(first, last):
            total += weights[at(cell)]
        return total, total
    largest = -np.finfo(np.float64).max
    for cell in range(first, last):
        largest = max(largest, weights[cell])
    for cell in range(first, last):
        weights[cell] = np.exp(weights[cell] - largest)
        total += weights[cell]
    return total, largest + np.log(total)


@inlined
def distribute_counts(
    records: np.ndarray,
    layouts: np.ndarray,
    record: int,
    chunk: int,
    first: int,
    last: int,
    cell_counts: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add the counts of a chunk's cells, from ``first`` to ``last``, to those of each input."""
    for item in range(records[at(record + INPUTS)]):
        start, layout = input_of(records, layouts, record, item, chunk)
        for cell in range(first, last):
            counts[at(start + layouts[at(layout + cell)])] += cell_counts[at(cell)]


@compiled_loop
def upward(schedule: MessageSchedule, block: int, cells: np.ndarray, buffers: PassBuffers) -> bool:
    """Compute a block's messages; return whether the values had to be logarithms."""
    records, layouts, record_starts, roots, _ = block_arrays(schedule, block)
    values, _, weights = buffers
    for in_logs in (False, True):
        for cell in range(len(cells)):
            values[cell] = np.log(cells[cell]) if in_logs else cells[cell]
        for record in record_starts:
            levels, entries, chunks, message = header_of(records, record)
            for chunk in range(chunks):
                multiply_inputs(
                    records, layouts, record, chunk, 0, entries * levels, values, weights, in_logs
                )
                for first in range(0, entries * levels, levels):
                    values[at(message)] = sum_out(weights, first, first + levels, in_logs)[1]
                    message += 1
        smallest = 1.0
        for root in roots:
            smallest = min(smallest, values[root])
        if smallest > TINY:  # what underflow loses is negligible beside that
            break
    return in_logs
