"""Every long call heeds its time limit, and absurd requests are refused before any work."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesprior as bp
from bayesprior.core import deadline, progress
from benchmarks.model_problems import incomplete_model

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(RNG.integers(3, size=(200, 4)), columns=list("abcd"))
FRAME = FRAME.mask(RNG.random(FRAME.shape) < 0.2)
EDGES = [("a", "d"), ("b", "d"), ("c", "d")]
ODDS = {"d": {0: [1, 2]}}


def model(observed=(1.0, 2.0)):
    with incomplete_model() as found:
        pm.Normal("y", pm.Normal("mu", 0, pm.Data("scale", 1.0)), 1, observed=observed)
    return found


def table(**options):
    return bp.IncompleteTable(FRAME, list("abcd"), **options)


def network(**options):
    return bp.IncompleteNetwork(FRAME, EDGES, **options)


def trial():
    return bp.IncompleteModel(model([1, 2, np.nan]))


def on_threads(**options):
    with ThreadPoolExecutor(1) as pool:
        bp.select_prior({"a": model()}, executor=pool, **options)


CALLS = {
    "evidence": lambda **k: bp.log_evidence(model(), **k),
    "select": lambda **k: bp.select_prior({"a": model(), "b": model()}, **k),
    "executor": on_threads,
    "sweep": lambda **k: bp.sweep_prior(model(), {"scale": [1, 2]}, **k),
    "maximize": lambda **k: bp.maximize_evidence(model(), {"scale": (1, 2)}, **k),
    "contaminate": lambda **k: bp.contaminate(model(), "mu", **k),
    "model fit": lambda **k: trial().fit(**k),
    "model bounds": lambda **k: trial().bounds("mu", {"y": (0, 1)}, **k),
    "table fit": lambda **k: table().fit(**k),
    "table gibbs": lambda **k: table(prior=1).fit(**k),
    "table average": lambda **k: table().average([bp.MAR()], **k),
    "table impute": lambda **k: table().impute(**k),
    "table mode": lambda **k: table(prior=1).mode("d", **k),
    "table grid": lambda **k: table().sensitivity("d", 0, odds=ODDS, **k),
    "table tipping": lambda **k: table().tipping_point("d", 0, **k),
    "network fit": lambda **k: network().fit(**k),
    "network gibbs": lambda **k: network(prior=1).fit(**k),
    "network em": lambda **k: network(prior=1).em(**k),
    "network grid": lambda **k: network().sensitivity("d", 0, odds=ODDS, **k),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_stops_when_its_time_is_up(name):
    with pytest.raises((bp.EvidenceError, bp.ConvergenceError), match="Raise `timeout`"):
        CALLS[name](timeout=1e-9)
    with pytest.raises(ValueError, match="timeout must be"):
        CALLS[name](timeout=-1)


class Clock:
    """A second passes at each look, so that a test counts the looks and times nothing."""

    now = 0

    def monotonic(self):
        self.now += 1
        return self.now


@pytest.mark.parametrize("name", ["sweep", "maximize", "contaminate"])
def test_the_limit_is_for_all_the_fits_together(monkeypatch, name):
    CALLS[name](random_seed=1)  # a first call also checks the model
    monkeypatch.setattr(deadline, "time", clock := Clock())
    CALLS[name](timeout=10**9, random_seed=1)
    needed, clock.now = clock.now, 0
    with pytest.raises(bp.EvidenceError, match="Raise `timeout`"):
        CALLS[name](timeout=0.7 * needed, random_seed=1)


def test_a_long_call_says_what_it_is_doing_on_one_display(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_SECONDS_A_LINE", 0.01)
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    with progress.progress("Outer", True, None), progress.progress("Inner", True, None):
        progress.report("EM\x1b[2J")
        while "EM" not in log.getvalue():
            time.sleep(0.01)
    assert log.getvalue().startswith("Outer, ")
    assert "Inner" not in log.getvalue()
    assert "\x1b" not in log.getvalue()


@pytest.mark.parametrize("name", ["evidence", "sweep", "model fit", "table fit", "network fit"])
def test_a_billion_draws_are_refused(name):
    with pytest.raises(ValueError, match="the limit is"):
        CALLS[name](draws=10**9)


def test_draws_and_copies_that_would_fill_the_memory_are_refused():
    with pytest.raises(ValueError, match="Lower `draws`"):
        bp.IncompleteModel(model([1, *[np.nan] * 999])).fit(draws=10**6)
    with pytest.raises(bp.DataError, match="copies would pass the limit"):
        table().impute(copies=10**9)


@pytest.mark.parametrize("threshold", [np.nan, np.inf, "0"])
def test_a_threshold_is_a_finite_number(threshold):
    with pytest.raises(ValueError, match="threshold must be"):
        trial().sensitivity("mu", shift={"y": [0, 1]}, threshold=threshold)
    with pytest.raises(ValueError, match="threshold must be"):
        trial().tipping_point("mu", shift="y", threshold=threshold)


def test_blanks_depend_only_on_what_exists():
    for call in (lambda t: t.fit(bp.MAR(on=["nope"])), lambda t: t.impute(on="nope")):
        with pytest.raises(bp.DataError, match="Unknown covariate 'nope'"):
            call(trial())
