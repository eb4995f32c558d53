"""The columns that a PyMC model holds: its outcomes, and the arrays that it has effects of."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
from pytensor import scalar
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from ....density import reference
from ....density.graph_tools import substitute
from ....density.model.graphs import constant_value, variable_shape
from ....density.model.observations import has_mass_at
from ..columns import UNOBSERVED, Covariate


def whole_values(model: pm.Model) -> Iterator[tuple[str, np.ndarray]]:
    """Each observed variable as it was written, with NaN at its blanks."""
    for rv in model.observed_RVs:
        name, values = rv.name, constant_value(model.rvs_to_values[rv]) * 1.0
        blanks = model.named_vars.get(UNOBSERVED.format(whole := name.removesuffix("_observed")))
        if blanks is not None and whole != name:
            given = {rv: values, blanks: np.zeros(variable_shape(blanks))}
            low, high = (_value(model[whole], given | {blanks: given[blanks] + x}) for x in (0, 1))
            name, values = whole, np.where(low == high, low, np.nan)
        yield name, values


def outcome_columns(model: pm.Model, rows: int) -> list[Covariate]:
    """Those of each observed variable with so many rows, and whether each value is censored."""
    found, random = [], {*model.basic_RVs}
    for rv, (name, values) in zip(model.observed_RVs, whole_values(model), strict=True):
        censored = (
            has_mass_at(rv, values, random) * 1.0 if name == rv.name else 0 * np.isnan(values)
        )
        if values.shape[:1] != (rows,):
            continue
        places = (np.isnan(values).cumsum() - 1).reshape(rows, -1).T
        for at, columns in enumerate(
            zip(*(x.reshape(rows, -1).T for x in (values, censored)), strict=True)
        ):
            label = f"{name}[{at}]" if len(places) > 1 else name
            for title, column in zip((label, f"{label} is at a limit"), columns, strict=True):
                if pd.Series(column).nunique() > 1:
                    own = Covariate.of(title, pd.Series(column), {})
                    found.append(replace(own, part_of=(name, places[at])))
    return found


def predictor_columns(model: pm.Model, rows: int) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Known arrays that index a parameter, or whose product with one is added to something.

    The flag is whether it is an index. Times at risk and indicators of events are in no such term.
    """
    random = [*model.basic_RVs]
    nodes = list(
        toposort([x for rv in model.observed_RVs for x in rv.owner.inputs], blockers=random)
    )
    added = {x for node in nodes if _applies(node.op, scalar.Add, scalar.Sub) for x in node.inputs}
    for node in reversed(nodes):  # a product of several factors is added as a whole
        if _applies(node.op, scalar.Mul) and node.outputs[0] in added:
            added.update(node.inputs)
    for node in nodes:
        is_index = isinstance(node.op, AdvancedSubtensor)
        is_term = _applies(node.op, scalar.Mul) and node.outputs[0] in added
        is_known = [not {*ancestors([x], random)}.intersection(random) for x in node.inputs]
        if all(is_known) or not (
            is_index or is_term or isinstance(getattr(node.op, "core_op", node.op), Dot)
        ):
            continue
        for x in (x for x, known in zip(node.inputs, is_known, strict=True) if known):
            values = np.asarray(_value(x, {}))
            is_position = values.dtype.kind in "iu" and x is not node.inputs[0]
            if values.shape[:1] == (rows,) and (is_position or not is_index):
                for at, column in enumerate(columns := values.reshape(rows, -1).T):
                    if 1 < len(np.unique(column)) < rows + (not is_index):
                        name = (x.name or "unnamed data") + f"[{at}]" * (len(columns) > 1)
                        yield name, column * 1.0, is_index


def _applies(op: object, *kinds: type) -> bool:
    return isinstance(getattr(op, "scalar_op", None), kinds)


def _value(graph: Variable, given: dict[Variable, np.ndarray]) -> np.ndarray:
    swaps = {
        v: v.type.filter_variable(pm.math.constant(x.astype(v.dtype))) for v, x in given.items()
    }
    [graph] = substitute([graph], swaps)
    data = {leaf: leaf.get_value() for leaf in ancestors([graph]) if hasattr(leaf, "get_value")}
    return reference.evaluate([graph], data)[0]
