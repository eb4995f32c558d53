"""The scale on which a numeric variable is most nearly Gaussian, given its regression.

The cutpoints that give its levels their completed shares (Chen, Jin and Ying 2002) are shrunk
towards the nearest shifted logarithm, a family that runs from the values themselves to their log.
That keeps a simple scale simple, and carries it into a tail that is mostly blank.

References
----------
Chen, K., Jin, Z. and Ying, Z. (2002). Semiparametric analysis of transformation models with
censored data. Biometrika 89.
Zhang, J. (2002). Powerful goodness-of-fit tests based on the likelihood ratio. JRSS B 64.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ....core.dirichlet import TINY
from ...data.scales import Scale
from .thresholds import BOWS, CHANCE_MISFIT, LATENT_GRID, MOST_SCALE_GAP, SHIFT_PRICE, TIGHT_SD


def learnt_cutpoints(
    old: np.ndarray,
    values: np.ndarray,
    scale: Scale,
    counts: np.ndarray,
    mean: np.ndarray,
    sd: np.ndarray,
    is_informed: bool,
) -> np.ndarray:
    """From the levels' values and completed counts, and the regression at a sample of the cases.

    Blanks count as if recorded once a user's model has ``informed`` them.
    """
    below = counts.cumsum()[:-1] / (counts.sum() + TINY)
    (inner,) = np.nonzero((counts[:-1] > 0) & (below < 1 - 1e-9))
    if len(inner) < 2 or (scale.grain and np.median(sd) < TIGHT_SD):
        return old
    below = below[inner]
    scores = ndtri(below)
    mixture = ndtr((LATENT_GRID[:, None] - mean) / sd).mean(axis=1)
    mixture = ndtri(mixture.clip(1e-12, 1 - 1e-12)) + 1e-9 * LATENT_GRID
    wanted = np.interp(scores, mixture, LATENT_GRID)

    # The misfit is each cutpoint's chi-square, averaged over the logit of the share below it (Zhang
    # 2002). So the few cases of a tail count, as they do in a mean, but only as far as recorded.
    slopes = np.interp(wanted, LATENT_GRID, np.gradient(mixture, LATENT_GRID))
    cases, variances, side = counts.sum(), below * (1 - below), -np.sign(scores)
    precisions = cases * slopes**2 * np.exp(-(scores**2)) / (2 * np.pi * variances)
    spans = np.gradient(np.concatenate([[0], below, [1]]))[1:-1] / variances / (2 * np.log1p(cases))
    recorded = ndtr(side * np.array(scale.cutpoints)[inner]) / ndtr(side * scores)
    weights = precisions * spans * (1 if is_informed else recorded.clip(max=1))

    def fitted(curves: np.ndarray, at: np.ndarray) -> np.ndarray:
        curves = curves - np.average(curves[:, at], axis=1, weights=weights + TINY)[:, None]
        factors = curves[:, at] @ (weights * wanted) / (curves[:, at] ** 2 @ weights + TINY)
        return np.average(wanted, weights=weights + TINY) + factors[:, None] * curves

    edges = np.concatenate([scale.ends[:1], (values[1:] + values[:-1]) / 2, scale.ends[1:]])
    centred = edges - np.average(edges[inner + 1], weights=weights + TINY)
    bows = (BOWS / np.where(BOWS > 0, -centred[1], centred[-2]))[:, None]
    with np.errstate(divide="ignore"):  # an end past a logarithm's pole is infinitely far
        simple = [edges, np.log(edges.clip(0))] if edges[1] > 0 else [edges]
        curves = np.vstack([*simple, np.log1p((bows * centred).clip(-1)) / bows])
    curves[:, [0, -1]] = np.where(np.isinf(scale.ends), scale.ends, curves[:, [0, -1]])
    spread = np.sqrt(mean.var() + (sd**2).mean())
    curves = fitted(_truncated((fitted(curves, inner + 1) - mean.mean()) / spread), inner)
    misfits = (curves[:, inner] - wanted) ** 2 @ weights
    best = (misfits + SHIFT_PRICE * (np.arange(len(curves)) >= len(simple))).argmin()
    smooth = curves[best]

    gaps = wanted - smooth[inner]
    shrinkage = (CHANCE_MISFIT / max(misfits[best], CHANCE_MISFIT)) ** 3  # gone soon after it
    knots = wanted - (shrinkage * gaps).clip(-MOST_SCALE_GAP, MOST_SCALE_GAP)
    found = np.interp(smooth, smooth[inner], knots) + smooth - smooth.clip(*smooth[inner[[0, -1]]])
    return found.clip(*2 * LATENT_GRID[[0, -1]]) + 1e-9 * np.arange(len(old))


def _truncated(curves: np.ndarray) -> np.ndarray:
    """The inner cutpoints of a standard Gaussian that is cut off at each row's first and last.

    Otherwise all of its tail beyond an end would be heaped on the last level.
    """
    for _ in range(2):  # the top, and then the bottom as the top of the mirror image
        logs = log_ndtr(curves)
        curves = -ndtri_exp((logs[:, :-1] - logs[:, -1:]).clip(max=-TINY))[:, ::-1]
    return curves
