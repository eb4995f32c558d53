"""The evidence of one model."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np
import xarray as xr

from ..core.display import Report, Reported
from ..core.saving import Saveable

_SHOWN = {
    "draws": "{} draws",
    "r_hat": "R-hat {:.3f}",
    "ess": "least ESS {:.0f}",
    "divergences": "{} divergences",
    "pareto_k": "Pareto k {:.2f}",
}


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Reported, Saveable):
    """The log marginal likelihood of a model, with its error and posterior draws.

    Attributes
    ----------
    value : float
        Log of the integral of the likelihood times the normalised prior.
    se : float
        Its standard error. For quadrature it is an estimate of the numerical error, and for
        Laplace's approximation it is NaN.
    method : str
        What ran: a method of `log_evidence`, "importance", "encompassing", or "exact" if nothing is
        free.
    diagnostics : Mapping
        The checks behind the estimate, such as ``r_hat``, ``ess`` and ``pareto_k``.
    idata : xarray.DataTree
        Posterior draws with the Deterministics, ``sample_stats`` and ``observed_data``.
    """

    value: float
    se: float
    method: str
    diagnostics: Mapping[str, Any]
    idata: xr.DataTree

    def __post_init__(self) -> None:
        object.__setattr__(self, "diagnostics", MappingProxyType(dict(self.diagnostics)))

    def __reduce__(self) -> tuple:
        return Evidence, (self.value, self.se, self.method, dict(self.diagnostics), self.idata)

    _saved_kind = "evidence"

    def to_saved(self) -> tuple[dict[str, Any], dict[str, xr.DataTree]]:
        header = {"value": self.value, "se": self.se, "method": self.method}
        return header | {"diagnostics": dict(self.diagnostics)}, {"idata": self.idata}

    @classmethod
    def from_saved(cls, header: Mapping[str, Any], trees: Mapping[str, xr.DataTree]) -> "Evidence":
        fields = {name: header[name] for name in ("value", "se", "method", "diagnostics")}
        return cls(**fields, idata=trees["idata"])

    def _report(self) -> Report:
        found = self.diagnostics
        error = "error unknown" if np.isnan(self.se) else f"se {self.se:.2g}"
        decimals = int(np.clip(1 - np.floor(np.log10(self.se)), 2, 6)) if self.se > 0 else 4
        notes = []
        if "ess" in found:
            notes.append(
                ", ".join(form.format(found[k]) for k, form in _SHOWN.items() if k in found)
            )
        if "latent" in found:
            notes.append(f"Integrated out, given the other unknowns: {found['latent']}.")
        if found.get("modes", 0) > 1:
            notes.append(f"The posterior has {found['modes']} modes.")
        if "log_prior_constant" in found:
            constant = found["log_prior_constant"]
            notes.append(f"The prior was normalised: the log of its integral is {constant:.4f}.")
        if "improper" in found:
            notes.append(f"The prior of {found['improper']} is improper: only ratios hold.")
        if "rejected" in found:
            notes.append(f"Tried and rejected: {found['rejected']}.")
        return Report(
            f"Log evidence {self.value:.{decimals}f} ({error}; {self.method})", notes=notes
        )
