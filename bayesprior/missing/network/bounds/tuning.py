"""The limits and thresholds of a network's bounds. More effort only ever tightens a bound."""

# Each target cell of each group takes two searches, and a search starts from all target cells.
MOST_OUTCOMES = 2_000
MOST_ENTRIES = 100_000
# Every completion is tried if their tables or answers fit in this many floats, which is 40 MB.
ENUMERATED_VALUES = 5_000_000

# Entries that branch and bound may visit for one bound, and for all the bounds of one call. The
# search is exponential at worst; counting entries, not seconds, keeps its result repeatable.
QUERY_EFFORT = 100_000
CALL_EFFORT = 50_000_000
# Past this many entries in all, a plan gives up variables, and so tightness, to stay in memory.
PLAN_ENTRIES = 4_000_000
# A layer this small costs little, so it keeps its variables however many tables there are.
SMALLEST_LAYER = 4096

# Dinkelbach's iteration stops when a pass gains less: well above a pass's rounding error.
RATIO_TOLERANCE = 1e-11
# A row whose contexts disagree by less may owe that to the tolerance alone, and is not branched on.
SMALLEST_GAP = 10 * RATIO_TOLERANCE
# A cell with a narrower interval is already fixed, but for rounding.
NARROWEST_INTERVAL = 1e-14
