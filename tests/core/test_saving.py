import subprocess
import sys
from pathlib import Path

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesprior as bp
from bayesprior.core.saving import read_result, write_result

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


def test_damage_anywhere_is_refused(tmp_path):
    write_result(tmp_path / "a.nc", "kind", {}, {"tree": awkward_tree()})
    whole = (tmp_path / "a.nc").read_bytes()
    copies = [whole[:-1], whole[: len(whole) // 2], whole[:-600] + bytes(600), b""]
    for at in [*range(0, len(whole), 97), *range(len(whole) - 60, len(whole))]:
        copies.append(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    for copy in copies:
        (tmp_path / "b.nc").write_bytes(copy)
        with pytest.raises(bp.DataError, match=r"b\.nc .*damaged"):
            read_result(tmp_path / "b.nc")


@pytest.mark.parametrize("name", ["table_gibbs", "table_average", "network_gibbs"])
def test_zeroed_draws_are_refused_in_a_file_with_no_checksum(name, tmp_path):
    whole = (Path(__file__).parents[1] / "format1" / f"{name}.nc").read_bytes()
    (tmp_path / "a.nc").write_bytes(whole)
    with h5netcdf.File(tmp_path / "a.nc", "a") as file:
        draws = next(one for one in file.variables.values() if one.ndim > 2)
        draws[0, 3:9] = 0
    with pytest.raises(bp.DataError, match="damaged"):
        bp.load(tmp_path / "a.nc")


FULL_DISK = """
import resource, signal
import bayesprior as bp
from bayesprior.cli import main

fit = bp.IncompleteNetwork(bp.datasets.chile(), [("sex", "vote")], count="count").fit(draws=50)
bp.datasets.chile().to_csv("chile.csv", index=False)
bp.plot_bounds(fit, "vote")  # Matplotlib may have a cache of fonts to write
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))
for write, path in [(fit.save, "a.nc"), (fit.network.save, "a.nc"), (fit.to_bif, "a.bif")]:
    try:
        write(path)
    except OSError as error:
        print("refused", error.filename)
for output in ["--out a.nc", "--out a.csv", "--plot a.pdf"]:
    assert main(f"bounds chile.csv --target vote --count count {output}".split()) == 1
"""


@pytest.mark.long
def test_a_full_disk_is_an_error_that_leaves_the_old_files(tmp_path):
    pytest.importorskip("resource")
    old = [tmp_path / f"a.{suffix}" for suffix in ("nc", "bif", "csv", "pdf")]
    for path in old:
        path.write_text("old")
    command = [sys.executable, "-B", "-c", FULL_DISK]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("refused a.nc\nrefused a.nc\nrefused a.bif\n")
    assert all(f": '{name}'" in run.stderr for name in ("a.nc", "a.csv", "a.pdf"))
    assert {path.read_text() for path in old} == {"old"}
    assert len(list(tmp_path.iterdir())) == len(old) + 1


def test_a_folder_is_not_replaced(tmp_path):
    with pytest.raises(OSError, match="folder or a device"):
        write_result(tmp_path, "kind", {}, {})


def test_damaged_text_in_an_old_file_does_not_hang_hdf5(tmp_path):
    old = Path(__file__).parents[1] / "format1" / "network.nc"
    whole = old.read_bytes()
    at = whole.index(b"GCOL") + 16  # the first entry of HDF5's heap of text
    (tmp_path / "a.nc").write_bytes(whole[:at] + bytes(64) + whole[at + 64 :])
    assert bp.load(tmp_path / "a.nc").cells.tolist() == bp.load(old).cells.tolist()
