"""The thresholds of the sampler's compiled steps. Cell values are on the scale of cases."""

# A cell with less imputed mass seldom traps a chain, and nearer levels keep the swaps few.
LEAST_IMPUTED_TO_SWAP, MOST_SWAP_DISTANCE = 0.3, 20

# A cell with less prior and no complete case has a spike at 0, so it may be swapped.
SMALL_PRIOR = 0.5
# A cell below this holds no case to speak of; a step between two such cells achieves nothing.
NEAR_EMPTY = 1e-3
# Swaps that were always accepted would make the chain periodic, so some are skipped.
SWAP_SKIP_RATE = 0.25

# A slice move over k variables touches 2^k cells.
MOST_VARIABLES_MOVED = 5
# Only a move over one variable can take a pattern's cases to an empty cell, so it gets extra turns.
PAIR_MOVE_RATE = 0.25
# A lone cell moves below factor * total + margin. The cells' sum is Gamma(total), far below that.
CEILING_FACTOR = 2
CEILING_MARGIN = 100
# A line shorter than this is too near the floor of the cells to be divided accurately.
SHORTEST_LINE = 1e-200

# The slice's coordinate is the log odds while both ends hold this many cases, and always within
# this distance of 0, so that a short line has a middle too.
LINEAR_FROM_CASES = 0.1
NARROWEST_LINEAR_RANGE = 2.0
# The length given to a tail whose power is 1 or more, which holds little mass.
SHORT_TAIL = 0.5
