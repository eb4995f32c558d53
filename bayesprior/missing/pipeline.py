"""The steps of every fit: check the mechanism, choose a method, fit under MAR, then complete.

The likelihood of what was recorded is the same under every mechanism. So an engine first draws
the posterior under MAR, and the odds and shares then only move those draws (see ``departures``).
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import unknown_choice
from ..core.settings import Settings
from .data.cases import Cases
from .departures import Departure
from .mechanisms import MAR, MNAR, Mechanism, effective_departures

METHODS = ("exact", "collapse", "imputation", "gibbs", "laplace", "nuts", "smc", "complete_case")
"""The methods that every engine has. A name means the same in each."""


class FitPlan(NamedTuple):
    """A checked request, with "auto" replaced by the method that will run."""

    mechanism: Mechanism
    departures: tuple[Departure, ...]
    method: str

    @property
    def ignorable_mechanism(self) -> Mechanism:
        """The mechanism for a sampler's model. The likelihood never sees odds or shares."""
        return MAR() if isinstance(self.mechanism, MNAR) else self.mechanism


class FitEngine[Draws, Result](ABC):
    """The computations for one kind of model and prior."""

    cases: Cases

    @property
    @abstractmethod
    def default_method(self) -> str: ...

    @abstractmethod
    def obstacles(self) -> dict[str, str | None]:
        """Why a method cannot serve these data. A method not in ``METHODS`` is added by a key."""

    @abstractmethod
    def mar_draws(self, plan: FitPlan, settings: Settings) -> Draws:
        """The posterior given what was recorded."""

    @abstractmethod
    def complete(
        self, plan: FitPlan, mar: Draws, values: Sequence[np.ndarray], settings: Settings
    ) -> Result:
        """The posterior under the mechanism, from each departure's draws (draw, *by, level)."""


def run_pipeline[Draws, Result](
    engine: FitEngine[Draws, Result], mechanism: Mechanism, method: str, settings: Settings
) -> tuple[FitPlan, Result]:
    departures = effective_departures(mechanism, engine.cases)
    plan = FitPlan(mechanism, departures, choose_method(engine, mechanism, method))
    mar = engine.mar_draws(plan, settings)
    values = [departure.draw(settings.size, settings.rng) for departure in departures]
    return plan, engine.complete(plan, mar, values, settings)


def choose_method[Draws, Result](
    engine: FitEngine[Draws, Result], mechanism: Mechanism, method: str
) -> str:
    """The method that will run, or an error that says why not and lists those that can."""
    obstacles: dict[str, str | None] = {**dict.fromkeys(("auto", *METHODS)), **engine.obstacles()}
    if engine.cases.weights is not None:
        for name in ("gibbs", "imputation"):
            obstacles[name] = "needs whole cases, so it cannot serve survey weights"
    if isinstance(mechanism, MNAR):
        obstacles["complete_case"] = "cannot serve MNAR"
    if method not in obstacles:
        raise ValueError(unknown_choice("method", method, obstacles))
    if obstacles[method]:
        able = ", ".join(repr(name) for name, obstacle in obstacles.items() if not obstacle)
        raise ValueError(f"method={method!r} {obstacles[method]}. These can: {able}.")
    return engine.default_method if method == "auto" else method
