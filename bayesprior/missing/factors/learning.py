"""One round of learning a regression's prior from the evidence.

Variances follow MacKay's (1992) updates under Laplace's approximation. An interaction's starts from
its moment estimate, less what chance would give. The strength maximises the Dirichlet-multinomial
likelihood of the rows about the regression. Each changes smoothly with the counts, and a term
enters with a variance of 0, so that no one case can switch the model.

References
----------
MacKay, D. J. C. (1992). Bayesian interpolation. Neural Computation 4.
"""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.special import gammaln

from ...core.deadline import check_time
from ...core.dirichlet import TINY
from .regression import Regression, Term, covariance
from .tuning import (
    INTERCEPT_VARIANCE,
    MOST_COEFFICIENTS_WITH_INTERACTIONS,
    MOST_TRIPLES,
    STRENGTH_PRIOR_POWERS,
    STRENGTHS,
    TYPICAL_VARIANCE,
    WIDE_VARIANCE,
)


def relearnt(
    regression: Regression,
    coefficients: np.ndarray,
    counts: np.ndarray,
    expected: np.ndarray,
    recorded: np.ndarray,
    *,
    order: int,
) -> Regression:
    """The regression with the prior that suits these counts. New terms follow the old ones.

    Parameters
    ----------
    counts, expected : ndarray (level, row)
        The completed counts, weighted as in the regression's equation, and its shares.
    recorded : ndarray (level, row)
        The cases that record the whole row and its level. Only they can show how far rows stray
        from the regression, since completed cases were made to follow it.
    order : int
        The most variables in an interaction to screen.
    """
    cases, terms = counts.sum(axis=0), list(regression.terms)
    mains = sorted({term.axes[0] for term in terms if len(term.axes) == 1})
    order = min(order, len(mains), 2 + (math.comb(len(mains), 3) <= MOST_TRIPLES))
    strength = _strength(recorded, expected)
    is_pooled = min(term.least.min() for term in terms) < WIDE_VARIANCE
    if len(mains) < 2 and not is_pooled:
        is_same = math.isclose(strength, regression.strength)  # and it has nothing else to learn
        return regression if is_same else replace(regression, strength=strength)
    if order > 1 or is_pooled:
        terms, taken = _variances(regression, coefficients, regression.information(cases, expected))
        candidates = [axes for size in range(2, order + 1) for axes in combinations(mains, size)]
        found = _interactions(regression, candidates, taken, counts, expected)
        for at, term in enumerate(terms):
            terms[at] = term._replace(variances=term.variances + found.pop(term.axes, 0))
        terms += [Term(axes, np.full(2, new), np.zeros(2)) for axes, new in found.items()]
    return replace(regression, terms=tuple(terms), strength=strength)


def _variances(
    regression: Regression, coefficients: np.ndarray, information: np.ndarray
) -> tuple[list[Term], np.ndarray]:
    """The terms with new variances, and the degrees of freedom that each takes in a contrast."""
    terms, widths, precisions = regression.terms, regression.widths, regression.precisions
    pull = information @ coefficients.ravel() + (precisions * coefficients).ravel()
    kinds = np.equal.outer(regression.is_deviation, range(2))
    least = np.array([term.least for term in terms])
    most = np.where(least < WIDE_VARIANCE, INTERCEPT_VARIANCE, least)
    is_main = np.array([[len(term.axes) < 2] for term in terms])

    def by_term(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.reshape(len(kinds), -1).T @ kinds, widths.cumsum() - widths)

    for _ in range(2):
        posterior = covariance(information, precisions)
        determined = by_term(1 - precisions.ravel() * posterior.diagonal()).clip(0)
        squares = by_term((posterior @ pull) ** 2) + is_main * TYPICAL_VARIANCE
        variances = (squares / (determined + is_main + TINY)).clip(least + 1e-9, most)
        precisions = regression.precisions_of(variances)
    found = [term._replace(variances=own) for term, own in zip(terms, variances, strict=True)]
    return found, determined.sum(axis=1) / len(kinds)


def _interactions(
    regression: Regression,
    candidates: list[tuple[int, ...]],
    taken: np.ndarray,
    counts: np.ndarray,
    expected: np.ndarray,
) -> dict[tuple[int, ...], float]:
    """The variance that the residuals show for each of the best candidates, beyond chance."""
    (used,), levels = counts.any(axis=0).nonzero(), len(counts)
    rows = replace(regression, codes=np.asfortranarray(regression.codes[used]))
    counts, expected = counts[:, used], expected[:, used]
    cases, held = counts.sum(axis=0), [term.axes for term in regression.terms]
    sums = np.vstack([counts - cases * expected, cases * expected * (1 - expected), cases])
    room = MOST_COEFFICIENTS_WITH_INTERACTIONS // (levels - 1) - regression.widths.sum()
    scored = []
    for axes in (axes for axes in candidates if axes in held or rows.size(axes) <= room):
        check_time()
        position = rows.position(axes)
        totals = np.array([np.bincount(position, one) for one in sums])
        scores, information = totals[:levels], totals[levels:-1]
        # The terms within this one have already taken some of its degrees of freedom.
        within = taken @ [set(other) <= set(axes) for other in held]
        if (free := 1 - within / (np.minimum(totals[-1], 1).sum() + TINY)) <= 0:
            continue
        weights, spread = 1 / (information + 1 / WIDE_VARIANCE), free * levels / (levels - 1)
        sd = np.sqrt(2 * spread * ((weights * information) ** 2).sum()) + TINY
        excess = (weights * (scores**2 - free * information)).sum() / sd
        scored.append((excess, sd / (spread * (weights * information**2).sum() + TINY), axes))

    # The more that are screened, the more the best of the idle ones shows.
    chance = 1 + math.log(len(scored) + TINY) / 2
    for excess, _, axes in sorted(scored, reverse=True):
        if (room := room - (axes not in held) * rows.size(axes)) < 0 and axes not in held:
            chance = max(chance, excess)
            break
    return {
        axes: min((excess - chance) * unit, WIDE_VARIANCE)
        for excess, unit, axes in scored
        if excess > chance
    }


def _strength(recorded: np.ndarray, expected: np.ndarray) -> float:
    several = recorded.sum(axis=0) > 1 + 1e-9  # a single case is as likely under any strength
    counts, shares = recorded[:, several], np.maximum(expected[:, several], TINY)
    totals, seen = counts.sum(axis=0), counts > 0
    strengths, logs = STRENGTHS[:, None], np.log(STRENGTHS)
    prior = strengths * shares[seen]
    evidence = (gammaln(prior + counts[seen]) - gammaln(prior)).sum(axis=1)
    evidence -= (gammaln(strengths + totals) - gammaln(strengths)).sum(axis=1)
    alone = 1 - totals.sum() / max(recorded.sum(), TINY)
    evidence += np.interp(alone, (0, 1), STRENGTH_PRIOR_POWERS) * logs

    # The peak of a parabola through the best three, which does not jump as the best one does.
    middle = min(max(int(evidence.argmax()), 1), len(logs) - 2)
    before, at, after = evidence[middle - 1 : middle + 2]
    offset = (after - before) / (2 * max(2 * at - before - after, 1e-9))
    return float(np.exp(np.interp(middle + offset, range(len(logs)), logs)))
