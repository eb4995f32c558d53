"""PreliZ, loaded on first use: it is slow to import and changes Matplotlib's settings."""

from types import ModuleType

from .isolation import quiet


def load_preliz() -> ModuleType:
    import matplotlib

    with quiet(), matplotlib.rc_context():
        import preliz
    return preliz
