"""Every pattern that a table could have recorded, and the rate at which it would be."""

import math
from typing import Any

import numpy as np

from ...core.dirichlet import dirichlet_draws
from ..categorical.indicators import ResponseModel
from ..data.cases import MISSING, all_codes
from ..data.limits import MOST_CELLS, MOST_EM_ENTRIES, chunks, require_room
from .completions import Completions
from .layout import Layout
from .naming import PATTERN, PATTERN_COUNTS, pattern_labels


class PossiblePatterns:
    """All answers to each set of variables that the indicators can leave recorded.

    Attributes
    ----------
    patterns : Completions
    seen : ndarray
        The position among them of each of the layout's incomplete patterns.
    """

    def __init__(self, layout: Layout, response: ResponseModel) -> None:
        shape, partial, cases = layout.shape, layout.partial, response.cases
        self.response, self._layout = response, layout
        sizes = [math.prod(cases.sizes(one.variables)) + 1 for one in response.indicators]
        size = layout.strata * math.prod(sizes) if not cases.is_monotone else layout.cells
        remedy = "Use fewer variables, or an IncompleteNetwork."
        require_room(size, MOST_CELLS, "The model would have {} possible patterns", remedy)
        masks = [np.isin(layout.variables, blank) for blank in response.possible_blanks()]
        masks.sort(key=lambda mask: mask[::-1].tolist())  # the complete patterns come first
        blocks = [np.where(x, MISSING, all_codes([*np.where(x, 1, shape)])) for x in masks]
        codes = np.vstack(blocks)
        self.patterns = Completions(partial.sizes, codes, counts := np.zeros(len(codes)))
        self.seen = self.patterns.pattern_of(partial.codes)
        counts[: layout.cells], counts[self.seen] = layout.complete, partial.counts
        self._places = response.places(lambda name: codes[:, layout.variables.index(name)])

    def rates(self, chances: Any) -> Any:
        """Each pattern's rate, from the indicators' flat chances with a 1 after them."""
        return math.prod(chances[place] for place in self._places)

    def replicated(self, table: np.ndarray, rng: np.random.Generator) -> Any:
        """A posterior predictive check, from MAR's draws (chain, draw, *variables)."""
        import xarray as xr

        cases, layout, patterns = self.response.cases, self._layout, self.patterns
        chains, size = len(table), len(patterns.codes)
        table = table[:, : max(2 * MOST_EM_ENTRIES // (chains * size), 1)]
        order = [2 + cases.axis(name) for name in layout.variables]
        cells = table.transpose(0, 1, *order).reshape(-1, layout.cells)
        counts = np.empty((len(cells), size), dtype=np.int64)
        for chunk in chunks(len(cells), len(patterns)):
            draws = dirichlet_draws(1 + self.response.counts, (len(cells[chunk]),), rng)
            rates = self.rates(np.vstack([draws.reshape(len(draws), -1).T, np.ones(len(draws))]))
            chances = (patterns.totals(cells[chunk].T) * rates).T
            counts[chunk] = rng.multinomial(cases.total, chances / chances.sum(1, keepdims=True))
        labels = {PATTERN: pattern_labels(cases, layout.variables, patterns.codes)}
        samples = {"chain": np.arange(chains), "draw": np.arange(table.shape[1])}
        predicted = {PATTERN_COUNTS: ((*samples, PATTERN), counts.reshape(chains, -1, size))}
        observed = {PATTERN_COUNTS: (PATTERN, patterns.counts.astype(np.int64))}
        groups = {"posterior_predictive": xr.Dataset(predicted, samples | labels)}
        return xr.DataTree.from_dict(groups | {"observed_data": xr.Dataset(observed, labels)})
