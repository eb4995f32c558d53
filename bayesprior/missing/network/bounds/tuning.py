"""The limits and thresholds of a network's bounds. More effort only ever tightens a bound."""

# Each target cell of each group takes two searches, and a search starts from all target cells.
MOST_OUTCOMES = 2_000
MOST_ENTRIES = 100_000
# Floats held at once, which is 40 MB. Every completion is tried if their tables or answers fit,
# and a plan gives up variables, and so tightness, until it does.
MOST_HELD = 5_000_000

# Entries that branch and bound may visit for one bound, and for all the bounds of one call. The
# search is exponential at worst; counting entries, not seconds, keeps its result repeatable.
QUERY_EFFORT = 100_000
CALL_EFFORT = 50_000_000
# A layer this small costs little, so it keeps its variables however many tables there are.
SMALLEST_LAYER = 4096
