"""A population's known margins, and the factors that bring a sample's weights to them.

References
----------
Deming, W. E. and Stephan, F. F. (1940). On a least squares adjustment of a sampled frequency table
when the expected marginal totals are known. Annals of Mathematical Statistics 11.
Deville, J.-C. and Särndal, C.-E. (1992). Calibration estimators in survey sampling. JASA 87.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ...core.dirichlet import TINY
from ...core.errors import DataError, unknown_choice
from ..data.cases import MISSING, Cases
from ..data.labels import Label, as_label, find_level
from ..data.limits import MOST_COUNTS, MOST_STEPS, NEGLIGIBLE
from ..data.weights import scaled_weights
from .query import Query, as_names


class Margin(NamedTuple):
    variables: tuple[str, ...]
    shares: np.ndarray  # with an axis for each variable


@dataclass(frozen=True, eq=False)
class Population:
    """One margin post-stratifies, and several rake. ``empty`` counts its cells with no case."""

    margins: tuple[Margin, ...]
    empty: int = 0

    @classmethod
    def parse(cls, stated: Any, cases: Cases, can_model: bool) -> Self:
        """``can_model`` says whether a regression may stand for the cells with no case."""
        series = _counts(stated, cases)
        margins, empty = zip(
            *(_margin(x, cases, can_model and len(series) == 1) for x in series), strict=True
        )
        return cls(margins, sum(empty))

    @property
    def is_modelled(self) -> bool:
        return self.empty > 0

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for one in self.margins for name in one.variables))

    def describe(self) -> str:
        verb = "Raked" if len(self.margins) > 1 else "Post-stratified"
        margins = "; ".join(" by ".join(one.variables) for one in self.margins)
        text = f"{verb} to the population's {margins}."
        return text + self.is_modelled * (
            f" No case is in {self.empty:,} of its cells, so the answers are modelled: they rest "
            "on a multilevel regression (MRP)."
        )

    def joint(self, query: Query) -> Query:
        """The shares of all the cells that a query needs, with the population's variables first."""
        if query.intervened:
            raise DataError(
                "do= is for a network's own fit. Here, adjust= standardises a contrast."
            )
        names = tuple(dict.fromkeys((*self.variables, *query.unadjusted.variables)))
        unmerged = {name: tuple(range(len(own))) for name, own in query.merged.items()}
        return Query.parse({**query.levels, **unmerged}, names)

    def weighted(self, cases: Cases) -> tuple[Cases, np.ndarray]:
        """The cases, and the factor on each one's weight. An empty cell gets a blank case."""
        (names, shares), mass = self.margins[0], scaled_weights(cases)[0]
        if self.is_modelled:
            is_empty = shares > 0
            is_empty[tuple(cases.columns(names)[mass > 0].T)] = False
            codes = np.full((is_empty.sum(), len(cases.variables)), MISSING, cases.codes.dtype)
            codes[:, [*map(cases.axis, names)]] = np.argwhere(is_empty)
            cases = cases.with_more(codes)
        mass = scaled_weights(cases)[0]
        return cases, self.factors(cases.columns(self.variables), mass[:, None])[:, 0]

    def share_of_prior(self, query: Query) -> float:
        """Next to none, where the margins themselves give the answer."""
        is_known = any(set(query.variables) <= set(one.variables) for one in self.margins)
        return NEGLIGIBLE if is_known else 1.0

    def _indicators(self, codes: np.ndarray) -> list[Any]:
        """For each margin, which of its entries (entry, cell) holds each cell."""
        from scipy.sparse import csc_array

        found, cells = [], len(codes)
        for variables, shares in self.margins:
            columns = codes[:, [self.variables.index(name) for name in variables]]
            place = np.ravel_multi_index(tuple(columns.T), shares.shape)
            layout = (np.ones(cells), place, np.arange(cells + 1))
            found.append(csc_array(layout, (shares.size, cells)))
        return found

    def factors(self, codes: np.ndarray, mass: np.ndarray) -> np.ndarray:
        """What to multiply each column of masses (cell, k) by. ``codes`` are of ``variables``."""
        factors, total = np.ones_like(mass), mass.sum(axis=0)
        pairs = list(zip(self._indicators(codes), self.margins, strict=True))
        for _ in range(MOST_STEPS):
            gap = 0.0
            for indicator, margin in pairs:
                found, aim = indicator @ (mass * factors) / total, margin.shares.reshape(-1, 1)
                gap = max(gap, np.abs(found - aim).max())
                factors *= indicator.T @ (aim / np.maximum(found, TINY))
            if gap < NEGLIGIBLE:
                return factors
        raise DataError(
            "Raking does not settle: no weighting of these cases has all the margins. Check that "
            "they agree with each other, or merge rare levels."
        )

    def explained(self, codes: np.ndarray, mass: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """The fit (cell, k) on the margins of values whose weighted totals by cell are given."""
        from scipy.sparse import diags_array, vstack

        design = vstack(self._indicators(codes)).tocsr()
        if len(self.margins) == 1:
            return design.T @ (design @ totals / np.maximum(design @ mass, TINY)[:, None])
        products = (design @ diags_array(mass) @ design.T).toarray()
        return design.T @ np.linalg.lstsq(products, design @ totals, rcond=1e-11)[0]

    def to_saved(self) -> list[Any]:
        return [[variables, shares.tolist(), self.empty] for variables, shares in self.margins]

    @classmethod
    def from_saved(cls, saved: Sequence[Any]) -> Self:
        margins = tuple(Margin(tuple(names), np.array(shares)) for names, shares, *_ in saved)
        return cls(margins, *saved[0][2:])


def unseen_levels(stated: Any, cases: Cases) -> dict[str, list[Label]]:
    """The labels in a population's one margin that no case has, such as a small state."""
    (counts, *others), found = _counts(stated, cases), {}
    for axis, name in enumerate(as_names(counts.index.names)):
        if name in cases.levels and name not in (*cases.scales, *cases.ordered) and not others:
            labels = map(as_label, counts.index.unique(axis).dropna())
            found[name] = [one for one in labels if find_level(cases.levels[name], one) is None]
    return {name: labels for name, labels in found.items() if labels}


def _counts(stated: Any, cases: Cases) -> list[pd.Series]:
    if isinstance(stated, Mapping) and stated:
        return [_named(one, as_names(names), cases) for names, one in stated.items()]
    if isinstance(stated, pd.DataFrame | pd.Series):
        return [_as_series(stated, cases)]
    raise DataError(
        "population must be a frame of counts by some variables, or a dict of margins such "
        f"as {{'sex': {{'F': 51, 'M': 49}}}}; got {stated!r}."
    )


def _named(counts: Any, names: tuple[str, ...], cases: Cases) -> pd.Series:
    if not isinstance(counts, Mapping | pd.Series):
        raise DataError(f"The margin of {', '.join(names)} must be a dict of level to count.")
    series = pd.Series(counts)
    if series.index.nlevels != len(names):
        raise DataError(f"Each count of the margin {list(names)} needs one level of each.")
    if set(series.index.names) == set(names):
        return series
    for own, name in zip(series.index.names, names, strict=True):
        if own != name and own in cases.levels:
            raise DataError(f"The margin of {name!r} is labelled by {own!r}, another variable.")
    return series.rename_axis(list(names))


def _as_series(stated: pd.DataFrame | pd.Series, cases: Cases) -> pd.Series:
    if isinstance(stated, pd.Series):
        return stated
    frame = stated.reset_index(drop=not any(stated.index.names))
    names = [name for name in frame if str(name) in cases.levels]
    if not names or frame.shape[1] != len(names) + 1:
        others = [name for name in frame if name not in names]
        raise DataError(
            f"The population needs columns among the variables {list(cases.variables)}, and just "
            f"one other, of counts; its other columns are {others}."
        )
    return frame.set_index(names).iloc[:, 0]


def _margin(counts: pd.Series, cases: Cases, can_model: bool) -> tuple[Margin, int]:
    """With the number of its cells that no case has."""
    variables = as_names(counts.index.names)
    for name in variables:
        if name not in cases.levels:
            raise DataError(f"In the population: {unknown_choice('variable', name, cases.levels)}")
        if name in cases.continuous:
            raise DataError(
                f"{name!r} is numeric. Cut it into the population's bands (pandas.cut)."
            )
    shape = cases.sizes(variables)
    if math.prod(shape) > MOST_COUNTS:
        raise DataError(f"The population has too many cells by {list(variables)}: rake instead.")
    values = pd.to_numeric(counts, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (np.isfinite(values) & (values >= 0)).all() or not values.any():
        raise DataError(f"The population's counts by {list(variables)} must be numbers, 0 or more.")
    positions = []
    for axis, name in enumerate(variables):
        codes, labels = counts.index.get_level_values(axis).factorize(use_na_sentinel=False)
        positions.append(np.array([cases.level_index(name, label) for label in labels])[codes])
    shares, stated, sampled = np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, bool)
    np.add.at(shares, tuple(positions), values)
    stated[tuple(positions)] = True
    codes = cases.columns(variables)
    sampled[tuple(codes[(codes > MISSING).all(axis=1) & (scaled_weights(cases)[0] > 0)].T)] = True

    def cells(marked: np.ndarray) -> str:
        first = zip(variables, np.argwhere(marked)[0], strict=True)
        text = ", ".join(f"{name}={cases.levels[name][at]}" for name, at in first)
        return text + (f" (and {marked.sum() - 1:,} more cells)" if marked.sum() > 1 else "")

    if (unsampled := (shares > 0) & ~sampled).any() and not can_model:
        raise DataError(
            f"No case has {cells(unsampled)}, which the population holds. Merge levels, or rake to "
            "the separate margins by passing a dict. A regression can stand for empty cells only "
            "under the learnt prior and the default method, with one table of counts."
        )
    if (unstated := sampled & ~stated).any():
        raise DataError(f"The population has no count for {cells(unstated)}, which cases have.")
    # A group whose count is 0 still needs its own shares.
    shares = np.maximum(shares / shares.sum(), NEGLIGIBLE * sampled)
    return Margin(variables, shares), int(unsampled.sum())
