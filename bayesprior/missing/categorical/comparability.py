"""Which models of incomplete data have an evidence, and which of them can be compared."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import ModelError
from ...density.model.marks import marks_of
from ..ask.mechanisms import MCAR, MNAR, Mechanism
from ..data.cases import MISSING, Cases
from .indicators import NO_EVIDENCE

_BELIEF = (
    "The data cannot tell MNAR from MAR, nor one MNAR mechanism from another: "
    "the weights among them are your belief, not a finding."
)


@dataclass(frozen=True)
class ComparabilityCheck:
    """Called with all the candidates: returns notes for the result, or refuses the comparison."""

    kind: type[Mechanism]
    depends_on_nothing: bool
    weighted: bool
    variables: frozenset[str]
    digest: bytes
    given: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, mechanism: Mechanism, cases: Cases, depends_on_nothing: bool
    ) -> "ComparabilityCheck":
        weighted, variables = cases.weights is not None, frozenset(cases.variables)
        return cls(
            type(mechanism), depends_on_nothing, weighted, variables, canonical_order(cases)[1]
        )

    @property
    def refusal(self) -> str | None:
        return NO_EVIDENCE if self.weighted else None

    def __call__(self, candidates: Mapping[str, Any]) -> list[str]:
        if self.refusal:
            raise ModelError(self.refusal)
        ours = {
            name: check
            for name, model in candidates.items()
            for check in marks_of(model)
            if isinstance(check, ComparabilityCheck)
        }
        _require_same_cases(ours)
        mcar = [name for name, one in ours.items() if one.kind is MCAR]
        alike = [name for name, one in ours.items() if one.depends_on_nothing and name not in mcar]
        if mcar and alike:
            raise ModelError(
                f"Candidates {mcar[0]!r} and {alike[0]!r} have the same model of non-response, "
                "because MAR has nothing to depend on here, so the data cannot weigh them. "
                "Add a variable that is recorded for every case."
            )
        return [_BELIEF] if self.kind is MNAR else []


def _require_same_cases(checks: Mapping[str, ComparabilityCheck]) -> None:
    """Compare digests: different data can have equal observed counts, as when all are 1."""
    (first, expected), *others = checks.items()
    for name, found in others:
        if unshared := sorted(expected.variables ^ found.variables):
            raise ModelError(
                f"Only one of candidates {first!r} and {name!r} explains {unshared[0]!r}, so "
                "their evidence cannot be compared. Give both the same variables; a networkx "
                "DiGraph can hold a node that has no edge."
            )
        if found.given != expected.given:
            raise ModelError(
                f"Candidates {first!r} and {name!r} fix different margins, so they explain "
                "different data. Pass both the same given=."
            )
        if found.digest != expected.digest:
            raise ModelError(
                f"Candidates {first!r} and {name!r} were built from different cases. Evidence "
                "compares models of the same data."
            )


def canonical_order(cases: Cases) -> tuple[np.ndarray, bytes]:
    """An order of the patterns, and a digest of the cases, however columns and levels lie."""
    columns, digest = [], hashlib.sha256()
    for name in sorted(cases.variables):
        used, positions = np.unique(cases.codes[:, cases.axis(name)], return_inverse=True)
        texts = ["" if code == MISSING else f"={cases.levels[name][code]}" for code in used]
        columns.append(np.argsort(np.argsort(texts)).astype(np.int16)[positions])
        digest.update(repr((name, sorted(texts))).encode())
    order = np.lexsort(columns)
    for column in (*columns, cases.counts):
        digest.update(column[order].tobytes())
    return order, digest.digest()
