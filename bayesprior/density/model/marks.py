"""What a model's maker knows about its evidence, kept where every copy of the model has it.

PyMC copies and edits a model by rebuilding it from its graph, which drops the attributes of the
model and may remake any operation. Constants are kept as they are, so a mark rides on one of them.
"""

from collections.abc import Mapping
from typing import Any, Protocol

import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors


class Mark(Protocol):
    @property
    def refusal(self) -> str | None:
        """Why the model has no evidence, if it has none."""

    def __call__(self, candidates: Mapping[Any, Any]) -> list[str]:
        """Notes on a comparison of the candidates; raises if they cannot be compared."""


def marked(value: Any, mark: Mark) -> Any:
    """A constant for use in a likelihood, which marks every model that has that likelihood."""
    constant = pt.constant(value)
    constant.tag.bayesprior_mark = mark
    return constant


def constraint(condition: Any) -> Any:
    """The value of a Potential that cuts the prior to where a condition holds."""
    outside = pt.constant(float("-inf"), dtype="float64")
    outside.tag.bayesprior_constraint = True
    return pt.switch(condition, 0.0, outside)


def is_constraint(potential: Any) -> bool:
    return any(hasattr(one.tag, "bayesprior_constraint") for one in ancestors([potential]))


def marks_of(model: Any) -> list[Mark]:
    graph = ancestors([*model.basic_RVs, *model.potentials])
    return [one.tag.bayesprior_mark for one in graph if hasattr(one.tag, "bayesprior_mark")]
