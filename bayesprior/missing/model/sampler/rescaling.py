"""Redraw the sd of standardised effects while the effects themselves stay as they are.

Where the data pin the effects down, Hamiltonian steps can hardly move that sd. This move can.
Where the sd may be near 0, as among a few sites, a random walk does.

References
----------
Yu, Y. and Meng, X.-L. (2011). To center or not to center: that is not the question. JCGS 20.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....density.log_density import Density
from .. import policy


class Rescaling(NamedTuple):
    """The coordinate of a log sd, and those of the ``offsets`` that it multiplies."""

    scale: int
    offsets: np.ndarray

    def applied(self, points: np.ndarray, logs: np.ndarray) -> np.ndarray:
        found = points.copy()
        found[:, self.scale] += logs
        found[:, self.offsets] *= np.exp(-logs)[:, None]
        return found

    def proposed(
        self, points: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Offsets with the length of standard normal ones, and the log of Hastings's correction."""
        old = (points[:, self.offsets] ** 2).sum(axis=1)
        new = rng.chisquare(len(self.offsets), len(points))
        return self.applied(points, np.log(old / new) / 2), (new - old) / 2

    def walked(self, points: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Likewise a step in the sd itself, with the offsets held. Its log has a long left tail."""
        found, old = points.copy(), np.exp(points[:, self.scale])
        new = abs(old + policy.WALK_WIDTH * old.std() * rng.standard_normal(len(old)))
        found[:, self.scale] = np.log(new)
        return found, np.log(old / new)


def rescalings(density: Density, names: Sequence[str], point: np.ndarray) -> Iterator[Rescaling]:
    """Those among some variables that leave the likelihood as it is at a point."""
    columns = {name: np.flatnonzero(density.mask([name])) for name in names}
    few = [x for one in columns.values() if len(one) <= policy.MOST_GROUPS for x in one]
    scales, point = [int(x) for x in few if density.exponentiated[x]], point[None]
    for name in names:
        own: Any = columns[name].reshape(density.graphs.shapes[name])
        sides = [np.moveaxis(own, axis, 0) for axis in range(own.ndim) if own.ndim == 2]
        parts = [own, *(x for side in sides if len(side) <= policy.MOST_GROUPS for x in side)]
        for offsets in (x.ravel() for x in parts if x.size >= policy.LEAST_EFFECTS):
            for found in (Rescaling(scale, offsets) for scale in scales if scale not in offsets):
                alone = found._replace(offsets=offsets[:0])
                moved = (one.applied(point, np.ones(1)) for one in (found, alone))
                before, together, apart = density.split(np.vstack([point, *moved]))[1]
                if abs(together - before) < policy.SAME_MOMENTS * abs(apart - before):
                    yield found
