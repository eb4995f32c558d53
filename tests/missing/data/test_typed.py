"""Files that carry types or labels, and what every source shares."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayesprior as bp
from bayesprior.missing.data.read import read_cases
from tests.missing.data.patterns import patterns


def save(frame, path, labels=None, missing=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"variable_value_labels": labels and {"x": labels}}
    if path.suffix == ".sav":
        ranges = {"x": list(missing)} if missing else None
        pyreadstat.write_sav(frame, path, missing_ranges=ranges, **options)
    elif path.suffix == ".dta":
        pyreadstat.write_dta(frame, path, **options)
    else:
        writers = {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}
        writers[path.suffix](path, index=False)
    return path


def codes(*values):
    return pd.DataFrame({"x": np.array(values, dtype=float)})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("folder", ["n=1000", "vote=all", "VOTE=all/wave=1"])
def test_a_files_own_column_wins_over_its_folder(tmp_path, folder, suffix):
    frame = pd.DataFrame({"vote": ["Y", "N", None], "n": [3, 2, 1]})
    table = bp.IncompleteTable(save(frame, tmp_path / folder / f"a.{suffix}"), "vote", count="n")
    assert patterns(table.cases) == {("Y",): 3, ("N",): 2, (None,): 1}
    (filled,) = table.impute(copies=1)
    assert (list(filled), filled["n"].sum()) == (["vote", "n"], 6)


def test_partitioned_parquet(tmp_path):
    frame = pd.DataFrame({"area": ["a b", "c/d", None, "a b"], "x": [1, 2, 1, 2], "wave": 1})
    frame.to_parquet(tmp_path / "poll", partition_cols=["wave", "area"])
    table = bp.IncompleteTable(tmp_path / "poll/**/*.parquet", ["area", "x"])
    assert patterns(table.cases) == patterns(read_cases(frame, ["area", "x"]))
    assert set(table.impute(copies=1)[0]) == set(frame)
    assert read_cases(tmp_path / "poll/**/*.parquet", ["area"]).total == 4


def test_parquet_keeps_letter_case_and_categories(tmp_path):
    scale = pd.Categorical(["low", "high", None, "low"], ["low", "middle", "high"], ordered=True)
    frame = pd.DataFrame({"a": list("uuvv"), "A": scale})
    frame.to_parquet(tmp_path / "1.parquet", row_group_size=1)
    found = read_cases(tmp_path / "1.parquet", ["A", "a"])
    assert found.levels == {"A": ("low", "middle", "high"), "a": ("u", "v")}
    assert patterns(found) == patterns(read_cases(frame, ["A", "a"]))
    save(frame.assign(A=scale.add_categories("top")), tmp_path / "2.parquet")
    assert read_cases(tmp_path / "*", ["A"]).levels == {"A": ("low", "middle", "high", "top")}


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_a_labelled_code_that_nobody_chose_is_a_level(tmp_path, suffix):
    path = save(codes(1, 1, 1, np.nan), tmp_path / f"a.{suffix}", {1: "Yes", 2: "No"})
    table = bp.IncompleteTable(path, "x", prior=1e-9)
    assert table.bounds("x").loc["Yes"].tolist() == pytest.approx([0.75, 1])
    assert table.impute(copies=1)[0]["x"].notna().all()


@pytest.mark.parametrize("suffix", ["sav", "dta"])
@pytest.mark.parametrize(
    ("label", "names"), [(" ", ["2", "3", "4"]), ("-", ["- (2)", "- (3)", "- (4)"])]
)
def test_codes_with_one_label_stay_apart(tmp_path, suffix, label, names):
    labels = {1: "low", 2: label, 3: label, 4: label, 5: "high"}
    cases = read_cases(save(codes(1, 2, 3, 3, 4, 5), tmp_path / f"a.{suffix}", labels), ["x"])
    assert list(map(str, cases.levels["x"])) == ["low", *names, "high"]
    assert cases.counts.tolist() == [1, 1, 2, 1, 1]


@pytest.mark.parametrize(("declared", "listed"), [([9], None), ((), [9])])
def test_a_missing_code_that_shares_a_label(tmp_path, declared, listed):
    path = save(codes(1, 2, 2, 9), tmp_path / "a.sav", {1: "Yes", 2: "No", 9: "No"}, declared)
    table = bp.IncompleteTable(path, "x", missing=listed)
    assert patterns(table.cases) == {("Yes",): 1, ("No",): 2, (None,): 1}
    assert table.impute(copies=1)[0]["x"][:3].tolist() == ["Yes", "No", "No"]


def test_a_label_that_is_another_code(tmp_path):
    path = save(codes(1, 2, 2, 3), tmp_path / "a.sav", {1: "0", 2: "1", 3: "2"})
    assert patterns(read_cases(path, ["x"], missing=[1])) == {(None,): 1, (1,): 2, (2,): 1}


@pytest.mark.parametrize("first", [{1: "Yes", 2: "No"}, None])
@pytest.mark.parametrize(("declared", "listed"), [([9], None), ((), [9])])
def test_a_missing_code_in_the_second_file_alone(tmp_path, first, declared, listed):
    save(codes(1, 2), tmp_path / "1.sav", first)
    save(codes(1, 9), tmp_path / "2.sav", {1: "Yes", 2: "No", 9: "Refused"}, declared)
    table = bp.IncompleteTable(tmp_path / "*.sav", "x", missing=listed)
    assert patterns(table.cases) == {("Yes",): 2, ("No",): 1, (None,): 1}
    assert table.levels == {"x": ("Yes", "No")}
    assert table.impute(copies=1)[0]["x"].notna().all()


def test_codes_in_one_file_and_labels_in_another_are_refused(tmp_path):
    save(codes(1, 2), tmp_path / "1.sav", {1: "Yes", 2: "No"})
    save(codes(1, 2), tmp_path / "2.csv")
    with pytest.raises(bp.DataError, match=r"2\.csv holds the code 1"):
        read_cases(tmp_path / "*", ["x"])


def test_categories_that_parquet_did_not_keep_are_reported(tmp_path):
    path = save(pd.DataFrame({"x": pd.Categorical([1, 2], [3, 2, 1])}), tmp_path / "a.parquet")
    assert "x had 3" in read_cases(path, ["x"]).missing_note()


def test_files_may_swap_codes_but_not_rename_them(tmp_path):
    save(codes(1, 1, 2), tmp_path / "1.sav", {1: "Yes", 2: "No"})
    save(codes(1), tmp_path / "2.sav", {1: "No", 2: "Yes"})
    assert patterns(read_cases(tmp_path / "*.sav", ["x"])) == {("Yes",): 2, ("No",): 2}
    save(codes(1), tmp_path / "2.sav", {1: "Oui", 2: "Non"})
    with pytest.raises(bp.DataError, match=r"Code . of 'x' is '(Oui|Non)' in 2\.sav"):
        read_cases(tmp_path / "*.sav", ["x"])


@pytest.mark.parametrize("suffix", ["frame", "category", "csv", "xlsx", "parquet", "sav", "dta"])
def test_one_level_and_blanks_need_declared_levels(tmp_path, suffix):
    data = pd.DataFrame({"group": list("aab"), "x": ["yes", None, None]})
    if suffix == "category":
        data = data.astype("category")
    elif suffix != "frame":
        data = save(data, tmp_path / f"a.{suffix}")
    with pytest.raises(bp.DataError, match="levels="):
        bp.IncompleteTable(data, "x")
    with pytest.raises(bp.DataError, match="levels="):
        bp.IncompleteNetwork(data, [("group", "x")])
    table = bp.IncompleteTable(data, "x", levels={"x": ["yes", "no"]}, prior=1e-9)
    assert table.bounds("x").loc["yes"].tolist() == pytest.approx([1 / 3, 1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.por", "SPSS portable.*read_por"),
        ("a.XPT", "SAS transport.*read_sas"),
        ("a.sav.gz", "Unzip"),
    ],
)
def test_another_format_is_named_with_a_way_on(write, name, message):
    with pytest.raises(bp.DataError, match=message):
        read_cases(write("", name), ["x"])


@pytest.mark.parametrize(
    "stated",
    [
        {"missing": {"x": {"U": ["Y", "N"]}}},
        {"missing": [["U"]]},
        {"levels": {"x": {"U": "Unsure", "Y": "Yes"}}},
        {"levels": ["U", "Y"]},
    ],
)
def test_labels_come_in_a_plain_list(stated):
    with pytest.raises(bp.DataError, match=f"{next(iter(stated))}="):
        bp.IncompleteTable(pd.DataFrame({"x": ["U", "Y", "N"]}), "x", **stated)


@pytest.mark.parametrize("suffix", ["frame", "csv", "xlsx", "parquet", "dta"])
@pytest.mark.parametrize("role", ["count", "survey_weights"])
def test_a_date_is_no_number(tmp_path, role, suffix):
    frame = pd.DataFrame({"x": ["a", "b"], "day": pd.to_datetime(["1970-01-02", "1970-01-03"])})
    data = frame if suffix == "frame" else save(frame, tmp_path / f"a.{suffix}")
    with pytest.raises(bp.DataError, match="'day' is '1970-01-02"):
        read_cases(data, ["x"], **{role: "day"})
