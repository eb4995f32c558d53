"""Writing the Bayesian Interchange Format, for pgmpy, pyAgrum and bnlearn."""

import gzip
import re
import unicodedata
from collections.abc import Sequence
from os import PathLike

import numpy as np

from ....core.errors import DataError
from ....core.saving import replacing
from ...ask.query import unused_name
from ...data.labels import Label
from ...data.read.paths import is_gzipped
from ..structure import Structure

_WRITABLE = re.compile(r'(?:(?!//|/\*)[^\s{}()\[\],;|"])+')
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_INTEGER = re.compile(r"-?[0-9]+")
_KEYWORDS = (
    "default",
    "discrete",
    "network",
    "probability",
    "property",
    "table",
    "type",
    "variable",
)
_SIGNS = {"<": "lt", ">": "gt", "=": "eq", "+": "plus"}


def write_bif(
    structure: Structure, cells: np.ndarray, path: str | PathLike[str], rename: bool
) -> None:
    spell = _respelt if rename else _as_they_are
    names = spell(structure.nodes, are_levels=False)
    levels = [spell(labels, are_levels=True) for labels in structure.levels.values()]
    lines = ["network unknown {", "}"]
    for name, labels in zip(names, levels, strict=True):
        states = f"  type discrete [ {len(labels)} ] {{ {', '.join(labels)} }};"
        lines += [f"variable {name} {{", states, "}"]
    for *parents, node in structure.families:
        table, given = structure.table(cells, node), ", ".join(names[one] for one in parents)
        lines.append(f"probability ( {names[node]}{' | ' * bool(parents)}{given} ) {{")
        for row in np.ndindex(table.shape[:-1]):
            labels = [levels[parent][at] for parent, at in zip(parents, row, strict=True)]
            head = f"({', '.join(labels)})" if parents else "table"
            lines.append(f"  {head} {', '.join(map(repr, table[row].tolist()))};")
        lines.append("}")
    content = "\n".join([*lines, ""]).encode()
    with replacing(path) as scratch:
        scratch.write_bytes(gzip.compress(content) if is_gzipped(scratch) else content)


def _as_they_are(labels: Sequence[Label], are_levels: bool) -> list[str]:
    for text in map(str, labels):
        if not (_WRITABLE.fullmatch(text) and text.isprintable()):
            raise DataError(
                f"BIF cannot hold the {'level' if are_levels else 'node'} name {text!r}: other "
                'programs would split it at a space, a comment mark or one of {}()[],;|". '
                "Pass rename=True to respell such names, or use save(), which keeps them."
            )
    return list(map(str, labels))


def _respelt(labels: Sequence[Label], are_levels: bool) -> list[str]:
    """Distinct names that pyAgrum's grammar accepts; those that it accepts already are kept."""
    kept = {
        text
        for text in map(str, labels)
        if _IDENTIFIER.fullmatch(text) or (are_levels and _INTEGER.fullmatch(text))
    }.difference(_KEYWORDS)
    names: list[str] = []
    for text in map(str, labels):
        if text not in kept:
            plain = "".join(map(_in_ascii, unicodedata.normalize("NFKD", text)))
            plain = re.sub("_+", "_", plain).strip("_")
            plain = plain if _IDENTIFIER.fullmatch(plain) else f"_{plain}"
            text = unused_name(plain, {*kept, *names, *_KEYWORDS})
        names.append(text)
    return names


def _in_ascii(character: str) -> str:
    if character.isalnum():
        return character if character.isascii() else f"u{ord(character):04x}"
    return "" if unicodedata.combining(character) else _SIGNS.get(character, "_")
