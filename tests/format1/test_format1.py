"""Files that commits 246215e and 767ab13 saved open for good. They are never written again."""

import json
from pathlib import Path

import pytest

import bayesprior as bp
from bayesprior.core.saving import read_result
from bayesprior.loading import _READERS
from tests.format1.readings import readings

FOLDER = Path(__file__).parent
RECORDED = {
    name: found
    for path in sorted(FOLDER.glob("readings_*.json"))
    for name, found in json.loads(path.read_text(encoding="utf-8")).items()
}


def assert_holds(found, recorded, where, rel):
    """Later releases may add entries, but each recorded one must stand."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}, {key}", rel)
    elif isinstance(recorded, list):
        for one, other in zip(found, recorded, strict=True):
            assert_holds(one, other, where, rel)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=rel, abs=1e-12, nan_ok=True), where
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", RECORDED)
def test_opens_whole_and_can_be_saved_again(name, tmp_path):
    result = bp.load(FOLDER / f"{name}.nc")
    # Such a fit answers on demand, by an EM that is run again and stops within its tolerance.
    rel = 1e-5 if isinstance(result, bp.Fit) and result.method == "laplace" else 1e-9
    assert_holds(readings(result), RECORDED[name], name, rel)
    assert repr(result)
    assert result._repr_html_()
    result.save(tmp_path / "again.nc")
    assert_holds(readings(bp.load(tmp_path / "again.nc")), RECORDED[name], name, rel)


def test_every_file_has_its_readings_and_every_kind_a_file():
    assert {path.stem for path in FOLDER.glob("*.nc")} == set(RECORDED)
    assert {read_result(FOLDER / f"{name}.nc")[0] for name in RECORDED} == set(_READERS)
