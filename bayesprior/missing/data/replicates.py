"""Whether some columns are whole replicate weights: each a factor times the survey weight."""

from collections.abc import Sequence

import numpy as np

from ...core.errors import DataError
from .limits import SINGLE_ROUNDING

TOTAL_WITHIN = 0.1
"""Replicates estimate the same total as the sample. Further off on average, they are factors."""
STRAY_TOTAL, STRAY_MULTIPLE = 0.5, 10
"""A total that is off by this share, and by this many times the usual amount, is no replicate's."""
NEARER_TO_ONE = 0.5
"""Factors average 1 in each row. This leaves room for the noise of a few bootstrap samples."""
FEWEST_FRACTIONS = 20
"""A replicate of so many fractional weights is not whole throughout by chance, but an id is."""


def replicate_traits(weights: np.ndarray, replicates: np.ndarray) -> np.ndarray:
    """Sums over rows: the mean replicate's squared gaps from 1 and from the weight; then, for the
    weight and each replicate, the values that are not whole.
    """
    mean, values = replicates.mean(axis=1), np.column_stack([weights, replicates])
    gaps = [np.sum((mean - 1) ** 2), np.sum((mean - weights) ** 2)]
    return np.append(gaps, np.count_nonzero(values != values.round(), axis=0))


def check_replicates(names: Sequence[str], ratios: np.ndarray, traits: np.ndarray) -> None:
    """``ratios`` has each replicate's total over the sample's."""
    (from_one, from_weight, fractions), is_whole = traits[:3], traits[3:] == 0
    gaps = np.abs(ratios / (np.median(ratios) or 1) - 1)
    is_stray = (ratios <= 0) | (gaps > max(STRAY_TOTAL, STRAY_MULTIPLE * np.median(gaps)))
    is_stray |= is_whole & (fractions > FEWEST_FRACTIONS) & (is_whole.mean() < 0.5)
    if is_stray.any():
        at = int(is_stray.argmax())
        raise DataError(
            f"{names[at]!r} is unlike the other replicate weights: it adds up to {ratios[at]:.3g} "
            f"times the survey weights{', in whole numbers' if is_whole[at] and ratios[at] else ''}"
            ". Leave it out if it is an id or is empty."
        )
    if abs(ratios.mean() - 1) > TOTAL_WITHIN:
        found = f"add up to {ratios.mean():.3g} times the survey weights"
    elif from_one + SINGLE_ROUNDING < NEARER_TO_ONE * from_weight:
        found = "average 1 in each row, whatever its survey weight, as factors do"
    else:
        return
    raise DataError(
        f"The replicate weights {found}. Each must be a whole weight on the same scale; multiply "
        "a factor by the survey weight."
    )
