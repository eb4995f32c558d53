"""Everything derived from a model's structure, built on demand and kept for the next call."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.pytensorf import constant_fold
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorConstant

from ..core.isolation import graph_work
from .graph_tools import digest, equal_weights, exponents, substitute, total
from .numba_backend import Kernel
from .numpy_backend.interpreter import Program
from .terms import Terms

_SHORT_AXIS = 32
_STABLE = ["ShapeOpt", "local_check_parameter_to_ninf_switch", "canonicalize", "stabilize"]
_caches: LRUCache[Hashable, "GraphCache"] = LRUCache(32)


def is_adjustable(value: Any) -> bool:
    """Real-valued data stay inputs. The rest may set shapes, so they are part of the structure."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def cached_graphs(terms: Terms, data: Sequence[Any]) -> "GraphCache":
    """The key is the whole graph with its constants, so no edit to a model can go unnoticed."""
    key = terms.key(), tuple(v.shape if is_adjustable(v) else digest(v) for v in data)
    exact_key = key, tuple(map(digest, data)) if key not in _caches else None
    cache = _caches.get(key) or _caches.get(exact_key) or GraphCache(terms, data)
    _caches[exact_key if cache.sized_by_data else key] = cache
    return cache


class GraphCache:
    """A model's graphs with all shapes fixed, and the programs that evaluate them."""

    def __init__(self, terms: Terms, data: Sequence[Any]) -> None:
        self._slots = [
            pt.tensor(dtype=value.dtype, shape=value.shape) if is_adjustable(value) else None
            for value in data
        ]
        # A constant may be a view of the user's array, which can be edited in place.
        inputs = {
            leaf: TensorConstant(leaf.type, leaf.data.copy())
            for leaf in ancestors(terms.graphs())
            if isinstance(leaf, TensorConstant) and leaf.ndim
        }
        for shared, slot, value in zip(terms.shared(), self._slots, data, strict=True):
            inputs[shared] = shared.type.make_constant(value) if slot is None else slot
        terms = terms.substituted(inputs)

        self.sized_by_data = False
        """Whether the values of real data set a variable's shape, so that no others will do."""
        self.value_shapes = self._value_shapes(terms, data)
        blanks = {
            holder: np.zeros(self.value_shapes[name], holder.dtype)
            for name, holder in terms.holders.items()
        }
        examples = Program(list(terms.inverses.values()))(
            {holder: blank[None] for holder, blank in blanks.items()}, self.given(data), 1
        )
        self.shapes = {name: x.shape[1:] for name, x in zip(terms.points, examples, strict=True)}
        self.points = [pt.tensor(dtype="float64", shape=shape) for shape in self.shapes.values()]
        pairs = zip(terms.points.values(), self.points, strict=True)
        self.terms = terms.substituted({old: new.astype(old.dtype) for old, new in pairs})
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())]).tolist()
        self.columns = dict(zip(self.shapes, map(slice, ends, ends[1:]), strict=True))
        self.size = ends[-1]
        self.audited_data: set[Hashable] = set()
        """Digests of the data with which the model has passed its audit."""
        self._programs: dict[tuple[Variable, ...], Program] = {}
        self._priors: dict[tuple[str, ...], Program] = {}

    def _value_shapes(self, terms: Terms, data: Sequence[Any]) -> dict[str, tuple[int, ...]]:
        known = {slot: pt.constant(value) for slot, value in self.given(data).items()}
        shapes = {}
        parents: dict[Variable, Variable] = {}
        for name, draw in terms.draws.items():
            shape = draw.type.shape
            if None in shape:
                [shape] = constant_fold(substitute([draw.shape], parents), raise_not_constant=False)
            if isinstance(shape, Variable):
                self.sized_by_data = True
                [shape] = constant_fold(substitute([draw.shape], known | parents))
            shapes[name] = tuple(map(int, shape))
            parents[terms.holders[name]] = pt.zeros(shapes[name], draw.dtype)
        return shapes

    def given(self, data: Sequence[Any]) -> dict[Variable, np.ndarray]:
        return {s: value for s, value in zip(self._slots, data, strict=True) if s is not None}

    def unpack(self, points: np.ndarray) -> dict[Variable, np.ndarray]:
        if self.size < _SHORT_AXIS:
            # NumPy's inner loops then run along the batch, and not along a short axis.
            points = np.asfortranarray(points)
        return {
            point: points[:, columns].reshape(len(points), *point.type.shape)
            for point, columns in zip(self.points, self.columns.values(), strict=True)
        }

    def program(self, *graphs: Variable) -> Program:
        """Evaluate any graphs of the points, as they are written."""
        if graphs not in self._programs:
            with graph_work():
                self._programs[graphs] = Program(graphs)
        return self._programs[graphs]

    def prior_of(self, names: tuple[str, ...]) -> Program:
        """The log prior of some variables, given their parents."""
        if names not in self._priors:
            self._priors[names] = Program([_stable_total(self.terms.prior[n] for n in names)])
        return self._priors[names]

    @cached_property
    def log_prior(self) -> Program:
        return self.prior_of(tuple(self.terms.prior))

    @cached_property
    def log_likelihood(self) -> Program:
        return Program([_stable_total(self.terms.likelihood.values())])

    @cached_property
    def log_density(self) -> Program:
        """The log prior and the log likelihood."""
        return Program([*self.log_prior.outputs, *self.log_likelihood.outputs])

    @cached_property
    def gradient(self) -> Program | None:
        """The log prior, the log likelihood and the gradient of their sum, if there is one."""
        if "rounded" in self.terms.transform_names.values():
            return None
        sums = self.log_density.outputs
        try:
            with graph_work():
                gradients = pt.grad(total(sums), self.points, disconnected_inputs="ignore")
        except (NotImplementedError, NullTypeGradError):
            return None
        return Program(_stabilised([*sums, *gradients]))

    @cached_property
    def kernel(self) -> Kernel:
        with graph_work():
            return Kernel(self.points, (self.gradient or self.log_density).outputs)

    @cached_property
    def even_draws(self) -> dict[str, Variable]:
        """Draws that visit all parts of a mixture equally."""
        with graph_work():
            return {name: equal_weights(draw) for name, draw in self.terms.draws.items()}

    @cached_property
    def exponentiated(self) -> list[str]:
        """The variables whose coordinates the model exponentiates."""
        found = exponents([*self.terms.prior.values(), *self.terms.likelihood.values()])
        return [
            name for name, point in zip(self.shapes, self.points, strict=True) if point in found
        ]


def _stable_total(terms: Iterable[Variable]) -> Variable:
    with graph_work():
        return _stabilised([total(list(terms))])[0]


def _stabilised(graphs: list[Variable]) -> list[Variable]:
    """Rewrite graphs as PyMC does before it compiles them, so that they do not overflow."""
    with graph_work():
        return list(rewrite_graph(graphs, include=_STABLE, clone=True))
