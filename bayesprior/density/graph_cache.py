"""A model's graphs with all shapes fixed, kept for the next model of the same form."""

import math
from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any

import numpy as np
import pytensor.tensor as pt
from cachetools import LRUCache
from pymc.pytensorf import constant_fold
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorConstant

from .graph_tools import digest, substitute
from .numpy_backend.interpreter import Program
from .programs import Programs
from .terms import Terms

_SHORT_AXIS = 32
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
    return cache.named_as(terms)


class GraphCache:
    """A model's graphs with all shapes fixed."""

    def __init__(self, terms: Terms, data: Sequence[Any]) -> None:
        self._slots = [
            pt.tensor(dtype=value.dtype, shape=value.shape) if is_adjustable(value) else None
            for value in data
        ]
        # A constant may be a view of the user's array, which can be edited in place.
        inputs = {
            leaf: type(leaf)(leaf.type, leaf.data.copy())
            for leaf in ancestors(terms.graphs())
            if isinstance(leaf, TensorConstant) and leaf.ndim
        }
        for leaf, slot, value in zip(terms.data(), self._slots, data, strict=True):
            inputs[leaf] = leaf.type.make_constant(value) if slot is None else slot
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
        has_integers = "rounded" in terms.transform_names.values()
        prior, likelihood = self.terms.prior.values(), self.terms.likelihood.values()
        self.programs = Programs(self.points, prior, likelihood, has_integers)

    def named_as(self, terms: Terms) -> "GraphCache":
        """The same graphs, under the names of another model of this form."""
        twin = copy(self)
        twin.terms = self.terms.named_as(terms)
        twin.shapes = dict(zip(terms.points, self.shapes.values(), strict=True))
        twin.value_shapes = dict(zip(terms.points, self.value_shapes.values(), strict=True))
        twin.columns = dict(zip(terms.points, self.columns.values(), strict=True))
        return twin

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
