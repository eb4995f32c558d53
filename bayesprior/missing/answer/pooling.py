"""Rubin's rules, for analyses of completed copies of the data.

References
----------
Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.
Barnard, J. and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation.
Biometrika 86.
Li, K. H., Raghunathan, T. E. and Rubin, D. B. (1991). Large-sample significance levels from
multiply imputed data using moment-based statistics and an F reference distribution. JASA 86.
Reiter, J. P. (2007). Small-sample degrees of freedom for multi-component significance tests with
multiple imputation for missing data. Biometrika 94.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...core.alignment import Labelled
from ...core.dirichlet import tails
from ...core.errors import DataError, unknown_choice, warn
from ..data.labels import as_tuple
from ..data.limits import NEGLIGIBLE, SINGLE_ROUNDING

_LEVEL = re.compile(r"\[[^\[\]]*\](?=:|$)")  # as in C(region)[T.North]:age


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

    upper, (frames, df_complete) = tails(ci_prob)[1], _aligned(results, df_complete, False)
    index, (estimates, variances) = frames[0].index, np.array(frames).transpose(2, 0, 1)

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


def pooled_test(
    results: Iterable[Any], terms: Any, *, df_complete: float | None = None
) -> pd.Series:
    """Test that several coefficients are all 0, by Li, Raghunathan and Rubin's D1.

    Parameters
    ----------
    results, df_complete
        As for ``pool``. A pair needs its covariance matrix.
    terms : str or list of str
        Names of coefficients. A formula's term, such as ``"C(region)"``, stands for all of its own.

    Returns
    -------
    Series
        The F ``statistic``, its ``df1`` and ``df2`` (Reiter's, if ``df_complete`` is finite),
        ``p_value``, and ``variance_increase``: the mean share that the blanks add to the variance.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import numpy as np
    >>> fits = [([0.5 + step, 0.2 - step], np.eye(2) / 25) for step in (-0.1, 0, 0.1)]
    >>> print(bp.pooled_test(fits, [0, 1])["statistic"].round(3))
    2.719
    """
    from scipy.special import fdtrc

    frames, df_complete = _aligned(results, df_complete, True)
    names, chosen = list(frames[0].index), list[int]()
    for term in [terms] if isinstance(terms, tuple) and terms in names else as_tuple(terms):
        found = [
            at
            for at, name in enumerate(names)
            if term == name or _factors(name) == {*str(term).split(":")}
        ]
        if not found:
            raise DataError(unknown_choice("term", term, names))
        chosen += [
            at for at in ([names.index(term)] if term in names else found) if at not in chosen
        ]
    if not chosen:
        raise DataError("Name one or more terms to test.")
    table = np.array(frames)[:, chosen]
    estimates, within = table[..., 0], table[..., 1:][..., chosen].mean(axis=0)
    copies, size, mean, sd = *estimates.shape, estimates.mean(axis=0), np.sqrt(within.diagonal())
    if not sd.all() or np.linalg.eigvalsh(within / np.outer(sd, sd))[0] < SINGLE_ROUNDING**1.5:
        raise DataError(
            "The covariance of those terms is singular, so they cannot be tested together."
        )
    between = np.atleast_2d(np.cov(estimates, rowvar=False))
    increase = (1 + 1 / copies) * np.trace(np.linalg.solve(within, between)) / size
    statistic = mean @ np.linalg.solve(within, mean) / (size * (1 + increase))
    df = _denominator_freedom(size, copies, max(increase, NEGLIGIBLE), df_complete)
    values = statistic, size, df, fdtrc(size, df, statistic), increase
    return pd.Series(values, ["statistic", "df1", "df2", "p_value", "variance_increase"], name="D1")


def _factors(name: Any) -> set[str]:
    """Those of the formula's term that a coefficient belongs to."""
    return {*_LEVEL.sub("", str(name)).split(":")}


def _denominator_freedom(size: int, copies: int, r: float, df_complete: float) -> float:
    """Li, Raghunathan and Rubin's, or where its expansion holds Reiter's for a small sample."""
    t, observed = size * (copies - 1), df_complete * (1 - 2 / (df_complete + 3))
    large = t * (1 + 1 / size) * (1 + 1 / r) ** 2 / 2
    if t > 4:
        large, a = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2, r * t / (t - 2)
        two, four = observed - 2 * (1 + a), observed - 4 * (1 + a)
        if 0 < four < np.inf:
            rest = two / (1 + a) ** 2 + (8 * two / four + 4) / (1 + a)
            rest += 4 / two + 16 * two / four**2 + 8 / four
            return 4 + four / (1 + a**2 * rest / (t - 4))
    return 1 / (1 / large + (1 + r) / observed)  # as Barnard and Rubin join the two


def _aligned(
    results: Iterable[Any], df_complete: float | None, is_joint: bool
) -> tuple[list[pd.DataFrame], float]:
    """Each result's terms in one order, and the degrees of freedom with no blanks."""
    results = list(results)
    if len(results) < 2:
        raise DataError(f"Pooling needs the results of two or more copies; got {len(results)}.")
    if df_complete is None:
        df_complete = min(map(_degrees_of_freedom, results))
    if not df_complete > 0:
        raise DataError(f"df_complete must be positive; got {df_complete!r}.")
    if any(hasattr(one, "fe_params") for one in results) and not is_joint:
        warn(
            "Only the fixed effects are pooled. A variance component's estimate is far from "
            "normal, so Rubin's rules do not suit it."
        )
    frames = [_terms(one, number, is_joint) for number, one in enumerate(results, start=1)]
    index, found = frames[0].index, []
    for number, frame in enumerate(frames, start=1):
        if odd := list(index.symmetric_difference(frame.index)):
            raise DataError(f"Only one of results 1 and {number} has the term {odd[0]!r}.")
        order = frame.index.get_indexer(index)
        found.append(frame.iloc[order, [0, *(order + 1 if is_joint else [1])]])
    return found, df_complete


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


def _terms(result: Any, number: int, is_joint: bool) -> pd.DataFrame:
    """One result's estimates by term, and then their variances or, if ``is_joint``, covariances."""
    if hasattr(result, "fe_params"):
        fixed = slice(len(result.fe_params))
        result = result.fe_params, np.asarray(result.cov_params())[fixed, fixed]
    elif hasattr(result, "params") and hasattr(result, "bse"):
        estimates = result.params
        data: Any = getattr(getattr(result, "model", None), "data", None)
        if np.ndim(estimates) == 1 and isinstance(getattr(data, "orig_exog", None), pd.DataFrame):
            is_named = isinstance(estimates, pd.Series) or len(data.xnames) != len(estimates)
            estimates = estimates if is_named else pd.Series(estimates, data.xnames)
        is_whole = is_joint and np.ndim(estimates) == 1
        result = estimates, np.asarray(result.cov_params() if is_whole else np.square(result.bse))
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
    if is_joint and not is_covariance and own.size > 1:
        raise DataError(f"A joint test needs the covariance matrix, and result {number} lacks it.")
    diagonal = np.diag(own) if is_covariance else own.ravel()
    columns = estimates.values.ravel(), own if is_joint and is_covariance else diagonal
    frame = pd.DataFrame(np.column_stack(columns).astype(float), index)
    unusable = ~np.isfinite(frame).all(axis=1) | (diagonal < 0)
    if unusable.any():
        raise DataError(
            f"In result {number}, the term {unusable.idxmax()!r} lacks a finite estimate or a "
            "variance of 0 or more. That analysis may not have converged."
        )
    return frame
