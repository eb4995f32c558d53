"""The reasons not to trust an estimate."""

from enum import Enum, auto
from typing import NamedTuple


class FaultKind(Enum):
    ZERO_DENSITY = auto()
    ROUNDING = auto()
    ROUGH_INTEGRAND = auto()
    LARGE_ERROR = auto()
    POOR_MIXING = auto()
    DIVERGENCES = auto()
    POOR_PROPOSAL = auto()
    MISSED_MASS = auto()
    TOO_MANY_MODES = auto()
    CANNOT_START = auto()
    NO_STRUCTURE = auto()
    LONG_PATH = auto()
    UNUSABLE_DRAWS = auto()


class Fault(NamedTuple):
    """``curable`` is whether more draws by the same method may remove it."""

    kind: FaultKind
    message: str
    curable: bool = True
