"""The result of contaminating a prior, and the ranges that it gives."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from ...core.convergence import effective_size
from ...core.display import Report, Reported
from ...core.errors import unknown_choice
from ...core.saving import Saveable, SaveableRecord
from ...evidence.result import Evidence
from .. import policy
from ..mixing.posteriors import flat
from ..mixing.storage import tree_of
from .between import ExtraNodes, checked_extra_nodes, node_draws
from .extremes import Profile, Shells, least_epsilon, upper_limit

KINDS = {"any": "any prior", "symmetric_unimodal": "any symmetric unimodal prior"}
_FIELDS = ("var_name", "epsilon", "kind", "mode", "fits", "_most_epsilon", "_dimension")

Function = Callable[[Mapping[str, xr.DataArray]], Any]


def check_epsilon(epsilon: Any) -> None:
    if not (isinstance(epsilon, Real) and 0 <= float(epsilon) < 1):
        raise ValueError(f"epsilon must be at least 0 and below 1; found {epsilon!r}.")


class Range(tuple):
    """The pair (low, high), with their Monte Carlo standard errors as the pair ``se``."""

    _se: tuple[Any, Any]

    def __new__(cls, limits: tuple[Any, Any], se: tuple[Any, Any]) -> Self:
        found = super().__new__(cls, limits)
        found._se = se
        return found

    def __reduce__(self) -> tuple:
        return Range, (tuple(self), self.se)

    low = property(lambda self: self[0])
    high = property(lambda self: self[1])
    se = property(lambda self: self._se)

    def __repr__(self) -> str:
        if np.ndim(self.low):
            return super().__repr__()
        return f"{self.low:.5g} to {self.high:.5g} (se {self.se[0]:.2g} and {self.se[1]:.2g})"


@dataclass(frozen=True, repr=False)
class ContaminationTippingPoint(Reported, SaveableRecord):
    """The result of `Contamination.tipping_point`.

    Attributes
    ----------
    epsilon : float or None
        The least at which the event's probability can fall to ``prob``. It is 0 if the base prior
        gives no more than that, and None if no epsilon up to ``most_epsilon`` can.
    se : float
        Its Monte Carlo standard error.
    probability : float
        The event's posterior probability under the base prior.
    prob, most_epsilon : float
    """

    epsilon: float | None
    se: float
    probability: float
    prob: float
    most_epsilon: float

    _saved_kind = "contamination_tipping_point"

    def _report(self) -> Report:
        start = f"The probability is {self.probability:.4f} under the base prior"
        if self.epsilon is None:
            end = f"and stays above {self.prob:g} for any epsilon up to {self.most_epsilon:g}"
        elif self.probability <= self.prob:
            end = f"which is already not above {self.prob:g}"
        else:
            end = (
                f"and can fall to {self.prob:g} at epsilon = {self.epsilon:.4g} (se {self.se:.2g})"
            )
        return Report(f"{start}, {end}.")


class NodeTable(NamedTuple):
    """What is known at each node, as in `Profile`; ``weights`` is (node, draw)."""

    log_ratios: np.ndarray
    log_ratio_se: np.ndarray
    weights: np.ndarray
    is_outer: np.ndarray


@dataclass(frozen=True, repr=False, eq=False)
class Contamination(Reported, Saveable):
    """The priors near one base prior; made by `contaminate`. Its methods sample nothing.

    A quantity is a variable's name, or a function such as ``lambda p: p["a"] - p["b"][0]``. There
    each variable is a DataArray with its own dimensions first and the draws last, as ``sample``.

    Attributes
    ----------
    var_name, epsilon, kind
        As given.
    mode : float, list or None
        The centre of symmetric contaminations.
    base : Evidence
        The fit under the base prior.
    fits : int
        How many fits were run.
    """

    var_name: str
    epsilon: float
    kind: str
    mode: Any
    base: Evidence
    fits: int
    _most_epsilon: float
    _dimension: int
    _nodes: NodeTable
    _shells: Shells | None
    _draws: Callable[[str, slice], np.ndarray]

    _saved_kind = "contamination"

    def mean_range(self, var_name: str | Function, epsilon: float | None = None) -> Range:
        """The least and greatest posterior mean of a quantity, over the whole class.

        Parameters
        ----------
        var_name : str or callable
        epsilon : float, optional
            In place of the result's own.

        Returns
        -------
        low, high : float, or DataArray for a quantity with dimensions
            Infinite where there is no bound. The pair's attribute ``se`` has their errors.
        """
        return self._range(*self._profiles(var_name), epsilon)

    def probability_range(self, event: Function, epsilon: float | None = None) -> Range:
        """As `mean_range`, for the probability of an event such as ``lambda p: p["theta"] > 3``."""
        return self._range(*self._profiles(event, is_event=True), epsilon)

    def tipping_point(self, event: Function, prob: float = 0.95) -> ContaminationTippingPoint:
        """The least epsilon at which "the event's probability is above ``prob``" can fail."""
        if not 0 < prob < 1:
            raise ValueError(f"prob must lie between 0 and 1; found {prob}.")
        profiles, template = self._profiles(event, is_event=True)
        if template.ndim:
            raise ValueError(f"The event must be a single one; select from {template.dims}.")
        [profile] = profiles
        epsilon, se = least_epsilon(profile.negated(), -prob) if profile.base > prob else (0.0, 0.0)
        found, se = (epsilon, se) if epsilon <= self._most_epsilon else (None, 0.0)
        return ContaminationTippingPoint(found, se, profile.base, float(prob), self._most_epsilon)

    def summary(self, var_name: str | None = None, epsilon: float | None = None) -> pd.DataFrame:
        """By element: the base prior's posterior ``mean``, ``low``, ``high`` and their errors."""
        name = var_name or self.var_name
        profiles, template = self._profiles(name)
        found = self._range(profiles, template, epsilon)
        labels = product(*(template.get_index(dim) for dim in template.dims))
        index = [f"{name}[{', '.join(map(str, own))}]" if own else name for own in labels]
        columns = zip(("low", "high", "low_se", "high_se"), (*found, *found.se), strict=True)
        table = {"mean": [p.base for p in profiles]} | {key: np.ravel(x) for key, x in columns}
        return pd.DataFrame(table, pd.Index(index, name="variable"))

    def _curve(
        self, quantity: str | Function, epsilons: np.ndarray, coords: Mapping[str, Any]
    ) -> tuple[np.ndarray, str]:
        """One element's limits as (side, epsilon), with a label for them."""
        profiles, template = self._profiles(quantity)
        numbers = template.copy(data=np.arange(template.size).reshape(template.shape)).sel(coords)
        chosen = numbers.isel(dict.fromkeys(numbers.dims, 0))
        limits = [self._range([profiles[int(chosen)]], chosen, x) for x in epsilons]
        labels = [str(chosen[dim].item()) for dim in template.dims]
        name = quantity if isinstance(quantity, str) else "the quantity"
        name += f"[{', '.join(labels)}]" if labels else ""
        label = "Posterior probability" if template.dtype == bool else f"Posterior mean of {name}"
        return np.array(limits).T, label

    def _range(
        self, profiles: list[Profile], template: xr.DataArray, epsilon: float | None
    ) -> Range:
        epsilon = self.epsilon if epsilon is None else epsilon
        check_epsilon(epsilon)
        if epsilon > self._most_epsilon:
            raise ValueError(
                f"For an epsilon above {self._most_epsilon:g}, give it to contaminate."
            )
        low, low_se = np.array([upper_limit(p.negated(), epsilon) for p in profiles]).T
        high, high_se = np.array([upper_limit(p, epsilon) for p in profiles]).T

        def shaped(values: np.ndarray) -> Any:
            return (
                template.copy(data=values.reshape(template.shape))
                if template.ndim
                else values.item()
            )

        return Range((shaped(0 - low), shaped(high)), (shaped(low_se), shaped(high_se)))

    def _profiles(
        self, quantity: str | Function, is_event: bool = False
    ) -> tuple[list[Profile], xr.DataArray]:
        """One for each element of a quantity, with an array of its shape and labels."""
        posterior, (nodes, each) = self._posterior, self._nodes.weights.shape
        at_base = self._evaluate(quantity, lambda name: flat(posterior[name].values))
        if is_event and at_base.dtype != bool:
            raise TypeError('An event must be true or false, as lambda p: p["theta"] > 3 is.')
        values = at_base.values.reshape(-1, posterior.sizes["chain"], posterior.sizes["draw"]) * 1.0
        means = values.mean(axis=(1, 2))
        errors = [x.std() / np.sqrt(effective_size(x)) for x in values]

        batches = min(each, policy.NODE_BATCHES)
        weights = self._nodes.weights / self._nodes.weights.sum(axis=1, keepdims=True, dtype=float)
        sums = np.zeros((len(means), nodes + 1, batches))
        for rows in self._chunks():
            found = self._evaluate(quantity, lambda name, rows=rows: flat(self._draws(name, rows)))
            gaps = found.values.reshape(len(means), -1, each) - means[:, None, None]
            terms = np.where(weights[rows] > 0, gaps, 0) * weights[rows]
            sums[:, rows] = terms.reshape(*terms.shape[:2], batches, -1).sum(axis=3)
        if np.isnan(sums).any() or not np.isfinite(means).all():
            raise ValueError(
                "The quantity is undefined (NaN) at some values that the class allows."
            )

        log_ratios, log_ratio_se, _, is_outer = self._nodes
        if not isinstance(quantity, str):
            at_nodes = sums[:, :-1].sum(axis=2) + means[:, None]
            if extra := self._extra_nodes(quantity, values, at_nodes, weights):
                terms = (extra.values - means[:, None, None]) * weights[extra.near]
                added = terms.reshape(*terms.shape[:2], batches, -1).sum(axis=3)
                sums = np.concatenate([sums[:, :-1], added, sums[:, -1:]], axis=1)
                log_ratios = np.append(log_ratios, extra.log_ratios)
                log_ratio_se, is_outer, weights = (
                    np.concatenate([x, x[extra.near]]) for x in (log_ratio_se, is_outer, weights)
                )
        # The last node stands for all the values at which the likelihood is nil.
        by_batch = np.vstack(
            [weights.reshape(len(weights), batches, -1).sum(axis=2), np.zeros(batches)]
        )
        shared = np.r_[log_ratios, -np.inf], np.r_[log_ratio_se, 0], by_batch
        profiles = [
            Profile(
                float(mean),
                float(se),
                *shared,
                own,
                np.r_[is_outer, False],
                self._dimension,
                self._shells,
            )
            for mean, se, own in zip(means, errors, sums, strict=True)
        ]
        return profiles, at_base.isel(sample=0, drop=True)

    def _extra_nodes(
        self, function: Function, at_base: np.ndarray, at_nodes: np.ndarray, weights: np.ndarray
    ) -> ExtraNodes | None:
        is_continuous = self._posterior[self.var_name].dtype.kind == "f"
        return checked_extra_nodes(
            lambda read: self._evaluate(function, read).values,
            node_draws(self._draws, list(self._chunks()), weights) if is_continuous else None,
            self.var_name,
            self._nodes.log_ratios,
            weights,
            at_base,
            at_nodes,
            needs_volume=bool(self._shells),
        )

    def _evaluate(self, quantity: str | Function, read: Callable[..., np.ndarray]) -> xr.DataArray:
        draws = LazyDraws(self._posterior, read)
        found = draws[quantity] if isinstance(quantity, str) else quantity(draws)
        if isinstance(found, np.ndarray) and found.shape == (draws.count,):
            found = xr.DataArray(found, dims="sample")
        if "sample" not in getattr(found, "dims", ()):
            raise TypeError(
                "The function must give a value for each draw, along the last dimension, 'sample'. "
                'Pick elements as p["b"][0] or p["b"].sel(...), and reduce by name, as '
                'p["b"].max("group").'
            )
        return found.transpose(..., "sample")

    def _chunks(self) -> Iterator[slice]:
        (nodes, each), variables = self._nodes.weights.shape, self._posterior.data_vars.values()
        step = max(1, policy.VALUES_AT_ONCE // (each * sum(x[0, 0].size for x in variables)))
        return (slice(start, min(start + step, nodes)) for start in range(0, nodes, step))

    @cached_property
    def _posterior(self) -> xr.Dataset:
        return self.base.idata["posterior"].to_dataset()

    def to_saved(self) -> tuple[dict[str, Any], dict[str, xr.DataTree]]:
        header, trees = self.base.to_saved()
        sizes = {str(name): array[0, 0].size for name, array in self._posterior.data_vars.items()}
        room, draws = policy.MOST_SAVED_VALUES // self._nodes.weights.size, {}
        for name in sorted(sizes, key=lambda name: (name != self.var_name, sizes[name])):
            if (room := room - sizes[name]) >= 0 or name == self.var_name:
                values = np.concatenate([self._draws(name, rows) for rows in self._chunks()])
                draws[name] = values[:, :1] if (values == values[:, :1]).all() else values
        trees |= {"nodes": tree_of(self._nodes._asdict()), "draws": tree_of(draws)}
        if self._shells:
            trees["shells"] = tree_of(self._shells._asdict())
        return {name: getattr(self, name) for name in _FIELDS} | {"base": header}, trees

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]) -> Self:
        arrays = {
            key: {str(n): x.values for n, x in tree.variables.items()}
            for key, tree in trees.items()
        }
        nodes = NodeTable(**arrays["nodes"])
        return cls(
            **{name: header[name] for name in _FIELDS},
            base=Evidence.from_saved(header["base"], trees),
            _nodes=nodes,
            _shells=Shells(**arrays["shells"]) if "shells" in arrays else None,
            _draws=partial(_saved_draws, arrays["draws"], nodes.weights.shape[1]),
        )

    def _report(self) -> Report:
        title = f"Posterior mean if {self.epsilon:g} of the prior of {self.var_name} goes to"
        about = "" if self.mode is None else f" about {np.round(self.mode, 4) + 0}"
        return Report(f"{title} {KINDS[self.kind]}{about}", self.summary())


class LazyDraws(Mapping[str, xr.DataArray]):
    """Labelled draws of the model's variables, each computed when a function reads it."""

    def __init__(self, posterior: xr.Dataset, read: Callable[[str], np.ndarray]) -> None:
        self._posterior, self._read, self.count = posterior, read, 0

    def __getitem__(self, name: str) -> xr.DataArray:
        if name not in self._posterior.data_vars:
            raise KeyError(unknown_choice("variable", name, self))
        template, values = self._posterior[name].isel(chain=0, draw=0, drop=True), self._read(name)
        values = values.copy()  # a function may change its argument in place
        self.count = len(values)
        return xr.DataArray(
            np.moveaxis(values, 0, -1), template.coords, (*template.dims, "sample"), name
        )

    def __iter__(self) -> Iterator[str]:
        return map(str, self._posterior.data_vars)

    def __len__(self) -> int:
        return len(self._posterior.data_vars)


def _saved_draws(draws: Mapping[str, np.ndarray], each: int, name: str, rows: slice) -> np.ndarray:
    if name not in draws:
        raise ValueError(f"{name!r} was too large to save. Ask for its range before saving.")
    values = draws[name][rows]
    return np.broadcast_to(values, (len(values), each, *values.shape[2:]))
