"""What every method returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .faults import Fault, FaultKind


@dataclass(frozen=True, eq=False)
class Integral:
    """The log integral of a density, with draws from it of shape (chain, draw, size).

    Attributes
    ----------
    effort : int
        The multiple of the requested draws that was taken.
    rounding : float
        The part of ``se`` that floating point causes, which no more draws reduce.
    """

    method: str
    value: float
    se: float
    points: np.ndarray
    sample_stats: dict[str, np.ndarray] = field(default_factory=dict)
    diagnostics: dict[str, Any] = field(default_factory=dict)
    faults: tuple[Fault, ...] = ()
    effort: int = 1
    rounding: float = 0.0

    @classmethod
    def failed(cls, method: str, points: np.ndarray, *faults: Fault) -> "Integral":
        return cls(method, np.nan, np.inf, points, faults=faults)

    def noting(self, *faults: Fault, **diagnostics: Any) -> "Integral":
        faults = (*self.faults, *faults)
        return replace(self, faults=faults, diagnostics=self.diagnostics | diagnostics)

    def has(self, kind: FaultKind) -> bool:
        return any(fault.kind is kind for fault in self.faults)
