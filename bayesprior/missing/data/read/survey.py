"""From the columns that describe a survey to its design."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ....core.errors import DataError, Keyword
from ..design import Design, Replicates, StratifiedUnits
from ..labels import as_label, loose_key
from .levels import LOOKS_MISSING
from .tally import RawTally
from .thresholds import FEWEST_DEGREES_OF_FREEDOM, REPLICATE_TOTAL_WITHIN

_MOST_STRATA_NAMED = 5


@dataclass(frozen=True)
class DesignColumns:
    """The keywords of a table or network that describe the design, beside ``survey_weights``."""

    strata: Any = None
    clusters: Any = None
    replicate_weights: Any = None
    replicate_scale: Any = None
    degrees_of_freedom: Any = None

    @property
    def ids(self) -> dict[str, str]:
        """The columns of labels, by the keyword that named them."""
        named = {"strata": self.strata, "clusters": self.clusters}
        return {role: str(name) for role, name in named.items() if name is not None}

    @property
    def replicates(self) -> tuple[str, ...]:
        return () if self.replicate_weights is None else tuple(map(str, self.replicate_weights))

    def check(self, survey_weights: str | None) -> None:
        for role in self.ids:
            if pd.api.types.is_list_like(getattr(self, role)):
                raise DataError(
                    Keyword(role),
                    " takes the name of one column. Of a sample in several stages, give the first.",
                )
        if self.degrees_of_freedom is not None:
            if not isinstance(self.degrees_of_freedom, Real):
                raise DataError(Keyword("degrees_of_freedom"), " must be a number.")
            if not self.ids and self.replicate_weights is None:
                raise DataError(
                    Keyword("degrees_of_freedom"), " needs strata, clusters or replicate weights."
                )
        if self.replicate_weights is not None:
            self._check_replicates(survey_weights)
        elif self.replicate_scale is not None:
            raise DataError(
                Keyword("replicate_scale"), " needs ", Keyword("replicate_weights"), "."
            )

    def _check_replicates(self, survey_weights: str | None) -> None:
        replicates = Keyword("replicate_weights")
        if not pd.api.types.is_list_like(self.replicate_weights) or not self.replicates:
            raise DataError(replicates, " takes a list of the names of columns.")
        if self.ids:
            raise DataError(replicates, " already hold the strata and clusters: leave those out.")
        if survey_weights is None:
            raise DataError(replicates, " need the full sample's ", Keyword("survey_weights"), ".")
        scale = pd.to_numeric(np.ravel(self.replicate_scale), errors="coerce").astype(float)
        if len(scale) not in (1, len(self.replicates)) or not all(np.isfinite(scale) & (scale > 0)):
            raise DataError(
                "Give ",
                Keyword("replicate_scale"),
                ", the positive factor on the sum of the replicates' squared deviations, or one "
                "for each. With R replicates it is 1/R for BRR and the bootstrap, (R-1)/R for a "
                "jackknife, and 4/R for successive differences or Fay's method at 0.5.",
            )

    def design(self, tally: RawTally, pattern: np.ndarray, from_file: bool) -> Design | None:
        """The design, given the pattern of each row of the tally, or -1 where it holds no case."""
        totals, patterns = tally.totals[pattern >= 0], pattern.max() + 1
        if self.replicates:
            return self._replicate_design(totals, pattern[pattern >= 0], patterns)
        if not self.ids:
            return None
        ids = {
            role: _numbered(tally, name, role, pattern >= 0, from_file)
            for role, name in self.ids.items()
        }
        pattern = pattern[pattern >= 0]
        counts, weights, squares = np.broadcast_to(totals, (len(totals), 3)).T
        stratum, labels = ids.get("strata", (np.zeros(len(totals), dtype=np.intp), [""]))
        within = ids["clusters"][0] if "clusters" in ids else pattern
        keys, unit = np.unique(stratum * (within.max() + 1) + within, return_inverse=True)
        stratum = keys // (within.max() + 1)
        size: np.ndarray = np.ones(len(keys))
        spread: np.ndarray = np.zeros(patterns)
        if "clusters" not in ids:
            size = np.bincount(unit, counts)
            excess = np.bincount(unit, squares) - np.bincount(unit, weights) ** 2 / size
            spread = np.bincount(keys % patterns, np.maximum(excess, 0), patterns)
        entries, entry = np.unique(unit * patterns + pattern, return_inverse=True)
        drawn = np.bincount(stratum, size)
        return StratifiedUnits(
            *self._described(drawn, labels),
            *np.divmod(entries, patterns),
            np.bincount(entry, weights),
            stratum,
            size,
            spread,
            "clusters" in ids,
        )

    def _described(self, drawn: np.ndarray, labels: Sequence[Any]) -> tuple[str, float]:
        kind = "cluster" if self.clusters is not None else "case"
        text = f"{drawn.sum():,.0f} {kind}s"
        if self.strata is not None:
            text += f" in {len(drawn):,} strata"
        text, freedom = self._with_freedom(text, drawn.sum() - len(drawn))
        if lonely := [str(labels[at]) for at in np.flatnonzero(drawn == 1).tolist()]:
            named = ", ".join(lonely[:_MOST_STRATA_NAMED])
            more = ", ..." if len(lonely) > _MOST_STRATA_NAMED else ""
            text += (
                f" A stratum with one {kind} is compared with the whole sample, which overstates "
                f"its variance: {named}{more}."
            )
        return text, freedom

    def _replicate_design(self, totals: np.ndarray, pattern: np.ndarray, patterns: int) -> Design:
        weights, _, *replicates = (np.bincount(pattern, one, patterns) for one in totals.T[1:])
        ratio = np.mean(replicates, axis=0).sum() / weights.sum()
        if abs(ratio - 1) > REPLICATE_TOTAL_WITHIN:
            raise DataError(
                f"The replicate weights add up to {ratio:.3g} times the survey weights. Each must "
                "be a whole weight on the same scale; multiply a factor by the survey weight."
            )
        scale = np.array(self.replicate_scale, dtype=float).reshape(-1, 1)
        described = self._with_freedom(f"{len(replicates)} replicate weights", len(replicates) - 1)
        return Replicates(*described, np.sqrt(scale) * (np.array(replicates) - weights))

    def _with_freedom(self, text: str, default: float) -> tuple[str, float]:
        freedom = float(default if self.degrees_of_freedom is None else self.degrees_of_freedom)
        if not min(freedom, default) >= FEWEST_DEGREES_OF_FREEDOM:
            raise DataError(
                f"The design is too small to give a variance: {text} leave "
                f"{min(freedom, default):g} degrees of freedom, and {FEWEST_DEGREES_OF_FREEDOM} "
                "are needed. Merge strata, and pass the whole survey: given= picks a subgroup."
            )
        return f"Design: {text}; {freedom:,.0f} degrees of freedom.", freedom


def _numbered(
    tally: RawTally, name: str, role: str, kept: np.ndarray, from_file: bool
) -> tuple[np.ndarray, list[Any]]:
    """A column's ids as numbers, in an order that does not depend on the rows', and their text."""
    codes, values = pd.factorize(tally.answers[name][kept])
    texts = [str(as_label(value)).strip() for value in values]
    no_id: set[Any] = {""}
    if from_file:  # where 7 and 7.0 are one id
        no_id |= {*LOOKS_MISSING, *map(loose_key, tally.missing.get(name) or ())}
        texts = [text.removesuffix(".0") for text in texts]
    is_blank = np.array([loose_key(text) in no_id for text in texts] + [True])[codes]
    if is_blank.any():
        raise DataError(
            f"{name!r} is blank in {tally.totals[kept, 0][is_blank].sum():,.0f} cases, but ",
            Keyword(role),
            " must place every case. Fill it in, or drop the rows that were not sampled.",
        )
    labels, numbers = np.unique(texts, return_inverse=True)
    return numbers[codes], labels.tolist()
