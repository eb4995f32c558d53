"""When a table or network warns, and how hard it searches, each with its reason."""

import numpy as np

TRACE_OF_CASES, HANDFUL_OF_CASES = 0.01, 5
"""A prior that alone completes a smaller share of the cases moves no share by a point. In a tiny
sample a handful are a large share, and the intervals already show it."""

MOST_PAIRED_CANDIDATES = 20
"""Up to here, every pair of variables is tried as what an indicator depends on."""

MOST_EXACT_BATCHES = 64
"""More batches of odds or shares than this are interpolated, where that proves accurate."""

INTERPOLATION_ERROR = 0.005
"""In sds: under one case in 20,000."""

SEARCHED_LOG_ODDS = (0.4, 0.8, 1.3, 2.0, 3.0, 4.5, 7.0, 12.0, 25.0, 69.0)
"""Close together where plausible, and wide enough to fill a cell with only a tiny prior."""

SEARCHED_SHIFTS = 4.0 ** np.arange(-3, 7)
"""In the variable's ranges. A mean is nearly linear in a shift, and few blanks need a vast one."""

MOST_LISTED, LISTED_A_CELL = 1_000_000, 10
"""Completions times incomplete variables: in all, or for each cell that a sampler would sweep. Up
to here a table's completions are enumerated, which is quicker and has no Monte Carlo error."""
