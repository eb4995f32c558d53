"""Candidate priors from an expert's quantiles."""

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, logit, ndtri

from ..core.errors import unknown_choice
from ..core.preliz_import import load_preliz
from . import policy


def from_quantiles(
    quantiles: Mapping[float, float],
    families: Sequence[Any] | Mapping[str, Any] = ("Normal", "Cauchy"),
) -> dict[str, Any]:
    """Fit one prior of each family to stated quantiles.

    Parameters
    ----------
    quantiles : dict of probability to value
    families : list or dict
        Names of continuous PreliZ distributions, or distributions with some parameters set,
        such as ``pz.StudentT(nu=3)``. A dict gives the candidates your own names.

    Returns
    -------
    dict of name to PreliZ distribution
        Each is the least-squares fit to the probabilities, on the probit scale. Pass them to
        `with_priors`.

    Warns
    -----
    UserWarning
        When a family cannot meet the quantiles, with the quantiles that it achieves; and when
        the quantiles leave a parameter open.

    Examples
    --------
    >>> import bayesprior as bp
    >>> priors = bp.from_quantiles({0.25: -1, 0.5: 0, 0.75: 1}, families=["Normal", "Cauchy"])
    >>> print(f"{priors['Normal'].sigma ** 2:.3f} {priors['Cauchy'].beta:.3f}")
    2.198 1.000
    """
    probabilities, values = _checked(quantiles)
    fitted = {}
    for name, family in _named_families(families).items():
        fitted[name], is_determined = _fit(name, family, probabilities, values)
        miss = np.abs(fitted[name].cdf(values) - probabilities)
        if np.any(miss > policy.QUANTILE_TOLERANCE * np.minimum(probabilities, 1 - probabilities)):
            achieved = zip(probabilities, fitted[name].ppf(probabilities), values, strict=True)
            listed = ", ".join(f"{p:g}: {got:.4g} (asked {want:g})" for p, got, want in achieved)
            warnings.warn(
                f"{name} cannot meet these quantiles. Its closest member has {listed}.",
                stacklevel=2,
            )
        elif not is_determined:
            warnings.warn(
                f"Many members of {name} meet these quantiles, and this one is arbitrary. State "
                "more quantiles, or set a parameter, as in pz.StudentT(nu=3).",
                stacklevel=2,
            )
    return fitted


def _checked(quantiles: Mapping[float, float]) -> tuple[np.ndarray, np.ndarray]:
    if not isinstance(quantiles, Mapping) or not quantiles:
        raise ValueError("quantiles must be a dict of probability to value, such as {0.5: 0}.")
    probabilities, values = np.array(sorted(quantiles.items()), dtype=float).T
    if not np.all((probabilities > 0) & (probabilities < 1)):
        raise ValueError(f"The keys must be probabilities inside (0, 1); found {list(quantiles)}.")
    if not np.isfinite(values).all() or np.any(np.diff(values) <= 0):
        raise ValueError(f"The values must be finite and rise with the probability: {quantiles}.")
    return probabilities, values


def _named_families(families: Any) -> dict[str, Any]:
    """Fresh PreliZ distributions to fit, by the name of the candidate."""
    known = {kind.__name__: kind for kind in load_preliz().distributions.all_continuous}
    families = [families] if isinstance(families, str) else families
    labels = families if isinstance(families, Mapping) else [None] * len(families)
    members = families.values() if isinstance(families, Mapping) else families
    named = {}
    for label, family in zip(labels, members, strict=True):
        kind = family if isinstance(family, str) else type(family).__name__
        if kind not in known:
            raise ValueError(unknown_choice("family", kind, known))
        fresh = known[kind]() if isinstance(family, str) else copy.deepcopy(family)
        settings = ", ".join(f"{key}={value:g}" for key, value in _set_parameters(fresh).items())
        name = label or (f"{kind}({settings})" if settings else kind)
        if name in named:
            raise ValueError(f"The family {name!r} is listed twice.")
        named[name] = fresh
    return named


def _set_parameters(family: Any) -> dict[str, float]:
    values = {name: getattr(family, name) for name in family.param_names}
    return {name: value for name, value in values.items() if value is not None}


def _fit(name: str, family: Any, probabilities: np.ndarray, values: np.ndarray) -> tuple[Any, bool]:
    """The closest member of a family, and whether the quantiles single it out."""
    fixed = _set_parameters(family)
    free = [parameter for parameter in family.param_names if parameter not in fixed]
    if not free:
        raise ValueError(f"Every parameter of {name} is set; leave at least one to fit.")
    # A limit that is itself a parameter is None, which becomes NaN and excludes nothing.
    low, high = np.array(family.support, dtype=float)
    inside = values[~((values <= low) | (values >= high))]
    if not inside.size:
        raise ValueError(f"{name} lives on {family.support}, which holds none of the quantiles.")
    centre = float(np.median(inside))
    spread = np.ptp(values) / np.ptp(ndtri(probabilities)) if len(values) > 1 else abs(centre) or 1
    if np.isfinite(high - low):
        spread = min(spread, 0.9 * np.sqrt((centre - low) * (high - centre)))

    def by_moments(mean: float) -> dict[str, float]:
        guess = copy.deepcopy(family)
        guess._fit_moments(mean, spread)
        return {parameter: float(getattr(guess, parameter)) for parameter in free}

    start, shifted = by_moments(centre), by_moments(centre + 1e-3 * spread)
    limits = dict(zip(family.param_names, family.params_support, strict=True))

    def member(steps: np.ndarray) -> Any:
        moved = {
            key: _moved(start[key], step, limits[key], 1e3 * abs(shifted[key] - start[key]) or 1)
            for key, step in zip(free, steps, strict=True)
        }
        return type(family)(**fixed, **moved)

    def residuals(steps: np.ndarray) -> np.ndarray:
        reached = np.clip(np.nan_to_num(member(steps).cdf(values)), 1e-300, 1 - 1e-16)
        return ndtri(reached) - ndtri(probabilities)

    with np.errstate(all="ignore"):
        found = least_squares(
            residuals,
            np.zeros(len(free)),
            jac="3-point",
            xtol=1e-14,
            gtol=1e-14,
        )
    return member(found.x.round(12)), np.linalg.matrix_rank(
        found.jac, policy.LEAST_SINGULAR_VALUE
    ) == len(free)


def _moved(start: float, step: float, limits: tuple[float, float], unit: float) -> float:
    """Move a parameter within its limits, by a step that does not depend on the data's units."""
    low, high = limits
    if np.isfinite(low) and np.isfinite(high):
        share = np.clip((start - low) / (high - low), 0.01, 0.99)
        return low + (high - low) * expit(logit(share) + step)
    if np.isfinite(low):
        return low + (start - low if start > low else 1) * np.exp(step)
    return start + unit * step
