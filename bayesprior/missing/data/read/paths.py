"""Which files a path means, and their text."""

import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TextIO

from ....core.errors import DataError, keyword

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
LABELLED = (".dta", ".sav", ".zsav")


def line_error(file: str, line: int, fault: str) -> DataError:
    """A fault at one line of a file, or one row of a sheet."""
    return DataError(f"Line {line} of {file} {fault}")


@dataclass(frozen=True)
class Files:
    """A path or a glob, and how to read it."""

    pattern: Path
    encoding: str | None = None
    header_rows: int | None = None

    def __post_init__(self) -> None:
        rows = self.header_rows
        if rows is not None and (
            isinstance(rows, bool) or not isinstance(rows, Integral) or rows < 1
        ):
            raise DataError(
                f"{keyword('header_rows')} must be a whole number, 1 or more; got {rows!r}."
            )

    def pinned(self) -> Self:
        """An absolute pattern, which means the same files after a change of working folder."""
        path = self.pattern
        whole = path.absolute() if path.exists() else Path(glob.escape(str(Path.cwd())), path)
        return replace(self, pattern=whole)

    def paths(self) -> list[Path]:
        path = self.pattern
        if path.is_dir():
            raise DataError(
                f"{path} is a folder. Name its files with a glob, as in {path / '*.csv'} or "
                f"{path / '**' / '*.parquet'}."
            )
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = sorted(((m.is_symlink(), m) for m in matches if m.is_file()), reverse=True)
        # A file and a link to it are one file. Some network drives number no file.
        paths = {(m.stat().st_dev, m.stat().st_ino or m.resolve()): m for _, m in files}
        if not paths:
            raise DataError(f"No file matches {str(path)!r}.")
        return sorted(paths.values())


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """The suffix in lower case, beneath any ``.gz``."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def extra_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise DataError(f"Reading {path.name} needs {name}: pip install {name}") from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """The libraries that read binary formats report damage by errors of any type."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        raise DataError(
            f"Cannot read {path.name}: it is damaged, or not {kind} ({error})."
        ) from error


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a text file, which may be gzipped. Every kind of line ending is read as LF."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise DataError(
            f"{keyword('encoding')} must name a text encoding; got {encoding!r}."
        ) from None
    try:
        with opener(path, "rt", encoding=encoding or "utf-8") as file:
            if file.read(1) != "\ufeff":
                file.seek(0)
            yield file
    except UnicodeError:
        raise not_text(path, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path.name} is damaged, or is not gzipped: {error}.") from None


def not_text(path: Path, encoding: str | None) -> DataError:
    return DataError(
        f"{path.name} is not text in the {encoding or 'UTF-8'} encoding. Name the one that it has: "
        f"{keyword('encoding', 'cp1252')} for Excel's CSV in Western Europe and the Americas, or "
        f"{keyword('encoding', 'utf-16')} for its Unicode Text."
    )
