"""Calls change nothing global, even from two threads at once."""

import gc
import logging
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayesprior as bp
from bayesprior.core.isolation import quiet, rare_collections


def test_another_thread_keeps_its_warnings_and_cannot_keep_our_filter():
    before, copied, left = list(warnings.filters), threading.Event(), threading.Event()

    def library():
        with warnings.catch_warnings():
            try:
                with pytest.raises(UserWarning):  # as the tests' own filter asks
                    warnings.warn("the user's", stacklevel=1)
            finally:
                copied.set()
            left.wait()

    with ThreadPoolExecutor(1) as pool:
        with quiet():
            warnings.warn("a dependency's", stacklevel=1)
            other = pool.submit(library)
            copied.wait()
        left.set()
        other.result()
    assert warnings.filters == before


def test_two_threads_leave_the_settings_as_they_were():
    def evidence(scale):
        with pm.Model() as model:
            pm.Normal("y", pm.Normal("mu", 0, scale, shape=3), 1, observed=[0.0] * 3)
        return bp.log_evidence(model, random_seed=1, draws=300)

    def settings():
        ignoring = [f for f in warnings.filters if f[0] == "ignore" and f[2] is Warning]
        return ignoring, logging.getLogger("pymc").level, pytensor.config.mode

    before, scales = settings(), [1.1, 1.2, 1.3, 1.4]
    with ThreadPoolExecutor(2) as pool:
        for scale, found in zip(scales, pool.map(evidence, scales), strict=True):
            truth = 3 * stats.norm.logpdf(0, 0, (1 + scale**2) ** 0.5)
            assert found.value == pytest.approx(truth, abs=5 * found.se)
    assert settings() == before


def test_the_collectors_threshold_is_restored(request):
    request.addfinalizer(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(*(before := (700, 10, 10)))
    with pytest.raises(KeyError), rare_collections():
        with rare_collections():
            pass
        assert gc.get_threshold()[0] > before[0]
        raise KeyError
    assert gc.get_threshold() == before
