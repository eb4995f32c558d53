import gzip

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

import bayesprior as bp
from bayesprior.missing.data.read import read_cases, read_frame
from tests.missing.data.patterns import patterns
from tests.reference_data import data_file

CLEAN = "id,sex,vote\n1,F,Yes\n2,F,Yes\n3,M,No\n4,M,\n5,F,Yes\n"
EXPECTED = {("F", "Yes"): 3, ("M", "No"): 1, ("M", None): 1}
AS_SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "lines of spaces": CLEAN.replace("\n3", "\n  \n3"),
    "rows of separators": CLEAN.replace("\n3", "\n,,\n3") + ",,\n",
    "title": "A poll of sex, vote and more; 1988, wave 1, final\n\n" + CLEAN,
    "padded title": "\ufeffA poll;;\r\n;;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "title on two lines": '"A poll\nof 1988",,\n' + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": CLEAN.replace("sex,vote", "Sex, VOTE").replace("2,F,Yes", '2,f,"yes "'),
    "spaces": CLEAN.replace(",", ", "),
    "mixed line endings": CLEAN.replace("Yes\n", "Yes\r\n"),
    "old Mac line endings": CLEAN.replace("\n", "\r"),
    "quotation in the title": '"Big" poll\n' + CLEAN.replace("M,No", '"M",No'),
    "quotes after spaces": CLEAN.replace(",Yes", ', "Yes"'),
    "full-width letters": CLEAN.replace("2,F", "2,\uff26"),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_files_as_people_save_them(write, form):
    path = write(AS_SAVED[form])
    assert patterns(read_cases(path, ["sex", "vote"])) == EXPECTED
    rows = read_frame(path, ["sex", "vote"])
    assert (list(rows), len(rows)) == (["id", "sex", "vote"], 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("sex,vote\n", "no rows"),
        ("Title\nid,gender,choice\n1,F,Yes\n", "choose from 'id', 'gender', 'choice'"),
        ("sex,vote,vote\nF,a,b\n", "2 columns are named 'vote'"),
        (CLEAN + "Source: a poll\n", "Line 7 .* fewer cells"),
        (CLEAN + "6,F,Yes,maybe\n", "Line 7 .* more cells"),
        (CLEAN + '6,F,"Yes\n7,M,No\n', "Line 7 .* quotation mark"),
        (CLEAN + '6,F,"Yes\n7,M,"No"\n', "Line 7 .* quotation mark"),
        (CLEAN + '6,F,"Yes', "Line 7 .* quotation mark"),
        (CLEAN + "Source: a poll,,\n", "Line 7 .* footnote"),
        ("id,age,sex,vote\n1,30,F,Yes\n,See the notes,,\n", "Line 3 .* footnote"),
        (CLEAN + '6,",Yes\n7,",No\n', "Line 7 .* look like rows"),
        ("sex,vote\nF,Yes\nM,#REF!\n", "holds '#REF!'"),
        ("sex,vote\nF,Yes\nM,.a\n", "holds '.a'"),
        (CLEAN + "Total,,\n", "row of totals"),
        (CLEAN + "15,TOTAL,\n", "row of totals: 'sex' holds 'TOTAL'"),
        (CLEAN.replace("vote\n", "vote\n(number),,\n"), "looks like units"),
        (CLEAN + CLEAN, "header .* is repeated"),
        ("sex,vote\nF,Yes\n,\nM,\n", "ambiguous: an empty row, or a case"),
        ("sex,vote\nF,AA\nF,Aa\nM,aa\n", "genotypes"),
    ],
)
def test_what_cannot_be_read_names_its_cause(write, text, message):
    with pytest.raises(bp.DataError, match=message):
        read_cases(write(text), ["sex", "vote"])


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
@pytest.mark.parametrize("rows_before", [0, 5000])
def test_another_encoding_is_named(write, encoding, rows_before):
    path = write("sex,vote\n" + "M,No\n" * rows_before + "F,Sí\n", encoding=encoding)
    with pytest.raises(bp.DataError, match="UTF-8"):
        read_cases(path, ["sex", "vote"])


@pytest.mark.parametrize("token", ["NA", "N/A", "NaN", "?", "."])
def test_a_token_that_may_mean_missing_must_be_explained(write, token):
    path = write(f"x,vote\n1,Yes\n2,{token}\n")
    with pytest.raises(bp.DataError) as caught:
        read_cases(path, ["vote"])
    for part in ("'vote'", repr(token), f'missing=["{token}"]', "missing=[]"):
        assert part in str(caught.value)
    with pytest.raises(bp.DataError, match="may be an answer"):
        read_cases(path, ["vote"], missing=["U"])
    assert patterns(read_cases(path, ["vote"], missing=[token])) == {("Yes",): 1, (None,): 1}
    assert patterns(read_cases(path, ["vote"], missing=[])) == {("Yes",): 1, (token,): 1}


def test_none_is_an_answer(write):
    cases = read_cases(write("x,religion\n1,None\n2,Catholic\n3,\n"), ["religion"])
    assert patterns(cases) == {("None",): 1, ("Catholic",): 1, (None,): 1}


def test_none_is_an_answer_in_the_general_social_survey():
    assert patterns(read_cases(data_file("gss_cat.csv"), ["relig"]))[("None",)] == 3523


def test_a_case_with_no_answers_is_kept(write):
    cases = read_cases(write("x,y\na,x\na,\n,x\n,\n"), ["x", "y"])
    assert cases.total == 4
    assert "Counted 1 row blank in every column" in cases.missing_note()


def test_a_blank_row_of_a_one_column_file_is_ambiguous(write):
    with pytest.raises(bp.DataError, match="ambiguous"):
        read_cases(write("vote\nYes\n\nNo\n"), ["vote"])


def test_numbers_in_a_file_are_the_labels_of_a_frame(write):
    cases = read_cases(write("a,b\n1,01\n1.0,1\n10,1\n-1,1\n2,1\n9.0,1\n"), ["a", "b"], missing=[9])
    assert repr(cases.levels) == "{'a': (-1, 1, 2, 10), 'b': ('01', '1')}"


@pytest.mark.parametrize("count", ["-1", "", "1.5", "many", "2.000", '"1,200"'])
def test_a_bad_count_names_its_row(write, count):
    with pytest.raises(bp.DataError, match=r"data row 2 of poll\.csv"):
        read_cases(write(f"vote,n\nYes,3\nNo,{count}\n"), ["vote"], count="n")


def test_counts_and_weights_with_decimal_commas(write):
    path = write("vote;n;w\nYes;2;0,5\n;;\nYes;1;2\n;4;1\n")
    cases = read_cases(path, ["vote"], count="n", survey_weights="w")
    assert patterns(cases) == {(None,): 4, ("Yes",): 3}
    assert (cases.weights.tolist(), cases.squared_weights.tolist()) == ([4, 3], [4, 4.5])


def test_a_point_among_semicolons_must_show_that_it_is_decimal(write):
    with pytest.raises(bp.DataError, match=r"'1\.250' in data row 1 .* ambiguous"):
        read_cases(write("vote;w\nYes;1.250\nNo;750\n"), ["vote"], survey_weights="w")
    cases = read_cases(write("vote;w\nYes;1.250\nNo;0.750\n"), ["vote"], survey_weights="w")
    assert cases.weights.tolist() == [0.75, 1.25]


def test_names_and_paths_stay_text(write):
    name = 'it\'s "x"); DROP TABLE cases; --'
    quoted = name.replace('"', '""')
    write("other,n\n1,2\n", "it's 1.csv")
    path = write(f'"{quoted}",n\n<b>x</b>,1\n是,2\n=1+1,3\n', "it's [1].csv")
    assert patterns(read_cases(path, [name], count="n")) == {
        ("<b>x</b>",): 1,
        ("是",): 2,
        ("=1+1",): 3,
    }


def test_a_glob_adds_up_files_of_any_layout(write, tmp_path):
    write(CLEAN, "wave1.csv")
    write("vote;sex\nyes;F\n", "wave2.csv")
    (tmp_path / "wave3.csv.gz").write_bytes(gzip.compress(b"sex,vote\nM,No\n"))
    cases = read_cases(tmp_path / "wave*", ["sex", "vote"])
    assert patterns(cases) == {("F", "Yes"): 4, ("M", "No"): 2, ("M", None): 1}
    with pytest.raises(bp.DataError, match="No file matches"):
        read_cases(tmp_path / "none*.csv", ["sex"])


def test_parquet_gives_what_the_frame_gives(tmp_path):
    frame = bp.datasets.chile().assign(code=[0, 1, np.nan, 1] * 2, flag=[True, False] * 4)
    frame.to_parquet(tmp_path / "poll.parquet")
    found, expected = (
        read_cases(data, ["vote", "code", "flag"], count="count")
        for data in (tmp_path / "poll.parquet", frame)
    )
    assert patterns(found) == patterns(expected)
    assert repr(found.levels) == repr(expected.levels)


def test_an_id_column_is_refused(tmp_path):
    pd.DataFrame({"id": np.arange(100_000)}).to_parquet(tmp_path / "ids.parquet")
    with pytest.raises(bp.DataError, match=r"at least .* different values; the limit is 1,000"):
        read_cases(tmp_path / "ids.parquet", ["id"])


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "dta", "sav", "xls", "csv.gz"])
def test_a_file_of_another_format_is_refused(tmp_path, suffix):
    (tmp_path / f"poll.{suffix}").write_text(CLEAN)
    with pytest.raises(bp.DataError, match=f"poll.{suffix}"):
        read_cases(tmp_path / f"poll.{suffix}", ["sex"])


def test_excel_with_a_cover_sheet_a_title_and_empty_rows(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "poll.xlsx"
    book.active.append(["Notes on the poll"])
    sheet = book.create_sheet("data")
    for line in ("A poll\n\n" + CLEAN.replace("\n3", "\n\n3")).splitlines():
        sheet.append(line.split(","))
    book.save(path)
    assert patterns(read_cases(path, ["sex", "vote"])) == EXPECTED
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(bp.DataError, match="sheets"):
        read_cases(path, ["sex", "vote"])
    book.remove(book.worksheets[-1])
    sheet.merge_cells("B4:B5")
    book.save(path)
    with pytest.raises(bp.DataError, match="merged cells B4:B5"):
        read_cases(path, ["sex", "vote"])


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels_and_declared_missing_codes(tmp_path, suffix):
    refused = 9 if suffix == "sav" else "a"
    frame = pd.DataFrame({"vote": [1, 2, 1, 8, refused, np.nan]})
    labels = {"vote": {1: "Yes", 2: "No", 8: "Unsure", refused: "Refused"}}
    path = tmp_path / f"poll.{suffix}"
    if suffix == "sav":
        pyreadstat.write_sav(
            frame, path, variable_value_labels=labels, missing_ranges={"vote": [9]}
        )
    else:
        pyreadstat.write_dta(
            frame, path, variable_value_labels=labels, missing_user_values={"vote": ["a"]}
        )
    assert read_cases(path, ["vote"]).levels == {"vote": ("Yes", "No", "Unsure")}
    for missing in (["Unsure"], [8]):
        cases = read_cases(path, ["vote"], missing=missing)
        assert patterns(cases) == {("Yes",): 2, ("No",): 1, (None,): 3}
        by_file = {"": 1, "Refused": 1} if suffix == "sav" else {"": 2}
        assert cases.missing_labels == {"vote": {"Unsure": 1, **by_file}}
    assert read_frame(path)["vote"].isna().tolist() == [False] * 4 + [True] * 2


def test_the_chile_dataset_is_the_tabulated_file():
    from_file = read_cases(data_file("chile_1988.csv"), ["sex", "vote"], missing=["U"])
    assert patterns(from_file) == patterns(
        read_cases(bp.datasets.chile(), ["sex", "vote"], count="count")
    )
