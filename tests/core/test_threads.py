"""Work in threads changes neither the draws nor anything global."""

import logging
import signal
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import bayesprior as bp
from bayesprior.core import threads

FRAME = pd.DataFrame(
    {"x": [*"是是否否是否", None] * 5, "y": ["u", "v", "u", None, None, *"vv"] * 5}
)
DATA = {
    "table": lambda: bp.IncompleteTable(FRAME, ["x", "y"]),
    "network": lambda: bp.IncompleteNetwork(FRAME, [("x", "y")]),
}


def set_clock(monkeypatch, seconds_a_piece):
    clock = SimpleNamespace(monotonic=count(step=seconds_a_piece).__next__)
    monkeypatch.setattr(threads, "time", clock)


@pytest.mark.parametrize("seconds", [0, 1])
@pytest.mark.parametrize("thin", [1, 6, 80])
def test_pieces_give_each_draw_its_sweeps_and_stay_short(monkeypatch, seconds, thin):
    set_clock(monkeypatch, seconds)
    done, pieces = np.zeros(50), list(threads.pieces(50, thin))
    for rows, sweeps in pieces:
        done[rows] += sweeps
    assert (done == thin).all()
    assert len(pieces) == 50 * thin if seconds else len(pieces) < 20


@pytest.mark.parametrize("kind", DATA)
def test_the_machines_speed_does_not_change_the_draws(monkeypatch, kind):
    draws = []
    for seconds in (0, 1):
        set_clock(monkeypatch, seconds)
        fit = DATA[kind]().fit(method="gibbs", draws=100, cores=1, random_seed=1)
        draws.append(fit.probability("x"))
    np.testing.assert_array_equal(*draws)


def global_state():
    return (
        list(warnings.filters),
        logging.getLogger("pymc").level,
        pytensor.config.mode,
        pd.get_option("display.unicode.east_asian_width"),
        matplotlib.rcParams["savefig.bbox"],
        (sys.stdout, sys.stderr),
    )


def test_threads_leave_nothing_global_changed():
    odds = bp.MNAR(odds={"y": {"u": pm.LogNormal.dist(0, 0.5)}})
    jobs = [
        lambda: DATA["table"]().model(odds),
        lambda: DATA["network"]().model(),
        lambda: repr(DATA["table"]().fit(odds, "collapse", draws=50, random_seed=1)),
        lambda: repr(DATA["network"]().fit(method="collapse", draws=50, random_seed=1).summary),
        lambda: bp.MixturePrior([(2, 3)], family="beta").components,
    ]
    for job in jobs:  # what a dependency does as it is imported is not in question
        job()
    before = global_state()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda job: job(), jobs * 4))
    assert global_state() == before


@pytest.mark.skipif(sys.platform == "win32", reason="signals cannot be sent to a thread")
def test_an_interrupt_does_not_wait_for_work_that_cannot_be_divided():
    released, ended = threading.Event(), threading.Event()

    def work():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        released.wait(60)
        ended.set()

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threads.result_of(ThreadPoolExecutor(1).submit(work))
        assert not ended.is_set()
    finally:
        released.set()
        signal.signal(signal.SIGUSR1, before)
