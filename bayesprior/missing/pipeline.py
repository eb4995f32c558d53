"""The steps of a fit under a Dirichlet prior: choose a method, fit under MAR, then complete.

An engine first draws the posterior under MAR, and the odds and shares then only move those draws
(see ``departures``). What needs more than that is fitted in ``linearised``.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import unknown_choice
from ..core.settings import Settings
from .data.cases import Cases
from .departures import Departure
from .mechanisms import MNAR, Mechanism, effective_departures
from .query import Query

METHODS = ("exact", "collapse", "imputation", "gibbs", "laplace", "nuts", "smc", "complete_case")
"""The methods that every engine has. A name means the same in each."""

LINEARISED_METHODS = ("auto", "laplace", "collapse", "complete_case")
"""Those that serve a learnt prior, a survey design and a selection model."""

_GIVING_WAY = ("exact", "imputation", "gibbs", "weighted_gibbs", "nuts", "smc", "family_collapse")


class FitPlan(NamedTuple):
    """A checked request, with "auto" replaced by the method that will run."""

    mechanism: Mechanism
    departures: tuple[Departure, ...]
    method: str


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
    if isinstance(mechanism, MNAR):
        obstacles["complete_case"] = "cannot serve MNAR"
    if method not in obstacles:
        raise ValueError(unknown_choice("method", method, obstacles))
    if obstacles[method]:
        able = ", ".join(repr(name) for name, obstacle in obstacles.items() if not obstacle)
        raise ValueError(f"method={method!r} {obstacles[method]}. These can: {able}.")
    return engine.default_method if method == "auto" else method


def linearised_method(mechanism: Mechanism, method: str, need: str) -> str:
    """The method that will run where ``need`` rules out the Dirichlet engines."""
    if method == "complete_case" and isinstance(mechanism, MNAR):
        raise ValueError("method='complete_case' cannot serve MNAR. These can: 'auto', 'collapse'.")
    if method in _GIVING_WAY:
        warn(f"method={method!r} cannot serve {need}, so method='laplace' ran.")
    elif method not in LINEARISED_METHODS:
        raise ValueError(unknown_choice("method", method, ("auto", *METHODS)))
    return method if method in ("collapse", "complete_case") else "laplace"


class NotIdentifiedWarning(UserWarning):
    """Many values fit the data equally well, and the prior has chosen among them."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def warn_if_unidentified(identified: np.ndarray, query: Query) -> None:
    if not identified.all():
        labels = query.index[~identified.ravel()]
        listed = ", ".join(map(repr, labels[:4])) + (", ..." if len(labels) > 4 else "")
        message = (
            f"The data do not identify {len(labels)} of {identified.size} entries ({listed}): "
            "other values fit as well, and the prior chose these. See their bounds."
        )
        warn(message, NotIdentifiedWarning)
