"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if PYTHON_BLOCK.search(page.read_text(encoding="utf-8"))
    and page.name != "hypotheses.md"  # priors/test_recipes.py runs it, and checks its values
]
MODULES = [
    ".".join(source.relative_to(ROOT).with_suffix("").parts)
    for source in sorted(ROOT.glob("bayesprior/**/*.py"))
    if ">>> " in source.read_text(encoding="utf-8")
]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_runs(page):
    namespace = {"__name__": "__main__"}
    text = page.read_text(encoding="utf-8")
    for block in PYTHON_BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback gives the line
        exec(compile(padding + block[1], page, "exec"), namespace)


@pytest.mark.parametrize("module", MODULES)
def test_docstrings_give_what_they_show(module):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(module), optionflags=flags)
    assert result.attempted
    assert not result.failed
