"""A posterior gives draws of whatever is asked. A mixture of posteriors is one too.

References
----------
Kadane, J. B. (1993). Subjective Bayesian analysis for surveys with missing data.
The Statistician 42.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.convergence import Convergence
from ..ask.population import Population
from ..ask.query import label_array, unused_name

if TYPE_CHECKING:
    import xarray as xr


class ClosedForm(NamedTuple):
    """A query's posterior moments, known without the draws.

    ``is_beta`` says that the interval too comes from them, by a Beta distribution.
    """

    mean: np.ndarray
    sampling_variance: np.ndarray
    nonresponse_variance: np.ndarray | float = 0.0
    is_beta: bool = False

    @property
    def variance(self) -> np.ndarray:
        return self.sampling_variance + self.nonresponse_variance


@dataclass(frozen=True, eq=False, kw_only=True)
class Posterior(ABC):
    """A *query* is a ``Query``, or a model's targets. ``stored`` is an ``idata`` that exists."""

    diagnostics: Convergence | None = None
    population: Population | None = None
    stored: "xr.DataTree | None" = None

    @property
    @abstractmethod
    def method(self) -> str: ...

    @property
    def basis(self) -> Any:
        """The ``Estimator`` of a table or network, whose prior the bounds share."""
        return None

    @abstractmethod
    def draws(self, query: Any) -> np.ndarray:
        """With axes (chain, draw, group, outcome), or (chain, draw, entry) in a model."""

    def moments(self, query: Any) -> ClosedForm | None:
        """The closed form, where there is one."""
        return None

    def known_moments(self, query: Any) -> ClosedForm:
        if (found := self.moments(query)) is None:
            draws = self.draws(query)
            found = ClosedForm(draws.mean(axis=(0, 1)), draws.var(axis=(0, 1)))
        return found

    def mode(self, query: Any) -> np.ndarray:
        """The EM estimate (group, outcome)."""
        raise NotImplementedError

    def poststratified(self, population: Population) -> "Posterior":
        raise NotImplementedError

    def labelled(self) -> "dict[str, xr.Dataset]":
        """The groups of ``idata``."""
        raise NotImplementedError

    @cached_property
    def idata(self) -> "xr.DataTree":
        import xarray as xr

        return xr.DataTree.from_dict(self.labelled()) if self.stored is None else self.stored

    def to_saved(self) -> tuple[dict[str, Any], "dict[str, xr.DataTree]"]:
        return {}, {"idata": self.idata}


@dataclass(frozen=True, eq=False)
class MixturePosterior(Posterior):
    """Each draw (chain, draw) comes from the part that ``choices`` picks, by position.

    ``idata`` names that part in a ``coordinate``.
    """

    parts: Mapping[Any, Posterior]
    weights: Mapping[Any, float]
    choices: np.ndarray
    coordinate: str = field(default="mechanism")

    @property
    def method(self) -> str:
        return ", ".join(dict.fromkeys(part.method for part in self.parts.values()))

    @property
    def basis(self) -> Any:
        return next(iter(self.parts.values())).basis

    def draws(self, query: Any) -> np.ndarray:
        return self.mixed([part.draws(query) for part in self.parts.values()])

    def mixed(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        found = np.empty((*self.choices.shape, *arrays[0].shape[2:]))
        for position, array in enumerate(arrays):
            chosen = self.choices == position
            found[chosen] = array[:, : chosen.shape[1]][chosen]
        return found

    def average(self, values: Sequence[Any]) -> np.ndarray:
        return np.average(np.broadcast_arrays(*values), axis=0, weights=list(self.weights.values()))

    def mode(self, query: Any) -> np.ndarray:
        return self.average([part.mode(query) for part in self.parts.values()])

    def moments(self, query: Any) -> ClosedForm:
        """From all the draws of the parts."""
        found = [part.known_moments(query) for part in self.parts.values()]
        mean = self.average([one.mean for one in found])
        between = self.average([one.nonresponse_variance + (one.mean - mean) ** 2 for one in found])
        return ClosedForm(mean, self.average([one.sampling_variance for one in found]), between)

    def labelled(self) -> "dict[str, xr.Dataset]":
        """The variables that all the parts share."""
        trees, kept = [part.idata for part in self.parts.values()], slice(self.choices.shape[1])
        first, *others = every = [
            tree["posterior"].to_dataset().isel(draw=kept).reset_coords(drop=True) for tree in trees
        ]

        def is_alike(one: Any, other: Any) -> bool:
            return other is not None and one.dims == other.dims and one.coords.equals(other.coords)

        shared = [name for name in first if all(is_alike(first[name], x.get(name)) for x in others)]
        data = {name: self.mixed([one[name].values for one in every]) for name in shared}
        posterior = first[shared].copy(data=data)
        name = unused_name(self.coordinate, map(str, posterior.variables))
        posterior.coords[name] = (("chain", "draw"), label_array(list(self.parts))[self.choices])
        observed = {key: trees[0][key].to_dataset() for key in trees[0] if key == "observed_data"}
        return {"posterior": posterior, **observed}

    def to_saved(self) -> tuple[dict[str, Any], "dict[str, xr.DataTree]"]:
        header = {"class": "average", "choices": self.choices.tolist()}
        return header | {"coordinate": self.coordinate}, {}
