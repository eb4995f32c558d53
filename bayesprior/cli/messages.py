"""Errors and warnings as single lines, with keywords spelt as flags."""

import json
import re
import shlex
import sys

from ..core.display import printable
from ..core.errors import DataError


def say(kind: str, message: object) -> None:
    text = str(message)
    if isinstance(message, DataError):
        text = text.removesuffix(message.marked.replace("\0", "")) + message.marked
    text = re.sub("\0(\\w+)=(.*?)\0", _as_flag, text)
    print(f"bayesprior: {kind}: {printable(' '.join(text.split()))}", file=sys.stderr)


def _as_flag(keyword: re.Match[str]) -> str:
    """Such as ``--header-rows 2``. Only Python can give a value for each column."""
    flag = "--" + keyword[1].replace("_", "-")
    match json.loads(keyword[2] or "null"):
        case None:
            return flag
        case dict():
            return f"{keyword[1]}={keyword[2]} in Python"
        case list(labels):
            return f"{flag} {shlex.join(labels) or 'with no label'}"
        case value:
            return f"{flag} {shlex.quote(str(value))}"
