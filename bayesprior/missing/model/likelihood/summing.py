"""Sum out discrete blanks.

Blanks that share a term, such as a case's two covariates, form a cluster. Given everything else the
clusters are independent, so one list of configurations serves them all at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.gradient import disconnected_grad
from pytensor.graph import FunctionGraph, Variable, vectorize_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from ....core.errors import ModelError
from ....core.isolation import graph_work
from ....core.resampling import categorical
from ....density.graph_tools import substitute
from .. import policy
from .dependence import colours
from .joint import IncompleteVariable, Joint, Values

_IMPOSSIBLE = -1e300  # not minus infinity, whose gradient is NaN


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
                "summing them out missed. Sum them out in the model, as pm.Mixture does."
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
    with graph_work():
        stacked = _stacked(joint, variables, graphs, blanks)
        if stacked is None:
            raise _too_many(variables, count, len(sizes))
        ends = np.cumsum([array[0].size for array in joint.evaluate(graphs, joint.probes)])
        table, rest = pt.as_tensor(np.where(possible, 0.0, _IMPOSSIBLE)), pt.zeros((), "float64")
        for graph, owners in zip(stacked, np.split(cluster_of_term, ends[:-1]), strict=True):
            entries = graph.reshape((len(configurations), len(owners)))
            if (owners < 0).any():
                rest += pt.where(owners < 0, entries[0], 0).sum()
            table += _by_cluster(entries, owners, possible.shape[1])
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


def _by_cluster(entries: Variable, owners: np.ndarray, clusters: int) -> Variable | float:
    """Sum (configuration, term) over the terms of each cluster."""
    if np.array_equal(owners, np.arange(clusters)):
        return entries
    (read,) = (owners >= 0).nonzero()
    if not len(read):
        return 0.0
    ranks = _ranks(owners[read])
    index = np.full((ranks.max() + 1, clusters), -1)
    index[ranks, owners[read]] = read
    return pt.where(index >= 0, entries[:, index.clip(0)], 0).sum(axis=1)


def _stacked(
    joint: Joint,
    variables: Sequence[IncompleteVariable],
    graphs: list[Variable],
    blanks: np.ndarray,
) -> list[Variable] | None:
    """The graphs with a leading axis of configurations, or None if that would be too large."""
    inputs = [v for v in ancestors(graphs) if not v.owner]
    plain = FunctionGraph(
        inputs=None, outputs=graphs, clone=True, copy_inputs=False, copy_orphans=False
    )
    dfs_rewriter(local_check_parameter_to_ninf_switch).rewrite(plain)
    graphs = list(plain.outputs)

    # What depends on the configuration alone is worked out now.
    summed = {joint.holders[one.unobserved] for one in variables}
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

    def constant(variable: Variable, array: np.ndarray) -> Variable:
        return variable.type.filter_variable(pt.constant(array))

    tables = {
        variable: constant(variable, array[0]) if (array == array[0]).all() else pt.constant(array)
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
        substitute(graphs, {v: constant(v, a[at]) for v, a in zip(frontier, arrays, strict=True)})
        for at in range(len(blanks))
    ]
    return [pt.stack(each) for each in zip(*copies, strict=True)]


def _too_many(variables: Sequence[IncompleteVariable], count: float, slots: int) -> ModelError:
    return NotSummableError(
        f"The discrete blanks in {', '.join(repr(one.name) for one in variables)} cannot be summed "
        f"out: up to {slots} of them share a term of the model, with {count:.3g} joint values. "
        "Let each term read fewer blanks, or model large counts as continuous."
    )
