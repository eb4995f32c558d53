"""Sum out discrete blanks.

Blanks that share a term, such as a case's two covariates, form a cluster. Given everything else the
clusters are independent, so one list of configurations serves them all at once.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue, local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, FunctionGraph, Variable, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from ....core.errors import ModelError
from ....core.isolation import graph_work
from ....core.resampling import categorical
from ....density.graph_tools import is_random, substitute
from ...data.limits import LOG_ZERO
from .. import policy
from .dependence import colours
from .joint import IncompleteVariable, Joint, Values


class NotSummableError(ModelError):
    """The discrete blanks are tied together too widely."""


@dataclass(frozen=True, eq=False)
class Summation:
    """``table`` (configuration, cluster) and ``rest`` hold all that the terms in ``names`` held.

    ``configurations`` is (configuration, blank), and the blanks are ``columns`` of the model's.
    ``reach`` is each blank's last level if the sum stops short of its support, and NaN otherwise.
    """

    joint: Joint
    names: list[str]
    columns: np.ndarray
    configurations: np.ndarray
    cluster_of: np.ndarray
    reach: np.ndarray
    table: Variable
    rest: Variable

    @property
    def log_sum(self) -> Variable:
        top = disconnected_grad(self.table.max(axis=0))
        return (top + pt.log(pt.exp(self.table - top).sum(axis=0))).sum() + self.rest

    def drawn(self, values: Values, rng: np.random.Generator) -> Values:
        """The values, with these blanks drawn given all the others."""
        joint = self.joint
        table, rest = joint.evaluate([self.table, self.rest], values)
        chosen = categorical(softmax(table.swapaxes(0, 1), axis=0), rng)
        blanks = joint.blanks_in(values)
        blanks[:, self.columns] = self.configurations[
            chosen[:, self.cluster_of], np.arange(len(self.columns))
        ]
        values = joint.filled(values, blanks)
        few = {name: array[: policy.PROBES] for name, array in values.items()}
        parts = np.take_along_axis(table, chosen[:, None], axis=1).sum(axis=(1, 2)) + rest
        whole = joint.term_values(self.names, few).sum(axis=1)
        if not np.allclose(whole, parts[: len(whole)], rtol=1e-8, atol=1e-6):
            raise NotSummableError(
                f"The discrete blanks in {', '.join(map(repr, self.names))} interact in a way that "
                "summing them out missed. Sum them out in the model, as pm.MixturePosterior does."
            )
        return values

    def check_reach(self, blanks: np.ndarray) -> None:
        if np.mean(blanks[:, self.columns] == self.reach) > policy.MOST_AT_REACH:
            raise ModelError(
                f"Blank counts were summed up to {np.nanmax(self.reach):g}, over twice the largest "
                "that was recorded, and some would be larger still. State odds nearer to 1, or "
                "model the counts as continuous."
            )


def summation(joint: Joint, variables: Sequence[IncompleteVariable], names: list[str]) -> Summation:
    """The sum over these variables' blanks of the terms in ``names``."""
    columns = np.concatenate([np.arange(joint.blanks)[one.columns] for one in variables])
    ranges = np.array([_levels(joint, one) for one in variables])
    low, high, reach = np.repeat(ranges, [one.count for one in variables], axis=0).T
    levels = (high - low + 1).astype(int)
    cluster_of, cluster_of_term = _clusters(joint, variables, names, columns, low, levels)

    # Within its cluster each blank takes a slot, those with the most levels first.
    order = np.lexsort((-levels, cluster_of))
    slot = np.empty(len(columns), int)
    slot[order] = _ranks(cluster_of[order])
    sizes = np.ones((slot.max() + 1, cluster_of.max() + 1), int)
    sizes[slot, cluster_of] = levels
    count = np.prod(sizes.max(axis=1), dtype=float)
    if count > min(policy.MOST_CONFIGURATIONS, policy.MOST_SUMMED_ENTRIES / len(cluster_of_term)):
        raise _too_many(variables, count, len(sizes))
    digits = np.indices(tuple(sizes.max(axis=1))).reshape(len(sizes), -1)
    possible = (digits[:, :, None] < sizes[:, None]).all(axis=0)
    configurations = low + np.minimum(digits[slot].T, levels - 1)

    blanks = np.tile(joint.blanks_in(joint.probes)[0], (len(configurations), 1))
    blanks[:, columns] = configurations
    graphs = [graph for name in names for graph in joint.terms[name]]
    shapes = [array.shape[1:] for array in joint.evaluate(graphs, joint.probes)]
    owners = np.split(cluster_of_term, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
    summed = [joint.holders[one.unobserved] for one in variables]
    with graph_work():
        first = joint.filled({}, blanks[:1])
        lowest = {h: _constant(h, first[h.name][0].astype(h.dtype)) for h in summed}
        parts, masks, rest = [], [], pt.zeros((), "float64")
        for graph, shape, own in zip(graphs, shapes, owners, strict=True):
            if (own < 0).any():
                rest += pt.where(own.reshape(shape) < 0, *substitute([graph], lowest), 0).sum()
            if (own >= 0).any():
                index = _by_cluster(own, possible.shape[1])
                masks.append(index >= 0)
                parts.append(
                    _entries(graph, shape, np.where(index < 0, index.max(), index), summed)
                )
        if (stacked := _stacked(joint, summed, parts, blanks)) is None:
            raise _too_many(variables, count, len(sizes))
        table = pt.zeros(())
        for part, mask in zip(stacked, masks, strict=True):
            part = part if mask.all() else pt.where(mask.ravel(), part, 0)
            table += part if len(mask) == 1 else part.reshape((-1, *mask.shape)).sum(axis=1)
        table = pt.where(possible & (table > LOG_ZERO), table, LOG_ZERO)
    return Summation(joint, names, columns, configurations, cluster_of, reach, table, rest)


def _levels(joint: Joint, variable: IncompleteVariable) -> tuple[float, float, float]:
    """The first and last value in the sum, and the last again if the support goes further."""
    low, high = joint.limits(variable)
    reach = policy.COUNT_REACH * np.abs(variable.answers).max() + policy.COUNT_MARGIN
    return max(low, -reach), min(high, reach), reach if high > reach else np.nan


def _clusters(
    joint: Joint,
    variables: Sequence[IncompleteVariable],
    names: list[str],
    columns: np.ndarray,
    low: np.ndarray,
    levels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The cluster of each blank, and of each term; -1 for a term that reads no blank."""
    blanks, rng = joint.blanks_in(joint.probes), np.random.default_rng(0)

    def terms(own: np.ndarray) -> np.ndarray:
        blanks[:, columns] = own
        return joint.term_values(names, joint.filled(joint.probes, blanks))

    # Half of the probes keep to the lowest levels, which every blank can take.
    among = np.where(np.arange(policy.PROBES)[:, None] % 2, levels, np.minimum(levels, 2))
    digits = rng.integers(among)
    values, others = low + digits, low + (digits + 1) % among
    groups = np.split(np.arange(len(columns)), np.cumsum([one.count for one in variables])[:-1])
    found = list(colours(terms, values, others, groups))
    own = np.concatenate([colour.blanks for colour in found])
    read = len(columns) + np.concatenate([colour.terms for colour in found])
    size = len(columns) + terms(values).shape[1]
    links = sparse.coo_array((np.ones(len(own)), (own, read)), shape=(size, size))
    labels = connected_components(links, directed=False)[1]
    clusters = pd.Index(pd.unique(labels[: len(columns)])).get_indexer(labels)
    return clusters[: len(columns)], clusters[len(columns) :]


def _ranks(groups: np.ndarray) -> np.ndarray:
    """How many earlier entries are in the same group."""
    return pd.Series(groups).groupby(groups).cumcount().to_numpy()


def _by_cluster(owners: np.ndarray, clusters: int) -> np.ndarray:
    """The positions (rank, cluster) of each cluster's terms, padded with -1."""
    (read,) = (owners >= 0).nonzero()
    ranks = _ranks(owners[read])
    index = np.full((ranks.max() + 1, clusters), -1)
    index[ranks, owners[read]] = read
    return index


def _entries(
    graph: Variable, shape: tuple[int, ...], positions: np.ndarray, summed: list[Variable]
) -> Variable:
    """Some flat positions of a term, picked early so that no others are repeated for the sum."""
    varying = set(summed)
    for node in toposort([graph]):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
    index = np.unravel_index(positions.ravel(), shape or (1,))

    @cache
    def picked(variable: Variable) -> Variable:
        op, inputs = (variable.owner.op, variable.owner.inputs) if variable.owner else (None, [])
        if variable in varying:
            if isinstance(op, Elemwise):
                return op(*map(picked, inputs))
            if isinstance(op, CheckParameterValue):  # it would fail all clusters for one
                return picked(inputs[0])
            is_lookup = (
                isinstance(op, AdvancedSubtensor) and len(inputs) == 2 and inputs[0].ndim == 1
            )
            if is_lookup and inputs[0] not in varying and inputs[1].dtype != "bool":
                return inputs[0][picked(inputs[1])]
        if all(variable.broadcastable):
            return variable.reshape((1,))
        own = zip(index, variable.broadcastable, strict=True)
        return variable[tuple(0 * each if is_single else each for each, is_single in own)]

    return picked(graph) + np.zeros(positions.size)


def _constant(variable: Variable, array: np.ndarray) -> Variable:
    return variable.type.filter_variable(pt.constant(array))


def _stacked(
    joint: Joint,
    holders: list[Variable],
    graphs: list[Variable],
    blanks: np.ndarray,
) -> list[Variable] | None:
    """The graphs with a leading axis of configurations, or None if that would be too large."""
    inputs = [v for v in ancestors(graphs) if not v.owner]
    plain = FunctionGraph(
        inputs=None, outputs=graphs, clone=True, copy_inputs=False, copy_orphans=False
    )
    dfs_rewriter(_inlined, local_check_parameter_to_ninf_switch).rewrite(plain)
    graphs = list(plain.outputs)

    # What depends on the configuration alone is worked out now.
    summed = set(holders)
    varying = set(joint.holders.values()).intersection(inputs) - summed
    frontier: list[Variable] = []
    for node in toposort(graphs):
        if varying.intersection(node.inputs):
            varying.update(node.outputs)
            frontier += [variable for variable in node.inputs if variable in summed]
        elif summed.intersection(node.inputs):
            summed.update(node.outputs)
    frontier = list(dict.fromkeys([*frontier, *(graph for graph in graphs if graph in summed)]))
    arrays = joint.evaluate(frontier, joint.filled({}, blanks))

    tables = {
        variable: _constant(variable, array[0]) if (array == array[0]).all() else pt.constant(array)
        for variable, array in zip(frontier, arrays, strict=True)
    }
    vectorised = vectorize_graph(graphs, tables)
    nodes = set(toposort(vectorised)) - set(toposort(graphs))
    # NumPy would apply a Blockwise operation one point at a time.
    if not any(isinstance(n.op, Blockwise) and not isinstance(n.op.core_op, Dot) for n in nodes):
        pairs = zip(graphs, vectorised, strict=True)
        return [new if new.ndim > old.ndim else pt.stack([new] * len(blanks)) for old, new in pairs]
    if len(blanks) > policy.MOST_COPIES:
        return None
    copies = [
        substitute(graphs, {v: _constant(v, a[at]) for v, a in zip(frontier, arrays, strict=True)})
        for at in range(len(blanks))
    ]
    return [pt.stack(each) for each in zip(*copies, strict=True)]


@node_rewriter([OpFromGraph])
def _inlined(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """An operation such as logsumexp vectorises well only as its parts."""
    return None if is_random(node.outputs[0]) else list(node.op.fgraph.bind(node.inputs))


def _too_many(variables: Sequence[IncompleteVariable], count: float, slots: int) -> ModelError:
    return NotSummableError(
        f"The discrete blanks in {', '.join(repr(one.name) for one in variables)} cannot be summed "
        f"out: that takes {count:.3g} joint values, with up to {slots} linked through the model's "
        "terms. Let each term read fewer blanks, or model large counts as continuous."
    )
