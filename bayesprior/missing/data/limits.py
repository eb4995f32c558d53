"""The limits on size and precision, each with its reason. Past one, a call is refused at once."""

from ...core.errors import DataError

MOST_CELLS = 1_000_000
"""Of a table that is held whole, or of an answer: one draw of so many takes 8 MB."""

MOST_VARIABLES, MOST_DENSE_VARIABLES = 200, 24
"""Of a table. Every pair is screened for an interaction; held whole, each takes an array's axis."""

MOST_EM_ENTRIES = 10_000_000
"""The completions of a table's patterns, or a network's cells. EM holds some tens of each."""

MOST_COMPLETED_CELLS = 20_000_000
"""Cases times variables, where completions are sampled. Twenty copies of so many take 3 GB."""

MOST_SWEEP_WORK = 20_000_000_000
"""About twenty seconds, so that twenty copies take under half an hour."""

MOST_COUNTS = 50_000_000
"""In a cross-tabulation, or in one message of a junction tree: 400 MB, indexed in 32 bits."""

MOST_NUMBERS = 200_000_000
"""1.6 GB of draws, which MNAR doubles in a table."""

MOST_GRID_ROWS = 2_000_000
"""About 100 MB for the frame of a sensitivity analysis."""

MOST_RATES = 10_000
"""Each rate of an indicator is a free parameter of the PyMC model."""

NUMBERS_AT_ONCE = 2_000_000
"""16 MB a temporary array."""

SUM_TOLERANCE = 0.011
"""Lets through shares that were rounded to whole percentages."""

SMALLEST_PSEUDO_COUNT = 1e-15
"""Any less is lost in rounding when one case is added to it."""

MOST_STEPS = 5000
"""Of an iteration. Raking, EM and conjugate gradients need tens, so thousands settle nothing."""

MOST_TEXT = 2**24
"""Characters that are loaded whole. No cell is longer, nor any table for people to read."""

MOST_NAMED = 5
"""Things that a message or a printed result lists before it says how many more there are."""

# Floating point.

ROUNDING = 1e-13
"""Relative: what a few sums leave. A smaller difference is a tie."""

SINGLE_ROUNDING = 1e-6
"""Likewise for numbers that a file, a function or a model may have held in single precision."""

NEGLIGIBLE = 1e-11
"""A share or count that moves no answer, but is far enough above rounding to divide by."""

LOG_ZERO = -1e30
"""Finite, so that a gradient, or the difference of two, is a number."""


def require_room(found: float, limit: int, what: str, remedy: str) -> None:
    """``what`` has ``{}`` where the number goes, and holds none of the user's text."""
    if found > limit:
        raise DataError(f"{what.format(f'{found:,.0f}')}; the limit is {limit:,}. {remedy}")


def chunks(size: int, width: int) -> list[slice]:
    """Stretches of ``range(size)``, short enough that arrays of this width stay small."""
    step = max(NUMBERS_AT_ONCE // max(width, 1), 1)
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]
