"""Candidates are their mixture under any departure, and grids know their own Monte Carlo error."""

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats
from scipy.special import softmax

import bayesprior as bp
from benchmarks.model_problems import incomplete_model

QUICK = {"draws": 250, "random_seed": 1, "progressbar": False}
Y = np.append(0.8 + stats.norm.ppf((np.arange(12) + 0.5) / 12), [np.nan] * 8)
BELIEF, MEANS, SDS = np.array([0.3, 0.7]), np.array([0.0, 1.0]), np.array([2.0, 0.2])


def model_with(prior):
    with incomplete_model() as model:
        pm.Normal("y", prior(), 1, observed=Y)
    return model


@pytest.fixture(scope="module")
def candidates():
    models = {
        name: model_with(lambda mean=mean, sd=sd: pm.Normal("mu", mean, sd))
        for name, mean, sd in zip(["wide", "keen"], MEANS, SDS, strict=True)
    }
    return bp.IncompleteModel(models, list(BELIEF))


def updated(average, count, belief=BELIEF):
    """Each component's weight, mean and sd, after so many values with this average."""
    average, variances = np.asarray(average)[..., None], 1 / (SDS**-2 + count)
    logs = stats.norm.logpdf(average, MEANS, np.sqrt(SDS**2 + 1 / count))
    weights = belief * softmax(logs, axis=-1)
    means = variances * (MEANS / SDS**2 + count * average)
    return weights / weights.sum(axis=-1, keepdims=True), means, np.sqrt(variances)


def exact(shift, belief=BELIEF):
    """By quadrature over the blanks' average: the first weight, the mean and P(mu > 0)."""
    (weights, means, sds), blanks = updated(0.8, 12, belief), np.linspace(-4, 6, 2001)
    density = stats.norm.pdf(blanks[:, None], means, np.sqrt(sds**2 + 1 / 8)) @ weights
    weights, means, sds = updated(0.6 * 0.8 + 0.4 * (blanks + shift), 20, belief)
    parts = weights[:, 0], (weights * means).sum(1), (weights * stats.norm.cdf(means / sds)).sum(1)
    return np.average(parts, axis=1, weights=density)


@pytest.mark.parametrize("shift", [-2.0, 1.5])
def test_candidates_are_weighed_anew_on_each_completion(candidates, shift, tmp_path):
    fit = candidates.fit(bp.MNAR(shift={"y": shift}), **QUICK)
    weight, mean, _ = exact(shift)
    assert fit.weights["wide"] == pytest.approx(weight, abs=0.04)
    assert fit.summary("mu")["mean"].item() == pytest.approx(mean, abs=0.05)
    own = fit.fits["wide"].summary("mu")["mean"].item()
    assert own == pytest.approx(exact(shift, np.array([1, 0]))[1], abs=0.04)
    fit.save(tmp_path / "fit.nc")
    assert repr(bp.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.long
def test_the_mixtures_grid_and_tipping_point_are_exact(candidates, tmp_path):
    shifts = np.linspace(-3, 1, 9)
    grid = candidates.sensitivity("mu", shift={"y": shifts}, **QUICK)
    mixture, expected = grid.table.xs("mixture", level="prior"), np.array([*map(exact, shifts)])
    assert mixture["mean"].to_numpy() == pytest.approx(expected[:, 1], abs=0.04)
    assert (abs(mixture["p_above"] - expected[:, 2]) < 4 * mixture["p_above_mcse"] + 0.005).all()
    found = candidates.tipping_point("mu", prob=0.9, shift="y", **QUICK)
    for name, belief in {"wide": [1, 0], "keen": [0, 1], "mixture": BELIEF}.items():
        root = optimize.brentq(lambda x, own=belief: exact(x, own)[2] - 0.9, -20, 0)
        row = found.by_prior.loc[name]
        assert row["shift"] == pytest.approx(root, abs=4 * row["mcse"])
    for result in (grid, found):
        result.save(tmp_path / "result.nc")
        assert repr(bp.load(tmp_path / "result.nc")) == repr(result)


@pytest.mark.long
@pytest.mark.parametrize("odds", [0.03, 0.03 ** pm.Bernoulli.dist(0.5)], ids=["fixed", "prior"])
def test_under_odds_candidates_equal_one_model_with_their_mixture(candidates, odds):
    one = bp.IncompleteModel(model_with(lambda: pm.NormalMixture("mu", BELIEF, MEANS, SDS)))
    ours, theirs = (
        x.fit(bp.MNAR(odds={"y": odds}), **QUICK | {"draws": 500})
        .summary("mu")
        .iloc[0, :2]
        .tolist()
        for x in (candidates, one)
    )
    assert ours == pytest.approx(theirs, abs=4 * 0.4 * np.sqrt(2 / 1000))


def test_a_null_that_lacks_the_arm_is_weighed_under_a_jump_too():
    arm, y = np.tile([0.0, 1.0], 10), Y + np.tile([0, 0.7], 10)

    def written(effect):
        with incomplete_model() as model:
            pm.Normal("y", pm.Normal("mu", 0, 2) + effect(), 1, observed=y)
        return model

    free = written(lambda: pm.Normal("effect") * pm.Data("arm", arm))
    nulls = written(lambda: 0), written(lambda: pm.Normal("effect", 0, 1e-3) * pm.Data("arm", arm))
    first, second = (
        bp.IncompleteModel({"free": free, "null": null}).fit(bp.MNAR(reference={"arm": 0}), **QUICK)
        for null in nulls
    )
    assert first.weights == pytest.approx(second.weights, abs=0.03)


def test_errors_are_honest_and_a_tolerance_is_met():
    trial, alone = bp.IncompleteModel(model_with(lambda: pm.Normal("mu", 0, 2))), np.array([1, 0])
    options = QUICK | {"shift": {"y": [-1.5, -1]}}
    rows = [
        trial.sensitivity("mu", **options | {"random_seed": x}).table.iloc[1] for x in range(12)
    ]
    scores = [(row["p_above"] - exact(-1, alone)[2]) / row["p_above_mcse"] for row in rows]
    assert stats.chi2.ppf(0.001, 12) < np.square(scores).sum() < stats.chi2.ppf(0.999, 12)
    root = optimize.brentq(lambda x: exact(x, alone)[2] - 0.9, -20, 0)
    found = trial.tipping_point("mu", prob=0.9, shift="y", tolerance=0.008, **QUICK)
    assert found.mcse < 0.0085 * abs(root)
    assert found.shift == pytest.approx(root, abs=4 * found.mcse)
    assert "misses the tolerance" in repr(
        trial.tipping_point("mu", shift="y", tolerance=1e-6, **QUICK)
    )
    grid = trial.sensitivity("mu", shift={"y": [-3, -2, -1, 0]}, **QUICK)
    axes = bp.plot_conclusion(grid, 0.9).axes[0]
    figure, own = plt.subplots(1, 2)
    assert bp.plot_conclusion(grid, ax=own[0]) is bp.plot_sensitivity(grid, ax=own[1]) is figure
    assert float(axes.texts[0].get_text().replace("\N{MINUS SIGN}", "-")) == pytest.approx(
        root, abs=0.07
    )
