"""Blanks in a column that describes clusters, such as a school's size.

Its cases are the clusters, so it has a table of its own, with a row for each and with its members'
means as predictors (Yucel 2008). The members' table takes it as complete, beside an indicator of
the clusters that lack it.

References
----------
Yucel, R. M. (2008). Multiple imputation inference for multivariate multilevel continuous data with
ignorable non-response. Philosophical Transactions of the Royal Society A 366.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import DataError
from ...core.settings import RandomSeed, generator
from ..ask.mechanisms import Mechanism, effective_departures
from ..ask.query import unused_name
from ..categorical.copies import Copies
from ..categorical.estimator import Copying
from ..data.cases import MISSING, Cases, distinct_rows
from ..data.impossible import variables_of
from ..data.imputing import Rows
from ..factors.tuning import FEW_LEVELS
from ..table.incomplete import IncompleteTable


def in_two_levels(
    table: IncompleteTable,
    reading: Mapping[str, Any],
    design: Mapping[str, Any],
    mechanism: Mechanism,
    copies: int,
    random_seed: RandomSeed,
) -> Copies:
    """``reading`` and ``design`` are the keywords that made the table."""
    cases, rng = table.cases, generator(random_seed)
    tied = [one.variable for one in effective_departures(mechanism, cases)]
    tied += [name for name in variables_of(cases.impossible) if cases.cluster_level.get(name)]
    for name in (name for name in tied if name in cases.cluster_level):
        raise DataError(
            f"{name!r} has one value in each cluster, so its blanks can have no departure or rule "
            "here. Impute it first, in a frame with a row for each cluster."
        )
    assert table._source is not None
    rows = table._source.rows(cases)
    grouping = rows.codes[:, [*map(cases.axis, cases.grouping)]]
    cluster = distinct_rows(grouping, cases.sizes(cases.grouping))[1]
    members, clusters, places = rows.frame.copy(), {}, {}
    for name in (name for name in cases.incomplete if name in cases.cluster_level):
        codes, places[name] = rows.codes[:, cases.axis(name)], rows.columns[cases.axis(name)]
        order, column = np.lexsort((-codes, cluster)), rows.frame.iloc[:, places[name]].array
        speaker = order[np.searchsorted(cluster[order], range(cluster.max() + 1))]
        clusters[name], is_lacking = column.take(speaker), codes[speaker][cluster] == MISSING
        known = np.argsort(codes)[(codes == MISSING).sum() :]
        sources = np.where(is_lacking, known[len(known) // 2], speaker[cluster])
        members.isetitem(
            places[name], column.take(np.where(codes > MISSING, range(len(codes)), sources))
        )
        if is_lacking.any():
            members[unused_name(f"no {name}", map(str, members))] = is_lacking
    names = [*cases.variables, *members.columns[rows.frame.shape[1] :]]
    found = IncompleteTable(members, names, **reading, **design).impute(
        mechanism, copies, random_seed=rng
    )
    frames, upper = [one.iloc[:, : rows.frame.shape[1]] for one in found], None
    if lacking := [name for name, is_lacking in cases.cluster_level.items() if is_lacking]:
        upper = _of_clusters(cases, rows, cluster, clusters, reading).impute(
            None, copies, random_seed=rng
        )
        for name in lacking:
            is_blank = rows.codes[:, cases.axis(name)] == MISSING
            sources = np.where(is_blank, len(cluster) + cluster, range(len(cluster)))
            for frame, own in zip(frames, upper, strict=True):
                both = pd.concat([frame.iloc[:, places[name]], own[name]])
                frame.isetitem(places[name], both.array.take(sources))
    checked = found if found.diagnostics or upper is None else upper
    copying = Copying(iter(()), checked.diagnostics, checked._chains)
    whole = Copies(frames, cases, mechanism, found._notes[0], copying, rows.blanks)
    if upper is not None:
        whole.variables.loc[lacking, "values"] = upper.variables["values"]
    whole.variables.loc[[*clusters], "values"] += ", one a cluster"
    return whole


def _of_clusters(
    cases: Cases,
    rows: Rows,
    cluster: np.ndarray,
    columns: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> IncompleteTable:
    """The clusters' own ``columns``, and their means of the other recorded answers."""
    frame, missing = pd.DataFrame(columns), reading["missing"]
    numeric = {name: reading["numeric"][name] for name in columns if name in cases.scales}
    for name in (name for name in cases.variables if name not in (*columns, *cases.grouping)):
        codes = rows.codes[:, cases.axis(name)]
        for at, values in enumerate(_averaged(cases, name, codes)):
            own = pd.Series(values[codes]).mask(codes == MISSING).groupby(cluster).mean()
            if own.nunique() > 1:
                label = unused_name(f"mean {at} of {name}", frame)
                frame[label], numeric[label] = own.fillna(own.mean()), None
    if missing is not None:
        pairs = missing.items() if isinstance(missing, Mapping) else ((n, missing) for n in columns)
        missing = {name: labels for name, labels in pairs if name in columns}
    levels = {name: cases.levels[name] for name in columns if name not in numeric}
    return IncompleteTable(frame, [*frame], missing=missing, levels=levels, numeric=numeric)


def _averaged(cases: Cases, name: str, codes: np.ndarray) -> Sequence[np.ndarray]:
    """By level: a number's values, or else indicators of the few commonest labels but one."""
    if name in cases.scales:
        return [np.array(cases.levels[name], dtype=float)]
    counts = np.bincount(codes + 1, minlength=len(cases.levels[name]) + 1)[1:]
    return [1.0 * (np.arange(len(counts)) == at) for at in np.argsort(-counts)[1:FEW_LEVELS]]
