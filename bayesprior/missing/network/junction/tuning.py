"""The junction tree's limits and thresholds, each with its reason."""

from ...data.limits import MOST_COUNTS

# Every variable has two levels or more, so a clique of more variables is past the limit on cells.
MOST_NEIGHBOURS = MOST_COUNTS.bit_length()

# A block is closed once its records or its messages pass this many entries. Larger blocks share
# more cliques; smaller ones give threads more to divide and stay in the processor's cache.
BLOCK_ENTRIES = 2**22
# A clique is worked through this many cells at a time, so that its layouts stay small.
CHUNK_CELLS = 128
