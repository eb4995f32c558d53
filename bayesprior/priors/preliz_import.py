"""PreliZ, loaded on first use: it is slow to import and changes Matplotlib's settings."""

from types import ModuleType


def load_preliz() -> ModuleType:
    import matplotlib

    with matplotlib.rc_context():
        import preliz
    return preliz
