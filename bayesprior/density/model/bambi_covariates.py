"""A Bambi model's covariates, and how their blanks come to take the place of stand-ins."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr

from ...core.errors import ModelError
from .bambi_models import GROUP_DIM
from .editing import ModelEditor
from .formula_terms import ColumnTensor, TermGraphs


class DesignArray(NamedTuple):
    """An array that Bambi puts in its graph: the columns of some terms, each less its ``means``."""

    values: np.ndarray
    terms: list[Any]
    means: list[Any]


@dataclass(frozen=True, eq=False)
class BambiCovariates:
    """Those of a Bambi ``model`` that has every row of the ``frame``, as in the ``filled`` one.

    ``known_groups`` are the labels along each dimension of groups that the user's own model has.
    """

    model: Any
    frame: pd.DataFrame
    filled: pd.DataFrame
    means: Mapping[str, Any] = field(default_factory=dict)
    known_groups: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @property
    def _parts(self) -> list[Any]:
        return [*self.model.conditional_parameters.values()]

    @property
    def names(self) -> list[str]:
        return covariate_names(self.model, self.frame)

    @property
    def categorical(self) -> set[str]:
        """The columns that some term takes as labels, as C(x) does."""
        terms = [one for part in self._parts for one in _predictors(part)]
        own = [one for term in terms for one in getattr(term, "components", ())]
        columns = [getattr(one, "call", one) for one in own if one.kind == "categoric"]
        columns = [x.args[0] if getattr(x, "callee", "") in ("C", "S", "T") else x for x in columns]
        return {column.name for column in columns if hasattr(column, "name")}

    @property
    def groups(self) -> dict[str, np.ndarray]:
        terms = [term for part in self._parts for term in part.group_specific_terms.values()]
        return {t.term.factor.name: np.unique(t.group_index, return_inverse=True)[1] for t in terms}

    @property
    def grouping(self) -> set[str]:
        """The columns that name the groups of some effect."""
        terms = [term for part in self._parts for term in part.group_specific_terms.values()]
        return set().union(*(term.term.factor.var_names for term in terms))

    @property
    def labelled_columns(self) -> dict[str, np.ndarray]:
        """Those of the common terms, by the formula's names for them."""
        terms = [term for part in self._parts for term in part.common_terms.values()]
        arrays = [term.data.reshape(len(self.frame), -1).T for term in terms]
        pairs = zip(terms, arrays, strict=True)
        return {n: x for term, own in pairs for n, x in zip(term.term.labels, own, strict=False)}

    def insert(
        self, editor: ModelEditor, columns: Mapping[str, ColumnTensor], changed: Mapping[str, Any]
    ) -> None:
        """Make the model read these tensors wherever the frame has blanks, and other values of the
        ``changed`` columns."""
        filled, swaps = self.filled.assign(**changed), dict[Any, Any]()
        graphs = TermGraphs(filled, columns, changed)
        for part in self._parts:
            for name, term in part.hsgp_terms.items():
                if term.term.var_names & {*columns, *changed}:
                    raise ModelError(
                        f"The term {name!r} cannot have blanks, or another arm. Use a spline, bs()."
                    )
        for array in self._arrays():
            cells = np.arange(array.values.size).reshape(len(self.frame), -1)
            start, places, values, known = 0, [], [], array.values.astype(float).ravel()
            for term, mean in zip(array.terms, array.means, strict=True):
                width = np.size(term.data) // len(self.frame)
                if term.var_names & changed.keys():
                    own = np.reshape(term.eval_new_data(filled), (len(filled), -1))
                    if own.shape[1] != width:
                        raise ModelError(f"Write the term {term.name!r} out, as f + f:x for f/x.")
                    known[cells[:, start : start + width]] = own - mean
                names = sorted(term.var_names & columns.keys())
                if len(rows := np.flatnonzero(self.frame[names].isna().any(axis=1))):
                    places.append(cells[rows, start : start + width].ravel())
                    values.append((graphs.term(term, rows) - mean).reshape(places[-1].shape))
                start += width
            if not places and np.array_equal(known, array.values.ravel()):
                continue
            new = pt.constant(known)
            new = new[np.concatenate(places)].set(pt.concatenate(values)) if places else new
            if not (constants := editor.constants_equal_to(array.values)):
                raise ModelError(
                    f"New values of {array.terms[0].name!r} cannot be put into Bambi's model. Set "
                    "bmb.config['SPARSE_DOT'] to False."
                )
            swaps |= dict.fromkeys(constants, new)
        for old, new in swaps.items():  # only now, since the new graphs may hold equal constants
            editor.replace_constant(old, new)

    def for_predict(self, posterior: xr.Dataset) -> xr.Dataset:
        """Bambi's ``predict`` knows no group without a complete row, so their effects go apart."""
        for dim, known in self.known_groups.items():
            if dim in posterior.dims and (is_new := ~posterior.indexes[dim].isin(known)).any():
                effects = [name for name, draws in posterior.items() if dim in draws.dims]
                names = {name: f"{name}_new" for name in effects}
                names[dim] = dim.removesuffix(GROUP_DIM) + "_new_dim"
                new = posterior[effects].isel({dim: is_new}).rename(names)
                posterior = posterior.sel({dim: list(known)}).assign(new)
        return posterior

    def _arrays(self) -> Iterator[DesignArray]:
        for part in self._parts:
            if common := part.common_terms:
                values = np.column_stack([term.data for term in common.values()])
                means = [self.means.get(name, 0) for name in common]
                yield DesignArray(values, [term.term for term in common.values()], means)
            for term in part.offset_terms.values():
                yield DesignArray(term.data.squeeze(), [term.term], [0])
            for term in part.group_specific_terms.values():
                yield DesignArray(term.predictor, [term.term.expr], [0])


def _predictors(part: Any) -> list[Any]:
    formula = part.design.model
    return [*formula.common_terms, *(term.expr for term in formula.group_terms)]


def covariate_names(model: Any, frame: pd.DataFrame) -> list[str]:
    """The columns that some term reads, other than as its groups, in the frame's order."""
    terms = [one for part in model.conditional_parameters.values() for one in _predictors(part)]
    return [name for name in frame if any(name in term.var_names for term in terms)]
