"""Conditional probabilities, for one set of tables or for every draw of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.dirichlet import TINY
from ...core.errors import DataError
from ..ask.query import ASK_LESS, Among, Given, Names, Query, Target, as_names
from ..data.cases import CODE, MISSING, distinct_rows
from ..data.labels import Label, loose_key
from ..data.limits import MOST_NUMBERS, chunks, require_room
from ..data.read import encode, read_frame
from .structure import Structure


def parse_query(
    structure: Structure, target: Target, given: Given, among: Among, do: Given = None
) -> Query:
    """A blank in the evidence is no evidence, so that a row of a frame can be given as it is."""
    if isinstance(given, Mapping | pd.Series):
        for name, _ in given.items():
            structure.position(name)
        given = {name: level for name, level in given.items() if not _is_blank(level)}
    query = Query.parse(structure.levels, target, given, among).with_given(do)
    query = replace(query, intervened=as_names(do))
    if merged := set(query.merged) & set(query.intervened):
        raise DataError(f"do= sets {merged.pop()!r} to one level, not to a list of them.")
    return query


def intervened(structure: Structure, cells: np.ndarray, query: Query) -> np.ndarray:
    """The cells, with the nodes that an intervention sets cut off from their parents."""
    if query.intervened:
        cells = np.array(cells)
    for node in map(structure.position, query.intervened):
        cells[..., structure.offsets[node] : structure.offsets[node + 1]] = (
            1 / structure.shape[node]
        )
    return cells


class QueryTree:
    """A query of any kind, answered from the joint probabilities of all its variables."""

    def __init__(self, structure: Structure, query: Query) -> None:
        from .junction.tree import JunctionTree

        self._structure, self._query = structure, query
        plain = query.unadjusted
        held = {name: at for name, at in plain.fixed.items() if name not in plain.merged}
        self._free = [name for name in plain.variables if name not in held]
        self._shape = [len(structure.levels[name]) for name in self._free]
        _require_room(math.prod(self._shape) * len(structure.nodes))
        self.codes = evidence_of(structure, replace(plain, fixed=held, by=tuple(self._free)))
        self._tree = JunctionTree(structure, self.codes)

    def _joint(self, draws: np.ndarray) -> np.ndarray:
        logs = self._tree.log_probabilities(intervened(self._structure, draws, self._query))
        evidence = {name: self._query.levels[name][at] for name, at in self._query.fixed.items()}
        return _normalised(logs[:, None], lambda _: f"The evidence {evidence}")[:, 0] + TINY

    def shares(self, draws: np.ndarray) -> np.ndarray:
        """The answer (draw, group, outcome) for cells (draw, cell)."""
        _require_room(len(draws) * math.prod(self._query.shape))
        width = max(len(self.codes), self._structure.size)
        joints = (self._joint(draws[some]) for some in chunks(len(draws), width))
        found = [self._query.shares(one.reshape(-1, *self._shape), self._free) for one in joints]
        return np.concatenate(found)

    def log_gradient(self, cells: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """From gradients (group, outcome, k) in the answer to those (cell, k) in the log cells."""
        structure, query, (joint,) = self._structure, self._query, self._joint(cells[None])
        mass = query.unadjusted.select(joint.reshape(self._shape), self._free)
        in_mass = query.mass_gradient(mass, np.moveaxis(gradients, -1, 0))
        place = query.unadjusted.places_of(lambda name: self.codes[:, structure.position(name)])
        in_logs = in_mass.reshape(len(in_mass), -1)[:, place] * joint * (place >= 0)
        cut, tree = intervened(structure, cells, query), self._tree
        found = np.transpose([tree.expect(cut, tree.at_roots(one))[1] for one in in_logs])
        for node in map(structure.position, query.intervened):
            found[structure.offsets[node] : structure.offsets[node + 1]] = 0
        return found


def _require_room(values: int) -> None:
    require_room(values, MOST_NUMBERS, "This query needs {} numbers", ASK_LESS)


def _is_blank(level: Any) -> bool:
    return pd.isna(level) is True or (isinstance(level, str) and not level.strip())


def table_asked(structure: Structure, query: Query) -> int | None:
    """The node, if the query is about one node given just its parents."""
    name, *others = query.target
    is_plain = not (others or query.merged or query.adjust)
    asked = is_plain and set(query.given) == set(structure.parents[name])
    return structure.position(name) if asked else None


def select_cells(structure: Structure, cells: np.ndarray, node: int, query: Query) -> np.ndarray:
    """The cells (..., group, outcome) of a query about this node's table."""
    name = structure.nodes[node]
    return query.select(structure.table(cells, node), (*structure.parents[name], name))


def evidence_of(structure: Structure, query: Query) -> np.ndarray:
    """The codes (group, node) of each group's given variables, with blanks elsewhere."""
    codes = np.full((1, len(structure.nodes)), MISSING, dtype=CODE)
    for name, level in query.fixed.items():
        codes[:, structure.position(name)] = level
    for name in query.by:
        codes = with_each_level(structure, codes, structure.position(name))
    return codes


def with_each_level(structure: Structure, codes: np.ndarray, node: int) -> np.ndarray:
    """Every row once for each level of a node, which runs fastest."""
    repeated = np.repeat(codes, structure.shape[node], axis=0)
    repeated[:, node] = np.tile(np.arange(structure.shape[node]), len(codes))
    return repeated


def shares_of(structure: Structure, cells: np.ndarray, query: Query) -> np.ndarray:
    """The answer (..., group, outcome) for cells with any leading axes."""
    if (node := table_asked(structure, query)) is not None:
        mass = select_cells(structure, cells, node, query)
        if (totals := mass.sum(axis=-1, keepdims=True)).all():
            return mass / totals
    draws = cells.reshape(-1, structure.size)
    if query.merged or query.adjust or query.intervened:
        return QueryTree(structure, query).shares(draws).reshape(*cells.shape[:-1], *query.shape)
    entries = math.prod(len(structure.levels[name]) for name in (*query.by, *query.target))
    _require_room(entries * max(len(draws), len(structure.nodes)))
    evidence = evidence_of(structure, query)
    logs = _log_joint(structure, draws, evidence, [*map(structure.position, query.target)])
    if query.among is not None:
        logs = logs[..., list(query.among)]

    def describe(group: int) -> str:
        stated = _as_labels(structure, evidence[group])
        if query.among is not None:
            return f"The evidence {stated}, with the target among the levels asked for,"
        return f"The evidence {stated}"

    return _normalised(logs, describe).reshape(*cells.shape[:-1], *query.shape)


def read_evidence(
    structure: Structure, data: Any, target: str, given: Names | None, missing: Any
) -> tuple[pd.Index, np.ndarray]:
    """The index of the user's rows, and their codes (row, node) with the target blank."""
    structure.position(target)
    names = [
        name for name in as_names(structure.nodes if given is None else given) if name != target
    ]
    columns = [structure.position(name) for name in names]
    frame = read_frame(data, names, missing, levels=structure.levels)
    found = set(map(loose_key, frame.columns))
    if absent := [name for name in names if loose_key(name) not in found]:
        present = [name for name in names if name not in absent]
        raise DataError(
            f"The data have no column for the node {absent[0]!r}. To predict from the nodes that "
            f"they do have, pass given={present}."
        )
    codes = np.full((len(frame), len(structure.nodes)), MISSING, dtype=CODE)
    if not len(frame):
        raise DataError("The data have no rows.")
    codes[:, columns] = encode(frame, {name: structure.levels[name] for name in names}, missing)
    return frame.index, codes


def predictions(
    structure: Structure, cells: np.ndarray, target: str, index: pd.Index, codes: np.ndarray
) -> pd.DataFrame:
    """The most probable level for each row of evidence, and every level's probability."""
    first, inverse = distinct_rows(codes, structure.shape)
    logs = _log_joint(structure, cells[None], codes[first], [structure.position(target)])

    def describe(pattern: int) -> str:
        row = np.argmax(inverse == pattern)
        return f"The evidence in row {index[row]}, {_as_labels(structure, codes[row])},"

    shares, levels = _normalised(logs, describe)[0, inverse], structure.levels[target]
    frame = pd.DataFrame(shares, index, [f"p_{level}" for level in levels])
    frame.insert(0, "prediction", pd.Categorical.from_codes(shares.argmax(axis=1), list(levels)))
    return frame


def _log_joint(
    structure: Structure, draws: np.ndarray, evidence: np.ndarray, targets: list[int]
) -> np.ndarray:
    """Log probabilities (draw, evidence, target cell) of the evidence together with each cell."""
    from .junction.tree import JunctionTree

    codes = evidence
    for node in targets:
        codes = with_each_level(structure, codes, node)
    logs = JunctionTree(structure, codes).log_probabilities(draws)
    return logs.reshape(len(draws), len(evidence), -1)


def _normalised(logs: np.ndarray, describe: Callable[[int], str]) -> np.ndarray:
    largest = logs.max(axis=-1, keepdims=True)
    for group in np.flatnonzero(np.isneginf(largest).any(axis=0)):
        raise DataError(
            f"{describe(int(group))} has probability zero in this network, "
            "so nothing follows from it."
        )
    shares = np.exp(logs - largest)
    return shares / shares.sum(axis=-1, keepdims=True)


def _as_labels(structure: Structure, codes: np.ndarray) -> dict[str, Label]:
    pairs = zip(structure.levels.items(), codes, strict=True)
    return {name: levels[code] for (name, levels), code in pairs if code != MISSING}
