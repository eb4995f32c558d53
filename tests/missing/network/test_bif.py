import gzip
import warnings

import numpy as np
import pandas as pd
import pytest

import bayesprior as bp
from tests.missing.network.brute import arrays
from tests.reference_data import data_file

HEAD = """network demo { property author = "a; b"; }
variable a { type discrete [ 2 ] { no, yes }; }
variable b { // a comment
  type discrete [ 3 ] { <5, 5-12, 12+ };
  property position = (1, 2); }
probability ( a ) { table 0.25, 0.75; }
"""
ROWS = "probability ( b | a ) {\n  (no) 0.1, 0.2, 0.7;\n  (yes) 0.5, 0.5, 0;\n}\n"


def read(tmp_path, text):
    path = tmp_path / "net.bif"
    path.write_text(text, encoding="utf-8")
    return bp.read_bif(path)


@pytest.fixture
def peers():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield pytest.importorskip("pyagrum"), pytest.importorskip("pgmpy.readwrite").BIFReader


@pytest.mark.parametrize(
    "body",
    [
        "(no) 0.1, 0.2, 0.7; (yes) 0.5, 0.5, 0;",
        "(yes) 0.5 0.5 0; /* out\n of order */ (no) 1e-1, .2, 0.7;",
        "table 0.1, 0.5, 0.2, 0.5, 0.7, 0;",
        'default 0.1, 0.2, 0.7; ("yes") 0.5, 0.5, 0;',
    ],
)
def test_every_way_to_write_a_table(tmp_path, body):
    network = read(
        tmp_path, f"\ufeff{HEAD}probability ( b | a ) {{ {body} }}".replace("\n", "\r\n")
    )
    assert network.levels == {"a": ("no", "yes"), "b": ("<5", "5-12", "12+")}
    np.testing.assert_allclose(network.tables["b"], [[0.1, 0.2, 0.7], [0.5, 0.5, 0]])


def test_rounded_rows_are_rescaled(tmp_path):
    network = read(tmp_path, HEAD + ROWS.replace("0.1, 0.2, 0.7", "0.3333, 0.3333, 0.3333"))
    np.testing.assert_allclose(network.tables["b"].loc["no"], 1 / 3, rtol=1e-15)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5, 0.5, 0;", "0.5, 0.4, 0;", r"line 9: P\(b \| a=yes\).*sums to 0.9"),
        ("0.5, 0.5, 0;", "1.5, -0.5, 0;", "line 9: .*negative"),
        ("0.5, 0.5, 0;", "0.5, nan, 0;", "line 9: .*nan"),
        ("0.5, 0.5, 0;", "0.5, half, 0;", "line 9: .*half"),
        ("0.5, 0.5, 0;", "0.5, 0.5;", "line 9: Expected 3 probabilities; found 2"),
        ("(yes) 0.5", "(ys) 0.5", "line 9: .*Did you mean 'yes'"),
        ("(yes) 0.5", "(no) 0.5", "line 9: .*given twice"),
        ("  (yes) 0.5, 0.5, 0;\n", "", r"line 7: P\(b \| a=yes\) is not given"),
        ("0.2, 0.7;", "0.2, 0.7", "line 9: Expected ';'"),
        ("( b | a )", "( b | c )", "line 7: Unknown variable 'c'"),
        ("( b | a )", "( a )", "line 7: 'a' has a second"),
        ("[ 3 ]", "[ 4 ]", "line 4: .*4 states, but lists 3"),
        ("5-12", "<5", "line 4: .*twice"),
        ("discrete [ 2 ]", "continuous", "line 2: Expected 'discrete'"),
        ("0.5, 0;\n}\n", "0.5, 0;\n", "line 9: The file ends"),
        ("// a comment", "/* a comment", "line 3: .*never closed"),
        (ROWS, "", "line 3: 'b' has no probability block"),
        ("( a ) { table 0.25, 0.75; }", "( a | b ) { default 0.5, 0.5; }", "cycle"),
        (HEAD + ROWS, "a,b\n1,2\n", "line 1: Unknown BIF block 'a'"),
        (HEAD + ROWS, "", "declares no variable"),
    ],
)
def test_faults_name_their_line(tmp_path, old, new, message):
    with pytest.raises(bp.DataError, match=message):
        read(tmp_path, (HEAD + ROWS).replace(old, new))


def test_awkward_states_load():
    levels = bp.read_bif(data_file("networks/child.bif")).levels
    found = {label for labels in levels.values() for label in labels}
    assert {"None", "Asy/Patch", "<5", ">=7.5", "12+"} <= found


@pytest.mark.parametrize("name", ["net.bif", "net.bif.gz"])
def test_round_trip_keeps_the_digits(tmp_path, name):
    levels = {"年龄": ["<b>x</b>", "$5-$10", "=1+1"], "b": ["None", "a/b"]}
    rows = np.random.default_rng(0).dirichlet([1, 1], 3)
    network = bp.Network({"年龄": [0.2, 0.3, 0.5], "b": rows}, levels, [("年龄", "b")])
    network.to_bif(tmp_path / name)
    back = bp.read_bif(tmp_path / name)
    assert back.levels == network.levels
    np.testing.assert_allclose(back.cells, network.cells, rtol=1e-15)
    assert name == "net.bif" or gzip.decompress((tmp_path / name).read_bytes())


@pytest.mark.parametrize("label", ["(0, 5]", "two words", "a;b", "a//b", 'say"', "\x1b[31m"])
def test_a_name_that_bif_cannot_hold_is_refused_and_the_old_file_kept(tmp_path, label):
    path = tmp_path / "net.bif"
    path.write_text("old")
    with pytest.raises(bp.DataError, match="BIF cannot hold"):
        bp.Network({"a": [0.5, 0.5]}, {"a": [label, "other"]}).to_bif(path)
    assert path.read_text() == "old"


@pytest.mark.long
def test_peers_load_a_fit_and_their_files_load_here(tmp_path, peers):
    gum, reader = peers
    truth = bp.read_bif(data_file("networks/asia.bif"))
    data = truth.simulate(200, random_seed=1)
    fit = bp.IncompleteNetwork(data, truth, prior=1e-3).fit(random_seed=1, draws=5)
    path = str(tmp_path / "fit.bif")
    fit.to_bif(path)
    theirs, model = gum.loadBN(path), reader(path).get_model()
    for name, table in zip(truth.levels, arrays(fit.network), strict=True):
        family = [*fit.network.structure.parents[name], name]
        for cell in np.ndindex(table.shape):
            labels = {node: truth.levels[node][at] for node, at in zip(family, cell, strict=True)}
            assert theirs.cpt(name)[labels] == pytest.approx(table[cell], abs=1e-7)
            assert model.get_cpds(name).get_value(**labels) == pytest.approx(table[cell])
    gum.saveBN(theirs, path)
    np.testing.assert_allclose(bp.read_bif(path).cells, fit.network.cells, atol=1e-6)


@pytest.mark.parametrize(
    "note", ["url = http://example.org/a;", 'url = "http://a;b";', "runs over\n two lines (1, 2);"]
)
def test_a_property_is_free_text(tmp_path, note):
    body = f"property {note}\n (yes) 0.5, 0.5, 0;\n default 0.1, 0.2, 0.7;"
    network = read(tmp_path, f"{HEAD}probability ( b | a ) {{ {body} }}")
    np.testing.assert_allclose(network.tables["b"], [[0.1, 0.2, 0.7], [0.5, 0.5, 0]])


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "probability ( b | a ) { property x\n (yes) 0.5, 0.5, 0; default 0.1, 0.2, 0.7; }",
        HEAD + "probability ( b | a ) { default 0.1, 0.2, 0.7; property x (yes) 1 0 0; }",
        HEAD.replace('"a; b";', "me") + ROWS,
        HEAD.replace("(1, 2);", "(1, 2)") + ROWS,
    ],
)
def test_a_property_with_no_end_swallows_nothing(tmp_path, text):
    with pytest.raises(bp.DataError, match="property does not end with ';'"):
        read(tmp_path, text)


@pytest.mark.parametrize("family", ["c | a, b", "c | a b", '"c" "a" "b"'])
@pytest.mark.parametrize("labels", [("[0,5]", "(5,10]"), ("low (a)", "(0, 1)"), ("a|b", "x y")])
def test_states_with_brackets_and_parents_without_commas(tmp_path, family, labels):
    text = "".join(
        f"variable {x} {{ type discrete[2] {{ {', '.join(labels)} }}; }}\n" for x in "abc"
    )
    text += "probability (a) { table 0.5, 0.5; } probability (b) { table 0.5, 0.5; }\n"
    text += f"probability ({family}) {{ ({', '.join(labels)}) 0.1, 0.9; default 0.5, 0.5; }}"
    network = read(tmp_path, text)
    assert network.levels["a"] == labels
    np.testing.assert_allclose(network.tables["c"][labels[0]], [0.5, 0.1, 0.5, 0.5])


def test_a_state_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(bp.DataError, match=r"line 2: .*'a\)'"):
        read(tmp_path, (HEAD + ROWS).replace("{ no, yes }", "{ a) no, b) yes }"))


def test_another_encoding(tmp_path):
    (tmp_path / "net.bif").write_text((HEAD + ROWS).replace("yes", "sí"), "cp1252")
    with pytest.raises(bp.DataError, match="encoding="):
        bp.read_bif(tmp_path / "net.bif")
    assert bp.read_bif(tmp_path / "net.bif", encoding="cp1252").levels["a"] == ("no", "sí")


@pytest.mark.parametrize(
    ("suffix", "name"), [("bifxml", "XMLBIF"), ("net", "NET"), ("xdsl", "XDSL")]
)
def test_another_format_is_named_and_its_way_on_works(tmp_path, peers, suffix, name):
    gum, path = peers[0], tmp_path / f"net.{suffix}"
    gum.saveBN(gum.fastBN("a{no|yes}->b{low|mid|high}"), str(path))
    with pytest.raises(bp.DataError, match=f"{name} format.*loadBN"):
        bp.read_bif(path)
    data = pd.DataFrame({"a": ["yes"], "b": ["low"]})
    net = bp.IncompleteNetwork(data, gum.loadBN(str(path)))
    assert (net.edges, net.levels["b"]) == ([("a", "b")], ("low", "mid", "high"))


def test_a_dsc_file_is_named_whatever_its_suffix(tmp_path):
    with pytest.raises(bp.DataError, match=r"DSC format.*read\.dsc"):
        read(tmp_path, 'belief network "unknown"\nnode a {}')


def test_a_pgmpy_network_declares_edges_and_levels(tmp_path, peers):
    read(tmp_path, HEAD + ROWS).to_bif(tmp_path / "net.bif")
    model = peers[1](str(tmp_path / "net.bif")).get_model()
    net = bp.IncompleteNetwork(pd.DataFrame({"a": ["yes"], "b": ["<5"]}), model)
    assert (net.edges, net.levels["b"]) == ([("a", "b")], ("<5", "5-12", "12+"))
