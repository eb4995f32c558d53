"""Integrals on grids, which owe nothing to this package."""

import numpy as np
from scipy import special, stats


def on_grid(log_integrand, *ranges, nodes=61):
    """The trapezoid rule, which converges geometrically on a smooth integrand that dies away."""
    axes = [np.linspace(*ends, nodes) for ends in ranges]
    logs = log_integrand(*np.meshgrid(*axes, indexing="ij", sparse=True))
    for axis in range(logs.ndim):
        assert logs.take([0, -1], axis).max() < logs.max() - 9, f"range {axis} is too narrow"
    return special.logsumexp(logs) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def on_log_scale(distribution, log_x):
    return distribution.logpdf(np.exp(log_x)) + log_x


def gaussian_marginal(y, fixed, varying):
    """The log density of y under N(0, fixed + a varying + b I), as a function of a and b."""

    def log_density(a, b):
        logs = []
        for each in np.ravel(a):
            values, vectors = np.linalg.eigh(fixed + each * varying)
            variances = values.clip(0) + np.ravel(b)[:, None]
            logs.append(stats.norm.logpdf(y @ vectors, 0, variances**0.5).sum(axis=1))
        return np.array(logs)

    return log_density
