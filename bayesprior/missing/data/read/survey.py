"""From the columns that describe a survey to its design."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ....core.alignment import in_order
from ....core.errors import DataError, keyword
from ..design import FEWEST_CLUSTERS, Design, Replicates, StratifiedUnits
from ..labels import as_label, as_tuple, loose_key
from ..limits import MOST_NAMED
from ..replicates import check_replicates
from .levels import LOOKS_MISSING
from .tally import RawTally, require_name

_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_REPLICATES = keyword("replicate_weights")


@dataclass
class DesignColumns:
    """The keywords of a table or network that describe the design, beside ``survey_weights``."""

    strata: Any = None
    clusters: Any = None
    replicate_weights: Any = None
    replicate_scale: Any = None
    degrees_of_freedom: Any = None
    fpc: Any = None

    @property
    def ids(self) -> dict[str, str]:
        """The columns of labels, by the keyword that named them."""
        named = {"strata": self.strata, "clusters": self.clusters, "fpc": self.fpc}
        return {role: str(name) for role, name in named.items() if name is not None}

    @property
    def grouping(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for role, name in self.ids.items() if role != "fpc"))

    def __post_init__(self) -> None:
        for role in self.ids:
            require_name(role, getattr(self, role), " Of several stages, give the first.")
        freedom, given = keyword("degrees_of_freedom"), self.replicate_weights
        if not isinstance(self.degrees_of_freedom, Real | None):
            raise DataError(f"{freedom} must be a number.")
        if self.degrees_of_freedom is not None and not self.ids and given is None:
            raise DataError(f"{freedom} needs strata, clusters or replicate weights.")
        if given is None and self.replicate_scale is not None:
            raise DataError(f"{keyword('replicate_scale')} needs {_REPLICATES}.")
        names = () if given is None else as_tuple(given)
        self.replicates = tuple(map(str, names))
        if given is not None:
            self._check_replicates(names)

    def _check_replicates(self, names: Sequence[Any]) -> None:
        given, scale = self.replicate_weights, self.replicate_scale
        is_unordered = isinstance(given, Set) and isinstance(scale, Sequence | np.ndarray)
        if isinstance(given, str | pd.DataFrame) or not names or is_unordered:
            raise DataError(f"{_REPLICATES} takes a list of the names of columns.")
        if self.ids:
            raise DataError(f"{_REPLICATES} already hold the strata, clusters and fpc: drop those.")
        scale = np.ravel(in_order(scale, names, "replicate_scale"))
        self.replicate_scale = scale = pd.to_numeric(scale, errors="coerce").astype(float)
        if len(scale) not in (1, len(names)) or not all(np.isfinite(scale) & (scale > 0)):
            raise DataError(
                f"Give {keyword('replicate_scale')}, the positive factor on the sum of the "
                "replicates' squared deviations, or one for each. With R replicates it is 1/R for "
                "BRR and the bootstrap, (R-1)/R for a jackknife, and 4/R for successive "
                "differences or Fay's method at 0.5."
            )

    def design(
        self, tally: RawTally, pattern: np.ndarray, answers: Sequence[str], from_file: bool
    ) -> Design | None:
        """The design, given the pattern of each row of the tally, or -1 where it holds no case."""
        totals, patterns = tally.totals[pattern >= 0], pattern.max() + 1
        if self.replicates:
            return self._replicate_design(tally, pattern)
        if not self.ids:
            return None
        ids = {
            role: _numbered(tally, name, role, pattern >= 0, from_file, name in answers)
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
        fraction = self._fraction(*ids["fpc"], stratum[unit], drawn) if "fpc" in ids else 0 * drawn
        return StratifiedUnits(
            *self._described(drawn, labels, fraction),
            *np.divmod(entries, patterns),
            np.bincount(entry, weights),
            stratum,
            size,
            spread,
            "clusters" in ids,
            fraction,
        )

    def _fraction(
        self, codes: np.ndarray, texts: Sequence[str], stratum: np.ndarray, drawn: np.ndarray
    ) -> np.ndarray:
        """The share of each stratum that was drawn, from such shares or the population's sizes."""
        has_shares = any(text.startswith(("0.", "0,")) for text in texts)  # so 1.000 is one too
        for text in filter(_THOUSANDS_OR_DECIMALS.fullmatch, () if has_shares else texts):
            raise DataError(f"{self.fpc!r} holds {text!r}. Write it with no thousands separator.")
        values = pd.to_numeric([text.replace(",", ".") for text in texts], errors="coerce")[codes]
        stated = np.empty(len(drawn))
        stated[stratum] = values
        fraction = stated if (stated <= 1).all() else drawn / np.maximum(stated, 1e-300)
        if not ((stated[stratum] == values).all() and ((fraction >= 0) & (fraction <= 1)).all()):
            raise DataError(
                f"{keyword('fpc')} names a column with one number for each stratum: the "
                f"population's {'cases' if self.clusters is None else 'clusters'}, which are at "
                f"least those drawn, or else the share of them that was drawn. {self.fpc!r} is not."
            )
        return fraction

    def _described(
        self, drawn: np.ndarray, labels: Sequence[Any], fraction: np.ndarray
    ) -> tuple[str, float]:
        kind = "cluster" if self.clusters is not None else "case"
        text = f"{drawn.sum():,.0f} {kind}s"
        if self.strata is not None:
            text += f" in {len(drawn):,} strata"
        if fraction.any():
            text += " of a finite population"
        text, freedom = self._with_freedom(text, drawn.sum() - len(drawn))
        if lonely := [*map(str, compress(labels, (drawn == 1) & (fraction < 1)))]:
            named = ", ".join(lonely[:MOST_NAMED])
            more = ", ..." if len(lonely) > MOST_NAMED else ""
            text += (
                f" A stratum with one {kind} is compared with the whole sample, which overstates "
                f"its variance: {named}{more}."
            )
        return text, freedom

    def _replicate_design(self, tally: RawTally, pattern: np.ndarray) -> Design:
        weights, _, *replicates = (np.bincount(pattern + 1, one)[1:] for one in tally.totals.T[1:])
        check_replicates(self.replicates, np.sum(replicates, axis=1) / weights.sum(), tally.traits)
        scale = self.replicate_scale * np.ones(len(replicates))
        described = self._with_freedom(f"{len(replicates)} replicate weights", len(replicates) - 1)
        return Replicates(*described, np.sqrt(scale)[:, None] * (replicates - weights), scale)

    def _with_freedom(self, text: str, default: float) -> tuple[str, float]:
        freedom = float(default if self.degrees_of_freedom is None else self.degrees_of_freedom)
        if not min(freedom, default) >= FEWEST_CLUSTERS - 1:
            raise DataError(
                f"The design is too small to give a variance: {text} leave "
                f"{min(freedom, default):g} degrees of freedom, and {FEWEST_CLUSTERS - 1} "
                "are needed. Merge strata, and pass the whole survey: given= picks a subgroup."
            )
        return f"Design: {text}; {freedom:,.0f} degrees of freedom.", freedom


def _numbered(
    tally: RawTally, name: str, role: str, kept: np.ndarray, from_file: bool, is_answer: bool
) -> tuple[np.ndarray, list[Any]]:
    """A column's ids as numbers, in an order that does not depend on the rows', and their text."""
    codes, values = pd.factorize(tally.answers[name][kept])
    texts = [str(as_label(value)).strip() for value in values]
    no_id: set[Any] = {""}
    if from_file:  # where 7 and 7.0 are one id
        no_id |= {*map(loose_key, tally.missing.get(name) or ())}
        texts = [text.removesuffix(".0") for text in texts]
        doubtful = () if tally.missing.get(name) == [] or is_answer else LOOKS_MISSING - no_id
        for text in (text for text in texts if loose_key(text) in doubtful):
            raise DataError(
                f"{name!r} holds {text!r}. If that is a blank, fill it in; if it is a name, pass "
                f"{keyword('missing', {name: []})}."
            )
        spellings: dict[Any, str] = {}
        for text in (text for text in texts if any(map(str.isalpha, text))):
            if (first := spellings.setdefault(loose_key(text), text)) != text:
                raise DataError(
                    f"{name!r} holds {first!r} and {text!r}, which differ only in letter case, "
                    "spaces or encoding. Spell them alike if they are one id, or else pass a frame."
                )
    is_blank = np.array([loose_key(text) in no_id for text in texts] + [True])[codes]
    if is_blank.any():
        raise DataError(
            f"{name!r} is blank in {tally.totals[kept, 0][is_blank].sum():,.0f} cases, but "
            f"{keyword(role)} must place every case. Fill it in, or drop the rows that were not "
            "sampled."
        )
    labels, numbers = np.unique(texts, return_inverse=True)
    return numbers[codes], labels.tolist()
