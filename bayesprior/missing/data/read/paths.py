"""Which files a path means, and their text."""

import glob
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self, TextIO

from ....core.errors import DataError, Keyword

PARQUET = (".parquet", ".pq")
EXCEL = (".xlsx", ".xlsm")
LABELLED = (".dta", ".sav", ".zsav")


class FileError(DataError):
    """A fault at one line of a file, or one row of a sheet."""

    def __init__(self, file: str, line: int, *fault: str | Keyword) -> None:
        super().__init__(f"Line {line} of {file} ", *fault)
        self.file, self.line = file, line

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.file, self.line, *self.args[1:])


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
                Keyword("header_rows"), f" must be a whole number, 1 or more; got {rows!r}."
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
        paths = sorted({match for match in matches if match.is_file()})
        if not paths:
            raise DataError(f"No file matches {str(path)!r}.")
        return paths


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def format_suffix(path: Path) -> str:
    """The suffix in lower case, beneath any ``.gz``."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[TextIO]:
    """Open a text file, which may be gzipped. Every kind of line ending is read as LF."""
    opener = gzip.open if is_gzipped(path) else open
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, TypeError):
        raise DataError(
            Keyword("encoding"), f" must name a text encoding; got {encoding!r}."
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
        f"{path.name} is not text in the {encoding or 'UTF-8'} encoding. "
        "Name the one that it has: ",
        Keyword("encoding", "cp1252"),
        " for Excel's CSV in Western Europe and the Americas, or ",
        Keyword("encoding", "utf-16"),
        " for its Unicode Text.",
    )
