"""An estimate of one model's evidence that can be made more exact later."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..core.errors import EvidenceError, unknown_choice
from ..core.settings import generator
from .checks.audit import Target
from .controller import MOST_EFFORT, Integrator
from .integral import Fault, Report, Settings
from .result import Evidence
from .supplied import read_draws

METHODS = ("auto", "quadrature", "bridge", "smc", "laplace")


def _silent(status: str) -> None:
    pass


def check_settings(method: str, settings: Settings) -> None:
    if method not in METHODS:
        raise ValueError(unknown_choice("method", method, METHODS))
    if not (isinstance(settings.tolerance, numbers.Real) and settings.tolerance > 0):
        raise ValueError(f"`tolerance` must be a positive number, not {settings.tolerance!r}.")
    counts = {"draws": (settings.draws, 100), "chains": (settings.chains, 1)}
    counts["cores"] = (1 if settings.cores is None else settings.cores, 1)
    for name, (count, least) in counts.items():
        if not (isinstance(count, numbers.Integral) and count >= least):
            raise ValueError(f"`{name}` must be a whole number of at least {least}, not {count!r}.")


class Estimator:
    """Estimates at once, and raises ``EvidenceError`` if a check or the tolerance fails."""

    def __init__(
        self,
        target: Target,
        method: str = "auto",
        idata: Any = None,
        tolerance: float = 0.05,
        draws: int = 1000,
        chains: int = 4,
        cores: int | None = None,
        random_seed: Any = None,
        report: Report | None = None,
    ) -> None:
        settings = Settings(tolerance, draws, chains, cores)
        check_settings(method, settings)
        if idata is not None and method not in ("auto", "bridge"):
            raise ValueError(f"method={method!r} cannot use `idata`; 'auto' and 'bridge' do.")
        self.target, report = target, report or _silent
        rng = generator(random_seed)
        density = target.density
        supplied = None if idata is None or not density.size else read_draws(density, idata)

        # The posterior's integral comes first, then those that normalise the prior.
        self._integrators = [
            Integrator(density, settings, rng, proper=not target.improper),
            *(Integrator(prior, settings, rng, proper=False) for prior, _ in target.constants),
        ]
        self._integrals = [
            self._integrators[0].first(method, report, supplied),
            *(integral for _, integral in target.constants),
        ]
        faults = self._integrals[0].faults
        if not faults and self.se > tolerance and not self.refine(tolerance, report):
            faults = (Fault(f"with the prior's constant, the error is {self.se:.2g}"),)
        if faults:
            raise EvidenceError(
                self._refusal(faults, method, supplied is not None), self.evidence()
            )

    @property
    def value(self) -> float:
        return self._integrals[0].value - sum(integral.value for integral in self._integrals[1:])

    @property
    def se(self) -> float:
        return float(np.linalg.norm([integral.se for integral in self._integrals]))

    @property
    def method(self) -> str:
        return self._integrals[0].method

    @property
    def points(self) -> np.ndarray:
        return self._integrals[0].points

    def refine(self, se: float, report: Report | None = None) -> bool:
        """Draw more until the error is ``se``. Return False if the budget does not reach that."""
        if self.se > se:
            sampled = sum(integral.method in ("bridge", "smc") for integral in self._integrals)
            self._integrals = [
                integrator.refined(integral, se / np.sqrt(sampled or 1), report or _silent)
                for integrator, integral in zip(self._integrators, self._integrals, strict=True)
            ]
        return self.se <= se

    def evidence(self) -> Evidence:
        posterior, *constants = self._integrals
        diagnostics = {
            "dimensions": self.points.shape[2],
            "draws": self.points.shape[0] * self.points.shape[1],
        }
        diagnostics |= posterior.diagnostics
        if constants:
            diagnostics["log_prior_constant"] = sum(integral.value for integral in constants)
        if self.target.improper:
            diagnostics["improper"] = ", ".join(self.target.improper)
        idata = self.target.density.to_idata(self.points, posterior.sample_stats)
        return Evidence(float(self.value), self.se, self.method, diagnostics, idata)

    def _refusal(self, faults: Iterable[Fault], method: str, supplied: bool) -> str:
        reasons = self._integrals[0].diagnostics.get("rejected") or "; ".join(
            f.message for f in faults
        )
        if supplied and method == "bridge":
            remedy = "Sample more, or leave out `idata` to have new draws taken."
        elif self.method in ("exact", "quadrature"):
            remedy = "Check that the data lie in the likelihood's support, or raise `tolerance`."
        else:
            remedy = (
                f"Raise `draws` (up to {MOST_EFFORT} times as many are taken as needed) or "
                "`tolerance`, or simplify the posterior: write hierarchies in non-centred form, "
                "order exchangeable components, and sum out discrete variables."
            )
            if method != "auto":
                remedy = f"Try method='auto', which can turn to another method. {remedy}"
        return f"The estimate of the evidence cannot be trusted ({reasons}). {remedy}"
