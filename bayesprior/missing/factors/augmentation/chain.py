"""Data augmentation: draw each regression given the completed cases, and then the blanks.

References
----------
Ibrahim, J. G., Chen, M.-H. and Lipsitz, S. R. (2002). Bayesian methods for generalized linear
models with covariates missing at random. Canadian Journal of Statistics 30.
Tanner, M. A. and Wong, W. H. (1987). The calculation of posterior distributions by data
augmentation. JASA 82.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Self

import numpy as np

from ....core.deadline import check_time
from ....core.threads import in_threads
from .hamiltonian import hamiltonian_step
from .last_factor import LastFactor
from .likelihood import Wiring
from .moves import Blanks, draw_trailing, move_blanks
from .prediction import model_of
from .submodel import CompletedData, Fitted, Submodel
from .thresholds import ACCEPTANCE, SHARED_ROWS, TURN
from .urn import Urns, refill

_CASES_AT_ONCE = 20_000  # so that Ctrl-C is heard


class Chain:
    """The state of one. Cases come in falling order of their reach.

    ``wiring`` needs only the levels, with their scores and cutpoints; the rest is found here.
    ``weights`` are the cases' in each regression.
    """

    def __init__(
        self,
        wiring: Wiring,
        submodels: Sequence[Submodel],
        blanks: Blanks,
        weights: Sequence[np.ndarray],
    ) -> None:
        variables = len(wiring.is_numeric)
        self.submodels, self.blanks, self.weights = submodels, blanks, weights
        self.expansions, interactions, cells = zip(
            *(x.layout(wiring.columns) for x in submodels), strict=True
        )

        def starts(sizes: Sequence[int]) -> np.ndarray:
            owners = [one.variable + 1 for one in submodels]
            return np.bincount(owners, sizes, variables + 1).astype(int).cumsum()

        outputs = [one.outputs for one in submodels]
        rows = np.array([row for own in interactions for row in own], int).reshape(-1, 8)
        predictors = rows[:, 2::2].ravel()
        links = np.argsort(predictors, kind="stable")
        self.wiring = wiring._replace(
            linked=np.searchsorted(predictors[links], np.arange(variables + 1)),
            links=links // 3,
            outputs=starts(outputs),
            tables=starts(np.multiply(outputs, cells).tolist()),
            interactions=rows,
            owned=starts([*map(len, interactions)]),
        )
        self.used = np.searchsorted(-blanks.reach, -np.arange(variables), side="right")
        self.incomplete = np.flatnonzero((blanks.slots >= 0).any(axis=1))
        self.coefficients = [one.mode.copy() for one in submodels]
        self.effects, self.angles = np.zeros(self.wiring.tables[-1]), np.full(len(cells), TURN[1])
        self.urns = self._empty_urns()
        self.reach, self._tuned = 1.0, 0

    def _empty_urns(self) -> Urns:
        levels, codes, strengths = self.wiring.levels, self.blanks.codes, np.zeros(len(self.used))
        salts = np.random.default_rng(0).integers(1, 2**62, levels[-1] + 1)
        keys, room, (weights, squares) = np.zeros(len(codes), np.int64), 0, self.blanks.mass.T
        cases = np.divide(weights**2, squares, out=np.zeros(len(codes)), where=squares > 0)
        for at in range(self.submodels[0].variable):
            keys += salts[levels[at] + codes[:, at]]
        for one in (
            one for one in self.submodels if one.regression.has_rows and one.regression.strength
        ):
            at, row = one.variable, np.unique(keys[: self.used[one.variable]], return_inverse=True)
            shared = np.bincount(row[1], cases[: len(row[1])])
            if shared[shared > 1.5].sum() <= SHARED_ROWS * shared.sum():
                break
            strengths[at] = one.regression.strength * (at > 0)
            room += 2 * min(math.prod(one.regression.shape), len(codes) + 2 * len(self.incomplete))
            keys += salts[levels[at] + codes[:, at]]
        slots = 1 << (3 * room // 2).bit_length()
        return Urns(strengths, salts, np.zeros(slots, np.int64), np.zeros((slots, 2)))

    def branched(self) -> Self:
        """A copy that goes its own way."""
        other, blanks, urns = copy(self), self.blanks, self.urns
        other.blanks = blanks._replace(codes=blanks.codes.copy(), latent=blanks.latent.copy())
        other.urns = urns._replace(keys=urns.keys.copy(), sums=urns.sums.copy())
        other.coefficients = [one.copy() for one in self.coefficients]
        other.effects, other.angles = self.effects.copy(), self.angles.copy()
        return other

    def refilled(self) -> np.ndarray | None:
        """Count the cases into any urns, and give the factors on their weights."""
        blanks = self.blanks
        if len(self.urns.keys) > 1:
            return refill(self.urns, self.wiring, blanks.codes, blanks.reach, blanks.mass)
        return None

    def _each(self) -> Iterator[tuple[int, CompletedData, np.ndarray]]:
        """Each regression's place, the cases that it is fitted to, and its effects."""
        factors, (codes, latent) = self.refilled(), self.blanks[:2]
        for at, one in enumerate(self.submodels):
            check_time()
            used, ends = self.used[one.variable], self.wiring.tables[one.variable :]
            own = self.weights[at][:used] * (1 if factors is None else factors[one.variable, :used])
            data = CompletedData(self.wiring, codes, latent, own)
            yield at, data, self.effects[ends[0] : ends[1]]

    def refit(
        self,
        then: Callable[[Fitted], Submodel] | None = None,
        is_final: Callable[[Submodel], bool] = lambda _: False,
        cores: int = 1,
    ) -> None:
        """Move to the modes, as EM would. ``then`` makes the next submodel of each fit."""

        def fit(each: tuple[int, CompletedData, np.ndarray]) -> Submodel:
            one, expansion = self.submodels[each[0]], self.expansions[each[0]]
            found = one.fitted(expansion, *each[1:], is_final(one))
            return found.submodel if then is None else then(found)

        self.submodels = in_threads(fit, self._each(), cores)
        self.coefficients = [one.mode.copy() for one in self.submodels]

    def at_mode(self, at: int) -> Fitted:
        """One regression's fit to the present completions. The chain stays as it is."""
        _, data, effects = [*self.branched()._each()][at]
        return self.submodels[at].fitted(self.expansions[at], data, effects, is_final=False)

    def sweep(self, rng: np.random.Generator, is_kept: bool, is_tuning: bool = False) -> None:
        acceptances = np.empty(len(self.submodels))
        for at, data, effects in self._each():
            model = self.wiring, self.expansions[at], self.submodels[at].roots
            state, leaps = self.coefficients[at], (self.angles[at], self.reach)
            noise = rng.standard_normal(state.size + 2)
            acceptances[at] = hamiltonian_step(*model, *leaps, state, effects, *data[1:], noise)
        if is_tuning:
            self.tune(acceptances)
        self.move(rng, is_kept)

    def tune(self, acceptances: np.ndarray) -> None:
        self._tuned += 1
        changes = np.exp((acceptances - ACCEPTANCE) / self._tuned**0.5)
        self.angles = np.minimum(self.angles * changes, TURN[1])

    def move(
        self, rng: np.random.Generator, is_kept: bool, factor: LastFactor | None = None
    ) -> None:
        """The blanks alone. Those that follow a case's last answer are drawn only if it is kept."""
        blanks, scratch = self.blanks, np.zeros((5, self.wiring.outputs[-1]))
        chances, room = blanks.chances[: None if is_kept else 0], (x[0].copy() for x in blanks[:2])
        blanks = blanks._replace(chances=chances, proposal=tuple(room))
        model = model_of(self.wiring, self.effects)
        for kernel, more in ((move_blanks, (factor,)), (draw_trailing, ()))[: 1 + is_kept]:
            for start in range(0, len(self.incomplete), _CASES_AT_ONCE):
                check_time()
                cases = self.incomplete[start : start + _CASES_AT_ONCE]
                kernel(self.wiring, self.urns, blanks, model, cases, scratch, rng, *more)
