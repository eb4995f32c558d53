"""An average of a network's fits, which answers all that one of them does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..averaged import AveragedFit
from .fit import NetworkFit
from .incomplete import IncompleteNetwork
from .network import Network


@dataclass(frozen=True, repr=False, eq=False)
class AveragedNetworkFit(AveragedFit, NetworkFit):
    """An ``AveragedFit`` with the methods of a ``NetworkFit``."""

    data: IncompleteNetwork
    fits: dict[str, NetworkFit]

    @cached_property
    def network(self) -> Network:
        """The network whose tables are the posterior means."""
        return Network.from_cells(self.data.structure, self._cell_moments()[0])

    def _cell_moments(self) -> tuple[np.ndarray, np.ndarray]:
        parts = [fit._cell_moments() for fit in self.fits.values()]
        mean = self._average([own for own, _ in parts])
        return mean, self._average([variance + (own - mean) ** 2 for own, variance in parts])
