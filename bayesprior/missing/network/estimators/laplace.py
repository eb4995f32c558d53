"""The Gaussian approximation at EM's mode, from the observed information."""

import numpy as np
from scipy import linalg
from scipy.special import expit

from ....core.errors import ConvergenceError, DataError
from ....core.settings import Settings
from ....core.threads import in_threads, interruptibly
from ...policy import MOST_LINKED_PARAMETERS
from ..counts import Counts
from ..junction.tree import JunctionTree
from .sticks import cells_from, from_scores, split, stick_cells

_STEP = (
    1e-5  # of a finite difference in a logit: small beside a posterior sd, large beside rounding
)
_COLUMNS_AT_ONCE = 200  # SciPy hears no Ctrl-C within a call


def laplace_draws(
    counts: Counts, tree: JunctionTree, mode: np.ndarray, settings: Settings
) -> np.ndarray:
    """Draws (chain, draw, cell) whose sticks have the Gaussian's variances and correlations.

    The gradient of the log posterior comes from the expected counts (Fisher's identity), and the
    information from its differences. Rows that no blank touches need none: they are Dirichlet.
    """
    structure, cases = counts.structure, tree.at_roots(counts.mass)
    own, later = split(structure, mode)
    logits = np.log(own) - np.log(later)
    expected = tree.expect(mode, cases)[1] + counts.prior
    precision = np.add(*split(structure, expected))
    blanks = structure.row_totals(expected) / structure.row_totals(counts.cells.certain) - 1
    (linked,) = np.nonzero(blanks[stick_cells(structure)] > 1e-9)
    if len(linked) > MOST_LINKED_PARAMETERS:
        raise DataError(
            f"method='laplace' would invert a matrix of {len(linked):,} parameters; the limit is "
            f"{MOST_LINKED_PARAMETERS:,}. Use method='gibbs'."
        )

    def gradient(moved: int | None) -> np.ndarray:
        at = logits + _STEP * (np.arange(len(logits)) == moved)
        filled = tree.expect(cells_from(structure, at), cases, cores=1)[1] + counts.prior
        own, later = split(structure, filled)
        return (own * expit(-at) - later * expit(at))[linked]

    scores = settings.rng.standard_normal((settings.size, len(logits)))
    if len(linked):
        centre, *moved = in_threads(gradient, [None, *linked], settings.cores)
        spread = expit(logits[linked]) * expit(-logits[linked])
        scale = np.sqrt(precision[linked] * spread)  # to the information with no blanks
        information = (centre - np.array(moved)) / (_STEP * np.outer(scale, scale))
        root = _covariance_root((information + information.T) / 2)
        inflation = np.linalg.norm(root, axis=0)
        scores[:, linked] = interruptibly(lambda: scores[:, linked] @ (root / inflation))
        precision[linked] /= inflation**2
    precision = np.maximum(precision, np.add(*split(structure, counts.prior)))
    draws = from_scores(structure, scores, precision * expit(logits), precision * expit(-logits))
    return draws.reshape(settings.chains, settings.draws, -1)


def _covariance_root(information: np.ndarray) -> np.ndarray:
    try:
        lower = interruptibly(lambda: np.linalg.cholesky(np.asarray_chkfinite(information)))
    except np.linalg.LinAlgError:
        raise ConvergenceError(
            "method='laplace' found no peak: the posterior is flat or curves upward at EM's "
            "estimate, as when the data cannot identify a table. Use method='gibbs'."
        ) from None
    root = np.eye(len(lower))
    for first in range(0, len(lower), _COLUMNS_AT_ONCE):
        some = root[:, first : first + _COLUMNS_AT_ONCE]
        some[:] = linalg.solve_triangular(lower, some, lower=True, check_finite=False)
    return root
