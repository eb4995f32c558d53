"""Imports run one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"errors", "isolation", "jit", "display", "progress", "saving", "seeds", "datasets"},
    {"evidence"},
    {"priors", "missing"},
    {"cli", "overwriting", "loading", "plots", "__init__", "__main__"},
]
LAYER_OF = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def imported_parts(source):
    package = ".".join(source.parent.relative_to(ROOT).parts)
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for top, part, *_ in (f"{name}.__init__".split(".") for name in names):
            if top == "bayesprior":
                yield part if part in LAYER_OF else "__init__"


def test_no_part_imports_from_above_and_the_halves_keep_apart():
    links = {
        (source.relative_to(ROOT).parts[1].removesuffix(".py"), part)
        for source in ROOT.glob("bayesprior/**/*.py")
        for part in imported_parts(source)
    }
    assert ("priors", "evidence") in links
    assert not {(own, other) for own, other in links if LAYER_OF[other] > LAYER_OF[own]}
    assert not links & {("priors", "missing"), ("missing", "priors")}
