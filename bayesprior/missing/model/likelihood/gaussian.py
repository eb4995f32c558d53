"""Rows of a multivariate normal with blanks: the density of the rest, and draws of the blanks."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable


def gaussian_log_density(
    mean: Variable, covariance: Variable, rows: Variable, seen: np.ndarray
) -> Variable:
    """The log density of the ``seen`` entries of rows (row, column), whose others are finite."""
    size = seen.shape[1]
    identity, residuals = np.eye(size), rows - mean
    order = np.argsort(-seen.sum(axis=0), kind="stable")
    if covariance.ndim == 2 and (np.diff(seen[:, order].astype(int)) <= 0).all():
        # Under dropout, the factor of the whole matrix holds that of every leading block.
        if (order != np.arange(size)).any():
            covariance, residuals = covariance[order][:, order], residuals[:, order]
            seen = seen[:, order]
        root = pt.linalg.cholesky(covariance)
        standard = residuals @ pt.linalg.solve_triangular(root, identity, lower=True).T
        log_volume = (pt.log(pt.diagonal(root)) * seen.sum(axis=0)).sum()
    else:
        patterns, pattern_of = seen, np.arange(len(seen))
        if covariance.ndim == 2:
            patterns, pattern_of = np.unique(seen, axis=0, return_inverse=True)
        # A blank is made independent of the rest, with a variance of 1.
        both = patterns[:, :, None] & patterns[:, None, :]
        root = pt.linalg.cholesky(pt.where(both, covariance, identity))
        inverse = pt.linalg.solve_triangular(root, identity[None], lower=True, b_ndim=2)
        standard = (inverse[pattern_of] * residuals[:, None, :]).sum(axis=-1)
        diagonal = (root * identity).sum(axis=-1)
        log_volume = (pt.log(diagonal).sum(axis=-1) * np.bincount(pattern_of)).sum()
    squares = standard**2 if seen.all() else standard**2 * seen
    return -0.5 * squares.sum() - log_volume - 0.5 * np.log(2 * np.pi) * seen.sum()


def conditional_draws(
    mean: np.ndarray, covariance: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draws (draw, blank) of the NaN in ``rows``, given the rest of each row.

    ``mean`` is (draw, row, column), and ``covariance`` has a matrix for each draw, or row too.
    """
    blank = np.isnan(rows)
    filled = np.zeros(mean.shape)
    patterns, pattern_of = np.unique(blank, axis=0, return_inverse=True)
    for at, pattern in enumerate(patterns):
        (members,), (seen,), (lost,) = map(np.nonzero, (pattern_of == at, ~pattern, pattern))
        if not len(lost):
            continue
        order, known = np.append(seen, lost), len(seen)
        own = covariance[:, None] if covariance.ndim == 3 else covariance[:, members]
        root = np.linalg.cholesky(own[..., order, :][..., order])
        centre = mean[:, members]
        residuals = (rows[members] - centre)[..., seen, None]
        standard = np.linalg.inv(root[..., :known, :known]) @ residuals
        noise = rng.standard_normal((*centre.shape[:2], len(lost), 1))
        departures = root[..., known:, :] @ np.concatenate([standard, noise], axis=-2)
        filled[:, members[:, None], lost] = centre[..., lost] + departures[..., 0]
    return filled[:, blank]
