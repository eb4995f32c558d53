"""Replicate weights are read once, and must be what they are said to be."""

import numpy as np
import pandas as pd
import pytest

import bayesprior as bp

NAMES = [f"r{at}" for at in range(20)]


@pytest.fixture(params=["jackknife", "bootstrap"])
def frame(request):
    """The weights have a mean of 1."""
    rng, psu = np.random.default_rng(0), np.arange(200) % 20
    weights = rng.lognormal(0, 0.6, 200)
    factors = (1 - np.eye(20)) * 20 / 19
    if request.param == "bootstrap":
        factors = rng.multinomial(19, np.full(20, 0.05), 20).T * 20 / 19
    frame = pd.DataFrame({"y": rng.integers(2, size=200), "w": weights / weights.mean()})
    frame[NAMES] = factors[psu] * frame[["w"]].to_numpy()
    return frame


def sd(frame, names=NAMES, scale=0.95):
    table = bp.IncompleteTable(
        frame, "y", survey_weights="w", replicate_weights=names, replicate_scale=scale
    )
    return table.fit(draws=10, random_seed=1).summary("y")["sd"].iloc[0]


def test_any_collection_of_names_gives_the_same_design(frame):
    expected = sd(frame)
    for names in (iter(NAMES), set(NAMES), frame.columns[2:]):
        assert sd(frame, names) == pytest.approx(expected)


def test_scales_go_with_the_columns_that_they_name(frame):
    scales = pd.Series(np.linspace(0.1, 1, 20), NAMES)
    expected = sd(frame, scale=scales.tolist())
    assert sd(frame, scale=scales[::-1]) == pytest.approx(expected)
    assert sd(frame, set(NAMES), scales.to_dict()) == pytest.approx(expected)
    with pytest.raises(bp.DataError, match="takes a list"):
        sd(frame, set(NAMES), scales.tolist())
    with pytest.raises(bp.DataError, match=r"lacks \['r0'\]"):
        sd(frame, scale=scales[1:])


@pytest.mark.parametrize("column", [0, np.arange(200), np.arange(200) % 3])
def test_a_column_that_is_no_replicate_is_refused(frame, column):
    with pytest.raises(bp.DataError, match="'other' is unlike the other replicate weights"):
        sd(frame.assign(other=column), [*NAMES, "other"])


def test_factors_are_not_taken_for_whole_weights(frame):
    frame[NAMES] = frame[NAMES].div(frame["w"], axis=0)
    with pytest.raises(bp.DataError, match="multiply a factor by the survey weight"):
        sd(frame)
    assert sd(frame.assign(w=1.0)) > 0


@pytest.mark.parametrize("role", ["survey_weights", "count", "strata", "clusters"])
def test_a_column_is_given_by_its_name(frame, role):
    with pytest.raises(bp.DataError, match=f"{role}= takes the name of one column"):
        bp.IncompleteTable(frame, "y", **{role: frame["w"]})
