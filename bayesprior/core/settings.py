"""The user's settings for any call that draws."""

import os
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from .deadline import check_timeout

MOST_DRAWS, MOST_VALUES = 10_000_000, 500_000_000
"""Draws in all, and the numbers in them: Monte Carlo error is then nil, and they take 4 GB."""

RandomSeed = int | np.random.Generator | np.random.SeedSequence | None


@dataclass(frozen=True)
class Settings:
    """``tolerance`` is the largest standard error to accept in a log evidence, and ``timeout``
    the seconds that one such fit may take.
    """

    draws: int
    chains: int
    cores: int
    rng: np.random.Generator
    tolerance: float
    timeout: float | None = None

    @classmethod
    def parse(
        cls,
        draws: int = 1000,
        chains: int = 4,
        cores: int | None = None,
        random_seed: RandomSeed = None,
        tolerance: float = 0.05,
        *,
        timeout: float | None = None,
        least_draws: int = 1,
    ) -> "Settings":
        cores = (os.cpu_count() or 1) if cores is None else cores
        require_count("draws", draws, least_draws)
        require_count("chains", chains)
        require_count("cores", cores)
        if not (isinstance(tolerance, Real) and tolerance > 0):
            raise ValueError(f"tolerance must be a positive number; got {tolerance!r}.")
        check_timeout(timeout)
        if draws * chains > MOST_DRAWS:
            raise ValueError(
                f"draws times chains is {draws * chains:,}, and the limit is {MOST_DRAWS:,}."
            )
        rng = generator(random_seed)
        return cls(int(draws), int(chains), int(cores), rng, float(tolerance), timeout)

    @property
    def size(self) -> int:
        return self.chains * self.draws

    def require_room(self, unknowns: int) -> None:
        if self.size * unknowns > MOST_VALUES:
            raise ValueError(
                f"{self.size:,} draws of {unknowns:,} unknowns are more than the limit of "
                f"{MOST_VALUES:,} numbers. Lower `draws`."
            )

    def seed(self) -> int:
        return int(self.rng.integers(2**31))


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        kind = "a positive whole number" if least == 1 else f"a whole number of at least {least}"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")


def require_finite(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and np.isfinite(float(value))):
        raise ValueError(f"{name} must be a finite number; got {value!r}.")


def generator(random_seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "random_seed must be a whole number of 0 or more, a NumPy Generator or None; "
            f"got {random_seed!r}."
        ) from None
