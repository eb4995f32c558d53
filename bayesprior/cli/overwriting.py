"""Whether a command's output would take the place of one of its inputs."""

import argparse
import glob
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import Any


def outputs_of(options: argparse.Namespace) -> list[Path]:
    return [path for path in (options.out, options.plot) if path]


def protect_inputs(options: argparse.Namespace) -> None:
    """Raise if an output is the input, would match its glob, or is the other output."""
    source = Path(options.file).expanduser()
    for output in outputs_of(options):
        margins = (Path(name).expanduser() for name in getattr(options, "population", ()))
        if any(is_same_file(output, one) for one in (source, *margins)):
            raise ValueError(f"{output} is the input file; write the result somewhere else.")
        if not source.exists() and is_matched(output, source):
            raise ValueError(
                f"{output} matches the input {options.file}; write the result somewhere else."
            )
    if options.out and options.plot and is_same_file(options.out, options.plot):
        raise ValueError(f"--out and --plot are the same file, {options.out.resolve()}.")


def is_same_file(one: Path, other: Path) -> bool:
    """Under any spelling or link, whether or not the file exists yet."""
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()


def is_matched(output: Path, pattern: Path) -> bool:
    """Whether a glob finds this file, or would take it for data once it is written."""
    folders = pattern if pattern.name == "**" else pattern.parent
    return any(is_same_file(output, path) for path in _matches(pattern)) or (
        fnmatch(output.name, pattern.name)
        and any(is_same_file(output.parent, folder) for folder in _matches(folders))
    )


@contextmanager
def refusing_to_open(outputs: Sequence[Path], script: Path) -> Iterator[None]:
    """Raise after the block if a script that it ran used a file which is to be written.

    Python reports the files that it opens. Libraries such as Polars open theirs unseen, so a name
    in quotes in the script counts too.
    """
    existing = [output for output in outputs if output.exists()]
    opened: set[str] = set()
    is_running = True

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if is_running and event == "open" and not isinstance(arguments[0], int):
            opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100

    if existing:
        sys.addaudithook(note)  # a hook cannot be removed, only made idle
    try:
        yield
    finally:
        is_running = False
    text = script.read_bytes()
    for output in existing:
        is_named = re.search(rb"""["'/\\]%b["']""" % re.escape(os.fsencode(output.name)), text)
        if is_named or any(is_same_file(output, Path(path)) for path in opened):
            raise ValueError(f"{output} is an input of {script}; write the result somewhere else.")


def _matches(pattern: Path) -> Iterator[Path]:
    return map(Path, glob.iglob(str(pattern), recursive=True))  # noqa: PTH207
