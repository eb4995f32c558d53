"""The moves and the interpolation, on plain arrays."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayesprior as bp
from bayesprior.missing.answer.profile import interpolant
from bayesprior.missing.model.candidate import density_of
from bayesprior.missing.model.ensemble import EnsembleState, _fault, equilibrate
from bayesprior.missing.model.grid.lines import WeightedValues
from bayesprior.missing.model.grid.packed import Packed
from bayesprior.missing.model.refit import Mover
from bayesprior.missing.model.sampler.metric import arranged, mean_metric


def moved(with_gradient, starts):
    moving, arrow = arranged([np.array(1), np.arange(2, starts.shape[1])])
    return equilibrate(with_gradient, starts, moving, arrow, 1, 0, str)[0]


def test_each_chain_reaches_its_own_skewed_target_from_afar():
    def log_gamma(rows):
        shape, x = rows.T
        return shape * x - np.exp(x), np.column_stack([0 * x, shape - np.exp(x)])

    rng = np.random.default_rng(1)
    starts = np.column_stack([rng.uniform(2, 30, 2000), rng.normal(-6, 0.3, 2000)])
    shape, x = moved(log_gamma, starts).T
    assert np.array_equal(shape, starts[:, 0])
    assert stats.kstest(stats.gamma.cdf(np.exp(x), shape), "uniform").pvalue > 1e-3


def test_a_ridge_through_hundreds_of_latent_values_is_followed():
    def hierarchy(rows):
        centre, mu, z = rows[:, 0], rows[:, 1], rows[:, 2:] - rows[:, 1:2]
        gradient = np.column_stack([0 * mu, z.sum(axis=1) - 10 * (mu - centre), -z])
        return -5 * (mu - centre) ** 2 - 0.5 * (z**2).sum(axis=1), gradient

    starts = np.random.default_rng(1).normal(size=(400, 352))
    centre, mu = moved(hierarchy, starts)[:, :2].T
    assert stats.kstest((mu - centre) * np.sqrt(10), "norm").pvalue > 1e-3


def test_hundreds_of_values_in_a_random_walk_are_moved_together():
    def walk(rows):
        steps = np.diff(rows, axis=1)
        return -0.5 * (steps**2).sum(axis=1), np.diff(steps, axis=1, prepend=0, append=0)

    starts = np.random.default_rng(1).normal(size=(400, 321)).cumsum(axis=1)
    starts[:, 1:] = starts[::-1, 1:] / 2
    first, last = moved(walk, starts)[:, [0, -1]].T
    assert stats.kstest((last - first) / np.sqrt(320), "norm").pvalue > 1e-3


def test_an_sd_whose_effects_are_pinned_down_is_redrawn_with_them_held():
    effects, rng = np.random.default_rng(0).normal(size=30), np.random.default_rng(1)
    with pm.Model() as model:
        own = pm.HalfNormal("sd", 2) * pm.Normal("offsets", shape=30)
        pm.Normal("y", own, 0.03, observed=effects)
    sds = np.linspace(0.3, 3, 2000)
    logs = stats.norm.logpdf(effects, 0, np.hypot(sds, 0.03)[:, None]).sum(axis=1) - sds**2 / 8
    first = rng.uniform(0.9, 1.1, (1000, 1))
    starts = np.hstack([np.log(first), rng.normal(effects, 0.03, (1000, 30)) / first])
    found = Mover(density_of(model, {}), ["sd", "offsets"], 1)(starts, 1, 0)[0][:, 0]
    levels = np.interp(np.exp(found), sds, special.softmax(logs).cumsum())
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_an_sd_that_may_be_near_0_reaches_both_of_its_tails():
    effects, sds = np.array([0.5, -1.2, 0.3, 1.9, -0.4, 0.1]), np.linspace(0, 12, 6001)
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("sd", 2) * pm.Normal("offsets", shape=6), observed=effects)
    logs = stats.norm.logpdf(effects, 0, np.hypot(sds, 1)[:, None]).sum(axis=1) - sds**2 / 8
    starts = np.random.default_rng(1).normal(0, 0.3, (2000, 7))
    found = Mover(density_of(model, {}), ["sd", "offsets"], 1)(starts, 1, 0)[0][:, 0]
    levels = np.interp(np.exp(found), sds, special.softmax(logs).cumsum())
    assert stats.kstest(levels, "uniform").pvalue > 1e-3


def test_the_metric_of_intercepts_and_slopes_is_their_covariance():
    rng, groups = np.random.default_rng(0), 160
    design = np.hstack([np.ones((3 * groups, 1)), np.kron(np.eye(groups), np.ones((3, 2)))])
    design[:, 2::2] *= rng.uniform(1, 3, (3 * groups, 1))
    order, arrow = arranged([np.arange(1, 1 + 2 * groups).reshape(groups, 2), np.array(0)])
    precision = design[:, order].T @ design[:, order] + np.eye(len(order))
    position = rng.normal(size=(50, len(order)))
    metric = mean_metric(
        lambda x, _: (x[:, 0], -x @ precision), position, -position @ precision, arrow, rng
    )
    root = metric.displacement(np.eye(len(order)))
    assert arrow == (1, 2)
    assert root.T @ root == pytest.approx(np.linalg.inv(precision), abs=1e-8)
    assert metric.force(position) == pytest.approx(position @ root.T)


def test_chains_that_cannot_cross_between_modes_are_refused():
    def two_modes(rows):
        gap = np.abs(rows[:, 1]) - 1000
        return -0.5 * gap**2, np.column_stack([0 * gap, -gap * np.sign(rows[:, 1])])

    starts = np.random.default_rng(1).normal(size=(200, 2))
    starts[:, 1] += np.repeat([-1000, 1000], 100)
    with pytest.raises(bp.ConvergenceError, match="moves too slowly"):
        moved(two_modes, starts)


def test_a_mixtures_errors_count_those_of_its_weights():
    """Of two equal parts, a change in one log weight moves a quarter as much between them."""
    noise = np.tile(stats.norm.ppf((np.arange(40) + 0.5) / 40), 50)  # all batches are alike
    parts = [WeightedValues.plain(noise + centre) for centre in (-5, 5)]
    exact, doubtful = (Packed(Packed.pack(parts, np.array([0, x]))) for x in (0, 0.04))
    assert exact.error(None) == pytest.approx(0, abs=1e-9)
    assert doubtful.error(None) == pytest.approx(10 * 0.01)
    assert doubtful.error_above(0) == pytest.approx(0.01, rel=0.03)


@pytest.mark.parametrize(("memory", "fault"), [(0.0, None), (0.45, (0, "is still drifting"))])
def test_a_drift_within_chance_is_too_much_for_a_slow_coordinate(memory, fault):
    """Among 400 coordinates, chance allows a drift of five standard errors. This one has four."""
    start, end = np.random.default_rng(0).normal(size=(2, 1128, 400))
    end[:, 0] = memory * start[:, 0] + np.sqrt(1 - memory**2) * end[:, 0]
    end[1000:] = end[:128] + np.sqrt(2)  # the twins lie as far apart as independent draws
    change = (end - start)[:1000, 0]
    start[:, 0] += change.mean() + 4 * change.std() / np.sqrt(1000)
    before, after = (EnsembleState(x, -(x**2).sum(axis=1) / 2, -x) for x in (start, end))
    assert _fault(before, after, np.arange(128), np.zeros(1000, bool)) == fault


def test_nodes_are_added_until_a_steep_curve_is_followed():
    noise, calls = stats.norm.ppf((np.random.default_rng(0).permutation(2000) + 0.5) / 2000), []
    points = np.array([(x, y) for y in (0, 1) for x in np.linspace(-4, 4, 41)])

    def fits_at(positions):
        calls.extend(positions)
        draws = (WeightedValues.plain(3 * np.tanh(x) + y + noise) for x, y in points[positions])
        return np.array([[Packed.pack([one])] for one in draws])

    found = Packed(interpolant(fits_at, points, Packed.agree, 400)(points[41:]))
    expected = 3 * np.tanh(points[41:, 0]) + 1
    assert found.mean.ravel() == pytest.approx(expected, abs=0.1)
    assert found.above(0).ravel() == pytest.approx(stats.norm.cdf(expected), abs=0.04)
    assert len(calls) < 82
