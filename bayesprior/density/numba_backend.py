"""The log density and its gradient as machine code, shared by NUTS and by batch evaluation.

Data and hyperparameters reach the code through a table of addresses, so models that differ only
in their numbers share one compilation, in this process and, through numba's cache, in later ones.
"""

import hashlib
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor
from cachetools import LRUCache
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.type import DenseTensorType

from ..core.compat import CACHED_SRC_FUNCTIONS, compile_numba_function_src
from ..core.deadline import check_time
from ..core.isolation import graph_work
from ..core.jit import compiled
from ..core.threads import in_threads
from .graph_tools import structure, substitute
from .numpy_backend.interpreter import Program

# The signature that nutpie calls: (size, point, gradient, log density, table) -> status.
# A size of 0 asks for the log prior and log likelihood too, after the log density. A tape skips
# the gradient if its address is 0.
SIGNATURE = types.int64(*[types.uint64] * 5)
_SOURCE = """
def log_density(size, point, gradient, result, table):
    out = carray(pointer(result), 3, np.float64)
    addresses = carray(pointer(table), {slots}, np.uint64)
{arrays}
    try:
        terms = inner({arguments})
    except Exception:
        return 4
    prior, likelihood = terms[0].item(), terms[1].item()
    out[0] = prior + likelihood
    if size == 0:
        out[1], out[2] = prior, likelihood
    total = out[0]
{stores}
    return 0 if np.isfinite(total) else 4
"""
# Cached code holds this file's helpers, and imports them by its name.
_OWN_CODE = __name__ + Path(__file__).read_text(encoding="utf-8")
_SIMPLE_NUMBERS = (0, 0.5, 1, 2, np.inf)
_WORK_A_THREAD = 500_000
# Python sees Ctrl-C only between calls of machine code, so each is kept to about 0.1 s.
_WORK_A_SPELL = 50_000_000
_compiled: LRUCache[Hashable, Any] = LRUCache(256)


@intrinsic
def pointer(context: Any, address: Any) -> tuple[Any, Callable]:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.uint64), generate


@intrinsic
def _call(context: Any, at: Any, size: Any, x: Any, gradient: Any, out: Any, table: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 5)
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return types.int64(*[types.uint64] * 6), generate


@compiled
def _store(address: int, values: np.ndarray) -> float:
    out = numba.carray(pointer(address), values.size, np.float64)
    total = 0.0
    for i, value in enumerate(values):
        out[i] = value
        total += value
    return total


@compiled
def _loop(at: int, table: int, points: np.ndarray, gradients: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(points)):
        gradient = gradients[i % len(gradients)].ctypes.data if len(gradients) else np.uintp(0)
        _call(at, 0, points[i].ctypes.data, gradient, out[i].ctypes.data, table)


class Kernel:
    """Compiles outputs (log prior, log likelihood, then any gradients) of the given points."""

    def __init__(self, points: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        fixed = _fixed_inputs(points, outputs)
        self._fixed = Program(fixed)
        slots = [variable.type() for variable in fixed]
        self._shapes, self._inputs = [point.type.shape for point in points], [*points, *slots]
        self._outputs = substitute(outputs, dict(zip(fixed, slots, strict=True)))
        self._structure = structure(self._outputs, self._inputs)

    def bind(self, given: Mapping[Variable, Any]) -> "BoundKernel":
        arrays = [np.array(array, order="C") for array in self._fixed.fixed(given)]
        # The code holds each array's length, which the values of the data can change.
        source = _source(self._shapes, arrays, len(self._outputs) > 2)
        with graph_work():
            if (key := (source, self._structure)) not in _compiled:
                _compiled[key] = _compile(self._inputs, self._outputs, source)
            return BoundKernel(_compiled[key], arrays)


class BoundKernel:
    """Compiled code together with its data, and with the ``tape`` if it runs one."""

    def __init__(self, function: Any, arrays: list[np.ndarray], tape: Any = None) -> None:
        self.function, self.tape = function, tape
        self._arrays = arrays
        self.table = np.array([*(array.ctypes.data for array in arrays), 0], dtype=np.uint64)

    def __call__(
        self, points: np.ndarray, gradient: bool, work: int, cores: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the log prior, log likelihood and, if asked, gradient at each row."""
        lanes = self.tape.side_by_side(len(points)) if self.tape else None

        def run(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            out = np.full((len(rows), 3), np.nan)
            gradients = np.zeros((len(rows) if gradient else int(not self.tape), rows.shape[1]))
            if lanes:
                lanes(rows, out[:, 1:], gradients)
            else:
                _loop(self.function.address, self.table.ctypes.data, rows, gradients, out)
            return out, gradients

        points = np.require(points, float, ["C", "W"])
        threads = min(cores, len(points), len(points) * work // _WORK_A_THREAD)
        spells = min(len(points), len(points) * work // _WORK_A_SPELL)
        pieces = np.array_split(points, max(1, threads, spells))
        results = []
        for first in range(0, len(pieces), max(1, threads)):
            check_time()
            results += in_threads(run, pieces[first : first + max(1, threads)], cores)
        out, gradients = map(np.concatenate, zip(*results, strict=True))
        return out[:, 1], out[:, 2], gradients


def _fixed_inputs(points: Sequence[Variable], outputs: Sequence[Variable]) -> list[Variable]:
    """The arrays that no point affects, where they meet those that one does."""
    varying = set(points)
    fixed = []
    for node in toposort(outputs):
        # Only dense arrays can be passed in, so whatever makes anything else is compiled too.
        dense = all(isinstance(output.type, DenseTensorType) for output in node.outputs)
        if varying.intersection(node.inputs) or not dense:
            fixed += node.inputs
            varying.update(node.outputs)
    candidates = dict.fromkeys([*fixed, *outputs])
    return [v for v in candidates if v not in varying and not _stays_in_code(v)]


def _stays_in_code(variable: Variable) -> bool:
    """Shapes, and numbers such as the 2 of a square, which the compiler makes use of."""
    if not isinstance(variable.type, DenseTensorType):
        return True
    if not isinstance(variable, Constant):
        return False
    if variable.data.dtype.kind != "f":
        return variable.data.size <= 4
    return variable.data.size == 1 and abs(variable.data.item()) in _SIMPLE_NUMBERS


def _source(shapes: Sequence[tuple[int, ...]], arrays: Sequence[Any], gradient: bool) -> str:
    offsets = 8 * np.cumsum([0, *map(math.prod, shapes)])
    arguments = [
        f"carray(pointer(point + np.uint64({offset})), {shape}, np.float64)"
        for offset, shape in zip(offsets, shapes, strict=False)
    ]
    arguments += [
        f"carray(pointer(addresses[{i}]), {array.shape}, np.{array.dtype.type.__name__})"
        for i, array in enumerate(arrays)
    ]
    # Not `.flat`, which numba gets wrong on a strided array of no dimensions.
    stores = [
        f"    total += store(gradient + np.uint64({offset}), terms[{2 + i}].ravel())"
        for i, offset in enumerate(offsets[:-1] if gradient else [])
    ]
    return _SOURCE.format(
        slots=len(arrays),
        arrays="\n".join(f"    array_{i} = {code}" for i, code in enumerate(arguments)),
        # Python spells a call with over 30 arguments in a way that numba cannot read.
        arguments="*(" + " + ".join(f"(array_{i},)" for i in range(len(arguments))) + ")",
        stores="\n".join(stores),
    )


def _compile(inputs: Sequence[Variable], outputs: Sequence[Variable], source: str) -> Any:
    inner = pytensor.function(inputs, outputs, mode="NUMBA", on_unused_input="ignore").vm.jit_fn
    graph_key = CACHED_SRC_FUNCTIONS.get(inner.py_func)
    key = graph_key and hashlib.sha256((graph_key + source + _OWN_CODE).encode()).hexdigest()
    names = {"inner": inner, "np": np, "carray": numba.carray, "pointer": pointer, "store": _store}
    function = compile_numba_function_src(source, "log_density", globals() | names, cache_key=key)
    return numba.cfunc(SIGNATURE, cache=key is not None)(function)
