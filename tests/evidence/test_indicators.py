import itertools

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesprior as bp
from bayesprior.evidence import controller
from tests.evidence import applied
from tests.evidence.checking import assert_evidence


@pytest.mark.long
def test_occupancy_whose_prior_draws_are_nearly_all_impossible():
    assert_evidence(*applied.occupancy(80), method="smc")


@pytest.mark.long
def test_cluster_indicators():
    assert_evidence(*applied.overlapping_clusters(indicators=True))


def test_indicators_of_groups_are_summed_exactly_and_drawn_from_their_posterior():
    rng = np.random.default_rng(0)
    group, means, chances = rng.integers(40, size=100), np.array([0, 0, 2.0]), [0.2, 0.3, 0.5]
    y = rng.normal(1, 1.5, 100)
    with pm.Model() as model:
        kind = pm.Categorical("kind", chances, shape=(8, 5))
        pm.Normal("y", pm.Data("means", means)[kind.ravel()[group]], 1, observed=y)
    table = np.log(chances) + np.eye(40)[group].T @ stats.norm.logpdf(y[:, None], means)
    evidence = assert_evidence(model, special.logsumexp(table, axis=1).sum(), most_se=1e-12)
    drawn = (evidence.idata.posterior["kind"] == 2).mean(("chain", "draw")).to_numpy().ravel()
    np.testing.assert_allclose(
        drawn, special.softmax(table, axis=1)[:, 2], atol=4 * 0.5 / 4000**0.5
    )


def neighbours(size):
    y = np.random.default_rng(0).normal(1, 1, size)
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=size + 1)
        pm.Normal("y", 2 * z[1:] * z[:-1], 1, observed=y)
    return model, y


@pytest.mark.long
def test_indicators_that_interact_are_not_summed_as_if_independent():
    model, y = neighbours(6)
    z = np.array(list(itertools.product([0, 1], repeat=7)))
    logs = stats.norm.logpdf(y, 2 * z[:, 1:] * z[:, :-1]).sum(axis=1)
    assert assert_evidence(model, special.logsumexp(logs) - np.log(len(z))).method == "smc"


def test_too_many_indicators_that_interact_are_refused():
    with pytest.raises(bp.ModelError, match=r"41 discrete unknowns.*'z'.*30"):
        bp.log_evidence(neighbours(40)[0], progressbar=False)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(2))
def test_smc_keeps_up_with_indicators_that_are_not_summed(monkeypatch, seed):
    monkeypatch.setattr(controller, "marginalised", lambda *arguments: None)
    assert_evidence(*applied.occupancy(12), random_seed=seed)


@pytest.mark.long
def test_indicators_and_a_normal_mixture_are_the_same_candidate():
    model, truth = applied.overlapping_clusters(indicators=True)
    selection = bp.select_prior(
        {"a": model, "b": applied.overlapping_clusters(indicators=False).model},
        random_seed=1,
        progressbar=False,
    )
    table = selection.table
    assert (abs(table["log_evidence"] - truth) < 4 * table["se"]).all()
