"""The user's ``random_seed`` as a generator."""

from typing import Any

import numpy as np


def generator(random_seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_seed must be a whole number of 0 or more, a NumPy Generator or None; "
            f"got {random_seed!r}."
        ) from None
