"""Draw the blanks given the parameters, and the parameters given the completed data.

References
----------
Tanner, M. A. and Wong, W. H. (1987). The calculation of posterior distributions by data
augmentation. JASA 82.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.convergence import MOST_DIVERGENT_SHARE, Convergence, diagnose
from ....core.errors import ConvergenceError, ModelError
from ....core.isolation import one_blas_thread
from ....core.jit import compiled
from ....core.progress import report
from ....core.settings import Settings
from ....core.threads import in_threads
from ....density.guard import check_density
from ....density.prior_draws import prior_draws
from ....density.tape.machine import TERM, forwards
from ....density.tape.passes import INPUTS
from ...factors.sampling import SamplerRun, sample_until_converged
from .. import policy
from ..likelihood.observed import ObservedModel
from ..sequence.coupling import Coupling
from ..sequence.regressions import Regressions
from .hamiltonian import LowRankMetric, Moving, hamiltonian_move
from .slicing import Groups, slice_sample

REMEDY = "Raise `draws`, write hierarchies in non-centred form, or give firmer priors."


class Augmented(NamedTuple):
    """Points (chain, draw, coordinate) of the observed model's density."""

    points: np.ndarray
    sample_stats: dict[str, np.ndarray]
    diagnostics: Convergence


@compiled
def _sweeps(
    groups: Groups,
    moving: Moving,
    metric: LowRankMetric,
    size: float,
    counts: tuple[int, int, int],
    rng: np.random.Generator,
) -> tuple[float, int]:
    """``counts`` are the sweeps, the passes over the blanks in each, and the doublings or -1."""
    room, accepted, divergences = np.empty((policy.MOST_TOGETHER, 4)), 1.0, 0
    for _ in range(counts[0]):
        for group in range(counts[1] * (len(groups.starts) - 1)):
            slice_sample(groups, group % (len(groups.starts) - 1), moving.values, room, rng)
        if counts[2] >= 0 and len(moving.places):
            accepted, has_diverged = hamiltonian_move(moving, metric, size, counts[2], rng)
            divergences += has_diverged
    return accepted, divergences


class Augmenter:
    """The moves of one model's unknowns, apart from the variables that are ``held``.

    The gate watches the user's ``parameters``.
    """

    def __init__(
        self,
        observed: ObservedModel,
        sequences: Sequence[Regressions],
        parameters: Sequence[str],
        held: Sequence[str] = (),
    ) -> None:
        self.density = density = observed.density
        self.tape, self._latent = density.tape, observed.latent
        self._parameters = density.mask(parameters)
        self.couplings = [Coupling(one, observed) for one in sequences]
        self._blanks = [density.columns[one.unobserved.name] for one in self._latent]
        is_blank = density.mask(one.unobserved.name for one in self._latent)
        self.held, ranges = np.flatnonzero(density.mask(held)), observed.ranges.copy()
        is_own = is_blank & ~density.mask(held)
        for coupling in self.couplings:
            is_own[coupling.columns] = False
        is_free = ~is_blank & ~density.mask(held)
        self._priors = prior_draws(density, policy.START_DRAWS, np.random.default_rng(0)).points
        is_discrete = density.discrete & is_free
        ranges[is_discrete, 0] = 2 + np.ptp(self._priors[:, is_discrete], axis=0)
        own = np.flatnonzero(is_own | is_discrete)
        self.groups = Groups.of(self.tape, own, ranges[own], together=True)
        self._free, smooth = np.flatnonzero(is_free), np.flatnonzero(is_free & ~is_discrete)
        steps, by_blanks = (
            self.tape.reach(x, np.array([0, len(x)]))[0] for x in (smooth, np.flatnonzero(is_blank))
        )
        self.moving = self.tape.steps[steps], INPUTS + smooth
        self.faint, self.values = self.moving[0].copy(), self.tape.values
        """The steps of a start, in which the terms that read blanks hardly count."""
        is_faint = np.isin(steps, by_blanks) & (self.faint[:, 0] == TERM)
        weights, place = np.unique(self.faint[is_faint, 4], return_inverse=True)
        self.faint[is_faint, 4] = len(self.values) + place
        self.values = np.append(self.values, policy.FAINT * self.values[weights])
        self.work: float = policy.SWEEP_STEPS * (
            len(self.moving[0]) + len(self.groups.slices.steps)
        )
        self.work += sum(one.work for one in self.couplings)

    def draws(self, settings: Settings, held: np.ndarray) -> Augmented:
        """Chains that pass the gate. ``held`` has one row of values, or one for each draw."""
        with one_blas_thread():
            run = _Sampling(self, settings, held.mean(axis=0))
            most = np.clip(policy.MOST_RUN_WORK / self.work / settings.size, *policy.MOST_EFFORTS)
            efforts = run.thin * np.array(policy.LENGTHS)
            efforts = efforts[efforts <= max(most, policy.MOST_EFFORTS[0] * run.thin)]
            _, diagnostics = sample_until_converged(
                run.lengthened, settings, "augmentation", REMEDY, efforts.tolist()
            )
            if len(held) > 1:
                run.follow(held, run.thin * settings.size / diagnostics.ess)
        check_density(self.density.taped(1), run.points)
        return Augmented(run.points, run.stats, diagnostics)

    def watched(self, points: np.ndarray) -> np.ndarray:
        """The user's parameters, and the mean of each variable's blanks."""
        means = [points[..., own].mean(axis=-1, keepdims=True) for own in self._blanks]
        return np.concatenate([points[..., self._parameters], *means], -1)

    def started(self, held: np.ndarray, rng: np.random.Generator) -> "ModelChain":
        """With recorded values for blanks, at the best of some points towards the prior's bulk."""
        point = np.zeros(self.density.size)
        for one, own in zip(self._latent, self._blanks, strict=True):
            point[own] = rng.choice(one.answers, one.count)
        point[self.held] = held
        chain = ModelChain(self, point, rng)
        draws = rng.permutation(self._priors[:, self._free])
        centres = np.median(draws, axis=0) * (np.arange(len(draws))[:, None] % 2)
        tried = centres + np.geomspace(1e-5, 1, len(draws))[:, None] * (draws - centres)
        for _ in range(policy.START_ROUNDS):
            found = np.array([chain.put(self._free, x) for x in tried])
            found[~np.isfinite(found)] = -np.inf
            chain.put(self._free, tried[found.argmax()])
            if found.max() > -np.inf:
                return chain
            # Either the blanks are impossible, or the data are on a scale far from the prior's.
            chain.sweep(1)
            is_moved = rng.random(tried.shape) < 1 / tried.shape[1]
            tried = centres + is_moved * rng.normal(0, policy.START_REACH, tried.shape)
        raise ModelError(
            "The density is zero at every start that was tried. Check that the data lie in the "
            "likelihood's support, and that some values of the blanks are possible."
        )

    def predicted(self, points: np.ndarray, cores: int, seed: int) -> np.ndarray:
        """The points with their blanks drawn anew, given the parameters of each."""
        rngs = np.random.default_rng(seed).spawn(policy.PREDICTING_CHAINS)
        pilot = ModelChain(self, points[0], rngs[0])
        series = np.array(
            [pilot.sweep(1) and pilot.point.copy() for _ in range(policy.PILOT_SWEEPS)]
        )
        diagnostics = diagnose(series[None])
        if diagnostics.ess < policy.LEAST_PILOT_ESS:
            raise ConvergenceError(
                f"The blanks move too slowly to be predicted anew: {diagnostics}."
            )
        sweeps, found = (
            math.ceil(policy.SETTLING_TIMES * len(series) / diagnostics.ess),
            points.copy(),
        )

        def run(at: int) -> None:
            chain = ModelChain(self, points[0], rngs[at])
            for row in found[at :: len(rngs)]:
                report("predicting the blanks")
                chain.put(np.arange(len(row)), row)
                chain.sweep(sweeps)
                row[:] = chain.point

        in_threads(run, range(len(rngs)), cores)
        return found


class ModelChain:
    """The state of one: the values on the tape, and the covariates' regressions."""

    def __init__(self, sampler: Augmenter, point: np.ndarray, rng: np.random.Generator) -> None:
        self._sampler, self._rng, self._values = sampler, rng, sampler.values.copy()
        self.point, count = self._values[INPUTS : INPUTS + len(point)], len(sampler.moving[1])
        self.start, (steps, places) = np.zeros((2, count)), sampler.moving
        self._moving = Moving(steps, self._values, np.zeros(len(self._values)), places, self.start)
        self.metric, self.size = LowRankMetric.diagonal(np.ones(count)), 1.0
        self.put(np.arange(len(point)), point)
        self._sequences = [one.attached(self._values) for one in sampler.couplings]

    def put(self, columns: np.ndarray, values: np.ndarray) -> float:
        """Set some coordinates, and return the log density."""
        self.point[columns], steps = values, self._sampler.tape.steps
        return forwards(steps, 0, len(steps), self._values)

    def sweep(
        self, count: int, doublings: int = -1, is_tuning: bool = False, passes: int = 1
    ) -> tuple[float, int]:
        """Returns the last acceptance, and the divergences. By default only the blanks move.

        With no ``passes`` over them, the parameters follow mostly the complete cases.
        """
        divergences = 0
        for own in [1] * count if self._sequences else [count]:
            for sequence in self._sequences * passes:
                sequence.sweep(self._rng, is_tuning)
            tuning = self.metric, self.size, (own, passes, doublings), self._rng
            moving = self._moving if passes else self._moving._replace(steps=self._sampler.faint)
            accepted, new = _sweeps(self._sampler.groups, moving, *tuning)
            divergences += new
        return accepted, divergences


class _Sampling:
    """Chains that warm up, and then run on with more thinning each time that they fail."""

    def __init__(self, sampler: Augmenter, settings: Settings, held: np.ndarray) -> None:
        self._sampler, self._settings, shape = sampler, settings, (settings.chains, settings.draws)
        self._chains = [sampler.started(held, rng) for rng in settings.rng.spawn(shape[0])]
        self.points = np.empty((*shape, sampler.density.size))
        self.stats = {"lp": np.empty(shape), "diverging": np.zeros(shape, bool)}
        cheap = min(
            policy.QUICK_RUN_WORK / sampler.work / settings.size, policy.MOST_FIRST_THINNING
        )
        self._counts = np.zeros(2)
        """The divergences and the sweeps behind the present draws."""
        self.thin: float = math.ceil(max(int(cheap), policy.LEAST_SWEEPS / settings.draws))
        self._targets, self._divergent, self._runs = list(policy.ACCEPTANCES), 0.0, 0
        for chain in self._chains:
            chain.sweep(1, 1, passes=0)
            chain.metric = LowRankMetric.diagonal((1 + np.nan_to_num(abs(chain.start[1]))) ** -0.5)
        self._tune(policy.WINDOWS, max(int(cheap), 1))
        size, count = self._chains[0].size, len(sampler.moving[1])
        if size * count**0.25 > policy.GAUSSIAN_STEP and cheap < policy.MOST_FIRST_THINNING:
            self._doublings = 0

    def _tune(self, windows: Sequence[int], stretch: int) -> None:
        """Each window but the last gives the next its metric. The last settles the step."""
        chains, count = self._chains, len(self._sampler.moving[1])
        self._doublings = policy.DOUBLINGS[False]
        for number, length in enumerate(windows):
            length, is_early = length * min(stretch, 3), length < policy.EARLY_WINDOW
            is_first = is_early and number < policy.STILL_WINDOWS

            def run(chain: ModelChain, own: tuple = (length, is_early, is_first)) -> tuple:
                starts, logs = np.empty((own[0], 2, count)), np.empty(own[0])
                chain.size = max(count, 1) ** -0.25
                for at in range(own[0]):
                    report("warming up")
                    accepted, _ = chain.sweep(1, policy.DOUBLINGS[own[1]], True, 1 - own[2])
                    chain.size *= math.exp(3 * (accepted - self._targets[0]) / (1 + at) ** 0.6)
                    starts[at], logs[at] = chain.start, math.log(chain.size)
                return starts[own[0] // 4 :], logs[own[0] // 3 :].mean()

            starts, logs = zip(*in_threads(run, chains, self._settings.cores), strict=True)
            own = np.array(starts)[:, :: 1 + length * len(chains) // policy.MOST_METRIC_DRAWS]
            metric = chains[0].metric
            if number < len(windows) - 1:
                metric = metric.learnt(own[:, :, 0], own[:, :, 1])
            for chain in chains:
                chain.metric, chain.size = metric, math.exp(np.median(logs))

    def lengthened(self, effort: float) -> SamplerRun[None]:
        """Run on to so many sweeps a draw. The old draws nearest to the new times are kept."""
        draws, before, self.thin = self._settings.draws, self.thin, effort
        ends = np.arange(draws + 1) * effort
        first, self._runs = int(draws * before / effort) * (self._runs > 0), self._runs + 1
        if self._divergent > MOST_DIVERGENT_SHARE:  # smaller steps, and no old draw is kept
            if len(self._targets) == 1:
                raise ConvergenceError(
                    f"{self._divergent:.1%} of the draws diverged, even with small steps. {REMEDY}"
                )
            first, self._targets = 0, self._targets[1:]
        if self._runs == policy.RETUNING_RUN or (self._runs > 1 and not first):
            self._tune(policy.LATER_WINDOWS, 1)
        for array in (self.points, *self.stats.values()):
            for own in array:
                own[:first] = own[(ends[1 : first + 1] / before).round().astype(int) - 1]
        sweeps = np.diff(ends.astype(int)).tolist()

        def run(at: int) -> int:
            return sum(
                self._draw(self._chains[at], (at, x), sweeps[x]) for x in range(first, draws)
            )

        divergences = sum(in_threads(run, range(len(self._chains)), self._settings.cores))
        self._counts = (self._counts if first else 0) + np.array(
            [divergences, len(self._chains) * sum(sweeps[first:])]
        )
        self._divergent = self._counts[0] / self._counts[1]
        return SamplerRun(None, self._sampler.watched(self.points), self._divergent)

    def _draw(self, chain: ModelChain, at: tuple[int, int], sweeps: int) -> int:
        report(f"chain {at[0] + 1}, draw {at[1] + 1:,}, thinning by {sweeps}")
        divergences = chain.sweep(sweeps, self._doublings)[1]
        self.points[at], self.stats["diverging"][at] = chain.point, divergences > 0
        self.stats["lp"][at] = chain.put(self._sampler.held, chain.point[self._sampler.held])
        return divergences

    def follow(self, held: np.ndarray, memory: float) -> None:
        """Give each draw held values of its own, which the data must not update.

        A chain visits its values from each to the nearest, and settles in proportion to the move.
        ``memory`` is the sweeps that make one effective draw.
        """
        spread, held = held.std(axis=0) + 1e-300, held.reshape(*self.points.shape[:2], -1)

        def run(at: int) -> None:
            chain, is_left = self._chains[at], np.ones(held.shape[1], bool)
            for _ in held[at]:
                gaps = np.linalg.norm((held[at] - chain.point[self._sampler.held]) / spread, axis=1)
                row = int(np.where(is_left, gaps, np.inf).argmin())
                is_left[row], settling = False, policy.SETTLING_TIMES * min(gaps[row], 1)
                chain.put(self._sampler.held, held[at, row])
                self._draw(chain, (at, row), math.ceil(self.thin + settling * memory))

        in_threads(run, range(len(self._chains)), self._settings.cores)
