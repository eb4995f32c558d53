"""The two passes over a compiled junction tree, under EM, Gibbs, queries and the PyMC likelihood.

One vector of *values* holds the cells of the tables and, after them, the messages. A *clique*
multiplies some slices of that vector and sums one variable out, into its message. The upward pass
computes the messages; the downward pass hands the cases that reach each entry of a message on to
the entries it was made from, in expectation or at random, until they are counts on the cells.

No message is rescaled. Every value is a probability, so one that underflows can matter only to a
root that is itself tiny; a block with such a root is done again in logarithms.

Numba's cache does not follow calls between files, so the loops around these passes live here too.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

# A clique's record on the tape: these fields, then each input's first position and its layout.
# A clique is cut into chunks of a few entries of its message. A layout lists how far from the
# first position each (entry, level) of a chunk lies, and then how far each chunk does.
VARIABLE, LEVELS, INPUTS, ENTRIES, CHUNKS, MESSAGE, HEADER = range(7)
CHUNK_CELLS = 128

_SAFE_ROOT = 1e-250
_FEW_CASES = 6
SMALLEST_CELL = 1e-300

compiled = njit(cache=True, nogil=True, error_model="numpy")
# For loops that allocate nothing: counting references to arrays would cost more than their work.
compiled_loop = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
_inlined = njit(inline="always", error_model="numpy")
_at = np.uint64  # an unsigned index spares the test for a negative one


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


class _Workspace(NamedTuple):
    values: np.ndarray
    flow: np.ndarray  # the cases that reach each value
    weights: np.ndarray  # of the cells of one chunk


@compiled
def _workspace(program: Program) -> _Workspace:
    values, cells = program.room
    return _Workspace(np.empty(values), np.zeros(values), np.empty(cells))


@_inlined
def _block(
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


@_inlined
def _header(tape: np.ndarray, record: int) -> tuple[int, int, int, int]:
    return (
        np.int64(tape[_at(record + LEVELS)]),
        np.int64(tape[_at(record + ENTRIES)]),
        np.int64(tape[_at(record + CHUNKS)]),
        np.int64(tape[_at(record + MESSAGE)]),
    )


@_inlined
def _input(
    tape: np.ndarray, layouts: np.ndarray, record: int, item: int, chunk: int
) -> tuple[int, int]:
    """Where an input's slice for this chunk starts among the values, and where its layout does."""
    start, layout = tape[_at(record + HEADER + 2 * item)], tape[_at(record + HEADER + 2 * item + 1)]
    if chunk:
        cells = tape[_at(record + LEVELS)] * tape[_at(record + ENTRIES)]
        return start + layouts[_at(layout + cells + chunk)], layout
    return start + 0, layout


@_inlined
def _weigh(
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
    start, layout = _input(tape, layouts, record, 0, chunk)
    for cell in range(first, last):
        weights[_at(cell)] = values[_at(start + layouts[_at(layout + cell)])]
    for item in range(1, tape[_at(record + INPUTS)]):
        start, layout = _input(tape, layouts, record, item, chunk)
        for cell in range(first, last):
            value = values[_at(start + layouts[_at(layout + cell)])]
            weights[_at(cell)] = (
                weights[_at(cell)] + value if in_logs else weights[_at(cell)] * value
            )


@_inlined
def _total(weights: np.ndarray, first: int, last: int, in_logs: bool) -> tuple[float, float]:
    """Make one entry's weights plain numbers; return their total, and the entry's value."""
    total = 0.0
    if not in_logs:
        for cell in range(first, last):
            total += weights[_at(cell)]
        return total, total
    largest = -np.finfo(np.float64).max
    for cell in range(first, last):
        largest = max(largest, weights[cell])
    for cell in range(first, last):
        weights[cell] = np.exp(weights[cell] - largest)
        total += weights[cell]
    return total, largest + np.log(total)


@_inlined
def _hand_on(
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
    for item in range(tape[_at(record + INPUTS)]):
        start, layout = _input(tape, layouts, record, item, chunk)
        for cell in range(first, last):
            flow[_at(start + layouts[_at(layout + cell)])] += counts[_at(cell)]


@compiled_loop
def _upward(program: Program, block: int, cells: np.ndarray, work: _Workspace) -> bool:
    """Compute a block's messages; return whether the values had to be logarithms."""
    tape, layouts, records, roots, _ = _block(program, block)
    values, _, weights = work
    for in_logs in (False, True):
        for cell in range(len(cells)):
            values[cell] = np.log(cells[cell]) if in_logs else cells[cell]
        for record in records:
            levels, entries, chunks, message = _header(tape, record)
            for chunk in range(chunks):
                _weigh(tape, layouts, record, chunk, 0, entries * levels, values, weights, in_logs)
                for first in range(0, entries * levels, levels):
                    values[_at(message)] = _total(weights, first, first + levels, in_logs)[1]
                    message += 1
        smallest = 1.0
        for root in roots:
            smallest = min(smallest, values[root])
        if smallest > _SAFE_ROOT:
            break
    return in_logs


@_inlined
def _pick(weights: np.ndarray, first: int, last: int, point: float) -> int:
    cell = first
    for passed in range(first, last - 1):
        point -= weights[_at(passed)]
        cell += point >= 0
    return cell


@compiled_loop
def _downward_expected(
    program: Program, block: int, cases: np.ndarray, work: _Workspace, in_logs: bool
) -> None:
    """Add a block's expected counts to the flow on the cells."""
    tape, layouts, records, roots, first_root = _block(program, block)
    values, flow, weights = work
    for root in range(len(roots)):
        flow[roots[root]] += cases[first_root + root]
    for record in records[::-1]:
        levels, entries, chunks, message = _header(tape, record)
        for chunk in range(chunks):
            _weigh(tape, layouts, record, chunk, 0, entries * levels, values, weights, in_logs)
            for first in range(0, entries * levels, levels):
                total = _total(weights, first, first + levels, in_logs)[0]
                scale = flow[_at(message)] / total if total > 0 else 0.0
                for cell in range(first, first + levels):
                    weights[_at(cell)] *= scale
                flow[_at(message)] = 0.0
                message += 1
            _hand_on(tape, layouts, record, chunk, 0, entries * levels, weights, flow)


@compiled_loop
def _downward_drawn(
    program: Program,
    block: int,
    cases: np.ndarray,
    work: _Workspace,
    in_logs: bool,
    rng: np.random.Generator,
) -> None:
    """Add the counts of one random completion of a block's cases to the flow on the cells."""
    tape, layouts, records, roots, first_root = _block(program, block)
    values, flow, weights = work
    for root in range(len(roots)):
        flow[roots[root]] += cases[first_root + root]
    for record in records[::-1]:
        levels, entries, chunks, message = _header(tape, record)
        for chunk in range(chunks):
            for entry in range(entries):
                left = flow[_at(message + chunk * entries + entry)]
                if left == 0:
                    continue
                flow[_at(message + chunk * entries + entry)] = 0.0
                first, last = entry * levels, (entry + 1) * levels
                _weigh(tape, layouts, record, chunk, first, last, values, weights, in_logs)
                total = _total(weights, first, last, in_logs)[0]
                if left > _FEW_CASES:
                    _multinomial(weights, first, last, int(left), rng)
                    _hand_on(tape, layouts, record, chunk, first, last, weights, flow)
                    continue
                for _ in range(int(left)):
                    cell = _pick(weights, first, last, rng.random() * total)
                    for item in range(tape[_at(record + INPUTS)]):
                        start, layout = _input(tape, layouts, record, item, chunk)
                        flow[_at(start + layouts[_at(layout + cell)])] += 1.0


@compiled_loop
def _multinomial(
    weights: np.ndarray, first: int, last: int, cases: int, rng: np.random.Generator
) -> None:
    """Turn weights into counts, by a binomial on each one's share of those up to it."""
    total = 0.0
    for cell in range(first, last):
        total += weights[cell]
        weights[cell] = weights[cell] / total if total > 0 else 0.0
    for cell in range(last - 1, first, -1):
        count = rng.binomial(cases, weights[cell])
        weights[cell], cases = count, cases - count
    weights[first] = cases


@compiled
def log_roots(program: Program, draws: np.ndarray) -> np.ndarray:
    """The logarithm of every root (draw, root), for each draw of the cells."""
    work = _workspace(program)
    logs = np.empty((len(draws), len(program.roots)))
    for draw in range(len(draws)):
        for block in range(len(program.root_blocks) - 1):
            in_logs = _upward(program, block, draws[draw], work)
            for root in range(program.root_blocks[block], program.root_blocks[block + 1]):
                value = work.values[program.roots[root]]
                logs[draw, root] = value if in_logs else np.log(value)
    return logs


@compiled
def expect(
    program: Program, first: int, last: int, cells: np.ndarray, cases: np.ndarray
) -> tuple[float, np.ndarray]:
    """The log likelihood and expected counts of some blocks, with ``cases`` at their roots."""
    work = _workspace(program)
    log_likelihood = 0.0
    for block in range(first, last):
        in_logs = _upward(program, block, cells, work)
        for root in range(program.root_blocks[block], program.root_blocks[block + 1]):
            if cases[root] > 0:
                value = work.values[program.roots[root]]
                log_likelihood += cases[root] * (value if in_logs else np.log(value))
        _downward_expected(program, block, cases, work, in_logs)
    return log_likelihood, work.flow[: len(cells)].copy()


@compiled
def augment(
    program: Program,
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
    work = _workspace(program)
    flow = work.flow
    for sweep in range(len(kept) * thin):
        for block in range(len(program.root_blocks) - 1):
            in_logs = _upward(program, block, cells, work)
            _downward_drawn(program, block, cases, work, in_logs, rng)
        for row in range(len(row_offsets) - 1):
            _dirichlet(flow, prior, cells, row_offsets[row], row_offsets[row + 1], rng)
        for cell in range(len(cells)):
            flow[cell] = 0.0
        if (sweep + 1) % thin == 0:
            for cell in range(len(prior)):
                kept[sweep // thin, cell] = cells[cell]


@_inlined
def _dirichlet(
    counts: np.ndarray,
    prior: np.ndarray,
    cells: np.ndarray,
    first: int,
    last: int,
    rng: np.random.Generator,
) -> None:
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
        cells[cell] = max(cells[cell] / total, SMALLEST_CELL)


@compiled
def draw_cases(
    program: Program,
    block: int,
    cells: np.ndarray,
    root_offsets: np.ndarray,
    roots: np.ndarray,
    codes: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill the blanks of each row of ``codes``, whose roots are a run of ``roots``."""
    work = _workspace(program)
    in_logs = _upward(program, block, cells, work)
    tape, layouts, records, _, _ = _block(program, block)
    values, _, weights = work
    record_of = np.empty(len(values), np.int64)
    for record in records:
        _, entries, chunks, message = _header(tape, record)
        record_of[message : message + entries * chunks] = record
    for case in range(len(codes)):
        own = roots[root_offsets[case] : root_offsets[case + 1]]
        pending = [np.int64(program.roots[root]) for root in own]
        while pending:
            value = pending.pop()
            if value < len(cells):
                continue
            record = record_of[value]
            levels, entries, _, message = _header(tape, record)
            chunk, entry = divmod(value - message, entries)
            first, last = entry * levels, (entry + 1) * levels
            _weigh(tape, layouts, record, chunk, first, last, values, weights, in_logs)
            total = _total(weights, first, last, in_logs)[0]
            cell = _pick(weights, first, last, rng.random() * total)
            codes[case, tape[record + VARIABLE]] = cell - first
            for item in range(tape[record + INPUTS]):
                start, layout = _input(tape, layouts, record, item, chunk)
                pending.append(start + layouts[layout + cell])
