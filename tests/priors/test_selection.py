import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesprior as bp
from tests import problems
from tests.priors.cases import QUIET, normal_and_cauchy, with_nuisance

LABELS = ["<b>x</b>", "$5-$10", "[red]", "=1+1", "a/b", "先验"]


@pytest.fixture(scope="module")
def selection():
    return bp.select_prior(normal_and_cauchy(4.5), {"normal": 0.7, "cauchy": 0.3}, **QUIET)


@pytest.mark.parametrize(
    ("x", "means", "choices"),
    [
        (0, (0, 0), ("cauchy", "normal", "normal")),
        (4.5, (3.08934, 4.00566), ("cauchy", "normal", "cauchy")),
        (6, None, ("cauchy", "cauchy", "cauchy")),
        (10, (6.86520, 9.79583), ("cauchy", "cauchy", "cauchy")),
    ],
)
def test_the_normal_or_cauchy_table(x, means, choices):
    sel = bp.select_prior(normal_and_cauchy(x), {"normal": 0.3, "cauchy": 0.7}, **QUIET)
    m = np.array([problems.NORMAL_OR_CAUCHY[x, name] for name in sel.names])
    np.testing.assert_allclose(np.exp(sel.table["log_evidence"]), m, rtol=1e-6)
    assert (sel.best, sel.reweight([0.7, 0.3]).best, sel.ml2) == choices
    assert sel.reweight(None).best == sel.ml2
    assert sel.decisive
    assert sel.log_evidence == pytest.approx(np.log(m @ [0.3, 0.7]), abs=1e-6)
    assert 0 <= sel.log_evidence_se <= sel.table["se"].max()
    after = m * [0.3, 0.7] / (m @ [0.3, 0.7])
    np.testing.assert_allclose(sel.table["posterior_weight"], after, rtol=1e-5)
    theta = sel.idata.posterior["theta"]
    assert (theta["candidate"] == "normal").mean() == pytest.approx(after[0], abs=1e-3)
    if means:
        assert abs(theta.mean() - after @ means) < 4 * theta.std() / theta.size**0.5


@pytest.mark.filterwarnings("ignore:Dataset.to_array is deprecated")  # inside az.plot_forest
def test_arviz_and_pymc_take_the_mixture_as_it_is(selection, tmp_path):
    assert list(az.summary(selection.idata).index) == ["theta"]
    az.plot_forest(selection.idata)
    az.plot_dist(selection.idata)
    selection.idata.to_netcdf(tmp_path / "mixture.nc")
    model = normal_and_cauchy(4.5)["normal"]
    predicted = pm.sample_posterior_predictive(selection.idata, model, **QUIET)
    noise = predicted.posterior_predictive["x"].values - selection.idata.posterior["theta"].values
    assert noise.std() == pytest.approx(1, abs=0.05)


def test_each_draw_comes_from_the_same_chain_of_its_candidate_and_only_once(selection):
    mixed = selection.idata.posterior["theta"].sel(chain=2)
    for name, fit in selection.fits.items():
        taken = mixed.values[mixed["candidate"] == name]
        own = list(fit.idata.posterior["theta"].sel(chain=2).values)
        assert np.all(np.diff([own.index(value) for value in taken]) > 0)


def test_candidates_may_differ_in_their_parameters():
    known = [problems.eight_schools(tau) for tau in ("HalfCauchy", "HalfNormal", None)]
    sel = bp.select_prior(dict(enumerate(problem.model for problem in known)), **QUIET)
    np.testing.assert_allclose(sel.table["log_evidence"], [p.truth for p in known], atol=0.05)
    assert list(sel.idata.posterior.data_vars) == ["mu"]
    assert "tau" in sel.fits[0].idata.posterior
    assert sel.diagnostics.loc[0, "ess"] > 400


@pytest.mark.long
def test_an_improper_prior_that_all_share():
    effect, null = problems.sleep(True).model, problems.sleep(False).model
    for other in (null, bp.with_priors(effect, delta=0)):
        sel = bp.select_prior({"effect": effect, "null": other}, **QUIET)
        assert np.exp(-sel.table["log_evidence"].diff().iloc[1]) == pytest.approx(17.25888, 1e-4)
        assert "only ratios" in repr(sel)
    proper = bp.with_priors(null, log_sigma=pm.Normal.dist())
    with pytest.raises(bp.ModelError, match="'log_sigma' is improper"):
        bp.select_prior({"effect": effect, "null": proper}, **QUIET)


def test_potentials_are_labelled_once_for_all_candidates():
    def model(cut):
        with pm.Model() as model:
            theta = pm.Normal("theta")
            if cut:
                pm.Potential("positive", pm.math.switch(theta > 0, 0, -np.inf))
            pm.Normal("y", theta, 1, observed=1.0)
        return model

    candidates = {"cut": model(True), "whole": model(False)}
    sel = bp.select_prior(candidates, potentials={"positive": "prior"}, **QUIET)
    truth = [-1.0965, stats.norm.logpdf(1, 0, 2**0.5)]
    np.testing.assert_allclose(sel.table["log_evidence"], truth, atol=1e-3)
    with pytest.raises(bp.ModelError, match=r"Candidate 'cut'.*'positive'"):
        bp.select_prior(candidates, **QUIET)
    with pytest.raises(bp.ModelError, match="Did you mean 'positive'"):
        bp.select_prior(candidates, potentials={"positiv": "prior"}, **QUIET)


def test_weights(selection):
    assert selection.reweight({"cauchy": 6, "normal": 2}).table["weight"].tolist() == [0.25, 0.75]
    assert selection.reweight(pd.Series({"cauchy": 1, "normal": 0})).best == "cauchy"
    for weights, message in [
        ({"normal": -1, "cauchy": 2}, "weight of 'normal' is -1"),
        ({"normal": np.nan, "cauchy": 2}, "weight of 'normal' is nan"),
        ({"normal": 1, "couchy": 2}, "Did you mean 'cauchy'"),
        ({"normal": 1}, "'cauchy' has no weight"),
        ([0, 0], "at least one"),
        ([1, 2, 3], "Expected 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            selection.reweight(weights)


def test_a_weight_of_zero_is_never_chosen_but_can_be_revived():
    sel = bp.select_prior(normal_and_cauchy(10), {"normal": 1, "cauchy": 0}, **QUIET)
    assert (sel.best, sel.ml2, sel.decisive) == ("normal", "cauchy", True)
    assert set(sel.idata.posterior["candidate"].values.ravel()) == {"normal"}
    revived = sel.reweight({"normal": 0, "cauchy": 1})
    assert revived.idata.posterior["theta"].mean() == pytest.approx(9.79583, abs=0.07)
    assert sel.best == "normal"


def test_log_evidences_2000_apart():
    near = problems.normal_or_cauchy(0, "normal").model
    far = bp.with_priors(near, theta=pm.Normal.dist(90, 1))
    sel = bp.select_prior({"near": near, "far": far}, **QUIET)
    assert sel.table["log_evidence"]["far"] < -2000
    assert sel.table["posterior_weight"].tolist() == [1, 0]
    assert sel.table.notna().all(axis=None)
    assert sel.switch_points().tolist() == [0, 1]
    assert sel.mean_range("theta", 1)[1] == pytest.approx(45, abs=0.05)


def test_an_exact_tie_is_not_decisive():
    model = problems.normal_or_cauchy(0, "normal").model
    mirrored = {side: bp.with_priors(model, theta=pm.Normal.dist(side, 1)) for side in (1, -1)}
    sel = bp.select_prior(mirrored, **QUIET)
    assert (sel.best, sel.decisive) == (1, False)
    assert "exact tie" in repr(sel)


def test_candidates_that_the_data_cannot_tell_apart_keep_their_weights():
    plain, extended = (with_nuisance(1, pm.Normal.dist()) for _ in range(2))
    with extended:
        pm.Normal("unseen", extended["theta"], 1)
    sel = bp.select_prior({"plain": plain, "extended": extended}, [0.499, 0.501], **QUIET)
    np.testing.assert_allclose(sel.table["posterior_weight"], [0.499, 0.501], rtol=1e-12)
    assert sel.table["se"].min() > 0
    assert sel.table["posterior_weight_se"].max() < 1e-8
    assert sel.decisive


@pytest.mark.long
def test_only_rivals_get_further_draws():
    priors = {"left": (-1, 1), "right": (1, 1), "hopeless": (6, 1)}
    candidates = {name: with_nuisance(0, pm.Cauchy.dist(*at)) for name, at in priors.items()}
    rough = bp.select_prior(candidates, [1, 0.5, 1], reuse=False, draws=200, **QUIET)
    close = bp.select_prior(candidates, [1, 1, 1], reuse=False, draws=200, **QUIET)
    assert rough.decisive
    assert not close.decisive
    shrinkage = close.table["se"] / rough.table["se"]
    assert shrinkage["hopeless"] == 1
    assert shrinkage[["left", "right"]].max() < 0.7


def test_laplace_is_never_decisive():
    sel = bp.select_prior(normal_and_cauchy(10), method="laplace", **QUIET)
    assert (sel.best, sel.decisive) == ("cauchy", False)
    assert sel.table["se"].isna().all()
    assert "no error estimate" in repr(sel)


def test_one_failing_candidate_is_named_even_at_weight_zero():
    candidates = {"good": with_nuisance(1, pm.Normal.dist())}
    candidates["bad"] = with_nuisance(1, pm.Normal.dist(0, -1))
    with pytest.raises(bp.BayesPriorError, match="Candidate 'bad'"):
        bp.select_prior(candidates, [1, 0], **QUIET)
    del candidates["bad"]
    with pytest.raises(bp.EvidenceError, match="Candidate 'good'") as caught:
        bp.select_prior(candidates, method="smc", tolerance=1e-7, draws=100, **QUIET)
    assert caught.value.estimate.se > 1e-7


def test_a_programming_error_keeps_its_class_and_gains_the_name():
    def broken(*arguments):
        raise KeyError("slip")

    with pytest.raises(KeyError, match="slip") as caught:
        bp.select_prior(normal_and_cauchy(1), executor=FailingExecutor(broken), **QUIET)
    assert caught.value.__notes__ == ["This arose in candidate 'normal'."]


class FailingExecutor(ThreadPoolExecutor):
    def __init__(self, job):
        super().__init__(1)
        self.job = job

    def submit(self, job):
        return super().submit(self.job)


def test_the_call_has_a_time_limit():
    with pytest.raises(bp.EvidenceError, match=r"did not finish.*timeout"):
        bp.select_prior({"slow": with_nuisance(1, pm.Cauchy.dist(0, 1))}, timeout=1e-6, **QUIET)


def test_switch_points_are_where_the_choice_changes():
    model = problems.normal_or_cauchy(2, "normal").model
    candidates = {sd: bp.with_priors(model, theta=pm.Normal.dist(0, sd)) for sd in (0.3, 2, 9)}
    weights = np.array([0.5, 0.1, 0.4])
    sel = bp.select_prior(candidates, weights, **QUIET)
    for k, (name, point) in enumerate(sel.switch_points().items()):
        for nudge in (-1e-6, 1e-6):
            moved = weights * (1 - point - nudge) / (1 - weights[k])
            moved[k] = point + nudge
            assert (sel.reweight(moved).best == name) == (nudge > 0)

    means, m = sel.moments("theta")["mean"].values, np.exp(sel.table["log_evidence"].to_numpy())
    shares = np.vstack([np.eye(3), np.random.default_rng(0).dirichlet(np.ones(3), 500)])
    contaminated = (0.8 * weights + 0.2 * shares) * m
    reached = contaminated @ means / contaminated.sum(axis=1)
    assert sel.mean_range("theta", epsilon=0.2) == pytest.approx((reached.min(), reached.max()))
    assert np.ptp(sel.mean_range("theta", epsilon=0)) == 0


def test_the_same_seed_gives_the_same_result_and_it_is_frozen(selection, capfd):
    again = bp.select_prior(normal_and_cauchy(4.5), [0.7, 0.3], **QUIET)
    assert capfd.readouterr() == ("", "")
    xr.testing.assert_equal(pickle.loads(pickle.dumps(again)).idata, selection.idata)
    table = again.table
    table.iloc[0, :2] = 5
    pd.testing.assert_frame_equal(again.table, selection.table)
    with pytest.raises(dataclasses.FrozenInstanceError):
        again.names = ()


def test_labels_stay_text_and_survive_saving(tmp_path):
    model = problems.normal_or_cauchy(1, "normal").model
    candidates = {
        label: bp.with_priors(model, theta=pm.Normal.dist(0, 1 + n))
        for n, label in enumerate(LABELS)
    }
    sel = bp.select_prior(candidates, **QUIET)
    assert all(label in repr(sel) for label in LABELS)
    assert "<b>" not in sel._repr_html_()
    sel.save(tmp_path / "sel.nc")
    loaded = bp.load(tmp_path / "sel.nc")
    assert repr(loaded) == repr(sel)
    pd.testing.assert_frame_equal(loaded.table, sel.table)
    xr.testing.assert_equal(loaded.idata, sel.idata)
    xr.testing.assert_equal(loaded.fits["a/b"].idata, sel.fits["a/b"].idata)
    assert loaded.reweight([0, 0, 0, 0, 0, 1]).best == "先验"


@pytest.mark.long
def test_a_dimension_named_candidate_is_kept():
    with pm.Model(coords={"candidate": ["A", "B"]}) as model:
        pm.Multinomial("votes", 9, pm.Dirichlet("share", [1, 1], dims="candidate"), observed=[6, 3])
    other = bp.with_priors(model, share=pm.Dirichlet.dist([5.0, 5.0]))
    sel = bp.select_prior({"flat": model, "even": other}, **QUIET)
    assert sel.idata.posterior["candidate"].values.tolist() == ["A", "B"]
    assert sel.idata.posterior["candidate_"].dims == ("chain", "draw")
    low, high = sel.mean_range("share", 1)
    assert low.sel(candidate="A") == pytest.approx(11 / 19, abs=0.01)
    assert high.sel(candidate="A") == pytest.approx(7 / 11, abs=0.01)
