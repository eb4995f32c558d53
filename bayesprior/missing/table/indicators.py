"""The indicator submodel: which variables go unanswered, and what that depends on."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import DataError
from ..data.cases import MISSING, Cases
from ..mechanisms import MCAR, Mechanism
from ..policy import MOST_MODEL_PATTERNS
from .layout import Layout
from .patterns import Patterns, all_codes, bit_masks, mask_order, strides


class Indicator(NamedTuple):
    """A categorical choice with a Dirichlet(1) prior in each group of its parents.

    ``place`` is each pattern's flat position in (group, option), or one past the end for a
    pattern that dropped out before this choice.
    """

    name: str
    parents: tuple[str, ...]
    shape: tuple[int, int]
    place: np.ndarray

    def posterior(self, counts: np.ndarray) -> np.ndarray:
        size = math.prod(self.shape)
        return 1 + np.bincount(self.place, counts, size + 1)[:size].reshape(self.shape)


class ResponseModel:
    """Every pattern that could have been recorded, and the indicators that give its rate.

    Attributes
    ----------
    patterns : Patterns
        All answers to each set of variables that some case recorded, and to the full set.
    seen : ndarray
        The position among them of each of the layout's incomplete patterns.
    indicators : list of Indicator
    """

    def __init__(self, cases: Cases, layout: Layout, mechanism: Mechanism) -> None:
        shape, partial = layout.shape, layout.partial
        masks = np.unique(np.vstack([partial.missing, np.zeros(len(shape), bool)]), axis=0)
        if (size := np.where(masks, 1, shape).prod(axis=1).sum()) > MOST_MODEL_PATTERNS:
            raise DataError(
                f"The model would have {size:,} possible patterns, and the limit is "
                f"{MOST_MODEL_PATTERNS:,}. Use fewer variables, or an IncompleteNetwork."
            )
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
        self._layout = layout

        parents, missing = mechanism.depends_on(cases), self.patterns.missing
        self.indicators: list[Indicator] = []
        if layout.is_monotone and len(layout.block_ends) > 2 and not isinstance(mechanism, MCAR):
            for step, (start, _) in enumerate(pairwise(layout.block_ends), start=1):
                earlier = slice(layout.block_ends[0], start)
                self._add(
                    f"dropout_{step}",
                    parents + layout.variables[earlier],
                    missing[:, start],
                    at_risk=~missing[:, earlier].any(axis=1),
                )
        elif len(masks) > 1:
            option = np.unique(bit_masks(missing), return_inverse=True)[1]
            self._add("response_rates", parents, option, at_risk=np.ones(len(codes), bool))

    @property
    def depends_on_nothing(self) -> bool:
        return all(indicator.shape[0] == 1 for indicator in self.indicators)

    def rates(self, padded: Sequence[Any]) -> Any:
        """Each pattern's rate, from each indicator's flat probabilities with a 1 after them."""
        return math.prod(
            values[indicator.place]
            for indicator, values in zip(self.indicators, padded, strict=True)
        )

    def _add(
        self, name: str, parents: tuple[str, ...], option: np.ndarray, at_risk: np.ndarray
    ) -> None:
        patterns, axes = self.patterns, self._layout.axes(parents)
        shape = (math.prod(patterns.shape[axis] for axis in axes), int(option.max()) + 1)
        group = patterns.position(axes, patterns.cell[patterns.starts[:-1]])
        place = np.where(at_risk, group * shape[1] + option, math.prod(shape))
        self.indicators.append(Indicator(name, parents, shape, place))
