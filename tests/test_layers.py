"""The shape of the package: imports run one way, and a name means one thing."""

import ast
import subprocess
import sys
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"core", "datasets"},
    {"density"},
    {"evidence"},
    {"priors", "missing"},
    {"cli", "loading", "plots", "__init__", "__main__"},
]
LAYER_OF = {part: level for level, parts in enumerate(LAYERS) for part in parts}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in ROOT.glob("bayesprior/**/*.py")
}


def imported_names(module):
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from (f"{base}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imported_files(module):
    for name in imported_names(module):
        base = name.rpartition(".")[0]
        yield from [n for n in (name, f"{name}.__init__", base, f"{base}.__init__") if n in TREES][
            :1
        ]


IMPORTS = nx.DiGraph((module, other) for module in TREES for other in imported_files(module))


def test_no_part_imports_from_above_and_the_halves_keep_apart():
    links = {(own.split(".")[1], other.split(".")[1]) for own, other in IMPORTS.edges}
    assert ("priors", "evidence") in links
    assert not {(own, other) for own, other in links if LAYER_OF[other] > LAYER_OF[own]}
    assert ("priors", "missing") not in links
    # An incomplete model takes candidate priors, so the halves meet there and nowhere else.
    across = {own for own, other in IMPORTS.edges if other.startswith("bayesprior.priors.")}
    assert not [own for own in across if ".missing." in own and ".missing.model." not in own]


def test_the_folders_of_missing_import_one_way():
    ranks = [{"data"}, {"ask"}, {"factors"}, {"answer"}, {"categorical"}]
    ranks += [{"table", "network", "model"}, {"frames", "restore", "__init__"}]
    rank = {part: level for level, parts in enumerate(ranks) for part in parts}
    inside = [edge for edge in IMPORTS.edges if all(".missing." in name for name in edge)]
    pairs = {(own.split(".")[2], other.split(".")[2]) for own, other in inside}
    assert ("table", "factors") in pairs
    assert not {(own, other) for own, other in pairs if own != other and rank[other] >= rank[own]}


def test_priors_keep_out_of_the_insides_of_the_evidence_and_the_density():
    used = {other for own, other in IMPORTS.edges if own.startswith("bayesprior.priors.")}
    below = {name.removeprefix("bayesprior.") for name in used}
    assert {name for name in below if name.startswith("evidence.")} == {
        "evidence.estimator",
        "evidence.result",
        "evidence.checks.audit",
    }
    assert not [name for name in below if "backend" in name or name.endswith("graph_cache")]


def test_no_files_import_each_other():
    assert not [group for group in nx.strongly_connected_components(IMPORTS) if len(group) > 1]


def test_no_two_types_share_a_name():
    classes = [node for tree in TREES.values() for node in tree.body]
    names = Counter(node.name.lstrip("_") for node in classes if isinstance(node, ast.ClassDef))
    assert not [name for name, count in names.items() if count > 1]


def test_a_folder_can_be_read_at_a_glance():
    files = Counter(module.rpartition(".")[0] for module in TREES if "__" not in module)
    assert not {folder: count for folder, count in files.items() if count > 16}


def test_private_names_of_dependencies_come_through_one_file():
    names = {name for module in TREES for name in imported_names(module)}
    assert not [n for n in names if "._" in n and not n.startswith("bayesprior")]


def test_the_estimators_import_no_pymc():
    modules = [m for m in TREES if m.startswith("bayesprior.evidence.algorithms.")]
    code = f"import sys, {', '.join(modules)}; sys.exit('pytensor' in sys.modules)"
    assert len(modules) > 3
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
