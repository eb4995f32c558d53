from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesprior as bp
from bayesprior.missing.data.cases import distinct_rows
from bayesprior.missing.data.read import encode, read_cases
from bayesprior.missing.data.weights import effective_counts
from tests.missing.data.patterns import patterns


@given(st.lists(st.tuples(*[st.sampled_from(["a", "b", "B", None])] * 3), max_size=30))
def test_patterns_are_the_rows_counted(rows):
    rows = [("a", "a", "a"), *rows]
    assert patterns(read_cases(pd.DataFrame(rows, columns=list("xyz")), list("xyz"))) == Counter(
        rows
    )


def test_wide_rows_do_not_overflow_their_key():
    codes = np.random.default_rng(0).integers(-1, 3, (50, 200)).astype(np.int16)
    codes = np.concatenate([codes, codes[::2]])
    codes[0, 0], codes[50, 0] = 0, 1  # they differ only in the digit that an overflow would lose
    rows, inverse = distinct_rows(codes, [3] * 200)
    np.testing.assert_array_equal(codes[rows], np.unique(codes, axis=0))
    np.testing.assert_array_equal(codes[rows][inverse], codes)


def test_codes_are_labels_and_floats_show_as_integers():
    frame = pd.DataFrame(
        {"y": [0.0, 1.0, np.nan, 1.0], "x": [-1, 0, 1, -1], "z": [1, 1.0, "1", 10]}
    )
    cases = read_cases(frame, ["x", "y", "z"])
    assert repr(cases.levels) == "{'x': (-1, 0, 1), 'y': (0, 1), 'z': (1, 10)}"
    assert cases.incomplete == ("y",)
    assert cases.level_index("y", 1.0) == cases.level_index("y", "1") == 1


def test_a_frame_is_taken_literally_but_for_empty_cells():
    frame = pd.DataFrame({"y": ["AA", "Aa", "NA", "", " ", None, pd.NA]})
    assert patterns(read_cases(frame, ["y"])) == {("AA",): 1, ("Aa",): 1, ("NA",): 1, (None,): 4}


def test_missing_labels_by_column_and_their_report():
    frame = pd.DataFrame({"x": [9, 1, 9], "y": [9, 1, None]})
    cases = read_cases(frame, ["x", "y"], missing={"y": 9})
    assert patterns(cases) == {(9, None): 2, (1, 1): 1}
    table = bp.IncompleteTable(frame, ["x", "y"], missing={"y": 9}, levels={"y": [1, 2]})
    assert table.missing_report()["cells"].to_dict() == {("y", "(blank)"): 1, ("y", "9"): 1}
    assert (
        "No cell holds the missing label 'DK'"
        in read_cases(frame, ["x"], missing="DK").missing_note()
    )


def test_declared_levels_persist_in_their_order():
    column = pd.Categorical(["low", "dk", "low"], categories=["low", "high", "dk"])
    assert read_cases(pd.DataFrame({"y": column}), ["y"], missing=["dk"]).levels == {
        "y": ("low", "high")
    }
    counted = pd.DataFrame({"y": ["a", "b"], "n": [3, 0]})
    assert read_cases(counted, ["y"], count="n").levels == {"y": ("a", "b")}
    assert read_cases(counted, ["y"], levels={"y": ["c", "b", "a"]}).codes.tolist() == [[1], [2]]
    with pytest.raises(bp.DataError, match=r"'y'.*'b'; choose from 'a', 'c'"):
        read_cases(counted, ["y"], levels={"y": ["a", "c"]})


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"vote": [None, None]}), "'vote' has no observed value"),
        (pd.DataFrame({"vote": pd.Categorical([], ["a"])}), "no rows"),
        (pd.DataFrame({"votes": ["a"]}), "Did you mean 'votes'"),
        (pd.DataFrame([["a", "b"]], columns=["vote", "vote"]), "2 columns are named 'vote'"),
        (pd.DataFrame({"vote": np.arange(300)}), "like an id"),
        (pd.DataFrame({"vote": np.linspace(0, 1, 50_000)}), "limit is 1,000"),
        (pd.DataFrame({"vote": [["a"], ["b"]]}), "one label in each cell"),
        ({"vote": ["a"]}, "got dict"),
    ],
)
def test_unusable_frames_are_refused(frame, message):
    with pytest.raises(bp.DataError, match=message):
        read_cases(frame, ["vote"])


@pytest.mark.parametrize(
    ("count", "message"),
    [(-1, "whole number"), (np.nan, "blank"), (np.inf, "inf"), (1.5, "survey_weights=")],
)
def test_a_bad_count_names_its_row(count, message):
    frame = pd.DataFrame({"y": ["a", "b"], "n": [1, count]}, index=["north", "south"])
    with pytest.raises(bp.DataError, match=message) as caught:
        read_cases(frame, ["y"], count="n")
    assert "row south" in str(caught.value)


def test_weights_are_scaled_to_kish_within_each_always_observed_group():
    frame = pd.DataFrame(
        {"x": list("aaabb"), "y": ["u", "v", None, "u", "u"], "w": [1, 2, 3, 50, 50]}
    )
    for scale in (1, 1000):
        cases = read_cases(frame.assign(w=frame.w * scale), ["x", "y"], survey_weights="w")
        np.testing.assert_allclose(effective_counts(cases), [*(np.array([3, 1, 2]) * 6 / 14), 2])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda rows: pl.from_pandas(rows).lazy(),
        lambda rows: dd.from_pandas(rows, 4),
    ],
    ids=["polars", "lazy polars", "dask"],
)
def test_other_frames_give_what_pandas_gives(convert):
    frame = bp.datasets.slovenia().assign(weight=np.linspace(1, 2, 27), code=[0, 1, None] * 9)
    options = {"count": "count", "survey_weights": "weight"}
    expected = read_cases(frame, ["attendance", "code"], **options)
    found = read_cases(convert(frame), ["attendance", "code"], **options)
    assert patterns(found) == patterns(expected)
    assert repr(found.levels) == repr(expected.levels)
    np.testing.assert_allclose(found.squared_weights, expected.squared_weights)


def test_only_a_polars_enum_declares_levels():
    pl.Series(["elsewhere"], dtype=pl.Categorical)
    frame = pl.DataFrame(
        {"e": ["b"], "c": ["b"]}, schema={"e": pl.Enum(["b", "a"]), "c": pl.Categorical}
    )
    assert read_cases(frame, ["e", "c"]).levels == {"e": ("b", "a"), "c": ("b",)}


def test_encode_keeps_the_rows_in_order():
    frame = pd.DataFrame({"y": ["No", " yes", "U", "u", None], "x": ["1", "1.0", "0", "", "0"]})
    codes = encode(frame, {"x": (0, 1), "y": ("Yes", "No")}, ["U"])
    assert codes.T.tolist() == [[1, 1, 0, -1, 0], [1, 0, -1, -1, -1]]


def test_the_frame_is_left_as_it_was():
    frame = bp.datasets.chile()
    read_cases(frame, ["Sex", "vote"], count="count", missing=["A"])
    pd.testing.assert_frame_equal(frame, bp.datasets.chile())
