"""A discrete Bayesian network whose tables are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from ...core.display import Report, Reported
from ...core.errors import DataError, unknown_choice
from ...core.saving import Saveable
from ...core.settings import RandomSeed, generator, require_count
from ..ask.query import Among, Given, Names
from ..data.labels import Label, as_label
from ..data.limits import SUM_TOLERANCE
from ..data.read import as_source
from .frames import table_array, table_frame
from .query import parse_query, predictions, read_evidence, shares_of
from .structure import Structure, parents_from, simulated_codes


def rescaled(structure: Structure, node: int, rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Rows of a table made to sum to 1, or an error for one that rounding cannot explain."""
    totals = numbers.sum(axis=1)
    valid = (numbers >= 0).all(axis=1) & (np.abs(totals - 1) <= SUM_TOLERANCE)
    for place in np.flatnonzero(~valid):
        raise DataError(
            f"{structure.describe_row(node, rows[place])} is {numbers[place].tolist()}, which sums "
            f"to {totals[place]:.6g}. Probabilities must not be negative, and must sum to 1 "
            f"within {SUM_TOLERANCE}."
        )
    return numbers / totals[:, None]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Network(Reported, Saveable):
    """A discrete Bayesian network with its tables, to simulate from and to query.

    ``read_bif``, ``IncompleteNetwork.em`` and a network fit's ``network`` also give one.

    Parameters
    ----------
    tables : dict
        For each node, an array with an axis for each parent, in the order of ``edges``, and last
        one for the node; or a DataFrame like those of the ``tables`` attribute.
    levels : dict
        Each node's labels.
    edges : list of (parent, child), or networkx.DiGraph

    Examples
    --------
    >>> import bayesprior as bp
    >>> net = bp.Network(
    ...     {"rain": [0.2, 0.8], "wet": [[0.9, 0.1], [0.1, 0.9]]},
    ...     levels={"rain": ["yes", "no"], "wet": ["yes", "no"]},
    ...     edges=[("rain", "wet")],
    ... )
    >>> net.probability("rain", given={"wet": "yes"}).round(3).to_dict()
    {'yes': 0.692, 'no': 0.308}
    >>> net.simulate(100, random_seed=1).shape
    (100, 2)
    """

    structure: Structure
    cells: np.ndarray

    _saved_kind = "network"

    def __init__(
        self, tables: Mapping[str, Any], levels: Mapping[str, Sequence[Any]], edges: Any = ()
    ) -> None:
        parents = parents_from(edges, levels)
        for name in (*parents, *tables):
            if name not in levels:
                raise DataError(f"In levels=: {unknown_choice('node', name, levels)}")
            if name not in tables:
                raise DataError(f"The node {name!r} has no table.")
            if len({str(as_label(label)) for label in levels[name]}) < max(len(levels[name]), 1):
                raise DataError(f"The levels of {name!r} must be one or more different labels.")
        labels = {name: [*map(as_label, found)] for name, found in levels.items()}
        structure = Structure.from_lists(labels, parents)
        cells = []
        for node, name in enumerate(structure.nodes):
            rows = table_array(structure, node, tables[name]).reshape(-1, structure.shape[node])
            cells.append(rescaled(structure, node, np.arange(len(rows)), rows).ravel())
        vars(self).update(structure=structure, cells=read_only(np.concatenate(cells)))

    @classmethod
    def from_cells(cls, structure: Structure, cells: np.ndarray, **others: Any) -> Self:
        """A network from all its tables laid end to end, which are taken as valid."""
        network = cls.__new__(cls)
        vars(network).update(structure=structure, cells=read_only(cells), **others)
        return network

    @property
    def levels(self) -> dict[str, tuple[Label, ...]]:
        """Each node's labels."""
        return dict(self.structure.levels)

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The (parent, child) pairs."""
        return self.structure.edges

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """For each node, a frame indexed by its parents, with a column for each of its levels."""
        structure = self.structure
        return {name: table_frame(structure, self.cells, i) for i, name in enumerate(self.levels)}

    def simulate(self, n: int, *, random_seed: RandomSeed = None) -> pd.DataFrame:
        """``n`` independent complete cases, as categorical columns."""
        require_count("n", n)
        codes = simulated_codes(self.structure, self.cells, n, generator(random_seed))
        return pd.DataFrame(
            {
                name: pd.Categorical.from_codes(column, list(levels))
                for (name, levels), column in zip(self.levels.items(), codes, strict=True)
            }
        )

    def probability(
        self, target: Names, given: Given = None, *, among: Among = None, do: Given = None
    ) -> pd.Series:
        """The exact distribution of one or several nodes.

        Parameters
        ----------
        target : str or list of str
        given : dict, str or list of str, optional
            Evidence by node, in which blanks are summed out; or nodes to split by.
        among : list, optional
            Levels of the target; the shares are taken among these alone.
        do : dict, str or list of str, optional
            Nodes that an intervention sets: to these levels, or to each in turn.
        """
        query = parse_query(self.structure, target, given, among, do)
        shares = shares_of(self.structure, self.cells, query)
        return pd.Series(shares.ravel(), query.index, name="probability")

    def predict(
        self,
        data: Any,
        target: str,
        given: Names | None = None,
        *,
        missing: Any = None,
        encoding: str | None = None,
        header_rows: int | None = None,
    ) -> pd.DataFrame:
        """Each row's most probable level of ``target``, and a column ``p_<level>`` for each level.

        Parameters
        ----------
        data : DataFrame or path
            Its blanks are summed out, and its ``target`` column, if any, is ignored.
        target : str
        given : list of str, optional
            The columns that hold evidence; by default, those of all the other nodes.
        missing : list or dict, optional
            Labels that also mean a blank.
        encoding, header_rows
            How to read a file, as for ``IncompleteNetwork``.
        """
        data, target = as_source(data, encoding, header_rows), str(target)
        evidence = read_evidence(self.structure, data, target, given, missing)
        return predictions(self.structure, self.cells, target, *evidence)

    def to_bif(self, path: str | PathLike[str], *, rename: bool = False) -> None:
        """Write a BIF file for other programs, with every digit kept.

        Parameters
        ----------
        rename : bool
            Respell names in plain letters and digits, as pyAgrum requires: ``<5`` becomes
            ``lt5``, and ``not sure`` becomes ``not_sure``. Otherwise names are kept, and one that
            BIF cannot hold is refused.
        """
        from .bif.writer import write_bif

        write_bif(self.structure, self.cells, path, rename)

    def to_saved(self) -> tuple[dict[str, Any], dict[str, Any]]:
        import xarray as xr

        header = {field.name: getattr(self, field.name) for field in fields(self)[2:]}
        header |= {"levels": self.structure.levels, "parents": self.structure.parents}
        cells = xr.DataTree(xr.Dataset({"cells": ("cell", self.cells)}))
        return header, {"tables": cells}

    @staticmethod
    def from_saved(header: Mapping[str, Any], trees: Mapping[str, Any]) -> "Network":
        others = dict(header)
        structure = Structure.from_lists(others.pop("levels"), others.pop("parents"))
        cells = trees["tables"]["cells"].to_numpy()
        if not others:
            return Network.from_cells(structure, cells)
        others["objectives"] = tuple(others["objectives"])
        return EMNetwork.from_cells(structure, cells, **others)

    def _report(self) -> Report:
        return Report(f"Network of {self.structure.describe()}", self.structure.overview())


@dataclass(frozen=True, init=False, repr=False, eq=False)
class EMNetwork(Network):
    """The network that EM found.

    Attributes
    ----------
    log_likelihood : float
        Of the recorded answers, in nats, summed over the cases.
    iterations : int
        Passes over the data.
    converged : bool
    objectives : tuple of float
        The log likelihood plus a Dirichlet prior's term, at the start and after each iteration.
    """

    log_likelihood: float
    iterations: int
    converged: bool
    objectives: tuple[float, ...]

    def _report(self) -> Report:
        ending = "converged" if self.converged else "NOT converged: raise max_iter"
        note = f"EM: log likelihood {self.log_likelihood:,.3f} after {self.iterations} iterations"
        return super()._report()._replace(notes=[f"{note}; {ending}."])


def read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
