"""Choosing a variable's prior by its evidence: the terms, their variances and the strength.

Every main effect is kept. An interaction is added if it raises the evidence, as in Tipping and Faul
(2003). Variances follow MacKay's (1992) updates under Laplace's approximation, and the strength
maximises the Dirichlet-multinomial likelihood of the rows about the regression.

References
----------
Little, R. and An, H. (2004). Robust likelihood-based analysis of multivariate data with missing
values. Statistica Sinica 14.
MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation 4.
Tipping, M. E. and Faul, A. C. (2003). Fast marginal likelihood maximisation for sparse Bayesian
models. Artificial Intelligence and Statistics 9.
"""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from ..dirichlet import TINY
from .regression import Predictors, Term, covariance
from .rows import DirichletRows, LearntRows, Shrinkage
from .tuning import (
    FEW_CANDIDATES,
    FILLED_CELL,
    FILLED_ROW,
    FIRST_VARIANCE,
    INTERCEPT_VARIANCE,
    LEARNING_ROUNDS,
    LEAST_GAINS,
    LEAST_PROPENSITY_SD,
    MOST_ADMITTED,
    MOST_COEFFICIENTS,
    MOST_COEFFICIENTS_WITH_INTERACTIONS,
    MOST_STRENGTH,
    MOST_TRIPLES,
    PROPENSITY_CLASSES,
    PROPENSITY_STEP,
    STRENGTH_PRIOR_POWERS,
    STRENGTHS,
    TRIED_VARIANCES,
    TYPICAL_VARIANCE,
    VARIANCE_UPDATES,
)

_MOST_TERMS_NAMED = 8


def is_well_filled(counts: np.ndarray, axis: int) -> bool:
    """Whether a learnt prior would change next to nothing in the rows that run along this axis."""
    return bool(counts.min() >= FILLED_CELL and counts.sum(axis=axis).min() >= FILLED_ROW)


def first_rows(
    predictors: Predictors,
    levels: int,
    units: np.ndarray,
    shrinkage: Shrinkage | None = None,
    doubted: np.ndarray | bool = False,
) -> DirichletRows:
    """Rows under a prior learnt before, or else under main effects whose variances are a guess."""
    if not 1 < levels <= MOST_COEFFICIENTS:  # there is nothing to regress, or too much
        return DirichletRows(np.outer(np.full(levels, 1 / levels), units), units, doubted)
    if shrinkage is None:
        terms: list[Term] = [()]
        for axis in np.argsort(predictors.shape, kind="stable").tolist():
            size = _coefficients(predictors, levels, [*terms, (axis,)])
            if predictors.shape[axis] > 1 and size <= MOST_COEFFICIENTS:
                terms.append((axis,))
        variances = (INTERCEPT_VARIANCE, *[FIRST_VARIANCE] * (len(terms) - 1))
        shrinkage = Shrinkage(tuple(sorted(terms)), variances, MOST_STRENGTH)
    return LearntRows(predictors, levels, shrinkage, units, doubted)


def learn(
    rows: DirichletRows, state: np.ndarray, counts: np.ndarray, recorded: np.ndarray
) -> tuple[DirichletRows, np.ndarray]:
    """The rows under the prior that suits these completed counts, and their estimate.

    ``recorded`` counts the cases that record the whole row and its level. Only they can show how
    far rows stray from the regression, since completed cases were made to follow it.
    """
    if not isinstance(rows, LearntRows) or len(rows.units) == 1:
        return rows, state
    table = counts.reshape(rows.shape)
    for turn in range(LEARNING_ROUNDS):
        old, expected = rows.shrinkage, rows.expected(state)
        cases = table.sum(axis=0)
        weights = rows.gain * rows.reliance(cases)
        variances, coefficients = _variances(rows, state[rows.size :], weights * cases, expected)
        strength = _strength(recorded.reshape(rows.shape) / rows.units, expected)
        added = []
        if turn < LEARNING_ROUNDS - 1:
            residuals = weights * (table - cases * expected)
            added = _interactions(rows, residuals, weights * cases * expected * (1 - expected))
        new = Shrinkage(
            (*old.terms, *added), (*variances, *[TYPICAL_VARIANCE] * len(added)), strength
        )
        rows = LearntRows(rows.predictors, rows.shape[0], new, rows.units, rows.doubted)
        start = np.zeros(rows.regression.shape)
        start[:, : coefficients.shape[1]] = coefficients
        state = rows.start(counts, np.concatenate([state[: rows.size], start], axis=None))
        if not added and strength == old.strength:
            break
    return rows, state


def with_propensity(predictors: Predictors, counts: np.ndarray) -> Predictors:
    """The predictors, and the class of each row's chance of an event, from counts (no or yes, row).

    Shrinking an effect leaves its confounding with the event, such as a blank, partly in place. A
    term in the propensity is known well enough not to be shrunk, and removes most of that bias
    (Little and An 2004).
    """
    cases = counts.sum(axis=0)
    if np.count_nonzero(cases) <= PROPENSITY_CLASSES or not counts.sum(axis=1).all():
        return predictors
    own = len(predictors.shape) - predictors.derived
    rows = first_rows(
        Predictors(predictors.codes[:, :own], predictors.shape[:own]), 2, np.ones(len(cases))
    )
    rows, state = learn(rows, rows.start(counts.ravel()), counts.ravel(), counts.ravel())
    assert isinstance(rows, LearntRows)
    logits = np.diff(rows.regression.logits(state[rows.size :]), axis=0)[0]
    logits -= np.average(logits, weights=cases)
    if np.average(logits**2, weights=cases) < LEAST_PROPENSITY_SD**2:
        return predictors
    classes = np.rint(logits / PROPENSITY_STEP) + PROPENSITY_CLASSES // 2
    column = classes.clip(0, PROPENSITY_CLASSES - 1).astype(predictors.codes.dtype)
    codes, shape = (
        np.column_stack([predictors.codes, column]),
        (*predictors.shape, PROPENSITY_CLASSES),
    )
    return Predictors(np.asfortranarray(codes), shape, predictors.derived + 1)


def describe(name: str, shrinkage: Shrinkage, predictors: Sequence[str]) -> str:
    terms = [":".join(predictors[axis] for axis in term) for term in shrinkage.terms[1:]]
    if len(terms) > _MOST_TERMS_NAMED:
        mains = sum(len(term) == 1 for term in shrinkage.terms)
        interactions = terms[mains:]
        if len(interactions) > _MOST_TERMS_NAMED:
            interactions = [f"{len(interactions)} interactions"]
        terms = [f"{mains} main effects", *interactions]
    return f"{name} ~ {' + '.join(terms) or '1'}, worth {shrinkage.strength:.2g} cases a row"


def _coefficients(predictors: Predictors, levels: int, terms: Sequence[Term]) -> int:
    return (levels - 1) * sum(map(predictors.size, terms))


def _variances(
    rows: LearntRows, coefficients: np.ndarray, cases: np.ndarray, expected: np.ndarray
) -> tuple[list[float], np.ndarray]:
    """Each term's variance, and the coefficients that go with them."""
    regression, precisions = rows.regression, rows.precisions
    information = regression.information(cases, expected)
    pull = information @ coefficients + precisions * coefficients
    starts = np.cumsum(regression.sizes) - regression.sizes

    def by_term(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.reshape(regression.shape).sum(axis=0), starts)

    for _ in range(VARIANCE_UPDATES):
        posterior = covariance(information, precisions)
        coefficients = posterior @ pull
        determined = by_term(1 - precisions * posterior.diagonal())
        variances = (by_term(coefficients**2) + TYPICAL_VARIANCE) / (determined + 1)
        variances = np.minimum(variances, INTERCEPT_VARIANCE)
        variances[0] = INTERCEPT_VARIANCE
        precisions = regression.precisions(variances.tolist())
    return variances.tolist(), coefficients.reshape(regression.shape)


def _strength(recorded: np.ndarray, expected: np.ndarray) -> float:
    several = recorded.sum(axis=0) > 1 + 1e-9  # a single case is as likely under any strength
    counts, shares = recorded[:, several], np.maximum(expected[:, several], TINY)
    totals, seen = counts.sum(axis=0), counts > 0
    prior, strengths = np.outer(STRENGTHS, shares[seen]), STRENGTHS[:, None]
    evidence = (gammaln(prior + counts[seen]) - gammaln(prior)).sum(axis=1)
    evidence -= (gammaln(strengths + totals) - gammaln(strengths)).sum(axis=1)
    alone = 1 - totals.sum() / max(recorded.sum(), TINY)
    evidence += np.interp(alone, (0, 1), STRENGTH_PRIOR_POWERS) * np.log(STRENGTHS)
    return float(STRENGTHS[evidence.argmax()])


def _interactions(rows: LearntRows, residuals: np.ndarray, variances: np.ndarray) -> list[Term]:
    """The best of the interactions that raise the evidence: pairs, or triples if better."""
    (used,) = variances.any(axis=0).nonzero()
    predictors = Predictors(np.asfortranarray(rows.predictors.codes[used]), rows.predictors.shape)
    residuals, variances = residuals[:, used], variances[:, used]
    terms, levels = rows.shrinkage.terms, rows.shape[0]
    own = len(predictors.shape) - rows.predictors.derived
    mains = [term[0] for term in terms if len(term) == 1 and term[0] < own]
    room = MOST_COEFFICIENTS_WITH_INTERACTIONS - _coefficients(predictors, levels, terms)
    found: list[dict[Term, float]] = []
    for order, least in LEAST_GAINS.items():
        if order > 2 and math.comb(len(mains), order) > MOST_TRIPLES:
            break
        gains = {
            term: _gain(predictors, terms, term, residuals, variances)
            for term in combinations(mains, order)
            if term not in terms and _coefficients(predictors, levels, [term]) <= room
        }
        least += math.log(max(len(gains) / FEW_CANDIDATES, 1))
        found.append({term: gain - least for term, gain in gains.items() if gain > least})
    # A true pair also shows, more faintly, in every triple that holds it.
    best, added = max(found, key=lambda gains: max(gains.values(), default=0)), []
    for term in sorted(best, key=best.__getitem__, reverse=True)[:MOST_ADMITTED]:
        if (size := _coefficients(predictors, levels, [term])) <= room:
            added.append(term)
            room -= size
    return added


def _gain(
    predictors: Predictors,
    terms: Sequence[Term],
    term: Term,
    residuals: np.ndarray,
    variances: np.ndarray,
) -> float:
    """The rise in the log evidence from adding a term, taking its effects as independent."""
    position, levels = predictors.position(term), len(residuals)
    scores, information = (
        np.array([np.bincount(position, one) for one in array]) for array in (residuals, variances)
    )
    # The terms within this one have already taken some of its degrees of freedom.
    taken = sum(
        math.prod(predictors.shape[axis] - 1 for axis in other)
        for other in terms
        if set(other) <= set(term)
    )
    free = 1 - taken / max(int(information.any(axis=0).sum()), 1)
    if free <= 0:
        return 0.0
    tried = TRIED_VARIANCES[:, None]
    spread = 1 + tried * information.ravel()
    gains = (scores.ravel() ** 2 * tried / spread - free * np.log(spread)).sum(axis=1)
    return float(gains.max() * (levels - 1) / levels / 2)
