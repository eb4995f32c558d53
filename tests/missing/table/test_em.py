import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

from bayesprior import NotIdentifiedWarning
from tests.missing.table.tables import dropout, from_counts, small_tables


def em_step(table, cells):
    filled = np.array(table.prior)
    for codes, count in zip(table.cases.codes, table.cases.counts, strict=True):
        allowed = tuple(slice(None) if code < 0 else code for code in codes)
        filled[allowed] += count * cells[allowed] / cells[allowed].sum()
    return filled / filled.sum()


def estimate(table):
    return table.fit(method="collapse", draws=1).summary(table.variables)["mean"].to_numpy()


@given(small_tables(most_incomplete=12))
@pytest.mark.filterwarnings("ignore::bayesprior.NotIdentifiedWarning")
def test_estimate_is_the_fixed_point_of_em(table):
    cells = estimate(table).reshape(table.prior.shape)
    assert_allclose(em_step(table, cells), cells, rtol=1e-8)


def test_dropout_is_the_fixed_point_of_em():
    table = dropout()
    cells = table.mode(table.variables).to_numpy().reshape(2, 2, 2)
    assert_allclose(em_step(table, cells), cells, rtol=1e-12)


def test_converges_where_em_gains_a_billionth_a_step():
    """The margins are even, so ten complete cases alone decide the association."""
    margins = dict.fromkeys(["0?", "1?", "?0", "?1"], 10**9)
    table = from_counts({"00": 4, "11": 4, "01": 1, "10": 1} | margins, prior=1e-6)
    assert_allclose(estimate(table), [0.4, 0.1, 0.1, 0.4], atol=1e-3)


def test_a_maximum_on_the_boundary_is_reached():
    table = from_counts({"00": 50, "11": 30, "01": 20, "1?": 400, "?0": 100}, prior=1e-6)
    cells = np.full((2, 2), 0.25)
    for _ in range(5000):
        cells = em_step(table, cells)
    assert_allclose(table.mode(["a", "b"]), cells.ravel(), atol=1e-9)


def test_says_what_the_data_do_not_identify():
    table = from_counts({"0?": 300, "1?": 700, "?0": 400, "?1": 600}, prior=1e-6)
    assert_allclose(table.mode("a"), [0.3, 0.7], atol=1e-6)
    assert not table.identified("b", given="a").any()
    with pytest.warns(NotIdentifiedWarning, match="4 of 4") as caught:
        table.mode(["a", "b"])
    assert caught[0].filename == __file__


def test_a_group_where_nobody_answered_is_not_identified():
    table = from_counts({"00": 5, "01": 7, "1?": 9})
    assert table.identified("b", "a").tolist() == [True, True, False, False]
    with pytest.warns(NotIdentifiedWarning, match="alone decides for 43% of the cases"):
        fit = table.fit(random_seed=1)
    with pytest.warns(NotIdentifiedWarning) as caught:
        assert_allclose(fit.mode("b", {"a": 1}), 0.5)
    assert caught[0].filename == __file__


def test_bounds_and_mode_import_no_heavy_library():
    code = """if True:
        import sys, bayesprior as bp
        table = bp.IncompleteTable(bp.datasets.crime_survey(), ["visit_1", "visit_2"], "count")
        table.bounds("visit_2"), table.mode("visit_2"), repr(table)
        heavy = {"pymc", "arviz_stats", "matplotlib", "numba", "xarray", "scipy.stats"}
        print(*heavy & set(sys.modules))
    """
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == ""
