"""One reader for every kind of data: frames and files in, patterns with counts out."""

from .sources import encode, read_cases, read_frame

__all__ = ["encode", "read_cases", "read_frame"]
