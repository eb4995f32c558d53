"""A fit whose draws are reweighted, one by one, to a population's margins."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...core.errors import DataError
from ..policy import MOST_QUERY_VALUES
from ..query import Query
from .fit import Fit
from .population import Population

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, repr=False, eq=False)
class PostStratifiedFit(Fit):
    """The result of ``poststratify``. ``idata`` holds margins, as ``p_<variable>``.

    Attributes
    ----------
    base : Fit
        The fit to the sample as it was drawn.
    """

    base: Fit

    _kind = "poststratified"

    @classmethod
    def of(cls, base: Fit, population: Population) -> Self:
        fields = base.data, base.mechanism, base.method, base.idata, base.diagnostics
        fit = cls(*fields, base, population=population)
        return replace(fit, idata=fit._margins_as_idata())

    @property
    def _is_learnt(self) -> bool:
        return self.base._is_learnt

    @property
    def _is_linearised(self) -> bool:
        return self.base._is_linearised

    def _joint(self, query: Query) -> Query:
        assert self.population is not None
        if query.intervened:
            raise DataError(
                "do= is for a network's own fit. Here, adjust= standardises a contrast."
            )
        names = tuple(dict.fromkeys((*self.population.variables, *query.unadjusted.variables)))
        return self.data._query(names)

    def _reweighted(self, query: Query, joint: np.ndarray) -> np.ndarray:
        """From shares (..., 1, cell) of the joint query to those of ``query``."""
        assert self.population is not None
        cases, names = self.data.cases, self._joint(query).target
        shape = cases.sizes(self.population.variables)
        table = joint.reshape(-1, math.prod(shape), joint.shape[-1] // math.prod(shape))
        codes = np.indices(shape).reshape(len(shape), -1).T
        table = table * self.population.factors(codes, table.sum(axis=-1).T).T[..., None]
        return query.shares(table.reshape(*joint.shape[:-2], *cases.sizes(names)), names)

    def _shares(self, query: Query) -> np.ndarray:
        joint, sizes = self._joint(query), self.idata["posterior"].sizes
        if (values := joint.shape[1] * sizes["chain"] * sizes["draw"]) > MOST_QUERY_VALUES:
            raise DataError(
                f"With the population's variables this query needs {values:,} numbers; the limit "
                f"is {MOST_QUERY_VALUES:,}. Ask about fewer variables, or fit with fewer draws."
            )
        return self._reweighted(query, self.base._shares(joint))

    def _mode(self, query: Query) -> np.ndarray:
        return self._reweighted(query, self.base._mode(self._joint(query)))

    def _title(self) -> str:
        return self.base._title()

    def _is_damaged(self) -> bool:
        return self.base._is_damaged()

    def to_saved(self) -> "tuple[dict[str, Any], dict[str, xr.DataTree]]":
        assert self.population is not None
        header, trees = self.base.to_saved()
        return {"class": self._kind, "fit": header, "population": self.population.to_saved()}, trees
