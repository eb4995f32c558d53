import re
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest

import bayesprior as bp
from bayesprior.cli import main
from benchmarks import survey_worlds
from tests.reference_data import data_file

EXAMPLE = Path(__file__).parents[1] / "examples" / "eight_schools.py"


@pytest.fixture(autouse=True)
def folder_with_a_survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bp.datasets.slovenia().to_csv("slovenia.csv", index=False)


def test_select_gives_the_evidence_of_the_eight_schools(capsys):
    assert main(["select", str(EXAMPLE), "--seed", "1", "--out", "s.nc", "--plot", "s.png"]) == 0
    assert "HalfCauchy(25)" in capsys.readouterr().out
    selection = bp.load("s.nc")
    assert selection.best == "HalfCauchy(5)"
    assert selection.table["log_evidence"].tolist() == pytest.approx(
        [-31.31135, -31.03624, -32.34829], abs=0.05
    )
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


def test_bounds_gives_slovenias_published_figures(capsys):
    command = "bounds slovenia.csv --target attendance independence --using secession --count count"
    assert main([*command.split(), "--prior", "1e-6", "--out", "b.csv", "--plot", "b.svg"]) == 0
    assert "0.6938 0.9055 0.8826" in " ".join(capsys.readouterr().out.split())
    row = pd.read_csv("b.csv", index_col=["attendance", "independence"]).loc["yes", "yes"]
    assert row.tolist() == pytest.approx([0.6938, 0.9055, 0.8826], abs=5e-5)
    assert "<svg" in Path("b.svg").read_text()


def test_the_plot_of_a_lead_shows_the_lead(monkeypatch):
    monkeypatch.setitem(matplotlib.rcParams, "svg.fonttype", "none")
    command = "fit slovenia.csv --target independence --count count --level yes --over no"
    assert main([*command.split(), "--plot", "lead.svg"]) == 0
    assert "Lead of independence=yes over independence=no" in Path("lead.svg").read_text("utf-8")


def test_fpc_halves_the_variance_of_half_a_population():
    pd.DataFrame({"y": [0, 1] * 200, "population": 800}).to_csv("half.csv", index=False)
    assert main(["fit", "half.csv", "--target", "y", "--fpc", "population", "--out", "f.csv"]) == 0
    assert pd.read_csv("f.csv")["sd"][0] == pytest.approx(np.sqrt(0.5 * 0.25 / 400), rel=0.02)


CHILE_AS_SAVED = {
    "clean": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n", 50).replace("\n", "\n,,,,,,,\n", 9),
    "title": lambda text: "Chile, April and May 1988\n" + text,
    "letter case": lambda text: text[:5000].lower() + text[5000:],
}


@pytest.mark.parametrize("form", CHILE_AS_SAVED)
def test_chile_as_people_save_it(form):
    text = CHILE_AS_SAVED[form](data_file("chile_1988.csv").read_text(encoding="utf-8"))
    Path("chile.csv").write_text(text, encoding="utf-8")
    command = "bounds chile.csv --target vote --using sex --missing U --out b.csv"
    assert main(command.split()) == 0
    found = pd.read_csv("b.csv", index_col="vote").loc["N"].tolist()
    assert found == pytest.approx([0.329261, 0.609157, 0.45384], abs=2e-5)


def test_labels_stay_text_in_the_terminal_and_in_a_spreadsheet(capsys):
    labels = ["<b>x</b>", "=1+1", "[red]", "\x1b[2J", "是"]
    pd.DataFrame({"=x": labels, "code": -1}).to_csv("odd.csv", index=False)
    assert main(["bounds", "odd.csv", "--target", "=x", "--given", "code", "--out", "b.csv"]) == 0
    printed = capsys.readouterr().out
    assert all(label in printed for label in ("[red]", "是", r"\x1b[2J"))
    written = pd.read_csv("b.csv")
    assert set(written["'=x"]) == {*labels} - {"=1+1"} | {"'=1+1"}
    assert set(written["code"]) == {-1}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bounds absent.csv --target vote", "No file matches"),
        ("bounds slovenia.csv --target atendance", "Did you mean 'attendance'"),
        ("bounds slovenia.csv --target secession --given secession", "twice"),
        ("bounds slovenia.csv --target secession --prior -1", "prior"),
        ("bounds slovenia.csv --target secession --out slovenia.csv", "is the input file"),
        ("bounds slovenia.csv --target secession --plot a.txt", "must end in"),
        ("bounds slovenia.csv --target secession --out absent/a.csv", "does not exist"),
        ("bounds slovenia.csv", "--target"),
        ("bounds slovenia.csv --target secession --seed -1", "--seed: must be a whole number"),
        ("bounds na.csv --target y", "--missing NA; if it is an answer, pass --missing with no"),
        ("select absent.py", "no file"),
        ("select empty.py", "must define `candidates`"),
        ("select broken.py", "broken.py, line 2: NameError"),
        ("select numbers.py", "'a'"),
    ],
)
def test_a_mistake_gives_one_line(command, message, capsys):
    Path("na.csv").write_text("x,y\n1,a\n2,NA\n")
    Path("empty.py").write_text("")
    Path("broken.py").write_text("x = 1\ncandidates = y\n")
    Path("numbers.py").write_text("candidates = {'a': 1, 'b': 2}\n")
    with pytest.raises(SystemExit) as stopped:
        sys.exit(main(command.split()))
    assert stopped.value.code != 0
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "arguments",
    [
        "-c __import__('bayesprior')",
        "-m bayesprior bounds slovenia.csv --target attendance independence --count count",
    ],
)
def test_light_work_loads_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", *arguments.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "bayesprior" in loaded
    assert not loaded & {"pymc", "pytensor", "matplotlib", "arviz", "numba"}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("bounds waves/*.csv --out waves/a.csv", "matches the input"),
        ("bounds **/a.csv --out ./waves/../waves/a.csv", "matches the input"),
        ("bounds waves/?.csv --out link.csv", "matches the input"),
        ("bounds waves/*.csv --plot link.png", "matches the input"),
        ("bounds waves/*.csv --out waves/new.csv", "matches the input"),
        ("bounds waves/** --out waves/new.csv", "matches the input"),
        ("bounds link.csv --out waves/a.csv", "is the input file"),
        ("bounds waves/a.csv --out hard.csv", "is the input file"),
        ("bounds slovenia.csv --out link.csv --plot link.png", "are the same file"),
        ("select opens.py --out link.csv", "is an input of opens.py"),
        ("select names.py --out waves/a.csv", "is an input of names.py"),
    ],
)
def test_no_output_takes_the_place_of_an_input(command, message, capsys):
    Path("waves").mkdir()
    data = Path("waves/a.csv")
    data.write_text("y\nyes\nno\n")
    Path("link.csv").symlink_to(data)
    Path("link.png").symlink_to(data)
    Path("hard.csv").hardlink_to(data)
    Path("opens.py").write_text("import glob, pandas\npandas.read_csv(*glob.glob('waves/*'))")
    Path("names.py").write_text("import pyarrow.csv\npyarrow.csv.read_csv('waves/a.csv')")
    assert main(command.split() + ["--target", "y"] * command.startswith("bounds")) == 1
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in Path("waves").iterdir()] == ["y\nyes\nno\n"]


def test_an_earlier_output_is_replaced():
    Path("b.csv").write_text("old")
    assert main(["bounds", "s*.csv", "--target", "secession", "--out", "b.csv"]) == 0
    assert "mar_estimate" in Path("b.csv").read_text()


def test_messages_name_the_flags_that_read_the_file(capsys):
    rows = ["y,x", "Ça va?,Age", '"{""ImportId"":""1""}","{""ImportId"":""2""}"']
    Path("q.csv").write_text("\n".join([*rows, "sí,1", "no,1", "sí,1", ",1"]), encoding="cp1252")
    command = ["bounds", "q.csv", "--target", "y", "--prior", "1e-9", "--out", "b.csv"]
    assert main(command) == 1
    assert "--encoding cp1252" in capsys.readouterr().err
    assert main([*command, "--encoding", "cp1252", "--header-rows", "0"]) == 1
    assert "--header-rows must" in capsys.readouterr().err
    assert main([*command, "--encoding", "cp1252", "--header-rows", "3"]) == 0
    found = pd.read_csv("b.csv", index_col="y").loc["sí", ["lower", "upper"]]
    assert found.tolist() == pytest.approx([0.5, 0.75])


def test_a_label_that_looks_like_a_keyword_is_not_made_a_flag(capsys):
    Path("odd.csv").write_text("y,n\na,1\nb,about count=2\n")
    assert main(["bounds", "odd.csv", "--target", "y", "--count", "n"]) == 1
    assert "'about count=2'" in capsys.readouterr().err


def test_a_remedy_is_spelt_for_python_or_for_the_shell(capsys):
    Path("na.csv").write_text("y\na\nb\nNA\nno idea\n")
    with pytest.raises(bp.DataError, match=r'pass missing=\["no idea", "NA"\];'):
        bp.IncompleteTable("na.csv", ["y"], missing=["no idea"])
    assert main(["bounds", "na.csv", "--target", "y", "--missing", "no idea"]) == 1
    assert "pass --missing 'no idea' NA;" in capsys.readouterr().err


def test_fit_and_tipping_point_do_a_surveys_whole_job(capsys):
    frame = survey_worlds.sample(survey_worlds.population(), np.random.default_rng(0), 30)
    frame.to_csv("survey.csv", index=False)
    Path("groups.csv").write_text("group,people\n0,5\n1,5\n")
    shared = (
        "survey.csv --target y --using x --survey-weights w --strata stratum --clusters cluster"
    )
    table = bp.IncompleteTable(
        frame, ["y", "x", "group"], survey_weights="w", strata="stratum", clusters="cluster"
    )
    fit = table.fit(bp.MNAR(odds={"y": {1: 3}}), random_seed=1)
    for flags, expected in [
        (
            "--population groups.csv",
            fit.poststratify({"group": {0: 1, 1: 1}}).summary("y", ci_prob=0.9),
        ),
        ("--where group 1", fit.summary("y", {"group": 1}, ci_prob=0.9)),
        (
            "--level 1 --between group 1 0 --adjust x",
            fit.contrast_summary("y", 1, {"group": (1, 0)}, adjust="x", ci_prob=0.9),
        ),
    ]:
        command = f"fit {shared} --odds y 1 3 --ci-prob 0.9 --seed 1 --out fit.csv {flags}"
        assert main(command.split()) == 0
        columns = ["mean", "sd", "ci_lower", "ci_upper"]
        np.testing.assert_allclose(pd.read_csv("fit.csv")[columns], expected[columns], rtol=1e-4)
    assert "30 clusters in 5 strata" in capsys.readouterr().out
    flags = "--level 1 --threshold 0.3 --prob 0.975 --group group 1 --out tip.nc --plot tip.png"
    assert main(f"tipping-point {shared} {flags}".split()) == 0
    expected = table.tipping_point("y", 1, threshold=0.3, prob=0.975, group={"group": 1})
    assert expected.odds is not None
    assert bp.load("tip.nc").odds == pytest.approx(expected.odds)
    assert main(f"fit {shared} --population groups.csv --out groups.csv".split()) == 1
    assert "is the input file" in capsys.readouterr().err


POLL = "sex,age,vote,n\nF,old,Y,30\nF,young,N,10\nM,old,N,20\nM,young,Y,5\nM,young,,5\n"
FIT = "fit poll.csv --target vote --count n --prior 1e-6 --seed 1 --out fit.csv"


@pytest.mark.parametrize(
    "flags",
    [
        "--where sex F --where Sex M",
        "--odds vote Y 2 --odds vote Y 3",
        "--population sex.csv --population sex.csv",
        "--levels vote Y N --levels vote N Y",
        "--level Y --over N --level N",
        "--seed 2",
    ],
)
def test_a_flag_that_says_two_things_is_refused(capsys, flags):
    Path("poll.csv").write_text(POLL)
    Path("sex.csv").write_text("sex,people\nF,1\nM,1\n")
    with pytest.raises(SystemExit) as caught:
        sys.exit(main(f"{FIT} {flags}".split()))
    assert caught.value.code
    assert "twice" in capsys.readouterr().err


def test_a_second_group_is_refused(capsys):
    with pytest.raises(SystemExit):
        main(
            ["tipping-point", "a.csv", "--target", "y", "--level", "1", *["--group", "a", "b"] * 2]
        )
    assert "--group is given twice" in capsys.readouterr().err


def test_repeated_flags_add_up_and_the_subgroup_is_named(capsys):
    Path("poll.csv").write_text(POLL)
    assert main(f"{FIT} --where sex F --where age old".split()) == 0
    assert re.search("sex=F.*age=old", capsys.readouterr().out)
    Path("sex.csv").write_text("Census\n\nSex;people\nf;0,5\nm;0,5\n")
    Path("age.csv").write_text("age,people\nold,1\nyoung,1\n")
    assert main(f"{FIT} --using sex --population sex.csv --population age.csv".split()) == 0
    assert "Raked to the population's sex; age" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("F,1.200\nM,950\n", "ambiguous"),
        ("F,1200\nM,950\nTotal,2150\n", "row of totals"),
        ('"F,1200\nM",950\n', "quotation"),
        ('F,"1,200"\nM,950\n', "'1,200' in data row 1"),
    ],
)
def test_a_population_is_read_by_the_rules_for_data(capsys, rows, cause):
    Path("poll.csv").write_text(POLL)
    Path("sex.csv").write_text("sex,people\n" + rows)
    assert main(f"{FIT} --population sex.csv".split()) == 1
    assert cause in capsys.readouterr().err
