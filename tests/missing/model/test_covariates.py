"""Incomplete covariates of a formula or of bp.covariates, whose regressions are the package's."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import bayesprior as bp
from bayesprior.core.convergence import effective_size
from bayesprior.missing.data.scales import banded
from bayesprior.missing.factors.bases import _curve
from bayesprior.missing.model.sequence.schedule import scheduled_moves
from benchmarks.model_problems import incomplete_model

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.filterwarnings("ignore:For backward compatibility")  # from Bambi
QUICK = {"draws": 200, "chains": 2, "random_seed": 1, "progressbar": False}


def cohort(size=150, seed=0):
    """The frame with its blanks, and without."""
    rng = np.random.default_rng(seed)
    age, site = rng.normal(size=size), np.arange(size) % 30
    x, beds = rng.normal(0.5 * age), rng.normal(size=30)[site]
    stage = np.array(["early", "late", "mid"])[rng.integers(3, size=size)]
    whole = pd.DataFrame({"age": age, "x": x, "chol": np.exp(rng.normal(x, 1) / 2), "site": site})
    whole = whole.assign(stage=stage, smoke=rng.binomial(1, 0.4, size) * 2.0, beds=beds)
    whole["y"] = rng.normal(age + x + (stage == "late") + beds)
    whole["flag"] = 1.0 * (np.arange(size) % 3 == 0)
    whole.loc[::7, "x"] = 0.5
    whole.index = frame_index = [f"p{at}" for at in range(size)]
    frame = whole.copy()
    for name in ("x", "chol", "stage", "smoke", "flag"):
        frame[name] = frame[name].mask(rng.random(size) < expit(0.3 * whole["y"] - 1.7))
    frame["beds"] = frame["beds"].mask(pd.Series((site < 6) | (np.arange(size) == 40), frame_index))
    return frame, whole


FRAME, WHOLE = cohort()


def study(formula, frame=FRAME, auxiliary=None, **options):
    return bp.IncompleteModel(
        bmb.Model(formula, frame, dropna=True, **options), auxiliary=auxiliary
    )


def halved(x):
    return np.maximum(x, 0) / 2


@pytest.mark.parametrize(
    "terms",
    [
        "np.log(chol) * stage + I(x ** 2) + C(smoke):age",
        "bs(x, df=4) + poly(chol, 2) + halved(x) + offset(smoke)",
        "scale(x * chol ** -2) + I((x > 0) * age) + 0 + stage:smoke + I((stage == 'mid') * x)",
        "beds + (x + stage | site)",
        "flag + (flag | site) + C(x > 0.5)",
        "stage + stage:x + (0 + I(x * age) | site)",
    ],
)
def test_the_model_at_any_completion_is_bambis_prediction_from_it(terms):
    model = bmb.Model(f"y ~ {terms}", FRAME, dropna=True, extra_namespace={"halved": halved})
    own = bp.IncompleteModel(model)
    joint, rng = own._joint, np.random.default_rng(0)
    point, completed = rng.normal(size=joint.density.size), WHOLE.copy()
    for name, one in joint.incomplete.items():
        values = WHOLE[name].iloc[one.covariate.rows[one.blank]]
        point[one.columns] = values.map(one.coding.code) if one.is_discrete else values
    values = {
        n: x[0]
        for n, x in joint.completed.values(
            point[None], [*joint.parameters, *joint.density.source.deterministics]
        ).items()
    }
    part, expected = model.conditional_parameters["mu"], values.get("Intercept", 0)
    for name, term in part.common_terms.items():
        expected += np.reshape(term.term.eval_new_data(completed), (len(WHOLE), -1)) @ np.ravel(
            values[name]
        )
    for name, term in part.group_specific_terms.items():
        slopes = np.reshape(term.term.expr.eval_new_data(completed), (len(WHOLE), -1))
        expected += (slopes * values[name].reshape(-1, 30).T[WHOLE["site"]]).sum(axis=1)
    expected += WHOLE["smoke"].to_numpy() * ("offset" in terms)
    np.testing.assert_allclose(values["mu"], expected, atol=2e-3)


@pytest.fixture(scope="module")
def plain():
    return study("y ~ age + x + stage")


def test_a_fit_keeps_bambis_names_and_the_frames_labels(plain, tmp_path):
    fit = plain.fit(**QUICK)
    found = fit.summary()
    assert {"x", "stage[late]", "stage[mid]", "Intercept", "sigma"} <= {*found.index}
    assert (
        abs(found.loc[["age", "x", "stage[late]"], "mean"] - 1)
        < 3 * found["sd"][["age", "x", "stage[late]"]]
    ).all()
    assert fit.summary("x_unobserved").index[0] == f"x_unobserved[{FRAME['x'].isna().idxmax()}]"
    fit.save(tmp_path / "fit.nc")
    assert repr(bp.load(tmp_path / "fit.nc")) == repr(pickle.loads(pickle.dumps(fit))) == repr(fit)
    assert plain.fit(**QUICK).summary().equals(found)


def test_patterns_are_the_frames(plain):
    expected = FRAME[["x", "stage"]].isna().value_counts().tolist()
    assert plain.patterns()["cases"].tolist() == expected
    assert [x.get_text() for x in bp.plot_patterns(plain).axes[1].get_yticklabels()] == [
        "x",
        "stage",
    ]


def test_copies_fill_the_frame_and_follow_a_shift_and_odds(plain):
    blank, means = FRAME[["x", "stage"]].isna(), []
    for mechanism in (None, bp.MNAR(shift={"x": 2}), bp.MNAR(odds={"stage": {"mid": 30}})):
        copies = [FRAME.assign(**one) for one in plain.impute(mechanism, 50, **QUICK)]
        assert all(
            one[["x", "stage"]].mask(blank).astype({"stage": str}).equals(FRAME[["x", "stage"]])
            for one in copies
        )
        means.append(
            np.mean(
                [
                    [x["x"][blank["x"]].mean(), (x["stage"][blank["stage"]] == "mid").mean()]
                    for x in copies
                ],
                axis=0,
            )
        )
    assert means[1][0] - means[0][0] == pytest.approx(2, abs=0.15)
    assert means[0][1] < 0.5 < 0.75 < means[2][1]


def test_a_shift_refits_the_shifted_copies(plain):
    mechanism, slopes = bp.MNAR(shift={"x": 2}), []
    for copy in plain.impute(mechanism, 100, **QUICK):
        one = FRAME.assign(**copy)
        design = np.column_stack([one["x"], one["age"], pd.get_dummies(one["stage"])]).astype(float)
        slopes.append(np.linalg.lstsq(design, one["y"])[0][0])
    assert plain.fit(mechanism, **QUICK).summary("x")["mean"].item() == pytest.approx(
        np.mean(slopes), abs=0.04
    )


@pytest.mark.long
def test_grids_bounds_and_tipping_points_take_covariates(plain):
    grid = plain.sensitivity("x", shift={"x": [0, 2, 4, 6]}, within={"x": (-3, 3)}, **QUICK).table
    assert grid["mean"].is_monotonic_decreasing
    tip = plain.tipping_point(
        "x", shift="x", threshold=grid["mean"].iloc[2], where=FRAME["age"] < 9, **QUICK
    )
    assert abs(tip.shift) <= 4 + 4 * tip.mcse
    lower, upper, _ = plain.bounds("stage[late]", {"x": (-3, 3)}, **QUICK).iloc[0]
    odds = plain.sensitivity("stage[late]", odds={"stage": {"late": [0.1, 1, 10]}}, **QUICK).table
    assert lower < odds["mean"].min() < odds["mean"].max() < upper


def test_a_covariate_of_groups_keeps_one_value_in_each():
    own = study("y ~ age + beds + (1 | site)")
    assert own.missing_report().loc["beds"].tolist() == [30, 6, 0.2]
    copies = [FRAME.assign(**one) for one in own.impute(copies=40, **QUICK)]
    assert all((one.groupby("site")["beds"].nunique(dropna=False) == 1).all() for one in copies)
    assert copies[0]["beds"].iloc[40] == WHOLE["beds"].iloc[40]
    assert (
        np.corrcoef(np.mean([x["beds"][:6] for x in copies], axis=0), WHOLE["beds"][:6])[0, 1] > 0.5
    )


@pytest.mark.parametrize("lacking", ["x", "y"])
def test_an_auxiliary_variable_undoes_the_selection_that_it_drives(lacking):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 600))
    whole = pd.DataFrame({"x": x, "y": x + noise})
    whole["a"] = rng.normal(whole["x"] + whole["y"], 0.5)
    frame = whole.assign(
        **{lacking: whole[lacking].mask(rng.random(600) < expit(2 * whole["a"] - 1))}
    )
    expected = np.polyfit(whole["x"], whole["y"], 1)
    errors = [
        abs(
            study("y ~ x", frame, own).fit(**QUICK).summary(["x", "Intercept"])["mean"] - expected
        ).max()
        for own in (["a"], None)
    ]
    assert errors[0] < 0.08 < 0.12 < errors[1]


def test_every_blank_moves_in_a_cycle_and_a_slow_one_moves_most():
    history = np.random.default_rng(0).normal(size=(4, 50, 20))
    history[..., 0], history[..., 1] = history[..., 0].cumsum(axis=1), 3
    is_blank = np.arange(60).reshape(20, 3) % 3 == 1
    moves = scheduled_moves(history, is_blank).sum(axis=0)
    assert ((moves > 0) == is_blank).all()
    assert moves[0, 1] > 5 * moves[1:].max()


def test_two_blanks_that_trade_off_have_their_gaussian_conditional():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
    frame["y"] = rng.normal(frame["a"] + frame["b"], 0.2)
    frame.loc[:19, ["a", "b"]] = frame.loc[20:99, "a"] = np.nan
    drawn = study("y ~ a + b", frame).fit(**QUICK).idata["posterior"]["b_unobserved"]
    residuals = drawn.to_numpy() - frame["y"].to_numpy()[:20] / 2.04
    assert residuals.mean() == pytest.approx(0, abs=0.08)
    assert residuals.std() == pytest.approx((1 - 1 / 2.04) ** 0.5, rel=0.08)


def assert_near_the_whole_frames(whole, blank, **options):
    frame = whole.assign(x=whole["x"].mask(blank))
    found = study("y ~ x + z", frame, **options).fit(**QUICK).summary("x").iloc[0]
    expected = np.linalg.lstsq(whole[["x", "z"]].assign(one=1), whole["y"])[0][0]
    assert abs(found["mean"] - expected) < 3 * found["sd"]


@pytest.mark.parametrize("kind", ["log-normal", "count"])
def test_a_tail_that_is_all_blank_does_not_steepen_the_slope(kind):
    rng = np.random.default_rng(0)
    z = rng.normal(size=1000)
    x = rng.poisson(np.exp(0.6 * z + 0.3)) if kind == "count" else rng.lognormal(0, 1.3, 1000) / 2
    whole = pd.DataFrame({"x": x, "z": z, "y": rng.normal(x + z)})
    assert_near_the_whole_frames(whole, rng.logistic(whole["y"]) > 3)


def test_a_slope_on_the_difference_of_two_close_covariates_is_kept():
    rng = np.random.default_rng(0)
    z, change = rng.normal(size=(2, 1000))
    whole = pd.DataFrame({"x": z + change / 100, "z": z, "y": rng.normal(change)})
    priors = dict.fromkeys("xz", bmb.Prior("Normal", mu=0, sigma=1000))
    assert_near_the_whole_frames(whole, rng.random(1000) < 0.4, priors=priors)


def test_the_farthest_levels_of_a_long_column_have_a_curve():
    values = np.random.default_rng(0).normal(size=200_000)
    levels, _, scale = banded("x", values, np.ones(len(values)), None, (), reaches_far=True)
    assert all(np.isfinite(part).all() for part in _curve(levels, scale.cutpoints))


def test_numeric_lets_a_rating_pass_its_recorded_values():
    x = np.arange(200) % 6
    frame = pd.DataFrame({"x": np.where(x < 5, x, np.nan), "y": x + np.sin(np.arange(200)) / 9})
    model = bmb.Model("y ~ x", frame, dropna=True)
    fit = bp.IncompleteModel(model, numeric=["x"]).fit(**QUICK)
    assert fit.idata["posterior"]["x_unobserved"].median() == 5


def test_a_covariate_may_be_in_a_second_formula_alone_and_a_response_may_be_lp():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(lp=rng.normal(WHOLE["age"], np.exp(WHOLE["x"] / 2)))
    found = study(bmb.Formula("lp ~ age", "sigma ~ x"), frame).fit(**QUICK).summary("sigma_x")
    assert abs(found["mean"].item() - 0.5) < 3 * found["sd"].item()


def test_odds_are_adjusted_for_auxiliary_variables_and_few_groups():
    frame = WHOLE.assign(y=WHOLE["y"].mask(FRAME["x"].isna()), ward=WHOLE["site"] % 2, same="a")
    model = study("y ~ age + (1 | ward)", frame, ["chol", "same"]).model(bp.MNAR(odds={"y": 2}))
    assert model.coords["y_blank_covariate"] == ("age", "chol", "ward=1")


def test_censored_times_far_from_the_priors_scale_find_a_start():
    days = 3000 * np.exp(WHOLE["x"] / 2) * np.random.default_rng(0).weibull(2, len(WHOLE))
    frame = FRAME.assign(days=days.clip(upper=4000), end=np.where(days > 4000, "right", "none"))
    fit = study("censored(days, end) ~ x", frame, family="weibull", link="log").fit(**QUICK)
    found = fit.summary(["x", "alpha"])
    assert (abs(found["mean"] - [0.5, 2]) < 3 * found["sd"]).all()


def in_pymc(frame, with_age=True):
    with incomplete_model() as model:
        x = bp.covariates(frame[["age", "x", "stage"] if with_age else ["x", "stage"]])
        mean = (
            pm.Normal("base", 0, 10, dims="stage_level")[x["stage"]]
            + pm.Normal("x", 0, 10) * x["x"]
        )
        mean += pm.Normal("age", 0, 10) * (x["age"] if with_age else frame["age"].to_numpy())
        pm.Normal("y", mean, pm.HalfNormal("sigma", 5), observed=frame["y"])
    return model


@pytest.mark.parametrize("with_age", [True, False])
def test_a_pymc_model_agrees_with_bambis_and_its_other_predictors_are_found(plain, with_age):
    fit = bp.IncompleteModel(in_pymc(FRAME, with_age)).fit(**QUICK)
    ours, theirs = (one.summary(["x", "age"]) for one in (fit, plain.fit(**QUICK)))
    assert (abs(ours["mean"] - theirs["mean"]) < 0.4 * theirs["sd"]).all()
    assert ("unnamed data" in repr(fit)) != with_age
    assert "base[late]" in fit.summary().index


def test_priors_and_formulas_may_differ_between_candidates():
    full, short = (bmb.Model(f"y ~ age{more}", FRAME, dropna=True) for more in (" + x", ""))
    own = {
        "full": full,
        "same": bp.with_priors(full, age=bmb.Prior("Normal", mu=0, sigma=8)),
        "short": short,
    }
    ratio = full.conditional_parameters["mu"].terms["age"].prior.args["sigma"] / 8
    fit = bp.IncompleteModel(own).fit(**QUICK)
    assert "only in `fits`: x." in repr(fit)
    weights = fit.weights
    assert weights["short"] < 1e-4
    assert weights["same"] / weights["full"] == pytest.approx(ratio, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    "mechanism", [bp.MAR(), bp.MNAR(odds={"x": 3, "stage": {"mid": 4}})], ids=repr
)
def test_a_fit_agrees_with_pm_sample_on_the_whole_model(mechanism):
    own = study("y ~ age + x + I(x ** 2) + stage", cohort(80)[0])
    ours = own.fit(mechanism, random_seed=1, progressbar=False).idata["posterior"]
    with np.errstate(all="ignore"):
        theirs = pm.sample(
            2000,
            chains=2,
            model=own.model(mechanism),
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
        )["posterior"]
    blanks = "x_unobserved", "stage_unobserved"
    for name in ("Intercept", "x", "I(x ** 2)", "stage", "sigma", *blanks):
        pair = [
            one[name].to_numpy().reshape(*one[name].shape[:2], -1).mean(axis=2)
            for one in (ours, theirs)
        ]
        error = np.sqrt(sum(x.var() / effective_size(x) for x in pair))
        assert abs(pair[0].mean() - pair[1].mean()) < 4 * error
        assert pair[0].std() == pytest.approx(pair[1].std(), rel=0.12)


def test_the_whole_model_holds_the_regressions_and_the_indicators(plain):
    model = plain.model()
    assert {"x_coefficients", "x_latent", "stage_code"} <= {rv.name for rv in model.free_RVs}
    assert {"y", "x_blank", "stage_blank"} == {rv.name for rv in model.observed_RVs}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: study("y ~ I(x - np.mean(x))"), "depends on the other rows"),
        (lambda: study("y ~ bs(x * chol, df=4)"), "several columns"),
        (lambda: study("y ~ age + (1 | stage)"), "groups, .* must be known"),
        (lambda: study("y ~ stage/x"), "Write the terms out"),
        (lambda: study("y ~ (0 + x:age | site)"), "builds .* wrongly"),
        (lambda: study("I(y - x) ~ x"), "the response reads must be known"),
        (lambda: study("y ~ x", auxiliary=["x"]), "is in the model"),
        (lambda: study("y ~ x", auxiliary=["y"]), "is the outcome"),
        (lambda: study("y ~ x", auxiliary=["chl"]), "Did you mean 'chol'"),
        (lambda: study("y ~ stage").fit(bp.MNAR(shift={"stage": 1})), "Use odds="),
        (lambda: study("y ~ x").bounds("x"), "finite range"),
        (lambda: bp.log_evidence(in_pymc(FRAME)), "bp.IncompleteModel"),
        (lambda: in_pymc(FRAME).logp(), "bp.IncompleteModel"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_empty_cell_is_named():
    frame = FRAME.assign(arm=np.where((FRAME["stage"] == "mid") | (FRAME["age"] > 0), "a", "b"))
    with pytest.raises(ValueError, match=r"'stage:arm' never varies"):
        study("y ~ x + stage * arm", frame)
