"""One reader for every kind of data: frames and files in, patterns with counts out."""

from .paths import Files
from .sources import as_source, encode, read_cases, read_frame, read_margin
from .survey import DesignColumns

__all__ = [
    "DesignColumns",
    "Files",
    "as_source",
    "encode",
    "read_cases",
    "read_frame",
    "read_margin",
]
