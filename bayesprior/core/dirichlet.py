"""Dirichlet draws that survive tiny concentrations, and Beta distributions matched to moments."""

import numpy as np

TINY = 1e-250
"""The floor under a probability: small enough to be zero, large enough to divide by."""


def log_gamma_draws(
    shape: np.ndarray, size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Logarithms of Gamma draws, with axes ``(*size, *shape.shape)``; a shape of 0 gives -inf.

    Gamma(0.001) underflows in half of its draws, so it is drawn as Gamma(1.001) U^1000.
    """
    size = (*size, *shape.shape)
    small = shape < 1
    logs = rng.standard_gamma(shape + small, size)
    np.log(logs, out=logs)
    if small.any():
        depth = rng.standard_exponential(size)
        with np.errstate(divide="ignore"):
            depth /= np.where(small, shape, np.inf)
        logs -= depth
    return logs


def dirichlet_draws(
    concentration: np.ndarray, size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Dirichlet draws over the last axis, with axes ``(*size, *concentration.shape)``."""
    draws = log_gamma_draws(concentration, size, rng)
    draws -= draws.max(axis=-1, keepdims=True)
    np.exp(draws, out=draws)
    draws /= draws.sum(axis=-1, keepdims=True)
    return draws


def matched_beta(mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The parameters of the Beta distribution with these moments."""
    mean = np.clip(mean, 1e-100, 1 - 1e-16)
    precision = np.clip(mean * (1 - mean) / np.maximum(variance, TINY) - 1, 1e-12, 1e15)
    return mean * precision, (1 - mean) * precision


def tails(ci_prob: float) -> tuple[float, float]:
    if not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, such as 0.95; got {ci_prob!r}.")
    return (1 - ci_prob) / 2, (1 + ci_prob) / 2
