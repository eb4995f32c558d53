import itertools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayesprior as bp
from bayesprior.missing.network.bounds import outer, plan
from tests.missing.network.brute import (
    completed_tables,
    conditional,
    joint,
    random_network,
    random_query,
    with_blanks,
    with_some_blanks,
)
from tests.reference_data import data_file


def small_problem(seed, rows=15, blanks=6, **options):
    rng = np.random.default_rng(seed)
    truth = random_network(rng, **options)
    frame = with_some_blanks(truth.simulate(rows, random_seed=rng), blanks, rng)
    return truth, frame, bp.IncompleteNetwork(frame, truth, prior=1), rng


@pytest.fixture
def propagation_only(monkeypatch):
    monkeypatch.setattr(outer, "completed_tables", lambda *arguments: None)


@pytest.mark.parametrize("seed", range(20))
def test_table_bounds_equal_enumeration_of_completions(seed):
    truth, frame, net, _ = small_problem(seed, rows=5, blanks=7)
    tables = completed_tables(truth, frame)
    cells = np.hstack([table.reshape(len(table), -1) for table in tables])
    np.testing.assert_allclose(net.bounds(), np.transpose([cells.min(axis=0), cells.max(axis=0)]))
    assert net.mean_width == pytest.approx(np.ptp(cells, axis=0).mean())
    for name, table in zip(net.variables, tables, strict=True):
        parents = [parent for parent, child in net.edges if child == name]
        found = net.bounds(name, parents[::-1])
        flipped = table.max(axis=0).transpose(*range(len(parents))[::-1], -1)
        assert found.attrs["sharp"] and "kind" not in found
        np.testing.assert_allclose(found["upper"], flipped.ravel())
        assert net.widths()[name] == pytest.approx(np.ptp(table, axis=0).mean())


def answers_and_bounds(seed):
    truth, frame, net, rng = small_problem(seed)
    target, given = random_query(truth, rng)
    answers = conditional(truth, joint(truth, completed_tables(truth, frame)), [target], given)
    return answers, net.bounds(target, given)


@pytest.mark.parametrize("seed", range(30))
def test_with_few_blanks_any_query_has_the_range_of_the_completions(seed):
    answers, found = answers_and_bounds(seed)
    np.testing.assert_allclose(found["lower"], answers.min(axis=0))
    np.testing.assert_allclose(found["upper"], answers.max(axis=0))


@pytest.mark.usefixtures("propagation_only")
@pytest.mark.parametrize("layer", [4096, 1], ids=["whole", "giving up variables"])
def test_propagated_bounds_contain_every_completion(monkeypatch, layer):
    monkeypatch.setattr(plan, "MOST_HELD", 0)
    monkeypatch.setattr(plan, "SMALLEST_LAYER", layer)
    for seed in range(60):
        answers, found = answers_and_bounds(seed)
        assert (found["kind"] == "outer").all() and not found.attrs["sharp"]
        assert (found["lower"] <= answers.min(axis=0) + 1e-10).all()
        assert (found["upper"] >= answers.max(axis=0) - 1e-10).all()


def vertices(lower, upper):
    found = set()
    for order in itertools.permutations(range(len(lower))):
        row = lower.copy()
        for level in order:
            row[level] = min(upper[level], row[level] + 1 - row.sum())
        found.add(tuple(row.round(14)))
    return sorted(found)


@pytest.mark.usefixtures("propagation_only")
@pytest.mark.parametrize("seed", range(6))
def test_propagation_reaches_the_extremes_over_all_vertices(seed, monkeypatch):
    monkeypatch.setattr(outer, "margin_bounds", lambda *arguments: None)
    rng = np.random.default_rng(seed)
    levels = {"a": [0, 1, 2], "b": [0, 1], "c": [0, 1], "d": [0, 1]}
    edges = [("a", "b"), ("b", "c"), ("c", "d"), ("b", "d")]
    shapes = {"a": (3,), "b": (3, 2), "c": (2, 2), "d": (2, 2, 2)}
    tables = {name: rng.dirichlet(np.ones(s[-1]), s[:-1]) for name, s in shapes.items()}
    truth = bp.Network(tables, levels, edges)
    net = bp.IncompleteNetwork(with_blanks(truth.simulate(200, random_seed=rng), 0.1, rng), truth)
    rows = net.bounds().groupby(["node", "given"], sort=False)
    corners = itertools.product(*(vertices(*row.to_numpy().T) for _, row in rows))
    cells = np.array([sum(corner, ()) for corner in corners])
    whole = joint(truth, [net.structure.table(cells, node) for node in range(4)])
    for target, given in [
        (["a"], {"d": 1}),
        (["d"], {}),
        (["a", "c"], {"d": 0}),
        (["c"], {"a": 2}),
    ]:
        answers, found = conditional(truth, whole, target, given), net.bounds(target, given)
        np.testing.assert_allclose(found["lower"], answers.min(axis=0), atol=1e-8)
        np.testing.assert_allclose(found["upper"], answers.max(axis=0), atol=1e-8)
    answers = conditional(truth, whole, ["a"], {"d": 1})
    share = answers[:, 2] / (answers[:, 2] + answers[:, 0])
    found = net.bounds("a", {"d": 1}, among=[2, 0]).loc[2]
    assert (found["lower"], found["upper"]) == pytest.approx((share.min(), share.max()))


@pytest.mark.parametrize("seed", range(5))
def test_bounds_shrink_to_the_estimate_on_complete_data(seed):
    truth, frame, net, rng = small_problem(seed, rows=50, blanks=0, nodes=8)
    target, given = random_query(truth, rng)
    fit = net.fit(draws=1, random_seed=1)
    for end in ("lower", "upper"):
        np.testing.assert_allclose(
            net.bounds(target, given)[end], fit.network.probability(target, given)
        )
        found = fit.predict(with_blanks(frame, 0.5, rng), target)
        np.testing.assert_allclose(found.filter(like=f"{end}_"), found.filter(regex="^p_"))


def test_predictions_are_decided_only_where_no_completion_disagrees():
    decided = []
    for seed in range(8):
        truth, frame, net, rng = small_problem(seed, most_levels=2)
        whole = joint(truth, completed_tables(truth, frame))
        new = with_blanks(truth.simulate(12, random_seed=rng), 0.3, rng).drop(columns="x0")
        found = net.fit(method="family_collapse", draws=1).predict(new, "x0")
        for (_, case), (_, row) in zip(new.iterrows(), found.iterrows(), strict=True):
            given = {name: int(level) for name, level in case.dropna().items()}
            answers = conditional(truth, whole, ["x0"], given)
            assert row["lower_1"] - 1e-10 <= answers[:, 1].min()
            assert row["upper_1"] + 1e-10 >= answers[:, 1].max()
            assert not row["decided"] or (answers.argmax(axis=1) == row["prediction"]).all()
        decided += found["decided"].tolist()
    assert 0.2 < np.mean(decided) < 0.9


def test_congressional_votes():
    frame = pd.read_csv(data_file("house_votes_1984.csv"))
    net = bp.IncompleteNetwork(frame, [("party", vote) for vote in frame.columns[1:]])
    assert 0.05 < net.mean_width < 0.06

    # In a naive Bayes network the bounds on the class have a closed form.
    cells, case = net.bounds().sort_index(), frame.iloc[0].dropna().drop("party")

    def weight(party, end):
        votes = [cells.loc[(vote, f"party={party}", level), end] for vote, level in case.items()]
        return cells.loc[("party", "", party), end] * np.prod(votes)

    low, high = weight("republican", "lower"), weight("democrat", "upper")
    found = net.fit(draws=1, random_seed=1).predict(frame, "party")
    assert found["lower_republican"][0] == pytest.approx(low / (low + high), abs=1e-10)
    assert (found["prediction"] == frame["party"])[found["decided"]].mean() > 0.9


def test_table_bounds_load_no_heavy_library():
    code = (
        "import sys, bayesprior as bp;"
        "bp.IncompleteNetwork(bp.datasets.chile(), [('sex', 'vote')], count='count').bounds();"
        "print(sorted({'pymc', 'arviz', 'matplotlib', 'numba', 'xarray'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
