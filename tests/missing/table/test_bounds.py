import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayesprior as bp
from bayesprior.missing.ask.quantities import Contrast, Lead
from tests.missing.table.tables import chile, completions, from_counts, small_tables

AMONG = st.sampled_from([None, [2, 0], [0, 2, 1]])


def normalised(tables, axes=-1):
    return tables / tables.sum(axis=axes, keepdims=True)


def assert_extremes(bounds, values):
    values = values.reshape(len(values), -1)
    assert_allclose(bounds["lower"], values.min(axis=0), rtol=1e-9, atol=1e-12)
    assert_allclose(bounds["upper"], values.max(axis=0), rtol=1e-9, atol=1e-12)


@given(small_tables())
def test_shares_equal_enumeration(table):
    tables, _ = completions(table)
    assert_extremes(table.bounds("c"), normalised(tables.sum(axis=(1, 2))))
    assert_extremes(table.bounds("c", ["a", "b"]), normalised(tables))
    assert_extremes(table.bounds("a", "c"), normalised(tables.sum(axis=2).mT))
    assert_extremes(table.bounds(["b", "c"], "a"), normalised(tables, (2, 3)))
    assert_extremes(table.bounds(["c", "a"]), normalised(tables.sum(axis=2).mT, (1, 2)))
    assert_extremes(table.bounds("c", {"a": 1, "b": 2}), normalised(tables[:, 1, 2]))
    among = normalised(tables.sum(axis=1)[..., [2, 0]])
    assert_extremes(table.bounds("c", "b", among=[2, 0]), among)


@given(small_tables(), AMONG)
def test_leads_equal_enumeration(table, among):
    tables, _ = completions(table)
    for by, counts in [(None, tables.sum((1, 2))), ("b", tables.sum(1)), (["a", "b"], tables)]:
        leads = (counts[..., 0] - counts[..., 2]) / counts[..., among or slice(None)].sum(axis=-1)
        assert_extremes(table.lead_bounds("c", 0, 2, by, among=among), leads)


@pytest.mark.long
@pytest.mark.parametrize("measure", ["difference", "ratio", "odds_ratio"])
@given(table=small_tables(), among=AMONG)
def test_contrasts_equal_enumeration(table, among, measure):
    tables, _ = completions(table)
    for by, counts in [(None, tables.sum(axis=1)), ("a", tables), ({"a": 1}, tables[:, 1])]:
        share = counts[..., 0] / counts[..., among or slice(None)].sum(axis=-1)
        share = share / (1 - share) if measure == "odds_ratio" else share
        first, second = share[..., 2], share[..., 1]
        bounds = table.contrast_bounds("c", 0, {"b": (2, 1)}, measure, given=by, among=among)
        assert_extremes(bounds, first - second if measure == "difference" else first / second)


def test_cases_that_lack_both_arm_and_answer_are_not_spent_twice():
    table = from_counts({"00": 2, "01": 3, "10": 4, "11": 1, "??": 7, "?1": 1})
    share = normalised(completions(table)[0])[..., 1]
    assert_extremes(table.contrast_bounds("b", 1, {"a": (0, 1)}), share[:, 0] - share[:, 1])


@given(small_tables())
def test_outer_bounds_contain_sharp_ones(table):
    query = table._query("c", "a")
    for quantity in [Lead.parse(query, 0, 1), Contrast.parse(query, 0, {"b": (0, 1)}, "ratio")]:
        tally = table._estimator.tally(quantity.query)
        lower, upper = quantity.outer_bounds(*tally.share_bounds())
        sharp_lower, sharp_upper = quantity.sharp_bounds(tally)
        assert (lower <= sharp_lower + 1e-12).all()
        assert (upper >= sharp_upper - 1e-12).all()


def test_a_variable_with_one_level_is_never_in_doubt():
    table = from_counts({"00": 3, "?1": 2, "0?": 1}, (1, 2))
    tables, _ = completions(table)
    assert_extremes(table.bounds("b", "a"), normalised(tables))
    assert_extremes(table.bounds("a"), np.ones((1, 1)))


def test_weighted_bounds_use_weighted_totals():
    frame = pd.DataFrame(
        {"g": list("uuuvv"), "y": ["n", "y", None, "y", None], "w": [1, 2, 3, 5, 9]}
    )
    table = bp.IncompleteTable(frame, ["g", "y"], survey_weights="w", prior=1e-9)
    assert_allclose(table.bounds("y").loc["y"], [7 / 20, 19 / 20])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.bounds("vot"), "Did you mean 'vote'"),
        (lambda t: t.bounds("vote", {"sex": "X"}), "choose from 'F', 'M'"),
        (lambda t: t.bounds("vote", "vote"), "twice"),
        (lambda t: t.bounds([]), "at least one"),
        (lambda t: t.bounds("vote", among=["Y"]), "two or more"),
        (lambda t: t.bounds(["sex", "vote"], among=["Y", "N"]), "one target"),
        (lambda t: t.lead_bounds("vote", "Y", "Y"), "different"),
        (lambda t: t.lead_bounds("vote", "A", "Y", among=["Y", "N"]), "choose from 'Y', 'N'"),
        (lambda t: t.contrast_bounds("vote", "Y", {"sex": "FM"}), "two of its levels"),
        (lambda t: t.contrast_bounds("vote", "Y", {"sex": ("F", "M")}, "risk"), "odds_ratio"),
    ],
)
def test_bad_questions_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(chile())
