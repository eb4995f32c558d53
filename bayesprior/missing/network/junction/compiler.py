"""From patterns of answers to the cliques that the kernel runs.

Each pattern gets the junction tree of its own unknown variables, by bucket elimination (Dechter
1999). What was observed only picks a slice of each table, so the tree falls apart into small
pieces, and a clique that an earlier pattern already has is not written again.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit import compiled
from .elimination import MOST_NEIGHBOURS
from .program import CHUNK_CELLS
from .program import HEADER as TAPE_HEADER

# A block is closed once its tape or its messages pass this many entries. Larger blocks share more
# cliques; smaller ones give threads more to divide and stay in the processor's cache.
_BLOCK_ENTRIES = 2**22
_NONE = -1
# A clique's draft: these fields, the sizes of its message's axes, and for each input its first
# position, its stride along the summed variable and its stride along each axis.
VARIABLE, LEVELS, INPUTS, AXES, HEADER = range(5)


class Factors(NamedTuple):
    """Tables, children before parents, and then any factors that weigh a blank's levels."""

    tables: int
    owners: np.ndarray
    starts: np.ndarray  # each factor's first cell, among the values
    scopes: np.ndarray  # where its members start in the next two arrays
    members: np.ndarray  # in the order of elimination
    strides: np.ndarray


class Block(NamedTuple):
    patterns: int  # how many were taken
    tape: np.ndarray
    layouts: np.ndarray
    records: np.ndarray
    values: int
    term_counts: np.ndarray  # how many values multiply to each pattern's probability
    terms: np.ndarray  # their positions


@compiled
def compile_block(
    codes: np.ndarray,
    shape: np.ndarray,
    order: np.ndarray,
    factors: Factors,
    cells: int,
    skip_barren: bool,
) -> Block:
    """Compile the leading patterns of ``codes``, as many as make one block."""
    tables, owners, starts, scopes, members, strides = factors
    rank = np.zeros(len(shape), np.int64)
    for place, variable in enumerate(order):
        rank[variable] = place

    # An item is a slice of a factor, or a message, waiting in the bucket of its first variable.
    most_items = len(owners) + len(order)
    item_start = np.empty(most_items, np.int64)
    item_scope = np.zeros(most_items + 1, np.int64)
    item_next = np.empty(most_items, np.int64)
    item_members = np.empty(len(members) + len(order) * MOST_NEIGHBOURS, np.int64)
    item_strides = np.empty_like(item_members)
    bucket = np.full(len(shape), _NONE)
    needed = np.empty(len(shape), np.bool_)
    axis_of = np.full(len(shape), _NONE)
    separator = np.empty(MOST_NEIGHBOURS, np.int64)

    pattern_tape = (most_items + len(order)) * (HEADER + MOST_NEIGHBOURS)
    most_cliques = min(len(codes) * len(order), _BLOCK_ENTRIES // (HEADER + 2) + len(order))
    tape = np.empty(min(_BLOCK_ENTRIES, len(codes) * pattern_tape) + pattern_tape, np.int32)
    records = np.zeros(most_cliques + 1, np.int64)
    messages = np.empty(most_cliques, np.int32)
    slots = np.full(2 ** int(np.log2(most_cliques + 1) + 2), _NONE, np.int32)
    terms = np.empty(min(len(codes) * most_items, 4 * _BLOCK_ENTRIES + most_items), np.int32)
    term_counts = np.zeros(len(codes), np.int32)

    cliques = patterns = written_terms = 0
    values = cells
    while (
        patterns < len(codes)
        and max(records[cliques], values - cells) < _BLOCK_ENTRIES
        and written_terms + most_items <= len(terms)
    ):
        first_term = written_terms
        items = 0
        for variable in range(len(shape)):
            needed[variable] = codes[patterns, variable] >= 0 or not skip_barren
        for factor in range(len(owners)):
            owner = owners[factor]
            if not (needed[owner] if factor < tables else codes[patterns, owner] < 0):
                continue
            start, end = starts[factor], item_scope[items]
            for place in range(scopes[factor], scopes[factor + 1]):
                code = codes[patterns, members[place]]
                if code >= 0:
                    start += code * strides[place]
                else:
                    needed[members[place]] = True
                    item_members[end], item_strides[end] = members[place], strides[place]
                    end += 1
            if end == item_scope[items]:
                terms[written_terms] = start
                written_terms += 1
            else:
                leader = item_members[item_scope[items]]
                item_start[items], item_scope[items + 1] = start, end
                item_next[items], bucket[leader] = bucket[leader], items
                items += 1

        for variable in order:
            if bucket[variable] == _NONE:
                continue
            axes = inputs = 0
            item = bucket[variable]
            while item != _NONE:
                for place in range(item_scope[item] + 1, item_scope[item + 1]):
                    member = item_members[place]
                    if axis_of[member] == _NONE:
                        axis_of[member] = 0
                        axis = axes
                        while axis and rank[separator[axis - 1]] > rank[member]:
                            separator[axis] = separator[axis - 1]
                            axis -= 1
                        separator[axis] = member
                        axes += 1
                inputs += 1
                item = item_next[item]

            # Write the record after the last one; it stays only if it proves to be new.
            record = records[cliques]
            size = 1
            for axis in range(axes):
                member = separator[axis]
                axis_of[member] = axis
                tape[record + HEADER + axis] = shape[member]
                item_members[item_scope[items] + axis] = member
                item_strides[item_scope[items] + axis] = size
                size *= shape[member]
            tape[record + VARIABLE], tape[record + LEVELS] = variable, shape[variable]
            tape[record + INPUTS], tape[record + AXES] = inputs, axes
            end = record + HEADER + axes
            item, bucket[variable] = bucket[variable], _NONE
            while item != _NONE:
                tape[end], tape[end + 1] = item_start[item], item_strides[item_scope[item]]
                for axis in range(axes):
                    tape[end + 2 + axis] = 0
                for place in range(item_scope[item] + 1, item_scope[item + 1]):
                    tape[end + 2 + axis_of[item_members[place]]] = item_strides[place]
                end += 2 + axes
                item = item_next[item]
            for axis in range(axes):
                axis_of[separator[axis]] = _NONE

            slot = _find_slot(tape, records, slots, record, end)
            if slots[slot] == _NONE:
                slots[slot], messages[cliques], records[cliques + 1] = cliques, values, end
                cliques += 1
                values += size
            if axes:
                leader = separator[0]
                item_start[items] = messages[slots[slot]]
                item_scope[items + 1] = item_scope[items] + axes
                item_next[items], bucket[leader] = bucket[leader], items
                items += 1
            else:
                terms[written_terms] = messages[slots[slot]]
                written_terms += 1
        term_counts[patterns] = written_terms - first_term
        patterns += 1

    tape, layouts, records = _lay_out(tape, records[:cliques], messages)
    return Block(
        patterns,
        tape,
        layouts,
        records,
        values,
        term_counts[:patterns].copy(),
        terms[:written_terms].copy(),
    )


@compiled
def _lay_out(
    drafts: np.ndarray, starts: np.ndarray, messages: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn drafts into the kernel's tape, layouts and records; equal strides share a layout."""
    all_inputs = key_room = 0
    for draft in starts:
        all_inputs += drafts[draft + INPUTS]
        key_room += drafts[draft + INPUTS] * (2 * drafts[draft + AXES] + 3)
    tape = np.empty(TAPE_HEADER * len(starts) + 2 * all_inputs, np.int32)
    records = np.empty(len(starts), np.int64)
    keys, key_starts = np.empty(key_room, np.int32), np.zeros(all_inputs + 1, np.int64)
    slots = np.full(2 ** int(np.log2(all_inputs + 1) + 2), _NONE, np.int32)
    layouts, layout_starts = [np.int32(0)], [0]
    layouts.clear()
    record = 0
    for clique, draft in enumerate(starts):
        levels, inputs, axes = drafts[draft + LEVELS], drafts[draft + INPUTS], drafts[draft + AXES]
        entries = chunks = 1
        inner = 0
        for size in drafts[draft + HEADER : draft + HEADER + axes]:
            if chunks == 1 and levels * entries * size <= CHUNK_CELLS:
                entries, inner = entries * size, inner + 1
            else:
                chunks *= size
        records[clique] = record
        for field in (drafts[draft + VARIABLE] + 0, levels + 0, inputs + 0, entries, chunks):
            tape[record], record = field, record + 1
        tape[record], record = messages[clique], record + 1
        for item in range(inputs):
            source = draft + HEADER + axes + item * (axes + 2)
            key = key_starts[len(layout_starts) - 1]
            end = key + 2 * axes + 3
            keys[key] = axes
            for axis in range(axes + 1):
                keys[key + 1 + 2 * axis] = drafts[draft + HEADER + axis - 1] if axis else levels
                keys[key + 2 + 2 * axis] = drafts[source + 1 + axis]
            slot = _find_slot(keys, key_starts, slots, key, end)
            if slots[slot] == _NONE:
                slots[slot], key_starts[len(layout_starts)] = len(layout_starts) - 1, end
                _append_offsets(layouts, keys[key + 1 : key + 3 + 2 * inner])
                _append_offsets(layouts, keys[key + 3 + 2 * inner : end])
                layout_starts.append(len(layouts))
            tape[record], tape[record + 1] = drafts[source], layout_starts[slots[slot]]
            record += 2
    return tape, np.array(layouts), records


@compiled
def _append_offsets(offsets: list[np.int32], axes: np.ndarray) -> None:
    """The offset of every point of a grid, given each axis's size and stride, fastest first."""
    first = len(offsets)
    offsets.append(np.int32(0))
    for axis in range(0, len(axes), 2):
        last = len(offsets)
        for step in range(1, axes[axis]):
            for point in range(first, last):
                offsets.append(np.int32(offsets[point] + step * axes[axis + 1]))


@compiled
def _find_slot(
    tape: np.ndarray, records: np.ndarray, slots: np.ndarray, start: int, end: int
) -> int:
    """The slot of the hash table that holds this record's twin, or else an empty one."""
    key = np.uint64(0)
    for place in range(start, end):
        key = (key ^ np.uint64(tape[place])) * np.uint64(0x9E3779B97F4A7C15)
    slot = int(key >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] != _NONE:
        shift = records[slots[slot]] - start
        place = start
        while place < end and tape[place] == tape[place + shift]:
            place += 1
        if place == end:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
