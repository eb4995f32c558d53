"""Names that a PyMC model and a DataTree accept, whatever the user's variables are called."""

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..data.labels import Label
from .departures import Departure
from .query import label_array, unused_name


class Naming:
    """A dimension for each variable, renamed only where it would clash with a reserved name."""

    def __init__(
        self, levels: Mapping[str, tuple[Label, ...]], reserved: Iterable[str] = ()
    ) -> None:
        self.levels = levels
        self.dims = dimension_names(tuple(levels), reserved)
        self.coords = {self.dims[name]: label_array(labels) for name, labels in levels.items()}
        self._taken = set(self.dims.values())

    def dims_of(self, variables: Iterable[str]) -> tuple[str, ...]:
        return tuple(self.dims[name] for name in variables)

    def labelled(self, draws: np.ndarray, variables: Iterable[str]) -> Any:
        """Draws (chain, draw, ...) with an axis for each of these variables, as a DataArray."""
        import xarray as xr

        dims = self.dims_of(variables)
        return xr.DataArray(
            draws, {dim: self.coords[dim] for dim in dims}, ("chain", "draw", *dims)
        )

    def margins(self, draws: Mapping[str, np.ndarray], numeric: Container[str]) -> dict[str, Any]:
        """Each variable's draws (chain, draw, entry), named as its shares or as its mean."""
        return {
            self.new(f"mean_{name}" if name in numeric else f"p_{name}"): (
                self.labelled(own[..., 0], []) if name in numeric else self.labelled(own, [name])
            )
            for name, own in draws.items()
        }

    def new(self, name: str) -> str:
        """The name, changed if it is taken."""
        return unused_name(name.replace("/", "_"), self._taken)

    def name(self, departure: Departure) -> str:
        """The variable that holds a departure's draws, such as ``odds_vote``."""
        variable = dimension_names(tuple(self.levels))[departure.variable]
        return self.new(f"{departure.kind}_{variable}")


def as_dataset(variables: Mapping[str, Any]) -> Any:
    """With numbered chains and draws."""
    import xarray as xr

    found = xr.Dataset(variables)
    return found.assign_coords({name: np.arange(found.sizes[name]) for name in ("chain", "draw")})


def dimension_names(variables: Sequence[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Names for the variables that a DataTree or a PyMC model accepts beside ``reserved``."""
    taken = {"chain", "draw", "sample", "__sample__", *reserved}
    names = {name: name for name in variables if name not in taken and "/" not in name}
    for name in variables:
        if name not in names:
            names[name] = unused_name(name.replace("/", "_"), {*taken, *names.values()})
    return {name: names[name] for name in variables}
