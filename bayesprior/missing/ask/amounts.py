"""What ``MNAR`` states about a model's blanks: odds for each unit, a shift, or other data."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from ...core.alignment import Labelled
from ...core.isolation import graph_work
from .departures import SavedPrior, describe_prior, is_prior

AmountKind = Literal["odds", "shift", "data"]


class Amount(NamedTuple):
    """``value`` is `Labelled`, or a prior. ``name`` is that of a variable, or of a ``pm.Data``."""

    kind: AmountKind
    name: str
    value: Any

    @property
    def is_random(self) -> bool:
        return not isinstance(self.value, Labelled)

    def __str__(self) -> str:
        if self.kind == "data":
            return f"other data for {self.name}"
        if self.is_random:
            return f"{self.kind} of {self.name} ~ {self._prior_text()}"
        ends = dict.fromkeys(f"{end:g}" for end in np.percentile(self.value.values, [0, 100]))
        return f"{self.kind} of {self.name}: {' to '.join(ends)}"

    def to_saved(self) -> list[Any]:
        if self.is_random:
            return [self.kind, self.name, self._prior_text()]
        return [self.kind, self.name, self.value.values.tolist(), self.value.to_saved()]

    def _prior_text(self) -> str:
        op = getattr(getattr(self.value, "owner", None), "op", None)
        is_plain = op is None or (is_prior(self.value) and hasattr(op, "ndim_supp"))
        return describe_prior(self.value) if is_plain else "a prior"


def is_by_level(entry: Any) -> bool:
    return isinstance(entry, Mapping | pd.Series | pd.DataFrame)


def stated_amounts(kind: AmountKind, stated: Mapping[str, Any] | None) -> list[Amount]:
    if not isinstance(stated, Mapping | None):
        raise TypeError(f"{kind} maps a name to its value, as in {kind}={{'y': ...}}.")
    return [Amount(kind, str(name), _checked(kind, name, v)) for name, v in (stated or {}).items()]


def _checked(kind: AmountKind, name: str, value: Any) -> Any:
    if hasattr(value, "owner"):
        value = _prior_or_numbers(kind, name, value)
    if hasattr(value, "owner") or is_prior(value):
        if kind == "data":
            raise ValueError(f"The data for {name!r} must be numbers, not a prior.")
        return value
    try:
        given = Labelled.of(value)
        array = given.values.astype(float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not array.size or not np.isfinite(array).all() or (kind == "odds" and (array <= 0).any()):
        allowed = {
            "odds": "numbers above 0 (1 is MAR), a prior, or a dict by level",
            "shift": "numbers or a prior",
            "data": "numbers",
        }
        raise ValueError(f"The {kind} of {name!r} must be finite {allowed[kind]}; got {value!r}.")
    array.flags.writeable = False
    return given._replace(values=array)


def _prior_or_numbers(kind: AmountKind, name: str, tensor: Any) -> Any:
    """An expression of ``pm.Data`` stands for its present value."""
    from pytensor.graph.traversal import ancestors

    from ...density.graph_tools import is_random

    if not is_random(tensor):
        with graph_work():
            return tensor.eval(mode="FAST_COMPILE")
    if named := [v.name for v in ancestors([tensor]) if v.name and v.owner and is_random(v)]:
        raise ValueError(
            f"The {kind} of {name!r} reads {named[0]!r}, a variable of a model. State it by "
            "numbers, or by an unnamed prior such as pm.Normal.dist(5, 2)."
        )
    return tensor


def saved_value(value: Any, dimensions: Sequence[Any] = ()) -> Any:
    if dimensions:
        return Labelled.from_saved(value, dimensions)
    return SavedPrior(value) if isinstance(value, str) else value
