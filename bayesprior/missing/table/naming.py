"""The names of a table's variables and dimensions in a PyMC model or a DataTree."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ask.departures import Departure
from ..ask.naming import Naming
from ..ask.query import entry_labels, label_array, labelled_index, unused_name
from ..data.cases import MISSING, Cases

PROBABILITY = "probability"
PROBABILITY_MAR = "probability_mar"
CELLS = "cells"
PATTERN_COUNTS = "pattern_counts"
PATTERN = "pattern"
RESPONSE_RATES = "response_rates"
RATE = "response_rate"


class TableNaming(Naming):
    def __init__(self, cases: Cases) -> None:
        ours = [PROBABILITY, PROBABILITY_MAR, CELLS, PATTERN_COUNTS, PATTERN, RESPONSE_RATES, RATE]
        super().__init__(cases.levels, ours)
        self.table_dims = self.dims_of(cases.variables)

    def uncertain_values(
        self, departures: Sequence[Departure], values: Sequence[np.ndarray], sample: tuple[int, int]
    ) -> dict[str, Any]:
        """The draws of the odds and shares that vary. ArviZ cannot summarise a constant."""
        import xarray as xr

        found = {}
        for departure, draws in zip(departures, values, strict=True):
            if departure.is_random:
                coords = {name: self.levels[name] for name in departure.axes}
                index = labelled_index(coords or {"": (departure.variable,)})
                labels = label_array(entry_labels(index) if departure.by else list(index))
                dimension = unused_name(f"{self.name(departure)}_level", self.table_dims)
                found[self.name(departure)] = xr.DataArray(
                    draws[:, departure.uncertain].reshape(*sample, -1),
                    {dimension: labels[departure.uncertain.ravel()]},
                    ("chain", "draw", dimension),
                )
        return found


def pattern_labels(cases: Cases, variables: Sequence[str], codes: np.ndarray) -> list[str]:
    """Patterns such as "F, ?", with the variables in the user's order."""
    columns = []
    for name, labels in cases.levels.items():
        texts = [str(label) for label in labels]
        column = codes[:, variables.index(name)]
        columns.append(np.where(column == MISSING, unused_name("?", texts), np.take(texts, column)))
    return [", ".join(row) for row in zip(*columns, strict=True)]
