"""The PyMC model of an incomplete network: Dirichlet rows, indicator nodes and pattern counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from ...core.errors import DataError
from ...core.isolation import graph_work
from ...density.model.marks import marked
from ..comparability import ComparabilityCheck, canonical_order
from ..data.cases import MISSING, distinct_rows
from ..dirichlet import TINY
from ..mechanisms import Mechanism
from ..policy import MOST_RATES
from .counts import Counts
from .estimators.sticks import split
from .junction import expectation
from .junction.schedule import MessageSchedule
from .junction.tree import JunctionTree
from .naming import NetworkNaming
from .structure import Structure


class LogLikelihood(Op):
    """From the cells, the cases at the roots and a schedule: the log likelihood and the counts.

    The derivative in a cell is its expected count over its value, so one pass gives both.
    """

    __props__ = ()

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, [*map(pt.as_tensor, inputs)], [pt.dscalar(), pt.dvector()])

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        outputs[0][0], outputs[1][0] = _log_likelihood(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[place == 0, False] for place in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        gradient = cotangents[0] * outputs[1] / inputs[0]
        return [gradient, *(DisconnectedType()() for _ in inputs[1:])]

    def infer_shape(self, *context: Any) -> list[tuple[Any, ...]]:
        return [(), context[-1][0]]


def _log_likelihood(
    cells: np.ndarray, cases: np.ndarray, *arrays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    schedule = MessageSchedule(*arrays)
    value, counts = expectation.expect(schedule, 0, len(schedule.root_blocks) - 1, cells, cases)
    return np.array(value), counts


@register_funcify_and_cache_key(LogLikelihood)
def _for_numba(op: LogLikelihood, node: Apply, **options: Any) -> tuple[Any, None]:
    # No cache key: PyTensor's cache would outlive a change to the kernel.
    return numba_njit(_log_likelihood), None


def indicator_groups(counts: Counts, mechanism: Mechanism) -> tuple[np.ndarray, np.ndarray]:
    """One pattern for each configuration of the indicators' parents, and each pattern's own."""
    cases = counts.cases
    axes = [cases.axis(name) for name in mechanism.depends_on(cases)]
    return distinct_rows(cases.codes[:, axes], [cases.shape[axis] for axis in axes])


def _dirichlet_rows(structure: Structure, prior: np.ndarray, name: str) -> Any:
    """All the cells, from one vector of Beta sticks.

    Sticks stay nearly independent in the posterior, even beside an empty cell, so NUTS needs far
    fewer steps than in the coordinates of ``pm.Dirichlet``.
    """
    sticks = pm.Beta(name, *split(structure, prior))
    taken, left = pt.log(sticks), pt.log1p(-sticks)
    arrays, start = [], 0
    for size, rows in structure.rows_by_size.items():
        own = np.arange(start, start + len(rows) * (size - 1)).reshape(len(rows), size - 1)
        start, zeros = start + own.size, np.zeros((len(rows), 1))
        logs = pt.join(1, taken[own], zeros) + pt.join(1, zeros, left[own].cumsum(axis=1))
        arrays.append(logs.ravel() if size > 1 else zeros.ravel())
    places = np.concatenate([*structure.rows_by_size.values()], axis=None).argsort()
    return pt.exp(pt.concatenate(arrays))[places]


def build_model(
    counts: Counts, tree: JunctionTree, mechanism: Mechanism, by_node: bool = True
) -> pm.Model:
    """Without ``by_node`` the tables are one Deterministic, which compiles much sooner."""
    structure, cases, names = counts.structure, counts.cases, NetworkNaming(counts.structure)
    examples, groups = indicator_groups(counts, mechanism)
    if (rates := len(examples) * len(cases.incomplete)) > MOST_RATES:
        raise DataError(
            f"The indicator nodes would have {rates:,} rates, one for each incomplete variable in "
            f"each configuration of the always-observed ones; the limit is {MOST_RATES:,}. "
            "Name the variables that non-response depends on, with MAR(on=[...])."
        )
    parents = mechanism.depends_on(cases)
    group_labels = [
        ", ".join(f"{name}={cases.levels[name][codes[cases.axis(name)]]}" for name in parents)
        for codes in cases.codes[examples]
    ]
    blanks = cases.codes[:, [cases.axis(name) for name in cases.incomplete]] == MISSING
    # Every structure must observe the same vector, whatever the order of its nodes.
    order = canonical_order(cases)[0]
    terms, blanks, groups = tree.terms[order].tocoo(), blanks[order], groups[order]

    def logp(value: Any, cells: Any, rate: Any, groups: Any) -> Any:
        # The data are constant, so PyTensor does all the counting once, as it compiles.
        value = value.astype("float64")
        at_roots = pt.zeros(terms.shape[1])[terms.col].inc(value[terms.row])
        answers = LogLikelihood()(pt.maximum(cells, TINY), at_roots, *tree.schedule)[0]
        unanswered, answered = (
            pt.zeros((len(examples), blanks.shape[1]))[groups].inc(value[:, None] * mask)
            for mask in (blanks, ~blanks)
        )
        indicators = (unanswered * pt.log(rate) + answered * pt.log1p(-rate)).sum()
        return answers + indicators + pt.gammaln(value.sum() + 1) - pt.gammaln(value + 1).sum()

    with graph_work(), pm.Model(coords=names.coords, model=None) as model:
        cells = _dirichlet_rows(structure, counts.prior, names.new("sticks"))
        if by_node:
            for node, name in enumerate(structure.nodes):
                table = cells[structure.offsets[node] : structure.offsets[node + 1]]
                table = table.reshape(structure.table_shape(node))
                pm.Deterministic(names.table(name), table, dims=names.table_dims(name))
        else:
            pm.Deterministic(names.new("cells"), cells)

        rate = pt.zeros((len(examples), 0))
        if cases.incomplete:
            dims = names.new("indicator_parents"), names.new("indicator")
            model.add_coord(dims[0], [label or "all" for label in group_labels])
            model.add_coord(dims[1], cases.incomplete)
            rate = pm.Beta(names.new("missing_rate"), 1, 1, dims=dims)
        pm.CustomDist(
            names.new("patterns"),
            cells,
            rate,
            marked(
                groups,
                ComparabilityCheck.of(mechanism, cases, depends_on_nothing=len(examples) == 1),
            ),
            logp=logp,
            signature="(cell),(group,indicator),(pattern)->(pattern)",
            observed=counts.mass[order],
        )
    return model
