import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bayesprior.core.convergence import diagnose


@pytest.mark.parametrize("draws", [9, 50, 1001])
@pytest.mark.parametrize("correlation", [-0.6, 0, 0.9, 0.999])
@pytest.mark.parametrize("decimals", [0, 9])
def test_the_gates_figures_are_arvizs(draws, correlation, decimals):
    noise = np.random.default_rng(draws).normal(size=(3, draws))
    chains = lfilter([1], [1, -correlation], noise).round(decimals)
    found = diagnose(chains[..., None])
    assert found.r_hat == pytest.approx(float(array_stats.rhat(chains)))
    assert found.ess == pytest.approx(float(array_stats.ess(chains)))
