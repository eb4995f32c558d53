"""The PyMC model of an incomplete network: Dirichlet rows, indicator nodes and pattern counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from ...core.isolation import graph_work
from ...density.model.marks import marked
from ..comparability import ComparabilityCheck, canonical_order
from ..data.cases import CODE, MISSING
from ..dirichlet import TINY
from ..indicators import ResponseModel
from ..linearised.pymc_rows import pseudo_counts
from ..linearised.rows import Shrinkage
from ..mechanisms import Mechanism
from .counts import Counts
from .estimators.sticks import split, stick_cells
from .junction import expectation
from .junction.schedule import MessageSchedule
from .junction.tree import JunctionTree
from .kernel import with_nodes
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


def _dirichlet_rows(structure: Structure, prior: Any, name: str) -> Any:
    """All the cells, from one vector of Beta sticks.

    Sticks stay nearly independent in the posterior, even beside an empty cell, so NUTS needs far
    fewer steps than in the coordinates of ``pm.Dirichlet``.
    """
    if isinstance(prior, np.ndarray):
        sticks = pm.Beta(name, *split(structure, prior))
    else:
        tails = (prior[rows[:, :0:-1]].cumsum(axis=1) for rows in structure.rows_by_size.values())
        later = pt.concatenate([tail[:, ::-1].ravel() for tail in tails])
        sticks = pm.Beta(name, prior[stick_cells(structure)], later)
    taken, left = pt.log(sticks), pt.log1p(-sticks)
    arrays, start = [], 0
    for size, rows in structure.rows_by_size.items():
        own = np.arange(start, start + len(rows) * (size - 1)).reshape(len(rows), size - 1)
        start, zeros = start + own.size, np.zeros((len(rows), 1))
        logs = pt.join(1, taken[own], zeros) + pt.join(1, zeros, left[own].cumsum(axis=1))
        arrays.append(logs.ravel() if size > 1 else zeros.ravel())
    places = np.concatenate([*structure.rows_by_size.values()], axis=None).argsort()
    return pt.exp(pt.concatenate(arrays))[places]


def answers_model(counts: Counts, tree: JunctionTree) -> pm.Model:
    """The tables alone, for a sampler: the indicator submodel does not change their posterior."""
    names = NetworkNaming(counts.structure)
    with graph_work(), pm.Model(model=None) as model:
        cells = _dirichlet_rows(counts.structure, counts.prior, names.new("sticks"))
        cells = pt.maximum(pm.Deterministic(names.new("cells"), cells), TINY)
        answers = LogLikelihood()(cells, tree.at_roots(counts.mass), *tree.schedule)[0]
        pm.Potential(names.new("patterns"), answers)
    return model


def build_model(
    counts: Counts,
    tree: JunctionTree,
    mechanism: Mechanism,
    shrinkages: Sequence[Shrinkage | None] | None,
) -> pm.Model:
    """With ``shrinkages`` the prior is the learnt one. Indicators with odds join the tree."""
    structure, cases, names = counts.structure, counts.cases, NetworkNaming(counts.structure)
    selected = {one.variable: one for one in mechanism.departures(cases)}
    response = ResponseModel(cases, mechanism, list(selected))
    as_nodes = [at for at, one in enumerate(response.indicators) if one.variables[0] in selected]
    departures = [selected[response.indicators[at].variables[0]] for at in as_nodes]
    scopes = [
        tuple(dict.fromkeys((*response.indicators[at].parents, *one.axes)))
        for at, one in zip(as_nodes, departures, strict=True)
    ]
    if selected:
        blanks = [cases.column(one.variable) == MISSING for one in departures]
        codes = np.column_stack([cases.codes, *blanks]).astype(CODE)
        tree = JunctionTree(with_nodes(structure, [(2, scope) for scope in scopes]), codes)
    # Every structure must observe the same vector, whatever the order of its nodes.
    order = canonical_order(cases)[0]
    terms = tree.terms[order].tocoo()
    places = np.reshape(response.places(cases.column), (-1, len(order))).astype(np.int64)
    places = np.delete(places, as_nodes, axis=0)[:, order]

    def logp(value: Any, cells: Any, chances: Any, places: Any) -> Any:
        # The data are constant, so PyTensor does all the counting once, as it compiles.
        value = value.astype("float64")
        at_roots = pt.zeros(terms.shape[1])[terms.col].inc(value[terms.row])
        answers = LogLikelihood()(pt.maximum(cells, TINY), at_roots, *tree.schedule)[0]
        cases_at = pt.zeros(2 * response.starts[-1] + 1)[places].inc(value[None])
        indicators = (cases_at * pt.log(chances)).sum()
        return answers + indicators + pt.gammaln(value.sum() + 1) - pt.gammaln(value + 1).sum()

    check = ComparabilityCheck.of(mechanism, cases, response.depends_on_nothing)
    with graph_work(), pm.Model(coords=names.coords, model=None) as model:
        prior: Any = counts.prior
        if shrinkages is not None:
            tables = (
                pseudo_counts(f"{names.table(name)}_coefficients", structure.table_shape(node), one)
                for node, (name, one) in enumerate(zip(structure.nodes, shrinkages, strict=True))
            )
            prior = pt.concatenate([table.ravel() for table in tables])
        cells = [_dirichlet_rows(structure, prior, names.new("sticks"))]
        for node, name in enumerate(structure.nodes):
            table = cells[0][structure.offsets[node] : structure.offsets[node + 1]]
            table = table.reshape(structure.table_shape(node))
            pm.Deterministic(names.table(name), table, dims=names.table_dims(name))
        chances = response.to_pymc(
            names.new("missing_rate"), names.new("indicator"), of_blanks=True
        )
        for at, one, scope in zip(as_nodes, departures, scopes, strict=True):
            rows = dict(
                zip(scope, np.indices(cases.sizes(scope)).reshape(len(scope), -1), strict=True)
            )
            group = response.starts[at] + response.indicators[at].groups(cases, rows.__getitem__)
            odds = one.to_pymc(names.name(one), names.dims_of(one.axes))
            answered, blank = chances[2 * group], chances[2 * group + 1]
            blank = blank * odds[tuple(rows[name] for name in one.axes)]
            cells.append(
                (pt.stack([answered, blank], axis=1) / (answered + blank)[:, None]).ravel()
            )
        pm.CustomDist(
            names.new("patterns"),
            pt.concatenate(cells),
            chances,
            marked(places, replace(check, selects=bool(selected))),
            logp=logp,
            signature="(cell),(chance),(indicator,pattern)->(pattern)",
            observed=counts.mass[order],
        )
    return model
