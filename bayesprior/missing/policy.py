"""The limits and thresholds of tables and networks, each with its reason."""


# Limits on size. Past one, a call is refused at once.

MOST_JOINT_CELLS = 1_000_000
"""One draw of such a table takes 8 MB. Larger problems need a network."""

MOST_TABLE_VARIABLES = 24
"""Each takes an axis of an array, and a bit in a mask of blanks."""

MOST_LINKS = 50_000_000
"""Pairs of an incomplete pattern and a cell that it allows: 400 MB an array."""

MOST_MODEL_PATTERNS = 1_000_000
"""A table's PyMC model evaluates each possible pattern at every step."""

MOST_TABLE_DRAWN_CELLS = 200_000_000
"""1.6 GB of draws, which MNAR doubles."""

MOST_MATRIX_ENTRIES = 30_000_000
"""240 MB for the information matrix, and as much for each factor."""

MOST_PREDICTED_COUNTS = 20_000_000
"""160 MB of replicated counts. Past it, fewer draws are used."""

MOST_CROSSTAB_CELLS = 50_000_000
"""Counts in a cross-tabulation where a blank is a level: 400 MB."""

MOST_QUERY_ENTRIES = 1_000_000
"""Each is a row of a summary, with its own draws."""

MOST_GRID_ROWS = 2_000_000
"""About 100 MB for the frame of a sensitivity analysis."""

MOST_TABLE_CELLS = 1_000_000
"""One node's table may be as large as an ``IncompleteTable``."""

MOST_NETWORK_CELLS = 10_000_000
"""80 MB for one set of tables, of which EM holds several."""

MOST_DRAWN_CELLS = 500_000_000
"""4 GB of a network's draws, which MNAR changes in place."""

MOST_EXPANDED_CELLS = 500_000_000
"""1 GB of completed answers."""

MOST_QUERY_VALUES = 200_000_000
"""1.6 GB for a query's log probabilities over all draws."""

MOST_RATES = 10_000
"""Each rate of an indicator node is a free parameter of the PyMC model."""

MOST_LINKED_PARAMETERS = 10_000
"""Each costs a pass over the data, and their matrix takes 800 MB."""


# What counts as valid input.

SUM_TOLERANCE = 0.011
"""Lets through shares that were rounded to whole percentages."""

ROW_TOLERANCE = 0.011
"""Lets through a row of probabilities that were rounded to two decimals."""

SMALLEST_PSEUDO_COUNT = 1e-15
"""Any less is lost in rounding when one case is added to it."""

SAVED_SUM_TOLERANCE = 1e-6
"""Wide enough for a model that was sampled in single precision."""


# Choosing a method, and how long it runs.

FEWEST_CHECKED_DRAWS = 50
"""With fewer, R-hat and the effective sample size are mostly noise."""

MOST_SMC_PARAMETERS = 30
"""PyMC's SMC uses one Gaussian proposal, which fails in more dimensions."""

FEWEST_IMPUTING_DRAWS = 250
"""A chain: four of these can reach the effective size that is required."""

TABLE_WARM_UP = 200
"""Sweeps before each attempt, times its thinning. R-hat shows if they are too few."""

TABLE_THINNINGS = (1, 2, 6, 20, 80)
"""Each attempt starts afresh, so they grow fast and the last costs the most."""

MOVES_A_CELL = 2.0
"""Extra moves in a sweep for a cell that augmentation hardly changes. Speed only."""

LEAST_IMPUTED_TO_SWAP = 0.3
"""A cell with less imputed mass seldom traps a chain. Speed only."""

MOST_SWAP_DISTANCE = 20
"""Keeps the pairs of cells to swap linear in the number of levels."""

NETWORK_WARM_UP = 200
"""Sweeps before any draw is kept. R-hat shows if they are too few."""

NETWORK_THINNINGS = (1, 2, 4, 8, 16, 32, 64, 128)
"""They double, so that each attempt keeps half of the draws before it."""

DRAWS_FOR_SAMPLING_VARIANCE = 200
"""The variance changes little with the odds, so a few draws give its mean."""

ROW_EFFORT = 10_000
"""A tenth of a query's budget for outer bounds, because a frame has many rows."""


# Point estimates.

MOST_NEWTON_STEPS = 300
"""Newton's method needs tens of steps, so hundreds mean that it has stalled."""

MOST_PLAIN_STEPS = 60
"""EM on a bootstrap draw starts near its end, and need only beat sampling error."""

NEWTON_TOLERANCE = 1e-9
"""A relative change in a cell, far below any digit that is reported."""

SMALLEST_PRIOR_SHARE = 1e-12
"""As a share of the stratum: any less is lost in rounding."""

IDENTIFIED_WITHIN = 1e-3
"""A share that a vanishing prior moves by less is settled to the digits reported."""

MODE_ITERATIONS = 20_000
"""EM is slow where most information is missing. Past this, a table is not identified."""

MODE_TOLERANCE = 1e-9
"""The curvature is found by differences at the mode, which must be much finer than them."""

EM_STARTS = 10
"""Runs of EM where a rarely recorded node makes local modes."""

MINOR_MODE_NATS = 8.0
"""A mode this far below the best has 0.03% of its density."""

RARELY_RECORDED_SHARE = 0.05
"""Below it, a node is known mostly through its children, like a latent class."""

TIE_TOLERANCE = 1e-13
"""An exact tie with a tipping point's threshold must not flip on rounding."""


# What a result warns of.

TRACE_OF_CASES = 0.01
"""A prior that alone completes a smaller share of the cases moves no share by a point."""

HANDFUL_OF_CASES = 5
"""In a tiny sample, so few cases are a large share, and the intervals already show it."""


# Tables under the learnt prior.

MOST_LEARNT_VARIABLES = 100
"""Every pair of them is screened for an interaction."""

MOST_COMPLETIONS = 10_000_000
"""Ways to fill in the distinct patterns. Each takes a few hundred bytes."""

SMOOTHED_GROUP_CASES = (6, 12)
"""A group with fewer cases than the first is estimated from a regression; past the second, from its
own cases alone, as a survey's tables are."""

MOST_IDATA_CELLS = 500
"""The joint table costs as much as that many queries."""

MOST_IDATA_WORK = 5_000_000
"""Cells times completions: about a second."""


# Who answers.

MOST_PAIRED_CANDIDATES = 20
"""Up to here, every pair of variables is tried as what an indicator depends on."""


# Raking.

MOST_RAKING_STEPS = 2000
"""Margins that some weighting has are reached in tens of steps."""

RAKING_TOLERANCE = 1e-9
"""Far below any digit of a share that is reported."""
CELLS_A_FRAME = 1_000
"""An imputed copy of a tiny frame takes as much memory as this many more cells."""
