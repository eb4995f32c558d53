"""The sampler's kernels against slow and obvious calculations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import log_softmax, softmax

from bayesprior.missing.data.read import read_cases
from bayesprior.missing.factors.augmentation.hamiltonian import log_posterior
from bayesprior.missing.factors.augmentation.start import learnt_start
from bayesprior.missing.factors.augmentation.thresholds import NARROW_BAND


@pytest.fixture(scope="module")
def start():
    rng, size = np.random.default_rng(0), 500
    u, g = rng.normal(size=size), rng.integers(6, size=size)
    k = (np.c_[u * (g < 3), -u, 0 * u] + rng.gumbel(size=(size, 3))).argmax(axis=1)
    v = (u**2 + 2 * u * (k == 0) + rng.normal(size=size)).clip(0)
    frame = pd.DataFrame(
        {"u": u, "g": np.array([*"abcdef"])[g], "k": k, "v": v, "w": 1.0 + g % 2 + rng.random(size)}
    )
    frame.loc[:39, "u"], frame.loc[20:99, "k"], frame.loc[400:, "v"] = np.nan, np.nan, np.nan
    return learnt_start(read_cases(frame, [*"ugkv"], survey_weights="w", numeric=[*"uv"]), 1)


def log_chances(chain, at, coefficients, codes, latent):
    """Of each row's value in one regression, from its dense design."""
    submodel, wiring = chain.submodels[at], chain.wiring
    variable = submodel.variable
    design = replace(submodel.regression, codes=codes[:, :variable]).design()
    outputs, level = submodel.contrasts.T @ coefficients @ design, codes[:, variable]
    if not wiring.is_numeric[variable]:
        return log_softmax(outputs, axis=0)[level, np.arange(len(level))]
    normal, own = stats.norm(outputs[0], np.exp(outputs[1])), latent[:, variable]
    low, high = (
        np.where(np.isnan(own), x[wiring.levels[variable] + level], own)
        for x in (wiring.lower, wiring.upper)
    )
    point = normal.logpdf((low + high) / 2) + np.log(2 * np.pi) / 2
    band = np.where(
        low + high < 0, normal.cdf(high) - normal.cdf(low), normal.sf(low) - normal.sf(high)
    )
    return np.where(high - low < NARROW_BAND, point, np.log(band + 1e-300))


def test_each_density_and_its_gradient(start):
    chain, rng = start.chain.branched(), np.random.default_rng(1)
    assert len(chain.wiring.interactions)
    for at, data, effects in chain._each():
        submodel, used = chain.submodels[at], len(data.weights)

        def slow(x, at=at, data=data, used=used, submodel=submodel):
            logs = log_chances(chain, at, x, data.codes[:used], data.latent[:used])
            return data.weights @ logs - (submodel.regression.precisions * x**2).sum() / 2

        held = data.wiring, chain.expansions[at], submodel.mode, effects
        value, gradient = log_posterior(*held, *data[1:], np.empty((0, 0, 0)))
        step = 1e-5 * rng.normal(size=gradient.shape)
        assert value == pytest.approx(slow(submodel.mode), abs=1e-3)
        rise = slow(submodel.mode + step) - slow(submodel.mode - step)
        assert 2 * (gradient * step).sum() == pytest.approx(rise, rel=1e-3)


def test_the_blanks_of_one_case_follow_their_joint_conditional(start):
    """With the regressions held, against a sum over every band of u and level of k."""
    chain = start.chain.branched()
    rng = np.random.default_rng(2)
    (u, k) = map(start.names.index, "uk")
    blanks, wiring = chain.blanks, chain.wiring
    chain.urns = chain.urns._replace(strengths=0 * chain.urns.strengths)  # the regressions alone
    case = np.flatnonzero((blanks.slots[:, [u, k]] >= 0).all(axis=1))[0]
    grid = np.linspace(-5, 5, 4001)
    codes, latent = (x[[case] * 3 * len(grid)] for x in (blanks.codes, blanks.latent))
    latent[:, u], codes[:, k] = np.tile(grid, 3), np.repeat(range(3), len(grid))
    codes[:, u] = np.searchsorted(
        wiring.upper[wiring.levels[u] : wiring.levels[u + 1]], latent[:, u]
    )
    chances = softmax(
        sum(log_chances(chain, at, x, codes, latent) for at, x in enumerate(chain.coefficients))
    )

    def features(z, level):
        return np.array([z, z**2, level == 0, level == 1, z * (level == 0)], dtype=float)

    chain.incomplete, draws = np.array([case]), []
    for _ in range(6000):
        chain.move(rng, is_kept=False)
        draws.append(features(blanks.latent[case, u], blanks.codes[case, k]))
    error = np.std(np.reshape(draws, (60, 100, -1)).mean(axis=1), axis=0) / np.sqrt(60)
    expected = (values := features(latent[:, u], codes[:, k])) @ chances
    error = np.maximum(error, np.sqrt((values**2 @ chances - expected**2) / len(draws)))
    assert_allclose((np.mean(draws, axis=0) - expected) / error, 0, atol=4)


@pytest.mark.parametrize("seed", range(3))
def test_an_outcome_follows_a_skewed_predictor_whose_tail_is_blank(seed):
    rng, size = np.random.default_rng(seed), 1500
    level, other = rng.lognormal(0, 0.8, size), rng.normal(size=size)
    outcome = rng.normal(0.5 * (level + other))  # which is skewed too, but Gaussian given them
    frame = pd.DataFrame({"level": level, "other": other, "outcome": outcome})
    for name in ("level", "other"):
        frame[name] = frame[name].mask(rng.logistic(size=size) < 0.6 * outcome - 1.5)
    names = learnt_start(read_cases(frame, [*frame], numeric=[*frame]), 1).names
    assert names.index("level") < names.index("outcome")
