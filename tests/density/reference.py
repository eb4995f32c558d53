"""PyTensor's own values of graphs, to hold our backends to."""

import numpy as np
import pytensor


def by_pytensor(x, graphs, points):
    """As (graph, point, ...). The flags keep it from compiling any part."""
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        mode = pytensor.compile.Mode("py", None)
        one = pytensor.function([x], graphs, mode=mode, on_unused_input="ignore")
        return np.swapaxes([one(point) for point in points], 0, 1)
