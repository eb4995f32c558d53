"""What every method returns, and the settings that they share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

Report = Callable[[str], None]


class Fault(NamedTuple):
    """A reason not to trust an estimate."""

    message: str
    more_draws_may_help: bool = True


class Settings(NamedTuple):
    tolerance: float = 0.05
    draws: int = 1000
    chains: int = 4
    cores: int | None = None


@dataclass(frozen=True, eq=False)
class Integral:
    """The log integral of a density, with draws from it of shape (chain, draw, size)."""

    method: str
    value: float
    se: float
    points: np.ndarray
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    effort: int = 1
    rounding: float = 0.0
    """The part of ``se`` that floating point causes, which no more draws reduce."""
