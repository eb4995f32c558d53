"""A model's unnormalised log posterior, as a function of a flat, unconstrained point."""

import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import xarray as xr
from pytensor.compile import SharedVariable

from ..core.errors import ModelError, unknown_choice
from .graph_cache import blueprint_for, is_adjustable
from .idata import build_idata
from .model.variables import Parts, graph_work
from .numba_backend import BoundKernel
from .numpy_backend.interpreter import Program
from .terms import Terms


class Density:
    """The log prior and log likelihood of a model, with its data as they were when this was made.

    Points are arrays whose last axis has length ``size``. They are evaluated by NumPy, or by
    compiled code in the copy that ``compiled`` returns.
    """

    def __init__(
        self, parts: Parts, data: Mapping[Any, Any] | None = None, native: bool = False
    ) -> None:
        self.parts = parts
        self.native = native
        self.cores: int | None = None
        with graph_work():
            terms = self.source = Terms.of(parts, native)
            """The model's own graphs, which no cache has touched."""
            self._shared = terms.shared()
            changeable = [v for v in (*self._shared, *parts.data) if isinstance(v, SharedVariable)]
            data = data or {}
            self.data = {v: data[v] if v in data else v.get_value() for v in changeable}
            self.blueprint = blueprint_for(terms, [self.data[v] for v in self._shared])
        self.size: int = self.blueprint.size

    def __reduce__(self) -> tuple:
        return _restore, (cloudpickle.dumps((self.parts, self.data, self.native)),)

    @cached_property
    def given(self) -> dict[Any, np.ndarray]:
        return self.blueprint.given([self.data[variable] for variable in self._shared])

    @property
    def discrete(self) -> np.ndarray:
        """Which coordinates are rounded to give an integer variable."""
        flags = np.zeros(self.size, bool)
        for name, columns in self.blueprint.columns.items():
            flags[columns] = self.blueprint.terms.transform_names[name] == "rounded"
        return flags

    @property
    def differentiable(self) -> bool:
        return self.blueprint.gradient() is not None

    @property
    def observed(self) -> dict[str, np.ndarray]:
        arrays = self.blueprint.program("observed").fixed(self.given)
        return dict(zip(self.blueprint.terms.observed, map(np.array, arrays), strict=True))

    @property
    def work(self) -> int:
        """Roughly the nanoseconds that NumPy needs for one point."""
        program = self.blueprint.summed("prior", "likelihood")
        if not program.work:
            self.run(program, np.zeros((1, self.size)))
        return program.work + 1

    def name_of(self, column: int) -> str:
        return next(name for name, part in self.blueprint.columns.items() if column < part.stop)

    def with_data(self, values: Mapping[str, Any]) -> "Density":
        """The same density with other values of its ``pm.Data``."""
        by_name = {variable.name: variable for variable in self.data if variable.name}
        data, same_structure = dict(self.data), True
        for name, value in values.items():
            if name not in by_name:
                raise ModelError(unknown_choice("pm.Data variable", name, by_name))
            variable, new = by_name[name], np.array(value, dtype=by_name[name].dtype)
            if new.ndim != variable.ndim or (new.dtype.kind != "f" and np.any(new != value)):
                raise ModelError(
                    f"{name!r} holds {variable.ndim}-dimensional {variable.dtype} data, which "
                    f"cannot be set to {value!r}. Create it from a value of the same kind."
                )
            same_structure &= is_adjustable(new) and new.shape == data[variable].shape
            data[variable] = new
        if self.blueprint.sized_by_data or not same_structure:
            return Density(self.parts, data, self.native)
        return self._twin(data=data)

    def compiled(self, cores: int | None) -> "Density":
        return self._twin(cores=cores or os.cpu_count())

    def _twin(self, **changes: Any) -> "Density":
        twin = object.__new__(Density)
        kept = {key: value for key, value in vars(self).items() if key not in ("given", "kernel")}
        vars(twin).update(kept, **changes)
        return twin

    @cached_property
    def kernel(self) -> BoundKernel:
        return self.blueprint.kernel().bind(self.given)

    def run(self, program: Program, points: np.ndarray) -> list[np.ndarray]:
        """Evaluate any graphs of this density's blueprint."""
        rows = self._rows(points)
        results = program(self.blueprint.unpack(rows), self.given, len(rows))
        return [result.reshape(points.shape[:-1] + result.shape[1:]) for result in results]

    def _rows(self, points: np.ndarray) -> np.ndarray:
        return points.reshape(int(np.prod(points.shape[:-1])), self.size)

    def split(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log prior, with its Jacobian, and the log likelihood."""
        if self.cores:
            *terms, _ = self.kernel(self._rows(points), False, self.work, self.cores)
        else:
            terms = self.run(self.blueprint.summed("prior", "likelihood"), points)
        prior, likelihood = (_finite_or_zero(term).reshape(points.shape[:-1]) for term in terms)
        return prior, likelihood

    def log_density(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.add(*self.split(points))

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        return _finite_or_zero(self.run(self.blueprint.summed("prior"), points)[0])

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        return _finite_or_zero(self.run(self.blueprint.summed("likelihood"), points)[0])

    def with_gradient(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density and its gradient at each row."""
        if self.cores:
            prior, likelihood, slopes = self.kernel(rows, True, self.work, self.cores)
        else:
            prior, likelihood, *pieces = self.run(
                self.blueprint.keep("gradient", self.blueprint.gradient), rows
            )
            slopes = np.hstack([piece.reshape(len(rows), -1) for piece in pieces])
        with np.errstate(all="ignore"):
            return _finite_or_zero(prior + likelihood), slopes

    def values(self, points: np.ndarray, deterministics: bool = False) -> dict[str, np.ndarray]:
        """The free variables on their own scale, and optionally the Deterministics."""
        found: dict[str, np.ndarray] = {}
        for group in ("values", "deterministics")[: 1 + deterministics]:
            arrays = self.run(self.blueprint.program(group), points)
            found |= dict(zip(self.blueprint.terms.groups()[group], arrays, strict=True))
        return found

    def points(self, values: Mapping[str, Any]) -> np.ndarray:
        """Invert ``values``. What lies outside the support, or on its edge, is not finite."""
        blueprint, batched, leading = self.blueprint, {}, ()
        for name, holder in blueprint.terms.holders.items():
            array, shape = np.asarray(values[name], holder.dtype), blueprint.value_shapes[name]
            leading = array.shape[: array.ndim - len(shape)]
            batched[holder] = array.reshape(int(np.prod(leading)), *shape)
        count = int(np.prod(leading))
        pieces = blueprint.program("inverses")(batched, self.given, count)
        rows = np.hstack([np.empty((count, 0)), *(piece.reshape(count, -1) for piece in pieces)])
        return rows.reshape(*leading, self.size)

    def to_idata(
        self, points: np.ndarray, sample_stats: Mapping[str, np.ndarray] | None = None
    ) -> xr.DataTree:
        """Label draws of shape (chain, draw, size) as ArviZ expects."""
        return build_idata(self, points, sample_stats or {})


def _finite_or_zero(log_density: np.ndarray) -> np.ndarray:
    """Far out in the tails, overflow gives NaN or infinity where the density is nil."""
    return np.where(np.isfinite(log_density), log_density, -np.inf)


def _restore(payload: bytes) -> Density:
    with graph_work():
        return Density(*cloudpickle.loads(payload))
