"""Whatever has labels is matched by them: no order of an argument or a frame moves an answer."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesprior as bp
from bayesprior.core.alignment import Dimension, Labelled
from benchmarks.model_problems import incomplete_model

QUICK = {"draws": 100, "random_seed": 1, "progressbar": False}
SEEDS = st.integers(0, 2**16)
PATIENTS = pd.Index([f"p{at}" for at in range(12)], name="patient")
WEEKS = pd.Index([8, 2], name="week")
ARM = pd.Series(np.repeat(["placebo", "drug"], 6), PATIENTS, name="arm")
AGE = pd.Series(np.linspace(-1, 1, 12) ** 3, PATIENTS, name="age")
SCORES = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), PATIENTS, WEEKS)
SCORES.iloc[[0, 6, 7, 8, 9], 1] = np.nan
TREATED = (ARM == "drug") * 1.0
ON_DRUG = SCORES.notna().mul(TREATED, axis=0)


def shuffled(value, rng):
    """The same labelled values in another order, and at times as another type or transposed."""
    if isinstance(value, dict):
        return {key: shuffled(one, rng) for key, one in value.items()}
    if isinstance(value, tuple):
        return tuple(shuffled(one, rng) for one in value)
    if not isinstance(value, pd.Series | pd.DataFrame):
        return value
    value = value.iloc[tuple(rng.permutation(length) for length in value.shape)]
    return xr.DataArray(value.T) if rng.random() < 0.5 else value.T


def plain(value):
    if isinstance(value, dict):
        return {key: plain(one) for key, one in value.items()}
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.to_numpy() if isinstance(value, pd.Series | pd.DataFrame) else value


@pytest.fixture(scope="module")
def trial():
    with incomplete_model() as model:
        model.add_coords({"patient": PATIENTS, "week": WEEKS})
        on_drug = pm.Data("on_drug", np.outer(TREATED, [1, 1]), dims=("patient", "week"))
        mean = pm.Normal("effect", 0, 3) * on_drug
        pm.Normal("y", mean, 1, observed=SCORES.to_numpy(), dims=("patient", "week"))
    return bp.IncompleteModel(model)


def fitted(trial, on=None, **stated):
    return trial.fit(bp.MNAR(**stated), on=on, **QUICK).summary("effect").to_numpy()


def indicators(trial, odds, on):
    model = trial.model(bp.MNAR(odds=odds), on)
    point = {name: value + 0.3 for name, value in model.initial_point().items()}
    return model.compile_logp(mode="FAST_COMPILE")(point)


def grid(trial, **stated):
    found = trial.sensitivity("effect", shift={"y": {"drug": [0, 2]}}, **stated, **QUICK)
    return found.table["mean"].to_numpy()


def tipping(trial, **stated):
    return trial.tipping_point("effect", shift="y", **stated, **QUICK).shift


def bounds(trial, within):
    return trial.bounds("effect", within, **QUICK).iloc[0, :2].tolist()


@pytest.mark.parametrize(
    ("call", "stated"),
    [
        (fitted, {"shift": {"y": 3 * TREATED}}),
        (fitted, {"shift": {"y": pd.Series([1.0, 4.0], WEEKS)}}),
        (fitted, {"data": {"on_drug": ON_DRUG}}),
        (indicators, {"odds": {"y": 1 + TREATED}, "on": {"age": AGE, "arm": ARM}}),
        (grid, {"by": ARM, "where": AGE > 0.05}),
        (tipping, {"where": ARM == "drug"}),
        (bounds, {"within": {"y": (AGE - 2, AGE + 2)}}),
    ],
)
def test_no_order_of_a_models_arguments_changes_the_answer(trial, call, stated):
    expected = call(trial, **plain(stated))

    @settings(max_examples=3)
    @given(SEEDS)
    def check(seed):
        found = call(trial, **shuffled(stated, np.random.default_rng(seed)))
        assert found == pytest.approx(expected, rel=1e-6)

    check()


@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")  # Bambi's own
@settings(max_examples=3)
@given(SEEDS)
def test_no_order_of_bambis_rows_changes_the_answer(seed):
    bmb, rng = pytest.importorskip("bambi"), np.random.default_rng(seed)
    frame = pd.DataFrame({"y": SCORES[2], "x": TREATED}).reset_index(drop=True)
    rows = frame.iloc[rng.permutation(12)]
    wide = bmb.Prior("Normal", mu=0, sigma=100)
    priors = {"x": wide, "Intercept": wide, "sigma": 0.1}
    trial = bp.IncompleteModel(bmb.Model("y ~ x", rows, priors=priors, dropna=True))
    mechanism = bp.MNAR(shift={"y": shuffled(3 * frame["x"], rng)})

    means = frame.groupby("x")["y"].mean()
    found = trial.fit(mechanism, **QUICK).summary(["x", "y[0]", "y[6]"])["mean"].tolist()
    expected = [means[1] - means[0] + 3 * 4 / 6, means[0], means[1] + 3]
    assert found == pytest.approx(expected, abs=4 * 0.125 / 20)
    completed = frame.assign(**trial.impute(mechanism, copies=1, **QUICK)[0])["y"]
    assert completed.to_numpy() == pytest.approx(
        frame["y"].fillna(frame["x"].map(means) + 3 * frame["x"]).to_numpy(), abs=0.6
    )


@pytest.fixture(scope="module")
def others():
    """Every other call that takes numbers by label, and its arguments in the plain order."""
    names = pd.Index(["a", "b", "c"], name="name")
    three = pd.Series([1.0, 2.0, 5.0], names)
    with pm.Model(coords={"name": names}) as model:
        pm.Normal("x", pm.Normal("b", dims="name"), 1, observed=[1, 2, 3])
    nulls = {name: bp.with_priors(model, b=at) for at, name in enumerate(names)}
    selection = bp.select_prior(nulls, random_seed=1)
    poll = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    odds = {name: bp.MNAR(odds={"vote": {"N": at + 1}}) for at, name in enumerate(names)}
    flat, arms = bp.MixturePrior([(1, 1)], family="beta"), ["treatment", "control"]
    design = bp.TrialDesign(flat, flat, (8, 4))
    table = pd.DataFrame([[0.1, 0.9], [0.3, 0.7]], pd.Index([0, 1], name="u"), ["n", "y"])
    covariance = pd.DataFrame(np.diag(three) + 0.5, names, names.rename("other"))

    def network(rows):
        tables, levels = {"u": [0.2, 0.8], "v": rows}, {"u": [0, 1], "v": ["n", "y"]}
        if isinstance(rows, pd.DataFrame) and rows.index.name != "u":
            tables["v"] = rows.T
        return bp.Network(tables, levels, [("u", "v")]).probability("v")

    return [
        (lambda x: bp.log_evidence(bp.with_priors(model, b=x)).value, three),
        (lambda x: selection.reweight(x).log_evidence, three),
        (lambda x: list(poll.average(odds, x, draws=10).weights.values()), three),
        (lambda x: bp.TrialDesign(flat, flat, x).power(0.7, 0.3), pd.Series([8, 4], arms)),
        (lambda x: design.power(three / 6, x), three / 9),
        (
            lambda x: bp.MixturePrior([x], family="beta").mean(),
            pd.Series([2, 5], ["alpha", "beta"]),
        ),
        (lambda x: bp.pool([(three, x), (2 * three, x)])["se"], three),
        (lambda x: bp.pool([(three, x), (2 * three, x)])["se"], covariance),
        (network, table),
    ]


@settings(max_examples=6)
@given(seed=SEEDS)
def test_no_order_of_any_other_argument_changes_the_answer(others, seed):
    rng = np.random.default_rng(seed)
    for call, value in others:
        np.testing.assert_allclose(call(shuffled(value, rng)), call(plain(value)))


def test_a_dict_is_matched_by_its_keys(trial):
    expected = fitted(trial, shift={"y": np.array([1.0, 4.0])})
    assert fitted(trial, shift={"y": {2: 4.0, 8: 1.0}}) == pytest.approx(expected)
    with pytest.raises(bp.DataError, match="lacks"):
        fitted(trial, shift={"y": {0: 4.0, 1: 1.0}})
    with pytest.raises(bp.DataError, match="lacks"):
        fitted(trial, odds={"y": dict(enumerate(1 + TREATED))})


def test_the_odds_of_one_level_are_not_an_array():
    with pytest.raises(ValueError, match="one value for each level"):
        bp.MNAR(odds={"y": {"bad": 1 + TREATED}})


@pytest.mark.filterwarnings("ignore::pandas.errors.Pandas4Warning")  # Bambi's own
def test_the_arguments_of_a_bambi_prior_are_matched_by_label():
    bmb, y = pytest.importorskip("bambi"), pd.Series([1.0, 5.0, -3.0], ["c", "a", "b"])
    with pm.Model(coords={"group": y.index}) as own:
        pm.Normal("y", pm.Normal("g", dims="group"), 1, observed=y.to_numpy())
    frame = y.rename_axis("g").reset_index(name="y")
    for model in (own, bmb.Model("y ~ 0 + g", frame, priors={"sigma": 1})):
        for means in (y, y.sort_index()):
            centred = bp.with_priors(model, g=bmb.Prior("Normal", mu=means, sigma=1))
            found = bp.log_evidence(centred, random_seed=1).value
            assert found == pytest.approx(-1.5 * np.log(4 * np.pi), abs=1e-3)


def test_true_rates_along_two_dimensions_give_a_table_of_powers():
    flat = bp.MixturePrior([(1, 1)], family="beta")
    design, treated, controls = bp.TrialDesign(flat, flat, (8, 4)), [0.5, 0.9], [0.1, 0.3]
    found = design.power(xr.DataArray(treated, dims="t"), xr.DataArray(controls, dims="c"))
    np.testing.assert_allclose(found, [[design.power(t, c) for c in controls] for t in treated])


def test_a_frames_only_column_is_matched_by_rows_of_several_levels():
    rows = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])
    column, own = pd.DataFrame({"x": [1, 2, 3]}, rows), Dimension("row", 3, rows.to_flat_index())
    assert Labelled.of(column[::-1]).along([own], "x").tolist() == [1, 2, 3]


def test_a_saved_mechanism_keeps_its_labels(trial, tmp_path):
    fit = trial.fit(bp.MNAR(shift={"y": (3 * TREATED)[::-1]}), **QUICK)
    fit.save(tmp_path / "fit.nc")
    again = trial.fit(bp.load(tmp_path / "fit.nc").mechanism, **QUICK)
    assert again.summary("effect").to_numpy() == pytest.approx(fit.summary("effect").to_numpy())


def ordered(labels, wanted, name="row"):
    own = Dimension(name, 3, None if wanted is None else pd.Index(wanted))
    return Labelled.of(pd.Series([1, 2, 3][: len(labels)], labels)).along([own], "x").tolist()


@pytest.mark.parametrize(
    ("labels", "wanted", "expected"),
    [
        ([0, 1, 2], list("cab"), [1, 2, 3]),
        ([0, 1, 2], None, [1, 2, 3]),
        ([0, 1, 2], [2, 0, 1], [3, 1, 2]),
        (list("aab"), list("aab"), [1, 2, 3]),
        (list("ba"), list("aab"), [2, 2, 1]),
    ],
)
def test_row_numbers_in_their_order_are_positions(labels, wanted, expected):
    assert ordered(labels, wanted) == expected


@pytest.mark.parametrize(
    ("labels", "wanted", "name", "cause"),
    [
        ([2, 0, 1], None, "row", "the model has none"),
        ([1503, 1507, 1509], None, "row", "the model has none"),
        ([0, 4, 7], list("abc"), "row", "lacks"),
        (list("abc"), None, "row", "the model has none"),
        (pd.Index([1, 2, 3], name="id"), None, "row", "the model has none"),
        ([2, 0, 1], list("abc"), "row", r"lacks \['a', 'b', 'c'\]"),
        ([0, 4, 7], [0, 4, 8], "row", r"lacks \[8\]"),
        (list("abc"), list("aab"), "row", r"also has \['c'\]"),
        (list("aba"), list("aab"), "row", "repeats some"),
        (["a"], list("abc"), "row", "lacks"),
        ([0, 1, 2], list("abc"), "__obs__", "index of the model's frame"),
    ],
)
def test_labels_that_cannot_be_matched_are_refused(labels, wanted, name, cause):
    with pytest.raises(bp.DataError, match=cause):
        ordered(labels, wanted, name)


def test_a_contrast_takes_its_sign_from_an_order():
    poll = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    with pytest.raises(bp.DataError, match="two of its levels"):
        poll.contrast_bounds("vote", "N", {"sex": {"F", "M"}})


def test_labels_for_no_answer_are_read_once():
    frame = pd.DataFrame({"y": ["a", "b", "DK", "a"]})
    table = bp.IncompleteTable(frame, "y", missing=iter(["DK"]))
    assert set(table.impute(copies=1)[0]["y"]) == {"a", "b"}
