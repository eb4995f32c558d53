"""A Bambi model with blanks is the model as it was made, and speaks in the frame's own labels."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import expit, softmax

import bayesprior as bp

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.filterwarnings(  # Bambi's own
    "ignore::pandas.errors.Pandas4Warning", "ignore:DataTree.ds", "ignore:The intercept is omitted"
)

QUICK = {"draws": 250, "random_seed": 1, "progressbar": False}


def ratings(labels, ordered=True):
    """Ten of each level, and 30 blanks."""
    codes = [*np.repeat(range(len(labels)), 10), *[-1] * 30]
    column = pd.Categorical.from_codes(codes, labels, ordered=ordered)
    return pd.DataFrame({"r": column}, [f"case {at}" for at in range(len(codes))])


def line(rows=40):
    rng = np.random.default_rng(0)
    x, base = rng.normal(size=rows), rng.normal(size=rows)
    frame = pd.DataFrame(
        {"x": x, "base": base, "y": np.exp(2 + 0.3 * x + rng.normal(0, 0.2, rows))}
    )
    frame.loc[::4, "y"] = np.nan
    return frame.set_axis(rng.permutation(rows) + 100)


def incomplete(formula, frame, **options):
    return bp.IncompleteModel(bmb.Model(formula, frame, dropna=True, **options))


def mean_of(fit, target):
    return fit.summary(target)["mean"].item()


@pytest.mark.parametrize(
    ("labels", "family"),
    [
        ([1, 2, 3], "categorical"),
        pytest.param(["low", "mid", "high"], "cumulative", marks=pytest.mark.long),
        pytest.param([30, 20, 10], "categorical", marks=pytest.mark.long),
    ],
)
def test_odds_raise_the_level_that_is_named(labels, family):
    frame = ratings(labels)
    trial = incomplete("r ~ 1", frame, family=family)
    copies = trial.impute(bp.MNAR(odds={"r": {labels[1]: 10}}), 100, **QUICK)
    shares = pd.concat(copy["r"].iloc[30:] for copy in copies).value_counts(normalize=True)
    # 10 / 12 of the blanks if the recorded shares were certain, and less under the prior.
    assert shares[labels].tolist() == pytest.approx([0.1, 0.8, 0.1], abs=0.07)
    completed = frame.assign(**copies[0])
    pd.testing.assert_frame_equal(completed.iloc[:30], frame.iloc[:30])
    assert completed["r"].notna().all()
    with pytest.raises(bp.DataError, match="Unknown level 0"):
        trial.fit(bp.MNAR(odds={"r": {0: 10}}))
    with pytest.raises(bp.DataError, match="cannot be shifted"):
        trial.fit(bp.MNAR(shift={"r": 1}), **QUICK)


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_an_ordinal_level_that_nobody_chose_is_named(family):
    frame = ratings(["low", "mid", "high"])
    frame["r"] = frame["r"].cat.set_categories(["low", "fair", "mid", "high"])
    with pytest.raises(bp.ModelError, match="No row has the level 'fair'"):
        incomplete("r ~ 1", frame, family=family)
    with pytest.raises(bp.ModelError, match="No row has the level 'fair'"):
        bp.log_evidence(bmb.Model("r ~ 1", frame.dropna(), family=family))


@pytest.mark.long
def test_odds_for_each_unit_are_for_a_unit_of_the_labels():
    trial = incomplete("r ~ 1", ratings([10, 0, 5]), family="categorical")
    model = trial.model(bp.MNAR(odds={"r": 1.2}), on=[])
    point = model.initial_point() | {"r_unobserved": np.ones(30, int)}
    values = np.repeat([10, 0, 5, 0], [10, 10, 10, 30])
    expected = stats.bernoulli.logpmf(np.arange(60) >= 30, expit(np.log(1.2) * (values - 5)))
    found = model.compile_logp([model["r_blank"]], mode="FAST_COMPILE")(point)
    assert found == pytest.approx(expected.sum())


def test_draws_targets_and_ranges_are_in_the_numeric_labels():
    trial = incomplete("r ~ 1", ratings([5, 7]), family="bernoulli")
    fit = trial.fit(**QUICK)
    assert mean_of(fit, "r[case 12]") == 7
    assert set(np.unique(fit.idata["posterior"]["r_unobserved"])) == {5, 7}
    assert fit.idata["observed_data"]["r_observed"].to_numpy().tolist() == [5] * 10 + [7] * 10
    found = trial.bounds("r[case 40]", {"r": (7, 7)}, **QUICK)
    assert found.iloc[0, :2].tolist() == [7, 7]


def test_text_levels_keep_their_names():
    frame = ratings(["no", "yes"]).astype(str)
    trial = incomplete("r ~ 1", frame, family="bernoulli")
    shy = bp.MNAR(odds={"r": {"yes": 20}})
    completed = frame.assign(**trial.impute(shy, **QUICK)[0])
    assert completed["r"].iloc[:20].tolist() == frame["r"].iloc[:20].tolist()
    assert (completed["r"].iloc[20:] == "yes").mean() > 0.7
    assert "0 for yes, 1 for no" in repr(trial.fit(**QUICK))
    found = trial.tipping_point("p[case 0]", threshold=0.4, odds={"r": "yes"}, **QUICK)
    # No has a share of 0.4 once a third of the blanks are no, which is at odds of 2.
    assert found.odds == pytest.approx(2, rel=0.15)
    assert found.varied == "odds of r=yes"


def test_what_has_no_meaning_for_the_levels_is_refused():
    frame = ratings(["a", "b", "c"], ordered=False)
    with pytest.raises(bp.DataError, match="have no order"):
        incomplete("r ~ 1", frame, family="categorical").model(bp.MNAR(odds={"r": 2}))
    merged = incomplete("r[a] ~ 1", frame, family="bernoulli")
    [name] = merged.variables
    with pytest.raises(bp.DataError, match="does not tell b or c apart"):
        merged.model(bp.MNAR(odds={name: {"b": 2}}))
    with pytest.raises(bp.ModelError, match="2 levels for its code 0"):
        merged.impute(**QUICK)


@pytest.mark.long
@pytest.mark.parametrize(
    ("response", "forward"),
    [
        ("np.log(y)", lambda f: np.log(f["y"])),
        ("np.reciprocal(y)", lambda f: 1 / f["y"]),
        ("I(y - 9 * x)", lambda f: f["y"] - 9 * f["x"]),
        ("scale(y)", lambda f: (f["y"] - line()["y"].mean()) / line()["y"].std(ddof=0)),
    ],
)
def test_a_transformed_response_is_imputed_on_the_columns_scale(response, forward):
    frame = line()
    trial = incomplete(f"{response} ~ x", frame)
    seen, copies = frame["y"].notna(), trial.impute(copies=100, **QUICK)
    completed = [frame.sort_index().assign(**copy).loc[frame.index] for copy in copies]
    pd.testing.assert_frame_equal(completed[0][seen], frame[seen])
    fitted = stats.linregress(frame["x"][seen], forward(frame)[seen])
    errors = np.array([forward(one) for one in completed]) - fitted.intercept
    errors -= fitted.slope * frame["x"].to_numpy()
    sd = errors[0, seen].std()
    assert errors[:, ~seen].mean() == pytest.approx(0, abs=0.15 * sd)
    assert errors[:, ~seen].std() == pytest.approx(1.1 * sd, rel=0.15)


@pytest.mark.long
@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("I(y > 7) ~ 1", "bernoulli", "does not tell the value of 'y'"),
        ("I(y - np.mean(y)) ~ 1", "gaussian", "does not tell the value of 'y'"),
        ("np.sqrt(y - 3.5) ~ 1", "gaussian", "predicts values that no 'y' gives"),
    ],
)
def test_a_response_that_cannot_be_undone_is_not_imputed(formula, family, cause):
    frame = line().assign(y=lambda f: f["y"].clip(3.5))
    with pytest.raises(bp.ModelError, match=cause):
        incomplete(formula, frame, family=family).impute(copies=200, **QUICK)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore::pymc.exceptions.ImputationWarning")
def test_a_nan_that_the_formula_makes_is_no_blank():
    frame, unit = line(), bmb.Prior("Normal", mu=0, sigma=1)
    frame.iloc[1, -1], priors = -1, {"Intercept": unit, "x": unit, "sigma": 1}
    with pytest.raises(bp.ModelError, match="NaN for some recorded values"):
        incomplete("np.log(y) ~ x", frame, priors=priors)
    with pytest.raises(bp.ModelError, match="NaN for some recorded values"):
        bp.log_evidence(bmb.Model("np.log(y) ~ x", frame.dropna(), priors=priors))


def test_a_response_that_does_not_suit_its_family_is_refused():
    with pytest.raises(bp.ModelError, match="Bambi cannot build"):
        incomplete("y ~ x", line().round(), family="categorical")


def test_the_intercepts_prior_stays_at_the_mean_of_the_recorded_rows():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 10, 80)
    frame = pd.DataFrame({"x": x, "y": np.where(x > 4, np.nan, rng.random(80) < expit(x - 3))})
    model = bmb.Model("y ~ x", frame, family="bernoulli", dropna=True)
    fit = bp.IncompleteModel(model).fit(**QUICK)

    x, y = frame.dropna().to_numpy().T
    a, b = np.meshgrid(np.linspace(-5, 5, 201), np.linspace(-3, 5, 201))
    log = stats.bernoulli.logpmf(y, expit(a[..., None] + b[..., None] * (x - x.mean()))).sum(-1)
    for name, values in (("Intercept", a), ("x", b)):
        prior = model.conditional_parameters["p"].terms[name].prior.args
        log += stats.norm.logpdf(values, prior["mu"], prior["sigma"])
    found = fit.summary(["x", "Intercept"])
    expected = [(softmax(log) * values).sum() for values in (b, a - b * x.mean())]
    assert np.abs((found["mean"] - expected) / found["sd"]).max() < 4 / np.sqrt(1000)


def log_density(trial):
    model = trial.model(bp.MCAR())
    return model.compile_logp(mode="FAST_COMPILE")(model.initial_point(1))


def edit_response(frame):
    frame["y"] *= 10


def fill_blanks(frame):
    frame.fillna({"y": 0}, inplace=True)


def edit_one_value(frame):
    frame.iloc[1, 2] = 1000


@pytest.mark.long
@pytest.mark.parametrize(
    "edit", [edit_response, fill_blanks, edit_one_value, lambda f: f.sort_index(inplace=True)]
)
def test_a_later_edit_of_the_frame_does_not_reach_the_model(edit):
    expected = log_density(incomplete("y ~ x", frame := line()))
    model = bmb.Model("y ~ x", frame, dropna=True)
    edit(frame)
    assert log_density(bp.IncompleteModel(model)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda f: f.update(f[["x"]] * 2), "'x' has changed since"),
        (lambda f: f.pop("x"), "has lost 'x'"),
        (lambda f: f.reset_index(drop=True, inplace=True), "rows have changed"),
        (lambda f: f.fillna({"y": 0}, limit=2, inplace=True), "blanks have changed"),
    ],
)
def test_an_edit_that_hides_the_model_is_refused(edit, cause):
    model = bmb.Model("y ~ x", frame := line(), dropna=True)
    edit(frame)
    with pytest.raises(bp.ModelError, match=cause):
        bp.IncompleteModel(model)


def test_a_term_that_would_change_with_the_other_rows_is_refused():
    with pytest.raises(bp.ModelError, match="depends on the other rows"):
        incomplete("y ~ I(x - np.mean(x))", line())


@pytest.mark.long
def test_a_built_model_and_a_repeated_index_change_nothing():
    expected = log_density(incomplete("y ~ x", line()))
    model = bmb.Model("y ~ x", line().set_axis([0, 1] * 20), dropna=True)
    model.build()
    trial = bp.IncompleteModel(model)
    assert log_density(trial) == pytest.approx(expected)
    with pytest.raises(bp.DataError, match="Several entries are called"):
        trial.bounds("mu[0]")


def test_copies_of_a_bambi_model_have_its_blanks():
    narrow = bmb.Prior("Normal", mu=0, sigma=0.1)
    model = bmb.Model("y ~ x + base", line(), dropna=True)
    sceptical = bp.with_priors(model, x=narrow, base=0)
    cut = 0.05
    above = bp.with_constraint(sceptical, lambda m: m["x"] > cut)
    cut = -1
    narrow.update(sigma=100)
    found = bp.IncompleteModel(bp.with_priors(above, sigma=1)).fit(**QUICK)

    frame = line().dropna()
    x, y = frame["x"] - frame["x"].mean(), frame["y"]
    precision = x @ x + 100
    mean, sd = x @ y / precision, precision**-0.5
    expected = stats.truncnorm((0.05 - mean) / sd, np.inf, mean, sd)
    assert mean_of(found, "x") == pytest.approx(expected.mean(), abs=4 * sd / np.sqrt(500))
    assert found.idata["posterior"].sizes["__obs__"] == 40
    assert pickle.loads(pickle.dumps(found)).summary().equals(found.summary())

    assert bp.IncompleteModel({"default": model, "sceptical": sceptical}).variables == ("y",)
    pm.Deterministic("twice", 2 * sceptical["x"], model=sceptical)
    with pytest.raises(bp.ModelError, match="'twice' was added"):
        bp.IncompleteModel(sceptical)


@pytest.mark.long
def test_a_proportion_has_blanks_in_its_successes():
    frame = pd.DataFrame({"k": [3, np.nan, 5, np.nan, 4], "n": [10, 1, 10, 200, 10]})
    trial = incomplete("proportion(k, n) ~ 1", frame, family="binomial")
    counts = np.array([copy["k"] for copy in trial.impute(copies=200, **QUICK)])
    assert (counts <= frame["n"].to_numpy()).all()
    assert counts[:, 3].mean() == pytest.approx(200 * 0.41, abs=6)


def test_the_frames_columns_are_what_blanks_may_depend_on():
    trial = incomplete("y ~ x", line())
    assert trial.model(bp.MAR(on="base")).coords["y_blank_covariate"] == ("base",)
    for names, cause in ((["nope"], "Unknown covariate 'nope'"), (["y"], "'y' has blanks")):
        with pytest.raises(bp.DataError, match=cause):
            trial.fit(bp.MAR(on=names))


@pytest.mark.long
def test_bambi_predicts_from_the_draws():
    model = bmb.Model("y ~ x", frame := line(), dropna=True)
    fit = bp.IncompleteModel(model).fit(**QUICK)
    model.build()
    predicted = model.predict(fit.idata, data=frame, inplace=False)["posterior"]["mu"]
    assert predicted.to_numpy() == pytest.approx(fit.idata["posterior"]["mu"].to_numpy())
    assert fit.idata["posterior"]["__obs__"].to_numpy().tolist() == frame.index.tolist()
