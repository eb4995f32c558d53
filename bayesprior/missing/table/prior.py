"""The ways to state a table's Dirichlet prior."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError
from ..data.cases import Cases
from ..data.limits import SMALLEST_PSEUDO_COUNT


def pseudo_counts(prior: Any, cases: Cases) -> np.ndarray:
    """A read-only array with the table's shape, from a total, an array or labelled values."""
    if isinstance(prior, Mapping):
        prior = pd.Series(prior)
    elif isinstance(prior, pd.DataFrame):
        prior = prior.stack()
    elif hasattr(prior, "to_series"):  # a DataArray
        prior = prior.to_series()
    if isinstance(prior, pd.Series):
        prior = _by_label(prior, cases)
    try:
        counts = np.array(prior, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"prior must be a number or pseudo-counts; got {prior!r}.") from None
    if counts.ndim == 0:
        counts /= math.prod(cases.shape)
    elif counts.shape != cases.shape:
        raise DataError(
            f"prior has shape {counts.shape}, and the table over {list(cases.variables)} has shape "
            f"{cases.shape}."
        )
    if not (np.isfinite(counts) & (counts >= SMALLEST_PSEUDO_COUNT)).all():
        raise DataError(
            f"prior must give each cell a finite pseudo-count of at least {SMALLEST_PSEUDO_COUNT}. "
            "To come near maximum likelihood, use prior=1e-6."
        )
    return np.broadcast_to(counts, cases.shape)


def _by_label(prior: pd.Series, cases: Cases) -> np.ndarray:
    names = list(prior.index.names)
    if not any(names) and len(names) == len(cases.variables):
        names = list(cases.variables)
    if sorted(map(str, names)) != sorted(cases.variables):
        raise DataError(f"prior must be labelled by {list(cases.variables)}; got {names}.")
    positions = []
    for name in cases.variables:
        codes, labels = prior.index.get_level_values(names.index(name)).factorize()
        positions.append(np.array([cases.level_index(name, label) for label in labels])[codes])
    counts = np.full(cases.shape, np.nan)
    counts[*positions] = prior.to_numpy(dtype=float)
    if len(prior) != counts.size or np.isnan(counts).any():
        raise DataError(f"prior must give each of the table's {counts.size:,} cells one value.")
    return counts
