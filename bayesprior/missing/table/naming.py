"""The names of a table's variables and dimensions in a PyMC model or a DataTree."""

from collections.abc import Sequence

import numpy as np

from ..data.cases import MISSING, Cases
from ..departures import Departure
from ..query import dimension_names, entry_labels, label_array, labelled_index, unused_name

PROBABILITY = "probability"
PROBABILITY_MAR = "probability_mar"
CELLS = "cells"
PATTERN_COUNTS = "pattern_counts"
PATTERN = "pattern"


class Naming:
    """A dimension for each variable, renamed only where it would clash with one of ours."""

    def __init__(self, cases: Cases) -> None:
        plain = dimension_names(cases.variables)
        ours = [PROBABILITY, PROBABILITY_MAR, CELLS, PATTERN_COUNTS, PATTERN, "response_rates"]
        ours += [f"dropout_{step}" for step in range(len(plain) + 1)]
        self._dimensions = dimension_names(cases.variables, ours)
        self._plain, self._levels = plain, cases.levels
        self.table_dims = tuple(self._dimensions.values())
        self.coords = {
            self._dimensions[name]: label_array(labels) for name, labels in cases.levels.items()
        }

    def name(self, departure: Departure) -> str:
        return unused_name(f"{departure.kind}_{self._plain[departure.variable]}", self.table_dims)

    def uncertain_levels(self, departure: Departure) -> tuple[str, np.ndarray]:
        """A dimension for a departure's uncertain values, and its labels."""
        index = labelled_index({name: self._levels[name] for name in departure.axes})
        labels = entry_labels(index) if departure.by else list(index)
        dimension = unused_name(f"{self.name(departure)}_level", self.table_dims)
        return dimension, label_array(labels)[departure.uncertain.ravel()]

    def dims(self, departure: Departure) -> tuple[str, ...]:
        return tuple(self._dimensions[name] for name in departure.axes)


def pattern_labels(cases: Cases, variables: Sequence[str], codes: np.ndarray) -> list[str]:
    """Patterns such as "F, ?", with the variables in the user's order."""
    columns = []
    for name, labels in cases.levels.items():
        texts = [str(label) for label in labels]
        column = codes[:, variables.index(name)]
        columns.append(np.where(column == MISSING, unused_name("?", texts), np.take(texts, column)))
    return [", ".join(row) for row in zip(*columns, strict=True)]
