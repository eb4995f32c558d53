"""The kinds of proposal for bridge sampling, and the choice among them. A new kind goes here."""

import numpy as np

from .. import policy
from .t_mixture import (
    LowRankStudentT,
    StudentT,
    TMixture,
    affordable_components,
    first_guess,
    fit_by_em,
    matrix_root,
)


def choose_proposal(
    x: np.ndarray,
    log_density: np.ndarray,
    gradient: np.ndarray,
    discrete: np.ndarray,
    modes: TMixture | None,
    rng: np.random.Generator,
) -> TMixture:
    """Fit the kind whose log ratio to the posterior varies least on held-out draws.

    Parameters
    ----------
    x, log_density, gradient : ndarray
        Posterior draws, and those at them. The gradient is NaN if there is none.
    discrete : ndarray of bool
        Which coordinates stand for integers.
    modes : TMixture, optional
        Around the modes, if there are several.
    """
    cut = int(policy.TRAINING_SHARE * len(x))
    train, test = x[:cut], x[cut:]

    def misfit(mixture: TMixture) -> float:
        return float(np.var(log_density[cut:] - mixture.defended(train).log_density(test)))

    def by_em(start: TMixture, rounds: int) -> tuple[float, TMixture]:
        trial = fit_by_em(train, discrete, start, rounds)
        return misfit(trial), trial

    has_gradient = np.abs(gradient).max() < 1e100
    if has_gradient and x.shape[1] > policy.MOST_DENSE_DIMENSION:
        return fit_low_rank(x, gradient).defended(x)
    # Gradients average zero, unless a wall cuts the posterior. They know nothing of the wall.
    has_gradient = has_gradient and bool(
        np.all(np.abs(gradient.mean(axis=0)) <= policy.MOST_MEAN_GRADIENT * gradient.std(axis=0))
    )
    by_scores = misfit(fit_by_scores(train, gradient[:cut])) if has_gradient else np.inf
    if by_scores < policy.NEARLY_EXACT:
        return fit_by_scores(x, gradient).defended(x)

    options = [by_em(first_guess(train, 1, rng), 3)]
    if modes:
        options.append(by_em(modes, 3))
    components = affordable_components(cut, x.shape[1])
    least = min(by_scores, *(score for score, _ in options))
    if components > 1 and least > policy.WORTH_A_MIXTURE:
        options.append(by_em(first_guess(train, components, rng), 8))
    score, best = min(options, key=lambda option: option[0])
    if by_scores < score:
        return fit_by_scores(x, gradient).defended(x)
    return fit_by_em(x, discrete, best, 1).defended(x)


def fit_by_scores(x: np.ndarray, gradient: np.ndarray) -> TMixture:
    """The Gaussian nearest in Fisher divergence, from draws and gradients.

    Its covariance is the geometric mean of that of the draws and the inverse of that of the
    gradients. Near a Gaussian target their sampling errors cancel.
    """
    root = matrix_root(np.atleast_2d(np.cov(x.T)))
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov((gradient @ root).T)))
    limit = policy.MOST_SCORE_CORRECTION
    half = root @ vectors * values.clip(1 / limit, limit) ** -0.25
    covariance = half @ half.T
    mean = x.mean(axis=0) + covariance @ gradient.mean(axis=0)
    return TMixture.of([StudentT(mean, matrix_root(covariance), policy.DEGREES_OF_FREEDOM[-1])])


def fit_low_rank(x: np.ndarray, gradient: np.ndarray) -> TMixture:
    """As `fit_by_scores`, with a diagonal covariance apart from its most notable directions.

    The draws show the wide directions, and the gradients the narrow ones.
    """
    scale = np.sqrt(x.std(axis=0) / gradient.std(axis=0))
    z, g = (x - x.mean(axis=0)) / scale, (gradient - gradient.mean(axis=0)) * scale
    basis = np.linalg.qr(np.hstack([_leading_directions(z), _leading_directions(g)]))[0]
    [within] = fit_by_scores(z @ basis, g @ basis).components
    vectors, stretches, _ = np.linalg.svd(within.student.root)
    notable = np.abs(np.log(stretches)) > np.log(policy.NOTABLE_STRETCH) / 2
    directions, stretches = basis @ vectors[:, notable], stretches[notable]
    mean_gradient = gradient.mean(axis=0) * scale
    shift = mean_gradient + directions @ (mean_gradient @ directions * (stretches**2 - 1))
    mean, dof = x.mean(axis=0) + scale * shift, policy.DEGREES_OF_FREEDOM[-1]
    return TMixture.of([LowRankStudentT(mean, scale, dof * len(mean), directions, stretches)])


def _leading_directions(z: np.ndarray) -> np.ndarray:
    """Two rounds of subspace iteration, from some of the rows."""
    basis = z[:: max(1, len(z) // policy.MOST_RANK)][: policy.MOST_RANK].T
    for _ in range(2):
        basis = np.linalg.qr(z.T @ (z @ basis))[0]
    return basis
