"""Numeric columns that the others nearly determine, as a price is by the day before's.

An analysis of both rests on their small difference, which ordinary bands would blur.
"""

import numpy as np
import pandas as pd

NEARLY_DETERMINED, EXACTLY_DETERMINED = 0.15, 1e-3
"""A residual sd, against the column's own. Above the first, ordinary bands shrink a slope on the
difference by about 1%. Below the second it is a sum or a copy, and there is no such slope."""

GRAINS_AN_SD = 5
"""Of that residual. A band then adds a three-hundredth to its variance."""

SPARE_ROWS, MOST_ROWS = 20, 5000
"""Rows beyond twice the columns, so that chance cannot make a residual small; and rows enough."""


def grains(frame: pd.DataFrame) -> dict[str, float]:
    """How narrow the bands of each such column must be. NaN is a blank."""
    frame = frame.iloc[:: 1 + len(frame) // MOST_ROWS]
    frame = frame.loc[:, frame.std() > 0]
    shares = 1 - frame.corr(min_periods=SPARE_ROWS).to_numpy() ** 2  # left by each other column
    whole = frame.dropna()
    if len(whole) >= 2 * frame.shape[1] + SPARE_ROWS:  # and by all of them
        scatter = np.atleast_2d(((whole - whole.mean()) / frame.std()).cov())
        precisions = np.linalg.inv(scatter + EXACTLY_DETERMINED**4 * np.eye(len(scatter)))
        shares = np.vstack([shares, 1 / precisions.diagonal()])
    left = np.sqrt(np.where(shares > EXACTLY_DETERMINED**2, shares, 1).min(axis=0, initial=1))
    return (frame.std() * left / GRAINS_AN_SD)[left < NEARLY_DETERMINED].to_dict()
