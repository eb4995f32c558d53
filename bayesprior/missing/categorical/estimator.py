"""Cases and a prior: their one fit under MAR, and all that follows from it.

A table or a network supplies the factors, the E step and the way from completed cases to an answer.
Odds and shares then only reweight the completions, and one linearisation gives any spread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.convergence import Convergence
from ...core.errors import DataError, NotIdentifiedWarning, warn
from ...core.settings import Settings
from ..answer.posterior import ClosedForm, Posterior
from ..ask.bounds import Interval, Tally, complete_cases, pseudo_case, standardised_bounds, tally
from ..ask.departures import Departure, Values
from ..ask.population import Population
from ..ask.quantities import Mean, Quantity
from ..ask.query import Query, entry_labels, labelled_index
from ..data.cases import MISSING, Cases
from ..data.design import FEWEST_CLUSTERS
from ..data.imputing import Completion
from ..data.limits import MOST_CELLS
from ..data.weights import as_sample, overall_case_weight, sampling_root, scaled_weights
from ..factors.em import FixedPoint
from .policy import HANDFUL_OF_CASES, TRACE_OF_CASES
from .spread import Answer, spread


class Plan(NamedTuple):
    """The method that runs, the departures from MAR, and their draws (draw, *by, level)."""

    method: str
    departures: Sequence[Departure] = ()
    values: Values = ()

    @property
    def is_random(self) -> bool:
        return any(one.is_random for one in self.departures)


class Copying(NamedTuple):
    """With the diagnostics of any chains, and a function that labels their draws."""

    completions: Iterator[Completion]
    diagnostics: Convergence | None = None
    chains: Callable[[], dict[str, Any]] = dict


class Estimator(ABC):
    """``mass`` is what each pattern counts for."""

    is_exact = False  # whether the posterior is exactly that of a stated prior
    can_model = True  # whether a regression stands for cells with no case

    def __init__(self, cases: Cases) -> None:
        self.cases, self.mass = cases, scaled_weights(cases)[0]

    @cached_property
    def mar(self) -> FixedPoint:
        """EM's fit, wherever the completions are not sampled."""
        raise NotImplementedError

    def seeded(self, settings: Settings, is_arbitrary: bool) -> Self:
        """Itself, unless it has chains to run. If the seed ``is_arbitrary``, earlier ones serve."""
        return self

    def prepared(self) -> Convergence | None:
        """Fit it now, so that this call raises what may go wrong. Gives any chains' diagnostics."""
        _ = self.mar.linearisation
        return None

    def effective_draws(self) -> float:
        """What an answer's Monte Carlo error is that of."""
        return np.inf

    def chains(self) -> dict[str, Any]:
        """Their own draws, as variables of a dataset."""
        return {}

    @abstractmethod
    def answer(
        self,
        query: Query,
        departures: Sequence[Departure] = (),
        values: Values = (),
        population: Population | None = None,
    ) -> Answer:
        """At up to ``points_at_once`` points."""

    def points_at_once(self, query: Query, population: Population | None = None) -> int:
        return 1

    @abstractmethod
    def unanswered(self, departure: Departure) -> np.ndarray:
        """How MAR divides the cases that lack a departure's variable, as (*by, level)."""

    def copies(
        self, plan: Plan, codes: np.ndarray, counts: np.ndarray, size: int, rng: Any
    ) -> Copying:
        """So many completions of some rows, each from its own posterior draw."""
        return Copying(self.completions(plan, self.parameter_draws(size, rng), codes, counts, rng))

    def completions(
        self,
        plan: Plan,
        draws: Iterator[np.ndarray],
        codes: np.ndarray,
        counts: np.ndarray,
        rng: Any,
    ) -> Iterator[Completion]:
        """Complete some rows at random, once for each of ``parameter_draws``."""
        raise NotImplementedError

    @abstractmethod
    def of_complete_cases(self) -> Self: ...

    @abstractmethod
    def shares_of(self, cells: np.ndarray, query: Query) -> np.ndarray:
        """The answer (..., group, outcome) from all the cells, with any leading axes."""

    @abstractmethod
    def labelled(self, posterior: Any) -> dict[str, Any]:
        """The variables of ``idata``."""

    @abstractmethod
    def tally(self, query: Query) -> Tally | None:
        """The counts behind sharp bounds, or None where only ``outer_bounds`` can answer."""

    def outer_bounds(self, query: Query) -> Interval:
        """Bounds (group, outcome) on the shares that contain every completion's answer."""
        raise NotImplementedError

    @abstractmethod
    def describe(self) -> str:
        """The prior, as a sentence."""

    @abstractmethod
    def to_saved(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]: ...

    @property
    def default_method(self) -> str:
        return "laplace"

    def obstacles(self) -> dict[str, str]:
        """Why some methods cannot serve these data."""
        return {}

    def check_prior(self) -> None:
        """Warn if it decides too much."""
        return

    def is_modelled(self, query: Query, population: Population | None = None) -> bool:
        """Whether the answer rests on a model even where nothing is blank."""
        return bool(query.adjust or (population and population.is_modelled))

    def identified(self, query: Query, plan: Plan) -> np.ndarray:
        """Whether the data settle each share (group, outcome)."""
        return np.ones(query.shape, dtype=bool)

    def cell_draws(self, plan: Plan, settings: Settings) -> tuple[np.ndarray, np.ndarray] | None:
        """Linearised draws of all the cells and their centre, if queries are answered from them."""
        return None

    def estimate(self, query: Query) -> np.ndarray:
        return self.answer(query).shares[0]

    def spread(
        self, quantity: Quantity, answer: Answer, for_draws: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """A quantity's variance (point, entry), and if asked its responses (source, entry)."""
        query = quantity.query
        group = query.groups_of(self.cases.column) if query.given else None
        root = sampling_root(self.cases, group, query.unadjusted.variables)
        linearisation: Any = None if answer.noise else self.mar.linearisation
        return spread(quantity, answer, linearisation, root, self._noise, for_draws)

    def _noise(self, root: Any, direct: Any, through_fit: np.ndarray) -> list[np.ndarray]:
        """The responses to sampling, from the patterns' two kinds of influence."""
        return [root @ (direct + through_fit)]

    def parameter_draws(self, copies: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """The cells, each time from the estimate in one bootstrap sample."""
        for _ in range(copies):
            yield np.exp(self.mar.resampled(self._resampled_mass(rng), rng).log_cells)

    def _resampled_mass(self, rng: np.random.Generator) -> np.ndarray:
        cases = self.cases
        return cases.design.resampled(as_sample(cases), rng) / overall_case_weight(cases)

    def _complete_cases(self) -> Cases:
        if not scaled_weights(self.cases)[0][self.cases.is_complete].any():
            raise DataError("method='complete_case' has nothing to fit: every case has a blank.")
        return self.cases.subset(self.cases.is_complete)

    def _counted(self, cases: Cases, query: Query, prior: np.ndarray, mass: np.ndarray) -> Tally:
        return tally(cases, query, prior, mass)

    def bounds(self, quantity: Quantity, population: Population | None = None) -> pd.DataFrame:
        query, cases, factors, found = quantity.query.by_level, self.cases, np.ones(1), None
        if population is not None:
            if set(population.variables) & set(cases.incomplete):  # each filling has other weights
                frame = pd.DataFrame(np.nan, quantity.index, ["lower", "upper"])
                frame.attrs["sharp"] = True
                return frame
            cases, factors = population.weighted(cases)
        mass, squares = scaled_weights(cases)
        mass, squares = mass * factors, squares * factors**2
        if query.adjust:
            ends = quantity.outer_bounds(*standardised_bounds(cases, query, mass))
        elif isinstance(quantity, Mean) and (quantity.query.is_mean or cases.impossible):
            prior, sums = pseudo_case(cases, query, mass, squares), None
            if quantity.query.is_mean and cases.sums is not None:
                own, prior = cases.sums[:, [*cases.scales].index(query.target[0])], 0 * prior
                sums = tally(cases, query, prior, own * factors / overall_case_weight(cases))
            ends = quantity.sharp_bounds(found := tally(cases, query, prior, mass), sums)
        elif population is not None:
            prior = pseudo_case(cases, query, mass, squares) * population.share_of_prior(query)
            ends = quantity.sharp_bounds(found := self._counted(cases, query, prior, mass))
        elif (found := self.tally(query)) is not None:
            ends = quantity.sharp_bounds(found)
        else:
            ends = quantity.outer_bounds(*self.outer_bounds(query))
        frame = pd.DataFrame(np.transpose(ends), quantity.index, ["lower", "upper"])
        frame.attrs["sharp"] = is_sharp = found is not None and quantity.is_attained(cases)
        return frame if is_sharp else frame.assign(kind="outer")

    def remarks(self, quantity: Quantity, mean: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """More columns for a summary, where these means, or else MAR's, call for them."""
        return {}

    def check_support(self, query: Query) -> None:
        """Warn of groups whose estimate or variance the data cannot give."""
        cases = self.cases
        if cases.sampling is not None and query.given:
            sample = as_sample(cases, query.groups_of(cases.column))
            clusters, sizes = cases.sampling.clusters_in(sample), sample.by_group(cases.counts)
            few = (clusters.round() < FEWEST_CLUSTERS) & (sizes > HANDFUL_OF_CASES * clusters)
            for group in np.flatnonzero(few)[:1]:
                coords = {name: query.levels[name] for name in query.by} or {"": ("",)}
                which = entry_labels(labelled_index(coords)[[group]], named=True)[0]
                which = which or "that was asked about"
                warn(
                    f"The group {which} lies in fewer than {FEWEST_CLUSTERS} clusters, too few to "
                    "show how clusters differ. Its interval may be too narrow, although the "
                    "variance of independent cases was added to the design's."
                )
        for names in self._associations(query):
            names = [name for name in names if len(cases.levels[name]) > 1]
            if len(names) > 1 and (cases.columns(names) == MISSING).any(axis=1).all():
                warn(
                    f"No case records all of {names}, so the prior alone decides how they go "
                    "together, and the interval may be far too narrow. See the bounds.",
                    NotIdentifiedWarning,
                )
                break

    def _associations(self, query: Query) -> list[Sequence[str]]:
        """The sets of variables that some case must record together to support an answer."""
        return [query.unadjusted.variables]


class DirichletEstimator(Estimator):
    """Under a Dirichlet prior, which without a survey design has an exact posterior."""

    can_model = False
    is_stated = True  # or else it stands in for a learnt prior, as the samplers need

    @property
    @abstractmethod
    def has_closed_form(self) -> bool: ...

    @property
    def default_method(self) -> str:
        return ("exact" if self.has_closed_form else "gibbs") if self.is_exact else "laplace"

    @abstractmethod
    def sample(self, plan: Plan, settings: Settings) -> Posterior:
        """Draws under MAR, each then moved by its own draw of the departures."""

    @abstractmethod
    def closed_form(self, query: Query, posterior: Any) -> ClosedForm | None: ...

    @abstractmethod
    def _exact_draws(self, copies: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the cells under MAR that lie so far apart as to be independent."""

    @cached_property
    @abstractmethod
    def left_to_prior(self) -> float:
        """The share of the cases about which the prior decides alone."""

    @property
    def is_exact(self) -> bool:  # type: ignore[override]
        return self.cases.weights is None

    @property
    def decides(self) -> bool:
        return self._is_more_than_a_trace(self.left_to_prior)

    def _is_more_than_a_trace(self, share: float) -> bool:
        return share > TRACE_OF_CASES and share * self.cases.total >= HANDFUL_OF_CASES

    def _described(self, size: str) -> str:
        text = f"Prior: Dirichlet, {size}{'' if self.is_stated else ', as its sampler needs'}."
        if not self.decides:
            return text
        return (
            f"{text} It alone decides for {self.left_to_prior:.0%} of the cases, which no recorded "
            "case resembles, so it may move a share by as much."
        )

    def check_prior(self) -> None:
        if self.decides:
            remedy = "Leave out prior=" if self.is_stated else "Use method='auto'"
            warn(f"{self.describe()} {remedy} to learn it.", NotIdentifiedWarning)

    def check_support(self, query: Query) -> None:
        super().check_support(query)
        plain = query.unadjusted
        if query.adjust and np.prod(plain.shape, dtype=float) <= MOST_CELLS:
            found = query.by_stratum(complete_cases(self.cases, plain)[:, None])[..., 0]
            lacking = (found == 0) & found.any(axis=1, keepdims=True)
            share = found.sum(axis=-1)[lacking.any(axis=-1)].sum() / max(found.sum(), 1)
            if self._is_more_than_a_trace(share):
                warn(
                    f"{share:.0%} of the cases are in strata of {list(query.adjust)} that lack "
                    f"some level of {query.by[-1]!r}, where the Dirichlet prior alone decides. "
                    "Leave out prior= and method= to learn it.",
                    NotIdentifiedWarning,
                )

    def _associations(self, query: Query) -> list[Sequence[str]]:
        return []  # its intervals are wide there, and ``check_prior`` has warned

    def parameter_draws(self, copies: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        if self.is_exact:
            return iter(self._exact_draws(copies, rng))
        return super().parameter_draws(copies, rng)
