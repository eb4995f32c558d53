"""What ``select_prior`` and ``log_evidence`` must know about models of incomplete data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import ModelError
from .cases import Cases
from .mechanisms import MCAR, MNAR, Mechanism

_BELIEF = (
    "The data cannot tell MNAR from MAR, nor one MNAR mechanism from another: "
    "the weights among them are your belief, not a finding."
)
_NO_EVIDENCE = (
    "With survey_weights= the model has a pseudo-likelihood, which defines no evidence. "
    "Compare models of the unweighted data, with the weighting variables included."
)


@dataclass(frozen=True)
class Review:
    """Called with all the candidates: returns notes for the result, or refuses the comparison."""

    kind: type[Mechanism]
    depends_on_nothing: bool
    weighted: bool

    def __call__(self, candidates: Mapping[str, Any]) -> list[str]:
        if self.weighted:
            raise ModelError(_NO_EVIDENCE)
        ours = {
            name: review
            for name, model in candidates.items()
            if isinstance(review := getattr(model, "review_candidates", None), Review)
        }
        mcar = [name for name, one in ours.items() if one.kind is MCAR]
        alike = [name for name, one in ours.items() if one.depends_on_nothing and name not in mcar]
        if mcar and alike:
            raise ModelError(
                f"Candidates {mcar[0]!r} and {alike[0]!r} have the same model of non-response, "
                "because MAR has nothing to depend on here, so the data cannot weigh them. "
                "Add a variable that is recorded for every case."
            )
        return [_BELIEF] if self.kind is MNAR else []


def mark_model(model: Any, mechanism: Mechanism, cases: Cases, depends_on_nothing: bool) -> None:
    """Attach to a PyMC model what ``select_prior`` and ``log_evidence`` look for."""
    weighted = cases.weights is not None
    model.review_candidates = Review(type(mechanism), depends_on_nothing, weighted)
    if weighted:
        model.evidence_refusal = _NO_EVIDENCE
