"""Networks with known tables: building, simulating, queries and prediction."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import bayesprior as bp
from tests.missing.network.brute import codes_of, conditional, joint, random_network, with_blanks
from tests.reference_data import data_file

YES_NO = ["yes", "no"]
RAIN = bp.Network(
    {"rain": [0.2, 0.8], "wet": [[1, 0], [0.1, 0.9]], "slip": [[0.3, 0.7], [0, 1]]},
    dict.fromkeys(["rain", "wet", "slip"], YES_NO),
    [("rain", "wet"), ("wet", "slip")],
)


def test_networks_save_and_load_whole(tmp_path):
    found = bp.IncompleteNetwork(RAIN.simulate(50, random_seed=1), RAIN).em()
    for network in (RAIN, found):
        network.save(tmp_path / "network.nc")
        loaded = bp.load(tmp_path / "network.nc")
        assert (repr(loaded), loaded.edges) == (repr(network), network.edges)
        for name, table in network.tables.items():
            pd.testing.assert_frame_equal(loaded.tables[name], table)
    assert loaded.objectives == found.objectives


@pytest.mark.parametrize("seed", range(25))
def test_queries_equal_enumeration_of_the_joint(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, nodes=7, most_levels=5, most_parents=4)
    first, second, split, *others = map(str, rng.permutation(list(network.levels)))
    given = {name: int(rng.choice(network.levels[name])) for name in others[: seed % 4]}
    whole = joint(network)
    expected = conditional(network, whole, [first, second], given)
    np.testing.assert_allclose(network.probability([first, second], given), expected)
    by_group = [conditional(network, whole, [first], {split: k}) for k in network.levels[split]]
    np.testing.assert_allclose(network.probability(first, split), np.ravel(by_group))
    among = np.array(by_group)[:, [1, 0]]
    among /= among.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(network.probability(first, split, among=[1, 0]), among.ravel())


def test_queries_on_alarm_equal_pyagrum():
    path = data_file("networks/alarm.bif")
    network, rng = bp.read_bif(path), np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gum = pytest.importorskip("pyagrum")
    theirs = gum.loadBN(str(path))
    engine = gum.LazyPropagation(theirs)
    for _, case in network.simulate(40, random_seed=rng).iterrows():
        target, *others = map(str, rng.permutation(list(network.levels)))
        given = case[others[: rng.integers(12)]].to_dict()
        engine.setEvidence(given)
        expected = engine.posterior(target).tolist()
        np.testing.assert_allclose(network.probability(target, given), expected, atol=1e-6)


@pytest.mark.long
def test_thousands_of_children_do_not_underflow():
    # The first half puts one class ahead by 1e1431; the second half all but undoes that.
    names = [f"word{i}" for i in range(3001)]
    network = bp.Network(
        {"topic": [0.5, 0.5], **dict.fromkeys(names, np.array([[0.9, 0.1], [0.1, 0.9]]))},
        dict.fromkeys(["topic", *names], YES_NO),
        [("topic", name) for name in names],
    )
    given = {name: YES_NO[place >= 1501] for place, name in enumerate(names[:-1])}
    topic = expit(2 * np.log(9))
    assert network.probability("topic", given)["yes"] == pytest.approx(topic)
    assert network.probability(names[-1], given)["yes"] == pytest.approx(0.1 + 0.8 * topic)


def test_simulation_follows_the_joint_and_the_seed():
    network = random_network(np.random.default_rng(3))
    frame, whole = network.simulate(50_000, random_seed=1), joint(network)
    seen = np.bincount(np.ravel_multi_index(codes_of(frame).T, whole.shape), minlength=whole.size)
    assert stats.chisquare(seen, 50_000 * whole.ravel()).pvalue > 1e-3
    pd.testing.assert_frame_equal(frame, network.simulate(50_000, random_seed=1))
    assert RAIN.simulate(5000, random_seed=1).query("wet == 'no' and slip == 'yes'").empty


def test_prediction_sums_blanks_out_and_ignores_the_target_column():
    rng = np.random.default_rng(0)
    network = random_network(rng, nodes=6)
    frame = with_blanks(network.simulate(40, random_seed=rng), 0.4, rng).set_axis([7] * 40)
    found = network.predict(frame, "x2")
    for (_, case), (_, row) in zip(frame.astype(float).iterrows(), found.iterrows(), strict=True):
        given = {name: int(level) for name, level in case.drop("x2").dropna().items()}
        expected = conditional(network, joint(network), ["x2"], given)
        np.testing.assert_allclose(row.iloc[1:].astype(float), expected)
        np.testing.assert_allclose(network.probability("x2", case.drop("x2")), expected)
        assert row["prediction"] == expected.argmax()
    assert found.index.equals(frame.index)


def test_a_column_left_out_of_the_evidence_must_be_left_out_on_purpose():
    frame = pd.DataFrame({"slip": ["yes", "?"]})
    with pytest.raises(bp.DataError, match="wet"):
        RAIN.predict(frame, "rain", missing=["?"])
    found = RAIN.predict(frame, "rain", given=["slip"], missing=["?"])
    np.testing.assert_allclose(found["p_yes"], [0.2 / 0.28, 0.2])
    with pytest.raises(bp.DataError, match=r"\?"):
        RAIN.predict(frame, "rain", given=["slip"])


def test_impossible_evidence_is_refused():
    with pytest.raises(bp.DataError, match=r"'wet': 'no', 'slip': 'yes'.*probability zero"):
        RAIN.probability("rain", {"wet": "no", "slip": "yes"})
    frame = pd.DataFrame({"wet": YES_NO, "slip": "yes"}, index=["Ann", "Bob"])
    with pytest.raises(bp.DataError, match=r"row Bob.*probability zero"):
        RAIN.predict(frame, "rain")


def test_tables_are_matched_by_label():
    network = random_network(np.random.default_rng(1), density=1)
    shuffled = {name: table.iloc[::-1, ::-1] for name, table in network.tables.items()}
    rebuilt = bp.Network(shuffled, network.levels, network.edges[::-1])
    np.testing.assert_allclose(joint(rebuilt), joint(network))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a": [0.5, 0.5]}, "'b' has no table"),
        ({"a": [0.5, 0.6], "b": np.eye(2)}, r"P\(a\).*sums to 1.1"),
        ({"a": [0.5, 0.5], "b": np.eye(3)}, r"shape \(2, 2\)"),
        ({"a": {"yes": 1}, "b": np.eye(2)}, "one number for each"),
        ({"a": [0.5, 0.5], "b": pd.DataFrame(np.eye(2), columns=YES_NO)}, "index named"),
    ],
)
def test_faulty_tables_are_refused(tables, message):
    with pytest.raises(bp.DataError, match=message):
        bp.Network(tables, {"a": YES_NO, "b": YES_NO}, [("a", "b")])


def test_a_network_cannot_be_changed():
    table = RAIN.tables["rain"]
    table.iloc[0, 0] = 1
    assert RAIN.probability("rain")["yes"] == pytest.approx(0.2)
    with pytest.raises(ValueError, match="read-only"):
        RAIN.cells[0] = 1
    with pytest.raises(AttributeError):
        RAIN.cells = None
