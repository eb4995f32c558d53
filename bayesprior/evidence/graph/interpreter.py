"""Evaluate a graph on a batch of points with NumPy, which spares seconds of compiling."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor import basic
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from ..parts import graph_work
from .batch_rules import Batch, apply_to_batch, lifted, spread

# One Python call costs about as much as this many array entries.
_CALL_WORK = 3000
_ENTRIES_A_CHUNK = 2**16


class _RaggedError(Exception):
    """The shape of some value differs from point to point."""


class Program:
    """Some outputs of a graph, ready to run.

    ``work`` counts the array entries that one point costs, as of the last run.
    """

    def __init__(self, outputs: Sequence[Variable]) -> None:
        self.outputs = list(outputs)
        self.nodes = list(toposort(self.outputs))
        last_use = {variable: node for node in self.nodes for variable in node.inputs}
        self._spent: dict[Apply, list[Variable]] = {node: [] for node in self.nodes}
        for variable in last_use.keys() - set(self.outputs):
            self._spent[last_use[variable]].append(variable)
        self._largest: int | None = None
        self.work = 0

    def fixed(self, given: Mapping[Variable, Any]) -> list[Any]:
        """Evaluate outputs that depend on no point."""
        with np.errstate(all="ignore"):
            return _Run(1, None).evaluate(self, dict(given))

    def __call__(
        self,
        batched: Mapping[Variable, np.ndarray],
        given: Mapping[Variable, Any],
        count: int,
        rng: np.random.Generator | None = None,
    ) -> list[np.ndarray]:
        """Return each output for ``count`` points, in chunks that fit the processor's cache."""

        def run(rows: slice) -> list[np.ndarray]:
            size = len(range(count)[rows])
            state = _Run(size, rng)
            values = {variable: Batch(array[rows]) for variable, array in batched.items()}
            outputs = map(lifted, state.evaluate(self, {**given, **values}))
            self.work, self._largest = state.work, state.largest
            return [np.broadcast_to(array, (size, *array.shape[1:])) for array in outputs]

        def in_chunks(step: int) -> list[np.ndarray]:
            chunks = [run(slice(start, start + step)) for start in range(0, count or 1, step)]
            return [np.concatenate(pieces) for pieces in zip(*chunks, strict=True)]

        with np.errstate(all="ignore"):
            if rng is not None:
                return in_chunks(count)
            if self._largest is None:
                run(slice(1))
            try:
                return in_chunks(max(1, _ENTRIES_A_CHUNK // (self._largest or 1)))
            except _RaggedError:
                return in_chunks(1)


@lru_cache(256)
def _inner_program(op: OpFromGraph | Scan) -> tuple[list[Variable], Program]:
    return op.inner_inputs, Program(op.inner_outputs)


class _Run:
    def __init__(self, count: int, rng: np.random.Generator | None) -> None:
        self.count = count
        # Without a generator, a random variable in a graph only lends its shape.
        self.rng = rng or np.random.default_rng(0)
        self.work = 0
        self.largest = 1

    def evaluate(self, program: Program, values: dict[Variable, Any]) -> list[Any]:
        def lookup(variable: Variable) -> Any:
            if isinstance(variable, Constant):
                return variable.data
            return self.rng if isinstance(variable.type, RandomType) else values[variable]

        for node in program.nodes:
            results = self._apply(node, [lookup(variable) for variable in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
            for variable in program._spent[node]:
                values.pop(variable, None)
        return [lookup(variable) for variable in program.outputs]

    def _apply(self, node: Apply, inputs: list[Any]) -> list[Any]:
        op = node.op
        if isinstance(op, OpFromGraph):
            inner_inputs, inner = _inner_program(op)
            return self.evaluate(inner, dict(zip(inner_inputs, inputs, strict=True)))
        if isinstance(op, RandomVariable):
            return [self.rng, Batch(self._draw(node, *inputs[1:]))]
        if any(value is self.rng for value in inputs):
            if not isinstance(op, Scan) or op.info.as_while or op.info.n_mit_mot:
                raise NotImplementedError(f"Cannot draw from {op} in batches.")
            return self._random_scan(op, inputs)
        if isinstance(op, CAReduce) and not node.inputs[0].ndim:
            return inputs
        varies = [isinstance(value, Batch) for value in inputs]
        if not any(varies):
            result = apply_to_batch(op, node, *inputs) if isinstance(op, Elemwise) else None
            return _perform(node, inputs) if result is None else [result]
        if isinstance(op, Shape | Shape_i):
            return _perform(node, [np.broadcast_to(0, inputs[0].array.shape[1:])])
        if isinstance(op, basic.Split) and not varies[1]:
            pieces = np.split(inputs[0].array, np.cumsum(inputs[1])[:-1], axis=op.axis + 1)
            return [Batch(piece) for piece in pieces]

        result = apply_to_batch(op, node, *inputs)
        results = self._one_by_one(node, inputs) if result is None else [result]
        entries = int(np.prod(results[0].shape[1:]))
        self.work += entries
        self.largest = max(self.largest, entries)
        return [Batch(array) for array in results]

    def _random_scan(self, op: Scan, inputs: list[Any]) -> list[Any]:
        """Step through a loop that draws, such as an autoregression's, for all points at once."""
        inner_inputs, inner = _inner_program(op)
        lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]
        histories = [
            [Batch(step) for step in lifted(start).swapaxes(0, 1)[: -min(taps)]]
            for start, taps in zip(
                [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)], lags, strict=True
            )
        ]
        histories += [[] for _ in range(op.info.n_nit_sot)]
        states = op.outer_untraced_sit_sot(inputs)
        for step in range(int(inputs[0])):
            now = [
                Batch(x.array[:, step]) if isinstance(x, Batch) else np.asarray(x[step])
                for x in op.outer_seqs(inputs)
            ]
            past = [
                history[tap] for history, taps in zip(histories, lags, strict=False) for tap in taps
            ]
            given = [*now, *past, *states, *op.outer_non_seqs(inputs)]
            results = self.evaluate(inner, dict(zip(inner_inputs, given, strict=True)))
            for history, result in zip(histories, results, strict=False):
                history.append(result)
            states = results[len(histories) :]
        return [*(Batch(np.stack(spread(*history), axis=1)) for history in histories), *states]

    def _one_by_one(self, node: Apply, inputs: list[Any]) -> list[np.ndarray]:
        self.work += _CALL_WORK
        with graph_work():
            rows = [
                _perform(node, [x.array[i, ...] if isinstance(x, Batch) else x for x in inputs])
                for i in range(self.count)
            ]
        columns = list(zip(*rows, strict=True))
        if any(len({np.shape(value) for value in column}) > 1 for column in columns):
            raise _RaggedError
        return [np.stack(column) for column in columns]

    def _draw(self, node: Apply, size: Any, *parameters: Any) -> np.ndarray:
        arrays = [lifted(parameter) for parameter in parameters]
        if size is None:
            pairs = zip(arrays, node.op.ndims_params, strict=True)
            size = np.broadcast_shapes(
                *(array.shape[1 : array.ndim - core] for array, core in pairs)
            )
        draws = node.op.rng_fn(self.rng, *arrays, (self.count, *map(int, size)))
        return np.asarray(draws, node.op.dtype)


def _perform(node: Apply, inputs: list[Any]) -> list[Any]:
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]
