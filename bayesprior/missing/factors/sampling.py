"""Run a sampler until its chains pass the checks, or refuse.

References
----------
Tanner and Wong (1987). The calculation of posterior distributions by data augmentation. JASA 82.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...core.convergence import LEAST_ESS, MOST_DIVERGENT_SHARE, MOST_R_HAT, Convergence, diagnose
from ...core.errors import ConvergenceError
from ...core.isolation import graph_work
from ...core.progress import report
from ...core.settings import Settings
from ...core.threads import finished_sampling, in_threads, pieces
from .tuning import FEWEST_CHECKED_DRAWS, THINNINGS, WARM_UP

if TYPE_CHECKING:
    import xarray as xr


class SamplerRun[T](NamedTuple):
    """One attempt: its result, and the draws (chain, draw, quantity) that it is judged by."""

    result: T
    monitored: np.ndarray
    divergent_share: float = 0.0


def sample_until_converged[T](
    run: Callable[[int], SamplerRun[T]],
    settings: Settings,
    method: str,
    remedy: str | Callable[[Convergence], str],
    efforts: Sequence[Any] = (1, 4, 16, 64),
    wanted: float = LEAST_ESS,
) -> tuple[T, Convergence]:
    """Call ``run(effort)`` with growing effort until the chains pass, with the ``wanted`` size.

    ``run`` should take ``effort`` times as many steps and thin them, so that memory stays fixed.
    """
    if settings.draws < FEWEST_CHECKED_DRAWS:
        raise ValueError(
            f"method={method!r} needs {FEWEST_CHECKED_DRAWS} or more draws to check its chains."
        )
    report(f"sampling by {method}")
    for effort in efforts:
        result, monitored, divergent_share = run(effort)
        diagnostics = diagnose(monitored, divergent_share)
        if diagnostics.passes(len(monitored), monitored.shape[1], wanted):
            return result, diagnostics
        if effort > efforts[0] and 4 * diagnostics.ess * efforts[-1] / effort < wanted:
            break  # the steps that remain cannot make up the shortfall
        del result, monitored  # so that two attempts are never held at once
        report(f"{diagnostics}; drawing more")
    remedy = remedy if isinstance(remedy, str) else remedy(diagnostics)
    raise ConvergenceError(
        f"method={method!r} did not converge in {effort * settings.draws:,.0f} steps a chain: "
        f"{diagnostics} (needed: R-hat up to {MOST_R_HAT}, effective sample size {wanted:.0f}, "
        f"at most {MOST_DIVERGENT_SHARE:.1%} divergent). {remedy}"
    )


def augment_data[T](
    sweep: Callable[[int, int, np.ndarray], None],
    cells: int,
    judged: Callable[[np.ndarray], SamplerRun[T]],
    settings: Settings,
    remedy: str,
) -> tuple[T, Convergence]:
    """Lengthen and thin Gibbs chains until their draws (chain, draw, cell) pass, as ``judged``.

    ``sweep(chain, sweeps, out)`` fills each row of ``out`` with the state after so many more.
    """
    draws = np.empty((settings.chains, settings.draws, cells))

    def extend(kept: np.ndarray, thin: int, status: str) -> None:
        for rows, sweeps in pieces(kept.shape[1], thin):

            def run_chain(chain: int, rows: slice = rows, sweeps: int = sweeps) -> None:
                sweep(chain, sweeps, kept[chain, rows])

            in_threads(run_chain, range(settings.chains), settings.cores)
            report(f"{status} {rows.stop} of {kept.shape[1]}")

    def run(thin: int) -> SamplerRun[T]:
        half = 0 if thin == 1 else settings.draws // 2
        draws[:, :half] = draws[:, settings.draws - 2 * half + 1 :: 2][:, :half]
        extend(draws[:, half:], thin, f"thinning by {thin}: draw")
        return judged(draws)

    for first in range(0, WARM_UP, settings.draws):
        extend(draws[:, : WARM_UP - first], 1, "warming up:")
    return sample_until_converged(run, settings, "gibbs", remedy, THINNINGS)


def sample_by_pymc(
    method: str, model: Any, name: str, settings: Settings, remedy: str
) -> "tuple[np.ndarray, Convergence, xr.Dataset | None]":
    """A vector's draws (chain, draw, entry) by "nuts" or "smc", once they have converged."""
    attempt, efforts = (_nuts if method == "nuts" else _smc)(model, settings)

    def run(effort: int) -> "SamplerRun[tuple[np.ndarray, xr.Dataset | None]]":
        trace, stats = attempt(effort), None
        kept = np.arange(settings.draws) * (trace["posterior"].sizes["draw"] // settings.draws)
        draws, divergent = trace["posterior"][name].to_numpy()[:, kept], 0.0
        if method == "nuts":
            stats = trace["sample_stats"].to_dataset()
            divergent = stats["diverging"].mean()
            stats = stats.isel(draw=kept).assign_coords(draw=range(settings.draws))
        return SamplerRun((draws, stats), draws, float(divergent))

    (draws, stats), diagnostics = sample_until_converged(run, settings, method, remedy, efforts)
    return draws, diagnostics, stats


def _nuts(model: Any, settings: Settings) -> tuple[Callable[[int], Any], Sequence[int]]:
    import nutpie

    with _quiet():
        compiled = nutpie.compile_pymc_model(model)
    target_accept = {1: 0.9, 3: 0.98, 9: 0.995}

    def attempt(effort: int) -> Any:
        sampler = nutpie.sample(
            compiled,
            draws=settings.draws * effort,
            tune=500 + 250 * effort,
            chains=settings.chains,
            cores=settings.cores,
            seed=settings.seed(),
            target_accept=target_accept[effort],
            save_warmup=False,
            progress_bar=False,
            blocking=False,
        )
        return finished_sampling(sampler)

    return attempt, tuple(target_accept)


def _smc(model: Any, settings: Settings) -> tuple[Callable[[int], Any], Sequence[int]]:
    import pymc as pm

    class Kernel(pm.smc.IMH):
        def initialize_population(self) -> dict[str, np.ndarray]:
            """A share drawn from a sparse prior can round to 0 or 1, whose logit is infinite."""
            edge = -np.log(np.finfo(float).eps)
            start = super().initialize_population()
            return {name: np.where(np.isinf(x), np.sign(x) * edge, x) for name, x in start.items()}

        def mutate(self) -> None:
            report(f"SMC at temperature {self.beta:.2g}")
            super().mutate()

    def attempt(effort: int) -> Any:
        with _quiet():
            return pm.sample_smc(
                2 * settings.draws * effort,
                Kernel,
                model=model,
                chains=settings.chains,
                cores=1,
                random_seed=settings.seed(),
                progressbar=False,
                compute_convergence_checks=False,
            )

    return attempt, (1, 4)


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
