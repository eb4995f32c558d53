"""bp.impute on whole frames: what it keeps, what it fills in, and what analyses of it give."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesprior as bp
from bayesprior.cli import main
from benchmarks.cohorts import cohort, formula, truth


@pytest.fixture(scope="module")
def mixed():
    rng, size = np.random.default_rng(0), 1200
    z = rng.normal(size=size)

    def noisy():
        return z + rng.normal(size=size)

    columns = {
        "height": (170 + 6 * noisy()).round(1).astype(np.float32),
        "income": np.exp(10 + noisy() / 2).round(),
        "spend": np.where(noisy() > 0, rng.lognormal(3, 1, size), 0),
        "visits": pd.array(rng.poisson(np.exp(z / 2)), "Int8"),
        "percent": 100 * expit(2 * noisy()),
        "stars": pd.cut(noisy(), [-9, -1.5, -0.5, 0.5, 1.5, 9], labels=[*"edcba"]),
        "seen": pd.Timestamp("2020-06-01", tz="UTC") + pd.to_timedelta((30 * noisy()).round(), "D"),
        "town": np.where(noisy() > 0, "=Ayr", rng.choice(["Bath", "Cork"], size)),
        "owner": pd.array(noisy() > 0, "boolean"),
    }
    whole = pd.DataFrame(columns).set_axis(np.arange(size) // 2)
    frame = whole.mask(rng.random(whole.shape) < expit(z - 1.5)[:, None]).assign(z=z)
    return frame, whole, bp.impute(frame, random_seed=1)


def test_copies_keep_what_was_recorded_and_its_dtypes(mixed):
    frame, _, copies = mixed
    assert isinstance(copies, list)
    assert len(copies) == 20
    for copy in copies:
        assert copy.notna().all().all()
        pd.testing.assert_frame_equal(copy.mask(frame.isna()), frame)
    pd.testing.assert_frame_equal(copies.with_blanks(), frame)
    assert not copies[0].equals(copies[1])


def test_imputed_values_could_have_been_recorded(mixed):
    frame, whole, copies = mixed
    every = pd.concat(copies)
    assert (every[["income", "percent"]] > 0).all().all()
    assert every["percent"].max() <= 100
    assert not (every["income"] % 1).any()
    assert_allclose(every["height"], every["height"].round(1), atol=1e-4)
    assert every[["spend", "visits"]].min().tolist() == [0, 0]
    blank = frame["spend"].isna().to_numpy()
    zeros = np.mean([copy["spend"][blank] == 0 for copy in copies])
    assert zeros == pytest.approx((whole["spend"][blank] == 0).mean(), abs=0.07)


def test_they_undo_the_bias_of_the_recorded_values(mixed):
    frame, whole, copies = mixed
    for name in ("height", "income", "percent", "visits", "owner"):
        error = whole[name].std() / np.sqrt(len(whole))
        assert abs(frame[name].mean() - whole[name].mean()) > 2.5 * error
        assert pd.concat(copies)[name].mean() == pytest.approx(whole[name].mean(), abs=1.8 * error)


def test_the_result_reports_what_was_decided(mixed):
    frame, _, copies = mixed
    assert copies.variables["type"].tolist() == ["numeric"] * 7 + ["categorical"] * 2 + ["numeric"]
    assert copies.variables["blanks"].tolist() == frame.isna().sum().tolist()
    assert "0 or more, whole" in repr(copies)
    assert "R-hat" in copies._repr_html_()
    again = pickle.loads(pickle.dumps(copies))
    assert again[3].equals(copies[3])
    assert {"mean_income", "p_town"} <= set(again.idata["posterior"])


def test_the_seed_decides_and_not_the_order_of_the_columns(mixed):
    frame = mixed[0].iloc[:300, [0, 7, 9]]
    first, second, other = (bp.impute(frame, 3, random_seed=seed) for seed in (1, 1, 2))
    assert all(a.equals(b) for a, b in zip(first, second, strict=True))
    assert not first[0].equals(other[0])


def test_the_plot_has_a_panel_for_each_incomplete_column(mixed):
    frame, _, copies = mixed
    figure = bp.plot_imputed(frame, copies)
    figure.canvas.draw()
    assert [axes.get_title().split()[0] for axes in figure.axes] == list(frame)[:-1]
    (axes,) = bp.plot_imputed(frame, copies, "owner").axes
    assert_allclose([bar.get_height() for bar in axes.patches][1], frame["owner"].mean())
    with pytest.raises(bp.DataError, match="frame's rows"):
        bp.plot_imputed(frame.iloc[1:], copies)


def test_odds_and_shifts_change_only_the_filling(mixed):
    frame = mixed[0][["z", "owner", "income", "visits"]]
    mechanism = bp.MNAR(odds={"owner": {True: 1e9}}, shift={"income": -1e9, "visits": 0.5})
    mar, copies = (
        pd.concat(bp.impute(frame, mechanism=one, random_seed=1)) for one in (None, mechanism)
    )
    blank = pd.concat([frame] * 20).isna()
    assert copies["owner"][blank["owner"]].all()
    assert (copies["income"][blank["income"]] == 0).all()
    moved = (copies["visits"] - mar["visits"].array)[blank["visits"]].mean()
    assert moved == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("world", ["linear", "interaction", "clusters"])
def test_pooled_coefficients_are_those_of_the_whole_cohort(world):
    frame, whole = cohort(world, 0)
    copies = bp.impute(frame, clusters="cluster" if world == "clusters" else None, random_seed=1)
    pooled = bp.pool(smf.ols(formula(world), copy).fit() for copy in copies).loc[truth(world).index]
    gaps = pooled["estimate"] - smf.ols(formula(world), whole).fit().params[pooled.index]
    # What the blanks cost is the variance of that gap. Twenty copies estimate it, so the limit is
    # Student's, for one in a thousand.
    assert (abs(gaps) < 3.88 * pooled["se"] * np.sqrt(pooled["missing_information"])).all()


def test_copies_keep_the_small_difference_of_two_close_columns():
    rng = np.random.default_rng(0)
    start, length = rng.normal(0, [[100], [1]], (2, 1000))
    frame = pd.DataFrame({"start": start, "end": start + length, "y": rng.normal(length)})
    frame["end"] = frame["end"].mask(rng.random(1000) < 0.4)
    copies = bp.impute(frame, random_seed=1)
    found = bp.pool(smf.ols("y ~ start + end", copy).fit() for copy in copies).loc["end"]
    assert abs(found["estimate"] - 1) < 3 * found["se"] < 0.15


def test_a_column_that_describes_clusters_has_one_value_in_each():
    rng, school = np.random.default_rng(0), np.arange(200) % 40
    whole = pd.DataFrame(
        {"school": school, "size": rng.integers(200, 900, 40)[school], "y": rng.normal(size=200)}
    )
    frame = whole.assign(size=whole["size"].mask((school < 3) | (whole.index < 20)))
    copies = bp.impute(frame, 6, clusters="school", random_seed=1)
    for copy in copies:
        assert (copy.groupby("school")["size"].nunique() == 1).all()
        assert (copy["size"] == whole["size"])[school >= 3].all()
    assert len({copy["size"][0] for copy in copies}) > 2


def test_such_a_column_is_predicted_by_its_members_where_whole_clusters_lack_it():
    rng, school = np.random.default_rng(0), np.arange(1500) % 100
    size, noise = rng.normal(size=(2, 100))
    y = (size + 0.5 * noise)[school] + rng.normal(size=1500)
    whole = pd.DataFrame({"school": school, "size": size[school], "y": y})
    whole["rich"] = np.where(whole["size"] > 0, "yes", "no")
    frame = whole.assign(
        size=whole["size"].mask(school < 30),
        rich=whole["rich"].mask(school % 5 == 0),
        y=whole["y"].mask(rng.random(1500) < 0.3),
    )
    copies = bp.impute(frame, clusters="school", random_seed=1)
    assert all(copy.mask(frame.isna()).equals(frame) for copy in copies)
    assert copies.with_blanks().equals(frame)
    # The members' means alone allow a correlation of 0.87, with a standard error of 0.05.
    means = np.mean([copy["size"][:30] for copy in copies], axis=0)
    assert np.corrcoef(means, size[:30])[0, 1] > 0.72
    assert np.mean([copy["rich"] == whole["rich"] for copy in copies]) > 0.94  # 0.9 by guessing

    with pytest.raises(bp.DataError, match="no departure or rule"):
        bp.impute(frame, clusters="school", mechanism=bp.MNAR(shift={"size": 1}))
    with pytest.raises(bp.DataError, match="some clusters lack it"):
        bp.IncompleteTable(frame, [], numeric=["size", "y"], clusters="school").fit()


def test_many_clusters_leave_the_spread_of_a_small_group_and_of_blank_clusters_right():
    rng, school = np.random.default_rng(0), np.arange(3000) % 200
    frame = pd.DataFrame({"school": school, "rare": rng.random(3000) < 0.01})
    frame["before"] = rng.normal(rng.normal(size=200)[school])
    frame["after"] = rng.normal(frame["before"] + rng.normal(size=200)[school])
    gaps = pd.DataFrame({"before": school < 12, "after": frame["rare"] & (school > 30)})
    blanked = frame.assign(**{name: frame[name].mask(gaps[name]) for name in gaps})
    copies = bp.impute(blanked, 10, clusters="school", random_seed=1)
    for name in gaps:  # a draw and the truth each have a residual sd of 1, so they differ by 1.5
        errors = np.array([(copy[name] - frame[name])[gaps[name]] for copy in copies])
        assert np.sqrt((errors**2).mean()) == pytest.approx(1.5, abs=0.6)  # 3 se of 25 cases


def test_a_flat_column_is_not_imputed_as_a_bell():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"u": rng.uniform(20, 70, 600), "x": rng.normal(size=600)})
    frame.loc[:149, "u"] = np.nan
    values = pd.concat(copy["u"][:150] for copy in bp.impute(frame, random_seed=1))
    assert values.between(20, 70).mean() > 0.98  # a Gaussian would leave out 8%


@pytest.mark.parametrize("sign", [1, -1])
def test_values_that_stop_at_a_limit_are_not_heaped_on_it(sign):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": sign * np.abs(rng.normal(size=160)), "x": rng.normal(size=160)})
    frame.loc[:79, "y"] = np.nan
    values = pd.concat(copy["y"][:80].abs() for copy in bp.impute(frame, random_seed=1))
    # No recorded value has over 1 in 80 of the cases. A Gaussian would put 9% past the limit.
    assert (values == values.min()).mean() < 1 / 80 + 3 * np.sqrt(1 / 80 / len(values))


def test_a_tail_that_is_shorter_than_a_log_normals_is_not_imputed_as_one():
    rng, beyond = np.random.default_rng(0), []
    for seed in range(4):  # nine in ten are 0, so the tail is a small part of the cases
        visits = rng.negative_binomial(0.04, 0.03, 4000)
        frame = pd.DataFrame({"visits": visits, "x": rng.normal(size=4000)})
        frame.loc[:999, "visits"] = np.nan
        copies = bp.impute(frame, 10, random_seed=seed)
        beyond += [(copy["visits"] > frame["visits"].max()).sum() for copy in copies]
    # By symmetry, 1000 / 3001 blanks pass the greatest answer. A fitted tail may double that.
    assert np.mean(beyond) < 2 / 3 + 3 * np.sqrt(2 / 3 / len(beyond))


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_columns_unit_changes_nothing(unit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300)})
    frame["mass"] = np.exp(5 + frame["x"] + rng.normal(size=300)).mask(frame.index < 75)
    plain, scaled = (
        np.log([copy["mass"][:75] / one for copy in bp.impute(frame * [1, one], random_seed=1)])
        for one in (1, unit)
    )
    means = plain.mean(axis=1)
    assert scaled.mean() == pytest.approx(means.mean(), abs=4 * means.std() * np.sqrt(2 / 20))


def test_declared_levels_keep_codes_that_are_one_number_apart(tmp_path):
    rng, codes = np.random.default_rng(0), ["250.0", "250.00", "250.1", "250.10", "401.9"]
    frame = pd.DataFrame({"code": rng.choice([*codes, ""], 100), "x": rng.normal(size=100)})
    frame.to_csv(tmp_path / "in.csv", index=False)
    (copy,) = bp.impute(tmp_path / "in.csv", 1, levels={"code": codes}, random_seed=1)
    assert (copy["code"].astype(str) == frame["code"])[frame["code"] != ""].all()


@pytest.mark.parametrize("dtype", [float, object, "str"])
def test_a_column_keeps_its_step_and_its_spelling(dtype):
    x = np.random.default_rng(0).normal(size=300)
    halves = pd.Series((8 * x).round() / 2 + 0.5).astype(dtype).mask(x > 1)
    copy = bp.impute(
        pd.DataFrame({"x": x, "v": halves}), 1, mechanism=bp.MNAR(shift={"v": 0.2}), random_seed=1
    )[0]
    pd.testing.assert_series_equal(copy["v"].mask(x > 1), halves, check_names=False)
    assert not (copy["v"].astype(float) % 0.5).any()
    assert copy["v"].astype(float).max() > 6  # beyond all that were recorded


def test_a_small_samples_copies_have_students_spread():
    """With a flat prior, the mean's posterior variance is s^2 / n times (n - 1) / (n - 3)."""
    from scipy.special import ndtri

    recorded = ndtri((np.arange(14) + 0.5) / 14)
    copies = bp.impute(pd.DataFrame({"v": np.append(recorded, [np.nan] * 300)}), 400, random_seed=1)
    expected = recorded.var(ddof=1) * 13 / 11 * (1 / 14 + 1 / 300)
    assert np.var([copy["v"][14:].mean() for copy in copies]) == pytest.approx(expected, rel=0.3)


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        (np.arange(40) + 1, "looks like an id"),
        ([f"remark {at}" for at in range(40)], "free text"),
        ([np.nan] * 40, "all blank"),
        ([1, np.nan] * 20, "only 1 and blanks"),
        ([[1, 2]] * 40, "lists"),
    ],
)
def test_a_column_that_is_no_answer_is_named_and_can_be_excluded(column, fault):
    frame = pd.DataFrame({"a": [*"xy", None, "x"] * 10, "odd": column})
    with pytest.raises(bp.DataError, match=f"'odd'.*{fault}.*exclude="):
        bp.impute(frame)
    copy = bp.impute(frame, 1, exclude="odd")[0]
    assert copy["a"].notna().all()
    assert copy["odd"].equals(frame["odd"])


def test_a_frame_past_a_limit_is_refused_before_any_work():
    with pytest.raises(bp.DataError, match="201 columns to impute; the limit is 200"):
        bp.impute(pd.DataFrame(np.zeros((3, 201))))
    with pytest.raises(bp.DataError, match="the limit is 20,000,000"):
        bp.impute(pd.DataFrame(np.zeros((200_001, 100), dtype=np.int8)))


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_command_goes_from_a_file_to_a_file(mixed, tmp_path, capsys, suffix):
    frame = mixed[0].iloc[:200][["income", "town", "z"]].reset_index(drop=True).rename_axis("id")
    frame.to_csv(source := tmp_path / "in.csv", sep=";", decimal=",")
    out, plot = tmp_path / f"out{suffix}", tmp_path / "check.png"
    arguments = ["impute", str(source), "--out", str(out), "--copies", "3", "--seed", "1"]
    assert main(arguments) == 1
    assert "--exclude id" in capsys.readouterr().err
    assert (
        main([*arguments, "--exclude", "id", "--shift", "income", "-500", "--plot", str(plot)]) == 0
    )
    written = pd.read_csv(out) if suffix == ".csv" else pd.read_parquet(out)
    assert written.value_counts("copy").to_dict() == {1: 200, 2: 200, 3: 200}
    assert written.notna().all().all()
    assert ("'=Ayr" if suffix == ".csv" else "=Ayr") in set(written["town"])
    assert_allclose(written["z"][:200], frame["z"])
    assert plot.stat().st_size
