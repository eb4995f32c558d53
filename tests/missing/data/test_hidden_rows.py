"""Files in which rows, numbers or columns are not what they seem."""

import csv
import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayesprior as bp
from bayesprior.missing.data.read import read_cases
from tests.missing.data.patterns import patterns

DESIGN = {"clusters": "psu", "survey_weights": "w"}


def poll(comments, rows=1000, separator=","):
    lines = [f"{at},{'FM'[at % 2]},{comments.get(at, 'fine')}" for at in range(rows)]
    return "\n".join(["id,sex,comment", *lines, ""]).replace(",", separator)


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("last", [11, 900])
def test_two_quotation_marks_do_not_swallow_the_rows_between(write, last, separator):
    path = write(poll({10: '"best ever', last: 'my TV is 55"'}, separator=separator))
    with pytest.raises(bp.DataError, match=f"Line 12 .* ends in line {last + 2}"):
        read_cases(path, ["sex"])


@pytest.mark.parametrize(
    "comment", ['"good\nbut slow, dear, and ugly"', '"12 High St\n\nYork, UK\nSee 1,2,3\nBye"']
)
def test_a_comment_of_several_lines_is_one_cell(write, comment):
    assert read_cases(write(poll({10: comment})), ["sex"]).total == 1000


def test_a_long_cell_is_read(write):
    before = csv.field_size_limit()
    path = write(poll({0: '"a\nb"', 3: "x" * 200_000, 5: '"' + "y\n" * 100_000 + '"'}))
    assert read_cases(path, ["sex"]).total == 1000
    assert csv.field_size_limit() == before


def survey(last):
    rows = [f"{at},{at % 2},{'YN'[at % 3 > 0]},{at % 5},2" for at in range(20)]
    return "\n".join(["id,sex,vote,psu,w", *rows, last, ""])


@pytest.mark.parametrize("name", ["poll.csv", "poll.xlsx"])
@pytest.mark.parametrize(
    "last",
    [
        "Total,,,40,40",
        "Total,10,,40,40",
        "Grand Total,,,2,7",
        "21,Gesamt,,2,40",
        "Razem,10,,40,40",
        ",,,40,40",
    ],
)
def test_a_row_of_totals_is_no_case_of_a_survey(write, last, name):
    with pytest.raises(bp.DataError, match="row of totals"):
        bp.IncompleteTable(write(survey(last), name), ["sex", "vote"], **DESIGN)


@pytest.mark.parametrize(
    "layout",
    [
        "T a b",
        "a b T mean",
        "a A b B",
        "A a B b",
        "T A a B b",
        "a A b B T",
        "T a A b B",
        "A a B b T",
    ],
)
def test_unlabelled_sums_of_weights_are_found_wherever_they_stand(write, layout):
    weights = np.random.default_rng(0).lognormal(size=(2, 30)).round(2)
    parts = {"T": f",,{weights.sum():.1f}\n", "mean": f",,{weights.mean():.2f}\n"}
    for group, own in zip("ab", weights, strict=True):
        parts[group] = "".join(f"{group},{at % 3 or ''},{w}\n" for at, w in enumerate(own))
        parts[group.upper()] = f"{group},,{own.sum():.2f}\n"

    def read(names):
        text = "g,y,w\n" + "".join(parts[name] for name in names.split())
        return read_cases(write(text), ["g", "y"], survey_weights="w")

    assert read("a b").total == 60
    with pytest.raises(bp.DataError, match="row of totals"):
        read(layout)


def test_cases_that_weigh_nothing_or_answer_everything_make_no_sum(write):
    for rows in ("a,0\n" * 20 + ",1\n" * 20, "a,1\n" * 20 + "b,20\n" * 20):
        assert read_cases(write("y,w\n" + rows + "b,1\n"), ["y"], survey_weights="w").total == 41


@pytest.mark.parametrize("name", ["poll.csv", "poll.xlsx"])
@pytest.mark.parametrize(
    "notes", ["Source: a poll,,,,\nNote: in pesos,,,,", "Source:,,,FLACSO,", "Mean,,,2,\nSD,,,1,"]
)
def test_several_footnotes_are_no_cases(write, notes, name):
    with pytest.raises(bp.DataError, match=r"Line 22 .* footnote"):
        read_cases(write(survey(notes), name), ["sex", "vote"])
    assert read_cases(write(survey("20,,,,\n21,,,3,"), name), ["sex", "vote"]).total == 22


def test_a_group_that_is_named_once_is_not_missing_in_its_other_rows(write):
    outline = "g,y,n\nx,a,12\n,b,3\n,c,7\nz,a,1\n,b,24\n"
    with pytest.raises(bp.DataError, match="each 'g' once"):
        read_cases(write(outline), ["g", "y"], count="n")
    assert read_cases(write(outline), ["y"], count="n").total == 47
    assert read_cases(write("g,y,n\nx,a,9\nx,,3\nz,b,7\nz,,1\n"), ["g", "y"], count="n").total == 20


def test_codes_match_with_decimal_commas_and_labels_with_curly_apostrophes(write):
    text = "y;z\n1;1,2\n1,0;1,20\n2;1\n-99,0;1,000\n9,9;1\nDon\u2019t know;1\n"
    cases = read_cases(write(text), ["y", "z"], missing=[-99, 9.9, "Don't know"])
    assert cases.levels == {"y": (1, 2), "z": ("1", "1,000", "1,2", "1,20")}


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("g,y,n\nx,a,2\nx,b,3\nx Total,,5\nz,a,1\nz,b,4\nz Total,,5\n", ["g", "y"]),
        ("g,y,n\nx,a,2\nx,b,3\nx Total,,5\nz,a,1\nz,b,4\n", ["y"]),
        ("y,n\na,2\nb,3\nTotal respondents,5\n", ["y"]),
        ("y,n\nTotal (n=5),5\na,2\nb,3\n", ["y"]),
        ("g,y,n\nx,a,2\nx,b,3\nz,a,1\nAll,,6\n", ["g", "y"]),
        ("g,y,n\nx,a,12\nx,b,3\nx,,2\nx,,17\nz,a,1\nz,b,24\nz,,25\n", ["g", "y"]),
        ("g,y,n\nx,a,12\nx,b,3\nx,,15\nz,a,1\nz,b,24\nz,,25\n,,40\n", ["g"]),
        ("g,age,n\nx,_T,53\nx,1,22\nx,2,31\nz,_T,88\nz,1,17\nz,2,71\n", ["g"]),
        ("y,n\n,700\na,411\nb,289\nc,0\n", ["y"]),
        ("y,n\na,868\nb,889\nc,168\n,1925\n", ["y"]),  # by chance, all multiples of 7
        ("y,n\nUnweighted base,48\nBase,50\na,20\nb,30\n", ["y"]),
    ],
)
def test_subtotals_are_not_counted_again(write, text, variables):
    with pytest.raises(bp.DataError, match="row of totals"):
        read_cases(write(text), variables, count="n")


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "dta"])
@pytest.mark.parametrize(("label", "unit"), [("Total", 5), ("Both sexes", 1)])
def test_a_census_table_is_refused_with_its_totals_and_read_without(tmp_path, suffix, label, unit):
    parts = bp.datasets.chile().dropna().astype({"sex": str, "vote": str})
    parts = parts.groupby(["sex", "vote"], as_index=False)["count"].sum()
    totals = parts.groupby("vote", as_index=False)["count"].sum().assign(sex=label)
    path = tmp_path / f"census.{suffix}"

    def read(rows):
        rows = rows.assign(count=unit * (rows["count"] / unit).round().astype(int))
        kind = {"xlsx": "excel", "dta": "stata"}.get(suffix, suffix)
        getattr(rows, f"to_{kind}")(path, **{"write_index" if suffix == "dta" else "index": False})
        return read_cases(path, ["vote"], count="count").total

    assert read(parts) == pytest.approx(parts["count"].sum(), abs=2 * unit)
    with pytest.raises(bp.DataError, match=f"{label}.*row of totals"):
        read(pd.concat([totals, parts]))


def test_a_trial_with_a_double_control_arm_has_no_totals(write):
    text = "arm,y,n\nc,1,61\nc,0,139\na,1,43\na,0,57\nb,1,52\nb,0,48\n"
    assert read_cases(write(text), ["arm", "y"], count="n").total == 400


def test_files_whose_weights_may_differ_a_thousandfold_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text("y;w\nN;1.500\nY;2.500\n")
    (tmp_path / "b.csv").write_text("y;w\nN;3.500\nY;2.500\n")
    cases = read_cases(tmp_path / "*.csv", ["y"], survey_weights="w")
    np.testing.assert_allclose(cases.weights / cases.weights.sum(), 0.5)
    (tmp_path / "b.csv").write_text("y;w\nN;3500\nY;2500\n")
    with pytest.raises(bp.DataError, match=r"a\.csv.*ambiguous"):
        read_cases(tmp_path / "*.csv", ["y"], survey_weights="w")


def test_the_other_columns_of_imputed_files_are_whole_and_numeric(tmp_path):
    (tmp_path / "a.csv").write_text("y,age,home\nN,31,NA\nY,NA,US\n")
    (tmp_path / "b.csv").write_text("Y,AGE,HOME\nNA,40,NA\nY,50,NA\n")
    table = bp.IncompleteTable(tmp_path / "*.csv", ["y"], missing=["NA"])
    copy = table.impute(bp.MAR(), copies=2, random_seed=1)[0]
    np.testing.assert_array_equal(copy["age"], [31, np.nan, 40, 50])
    assert copy["home"].tolist() == ["NA", "US", "NA", "NA"]


def test_an_answer_may_say_total_and_half_may_be_blank(write):
    text = "op,y,n\nTotal,a,5\nTotal,,2\nTotal,b,3\nPartial,,10\n"
    assert read_cases(write("y,n\nTotal hip,3\nPartial hip,5\n,8\n"), ["y"], count="n").total == 16
    assert read_cases(write(text), ["y"], count="n").total == 20


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("y;w\na;1,200\nb;950.5\n", None),
        ("y;w\na;1.200\nb;950,5\n", None),
        ("y\tw\na\t1.200\nb\t950\n", None),
        ("y;w\na;1,200\nb;950,5\n", [1.2, 950.5]),
        ("y,w\na,1.200\nb,0.950\n", [1.2, 0.95]),
        ("y,w\na,1.200\nb,33.847\nb,0\n", [1.2, 33.847]),
    ],
)
def test_a_thousands_separator_is_not_taken_for_decimals(write, text, weights):
    if weights is None:
        with pytest.raises(bp.DataError, match=r"'1.200' in data row 1 .* ambiguous"):
            read_cases(write(text), ["y"], survey_weights="w")
    else:
        assert read_cases(write(text), ["y"], survey_weights="w").weights.tolist() == weights


def test_a_refused_weight_is_quoted_as_it_was_written(write):
    with pytest.raises(bp.DataError, match=r"'1\.200,5' in data row 2"):
        read_cases(write("y;w\na;950,5\nb;1.200,5\n"), ["y"], survey_weights="w")


def test_weights_that_are_blank_outside_a_subsample(write):
    with pytest.raises(bp.DataError, match="Give 0 to the cases outside a subsample"):
        read_cases(write("y,w\na,1\nb,\n"), ["y"], survey_weights="w")


def test_a_stratum_may_be_called_na(write):
    path = write("y,h\n" + "a,NA\nb,NA\na,EU\nb,EU\n" * 3 + "NA,EU\n")
    with pytest.raises(bp.DataError, match=r"if it is a name, pass missing=\{\"h\": \[\]\}"):
        bp.IncompleteTable(path, "y", strata="h", missing=["NA"])
    table = bp.IncompleteTable(path, "y", strata="h", missing={"y": ["NA"], "h": []})
    assert "13 cases in 2 strata" in table.cases.design.description


@pytest.mark.parametrize("role", ["strata", "clusters"])
@pytest.mark.parametrize("other", ["SAINT-RÉMY", "Saint-Re\u0301my"])
def test_two_spellings_of_an_id_are_not_silently_two_ids(write, role, other):
    rows = "".join(f"{y},{h}\n" for y in "aab" for h in ("Saint-Rémy", "1.1", "1.10", "x"))
    table = bp.IncompleteTable(write(f"y,h\n{rows}"), "y", **{role: "h"})
    assert f"4 {role}" in table.cases.design.description
    with pytest.raises(bp.DataError, match="differ only in letter case, spaces or encoding"):
        bp.IncompleteTable(write(f"y,h\n{rows}b,{other}\n"), "y", **{role: "h"})


def test_a_missing_code_among_spss_dates_is_no_level(tmp_path):
    day = (datetime.date(2020, 1, 1) - datetime.date(1582, 10, 14)).total_seconds()
    frame, path = pd.DataFrame({"when": [day, day, day + 86400, 99]}), tmp_path / "a.sav"
    pyreadstat.write_sav(
        frame, path, variable_format={"when": "DATE11"}, missing_ranges={"when": [99]}
    )
    assert patterns(read_cases(path, ["when"])) == {
        ("2020-01-01",): 2,
        ("2020-01-02",): 1,
        (None,): 1,
    }


@pytest.mark.parametrize("suffix", [None, "parquet", "dta"])
def test_a_missing_code_in_single_precision(tmp_path, suffix):
    data = frame = pd.DataFrame({"y": np.float32([0.1, 0.1, 0.7, 99.9])})
    if suffix:
        data = tmp_path / f"a.{suffix}"
        frame.to_parquet(data) if suffix == "parquet" else frame.to_stata(data)
    table = bp.IncompleteTable(data, "y", missing=[99.9])
    assert patterns(table.cases) == {(0.1,): 2, (0.7,): 1, (None,): 1}
    assert table.impute(copies=1)[0]["y"].astype(float).max() < 1


def test_the_row_names_of_write_table_do_not_shift_the_columns(write):
    text = '"sex","vote","note"\n"1","F","Y",\n"2","M","N",\n"3","F","N",\n'
    for rows in (text, text.replace('"N",\n', '"N","late"\n')):
        with pytest.raises(bp.DataError, match=r"write\.table"):
            read_cases(write(rows), ["vote"])
    assert read_cases(write("sex,vote\nF,Y,\nM,N,\nF,N,\n"), ["vote"]).levels["vote"] == ("N", "Y")


def test_a_file_and_links_to_it_count_once(write, tmp_path):
    path = write("y\na\nb\n", "wave.csv")
    (tmp_path / "latest.csv").symlink_to(path)
    (tmp_path / "same.csv").hardlink_to(path)
    assert read_cases(tmp_path / "*.csv", ["y"]).total == 2


def test_intervals_in_parquet_are_levels(tmp_path):
    bands = pd.arrays.IntervalArray.from_tuples([(0, 5), (5, 9), (0, 5)])
    pd.DataFrame({"age": bands, "ids": [[1], [2], [3]]}).to_parquet(tmp_path / "a.parquet")
    assert patterns(read_cases(tmp_path / "a.parquet", ["age"])) == {("(0, 5]",): 2, ("(5, 9]",): 1}
    with pytest.raises(bp.DataError, match="one label in each cell"):
        read_cases(tmp_path / "a.parquet", ["ids"])


@pytest.mark.long
@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_a_damaged_file_is_read_or_refused_in_words(tmp_path, suffix):
    frame, path = pd.DataFrame({"id": range(40), "y": ["a", "b"] * 20}), tmp_path / f"a.{suffix}"
    frame.to_parquet(path) if suffix == "parquet" else frame.to_excel(path, index=False)
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), len(whole) // 150):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            read_cases(path, ["y"])
        except bp.DataError:
            refused += 1
    assert refused > 10


@pytest.mark.long
def test_twenty_thousand_columns(write):
    names = [f"q{at}" for at in range(20_000)]
    path = write("".join(",".join(row) + "\n" for row in [names, ["a"] * 20_000, ["b"] * 20_000]))
    assert patterns(read_cases(path, ["q19999"])) == {("a",): 1, ("b",): 1}
