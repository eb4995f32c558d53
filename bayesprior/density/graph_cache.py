"""Everything derived from a model's structure, built on demand and kept for the next call."""

import math
from collections.abc import Callable, Hashable, Sequence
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
from .numba_backend import Kernel
from .numpy_backend.interpreter import Program
from .terms import Terms, digest, substitute, total

_STABLE = ["ShapeOpt", "local_check_parameter_to_ninf_switch", "canonicalize", "stabilize"]
_blueprints: LRUCache[Hashable, "Blueprint"] = LRUCache(32)


def is_adjustable(value: Any) -> bool:
    """Real-valued data stay inputs. The rest may set shapes, so they are part of the structure."""
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def blueprint_for(terms: Terms, data: Sequence[Any]) -> "Blueprint":
    """The key is the whole graph with its constants, so no edit to a model can go unnoticed."""
    key = terms.key(), tuple(v.shape if is_adjustable(v) else digest(v) for v in data)
    exact_key = key, tuple(map(digest, data)) if key not in _blueprints else None
    blueprint = _blueprints.get(key) or _blueprints.get(exact_key) or Blueprint(terms, data)
    _blueprints[exact_key if blueprint.sized_by_data else key] = blueprint
    return blueprint


class Blueprint:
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
        self._kept: dict[Hashable, Any] = {}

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
        if self.size < 32:
            # NumPy's inner loops then run along the batch, and not along a short axis.
            points = np.asfortranarray(points)
        return {
            point: points[:, columns].reshape(len(points), *point.type.shape)
            for point, columns in zip(self.points, self.columns.values(), strict=True)
        }

    def keep(self, key: Hashable, build: Callable[[], Any]) -> Any:
        if key not in self._kept:
            with graph_work():
                if key not in self._kept:
                    self._kept[key] = build()
        return self._kept[key]

    def program(self, group: str) -> Program:
        """Evaluate one group of graphs, term by term."""
        return self.keep(group, lambda: Program(list(self.terms.groups()[group].values())))

    def _summed(self, group: str) -> Variable:
        terms = list(self.terms.groups()[group].values())
        return self.keep(("sum", group), lambda: _stabilised([total(terms)])[0])

    def summed(self, *groups: str) -> Program:
        """Evaluate the total of each group, in a numerically stable form."""
        return self.keep(groups, lambda: Program([self._summed(group) for group in groups]))

    def prior_of(self, names: tuple[str, ...]) -> Program:
        graphs = [self.terms.prior[name] for name in names]
        return self.keep(("prior of", names), lambda: Program(_stabilised([total(graphs)])))

    def gradient(self) -> Program | None:
        """The log prior, log likelihood and the gradient of their sum, if there is one."""

        def build() -> Program | None:
            if "rounded" in self.terms.transform_names.values():
                return None
            sums = self.summed("prior", "likelihood").outputs
            try:
                slopes = pt.grad(total(sums), self.points, disconnected_inputs="ignore")
            except (NotImplementedError, NullTypeGradError):
                return None
            return Program(_stabilised([*sums, *slopes]))

        return self.keep("gradient", build)

    def kernel(self) -> Kernel:
        program = self.gradient() or self.summed("prior", "likelihood")
        return self.keep("kernel", lambda: Kernel(self.points, program.outputs))


def _stabilised(graphs: list[Variable]) -> list[Variable]:
    return list(rewrite_graph(graphs, include=_STABLE, clone=True))
