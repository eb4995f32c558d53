"""From patterns of answers to a schedule of cliques, by bucket elimination.

Each pattern gets the junction tree of its own unknown variables. What was observed only picks a
slice of each table, so the tree falls apart into small pieces. A clique that an earlier pattern
already has is found in a hash table, and shared.

References
----------
Dechter, R. (1999). Bucket elimination: a unifying framework for reasoning. Artificial
Intelligence 113, 41-85.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit import compiled
from .schedule import HEADER as RECORD_HEADER
from .tuning import BLOCK_ENTRIES, CHUNK_CELLS, MOST_NEIGHBOURS

_NONE = -1
_FIBONACCI_HASH = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio
# A clique's draft: these fields, the sizes of its message's axes, and for each input its first
# position, its stride along the summed variable and its stride along each axis.
VARIABLE, LEVELS, INPUTS, AXES, HEADER = range(5)


class Factors(NamedTuple):
    """Tables, children before parents, and then any factors that weigh a blank's levels."""

    tables: int  # how many of the factors are tables
    owners: np.ndarray  # the node that each factor belongs to
    starts: np.ndarray  # each factor's first cell, among the values
    scopes: np.ndarray  # where its members start in the next two arrays
    members: np.ndarray  # in the order of elimination
    strides: np.ndarray


class CliqueBlock(NamedTuple):
    """The cliques of some consecutive patterns; see ``MessageSchedule`` for the arrays."""

    patterns: int  # how many
    records: np.ndarray
    layouts: np.ndarray
    record_starts: np.ndarray
    values: int  # how many cells and entries of messages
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
) -> CliqueBlock:
    """Compile the leading patterns of ``codes``, as many as make one block.

    A node is barren if neither it nor a descendant is observed; its table sums to 1.
    """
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

    most_per_pattern = (most_items + len(order)) * (HEADER + MOST_NEIGHBOURS)
    most_cliques = min(len(codes) * len(order), BLOCK_ENTRIES // (HEADER + 2) + len(order))
    records = np.empty(
        min(BLOCK_ENTRIES, len(codes) * most_per_pattern) + most_per_pattern, np.int32
    )
    record_starts = np.zeros(most_cliques + 1, np.int64)
    messages = np.empty(most_cliques, np.int32)
    slots = np.full(2 ** int(np.log2(most_cliques + 1) + 2), _NONE, np.int32)
    terms = np.empty(min(len(codes) * most_items, 4 * BLOCK_ENTRIES + most_items), np.int32)
    term_counts = np.zeros(len(codes), np.int32)

    cliques = patterns = written_terms = 0
    values = cells
    while (
        patterns < len(codes)
        and max(record_starts[cliques], values - cells) < BLOCK_ENTRIES
        and written_terms + most_items <= len(terms)
    ):
        first_term = written_terms
        items = 0
        # Slice each factor at the observed codes, and put it in its first unknown's bucket.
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

        # Each bucket becomes a clique, whose message goes to the bucket of its first variable.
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
            record = record_starts[cliques]
            size = 1
            for axis in range(axes):
                member = separator[axis]
                axis_of[member] = axis
                records[record + HEADER + axis] = shape[member]
                item_members[item_scope[items] + axis] = member
                item_strides[item_scope[items] + axis] = size
                size *= shape[member]
            records[record + VARIABLE], records[record + LEVELS] = variable, shape[variable]
            records[record + INPUTS], records[record + AXES] = inputs, axes
            end = record + HEADER + axes
            item, bucket[variable] = bucket[variable], _NONE
            while item != _NONE:
                records[end], records[end + 1] = item_start[item], item_strides[item_scope[item]]
                for axis in range(axes):
                    records[end + 2 + axis] = 0
                for place in range(item_scope[item] + 1, item_scope[item + 1]):
                    records[end + 2 + axis_of[item_members[place]]] = item_strides[place]
                end += 2 + axes
                item = item_next[item]
            for axis in range(axes):
                axis_of[separator[axis]] = _NONE

            slot = _find_slot(records, record_starts, slots, record, end)
            if slots[slot] == _NONE:
                slots[slot], messages[cliques], record_starts[cliques + 1] = cliques, values, end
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

    records, layouts, record_starts = _lay_out(records, record_starts[:cliques], messages)
    return CliqueBlock(
        patterns,
        records,
        layouts,
        record_starts,
        values,
        term_counts[:patterns].copy(),
        terms[:written_terms].copy(),
    )


@compiled
def _lay_out(
    drafts: np.ndarray, starts: np.ndarray, messages: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn drafts into records, layouts and record starts. Equal strides share a layout."""
    all_inputs = key_length = 0
    for draft in starts:
        all_inputs += drafts[draft + INPUTS]
        key_length += drafts[draft + INPUTS] * (2 * drafts[draft + AXES] + 3)
    records = np.empty(RECORD_HEADER * len(starts) + 2 * all_inputs, np.int32)
    record_starts = np.empty(len(starts), np.int64)
    keys, key_starts = np.empty(key_length, np.int32), np.zeros(all_inputs + 1, np.int64)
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
        record_starts[clique] = record
        for field in (drafts[draft + VARIABLE] + 0, levels + 0, inputs + 0, entries, chunks):
            records[record], record = field, record + 1
        records[record], record = messages[clique], record + 1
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
            records[record], records[record + 1] = drafts[source], layout_starts[slots[slot]]
            record += 2
    return records, np.array(layouts), record_starts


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
    records: np.ndarray, record_starts: np.ndarray, slots: np.ndarray, start: int, end: int
) -> int:
    """The slot of the hash table that holds an equal record, or else an empty one."""
    key = np.uint64(0)
    for place in range(start, end):
        key = (key ^ np.uint64(records[place])) * np.uint64(_FIBONACCI_HASH)
    slot = int(key >> np.uint64(32)) & (len(slots) - 1)
    while slots[slot] != _NONE:
        shift = record_starts[slots[slot]] - start
        place = start
        while place < end and records[place] == records[place + shift]:
            place += 1
        if place == end:
            break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
