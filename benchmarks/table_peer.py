"""What the timings of tables share: PyMC's automatic imputation, and effective sample sizes."""

import logging
import warnings

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats


def least_ess(draws):
    """The smallest bulk effective sample size among draws (chain, draw, level)."""
    return float(array_stats.ess(np.moveaxis(np.asarray(draws), -1, 0)).min())


def imputed_by_pymc(table, draws):
    """Fit a table with a latent variable for each missing answer, by ``pm.sample``'s own steps.

    The first variable is always recorded. Each later one is Categorical given those before it,
    under the table's own prior. Returns draws of the last variable's shares, and the seconds of
    tuning and sampling; compiling is left out, which favours PyMC.
    """
    cases = table.cases
    rows = cases.codes.repeat(cases.counts.astype(int), axis=0).astype(int)
    logging.getLogger("pymc").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), pm.Model():
        joint, earlier = np.ones(()), ()
        for axis, name in enumerate(cases.variables):
            later = tuple(range(axis + 1, len(cases.shape)))
            shares = pm.Dirichlet(f"p_{name}", table.prior.sum(axis=later))
            answers = np.ma.masked_less(rows[:, axis], 0) if axis else rows[:, 0]
            earlier += (
                pm.Categorical(name, shares[earlier] if axis else shares, observed=answers),
            )
            joint = joint[..., None] * shares
        pm.Deterministic("shares", joint.sum(axis=tuple(range(len(earlier) - 1))))
        idata = pm.sample(
            draws,
            tune=draws // 2,
            chains=2,
            cores=2,
            var_names=["shares"],
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )
    return idata["posterior"]["shares"].to_numpy(), idata["posterior"].attrs["sampling_time"]
