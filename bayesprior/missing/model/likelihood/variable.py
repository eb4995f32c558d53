"""One variable of a model that has blanks: an observed one, or a covariate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph import Variable

from ....core.alignment import Dimension, Labelled
from ....core.errors import ModelError
from ....density.coordinates import is_discrete
from ....density.model.families import family
from ....density.model.graphs import manifold
from ...data.coding import Coding
from ..columns import Covariate
from ..trial.arguments import spread
from ..trial.rows import LongRows


@dataclass(frozen=True, eq=False)
class IncompleteVariable:
    """``data`` has NaN at the blanks, and ``columns`` is their place among all of the model's.

    A ``covariate`` has no distribution in the model, and so no ``recorded`` variable. If it has one
    value a group, its ``dimensions`` are still the rows'. ``rows`` are those of a long file.
    """

    name: str
    recorded: Variable | None
    unobserved: Variable
    data: np.ndarray
    columns: slice
    dimensions: Sequence[Dimension]
    coding: Coding
    covariate: Covariate | None = None
    rows: LongRows | None = None

    @cached_property
    def blank(self) -> np.ndarray:
        return np.isnan(self.data)

    @property
    def count(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def answers(self) -> np.ndarray:
        return self.data[~self.blank]

    @property
    def is_discrete(self) -> bool:
        return self.covariate.levels is not None if self.covariate else is_discrete(self.unobserved)

    @property
    def term_names(self) -> list[str]:
        """The terms that hold the blanks' own density."""
        shared = [self.recorded.name] if self.recorded is not None and self.shares_a_term else []
        return [self.unobserved.name, *shared]

    def along(self, given: Any, what: str) -> np.ndarray:
        """An argument in the order of the dimensions, and with values for any absent rows."""
        if self.rows:
            return spread(self.rows, given, what)
        return Labelled.of(given).along(self.dimensions, what)

    def by_entry(self, array: np.ndarray) -> np.ndarray:
        """For a covariate with one value a group, each group's mean or first of a row's values."""
        own = self.covariate
        if own is None or own.group is None or array.shape != own.entries.shape:
            return array
        if array.dtype.kind != "f":
            return array[own.rows]
        return np.bincount(own.entries, array) / np.bincount(own.entries)

    def joined(self, model: pm.Model) -> Variable:
        """The recorded values and the blanks together, in some copy of the model."""
        if not self.covariate:
            return model[self.name]
        return pt.constant(np.nan_to_num(self.data))[self.blank].set(model[self.unobserved.name])

    @property
    def shares_a_term(self) -> bool:
        """Whether PyMC could not give the blanks and the recorded values distributions apart."""
        return isinstance(self.unobserved.owner.op, PartialObservedRV)

    @property
    def family(self) -> str:
        return family(self.distribution.owner.op)

    @property
    def is_gaussian(self) -> bool:
        return self.shares_a_term and self.family == "MvNormal"

    @property
    def is_multivariate(self) -> bool:
        return self.distribution.owner.op.ndim_supp > 0

    @property
    def is_composition(self) -> bool:
        """Whether the entries of a row are tied, as by their sum, so that none can vary alone."""
        is_counts = self.is_discrete and self.is_multivariate
        return is_counts or bool(manifold(self.distribution))

    def refusal_as_composition(self) -> ModelError:
        return ModelError(
            f"The entries in a row of {self.name!r} have a fixed sum, so one blank cannot vary "
            "alone. Only an outcome that is Multinomial, DirichletMultinomial or Dirichlet is "
            "served, under MAR. Otherwise, write each cell given those before it."
        )

    @property
    def distribution(self) -> Variable:
        """That of the blanks; or of the whole variable, if they share a term with the rest."""
        return self.unobserved.owner.inputs[0] if self.shares_a_term else self.unobserved
