"""The laws of tables and networks, on random data of 20 to 20,000 cases.

Each seed is one study: its size, variables and blanks, a mechanism, and perhaps a design.
"""

from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_less
from scipy.special import expit, softmax

import bayesprior as bp

pytestmark = [
    pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning"),
    pytest.mark.filterwarnings("ignore:The group .* lies in fewer than"),
    pytest.mark.filterwarnings("ignore:.*conflict"),
]

SIZES = (20, 60, 200, 2_000, 20_000)
SETTINGS = list(product(SIZES, ("MAR", "odds", "shares"), (False, True)))
ODDS = 3
# A case also changes how the blanks like it are filled, so it is worth more than 1 / n.
CASES_WORTH = 3


def seeds(rounds=2):
    """Every setting in each round. A few of the first round are quick enough for any run."""
    return [
        pytest.param(seed, marks=[] if seed < len(SETTINGS) and seed % 7 == 0 else pytest.mark.long)
        for seed in range(rounds * len(SETTINGS))
    ]


class Study(NamedTuple):
    frame: pd.DataFrame
    levels: dict[str, list[Any]]
    edges: list[tuple[str, str]]
    kind: str
    design: dict[str, str]

    @property
    def stated(self):
        shares = dict(zip(self.levels["y"], softmax(range(len(self.levels["y"]))), strict=True))
        odds = {self.levels["y"][0]: ODDS}
        return {"MAR": {}, "odds": {"odds": {"y": odds}}, "shares": {"shares": {"y": shares}}}[
            self.kind
        ]

    @property
    def mechanism(self):
        return bp.MNAR(**self.stated) if self.stated else bp.MAR()

    def data(self, which, frame=None, **options):
        frame = self.frame if frame is None else frame
        options |= {"levels": self.levels, **self.design}
        if which == "table":
            return bp.IncompleteTable(frame, [n for n in frame if n in self.levels], **options)
        return bp.IncompleteNetwork(frame, self.edges, **options)

    def fit(self, which, frame=None, draws=250, **options):
        return self.data(which, frame, **options).fit(self.mechanism, draws=draws, random_seed=1)

    def one_case(self, given=None):
        """The share of each group that its heaviest kind of case holds, among the complete ones."""
        frame = self.frame.dropna(subset=["y", *([given] if given else [])])
        if given is None:
            return self.frame["w"].max() / frame["w"].sum()
        totals = frame.groupby(given)["w"].sum().reindex(self.levels[given], fill_value=0)
        return (self.frame["w"].max() / totals.clip(1)).to_numpy().repeat(len(self.levels["y"]))


def study(seed):
    """A random network over x, perhaps others, and y. Blanks depend on x, which has none."""
    rng = np.random.default_rng(seed)
    size, kind, is_survey = SETTINGS[seed % len(SETTINGS)]
    names = ["x", *"abc"[: rng.integers(4)], "y"]
    edges = [pair for pair in combinations(names, 2) if pair[0] == "x" or rng.random() < 0.6]
    codes, levels, frame = {}, {}, pd.DataFrame(index=range(size))
    for name in names:
        count = rng.choice([2, 3, 4, 6] if name != "y" else [2, 2, 3, 5])
        logits = rng.gumbel(size=(size, count)) + rng.normal(0, 0.4, count)
        for parent in (parent for parent, child in edges if child == name):
            logits += rng.normal(0, 0.6, (len(levels[parent]), count))[codes[parent]]
        codes[name] = logits.argmax(axis=1)
        levels[name] = list(range(count)) if rng.random() < 0.5 else list("pqrstu"[:count])
        rate = expit(rng.normal(-1.5, 0.5, 6))[codes["x"]] * (name == "y" or rng.random() < 0.5)
        blank = (rng.random(size) < rate * (name != "x")) | (name == "y") * (frame.index == 0)
        frame[name] = pd.Series(np.array(levels[name], dtype=object)[codes[name]]).mask(blank)
    frame["w"] = rng.uniform(1, 2, size) if is_survey else 1.0
    frame["cluster"] = np.arange(size) % min(size // 2, 40)
    frame["stratum"] = frame["cluster"] % 2
    design = {"survey_weights": "w", "strata": "stratum", "clusters": "cluster"}
    return Study(frame, levels, edges, kind, design if is_survey else {})


def neighbours(one, rng):
    """The frame with one case more, one more that lacks x, and one answer fewer."""
    frame = one.frame
    whole = frame.dropna().sample(1, random_state=rng)
    yield pd.concat([frame, whole], ignore_index=True)
    yield pd.concat([frame, whole.assign(x=None)], ignore_index=True)
    for name in ("y", rng.choice(list(one.levels)[:-1])):
        yield frame.assign(**{name: frame[name].mask(frame.index == whole.index[0])})


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("seed", seeds())
def test_law_1_one_case_moves_an_estimate_by_about_what_it_is_worth(seed, which):
    one = study(seed)
    before = one.fit(which)
    for frame in neighbours(one, np.random.default_rng(seed)):
        after = one.fit(which, frame)
        for given in (None, "x"):
            moved = abs(after.summary("y", given)["mean"] - before.summary("y", given)["mean"])
            assert_array_less(moved, CASES_WORTH * one.one_case(given))


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("seed", seeds(1))
def test_law_1_one_case_moves_a_tipping_point_likewise(seed, which):
    one = study(seed)
    data, level = one.data(which), one.levels["y"][0]

    def share_at(odds):
        return data.sensitivity("y", level, odds={"y": {level: [odds]}}).table["mean"].iloc[0]

    threshold = share_at(2)
    assert data.tipping_point("y", level, threshold=threshold).odds == pytest.approx(2, rel=1e-4)
    for frame in neighbours(one, np.random.default_rng(seed)):
        tip = one.data(which, frame).tipping_point("y", level, threshold=threshold)
        moved = abs(share_at(tip.odds) - threshold) if tip.odds else abs(tip.estimate - threshold)
        assert moved < CASES_WORTH * one.one_case()


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("seed", seeds())
def test_law_2_a_share_is_the_same_however_it_is_asked_for(seed, which):
    one = study(seed)
    fit = one.fit(which, draws=1000)
    found = fit.summary("y", "x")
    room = one.one_case("x") + 4 * found["sd"].to_numpy() / np.sqrt(4000)

    joint = fit.probability(["x", "y"])
    tables = fit.idata["posterior"]
    if which == "table":
        stored = tables.get("probability", joint)
        stored = stored.sum([name for name in stored.dims[2:] if name not in "xy"])
    else:
        stored = tables["p_x"]
        for name in list(one.levels)[1:]:
            stored = stored * tables[f"p_{name}"]
        stored = stored.sum([name for name in one.levels if name not in "xy"])
    for draws in (fit.probability("y", "x"), joint, stored.transpose(..., "x", "y")):
        means = (draws / draws.sum("y")).mean(("chain", "draw")).to_numpy().ravel()
        assert_array_less(abs(means - found["mean"]), room)

    stated = {
        kind: {"y": {level: [value] for level, value in list(own["y"].items())}}
        for kind, own in (one.stated or {"odds": {"y": {one.levels["y"][0]: 1}}}).items()
    }
    grid = one.data(which).sensitivity("y", given="x", **stated).table
    # A network's summary comes from draws of its tables, and a table's needs none.
    for column, slack in [("mean", 0), ("sd", 0.05)]:
        gap = abs(grid[column].to_numpy() - found[column])
        assert_array_less(gap, room + slack * found["sd"] if which == "network" else 1e-5)


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("seed", seeds(1))
def test_law_2_imputed_copies_average_to_the_estimate(seed, which):
    one, copies = study(seed), 40
    shares = [
        copy.groupby("y")["w"].sum().reindex(one.levels["y"], fill_value=0) / copy["w"].sum()
        for copy in one.data(which).impute(one.mechanism, copies, random_seed=1)
    ]
    gap = abs(np.mean(shares, axis=0) - one.fit(which).summary("y")["mean"])
    assert_array_less(gap, one.one_case() + 4 * np.std(shares, axis=0) / np.sqrt(copies))


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("cases", [20, 20_000])
def test_law_2_the_model_has_the_prior_of_the_fit(which, cases):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(cases, 2)), columns=["x", "y"])
    frame["y"] = frame["y"].mask(frame.index % 5 == 0)
    one = Study(frame, {"x": [0, 1], "y": [0, 1]}, [("x", "y")], "MAR", {})
    assert one.fit(which, draws=5).prior.startswith("Prior: learnt")
    assert any(rv.name.endswith("coefficients") for rv in one.data(which).model().free_RVs)


@pytest.mark.parametrize("seed", seeds())
def test_law_3_a_tables_shares_lie_within_their_bounds(seed):
    one = study(seed)
    fit, names = one.fit("table", draws=5), list(one.levels)
    for query in [("y",), ("y", "x"), ("y", names[:-1]), ("x", "y"), (names[-2:],)]:
        found = fit.summary(*query)
        assert_array_less(found["bound_lower"] - 1e-9, found["mean"])
        assert_array_less(found["mean"], found["bound_upper"] + 1e-9)
        assert not found.attrs["modelled"]


@pytest.mark.parametrize("seed", seeds(1))
def test_law_3_with_no_blanks_they_are_the_samples(seed):
    one = study(seed)._replace(kind="MAR")
    one = one._replace(frame=one.frame.ffill().bfill())
    fit, given = one.fit("table", draws=5), list(one.levels)[:-1]
    found = fit.summary("y", given)["mean"]
    cells = one.frame.groupby([*given, "y"])["w"].sum().reindex(found.index, fill_value=0)
    totals = cells.groupby(given).transform("sum")
    gap = abs(found - cells / totals)[totals > 0]
    assert_array_less(gap, one.frame["w"].max() / totals[totals > 0])
    if len(given) > 1:
        between = {"x": one.levels["x"][:2]}
        gap = fit.contrast_summary("y", one.levels["y"][0], between, adjust=given[1])
        assert gap.attrs["modelled"]


@pytest.mark.parametrize("which", ["table", "network"])
@pytest.mark.parametrize("seed", seeds(1))
def test_law_4_rows_or_counts_in_any_order(seed, which):
    one = study(seed)
    expected = one.fit(which, draws=5).mode("y", "x")
    shuffled = one.frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    counted = shuffled.value_counts(dropna=False).reset_index()
    one = one._replace(edges=one.edges[::-1])
    for fit in (one.fit(which, shuffled, 5), one.fit(which, counted, 5, count="count")):
        assert_allclose(fit.mode("y", "x"), expected, atol=0.01 * one.one_case())


@pytest.mark.parametrize("seed", seeds(1))
def test_law_4_a_saturated_network_is_its_table(seed):
    one = study(seed)
    names = list(one.levels)[:2] + ["y"] * (len(one.levels) > 2)
    levels = {name: one.levels[name] for name in names}
    one = one._replace(levels=levels, edges=list(combinations(names, 2)))
    # Rows that share a total of 1 in each node make the table's own Dirichlet prior.
    rows = np.cumprod([1, *map(len, levels.values())])
    priors = [(1, dict(zip(names, (1 / rows).tolist(), strict=False)))]
    if one.frame.dropna().value_counts(names[:-1]).min() >= 100:
        priors.append((None, None))
    for pair in priors:
        table, network = (
            one.fit(which, draws=1000, prior=prior).summary("y", "x")
            for which, prior in zip(("table", "network"), pair, strict=True)
        )
        # Samplers may have as few as 400 effective draws.
        # Each has its own pseudo-case, and only the network's rows are shrunk.
        sampled = 4 * table["sd"] * np.sqrt(2 / 400) * (pair[0] is not None)
        room = CASES_WORTH * one.one_case("x") + sampled
        assert_array_less(abs(table["mean"] - network["mean"]), room)


def sampled_seeds():
    """Every setting up to 2,000 cases, as a chain's time follows the blanks."""
    return [seed for seed in seeds(1) if SETTINGS[seed.values[0]][0] < 20_000]


@pytest.mark.parametrize("seed", sampled_seeds())
def test_the_laws_hold_across_the_change_to_sampled_completions(seed):
    one = study(seed)
    listed, drawn = (
        one.data("table").fit(one.mechanism, method, draws=500, random_seed=1)
        for method in ("laplace", "augmentation")
    )
    for given in (None, "x"):
        expected, found = listed.summary("y", given), drawn.summary("y", given)
        room = one.one_case(given) + 4 * expected["sd"] / np.sqrt(drawn.diagnostics.ess)
        assert_array_less(abs(found["mean"] - expected["mean"]), room)
        assert_array_less(
            abs(found["sd"] - expected["sd"]), one.one_case(given) + 0.1 * expected["sd"]
        )
        assert_array_less(found["bound_lower"] - 1e-9, found["mean"])
        assert_array_less(found["mean"], found["bound_upper"] + 1e-9)


def with_numbers(one, frame=None):
    """The table with a skewed measurement, blank for a quarter of the cases."""
    rng, size = np.random.default_rng(0), len(one.frame)
    scores = pd.Series(np.exp(rng.normal(pd.factorize(one.frame["x"], sort=True)[0] / 3, 0.5)))
    frame = (one.frame if frame is None else frame).assign(v=scores.mask(rng.random(size) < 0.25))
    return one.data("table", frame, numeric="v")


@pytest.mark.parametrize("seed", sampled_seeds())
def test_laws_1_2_and_4_with_a_numeric_variable(seed):
    one = study(seed)
    one = one._replace(design={"survey_weights": "w"} if one.design else {})

    def estimates(frame=None):
        fit = with_numbers(one, frame).fit(one.mechanism, draws=250, random_seed=1)
        return pd.concat([fit.summary("y"), fit.mean_summary("v")])

    before = estimates()
    spans = np.append(
        np.ones(len(one.levels["y"])), before["sd"].iloc[-1] * np.sqrt(len(one.frame))
    )
    room = CASES_WORTH * one.one_case() * spans + 4 * before["sd"] * np.sqrt(2 / 250)
    shuffled = one.frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    for frame in (shuffled, *list(neighbours(one, np.random.default_rng(seed)))[1:3]):
        assert_array_less(abs(estimates(frame)["mean"] - before["mean"]), room)

    copies = with_numbers(one).impute(one.mechanism, 40, random_seed=1)
    averages = [
        [
            np.average(values, weights=copy["w"])
            for values in (*(copy["y"] == level for level in one.levels["y"]), copy["v"])
        ]
        for copy in copies
    ]
    room = one.one_case() * spans + 4 * np.std(averages, axis=0) * np.sqrt(1 / 30 + 1 / 250)
    assert_array_less(abs(np.mean(averages, axis=0) - before["mean"]), room)
