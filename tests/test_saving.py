import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesprior as bp
from bayesprior.saving import read_result, write_result

LABELS = ["<b>x</b>", "$5-$10", "[red]", "=1+1", "a/b", "是", "", 1, None]


def awkward_tree():
    posterior = xr.Dataset(
        {
            "p": (("draw", "level"), np.arange(18.0).reshape(2, 9)),
            "flag": ("draw", [True, False]),
            "scalar": ((), np.float32(1.5)),
            "empty": ("none", np.zeros(0)),
            "by_cell": ("cell", [1, 2]),
        },
        coords={
            "level": np.array(LABELS, dtype=object),
            "day": pd.date_range("2020-01-01", periods=2),
            "name": ["a/b", "是"],
        },
        attrs={"nested": {"none": None, "flag": True}},
    ).assign_coords(
        xr.Coordinates.from_pandas_multiindex(
            pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["row", "column"]), "cell"
        )
    )
    return xr.DataTree.from_dict({"posterior": posterior})


def test_any_labels_and_attributes_survive(tmp_path):
    header = {"labels": LABELS, "limit": float("inf"), "count": np.int64(3)}
    write_result(tmp_path / "a.nc", "kind", header, {"a/b": awkward_tree()})
    kind, found, trees = read_result(tmp_path / "a.nc")
    assert (kind, found) == ("kind", header)
    xr.testing.assert_identical(trees["a/b"], awkward_tree())


def test_a_save_that_fails_midway_leaves_the_old_file(tmp_path):
    write_result(tmp_path / "a.nc", "old", {}, {})
    with pytest.raises(TypeError):  # the header is written after the arrays
        write_result(tmp_path / "a.nc", "new", {(1, 2): "a key JSON lacks"}, {"t": awkward_tree()})
    assert read_result(tmp_path / "a.nc")[0] == "old"
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


def test_a_later_format_is_refused(tmp_path):
    write_result(tmp_path / "a.nc", "fit", {}, {})
    with h5netcdf.File(tmp_path / "a.nc", "a") as file:
        file.attrs["bayesprior_format"] = 99
    with pytest.raises(bp.DataError, match=r"format 99.*Upgrade"):
        bp.load(tmp_path / "a.nc")


def test_other_files_are_refused(tmp_path):
    pd.DataFrame({"x": [1]}).to_pickle(tmp_path / "pickle.nc")
    xr.Dataset({"x": ("n", [1])}).to_netcdf(tmp_path / "plain.nc")
    for name in ("pickle.nc", "plain.nc"):
        with pytest.raises(bp.DataError, match="not saved by bayesprior"):
            bp.load(tmp_path / name)
