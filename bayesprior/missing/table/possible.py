"""Every pattern that a table could have recorded, and the rate at which it would be."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.errors import DataError
from ..data.cases import MISSING
from ..departures import Departure
from ..indicators import ResponseModel
from ..policy import MOST_MODEL_PATTERNS
from .layout import Layout
from .patterns import Patterns, all_codes, mask_order, strides


class PossiblePatterns:
    """All answers to each set of variables that the indicators can leave recorded.

    Attributes
    ----------
    patterns : Patterns
    seen : ndarray
        The position among them of each of the layout's incomplete patterns.
    """

    def __init__(self, layout: Layout, response: ResponseModel) -> None:
        shape, partial, cases = layout.shape, layout.partial, response.cases
        self.response, self._layout = response, layout
        sizes = [math.prod(cases.sizes(one.variables)) + 1 for one in response.indicators]
        size = layout.strata * math.prod(sizes) if not cases.is_monotone else layout.cells
        if size > MOST_MODEL_PATTERNS:
            raise DataError(
                f"The model would have {size:,} possible patterns, and the limit is "
                f"{MOST_MODEL_PATTERNS:,}. Use fewer variables, or an IncompleteNetwork."
            )
        masks = [np.isin(layout.variables, blank) for blank in response.possible_blanks()]
        codes = np.vstack(
            [
                np.where(mask, MISSING, all_codes(np.where(mask, 1, shape).tolist()))
                for mask in masks
            ]
        )
        codes = codes[mask_order(codes)]  # the complete patterns first, in the order of the cells
        steps = strides([levels + 1 for levels in shape])
        keys = (codes + 1) @ steps
        by_key = np.argsort(keys)
        self.seen = by_key[np.searchsorted(keys[by_key], (partial.codes + 1) @ steps)]
        counts = np.zeros(len(codes))
        counts[: layout.cells], counts[self.seen] = layout.complete, partial.counts
        self.patterns = Patterns.link(shape, codes, counts)
        self._places = response.places(lambda name: codes[:, layout.variables.index(name)])

    def rates(self, chances: Any) -> Any:
        """Each pattern's rate, from the indicators' flat chances with a 1 after them."""
        return math.prod(chances[place] for place in self._places)

    def link_rates(self, chances: Any, odds: Mapping[Departure, Any]) -> Any:
        """Each link's rate, where the tensors ``odds`` (*by, level) scale some variables' odds."""
        patterns, by_variable, rates = self.patterns, {one.variable: one for one in odds}, 1
        for indicator, place in zip(self.response.indicators, self._places, strict=True):
            place = place[patterns.pattern]
            if (departure := by_variable.get(indicator.variables[0])) is None:
                rates = rates * chances[place]
                continue
            kind = patterns.position(self._layout.axes(departure.axes), patterns.cell)
            answered = chances[place - place % 2]
            blank = (1 - answered) * odds[departure].ravel()[kind]
            rates = rates * (place % 2 * blank + (1 - place % 2) * answered) / (answered + blank)
        return rates
