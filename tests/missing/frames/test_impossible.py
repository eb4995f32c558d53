"""Skip logic: combinations that no blank may be filled with."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp

RULE = [{"fell": "no", "care": "yes"}]
COUNTS = {
    ("no", "no"): 500,
    ("yes", "no"): 120,
    ("yes", "yes"): 80,
    ("no", None): 300,
    ("yes", None): 100,
    (None, "yes"): 20,
    (None, None): 30,
}


def falls(counts=COUNTS):
    return pd.DataFrame([(*key, n) for key, n in counts.items()], columns=["fell", "care", "n"])


@pytest.mark.parametrize("method", ["laplace", "augmentation"])
def test_an_impossible_cell_is_empty_and_the_rest_are_ems(method):
    shares = np.ones(3) / 3  # of (no, no), (yes, no) and (yes, yes)
    for _ in range(500):
        shares = (
            np.array([800, 120, 100])
            + 30 * shares
            + 100 * np.append(0, shares[1:]) / shares[1:].sum()
        )
        shares /= shares.sum()
    table = bp.IncompleteTable(falls(), ["fell", "care"], "n", impossible=RULE)
    found = table.fit(method=method, random_seed=1).summary(["fell", "care"])
    assert_allclose(found["mean"].drop(("no", "yes")), shares, atol=0.002)
    assert found.loc[("no", "yes"), ["mean", "ci_upper", "bound_upper"]].max() < 1e-6
    shy = table.fit(bp.MNAR(odds={"care": {"yes": 1e9}}), method, random_seed=1)
    assert shy.summary("care").loc["yes", "mean"] == pytest.approx(230 / 1150, abs=0.001)


def test_bounds_leave_out_the_impossible_fillings():
    counts = dict(zip(COUNTS, [3, 2, 2, 1, 1, 1, 2], strict=True))
    table = bp.IncompleteTable(falls(counts), ["fell", "care"], "n", impossible=RULE)
    cells, shares = [("no", "no"), ("yes", "no"), ("yes", "yes")], []
    options = [
        [cell for cell in cells if key[0] in (None, cell[0]) and key[1] in (None, cell[1])]
        for key, count in counts.items()
        for _ in range(count)
    ]
    for filling in product(*options):
        no, yes = (filling.count(cell) for cell in cells[1:])
        shares.append([(yes + 0.5) / 13, (yes + 0.5) / (yes + no + 1)])
    for given, own in zip((None, {"fell": "yes"}), np.transpose(shares), strict=True):
        found = table.bounds("care", given).loc["yes", ["lower", "upper"]].astype(float)
        assert_allclose(found, [own.min(), own.max()], atol=1e-9)


def test_copies_obey_rules_on_numbers_even_where_both_answers_are_blank():
    rng = np.random.default_rng(0)
    smokes = rng.random(800) < 0.3
    frame = pd.DataFrame(
        {"smokes": np.where(smokes, "yes", "no"), "daily": smokes * rng.poisson(12, 800)}
    )
    frame = frame.mask(rng.random(frame.shape) < 0.35).assign(age=rng.normal(50, 9, 800))
    rules = [{"smokes": "no", "daily": slice(1, None)}, {"smokes": "yes", "daily": 0}]
    copies = bp.impute(frame, impossible=rules, random_seed=1)
    assert all(((one["smokes"] == "yes") == (one["daily"] > 0)).all() for one in copies)
    unknown = np.array([one["daily"][frame.isna().sum(axis=1) == 2] > 0 for one in copies])
    assert unknown.mean() == pytest.approx(0.3, abs=0.05)
    assert unknown.any(axis=0).mean() > 0.9  # so each case moves between the two


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"impossible": [{"fell": "yes", "care": "no"}]}, "120 recorded cases"),
        ({"impossible": [{"fell": "no", "car": "yes"}]}, "Did you mean 'care'"),
        ({"impossible": [{"fell": "no", "care": "maybe"}]}, "Unknown level"),
        ({"impossible": ["fell"]}, "list of combinations"),
        ({"impossible": RULE, "prior": 1}, "only the learnt prior"),
    ],
)
def test_a_faulty_rule_is_named(options, message):
    with pytest.raises(bp.DataError, match=message):
        bp.IncompleteTable(falls(), ["fell", "care"], "n", **options)


@pytest.mark.parametrize("method", ["laplace", "augmentation"])
def test_a_case_that_no_filling_suits_is_refused(method):
    frame = falls({key: n for key, n in COUNTS.items() if key != ("no", "no")})
    table = bp.IncompleteTable(
        frame, ["fell", "care"], "n", impossible=[{"fell": "no", "care": ["yes", "no"]}]
    )
    with pytest.raises(bp.DataError, match="no way to fill"):
        table.fit(method=method)


@pytest.mark.parametrize("shift", [5, -100])
def test_a_shift_stops_where_a_rule_does(shift):
    frame = pd.DataFrame({"s": ["no"] * 60 + ["yes"] * 40, "daily": [0.0] * 60 + [*range(1, 41)]})
    frame.loc[::5, "daily"], mechanism = np.nan, bp.MNAR(shift={"daily": shift})
    rules = [{"s": "no", "daily": slice(1, None)}, {"s": "yes", "daily": 0}]
    table = bp.IncompleteTable(frame, "s", numeric="daily", impossible=rules)
    every = pd.concat(table.impute(mechanism, 20, random_seed=1))
    fit = table.fit(mechanism, random_seed=1)
    assert ((every["s"] == "yes") == (every["daily"] > 0)).all()
    assert fit.mean_summary("daily", "s").loc["no", ["mean", "ci_lower"]].tolist() == [0, 0]
    assert fit.mean_summary("daily")["mean"].iloc[0] == pytest.approx(
        every["daily"].mean(), abs=0.4
    )


@pytest.mark.parametrize("end", [17.999, 24.3])
def test_a_rule_holds_exactly_for_a_number_with_more_values_than_bands(end):
    rng = np.random.default_rng(0)
    age = rng.uniform(10, 60, 8000)
    frame = pd.DataFrame({"age": age, "voted": (age > end) & (rng.random(len(age)) < 0.9)})
    frame = frame.astype(float).mask(rng.random(frame.shape) < 0.3)
    rule = {"age": slice(None, end), "voted": 1}
    for copy in bp.impute(frame, 4, impossible=[rule], random_seed=1, progressbar=False):
        assert not copy["voted"][copy["age"] <= end].any()


def test_a_rule_names_ordered_words_by_their_labels():
    rng, words = np.random.default_rng(0), ["never", "rarely", "monthly", "weekly", "daily"]
    often = rng.integers(5, size=300)
    frame = pd.DataFrame({"drinks": pd.Categorical.from_codes(often, words, ordered=True)})
    frame = frame.assign(units=rng.poisson(3 * often)).mask(rng.random((300, 2)) < 0.3)
    rule = {"drinks": "never", "units": slice(1, None)}
    for copy in bp.impute(frame, 4, impossible=[rule], random_seed=1, progressbar=False):
        assert copy["units"][copy["drinks"] == "never"].max() == 0
    with pytest.raises(bp.DataError, match="a slice is for numbers"):
        bp.impute(frame, impossible=[rule | {"units": slice("1", None)}])
