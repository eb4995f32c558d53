import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp
from tests.table.tables import SHY, VISITS, chile, crime, from_counts

COLUMNS = {
    "text": pd.array(["x", "y", None, "DK"] * 5, dtype="str"),
    "object": pd.array(["x", 1, None, "DK"] * 5, dtype=object),
    "float": [0.0, 1.0, np.nan, 1.0] * 5,
    "nullable": pd.array([1, None, 2, 2] * 5, dtype="Int8"),
    "coded": np.array([1, 2, -9, 2] * 5, dtype=np.int16),
    "boolean": pd.array([True, None, False, True] * 5, dtype="boolean"),
    "categorical": pd.Categorical(["lo", None, "DK", "lo"] * 5, ["lo", "hi", "DK"], ordered=True),
    "intervals": pd.cut([1, 7, np.nan, 2] * 5, [0, 5, 10, 20]),
    "dates": pd.to_datetime(["2020-01-01", None, "2021-01-01", None] * 5),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_copies_keep_dtypes_index_and_other_columns(kind):
    index = pd.Index(list("abcd") * 5, name="not unique")
    frame = pd.DataFrame({"id": range(20), "y": COLUMNS[kind], "note": np.nan}, index)
    before = frame.copy()
    table = bp.IncompleteTable(frame, "y", missing=["DK", -9], prior=20)
    answered = frame["y"].notna() & ~frame["y"].astype(object).isin(["DK", -9])
    for copy in table.impute(copies=3, random_seed=1):
        assert copy.dtypes.equals(frame.dtypes)
        assert copy.drop(columns="y").equals(frame.drop(columns="y"))
        assert copy[answered].equals(frame[answered])
        assert not bp.IncompleteTable(copy, "y", missing=["DK", -9]).cases.incomplete
    assert frame.equals(before)


def test_later_edits_to_the_frame_do_not_reach_the_copies():
    frame = pd.DataFrame({"y": ["a", "b", None]})
    table = bp.IncompleteTable(frame, "y")
    frame.loc[0, "y"] = "z"
    assert table.impute(copies=1)[0].loc[0, "y"] == "a"


def test_declared_levels_fill_a_column_of_blanks():
    table = bp.IncompleteTable(pd.DataFrame({"y": [np.nan] * 9}), "y", levels={"y": ["u", "v"]})
    assert set(table.impute(copies=1)[0]["y"]) <= {"u", "v"}


def test_counts_are_divided_among_repeated_rows():
    data = bp.datasets.crime_survey()
    (copy,) = crime().impute(copies=1, random_seed=1)
    assert copy["count"].groupby(level=0).sum().equals(data["count"])
    assert copy[VISITS].notna().all(axis=None)
    assert (
        copy[VISITS].eq(data.loc[copy.index, VISITS]) | data.loc[copy.index, VISITS].isna()
    ).all(axis=None)


@pytest.mark.parametrize("rows", [True, False])
def test_rubins_rules_recover_the_posterior(rows):
    """Imputing from one fixed estimate would give an sd that is 13% too small here."""
    counts = {"00": 60, "01": 20, "10": 15, "11": 45, "0?": 150, "1?": 130, "?0": 10, "?1": 12}
    table = from_counts(counts)
    if rows:
        frame = table._source.loc[table._source.index.repeat(table._source["n"])].assign(n=1)
        table = bp.IncompleteTable(frame, ["b", "a"])
    copies = table.impute(copies=400, random_seed=1)
    shares = np.array([np.average(copy["b"], weights=copy["n"]) for copy in copies])
    variance = np.mean(shares * (1 - shares)) / sum(counts.values()) + shares.var(ddof=1)
    posterior = table.fit(draws=4000, random_seed=1).summary("b").loc[1]
    assert_allclose(shares.mean(), posterior["mean"], atol=4 * shares.std() / 20 + 1e-3)
    assert_allclose(np.sqrt(variance), posterior["sd"], rtol=0.08)


def test_imputation_follows_the_mechanism_and_the_seed():
    first, again = (chile().impute(bp.MNAR(shares=SHY), 20, random_seed=1) for _ in range(2))
    assert all(one.equals(other) for one, other in zip(first, again, strict=True))
    no = [copy.loc[copy["vote"] == "N", "count"].sum() for copy in first]
    assert_allclose(np.mean(no), 889 + 0.6 * 756, atol=4 * np.sqrt(756 * 0.24 / 20))


def test_a_file_is_imputed(tmp_path):
    (tmp_path / "poll.csv").write_text("id,y,n\n1,yes,4\n2,no,3\n3,U,50\n4,,0\n")
    table = bp.IncompleteTable(tmp_path / "poll.csv", "y", "n", missing=["U"])
    (copy,) = table.impute(copies=1, random_seed=1)
    assert set(copy["y"]) == {"yes", "no"}
    assert pd.to_numeric(copy["n"]).groupby(level=0).sum().tolist() == [4, 3, 50, 0]
