"""Errors and warnings as single lines, with keywords spelt as flags."""

import shlex
import sys

from ..core.display import printable
from ..core.errors import DataError, Keyword


def say(kind: str, message: object) -> None:
    text = message.message(as_flag) if isinstance(message, DataError) else str(message)
    print(f"bayesprior: {kind}: {printable(' '.join(text.split()))}", file=sys.stderr)


def as_flag(keyword: Keyword) -> str:
    """Such as ``--header-rows 2``. Only Python can give a value for each column."""
    flag = "--" + keyword.name.replace("_", "-")
    match keyword.value:
        case None:
            return flag
        case dict():
            return f"{keyword} in Python"
        case list(labels):
            return f"{flag} {shlex.join(labels) or 'with no label'}"
        case value:
            return f"{flag} {shlex.quote(str(value))}"
