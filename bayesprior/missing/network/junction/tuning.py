"""The junction tree's limits and thresholds, each with its reason."""

# One message of this many floats takes 400 MB, and positions still fit in 32 bits.
MOST_CLIQUE_CELLS = 50_000_000
# Every variable has two levels or more, so a clique of more variables is past that limit.
MOST_NEIGHBOURS = MOST_CLIQUE_CELLS.bit_length()

# A block is closed once its records or its messages pass this many entries. Larger blocks share
# more cliques; smaller ones give threads more to divide and stay in the processor's cache.
BLOCK_ENTRIES = 2**22
# A clique is worked through this many cells at a time, so that its layouts stay small.
CHUNK_CELLS = 128
# Draws are scored in batches of this many roots in all, which holds a thread to 32 MB.
BATCH_VALUES = 2**22
# Up to here, a uniform draw for each case costs less than a binomial draw for each level.
MOST_CASES_DRAWN_SINGLY = 6

# A float underflows near 1e-308. What is lost that way is negligible beside a root above this.
SMALLEST_SAFE_ROOT = 1e-250
# The floor of an estimated probability, which keeps its logarithm finite.
SMALLEST_CELL = 1e-300
