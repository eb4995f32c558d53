"""Completed copies of a data frame, as a list that can say how they were made."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ...core.display import Report, Reported
from ...core.errors import DataError
from ..ask.mechanisms import MNAR, Mechanism
from ..ask.naming import as_dataset
from ..data.cases import MISSING, Cases
from ..data.read.measurements import is_ranked
from ..data.read.tally import find_columns
from ..factors.tuning import FEW_LEVELS
from .estimator import Copying

if TYPE_CHECKING:
    import xarray as xr


class Copies(Reported, list[pd.DataFrame]):
    """A list of completed frames. Printed, it shows how each column was treated.

    Attributes
    ----------
    variables : DataFrame
        For each: its ``type``, the ``values`` that a blank could take, and its ``blanks``.
    diagnostics : Convergence or None
        The worst R-hat and effective sample size, if the completions were sampled.
    """

    def __init__(
        self,
        frames: Iterable[pd.DataFrame],
        cases: Cases,
        mechanism: Mechanism,
        prior: str,
        copying: Copying,
        blanks: np.ndarray,
    ) -> None:
        super().__init__(frames)
        self.diagnostics, self._chains = copying[1:]
        index = pd.Index(cases.variables, name="variable")
        columns = (self[0].iloc[:, at] for at in find_columns(list(self[0]), cases.variables))
        rows = [_treatment(cases, name, one) for name, one in zip(index, columns, strict=True)]
        self.variables = pd.DataFrame(rows, index, ["type", "values"])
        self.variables["blanks"] = (cases.counts @ (cases.codes == MISSING)).astype(np.int64)
        self._blanks = blanks
        self._title = f"copies of {cases.total:,} cases, imputed under {mechanism!r}"
        self._notes = [prior, cases.design.description, *cases.notes]
        if isinstance(mechanism, MNAR):
            self._notes.append(
                "The departure from MAR is your assumption: the data cannot check it."
            )
        if self.diagnostics is not None:
            self._notes.append(f"Chains: {self.diagnostics}.")

    @property
    def idata(self) -> "xr.DataTree":
        """The chains' draws of each incomplete variable's shares or mean under MAR, for ArviZ."""
        import xarray as xr

        if self.diagnostics is None:
            raise AttributeError("These copies have no idata: they are independent, with no chain.")
        return xr.DataTree.from_dict({"posterior": as_dataset(self._chains())})

    def with_blanks(self) -> pd.DataFrame:
        """The rows of a copy, with NaN for each value that was imputed."""
        if len(self[0]) != len(self._blanks):
            raise DataError("With count=, the copies' rows are no longer those of the data.")
        return self[0].mask(self._blanks)

    def _report(self) -> Report:
        return Report(f"{len(self):,} {self._title}", self.variables, [*filter(None, self._notes)])


def _treatment(cases: Cases, name: str, column: pd.Series) -> tuple[str, str]:
    levels = cases.levels[name]
    if name not in cases.scales:
        is_ordered = cases.ranks(name) is not None and len(levels) > FEW_LEVELS
        kind = "groups" if name in cases.grouping else "ordered" if is_ordered else "categorical"
        return kind, f"{len(levels):,} level{'s' * (len(levels) > 1)}"
    if is_ranked(column):
        return "numeric", "those recorded"
    low, high, *_ = scale = cases.scales[name]
    ends = f"{low:g} to {high:g}" if high < np.inf else f"{low:g} or more"
    ends = ends if low > -np.inf else f"up to {high:g}" if high < np.inf else "any"
    return "numeric", ends + ", whole" * scale.is_whole
