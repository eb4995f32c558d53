"""Machine code is reused while all its sources stand, and never needs a folder to write in."""

import importlib
import sys

import pytest
from numba.core import caching

FILES = {
    "constants": "SCALE = 2.0\n",
    "records": "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n",
    "leaf": "from bayesprior.core.jit import inlined\n@inlined\ndef shift(x):\n    return x + 1\n",
    "middle": (
        "from bayesprior.core.jit import compiled\n"
        "from .constants import SCALE\nfrom . import leaf\n"
        "@compiled\ndef scaled(x):\n    return SCALE * leaf.shift(x)\n"
    ),
    "top": (
        "from bayesprior.core.jit import c_callback, compiled\n"
        "from .middle import scaled\nfrom .records import Pair\n"
        "@compiled\ndef first(pair):\n    return scaled(pair.a)\n"
        "@c_callback('float64(float64)')\ndef callback(x):\n    return scaled(x)\n"
    ),
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    (tmp_path / "loops").mkdir()
    for name, text in FILES.items():
        (tmp_path / "loops" / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return tmp_path / "loops"


def run_afresh():
    """The two functions' values, and how many of them came from the cache."""
    try:
        top = importlib.import_module("loops.top")
        values = top.first(top.Pair(1.0, 5.0)), top.callback.ctypes(1.0)
        return values, sum(top.first.stats.cache_hits.values()) + top.callback.cache_hits
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "loops"]:
            del sys.modules[name]


def test_an_edit_to_anything_that_a_function_uses_compiles_it_again(package):
    assert run_afresh() == ((4, 4), 0)
    assert run_afresh() == ((4, 4), 2)
    for name, old, new, values in [
        ("constants", "2.0", "3.0", (6, 6)),
        ("leaf", "x + 1", "x + 2", (9, 9)),
        ("middle", "SCALE * ", "SCALE + ", (6, 6)),
        ("records", "a b", "b a", (10, 6)),
    ]:
        (package / f"{name}.py").write_text(FILES[name].replace(old, new))
        assert run_afresh() == (values, 0)


@pytest.mark.parametrize(
    ("owner", "step"),
    [(caching._CacheLocator, "ensure_cache_path"), (caching.IndexDataCacheFile, "_open_for_write")],
    ids=["no folder", "full disk"],
)
def test_it_runs_where_nothing_can_be_written(package, monkeypatch, owner, step):
    def refuse(*_):
        raise OSError

    monkeypatch.setattr(owner, step, refuse)
    assert run_afresh() == ((4, 4), 0)
