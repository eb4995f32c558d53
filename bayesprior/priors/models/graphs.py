"""Reading PyMC graphs: what a term depends on, and when terms of two models are the same."""

import hashlib
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pymc as pm
from pymc.logprob.transforms import ChainedTransform
from pymc.pytensorf import get_symbolic_rv_shapes
from pytensor.compile import SharedVariable, ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType
from scipy import sparse


def parents(model: pm.Model, term: Variable) -> list[Variable]:
    """The random variables and pm.Data that a term reads, in the model's order."""
    random = model.basic_RVs
    read = set(ancestors(term.owner.inputs if term in random else [term], blockers=random))
    return [variable for variable in (*random, *model.data_vars) if variable in read]


def lineage(model: pm.Model, terms: Iterable[Variable]) -> list[Variable]:
    """The free variables among the terms and all their ancestors, in the model's order."""
    found = set(ancestors(terms))
    return [variable for variable in model.free_RVs if variable in found]


def constant_value(expression: Variable) -> np.ndarray:
    """Evaluate a graph of constants and pm.Data without compiling it."""
    if isinstance(expression, Constant):
        return expression.data
    if isinstance(expression, SharedVariable):
        return expression.get_value(borrow=True)
    return expression.eval(mode="FAST_COMPILE")


def variable_shape(variable: Variable) -> tuple[int, ...]:
    if None not in variable.type.shape:
        return variable.type.shape
    return tuple(constant_value(get_symbolic_rv_shapes([variable])[0]).tolist())


def transform_steps(transform: Any) -> list[Any]:
    """A transform as the flat list of its steps."""
    if isinstance(transform, ChainedTransform):
        return [step for part in transform.transform_list for step in transform_steps(part)]
    return [] if transform is None else [transform]


class Fingerprints:
    """Numbers the terms of any models so that equal numbers mean the same computation.

    Other random variables count by name alone, and pm.Data by value. Terms that are equal but
    written differently get different numbers: callers must take that as "not known to be equal".
    """

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def of(self, model: pm.Model) -> dict[str, int]:
        """The number of each random variable, Potential and Deterministic."""
        terms = [*model.basic_RVs, *model.potentials, *model.deterministics]
        return dict(zip((term.name for term in terms), self._of(model, terms), strict=True))

    def of_expression(self, model: pm.Model, expression: Variable) -> int:
        return self._of(model, [expression.copy()])[0]

    def _of(self, model: pm.Model, terms: list[Variable]) -> list[int]:
        named = {rv: self._number(("variable", rv.name, rv.dtype)) for rv in model.basic_RVs}
        defined: dict[Variable, int] = {}

        def number(variable: Variable) -> int:
            if variable in named:
                return named[variable]
            if variable not in defined:
                defined[variable] = self._number(_leaf_key(variable))
            return defined[variable]

        for node in toposort(terms):
            inputs = tuple(map(number, node.inputs))
            for position, output in enumerate(node.outputs):
                is_alias = isinstance(node.op, ViewOp)
                key = (node.op, inputs, position)
                defined[output] = inputs[0] if is_alias else self._number(key)
        return [defined[term] if term.owner else number(term) for term in terms]

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))


def _leaf_key(variable: Variable) -> Hashable:
    if isinstance(variable.type, RandomType):
        return "generator"
    if not isinstance(variable, Constant | SharedVariable):
        return variable
    return _value_key(constant_value(variable))


def _value_key(value: Any) -> Hashable:
    if sparse.issparse(value):
        return value.format, value.shape, *map(_value_key, sparse.find(value))
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    # PyTensor stores 1, 1.0 and a pm.Data of 1.0 in three types.
    kind = value.dtype.kind
    is_real = kind == "f" or (kind in "iu" and np.all(np.abs(value) < 2.0**53))
    numbers = np.ascontiguousarray(value, dtype=float if is_real else None)
    return value.shape, numbers.dtype.str, hashlib.blake2b(numbers.tobytes()).digest()
