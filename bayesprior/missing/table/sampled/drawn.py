"""The completions that some chains drew, and what their scatter adds to an answer's variance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ....core.convergence import Convergence
from ....core.dirichlet import TINY
from ...data.cases import CODE, MISSING, Cases, distinct_rows
from ...data.impossible import rules_within
from ...data.limits import MOST_COUNTS, require_room
from ..completions import Completions

_UNDRAWN = 1e-3
"""The weight of the completions that no draw reached, in draws. Extreme odds still need them."""

_RAKING_ROUNDS = 3  # one is exact for a single blank, and the draws are near already


@dataclass(frozen=True, eq=False)
class Draws:
    """Blanks run over the variables in their order of blanks, then the patterns, then their cases.

    Attributes
    ----------
    levels : ndarray (chain, draw, blank)
    chances : ndarray
        For each categorical blank in turn, the mean of its levels' conditional chances.
    margins : ndarray (chain, draw, margin)
        Posterior draws of the incomplete variables' shares and means, which the gate has seen.
    """

    levels: np.ndarray
    chances: np.ndarray
    margins: np.ndarray
    diagnostics: Convergence


class Drawn:
    """The completions of a few variables, which take the place of an enumeration of them all.

    Attributes
    ----------
    completions : Completions
    shares : ndarray (completion,)
        Each one's share of its pattern under MAR.
    """

    def __init__(self, cases: Cases, draws: Draws, names: Sequence[str]) -> None:
        sizes = dict(zip(names, cases.sizes(names), strict=True))
        codes, self._size = cases.columns(names), math.prod(draws.levels.shape[:2])
        copies = (cases.counts * (codes == MISSING).any(axis=1)).astype(np.intp)
        what, remedy = "This question needs {} completed cases", "Fit with fewer draws."
        require_room(copies.sum() * self._size, 2 * MOST_COUNTS, what, remedy)
        self._pattern, self._copies = np.arange(len(codes)).repeat(copies), copies
        filled = np.empty((len(names), self._size, len(self._pattern)), dtype=CODE)
        filled[:], first, chances = codes[self._pattern].T[:, None], np.zeros(2, int), {}
        for name in cases.blank_order:
            is_blank = cases.column(name) == MISSING
            width = 0 if name in cases.scales else len(cases.levels[name])
            last = first + int(cases.counts @ is_blank) * np.array([1, width])
            if name in sizes:
                own = draws.levels[..., first[0] : last[0]].reshape(self._size, -1)
                filled[[*names].index(name)][:, is_blank[self._pattern]] = own
            if name in sizes and width:
                owner = np.flatnonzero(is_blank).repeat(copies[is_blank])
                chances[name] = np.zeros((len(codes), width))
                own = draws.chances[first[1] : last[1]].reshape(-1, width)
                np.add.at(chances[name], owner, own / copies[owner, None])
            first = last

        # Every level of the categorical blanks, beside one draw of the numeric ones.
        seeds = codes.copy()
        for at in (at for at, name in enumerate(names) if name in cases.scales):
            seeds[self._pattern, at] = filled[at, 0]
        every = Completions(sizes, seeds, cases.counts, rules_within(cases.impossible, names))
        undrawn = np.full(len(every), _UNDRAWN)
        for name, own in chances.items():
            undrawn *= np.where(every.is_blank(name), own[every.pattern, every.column(name)], 1)

        patterns = np.append(every.pattern, np.tile(self._pattern, self._size))
        columns = [np.append(every.column(n), x) for n, x in zip(names, filled, strict=True)]
        varying = [at for at, name in enumerate(names) if name in cases.incomplete]
        shape = [len(codes), *(sizes[names[at]] for at in varying)]
        rows, place = distinct_rows([patterns, *(columns[at] for at in varying)], shape)
        drawn = {names[at]: columns[at][rows] for at in varying}
        found = Completions(sizes, codes, cases.counts, listed=(patterns[rows], drawn))
        self.completions = found
        self._place = place[len(every) :].reshape(self._size, -1)
        self._frequency = np.bincount(self._place.ravel(), minlength=len(found)) / self._size
        shares = self._frequency * self._size + TINY
        shares[place[: len(every)]] += undrawn

        # The mean chances are more precise than the draws, above all of rare levels.
        for name, own in [*chances.items()] * _RAKING_ROUNDS:
            cell = found.pattern * own.shape[1] + found.column(name)
            factors = (own.ravel() + TINY) / (np.bincount(cell, shares, own.size) + TINY)
            shares *= np.where(found.is_blank(name), factors[cell], 1)
        self.shares = (shares + TINY) / found.by_pattern(shares + TINY)[found.pattern]

    @cached_property
    def _by_draw(self) -> Any:
        starts = np.arange(self._size + 1) * self._place.shape[1]
        layout = np.ones(self._place.size, np.float32), self._place.ravel(), starts
        return sparse.csr_array(layout, (self._size, len(self.shares)))

    def moves(self, pulls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How each draw moves some quantities (draw, k), and the variance that cases give alone.

        ``pulls`` (completion, k) are their derivatives in the log of each completion's weight. The
        rest of the variance is what the cases share: that of the regressions.
        """
        found, copies = self.completions, np.maximum(self._copies, 1)[:, None]
        each = (
            pulls / (self.shares[:, None] * copies[found.pattern]) * (self._frequency > 0)[:, None]
        )
        totals, weighted = self._by_draw @ each, self._frequency[:, None] * each
        alone = (weighted * each).sum(axis=0) - (found.by_pattern(weighted) ** 2 / copies).sum(
            axis=0
        )
        return totals - totals.mean(axis=0), alone
