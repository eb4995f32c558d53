"""Several fits side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..ask.query import Among, Given, Names, unused_name
from .fit import Fit


def compare_fits(
    fits: Mapping[str, Fit],
    target: Names,
    given: Given = None,
    *,
    among: Among = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Each fit's estimates and ArviZ's diagnostics, beside the bounds.

    Parameters
    ----------
    fits : dict
        Fits of tables, networks or models, by name.
    target, given, among, ci_prob
        As for ``Fit.summary``. A model's fit takes no ``given`` or ``among``, and has no bounds.

    Returns
    -------
    DataFrame
        Indexed by fit and level: the columns of ``Fit.summary``; ``ess_bulk``, ``ess_tail``,
        ``r_hat``, ``mcse_mean`` and ``mcse_sd`` of the draws; and ``method``.

    Examples
    --------
    >>> import bayesprior as bp
    >>> table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    >>> shy = bp.MNAR(shares={"vote": {"A": 0.1, "N": 0.6, "Y": 0.3}})
    >>> fits = {"MAR": table.fit(bp.MAR()), "shy voters": table.fit(shy)}
    >>> bp.compare_fits(fits, "vote").xs("N", level="vote")["mean"].round(3).tolist()
    [0.454, 0.497]
    """
    from arviz_stats.base import array_stats

    frames = {}
    for name, fit in named_fits(fits).items():
        frame = fit.summary(target, given, among=among, ci_prob=ci_prob)
        frame = frame.drop(columns=["sampling_variance", "nonresponse_variance"], errors="ignore")
        series = np.moveaxis(fit._entry_draws(target, given, among), -1, 0)
        with np.errstate(divide="ignore", invalid="ignore"):  # a share that never varies
            frames[name] = frame.assign(
                ess_bulk=array_stats.ess(series),
                ess_tail=array_stats.ess(series, method="tail", prob=(0.05, 0.95)),
                r_hat=array_stats.rhat(series),
                mcse_mean=array_stats.mcse(series),
                mcse_sd=array_stats.mcse(series, method="sd"),
                method=fit.method,
            )
    return pd.concat(frames, names=[unused_name("fit", frame.index.names)])


def named_fits(fits: Any) -> Mapping[str, Fit]:
    """The fits by name; a lone fit is named after its mechanism."""
    if isinstance(fits, Fit):
        return {"average" if fits.mechanism is None else repr(fits.mechanism): fits}
    values = list(fits.values()) if isinstance(fits, Mapping) else []
    if not all(isinstance(fit, Fit) for fit in values) or len({x._saved_kind for x in values}) != 1:
        raise TypeError(
            "Expected a fit or a dict of fits, as in {'MAR': table.fit(bp.MAR())}. Those of models "
            "cannot be mixed with those of tables or networks."
        )
    return fits
