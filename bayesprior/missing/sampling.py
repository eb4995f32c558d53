"""Run a sampler until its chains pass the checks, or refuse."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import ConvergenceError
from ..isolation import graph_work
from ..progress import progress
from ..seeds import generator

if TYPE_CHECKING:
    import xarray as xr

RandomSeed = int | np.random.Generator | None

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_DIVERGENT_SHARE = 0.005
_FEWEST_CHECKED_DRAWS = 50
_MOST_CHECKED = 40
_BATCHES = 10


@dataclass(frozen=True)
class Sampling:
    """The user's settings for a fit."""

    draws: int
    chains: int
    cores: int
    rng: np.random.Generator
    progressbar: bool

    @classmethod
    def parse(
        cls, draws: int, chains: int, cores: int | None, random_seed: RandomSeed, progressbar: bool
    ) -> "Sampling":
        cores = (os.cpu_count() or 1) if cores is None else cores
        for name, value in {"draws": draws, "chains": chains, "cores": cores}.items():
            require_positive_integer(name, value)
        rng = generator(random_seed)
        return cls(int(draws), int(chains), min(cores, chains), rng, progressbar)

    @property
    def size(self) -> int:
        return self.chains * self.draws

    def seed(self) -> int:
        return int(self.rng.integers(2**31))


class Diagnostics(NamedTuple):
    """The worst R-hat and bulk effective sample size over the monitored quantities."""

    r_hat: float
    ess: float
    divergent_share: float = 0.0

    def __str__(self) -> str:
        text = f"largest R-hat {self.r_hat:.3f}, smallest effective sample size {self.ess:,.0f}"
        return text + (f", {self.divergent_share:.1%} divergent" if self.divergent_share else "")

    def passes(self, chains: int, draws: int) -> bool:
        # Even independent draws fail the usual thresholds when few are asked for.
        return (
            self.r_hat <= max(MAX_R_HAT, 1 + 6 / draws)
            and self.ess >= min(MIN_ESS, chains * draws / 4)
            and self.divergent_share <= MAX_DIVERGENT_SHARE
        )


class Run[T](NamedTuple):
    """One attempt: its result, and the draws (chain, draw, quantity) that it is judged by."""

    result: T
    monitored: np.ndarray
    divergent_share: float = 0.0


def require_positive_integer(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{name} must be a positive whole number; got {value!r}.")


def diagnose(monitored: np.ndarray, divergent_share: float = 0.0) -> Diagnostics:
    from arviz_stats.base import array_stats

    chains, draws = monitored.shape[:2]
    if not np.isfinite(monitored).all():
        return Diagnostics(np.inf, 0.0, divergent_share)
    series = np.moveaxis(slowest(monitored.reshape(chains, draws, -1)), -1, 0)
    series = series[np.ptp(series, axis=(1, 2)) > 0]
    if not len(series):
        return Diagnostics(1.0, chains * draws, divergent_share)
    if chains == 1:
        series = series[..., : draws - draws % 2].reshape(len(series), 2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):
        r_hat, ess = array_stats.rhat(series), array_stats.ess(series)
    return Diagnostics(float(np.fmax.reduce(r_hat)), float(np.fmin.reduce(ess)), divergent_share)


def slowest(draws: np.ndarray) -> np.ndarray:
    """The quantities of (chain, draw, quantity) that vary most between stretches of the chains.

    This picks the slowest of thousands far sooner than ArviZ can check them all.
    """
    length, quantities = draws.shape[1] // _BATCHES, draws.shape[2]
    if quantities <= _MOST_CHECKED:
        return draws
    sample = draws[:, ::length].reshape(-1, quantities)
    middle = np.median(sample, axis=0)
    middle = np.where(middle < sample.max(axis=0), middle, np.nextafter(middle, -np.inf))
    above = draws[:, : length * _BATCHES] > middle
    means = above.reshape(-1, length, quantities).mean(axis=1)
    share = means.mean(axis=0)
    stickiness = means.var(axis=0) / (share * (1 - share) + 1e-12)
    stickiness[~np.isfinite(draws.sum(axis=(0, 1)))] = np.inf
    return draws[..., np.argsort(stickiness)[-_MOST_CHECKED:]]


def sample_until_converged[T](
    run: Callable[[int], Run[T]],
    sampling: Sampling,
    method: str,
    remedy: str,
    efforts: Sequence[int] = (1, 4, 16, 64),
) -> tuple[T, Diagnostics]:
    """Call ``run(effort)`` with growing effort until the chains pass.

    ``run`` should take ``effort`` times as many steps and thin them, so that memory stays fixed.
    """
    if sampling.draws < _FEWEST_CHECKED_DRAWS:
        raise ValueError(
            f"method={method!r} needs {_FEWEST_CHECKED_DRAWS} or more draws to check its chains."
        )
    with progress(f"Sampling by {method}", None, sampling.progressbar) as advance:
        for effort in efforts:
            result, monitored, divergent_share = run(effort)
            diagnostics = diagnose(monitored, divergent_share)
            if diagnostics.passes(*monitored.shape[:2]):
                return result, diagnostics
            if effort > efforts[0] and 4 * diagnostics.ess * efforts[-1] / effort < MIN_ESS:
                break  # the steps that remain cannot make up the shortfall
            del result, monitored  # so that two attempts are never held at once
            advance(1, f"{diagnostics}; drawing more")
    raise ConvergenceError(
        f"method={method!r} did not converge in {effort * sampling.draws:,} steps a chain: "
        f"{diagnostics} (needed: R-hat up to {MAX_R_HAT}, effective sample size {MIN_ESS}, "
        f"at most {MAX_DIVERGENT_SHARE:.1%} divergent). {remedy}"
    )


def sample_nuts(
    model: Any, monitor: Sequence[str], sampling: Sampling, remedy: str
) -> "tuple[xr.DataTree, Diagnostics]":
    """Sample a model quietly with nutpie until the variables named in ``monitor`` converge."""
    import nutpie
    import xarray as xr

    with _quiet():
        compiled = nutpie.compile_pymc_model(model)
    target_accept = {1: 0.9, 3: 0.98, 9: 0.995}

    def run(effort: int) -> Run[xr.DataTree]:
        trace = nutpie.sample(
            compiled,
            draws=sampling.draws * effort,
            tune=500 + 250 * effort,
            chains=sampling.chains,
            cores=sampling.cores,
            seed=sampling.seed(),
            target_accept=target_accept[effort],
            save_warmup=False,
            progress_bar=False,
        )
        if trace["posterior"].sizes["draw"] < sampling.draws * effort:
            raise KeyboardInterrupt  # nutpie swallows it and returns the draws so far
        divergent_share = float(trace["sample_stats"]["diverging"].mean())
        groups = {name: trace[name].to_dataset() for name in ("posterior", "sample_stats")}
        trace = thinned(groups, sampling.draws, effort)
        return Run(trace, monitored_draws(trace, monitor), divergent_share)

    return sample_until_converged(run, sampling, "nuts", remedy, tuple(target_accept))


def sample_smc(
    model: Any, monitor: Sequence[str], sampling: Sampling, remedy: str
) -> "tuple[xr.DataTree, Diagnostics]":
    """Sample a model quietly by ``pm.sample_smc`` until its independent runs agree."""
    import pymc as pm

    def run(effort: int) -> "Run[xr.DataTree]":
        particles = 2 * sampling.draws * effort
        with _quiet():
            trace = pm.sample_smc(
                particles,
                model=model,
                chains=sampling.chains,
                cores=1,
                random_seed=sampling.seed(),
                progressbar=False,
                compute_convergence_checks=False,
            )
        trace = thinned({"posterior": trace["posterior"].to_dataset()}, sampling.draws, 2 * effort)
        return Run(trace, monitored_draws(trace, monitor))

    return sample_until_converged(run, sampling, "smc", remedy, (1, 4))


@contextmanager
def _quiet() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    with graph_work(), np.errstate(all="ignore"):  # its lock guards the logger too
        level = logger.level
        logger.setLevel(logging.ERROR)
        try:
            yield
        finally:
            logger.setLevel(level)


def thinned(groups: "dict[str, xr.Dataset]", draws: int, step: int) -> "xr.DataTree":
    import xarray as xr

    kept = slice(None, draws * step, step)
    return xr.DataTree.from_dict(
        {name: one.isel(draw=kept).assign_coords(draw=range(draws)) for name, one in groups.items()}
    )


def monitored_draws(trace: "xr.DataTree", names: Sequence[str]) -> np.ndarray:
    arrays = [trace["posterior"][name].to_numpy() for name in names]
    return np.concatenate([array.reshape(*array.shape[:2], -1) for array in arrays], axis=-1)
