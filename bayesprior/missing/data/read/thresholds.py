"""The reader's limits and thresholds, each with its reason."""

# Whole numbers are exact in a float up to here.
MOST_CASES = 2**53
# A column with more levels is an id or a measurement, unless the user declares them.
MOST_LEVELS = 1_000
# Codes are 16-bit integers.
MOST_DECLARED_LEVELS = 30_000
# Levels are first counted before their spellings are merged, to refuse an id column early.
SPELLINGS_PER_LEVEL = 10
# With fewer levels, a column whose values seldom repeat may just be a small sample.
FEWEST_IDS = 100
# If this share of a column's labels are numbers, or come once, the others are slips.
MOSTLY = 0.9
# Lines searched for the header: more than any title block, and few enough to try each separator.
HEADER_WITHIN = 100
# The first and last rows are compared with so many others, in so many columns: enough to show
# what kind each is.
NEIGHBOURS_COMPARED = 200
# Among fewer labels, one that comes only once is no surprise; nor is a row that equals the rest.
FEWEST_LABELS = 10
# How near a row of totals is to the sum of the rest, whose weights may have been rounded.
TOTAL_WITHIN = 1e-3

# Block sizes bound the memory, and the wait for Ctrl-C. A sheet's cells are Python objects.
BLOCK_CHARACTERS = 2**22
SHEET_BLOCK_CELLS = 2**19
# Each column of a block has a fixed cost, so a block grows by its size for every so many columns.
COLUMNS_A_BLOCK = 2_000
# Patterns held before equal ones of different blocks are joined, so that joins are rare.
SPARE_PATTERNS = 100_000
