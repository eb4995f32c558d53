"""Variables may have the names that results use for their own dimensions and columns."""

import pandas as pd
import pytest

import bayesprior as bp


@pytest.mark.long
@pytest.mark.parametrize("kind", ["table", "network"])
@pytest.mark.parametrize(
    ("x", "y"), [("chain", "draw"), ("sample", "__sample__"), ("share", "cases")]
)
def test_the_numbers_do_not_depend_on_the_names(kind, x, y, tmp_path):
    def numbers(x, y):
        frame = pd.DataFrame({x: [*"aabbab"], y: ["u", "v", "u", None, None, "v"]})
        if kind == "table":
            data = bp.IncompleteTable(frame, [x, y])
        else:
            data = bp.IncompleteNetwork(frame, [(x, y)])
        assert y in repr(data)
        assert data.model().free_RVs
        assert bp.plot_patterns(data).axes
        data.fit(draws=20, random_seed=1).save(tmp_path / "a.nc")
        draws = bp.load(tmp_path / "a.nc").probability(y, x)
        return [*draws.mean(("chain", "draw")).values.flat, *data.patterns()["cases"]]

    assert numbers(x, y) == pytest.approx(numbers("x", "y"))


@pytest.mark.parametrize("seed", [-1, 1.5, "one"])
def test_a_bad_seed_is_named(seed):
    table = bp.IncompleteTable(bp.datasets.chile(), ["sex", "vote"], count="count")
    for call in (table.fit, table.impute):
        with pytest.raises((ValueError, TypeError), match="random_seed must be"):
            call(random_seed=seed)
