import pytest

from bayesprior.density import log_density


@pytest.fixture
def no_tape(monkeypatch):
    """So that even a small model is compiled."""
    monkeypatch.setattr(log_density, "_STEPS_A_NODE", 0)
