"""Files that commit 246215e saved open for good. They are never written again."""

import json
from pathlib import Path

import pytest

import bayesprior as bp
from tests.format1.readings import readings

FOLDER = Path(__file__).parent
RECORDED = json.loads((FOLDER / "readings.json").read_text(encoding="utf-8"))


def assert_holds(found, recorded, where):
    """Later releases may add entries, but each recorded one must stand."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}, {key}")
    elif isinstance(recorded, list):
        for one, other in zip(found, recorded, strict=True):
            assert_holds(one, other, where)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-9, abs=1e-12, nan_ok=True), where
    else:
        assert found == recorded, where


@pytest.mark.parametrize("name", RECORDED)
def test_opens_whole_and_can_be_saved_again(name, tmp_path):
    result = bp.load(FOLDER / f"{name}.nc")
    assert_holds(readings(result), RECORDED[name], name)
    assert repr(result)
    assert result._repr_html_()
    result.save(tmp_path / "again.nc")
    assert_holds(readings(bp.load(tmp_path / "again.nc")), RECORDED[name], name)
