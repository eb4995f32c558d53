"""PyTensor's scalar operations in terms of the few that a tape has."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.graph import Apply

from . import machine as m
from .foreign import scalar_function
from .writer import Places, StepWriter

DIRECT = {
    **{scalar.Add: m.ADD, scalar.Sub: m.SUBTRACT, scalar.Mul: m.MULTIPLY, scalar.Pow: m.POWER},
    **{scalar.TrueDiv: m.DIVIDE, scalar.Exp: m.EXP, scalar.Log: m.LOG, scalar.Log1p: m.LOG1P},
    **{scalar.Softplus: m.SOFTPLUS, scalar.Sqrt: m.SQRT, scalar.Maximum: m.MAXIMUM},
    **{scalar.LT: m.LESS, scalar.LE: m.AT_MOST, scalar.EQ: m.EQUAL, scalar.Floor: m.FLOOR},
    **{
        scalar.Switch: m.SWITCH,
        scalar.AND: m.AND,
        scalar.OR: m.MAXIMUM,
        scalar.Sigmoid: m.SIGMOID,
        scalar.Sin: m.SINE,
    },
}


def elementwise(writer: StepWriter, op: Any, node: Apply, x: Any, *rest: Any) -> Any:
    """The places of the results, or None if the operation has too many operands or results."""
    step, kind = writer.step, type(op)
    is_logical = all(variable.dtype == "bool" for variable in node.inputs)
    if kind in DIRECT and (is_logical or kind not in (scalar.AND, scalar.OR)):
        if not rest or kind is scalar.Switch:
            return step(DIRECT[kind], x, *rest)
        return reduce(lambda a, b: step(DIRECT[kind], a, b), rest, x)

    def negative(y: Any) -> Places:
        return step(m.MULTIPLY, y, -1)

    def untrue(y: Any) -> Places:
        return step(m.EQUAL, y, 0)

    def expm1(y: Any) -> Places:
        return elementwise(writer, scalar.expm1, node, y)

    def half(operation: int, a: Places, b: Places) -> Places:
        return step(m.MULTIPLY, step(operation, a, b), 0.5)

    def cast() -> Any:
        before, after = (np.dtype(v.dtype).kind for v in (*node.inputs, *node.outputs))
        if after == "b":
            return untrue(untrue(x))
        if after == "f" or before != "f":
            return x
        up = negative(step(m.FLOOR, negative(x)))
        return step(m.SWITCH, step(m.LESS, x, 0), up, step(m.FLOOR, x))

    def least(a: Any, b: Any) -> Places:
        return negative(step(m.MAXIMUM, negative(a), negative(b)))

    rules: dict[type, Callable[[], Any]] = {
        scalar.Identity: lambda: x,
        scalar.Cast: cast,
        scalar.Second: lambda: np.broadcast_arrays(writer.places(x), writer.places(*rest))[1],
        scalar.Neg: lambda: negative(x),
        scalar.Sqr: lambda: step(m.MULTIPLY, x, x),
        scalar.Reciprocal: lambda: step(m.DIVIDE, 1, x),
        scalar.Abs: lambda: step(m.MAXIMUM, x, negative(x)),
        scalar.Sign: lambda: step(m.SUBTRACT, step(m.LESS, 0, x), step(m.LESS, x, 0)),
        scalar.Tanh: lambda: step(m.MULTIPLY_ADD, step(m.SIGMOID, step(m.ADD, x, x)), 2, -1),
        scalar.Cos: lambda: step(m.SINE, step(m.ADD, x, np.pi / 2)),
        scalar.Cosh: lambda: half(m.ADD, step(m.EXP, x), step(m.EXP, negative(x))),
        scalar.Sinh: lambda: half(m.SUBTRACT, expm1(x), expm1(negative(x))),
        scalar.Log1mexp: lambda: step(
            m.SWITCH,
            step(m.LESS, x, -0.7),
            step(m.LOG1P, negative(step(m.EXP, x))),
            step(m.LOG, negative(expm1(x))),
        ),
        scalar.Minimum: lambda: reduce(least, rest, x),
        scalar.Clip: lambda: least(step(m.MAXIMUM, x, rest[0]), rest[1]),
        scalar.Ceil: lambda: negative(step(m.FLOOR, negative(x))),
        scalar.RoundHalfToEven: lambda: step(m.FLOOR, step(m.ADD, x, 0.5)),
        scalar.GT: lambda: step(m.LESS, *rest, x),
        scalar.GE: lambda: step(m.AT_MOST, *rest, x),
        scalar.NEQ: lambda: untrue(step(m.EQUAL, x, *rest)),
        scalar.IsNan: lambda: untrue(step(m.EQUAL, x, x)),
        scalar.IsInf: lambda: step(m.EQUAL, step(m.MAXIMUM, x, negative(x)), np.inf),
    }
    if kind in rules or (kind is scalar.Invert and is_logical):
        return rules.get(kind, lambda: untrue(x))()
    if len(rest) > 2 or len(node.outputs) > 1:
        return None
    function = scalar_function(op, [variable.dtype for variable in node.inputs])
    return step(m.FUNCTION + 4 * writer.address_of(function) + 1 + len(rest), x, *rest)
