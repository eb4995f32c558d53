import warnings

import numpy as np
import pytest

import bayesprior as bp
from tests.missing.network.brute import codes_of, joint, matching, random_network, with_blanks
from tests.reference_data import data_file


def test_crime_survey():
    edges = [("visit_1", "visit_2")]
    net = bp.IncompleteNetwork(bp.datasets.crime_survey(), edges, count="count", prior=1e-6)
    expected = [0.69712, 0.09863, 0.13578, 0.06846]
    np.testing.assert_allclose(net.em().probability(["visit_1", "visit_2"]), expected, atol=5e-6)
    fit = net.fit(method="family_collapse", draws=1)
    np.testing.assert_allclose(fit.mode(["visit_1", "visit_2"]), expected, atol=5e-6)


@pytest.mark.parametrize("seed", range(30))
def test_the_objective_never_falls_and_the_likelihood_is_that_of_the_result(seed):
    rng = np.random.default_rng(seed)
    truth = random_network(rng, nodes=6)
    frame = with_blanks(truth.simulate(80, random_seed=rng), 0.7, rng)
    net = bp.IncompleteNetwork(frame, truth, prior=[1e-6, 1][seed % 2])
    found = net.em(max_iter=5000)
    assert found.converged and found.iterations == len(found.objectives) - 1
    assert np.diff(found.objectives).min() > -1e-10
    chances = [(joint(found) * matching(truth, row)).sum() for row in codes_of(frame)]
    assert found.log_likelihood == pytest.approx(np.log(chances).sum())
    for most in (1, 2, 3, 4):
        early = net.em(max_iter=most)
        assert (early.iterations, early.converged) == (most, False)
    assert "NOT converged" in repr(early)


def test_a_node_that_is_never_recorded_is_learnt():
    children = list("abcd")
    truth = bp.Network(
        {"class": [0.5, 0.5], **dict.fromkeys(children, np.array([[0.9, 0.1], [0.1, 0.9]]))},
        dict.fromkeys(["class", *children], (0, 1)),
        [("class", child) for child in children],
    )
    frame = truth.simulate(5000, random_seed=1).assign(**{"class": np.nan})
    found = bp.IncompleteNetwork(frame, truth, prior=1).em()
    np.testing.assert_allclose(np.sort(found.tables["a"][0]), [0.1, 0.9], atol=0.03)


@pytest.mark.long
def test_em_reaches_pyagrums_estimate(tmp_path):
    path, rng = data_file("networks/asia.bif"), np.random.default_rng(0)
    frame = with_blanks(bp.read_bif(path).simulate(300, random_seed=rng), 0.2, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        gum = pytest.importorskip("pyagrum")
    frame.to_csv(tmp_path / "data.csv", index=False, na_rep="?")
    template = gum.loadBN(str(path))
    learner = gum.BNLearner(str(tmp_path / "data.csv"), template, ["?"])
    learner.useSmoothingPrior(0.5)
    # pyAgrum's own start is seeded by the clock, and from some starts it gives up early.
    for name in template.names():
        template.cpt(name).fillWith(0.5)
    learner.useEM(1e-8, 0.0)
    gum.saveBN(learner.learnParameters(template), str(tmp_path / "theirs.bif"))
    theirs, ours = (
        bp.read_bif(tmp_path / "theirs.bif"),
        bp.IncompleteNetwork(frame, path, prior=1).em(),
    )
    chances = [(joint(theirs) * matching(theirs, row)).sum() for row in codes_of(frame)]
    assert ours.log_likelihood == pytest.approx(np.log(chances).sum(), abs=1e-3)
    np.testing.assert_allclose(joint(ours), joint(theirs), atol=1e-5)
