"""Several fits side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..query import Among, Given, Names, unused_name
from .fit import Fit


def compare_fits(
    fits: Mapping[str, Any],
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
        if isinstance(fit, Fit):
            frame = fit.summary(target, given, among=among, ci_prob=ci_prob)
            draws = fit.probability(target, given, among=among).to_numpy()
        else:
            check_no_groups(given, among)
            frame, (draws, _) = fit.summary(target, ci_prob=ci_prob), fit._entry_draws(target)
        frame = frame.drop(columns=["sampling_variance", "nonresponse_variance"], errors="ignore")
        series = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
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


def check_no_groups(given: Given, among: Among) -> None:
    if given is not None or among is not None:
        raise TypeError(
            "A model's fit takes no given= or among=. Name an entry, as in 'rate[drug]'."
        )


def named_fits(fits: Any) -> Mapping[str, Any]:
    """The fits by name; a lone fit is named after its mechanism."""
    from ..model.result import ModelFit

    if isinstance(fits, Fit | ModelFit):
        return {"average" if fits.mechanism is None else repr(fits.mechanism): fits}
    values = list(fits.values()) if isinstance(fits, Mapping) else []
    if not (values and any(all(isinstance(f, kind) for f in values) for kind in (Fit, ModelFit))):
        raise TypeError(
            "Expected a fit or a dict of fits, as in {'MAR': table.fit(bp.MAR())}. Those of models "
            "cannot be mixed with those of tables or networks."
        )
    return fits
