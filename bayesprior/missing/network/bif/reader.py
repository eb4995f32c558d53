"""Reading the Bayesian Interchange Format, as bnlearn, pgmpy and pyAgrum write it."""

import re
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ....core.errors import DataError, unknown_choice
from ...data.read.paths import format_suffix, open_text
from ..network import Network, rescaled
from ..structure import Structure, parents_first

_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/
    | "(?P<quoted>[^"\n]*)"
    | (?P<mark>[{}()\[\],;|])
    | (?P<word>(?:(?!//|/\*)[^\s{}()\[\],;|])+)""",
    re.VERBOSE | re.DOTALL,
)
# A property is free text up to a semicolon, so that // in it starts no comment.
_PROPERTY = re.compile(r'(?:"[^"\n]*"|[^;])*+;')
# A property that lacks its semicolon would take in the next statement, which this recognises.
_SWALLOWED_STATEMENT = re.compile(
    r"""\btype\s+discrete\s*\[ | \bprobability\s*\([^)]*\)\s*\{
    | (?:\)|\btable|\bdefault) \s*+ [\d.][\d.eE+-]*+ (?:[\s,]++[\d.][\d.eE+-]*+)++ [\s,]*+;$""",
    re.VERBOSE,
)
_PYAGRUM = "Load it with pyagrum.loadBN, and pass that as the structure or save it as BIF."
_BNLEARN = "Convert it with bnlearn's read.dsc and write.bif."
# Each format's opening text, its suffixes, and the remedy.
_OTHER_FORMATS = {
    "XDSL": (r"<.*<smile", (".xdsl",), _PYAGRUM),
    "XMLBIF": (r"<", (".xml", ".xmlbif", ".bifxml"), f"Give it the suffix .bifxml. {_PYAGRUM}"),
    "Hugin NET": (r"(%[^\n]*+\s++)*(net\s*\{|node\b)", (".net",), _PYAGRUM),
    "GeNIe DSL": (r"net\s", (".dsl",), _PYAGRUM),
    "DSC": (r"belief\s+network", (".dsc",), _BNLEARN),
    "UAI": (r"BAYES\b", (".uai",), _PYAGRUM),
}
_OPENING_CHARACTERS = 1000  # every other format has named itself by then


def read_bif(path: str | PathLike[str], *, encoding: str | None = None) -> Network:
    """Read a network and its tables from a BIF file, which may be gzipped.

    Rows are matched by their labels, in any order. A row that sums to within 0.011 of 1 is taken
    as rounded, and rescaled. Any other fault raises a ``DataError`` that names its line.

    Parameters
    ----------
    path : str or Path
    encoding : str, optional
        Such as "cp1252"; by default UTF-8.

    Examples
    --------
    >>> import bayesprior as bp
    >>> import pathlib, tempfile
    >>> coin = bp.Network({"coin": [0.5, 0.5]}, levels={"coin": ["heads", "tails"]})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     coin.to_bif(pathlib.Path(folder, "coin.bif"))
    ...     bp.read_bif(pathlib.Path(folder, "coin.bif")).levels
    {'coin': ('heads', 'tails')}
    """
    reader = _BifParser(path, encoding)
    structure = reader.structure()
    cells = [reader.table(structure, node).ravel() for node in range(len(structure.nodes))]
    return Network.from_cells(structure, np.concatenate(cells))


def read_structure(path: str | PathLike[str]) -> Structure:
    """The nodes, levels and edges of a BIF file, whatever its numbers are."""
    return _BifParser(path, None).structure()


class _Token(NamedTuple):
    text: str
    line: int
    is_mark: bool
    follows_space: bool


class _TableStatement(NamedTuple):
    """One statement of a probability block."""

    head: str | tuple[str, ...]  # "table", "default" or the parents' labels
    numbers: list[str]
    line: int


class _ProbabilityBlock(NamedTuple):
    parents: tuple[str, ...]
    entries: list[_TableStatement]
    line: int


class _BifParser:
    def __init__(self, path: str | PathLike[str], encoding: str | None) -> None:
        self.path = Path(path).expanduser()
        if format_suffix(self.path) in (".rda", ".rds", ".rdata"):
            raise DataError(
                f"{self.path.name} is an R data file. Save it with bnlearn's write.bif."
            )
        with open_text(self.path, encoding) as file:
            self.text = file.read()
        self.position, self.line = 0, 1
        self.levels: dict[str, tuple[str, ...]] = {}
        self.declared_at: dict[str, int] = {}
        self.blocks: dict[str, _ProbabilityBlock] = {}
        self.tokens = self._scan()
        sections = {
            "network": self._network,
            "variable": self._variable,
            "probability": self._probability,
        }
        for token in self.tokens:
            if token.text not in sections:
                if not self.levels:
                    self._refuse_other_format()
                raise self.fault(unknown_choice("BIF block", token.text, sections))
            sections[token.text]()

    def fault(self, message: str, line: int | None = None) -> DataError:
        return DataError(f"{self.path.name}, line {line or self.line}: {message}")

    def _refuse_other_format(self) -> None:
        start = self.text[:_OPENING_CHARACTERS].lstrip()
        for name, (opening, suffixes, remedy) in _OTHER_FORMATS.items():
            if re.match(opening, start, re.DOTALL) or format_suffix(self.path) in suffixes:
                raise DataError(f"{self.path.name} is in the {name} format, not BIF. {remedy}")

    def _scan(self) -> Iterator[_Token]:
        follows_space = False
        while self.position < len(self.text):
            match = _TOKEN.match(self.text, self.position)
            if match is None:
                raise self.fault("This comment is never closed.")
            self._advance(match)
            if kind := match.lastgroup:
                yield _Token(match[kind], self.line, kind == "mark", follows_space)
            follows_space = kind in (None, "quoted")

    def _advance(self, match: re.Match[str]) -> None:
        self.position = match.end()
        if self.position < len(self.text):
            self.line += match[0].count("\n")

    def _next(self) -> _Token:
        token = next(self.tokens, None)
        if token is None:
            raise self.fault("The file ends inside a block.")
        return token

    def _expect(self, text: str) -> None:
        if (found := self._next().text) != text:
            raise self.fault(f"Expected {text!r} but found {found!r}.")

    def _words_until(self, end: str, separators: str = ",") -> list[list[str]]:
        """The words up to a closing mark, in the groups that separators make of them."""
        groups: list[list[str]] = [[]]
        while not ((token := self._next()).is_mark and token.text == end):
            if not token.is_mark:
                groups[-1].append(token.text)
            elif token.text in separators:
                groups.append([])
            else:
                raise self.fault(f"Expected {end!r} but found {token.text!r}.")
        return [group for group in groups if group]

    def _joined_until(self, end: str) -> str:
        return " ".join(word for group in self._words_until(end) for word in group)

    def _states_until(self, end: str, several: bool) -> tuple[str, ...]:
        """States between commas or, if there are none, spaces. One may hold brackets: (0,5]."""
        groups: list[list[str]] = [[]]
        depth = 0
        while True:
            token = self._next()
            mark, words = token.text if token.is_mark else None, groups[-1]
            if not depth and mark == end:
                break
            if not depth and mark == ",":
                groups.append([])
                continue
            if words and not token.follows_space:
                words[-1] += token.text
            elif depth:
                words[-1] += f" {token.text}"
            else:
                words.append(token.text)
            depth += (mark in ("(", "[")) - (mark in (")", "]"))
            if depth < 0 or mark in ("{", "}", ";"):
                raise self.fault(
                    f"Expected {end!r} after the state {' '.join(words)!r}. Put a state in double "
                    "quotes if it holds one of {}; or an unmatched bracket."
                )
        if several and len(groups) == 1:
            return tuple(groups[0])
        return tuple(" ".join(group) for group in groups if group)

    def _statements(self) -> Iterator[_Token]:
        """The first token of each statement up to the block's end, with properties left out."""
        while (token := self._next()).text != "}":
            if token.text == "property":
                match = _PROPERTY.match(self.text, self.position)
                if match is None or _SWALLOWED_STATEMENT.search(match[0]):
                    raise self.fault("This property does not end with ';'.")
                self._advance(match)
            elif token.text != ";":
                yield token

    def _network(self) -> None:
        self._words_until("{")
        for token in self._statements():
            raise self.fault(f"Expected 'property' or '}}' but found {token.text!r}.")

    def _variable(self) -> None:
        name = self._joined_until("{")
        if name in self.levels:
            raise self.fault(f"Variable {name!r} is declared twice.")
        self.declared_at[name] = self.line
        for token in self._statements():
            if token.text != "type":
                raise self.fault(f"Expected 'type' but found {token.text!r}.")
            self._expect("discrete")
            self._expect("[")
            stated = self._joined_until("]")
            self._expect("{")
            levels = self._states_until("}", several=stated != "1")
            if not levels or stated != str(len(levels)):
                raise self.fault(
                    f"{name!r} is to have {stated} states, but lists {len(levels)}: {list(levels)}."
                )
            if len(set(levels)) < len(levels):
                raise self.fault(f"{name!r} lists a state twice.")
            self.levels[name] = levels
        if name not in self.levels:
            raise self.fault(f"Variable {name!r} lists no states.")

    def _probability(self) -> None:
        self._expect("(")
        family = []
        for words in self._words_until(")", ",|"):  # a name may hold spaces, or they separate names
            family += [" ".join(words)] if " ".join(words) in self.levels else words
        if not family or len(set(family)) < len(family):
            raise self.fault("Expected a node and its parents, each named once.")
        if family[0] in self.blocks:
            raise self.fault(f"{family[0]!r} has a second probability block.")
        block = self.blocks[family[0]] = _ProbabilityBlock(tuple(family[1:]), [], self.line)
        self._expect("{")
        for token in self._statements():
            head: str | tuple[str, ...] = token.text
            if token.text == "(":
                head = self._states_until(")", several=len(block.parents) > 1)
            elif token.text not in ("table", "default"):
                raise self.fault(f"Expected '(', 'table' or 'default' but found {token.text!r}.")
            block.entries.append(_TableStatement(head, self._joined_until(";").split(), token.line))

    def structure(self) -> Structure:
        if not self.levels:
            raise self.fault("The file declares no variable.")
        for name, block in self.blocks.items():
            for member in (name, *block.parents):
                if member not in self.levels:
                    raise self.fault(unknown_choice("variable", member, self.levels), block.line)
        for name, line in self.declared_at.items():
            if name not in self.blocks:
                raise self.fault(f"{name!r} has no probability block.", line)
        parents = {name: self.blocks[name].parents for name in self.levels}
        parents_first(parents)
        return Structure(self.levels, parents)

    def table(self, structure: Structure, node: int) -> np.ndarray:
        block, shape = self.blocks[structure.nodes[node]], structure.table_shape(node)
        table = np.full(shape, np.nan).reshape(-1, shape[-1])
        for entry in sorted(block.entries, key=lambda entry: entry.head == "default"):
            if entry.head == "table":  # the node's own level runs slowest
                rows = np.arange(len(table))
                numbers = self._numbers(entry, table.size).reshape(shape[-1], -1).T
            else:
                is_default = entry.head == "default"
                rows = (
                    np.flatnonzero(np.isnan(table[:, 0])) if is_default else self._row(block, entry)
                )
                numbers = np.tile(self._numbers(entry, shape[-1]), (len(rows), 1))
            for row in rows[~np.isnan(table[rows, 0])]:
                raise self.fault(f"{structure.describe_row(node, row)} is given twice.", entry.line)
            try:
                table[rows] = rescaled(structure, node, rows, numbers)
            except DataError as error:
                raise self.fault(str(error), entry.line) from None
        for row in np.flatnonzero(np.isnan(table[:, 0])):
            raise self.fault(f"{structure.describe_row(node, int(row))} is not given.", block.line)
        return table

    def _row(self, block: _ProbabilityBlock, entry: _TableStatement) -> np.ndarray:
        if len(entry.head) != len(block.parents):
            message = f"Expected a state for each of {list(block.parents)}; found {entry.head}."
            raise self.fault(message, entry.line)
        row = 0
        for parent, label in zip(block.parents, entry.head, strict=True):
            levels = self.levels[parent]
            if label not in levels:
                raise self.fault(unknown_choice(f"state of {parent!r}:", label, levels), entry.line)
            row = row * len(levels) + levels.index(label)
        return np.array([row])

    def _numbers(self, entry: _TableStatement, expected: int) -> np.ndarray:
        try:
            numbers = np.array([float(text) for text in entry.numbers])
        except ValueError as error:
            raise self.fault(f"Expected probabilities: {error}.", entry.line) from None
        if len(numbers) != expected:
            raise self.fault(
                f"Expected {expected} probabilities; found {len(numbers)}.", entry.line
            )
        return numbers
