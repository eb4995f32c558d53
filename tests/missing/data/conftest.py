import openpyxl
import pytest


@pytest.fixture
def write(tmp_path):
    """Saves text as it is or, under the name of a workbook, as cells."""

    def write(text, name="poll.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".xlsx":
            book = openpyxl.Workbook()
            for line in text.splitlines():
                cells = line.split(",")
                book.active.append([int(x) if x.isdecimal() else x or None for x in cells])
            book.save(path)
        else:
            path.write_bytes(text.encode(encoding))
        return path

    return write
