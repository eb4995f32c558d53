"""Small tables, and answers to them by brute force."""

import itertools
import math

import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy.special import gammaln, softmax

import bayesprior as bp

QUESTIONS = ["secession", "attendance", "independence"]
VISITS = ["visit_1", "visit_2"]
SHY = {"vote": {"A": 0.1, "N": 0.6, "Y": 0.3}}


def chile(prior=1, **options):
    return bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], "count", prior=prior, **options)


def slovenia(variables=QUESTIONS, prior=1, **options):
    return bp.IncompleteTable(bp.datasets.slovenia(), variables, "count", prior=prior, **options)


def crime(prior=1, **options):
    return bp.IncompleteTable(bp.datasets.crime_survey(), VISITS, "count", prior=prior, **options)


def from_counts(counts, shape=None, prior=1, **options):
    """A table over a, b, ... from {"01?": count}, where ? is missing."""
    names = list("abcdef"[: len(next(iter(counts)))])
    rows = [[np.nan if code == "?" else int(code) for code in key] for key in counts]
    frame = pd.DataFrame(rows, columns=names).assign(n=list(counts.values()))
    shape = shape or [2] * len(names)
    levels = {name: range(size) for name, size in zip(names, shape, strict=True)}
    return bp.IncompleteTable(frame, names, "n", prior=prior, levels=levels, **options)


def dropout(**options):
    """Two arms and two visits; dropping out depends on the arm and on the first visit."""
    counts = {"000": 90, "001": 20, "010": 15, "011": 35, "00?": 10, "01?": 50, "0??": 20}
    counts |= {"100": 50, "101": 30, "110": 10, "111": 60, "10?": 15, "11?": 40, "1??": 45}
    return from_counts(counts, **options)


@st.composite
def small_tables(draw, shape=(2, 3, 3), most_incomplete=4):
    """Tables in which any variable may be missing, with an uneven prior."""
    complete = st.tuples(*(st.sampled_from("012"[:size]) for size in shape)).map("".join)
    anything = st.tuples(*(st.sampled_from("?" + "012"[:size]) for size in shape)).map("".join)
    partial = anything.filter(lambda key: 0 < key.count("?") < 3)
    keys = draw(st.lists(complete, max_size=8))
    keys += draw(st.lists(partial, min_size=1, max_size=most_incomplete))
    prior = np.random.default_rng(draw(st.integers(0, 99))).uniform(0.05, 1, shape)
    return from_counts({key: keys.count(key) for key in keys}, shape, prior=prior)


def completions(table):
    """The prior plus the counts of every completion, and the log number of ways to reach each."""
    shape, found = table.cases.shape, {(0,) * table.prior.size: 1}
    for codes, count in zip(table.cases.codes, table.cases.counts, strict=True):
        choices = [range(size) if c < 0 else [c] for c, size in zip(codes, shape, strict=True)]
        cells = [np.ravel_multi_index(cell, shape) for cell in itertools.product(*choices)]
        for _ in range(int(count)):
            before, found = found, {}
            for (counts, ways), cell in itertools.product(before.items(), cells):
                after = (*counts[:cell], counts[cell] + 1, *counts[cell + 1 :])
                found[after] = found.get(after, 0) + ways
    tables = table.prior + np.array(list(found)).reshape(-1, *shape)
    return tables, np.array([math.log(ways) for ways in found.values()])


def exact_moments(table):
    """The mean and sd of each cell, from the posterior as a mixture of Dirichlets."""
    tables, log_ways = completions(table)
    alpha = tables.reshape(len(tables), -1)
    weights, total = softmax(log_ways + gammaln(alpha).sum(axis=1)), alpha[0].sum()
    mean = weights @ alpha / total
    return mean, np.sqrt(weights @ (alpha * (alpha + 1)) / (total * (total + 1)) - mean**2)


def assert_same_posterior(fit, reference, target, given=None, slack=0.0):
    """Means and sds agree within five Monte Carlo errors, plus ``slack`` sds."""
    both = bp.compare_fits({"fit": fit, "reference": reference}, target, given)
    one, other = both.loc["fit"], both.loc["reference"]
    for column in ("mean", "sd"):
        error = np.hypot(one[f"mcse_{column}"], other[f"mcse_{column}"])
        np.testing.assert_array_less(
            abs(one[column] - other[column]), 5 * error + slack * other["sd"]
        )
