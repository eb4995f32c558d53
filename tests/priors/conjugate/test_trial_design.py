import numpy as np
import pytest
from scipy import integrate, stats

import bayesprior as bp

HISTORICAL = bp.MixturePrior(
    [
        (33.9513487, 103.0146367),
        (19.4400089, 41.5205219),
        (12.2692310, 55.9202833),
        (2.2521243, 5.4812202),
    ],
    [0.4612914, 0.1917812, 0.1893896, 0.1575378],
    family="beta",
)
TREATMENT = bp.MixturePrior([(0.5, 1)], family="beta")


def single(family, *parameters):
    return bp.MixturePrior([parameters], family=family)


@pytest.mark.parametrize(
    ("vague", "n", "expected"),
    [
        (0, (24, 6), [0.01974, 0.36757, 0.66574, 0.88876, 0.80323]),
        (0.2, (24, 6), [0.01795, 0.18992, 0.17285, 0.76990, 0.70363]),
        (0.2, (60, 30), [0.02750, 0.14041, 0.05790, 0.98671, 0.89593]),
    ],
)
def test_the_designs_for_ankylosing_spondylitis(vague, n, expected):
    design = bp.TrialDesign(TREATMENT, HISTORICAL.robustify(vague), n=n)
    powers = design.power([0.25, 0.5, 0.75, 0.6], [0.25, 0.5, 0.75, 0.25])
    found = [*powers, design.success(single("beta", 12, 8), HISTORICAL)]
    np.testing.assert_allclose(found, expected, atol=6e-6)


@pytest.mark.parametrize(("alternative", "by"), [("greater", -0.1), ("less", 0.15), ("less", 0)])
@pytest.mark.parametrize("shape", [0.5, pytest.param(0.01, marks=pytest.mark.long)])
def test_the_boundary_is_where_each_trial_would_be_decided(alternative, by, shape):
    prior = single("beta", shape, shape)
    design = bp.TrialDesign(prior, HISTORICAL, (5, 3), 0.8, by, alternative=alternative)
    above = np.array(
        [
            [
                prior.update(successes=ours, trials=5).probability_greater(
                    HISTORICAL.update(successes=theirs, trials=3), by
                )
                for ours in range(6)
            ]
            for theirs in range(4)
        ]
    )
    wins = (above if alternative == "greater" else 1 - above) > 0.8
    end = min if alternative == "greater" else max
    expected = [end(np.flatnonzero(row), default=np.nan) for row in wins]
    np.testing.assert_array_equal(design.boundary, expected)
    power = stats.binom.pmf(range(4), 3, 0.3) @ wins @ stats.binom.pmf(range(6), 5, 0.4)
    assert design.power(0.4, 0.3) == pytest.approx(power)


def test_vague_normal_priors_give_the_z_test():
    vague = single("normal", 0, 1e6)
    design = bp.TrialDesign(vague, vague, (80, 10), 0.975, by=-1, sigma=(3, 5))
    se, effects = np.sqrt(9 / 80 + 25 / 10), np.array([-1, 0, 4])
    truth = stats.norm.cdf((effects + 1) / se - stats.norm.ppf(0.975))
    np.testing.assert_allclose(design.power(100 + effects, 100), truth, atol=1e-7)
    assurance = stats.norm.sf(se * stats.norm.ppf(0.975) - 1, 2, np.sqrt(se**2 + 1 + 4))
    found = design.success(single("normal", 5, 1), single("normal", 3, 2))
    assert found == pytest.approx(assurance, abs=1e-7)
    one_arm = bp.TrialDesign(vague, n=9, prob=0.95, by=2, sigma=3, alternative="less")
    assert one_arm.boundary == pytest.approx(2 - stats.norm.ppf(0.95))
    assert one_arm.power(2) == pytest.approx(0.05)


def test_event_rates_against_the_beta_form_of_a_ratio_of_gammas():
    design = bp.TrialDesign(
        single("gamma", 1, 0.5), single("gamma", 8, 4), (12.5, 6), 0.9, alternative="less"
    )
    ours, theirs = np.arange(90)[:, None], np.arange(70)
    wins = stats.beta.cdf(13 / (13 + 10), 1 + ours, 8 + theirs) > 0.9
    power = (wins * stats.poisson.pmf(ours, 12.5 * 1.2) * stats.poisson.pmf(theirs, 6 * 2)).sum()
    assert design.power(1.2, 2) == pytest.approx(power, abs=1e-8)
    assert design.boundary[12] == wins[:, 12].sum() - 1


def test_a_control_arm_with_no_patients_rests_on_its_prior():
    design = bp.TrialDesign(TREATMENT, HISTORICAL, (24, 0))
    least = int(design.boundary.item())
    chances = [
        TREATMENT.update(successes=k, trials=24).probability_greater(HISTORICAL)
        for k in (least - 1, least)
    ]
    assert chances[0] < 0.95 < chances[1]
    np.testing.assert_allclose(design.power(0.5, [0, 1]), stats.binom.sf(least - 1, 24, 0.5))


def test_the_weight_at_which_success_is_lost():
    treated, data = TREATMENT.update(successes=14, trials=24), {"successes": 1, "trials": 6}
    weight = HISTORICAL.tipping_weight(treated, prob=0.975, **data)
    assert weight == pytest.approx(0.7016, abs=5e-5)
    at_weight = treated.probability_greater(HISTORICAL.robustify(weight).update(**data))
    assert at_weight == pytest.approx(0.975)
    assert HISTORICAL.tipping_weight(treated, prob=0.9, **data) is None
    assert HISTORICAL.tipping_weight(treated, prob=0.999, **data) == 0
    adults = single("normal", -1, 0.2)
    weight = adults.tipping_weight(alternative="less", sigma=4, mean=-0.7, se=0.6)
    children = adults.robustify(weight, sigma=4).update(mean=-0.7, se=0.6)
    assert children.cdf(0) == pytest.approx(0.975)


def test_quantiles_of_a_difference():
    found = single("normal", 3, 3).difference_ppf(single("normal", 1, 4), [0.025, 0.5])
    np.testing.assert_allclose(found, stats.norm.ppf([0.025, 0.5], 2, 5))
    treated = TREATMENT.update(successes=14, trials=24)
    low = treated.difference_ppf(HISTORICAL, 0.025)
    below = integrate.quad(lambda y: HISTORICAL.pdf(y) * treated.cdf(y + low), 0, 1)[0]
    assert below == pytest.approx(0.025, abs=1e-7)
    assert treated.difference_ppf(HISTORICAL, [0, 1]).tolist() == [-1, 1]


def test_designs_and_mixtures_are_saved_and_frozen(tmp_path):
    design = bp.TrialDesign(TREATMENT, HISTORICAL.update(successes=1, trials=6), n=(24, 6))
    for result in (design, design.control):
        result.save(tmp_path / "result.nc")
        assert repr(bp.load(tmp_path / "result.nc")) == repr(result)
    with pytest.raises(AttributeError):
        design.prob = 0.9


def test_mistakes_are_named():
    normal = single("normal", 0, 1)
    for arguments, message in [
        ((TREATMENT, normal, (5, 5)), "one family"),
        ((TREATMENT, HISTORICAL, (5, 5, 5)), "each of 2"),
        ((TREATMENT, HISTORICAL, (5.5, 5)), "whole numbers"),
        ((TREATMENT, HISTORICAL, (0, 5)), "positive"),
        ((TREATMENT, HISTORICAL, 5, 95), "between 0 and 1"),
        ((TREATMENT, None, 5), "the value to beat"),
        ((normal, normal, 5), "sigma="),
    ]:
        with pytest.raises(ValueError, match=message):
            bp.TrialDesign(*arguments)
    with pytest.raises(ValueError, match="from 0 to 1"):
        bp.TrialDesign(TREATMENT, HISTORICAL, 5).power(60, 25)
    with pytest.raises(TypeError, match="2 arm"):
        bp.TrialDesign(TREATMENT, HISTORICAL, 5).power(0.6)


@pytest.mark.parametrize("alternative", ["greater", "less"])
@pytest.mark.parametrize(("n", "rounded"), [(10, 0.403), (50, 0.457)])
def test_a_tie_is_no_success(n, rounded, alternative):
    flat = bp.MixturePrior([(1, 1)], family="beta")
    design = bp.TrialDesign(flat, flat, n, prob=0.5, alternative=alternative)
    expected = (1 - np.sum(stats.binom.pmf(np.arange(n + 1), n, 0.3) ** 2)) / 2
    assert design.power(0.3, 0.3) == pytest.approx(expected)
    assert expected == pytest.approx(rounded, abs=1e-3)


def test_nor_is_a_tie_at_the_usual_level():
    """Two of two against none of two gives 19 / 20 exactly."""
    flat = bp.MixturePrior([(1, 1)], family="beta")
    assert bp.TrialDesign(flat, flat, 2, prob=0.95).power(1, 0) == 0
    assert bp.TrialDesign(flat, flat, 2, prob=0.95, alternative="less").power(0, 1) == 0
    assert bp.TrialDesign(flat, n=1, prob=0.75, by=0.5, alternative="less").power(0) == 0
    assert bp.TrialDesign(flat, flat, 2, prob=0.9499).power(1, 0) == 1
