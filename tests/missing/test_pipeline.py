"""A saturated network is its table, so every method and mechanism must answer alike in both."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import bayesprior as bp
from bayesprior.missing.categorical.incomplete import METHODS

QUESTIONS = ["secession", "attendance", "independence"]
SURVEYS = {
    "chile": (bp.datasets.chile, ["sex", "vote"], {"N": 3}, {"A": 0.1, "N": 0.6, "Y": 0.3}),
    "slovenia": (bp.datasets.slovenia, QUESTIONS, {"no": 3}, {"no": 0.6, "yes": 0.4}),
}
EFFECTIVE_DRAWS = 400  # the least that a fit may have


@pytest.fixture(scope="module")
def twins():
    found = {}
    for survey, (load, variables, *_) in SURVEYS.items():
        table = bp.IncompleteTable(load(), variables, count="count", prior=1)
        # Rows that share a total of 1 in each node make the table's own Dirichlet prior.
        rows = np.cumprod([1, *table.cases.shape[:-1]])
        prior = dict(zip(variables, (1 / rows).tolist(), strict=True))
        edges = list(combinations(variables, 2))
        found[survey] = table, bp.IncompleteNetwork(load(), edges, count="count", prior=prior)
    return found


def shared_cases():
    for survey, (_, variables, odds, shares) in SURVEYS.items():
        mechanisms = {
            "MCAR": bp.MCAR(),
            "MAR": bp.MAR(),
            "odds": bp.MNAR(odds={variables[-1]: odds}),
            "shares": bp.MNAR(shares={variables[-1]: shares}, strength=50),
        }
        if survey == "slovenia":
            mechanisms |= {
                "all_odds": bp.MNAR(odds=dict.fromkeys(variables, odds)),
                "both": bp.MNAR(odds={variables[0]: odds}, shares={variables[1]: shares}),
            }
        for method in METHODS:
            # NUTS takes a minute on the near-empty cells of the Slovenian table.
            cost = pytest.mark.slow if survey == "slovenia" else pytest.mark.long
            usual = [pytest.mark.long] if survey == "slovenia" else []
            marks = [cost] if method in ("nuts", "smc") else usual
            for name, mechanism in mechanisms.items():
                refused = method == "complete_case" and isinstance(mechanism, bp.MNAR)
                selects = survey == "slovenia" and name in ("odds", "all_odds", "both")
                refused |= selects and method not in ("laplace", "collapse")
                if not refused and (survey, method) != ("slovenia", "exact"):
                    label = f"{survey}-{method}-{name}"
                    yield pytest.param(survey, method, mechanism, marks=marks, id=label)


@pytest.mark.parametrize(("survey", "method", "mechanism"), list(shared_cases()))
def test_a_saturated_network_agrees_with_its_table(twins, survey, method, mechanism):
    *given, target = SURVEYS[survey][1]
    fits = [data.fit(mechanism, method, random_seed=1, progressbar=False) for data in twins[survey]]
    assert [fit.method for fit in fits] == [method, method]
    error = np.sqrt(2 / EFFECTIVE_DRAWS)  # of a difference between two means, in sds
    for query in [(target,), (target, given[-1])]:
        table, network = (fit.summary(*query) for fit in fits)
        assert (np.abs(table["mean"] - network["mean"]) < 4 * error * table["sd"]).all()
        np.testing.assert_allclose(network["sd"], table["sd"], rtol=4 * error / np.sqrt(2))


@pytest.mark.parametrize("mechanism", [bp.MAR(), bp.MNAR(odds={"independence": {"no": 3}})])
def test_they_agree_with_weights_that_follow_an_answer(mechanism):
    frame = bp.datasets.slovenia()
    frame["w"] = 1 + 4 * (frame["independence"] == "no") + 2 * (frame["secession"] == "no")
    options = {"count": "count", "survey_weights": "w"}
    table = bp.IncompleteTable(frame, QUESTIONS, **options)
    network = bp.IncompleteNetwork(frame, list(combinations(QUESTIONS, 2)), **options)
    fits = [data.fit(mechanism, random_seed=1) for data in (table, network)]
    for query in [("independence",), ("independence", "secession")]:
        one, other = (fit.summary(*query) for fit in fits)
        assert (np.abs(one["mean"] - other["mean"]) < 0.15 * one["sd"]).all()
        np.testing.assert_allclose(other["sd"], one["sd"], rtol=0.06)


def test_collapse_is_the_same_estimate_in_both_and_after_saving(twins, tmp_path):
    table, network = (data.fit(method="collapse", draws=10) for data in twins["slovenia"])
    network.save(tmp_path / "fit.nc")
    expected = table.summary("independence")["mean"]
    for fit in (network, bp.load(tmp_path / "fit.nc")):
        np.testing.assert_allclose(fit.summary("independence")["mean"], expected, atol=1e-6)


def test_collapse_gives_way_to_family_collapse_where_no_junction_tree_fits():
    pairs = list(combinations([f"c{i}" for i in range(30)], 2))
    edges = [(parent, "+".join(pair)) for pair in pairs for parent in pair]
    nodes = list(dict.fromkeys(name for edge in edges for name in edge))
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(30, len(nodes))), columns=nodes)
    frame = frame.astype(float)
    frame.loc[0, [name for name in nodes if "+" not in name]] = np.nan
    network = bp.IncompleteNetwork(frame, edges)
    with pytest.warns(UserWarning, match="family_collapse"):
        fit = network.fit(method="collapse", draws=1)
    assert fit.method == "family_collapse"
    expected = network.fit(method="family_collapse", draws=1)
    np.testing.assert_allclose(fit.network.cells, expected.network.cells)
