import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import bayesprior as bp
from tests.missing.table.tables import SHY, VISITS, chile, crime, from_counts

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
    assert table.impute(copies=1, random_seed=1)[0].loc[0, "y"] == "a"


def test_declared_levels_fill_a_column_of_blanks():
    table = bp.IncompleteTable(pd.DataFrame({"y": [np.nan] * 9}), "y", levels={"y": ["u", "v"]})
    assert set(table.impute(copies=1, random_seed=1)[0]["y"]) <= {"u", "v"}


def test_counts_are_divided_among_repeated_rows():
    data = bp.datasets.crime_survey()
    (copy,) = crime().impute(copies=1, random_seed=1)
    assert copy["count"].groupby(level=0).sum().equals(data["count"])
    assert copy[VISITS].notna().all(axis=None)
    assert (
        copy[VISITS].eq(data.loc[copy.index, VISITS]) | data.loc[copy.index, VISITS].isna()
    ).all(axis=None)


@pytest.mark.long
@pytest.mark.parametrize("rows", [True, False])
def test_rubins_rules_recover_the_posterior(rows):
    """Imputing from one fixed estimate would give an sd that is 13% too small here."""
    counts = {"00": 60, "01": 20, "10": 15, "11": 45, "0?": 150, "1?": 130, "?0": 10, "?1": 12}
    table = from_counts(counts)
    if rows:
        frame = table._source.data
        frame = frame.loc[frame.index.repeat(frame["n"])].assign(n=1)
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
    assert copy["n"].groupby(level=0).sum().tolist() == [4, 3, 50, 0]


def test_a_file_comes_back_with_one_spelling_and_with_its_numbers(tmp_path):
    lines = ["id;age;Y;N", "007;41;yes;2,0", "008;;Yes ;1", "009;38.5;no;3", "010;20;;4"]
    (tmp_path / "poll.csv").write_text("\n".join(lines))
    (copy,) = bp.IncompleteTable(tmp_path / "poll.csv", "y", "n").impute(copies=1, random_seed=1)
    assert copy["y"].head(3).tolist() == ["yes", "yes", "no"]
    assert copy["N"].sum() == 10
    assert copy.loc[2, ["id", "age"]].tolist() == ["009", 38.5]


def test_columns_named_in_another_letter_case_are_filled():
    frame = pd.DataFrame({"Vote": ["a", "b", None], "N": [2, 3, 4]})
    (copy,) = bp.IncompleteTable(frame, "vote", "n").impute(copies=1, random_seed=1)
    assert list(copy) == ["Vote", "N"]
    assert copy.dropna()["N"].sum() == 9


@pytest.mark.parametrize("name", ["poll.csv", "p*.csv"])
def test_the_file_is_found_from_another_working_folder(name, tmp_path, monkeypatch):
    for folder, first in [("[first]", "mine"), ("second", "other")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "poll.csv").write_text(f"id,y\n{first},a\nv,b\nw,\n")
    monkeypatch.chdir(tmp_path / "[first]")
    table = bp.IncompleteTable(name, "y")
    monkeypatch.chdir(tmp_path / "second")
    assert table.impute(copies=1)[0].loc[0, "id"] == "mine"


@pytest.mark.parametrize(
    "later", ["y,n\na,5\nb,3\n,4", "y,n\nz,2\n,4", "y,n\n", "x,n\na,2", "y,n\na,?"]
)
def test_a_file_that_has_changed_is_refused(later, tmp_path):
    (tmp_path / "poll.csv").write_text("y,n\na,2\nb,3\n,4")
    table = bp.IncompleteTable(tmp_path / "poll.csv", "y", "n")
    (tmp_path / "poll.csv").write_text(later)
    with pytest.raises(bp.DataError, match="changed since they were counted"):
        table.impute()


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize("missing", [[8], ["unsure"], {"vote": [8, 9]}])
def test_missing_codes_behind_value_labels_are_imputed(suffix, missing, tmp_path):
    frame = pd.DataFrame({"Vote": [1, 2, 1, 8, np.nan], "other": [8.0] * 5})
    labels = {"Vote": {1: "Yes", 2: "No", 8: "Unsure", 9: "Refused"}, "other": {8: "Eight"}}
    write = getattr(pyreadstat, f"write_{suffix}")
    write(frame, tmp_path / f"poll.{suffix}", variable_value_labels=labels)
    table = bp.IncompleteTable(tmp_path / f"poll.{suffix}", "vote", missing=missing)
    (copy,) = table.impute(copies=1, random_seed=1)
    assert set(copy["vote"]) == {"Yes", "No"}
    assert set(copy["other"]) == {"Eight"}
