"""Structures, priors, limits, saving and display."""

import itertools

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayesprior as bp
from tests.missing.network.brute import with_blanks

FRAME = pd.DataFrame({"a": ["x", "x", None, None, "y"], "b": [0, None, 0, None, 1], "c": 1})
EDGES = [("a", "b")]


def coins(columns, rows=60, missing=0.3):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(rows, len(columns))), columns=columns)
    return with_blanks(frame, missing, rng)


def test_edges_a_digraph_and_a_file_are_one_structure(tmp_path):
    expected = bp.IncompleteNetwork(FRAME, EDGES)
    expected.em().to_bif(tmp_path / "net.bif")
    for structure in (nx.DiGraph(EDGES), tmp_path / "net.bif", iter(EDGES * 2)):
        net = bp.IncompleteNetwork(FRAME, structure)
        assert (net.edges, net.cases.total) == (EDGES, 5)
        np.testing.assert_allclose(net.bounds(), expected.bounds(), rtol=1e-12)


def test_lone_nodes_single_levels_and_unchosen_levels_persist():
    graph = nx.DiGraph([*EDGES, ("c", "b")])
    graph.add_node("d")
    frame = FRAME.assign(c=[1, 1, None, 1, 1], d=[1, 2, 2, 2, None])
    net = bp.IncompleteNetwork(frame, graph, levels={"a": ["x", "y", "z"], "c": [1]}, prior=1)
    assert net.bounds("d")["upper"].tolist() == pytest.approx([2.5 / 6, 4.5 / 6])
    for method in ("auto", "laplace", "imputation"):
        fit = net.fit(method=method, random_seed=1)
        assert fit.summary("c")["mean"].tolist() == [1]
        unseen = fit.summary("b", {"a": "z"})
        assert unseen["n"].tolist() == [0, 0]
        np.testing.assert_allclose(unseen["mean"], 0.5, atol=0.15)


@pytest.mark.parametrize(
    ("structure", "error", "message"),
    [
        ([("a", "b"), ("b", "c"), ("c", "a")], bp.DataError, "'a' -> 'b' -> 'c' -> 'a'"),
        ([("a", "a")], bp.DataError, "cycle: 'a' -> 'a'"),
        ([("a", "bee")], bp.DataError, "'bee'"),
        (["ab"], bp.DataError, "pair"),
        ([], bp.DataError, "no nodes"),
        (nx.Graph(EDGES), bp.DataError, "undirected"),
        ({"b": ["a"]}, TypeError, "edges"),
    ],
)
def test_faulty_structures_are_named(structure, error, message):
    with pytest.raises(error, match=message):
        bp.IncompleteNetwork(FRAME, structure)


def test_priors_by_node():
    table = pd.DataFrame({1: [1, 3], 0: [2, 4]}, index=pd.Index(["y", "x"], name="a"))
    net = bp.IncompleteNetwork(FRAME.dropna(), EDGES, prior={"a": 8, "b": table})
    np.testing.assert_allclose(net.em().cells, [0.5, 0.5, 5 / 8, 3 / 8, 2 / 4, 2 / 4])
    for prior in (0, -1, np.nan, {"b": [1, 0]}, {"bb": 1}, {"b": [1, 1, 1]}):
        with pytest.raises(bp.DataError):
            bp.IncompleteNetwork(FRAME, EDGES, prior=prior)


def test_a_wrong_method_lists_the_right_ones():
    net = bp.IncompleteNetwork(FRAME, EDGES)
    with pytest.raises(ValueError, match="Did you mean 'gibbs'"):
        net.fit(method="gibs")
    with pytest.raises(ValueError, match=r"no closed form.*'gibbs'"):
        net.fit(method="exact")


@pytest.mark.parametrize(("parents", "limit"), [(17, "25,000,000"), (70, "1,000,000")])
def test_a_table_past_the_limit_is_refused(parents, limit):
    names = [f"p{i}" for i in range(parents)]
    with pytest.raises(bp.DataError, match=f"'child', with {parents} parents.*{limit}"):
        bp.IncompleteNetwork(coins([*names, "child"]), [(name, "child") for name in names])


@pytest.mark.long
def test_without_a_junction_tree_there_are_still_bounds():
    causes = [f"c{i}" for i in range(30)]
    edges = [
        (cause, "+".join(pair)) for pair in itertools.combinations(causes, 2) for cause in pair
    ]
    frame = coins([*causes, *dict.fromkeys(child for _, child in edges)])
    net = bp.IncompleteNetwork(frame, edges)
    for call in (net.em, net.fit, net.model, net.impute, lambda: net.fit(method="laplace")):
        with pytest.raises(bp.DataError, match=r"junction tree.*50,000,000"):
            call()
    fit = net.fit(method="family_collapse", draws=10, random_seed=1)
    found = fit.summary()
    assert found["mean"].between(found["bound_lower"], found["bound_upper"]).all()
    assert "is biased" in repr(fit)
    assert fit.summary("c0", {"c0+c1": 1})["bound_kind"].tolist() == ["outer"] * 2
    everything = net.bounds("c0", dict.fromkeys(frame.columns[30:], 1))
    assert ((everything["lower"] >= 0) & (everything["upper"] <= 1)).all()
    assert bp.IncompleteNetwork(frame.fillna(0), edges).em().converged


@pytest.mark.parametrize("method", ["gibbs", "family_collapse"])
def test_a_fit_with_awkward_names_saves_and_loads_whole(tmp_path, method):
    names = ["<b>x</b>", "chain", "p_年龄", "年龄"]
    frame = coins(names).replace({0: "$5-$10", 1: "=1+1"}).fillna("?")
    net = bp.IncompleteNetwork(frame, list(itertools.pairwise(names)), missing=["?"], prior=2)
    fit = net.fit(method=method, draws=100, random_seed=1)
    assert len(az.summary(fit.idata)) == 14
    assert "<b>x" not in fit._repr_html_() + net._repr_html_() + fit.network._repr_html_()
    fit.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    for ask in (
        lambda one: one.summary(),
        lambda one: one.summary(names[0], names[3]),
        lambda one: one.mode("chain").to_frame(),
        lambda one: one.predict(frame, "chain"),
        lambda one: one.data.fit(draws=100, random_seed=2).summary(),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(fit))


def test_fits_are_compared_and_averaged_like_a_tables():
    net = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count")
    mechanisms = {"MAR": bp.MAR(), "shy": bp.MNAR(shares={"vote": {"N": 1}})}
    fits = {name: net.fit(one, draws=200, random_seed=1) for name, one in mechanisms.items()}
    means = bp.compare_fits(fits, "vote")["mean"].xs("N", level="vote")
    averaged = net.average(mechanisms, draws=200, random_seed=1)
    assert averaged.summary("vote").loc["N", "mean"] == pytest.approx(means.mean(), abs=0.01)
    assert "averaged over 2 mechanisms" in repr(averaged)


def test_a_loaded_fit_keeps_missing_labels_that_its_data_never_held(tmp_path):
    frame = pd.DataFrame({"a": ["x", "y", "x"], "b": ["u", "v", "DK"]})
    fit = bp.IncompleteNetwork(frame, [("a", "b")], missing=["DK"]).fit(draws=5, random_seed=1)
    fit.save(tmp_path / "fit.nc")
    new = pd.DataFrame({"a": ["DK", "x"]})
    found = bp.load(tmp_path / "fit.nc").predict(new, "b")
    pd.testing.assert_frame_equal(found, fit.predict(new, "b"))
