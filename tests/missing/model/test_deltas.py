"""Ratios and hazards, against closed forms and multiple imputation written out."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import special, stats

import bayesprior as bp
from benchmarks.model_problems import incomplete_model
from benchmarks.trial_problems import WORLDS, log_linear, simulated_errors, survival

QUICK = {"draws": 250, "random_seed": 1, "progressbar": False}
TREATED = np.arange(80) % 2 == 1
RNG = np.random.default_rng(0)
COUNTS = np.where(np.arange(80) < 48, RNG.poisson(8 * 0.5**TREATED), np.nan)
LIFE, LOST = RNG.exponential(2 * 2.0**TREATED), np.minimum(RNG.exponential(3, 80), 5)
TIME, DIED = np.minimum(LIFE, LOST), LIFE < LOST


def effect(fit):
    return fit.summary("effect").iloc[0, :2].tolist()


@pytest.mark.parametrize("ratio", [0.4, 2.5])
@pytest.mark.parametrize(
    ("family", "exact"),
    [
        (lambda mu: pm.Poisson.dist(mu), lambda k, mu: stats.poisson.pmf(k, mu)),
        (
            lambda mu: pm.NegativeBinomial.dist(mu=mu, alpha=2),
            lambda k, mu: stats.nbinom.pmf(k, 2, 2 / (2 + mu)),
        ),
        (
            lambda mu: pm.ZeroInflatedPoisson.dist(0.7, mu),
            lambda k, mu: 0.3 * (k == 0) + 0.7 * stats.poisson.pmf(k, mu),
        ),
    ],
    ids=["Poisson", "negative binomial", "zero-inflated"],
)
def test_a_count_keeps_its_family_at_that_many_times_its_rate(family, exact, ratio):
    with incomplete_model() as model:
        own = family(pm.Normal("rate", 1.5, 1e-4) + np.zeros(80))
        model.register_rv(own, "y", observed=COUNTS)
    copies = bp.IncompleteModel(model).impute(bp.MNAR(ratio={"y": ratio}), 500, **QUICK)
    found = np.bincount(np.ravel([x["y"][48:] for x in copies]), minlength=12)[:12] / 16_000
    assert found == pytest.approx(exact(np.arange(12), 1.5 * ratio), abs=4 * 0.5 / 16_000**0.5)


def test_a_ratio_is_an_axis_and_a_tipping_point():
    trial, ratios = (
        bp.IncompleteModel(log_linear(COUNTS, TREATED, "poisson")),
        np.array([0.5, 1, 2, 4]),
    )
    mar = np.diff(special.digamma([np.nansum(COUNTS[::2]), np.nansum(COUNTS[1::2])])).item()
    grid = trial.sensitivity("effect", ratio={"y": ratios}, where=TREATED, **QUICK)
    assert grid.table["mean"].tolist() == pytest.approx(mar + np.log(0.6 + 0.4 * ratios), abs=0.02)
    assert bp.plot_sensitivity(grid).axes[0].get_xscale() == "log"
    found = trial.tipping_point("effect", below=True, ratio="y", where=TREATED, **QUICK)
    assert found.ratio == pytest.approx((np.exp(-mar) - 0.6) / 0.4, abs=4 * found.mcse)
    assert (found.odds, found.shift, found.hazard) == (None, None, None)


def test_a_positive_outcome_cannot_be_shifted_down_but_can_be_multiplied():
    with incomplete_model() as model:
        pm.LogNormal("y", pm.Normal("effect", 0, 100), 1, observed=COUNTS + 1)
    trial, mar = bp.IncompleteModel(model), np.nanmean(np.log1p(COUNTS))
    headline, *rest = repr(trial.tipping_point("effect", shift="y", **QUICK)).splitlines()
    assert "could not go down" in headline
    assert "Use ratio=" in rest[-1]
    found = trial.tipping_point("effect", ratio="y", threshold=1.5, **QUICK)
    assert found.ratio == pytest.approx(np.exp((1.5 - mar) / 0.4), abs=4 * found.mcse)


def imputed_hazard_ratio(hazard, until, is_jump=False):
    """The exponential's posterior is a gamma, before and after the times are completed."""
    rng = np.random.default_rng(1)

    def rates(time, died):
        sums = [(died * arm).sum(-1) for arm in (~TREATED, TREATED)]
        spans = [(time * arm).sum(-1) for arm in (~TREATED, TREATED)]
        return rng.gamma(np.reshape(sums, (2, -1)), 1 / np.reshape(spans, (2, -1)), (2, 40_000))

    own = rates(TIME, DIED).T[:, TREATED * (1 - np.array(is_jump))]
    later, is_open = TIME + rng.exponential(1 / (own * hazard**TREATED)), ~DIED & (until > TIME)
    time, died = np.where(is_open, later.clip(max=until), TIME), DIED | (is_open & (later < until))
    logs = np.diff(np.log(rates(time, died)), axis=0)
    return [logs.mean(), logs.std()]


@pytest.fixture(scope="module")
def lives():
    return bp.IncompleteModel(survival(TIME, DIED, TREATED))


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"hazard": {"y": 4.0**TREATED}}, (4.0, 5)),
        ({"hazard": {"y": 0.2**TREATED}, "until": 3}, (0.2, 3)),
        ({"reference": {"treated": 0}, "until": 8}, (1.0, 8, True)),
        (
            {"reference": {"treated": 0}, "strategy": np.where(TIME < 1, "jump", "mar")},
            (1.0, 5, TIME < 1),
        ),
    ],
    ids=["to the longest", "until", "jump", "some jump"],
)
def test_a_hazard_agrees_with_multiple_imputation(lives, stated, expected):
    fit = lives.fit(bp.MNAR(**stated), **QUICK)
    assert effect(fit) == pytest.approx(imputed_hazard_ratio(*expected), abs=4 * 0.35 / 1000**0.5)


def test_a_hazards_tipping_point_is_where_multiple_imputation_flips(lives, tmp_path):
    found = lives.tipping_point("effect", below=True, hazard="y", where=TREATED, **QUICK)
    assert imputed_hazard_ratio(found.hazard, 5)[0] == pytest.approx(0, abs=0.03)
    fit = lives.fit(bp.MNAR(hazard={"y": pm.LogNormal.dist(1, 0.2) ** TREATED}, until=4), **QUICK)
    for result in (found, fit):
        result.save(tmp_path / "result.nc")
        assert repr(bp.load(tmp_path / "result.nc")) == repr(result)


def test_a_ratio_or_hazard_of_one_is_mar(lives):
    counts = bp.IncompleteModel(log_linear(COUNTS, TREATED, "poisson"))
    for trial, stated in ((counts, bp.MNAR(ratio={"y": 1})), (lives, bp.MNAR(hazard={"y": 1}))):
        assert effect(trial.fit(stated, **QUICK)) == effect(trial.fit(**QUICK))
    at_one = lives.sensitivity("effect", hazard={"y": [1, 2]}, **QUICK).table.iloc[0, :2].tolist()
    assert at_one == pytest.approx(effect(lives.fit(**QUICK)), abs=4 * 0.35 / 1000**0.5)


def test_a_formulas_times_are_completed_in_its_own_columns():
    bmb = pytest.importorskip("bambi")
    frame = pd.DataFrame({"years": TIME, "status": pd.Categorical(np.where(DIED, "none", "right"))})
    priors = {"Intercept": bmb.Prior("Normal", mu=1, sigma=1e-4), "alpha": 2.0}
    model = bmb.Model(
        "censored(years, status) ~ 1", frame, family="gamma", link="log", priors=priors
    )
    copies = bp.IncompleteModel(model).impute(bp.MNAR(hazard={"years": 3}), 200, **QUICK)
    years = np.array([copy["years"] for copy in copies])
    assert (years[:, DIED] == TIME[DIED]).all()
    assert ((copies[0]["status"] == "right") == (years[0] == 5)).all()
    survives = stats.gamma(2, scale=np.e / 2).sf
    chances = (survives(years) / survives(TIME))[:, TIME < 0.5][:, ~DIED[TIME < 0.5]] ** 3
    assert stats.kstest(chances.ravel(), "uniform").pvalue > 1e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.fit(bp.MNAR(shift={"y": 1})), r"hazard=\{'y': 2\}"),
        (lambda t: t.impute(), "hazard="),
        (lambda t: t.bounds("effect"), "hazard="),
        (lambda t: t.fit(bp.MNAR(hazard={"y": 0})), "above 0"),
        (lambda t: t.fit(bp.MNAR(hazard={"y": 2}, until=1e-6)), "Check until="),
        (lambda t: t.fit(bp.MNAR(hazard={"time": 2})), "censored variable 'time'"),
        (lambda t: bp.MNAR(shift={"y": 1}, until=3), "goes with hazard="),
        (
            lambda t: bp.IncompleteModel(log_linear(COUNTS, TREATED, "poisson")).fit(
                bp.MNAR(hazard={"y": 2})
            ),
            "right-censored",
        ),
    ],
)
def test_refusals_name_the_cause(lives, call, message):
    with pytest.raises(ValueError, match=message):
        call(lives)


def test_a_count_whose_mean_could_be_huge_still_has_no_limit():
    with incomplete_model() as model:
        pm.NegativeBinomial(
            "y", mu=pm.math.exp(pm.Normal("effect") + 20 * TREATED), alpha=1, observed=COUNTS
        )
    with pytest.raises(bp.DataError, match="finite range"):
        bp.IncompleteModel(model).bounds("effect")


def test_a_hazard_is_the_same_for_times_and_their_logs():
    fits = []
    for family, scale in ((pm.LogNormal, np.asarray), (pm.Normal, np.log)):
        with incomplete_model() as model:
            times = family.dist(pm.Normal("base") + pm.Normal("effect") * TREATED, 1.2)
            pm.Censored("y", times, None, scale(LOST), observed=scale(TIME))
        fits.append(bp.IncompleteModel(model).fit(bp.MNAR(hazard={"y": 4.0**TREATED}), **QUICK))
    assert effect(fits[0]) == pytest.approx(effect(fits[1]), abs=4 * 0.3 * (2 / 1000) ** 0.5)


def test_a_binary_outcome_has_no_ratio():
    with incomplete_model() as model:
        pm.Bernoulli("y", pm.Beta("rate", 1, 1), observed=COUNTS % 2)
    with pytest.raises(bp.DataError, match="counts with no limit"):
        bp.IncompleteModel(model).fit(bp.MNAR(ratio={"y": 2}))


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_intervals_cover_under_the_true_ratio_or_hazard(world):
    rows = simulated_errors(world, 100, np.random.default_rng(0)).query("mechanism == 'stated'")
    assert rows["covers"].mean() > 0.9 - 3 * np.sqrt(0.09 / 100)
    assert abs(rows["error"].mean()) < 3 * rows["error"].std() / 10
