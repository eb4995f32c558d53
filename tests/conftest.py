import gc

import matplotlib
import pytest
from hypothesis import settings

# Graphs and compilers make many small objects, which the default sweeps far too often.
gc.set_threshold(100_000)
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
