"""Reference files that may not be redistributed, read from a folder outside the repository."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("BAYESPRIOR_DATA", Path(__file__).parents[2] / "shared" / "data"))


def data_file(name):
    path = FOLDER / name
    if not path.exists():
        pytest.skip(
            f"{name} is not distributed with the project; set BAYESPRIOR_DATA to its folder"
        )
    return path
