"""Write steps for whole arrays at once.

An array that varies is held as the places of its entries, so reshaping and indexing take no steps.
"""

import ctypes
import math
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import ModelError
from . import machine as m
from .passes import INPUTS, ONE, ZERO

MOST_STEPS = 20_000_000
"""They take about 1 GB while they are sliced, and a tenth of a second for each gradient."""


class Places(NamedTuple):
    """An array that varies, as where its entries lie among the values."""

    array: np.ndarray


class StepWriter:
    """The steps and constants so far. The first ``inputs`` places are the unknowns'."""

    def __init__(self, inputs: int) -> None:
        self.size, self._count = INPUTS + inputs, 0
        self.steps: list[np.ndarray] = [np.empty((0, 5), np.uint32)]
        self.constants: list[tuple[int, np.ndarray]] = [(ZERO, np.array([0.0, 1.0]))]
        self.callbacks: list[Any] = []

    def places(self, value: Any) -> np.ndarray:
        if isinstance(value, Places):
            return value.array
        value = np.asarray(value, float)
        if value.size and (value == value.flat[0]).all():
            single = {0: ZERO, 1: ONE}.get(value.flat[0])
            return np.full(value.shape, self._table(value.flat[:1]) if single is None else single)
        return self._table(value)

    def _table(self, value: np.ndarray) -> np.ndarray:
        self.constants.append((self.size, np.ravel(value)))
        return self._new(np.shape(value))

    def _new(self, lengths: tuple[int, ...]) -> np.ndarray:
        first, self.size = self.size, self.size + math.prod(lengths)
        if self.size > 2 * MOST_STEPS or self._count > MOST_STEPS:
            raise ModelError(
                f"The model's log density takes over {MOST_STEPS:,} steps. Use fewer rows or terms."
            )
        return np.arange(first, self.size).reshape(lengths)

    def _write(self, operation: int, out: np.ndarray, *operands: Any) -> np.ndarray:
        steps = np.zeros((*out.shape, 5), np.uint32)
        columns: list[Any] = [operation, out, *operands]
        for at, column in enumerate(columns):
            steps[..., at] = column
        self.steps.append(steps.reshape(-1, 5))
        self._count += out.size
        return out

    def step(self, operation: int, *operands: Any) -> Places:
        """One elementwise operation, done once for the entries that repeat another's operands."""
        arrays = np.broadcast_arrays(*map(self.places, operands))
        lengths, flat = arrays[0].shape, [array.ravel() for array in arrays]
        mixed = [one for one in flat if (one != one[:1]).any()] or flat[:1]
        if len(mixed) > 1 or (np.diff(mixed[0]) > 0).all():
            return Places(self._write(operation, self._new(lengths), *arrays))
        _, first, again = np.unique(mixed[0], return_index=True, return_inverse=True)
        out = self._write(operation, self._new(first.shape), *(one[first] for one in flat))
        return Places(out[again].reshape(lengths))

    def _running(self, operation: int, start: Any, *operands: np.ndarray) -> np.ndarray:
        """Accumulate along the last axis. The results follow ``start`` on that axis."""
        out = self._new(np.broadcast_shapes(*(one.shape for one in operands)))
        first = np.broadcast_to(self.places(start), out.shape[:-1])[..., None]
        found = np.concatenate([first, out], axis=-1)
        self._write(operation, out, *operands, found[..., :-1])
        return found

    def _dot(self, a: np.ndarray, b: np.ndarray) -> Places:
        return Places(self._running(m.MULTIPLY_ADD, 0, a, b)[..., -1])

    def address_of(self, function: Any) -> int:
        """The place that holds a C function's address."""
        if not isinstance(function, int):
            self.callbacks.append(function)
            function = ctypes.cast(function, ctypes.c_void_p).value
        return int(self._table(np.array(float(function))))
