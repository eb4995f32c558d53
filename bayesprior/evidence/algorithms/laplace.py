"""Laplace's approximation (Tierney and Kadane 1986), summed over the modes."""

import numpy as np

from ...core.errors import EvidenceError
from ...density.log_density import Density
from ..integral import Integral, Settings
from .modes import Survey
from .t_mixture import NEARLY_NORMAL, log_sum


def laplace(
    density: Density, found: Survey, settings: Settings, rng: np.random.Generator
) -> Integral:
    highest = max(found.peaks, key=lambda peak: peak.height, default=None)
    if highest is None or not (
        (found.modes and highest.height < found.modes[0].height + 0.1) or highest.regular
    ):
        column = (
            0
            if highest is None
            else np.argmax(np.abs(density.with_gradient(highest.point[None])[1]))
        )
        raise EvidenceError(
            "Laplace's approximation needs a smooth peak, and the posterior's highest point is not "
            f"one: it lies on an edge, a ridge or a funnel (see {density.name_of(int(column))!r}). "
            "Use method='auto'."
        )
    mixture = found.mixture(NEARLY_NORMAL, evenness=0)
    points = mixture.draw(mixture.labels(settings.chains * settings.draws, rng), rng)
    return Integral(
        "laplace",
        float(log_sum(np.array([mode.log_mass for mode in found.modes]))),
        np.nan,
        points.reshape(settings.chains, settings.draws, density.size),
        diagnostics={"modes": len(found.modes)},
        faults=found.faults,
    )
