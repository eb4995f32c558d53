"""Data on which thresholds, blends and shrinking once gave wrong answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayesprior as bp
from benchmarks import pooling_worlds as worlds


def both_kinds(frame, edges, *arguments):
    names = list(dict.fromkeys(name for edge in edges for name in edge))
    yield bp.IncompleteTable(frame, names, *arguments)
    yield bp.IncompleteNetwork(frame, edges, *arguments)


@pytest.mark.parametrize("blank_party", [0, 1])
def test_one_blank_party_leaves_the_poll_and_its_tipping_point(blank_party):
    rows = [("A", "Yes", 642), ("A", "No", 185), ("A", None, 173), (None, "Yes", blank_party)]
    rows += [("B", "Yes", 50), ("B", "No", 400), ("B", None, 550)]
    for data in both_kinds(
        pd.DataFrame(rows, columns=["party", "vote", "n"]), [("party", "vote")], "n"
    ):
        fit = data.fit(bp.MNAR(odds={"vote": {"Yes": 3}}), random_seed=1)
        assert fit.summary("vote").loc["Yes", "mean"] == pytest.approx(0.5, abs=0.002)
        assert data.tipping_point("vote", "Yes").odds == pytest.approx(2.99, abs=0.06)


def test_one_case_with_a_gap_leaves_a_trial_with_dropout():
    rows = [(0, 0, 2500), (0, 1, 200), (1, 0, 200), (1, 1, 600), (0, None, 2500), (1, None, 500)]
    rows += [(None, None, 3500)]
    means = [
        data.fit(bp.MNAR(odds={"second": {1: 5}}), random_seed=1).summary("first").loc[1, "mean"]
        for more in ([], [(None, 1, 1)])
        for data in both_kinds(
            pd.DataFrame(rows + more, columns=["first", "second", "n"]), [("first", "second")], "n"
        )
    ]
    assert_allclose(means, 0.283, atol=0.001)


def adjusted(frame, confounder, *arguments):
    edges, exposed = [(confounder, "x"), (confounder, "y"), ("x", "y")], {"x": (1, 0)}
    hows = {"adjust": confounder}, {"do": "x"}
    for data, how in zip(both_kinds(frame, edges, *arguments), hows, strict=True):
        yield data.fit(draws=250, random_seed=1).contrast_summary("y", 1, exposed, **how).iloc[0]


@pytest.mark.parametrize("label", [int, "s{}".format])
def test_an_effect_that_is_zero_in_every_stratum_is_zero(label):
    pairs = [(1, 1), (1, 0), (0, 1), (0, 0)]
    rows = [
        (label(stratum), *pair, count)
        for stratum in range(150)
        for pair, count in zip(pairs, [4, 2, 2, 1][:: 1 if stratum % 2 else -1], strict=True)
    ]
    for found in adjusted(pd.DataFrame(rows, columns=["stratum", "x", "y", "n"]), "stratum", "n"):
        assert abs(found["mean"]) < 0.25 * found["sd"]


def test_adjusting_a_small_randomised_trial_does_not_shrink_its_effect():
    rng, gaps = np.random.default_rng(0), []
    for _ in range(20):
        site, x = rng.integers(5, size=150), rng.integers(2, size=150)
        y = 1 * (rng.random(150) < expit(x - 0.5 + 0.4 * (site - 2)))
        frame = pd.DataFrame({"site": site, "x": x, "y": y})
        least_squares = np.linalg.lstsq(np.column_stack([x, np.eye(5)[site]]), y)[0][0]
        gaps.append([found["mean"] - least_squares for found in adjusted(frame, "site")])
    assert_allclose(np.mean(gaps, axis=0), 0, atol=0.012)


def test_a_small_group_has_one_answer_inside_its_bounds():
    rows = [(at, y, n) for at in range(29) for y, n in [(1, 9), (0, 21), (None, 3)]] + [(29, 1, 5)]
    fit = bp.IncompleteTable(pd.DataFrame(rows, columns=[*"gyn"]), [*"gy"], "n").fit(random_seed=1)
    found, joint = (
        fit.summary("y", {"g": 29}).loc[1],
        fit.idata["posterior"]["probability"].sel(g=29),
    )
    assert_allclose(found[["mean", "bound_lower", "bound_upper"]].astype(float), 5.5 / 6)
    assert abs((joint.sel(y=1) / joint.sum("y")).mean() - found["mean"]) < 1 / 6


def three_groups(yes, no, blank):
    rows = [("a", 1, 500), ("a", 0, 500), ("b", 1, 800), ("b", 0, 200)]
    return pd.DataFrame([*rows, ("c", 1, yes), ("c", 0, no), ("c", None, blank)], columns=[*"gyn"])


@pytest.mark.parametrize("blank", [5, 20, 1000])
@pytest.mark.parametrize("mechanism", [bp.MAR(), bp.MNAR(odds={"y": {1: 1.001}})], ids=repr)
def test_blanks_do_not_make_five_of_five_certain(blank, mechanism):
    for data in both_kinds(three_groups(5, 0, blank), [("g", "y")], "n"):
        found = data.fit(mechanism, random_seed=1).summary("y", {"g": "c"}).loc[1]
        assert found["ci_lower"] < 0.7 < found["ci_upper"] == 1  # Jeffreys' is from 0.62


def test_a_group_with_no_answer_adds_no_more_variance_than_its_cases_can():
    for data in both_kinds(three_groups(0, 0, 1000), [("g", "y")], "n"):
        assert 0.1 < data.fit(random_seed=1).summary("y").loc[1, "sd"] < 1 / 6


@pytest.mark.parametrize(("events", "is_finite"), [(0, False), (10, True)])
def test_a_ratio_has_a_median_and_a_mean_only_if_its_posterior_has_one(events, is_finite):
    table = bp.IncompleteTable(three_groups(events, 100 - events, 0), [*"gy"], "n")
    found = table.fit(random_seed=1).contrast_summary("y", 1, {"g": ("a", "c")}, "ratio").iloc[0]
    assert np.isfinite(found["mean"]) == is_finite
    divisor = stats.beta(events + 0.5, 100.5 - events)
    assert found["median"] == pytest.approx(0.5 / divisor.median(), rel=0.15)


def test_an_effect_on_the_middle_of_an_ordered_answer_is_not_shrunk():
    plain, peaked = np.full(7, 14), np.array([11, 11, 11, 32, 11, 11, 11])
    rows = [
        (site, x, y, count // 2)
        for site in range(3)
        for x, counts in enumerate([plain, peaked])
        for y, count in enumerate(counts)
    ]
    frame = pd.DataFrame(rows, columns=["site", "x", "y", "n"])
    net = bp.IncompleteNetwork(frame, [("site", "y"), ("x", "y")], "n")
    found = net.fit(random_seed=1).contrast_summary("y", 3, {"x": (1, 0)}, do="x").iloc[0]
    assert found["mean"] == pytest.approx(16 / 46 - 1 / 7, abs=0.01)


@pytest.mark.parametrize("recorded", [99, 100])
def test_a_node_that_is_seldom_recorded_leaves_the_prior_of_the_others(recorded):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(2000, 4)), columns=[*"abcd"])
    z, y, flipped = 1 * (rng.random((3, 2000)) < [[0.3], [0.06], [0.1]])
    frame = frame.assign(y=y, z=pd.Series(z[:recorded]), sign=z ^ flipped)
    net = bp.IncompleteNetwork(frame, [("z", "sign"), *((name, "y") for name in "abcd")])
    found = net.fit(draws=250, random_seed=1).summary("y").loc[1, "mean"]
    assert found == pytest.approx(y.mean(), abs=3 / 2000)


@pytest.mark.parametrize("source", ["codes", "categorical", "parquet"])
def test_ordered_bands_follow_their_trend_where_most_are_blank(source, tmp_path):
    frame, _ = worlds.income_bands(np.random.default_rng(0))
    expected = bp.IncompleteTable(frame, list(frame)).mode("y", {"income": 11})[1]
    assert expected == pytest.approx(0.78, abs=0.15)
    names = list(np.random.default_rng(0).permutation(list("abcdefghijkl")))
    data, top = (
        frame.assign(income=pd.Categorical.from_codes(frame["income"], names, True)),
        names[-1],
    )
    if source == "codes":
        data, top = frame.assign(income=10 * frame["income"]).sample(frac=1, random_state=0), 110
    elif source == "parquet":
        data.to_parquet(data := tmp_path / "bands.parquet")
    found = bp.IncompleteTable(data, list(frame)).mode("y", {"income": top})[1]
    assert found == pytest.approx(expected, abs=1e-4)


def test_questions_that_were_never_asked_together_are_flagged():
    frame = pd.DataFrame({"a": [0, 1, None, None], "b": [None, None, 0, 1], "n": [30, 70, 40, 60]})
    for data in both_kinds(frame, [("a", "b")], "n"):
        with pytest.warns(bp.NotIdentifiedWarning, match="No case records all of"):
            data.fit(draws=50, random_seed=1).summary("b", "a")


def test_a_table_of_many_variables_prints_within_a_screen():
    codes = np.random.default_rng(0).integers(3, size=(200, 28))
    frame = pd.DataFrame(codes).add_prefix("question_").replace(2, np.nan)
    assert max(map(len, repr(bp.IncompleteTable(frame, list(frame))).splitlines()[:-1])) <= 100


@pytest.mark.long
def test_the_shares_of_a_thousand_levels_have_their_binomial_errors():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(999, size=(20_000, 2)), columns=["a", "b"])
    frame["b"] = frame["b"].mask(rng.random(20_000) < 0.1)
    found = bp.IncompleteTable(frame, ["a", "b"]).fit(random_seed=1).summary("b")
    ratio = found["sd"] / np.sqrt(found["mean"] * (1 - found["mean"]) / found["n"])
    assert_allclose(ratio.quantile([0.05, 0.95]), 1, atol=0.1)


def sparse_survey(seed, size):
    """A few related questions, of which the last two or three are 40% blank."""
    rng, codes = np.random.default_rng(seed), {}
    names = [*"xyz"[: rng.integers(1, 4)], *(incomplete := "abc"[: rng.integers(2, 4)])]
    for name in names:
        levels = rng.choice([2, 3, 4, 6])
        logits = rng.gumbel(size=(size, levels)) + rng.normal(0, 0.4, levels)
        logits += sum(rng.normal(0, 0.6, (6, levels))[one] for one in codes.values())
        codes[name] = logits.argmax(axis=1)
    frame = pd.DataFrame(codes)
    for name in incomplete:
        rates = expit(rng.normal(0, 1, 6))[codes["x"]]
        frame[name] = frame[name].mask(rng.random(size) < 0.4 * rates / rates.mean())
    return frame, incomplete


@pytest.mark.parametrize(("seed", "size", "is_table"), [(1292, 200, True), (191, 60, False)])
def test_a_case_that_decides_its_own_completion_leaves_the_bootstraps_sd(seed, size, is_table):
    """In these samples, one case with a blank and a rare answer leaves EM's fit no curvature."""
    (frame, incomplete), copies = sparse_survey(seed, size), 40
    levels = {name: sorted(frame[name].dropna().unique()) for name in frame}
    edges = [(a, b) for at, b in enumerate(frame) for a in list(frame)[max(at - 3, 0) : at]]

    def summary(rows):
        kind, layout = (bp.IncompleteTable, [*frame]) if is_table else (bp.IncompleteNetwork, edges)
        fit = kind(rows, layout, levels=levels).fit(draws=100, random_seed=1)
        return pd.concat(map(fit.summary, incomplete))

    resamples = (frame.sample(size, replace=True, random_state=at) for at in range(copies))
    means = [summary(rows)["mean"] for rows in resamples]
    ratio = summary(frame)["sd"] / np.std(means, axis=0)
    assert_allclose(np.log(ratio), 0, atol=4 / np.sqrt(2 * copies))
