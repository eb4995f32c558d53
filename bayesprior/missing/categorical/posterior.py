"""The posteriors of tables and networks: sampled, linearised, or reweighted to a population."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...core.dirichlet import TINY
from ...core.errors import NotIdentifiedWarning, warn
from ...core.settings import Settings
from ..answer.posterior import ClosedForm, Posterior
from ..ask.departures import central
from ..ask.naming import Naming, as_dataset
from ..ask.population import Population
from ..ask.quantities import Shares
from ..ask.query import Query
from ..data.cases import Cases, all_codes
from ..data.limits import MOST_NUMBERS, require_room
from ..factors.draws import moved_draws, normal_draws, share_draws
from ..factors.tuning import NOISE_GROUPS
from .estimator import DirichletEstimator, Estimator, Plan
from .profile import over_values

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Sampled(Posterior):
    """Draws of all the ``cells`` (chain, draw, ...), from which any query is answered.

    ``arrays`` holds what else a method gives, by the names under which it is saved.
    """

    estimator: Estimator
    plan: Plan
    sample: tuple[int, int]
    cells: np.ndarray | None
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    sample_stats: "xr.Dataset | None" = None

    @property
    def method(self) -> str:
        return self.plan.method

    @property
    def basis(self) -> Estimator:
        return self.estimator

    @cached_property
    def fitted(self) -> Estimator:
        is_whole = self.method != "complete_case"
        return self.estimator if is_whole else self.estimator.of_complete_cases()

    def draws(self, query: Query) -> np.ndarray:
        assert self.cells is not None
        return self.estimator.shares_of(self.cells, query)

    def moments(self, query: Query) -> ClosedForm | None:
        is_dirichlet = isinstance(self.estimator, DirichletEstimator) and self.population is None
        return self.estimator.closed_form(query, self) if is_dirichlet else None  # type: ignore[attr-defined]

    def mode(self, query: Query) -> np.ndarray:
        if "estimate" in self.arrays:
            return self.estimator.shares_of(self.arrays["estimate"], query)
        if self.method == "complete_case" and (moments := Sampled.moments(self, query)):
            return moments.mean
        plan = self.plan._replace(values=central(*self.plan[1:]))
        warn_if_unidentified(self.fitted.identified(query, plan), query)
        return self.fitted.answer(query, *plan[1:], self.population).shares[0]

    def poststratified(self, population: Population) -> Posterior:
        return Reweighted(self, population=population, diagnostics=self.diagnostics)

    def labelled(self) -> "dict[str, xr.Dataset]":
        groups = {"posterior": as_dataset(self.estimator.labelled(self))}
        groups["posterior"].attrs["method"] = self.method
        if chains := self.fitted.chains():
            groups["chains"] = as_dataset(chains)
        return groups if self.sample_stats is None else groups | {"sample_stats": self.sample_stats}

    def to_saved(self) -> tuple[dict[str, Any], "dict[str, xr.DataTree]"]:
        import xarray as xr

        cases, case_arrays = self.estimator.cases.to_saved()
        own, arrays = self.estimator.to_saved()
        arrays |= {
            name: one for name, one in self.arrays.items() if name not in self.idata.posterior
        }
        header = {
            "class": own.pop("class"),
            "cases": cases,
            "own": own | {"sample": self.sample, "seed": getattr(self, "seed", None)},
            "population": self.population and self.population.to_saved(),
        }

        def tree(named: dict[str, np.ndarray]) -> xr.DataTree:
            dims = {name: [f"{name}_{at}" for at in range(x.ndim)] for name, x in named.items()}
            return xr.DataTree(xr.Dataset({name: (dims[name], x) for name, x in named.items()}))

        return header, {"idata": self.idata, "cases": tree(case_arrays), "own": tree(arrays)}


@dataclass(frozen=True, eq=False)
class Linearised(Sampled):
    """EM's estimate with the spread of its linearisation, which answers each query on demand.

    ``seed`` fixes the noise that all queries share, so that their draws go together. A network
    also has draws of its cells, about the array ``estimate``.
    """

    seed: int | None = None
    _kept: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, estimator: Estimator, plan: Plan, settings: Settings) -> Self:
        found = cls(estimator, plan, (settings.chains, settings.draws), None, seed=settings.seed())
        if diagnostics := found.fitted.prepared():
            return replace(found, diagnostics=diagnostics)
        if (drawn := found.fitted.cell_draws(plan, settings)) is None:
            return found
        return replace(found, cells=drawn[0], arrays={"estimate": drawn[1]})

    def _is_on_demand(self, query: Query) -> bool:
        """Draws of the cells do not have the degrees of freedom of each subgroup."""
        has_own_freedom = self.estimator.cases.sampling is not None and bool(query.given)
        return self.cells is None or (has_own_freedom and self.seed is not None)

    def _spread(self, query: Query, for_draws: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shares and their variances at the central odds and shares, and their responses."""
        if (key := repr(query)) in self._kept and (len(self._kept[key][2]) or not for_draws):
            return self._kept[key]
        departures, is_small = self.plan.departures, math.prod(query.shape) <= NOISE_GROUPS // 4
        answer = self.fitted.answer(query, departures, central(*self.plan[1:]), self.population)
        variance, responses = self.fitted.spread(Shares(query), answer, for_draws or is_small)
        found = answer.shares[0], variance.reshape(query.shape), responses
        self._kept[key] = found if is_small else (*found[:2], responses[:0].copy())
        return found

    def _means(self, query: Query, variance: np.ndarray) -> np.ndarray:
        """The estimate (draw, group, outcome) at each draw of the odds and shares."""
        answer = partial(
            self.fitted.answer, query, self.plan.departures, population=self.population
        )
        batch, sd = self.fitted.points_at_once(query, self.population), np.sqrt(variance)
        at = over_values(lambda own: answer(own).shares, *self.plan[1:], batch, lambda _: sd)
        return at(self.plan.values).clip(*(-np.inf, np.inf) if query.is_mean else (TINY, 1))

    def draws(self, query: Query) -> np.ndarray:
        if not self._is_on_demand(query):
            return super().draws(query)
        size = math.prod(self.sample)
        what, remedy = "These draws would be {} numbers", "Ask for fewer, or use summary()."
        require_room(size * math.prod(query.shape), MOST_NUMBERS, what, remedy)
        shares, variance, responses = self._spread(query, for_draws=True)
        own = responses.T.reshape(*query.shape, -1), size, self.seed or 0
        if query.is_mean:
            draws = normal_draws(*own) + (
                self._means(query, variance) if self.plan.is_random else shares
            )
        else:
            draws = share_draws(shares, *own)
            if self.plan.is_random:
                draws = moved_draws(draws, shares, self._means(query, variance))
        return draws.reshape(*self.sample, *query.shape)

    def moments(self, query: Query) -> ClosedForm | None:
        # A prior on the odds can give the posterior any shape, so its interval comes from draws.
        is_beta = not any(one.priors for one in self.plan.departures)
        if self.estimator.is_exact and (exact := super().moments(query)):
            return exact._replace(is_beta=is_beta)
        if "estimate" in self.arrays and not self._is_on_demand(query):
            if self.method != "collapse" or self.plan.is_random:
                return None
            return ClosedForm(self.mode(query), self.draws(query).var(axis=(0, 1)), is_beta=True)
        shares, variance, _ = self._spread(query, for_draws=False)
        if not self.plan.is_random:
            return ClosedForm(shares, variance, is_beta=True)
        means = self._means(query, variance)
        return ClosedForm(means.mean(axis=0), variance, means.var(axis=0), is_beta)

    def poststratified(self, population: Population) -> Posterior:
        if self.cells is not None:
            return super().poststratified(population)
        return replace(self, population=population, stored=None)


@dataclass(frozen=True, eq=False)
class Reweighted(Posterior):
    """Another posterior's draws, each reweighted to a population's margins."""

    base: Sampled
    population: Population = field(kw_only=True)

    @property
    def method(self) -> str:
        return self.base.method

    @property
    def basis(self) -> Estimator:
        return self.base.estimator

    def _reweighted(self, query: Query, joint: np.ndarray) -> np.ndarray:
        """From shares (..., 1, cell) of the joint query to those of ``query``."""
        cases, names = self.basis.cases, self.population.joint(query).target
        codes = all_codes(cases.sizes(self.population.variables))
        table = joint.reshape(-1, len(codes), joint.shape[-1] // len(codes))
        table = table * self.population.factors(codes, table.sum(axis=-1).T).T[..., None]
        return query.shares(table.reshape(*joint.shape[:-2], *cases.sizes(names)), names)

    def draws(self, query: Query) -> np.ndarray:
        joint = self.population.joint(query)
        what = "With the population's variables this needs {} numbers"
        remedy = "Ask about fewer variables, or fit with fewer draws."
        require_room(joint.shape[1] * math.prod(self.base.sample), MOST_NUMBERS, what, remedy)
        return self._reweighted(query, self.base.draws(joint))

    def mode(self, query: Query) -> np.ndarray:
        return self._reweighted(query, self.base.mode(self.population.joint(query)))

    @property
    def sample(self) -> tuple[int, int]:
        return self.base.sample

    def labelled(self) -> "dict[str, xr.Dataset]":
        return {"posterior": as_dataset(margins(self, self.basis.cases))}

    def to_saved(self) -> tuple[dict[str, Any], "dict[str, xr.DataTree]"]:
        header, trees = self.base.to_saved()
        return header | {"population": self.population.to_saved()}, trees


def margins(posterior: Posterior, cases: Cases) -> dict[str, Any]:
    """Each incomplete variable's shares or mean, for ``idata`` where it holds no joint table."""
    draws = {}
    for name in cases.incomplete or cases.variables[-1:]:
        query = Query.parse(cases.levels, name, is_mean=name in cases.scales)
        draws[name] = posterior.draws(query)[:, :, 0]
    return Naming(cases.levels).margins(draws, cases.scales)


def warn_if_unidentified(identified: np.ndarray, query: Query) -> None:
    if not identified.all():
        labels = query.index[~identified.ravel()]
        listed = ", ".join(map(repr, labels[:4])) + (", ..." if len(labels) > 4 else "")
        message = (
            f"The data do not identify {len(labels)} of {identified.size} entries ({listed}): "
            "other values fit as well, and the prior chose these. See their bounds."
        )
        warn(message, NotIdentifiedWarning)
