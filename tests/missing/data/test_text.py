"""Headers, skipped lines, encodings and blocks of CSV files and sheets."""

import _thread
import csv
import gzip
import io
import pickle
import signal
import warnings
from collections import Counter

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesprior as bp
from bayesprior.missing.data.read import delimited, read_cases, read_frame
from tests.missing.data.patterns import patterns

ANSWERS = "11,1,1\n12,2,1\n13,1,2\n14,,2\n"
LONG_HEADERS = {
    "Qualtrics": 'id,Q1,Q2\nResponse ID,Do you?,Why?\n{"ImportId":"id"},{"ImportId":"QID1"},\n',
    "old Qualtrics": "id,Q1,Q2\nResponse ID,Do you vote?,Why?\n",
    "SurveyMonkey": "id,Q1,Q2\n,Response,Response\n",
    "units": "id,Q1,Q2\n,(1 to 2),(1 to 2)\n",
}


def bounds(table, variable, level):
    return table.bounds(variable).loc[level].tolist()


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_answer_that_spells_its_column_is_no_header(tmp_path, suffix):
    frame, path = pd.DataFrame({"smoker": ["non-smoker"] * 60 + ["smoker"] * 40}), f"a.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(tmp_path / path)
    table = bp.IncompleteTable(tmp_path / path, "smoker", prior=1e-9)
    assert table.cases.total == 100
    assert bounds(table, "smoker", "smoker") == pytest.approx([0.4, 0.4])


@pytest.mark.parametrize("index", [True, False])
def test_answers_that_spell_the_whole_header_are_cases(tmp_path, index):
    rows = [(a, b) for a in "ABCD" for b in "ABCD"]
    pd.DataFrame(rows, columns=["A", "B"]).to_csv(tmp_path / "a.csv", index=index)
    assert patterns(read_cases(tmp_path / "a.csv", ["A", "B"])) == Counter(rows)


@pytest.mark.parametrize(
    "text",
    ["Vote,,\nid,sex,vote\n1,F,Y\n", "Vote\nid;vote\n1;Y\n", "id,did\n1,vote\n2,stay\n3,vote\n"],
)
def test_two_rows_that_could_be_the_header_are_refused(write, text):
    with pytest.raises(bp.DataError, match="may be the header instead"):
        read_cases(write(text), ["vote"])


@pytest.mark.parametrize("name", ["poll.csv", "poll.xlsx"])
@pytest.mark.parametrize("form", LONG_HEADERS)
def test_a_header_of_several_rows(write, form, name):
    rows, path = LONG_HEADERS[form].count("\n"), write(LONG_HEADERS[form] + ANSWERS, name)
    with pytest.raises(bp.DataError, match=f"Line {rows} .*header_rows={rows}") as caught:
        bp.IncompleteTable(path, "Q1")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    table = bp.IncompleteTable(path, "Q1", prior=1e-9, header_rows=rows)
    assert bounds(table, "Q1", 1) == pytest.approx([0.5, 0.75])
    assert f"of {name}, as part of the header" in repr(table)
    assert table.impute(copies=1)[0]["id"].tolist() == [11, 12, 13, 14]
    assert bp.IncompleteNetwork(path, [("Q1", "Q2")], header_rows=rows).cases.total == 4


@pytest.mark.parametrize("second", ["Response,Response", "Do you vote?,Why?"])
def test_a_second_header_row_above_words(write, second):
    with pytest.raises(bp.DataError, match="header_rows=2"):
        read_cases(write(f"Q1,Q2\n{second}\n" + "Yes,a\nNo,b\n" * 6), ["Q1"])


def test_an_odd_first_case_is_kept_on_request(write):
    path = write("x\nnone\n1\n2\n1\n")
    for stated in ({"header_rows": 1}, {"missing": ["none"]}, {"levels": {"x": ["none", 1, 2]}}):
        table = bp.IncompleteTable(path, "x", **stated)
        assert table.cases.total == len(table.impute(copies=1)[0]) == 4


@pytest.mark.parametrize("rows", [0, 1.5, "2", True])
def test_header_rows_is_a_count(write, rows):
    with pytest.raises(bp.DataError, match="header_rows= must"):
        bp.IncompleteTable(write("x\na\n"), "x", header_rows=rows)


def test_header_rows_is_not_ignored_on_a_frame():
    with pytest.raises(bp.DataError, match="is for files"):
        bp.IncompleteTable(pd.DataFrame({"x": ["a"]}), "x", header_rows=2)


@pytest.mark.parametrize("name", ["poll.csv", "poll.xlsx"])
def test_every_skipped_line_is_reported(write, name):
    path = write("A poll\n\nid,x\n1,a\n,\n\n2,b\n\n3,a\n", name)
    assert read_cases(path, ["x"]).notes == (
        f"Skipped lines 1-2 of {name}, above the header.",
        f"Skipped lines 5-6, 8 of {name}, as blank.",
    )


def test_no_file_of_a_glob_is_dropped_in_silence(write, tmp_path):
    write('"Your\nid",x\r\n1,a\r\n2,b\r\n', "1.csv")
    write("id,x\n", "2.csv")
    (tmp_path / "3.CSV.GZ").write_bytes(gzip.compress(b"id,x\n1,a\r\n"))
    cases = read_cases(tmp_path / "*", ["x"])
    assert patterns(cases) == {("a",): 2, ("b",): 1}
    assert cases.notes == ("2.csv has no cases.",)


def test_pandas_blank_in_a_file_of_one_column_is_a_case(tmp_path):
    pd.DataFrame({"x": ["a", None, "b"]}).to_csv(tmp_path / "a.csv", index=False)
    assert patterns(read_cases(tmp_path / "a.csv", ["x"])) == {("a",): 1, ("b",): 1, (None,): 1}
    assert read_frame(tmp_path / "a.csv", ["x"])["x"].isna().tolist() == [False, True, False]


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_an_encoding_is_asked_for_and_then_used(write, encoding, separator):
    path = write("id;año\r\n1;Sí\r\n2;No\r\n3;\r\n".replace(";", separator), encoding=encoding)
    with pytest.raises(bp.DataError, match=f'encoding="{encoding}"'):
        bp.IncompleteTable(path, "año")
    table = bp.IncompleteTable(path, "año", encoding=encoding)
    assert table.levels == {"año": ("No", "Sí")}
    assert table.impute(copies=1)[0]["año"][0] == "Sí"
    with pytest.raises(bp.DataError, match="must name a text encoding"):
        bp.IncompleteTable(path, "año", encoding="windows")


@pytest.mark.parametrize("at", [12, 40, -6])
def test_a_damaged_gzip_is_refused(tmp_path, at):
    content = bytearray(
        gzip.compress(("id,x\n" + "".join(f"{i},a\n" for i in range(300))).encode())
    )
    content[at] ^= 0xFF
    (tmp_path / "a.csv.gz").write_bytes(content)
    with pytest.raises(bp.DataError, match=r"a\.csv\.gz"):
        read_cases(tmp_path / "a.csv.gz", ["x"])


CELLS = st.sampled_from(["a", "b", "", "c,d", 'e"f', "g\nh", '"', "i\n\nj"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12), st.integers(1, 60), st.booleans()
)
def test_rows_do_not_depend_on_where_blocks_end(tmp_path_factory, rows, size, crlf):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "blocks.csv"
    writer = csv.writer(text, lineterminator="\r\n" if crlf else "\n")
    writer.writerows([("id", "x", "y"), *((i, *row) for i, row in enumerate(rows))])
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", size)
        found = read_frame(path).fillna("")
    assert list(zip(found["x"], found["y"], strict=True)) == rows


@pytest.fixture
def blocks_read(monkeypatch):
    read, plain = [], delimited._arrow_block

    def counted(text, line, header):
        read.append(line)
        return plain(text, line, header)

    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(delimited, "_arrow_block", counted)
    return read


def test_reading_stops_at_the_first_malformed_line(write, blocks_read):
    with pytest.raises(bp.DataError, match=r"Line 2 .* fewer cells"):
        read_cases(write("a,b,c\n" + "x,u\n" * 10_000), ["a"])
    assert blocks_read == [2]


def test_lines_are_counted_across_blocks(write, blocks_read):
    with pytest.raises(bp.DataError, match=r"Line 304 .* more cells"):
        read_cases(write('a,b\n"x\ny",u\n' + "x,u\n" * 300 + "x,u,v\n"), ["a"])
    assert len(blocks_read) > 10


def test_ctrl_c_stops_the_reading(write, blocks_read, monkeypatch):
    plain = delimited._arrow_block

    def interrupted(*arguments):
        if len(blocks_read) == 3:
            _thread.interrupt_main()
        return plain(*arguments)

    monkeypatch.setattr(delimited, "_arrow_block", interrupted)
    # A shell starts a background job with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            read_cases(write("a,b\n" + "x,u\n" * 10_000), ["a"])
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(blocks_read) <= 4


@pytest.mark.long
def test_a_thousand_columns(write):
    names = [f"q{i}" for i in range(1000)]
    rows = [names, ["a"] * 1000, ["b"] * 1000, [""] * 1000]
    text = "".join(f"{i or 'id'},{','.join(row)}\n" for i, row in enumerate(rows))
    cases = read_cases(write(text + "," * 1000 + "\n"), names)
    assert (cases.total, cases.shape) == (3, (2,) * 1000)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#REF!", "error #REF!"), ("#VALUE!", "error #VALUE!"), ("=B2", "formula with no stored")],
)
def test_a_cell_that_holds_no_value_is_named(write, cell, message):
    path = write(f"id,x,y\n1,a,u\n2,{cell},v\n3,b,v\n", "poll.xlsx")
    with pytest.raises(bp.DataError, match=rf"Cell B3 of poll\.xlsx .*{message}"):
        read_cases(path, ["x"], missing=[])
    assert read_cases(path, ["y"]).total == 3


def test_an_error_cell_may_be_listed_as_missing(write):
    cases = read_cases(write("id,x\n1,a\n2,#N/A\n", "poll.xlsx"), ["x"], missing=["#N/A"])
    assert patterns(cases) == {("a",): 1, (None,): 1}


def test_formatting_makes_no_rows(write):
    path = write("x,y\na,u\n", "poll.xlsx")
    book = openpyxl.load_workbook(path)
    book.active["Z200000"].font = openpyxl.styles.Font(bold=True)
    book.save(path)
    filters = list(warnings.filters)
    cases = read_cases(path, ["x", "y"])
    assert (patterns(cases), cases.notes) == ({("a", "u"): 1}, ())
    assert warnings.filters == filters


@pytest.mark.parametrize("block", [2, 100])
@pytest.mark.parametrize("text", ["y\na\nb\n", "y\na\nb", "x,y\r\n1,a\r\n2,b\r\n", "x,y\n1,a\n2,b"])
def test_a_final_ctrl_z_is_no_answer(tmp_path, monkeypatch, text, block):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block)
    (tmp_path / "dos.csv").write_bytes(text.encode() + b"\x1a")
    cases = read_cases(tmp_path / "dos.csv", ["y"])
    assert (cases.levels["y"], cases.total) == (("a", "b"), 2)
