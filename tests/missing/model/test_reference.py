"""Reference-based strategies in every layout, against Carpenter, Roger and Kenward's formulas."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit

import bayesprior as bp
from benchmarks.model_problems import incomplete_model

QUICK = {"draws": 250, "random_seed": 1, "progressbar": False}
STRATEGIES = ["mar", "jump", "copy", "increments"]
ARM, WEEKS, IDS = np.arange(40) % 2, [2, 4, 10], np.arange(101, 141)
COVARIANCE = 1 + np.eye(3)
Y = np.random.default_rng(0).multivariate_normal([0, 1, 2], COVARIANCE, 40) + np.outer(
    ARM, [3, 5, 9]
)
ATTENDED = np.repeat([3, 2, 1], [20, 10, 10])
Y[np.arange(3) >= ATTENDED[:, None]] = np.nan
Y[1, 1] = np.nan  # a gap
LONG = pd.DataFrame({"id": IDS.repeat(3), "week": WEEKS * 40, "arm": ARM.repeat(3), "y": Y.ravel()})
FILE = LONG.dropna().sample(frac=1, random_state=0).reset_index(drop=True)
ERROR = 4 * 0.55 / np.sqrt(1000)


def conditional(y, mean, covariance, known):
    slopes = np.linalg.solve(covariance[np.ix_(known, known)], covariance[known]).T
    return mean + slopes @ (y - mean)[known]


def completed(means, strategies, covariances=(COVARIANCE, COVARIANCE)):
    """Each blank's mean, given each arm's means."""
    found = []
    for y, arm, last, strategy in zip(
        Y, ARM, ATTENDED, np.broadcast_to(strategies, 40), strict=True
    ):
        y, before = conditional(y, means[arm], covariances[arm], ~np.isnan(y)), np.arange(3) < last
        if strategy != "mar":
            lead = (means[arm] - means[0])[last - 1] * (strategy == "increments")
            mean = np.where(before, means[arm * (strategy != "copy")], means[0] + lead)
            y = conditional(y, mean, covariances[0], before)
        found.append(y)
    return np.array(found)


def exact_effect(strategies):
    """The covariance is known, so EM gives the posterior mean, and all else is linear in it."""
    means = np.zeros((2, 3))
    for _ in range(200):
        means = completed(means, "mar").reshape(20, 2, 3).mean(axis=0)
    return np.diff(completed(means, strategies)[:, -1].reshape(20, 2).mean(axis=0)).item()


def coefficients():
    return (pm.Normal(name, 0, 100, dims="week") for name in ("base", "effect"))


def multivariate(**layout):
    with incomplete_model(coords={"week": WEEKS, "id": IDS}) as model:
        base, effect = coefficients()
        mean = base + effect * pm.Data("arm", ARM, dims="id")[:, None]
        pm.MvNormal("y", mean, COVARIANCE, observed=Y, dims=("id", "week"))
    return bp.IncompleteModel(model, **layout)


def by_visit(history=lambda variable, values: variable, **layout):
    with incomplete_model(coords={"week": WEEKS, "id": IDS}) as model:
        (base, effect), arm, residuals = coefficients(), pm.Data("arm", ARM), 0
        for at in range(3):
            mean, sd = base[at] + effect[at] * arm, np.sqrt(1 + 1 / (1 + at))
            y = pm.Normal(f"y{at}", mean + residuals / (1 + at), sd, observed=Y[:, at], dims="id")
            residuals += history(y, Y[:, at]) - mean
    return bp.IncompleteModel(model, **layout)


def long(frame=FILE, is_centred=False, **layout):
    visit, patient = np.searchsorted(WEEKS, frame["week"]), frame["id"].to_numpy() - 101
    with incomplete_model(coords={"week": WEEKS}) as model:
        base, effect = coefficients()
        if is_centred:  # the first visit's effect is in the patients' own intercepts
            arm = pm.Data("arm", ARM)
            own = (
                pm.Normal("own", effect[0] * arm, 1)[patient]
                + (effect - effect[0])[visit] * arm[patient]
            )
        else:
            own = pm.Normal("own", shape=40)[patient] + effect[visit] * pm.Data("arm", frame["arm"])
        pm.Normal("y", np.eye(3)[visit] @ base + own, 1, observed=frame["y"])
    return bp.IncompleteModel(model, **{"subject": frame["id"], "visit": frame["week"]} | layout)


def wide_intercepts():
    with incomplete_model(coords={"visit": WEEKS, "id": IDS, "week": WEEKS}) as model:
        base, effect = coefficients()
        mean = base[:, None] + effect[:, None] * pm.Data("arm", ARM) + pm.Normal("own", dims="id")
        pm.Normal("y", mean, 1, observed=Y.T, dims=("visit", "id"))
    return bp.IncompleteModel(model, subject="id")


def formula(frame=FILE, terms="0 + visit + visit:arm + (1|id)"):
    bmb = pytest.importorskip("bambi")
    wide = bmb.Prior("Normal", mu=0, sigma=100)
    priors = {
        "common": wide,
        "sigma": 1.0,
        "1|id": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("Gamma", mu=1, sigma=0.01)),
    }
    frame = frame.assign(
        visit="week " + frame["week"].astype(str), dose=frame["arm"] * frame["week"]
    )
    frame["arm"] = np.where(frame["arm"], "drug", "control")
    frame["site"] = frame["id"] // 8
    frame["cell"] = frame["arm"] + frame["site"].astype(str)
    frame = frame.astype(dict.fromkeys(["arm", "visit", "cell"], "category"))
    model = bmb.Model(f"y ~ {terms}", frame, priors=priors, dropna=True)
    return bp.IncompleteModel(model, subject="id", visit="visit")


LAYOUTS = {
    "multivariate": multivariate,
    "by visit": by_visit,
    "visits by patients": wide_intercepts,
    "long": long,
    "long with some NaN": lambda: long(LONG.iloc[:-2], is_centred=True),
    "formula": formula,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_each_strategys_effect(layout):
    trial, is_formula = LAYOUTS[layout](), layout == "formula"
    reference = {"arm": "control" if is_formula else 0}
    target = "visit:arm[week 10, drug]" if is_formula else "effect[10]"
    each = pd.Series(np.resize(np.repeat(["JR", "copy", "increments"], 2), 20), IDS[20:])[::-1]
    expected = [*STRATEGIES, each.reindex(IDS, fill_value="mar").replace("JR", "jump")]
    for stated, strategy in zip([*STRATEGIES, each], expected, strict=True):
        fit = trial.fit(bp.MNAR(reference=reference, strategy=stated), **QUICK)
        assert fit.summary(target)["mean"].item() == pytest.approx(
            exact_effect(strategy), abs=ERROR
        )
    assert np.diff(sorted(map(exact_effect, STRATEGIES))).min() > 5 * ERROR


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
def test_after_dropout_the_covariance_is_the_reference_arms(strategy):
    means, other = (
        np.array([[0, 1, 2], [3, 6, 11]]),
        4 * 0.9 ** abs(np.subtract.outer(*[range(3)] * 2)),
    )
    with incomplete_model() as model:
        arm = pm.Data("arm", ARM)
        mean = pm.math.constant(means * 1.0)[arm] + pm.Normal("nothing", 0, 1e-6)
        pm.MvNormal("y", mean, pm.math.stack([COVARIANCE, other])[arm], observed=Y)
    stated = bp.MNAR(reference={"arm": 0}, strategy=strategy)
    copies = np.array([x["y"] for x in bp.IncompleteModel(model).impute(stated, 1000, **QUICK)])
    assert copies.mean(axis=0) == pytest.approx(
        completed(means, strategy, (COVARIANCE, other)), abs=0.16
    )
    assert np.cov(copies[:, -1, 1:].T) == pytest.approx(np.eye(2) + 0.5, abs=0.25)


def test_a_gap_stays_under_mar_and_deltas_are_added_to_the_strategy():
    trial = long()
    stated = bp.MNAR(reference={"arm": 0}, shift={"y": 50 * FILE["arm"]})
    mar, jump, shifted = (
        np.mean([x["y"] for x in trial.impute(one, 500, **QUICK)], axis=0)
        for one in (bp.MAR(), bp.MNAR(reference={"arm": 0}), stated)
    )
    rows = trial.frame.assign(mar=mar, jump=jump, shifted=shifted).set_index(["subject", "visit"])
    assert rows.loc[102, 4].tolist() == [rows.loc[102, 4]["mar"]] * 3
    moved = (rows["shifted"] - rows["jump"]).unstack().to_numpy()
    assert moved == pytest.approx(50 * ARM[:, None] * (np.arange(3) >= ATTENDED[:, None]))
    by_week = bp.MNAR(shift={"y": pd.Series([9, 0, 5], [10, 2, 4])})
    moved = np.mean([x["y"] for x in trial.impute(by_week, 500, **QUICK)], axis=0) - mar
    assert {*zip(trial.frame["visit"], moved.round(), strict=True)} == {
        (2, 0),
        (4, 0),
        (4, 5),
        (10, 0),
        (10, 9),
    }
    assert "stay under MAR" in repr(trial)


def test_a_shift_for_each_row_reaches_its_own_patient_and_visit():
    trial = long()
    rows = trial.frame.assign(arm=(trial.frame["subject"] - 101) % 2)
    template = pd.Series(np.arange(120.0), pd.MultiIndex.from_frame(LONG[["id", "week"]]))
    by_row = pd.Series(
        template[[*zip(rows["subject"], rows["visit"], strict=True)]].array, rows.index
    )
    by_rule = (rows["arm"] * rows["visit"]).to_numpy()
    is_dropout = rows["visit"] > np.take(WEEKS, ATTENDED - 1)[rows["subject"] - 101]
    mar = trial.impute(copies=1, **QUICK)[0]["y"]
    forms = template, template.swaplevel(), by_row[::-1], by_rule
    for stated, expected in zip(forms, [*[by_row] * 3, by_rule], strict=True):
        [copy] = trial.impute(bp.MNAR(shift={"y": stated}), 1, **QUICK)
        assert copy["y"] - mar == pytest.approx(np.array(expected * is_dropout))
    after_leaving = FILE["week"] > FILE.groupby("id")["week"].transform("max")
    assert "changes none of its blanks" in repr(shifted(trial, 4 * after_leaving))
    assert repr(bp.MNAR(odds={"y": 1.5 ** FILE["arm"]})) == "MNAR(odds of y: 1 to 1.5)"


@pytest.mark.parametrize(
    "labels",
    [["Day -14", "Day -7", "Day 1"], ["1 month", "2 months", "10 months"], ["V-1", "V-2", "V-10"]],
)
def test_visits_in_text_are_ordered_by_their_numbers(labels):
    trial = long(visit=FILE["week"].map(dict(zip(WEEKS, labels, strict=True))))
    assert f"the visits are {', '.join(labels)}." in " ".join(repr(trial).split())


def test_a_series_is_not_taken_for_patients_whose_numbers_are_the_visits_too():
    patient, visit = np.indices((4, 4)).reshape(2, -1)[:, :-2]
    with incomplete_model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 1e-6), 1e-6, observed=np.zeros(14))
    trial, shifts = bp.IncompleteModel(model, subject=patient, visit=visit), pd.Series([0, 1, 2, 3])
    for name, expected in {"visit": [2, 3], "subject": [3, 3]}.items():
        [copy] = trial.impute(bp.MNAR(shift={"y": shifts.rename_axis(name)}), 1, **QUICK)
        assert copy["y"][-2:] == pytest.approx(expected, abs=1e-4)
    by_both = pd.Series(range(16), pd.MultiIndex.from_product([range(4)] * 2))
    for stated in (shifts, shifts.rename_axis("week"), by_both):
        with pytest.raises(bp.DataError, match="they have the same labels"):
            shifted(trial, stated)


def test_a_variable_for_each_visit_has_one_tipping_point_for_all():
    stated = {"where": ARM, "threshold": 5, **QUICK}
    apart = by_visit(visit=["y0", "y1", "y2"]).tipping_point(
        "effect[10]", shift=["y0", "y1", "y2"], **stated
    )
    assert apart.shift == pytest.approx(2 * (5 - exact_effect("mar")), abs=4 * apart.mcse)
    assert "shift of y1, y2" in repr(apart)


def test_absent_rows_get_the_columns_that_follow_from_patient_and_visit():
    trial = formula(terms="visit + dose + (1|id)")
    frame = trial.frame.sort_values(["id", "week"])
    assert frame["dose"].tolist() == (LONG["arm"] * LONG["week"]).tolist()
    assert trial.frame.iloc[: len(FILE)]["y"].equals(FILE["y"])
    assert not trial.frame.assign(**trial.impute(copies=1, **QUICK)[0]).isna().any(axis=None)
    assert trial.patterns()["cases"].tolist() == [19, 10, 10, 1]


def test_a_tipping_point_starts_from_the_strategy_and_survives_saving(tmp_path):
    trial, stated = multivariate(), {"reference": {"arm": 0}, "strategy": "copy"}
    found = trial.tipping_point("effect[10]", shift="y", where=ARM, **stated, **QUICK)
    assert found.shift == pytest.approx(-2 * exact_effect("copy"), abs=4 * found.mcse)
    assert "Under copy reference" in repr(found)
    fit = trial.fit(bp.MNAR(reference={"arm": 0}, strategy=pd.Series("copy", IDS)), **QUICK)
    for result in (found, fit):
        result.save(tmp_path / "result.nc")
        assert repr(bp.load(tmp_path / "result.nc")) == repr(result)


@pytest.mark.parametrize("strategy", ["jump", "copy"])
def test_binary_visits_keep_their_own_effect_in_a_jump_and_redraw_it_in_a_copy(strategy):
    y = np.tile([1, 1, np.nan], (12, 1))
    y[:2, 2] = 0, 1
    with incomplete_model() as model:
        logit = 2 * pm.Normal("own", shape=12) + 3 * pm.Data("arm", np.arange(12) % 2) - 2
        pm.Bernoulli("y", logit_p=logit[:, None] + np.zeros(3), observed=y)
    trial, own = bp.IncompleteModel(model), np.linspace(-5, 5, 201)
    copies = trial.impute(bp.MNAR(reference={"arm": 0}, strategy=strategy), 1000, **QUICK)
    weights = stats.norm.pdf(own) * expit(2 * own - 2 + 3 * (strategy == "jump")) ** 2
    expected = np.average(expit(2 * own - 2), weights=weights)
    assert np.mean([x["y"][3::2, 2] for x in copies]) == pytest.approx(expected, abs=0.035)
    with pytest.raises(bp.ModelError, match="Use strategy='jump' or 'copy'"):
        trial.fit(bp.MNAR(reference={"arm": 0}, strategy="increments"), **QUICK)


def test_zero_inflated_counts_jump_from_a_file_with_absent_rows():
    counts = np.random.default_rng(0).poisson(2, len(FILE))
    with incomplete_model() as model:
        rate = pm.Normal("rate", 2, 1e-4) + 5 * pm.Data("arm", FILE["arm"])
        pm.ZeroInflatedPoisson("y", 0.5, rate, observed=counts)
    trial = bp.IncompleteModel(model, subject=FILE["id"], visit=FILE["week"])
    copies = trial.impute(bp.MNAR(reference={"arm": 0}, ratio={"y": 3}), 200, **QUICK)
    rows = trial.frame.assign(y=np.mean([x["y"] for x in copies], axis=0)).iloc[len(FILE) :]
    assert rows.query("subject > 120")["y"].mean() == pytest.approx(3, abs=4 * 3.5 / 6000**0.5)


@pytest.mark.long
def test_an_auxiliary_frame_need_not_have_the_absent_rows():
    noise = np.random.default_rng(0).normal(size=len(FILE))
    fit = long(auxiliary=pd.DataFrame({"noise": noise})).fit(**QUICK)
    assert fit.summary("effect[10]")["mean"].item() == pytest.approx(
        exact_effect("mar"), abs=2 * ERROR
    )


@pytest.mark.long
def test_long_and_wide_agree_under_odds_with_or_without_a_gap():
    stated = bp.MNAR(odds={"y": 3})
    filled = LONG.assign(y=LONG["y"].mask(LONG.index == 4, 6.0)).dropna().reset_index(drop=True)
    trials = multivariate(visit="week"), long(), long(filled), multivariate()
    fits = [one.fit(stated, on=[], **QUICK) for one in trials]
    visits = by_visit(visit=["y0", "y1", "y2"])
    fits.insert(0, visits.fit(bp.MNAR(odds={"y1": 3, "y2": 3}), on=[], **QUICK))
    *means, every_blank = (fit.summary("base[10]")["mean"].item() for fit in fits)
    assert means == pytest.approx([np.mean(means)] * 4, abs=ERROR)
    assert means[0] > long().fit(**QUICK).summary("base[10]")["mean"].item() + 3 * ERROR
    one_case = np.log(3) * COVARIANCE[0, 0] / 20
    assert every_blank == pytest.approx(np.mean(means), abs=one_case + ERROR)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_blanks_that_only_grow_with_a_covariate_are_no_dropout(is_sorted):
    rng, dose = np.random.default_rng(0), np.repeat(range(3), 200)
    chances = np.tile(np.linspace(1, 0, 200), 3) if is_sorted else rng.random(600)
    with incomplete_model() as model:
        y = np.where(chances < 0.1 + 0.3 * dose, np.nan, rng.normal(size=600))
        pm.Normal("y", pm.Normal("mu", shape=3)[dose], observed=y)
    assert "y_blank" in bp.IncompleteModel(model).model(bp.MNAR(odds={"y": 2})).named_vars


def tied():
    with incomplete_model() as model:
        mean = pm.Normal("effect") * pm.Data("arm", ARM) + pm.ZeroSumNormal("own", shape=40)
        pm.Normal("y", mean[:, None] + np.zeros(3), observed=Y)
    return bp.IncompleteModel(model)


def wide(mean, y=Y):
    with incomplete_model() as model:
        pm.Normal(
            "y",
            pm.Normal("effect") * mean(pm.Data("arm", ARM * 1.0))[:, None] + np.zeros(3),
            observed=y,
        )
    return bp.IncompleteModel(model)


def dosed():
    patient = FILE["id"].to_numpy() - 101
    with incomplete_model() as model:
        mean = pm.Normal("effect") * pm.Data("arm", ARM)[patient]
        mean += pm.Normal("slope") * (FILE["arm"] * FILE["week"]).to_numpy()
        pm.Normal("y", mean, observed=FILE["y"])
    return bp.IncompleteModel(model, subject=FILE["id"], visit=FILE["week"])


def interacting(covariate):
    with incomplete_model() as model:
        columns = np.c_[covariate, (ARM - 0.5) * covariate]
        mean = pm.Normal("effect") * pm.Data("arm", ARM) + columns @ pm.Normal("slopes", shape=2)
        pm.Normal("y", mean[:, None] + np.zeros(3), observed=Y)
    return bp.IncompleteModel(model)


def lagged(carry):
    before = LONG.groupby("id")["y"].shift().where(LONG["week"] > 2, 0)
    return formula(LONG.assign(before=carry(before)), "visit + arm + before + (1|id)")


def shifted(trial, shift):
    return trial.fit(bp.MNAR(shift={"y": shift}), **QUICK)


def jump(trial, arm=0, **more):
    return trial.fit(bp.MNAR(reference={"arm": arm}, **more), **QUICK)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: long(LONG, subject=None, visit=None).fit(bp.MNAR(odds={"y": 2})),
            "subject='patient'",
        ),
        (lambda: long(subject=None, visit=None), "give subject= and visit="),
        (lambda: long(visit=None), "needs both"),
        (lambda: long(visit=np.ones(len(FILE))), "several rows for visit"),
        (lambda: long(visit=np.arange(len(FILE))), "planned visit"),
        (lambda: long(visit=FILE["week"].map({2: "early", 4: "mid", 10: "late"})), "ordered Categ"),
        (lambda: long(FILE.assign(arm=np.sin(FILE.index))), "follows neither"),
        (lambda: jump(long(LONG, subject=None, visit=None)), "subject='patient'"),
        (
            lambda: jump(by_visit(lambda y, x: y if np.isnan(x).any() else x)),
            "the variable 'y0' itself",
        ),
        (lambda: jump(tied(), strategy="copy"), "tied together"),
        (lambda: jump(wide(lambda arm: arm - arm.mean())), "mean or sum of 'arm'"),
        (lambda: jump(wide(lambda arm: arm + ARM * np.arange(40))), "follows the arm"),
        (lambda: jump(wide(lambda arm: arm, Y[:, ::-1])), "in that order"),
        (lambda: jump(multivariate(), strategy={139: "copy"}), "Subject 121 dropped out"),
        (lambda: jump(multivariate(), strategy="lmcf"), "Unknown strategy"),
        (lambda: jump(multivariate(), "placebo"), "must be a number"),
        (lambda: jump(multivariate(), odds={"y": 2}), "Give one of them"),
        (lambda: jump(formula(), "placebo"), "choose from"),
        (lambda: jump(formula(terms="arm + dose + (1|id)"), "control"), "also reads 'dose'"),
        (
            lambda: jump(formula(terms="visit + dose + (1|id)"), "control"),
            "among the formula's predictors",
        ),
        (lambda: jump(formula(terms="arm + (1|cell) + (1|id)"), "control"), "also reads 'cell'"),
        (lambda: jump(formula(terms="arm + (1|dose) + (1|id)"), "control"), "also reads 'dose'"),
        (lambda: jump(formula(terms="arm + (1|arm:site) + (1|id)"), "control"), "names the groups"),
        (lambda: long(visit=FILE["week"].mask(FILE.index == 0, 99)), "Visit 99 has a row for 1"),
        (lambda: long(visit=FILE["week"] * 7 + FILE.index % 3), "planned visit"),
        (lambda: jump(dosed()), "an unnamed array, which follows the arm"),
        (lambda: jump(interacting(np.sin(IDS))), "computed from the other and the arm"),
        (
            lambda: jump(interacting(np.where(IDS % 3, 0.5, -0.5))),
            "computed from the other and the arm",
        ),
        (lambda: shifted(long(), FILE["week"]), "no values for the 31 absent rows"),
        (lambda: shifted(long(), LONG["arm"]), "order is in doubt"),
        (lambda: shifted(formula(), LONG["arm"].to_numpy()), "order is in doubt"),
        (lambda: shifted(formula(), LONG["arm"]), "matched by its labels"),
        (lambda: lagged(pd.Series.ffill), "previous visit's outcome"),
        (lambda: lagged(pd.Series.copy), "previous visit's outcome"),
        (lambda: bp.MNAR(strategy="copy"), "needs the arm"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
