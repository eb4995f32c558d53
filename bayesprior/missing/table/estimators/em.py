"""The fixed point of EM (Dempster, Laird and Rubin 1977), found by Newton's method.

The expected counts g maximise sum(a log g - g) + sum(n log(B g)), where a is the prior plus the
complete cases and B marks the cells that each incomplete pattern allows. That is strictly concave,
and a small prior acts as a barrier, so a primal-dual interior-point iteration reaches it in tens
of steps, where EM's own steps can need millions.

References
----------
Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM algorithm.
JRSS B 39.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ....core.errors import ConvergenceError
from ....core.progress import report
from ...dirichlet import TINY
from ...policy import MOST_NEWTON_STEPS, MOST_PLAIN_STEPS, NEWTON_TOLERANCE, SMALLEST_PRIOR_SHARE
from ..layout import Layout
from ..patterns import Patterns
from .exact import exact_mean

_ESTIMATES: WeakKeyDictionary[Layout, np.ndarray] = WeakKeyDictionary()


def em_estimate(layout: Layout) -> np.ndarray:
    """The EM estimate (cell,) of the distribution within each stratum."""
    if layout not in _ESTIMATES:
        _ESTIMATES[layout] = _estimate(layout)
    return _ESTIMATES[layout]


def _estimate(layout: Layout) -> np.ndarray:
    if layout.is_monotone:
        return np.maximum(exact_mean(layout), TINY)
    floor = SMALLEST_PRIOR_SHARE * informative_totals(layout).repeat(layout.width)
    return layout.within_strata(_maximise(np.maximum(layout.known, floor), layout.informative))


def em_steps(
    patterns: Patterns, known: np.ndarray, counts: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Plain EM on many data sets (cell or pattern, draw) at once, to well within sampling error."""
    for _ in range(MOST_PLAIN_STEPS):
        report("EM")
        rates = (counts / patterns.totals(cells))[patterns.pattern]
        previous, cells = cells, np.maximum(known + cells * patterns.by_cell(rates), TINY)
        if np.abs(np.sqrt(cells) - np.sqrt(previous)).mean(axis=1).max() < 0.01:
            break
    return cells


def informative_totals(layout: Layout) -> np.ndarray:
    """Each stratum's pseudo-counts and cases, without the cases that record nothing else."""
    informative = np.bincount(
        layout.stratum[~layout.is_blank], layout.informative.counts, layout.strata
    )
    return layout.rows(layout.known).sum(axis=1) + informative


def vanishing_priors(layout: Layout) -> list[Layout]:
    """The table under vanishing, uneven priors, on which only unidentified estimates differ."""
    vanishing = 1e-8 + 10 * SMALLEST_PRIOR_SHARE * informative_totals(layout).repeat(layout.width)
    tilts = 5 ** np.random.default_rng(0).uniform(-1, 1, (2, layout.cells))
    return [replace(layout, prior=vanishing * tilt) for tilt in (*tilts, *(1 / tilts))]


def _maximise(known: np.ndarray, patterns: Patterns) -> np.ndarray:
    counts = patterns.counts[patterns.pattern]
    linked = patterns.by_cell(np.ones(len(counts))) > 0
    barrier = max(patterns.counts.sum() / max(linked.sum(), 1), 1e-3)
    cells = known + barrier * linked + patterns.by_cell(counts * patterns.conditional(known + 1))
    dual = np.maximum(known, barrier * linked) / cells
    for _ in range(MOST_NEWTON_STEPS):
        report("Newton's method")
        target = np.maximum(known, barrier * linked)
        shares = patterns.conditional(cells)
        em_step = target + patterns.by_cell(counts * shares) - cells
        is_final = (target == known).all()
        change = _newton_step(cells * dual, shares, patterns, em_step, 1e-10 if is_final else 1e-5)
        dual_change = target / (cells * dual) - 1 - change
        cells = cells * (1 + _step_length(change) * change)
        dual = dual * (1 + _step_length(dual_change) * dual_change)
        # Rounding blurs a direction that only a tiny prior decides.
        settled = np.abs(change) <= NEWTON_TOLERANCE + 1e-13 * cells / target
        if is_final and settled.all():
            return cells
        if np.abs(change).max() < 1:
            barrier /= 10
    raise ConvergenceError(
        f"EM did not settle in {MOST_NEWTON_STEPS} Newton steps. Try a larger prior."
    )


def _newton_step(
    diagonal: np.ndarray, shares: np.ndarray, patterns: Patterns, gradient: np.ndarray, rtol: float
) -> np.ndarray:
    """Solve for the relative change in each cell by conjugate gradients."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import LinearOperator, cg

    root = np.sqrt(patterns.counts)[patterns.pattern] * shares
    scale = (diagonal + patterns.by_cell(root**2)) ** -0.5
    size, scaled = len(scale), diagonal * scale**2
    links = csr_array(
        (root * scale[patterns.cell], patterns.cell, patterns.starts), (len(patterns), size)
    )
    back = links.T
    hessian = LinearOperator((size, size), lambda x: scaled * x + back @ (links @ x), dtype=float)
    return scale * cg(hessian, scale * gradient, rtol=rtol, maxiter=min(20 * size, 3000))[0]


def _step_length(change: np.ndarray) -> float:
    """The longest step, up to 1, that keeps a hundredth of every value."""
    return 0.99 / max(-change.min(), 0.99)
