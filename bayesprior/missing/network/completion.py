"""Applies odds and shares to a network: completes the cases from the MAR fit, and refits.

A blank with shares is filled first, from them alone. The other blanks follow their conditional
distribution under the MAR tables, times their odds.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.dirichlet import TINY
from ...core.progress import report
from ...core.settings import MOST_VALUES, Settings
from ...core.threads import in_threads, pieces
from ..ask.departures import Departure
from ..data.cases import MISSING, distinct_rows
from ..data.imputing import Completion
from ..data.limits import require_room
from .counts import Counts
from .junction.sampling import augment
from .junction.tree import JunctionTree
from .query import with_each_level
from .structure import Structure

Values = Sequence[np.ndarray]
"""One draw of each departure's odds or shares."""

Refit = Callable[[np.ndarray, Values, np.random.Generator], np.ndarray]


class NetworkCompleter:
    """Patterns compiled for completion, with one copy for each way that shares can fill them."""

    def __init__(
        self, structure: Structure, codes: np.ndarray, departures: Sequence[Departure]
    ) -> None:
        self.origins = np.arange(len(codes))
        self._splits: list[tuple[int, np.ndarray, tuple[np.ndarray, ...]]] = []
        self._odds, tilts = [], []
        for place, departure in enumerate(departures):
            *by, node = scope = [structure.position(name) for name in departure.axes]
            if departure.kind == "odds":
                self._odds.append(place)
                tilts.append(scope)
                continue
            blank, levels = codes[:, node] == MISSING, structure.shape[node]
            size = (len(codes) + blank.sum() * (levels - 1)) * codes.shape[1]
            what = "Filling every variable that has shares= in every way takes {} cells"
            require_room(size, MOST_VALUES, what, "State odds= for some of them.")
            self._splits.append((place, blank, tuple(codes[blank][:, by].T)))
            codes = np.concatenate([codes[~blank], with_each_level(structure, codes[blank], node)])
            self.origins = np.concatenate(
                [self.origins[~blank], self.origins[blank].repeat(levels)]
            )
        self.tree = JunctionTree(structure, codes, complete=True, tilts=tilts)

    def cells(self, tables: np.ndarray, values: Values, join: Any = np) -> np.ndarray:
        """The tables, followed by the odds scaled to at most 1. ``join`` is NumPy or PyTensor."""
        odds = (values[at] / values[at].max(axis=-1, keepdims=True) for at in self._odds)
        return join.concatenate([tables, *(one.ravel() for one in odds)])

    def divide(
        self, mass: np.ndarray, values: Values, rng: Any = None, join: Any = np
    ) -> np.ndarray:
        """Divide each pattern's mass among its copies: in proportion, or at random with ``rng``."""
        for place, blank, groups in self._splits:
            shares = values[place][groups]
            if rng is None:
                divided = mass[blank][:, None] * shares
            else:
                divided = rng.multinomial(mass[blank].astype(np.int64), shares)
            mass = join.concatenate([mass[~blank], divided.ravel()])
        return mass

    def expected_counts(self, tables: np.ndarray, mass: np.ndarray, values: Values) -> np.ndarray:
        cases = self.tree.at_roots(self.divide(mass, values))
        return self.tree.expect(self.cells(tables, values), cases, cores=1)[1][: len(tables)]


class Shift:
    """Moves MAR tables by the difference that the departures make to the expected counts.

    Odds of 1 leave a draw as it is. With one incomplete variable and its parents recorded, this
    is the closed form of a table: respondents as under MAR, and the rest as stated.
    """

    def __init__(self, counts: Counts, departures: Sequence[Departure], draws: np.ndarray) -> None:
        structure, cases = counts.structure, counts.cases
        columns = [structure.position(departure.variable) for departure in departures]
        moved = cases.codes[:, columns].min(axis=1) == MISSING
        self.counts = counts
        self.plain = NetworkCompleter(structure, cases.codes[moved], ())
        self.departed = NetworkCompleter(structure, cases.codes[moved], departures)
        self.mass = counts.mass[moved]
        unmoved = counts.prior.copy()
        if not moved.all():
            others = NetworkCompleter(structure, cases.codes[~moved], ())
            unmoved += others.expected_counts(draws.mean(axis=(0, 1)), counts.mass[~moved], ())
        self.unmoved = np.add.reduceat(unmoved, structure.row_offsets[:-1])

    def __call__(self, tables: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        # How many go unanswered is uncertain too.
        structure, mass = self.counts.structure, rng.standard_gamma(self.mass)
        unmoved = rng.standard_gamma(self.unmoved)
        before = self.plain.expected_counts(tables, mass, ())
        after = self.departed.expected_counts(tables, mass, values)
        totals = np.repeat(unmoved, structure.row_sizes) + structure.row_totals(before)
        fitted = tables * np.maximum(totals, 1e-30)
        # Where a draw gives a cell less than these cases alone expect there, scale it instead.
        shifted = np.maximum(fitted - before, 0) + after * (fitted / np.maximum(fitted, before))
        return structure.normalised(np.maximum(shifted, TINY * fitted.max()))


def imputation(counts: Counts, departures: Sequence[Departure], draws: np.ndarray) -> Refit:
    """Complete every case at random, then draw from the posterior of the completed data."""
    structure = counts.structure
    completer = NetworkCompleter(structure, counts.cases.codes, departures)

    def refit(tables: np.ndarray, values: Values, rng: np.random.Generator) -> np.ndarray:
        cases = completer.tree.at_roots(completer.divide(counts.mass, values, rng))
        cells, kept = completer.cells(tables, values), np.empty((1, structure.size))
        schedule = completer.tree.schedule
        augment(schedule, cells, cases, counts.prior, structure.row_offsets, rng, 1, kept)
        return kept[0]

    return refit


def refit_draws(refit: Refit, draws: np.ndarray, values: Values, settings: Settings) -> None:
    """Refit every draw in place, each with its own draw of the values."""
    rngs = settings.rng.spawn(settings.chains)
    for some, _ in pieces(settings.draws, 1):

        def run_chain(chain: int, some: slice = some) -> None:
            for draw in range(some.start, some.stop):
                own = [drawn[chain * settings.draws + draw] for drawn in values]
                draws[chain, draw] = refit(draws[chain, draw], own, rngs[chain])

        in_threads(run_chain, range(settings.chains), settings.cores)
        report(f"completing the cases, draw {some.stop:,} of {settings.draws:,}")


def complete_rows(
    completer: NetworkCompleter,
    tables: np.ndarray,
    values: Values,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> Completion:
    """One random completion of the completer's rows, which stand for ``counts`` cases."""
    tree = completer.tree
    cases = completer.divide(np.maximum(counts, 1), values, rng)  # a row of count 0 is kept too
    repeats = np.where(tree.codes.min(axis=1) == MISSING, cases, cases > 0)
    what = "Completing every case that the counts stand for takes {} cells"
    remedy = "fit(method='imputation') works on the counts."
    require_room(repeats.sum() * tree.codes.shape[1], MOST_VALUES, what, remedy)
    patterns = np.repeat(np.arange(len(cases)), repeats)
    codes = tree.draw_cases(completer.cells(tables, values), patterns, rng)
    rows = completer.origins[patterns]
    kinds = distinct_rows(codes, tree.structure.shape)[1]
    first, inverse = distinct_rows(np.column_stack([rows, kinds]), [len(counts), len(rows)])
    totals = np.bincount(inverse, cases[patterns] // repeats[patterns]).astype(np.int64)
    return Completion(rows[first], codes[first], totals * (counts[rows[first]] > 0))
