"""Impute a whole data frame, with each column's type taken from its dtype."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ...core.errors import DataError, keyword, unknown_choice
from ...core.progress import progress
from ...core.settings import RandomSeed, require_count
from ..ask.mechanisms import MNAR, Mechanism, as_mechanism
from ..ask.query import Names, as_names
from ..categorical.copies import Copies
from ..data.collinear import grains
from ..data.impossible import stated_rules, variables_of
from ..data.limits import MOST_COMPLETED_CELLS, MOST_VARIABLES, require_room
from ..data.read import Files, as_source, read_frame
from ..data.read.levels import ColumnRules
from ..data.read.measurements import Grained, numbers_in, stated_limits
from ..factors.tuning import FEW_LEVELS, HEAVY_TAILS
from ..table.incomplete import IncompleteTable
from .clusters import in_two_levels
from .columns import answers_of, fault_of, has_numbers, refuse_columns


def impute(
    data: Any,
    copies: int = 20,
    *,
    mechanism: Mechanism | None = None,
    exclude: Names | None = None,
    numeric: Names | Mapping[str, Any] | None = None,
    categorical: Names | None = None,
    levels: Mapping[str, Sequence[Any]] | None = None,
    impossible: Sequence[Mapping[str, Any]] | None = None,
    missing: Any = None,
    clusters: str | None = None,
    strata: str | None = None,
    survey_weights: str | None = None,
    encoding: str | None = None,
    header_rows: int | None = None,
    random_seed: RandomSeed = None,
    progressbar: bool = True,
    timeout: float | None = None,
) -> Copies:
    """Completed copies of a data frame, from one joint model of all its columns.

    Numbers, dates and ordered Categoricals are numeric if they have more than four different
    values. All other columns are categorical. Print the result to see what was decided.

    Parameters
    ----------
    data : DataFrame or path
    copies : int
    mechanism : MCAR, MAR or MNAR, default MAR()
        A column with odds, shares or ``levels`` is categorical, and one with a shift is numeric.
    exclude : str or list of str, optional
        Columns to copy as they are, such as an id. They predict nothing.
    numeric, categorical : list of str, optional
        Columns whose type is not the one decided. ``numeric`` may give limits, as in a table.
    clusters, strata, survey_weights : str, optional
        The columns of a design, which are then predictors. Analyse each copy under that design.
    levels, impossible, missing, encoding, header_rows
        As for ``IncompleteTable``.
    random_seed, progressbar, timeout
        As for ``IncompleteTable.fit``.

    Returns
    -------
    list of DataFrame
        With the index, columns and dtypes of the data. It also has ``variables``, ``diagnostics``
        and ``idata``.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"age": [30, 41, None, 25, 62, 58] * 5, "ill": [*"nnyny", None] * 5})
    >>> copies = bp.impute(frame, copies=5, random_seed=1)
    >>> print(len(copies), copies[0].isna().sum().sum(), copies.variables["type"].tolist())
    5 0 ['numeric', 'categorical']
    """
    mechanism, data = as_mechanism(mechanism), as_source(data, encoding, header_rows)
    require_count("copies", copies)
    with progress("Imputing", progressbar, timeout):
        frame, limits = read_frame(data), stated_limits(numeric)
        header, groups = [*map(str, frame.columns)], as_names([*filter(None, (strata, clusters))])
        stated = mechanism.statements if isinstance(mechanism, MNAR) else ()
        by_level = {*as_names(categorical), *groups, *(one.variable for one in stated)}
        by_level |= {*map(str, levels or ())}
        limits = {one.name: None for one in getattr(mechanism, "amounts", ())} | limits
        for name in (*as_names(exclude), *limits, *sorted(by_level), *as_names(survey_weights)):
            if name not in header:
                raise DataError(unknown_choice("column", name, header))
            if (name in as_names(exclude)) + (name in limits) + (name in by_level) > 1:
                raise DataError(f"{name!r} can be only one of excluded, numeric and categorical.")
        kept = [at for at, name in enumerate(header) if name and name not in as_names(exclude)]
        remedy = f"Leave some out with {keyword('exclude')}."
        require_room(len(kept), MOST_VARIABLES, "The frame has {} columns to impute", remedy)
        what, remedy = "The frame has {} cells", f"Impute it in parts. {remedy}"
        require_room(len(kept) * len(frame), MOST_COMPLETED_CELLS, what, remedy)
        faults, ruled = {}, variables_of(stated_rules(impossible))
        for at in (at for at in kept if header[at] not in (*limits, *groups)):
            name = header[at]
            own = missing.get(name) if isinstance(missing, Mapping) else missing
            answers = answers_of(frame.iloc[:, at], own, isinstance(data, Files))
            if name in ruled and any(isinstance(one, str) for one in getattr(answers, "index", ())):
                by_level.add(name)  # a rule names ordered words by their labels
            if fault := fault_of(name, answers, len(frame), name in by_level):
                faults[name] = fault
            elif has_numbers(answers) and len(answers) > FEW_LEVELS and name not in by_level:
                limits[name] = None
        refuse_columns(faults, as_names(exclude))
        reading: dict[str, Any] = {"missing": missing, "levels": levels, "numeric": limits}
        design: dict[str, Any] = {"strata": strata, "clusters": clusters, "impossible": impossible}
        table = IncompleteTable(data, [header[at] for at in kept], **reading, **design)
        if close := _grains_of(table, frame):
            reading["numeric"] = Grained(limits)
            reading["numeric"].grains = close
            table = IncompleteTable(data, [header[at] for at in kept], **reading, **design)
        if table.cases.cluster_level.keys() & table.cases.incomplete:
            return in_two_levels(table, reading, design, mechanism, copies, random_seed)
        return table.impute(mechanism, copies, random_seed=random_seed)


def _grains_of(table: IncompleteTable, frame: pd.DataFrame) -> dict[str, float]:
    source, header, numbers = table._source, [*map(str, frame.columns)], {}
    assert source is not None
    for name in table.cases.scales:
        rules = ColumnRules(name, source.missing[name], None, isinstance(source.data, Files))
        numbers[name] = numbers_in(frame.iloc[:, header.index(name)], rules)[0]
    own = pd.DataFrame(numbers)
    # On its values' own scale, a skewed column's far blanks need a user's model to hold them.
    return grains(own.loc[:, own.kurt() + 3 <= HEAVY_TAILS])
