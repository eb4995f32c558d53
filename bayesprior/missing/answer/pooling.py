"""Rubin's rules, for analyses of completed copies of the data.

References
----------
Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.
Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
Biometrika 86.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...core.alignment import Labelled
from ...core.dirichlet import tails
from ...core.errors import DataError, warn


def pool(
    results: Iterable[Any], *, ci_prob: float = 0.95, df_complete: float | None = None
) -> pd.DataFrame:
    """Combine one analysis of each completed copy, by Rubin's rules.

    Parameters
    ----------
    results : list
        For each copy, a fitted statsmodels result, or a pair (estimates, variances) of numbers,
        arrays or Series. The variances may be a covariance matrix. Pool a ratio on the log scale.
        Of a ``MixedLM`` only the fixed effects are pooled, with a warning that says so.
    ci_prob : float
    df_complete : float, optional
        The degrees of freedom that the analysis would have with no blanks. By default a result's
        own: the clusters less 1 for cluster-robust errors and GEE, the events less the coefficients
        for a Cox model, and else ``df_resid``. For pairs they are infinite. Of a clustered survey,
        give the design's.

    Returns
    -------
    DataFrame
        A row for each term: ``estimate``, ``se``, ``df`` (Barnard and Rubin's), ``ci_lower``,
        ``ci_upper``, ``p_value`` (two-sided, against 0) and ``missing_information``, the fraction
        of the information that the blanks cost.

    Examples
    --------
    >>> import bayesprior as bp
    >>> pooled = bp.pool([(1.0, 0.04), (1.2, 0.05), (0.8, 0.03)])
    >>> pooled.loc[0, ["estimate", "se"]].round(3).tolist()
    [1.0, 0.306]
    """
    from scipy.special import stdtr, stdtrit

    results, upper = list(results), tails(ci_prob)[1]
    if len(results) < 2:
        raise DataError(f"Pooling needs the results of two or more copies; got {len(results)}.")
    if df_complete is None:
        df_complete = min(map(_degrees_of_freedom, results))
    if not df_complete > 0:
        raise DataError(f"df_complete must be positive; got {df_complete!r}.")
    if any(hasattr(one, "fe_params") for one in results):
        warn(
            "Only the fixed effects are pooled. A variance component's estimate is far from "
            "normal, so Rubin's rules do not suit it."
        )
    frames = [_terms(one, number) for number, one in enumerate(results, start=1)]
    index = frames[0].index
    for number, frame in enumerate(frames, start=1):
        if odd := list(index.symmetric_difference(frame.index)):
            raise DataError(f"Only one of results 1 and {number} has the term {odd[0]!r}.")
    estimates, variances = np.array([frame.loc[index] for frame in frames]).transpose(2, 0, 1)

    copies, estimate = len(frames), estimates.mean(axis=0)
    between = (1 + 1 / copies) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):  # copies that agree, or no variance at all
        lost = np.nan_to_num(between / total)
        observed = df_complete * (1 - 2 / (df_complete + 3)) * (1 - lost)
        df = 1 / (lost**2 / (copies - 1) + (0 if np.isinf(df_complete) else 1 / observed))
        se = np.sqrt(total)
        margin, p_value = stdtrit(df, upper) * se, 2 * stdtr(df, -np.abs(estimate) / se)
    columns = {
        "estimate": estimate,
        "se": se,
        "df": df,
        "ci_lower": estimate - margin,
        "ci_upper": estimate + margin,
        "p_value": p_value,
        "missing_information": lost + (1 - lost) * 2 / (df + 3),
    }
    return pd.DataFrame(columns, index)


def _degrees_of_freedom(result: Any) -> float:
    """Those of one statsmodels result, as if its data had been complete."""
    model: Any = getattr(result, "model", None)
    found = [getattr(result, name, None) for name in ("df_resid", "df_resid_inference")]
    if hasattr(model, "status"):  # a Cox model learns from the events alone
        found.append(max(np.count_nonzero(model.status) - len(result.params), 1))
    # A mixed model has groups too, but its errors do not rest on their number.
    groups = (getattr(result, "cov_kwds", None) or {}).get("groups", getattr(model, "groups", None))
    if groups is not None and not hasattr(result, "fe_params"):
        found.append(pd.DataFrame(np.asarray(groups)).nunique().min() - 1)
    return min((one for one in found if one is not None), default=np.inf)


def _terms(result: Any, number: int) -> pd.DataFrame:
    """One result's estimates and variances, by term."""
    if hasattr(result, "fe_params"):
        result = result.fe_params, result.bse_fe**2
    elif hasattr(result, "params") and hasattr(result, "bse"):
        estimates = result.params
        data: Any = getattr(getattr(result, "model", None), "data", None)
        if np.ndim(estimates) == 1 and isinstance(getattr(data, "orig_exog", None), pd.DataFrame):
            is_named = isinstance(estimates, pd.Series) or len(data.xnames) != len(estimates)
            estimates = estimates if is_named else pd.Series(estimates, data.xnames)
        result = estimates, np.asarray(result.bse) ** 2
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            "Each result must be a fitted statsmodels result, or a pair (estimates, variances); "
            f"result {number} is a {type(result).__name__}."
        )
    estimates, variances = (Labelled.of(pd.Series(x) if isinstance(x, dict) else x) for x in result)
    # Terms are named by their labels alone, whatever the axes are called.
    terms = [one._replace(name=None) for one in estimates.dimensions]
    is_covariance = (estimates.values.ndim, variances.values.ndim) == (1, 2)
    if is_covariance and not terms:  # the columns must at least follow the rows
        terms = [one._replace(name=None) for one in variances.dimensions[:1]]
    own = variances.values
    if terms and variances.dimensions:
        own = variances.along(terms * (1 + is_covariance), f"The variance of result {number}")
    if own.shape != estimates.values.shape * (1 + is_covariance):
        raise DataError(f"Result {number} needs one variance for each estimate.")
    labels = [pd.RangeIndex(one.length) if one.labels is None else one.labels for one in terms]
    index = None
    if estimates.dimensions:
        index = (
            pd.MultiIndex.from_product(labels)
            if len(labels) > 1
            else pd.Index(list(labels[0]), name=estimates.dimensions[0].name)
        )
    own = np.diag(own) if is_covariance else own.ravel()
    frame = pd.DataFrame({"estimate": estimates.values.ravel(), "variance": own}, index)
    unusable = ~np.isfinite(frame.astype(float)).all(axis=1) | (frame["variance"] < 0)
    if unusable.any():
        raise DataError(
            f"In result {number}, the term {unusable.idxmax()!r} lacks a finite estimate or a "
            "variance of 0 or more. That analysis may not have converged."
        )
    return frame.astype(float)
