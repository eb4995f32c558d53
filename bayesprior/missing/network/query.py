"""Conditional probabilities, for one set of tables or for every draw of them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError
from ..data.cases import CODE, MISSING, distinct_rows
from ..data.labels import Label, loose_key
from ..data.read import encode, read_frame
from ..policy import MOST_QUERY_VALUES
from ..query import Among, Given, Names, Query, as_names
from .structure import Structure


def parse_query(structure: Structure, target: Names, given: Given, among: Among) -> Query:
    """A blank in the evidence is no evidence, so that a row of a frame can be given as it is."""
    if isinstance(given, Mapping | pd.Series):
        for name, _ in given.items():
            structure.position(name)
        given = {name: level for name, level in given.items() if not _is_blank(level)}
    return Query.parse(structure.levels, target, given, among)


def _is_blank(level: Any) -> bool:
    return pd.isna(level) is True or (isinstance(level, str) and not level.strip())


def table_asked(structure: Structure, query: Query) -> int | None:
    """The node, if the query is about one node given just its parents."""
    name, *others = query.target
    asked = not others and set(query.given) == set(structure.parents[name])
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
    entries = np.prod([len(structure.levels[name]) for name in (*query.by, *query.target)])
    if (values := entries * max(len(draws), len(structure.nodes))) > MOST_QUERY_VALUES:
        raise DataError(
            f"This query needs {values:,} numbers; the limit is {MOST_QUERY_VALUES:,}. Ask about "
            "fewer variables, or hold some at one level with given={name: level}."
        )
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
