"""One more hypothesis, against which every candidate of a finished selection is compared."""

from typing import Any

from ..core.errors import ModelError
from ..density.model.variables import pymc_model
from ..evidence.checks.audit import AuditedModel, audit
from ..evidence.estimator import estimate, parse_settings
from ..evidence.result import Evidence
from .models.audited import check_same_improper, naming_candidate
from .models.same_data import check_same_data


def reference_evidence(
    against: Any, fit: Evidence, model: AuditedModel | None, seed: int
) -> tuple[float, float]:
    """Its log evidence and error, if it compares with a candidate that has this fit and model."""
    if isinstance(against, Evidence):
        check_same_data({"selection": fit, "against": against})
        if "improper" in {**fit.diagnostics, **against.diagnostics}:
            raise ModelError("With an improper prior only models can be compared. Pass the model.")
        return against.value, against.se
    other = pymc_model(against)
    check_same_data({"selection": fit, "against": other})
    if model is None and "improper" in fit.diagnostics:
        raise ModelError("A saved result does not hold its improper prior. Compare before saving.")
    # A Potential has the role that it has in the candidate, where only the prior can have one.
    known = {term.name for term in model.density.variables.prior_potentials} if model else set()
    roles = {term.name: "prior" for term in other.potentials if term.name in known}
    settings = parse_settings("auto", seed)
    with naming_candidate("against"):
        audited = audit(other, roles, allow_improper=model is not None, random_seed=settings.rng)
        if model:
            check_same_improper(("selection", model), ("against", audited))
        found = estimate(audited, "auto", settings)
    return float(found.value), found.se
