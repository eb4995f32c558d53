"""Name the data that put a NaN into a model's parameters, or do not fit their shape."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor.compile import SharedVariable
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import constant
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.type import DenseTensorType

from ...core.errors import ModelError
from ...density.graph_tools import is_random, substitute
from ...density.model.graphs import constant_value, variable_shape
from ...density.model.variables import ModelVariables


def check_covariates(variables: ModelVariables) -> None:
    """Refuse a NaN that reaches a parameter. One that the model masks or fills is no fault.

    Observed data are refused if they hold one, or do not fit their parameters' shape.
    """
    for rv in variables.observed:
        _check_observed(variables, rv)
    random = [*variables.free, *variables.observed]
    for term in (*random, *variables.prior_potentials, *variables.likelihood_potentials):
        starts = term.owner.inputs if term in random else [term]
        observed = [variables.observed[term]] if term in variables.observed else []
        graph = list(ancestors([*starts, *observed], blockers=random))
        for leaf in graph:
            stored = _float_values(leaf)
            values = np.ma.filled(stored, np.nan)
            # pm.set_data masks a NaN, and PyTensor cannot compute with a masked array at all.
            if np.ma.is_masked(stored) or (
                np.isnan(values).any() and _reaches(leaf, values, term, graph, random)
            ):
                rows = np.unique(np.nonzero(np.isnan(np.atleast_1d(values)))[0])
                data = f"the data {leaf.name!r}" if leaf.name else "a covariate or other constant"
                raise ModelError(
                    f"{term.name!r} reads NaN from {data}, in {len(rows)} of its rows, first at "
                    f"position {rows[0]}. Drop those rows, or give the missing values a "
                    "distribution."
                )


def _check_observed(variables: ModelVariables, rv: Variable) -> None:
    data = constant_value(variables.observed[rv])
    if isinstance(data, np.ndarray) and np.isnan(np.ma.filled(data * 1.0, np.nan)).any():
        raise ModelError(
            f"The data of {rv.name!r} hold NaN that PyMC has not taken for blanks, as it does not "
            "in pm.observe or a pm.Data. Pass the array itself as `observed=`."
        )
    whole = next((v for v in variables.deterministics if f"{v.name}_observed" == rv.name), rv)
    shape = np.shape(data) if whole is rv else variable_shape(whole)
    # PyMC crosses a column of data with a row of parameters, or reads only the first of them.
    for size, own in _batch_shapes(variables, rv, whole is not rv, shape) if 1 in shape else ():
        if any(a == 1 < b for a, b in zip(size[::-1], own[::-1], strict=False)):
            shown = own[next(at for at, length in enumerate(own) if length > 1) :]
            raise ModelError(
                f"The data of {whole.name!r} have shape {shape}, and one of its parameters has "
                f"shape {shown}, so their rows do not pair off. Give them one shape, as with "
                'observed=frame["y"] in place of frame[["y"]].'
            )


def _batch_shapes(
    variables: ModelVariables, rv: Variable, has_blanks: bool, shape: tuple[int, ...]
) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """For each parameter of a distribution or of one within it: its owner's shape, and its own."""
    others = {*variables.free, *variables.observed} - {rv}
    for draw in ancestors([rv], blockers=others):
        op: Any = draw.owner and draw not in others and draw.owner.op
        if not getattr(op, "ndims_params", None) or isinstance(draw.type, RandomType):
            continue
        size = shape if draw is rv else variable_shape(draw)
        # Where there are blanks, PyMC has picked the recorded entries out of each parameter.
        is_picked = draw is rv and has_blanks and isinstance(op, RandomVariable)
        for parameter, core in zip(op.dist_params(draw.owner), op.ndims_params, strict=True):
            own = variable_shape(parameter.owner.inputs[0] if is_picked else parameter)
            yield size[: len(size) - op.ndim_supp], own[: len(own) - core]


def _float_values(leaf: Variable) -> np.ndarray:
    if not (isinstance(leaf.type, DenseTensorType) and leaf.type.dtype.startswith("float")):
        return np.empty(0)
    if isinstance(leaf, SharedVariable):
        return leaf.get_value(borrow=True)
    return leaf.data if isinstance(leaf, Constant) else np.empty(0)


def _reaches(
    leaf: Variable,
    values: np.ndarray,
    term: Variable,
    graph: list[Variable],
    random: list[Variable],
) -> bool:
    """Whether, at one point, a parameter is NaN with these values and not with numbers for them."""
    parents = [variable for variable in graph if variable in random]
    point = {
        rv: constant(np.full(_evaluated(shape), 0.5).astype(rv.dtype))
        for rv, shape in zip(parents, get_symbolic_rv_shapes(parents), strict=True)
    }
    filled = point | {leaf: constant(np.nan_to_num(values, nan=0.5))}
    # The parameters of a mixture or a truncated variable lie in the distributions within it.
    draws = [v.owner for v in (term, *graph) if v.owner and v not in parents]
    parameters = [] if term in random else [term]
    for node in draws:
        if any(isinstance(read.type, RandomType) for read in node.inputs):
            parameters += [read for read in node.inputs if leaf in ancestors([read], random)]
    for parameter in parameters:
        [as_given] = substitute([parameter], point)
        if not is_random(as_given):
            without = _evaluated(*substitute([parameter], filled))
            if np.any(np.isnan(_evaluated(as_given)) & ~np.isnan(without)):
                return True
    return False


def _evaluated(expression: Variable) -> np.ndarray:
    with np.errstate(all="ignore"):
        return expression.eval(mode="FAST_COMPILE")
