"""Random completions from a compiled junction tree: Gibbs sampling and imputation."""

import numpy as np

from ....core.jit import compiled, compiled_loop, inlined
from .program import (
    INPUTS,
    SMALLEST_CELL,
    VARIABLE,
    Program,
    Workspace,
    at,
    hand_on,
    header_of,
    input_of,
    parts_of,
    total_of,
    upward,
    weigh,
    workspace,
)

_FEW_CASES = 6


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
    work = workspace(program)
    flow = work.flow
    for sweep in range(len(kept) * thin):
        for block in range(len(program.root_blocks) - 1):
            in_logs = upward(program, block, cells, work)
            _downward_drawn(program, block, cases, work, in_logs, rng)
        for row in range(len(row_offsets) - 1):
            _dirichlet(flow, prior, cells, row_offsets[row], row_offsets[row + 1], rng)
        for cell in range(len(cells)):
            flow[cell] = 0.0
        if (sweep + 1) % thin == 0:
            for cell in range(len(prior)):
                kept[sweep // thin, cell] = cells[cell]


@compiled_loop
def _downward_drawn(
    program: Program,
    block: int,
    cases: np.ndarray,
    work: Workspace,
    in_logs: bool,
    rng: np.random.Generator,
) -> None:
    """Add the counts of one random completion of a block's cases to the flow on the cells."""
    tape, layouts, records, roots, first_root = parts_of(program, block)
    values, flow, weights = work
    for root in range(len(roots)):
        flow[roots[root]] += cases[first_root + root]
    for record in records[::-1]:
        levels, entries, chunks, message = header_of(tape, record)
        for chunk in range(chunks):
            for entry in range(entries):
                left = flow[at(message + chunk * entries + entry)]
                if left == 0:
                    continue
                flow[at(message + chunk * entries + entry)] = 0.0
                first, last = entry * levels, (entry + 1) * levels
                weigh(tape, layouts, record, chunk, first, last, values, weights, in_logs)
                total = total_of(weights, first, last, in_logs)[0]
                if left > _FEW_CASES:
                    _multinomial(weights, first, last, int(left), rng)
                    hand_on(tape, layouts, record, chunk, first, last, weights, flow)
                    continue
                for _ in range(int(left)):
                    cell = _pick(weights, first, last, rng.random() * total)
                    for item in range(tape[at(record + INPUTS)]):
                        start, layout = input_of(tape, layouts, record, item, chunk)
                        flow[at(start + layouts[at(layout + cell)])] += 1.0


@inlined
def _pick(weights: np.ndarray, first: int, last: int, point: float) -> int:
    cell = first
    for passed in range(first, last - 1):
        point -= weights[at(passed)]
        cell += point >= 0
    return cell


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


@inlined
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
    work = workspace(program)
    in_logs = upward(program, block, cells, work)
    tape, layouts, records, _, _ = parts_of(program, block)
    values, _, weights = work
    record_of = np.empty(len(values), np.int64)
    for record in records:
        _, entries, chunks, message = header_of(tape, record)
        record_of[message : message + entries * chunks] = record
    for case in range(len(codes)):
        own = roots[root_offsets[case] : root_offsets[case + 1]]
        pending = [np.int64(program.roots[root]) for root in own]
        while pending:
            value = pending.pop()
            if value < len(cells):
                continue
            record = record_of[value]
            levels, entries, _, message = header_of(tape, record)
            chunk, entry = divmod(value - message, entries)
            first, last = entry * levels, (entry + 1) * levels
            weigh(tape, layouts, record, chunk, first, last, values, weights, in_logs)
            total = total_of(weights, first, last, in_logs)[0]
            cell = _pick(weights, first, last, rng.random() * total)
            codes[case, tape[record + VARIABLE]] = cell - first
            for item in range(tape[record + INPUTS]):
                start, layout = input_of(tape, layouts, record, item, chunk)
                pending.append(start + layouts[layout + cell])
