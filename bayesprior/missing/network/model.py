"""The PyMC model of an incomplete network: Dirichlet rows, indicator nodes and pattern counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from ...core.dirichlet import TINY
from ...core.isolation import graph_work
from ...density.model.marks import marked
from ..ask.departures import Departure
from ..ask.mechanisms import Mechanism
from ..categorical.comparability import ComparabilityCheck, canonical_order
from ..categorical.indicators import ResponseModel
from ..factors.em import FixedPoint
from ..factors.pymc_rows import row_shares
from .completion import NetworkCompleter
from .counts import Counts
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


def _shapes(structure: Structure, prior: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stick, the pseudo-counts of its own cell and of the later cells of its row."""
    blocks = structure.rows_by_size.values()
    later = [prior[rows[:, :0:-1]].cumsum(axis=1)[:, ::-1].ravel() for rows in blocks]
    return prior[np.concatenate([rows[:, :-1] for rows in blocks], None)], np.concatenate(later)


def _dirichlet_rows(structure: Structure, prior: np.ndarray, names: NetworkNaming) -> Any:
    """All the cells, from one vector of Beta sticks.

    Sticks stay nearly independent in the posterior, even beside an empty cell, so NUTS needs far
    fewer steps than in the coordinates of ``pm.Dirichlet``.
    """
    sticks = pm.Beta(names.new("sticks"), *_shapes(structure, prior))
    taken, left = pt.log(sticks), pt.log1p(-sticks)
    arrays, start = [], 0
    for size, rows in structure.rows_by_size.items():
        own = np.arange(start, start + len(rows) * (size - 1)).reshape(len(rows), size - 1)
        start, zeros = start + own.size, np.zeros((len(rows), 1))
        logs = pt.join(1, taken[own], zeros) + pt.join(1, zeros, left[own].cumsum(axis=1))
        arrays.append(logs.ravel() if size > 1 else zeros.ravel())
    places = np.concatenate([*structure.rows_by_size.values()], axis=None).argsort()
    return pt.exp(pt.concatenate(arrays))[places]


def _learnt_rows(learnt: Any, names: NetworkNaming) -> Any:
    factors = [
        row_shares(names.new(f"sticks_{at}"), rows, state[rows.size :]).ravel()
        for at, (rows, state) in enumerate(zip(learnt.factors, learnt.states, strict=True))
    ]
    return pt.concatenate(factors)[learnt.kernel.places.argsort()]


def answers_model(counts: Counts, tree: JunctionTree, start: np.ndarray | None) -> pm.Model:
    """The tables alone, for a sampler: the indicator submodel does not change their posterior."""
    names = NetworkNaming(counts.structure)
    with graph_work(), pm.Model(model=None) as model:
        cells = _dirichlet_rows(counts.structure, counts.prior, names)
        cells = pt.maximum(pm.Deterministic(names.new("cells"), cells), TINY)
        answers = LogLikelihood()(cells, tree.at_roots(counts.mass), *tree.schedule)[0]
        pm.Potential(names.new("patterns"), answers)
    if start is not None:
        own, later = _shapes(counts.structure, start)
        model.set_initval(model[names.new("sticks")], own / (own + later))
    return model


def build_model(
    counts: Counts, tree: JunctionTree, mechanism: Mechanism, learnt: FixedPoint | None
) -> pm.Model:
    """The prior is that of ``counts``, or else the ``learnt`` one."""
    structure, cases, names = counts.structure, counts.cases, NetworkNaming(counts.structure)
    departures, response = mechanism.departures(cases), ResponseModel(cases, mechanism)
    # Every structure must observe the same vector, whatever the order of its nodes.
    order = canonical_order(cases)[0]
    terms = tree.terms[order].tocoo()
    places = np.reshape(response.places(cases.column), (-1, len(order))).astype(np.int64)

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
        cells = final = (
            _learnt_rows(learnt, names)
            if learnt
            else _dirichlet_rows(structure, counts.prior, names)
        )
        chances = response.to_pymc(
            names.new("missing_rate"), names.new("indicator"), of_blanks=True
        )
        if departures:
            # The indicators' rates make the number of each kind of blank uncertain.
            mass = counts.mass * pt.prod((chances / response.mean_chances)[places], axis=0)
            values = [one.to_pymc(names.name(one), names.dims_of(one.axes)) for one in departures]
            final = _completed(counts, departures, values, pt.maximum(cells, TINY), mass)
        for node, name in enumerate(structure.nodes):
            table = final[structure.offsets[node] : structure.offsets[node + 1]]
            table = table.reshape(structure.table_shape(node))
            pm.Deterministic(names.table(name), table, dims=names.table_dims(name))
        pm.CustomDist(
            names.new("patterns"),
            cells,
            chances,
            marked(places[:, order], check),
            logp=logp,
            signature="(cell),(chance),(indicator,pattern)->(pattern)",
            observed=counts.mass[order],
        )
    return model


def _completed(
    counts: Counts, departures: Sequence[Departure], values: Any, cells: Any, mass: Any
) -> Any:
    """MAR's tables, moved as ``Shift`` moves a draw."""
    structure, expected = counts.structure, []
    row = np.repeat(np.arange(len(structure.row_sizes)), structure.row_sizes)

    def row_totals(own: Any) -> Any:
        return pt.zeros(row[-1] + 1)[row].inc(own)[row]

    for some in ((), departures):
        completer = NetworkCompleter(structure, counts.cases.codes, some)
        terms, divided = completer.tree.terms.tocoo(), completer.divide(mass, values, join=pt)
        at_roots = pt.zeros(terms.shape[1])[terms.col].inc(divided[terms.row])
        tables = completer.cells(cells, values, join=pt)
        expected.append(LogLikelihood()(tables, at_roots, *completer.tree.schedule)[1][: len(row)])
    before, after = expected
    moved = pt.maximum(cells * row_totals(before + counts.prior) + after - before, TINY)
    return moved / row_totals(moved)
