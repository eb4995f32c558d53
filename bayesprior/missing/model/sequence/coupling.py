"""A sequence of regressions joined to a model's tape, so that each weighs the other's blanks."""

import math

import numpy as np

from ....core.jit import compiled
from ....density.tape.machine import forwards
from ....density.tape.passes import INPUTS
from ...factors.augmentation.last_factor import LastFactor
from ...factors.augmentation.likelihood import Wiring
from ...factors.augmentation.moves import Blanks, band_of
from ...factors.augmentation.prediction import Model, add_effects, log_chance, main_effects, predict
from ...factors.augmentation.urn import Urns
from .. import policy
from ..likelihood.observed import ObservedModel
from ..sampler.slicing import Groups, slice_sample
from .regressions import AUXILIARY, COVARIATE, OUTCOME, Regressions


class Coupling:
    """``columns`` are the coordinates of the model that the sequence moves."""

    def __init__(self, regressions: Regressions, observed: ObservedModel) -> None:
        self.regressions, density = regressions, observed.density
        columns, tiers = (
            np.full(regressions.chain.blanks.codes.shape, -1),
            np.array(regressions.tiers),
        )
        spans, tops = [], []
        parts = zip(regressions.columns, regressions.values, regressions.steps, strict=True)
        for at, (one, values, step) in enumerate(parts):
            edges = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
            spans.append(np.column_stack([edges[:-1], edges[1:], np.full(len(values), step)]))
            exact = slice(None) if one.levels is not None else [0, -1]
            spans[-1][exact, :2] = values[exact, None]
            is_latent = tiers[at] == COVARIATE or (tiers[at] == OUTCOME and AUXILIARY in tiers)
            if is_latent and one.blank.any():
                places = density.columns[one.source[0]].start + one.source[1]
                columns[:, at] = np.where(one.blank, places, -1)[regressions.entries]
            numbers = regressions.numbers(at)
            tops.append(np.append((numbers[1:] + numbers[:-1]) / 2, np.inf))
        self.columns = columns[columns >= 0]
        self.links = np.argwhere((columns >= 0) & (tiers == OUTCOME))
        outcomes = columns[*self.links.T]
        self.outcomes = Groups.of(density.tape, outcomes, observed.ranges[outcomes], together=False)
        self.tops = np.concatenate(tops)
        columns[:, tiers == OUTCOME] = -1
        own = columns[is_read := columns >= 0]
        numbers = np.where(is_read, is_read.cumsum().reshape(columns.shape) - 1, -1)
        slices = density.tape.slices(own, np.arange(len(own) + 1))
        self.factor = LastFactor(numbers, *slices, INPUTS + own, np.vstack(spans), np.empty(0))
        self.work = regressions.work + policy.SWEEP_STEPS * len(slices.steps)

    def attached(self, values: np.ndarray) -> "CoupledChain":
        return CoupledChain(self, values)


class CoupledChain:
    def __init__(self, coupling: Coupling, values: np.ndarray) -> None:
        self._coupling, self._chain = coupling, coupling.regressions.chain.branched()
        self._factor = coupling.factor._replace(values=values)

    def sweep(self, rng: np.random.Generator, is_tuning: bool) -> None:
        chain, own = self._chain, self._coupling
        chain.sweep(rng, False, is_tuning, self._factor)
        if len(own.links):
            model = chain.effects, main_effects(chain.wiring, chain.effects)
            arrays = own.links, own.tops, self._factor.values
            _move_outcomes(chain.wiring, chain.urns, chain.blanks, model, own.outcomes, arrays, rng)


@compiled
def _move_outcomes(
    wiring: Wiring,
    urns: Urns,
    blanks: Blanks,
    model: Model,
    groups: Groups,
    arrays: tuple[np.ndarray, np.ndarray, np.ndarray],
    rng: np.random.Generator,
) -> None:
    """The user's model proposes each blank outcome, and the auxiliary variables accept it."""
    (links, tops, values), room, slices = arrays, np.empty((1, 4)), groups.slices
    outputs, powers = np.zeros(wiring.outputs[-1]), np.zeros(wiring.outputs[-1])
    for group in range(len(links)):
        case, at = links[group]
        row, latent, every = blanks.codes[case], blanks.latent[case], blanks.slots[case, :0]
        later, place = (at + 1, len(row) - 1), groups.places[group]
        predict(wiring, model, at, row, outputs)
        chance = -np.inf
        for proposal in range(policy.OUTCOME_PROPOSALS + 1):  # the first only finds the chance
            value, was = values[place], row[at]
            if proposal:
                slice_sample(groups, group, values, room, rng)
            add_effects(wiring, model, at, row, -1.0, outputs)
            row[at] = band_of(tops, wiring.levels[at], wiring.levels[at + 1], values[place])
            add_effects(wiring, model, at, row, 1.0, outputs)
            new = log_chance(wiring, urns, later, row, latent, every, outputs, powers)
            if math.log(rng.random()) < new - chance:
                chance = new
                continue
            add_effects(wiring, model, at, row, -1.0, outputs)
            values[place], row[at] = value, was
            add_effects(wiring, model, at, row, 1.0, outputs)
            forwards(slices.steps, slices.starts[group], slices.starts[group + 1], values)
