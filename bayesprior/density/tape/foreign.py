"""What a tape has no step for: SciPy's special functions, and calls back to PyTensor."""

import ctypes
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numba.extending import get_cython_function_address
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Apply
from scipy.special import cython_special

from ...core.errors import ModelError
from ...core.isolation import graph_work
from .. import reference


def _signature(count: int) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_double] * count, ctypes.c_int)


def scalar_function(op: Any, dtypes: Sequence[str]) -> Any:
    """The address of SciPy's own C function, or else a callback to PyTensor's."""
    name = (getattr(op, "nfunc_spec", None) or [""])[0].rpartition(".")[2]
    wanted = f'"double ({"double, " * len(dtypes)}int '
    for key, capsule in cython_special.__pyx_capi__.items():
        if key.removeprefix("__pyx_fuse_").lstrip("0123456789_") == name and wanted in repr(
            capsule
        ):
            return get_cython_function_address(cython_special.__name__, key)

    def call(*arguments: float) -> float:
        with np.errstate(all="ignore"):
            own = zip(arguments[:-1], dtypes, strict=True)
            return float(op.impl(*(np.float64(x).astype(dtype) for x, dtype in own)))

    return _signature(len(dtypes))(call)


class OpaqueNode:
    """An operation that reads its varying inputs at ``sources``, and writes at ``results``."""

    def __init__(self, node: Apply, inputs: list[Any]) -> None:
        self._node, self._inputs, self.size = node, inputs, 0
        self.sources: dict[int, np.ndarray] = {}
        self.results: list[np.ndarray] = []
        self.callback = _signature(2)(self._called)

    def result_shapes(self) -> list[tuple[int, ...]]:
        size = 1 + max(places.max(initial=0) for places in self.sources.values())
        try:
            values = np.random.default_rng(0).uniform(0.4, 0.6, size)
            found = [np.asarray(x, float).shape for x in self._performed(values)]
            for at, places in self.sources.items():
                if not self._node.inputs[at].dtype.startswith("float"):
                    values[places] = self._node.inputs[at].dtype != "bool"
            if found != [*map(np.shape, self._performed(values))]:
                raise ValueError("its length varies")
            return found
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise ModelError(
                f"The model's {self._node.op} cannot be used where blanks are read ({error}). "
                "Write that part with dense arrays of a fixed shape."
            ) from error

    def _arguments(self, values: np.ndarray) -> list[Any]:
        found = list(self._inputs)
        for at, places in self.sources.items():
            found[at] = np.asarray(values[places], self._node.inputs[at].dtype)
        return found

    def _performed(self, values: np.ndarray) -> list[Any]:
        return reference.perform(self._node, self._arguments(values))

    @cached_property
    def _pullback(self) -> tuple[list[Any], dict[int, Any]]:
        """Graphs from the inputs and the results' slopes to the sources' slopes, if it has any."""
        with graph_work():
            inputs = [variable.type() for variable in self._node.inputs]
            outputs = self._node.clone_with_new_inputs(inputs).outputs
            slopes = [pt.tensor(shape=places.shape) for places in self.results]
            total = sum((slope * out).sum() for slope, out in zip(slopes, outputs, strict=True))
            real = [at for at in self.sources if inputs[at].dtype.startswith("float")]
            try:
                found = pt.grad(total, [inputs[at] for at in real], disconnected_inputs="ignore")
            except (NotImplementedError, NullTypeGradError):
                return [], {}
        return [*inputs, *slopes], dict(zip(real, found, strict=True))

    def _called(self, at_values: float, at_slopes: float, _: int) -> float:
        """An error cannot pass through machine code, so it makes the density NaN."""
        values, slopes = (
            np.frombuffer((ctypes.c_double * self.size).from_address(int(address or at_values)))
            for address in (at_values, at_slopes)
        )
        with graph_work(), np.errstate(all="ignore"):
            try:
                if at_slopes:
                    self._pull_back(values, slopes)
                else:
                    for places, result in zip(self.results, self._performed(values), strict=True):
                        values[places] = result
            except Exception:
                for places in self.sources.values() if at_slopes else self.results:
                    slopes[places] = np.nan
        return 0.0

    def _pull_back(self, values: np.ndarray, slopes: np.ndarray) -> None:
        (inputs, graphs), given = self._pullback, self._arguments(values)
        for places in self.results:
            given.append(np.array(slopes[places]))
            slopes[places] = 0
        found = reference.evaluate([*graphs.values()], dict(zip(inputs, given, strict=False)))
        for at, slope in zip(graphs, found, strict=True):
            slopes[self.sources[at]] += slope
