"""Sharing a test's cases between `make test` and `make test-long`."""

import pytest


def cases(values, quick):
    """Parameters of a test, of which all but those in ``quick`` are marked as long."""
    return [x if x in quick else pytest.param(x, marks=pytest.mark.long) for x in values]
