"""A compiled junction tree, and the upward pass over it that every use starts with.

One vector of *values* holds the cells of the tables and, after them, the messages. A *clique*
multiplies some slices of that vector and sums one variable out, into its message. The upward pass
computes the messages. A downward pass hands the cases that reach each entry of a message on to
the entries it was made from, until they are counts on the cells: in expectation (``kernel``) or
at random (``random_kernel``).

No message is rescaled. Every value is a probability, so one that underflows can matter only to a
root that is itself tiny; a block with such a root is done again in logarithms.
"""

from typing import Any, NamedTuple

import numpy as np

from ....core.jit import compiled, compiled_loop, inlined

# A clique's record on the tape: these fields, then each input's first position and its layout.
# A clique is cut into chunks of a few entries of its message. A layout lists how far from the
# first position each (entry, level) of a chunk lies, and then how far each chunk does.
VARIABLE, LEVELS, INPUTS, ENTRIES, CHUNKS, MESSAGE, HEADER = range(7)
CHUNK_CELLS = 128

_SAFE_ROOT = 1e-250
SMALLEST_CELL = 1e-300

at = np.uint64  # an unsigned index spares the test for a negative one


class Program(NamedTuple):
    """Cliques in blocks that share nothing but the tables, each in the order of its upward pass."""

    tape: np.ndarray
    layouts: np.ndarray
    layout_blocks: np.ndarray  # where each block's layouts start
    records: np.ndarray  # where each clique starts on the tape
    clique_blocks: np.ndarray  # each block's first clique, and one past the last
    roots: np.ndarray  # the values whose products are the probabilities of patterns
    root_blocks: np.ndarray
    room: np.ndarray  # the most values of any block, and the most cells of any chunk


class Workspace(NamedTuple):
    values: np.ndarray
    flow: np.ndarray  # the cases that reach each value
    weights: np.ndarray  # of the cells of one chunk


@compiled
def workspace(program: Program) -> Workspace:
    values, cells = program.room
    return Workspace(np.empty(values), np.zeros(values), np.empty(cells))


@inlined
def parts_of(
    program: Program, block: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """The tape, a block's own layouts, records and roots, and the number of its first root."""
    tape, layouts, layout_blocks, records, clique_blocks, roots, root_blocks, _ = program
    return (
        tape,
        layouts[layout_blocks[block] :],
        records[clique_blocks[block] : clique_blocks[block + 1]],
        roots[root_blocks[block] : root_blocks[block + 1]],
        root_blocks[block],
    )


@inlined
def header_of(tape: np.ndarray, record: int) -> tuple[Any, Any, Any, Any]:
    return (
        np.int64(tape[at(record + LEVELS)]),
        np.int64(tape[at(record + ENTRIES)]),
        np.int64(tape[at(record + CHUNKS)]),
        np.int64(tape[at(record + MESSAGE)]),
    )


@inlined
def input_of(
    tape: np.ndarray, layouts: np.ndarray, record: int, item: int, chunk: int
) -> tuple[int, int]:
    """Where an input's slice for this chunk starts among the values, and where its layout does."""
    start, layout = tape[at(record + HEADER + 2 * item)], tape[at(record + HEADER + 2 * item + 1)]
    if chunk:
        cells = tape[at(record + LEVELS)] * tape[at(record + ENTRIES)]
        return start + layouts[at(layout + cells + chunk)], layout
    return start + 0, layout


@inlined
def weigh(
    tape: np.ndarray,
    layouts: np.ndarray,
    record: int,
    chunk: int,
    first: int,
    last: int,
    values: np.ndarray,
    weights: np.ndarray,
    in_logs: bool,
) -> None:
    """Multiply the inputs into the weights of a run of a chunk's cells."""
    start, layout = input_of(tape, layouts, record, 0, chunk)
    for cell in range(first, last):
        weights[at(cell)] = values[at(start + layouts[at(layout + cell)])]
    for item in range(1, tape[at(record + INPUTS)]):
        start, layout = input_of(tape, layouts, record, item, chunk)
        for cell in range(first, last):
            value = values[at(start + layouts[at(layout + cell)])]
            weights[at(cell)] = weights[at(cell)] + value if in_logs else weights[at(cell)] * value


@inlined
def total_of(weights: np.ndarray, first: int, last: int, in_logs: bool) -> tuple[float, float]:
    """Make one entry's weights plain numbers; return their total, and the entry's value."""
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
def hand_on(
    tape: np.ndarray,
    layouts: np.ndarray,
    record: int,
    chunk: int,
    first: int,
    last: int,
    counts: np.ndarray,
    flow: np.ndarray,
) -> None:
    """Add the counts of a run of a chunk's cells to the flow on every input."""
    for item in range(tape[at(record + INPUTS)]):
        start, layout = input_of(tape, layouts, record, item, chunk)
        for cell in range(first, last):
            flow[at(start + layouts[at(layout + cell)])] += counts[at(cell)]


@compiled_loop
def upward(program: Program, block: int, cells: np.ndarray, work: Workspace) -> bool:
    """Compute a block's messages; return whether the values had to be logarithms."""
    tape, layouts, records, roots, _ = parts_of(program, block)
    values, _, weights = work
    for in_logs in (False, True):
        for cell in range(len(cells)):
            values[cell] = np.log(cells[cell]) if in_logs else cells[cell]
        for record in records:
            levels, entries, chunks, message = header_of(tape, record)
            for chunk in range(chunks):
                weigh(tape, layouts, record, chunk, 0, entries * levels, values, weights, in_logs)
                for first in range(0, entries * levels, levels):
                    values[at(message)] = total_of(weights, first, first + levels, in_logs)[1]
                    message += 1
        smallest = 1.0
        for root in roots:
            smallest = min(smallest, values[root])
        if smallest > _SAFE_ROOT:
            break
    return in_logs
