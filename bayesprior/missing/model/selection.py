"""The selection model: logit P(blank) = a + b covariates + value x log odds.

References
----------
Diggle and Kenward (1994). Informative drop-out in longitudinal data analysis. Applied Statistics
43, 49-93.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...core.isolation import graph_work
from ...density.model.editing import ModelEditor
from ..ask.query import unused_name
from . import policy
from .directions import Direction
from .indicator_design import IndicatorDesign, indicator_design
from .likelihood.joint import Joint
from .likelihood.variable import IncompleteVariable

LOG_ODDS = "log odds of a blank"


class SelectionModel:
    """The indicators of some variables, under odds that vary along some directions."""

    def __init__(
        self, joint: Joint, names: Sequence[str], directions: Sequence[Direction], on: Any
    ) -> None:
        self._joint, self._directions = joint, directions
        self.designs = {
            name: indicator_design(
                joint,
                joint.variable(name),
                on,
                [d.pattern for d in directions if d.variable == name],
            )
            for name in names
        }

    def with_fixed_odds(self, model: pm.Model, log_odds: np.ndarray) -> pm.Model:
        """A copy of the model, with an observed ``<name>_blank`` for each variable."""
        copy = ModelEditor(model).finish()
        with graph_work(), copy:
            for name, design in self.designs.items():
                variable, entries = self._joint.variable(name), design.at_risk
                values = variable.joined(copy)
                values = values if entries.ndim == 1 and entries.all() else values[entries]
                logit = self._linear_part(copy, name, design)(entries)
                logit += self._own_part(variable, entries, values, log_odds)
                blank = variable.blank[entries].astype(int)
                pm.Bernoulli(
                    unused_name(f"{name}_blank", copy.named_vars), logit_p=logit, observed=blank
                )
        return copy

    def with_free_odds(self, model: pm.Model) -> pm.Model:
        """The log odds are a variable, for a sampler to hold still.

        The blanks have a term of their own, so that a sum over their values reads no other entry.
        """
        copy = ModelEditor(model).finish()
        with graph_work(), copy:
            log_odds = pm.Flat(LOG_ODDS, shape=len(self._directions))
            for name, design in self.designs.items():
                variable, linear = self._joint.variable(name), self._linear_part(copy, name, design)
                blank, seen = design.at_risk & variable.blank, design.at_risk & ~variable.blank
                values = copy[variable.unobserved.name].ravel()
                if blank.sum() < variable.count:
                    values = values[np.flatnonzero(blank[variable.blank])]
                logit = linear(blank) + self._own_part(variable, blank, values, log_odds)
                pm.Potential(f"{name} is blank", -pt.softplus(-logit))
                logit = linear(seen) + self._own_part(variable, seen, variable.data[seen], log_odds)
                pm.Potential(f"{name} is recorded", -pt.softplus(logit))
        return copy

    def _linear_part(self, model: pm.Model, name: str, design: IndicatorDesign) -> Any:
        """Add the coefficients to the open model, and return the logit as a function of entries."""
        intercept = pm.Normal(
            unused_name(f"{name}_blank_intercept", model.named_vars), 0, policy.INTERCEPT_SD
        )
        if not design.names:
            return lambda entries: intercept + np.zeros(entries.sum())
        labels: list[str] = []
        for label in design.names:
            labels.append(unused_name(label, labels))
        model.add_coord(dim := unused_name(f"{name}_blank_covariate", model.coords), labels)
        slopes = pm.Normal(
            unused_name(f"{name}_blank_slopes", model.named_vars), 0, policy.SLOPE_SD, dims=dim
        )
        return lambda entries: intercept + design.matrix[entries[design.at_risk]] @ slopes

    def _own_part(
        self, variable: IncompleteVariable, entries: np.ndarray, values: Any, log_odds: Any
    ) -> Any:
        """The values are centred, so that the intercept hardly changes with the odds."""
        total = 0
        for at, (_, name, pattern, level) in enumerate(self._directions):
            if name == variable.name:
                steps = {level: 1.0} if level is not None else variable.coding.steps()
                own, centre = values, variable.answers.mean()
                if steps:
                    own = sum(
                        x * pt.eq(values, code).astype("float64") for code, x in steps.items()
                    )
                    centre = sum(x * np.mean(variable.answers == code) for code, x in steps.items())
                total += log_odds[at] * (pattern[entries] * (own - centre))
        return total
